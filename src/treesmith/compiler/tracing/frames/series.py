"""A traced pandas Series."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.dtypes import type_of
from treesmith.compiler.tracing.frames.index import Index, Indexer, RowIndex, index_of
from treesmith.compiler.tracing.frames.labelled import Labelled, filled
from treesmith.compiler.tracing.frames.labels import Labels, is_mask, vector_of
from treesmith.compiler.tracing.frames.levels import Accessor, ValuesByCount, bins_of, labels_of_levels
from treesmith.compiler.tracing.frames.statistics import STATISTICS, count, known, ranks_of, repeats_of
from treesmith.compiler.tracing.frames.windows import ExponentialWindows, Windows
from treesmith.compiler.tracing.loops.masked import MaskedDict, MaskedList
from treesmith.compiler.tracing.loops.runner import LoopRunner
from treesmith.compiler.tracing.rules.counting import counts_by_level
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, Wrapping, as_array, presence


class Series(Labelled):
    """A column of the metric's rows, or a figure for each label."""

    ndim = 1
    stands_for = "pandas.Series"

    def __init__(self, values: Array, labels: Labels | None = None, name: Hashable = None) -> None:
        self.tracer = values.tracer
        self.array = values
        self.labels = labels
        self.name = name
        self.is_by_count = False  # pandas has it in descending order, though the cells here are not

    def unwrapped(self) -> Array:
        return self.array

    def mapped(
        self, function: Callable[..., Any], *others: Any, fill: Any = None, axis: Any = None
    ) -> "Series":
        own, operands = self, []
        for other in (as_series(self.tracer, x) if is_real_series(x) else x for x in others):
            if isinstance(other, Series):
                own, other = own.align(other, fill_value=fill)
            operands.append(other.unwrapped() if isinstance(other, Wrapping) else other)
        return Series(function(own.array, *operands), own.labels, self.name)

    def align(self, other: "Series", fill_value: Any = None) -> tuple["Series", "Series"]:
        pair = [self, other]
        is_labelled = self.labels is not None or other.labels is not None
        if is_labelled and self.index.entries() != other.index.entries():
            entries = self.index.union(other.index)
            pair = [x.reindex(entries, fill_value=np.nan if fill_value is None else fill_value) for x in pair]
        elif is_labelled and self.require_labels().items != other.require_labels().items:
            pair[1] = other.reindex(self.index, fill_value=0)
        if fill_value is not None and any(known(x.array) is not x.array for x in pair):
            fill = self.tracer.call("where", pair[0].notna() | pair[1].notna(), fill_value, np.nan)
            pair = [Series(filled(x.array, fill), x.labels, x.name) for x in pair]  # unless both are missing
        return pair[0], pair[1]

    def __getattr__(self, name: str) -> Any:
        if name in ("str", "dt"):
            return Accessor(self, name)
        return partial(self.statistic, name) if name in STATISTICS else super().__getattr__(name)

    def statistic(self, name: str, *args: Any, axis: Any = 0, skipna: bool = True, **options: Any) -> Any:
        result = STATISTICS[name](known(self.array) if skipna else self.array, *args, **options)
        if isinstance(result, Array):  # several quantiles
            return Series(result, Labels(tuple(args[0] if args else options["q"])))
        return result

    def agg(self, func: Any) -> Any:
        if isinstance(func, list):
            return series_of(self.tracer, {name: self.agg(name) for name in func})
        if func == "size":
            return count(self.array)
        return getattr(self, func)() if isinstance(func, str) else func(self)

    aggregate = agg

    @property
    def index(self) -> Any:
        return index_of(self.labels, self.array)

    @property
    def values(self) -> Array:
        array = self.array
        return (
            ValuesByCount(self.tracer, array.cells, array.axes, array.integer) if self.is_by_count else array
        )

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(type_of(self.array))

    @property
    def loc(self) -> Indexer:
        return Indexer(self.__getitem__, self.__setitem__)

    at = loc

    @property
    def iloc(self) -> Indexer:
        return Indexer(self._by_position, self.__setitem__)

    def _by_position(self, key: Any) -> Any:
        if is_mask(key) or (isinstance(key, slice) and key == slice(None)):
            return self[key]
        picked = (self.sort_values(ascending=False) if self.is_by_count else self).array[key]
        return Series(picked, None, self.name) if isinstance(picked, Array) else picked

    def __getitem__(self, key: Any) -> Any:
        key = key(self) if callable(key) else key
        if isinstance(key, RowIndex):
            key = key.flags_among(self.array)
        if is_mask(key):
            return Series(self.array[self._lined_up(key)], self.labels, self.name)
        if isinstance(key, slice):
            return self if key == slice(None) else self._by_position(key)
        if isinstance(key, list | Array | Index):
            return self.reindex(key)
        return self.to_dict()[key]

    def _lined_up(self, mask: Any) -> Array:
        if isinstance(mask, Series) and self.labels is not None:
            return mask.reindex(self.index, fill_value=False).array
        flags = as_array(self.tracer, mask)
        is_of_more_rows = isinstance(mask, Series) and self.array.axes[0] is not None
        return Array(self.tracer, flags.cells, self.array.axes) if is_of_more_rows else flags

    def __setitem__(self, key: Any, value: Any) -> None:
        if not is_mask(key):
            raise self.tracer.refusal("it writes into a Series by label")
        self.array = self.array.copy()
        self.array[self._lined_up(key)] = value[key].array if isinstance(value, Series) else value

    def __contains__(self, label: Any) -> bool:
        return label in self.index

    def to_dict(self) -> MaskedDict:
        parts = map(self.array.part, range(len(self.array.cells)))
        entries = zip(parts, presence(self.array), strict=True)
        return MaskedDict(self.tracer, dict(zip(self.require_labels().items, entries, strict=True)))

    def get(self, key: Any, default: Any = None) -> Any:
        return self.to_dict().get(key, default)

    def items(self) -> MaskedList:
        return self.to_dict().items()

    def keys(self) -> Any:
        return self.index

    def tolist(self) -> Any:
        return self.array.tolist()

    to_list = tolist

    def item(self) -> Any:
        return self.array.item()

    def rename(self, name: Hashable) -> "Series":
        return Series(self.array, self.labels, name)

    def reset_index(self, *, drop: bool) -> "Series":
        if not drop:
            raise Untraceable("`reset_index` of a Series without drop=True is not compiled")
        return Series(self.array, None, self.name)

    def dropna(self) -> "Series":
        return Series(known(self.array), self.labels, self.name)

    def between(self, left: Any, right: Any, inclusive: str = "both") -> "Series":
        above = self >= left if inclusive in ("both", "left") else self > left
        return above & (self <= right if inclusive in ("both", "right") else self < right)

    def map(self, func: Any) -> "Series":
        """A function of each value; or each value looked up in a dict or a Series."""
        tracer = self.tracer
        if callable(func) and not isinstance(func, Series):
            if isinstance(getattr(func, "_target", func), np.ufunc):
                return func(self)
            results = LoopRunner(tracer).collect(self.array, lambda value: [func(value)])
            return Series(tracer.call("array", results), self.labels, self.name)
        table = func if isinstance(func, Mapping | MaskedDict | Series) else dict(func)
        levels = labels_of_levels(self.array)
        choices = [table.get(level, np.nan) for level in levels]
        tests = [self.array == level for level in levels]
        is_complete = known(self.array) is self.array
        result = tracer.call("select", tests, choices, choices[-1] if is_complete else np.nan)
        return Series(result, self.labels, self.name)

    apply = map

    def unique(self) -> Array:
        return self.tracer.call("python.set", self.array).held_in(None)

    def value_counts(
        self, normalize: bool = False, sort: bool = True, ascending: bool = False, dropna: bool = True
    ) -> "Series":
        tracer, values = self.tracer, known(self.array)
        if not dropna and values is not self.array:
            raise Untraceable("`value_counts` of missing values is not compiled")
        counts = counts_by_level(tracer, self.array)
        result = Series(counts / count(values) if normalize else counts, None, self.name)
        result.labels = Labels(labels_of_levels(self.array), (self.name,))
        if bins := bins_of(result.labels.items):  # pandas counts the empty ones too
            result = result.reindex(bins, fill_value=0)
            if not sort:
                return result
        tracer.has_unordered_items = True
        result = result.sort_index(ascending=False) if tracer.reverses_unordered_items else result
        result.is_by_count = sort and not ascending
        return result

    def mode(self) -> "Series":
        counts = counts_by_level(self.tracer, self.array)
        levels = vector_of(self.tracer, labels_of_levels(self.array), presence(counts))
        return _Modes(levels[Array(self.tracer, (counts == counts.max()).cells, levels.axes)])

    def _label_at(self, name: str) -> Any:
        self.require_labels()
        return self.dropna().index.unwrapped()[self.tracer.call(name, known(self.array))]

    def idxmax(self) -> Any:
        return self._label_at("argmax")

    def idxmin(self) -> Any:
        return self._label_at("argmin")

    def argmax(self) -> Any:
        return filled(self.array, -np.inf).argmax()

    def argmin(self) -> Any:
        return filled(self.array, np.inf).argmin()

    def dot(self, other: Any) -> Any:
        return (self * other).array.sum()

    def _pairs(self, other: "Series") -> tuple[Array, Array]:
        first, second = self.align(other)
        is_pair = first.notna() & second.notna()
        return first[is_pair].array, second[is_pair].array

    def cov(self, other: "Series", ddof: int = 1) -> Any:
        return self.tracer.call("cov", *self._pairs(other), ddof=ddof)[0, 1]

    def corr(self, other: "Series", method: str = "pearson") -> Any:
        pair = self._pairs(other)
        if method not in ("pearson", "spearman"):
            raise Untraceable(f"`corr` with method={method!r} is not compiled")
        arrays = pair if method == "pearson" else [Series(values).rank().array for values in pair]
        return self.tracer.call("corrcoef", *arrays)[0, 1]

    def rank(self, method: str = "average", ascending: bool = True, pct: bool = False) -> "Series":
        ranks = ranks_of(self.array if ascending else self._each("negative").array, method)
        return Series(ranks / count(self.array) if pct else ranks, self.labels, self.name)

    def sort_values(self, ascending: bool = True) -> "Series":
        """The labels are dropped, so code that reads them goes to Python."""
        call = self.tracer.call
        if not ascending and known(self.array) is not self.array:  # the missing values stay last
            return Series(-call("sort", call("negative", self.array)), None, self.name)
        return Series(call("sort", self.array)[:: 1 if ascending else -1], None, self.name)

    def nlargest(self, n: Any = 5) -> "Series":
        return self.sort_values(ascending=False).head(n)

    def nsmallest(self, n: Any = 5) -> "Series":
        return self.sort_values().head(n)

    def rolling(self, window: int, min_periods: int | None = None) -> Windows:
        return Windows(self, window, window if min_periods is None else min_periods)

    def expanding(self, min_periods: int = 1) -> Windows:
        return Windows(self, None, min_periods)

    def ewm(self, *args: Any, **options: Any) -> ExponentialWindows:
        return ExponentialWindows(self, *args, **options)

    def duplicated(self, keep: str = "first") -> "Series":
        return Series(repeats_of([self.array], keep), self.labels, self.name)

    def drop_duplicates(self, *, keep: str = "first") -> "Series":
        return self[self.duplicated(keep).eq(False)]

    def unstack(self, fill_value: Any = np.nan) -> Any:
        return self.tracer.call("pandas.unstack", self, fill_value)

    def to_frame(self, name: Hashable = None) -> Any:
        return self.tracer.call("pandas.DataFrame", {name or self.name or 0: self})


class _Modes(Series):
    """The commonest values, whose labels are their positions."""

    def __getitem__(self, key: Any) -> Any:
        return self.array[key] if isinstance(key, int) else super().__getitem__(key)


def series_of(tracer: Tracer, items: Any, name: Hashable = None) -> Series:
    """From a dict of numbers, traced or not."""
    entries = MaskedDict.of(tracer, items).entries
    values, masks = zip(*entries.values(), strict=True)
    return Series(vector_of(tracer, values, masks), Labels(tuple(entries)), name)


def is_real_series(value: Any) -> bool:
    return type(value).__name__ == "Series" and not isinstance(value, Series)


def as_series(tracer: Tracer, value: Any) -> Series:
    if isinstance(value, Series):
        return value
    if is_real_series(value):
        return series_of(tracer, value.to_dict(), value.name)
    if isinstance(value, Mapping | MaskedDict):
        return series_of(tracer, value)
    return Series(tracer.call("array", value))
