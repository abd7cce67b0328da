"""One table of rules for each operation: how NumPy computes it, how it prints, compiles and rounds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

EPSILON = float(np.finfo(np.float64).eps)


class Operation(NamedTuple):
    """A scalar operation. The rules below write g for the graph, r for the result, and da for a's error."""

    evaluate: Callable
    text: str  # a format for its arguments
    emit: Callable  # (emitter, *arguments) -> an LLVM vector
    # (graph, result, *arguments, *their errors) -> how far those errors move the result. None: not at all.
    error: Callable | None = None
    # The arguments in which the last bit can change the result a lot: a test, a divisor, a root near zero.
    delicate: tuple[int, ...] = ()


def _arithmetic(instruction: str) -> Callable:
    return lambda emitter, *arguments: getattr(emitter.builder, instruction)(*arguments)


def _intrinsic(name: str) -> Callable:
    return lambda emitter, *arguments: emitter.intrinsic(name, *arguments)


def _c_function(name: str) -> Callable:
    return lambda emitter, *arguments: emitter.c_function(name, *arguments)


def _comparison(evaluate: Callable, symbol: str) -> Operation:
    return Operation(evaluate, f"({{}} {symbol} {{}})", lambda e, a, b: e.compare(symbol, a, b), None, (0, 1))


def _stepped(evaluate: Callable, name: str) -> Operation:
    return Operation(evaluate, name + "({})", _intrinsic(name), None, (0,))


def _smooth(evaluate: Callable, name: str, slope: Callable, *, delicate: bool = False) -> Operation:
    """A function of the C library, given a bound on its slope as a function of (result, argument)."""
    places = (0,) if delicate else ()
    return Operation(evaluate, name + "({})", _c_function(name), lambda g, r, a, da: slope(r, a) * da, places)


def _logarithm(evaluate: Callable, name: str, emit: Callable) -> Operation:
    return Operation(evaluate, name + "({})", emit, lambda g, r, a, da: 1.5 * da / abs(a), (0,))


def _special(name: str) -> Operation:
    """A function of `scipy.special`. Its error is how far it moves when each argument moves by its own."""
    function = getattr(special, name)
    n = function.nin

    def error(g: Any, r: Any, *parts: Any) -> Any:  # the arguments, and then their errors
        moved = [[*parts[:i], parts[i] + parts[n + i], *parts[i + 1 : n]] for i in range(n)]
        return sum(
            (abs(g.apply(name, *args) - r) for i, args in enumerate(moved) if parts[n + i] is not g.zero),
            64 * EPSILON * abs(r),
        )

    text = f"{name}({', '.join(['{}'] * n)})"
    return Operation(function, text, lambda e, *arguments: e.special_function(name, *arguments), error)


def _extreme(evaluate: Callable, name: str, symbol: str, *, keeps_nan: bool) -> Operation:
    test = "greater" if symbol == ">" else "less"
    return Operation(
        evaluate,
        name + "({}, {})",
        lambda e, a, b: e.extreme(symbol, a, b, keeps_nan),
        lambda g, r, a, b, da, db: g.where(g.apply(test, b, a), db, da),
    )


_SPECIAL_FUNCTIONS = (
    "stdtr stdtrit chdtr chdtrc chdtri fdtr fdtrc ndtri log_ndtr erfinv kolmogorov betainc betaincinv "
    "gammainc gammaincc gammaincinv gamma psi beta binom"
)

OPERATIONS = {
    **{name: _special(name) for name in _SPECIAL_FUNCTIONS.split()},
    "add": Operation(np.add, "({} + {})", _arithmetic("fadd"), lambda g, r, a, b, da, db: da + db),
    "subtract": Operation(np.subtract, "({} - {})", _arithmetic("fsub"), lambda g, r, a, b, da, db: da + db),
    "multiply": Operation(
        np.multiply,
        "({} * {})",
        _arithmetic("fmul"),
        lambda g, r, a, b, da, db: g.scale_error(da, abs(b) + db) + g.scale_error(db, abs(a)),
    ),
    "divide": Operation(
        np.divide,
        "({} / {})",
        _arithmetic("fdiv"),
        lambda g, r, a, b, da, db: g.scale_error(da + g.scale_error(db, abs(r)), 1 / abs(b)),
        (1,),
    ),
    "power": Operation(
        np.power,
        "({} ** {})",
        _c_function("pow"),
        lambda g, r, a, b, da, db: g.where(
            a, abs(r) * (abs(b / a) * da + abs(g.apply("log", abs(a))) * db), 0
        ),
        (0,),
    ),
    "fmod": Operation(np.fmod, "fmod({}, {})", _c_function("fmod"), lambda g, r, a, b, da, db: da, (0, 1)),
    "negative": Operation(np.negative, "-{}", _arithmetic("fneg"), lambda g, r, a, da: da),
    "absolute": Operation(np.absolute, "abs({})", _intrinsic("fabs"), lambda g, r, a, da: da),
    "sqrt": Operation(
        np.sqrt, "sqrt({})", _intrinsic("sqrt"), lambda g, r, a, da: g.where(r, da / r, 0), (0,)
    ),
    "log": _logarithm(np.log, "log", lambda e, a: e.logarithm(a, np.log(2), 1.0)),
    "log2": _logarithm(np.log2, "log2", lambda e, a: e.logarithm(a, 1.0, 1 / np.log(2))),
    "log10": _logarithm(np.log10, "log10", _c_function("log10")),
    "log1p": _smooth(np.log1p, "log1p", lambda r, a: 1 / abs(1 + a), delicate=True),
    "exp": _smooth(np.exp, "exp", lambda r, a: r),
    "expm1": _smooth(np.expm1, "expm1", lambda r, a: 1 + r),
    "sin": _smooth(np.sin, "sin", lambda r, a: 1),
    "cos": _smooth(np.cos, "cos", lambda r, a: 1),
    "tanh": _smooth(np.tanh, "tanh", lambda r, a: 1),
    "arctan": _smooth(np.arctan, "atan", lambda r, a: 1),
    "arcsin": _smooth(np.arcsin, "asin", lambda r, a: 1 / (1 - a * a + 1e-8), delicate=True),
    "erf": _smooth(special.erf, "erf", lambda r, a: 2),
    "erfc": _smooth(special.erfc, "erfc", lambda r, a: 2 * r * (1 + abs(a))),
    "gammaln": _smooth(special.gammaln, "lgamma", lambda r, a: (2 + 2 * abs(r)) / abs(a) + 2, delicate=True),
    "floor": _stepped(np.floor, "floor"),
    "ceil": _stepped(np.ceil, "ceil"),
    "trunc": _stepped(np.trunc, "trunc"),
    "rint": _stepped(np.rint, "rint"),
    "maximum": _extreme(np.maximum, "maximum", ">", keeps_nan=True),
    "minimum": _extreme(np.minimum, "minimum", "<", keeps_nan=True),
    "max": _extreme(lambda a, b: np.where(b > a, b, a), "max", ">", keeps_nan=False),
    "min": _extreme(lambda a, b: np.where(b < a, b, a), "min", "<", keeps_nan=False),
    "less": _comparison(np.less, "<"),
    "less_equal": _comparison(np.less_equal, "<="),
    "greater": _comparison(np.greater, ">"),
    "greater_equal": _comparison(np.greater_equal, ">="),
    "equal": _comparison(np.equal, "=="),
    "not_equal": _comparison(np.not_equal, "!="),
    "logical_and": Operation(np.logical_and, "({} and {})", _arithmetic("and_")),
    "logical_or": Operation(np.logical_or, "({} or {})", _arithmetic("or_")),
    "logical_xor": Operation(np.logical_xor, "({} != {})", _arithmetic("xor")),
    "logical_not": Operation(np.logical_not, "(not {})", _arithmetic("not_")),
    "number": Operation(lambda a: np.asarray(a, dtype=np.float64), "{}", lambda e, a: e.number(a)),
    "where": Operation(
        np.where,
        "({1} if {0} else {2})",
        _arithmetic("select"),
        lambda g, r, c, a, b, dc, da, db: g.where(c, da, db),
    ),
    # Marks a value whose terms cancel, so that a result within their rounding must be read as 0.
    "snap": Operation(lambda a: a, "{}", lambda e, a: a, lambda g, r, a, da: da),
}

COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
LOGICAL = frozenset({"logical_and", "logical_or", "logical_xor", "logical_not"})
COMMUTATIVE = frozenset({"add", "multiply", "equal", "not_equal"}) | LOGICAL
EXACT = frozenset({"negative", "absolute", "maximum", "minimum", "max", "min", "where", "snap", "fmod"})

# A reduction over the classes: the operation that it repeats, and its starting value.
OVER_CLASSES = {
    "class_sum": ("add", 0.0),
    "class_max": ("maximum", -np.inf),
    "class_min": ("minimum", np.inf),
}

# The results of a pass over a group's rows. For each row: a state before it, and a value kept for other
# passes. For the group: a state after the last row, and a value chosen by its rank.
ROW_FOLDS = frozenset({"carried", "kept"})
FOLDS = ROW_FOLDS | {"final", "ranked"}
