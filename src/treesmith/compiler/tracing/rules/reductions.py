"""Functions that reduce an array: sums, means and extremes."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, ROW, Expr, NeedsUnrolling
from treesmith.compiler.statistics.classes import sum_over_classes
from treesmith.compiler.statistics.thresholds import rows_swapped
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.dtypes import INTEGER, index_type, same_type, sum_type
from treesmith.compiler.tracing.positions import position_along
from treesmith.compiler.tracing.tracer import RULES, Tracer, rule
from treesmith.compiler.tracing.values import Array, Scalar, as_array, cells_of, pack

MAX_LEVELS = 64  # the largest of a group's values is found from a count of each level

LineRule = Callable[[Tracer, list[Expr], TracedAxis | None], Expr]  # reduces the cells along one axis


def reduce_lines(
    tracer: Tracer, line_rule: LineRule, a: Any, axis: Any = None, keepdims: bool = False
) -> Any:
    array = as_array(tracer, a)
    if axis is None and array.cells.ndim == 1 and not keepdims:  # by far the most common case
        return Scalar(tracer, line_rule(tracer, array.cells.tolist(), array.axes[0]))
    cells, axes = array.cells, list(array.axes)
    chosen = range(len(axes)) if axis is None else [range(len(axes))[i] for i in np.atleast_1d(axis)]
    for i in sorted(chosen, key=lambda i: getattr(axes[i], "over", None) == CLASS):  # the classes last
        if is_of_rows(axes[i]) and any(map(is_of_rows, axes[i + 1 :])):
            cells = cells_of(map(rows_swapped, cells.flat), cells.shape)
        lines = cells if i == cells.ndim - 1 else np.moveaxis(cells, i, -1)
        results = [line_rule(tracer, line, axes[i]) for line in lines.reshape(-1, lines.shape[-1]).tolist()]
        cells, axes[i] = cells_of(results, (*cells.shape[:i], 1, *cells.shape[i + 1 :])), None
    if keepdims:
        return pack(tracer, cells, tuple(axes))
    return pack(tracer, cells.squeeze(tuple(chosen)), tuple(x for i, x in enumerate(axes) if i not in chosen))


def sum_line(tracer: Tracer, line: list[Expr], axis: TracedAxis | None) -> Expr:
    graph = tracer.graph
    if axis is not None and axis.over == ROW:
        return tracer.sums.sum(line[0], axis.masks[0])
    if axis is not None:
        line = [graph.where(mask, cell, 0) for mask, cell in zip(axis.masks_for(line), line, strict=True)]
        if axis.over == CLASS:
            return sum_over_classes(tracer.sums, line[0], axis.n_classes)
    return graph.number(reduce(Expr.__add__, line))


def length(tracer: Tracer, array: Array, i: int) -> Any:
    axis = array.axes[i]
    if axis is None:
        return array.cells.shape[i]
    if axis.over == ROW:
        return Scalar(tracer, tracer.sums.count(axis.masks[0]), True, INTEGER)
    count = sum_line(tracer, [tracer.graph.one] * array.cells.shape[i], axis)
    if axis.over == FEW_CELLS and count.varies:
        tracer.axes_of_lengths[count] = axis
    return int(count.detail) if count.op == "constant" else Scalar(tracer, count, True, INTEGER)


def extreme_line(op: str, tracer: Tracer, line: list[Expr], axis: TracedAxis | None) -> Expr:
    graph, worst = tracer.graph, -np.inf if op == "maximum" else np.inf
    if axis is not None and axis.over == ROW:
        return _extreme_of_rows(op, tracer, graph.number(line[0]), axis.masks[0])
    if axis is not None:
        zeros_are_harmless = op == "maximum" and all(cell.sign for cell in line)
        masks = axis.masks_for(line) if zeros_are_harmless else axis.masks
        line = [graph.where(mask, cell, worst) for mask, cell in zip(masks, line, strict=True)]
        if axis.over == CLASS:
            return graph.over_classes("class_" + op[:3], line[0], axis.n_classes)
    return reduce(partial(graph.apply, op), line)


def _extreme_of_rows(op: str, tracer: Tracer, value: Expr, mask: Expr) -> Expr:
    graph = tracer.graph
    levels = value.varies == ROW and tracer.table.is_whole(value) and tracer.table.distinct(value, MAX_LEVELS)
    tracer.raise_where([~graph.truth(tracer.sums.count(mask))], ValueError(f"the {op} of no rows"))
    if not levels:
        return tracer.sums.quantiles.extreme(op, value, mask)
    levels = levels if op == "maximum" else levels[::-1]
    result = graph.constant(levels[0])
    for level in levels[1:]:
        result = graph.where(tracer.sums.sum(graph.apply("equal", value, level), mask), level, result)
    return result


def _place_of_extreme(op: str, tracer: Tracer, line: list[Expr], axis: TracedAxis | None) -> Expr:
    graph = tracer.graph
    best = extreme_line(op, tracer, line, axis)
    wins = [graph.apply("equal", cell, best) | cell.is_nan() for cell in line]
    if is_of_rows(axis):
        return tracer.sums.folds.reduced("minimum", position_along(tracer, axis), axis.masks[0] & wins[0])
    if axis is not None and axis.over == CLASS:
        if axis.key[0] != "bins" and axis.masks != [graph.true]:
            raise NeedsUnrolling
        place = graph.leaf("labels", tuple(map(float, range(axis.n_classes))), CLASS)
        return graph.over_classes("class_min", graph.where(wins[0], place, np.inf), axis.n_classes)
    masks = [graph.true] * len(line) if axis is None else axis.masks
    places = places_among(masks)
    result = places[-1]
    for win, mask, place in list(zip(wins, masks, places, strict=True))[-2::-1]:
        result = graph.where(win & mask, place, result)
    return result


def places_among(masks: list[Expr]) -> list[Expr]:
    """Where each cell lies once the absent ones are gone."""
    places = [masks[0].graph.zero]
    for mask in masks[:-1]:
        places.append(places[-1] + mask)
    return places


def _product_of_rows(tracer: Tracer, value: Expr, mask: Expr) -> Expr:
    """From the sum of the logarithms, and the counts of zeros and of negative values."""
    graph, total = tracer.graph, partial(tracer.sums.sum, mask=mask)
    if value.is_bool:
        return graph.number(~graph.truth(total(~value)))
    is_zero = ~graph.truth(value)
    log_size = total(graph.where(is_zero, 0, graph.apply("log", abs(value))))
    size = graph.apply("exp", log_size)
    is_odd = graph.apply("fmod", total(graph.apply("less", value, 0)), 2)
    with_a_zero = log_size - log_size  # 0, or NaN if another value is NaN or infinite
    return graph.where(total(is_zero), with_a_zero, graph.where(is_odd, -size, size))


def _product_line(tracer: Tracer, line: list[Expr], axis: TracedAxis | None) -> Expr:
    if is_of_rows(axis) and not line[0].varies & ~PER_ROW:
        return _product_of_rows(tracer, line[0], axis.masks[0])
    if is_of_rows(axis):
        return tracer.sums.folds.reduced("multiply", line[0], axis.masks[0])
    if axis is not None and axis.over == CLASS:
        raise NeedsUnrolling
    cells = line if axis is None else map(tracer.graph.where, axis.masks, line, [1] * len(line))
    return reduce(Expr.__mul__, cells)


def _plain_reduction(line_rule: LineRule) -> Callable[..., Any]:
    return lambda tracer, a, axis=None, *, keepdims=False: reduce_lines(tracer, line_rule, a, axis, keepdims)


for _name, _op in {"max": "maximum", "min": "minimum"}.items():
    rule(_name, "a" + _name, dtype=same_type, is_method=True)(_plain_reduction(partial(extreme_line, _op)))
    rule("arg" + _name, dtype=index_type, is_method=True)(_plain_reduction(partial(_place_of_extreme, _op)))
rule("prod", dtype=sum_type, is_method=True)(_plain_reduction(_product_line))
rule("ptp")(lambda tracer, a, axis=None: tracer.call("max", a, axis) - tracer.call("min", a, axis))


@rule("sum", dtype=sum_type, is_method=True)
def total(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    a = a if dtype is None else tracer.call("astype", a, dtype)
    a = a if where is True else tracer.call("where", where, a, 0)
    return reduce_lines(tracer, sum_line, a, axis, keepdims)


def _size(tracer: Tracer, array: Array, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is not True:
        return total(tracer, elementwise(tracer, lambda flag, _: flag, where, array), axis, keepdims=keepdims)
    chosen = range(len(array.axes)) if axis is None else np.atleast_1d(axis)
    return reduce(lambda size, other: other * size, (length(tracer, array, i) for i in chosen))


@rule("mean", is_method=True)
def mean(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    array = as_array(tracer, a)
    if not array.axes:
        return a
    summed = total(tracer, array, axis, dtype, keepdims=keepdims, where=where)
    return summed / _size(tracer, array, axis, keepdims, where)


@rule("var", is_method=True)
def variance(
    tracer: Tracer, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    array = as_array(tracer, a)
    deviations = array - mean(tracer, array, axis, keepdims=axis is not None, where=where)
    size = _size(tracer, array, axis, keepdims, where)
    squares = total(tracer, deviations * deviations, axis, keepdims=keepdims, where=where)
    return squares / (tracer.call("maximum", size - ddof, 0) if ddof else size)


@rule("std", is_method=True)
def standard_deviation(tracer: Tracer, *args: Any, **options: Any) -> Any:
    return tracer.call("sqrt", variance(tracer, *args, **options))


def _skipping_nan(function: Callable[..., Any], tracer: Tracer, a: Any, *args: Any, **options: Any) -> Any:
    return function(tracer, a, *args, where=tracer.call("notna", a), **options)


for _name in ("sum", "mean", "var", "std"):
    rule("nan" + _name, dtype=RULES[_name].dtype)(partial(_skipping_nan, RULES[_name].apply))


def _without_nan(name: str, neutral: float, tracer: Tracer, a: Any, axis: Any = None) -> Any:
    is_there = tracer.call("notna", a)
    result = tracer.call(name, tracer.call("where", is_there, a, neutral), axis)
    return (
        result if name == "prod" else tracer.call("where", tracer.call("any", is_there, axis), result, np.nan)
    )


for _name, _neutral in {"max": -np.inf, "min": np.inf, "prod": 1.0}.items():
    rule("nan" + _name)(partial(_without_nan, _name, _neutral))


@rule("average")
def average(tracer: Tracer, a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(tracer, a, axis)
    a, weights = (as_array(tracer, x).astype(float) for x in (a, weights))
    if weights.ndim < a.ndim:
        weights = weights[(slice(None),) + (None,) * (a.ndim - 1 - axis % a.ndim)]
    weight = total(tracer, weights, axis if weights.ndim > 1 else None)
    for cell in as_array(tracer, weight).cells.flat:
        tracer.raise_where([~tracer.graph.truth(cell)], ZeroDivisionError("Weights sum to zero"))
    return total(tracer, a * weights, axis) / weight


@rule("count_nonzero", dtype=index_type)
def count_nonzero(tracer: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(tracer, elementwise(tracer, tracer.graph.truth, a), axis, keepdims=keepdims)


@rule("any", is_method=True)
def any_true(tracer: Tracer, a: Any, axis: Any = None) -> Any:
    return count_nonzero(tracer, a, axis) != 0


@rule("all", is_method=True)
def all_true(tracer: Tracer, a: Any, axis: Any = None) -> Any:
    return count_nonzero(tracer, tracer.call("logical_not", a), axis) == 0


rule("add.reduce", dtype=sum_type)(lambda tracer, a, axis=0: total(tracer, a, axis))
