"""The columns of X that are a metric's data and not features: find them, and take them out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from treesmith.data.named_columns import NamedVector
from treesmith.data.records import RecordTable, row_key
from treesmith.data.schema import MetricColumn, Name, Schema
from treesmith.data.table import ArrayTable, FeatureTable, find_names


class MissingMetricColumns(ValueError):
    """A table lacks a column that `metric_columns` names."""


@dataclass(frozen=True)
class MetricColumns:
    """The parameter `metric_columns`, checked. It is false if it names no column."""

    keys: tuple[Name, ...] = ()  # names, or indices into X
    aliases: tuple[str, ...] = ()  # from a dict: the names by which the metric knows the columns
    is_vector: bool = False  # the metric receives its one column as a vector, and not as a table

    @classmethod
    def of(cls, parameter: Any) -> Self:
        if parameter is None:
            return cls()
        is_single = isinstance(parameter, str) or not isinstance(parameter, Iterable)
        aliases = tuple(parameter) if isinstance(parameter, Mapping) else ()
        keys = [parameter] if is_single else list(parameter.values() if aliases else parameter)
        are_keys = all(isinstance(key, str | int | np.integer) and not isinstance(key, bool) for key in keys)
        are_aliases = all(isinstance(alias, str) for alias in aliases)
        is_table = len(getattr(parameter, "shape", ())) > 1
        if not (are_keys and are_aliases) or is_table or isinstance(parameter, set | frozenset):
            raise ValueError(
                "metric_columns must be a column's name or index, a list of them, or a dict from the "
                f"metric's names to them; got {parameter!r:.200}."
            )
        return cls(tuple(str(key) if isinstance(key, str) else int(key) for key in keys), aliases, is_single)

    def __bool__(self) -> bool:
        return bool(self.keys)

    def locate(self, table: FeatureTable) -> tuple[MetricColumn, ...]:
        """The columns in a training table."""
        if not self:
            return ()
        names = _names_of(table)
        positions = [_position(key, names) for key in self.keys]
        if len(set(positions)) < len(positions):
            raise ValueError(f"metric_columns names a column twice: {list(self.keys)}.")
        if len(positions) == len(names):
            raise ValueError("metric_columns names every column of X, which leaves no feature to split on.")
        return tuple(MetricColumn(names[j], j) for j in positions)

    def read(self, table: FeatureTable, schema: Schema) -> Any:
        """The columns of a table for a model with this schema, as `metric_data`."""
        positions, names = zip(*(_find(key, table, schema) for key in self.keys), strict=True)
        if self.aliases:
            return {alias: table.native_column(j) for alias, j in zip(self.aliases, positions, strict=True)}
        if not self.is_vector:
            if None in names:  # as in training, since a payoff would take this table's names for actions
                return np.column_stack([table.native_column(j) for j in positions])
            if isinstance(table, ArrayTable):
                return {name: table.native_column(j) for name, j in zip(names, positions, strict=True)}
            return table.native_columns(positions)
        column = table.native_column(positions[0])
        if not isinstance(names[0], str) or hasattr(column, "name"):  # NumPy's and Arrow's vectors have none
            return column
        if isinstance(column, np.ndarray):
            return NamedVector(column, names[0])
        return nw.new_series(names[0], column, backend="pyarrow")


def _find(key: Name, table: FeatureTable, schema: Schema) -> tuple[int, Name | None]:
    """A column's position in a table, and its name. An index counts the columns of the training table."""
    if isinstance(key, str) and key not in schema.input_names:  # the parameter was set after the fit
        return _position(key, _names_of(table)), key
    position = _position(key, schema.input_names)
    name = schema.input_names[position]
    if position in schema.feature_positions:
        raise ValueError(
            f"metric_columns names {key!r}, which is a feature of this model. Fit it again, or give the "
            "metric a copy of the column under another name."
        )
    wanted = row_key(name, position) if isinstance(table, RecordTable) else name
    if table.names and wanted is not None:
        [found] = find_names([wanted], table.names)
        if found < 0:
            raise _missing(wanted, _names_of(table))
        return found, name
    if table.n_columns != len(schema.input_names):
        raise MissingMetricColumns(
            f"X has {table.n_columns} columns, but with its metric_columns it needs "
            f"{len(schema.input_names)}, as in fit."
        )
    return position, name


def _names_of(table: FeatureTable) -> list[Name | None]:
    return [*table.names] if table.names else [None] * table.n_columns


def _position(key: Name, names: list[Name | None]) -> int:
    """By name or, where no column has that name, by index."""
    if key in names:
        return names.index(key)
    if isinstance(key, int) and -len(names) <= key < len(names):
        return key % len(names)
    raise _missing(key, names)


def _missing(key: Name, names: list[Name | None]) -> MissingMetricColumns:
    if names[0] is not None:
        # A ColumnTransformer puts a prefix before each name. Such a match is shown first.
        shown = sorted(names, key=lambda name: not str(name).endswith(f"__{key}"))[:20]
        return MissingMetricColumns(f"metric_columns names {key!r}, but the columns of X are {shown}.")
    message = f"metric_columns names {key!r}, but X has {len(names)} columns without names."
    if isinstance(key, str):
        message += (
            f" Give its index, as in metric_columns={{{key!r}: -1}}, or pass a DataFrame; a dense pipeline "
            'gives names after set_output(transform="pandas").'
        )
    return MissingMetricColumns(message)
