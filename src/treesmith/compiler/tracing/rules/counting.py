"""Counts and sums by class."""

from collections.abc import Sequence
from typing import Any

from treesmith.compiler.ir.graph import CLASS, ROW, Expr, Untraceable
from treesmith.compiler.statistics.classes import MAX_PLAIN_CLASSES
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.dtypes import INTEGER, type_of, with_type
from treesmith.compiler.tracing.rules.order import distinct_rows
from treesmith.compiler.tracing.rules.reductions import MAX_LEVELS, extreme_line
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, as_array, cells_of, elementwise

MAX_LISTED_CLASSES = 600  # with a column for each
MAX_COUNTED_CLASSES = 20_000


def _class_source(tracer: Tracer, x: Any) -> tuple[Expr, Expr]:
    array = as_array(tracer, x)
    axis = array.axes[0] if array.cells.size == 1 == array.cells.ndim else None
    if axis is None or axis.over != ROW or tracer.graph.number(array.cells[0]).varies != ROW:
        raise Untraceable("it counts labels that are not a column of the rows")
    return tracer.graph.number(array.cells[0]), axis.masks[0]


def _sums_by_class(
    tracer: Tracer, source: Expr, labels: Sequence[float], weight: Expr, mask: Expr
) -> tuple[int, list[Expr], list[Expr]]:
    """The kind of axis, the labels' expressions, and the sum for each."""
    graph = tracer.graph
    if len(labels) > MAX_PLAIN_CLASSES and tracer.may_count_classes:
        over, exprs = CLASS, [graph.leaf("labels", tuple(map(float, labels)), CLASS)]
    elif len(labels) <= MAX_LISTED_CLASSES:
        over, exprs = FEW_CELLS, list(map(graph.constant, labels))
    else:
        raise Untraceable(f"it needs a column for each of {len(labels):,} labels")
    return over, exprs, [tracer.sums.sum(weight, mask & graph.apply("equal", source, x)) for x in exprs]


@rule("bincount")
def bincount(tracer: Tracer, x: Any, weights: Any = None, minlength: int = 0) -> Array:
    graph, (source, mask), minlength = tracer.graph, _class_source(tracer, x), int(minlength)
    least, greatest = tracer.table.limits(source)
    if not 0 <= least <= greatest < MAX_COUNTED_CLASSES:
        raise Untraceable(f"it counts labels outside 0 to {MAX_COUNTED_CLASSES:,}")
    n_classes = max(int(greatest) + 1, minlength)
    weight = graph.one if weights is None else elementwise(tracer, lambda w, _: w, weights, x).cells[0]
    over, labels, sums = _sums_by_class(tracer, source, range(n_classes), weight, mask)

    def find_masks() -> list[Expr]:  # the result stops at the last label that the group holds
        if minlength == n_classes:
            return [graph.true] * len(labels)
        counts = _sums_by_class(tracer, source, range(n_classes), graph.one, mask)[2]
        reached = [graph.where(count, label, -1) for count, label in zip(counts, labels, strict=True)]
        every_class = TracedAxis(over, [graph.true] * len(labels), n_classes=n_classes)
        last = extreme_line("maximum", tracer, reached, every_class)
        return [graph.apply("less", x, minlength) | graph.apply("less_equal", x, last) for x in labels]

    integer = INTEGER if weights is None else None
    if over == FEW_CELLS and minlength == n_classes:
        return Array(tracer, cells_of(sums), integer=integer)
    axis = TracedAxis(over, ("bins", source, mask, minlength), find_masks, sums, n_classes if over else 0)
    return Array(tracer, cells_of(sums), (axis,), integer)


@rule("unique")
def unique(tracer: Tracer, ar: Any, *, return_counts: bool = False) -> Any:
    source, mask = _class_source(tracer, tracer.call("ravel", ar))
    most = MAX_COUNTED_CLASSES if tracer.table.is_whole(source) else MAX_LEVELS
    if not tracer.may_count_classes and source is not tracer.classes:
        most = MAX_LEVELS
    if (levels := tracer.table.distinct(source, most)) is None:
        return distinct_rows(tracer, tracer.call("ravel", ar), return_counts)
    over, labels, counts = _sums_by_class(tracer, source, levels, tracer.graph.one, mask)
    axis = TracedAxis(over, tuple(map(tracer.graph.truth, counts)), None, counts, len(levels) if over else 0)
    values = with_type(Array(tracer, cells_of(labels), (axis,)), type_of(ar))
    return (values, Array(tracer, cells_of(counts), (axis,), INTEGER)) if return_counts else values
