"""What pandas computes of a column's values. The STATISTICS take those that are not missing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, Untraceable
from treesmith.compiler.tracing.axes import is_of_rows
from treesmith.compiler.tracing.branches import explore, resolve
from treesmith.compiler.tracing.rules.order import sorted_axis
from treesmith.compiler.tracing.values import Array, cells_of


def known(values: Array) -> Array:
    """Without the missing values."""
    is_there = values.tracer.call("notna", values)
    if all(cell is values.tracer.graph.true for cell in is_there.cells):
        return values
    return values[is_there]


def count(values: Array) -> Any:
    return values.tracer.call("sum", values.tracer.call("ones_like", values, np.int64))


def _numpy(name: str) -> Callable[..., Any]:
    return lambda values: values.tracer.call(name, values)


def _or_nan(values: Array, name: str, *args: Any, **options: Any) -> Any:
    """A statistic of which NumPy raises an error for no values."""
    tracer = values.tracer

    def compute() -> Any:
        return tracer.call(name, values, *args, **options) if count(values) > 0 else np.float64(np.nan)

    return resolve(tracer, explore(tracer, compute))


def _variance(values: Array, ddof: int = 1) -> Any:
    return values.var(ddof=ddof)


def _standard_deviation(values: Array, ddof: int = 1) -> Any:
    return values.std(ddof=ddof)


def _standard_error(values: Array, ddof: int = 1) -> Any:
    return values.std(ddof=ddof) / count(values) ** 0.5


def _quantile(values: Array, q: Any = 0.5, interpolation: str = "linear") -> Any:
    return _or_nan(values, "quantile", q, method=interpolation)


def _moment_ratio(values: Array, power: int) -> Any:
    deviations = values - values.mean()
    variance = values.var()
    return values.tracer.call(
        "where", variance == 0, np.nan, (deviations**power).mean() / variance ** (power / 2)
    )


def _skew(values: Array) -> Any:
    n, where = count(values) * 1.0, partial(values.tracer.call, "where")
    skew = _moment_ratio(values, 3) * (n * (n - 1)) ** 0.5 / (n - 2)
    return where(n < 3, np.nan, where(values.var() == 0, 0.0, skew))


def _kurtosis(values: Array) -> Any:
    n, where = count(values) * 1.0, partial(values.tracer.call, "where")
    excess = ((n + 1) * _moment_ratio(values, 4) - 3 * (n - 1)) * (n - 1) / ((n - 2) * (n - 3))
    return where(n < 4, np.nan, where(values.var() == 0, 0.0, excess))


STATISTICS: dict[str, Callable[..., Any]] = {
    **{name: _numpy(name) for name in ("sum", "mean", "prod", "any", "all")},
    "count": count,
    "var": _variance,
    "std": _standard_deviation,
    "sem": _standard_error,
    "skew": _skew,
    "kurt": _kurtosis,
    "kurtosis": _kurtosis,
    "min": lambda values: _or_nan(values, "min"),
    "max": lambda values: _or_nan(values, "max"),
    "median": lambda values: _or_nan(values, "median"),
    "quantile": _quantile,
    "nunique": lambda values: values.tracer.call("python.len", values.tracer.call("unique", values)),
}


def repeats_of(columns: list[Array], keep: str) -> Array:
    """Flags each row that equals an earlier one in all the columns; or a later one, to keep the last."""
    tracer, axis = columns[0].tracer, columns[0].axes[0]
    graph, cells = tracer.graph, [tracer.graph.number(column.cells[0]) for column in columns]
    are_complete = all(cell.varies == ROW and tracer.table.is_finite(cell) for cell in cells)
    if not is_of_rows(axis) or not are_complete or keep not in ("first", "last"):
        raise Untraceable("this search for duplicates is not compiled")
    order = sorted_axis(tracer, axis, cells).order
    order = order if keep == "first" else order.reversed()
    is_repeat = graph.true
    for cell in cells:
        is_repeat &= graph.apply(
            "equal", cell, tracer.sums.folds.latest(cell, axis.masks[0], order).carried()
        )
    return Array(tracer, cells_of([is_repeat]), (axis,))


def ranks_of(values: Array, method: str) -> Any:
    call = values.tracer.call
    if known(values) is not values or method == "dense":
        raise Untraceable("this use of `rank` is not compiled")
    if method == "first":
        return call("argsort", call("argsort", values, kind="stable")) + 1.0
    below, up_to = (call("searchsorted", call("sort", values), values, side) for side in ("left", "right"))
    return {"min": below + 1.0, "max": up_to * 1.0, "average": (below + up_to + 1) / 2}[method]
