"""Python's own numbers: `int`, `float`, `round` and the `math` module."""

import math
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, reachable
from treesmith.compiler.tracing.dtypes import native
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Scalar, expr_of, holds_traced

_ALWAYS_FINITE = {"sum", "constant", "centre", "add", "subtract", "multiply", "snap", "number", "where"}


def as_native(tracer: Tracer, value: Any) -> Any:
    return native(tracer, expr_of(tracer, value), getattr(value, "integer", None) is not None)


@rule("python.int")
def _python_int(tracer: Tracer, value: Any) -> Any:
    """Python's `int`, which has no upper limit, but no NaN or infinity either."""
    expr = tracer.graph.number(expr_of(tracer, value))
    if expr.varies != ROW and any(step.op not in _ALWAYS_FINITE for step in reachable([expr])):
        is_infinite = tracer.graph.apply("equal", abs(expr), np.inf)
        tracer.raise_where([is_infinite], OverflowError("cannot convert float infinity to integer"))
        tracer.raise_where([~expr.is_number()], ValueError("cannot convert float NaN to integer"))
    return as_native(tracer, tracer.call("astype", value, int))


@rule("python.round")
def _round(tracer: Tracer, number: Any, ndigits: int | None = None) -> Any:
    rounded = tracer.call("round", number, ndigits or 0)
    return _python_int(tracer, rounded) if ndigits is None else as_native(tracer, rounded)


@rule("python.bool", takes_containers=True)
def _bool(tracer: Tracer, value: Any) -> Any:
    return native(tracer, tracer.graph.truth(value.expr)) if type(value) is Scalar else bool(value)


def _math(name: str, tracer: Tracer, *values: Any) -> Any:
    graph, values = tracer.graph, tuple(x.astype(float) if type(x) is Scalar else x for x in values)
    first, error = expr_of(tracer, values[0]), ValueError("math domain error")
    if domain := _DOMAINS.get(name):
        tracer.raise_where([~graph.apply(domain, first, 0), first.is_number()], error)
    if name == "log" and len(values) == 2:
        log = np.log if holds_traced(values[1]) else math.log
        return as_native(tracer, tracer.call("log", values[0]) / log(values[1]))
    result = tracer.call(name, *values)
    if name in _MAY_FAIL:
        is_finite = [tracer.call("isfinite", x).expr for x in (result, values[0])]
        tracer.note_failure([~is_finite[0], is_finite[1]], f"`math` fails at `{name}` on some groups")
    return _python_int(tracer, result) if name in ("floor", "ceil", "trunc") else as_native(tracer, result)


_MAY_FAIL = ("exp", "expm1", "log1p", "power", "gammaln", "arcsin")
# How each function's argument must compare with 0.
_DOMAINS = {"log": "greater", "log2": "greater", "log10": "greater", "sqrt": "greater_equal"}
_RENAMED = {"pow": "power", "lgamma": "gammaln", "atan": "arctan", "asin": "arcsin"}
_SAME_NAME = "exp expm1 log1p sin cos tanh erf erfc floor ceil trunc fabs hypot isnan isinf isfinite"
for _name in (*_DOMAINS, *_RENAMED, *_SAME_NAME.split()):
    rule("math." + _name)(partial(_math, _RENAMED.get(_name, _name)))


rule("python.float")(lambda tracer, value: as_native(tracer, tracer.call("astype", value, float)))
