"""What goes by the few distinct values that a traced column takes, which are its *levels*."""

from collections.abc import Hashable
from typing import Any

from treesmith.compiler.ir.graph import ROW, Untraceable
from treesmith.compiler.libraries.registry import imported
from treesmith.compiler.tracing.frames.labelled import Labelled
from treesmith.compiler.tracing.frames.statistics import known
from treesmith.compiler.tracing.loops.masked import plain_key
from treesmith.compiler.tracing.rules.counting import levels_of
from treesmith.compiler.tracing.values import Array, Bin, Scalar


class Accessor:
    """`.str` or `.dt`, of a column without gaps. The real method runs on each of the column's levels."""

    def __init__(self, series: Labelled, kind: str) -> None:
        self._series = series
        self._kind = kind

    def __getattr__(self, name: str) -> Any:
        series, kind = self._series, self._kind
        if name == "cat" or known(series.values) is not series.values:
            raise series.tracer.refusal(f"this use of `.{kind}.{name}` is not compiled")
        levels = labels_of_levels(series.values)

        def by_row(results: Any) -> Any:
            return series.map(dict(zip(levels, results, strict=True)))

        member = getattr(getattr(imported("pandas.Series")(levels), kind), name)
        if callable(member):
            return lambda *args, **options: by_row(member(*args, **options))
        return by_row(member)


class ValuesByCount(Array):
    """The values of `value_counts`, which are put in pandas' order only when they are read by position."""

    def __getitem__(self, key: Any) -> Any:
        counts = self.held_in(None)
        return (self.tracer.call("sort", counts)[::-1] if isinstance(key, int | slice) else counts)[key]


def labels_of_levels(values: Array) -> tuple[Hashable, ...]:
    """The values that a column of the rows takes anywhere in the table, in order, but for missing ones."""
    tracer, axis = values.tracer, values.axes[0]
    if axis is None or axis.over != ROW:
        raise Untraceable("it counts labels that are not a column of the rows")
    exprs = map(tracer.graph.constant, levels_of(tracer, values))
    levels = (Scalar(tracer, expr, integer=values.integer) for expr in exprs)
    is_flag = values.cells[0].is_bool
    return tuple(bool(plain_key(x)) if is_flag else plain_key(x) for x in levels)


def bins_of(labels: tuple[Hashable, ...]) -> list[Bin]:
    """All the bins, if the labels are some of them."""
    first = labels[0]
    return [Bin(place, first.n_bins) for place in range(first.n_bins)] if isinstance(first, Bin) else []
