"""Check the data that a metric reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treesmith.data.alignment import refuse_masked
from treesmith.data.table import as_frame
from treesmith.data.targets import finite_floats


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
    """An array, a DataFrame or a dict of columns, as a 2-D float array."""
    return _read_numbers(prepared, n_rows).reshape(n_rows, -1).astype(np.float64, copy=False)


def read_prepared(prepared: Any, n_rows: int) -> np.ndarray:
    """What a metric's `prepare` returned, as the array whose rows its other methods receive.

    It keeps its number of dimensions, and its type if that is an integer type or bool.
    """
    data = _read_numbers(prepared, n_rows)
    data = data if data.dtype.kind in "biu" else data.astype(np.float64, copy=False)
    return data.view(Vector) if data.ndim == 1 else data


def _read_numbers(prepared: Any, n_rows: int) -> np.ndarray:
    names = None
    if isinstance(prepared, Mapping):
        names = list(prepared)
        for name in names:
            refuse_masked(prepared[name], f"metric_data column {name!r}")
        table = np.column_stack([np.broadcast_to(column, n_rows) for column in prepared.values()])
    elif (frame := as_frame(prepared)) is not None:
        names, table = frame.columns, frame.to_numpy()
        if table.dtype == object:  # as for booleans beside integers, though NumPy has a type for both
            table = np.column_stack([frame.get_column(name).to_numpy() for name in names])
    else:
        refuse_masked(prepared, "metric_data")
        table = np.asarray(prepared)
    if table.ndim not in (1, 2) or len(table) != n_rows or not table.size:
        raise ValueError(
            f"metric_data, once prepared, must have {n_rows} rows of numbers; its shape is {table.shape}."
        )
    if table.dtype.kind not in "biu" and not (table.dtype.kind == "f" and np.isfinite(table).all()):
        for j, column in enumerate(table.reshape(n_rows, -1).T):
            finite_floats(column, f"metric_data column {j if names is None else names[j]!r}")
    return table
