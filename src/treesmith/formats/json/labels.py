"""Class labels that are Python objects, which a file holds as their text and the name of their type."""

import contextlib
import datetime
import decimal
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.runtime.extras import require

_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def object_type(classes: np.ndarray) -> str | None:
    """The name in `READERS` of the labels' type, if they have one."""
    names = {type(label).__name__ for label in classes.tolist()} if classes.dtype.kind in "OS" else set()
    return names.pop() if len(names) == 1 and names <= READERS.keys() else None


def label_text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode("latin-1")  # which has a character for every byte
    return f"{label} {label.freqstr}" if type(label).__name__ == "Period" else str(label)


def object_labels(texts: list[Any], type_name: str) -> np.ndarray:
    return np.array([READERS[type_name](text) for text in texts], object)


def _read_decimal(text: str) -> decimal.Decimal:
    if not (label := decimal.Decimal(text)).is_finite():
        raise ValueError(f"{text!r} is not finite")
    return label


def _read_timestamp(text: str) -> Any:
    return require("pandas", "pandas").Timestamp(text)


def _read_period(text: str) -> Any:
    return require("pandas", "pandas").Period(*str.rsplit(text, " ", 1))


def _read_interval(text: str) -> Any:
    """A bin of `pandas.cut`."""
    if not (match := _INTERVAL.fullmatch(text)):
        raise ValueError(f"{text!r} is not an interval")
    opening, left, right, closing = match.groups()
    return require("pandas", "pandas").Interval(_read_end(left), _read_end(right), _CLOSED[opening + closing])


def _read_end(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return require("pandas", "pandas").Timedelta(text) if " days" in text else _read_timestamp(text)


READERS: dict[str, Callable[[str], Any]] = {
    "Decimal": _read_decimal,
    "Interval": _read_interval,
    "Period": _read_period,
    "Timestamp": _read_timestamp,
    "bytes": lambda text: bytes(text, "latin-1"),
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
