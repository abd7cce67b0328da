"""Print text on an output that may lack some of its characters."""

import sys

_SPELLED_OUT = {"Δ": "Delta", "±": "+/-", "·": "*", "…": "...", "µ": "u"}


def print_text(text: str) -> None:
    """Like `print`, but a character that the output's encoding lacks is spelled out or escaped.

    On Windows, output that is sent to a file or a pipe has a narrow encoding such as cp1252.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for symbol, spelling in _SPELLED_OUT.items():
        if not symbol.encode(encoding, "ignore"):
            text = text.replace(symbol, spelling)
    print(text.encode(encoding, "backslashreplace").decode(encoding))
