"""`python -m treesmith`."""

import sys

from treesmith.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
