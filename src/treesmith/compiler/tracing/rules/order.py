"""Functions of the items' order by size: sorting, quantiles, and places among sorted values."""

from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, ROW, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.statistics.folds import Order
from treesmith.compiler.statistics.quantiles import Place
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows
from treesmith.compiler.tracing.dtypes import INTEGER, index_type, same_type
from treesmith.compiler.tracing.positions import position_along
from treesmith.compiler.tracing.rules.reductions import reduce_lines
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, Scalar, aligned, as_array, cells_of, expr_of


def _sort_key(cell: Expr) -> Expr:
    """A value of the row alone that sorts as the cell does."""
    cell = cell.graph.number(cell)
    if cell.varies == ROW:
        return cell
    of_rows = [arg for arg in cell.args if arg.varies & PER_ROW]
    if len(of_rows) == 1:
        other = cell.args[cell.args[0] is of_rows[0]] if len(cell.args) == 2 else cell
        is_first = cell.args[0] is of_rows[0]
        if cell.op == "negative" or (cell.op == "subtract" and not is_first):
            return -_sort_key(of_rows[0])
        if cell.op in ("add", "subtract") or (
            other.sign and (cell.op == "multiply" or (cell.op == "divide" and is_first))
        ):
            return _sort_key(of_rows[0])
    raise Untraceable("it sorts values that depend on the other rows")


def sorted_axis(tracer: Tracer, axis: TracedAxis, cells: list[Expr]) -> TracedAxis:
    """The same rows in a stable order by the cells, of which the first counts most."""
    mask, keys = axis.masks[0], tuple(map(_sort_key, cells))
    if tracer.sums.folds.has_extra_row(mask):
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
        is_gap = [graph.apply("not_equal", keys[k], keys[k]) for k in (i, j)]
        is_less = graph.apply("less_equal" if j < i else "less", keys[j], keys[i])
        return masks[j] & (is_less | (is_gap[0] & (graph.true if j < i else ~is_gap[1])))

    places = range(len(keys))
    ranks = [sum((comes_before(j, i) for j in places if j != i), graph.zero) for i in places]
    cells = (
        reduce(
            lambda rest, i: graph.where(masks[i] & graph.apply("equal", ranks[i], rank), values[i], rest),
            places[1:],
            values[0],
        )
        for rank in places
    )
    count = sum(masks, graph.zero)
    return Array(
        tracer,
        cells_of(cells),
        (axis and TracedAxis(FEW_CELLS, tuple(graph.apply("less", i, count) for i in places)),),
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
        along = TracedAxis.of_rows(along.masks[0]) if along.joined_masks else along  # ties look alike
        return Array(tracer, cells_of(cells), (sorted_axis(tracer, along, cells),))
    return _sorted_few(tracer, cells, cells, along)


@rule("argsort", dtype=index_type, is_method=True)
def argsort(
    tracer: Tracer, a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    array = _vector(tracer, a, axis)
    cells, [along] = array.cells.tolist(), array.axes
    if not is_of_rows(along):
        return _sorted_few(
            tracer,
            tracer.call("arange", array.size).cells.tolist()
            if along
            else list(map(tracer.graph.constant, range(len(cells)))),
            cells,
            along,
        )
    is_inverse = cells[0].op == "position" and cells[0].detail[0] is along.masks[0]  # of another argsort
    rows = TracedAxis.of_rows(*cells[0].detail) if is_inverse else sorted_axis(tracer, along, cells)
    return Array(tracer, cells_of([position_along(tracer, along)]), (rows,))


@rule("lexsort", dtype=index_type)
def lexsort(tracer: Tracer, keys: Any) -> Array:
    cells, [along] = aligned(tracer, keys)
    if not is_of_rows(along):
        raise Untraceable("it sorts a short array by several keys")
    rows = sorted_axis(tracer, along, [part[0] for part in cells[::-1]])
    return Array(tracer, cells_of([position_along(tracer, along)]), (rows,))


# A sorted array is one of the results that these may give.
rule("partition", dtype=same_type)(lambda tracer, a, kth, axis=-1: sort(tracer, a, axis))
rule("argpartition", dtype=index_type, is_method=True)(
    lambda tracer, a, kth, axis=-1: argsort(tracer, a, axis)
)


def _quantile_line(
    q: Expr, method: str, skips_gaps: bool, tracer: Tracer, line: list[Expr], axis: TracedAxis | None
) -> Expr:
    """NumPy's arithmetic, step for step, so that the same rows are picked."""
    graph, line = tracer.graph, list(map(tracer.graph.number, line))
    values = Array(tracer, cells_of(line), (axis,))
    if skips_gaps:
        values = values[~np.isnan(values)]
    count = expr_of(tracer, values.size)
    index = (count - 1) * q
    floor = graph.apply("floor", index)
    fraction = index - floor

    def halfway(a: Expr, b: Expr) -> Expr:
        return (a + b) / 2

    def linear(a: Expr, b: Expr) -> Expr:
        return graph.where(
            graph.apply("less", fraction, 0.5), a + (b - a) * fraction, b - (b - a) * (1 - fraction)
        )

    ceiling = graph.apply("ceil", index)
    picks = {
        "lower": floor,
        "higher": ceiling,
        "nearest": graph.apply("rint", index),
        "inverted_cdf": graph.apply("maximum", graph.apply("ceil", count * q) - 1, 0),
    }
    blends = {"linear": (floor + 1, linear), "midpoint": (ceiling, halfway), "median": (ceiling, halfway)}
    if method not in picks | blends:
        raise Untraceable(f"it takes a quantile by the method {method!r}")
    lower, (upper, blend) = picks.get(method, floor), blends.get(method) or (picks[method], lambda a, _: a)
    if not is_of_rows(rows := values.axes[0]):
        ordered = sort(tracer, values)
        result = blend(
            *(ordered[Scalar(tracer, graph.apply("minimum", i, count - 1))].expr for i in (lower, upper))
        )
        return graph.where(expr_of(tracer, np.isnan(values).any()) | ~graph.truth(count), np.nan, result)
    # These two methods can be put so that they do not depend on the scale of the weights.
    scale_free = {
        "median": [Place(count * 0.5), Place(count * 0.5, False)],
        "inverted_cdf": [Place(count * q)] * 2,
    }
    places = scale_free.get(method, [Place(lower, False), Place(upper, False)])
    result = tracer.sums.quantiles.between(line[0], rows.masks[0], places[0], places[1], blend)
    if skips_gaps or line[0].varies != ROW or tracer.table.is_finite(line[0]):
        return result
    return graph.where(expr_of(tracer, np.isnan(values).any()), np.nan, result)


def _quantile(
    scale: int,
    skips_gaps: bool,
    tracer: Tracer,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    array, levels = as_array(tracer, a), as_array(tracer, q)
    if levels.cells.ndim:
        return np.stack(
            [
                _quantile(scale, skips_gaps, tracer, a, x, axis, method=method, keepdims=keepdims)
                for x in levels
            ]
        )
    if axis is None and array.cells.ndim > 1:
        array = array.ravel()
    line_rule = partial(_quantile_line, levels.cells.item() / scale, method, skips_gaps)
    return reduce_lines(tracer, line_rule, array, axis, keepdims)


def _median(skips_gaps: bool, tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantile(1, skips_gaps, tracer, a, 0.5, axis, method="median", keepdims=keepdims)


for _prefix in ("", "nan"):
    rule(_prefix + "quantile")(partial(_quantile, 1, bool(_prefix)))
    rule(_prefix + "percentile")(partial(_quantile, 100, bool(_prefix)))
    rule(_prefix + "median")(partial(_median, bool(_prefix)))


@rule("searchsorted", dtype=index_type, is_method=True)
def search_sorted(tracer: Tracer, a: Any, v: Any, side: str = "left") -> Any:
    """A value's place among sorted ones is how many of them are smaller."""
    ordered, values = as_array(tracer, a), as_array(tracer, v)[..., None]
    with_rows = tracer.pairs_rows  # these pairs are no accident of broadcasting
    places = (ordered < values if side == "left" else ordered <= values).sum(axis=-1)
    tracer.pairs_rows = with_rows
    return places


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
