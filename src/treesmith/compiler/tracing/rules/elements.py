"""Functions that work on each element by itself."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, IN_PASS, PER_ROW, ROW, Expr, ExprGraph, Untraceable
from treesmith.compiler.ir.operations import OPERATIONS
from treesmith.compiler.statistics.terms import factors_of
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.dtypes import (
    FLOAT,
    check_range,
    common_type,
    index_type,
    same_type,
    type_of,
    ufunc_type,
    with_type,
)
from treesmith.compiler.tracing.proxies import unwrap
from treesmith.compiler.tracing.rules.text import compare_text
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, as_array
from treesmith.data.named_columns import MISSING_TEXT, TEXT

MAX_GUARD = 1e-8  # a floor no larger than this is there only to keep a logarithm or a divisor off 0


def _flags_only(op: str) -> Callable[..., Expr]:
    def apply(g: ExprGraph, *args: Expr) -> Expr:
        if not all(arg.is_bool for arg in args):
            raise Untraceable("it works on the bits of whole numbers")
        return g.apply(op, *args)

    return apply


def _or_on_flags(op: str, logical: str) -> Callable[..., Expr]:
    """The operation on numbers, or the logical one on two booleans."""
    return lambda g, a, b: g.apply(logical if a.is_bool and b.is_bool else op, a, b)


def _remainder(g: ExprGraph, a: Expr, b: Expr) -> Expr:
    rest = g.apply("fmod", a, b)
    return g.where(g.apply("less", rest * b, 0), rest + b, rest)


def _floor_divide(g: ExprGraph, a: Expr, b: Expr) -> Expr:
    return g.where(b, g.apply("rint", (a - _remainder(g, a, b)) / b), a / b)


def _x_log_y(g: ExprGraph, x: Expr, y: Expr) -> Expr:
    return g.where(x, x * g.apply("log", y), 0)


def _scipy_x_log_y(g: ExprGraph, x: Expr, y: Expr) -> Expr:
    """Where x is 0 this is 0, unless y is NaN, as `count / (rate * exposure)` is at a rate of 0."""
    if x is y or y.varies & CLASS or (parts := factors_of(y)) is None:
        return _x_log_y(g, x, y)
    row, statistic = parts
    at_zero = g.where(row, g.where(statistic.is_nan(), statistic, 0), statistic * 0)
    return g.where(x, x * g.apply("log", y), at_zero)


def _log_add_exp(g: ExprGraph, a: Expr, b: Expr) -> Expr:
    return g.apply("maximum", a, b) + g.apply("log1p", g.apply("exp", -abs(a - b)))


# Each takes the graph, and one cell of each operand.
CELL_RULES: dict[str, Callable[..., Expr]] = {
    **{op: lambda g, *args, op=op: g.apply(op, *args) for op in OPERATIONS if op not in ("max", "min")},
    "add": _or_on_flags("add", "logical_or"),
    "multiply": _or_on_flags("multiply", "logical_and"),
    "maximum": _or_on_flags("maximum", "logical_or"),
    "minimum": _or_on_flags("minimum", "logical_and"),
    "bitwise_and": _flags_only("logical_and"),
    "bitwise_or": _flags_only("logical_or"),
    "bitwise_xor": _flags_only("logical_xor"),
    "invert": _flags_only("logical_not"),
    "positive": lambda g, a: a,
    "fabs": lambda g, a: abs(a),
    "square": lambda g, a: a * a,
    "reciprocal": lambda g, a: 1 / a,
    "float_power": lambda g, a, b: g.apply("power", a, b),
    "exp2": lambda g, a: g.apply("power", 2, a),
    "hypot": lambda g, a, b: g.apply("sqrt", a * a + b * b),
    "sign": lambda g, a: g.where(g.apply("greater", a, 0), 1, g.where(g.apply("less", a, 0), -1, a)),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "fmax": lambda g, a, b: g.where(a.is_nan(), b, g.apply("max", a, b)),
    "fmin": lambda g, a, b: g.where(a.is_nan(), b, g.apply("min", a, b)),
    "isnan": lambda g, a: a.is_nan(),
    "isfinite": lambda g, a: g.apply("less", abs(a), np.inf),
    "isinf": lambda g, a: g.apply("equal", abs(a), np.inf),
    "expit": lambda g, a: 1 / (1 + g.apply("exp", -a)),
    "logit": lambda g, a: g.apply("log", a / (1 - a)),
    "ndtr": lambda g, a: 0.5 * g.apply("erfc", a * -math.sqrt(0.5)),
    "betaln": lambda g, a, b: g.apply("gammaln", a) + g.apply("gammaln", b) - g.apply("gammaln", a + b),
    "xlogy": _scipy_x_log_y,
    "xlog1py": lambda g, x, y: g.where(x, x * g.apply("log1p", y), 0),
    "entr": lambda g, p: -_x_log_y(g, p, p),
    "kl_div": lambda g, p, q: _x_log_y(g, p, p / q) - p + q,
    "log_expit": lambda g, a: -_log_add_exp(g, g.zero, -a),
    "logaddexp": _log_add_exp,
    "rel_entr": lambda g, p, q: _x_log_y(g, p, p / q),
}


def _require_no_negative(tracer: Tracer, exponents: Any) -> None:
    """NumPy refuses to raise an integer to a negative integer."""
    for cell in as_array(tracer, exponents).cells.flat:
        if not (cell.sign or (cell.varies == ROW and tracer.table.is_never_negative(cell))):
            raise Untraceable("it may raise an integer to a negative power")


_INTEGER_RULES: dict[str, Callable[..., Expr]] = {
    **CELL_RULES,
    "floor_divide": lambda g, a, b: g.where(b, _floor_divide(g, a, b), 0),
    "remainder": lambda g, a, b: g.where(b, _remainder(g, a, b), 0),
    "fmod": lambda g, a, b: g.where(b, g.apply("fmod", a, b), 0),
    "reciprocal": lambda g, a: g.apply("trunc", 1 / a),
    "invert": lambda g, a: -1 - a,
}


def _guarded_maximum(tracer: Tracer, g: ExprGraph, a: Expr, floor: Expr) -> Expr:
    """A tiny floor, as in `maximum(rate * exposure, 1e-12)`, lifts all of a group's rows or none of them."""
    is_guard = floor.op == "constant" and 0 <= floor.detail <= MAX_GUARD
    parts = factors_of(a) if is_guard and a.varies & ROW and a.varies != ROW else None
    least, greatest = tracer.table.limits(parts[0]) if parts else (0, 0)
    if parts is None or not 0 < least <= greatest < np.inf:
        return g.apply("maximum", a, floor)
    lifts_all = g.apply("less_equal", parts[1] * greatest, floor)
    lifts_some = ~lifts_all & g.apply("less", parts[1] * least, floor)
    tracer.note_no_formula(
        lifts_all, lifts_some, "its `maximum` or `clip` changes only some of a group's rows"
    )
    return g.where(lifts_all, floor, a)


def _apply(
    name: str, tracer: Tracer, *operands: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if dtype is not None:
        operands = tuple(as_type(tracer, operand, dtype) for operand in operands)
    kinds = list(map(type_of, operands))
    if any(kind is TEXT for kind in kinds):
        return compare_text(name, tracer, *operands)
    kind = ufunc_type(name, *kinds)
    if kind.kind == "f" and kind != FLOAT:
        raise Untraceable(f"it computes in {kind}")
    if name == "power" and kind.kind == "i":
        _require_no_negative(tracer, operands[1])
    cell_rule = (_INTEGER_RULES if kind.kind in "iu" else CELL_RULES)[name]
    if name == "maximum" and kind == FLOAT:
        cell_rule = partial(_guarded_maximum, tracer)
    result = with_type(elementwise(tracer, partial(cell_rule, tracer.graph), *operands), kind)
    check_range(tracer, result, may_be_huge=name in ("multiply", "square", "power"))
    out = out[0] if isinstance(out, tuple) else out
    if where is not True:
        result = choose(tracer, where, result, out)
    if out is None:
        return result
    if type(out) is not Array or not np.can_cast(kind, type_of(out), "same_kind"):
        raise Untraceable("it writes a result into an array that cannot hold it")
    out[...] = result
    return out


for _name in CELL_RULES:
    rule(_name)(partial(_apply, _name))


@rule("where")
def choose(tracer: Tracer, condition: Any, *choices: Any) -> Any:
    if not choices:
        return tracer.call("nonzero", condition)
    result = elementwise(tracer, tracer.graph.where, condition, *choices)
    return check_range(tracer, with_type(result, common_type(*choices)))


@rule("spread", dtype=same_type)
def spread(tracer: Tracer, a: Any, like: Any) -> Any:
    """`a`, broadcast against another array."""
    return elementwise(tracer, lambda cell, _: cell, a, like)


@rule("notna")
def is_present(tracer: Tracer, a: Any) -> Any:
    """Where values are not missing. For a row's value beside a statistic, only the row's part is tested."""
    graph, is_text = tracer.graph, type_of(a) is TEXT

    def test(cell: Expr) -> Expr:
        if cell.is_bool or cell.op in ("sum", "position"):
            return graph.true
        if cell.varies == ROW:
            least, _ = tracer.table.limits(cell)
            if least > MISSING_TEXT if is_text else least == least:
                return graph.true
        elif cell.varies & PER_ROW and not cell.varies & IN_PASS:
            if cell.op == "where":
                return graph.where(cell.args[0], *map(test, cell.args[1:]))
            parts = (test(arg) for arg in cell.args if arg.varies & PER_ROW)
            return reduce(Expr.__and__, parts, graph.true)
        return graph.apply("not_equal", cell, MISSING_TEXT) if is_text else ~cell.is_nan()

    return elementwise(tracer, cache(test), a)


@rule("select")
def select(tracer: Tracer, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = choose(tracer, condition, choice, default)
    return default


@rule("clip", is_method=True)
def clip(
    tracer: Tracer, a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None
) -> Any:
    for name, limit in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if limit is None else tracer.call(name, a, limit)
    return a


@rule("round", "around", dtype=same_type, is_method=True)
def round_to(tracer: Tracer, a: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return tracer.call("rint", a * scale) / scale if decimals >= 0 else tracer.call("rint", a / scale) * scale


@rule("isclose")
def is_close(tracer: Tracer, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    is_near = abs(tracer.call("subtract", a, b)) <= atol + rtol * tracer.call("absolute", b)
    return (is_near & tracer.call("isfinite", b)) | (a == b)


@rule("allclose")
def all_close(tracer: Tracer, *args: Any, **options: Any) -> Any:
    return tracer.call("all", is_close(tracer, *args, **options))


@rule("nan_to_num")
def nan_to_num(
    tracer: Tracer, x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy:
        raise Untraceable("the argument `copy=False` is not compiled")
    largest = np.finfo(np.float64).max
    tests = [tracer.call("isnan", x), x == np.inf, x == -np.inf]
    values = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return select(tracer, tests, values, x)


@rule("isin")
def is_in(tracer: Tracer, element: Any, test_elements: Any) -> Any:
    tested = list(test_elements) if isinstance(test_elements, set | frozenset) else test_elements
    return tracer.call("any", as_array(tracer, element)[..., None] == np.ravel(tested), axis=-1)


@rule("digitize", dtype=index_type)
def digitize(tracer: Tracer, x: Any, bins: Any, right: bool = False) -> Any:
    if list(bins) != sorted(bins):
        raise Untraceable("its bins descend")
    is_below = partial(tracer.call, "less_equal" if right else "less", x)
    return sum(~is_below(edge) for edge in bins)  # NaN is below no edge, so it falls in the last bin


@rule("astype", is_method=True)
def as_type(tracer: Tracer, a: Any, dtype: Any, copy: bool = True) -> Any:
    kind, graph, table = np.dtype(unwrap(dtype)), tracer.graph, tracer.table

    if type_of(a) is TEXT:
        if kind.kind not in "OU":
            raise Untraceable("it turns text or dates into numbers")
        return with_type(elementwise(tracer, lambda cell: cell, a), TEXT)

    def convert(cell: Expr) -> Expr:
        if kind.kind == "b":
            return graph.truth(cell)
        if kind == np.float64 or (cell.is_bool and kind.kind in "iuf"):
            return graph.number(cell)
        if kind.kind not in "iu":
            raise Untraceable(f"it computes in {kind}")
        if cell.op == "labels" and all(label.is_integer() for label in cell.detail):
            return cell
        return cell if cell.varies == ROW and table.is_whole(cell) else graph.apply("trunc", cell)

    return check_range(tracer, with_type(elementwise(tracer, convert, a), kind))


for _kind in (np.float64, np.float32, np.int64, np.int32, np.bool_):
    rule(_kind.__name__)(partial(as_type, dtype=_kind))
