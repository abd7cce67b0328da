"""What the trees of an exported module call. It is copied into the module, and runs only there."""

from collections.abc import Sequence
from math import isnan
from typing import Any

from treesmith.data.row_reader import Row, RowReader


class Values(dict[Any, Any]):
    """A row as the trees test it: floats, and categories as the model spells them. NaN is missing."""

    def __init__(self, row: Row, reader: RowReader) -> None:
        if isinstance(row, list):
            raise TypeError("A row is one dict. For a list of rows, call this for each.")
        self._numbers = {}
        for field, number in zip(reader.fields, reader.read(row), strict=True):
            is_category = field.categories and not isnan(number)
            self[field.name] = field.categories[int(number)] if is_category else number
            self._numbers[field.name] = number

    def weighted_sum(self, *terms: tuple[float, Any]) -> float:
        """Add each weight times its column, from the first on. A category counts as its index."""
        total = 0.0
        for weight, name in terms:
            total += weight * self._numbers[name]
        return total


def mean(vectors: Sequence[Sequence[float]]) -> list[float]:
    """Add the trees' vectors in order. The built-in `sum` rounds in another way, which would break ties."""
    totals = [0.0] * len(vectors[0])
    for vector in vectors:
        for k, number in enumerate(vector):
            totals[k] += number
    return [total / len(vectors) for total in totals]


def best(scores: Sequence[float]) -> int:
    """The index of the largest score, the first if tied. NaN counts as the largest."""
    return max(range(len(scores)), key=lambda k: (isnan(scores[k]), scores[k]))
