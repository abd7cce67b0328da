"""Class labels and actions in a file. Labels that are Python objects are held as text, with their type."""

import contextlib
import datetime
import decimal
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treesmith.data.schema import action_array
from treesmith.formats.handwritten import shown
from treesmith.formats.validation import require_distinct
from treesmith.runtime.extras import require

_MAX_LABEL_CHARACTERS = 10_000_000
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_CLOSED_ENDS = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def plain_labels(classes: np.ndarray) -> list[Any]:
    """Class labels as a file has them."""
    if _object_type(classes):
        return [_label_text(label) for label in classes]
    labels = (classes.astype(str) if classes.dtype.kind == "M" else classes).tolist()
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def write_labels(classes: np.ndarray) -> dict[str, Any]:
    dtype = _object_type(classes) or {"U": "str", "T": "object"}.get(classes.dtype.kind, classes.dtype.name)
    return {"class_labels": plain_labels(classes), "class_dtype": dtype}


def read_labels(params: Mapping[str, Any]) -> np.ndarray | None:
    n_classes = params["n_classes"]
    if params["task"]:
        if n_classes != 1 or "class_labels" in params:
            raise ValueError(
                "task is true, which means regression: n_classes must be 1, with no class_labels"
            )
        return None
    labels = params.get("class_labels", list(range(n_classes)))
    if len(labels) != n_classes:
        raise ValueError(f"class_labels has {len(labels)} labels, but n_classes is {n_classes}")
    classes = _typed_labels(labels, params.get("class_dtype"))
    require_distinct(classes.tolist(), "class_labels")
    return classes


def read_action_labels(params: Mapping[str, Any]) -> np.ndarray | None:
    if "actions" not in params:
        return None
    if params["task"]:
        raise ValueError("task is true, which means regression, so there can be no actions")
    _check_length(params["actions"], "actions")
    require_distinct(params["actions"], "actions")
    return action_array(params["actions"])


def _check_length(labels: list[Any], key: str) -> None:
    longest = max(len(label) if isinstance(label, str) else 0 for label in labels)
    if longest * len(labels) > _MAX_LABEL_CHARACTERS:  # an array of text gives each label the widest's room
        raise ValueError(f"{key} has a label of {longest} characters, which is too long")


def _typed_labels(labels: list[Any], dtype: str | None) -> np.ndarray:
    _check_length(labels, "class_labels")
    if dtype is None:
        types = set(map(type, labels))
        return np.array(labels, object if str in types else None)
    try:
        with np.errstate(all="ignore"):
            read = LABEL_READERS.get(dtype)
            classes = np.array([read(text) for text in labels], object) if read else np.array(labels, dtype)
        if plain_labels(classes) == labels:
            return classes
    except (ValueError, TypeError, ArithmeticError):
        pass
    raise ValueError(
        f"class_labels {shown(labels)} are not of class_dtype {dtype!r}; change or delete that key"
    )


def _object_type(classes: np.ndarray) -> str | None:
    """The name in `LABEL_READERS` of the labels' type, if they have one."""
    names = {type(label).__name__ for label in classes.tolist()} if classes.dtype.kind in "OS" else set()
    return names.pop() if len(names) == 1 and names <= LABEL_READERS.keys() else None


def _label_text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode("latin-1")  # which has a character for every byte
    return f"{label} {label.freqstr}" if type(label).__name__ == "Period" else str(label)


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
    return require("pandas", "pandas").Interval(
        _read_end(left), _read_end(right), _CLOSED_ENDS[opening + closing]
    )


def _read_end(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return require("pandas", "pandas").Timedelta(text) if " days" in text else _read_timestamp(text)


LABEL_READERS: dict[str, Callable[[str], Any]] = {
    "Decimal": _read_decimal,
    "Interval": _read_interval,
    "Period": _read_period,
    "Timestamp": _read_timestamp,
    "bytes": lambda text: bytes(text, "latin-1"),
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
