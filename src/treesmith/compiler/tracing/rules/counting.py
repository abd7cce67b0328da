"""Counts and sums by class."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, ROW, Expr, NeedsUnrolling, Untraceable, reachable
from treesmith.compiler.statistics.classes import MAX_PLAIN_CLASSES
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.broadcasting import aligned, elementwise
from treesmith.compiler.tracing.containers import SET_OPERATIONS, combined_labels
from treesmith.compiler.tracing.dtypes import INTEGER, type_of, with_type
from treesmith.compiler.tracing.rules.indexing import check_bounds, flags_at
from treesmith.compiler.tracing.rules.order import distinct_rows
from treesmith.compiler.tracing.rules.reductions import MAX_LEVELS, extreme_line, places_among
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, as_array, cells_of, expr_of, holds_traced, presence
from treesmith.data.named_columns import MISSING_TEXT, TEXT

MAX_LISTED_CLASSES = 600  # with a column for each
MAX_COUNTED_CLASSES = 20_000


def _class_source(tracer: Tracer, x: Any) -> tuple[Expr, Expr]:
    array = as_array(tracer, x)
    axis = array.axes[0] if array.cells.size == 1 == array.cells.ndim else None
    if axis is None or axis.over != ROW:
        raise Untraceable("it counts labels that are not a column of the rows")
    return tracer.graph.number(array.cells[0]), axis.masks[0]


def _possible_values(tracer: Tracer, source: Expr) -> set[float]:
    """The values that a row may have, on either side and in any group. NaN is left out."""
    graph, table = tracer.graph, tracer.table
    if source.op == "constant":
        return {source.detail} if source.detail == source.detail else set()
    if source.varies == ROW:
        source = table.without_gaps(source) or source
        levels = table.distinct(source, MAX_COUNTED_CLASSES if table.is_whole(source) else MAX_LEVELS)
        if levels is None:
            raise Untraceable("it lists the distinct values of a column that has very many")
        return set(levels)
    steps = reachable([source], lambda step: step.varies & ~ROW)
    if (test := next((step for step in steps[::-1] if step.is_bool), None)) is None:
        raise Untraceable("it counts labels that are not a column of the rows")
    cases = (graph.substitute([source], {test: flag})[0] for flag in (graph.false, graph.true))
    return set().union(*(_possible_values(tracer, case) for case in cases))


def levels_of(tracer: Tracer, x: Array) -> list[float]:
    """The values, or the codes of text, that a column of the rows may hold, in order. None is missing."""
    levels = _possible_values(tracer, _class_source(tracer, x)[0])
    if x.integer == TEXT:
        return sorted(levels - {MISSING_TEXT}, key=lambda code: tracer.texts[int(code)])
    return sorted(levels)


def counts_by_level(tracer: Tracer, x: Array, may_count_classes: bool = False) -> Array:
    """How many of the rows have each of `levels_of`. A level that none has is absent."""
    (source, mask), levels = _class_source(tracer, x), levels_of(tracer, x)
    over, _, counts = _sums_by_class(tracer, source, levels, tracer.graph.one, mask, may_count_classes)
    axis = TracedAxis(over, tuple(map(tracer.graph.truth, counts)), None, counts, len(levels) if over else 0)
    return Array(tracer, cells_of(counts), (axis,), INTEGER)


def _sums_by_class(
    tracer: Tracer,
    source: Expr,
    labels: Sequence[float],
    weight: Expr,
    mask: Expr,
    may_count_classes: bool = True,
) -> tuple[int, list[Expr], list[Expr]]:
    """The kind of axis, the labels' expressions, and the sum for each."""
    graph = tracer.graph
    is_column = source.varies == ROW and list(labels) == sorted(labels)
    if len(labels) > MAX_PLAIN_CLASSES and tracer.may_count_classes and may_count_classes and is_column:
        over, exprs = CLASS, [graph.leaf("labels", tuple(map(float, labels)), CLASS)]
    elif len(labels) <= MAX_LISTED_CLASSES:
        over, exprs = FEW_CELLS, list(map(graph.constant, labels))
    else:
        raise Untraceable(f"it needs a column for each of {len(labels):,} labels")
    return over, exprs, [tracer.sums.sum(weight, mask & graph.apply("equal", source, x)) for x in exprs]


@rule("bincount")
def bincount(tracer: Tracer, x: Any, weights: Any = None, minlength: Any = 0) -> Array:
    graph, (source, mask) = tracer.graph, _class_source(tracer, x)
    weight = graph.one if weights is None else elementwise(tracer, lambda w, _: w, weights, x).cells[0]
    integer = INTEGER if weights is None else None
    if source in tracer.inverses:
        labels_axis, flags = tracer.inverses[source]
        sums = [tracer.sums.sum(weight, mask & flag) for flag in flags]
        is_whole = labels_axis.blanks == [tracer.sums.sum(graph.one, mask & flag) for flag in flags]
        if not is_whole and tracer.axes_of_lengths.get(expr_of(tracer, minlength)) is not labels_axis:
            raise Untraceable("it counts some of the rows by the labels of others, without `minlength`")
        return Array(tracer, cells_of(sums), (labels_axis,), integer)
    minlength, levels = int(minlength), () if source.varies == ROW else _possible_values(tracer, source)
    least, greatest = (min(levels), max(levels)) if levels else tracer.table.limits(source)
    if not 0 <= least <= greatest < MAX_COUNTED_CLASSES:
        raise Untraceable(f"it counts labels outside 0 to {MAX_COUNTED_CLASSES:,}")
    n_classes = max(int(greatest) + 1, minlength)
    over, labels, sums = _sums_by_class(tracer, source, range(n_classes), weight, mask)

    def find_masks() -> list[Expr]:  # the result stops at the last label that the group holds
        if minlength == n_classes:
            return [graph.true] * len(labels)
        counts = _sums_by_class(tracer, source, range(n_classes), graph.one, mask)[2]
        reached = [graph.where(count, label, -1) for count, label in zip(counts, labels, strict=True)]
        every_class = TracedAxis(over, [graph.true] * len(labels), n_classes=n_classes)
        last = extreme_line("maximum", tracer, reached, every_class)
        return [graph.apply("less", x, minlength) | graph.apply("less_equal", x, last) for x in labels]

    if over == FEW_CELLS and minlength == n_classes:
        return Array(tracer, cells_of(sums), integer=integer)
    axis = TracedAxis(over, ("bins", source, mask, minlength), find_masks, sums, n_classes if over else 0)
    return Array(tracer, cells_of(sums), (axis,), integer)


@rule("unique")
def unique(tracer: Tracer, ar: Any, *, return_inverse: bool = False, return_counts: bool = False) -> Any:
    graph, rows = tracer.graph, tracer.call("ravel", ar)
    if not (return_inverse or return_counts or (rows.axes[0] and rows.axes[0].over == ROW)):
        return combined_labels(tracer, SET_OPERATIONS["bitwise_or"], rows, rows)
    source, mask = _class_source(tracer, rows)
    if (
        source.varies == ROW
        and tracer.table.is_finite(source)
        and rows.integer != TEXT
        and not return_inverse
    ):
        is_class = tracer.may_count_classes or source is tracer.classes
        most = MAX_COUNTED_CLASSES if is_class and tracer.table.is_whole(source) else MAX_LEVELS
        if tracer.table.distinct(source, most) is None:
            return distinct_rows(tracer, rows, return_counts)
    is_missing = ~tracer.call("notna", rows).cells[0]
    if is_missing is not graph.false and tracer.sums.sum(is_missing, mask) is not graph.zero:
        raise Untraceable("it lists the distinct values of a column that has missing ones")
    levels, counts = levels_of(tracer, rows), counts_by_level(tracer, rows, not return_inverse)
    (axis,) = counts.axes
    assert axis is not None
    labels = [graph.leaf("labels", tuple(levels), CLASS)] if axis.over else list(map(graph.constant, levels))
    results = [with_type(Array(tracer, cells_of(labels), (axis,)), type_of(ar))]
    if return_inverse:
        flags, inverse = [graph.apply("equal", source, label) for label in labels], graph.zero
        for flag, place in zip(flags, places_among(axis.masks), strict=True):
            inverse = graph.where(flag, place, inverse)
        tracer.inverses[inverse] = axis, flags
        results.append(Array(tracer, cells_of([inverse]), rows.axes, INTEGER))
    results += [counts] * return_counts
    return tuple(results) if len(results) > 1 else results[0]


@rule("add.at")
def add_at(tracer: Tracer, a: Array, indices: Any, b: Any) -> None:
    """Each cell of a small table gains the sum over the rows that point to it."""
    graph, parts = tracer.graph, indices if isinstance(indices, tuple) else (indices,)
    (*places, value), (rows,) = aligned(tracer, [*parts, b])
    if rows is None or rows.over != ROW or any(axis and axis.is_symbolic for axis in a.axes):
        raise NeedsUnrolling("this use of `add.at` is not a sum over rows")
    flags = []
    for i, part, place in zip(range(a.ndim), parts, places, strict=True):
        check_bounds(tracer, part, presence(a, i))
        flags.append(flags_at(tracer, graph.number(place[0]), presence(a, i)))
    sums = (tracer.sums.sum(value[0], reduce(Expr.__and__, cell, rows.masks[0])) for cell in product(*flags))
    a[...] = tracer.call("add", a, Array(tracer, cells_of(sums, a.cells.shape), a.axes))


@rule("histogram")
def histogram(
    tracer: Tracer, a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Any, np.ndarray]:
    if holds_traced([bins, range]) or (np.ndim(bins) == 0 and range is None):
        raise Untraceable("the bins of its histogram depend on the rows")
    edges, call = np.histogram_bin_edges([], bins, range), tracer.call
    below = [call("less", a, edge) for edge in edges[1:-1]] + [call("less_equal", a, edges[-1])]
    inside = (call("greater_equal", a, edge) & flag for edge, flag in zip(edges[:-1], below, strict=True))
    sums = call("array", [call("sum", flag if weights is None else flag * weights) for flag in inside])
    return sums / np.diff(edges) / sums.sum() if density else sums, edges
