"""Counts and sums by label."""

from typing import Any

from treesmith.compiler.ir.graph import LABEL, ROW, Node, Untraceable
from treesmith.compiler.tracing.axes import CELLS, Axis
from treesmith.compiler.tracing.dtypes import INTEGER, type_of, with_type
from treesmith.compiler.tracing.rules.reductions import MAX_LEVELS, extreme_line
from treesmith.compiler.tracing.rules.registry import rule
from treesmith.compiler.tracing.values import Array, as_array, cells_of, elementwise

MAX_PLAIN_LABELS = 4  # beyond these, one label block is cheaper than a column for each
MAX_UNROLLED_LABELS = 600
MAX_LABELS = 20_000


def _label_source(tracer: Any, x: Any) -> tuple[Node, Node]:
    array = as_array(tracer, x)
    axis = array.axes[0] if array.cells.size == 1 == array.cells.ndim else None
    if axis is None or axis.over != ROW or tracer.graph.number(array.cells[0]).varies != ROW:
        raise Untraceable("it counts labels that are not a column of the rows")
    return tracer.graph.number(array.cells[0]), axis.masks[0]


def _sums_by_label(
    tracer: Any, source: Node, labels: Any, weight: Node, mask: Node
) -> tuple[int, list[Node], list[Node]]:
    """The kind of axis, the labels' nodes and their sums."""
    graph = tracer.graph
    if len(labels) > MAX_PLAIN_LABELS and tracer.may_use_label_blocks:
        over, nodes = LABEL, [graph.leaf("labels", tuple(map(float, labels)), LABEL)]
    elif len(labels) <= MAX_UNROLLED_LABELS:
        over, nodes = CELLS, list(map(graph.constant, labels))
    else:
        raise Untraceable(f"it needs a column for each of {len(labels):,} labels")
    return (
        over,
        nodes,
        [tracer.summer.sum(weight, mask & graph.apply("equal", source, node)) for node in nodes],
    )


@rule("bincount")
def bincount(tracer: Any, x: Any, weights: Any = None, minlength: int = 0) -> Array:
    graph, (source, mask), minlength = tracer.graph, _label_source(tracer, x), int(minlength)
    n_bins = tracer.table.count_bins(source, MAX_LABELS)
    if n_bins is None:
        raise Untraceable(f"it counts labels outside 0 to {MAX_LABELS:,}")
    n_labels = max(n_bins, minlength)
    weight = graph.one if weights is None else elementwise(tracer, lambda w, _: w, weights, x).cells[0]
    over, labels, sums = _sums_by_label(tracer, source, range(n_labels), weight, mask)

    def find_masks() -> list[Node]:  # the result stops at the last label that the group holds
        if minlength == n_labels:
            return [graph.true] * len(labels)
        counts = _sums_by_label(tracer, source, range(n_labels), graph.one, mask)[2]
        reached = [graph.where(count, label, -1) for count, label in zip(counts, labels, strict=True)]
        last = extreme_line(
            "maximum", tracer, reached, Axis(over, [graph.true] * len(labels), n_labels=n_labels)
        )
        return [
            graph.apply("less", label, minlength) | graph.apply("less_equal", label, last) for label in labels
        ]

    integer = INTEGER if weights is None else None
    if over == CELLS and minlength == n_labels:
        return Array(tracer, cells_of(sums), integer=integer)
    key = ("bins", source, mask, minlength)
    return Array(
        tracer, cells_of(sums), (Axis(over, key, find_masks, sums, n_labels if over else 0),), integer
    )


@rule("unique")
def unique(tracer: Any, ar: Any, *, return_counts: bool = False) -> Any:
    source, mask = _label_source(tracer, tracer.call("ravel", ar))
    levels = tracer.table.distinct(source, MAX_LABELS if tracer.table.is_whole(source) else MAX_LEVELS)
    if levels is None:
        raise Untraceable("it lists the distinct values of a column that has very many")
    over, labels, counts = _sums_by_label(tracer, source, levels, tracer.graph.one, mask)
    axis = Axis(over, tuple(map(tracer.graph.truth, counts)), None, counts, len(levels) if over else 0)
    values = with_type(Array(tracer, cells_of(labels), (axis,)), type_of(ar))
    return (values, Array(tracer, cells_of(counts), (axis,), INTEGER)) if return_counts else values
