"""Functions that reduce an array: sums, means and extremes."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import LABEL, ROW, NeedsUnrolling, Node, Untraceable
from treesmith.compiler.statistics.classes import sum_over_labels
from treesmith.compiler.tracing.axes import CELLS, Axis
from treesmith.compiler.tracing.dtypes import INTEGER
from treesmith.compiler.tracing.rules.registry import RULES, rule
from treesmith.compiler.tracing.values import Array, Scalar, as_array, cells_of, elementwise, pack

MAX_LEVELS = 64  # the largest of a group's values is found from counts of each level

LineRule = Callable[[Any, list[Node], Axis | None], Node]


def _reduce(tracer: Any, line_rule: LineRule, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    array = as_array(tracer, a)
    if axis is None and array.cells.ndim == 1 and not keepdims:  # by far the most common case
        return Scalar(tracer, line_rule(tracer, array.cells.tolist(), array.axes[0]))
    cells, axes = array.cells, list(array.axes)
    chosen = range(len(axes)) if axis is None else [range(len(axes))[i] for i in np.atleast_1d(axis)]
    for i in sorted(chosen, key=lambda i: axes[i] is not None and axes[i].over == LABEL):  # type: ignore[union-attr]
        lines = cells if i == cells.ndim - 1 else np.moveaxis(cells, i, -1)
        results = [line_rule(tracer, line, axes[i]) for line in lines.reshape(-1, lines.shape[-1]).tolist()]
        cells, axes[i] = cells_of(results, (*cells.shape[:i], 1, *cells.shape[i + 1 :])), None
    if keepdims:
        return pack(tracer, cells, tuple(axes))
    return pack(tracer, cells.squeeze(tuple(chosen)), tuple(x for i, x in enumerate(axes) if i not in chosen))


def sum_line(tracer: Any, line: list[Node], axis: Axis | None) -> Node:
    graph = tracer.graph
    if axis is not None and axis.over == ROW:
        return tracer.summer.sum(line[0], axis.masks[0])
    if axis is not None:
        line = [graph.where(mask, cell, 0) for mask, cell in zip(axis.masks_for(line), line, strict=True)]
        if axis.over == LABEL:
            return sum_over_labels(tracer.summer, line[0], axis.n_labels)
    return graph.number(reduce(Node.__add__, line))


def length(tracer: Any, array: Array, i: int) -> Any:
    axis = array.axes[i]
    if axis is None:
        return array.cells.shape[i]
    if axis.over == ROW:
        return Scalar(tracer, tracer.summer.count(axis.masks[0]), True, INTEGER)
    count = sum_line(tracer, [tracer.graph.one] * array.cells.shape[i], axis)
    if axis.over == CELLS and count.varies:
        tracer.axes_of_lengths[count] = axis
    return int(count.detail) if count.op == "constant" else Scalar(tracer, count, True, INTEGER)


def extreme_line(op: str, tracer: Any, line: list[Node], axis: Axis | None) -> Node:
    graph, worst = tracer.graph, -np.inf if op == "maximum" else np.inf
    if axis is not None and axis.over == ROW:
        return _extreme_of_rows(op, tracer, graph.number(line[0]), axis.masks[0])
    if axis is not None:
        zeros_are_harmless = op == "maximum" and all(cell.sign for cell in line)
        masks = axis.masks_for(line) if zeros_are_harmless else axis.masks
        line = [graph.where(mask, cell, worst) for mask, cell in zip(masks, line, strict=True)]
        if axis.over == LABEL:
            return graph.over_labels("label_" + op[:3], line[0], axis.n_labels)
    return reduce(partial(graph.apply, op), line)


def _extreme_of_rows(op: str, tracer: Any, value: Node, mask: Node) -> Node:
    graph = tracer.graph
    levels = value.varies == ROW and tracer.table.is_whole(value) and tracer.table.distinct(value, MAX_LEVELS)
    if not levels:
        raise Untraceable(f"the {op} of the rows is not a sum over them")
    is_empty = ~graph.truth(tracer.summer.count(mask))
    tracer.paths.raise_where([is_empty], ValueError(f"the {op} of no rows"))
    levels = levels if op == "maximum" else levels[::-1]
    result = graph.constant(levels[0])
    for level in levels[1:]:
        result = graph.where(tracer.summer.sum(graph.apply("equal", value, level), mask), level, result)
    return result


def _place_of_extreme(op: str, tracer: Any, line: list[Node], axis: Axis | None) -> Node:
    graph = tracer.graph
    if axis is not None and axis.over == ROW:
        raise Untraceable("it picks out one row")
    best = extreme_line(op, tracer, line, axis)
    wins = [graph.apply("equal", cell, best) | graph.apply("not_equal", cell, cell) for cell in line]
    if axis is not None and axis.over == LABEL:
        if axis.key[0] != "bins" and axis.masks != [graph.true]:
            raise NeedsUnrolling
        place = graph.leaf("labels", tuple(map(float, range(axis.n_labels))), LABEL)
        return graph.over_labels("label_min", graph.where(wins[0], place, np.inf), axis.n_labels)
    masks = [graph.true] * len(line) if axis is None else axis.masks
    places = places_among(masks)
    result = places[-1]
    for win, mask, place in list(zip(wins, masks, places, strict=True))[-2::-1]:
        result = graph.where(win & mask, place, result)
    return result


def places_among(masks: list[Node]) -> list[Node]:
    """Where each cell lies once the absent ones are gone."""
    places = [masks[0].graph.zero]
    for mask in masks[:-1]:
        places.append(places[-1] + mask)
    return places


def _product_line(tracer: Any, line: list[Node], axis: Axis | None) -> Node:
    if axis is not None and axis.is_symbolic:
        raise NeedsUnrolling if axis.over == LABEL else Untraceable("a product of the rows is not a sum")
    cells = line if axis is None else map(tracer.graph.where, axis.masks, line, [1] * len(line))
    return reduce(Node.__mul__, cells)


def _plain_reduction(line_rule: LineRule) -> Callable[..., Any]:
    return lambda tracer, a, axis=None, *, keepdims=False: _reduce(tracer, line_rule, a, axis, keepdims)


RULES["max"] = RULES["amax"] = _plain_reduction(partial(extreme_line, "maximum"))
RULES["min"] = RULES["amin"] = _plain_reduction(partial(extreme_line, "minimum"))
RULES["argmax"] = _plain_reduction(partial(_place_of_extreme, "maximum"))
RULES["argmin"] = _plain_reduction(partial(_place_of_extreme, "minimum"))
RULES["prod"] = _plain_reduction(_product_line)
RULES["ptp"] = lambda tracer, a, axis=None: tracer.call("max", a, axis) - tracer.call("min", a, axis)


@rule("sum")
def total(
    tracer: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    a = a if dtype is None else tracer.call("astype", a, dtype)
    return _reduce(
        tracer, sum_line, a if where is True else tracer.call("where", where, a, 0), axis, keepdims
    )


def _size(tracer: Any, array: Array, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is not True:
        return total(tracer, elementwise(tracer, lambda flag, _: flag, where, array), axis, keepdims=keepdims)
    chosen = range(len(array.axes)) if axis is None else np.atleast_1d(axis)
    return reduce(
        lambda size, i: length(tracer, array, i) * size, chosen[1:], length(tracer, array, chosen[0])
    )


@rule("mean")
def mean(
    tracer: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    array = as_array(tracer, a)
    if not array.axes:
        return a
    return total(tracer, array, axis, dtype, keepdims=keepdims, where=where) / _size(
        tracer, array, axis, keepdims, where
    )


@rule("var")
def variance(
    tracer: Any, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    array = as_array(tracer, a)
    deviations = array - mean(tracer, array, axis, keepdims=axis is not None, where=where)
    size = _size(tracer, array, axis, keepdims, where)
    squares = total(tracer, deviations * deviations, axis, keepdims=keepdims, where=where)
    return squares / (tracer.call("maximum", size - ddof, 0) if ddof else size)


def _skipping_nan(function: Callable[..., Any]) -> Callable[..., Any]:
    def skip(tracer: Any, a: Any, *args: Any, **options: Any) -> Any:
        return function(tracer, a, *args, where=~tracer.call("isnan", a), **options)

    return skip


RULES["std"] = lambda tracer, *args, **options: tracer.call("sqrt", variance(tracer, *args, **options))
RULES.update({"nan" + name: _skipping_nan(RULES[name]) for name in ("sum", "mean", "var", "std")})


@rule("average")
def average(tracer: Any, a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(tracer, a, axis)
    a, weights = (as_array(tracer, x).astype(float) for x in (a, weights))
    if weights.ndim < a.ndim:
        weights = weights[(slice(None),) + (None,) * (a.ndim - 1 - axis % a.ndim)]
    weight = total(tracer, weights, axis if weights.ndim > 1 else None)
    for cell in as_array(tracer, weight).cells.flat:
        tracer.paths.raise_where([~tracer.graph.truth(cell)], ZeroDivisionError("Weights sum to zero"))
    return total(tracer, a * weights, axis) / weight


@rule("count_nonzero")
def count_nonzero(tracer: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(tracer, elementwise(tracer, tracer.graph.truth, a), axis, keepdims=keepdims)


@rule("any")
def any_true(tracer: Any, a: Any, axis: Any = None) -> Any:
    return count_nonzero(tracer, a, axis) != 0


@rule("all")
def all_true(tracer: Any, a: Any, axis: Any = None) -> Any:
    return count_nonzero(tracer, tracer.call("logical_not", a), axis) == 0


RULES["add.reduce"] = lambda tracer, a, axis=0: total(tracer, a, axis)
