"""What the commands say on standard error."""

import sys


class MetricRaised(Exception):
    """The user's own code raised, so they get its traceback."""

    def __init__(self, original: BaseException) -> None:
        super().__init__(f"your metric raised {type(original).__name__}: {original}")
        self.original = original


def tell(message: str) -> None:
    """Print one line, whatever a file or a library put into the message."""
    line = " ".join(message.split())
    print("treesmith:", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), file=sys.stderr)
