"""Medians, quantiles and percentiles."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import ROW, Expr, Untraceable
from treesmith.compiler.statistics.quantiles import Place
from treesmith.compiler.tracing.axes import TracedAxis, is_of_rows
from treesmith.compiler.tracing.rules.order import may_be_nan, sort
from treesmith.compiler.tracing.rules.reductions import reduce_lines
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, Scalar, as_array, cells_of, expr_of

# Hyndman and Fan's alpha and beta.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
LEAST_SHARE = 2.0**-50  # of a group's weight that counts as a row


class _Neighbours(NamedTuple):
    """Two indexes among sorted values, and how a quantile follows from the values there."""

    lower: Expr
    upper: Expr
    blend: Callable[[Expr, Expr], Expr] = lambda lower, _: lower


def _neighbours(count: Expr, q: Expr, method: str) -> _Neighbours:
    """NumPy's arithmetic, step for step, so that the same rows are picked."""
    graph, index = count.graph, (count - 1) * q
    if method == "median":
        return _Neighbours(graph.apply("floor", index), graph.apply("ceil", index), lambda a, b: (a + b) / 2)
    if method in _ROUNDINGS:
        index = graph.apply(_ROUNDINGS[method], index)
        return _Neighbours(index, index)
    if method == "inverted_cdf":
        index = graph.apply("maximum", graph.apply("ceil", count * q) - 1, 0)
        return _Neighbours(index, index)
    if method == "midpoint":
        index = (graph.apply("floor", index) + graph.apply("ceil", index)) * 0.5
    elif method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        index = count * q + (q * (1 - alpha - beta) + alpha) - 1
    elif method != "linear":
        raise Untraceable(f"it takes a quantile by the method {method!r}")
    floor = graph.apply("floor", index)
    fraction = index - floor

    def linear(a: Expr, b: Expr) -> Expr:
        is_nearer_a = graph.apply("less", fraction, 0.5)
        return graph.where(is_nearer_a, a + (b - a) * fraction, b - (b - a) * (1 - fraction))

    return _Neighbours(graph.apply("maximum", floor, 0), floor + 1, linear)


def _quantile_of_rows(tracer: Tracer, value: Expr, mask: Expr, q: Expr, method: str) -> Expr:
    graph, sums = tracer.graph, tracer.sums
    weight = sums.count(mask)
    # These two methods can be put so that they do not depend on the scale of the weights.
    scale_free = {
        "median": (Place(weight * 0.5), Place(weight * 0.5, is_strict=False)),
        "inverted_cdf": (Place(weight * q), Place(weight * q)),
    }
    if method in scale_free:
        return sums.quantiles.between(value, mask, *scale_free[method], _neighbours(weight, q, method).blend)
    # The others count rows. A weight of 1 is a row, unless the node has a lighter one: then that is.
    lightest = sums.folds.reduced("minimum", sums.folds.weight, graph.true)
    unit = graph.apply("minimum", graph.apply("maximum", lightest, weight * LEAST_SHARE), 1)
    count = graph.apply("rint", weight / unit)
    lower, upper, blend = _neighbours(count, q, method)
    first, second = (Place((index + 0.5) * (weight / count)) for index in (lower, upper))
    return sums.quantiles.between(value, mask, first, second, blend)


def _quantile_line(
    q: Expr, method: str, skips_gaps: bool, tracer: Tracer, line: list[Expr], axis: TracedAxis | None
) -> Expr:
    graph, line = tracer.graph, list(map(tracer.graph.number, line))
    values = Array(tracer, cells_of(line), (axis,))
    if skips_gaps:
        values = values[~np.isnan(values)]
    count = expr_of(tracer, values.size)
    if not skips_gaps and method != "median":
        tracer.raise_where([~graph.truth(count)], IndexError("a quantile of no values"))
    if not is_of_rows(rows := values.axes[0]):
        ordered, (*indexes, blend) = sort(tracer, values), _neighbours(count, q, method)
        result = blend(*(ordered[Scalar(tracer, graph.apply("minimum", i, count - 1))].expr for i in indexes))
        return graph.where(expr_of(tracer, np.isnan(values).any()) | ~graph.truth(count), np.nan, result)
    result = _quantile_of_rows(tracer, line[0], rows.masks[0], q, method)
    if skips_gaps or line[0].varies != ROW or not may_be_nan(tracer, line[0]):  # a pass carries NaN through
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
