"""Lines traced arrays up by NumPy's rules of broadcasting, to work on them element by element."""

import math
from collections.abc import Callable
from itertools import repeat
from typing import Any, cast

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, ROW, Expr, NeedsUnrolling, PairsRows, Untraceable
from treesmith.compiler.statistics.thresholds import of_other_row
from treesmith.compiler.tracing.axes import TracedAxis, is_of_rows
from treesmith.compiler.tracing.positions import at_positions, position_along
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import (
    Array,
    Axes,
    Scalar,
    as_array,
    cells_of,
    expr_of,
    pack,
)


def aligned(tracer: Tracer, operands: Any) -> tuple[list[np.ndarray], Axes]:
    """The operands' cells in one shape, by NumPy's rules of broadcasting, and that shape's axes."""
    arrays = [as_array(tracer, operand) for operand in operands]
    ndim = max(array.cells.ndim for array in arrays)
    axes: list[TracedAxis | None] = [None] * ndim
    for array in arrays:
        for i, axis in enumerate(array.axes, ndim - array.cells.ndim):
            if axis is not None and (axes[i] or axis).matches(axis):
                axes[i] = axes[i] or axis
            elif axis is not None:
                return aligned(tracer, _on_the_same_rows(arrays, i - ndim))
    kinds = [axis.over for axis in axes if axis is not None and axis.is_symbolic]
    if kinds.count(CLASS) > 1:
        raise NeedsUnrolling
    if kinds.count(ROW) > 1:
        arrays = _paired(arrays, axes)
    cells = [_fitted(array, axes[ndim - array.cells.ndim :], kinds) for array in arrays]
    shapes = {part.shape for part in cells if part.ndim}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    tracer.graph.spend(math.prod(shape))
    return [part if part.shape == shape else _spread(part, shape) for part in cells], tuple(axes)


def _spread(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    spread = np.empty(shape, dtype=object)
    spread[...] = cells
    return spread


def moved_to(array: Array, i: int, axis: TracedAxis) -> Array | None:
    """The array with dimension `i` along other rows, if its cells depend only on their position."""
    tracer, own = array.tracer, array.axes[i]
    if not (is_of_rows(own) and is_of_rows(axis)):
        return None
    cells = at_positions(tracer, list(array.cells.flat), own, position_along(tracer, axis))
    if cells is None:
        return None
    counts = [tracer.sums.count(x.masks[0]) for x in (own, axis)]
    if counts[0] is not counts[1]:
        tracer.raise_where(
            [tracer.graph.apply("not_equal", *counts)], ValueError("the arrays' lengths differ")
        )
    axes = list(array.axes)
    axes[i] = axis
    return Array(tracer, cells_of(cells, array.cells.shape), tuple(axes), array.integer)


def _on_the_same_rows(arrays: list[Array], i: int) -> list[Array]:
    """The arrays with one axis in dimension `i`, counted from the end, where they now have several."""
    axes = [array.axes[i] if array.cells.ndim >= -i else None for array in arrays]
    for axis in filter(None, axes):
        moved = [
            x if own is None or own.matches(axis) else moved_to(x, i, axis)
            for x, own in zip(arrays, axes, strict=True)
        ]
        if not any(array is None for array in moved):
            return cast(list[Array], moved)
    if any(axis.over == CLASS for axis in filter(None, axes)):
        raise NeedsUnrolling
    raise Untraceable("it combines arrays whose lengths or orders may differ")


def _paired(arrays: list[Array], axes: list[TracedAxis | None]) -> list[Array]:
    """Where two dimensions run over rows, the first one's values are marked as those of the other row."""
    tracer = arrays[0].tracer
    tracer.pairs_rows = True
    first, *later = (i - len(axes) for i, axis in enumerate(axes) if is_of_rows(axis))
    if len(later) > 1 or ROW in tracer.open_axes:
        raise PairsRows
    return [
        x.with_cells(of_other_row) if x.cells.ndim >= -first and x.axes[first] and not x.axes[later[0]] else x
        for x in arrays
    ]


def _fitted(array: Array, axes: list[TracedAxis | None], kinds: list[int]) -> np.ndarray:
    """An operand's cells, with any constants that lie along the classes turned into one value per class."""
    cells, graph = array.cells, array.tracer.graph
    # Inside a loop over the rows a cell means the current row, but along an axis of rows it would mean any.
    for kind in kinds if array.tracer.open_axes else ():
        is_new = kind in array.tracer.open_axes and not any(x and x.over == kind for x in array.axes)
        if is_new and any(cell.varies & (PER_ROW if kind == ROW else CLASS) for cell in cells.flat):
            if kind == CLASS:
                raise NeedsUnrolling
            cells = array.with_cells(of_other_row).cells
    for i, (its_axis, axis) in enumerate(zip(array.axes, axes, strict=True)):
        if its_axis is not None or axis is None or cells.shape[i] == 1:
            continue
        if axis.over == ROW:
            raise Untraceable("it combines the rows with an array of fixed length")
        if axis.over != CLASS:
            array.tracer.require(axis.masks, ValueError("operands could not be broadcast together"))
            continue
        lines = np.moveaxis(cells, i, -1)
        has_every_class = axis.masks == [graph.true] and lines.shape[-1] == axis.n_classes
        if not has_every_class or any(cell.varies for cell in cells.flat):
            raise NeedsUnrolling
        tables = (tuple(cell.detail for cell in line) for line in lines.reshape(-1, axis.n_classes))
        cells = cells_of((graph.leaf("labels", table, CLASS) for table in tables), (*lines.shape[:-1], 1))
        cells = np.moveaxis(cells, -1, i)
    return cells


def elementwise(tracer: Tracer, rule: Callable[..., Expr], *operands: Any) -> Any:
    """Apply a rule for expressions to each cell of the operands, broadcast together."""
    if all(type(x) is Scalar or isinstance(x, int | float) for x in operands):
        return Scalar(tracer, rule(*[expr_of(tracer, x) for x in operands]))
    first, last = operands[0], operands[-1]
    if len(operands) <= 2 and type(first) is Array and first.axes and not tracer.open_axes:
        if first is last:  # the common cases need no broadcasting
            results = map(rule, *[first.cells.flat for _ in operands])
            return Array(tracer, cells_of(results, first.cells.shape), first.axes)
        if type(last) in (Scalar, int, float):
            results = map(rule, first.cells.flat, repeat(expr_of(tracer, last)))
            return Array(tracer, cells_of(results, first.cells.shape), first.axes)
    cells, axes = aligned(tracer, operands)
    return pack(tracer, cells_of(map(rule, *[part.flat for part in cells]), cells[0].shape), axes)
