"""Encoded rows that are still in the table's own memory, so that prediction need not copy them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treesmith.data.sparse import Matrix


class EncodedColumn(NamedTuple):
    """A feature's numbers, of any numeric type; or codes, with the number that each stands for."""

    array: np.ndarray
    numbers: np.ndarray | None = None  # the last entry serves code -1

    def decoded(self, stop: int | None = None) -> np.ndarray:
        """The numbers of the rows before `stop`."""
        return self.array[:stop] if self.numbers is None else self.numbers.take(self.array[:stop])

    def is_blank(self) -> bool:
        """Whether every row is missing. The first rows usually settle it."""
        first = self.array[0] if self.numbers is None else self.numbers[self.array[0]]
        return first != first and not any((part == part).any() for part in map(self.decoded, (1000, None)))


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """The columns of a matrix, one for each feature. None stands for a column that was not read."""

    columns: list[EncodedColumn | None]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows


Encoded = Matrix | EncodedTable


def as_matrix(rows: Encoded) -> Matrix:
    """float32 and float64 are used in place; other arrays become the smaller of them that loses nothing."""
    if not isinstance(rows, EncodedTable):
        return rows.astype(np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64, copy=False)
    matrix = np.empty((rows.n_rows, len(rows.columns)), order="F")
    for j, column in enumerate(rows.columns):
        matrix[:, j] = np.nan if column is None else column.decoded()
    return matrix
