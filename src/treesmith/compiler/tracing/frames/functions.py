"""The rules for pandas' constructors and functions."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.dtypes import with_type
from treesmith.compiler.tracing.frames.frame import Frame
from treesmith.compiler.tracing.frames.groups import Groups, grouped, unstacked
from treesmith.compiler.tracing.frames.index import RowIndex
from treesmith.compiler.tracing.frames.labelled import Labelled
from treesmith.compiler.tracing.frames.labels import Labels, labels_in
from treesmith.compiler.tracing.frames.levels import labels_of_levels
from treesmith.compiler.tracing.frames.series import Series, as_series
from treesmith.compiler.tracing.frames.table import TracedTable
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Bin, as_array
from treesmith.data.named_columns import MISSING_TEXT, TEXT, Form


def _pandas_rule(*names: str) -> Any:
    return rule(*("pandas." + name for name in names), takes_containers=True, takes_wrappings=True)


def _labels(tracer: Tracer, index: Any) -> Labels | None:
    return None if index is None or isinstance(index, RowIndex) else Labels(labels_in(tracer, index)[0])


@_pandas_rule("Series")
def new_series(
    tracer: Tracer, data: Any, index: Any = None, dtype: Any = None, name: Hashable = None
) -> Series:
    series = as_series(tracer, data)
    if series.array.ndim != 1:
        raise Untraceable("it makes a Series of a table")
    if series.labels is not None and index is not None:
        series = series.reindex(index)
    series = Series(series.array, series.labels or _labels(tracer, index), name or series.name)
    return series if dtype is None else series.astype(dtype)


@_pandas_rule("DataFrame")
def new_frame(tracer: Tracer, data: Any, index: Any = None, columns: Any = None) -> Frame:
    if isinstance(data, Frame | Mapping):
        frame = data.copy() if isinstance(data, Frame) else Frame.of(tracer, data)
        return frame if columns is None else frame[list(columns)]
    if isinstance(data, Series):
        return data.to_frame(columns and columns[0])
    table = as_array(tracer, data)
    table = table if table.ndim == 2 else table[:, None]
    names = range(table.cells.shape[1]) if columns is None else labels_in(tracer, columns)[0]
    return Frame.of_table(table, names, _labels(tracer, index))


@_pandas_rule("crosstab")
def crosstab(
    tracer: Tracer,
    index: Any,
    columns: Any,
    values: Any = None,
    *,
    aggfunc: Any = None,
    normalize: Any = False,
) -> Frame:
    keys = [as_series(tracer, index), as_series(tracer, columns)]
    if values is None:
        table = unstacked(Groups(keys[0], keys).size(), 0)
    else:
        table = unstacked(Groups(as_series(tracer, values), keys).agg(aggfunc).dropna(), np.nan)
    if normalize is False:
        return table
    if normalize is True or normalize == "all":
        return (table / table.sum().sum()).fillna(0)
    axis = {"index": 0, 0: 0, "columns": 1, 1: 1}[normalize]
    return table.div(table.sum(axis=1 - axis), axis=axis).fillna(0)


@_pandas_rule("concat")
def concat(tracer: Tracer, objs: Any, *, axis: Any = 0, ignore_index: bool = False, keys: Any = None) -> Any:
    if axis in (1, "columns"):
        if isinstance(objs, Mapping):
            return Frame.of(tracer, objs)
        names = keys or [i if x.name is None else x.name for i, x in enumerate(objs)]
        if len(set(names)) < len(names):
            raise Untraceable("it gives two columns one name")
        return Frame.of(tracer, dict(zip(names, objs, strict=True)))
    first, *others = objs
    if keys is not None or first.labels is not None:
        raise Untraceable("`concat` of labelled figures is not compiled")
    return first.mapped(lambda *parts: tracer.call("concatenate", parts), *others)


@_pandas_rule("get_dummies")
def dummies(tracer: Tracer, data: Any, dtype: Any = bool) -> Frame:
    series = as_series(tracer, data)
    arrays = {level: tracer.call("equal", series.array, level) for level in labels_of_levels(series.array)}
    masks = {level: flags.any().expr for level, flags in arrays.items()}
    return Frame(tracer, arrays, None, masks).astype(dtype)


@_pandas_rule("cut")
def cut(
    tracer: Tracer, x: Any, bins: Any, right: bool = True, labels: Any = None, *, include_lowest: bool = False
) -> Any:
    values = as_array(tracer, x)
    places = tracer.call("digitize", values, bins, right) - 1
    places = tracer.call("where", values == bins[0], 0, places) if include_lowest else places
    n_bins = len(bins) - 1
    is_inside = (places >= 0) & (places < n_bins) & tracer.call("notna", values)
    if labels is False:
        places = tracer.call("where", is_inside, places, np.nan)
    else:
        codes = [tracer.code_of(Bin(place, n_bins)).detail for place in range(n_bins)]
        places = tracer.call("where", is_inside, places, n_bins)
        places = with_type(as_array(tracer, [*codes, MISSING_TEXT])[places], TEXT)
    return Series(places, x.labels, x.name) if isinstance(x, Series) else places


@_pandas_rule("notna", "notnull")
def not_missing(tracer: Tracer, obj: Any) -> Any:
    return obj.notna() if isinstance(obj, Labelled) else tracer.call("notna", obj)


_pandas_rule("isna", "isnull")(lambda tracer, obj: ~not_missing(tracer, obj))
_pandas_rule("unique")(lambda tracer, values: as_series(tracer, values).unique())
_pandas_rule("groupby")(lambda tracer, rows, by, **options: grouped(rows, by, **options))
_pandas_rule("unstack")(lambda tracer, series, fill_value: unstacked(series, fill_value))


def presented(table: TracedTable, form: Form) -> Series | Frame | TracedTable:
    """The metric's rows in the form that `NamedColumns.present` gives to its Python."""
    names = table.columns or range(len(table.values()))
    if form == "series":
        return Series(table.column(0), None, table.columns[0] if table.columns else None)
    return Frame(table.tracer, dict(zip(names, table.values(), strict=True))) if form == "frame" else table
