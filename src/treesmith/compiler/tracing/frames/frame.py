"""A traced pandas DataFrame."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Expr, Untraceable
from treesmith.compiler.tracing.dtypes import common_type, with_type
from treesmith.compiler.tracing.frames.index import Index, Indexer, index_of
from treesmith.compiler.tracing.frames.labelled import Labelled
from treesmith.compiler.tracing.frames.labels import (
    Labels,
    few_cells,
    is_mask,
    labels_in,
    vector_of,
)
from treesmith.compiler.tracing.frames.locating import (
    by_label,
    by_position,
    set_by_label,
    set_by_position,
)
from treesmith.compiler.tracing.frames.query import evaluated
from treesmith.compiler.tracing.frames.records import Records
from treesmith.compiler.tracing.frames.series import Series, as_series, is_real_series
from treesmith.compiler.tracing.frames.statistics import STATISTICS, repeats_of
from treesmith.compiler.tracing.loops.masked import MaskedList, plain_key
from treesmith.compiler.tracing.loops.runner import LoopRunner
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, Scalar, as_array, presence

_ALONG_ROWS = (0, "index", "rows")


class Frame(Labelled):
    """Columns of the metric's rows, or of figures by label. A group may lack a column of a crosstab."""

    ndim = 2
    stands_for = "pandas.DataFrame"

    def __init__(
        self,
        tracer: Tracer,
        arrays: dict[Hashable, Array],
        labels: Labels | None = None,
        masks: dict[Hashable, Expr] | None = None,
    ) -> None:
        self.tracer = tracer
        self.arrays = arrays
        self.labels = labels
        self.masks = {name: (masks or {}).get(name, tracer.graph.true) for name in arrays}

    @classmethod
    def of(cls, tracer: Tracer, columns: Mapping[Hashable, Any], masks: Any = None) -> "Frame":
        """From Series, which are lined up by their labels, and from arrays and numbers."""
        items = {name: as_series(tracer, x) if is_real_series(x) else x for name, x in columns.items()}
        series = [x for x in items.values() if isinstance(x, Series)]
        vectors = (as_series(tracer, x) for x in items.values() if as_array(tracer, x).axes)
        model = reduce(lambda a, b: a.align(b)[0], series) if series else next(vectors)
        return cls(tracer, {name: as_column(model, x) for name, x in items.items()}, model.labels, masks)

    @classmethod
    def of_table(cls, table: Array, columns: Any, labels: Labels | None = None) -> "Frame":
        arrays = (Array(table.tracer, cells, table.axes[:1], table.integer) for cells in table.cells.T)
        masks = dict(zip(columns, presence(table, 1), strict=True))
        return cls(table.tracer, dict(zip(columns, arrays, strict=True)), labels, masks)

    def unwrapped(self) -> Array:
        kind, graph = common_type(*self.arrays.values()), self.tracer.graph
        if kind.kind == "O" and any(array.integer != kind for array in self.arrays.values()):
            raise self.tracer.refusal("it puts text and numbers in one array")
        cells = np.stack([array.cells for array in self.arrays.values()], axis=1)
        cells = cells if kind.kind == "b" else np.frompyfunc(graph.number, 1, 1)(cells)
        axes = self._first.array.axes[0], few_cells(list(self.masks.values()))
        return with_type(Array(self.tracer, cells, axes), kind)

    def iterated(self) -> MaskedList:
        return self.columns.iterated()

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        if name in ("python.len", "shape", "size"):
            n_rows, n_columns = (self.tracer.call("python.len", x) for x in (self._first, self.iterated()))
            if name == "size":
                return n_rows * n_columns
            return (n_rows, n_columns) if name == "shape" else n_rows
        return super().intercept(name, args, options)

    @property
    def _first(self) -> Series:
        return self.column(next(iter(self.arrays)))

    def column(self, name: Hashable) -> Series:
        return Series(self.arrays[name], self.labels, name)

    def each_column(self, function: Callable[[Series], Series]) -> "Frame":
        results = {name: function(self.column(name)) for name in self.arrays}
        labels = next(iter(results.values())).labels
        return Frame(self.tracer, {name: x.array for name, x in results.items()}, labels, self.masks)

    def mapped(
        self, function: Callable[..., Any], *others: Any, fill: Any = None, axis: Any = None
    ) -> "Frame":
        def part(other: Any, name: Hashable) -> Any:
            if isinstance(other, Frame):
                if other.masks != self.masks:
                    raise Untraceable("it combines DataFrames whose columns may differ")
                return other.column(name)
            if isinstance(other, Mapping):
                return other.get(name, np.nan)
            if isinstance(other, Series) or is_real_series(other):
                return other if axis in _ALONG_ROWS else as_series(self.tracer, other).get(name, np.nan)
            if (
                not isinstance(other, Array | np.ndarray | list)
                or not (array := as_array(self.tracer, other)).axes
            ):
                return other
            if array.ndim == 1 and axis in _ALONG_ROWS:
                return array
            j = list(self.arrays).index(name) if array.cells.shape[-1] > 1 else 0
            return array.T.part(j)

        return self.each_column(lambda x: x.mapped(function, *(part(y, x.name) for y in others), fill=fill))

    def __getattr__(self, name: str) -> Any:
        if name in STATISTICS:
            return partial(self.statistic, name)
        return self[name] if name in vars(self).get("arrays", ()) else super().__getattr__(name)

    def statistic(self, name: str, *args: Any, axis: Any = 0, **options: Any) -> Any:
        if name != "quantile" and args:
            axis, *args = args  # type: ignore[assignment]
        if axis is None:
            return STATISTICS[name](self.unwrapped(), *args, **options)
        return self.apply(lambda line: line.statistic(name, *args, **options), axis)

    def apply(self, func: Callable[..., Any], axis: Any = 0) -> Any:
        tracer, rows = self.tracer, self._first.array.axes[0]
        if axis not in _ALONG_ROWS and rows is not None and rows.is_symbolic:
            results = LoopRunner(tracer).collect(
                Records(self.arrays, is_numbered=False), lambda row: [func(row)]
            )
            return Series(tracer.call("array", results))
        if axis not in _ALONG_ROWS:
            results = self.T.apply(func)
            return results.T if isinstance(results, Frame) else Series(results.array, self.labels)
        found = LoopRunner(tracer).each(self.items(), lambda item: func(item[1]))
        if isinstance(found[0], Series):
            return Frame.of(tracer, dict(zip(self.arrays, found, strict=True)), self.masks)
        return Series(vector_of(tracer, found, list(self.masks.values())), Labels(tuple(self.arrays)))

    def agg(self, func: Any) -> Any:
        if isinstance(func, dict):
            return self[list(func)].apply(lambda column: column.agg(func[column.name]))
        return self.apply(lambda column: column.agg(func))

    aggregate = agg

    def itertuples(self, index: bool = True) -> "Records":
        return Records(self.arrays, is_numbered=False, is_by_name_only=index)

    def iterrows(self) -> Any:
        if self._first.array.axes[0] is None or self.labels is not None:
            return self.T.items()
        return Records(self.arrays, is_numbered=True)

    def items(self) -> MaskedList:
        return MaskedList(
            self.tracer, [(name, self.column(name)) for name in self.arrays], list(self.masks.values())
        )

    @property
    def columns(self) -> Index:
        return Index(self.tracer, self.masks)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "columns":
            self.masks = dict(zip(value, self.masks.values(), strict=True))
            self.arrays = dict(zip(value, self.arrays.values(), strict=True))
        elif name in vars(self).get("arrays", ()) and name not in vars(self):
            self[name] = value
        else:
            super().__setattr__(name, value)

    @property
    def index(self) -> Any:
        return index_of(self.labels, self._first.array)

    @property
    def T(self) -> "Frame":
        return Frame.of_table(
            self.unwrapped().T, self._first.require_labels().items, Labels(tuple(self.arrays))
        )

    def __contains__(self, name: Any) -> bool:
        return name in self.columns

    def get(self, key: Any, default: Any = None) -> Any:
        key = plain_key(key)
        if key in self.arrays and isinstance(default, Series):
            return self.column(key).where(Scalar(self.tracer, self.masks[key]), default)
        return self.column(key) if key in self else default

    def __getitem__(self, key: Any) -> Any:
        key = key(self) if callable(key) else key
        if isinstance(key, Frame):
            return self.where(key)
        if is_mask(key) or isinstance(key, slice):
            return self.each_column(lambda column: column[key])
        if isinstance(key, list | Index):
            return Frame(self.tracer, {name: self[name].array for name in key}, self.labels)
        name = plain_key(key)
        self.tracer.raise_where([~self.masks.get(name, self.tracer.graph.false)], KeyError(name))
        return self.column(name)

    def __setitem__(self, name: Hashable, value: Any) -> None:
        self.arrays = self.arrays | {name: as_column(self._first, value)}
        self.masks = self.masks | {name: self.tracer.graph.true}

    @property
    def loc(self) -> Indexer:
        return Indexer(partial(by_label, self), partial(set_by_label, self))

    at = loc

    @property
    def iloc(self) -> Indexer:
        return Indexer(partial(by_position, self), partial(set_by_position, self))

    def eval(self, expr: str) -> Any:
        return evaluated(expr, self.__getitem__)

    def query(self, expr: str) -> "Frame":
        return self[self.eval(expr)]

    def assign(self, **columns: Any) -> "Frame":
        result = self.copy()
        for name, value in columns.items():
            result[name] = value(result) if callable(value) else value
        return result

    def drop(self, *, columns: Any) -> "Frame":
        dropped = columns if isinstance(columns, list) else [columns]
        kept = {name: array for name, array in self.arrays.items() if name not in dropped}
        return Frame(self.tracer, kept, self.labels, self.masks)

    def rename(self, *, columns: Mapping[Hashable, Hashable]) -> "Frame":
        result = self.copy()
        result.columns = [columns.get(name, name) for name in self.arrays]
        return result

    def dropna(self, *, subset: Any = None) -> "Frame":
        return self[reduce(lambda a, b: a & b, (column.notna() for column in self._subset(subset)))]

    def duplicated(self, subset: Any = None, keep: str = "first") -> Series:
        return Series(repeats_of([column.array for column in self._subset(subset)], keep), self.labels)

    def drop_duplicates(self, subset: Any = None, *, keep: str = "first") -> "Frame":
        return self[self.duplicated(subset, keep).eq(False)]

    def _subset(self, names: Any) -> list[Series]:
        names = list(self.arrays) if names is None else names
        return list(map(self.column, names if isinstance(names, list) else [names]))

    def reindex(self, index: Any = None, *, columns: Any = None, fill_value: Any = np.nan) -> "Frame":
        result = self if index is None else super().reindex(index, fill_value=fill_value)
        if columns is None:
            return result
        masks = dict(zip(*labels_in(self.tracer, columns), strict=True))
        blank = as_column(result._first, fill_value)
        arrays = dict.fromkeys(masks, blank)
        for name in masks.keys() & self.arrays.keys():
            is_there = Scalar(self.tracer, self.masks[name])
            arrays[name] = self.tracer.call("where", is_there, result.arrays[name], blank)
        return Frame(self.tracer, arrays, result.labels, masks)

    def reset_index(self, *, drop: bool = False) -> "Frame":
        if drop:
            return Frame(self.tracer, self.arrays, None, self.masks)
        labels, masks = self._first.require_labels(), presence(self._first.array)
        levels = zip(*labels.items, strict=True) if len(labels.names) > 1 else [labels.items]
        keys = {name: vector_of(self.tracer, x, masks) for name, x in zip(labels.names, levels, strict=True)}
        return Frame(self.tracer, keys | self.arrays, None, self.masks)

    def sort_values(self, by: Hashable, ascending: bool = True, kind: str = "quicksort") -> "Frame":
        values = self[by[0] if isinstance(by, list) and len(by) == 1 else by].array
        order = self.tracer.call("argsort", values if ascending else -values, kind=kind)
        return self.with_rows(lambda column: column[order], None)

    def nlargest(self, n: Any, columns: Hashable) -> "Frame":
        return self.sort_values(columns, ascending=False, kind="stable").head(n)

    def nsmallest(self, n: Any, columns: Hashable) -> "Frame":
        return self.sort_values(columns, kind="stable").head(n)

    def corr(self, method: str = "pearson") -> "Frame":
        return self.apply(lambda a: self.apply(lambda b: a.corr(b, method)))

    def cov(self, ddof: int = 1) -> "Frame":
        return self.apply(lambda a: self.apply(lambda b: a.cov(b, ddof)))

    def value_counts(self, normalize: bool = False) -> Series:
        *keys, last = self.arrays
        counts = self.groupby(keys)[last].value_counts()
        return counts / counts.sum() if normalize else counts

    def pivot_table(
        self,
        values: Hashable,
        index: Hashable,
        columns: Hashable,
        aggfunc: Any = "mean",
        fill_value: Any = np.nan,
    ) -> "Frame":
        return self.groupby([index, columns])[values].agg(aggfunc).dropna().unstack(fill_value)


def as_column(model: Series, value: Any) -> Array:
    """A Series, an array or one value, as a column beside the model."""
    tracer = model.tracer
    if (
        isinstance(value, Series)
        and value.labels is not None
        and value.index.entries() != model.index.entries()
    ):
        value = value.reindex(model.index)
    spread = model.mapped(lambda own, new: tracer.call("spread", new, own), value)
    return spread.array
