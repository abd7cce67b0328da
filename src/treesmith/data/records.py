"""Rows that are dicts, as JSON gives them: one alone, or a list of them."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from treesmith.data.column_table import ColumnTable
from treesmith.data.fields import CategoryField, DateField, Field, NumberField, refuse_collection
from treesmith.data.row_reader import Row, RowReader
from treesmith.data.schema import Name, Schema
from treesmith.data.sparse import is_sparse
from treesmith.data.values import Values, read_vector


def as_records(X: Any) -> Sequence[Row] | None:
    """The rows of a dict, a list of dicts or an empty list; None for any other table."""
    rows = X if isinstance(X, list | tuple) else [X]
    if rows and not _is_record(rows[0]):
        return None
    for index, row in enumerate(rows):
        if not _is_record(row):
            raise ValueError(f"Row 0 of X is a dict, but row {index} is {row!r:.100}.")
    return rows


def _is_record(row: Any) -> bool:
    # One of SciPy's sparse matrices is a dict too.
    return type(row) is dict or (isinstance(row, Mapping) and not is_sparse(row))


def row_key(name: Name | None, position: int) -> Name:
    """A training column's key in a dict. A dict's order means nothing, so unnamed columns are x0, x1, ..."""
    return f"x{position}" if name is None else name


def row_reader_for(schema: Schema) -> RowReader:
    """A reader of the features that a model uses, in their order."""
    assert schema.usage is not None
    long_thresholds = frozenset(schema.usage.long_thresholds.tolist())
    return RowReader([_field(schema, feature, long_thresholds) for feature in schema.usage.features.tolist()])


def _field(schema: Schema, feature: int, long_thresholds: frozenset[float]) -> Field:
    column = schema.columns[feature]
    name = row_key(column.name, schema.feature_positions[feature])
    if column.kind == "category":
        return CategoryField(name, column.categories)
    if column.kind == "date":
        return DateField(name, column.time_zone is not None)
    return NumberField(name, long_thresholds)


class RecordTable(ColumnTable):
    """Rows as a table, for work that needs whole columns. Every row must have each column that is read."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self.names = list(dict.fromkeys(chain.from_iterable(rows)))
        self.n_rows = len(rows)
        self.n_columns = len(self.names)
        self.shape = (self.n_rows, self.n_columns)

    def column(self, position: int) -> Values:
        name = self.names[position]
        items = np.empty(self.n_rows, object)
        for index, row in enumerate(self._rows):
            if name not in row:
                raise ValueError(f"Row {index} lacks the column {name!r}.")
            refuse_collection(row[name], name)
            items[index] = row[name]
        return read_vector(items, repr(name))
