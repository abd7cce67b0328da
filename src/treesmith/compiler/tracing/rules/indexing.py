"""Reading and writing parts of a traced array."""

from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, ROW, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows, same_length
from treesmith.compiler.tracing.broadcasting import aligned, elementwise
from treesmith.compiler.tracing.dtypes import FLOAT, index_type, same_type, type_of
from treesmith.compiler.tracing.positions import position_along, rows_ahead
from treesmith.compiler.tracing.rules.reductions import length, places_among, reduce_lines, sum_line
from treesmith.compiler.tracing.rules.row_indexing import pick_rows, rows_written
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import (
    NUMBERS,
    Array,
    Scalar,
    Traced,
    as_array,
    cells_of,
    expr_of,
    pack,
    presence,
)
from treesmith.data.metric_data import names_a_column

EVERYTHING = slice(None)


def _is_everything(part: Any) -> bool:
    return isinstance(part, slice) and part.start is None and part.stop is None and part.step is None


def _full_key(array: Array, key: Any) -> list[Any]:
    """One part for each dimension, and None for each new one."""
    parts = list(key) if isinstance(key, tuple) else [key]
    missing = array.cells.ndim - sum(part is not None and part is not ... for part in parts)
    at = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    return parts[:at] + [EVERYTHING] * missing + parts[at + 1 :]


def _is_position(tracer: Tracer, expr: Expr, axis: TracedAxis | None) -> bool:
    return is_of_rows(axis) and rows_ahead(tracer, expr, axis) == 0


def _is_current_row(tracer: Tracer, part: Any, axis: TracedAxis | None) -> bool:
    """Whether this is the `i` of `for i in range(len(rows))`, among those same rows."""
    return isinstance(part, Scalar) and _is_position(tracer, part.expr, axis)


def _flags(tracer: Tracer, part: Any, axis: TracedAxis | None) -> list[Expr] | None:
    """Which cells along `axis` a traced boolean index, or the result of `np.nonzero`, picks."""
    if not isinstance(part, Array) or part.cells.ndim != 1:
        return None
    first, its_axis = part.cells[0], part.axes[0]
    if its_axis is not None and _is_position(tracer, first, axis):
        return its_axis.masks
    if not first.is_bool:
        return None
    if not same_length(its_axis, axis):
        raise NeedsUnrolling("it indexes an array with a mask of another length")
    return part.cells.tolist()


@rule("getitem", dtype=same_type, takes_containers=True)
def get_item(tracer: Tracer, array: Array, key: Any) -> Any:
    if array.container is not None:
        item = tracer.call("getitem", array.held_in(None), key)
        return item.held_in(array.container) if type(item) is Array else item
    if tracer.table.is_vector and array.cells.ndim == 1 and names_a_column(key):
        array = array[:, None]
    parts = _full_key(array, key)
    n_lists = sum(isinstance(part, list | np.ndarray | Array) for part in parts)
    if n_lists > 1:
        return _get_pairs(tracer, array, parts)
    cells, axes, i = array.cells, list(array.axes), 0
    for part in parts:
        before = (EVERYTHING,) * i
        if part is None:
            cells = cells[(*before, None)]
            axes.insert(i, None)
        elif _is_everything(part):
            pass
        elif is_of_rows(axes[i]):
            picked = pick_rows(tracer, Array(tracer, cells, tuple(axes)), i, part)
            i += picked.cells.ndim - cells.ndim
            cells, axes = picked.cells, list(picked.axes)
        elif (flags := _flags(tracer, part, axes[i])) is not None:
            cells, axis = cells.copy(), axes[i]
            axes[i] = TracedAxis(FEW_CELLS, tuple(flags)) if axis is None else axis.filtered(flags)
        elif isinstance(part, Traced) or axes[i] is not None:
            picked = _pick(tracer, Array(tracer, cells, tuple(axes)), i, part)
            i += picked.cells.ndim - cells.ndim
            cells, axes = picked.cells, list(picked.axes)
        else:
            picked_cells = cells[(*before, part, ...)]
            axes[i : i + 1] = [None] * (picked_cells.ndim - cells.ndim + 1)
            i += picked_cells.ndim - cells.ndim
            cells = picked_cells
        i += 1
    return pack(tracer, cells, tuple(axes))


def _get_pairs(tracer: Tracer, array: Array, parts: list[Any]) -> Any:
    """`table[rows, columns]`, where each result has its own row and column."""
    if len(parts) != 2 or array.axes[1] is not None:
        raise Untraceable("it indexes with several arrays at once")
    rows, columns = parts
    choices = [array[rows, j] for j in range(array.cells.shape[1])]
    return _chosen(tracer, columns, choices, presence(array, 1))


def _chosen(tracer: Tracer, index: Any, choices: list[Any], masks: list[Expr]) -> Any:
    """For each traced place, the choice there among those that are present."""

    def cell_at(place: Expr, *cells: Expr) -> Expr:
        result = cells[-1]
        for cell, flag in list(zip(cells, flags_at(tracer, place, masks), strict=True))[-2::-1]:
            result = tracer.graph.where(flag, cell, result)
        return result

    check_bounds(tracer, index, masks)
    return elementwise(tracer, cell_at, index, *choices)


def check_bounds(tracer: Tracer, index: Any, masks: list[Expr]) -> None:
    """Python raises an error on a group for which any of these places holds no cell."""
    misses = elementwise(tracer, lambda place: ~reduce(or_, flags_at(tracer, place, masks)), index)
    any_miss = tracer.graph.truth(expr_of(tracer, reduce_lines(tracer, sum_line, misses)))
    error = IndexError("index is out of bounds")
    if any_miss.varies & PER_ROW:  # in a loop over the rows
        tracer.raise_where([any_miss], error)
    else:  # most indexes cannot miss, so a run for a handler would seldom repay its time
        tracer.note_error([any_miss], error)


def flags_at(tracer: Tracer, index: Expr, masks: list[Expr]) -> list[Expr]:
    """For each cell, whether it is the one at a traced place among those that are present."""
    graph, places = tracer.graph, places_among(masks)
    if index in tracer.inverses and tracer.inverses[index][0].masks == masks:
        return tracer.inverses[index][1]
    for j, place in enumerate(places):  # as in a loop over `enumerate(labels)`
        if place is index and tracer.holds(masks[j]):
            return [graph.constant(i == j) for i in range(len(places))]
    if not index.sign:
        index = graph.where(graph.apply("less", index, 0), index + places[-1] + masks[-1], index)
    return [mask & graph.apply("equal", index, place) for mask, place in zip(masks, places, strict=True)]


def _slice_of_few(tracer: Tracer, array: Array, i: int, part: slice) -> Array:
    """The cells whose places, among those that are present, lie in the slice."""
    graph, axis, cells, limits = tracer.graph, array.axes[i], array.cells, [part.start, part.stop]
    assert axis is not None
    masks = axis.masks
    if part.step == -1:
        cells, masks, limits = np.flip(cells, i), masks[::-1], [None if x is None else -1 - x for x in limits]
    places = places_among(masks)
    count = places[-1] + masks[-1]
    for limit, test in zip(limits, ("greater_equal", "less"), strict=True):
        if limit is not None:
            at = expr_of(tracer, limit)
            at = graph.where(graph.apply("less", at, 0), at + count, at)
            masks = [mask & graph.apply(test, place, at) for mask, place in zip(masks, places, strict=True)]
    return Array(tracer, cells, (*array.axes[:i], TracedAxis(FEW_CELLS, tuple(masks)), *array.axes[i + 1 :]))


def _pick(tracer: Tracer, array: Array, i: int, part: Any) -> Array:
    """Index dimension `i` by numbers, where either they or the dimension's length are traced."""
    axis = array.axes[i]
    if axis is not None and axis.over == FEW_CELLS and isinstance(part, slice) and part.step in (None, 1, -1):
        return _slice_of_few(tracer, array, i, part)
    if axis is not None and (axis.over == CLASS or isinstance(part, slice)):
        raise NeedsUnrolling("it slices an array whose length depends on the rows")
    index = as_array(tracer, part)
    if axis is not None and isinstance(part, int | np.integer):
        in_range = expr_of(tracer, length(tracer, array, i) > (part if part >= 0 else -part - 1))
        tracer.require([in_range], IndexError(f"index {part} is out of bounds"))
    n_after = array.cells.ndim - i - 1
    axes = array.axes[:i] + (None,) * index.cells.ndim + array.axes[i + 1 :]
    choices = []
    for j in range(array.cells.shape[i]):
        cells = array.cells[(EVERYTHING,) * i + (j,) + (None,) * index.cells.ndim + (...,)]
        choices.append(Array(tracer, cells, axes))
    index = Array(tracer, index.cells[(...,) + (None,) * n_after], index.axes + (None,) * n_after)
    return as_array(tracer, _chosen(tracer, index, choices, presence(array, i)))


@rule("setitem")
def set_item(tracer: Tracer, array: Array, key: Any, value: Any) -> None:
    graph, parts = tracer.graph, _full_key(array, key)
    if not array.cells.flags.writeable:
        raise Untraceable("it writes into its arguments")
    if type_of(array) != FLOAT:
        value = tracer.call("astype", value, type_of(array))
    if _is_current_row(tracer, parts[0], array.axes[0]):
        array.cells[(0, *parts[1:])] = _stored(tracer, array[key], value)[()]
        return
    flags = _flags(tracer, parts[0], array.axes[0])
    if flags is None and is_of_rows(axis := array.axes[0]) and not _is_everything(parts[0]):
        flags = [rows_written(tracer, axis, parts[0])]
    is_traced = any(
        isinstance(x, Scalar) or (axis and isinstance(x, int))
        for axis, x in zip(array.axes, parts, strict=False)
    )
    if flags is None and is_traced:
        _set_at_places(tracer, array, parts, _stored(tracer, array[key], value))
        return
    if flags is None:
        if any(axis and not _is_everything(part) for axis, part in zip(array.axes, parts, strict=True)):
            raise NeedsUnrolling("it writes to a position among the rows")
        array.cells[tuple(parts)] = _stored(tracer, array[key], value)[()]
        return
    place = (EVERYTHING, *parts[1:])
    old = array.cells[place]
    mask = cells_of(flags, (-1,) + (1,) * (old.ndim - 1))
    array.cells[place] = np.frompyfunc(graph.where, 3, 1)(mask, _stored(tracer, array[key], value), old)


def _set_at_places(tracer: Tracer, array: Array, parts: list[Any], values: np.ndarray) -> None:
    """`array[i, j] = values`, where a place or the length of its dimension is traced."""
    graph, chosen = tracer.graph, np.array(tracer.graph.true, object)
    for i, (axis, part) in enumerate(zip(array.axes, parts, strict=True)):
        if _is_everything(part):
            continue
        if (axis is not None and axis.is_symbolic) or not isinstance(part, NUMBERS):
            raise NeedsUnrolling("it writes to a position among the rows")
        flags = flags_at(tracer, graph.number(expr_of(tracer, part)), presence(array, i))
        chosen = chosen & cells_of(flags, (-1,) + (1,) * (len(parts) - i - 1))
    values = values[tuple(EVERYTHING if _is_everything(part) else None for part in parts)]
    array.cells[...] = np.frompyfunc(graph.where, 3, 1)(chosen, values, array.cells)


def _stored(tracer: Tracer, old: Any, value: Any) -> np.ndarray:
    """The cells that assigning the value to the old ones leaves."""
    (olds, news), _ = aligned(tracer, [old, value])
    return news if olds.flat[0].is_bool else cells_of(map(tracer.graph.number, news.flat), news.shape)


@rule("flatnonzero", dtype=index_type)
def flat_nonzero(tracer: Tracer, a: Array) -> Array:
    graph, axis = tracer.graph, a.axes[0]
    if a.cells.ndim != 1 or (axis is not None and axis.over != ROW):
        raise NeedsUnrolling("it lists positions in an array whose length depends on the rows")
    flags = [graph.truth(cell) for cell in a.cells]
    if axis is None:
        places = cells_of(map(graph.constant, range(len(flags))))
        return Array(tracer, places, (TracedAxis(FEW_CELLS, tuple(flags)),))
    return Array(tracer, cells_of([position_along(tracer, axis)]), (axis.filtered(flags),))


@rule("nonzero", is_method=True)
def nonzero(tracer: Tracer, a: Array) -> tuple[Array]:
    return (flat_nonzero(tracer, a),)


@rule("take", is_method=True)
def take(tracer: Tracer, a: Any, indices: Any, axis: int | None = None) -> Any:
    a = as_array(tracer, a)
    return a.ravel()[indices] if axis is None else a[(EVERYTHING,) * (axis % a.ndim) + (indices,)]


@rule("compress", "extract")
def compress(tracer: Tracer, condition: Any, a: Any, axis: int | None = None) -> Any:
    return take(tracer, a, tracer.call("astype", condition, bool), axis)
