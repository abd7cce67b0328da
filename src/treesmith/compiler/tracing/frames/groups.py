"""pandas' `groupby`: each group is the rows under a mask, so any statistic of it is a formula as usual."""

import itertools
import math
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.frames.frame import Frame
from treesmith.compiler.tracing.frames.labels import Labels, vector_of
from treesmith.compiler.tracing.frames.levels import bins_of, labels_of_levels
from treesmith.compiler.tracing.frames.series import Series, as_series
from treesmith.compiler.tracing.frames.statistics import STATISTICS, count, known
from treesmith.compiler.tracing.loops.masked import MaskedDict, MaskedList
from treesmith.compiler.tracing.loops.runner import LoopRunner
from treesmith.compiler.tracing.rules.counting import MAX_LISTED_CLASSES
from treesmith.compiler.tracing.values import Array, Wrapping, presence


class Groups(Wrapping):
    """The rows of a Series or a DataFrame, by each combination of the keys' values."""

    def __init__(self, rows: Any, keys: list[Series], is_tuple: bool = False, as_index: bool = True) -> None:
        self.tracer = rows.tracer
        self._rows = rows
        self._keys = keys
        self._is_tuple = is_tuple
        self._as_index = as_index
        self._values = rows  # the columns that are aggregated
        if isinstance(rows, Frame):
            own = [key.name for key in keys if key.array is rows.arrays.get(key.name)]
            self._values = rows.drop(columns=own)
        levels = [labels_of_levels(key.array) for key in keys]
        if (n_groups := math.prod(map(len, levels))) > MAX_LISTED_CLASSES:
            raise Untraceable(f"it needs a column for each of {n_groups:,} groups")
        self._flags: dict[Hashable, Array] = {}
        self._masks = []
        for label in itertools.product(*levels):
            flags: Any = reduce(
                lambda a, b: a & b, (key.array == x for key, x in zip(keys, label, strict=True))
            )
            is_there = self.tracer.graph.truth(count(flags[flags]).expr)
            self._flags[label if len(keys) > 1 else label[0]] = flags
            self._masks.append(is_there)
        self._labels = Labels(tuple(self._flags), tuple(key.name for key in keys))

    def rearrange(self, sort: bool, observed: bool) -> None:
        """Add the empty bins unless `observed`. Without `sort` the order is not known, so two are tried."""
        groups = dict(zip(self._flags, zip(self._flags.values(), self._masks, strict=True), strict=True))
        key = self._keys[0].array
        if not observed and any(bins_of(labels_of_levels(x.array)) for x in self._keys):
            if len(self._keys) > 1:
                raise Untraceable("`groupby` of bins and another key, with observed=False, is not compiled")
            groups = {
                label: (self.tracer.call("equal", key, label), self.tracer.graph.true)
                for label in bins_of(self._labels.items)
            }
        self.tracer.has_unordered_items |= not sort
        labels = list(groups)[:: -1 if not sort and self.tracer.reverses_unordered_items else 1]
        self._flags = {label: groups[label][0] for label in labels}
        self._masks = [groups[label][1] for label in labels]
        self._labels = Labels(tuple(labels), self._labels.names)

    def unwrapped(self) -> Array:
        raise self.tracer.refusal("it uses pandas' groups as an array")

    def iterated(self) -> MaskedList:
        is_wrapped = self._is_tuple and len(self._keys) == 1
        pairs = [((x,) if is_wrapped else x, self._rows[flags]) for x, flags in self._flags.items()]
        return MaskedList(self.tracer, pairs, self._masks)

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        return self.tracer.call(name, *(self.iterated() if x is self else x for x in args), **options)

    def __getitem__(self, names: Any) -> "Groups":
        chosen = Groups.__new__(Groups)
        vars(chosen).update(vars(self), _rows=self._rows[names], _values=self._rows[names])
        return chosen

    def __getattr__(self, name: str) -> Any:
        if name in STATISTICS:
            return lambda *args, **options: self._by_column(lambda x: x.statistic(name, *args, **options))
        if not name.startswith("_") and name in getattr(self._rows, "arrays", ()):
            return self[name]
        if name.startswith("_"):
            raise AttributeError(name)
        raise self.tracer.refusal(f"pandas' `groupby(...).{name}` is not compiled")

    @property
    def ngroups(self) -> Any:
        return self.tracer.call("python.len", self.iterated())

    def get_group(self, name: Hashable) -> Any:
        entries = zip(self._flags.values(), self._masks, strict=True)
        return self._rows[MaskedDict(self.tracer, dict(zip(self._flags, entries, strict=True)))[name]]

    def _each(self, rows: Any, function: Callable[[Any], Any]) -> list[Any]:
        flags = MaskedList(self.tracer, list(self._flags.values()), self._masks)
        return LoopRunner(self.tracer).each(flags, lambda mask: function(rows[mask]))

    def _series(self, rows: Any, function: Callable[[Any], Any]) -> Series:
        return Series(vector_of(self.tracer, self._each(rows, function), self._masks), self._labels)

    def _frame(self, columns: dict[Hashable, Series]) -> Frame:
        frame = Frame(self.tracer, {name: x.array for name, x in columns.items()}, self._labels)
        return frame if self._as_index else frame.reset_index()

    def _by_column(self, function: Callable[[Series], Any]) -> Any:
        values = self._values
        if isinstance(values, Frame):
            return self._frame({name: self._series(values.column(name), function) for name in values.arrays})
        result = self._series(values, function).rename(values.name)
        return result if self._as_index else self._frame({values.name: result})

    def size(self) -> Any:
        sizes = self._series(self._keys[0], lambda key: count(key.array))
        return sizes if self._as_index else self._frame({"size": sizes})

    def agg(self, func: Any = None, **named: Any) -> Any:
        values = self._values
        if isinstance(func, dict):
            named = {name: (name, how) for name, how in func.items()}
        elif isinstance(func, list) and isinstance(values, Series):
            named = {how if isinstance(how, str) else how.__name__: how for how in func}
        elif func is not None:
            return self._by_column(lambda column: column.agg(func))
        columns: dict[Hashable, Series] = {}
        for name, how in named.items():
            column, how = (values, how) if isinstance(values, Series) else (self._rows[how[0]], how[1])
            columns[name] = self._series(column, partial(Series.agg, func=how))
        return self._frame(columns)

    aggregate = agg

    def apply(self, func: Callable[..., Any], *args: Any, include_groups: bool = False) -> Any:
        results = self._each(self._values, lambda rows: func(rows, *args))
        if not isinstance(results[0], Series):
            return Series(vector_of(self.tracer, results, self._masks), self._labels)
        if isinstance(self._values, Series) or results[0].array.axes[0] is not None:
            raise Untraceable("`groupby(...).apply` with a result of several rows is not compiled")
        columns = {name: [x[name] for x in results] for name in results[0].require_labels().items}
        return self._frame(
            {name: Series(vector_of(self.tracer, x, self._masks)) for name, x in columns.items()}
        )

    def transform(self, func: Any) -> Any:
        def spread(column: Series) -> Series:
            results = self._each(column, partial(Series.agg, func=func))
            axes = column.array.axes
            choices = [
                Array(self.tracer, x.array.cells, axes) if isinstance(x, Series) else x for x in results
            ]
            is_complete = all(known(key.array) is key.array for key in self._keys)
            rest = 0 if is_complete else np.nan
            return Series(
                self.tracer.call("select", list(self._flags.values()), choices, rest), None, column.name
            )

        return spread(self._values) if isinstance(self._values, Series) else self._values.each_column(spread)

    def filter(self, func: Callable[[Any], Any]) -> Any:
        kept = zip(self._flags.values(), self._each(self._rows, func), strict=True)
        return self._rows[reduce(lambda a, b: a | b, (flags & is_kept for flags, is_kept in kept))]

    def value_counts(self, normalize: bool = False) -> Series:
        counts = Groups(self._values, [*self._keys, self._values]).size()
        self.tracer.has_unordered_items = True
        counts = counts.sort_index(ascending=not self.tracer.reverses_unordered_items)
        if not normalize:
            return counts
        totals = self._series(self._values, lambda column: column.count()).to_dict().entries
        groups = (label[:-1] if len(self._keys) > 1 else label[0] for label in counts.labels.items)
        return counts / vector_of(self.tracer, [totals[group][0] for group in groups], presence(counts.array))


def grouped(
    rows: Any,
    by: Any,
    as_index: bool = True,
    sort: bool = True,
    observed: bool = True,
    group_keys: bool = True,
) -> Groups:
    def key(item: Any) -> Series:
        return rows[item] if isinstance(item, str | int) else as_series(rows.tracer, item)

    keys = list(map(key, by if isinstance(by, list) else [by]))
    groups = Groups(rows, keys, isinstance(by, list), as_index)
    if not sort or not observed:
        groups.rearrange(sort, observed)
    return groups


def unstacked(series: Series, fill_value: Any) -> Frame:
    """The last of two levels of labels becomes the columns."""
    tracer, labels, entries = series.tracer, series.require_labels(), series.to_dict()
    if len(labels.names) != 2:
        raise Untraceable("`unstack` of other than two levels is not compiled")
    rows: dict[Any, Any] = {}
    columns: dict[Any, Any] = {}
    pairs: dict[Any, Any] = entries.entries
    for (row, column), (_, mask) in pairs.items():
        rows[row] = rows.get(row, tracer.graph.false) | mask
        columns[column] = columns.get(column, tracer.graph.false) | mask
    rows, columns = dict(sorted(rows.items())), dict(sorted(columns.items()))
    masks = list(rows.values())
    arrays = {
        column: vector_of(tracer, [entries.get((row, column), fill_value) for row in rows], masks)
        for column in columns
    }
    return Frame(tracer, arrays, Labels(tuple(rows), labels.names[:1]), columns)
