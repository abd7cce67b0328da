"""Picking rows by a mask, a slice or their positions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import PER_ROW, Expr, Untraceable
from treesmith.compiler.statistics.folds import count_extra_rows
from treesmith.compiler.statistics.quantiles import Place
from treesmith.compiler.tracing.axes import TracedAxis, is_of_rows
from treesmith.compiler.tracing.broadcasting import aligned
from treesmith.compiler.tracing.positions import (
    MAX_LAG,
    at_positions,
    between,
    least_index,
    position_along,
    rows_ahead,
    shifted,
    trimmed,
)
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, Axes, as_array, cells_of, expr_of


def pick_rows(tracer: Tracer, array: Array, i: int, part: Any) -> Array:
    """Index dimension `i`, which runs over rows."""
    axis = array.axes[i]
    assert axis is not None

    def with_axes(*new: TracedAxis | None) -> Axes:
        return (*array.axes[:i], *new, *array.axes[i + 1 :])

    if isinstance(part, slice):
        axis, change = _sliced(tracer, axis, part)
        return array.with_cells(change, with_axes(axis))
    index = as_array(tracer, part)
    if index.cells.flat[0].is_bool:
        cells, rows = _masked(tracer, array, i, axis, index)
        return Array(tracer, cells.copy(), with_axes(rows))
    lines = np.moveaxis(array.cells, i, 0)[0, ...]
    readers = next(filter(is_of_rows, index.axes), tracer.loop_axis)
    picked = [_at(tracer, list(lines.flat), axis, place, readers) for place in index.cells.flat]
    cells = cells_of((cell for cells in picked for cell in cells), (*index.cells.shape, *lines.shape))
    n_new = index.cells.ndim
    return Array(tracer, np.moveaxis(cells, range(n_new), range(i, i + n_new)), with_axes(*index.axes))


def _masked(
    tracer: Tracer, array: Array, i: int, axis: TracedAxis, mask: Array
) -> tuple[np.ndarray, TracedAxis]:
    """The array's cells, and the axis of the rows that the mask keeps along dimension `i`."""
    if mask.cells.ndim != 1 or mask.axes[0] is None:
        raise Untraceable("it indexes the rows with a mask of another length")
    if axis.matches(mask.axes[0]):
        return array.cells, axis.filtered([mask.cells[0]])
    n_later = array.cells.ndim - i - 1
    flags = Array(tracer, mask.cells.reshape((1,) * (1 + n_later)), mask.axes + (None,) * n_later)
    (cells, masks), axes = aligned(tracer, [array, flags])
    return cells, (axes[i] or axis).filtered([masks.flat[0]])


def rows_written(tracer: Tracer, axis: TracedAxis, part: Any) -> Expr:
    """The rows that an assignment to a slice or to one position changes."""
    if isinstance(part, slice):
        rows, change = _sliced(tracer, axis, part)
        if change(tracer.sums.split) is tracer.sums.split:  # each value stays with its row
            return rows.masks[0]
    elif not isinstance(part, Array) and not (index := expr_of(tracer, part)).varies & PER_ROW:
        return tracer.graph.apply("equal", position_along(tracer, axis), _from_start(tracer, axis, index))
    raise Untraceable("it writes to a position among the rows")


def _from_start(tracer: Tracer, axis: TracedAxis, index: Expr) -> Expr:
    """A negative index counts from the end."""
    if index.sign:
        return index
    graph, count = tracer.graph, tracer.sums.count(axis.masks[0])
    return graph.where(graph.apply("less", index, 0), index + count, index)


def _sliced(tracer: Tracer, axis: TracedAxis, part: slice) -> tuple[TracedAxis, Callable[[Expr], Expr]]:
    """The slice's axis, and what becomes of each cell."""
    graph, step = tracer.graph, 1 if part.step is None else int(part.step)
    if step < 0:
        if count_extra_rows(axis.masks[0]):
            raise Untraceable("it reverses rows that it has put a number beside")
        start, stop = (None if limit is None else -1 - limit for limit in (part.start, part.stop))
        backwards = TracedAxis.of_rows(axis.masks[0], axis.order.reversed())
        return _sliced(tracer, backwards, slice(start, stop, -step))
    start, stop = (None if limit is None else expr_of(tracer, limit) for limit in (part.start, part.stop))
    rows, change = _stretch(tracer, axis, start, stop)
    if step > 1:
        remainder = graph.apply("fmod", position_along(tracer, rows), step)
        rows = rows.filtered([graph.apply("equal", remainder, 0)])
    return rows, change


def _stretch(
    tracer: Tracer, axis: TracedAxis, start: Expr | None, stop: Expr | None
) -> tuple[TracedAxis, Callable[[Expr], Expr]]:
    """The same for a slice with a step of 1."""
    graph, limits = tracer.graph, [limit for limit in (start, stop) if limit is not None]
    if any(limit.varies & PER_ROW for limit in limits):
        raise Untraceable("it takes another slice of the rows for each row")
    is_pair = len(masks := axis.joined_masks) == 2 and axis.masks[0] is masks[0] | masks[1]
    if is_pair and limits == [tracer.sums.count(masks[0])]:  # one of two groups that were joined
        return TracedAxis.of_rows(masks[0] if start is None else masks[1]), lambda cell: cell
    if all(limit.op == "constant" for limit in limits):
        n_first = 0 if start is None else int(start.detail)
        n_last = 0 if stop is None else -int(stop.detail)
        if n_first >= 0 and (stop is None or 0 < n_last <= MAX_LAG):
            return _without_ends(tracer, axis, n_first, n_last)
    count = tracer.sums.count(axis.masks[0])

    def inside(limit: Expr) -> Expr:
        return graph.apply("minimum", graph.apply("maximum", _from_start(tracer, axis, limit), 0), count)

    start = graph.zero if start is None else inside(start)
    stop = count if stop is None else inside(stop)
    return between(tracer, axis, start, stop), lambda cell: cell


def _without_ends(
    tracer: Tracer, axis: TracedAxis, n_first: int, n_last: int
) -> tuple[TracedAxis, Callable[[Expr], Expr]]:
    rows = trimmed(tracer, axis, n_first + n_last)

    def change(cell: Expr) -> Expr:
        if count_extra_rows(axis.masks[0]):  # positions are counted afresh once an extra row is dropped
            moved = at_positions(tracer, [cell], axis, position_along(tracer, rows) + n_first)
            if moved is not None:
                return moved[0]
        return shifted(tracer, cell, axis, -n_last)

    return rows, change


def _at(
    tracer: Tracer, cells: list[Expr], axis: TracedAxis, index: Expr, readers: TracedAxis | None
) -> list[Expr]:
    """The cells' values at one position, which may be another for each row of `readers`."""
    graph = tracer.graph
    if index.varies & PER_ROW and (n_ahead := rows_ahead(tracer, index, axis)) is not None:
        values = [shifted(tracer, cell, axis, n_ahead) for cell in cells]
        for from_end in map(graph.constant, range(least_index(index, readers), 0)):
            wraps = graph.apply("equal", index, from_end)
            values = [
                graph.where(wraps, _value_at(tracer, cell, axis, from_end), value)
                for cell, value in zip(cells, values, strict=True)
            ]
        return values
    place = _from_start(tracer, axis, index)
    if index.varies & PER_ROW:
        if (looked_up := at_positions(tracer, cells, axis, place)) is None:
            raise Untraceable("it looks up another row for each row")
        return looked_up
    is_outside = graph.apply("greater_equal", place, tracer.sums.count(axis.masks[0]))
    if not index.sign:
        is_outside |= graph.apply("less", place, 0)
    tracer.raise_where([is_outside], IndexError("index is out of bounds"))
    return [_value_at(tracer, cell, axis, index) for cell in cells]


def _value_at(tracer: Tracer, cell: Expr, axis: TracedAxis, index: Expr) -> Expr:
    graph, sums, mask = tracer.graph, tracer.sums, axis.masks[0]
    place, key = _from_start(tracer, axis, index), next(iter(axis.order.keys), None)
    # NaN comes last both in a sort by a value and in one by its negative, so those are then no mirror images.
    if key is cell or (key and (key is -cell or cell is -key) and tracer.table.is_finite(key)):
        tracer.indexes_sorted_rows = True
        rank = place if (key is cell) != axis.order.is_backwards else sums.count(mask) - 1 - place
        return sums.quantiles.at(cell, mask, Place(rank, is_strict=False))
    is_last = index.op == "constant" and index.detail == -1
    rows = mask if is_last else mask & graph.apply("equal", position_along(tracer, axis), place)
    picked = sums.folds.latest(cell, rows, axis.order).final()
    return graph.truth(picked) if cell.is_bool else picked
