"""Where each row lies along an axis of rows, and the axes and values that come of moving along it.

A cell stands for every row's own value. So `x[:-1]` is held on the rows of `x[1:]`, each of which has the
value of the row before it; then the two line up, as they must in `x[1:] - x[:-1]`.
"""

from dataclasses import replace
from functools import reduce

from treesmith.compiler.arrangement import MAX_EXTRA_ROWS
from treesmith.compiler.ir.graph import PER_ROW, Expr, Untraceable, reachable
from treesmith.compiler.ir.operations import OPERATIONS
from treesmith.compiler.statistics.folds import FoldBuilder, Order, count_extra_rows
from treesmith.compiler.tracing.axes import TracedAxis
from treesmith.compiler.tracing.tracer import Tracer

MAX_LAG = 64  # a value is handed on from row to row, through a state for each step


def _counted(axis: TracedAxis) -> tuple[Expr, int]:
    """The mask along which positions are counted, and how many of its rows come before the axis's first."""
    return axis.trimmed if axis.trimmed and axis.trimmed[1] > 0 else (axis.masks[0], 0)


def position_along(tracer: Tracer, axis: TracedAxis) -> Expr:
    mask, n_dropped = _counted(axis)
    return tracer.sums.folds.position(mask, axis.order) - n_dropped


def is_first_row(tracer: Tracer, axis: TracedAxis) -> Expr:
    if axis.trimmed and axis.trimmed[1] < 0:
        return tracer.sums.folds.is_extra_row(-axis.trimmed[1] - 1)
    return tracer.graph.apply("equal", position_along(tracer, axis), 0)


def plus_constant(expr: Expr) -> tuple[Expr, int]:
    """The value as another plus a whole number."""
    if expr.op in ("add", "subtract") and expr.args[1].op == "constant" and expr.args[1].detail.is_integer():
        base, offset = plus_constant(expr.args[0])
        return base, offset + int(expr.args[1].detail) * (1 if expr.op == "add" else -1)
    return expr, 0


def rows_ahead(tracer: Tracer, index: Expr, axis: TracedAxis) -> int | None:
    """If the index is each row's own position along the axis plus a constant, that constant."""
    (base, offset), (own, own_offset) = plus_constant(index), plus_constant(position_along(tracer, axis))
    return offset - own_offset if base is own else None


def least_index(index: Expr, rows: TracedAxis | None) -> int:
    """The least value on these rows of an index that is a position plus a constant."""
    position, offset = plus_constant(index)
    mask, n_dropped = _counted(rows) if rows else (None, 0)
    return offset + (n_dropped if rows and position.detail == (mask, rows.order) else 0)


def shifted(tracer: Tracer, cell: Expr, axis: TracedAxis, n_ahead: int, beyond: Expr | None = None) -> Expr:
    """The value so many rows further along the axis; past its ends that is `beyond`, or NaN."""
    folds = tracer.sums.folds
    mask = _counted(axis)[0] if beyond is None else axis.masks[0]
    if beyond is None and (not cell.varies & PER_ROW or rows_ahead(tracer, cell, axis) is not None):
        return cell + n_ahead if cell.varies & PER_ROW else cell
    if abs(n_ahead) > MAX_LAG:
        raise Untraceable(f"it shifts the rows by {abs(n_ahead)} places")
    moved = cell
    for _ in range(abs(n_ahead)):
        if n_ahead > 0:
            moved = _following(folds, moved, mask, axis.order, beyond)
        else:
            moved = folds.latest(moved, mask, axis.order, beyond).carried()
    return tracer.graph.truth(moved) if cell.is_bool and (beyond is None or beyond.is_bool) else moved


def _following(folds: FoldBuilder, cell: Expr, mask: Expr, order: Order, beyond: Expr | None) -> Expr:
    """The next row's value. A backward pass gives it, except to the extra rows, which that visits first."""
    extra_rows = [folds.is_extra_row(i) for i in range(count_extra_rows(mask))]
    own_rows = reduce(Expr.__and__, (~flag for flag in extra_rows), mask)
    backwards = folds.latest(cell, own_rows, order.reversed(), beyond)
    result, next_value = backwards.carried(), backwards.final()
    for flag in extra_rows:
        result = folds.graph.where(flag, next_value, result)
        next_value = folds.latest(cell, mask & flag, order, next_value).final()
    return result


def trimmed(tracer: Tracer, axis: TracedAxis, n_dropped: int) -> TracedAxis:
    """The axis without its first rows; or, for a negative number, with more in front."""
    sums, graph = tracer.sums, tracer.graph
    whole, n_before = axis.trimmed or (axis.masks[0], 0)
    n_dropped += n_before
    if n_dropped < -MAX_EXTRA_ROWS or (n_dropped < 0 and count_extra_rows(whole)):
        raise Untraceable("it puts too many numbers beside the rows")
    mask = sums.folds.with_extra_rows(whole, -n_dropped) if n_dropped < 0 else whole
    if n_dropped > 0:
        mask &= graph.apply("greater_equal", sums.folds.position(whole, axis.order), n_dropped)
    count = sums.count(whole) - n_dropped
    sums.know_count(mask, graph.apply("maximum", count, 0) if n_dropped > 0 else count)
    return replace(axis, key=(mask,), trimmed=(whole, n_dropped))


def between(tracer: Tracer, axis: TracedAxis, start: Expr, stop: Expr) -> TracedAxis:
    """The rows from one position up to another, both of which lie from 0 to the axis's length."""
    graph, position = tracer.graph, position_along(tracer, axis)
    is_inside = graph.true
    if stop is not tracer.sums.count(axis.masks[0]):
        is_inside &= graph.apply("less", position, stop)
    if start is not graph.zero:
        is_inside &= graph.apply("greater_equal", position, start)
    part = axis.filtered([is_inside])
    tracer.sums.know_count(part.masks[0], graph.apply("maximum", stop - start, 0))
    return part


def axis_of_size(tracer: Tracer, size: Expr) -> TracedAxis | None:
    """Some rows that are so many, if the size is a count of rows, give or take a constant."""
    for count, offset in ((size, 0), plus_constant(size)):
        if (mask := tracer.sums.masks_of_counts.get(count)) is not None and offset <= MAX_EXTRA_ROWS:
            axis = TracedAxis.of_rows(mask)
            return trimmed(tracer, axis, -offset) if offset else axis
    return None


def first_rows(tracer: Tracer, size: Expr) -> TracedAxis:
    """An axis of any size that the node has rows for."""
    graph = tracer.graph
    if axis := axis_of_size(tracer, size):
        return axis
    tracer.note_failure(
        [graph.apply("greater", size, tracer.sums.count(graph.true))],
        "it makes an array longer than the rows",
    )
    return between(tracer, TracedAxis.of_rows(graph.true), graph.zero, size)


def at_positions(tracer: Tracer, cells: list[Expr], axis: TracedAxis, index: Expr) -> list[Expr] | None:
    """The cells at any index, if like those of `np.arange` they depend on nothing but their position."""
    own, offset = plus_constant(position_along(tracer, axis))
    mask, order = own.detail
    mirrored, place = tracer.sums.folds.position(mask, order.reversed()), index - offset
    steps = reachable(cells, lambda step: step.varies & PER_ROW)
    if any(step not in (own, mirrored) and step.op not in OPERATIONS for step in steps):
        return None
    return tracer.graph.substitute(cells, {own: place, mirrored: tracer.sums.count(mask) - 1 - place})
