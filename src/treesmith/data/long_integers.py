"""Whole numbers above 2**53, which float64 cannot all hold.

They become the nearest float, as in databases and ONNX, and are refused where that could change a row's side.
"""

import numpy as np

from treesmith.data.scalars import MAX_EXACT_INTEGER

_CURE = (
    "If they are codes, name the column in categorical_features; if they are times or amounts, turn them "
    "into dates or subtract their minimum."
)


def has_long_numbers(array: np.ndarray) -> bool:
    """Whether an array of numbers has one so large that a float may have rounded it."""
    if not array.size or array.dtype.itemsize < 8:
        return False
    if array.dtype.kind in "iu" and 0 <= np.bitwise_or.reduce(array, None) < MAX_EXACT_INTEGER:
        return False  # the usual case, found in one pass
    if array.dtype == object:
        array = array.astype(np.float64)
    return max(np.fmax.reduce(array, None).item(), -np.fmin.reduce(array, None).item()) >= MAX_EXACT_INTEGER


def merged_pair(numbers: np.ndarray) -> list[int]:
    """The first two numbers between which rounding leaves no room for a threshold, or an empty list."""
    distinct = np.unique(numbers[numbers == numbers])
    floats = distinct.astype(np.float64)
    is_rounded = _is_rounded(distinct)
    is_merged = (floats[1:] <= np.nextafter(floats[:-1], np.inf)) & (is_rounded[1:] | is_rounded[:-1])
    return distinct[is_merged.argmax() :][:2].tolist() if is_merged.any() else []


def refuse_merged(numbers: np.ndarray, label: str) -> None:
    """Refuse a training column with numbers that no threshold could tell apart."""
    if pair := merged_pair(numbers):
        raise ValueError(
            f"Column {label} holds {pair[0]} and {pair[1]}, which are too long to be told apart as floats "
            f"(the limit is 2**53). {_CURE}"
        )


def refuse_ties(numbers: np.ndarray, thresholds: np.ndarray, label: str) -> None:
    """Refuse a number that rounds to a threshold. Rounding moves no other number across one."""
    tied = numbers[np.isin(numbers.astype(np.float64), thresholds)]
    if len(rounded := tied[_is_rounded(tied)]):
        raise ValueError(
            f"Column {label} holds {rounded[0]}, which is too long to be told apart from a threshold as a "
            f"float (the limit is 2**53). {_CURE}"
        )


def _is_rounded(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.float64).astype(object) != numbers.astype(object)  # Python compares exactly
