"""A table of named columns that are already read, for callers that have no DataFrame library."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treesmith.data.values import Values


class ColumnTable:
    """At least one column, all of one length. The command line hands its files over as this."""

    fields = None

    def __init__(self, columns: Mapping[Any, Values]) -> None:
        self.names = list(columns)
        self._columns = list(columns.values())
        self.n_rows = len(self._columns[0].array)
        self.n_columns = len(self._columns)

    def __len__(self) -> int:
        return self.n_rows

    def take(self, rows: np.ndarray) -> "ColumnTable":
        columns = (
            values._replace(array=values.array[rows]) for values in map(self.column, range(self.n_columns))
        )
        return ColumnTable(dict(zip(self.names, columns, strict=True)))

    def as_numbers(self, positions: Sequence[int] | None = None) -> np.ndarray | None:
        """None, as the columns lie apart and are best read one at a time."""
        return None

    def has_long_integers(self, numbers: np.ndarray) -> bool:
        return False

    def column(self, position: int) -> Values:
        return self._columns[position]

    def native_column(self, position: int) -> np.ndarray:
        """A column as an array of its values, with None for a missing category."""
        values = self.column(position)
        return (
            values.array if values.levels is None else np.array([*values.levels, None], object)[values.array]
        )

    def native_columns(self, positions: Sequence[int]) -> dict[Any, np.ndarray]:
        return {self.names[position]: self.native_column(position) for position in positions}
