"""Functions that make arrays, or tell or change their shape."""

import math
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, Expr, NeedsUnrolling, Untraceable, reachable
from treesmith.compiler.statistics.terms import deciding_test
from treesmith.compiler.statistics.thresholds import rows_swapped
from treesmith.compiler.tracing.axes import TracedAxis, is_of_rows
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.dtypes import common_type, native, same_type, type_of, with_type
from treesmith.compiler.tracing.positions import axis_of_size, first_rows, plus_constant, position_along
from treesmith.compiler.tracing.proxies import unwrap
from treesmith.compiler.tracing.rules.joining import rejoined
from treesmith.compiler.tracing.rules.reductions import length, places_among
from treesmith.compiler.tracing.rules.running import padded
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, Scalar, as_array, cells_of, expr_of, pack


@rule("asarray", "asanyarray", "ascontiguousarray")
def as_is(tracer: Tracer, a: Any, dtype: Any = None) -> Any:
    if dtype is not None:
        return tracer.call("astype", a, dtype)
    if isinstance(a, Array):
        return a
    array = as_array(tracer, a)
    are_flags = all(cell.is_bool for cell in array.cells.flat)
    return pack(tracer, array.cells, array.axes) if are_flags else with_type(array.astype(float), type_of(a))


@rule("array", "copy", is_method=True)
def copy(tracer: Tracer, a: Any, dtype: Any = None, copy: bool = True) -> Any:
    array = as_array(tracer, as_is(tracer, a, dtype))
    return pack(tracer, array.cells.copy(), array.axes, array.integer)


@rule("shape", is_method=True)
def shape_of(tracer: Tracer, a: Any) -> tuple:
    array = as_array(tracer, a)
    return tuple(length(tracer, array, i) for i in range(array.cells.ndim))


rule("size", is_method=True)(lambda tracer, a: math.prod(shape_of(tracer, a)))
rule("ndim", is_method=True)(lambda tracer, a: as_array(tracer, a).cells.ndim)
rule("item", is_method=True)(lambda tracer, a: native(tracer, expr_of(tracer, a), a.integer is not None))
rule("dtype", is_method=True)(lambda tracer, a: np.dtype(type_of(a)))


@rule("tolist", is_method=True)
def to_list(tracer: Tracer, a: Any) -> Any:
    if a.ndim == 0:
        return a.item()
    return a.copy().held_in(list) if any(a.axes) else [x.tolist() for x in a]


@rule("T", "transpose", dtype=same_type, is_method=True)
def transpose(tracer: Tracer, a: Any) -> Any:
    array = as_array(tracer, a)
    if sum(map(is_of_rows, array.axes)) > 1:
        array = array.with_cells(rows_swapped)
    return pack(tracer, array.cells.T, array.axes[::-1])


@rule("reshape", dtype=same_type, is_method=True)
def reshape(tracer: Tracer, a: Any, *shape: Any) -> Any:
    array = as_array(tracer, a)
    sizes = tuple(shape[0]) if isinstance(shape[0], tuple | list) else shape
    unknown = [axis for axis in array.axes if axis is not None]
    if not unknown:
        return Array(tracer, array.cells.reshape(sizes))
    i = array.axes.index(unknown[0])
    free = [j for j, size in enumerate(sizes) if isinstance(size, Scalar) or size == -1]
    new_shape = [array.cells.shape[i] if j in free else size for j, size in enumerate(sizes)]
    n_before = math.prod(array.cells.shape[:i])
    keeps_axis = len(unknown) == len(free) == 1 and math.prod(new_shape[: free[0]]) == n_before
    if not keeps_axis or math.prod(new_shape) != array.cells.size:
        raise Untraceable("it reshapes the rows")
    axes = tuple(unknown[0] if j in free else None for j in range(len(sizes)))
    return Array(tracer, array.cells.reshape(new_shape), axes)


rule("ravel", dtype=same_type, is_method=True)(lambda tracer, a: reshape(tracer, a, -1))
rule("flatten", is_method=True)(lambda tracer, a: tracer.call("ravel", a).copy())
rule("atleast_1d")(lambda tracer, a: as_is(tracer, a) if as_array(tracer, a).axes else as_is(tracer, [a]))


@rule("squeeze", dtype=same_type, is_method=True)
def squeeze(tracer: Tracer, a: Any, axis: int | None = None) -> Any:
    array = as_array(tracer, a)
    if axis is not None:
        return array[(slice(None),) * (axis % array.ndim) + (0,)]
    sizes = zip(array.axes, array.cells.shape, strict=True)
    return array[tuple(0 if axis is None and size == 1 else slice(None) for axis, size in sizes)]


@rule("stack", dtype=same_type)
def stack(tracer: Tracer, arrays: Any, axis: int = 0) -> Array:
    stacked = as_array(tracer, list(arrays))
    axes = list(stacked.axes[1:])
    axes.insert(axis % stacked.ndim, None)
    return Array(tracer, np.moveaxis(stacked.cells, 0, axis), tuple(axes))


@rule("concatenate", dtype=same_type)
def concatenate(tracer: Tracer, arrays: Any, axis: int = 0) -> Any:
    arrays = [as_array(tracer, array) for array in arrays]
    tracer.require([tracer.graph.constant(bool(arrays))], ValueError("need an array to concatenate"))
    if axis == 0 and (joined := rejoined(tracer, arrays)) is not None:
        return joined
    if sum(is_of_rows(array.axes[axis]) for array in arrays) == 1 and arrays[0].cells.ndim == 1:
        return padded(tracer, arrays)
    if any(array.axes[axis] is not None for array in arrays):
        raise NeedsUnrolling("it joins groups of rows end to end")
    before = (slice(None),) * (axis % arrays[0].ndim)
    slices = [array[(*before, j)] for array in arrays for j in range(array.cells.shape[axis])]
    return stack(tracer, slices, axis)


def _arrays(tracer: Tracer, values: Any) -> list[Array]:
    return [with_type(as_array(tracer, value).held_in(None), type_of(value)) for value in values]


@rule("column_stack")
def column_stack(tracer: Tracer, arrays: Any) -> Any:
    return tracer.call("concatenate", [x if x.ndim > 1 else x[:, None] for x in _arrays(tracer, arrays)], 1)


@rule("vstack")
def vertical_stack(tracer: Tracer, arrays: Any) -> Any:
    return tracer.call("concatenate", [x if x.ndim > 1 else [x] for x in _arrays(tracer, arrays)])


@rule("append")
def append(tracer: Tracer, arr: Any, values: Any) -> Any:
    return tracer.call("concatenate", [tracer.call("ravel", x) for x in (arr, values)])


def _axis_of(tracer: Tracer, size: Expr) -> TracedAxis | None:
    return tracer.axes_of_lengths.get(size) or axis_of_size(tracer, size)


@rule("full", always=True)
def full(tracer: Tracer, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    axes = tuple(_axis_of(tracer, size.expr) if isinstance(size, Scalar) else None for size in sizes)
    lengths = [len(axis.masks) if axis else int(size) for size, axis in zip(sizes, axes, strict=True)]
    tracer.graph.spend(math.prod(lengths))
    blank = Array(tracer, np.full(lengths, tracer.graph.zero), axes)
    if dtype is None and isinstance(fill_value, int):
        dtype = type(fill_value)
    return full_like(tracer, blank, fill_value, dtype or tracer.call("dtype", fill_value))


@rule("full_like", always=True)
def full_like(tracer: Tracer, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    dtype = unwrap(dtype) or type_of(a)
    return tracer.call("astype", elementwise(tracer, lambda _, fill: fill, a, fill_value), dtype)


for _name, _fill in {"zeros": 0.0, "empty": 0.0, "ones": 1.0}.items():
    rule(_name, always=True)(lambda tracer, shape, dtype=float, *, x=_fill: full(tracer, shape, x, dtype))
    rule(_name + "_like", always=True)(lambda tracer, a, dtype=None, x=_fill: full_like(tracer, a, x, dtype))


@rule("arange")
def arange(tracer: Tracer, *limits: Any, dtype: Any = None) -> Any:
    kind = np.dtype(unwrap(dtype) or common_type(*limits))
    if len(limits) == 1 and (cells := tracer.axes_of_lengths.get(expr_of(tracer, limits[0]))):
        return with_type(Array(tracer, cells_of(places_among(cells.masks)), (cells,)), kind)
    start, stop, step = (
        expr_of(tracer, x) for x in ((0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3])
    )
    if any(x.varies & CLASS for x in reachable([start, stop])) and tracer.may_count_classes:
        raise NeedsUnrolling
    if step.op != "constant" or all(
        x.op == "constant" or deciding_test(x) or x.varies & CLASS for x in (start, stop)
    ):
        return np.arange(*[tracer.real(x).item() for x in limits], dtype=kind)
    low, high = (start, stop) if step.detail > 0 else (stop, start)
    (count, offset), size = plus_constant(high), high - low
    if low.op == "constant" and low.detail.is_integer():
        size = count + (offset - low.detail)
        if step.detail == 1 and low.detail > 0 >= offset and axis_of_size(tracer, high):
            return arange(tracer, limits[1], dtype=kind)[int(low.detail) :]  # so that it can index the rows
    size = size if abs(step.detail) == 1 else tracer.graph.apply("ceil", size / abs(step))
    axis = first_rows(tracer, size)
    return with_type(Array(tracer, cells_of([step * position_along(tracer, axis) + start]), (axis,)), kind)


@rule("linspace")
def evenly_spaced(tracer: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    steps = np.arange(num) if isinstance(num, int) else tracer.call("arange", num)
    return start + steps * ((stop - start) / np.maximum(num - endpoint, 1))
