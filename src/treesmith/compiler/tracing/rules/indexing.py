"""Reading and writing parts of a traced array."""

from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, ROW, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows, same_length
from treesmith.compiler.tracing.dtypes import FLOAT, index_type, same_type, type_of
from treesmith.compiler.tracing.positions import position_along, rows_ahead
from treesmith.compiler.tracing.rules.reductions import length, places_among
from treesmith.compiler.tracing.rules.row_indexing import pick_rows, rows_written
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import (
    Array,
    Scalar,
    Traced,
    aligned,
    as_array,
    cells_of,
    elementwise,
    expr_of,
    pack,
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
    return elementwise(tracer, lambda index, *cells: _chosen(index, list(cells)), columns, *choices)


def _chosen(index: Expr, cells: list[Expr], masks: list[Expr] | None = None) -> Expr:
    """The cell at a traced place among those that are present."""
    graph = index.graph
    masks = masks or [graph.true] * len(cells)
    places = places_among(masks)
    if not index.sign:
        index = graph.where(graph.apply("less", index, 0), index + places[-1] + masks[-1], index)
    result = cells[-1]
    for cell, mask, place in list(zip(cells, masks, places, strict=True))[-2::-1]:
        result = graph.where(mask & graph.apply("equal", index, place), cell, result)
    return result


def _pick(tracer: Tracer, array: Array, i: int, part: Any) -> Array:
    """Index dimension `i` by numbers, where either they or the dimension's length are traced."""
    axis = array.axes[i]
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
    masks = None if axis is None else axis.masks
    picked = elementwise(tracer, lambda place, *cells: _chosen(place, list(cells), masks), index, *choices)
    return as_array(tracer, picked)


@rule("setitem")
def set_item(tracer: Tracer, array: Array, key: Any, value: Any) -> None:
    graph, parts = tracer.graph, _full_key(array, key)
    if not array.cells.flags.writeable:
        raise Untraceable("it writes into its arguments")
    if type_of(array) != FLOAT:
        value = tracer.call("astype", value, type_of(array))
    flags = _flags(tracer, parts[0], array.axes[0])
    if isinstance(parts[0], Scalar) and array.axes[0] is None:
        flags = [graph.apply("equal", parts[0].expr, j) for j in range(len(array.cells))]
    if flags is None and is_of_rows(axis := array.axes[0]) and not _is_everything(parts[0]):
        flags = [rows_written(tracer, axis, parts[0])]
    if flags is None:
        if any(axis and not _is_everything(part) for axis, part in zip(array.axes, parts, strict=True)):
            raise NeedsUnrolling("it writes to a position among the rows")
        array.cells[tuple(parts)] = _stored(tracer, array[key], value)[()]
        return
    place = (EVERYTHING, *parts[1:])
    old = array.cells[place]
    mask = cells_of(flags, (-1,) + (1,) * (old.ndim - 1))
    array.cells[place] = np.frompyfunc(graph.where, 3, 1)(mask, _stored(tracer, array[key], value), old)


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
