"""Functions of the items' order by size: sorting, and places among sorted values."""

from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, POSITIVE, ROW, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.statistics.folds import Order, count_extra_rows
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows
from treesmith.compiler.tracing.broadcasting import aligned
from treesmith.compiler.tracing.dtypes import INTEGER, index_type, same_type
from treesmith.compiler.tracing.positions import position_along, shifted
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, as_array, cells_of, expr_of, presence


def _sort_key(cell: Expr) -> Expr:
    """A value of the row alone that sorts as the cell does."""
    cell = cell.graph.number(cell)
    if cell.varies == ROW:
        return cell
    of_rows = [arg for arg in cell.args if arg.varies & PER_ROW]
    if len(of_rows) == 1:
        is_first = cell.args[0] is of_rows[0]
        other = cell.args[-1] if is_first else cell.args[0]
        if cell.op == "negative" or (cell.op == "subtract" and not is_first):
            return -_sort_key(of_rows[0])
        is_scaled = cell.op == "multiply" and other.sign == POSITIVE  # a factor of 0 would make them all tie
        if cell.op in ("add", "subtract") or is_scaled or (cell.op == "divide" and is_first and other.sign):
            return _sort_key(of_rows[0])
    raise Untraceable("it sorts values that depend on the other rows")


def sorted_axis(tracer: Tracer, axis: TracedAxis, cells: list[Expr]) -> TracedAxis:
    """The same rows in a stable order by the cells, of which the first counts most."""
    mask, keys = axis.masks[0], tuple(map(_sort_key, cells))
    if count_extra_rows(mask):
        raise Untraceable("it sorts rows that it has put a number beside")
    if not axis.order.is_backwards:
        return TracedAxis.of_rows(mask, Order(tuple(dict.fromkeys(keys + axis.order.keys))))
    if not all(map(tracer.table.is_finite, keys)):
        raise Untraceable("it sorts reversed rows that have gaps")
    return TracedAxis.of_rows(mask, Order(tuple(-key for key in keys) + axis.order.keys, is_backwards=True))


def _sorted_few(tracer: Tracer, values: list[Expr], keys: list[Expr], axis: TracedAxis | None) -> Array:
    """A few values in the order of their keys. Each one's rank is how many others come before it."""
    graph = tracer.graph
    if axis is not None and axis.over == CLASS:
        raise NeedsUnrolling
    masks = axis.masks if axis else [graph.true] * len(keys)

    def comes_before(j: int, i: int) -> Expr:
        """Ties keep their order, and NaN comes last."""
        is_less = graph.apply("less_equal" if j < i else "less", keys[j], keys[i])
        is_before_gap = keys[i].is_nan() & (graph.true if j < i else ~keys[j].is_nan())
        return masks[j] & (is_less | is_before_gap)

    places = range(len(keys))
    ranks = [sum((comes_before(j, i) for j in places if j != i), graph.zero) for i in places]

    def value_of_rank(rank: int) -> Expr:
        value = values[0]
        for i in places[1:]:
            value = graph.where(masks[i] & graph.apply("equal", ranks[i], rank), values[i], value)
        return value

    cells = cells_of(map(value_of_rank, places))
    if axis is None:
        return Array(tracer, cells)
    count = sum(masks, graph.zero)  # the values that are present come first
    return Array(
        tracer, cells, (TracedAxis(FEW_CELLS, tuple(graph.apply("less", i, count) for i in places)),)
    )


def _vector(tracer: Tracer, a: Any, axis: int | None) -> Array:
    array = as_array(tracer, a if axis is not None else tracer.call("ravel", a))
    if array.cells.ndim != 1:
        raise Untraceable("it sorts a table along one axis")
    return array


@rule("sort", dtype=same_type)
def sort(
    tracer: Tracer, a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    array = _vector(tracer, a, axis)
    cells, [along] = array.cells.tolist(), array.axes
    if is_of_rows(along):
        if along.joined_masks:  # tied values are equal, so the order in which they were joined is not needed
            along = TracedAxis.of_rows(along.masks[0])
        return Array(tracer, cells_of(cells), (sorted_axis(tracer, along, cells),))
    return _sorted_few(tracer, cells, cells, along)


@rule("argsort", dtype=index_type, is_method=True)
def argsort(
    tracer: Tracer, a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    array = _vector(tracer, a, axis)
    cells, [along] = array.cells.tolist(), array.axes
    is_inverse = is_of_rows(along) and cells[0].op == "position" and cells[0].detail[0] is along.masks[0]
    tracer.leaves_ties_open |= not (stable or kind in ("stable", "mergesort") or is_inverse)
    if not is_of_rows(along):
        places = tracer.call("arange", array.size) if along else as_array(tracer, np.arange(len(cells)))
        return _sorted_few(tracer, places.cells.tolist(), cells, along)
    # To sort the result of another argsort is to undo it.
    rows = TracedAxis.of_rows(*cells[0].detail) if is_inverse else sorted_axis(tracer, along, cells)
    return Array(tracer, cells_of([position_along(tracer, along)]), (rows,))


@rule("lexsort", dtype=index_type)
def lexsort(tracer: Tracer, keys: Any) -> Array:
    cells, [along] = aligned(tracer, keys)
    if not is_of_rows(along):
        raise Untraceable("it sorts a short array by several keys")
    rows = sorted_axis(tracer, along, [part[0] for part in cells[::-1]])
    return Array(tracer, cells_of([position_along(tracer, along)]), (rows,))


@rule("partition", dtype=same_type)
def partition(tracer: Tracer, a: Any, kth: Any, axis: int | None = -1) -> Array:
    """A sorted array is one of the results that it may give."""
    _require_inside(tracer, a, kth, axis)
    return sort(tracer, a, axis)


@rule("argpartition", dtype=index_type, is_method=True)
def argpartition(tracer: Tracer, a: Any, kth: Any, axis: int | None = -1) -> Array:
    _require_inside(tracer, a, kth, axis)
    return argsort(tracer, a, axis)


def _require_inside(tracer: Tracer, a: Any, kth: Any, axis: int | None) -> None:
    graph, size = tracer.graph, expr_of(tracer, _vector(tracer, a, axis).size)
    for place in as_array(tracer, kth).cells.flat:
        is_outside = graph.apply("greater_equal", place, size) | graph.apply("less", place, -size)
        tracer.raise_where([graph.truth(size), is_outside], ValueError("kth is out of bounds"))


@rule("searchsorted", dtype=index_type, is_method=True)
def search_sorted(tracer: Tracer, a: Any, v: Any, side: str = "left") -> Any:
    """A value's place among sorted ones is how many of them are smaller. NaN is the largest of all."""
    ordered, values = as_array(tracer, a), as_array(tracer, v)
    tracer.note_failure([_is_unsorted(tracer, ordered)], "it searches an array that is not sorted")
    with_rows = tracer.pairs_rows  # these pairs are no accident of broadcasting
    places = (ordered < values[..., None] if side == "left" else ordered <= values[..., None]).sum(axis=-1)
    tracer.pairs_rows = with_rows
    if not any(may_be_nan(tracer, cell) for cell in values.cells.flat):
        return places
    return np.where(np.isnan(values), (~np.isnan(ordered)).sum() if side == "left" else ordered.size, places)


def _is_unsorted(tracer: Tracer, array: Array) -> Expr:
    graph, cells, [axis] = tracer.graph, array.cells.tolist(), array.axes

    def falls(earlier: Expr, later: Expr) -> Expr:
        return later.is_number() & ~graph.apply("less_equal", earlier, later)

    if is_of_rows(axis):
        if axis.order.keys[:1] == (cells[0],) and not axis.order.is_backwards:
            return graph.false
        earlier = shifted(tracer, cells[0], axis, -1, graph.constant(-np.inf))
        return graph.truth(tracer.sums.sum(falls(earlier, cells[0]), axis.masks[0]))
    if axis is not None and axis.over == CLASS:
        raise NeedsUnrolling
    result, earlier = graph.false, graph.constant(-np.inf)
    for cell, is_present in zip(cells, presence(array), strict=True):
        result |= is_present & falls(earlier, cell)
        earlier = graph.where(is_present, cell, earlier)
    return result


def may_be_nan(tracer: Tracer, cell: Expr) -> bool:
    if cell.is_bool or not cell.varies:
        return cell.detail != cell.detail
    return cell.varies != ROW or tracer.table.has_gaps(cell)


def distinct_rows(tracer: Tracer, values: Array, return_counts: bool) -> Any:
    """`np.unique` of very many values: the first row of each, in sorted order."""
    ordered = sort(tracer, values)
    [cell], [axis] = ordered.cells, ordered.axes
    assert axis is not None
    if cell.varies != ROW or not tracer.table.is_finite(tracer.graph.number(cell)):
        raise Untraceable("it lists the distinct values of a column that has gaps, or depends on other rows")
    earlier = tracer.sums.folds.latest(cell, axis.masks[0], axis.order).carried()
    axes = (axis.filtered([tracer.graph.apply("not_equal", cell, earlier)]),)
    distinct = Array(tracer, ordered.cells, axes, values.integer)
    if not return_counts:
        return distinct
    counts = search_sorted(tracer, ordered, distinct, "right") - search_sorted(tracer, ordered, distinct)
    return distinct, Array(tracer, counts.cells, axes, INTEGER)
