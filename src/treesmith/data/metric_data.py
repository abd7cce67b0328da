"""Check the data that a metric reads."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.alignment import refuse_sparse_or_masked
from treesmith.data.named_columns import MISSING_TEXT, TEXT, NamedColumns
from treesmith.data.table import as_frame
from treesmith.data.targets import as_table, finite_floats
from treesmith.data.values import Values, read_vector, with_levels


class Vector(np.ndarray):
    """One-dimensional `metric_data`. An index with two parts, such as `[:, 0]`, reads it as one column."""

    def __getitem__(self, key: Any) -> Any:
        if self.ndim == 1 and names_a_column(key):
            return np.asarray(self)[:, np.newaxis][key]
        return super().__getitem__(key)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        """A sum is a plain number, as it is for a plain array."""
        return array[()] if array.ndim == 0 else array.view(Vector)

    @property
    def T(self) -> Any:
        if self.ndim == 1:  # or `data.T[0]`, which is meant as the column, would silently be its first value
            raise ValueError(
                "metric_data has one dimension, so `.T` is ambiguous: pass a 2-D table, or drop it."
            )
        return self.transpose()


def names_a_column(key: Any) -> bool:
    """Whether an index has a part for the rows and another for the columns."""
    return isinstance(key, tuple) and sum(part is not None for part in key) == 2 and key[-1] is not ...


def check_metric_data_length(metric_data: Any, n_rows: int) -> None:
    if isinstance(metric_data, Mapping):
        for name, column in metric_data.items():
            if np.ndim(column) and len(column) != n_rows:
                raise ValueError(
                    f"metric_data[{name!r}] has {len(column)} rows, but X has {n_rows}. Cross-validation "
                    "does not slice a dict of arrays: pass a DataFrame or a 2-D array."
                )
    elif hasattr(metric_data, "__len__") and len(metric_data) != n_rows:
        raise ValueError(f"metric_data has {len(metric_data)} rows, but X has {n_rows}.")


def text_names(metric_data: Any) -> tuple[str, ...]:
    """The names of a table's or a dict's columns, if all are text."""
    if isinstance(metric_data, Mapping):
        names = tuple(metric_data)
    else:
        frame = None if metric_data is None else as_frame(metric_data)
        names = () if frame is None else tuple(frame.columns)
    return names if all(isinstance(name, str) for name in names) else ()


def in_order(metric_data: Any, names: Sequence[str]) -> Any:
    """Put the columns in this order, if they are just these, since a metric may read them by position."""
    found = text_names(metric_data) if names else ()
    if list(found) == list(names) or sorted(found) != sorted(names):
        return metric_data
    if isinstance(metric_data, Mapping):
        return {name: metric_data[name] for name in names}
    frame = as_frame(metric_data)
    assert frame is not None
    return frame.select(names).to_native()


def read_metric_table(prepared: Any, n_rows: int) -> np.ndarray:
    """An array, a DataFrame or a dict of columns, as a 2-D array of finite floats."""
    table = finite_numbers(*read_prepared(prepared, n_rows))
    return as_table(table).astype(np.float64, copy=False)


def read_prepared(prepared: Any, n_rows: int) -> tuple[np.ndarray, NamedColumns | None]:
    """What a metric's `prepare` returned, as an array of numbers; and its names and text, if it has any.

    The array keeps its number of dimensions, and its type if that is an integer type or bool.
    """
    names, parts, shape = _parts(prepared, n_rows)
    if len(shape) not in (1, 2) or shape[0] != n_rows or not math.prod(shape):
        raise ValueError(
            f"metric_data, once prepared, must have {n_rows} rows of numbers; its shape is {shape}."
        )
    is_pandas = type(prepared).__module__.partition(".")[0] == "pandas"
    if isinstance(parts, np.ndarray) and parts.dtype.kind in "biuf":
        data, columns = parts, None
    else:
        vectors, columns = _encoded(
            parts.reshape(n_rows, -1).T if isinstance(parts, np.ndarray) else parts, names
        )
        data = np.array(vectors).T.reshape(shape)
        columns = replace(columns, is_pandas=is_pandas) if names or is_pandas or columns.has_text else None
    data = data if data.dtype.kind in "biu" else data.astype(np.float64, copy=False)
    if data.dtype.kind == "f" and np.isinf(data).any():
        refuse_gaps(np.where(np.isnan(data), 0, data), columns)
    return data.view(Vector) if data.ndim == 1 else data, columns


def finite_numbers(data: np.ndarray, columns: NamedColumns | None) -> np.ndarray:
    """The table for a metric that takes only numbers. Text must spell one."""
    if columns is None or not columns.has_text:
        refuse_gaps(data, columns)
        return data
    table = as_table(data)
    values = [finite_floats(columns.decode(x, j), _column_name(columns, j)) for j, x in enumerate(table.T)]
    return np.column_stack(values).reshape(data.shape).view(type(data))


def refuse_gaps(data: np.ndarray, columns: NamedColumns | None) -> None:
    """Refuse a table that holds NaN or an infinity."""
    if data.dtype.kind == "f" and not np.isfinite(data).all():
        for j, column in enumerate(as_table(data).T):
            finite_floats(column, _column_name(columns, j))


def _column_name(columns: NamedColumns | None, j: int) -> str:
    return f"metric_data column {_label(columns.names if columns else (), j)}"


def _label(names: Sequence[Hashable], j: int) -> str:
    return repr(names[j] if names else j)


def _parts(
    prepared: Any, n_rows: int
) -> tuple[tuple[Hashable, ...], np.ndarray | list[Any], tuple[int, ...]]:
    """The names; the columns, or one array if they have no names; and the shape."""
    if isinstance(prepared, np.ndarray) and prepared.dtype.names:
        prepared = {name: prepared[name] for name in prepared.dtype.names}
    refuse_sparse_or_masked(prepared, "metric_data")
    if isinstance(prepared, Mapping):
        for name, column in prepared.items():
            refuse_sparse_or_masked(column, f"metric_data column {name!r}")
            if np.ndim(column) > 1:
                raise ValueError(
                    f"metric_data column {name!r} must have one value per row; its shape is "
                    f"{np.shape(column)}."
                )
        vectors = [np.broadcast_to(column, n_rows) for column in prepared.values()]
        return tuple(prepared), vectors, (n_rows, len(vectors))
    if (frame := as_frame(prepared)) is not None:
        return tuple(frame.columns), [column.to_numpy() for column in frame.iter_columns()], frame.shape
    array = np.asarray(prepared)
    if array.ndim == 1 and hasattr(prepared, "name"):
        return () if prepared.name is None else (prepared.name,), [array], array.shape
    return (), array, array.shape


def _encoded(
    vectors: Iterable[np.ndarray], names: tuple[Hashable, ...]
) -> tuple[list[np.ndarray], NamedColumns]:
    """The columns as numbers, with codes for text and dates."""
    read = [_read(vector, f"{_label(names, j)} of metric_data") for j, vector in enumerate(vectors)]
    found = {level for values, _ in read for level in values.levels or ()}
    texts = tuple(sorted(found, key=lambda level: (type(level).__name__, level)))
    columns = NamedColumns(names, tuple(dtype for _, dtype in read), texts)
    numbers = []
    for values, _ in read:
        codes = np.array([*map(columns.codes.get, values.levels or ()), MISSING_TEXT])
        numbers.append(values.array if values.levels is None else codes[values.array])
    return numbers, columns


def _read(vector: np.ndarray, label: str) -> tuple[Values, np.dtype]:
    """A column's values, and the type in which a metric that asks for it by name receives it."""
    if vector.dtype.kind == "m":
        vector = vector.astype(np.float64)
    values = read_vector(vector, label)
    if values.kind == "date":
        return with_levels(values), np.dtype("datetime64[us]")
    if values.levels is not None:
        return values, TEXT
    if vector.dtype.kind in "biu":
        return values, vector.dtype
    return values._replace(array=values.array.astype(np.float64, copy=False)), np.dtype(np.float64)
