"""Functions that follow the items in turn: running totals, differences, and numbers put at either end."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.statistics.folds import IDENTITIES, count_extra_rows
from treesmith.compiler.tracing.axes import is_of_rows
from treesmith.compiler.tracing.dtypes import BOOL, same_type, sum_type, type_of
from treesmith.compiler.tracing.positions import is_first_row, shifted, trimmed
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, as_array, cells_of, presence


def _accumulate(op: str, tracer: Tracer, a: Any, axis: int | None = 0, dtype: Any = None) -> Array:
    graph = tracer.graph
    array = as_array(tracer, a if axis is not None else tracer.call("ravel", a)).astype(dtype or float)
    along = array.axes[axis or 0]
    if is_of_rows(along):
        return array.with_cells(lambda cell: tracer.sums.folds.running(op, cell, along.masks[0], along.order))
    if along is not None and along.over == CLASS:
        raise NeedsUnrolling
    lines = np.moveaxis(array.cells, axis or 0, -1)
    masks = presence(array, axis or 0)
    cells: list[Expr] = []
    for line in lines.reshape(-1, len(masks)):
        present = (graph.where(mask, cell, IDENTITIES[op]) for mask, cell in zip(masks, line, strict=True))
        cells += accumulate(present, partial(graph.apply, op))
    return Array(tracer, np.moveaxis(cells_of(cells, lines.shape), -1, axis or 0), array.axes)


def _cumulative(op: str, tracer: Tracer, a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """`np.cumsum` differs from `np.add.accumulate` only in its default axis."""
    return _accumulate(op, tracer, a, axis, dtype)


def _cumulative_skipping_nan(op: str, tracer: Tracer, a: Any, axis: int | None = None) -> Array:
    return _accumulate(op, tracer, np.where(np.isnan(a), IDENTITIES[op], a), axis)


for _op in IDENTITIES:
    _dtype = sum_type if _op in ("add", "multiply") else same_type
    rule(_op + ".accumulate", dtype=_dtype)(partial(_accumulate, _op))
for _name, _op in {"cumsum": "add", "cumprod": "multiply"}.items():
    rule(_name, dtype=sum_type, is_method=True)(partial(_cumulative, _op))
    rule("nan" + _name, dtype=sum_type)(partial(_cumulative_skipping_nan, _op))


def _along(array: Array, axis: int, part: slice) -> Any:
    return array[(slice(None),) * (axis % array.cells.ndim) + (part,)]


@rule("diff", "ediff1d")
def differences(
    tracer: Tracer, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    ends = [[] if end is None else [tracer.call("atleast_1d", end)] for end in (prepend, append)]
    array = tracer.call("concatenate", [*ends[0], a, *ends[1]]) if any(ends) else as_array(tracer, a)
    for _ in range(n):
        later, earlier = _along(array, axis, slice(1, None)), _along(array, axis, slice(None, -1))
        array = later != earlier if type_of(array) == BOOL else later - earlier
    return array


@rule("flip", dtype=same_type)
def flip(tracer: Tracer, m: Any) -> Any:
    array = as_array(tracer, m)
    return array[(slice(None, None, -1),) * array.cells.ndim]


rule("flipud", dtype=same_type)(lambda tracer, m: as_array(tracer, m)[::-1])


@rule("trapezoid", "trapz")
def trapezoid(tracer: Tracer, y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = as_array(tracer, y)
    widths = dx if x is None else differences(tracer, x)
    return (widths * (y[..., 1:] + y[..., :-1]) / 2.0).sum(axis=-1)


@rule("roll", dtype=same_type)
def roll(tracer: Tracer, a: Any, shift: int) -> Any:
    array = as_array(tracer, a)
    if array.cells.ndim > 1:
        return roll(tracer, array.ravel(), shift).reshape(array.shape)
    if not is_of_rows(axis := array.axes[0]) or abs(shift) != 1:
        shift = shift if axis else shift % len(array)
        return tracer.call("concatenate", [array[-shift:], array[:-shift]])
    wrapped = array[-1 if shift > 0 else 0].expr
    return array.with_cells(lambda cell: shifted(tracer, cell, axis, -shift, wrapped))


@rule("insert", dtype=same_type)
def insert(tracer: Tracer, arr: Any, obj: int, values: Any) -> Any:
    if not isinstance(obj, int) or obj != 0:
        raise Untraceable("it inserts a number among the rows")
    first = tracer.call("atleast_1d", values).astype(type_of(arr))
    return tracer.call("concatenate", [first, tracer.call("ravel", arr)])


def padded(tracer: Tracer, vectors: list[Array]) -> Array:
    """The vectors end to end, where one runs over rows and the others have a fixed length."""
    at = next(i for i, vector in enumerate(vectors) if is_of_rows(vector.axes[0]))
    if any(vector.axes[0] for vector in vectors[:at] + vectors[at + 1 :]):
        raise NeedsUnrolling("it joins the rows to an array whose length varies")
    rows = vectors[at]
    for cell in [cell for vector in vectors[:at] for cell in vector.cells][::-1]:
        rows = _with_one_more(tracer, rows, cell, is_first=True)
    for cell in [cell for vector in vectors[at + 1 :] for cell in vector.cells]:
        rows = _with_one_more(tracer, rows, cell, is_first=False)
    return rows


def _with_one_more(tracer: Tracer, rows: Array, new: Expr, is_first: bool) -> Array:
    graph, [cell], [axis] = tracer.graph, rows.cells, rows.axes
    assert axis is not None
    longer = trimmed(tracer, axis, -1)
    if count_extra_rows(longer.masks[0]) == 0:  # a dropped row holds the new number, so there must be one
        is_empty = ~graph.truth(tracer.sums.count(longer.masks[0]))
        tracer.note_failure([is_empty], "it puts a number beside a slice of too few rows", in_library=True)
    if is_first:
        cell = graph.where(is_first_row(tracer, longer), new, cell)
    else:
        cell = shifted(tracer, cell, longer, 1, new)
    return Array(tracer, cells_of([cell]), (longer,))
