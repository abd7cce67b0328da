"""What the commands say on standard error, and the wording that their messages share."""

import re
import sys
from collections.abc import Sequence

_OPTIONS = {
    "metric=MisclassificationError": "--metric error",
    "max_depth": "--max-depth",
    "max_leaf_nodes": "--max-leaves",
    "ccp_alpha": "--ccp-alpha",
    "oblique_features": "--oblique-features",
    "monotonic_cst": "--increasing or --decreasing",
}


class MetricRaised(Exception):
    """The user's own code raised, so they get its traceback."""

    def __init__(self, original: BaseException) -> None:
        super().__init__(f"your metric raised {type(original).__name__}: {original}")
        self.original = original


def tell(message: str) -> None:
    """Print one line, whatever a file or a library put into the message."""
    line = " ".join(message.split())
    print("treesmith:", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), file=sys.stderr)


def with_option_names(message: str) -> str:
    """An estimator's message about its search, with each parameter as the command line spells it."""
    message = re.sub(r"\bsearch='(\w+)'", r"--search \1", message)
    return re.sub(
        rf"\b({'|'.join(_OPTIONS)})\b(=?)", lambda found: _OPTIONS[found[1]] + " " * len(found[2]), message
    )


def shortened(text: str) -> str:
    """A text that fits in a message."""
    return text if len(text) < 60 else text[:57] + "..."


def listed(names: Sequence[object], limit: int = 15) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    shown = (shortened(name) if isinstance(name, str) else name for name in names[:limit])
    return ", ".join(map(repr, shown)) + more


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"
