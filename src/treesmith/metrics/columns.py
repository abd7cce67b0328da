"""Find a named column in `metric_data`, as the user gave it."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from treesmith.data.named_columns import NamedVector
from treesmith.data.targets import read_numbers


class MissingMetricData(ValueError):
    """A metric that needs `metric_data` received none."""


HOW_TO_GIVE_DATA = "Put it in X and name those columns in metric_columns=[...], or pass metric_data=..."


def require_metric_data(metric: object, metric_data: Any) -> None:
    if metric_data is None:
        raise MissingMetricData(
            f"{type(metric).__name__} needs metric_data, but received none. {HOW_TO_GIVE_DATA}"
        )


def column_names(metric_data: Any) -> list[Any]:
    return list(_named_columns(metric_data))


def read_column(metric: object, metric_data: Any, name: str, n_rows: int) -> np.ndarray:
    column = find_column(metric, metric_data, name)
    values = column if np.ndim(column) else np.full(n_rows, column)
    return read_numbers(values, f"metric_data column {name!r}", n_rows)


def read_only_or_named(metric: object, metric_data: Any, setting: str, n_rows: int) -> np.ndarray:
    """The numbers of `only_or_named`."""
    name = getattr(metric, setting)
    column = only_or_named(metric, metric_data, name, setting)
    return read_numbers(column, f"metric_data column {name or setting!r}", n_rows)


def only_or_named(metric: object, metric_data: Any, name: str | None, setting: str) -> Any:
    """The column that one of the metric's settings names, or else the only one."""
    require_metric_data(metric, metric_data)
    names = column_names(metric_data)
    if name is not None and (names not in ([], [None], [""]) or np.ndim(metric_data) != 1):
        return find_column(metric, metric_data, name)
    if len(names) == 1:
        return find_column(metric, metric_data, names[0])
    if names or np.shape(metric_data)[1:] not in ((), (1,)):
        raise ValueError(
            f"metric_data has several columns; name the right one as {type(metric).__name__}({setting}=...)."
        )
    return np.ravel(metric_data)


def find_column(metric: object, metric_data: Any, name: str) -> Any:
    require_metric_data(metric, metric_data)
    columns = _named_columns(metric_data, name)
    if name not in columns:
        found = (
            f"its columns are {list(columns)[:20]}"
            if columns
            else f"it has no names: pass a DataFrame, or write metric_columns={{{name!r}: index}}"
        )
        raise ValueError(f"{type(metric).__name__} needs the column {name!r} of metric_data, but {found}.")
    return columns[name]


def _named_columns(metric_data: Any, wanted: str | None = None) -> Mapping[Any, Any]:
    """A DataFrame's columns are slow to fetch, so all but the wanted one are None."""
    if isinstance(metric_data, Mapping):
        return metric_data
    if isinstance(metric_data, NamedVector):
        return {metric_data.name: np.asarray(metric_data)}
    if isinstance(metric_data, np.ndarray):
        return {name: metric_data[name] for name in metric_data.dtype.names or ()}
    table = nw.from_native(metric_data, pass_through=True, allow_series=True)
    if isinstance(table, nw.Series):
        return {table.name: table.to_native()}
    if isinstance(table, nw.DataFrame):
        return {
            name: table.get_column(name).to_native() if name == wanted else None for name in table.columns
        }
    return {}
