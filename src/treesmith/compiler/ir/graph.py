"""Expressions as a graph in which equal subexpressions are one object.

One graph holds values per row, per class and per group of rows; `Expr.varies` tells them apart.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter, or_
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from treesmith.compiler.ir.operations import (
    COMMUTATIVE,
    COMPARISONS,
    FOLDS,
    LOGICAL,
    OPERATIONS,
    OVER_CLASSES,
    ROW_FOLDS,
)

# What a value depends on: the row's data, the row's side, the class, the node's sums, the cut's sums.
ROW, SIDE, CLASS, NODE_SUMS, CUT_SUMS = 1, 2, 4, 8, 16
# A row's value that is known only in a pass over its group; and one that reads a fold's state in that pass.
IN_PASS, STATE = 32, 64
OTHER_ROW = 128  # in a sum over pairs of rows, it depends on the row that is not being summed over
PER_ROW = ROW | SIDE
ANY_SIGN, NOT_NEGATIVE, POSITIVE = 0, 1, 2  # what is known of a value's sign

# The work that all of one metric's traces may do: about a second's. It is counted and not timed, so that a
# busy machine compiles the same metrics. A step is about a microsecond.
MAX_STEPS = 1_000_000


class Untraceable(BaseException):
    """The metric is not a formula over sums. Not an `Exception`, which the user's code might swallow."""


class NeedsUnrolling(Untraceable):
    """The metric treats its classes in a way that needs a column for each, so it is traced again that way."""


class PairsRows(Untraceable):
    """The metric combines two axes of rows in a way that sorting them does not untangle."""

    def __init__(self) -> None:
        super().__init__("it pairs every row with every other")


class FoldDetail(NamedTuple):
    """The detail of one of the FOLDS, which `statistics.folds` describes."""

    # For "carried" and "final", which of the fold's states it gives. For "kept", the input in which the value
    # is stored, or 0. For "ranked", 1 if its place is strict.
    state: int = 0
    is_exact: bool = False  # it picks or counts, and so does not round
    repeats_rows: bool = False  # a row of weight 2 must be passed twice
    n_extra_rows: int = 0  # that it visits before the group's own
    # What the fold stands for, if the search has a quicker way to find that. In a `FormulaShape`, its place.
    meaning: Any = None


def _operator(op: str, is_reflected: bool = False) -> Callable[..., "Expr"]:
    if is_reflected:
        return lambda self, other: self.graph.apply(op, other, self)
    return lambda self, *other: self.graph.apply(op, self, *other)


@dataclass(slots=True, eq=False, repr=False)
class Expr:
    """A leaf, which `detail` identifies, or an operation on `args`."""

    graph: "ExprGraph"
    index: int  # its arguments have lower ones
    op: str
    args: tuple["Expr", ...]
    detail: Any  # a constant's value, a sum's side and column, and so on, according to `op`
    varies: int
    is_bool: bool
    sign: int

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", is_reflected=True)
    __neg__, __abs__ = _operator("negative"), _operator("absolute")
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")

    def is_nan(self) -> "Expr":
        return self.graph.apply("not_equal", self, self)

    def is_number(self) -> "Expr":
        return self.graph.apply("equal", self, self)


def is_mixed(expr: Expr) -> bool:
    """Whether a value differs from row to row, but is no fixed column: `y - mean`, for one."""
    return bool(expr.varies & PER_ROW) and expr.varies != ROW


class ExprGraph:
    """Makes expressions, and simplifies them only in ways that change no result."""

    def __init__(self) -> None:
        self.exprs: dict[tuple, Expr] = {}
        self._applied: dict[tuple, Expr] = {}
        self.steps_left: float = np.inf
        self.zero, self.one = self.constant(0), self.constant(1)
        self.false, self.true = self.constant(False), self.constant(True)

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise Untraceable("there are too many ways through its loops and `if` statements")

    def leaf(self, op: str, detail: Any, varies: int, sign: int = ANY_SIGN, is_bool: bool = False) -> Expr:
        key = (op, detail, is_bool)
        if key not in self.exprs:
            self.exprs[key] = Expr(self, len(self.exprs), op, (), detail, varies, is_bool, sign)
        return self.exprs[key]

    def constant(self, value: SupportsFloat) -> Expr:
        is_bool = type(value) in (bool, np.bool_)
        number = float(value) if value == value else np.nan  # one NaN object, so that it is found again
        sign = POSITIVE if number > 0 else NOT_NEGATIVE if number == 0 else ANY_SIGN
        return self.leaf("constant", number, 0, sign, is_bool)

    def apply(self, op: str, *args: Any) -> Expr:
        """One of the OPERATIONS. Its first and last arguments may be plain numbers."""
        if type(args[0]) is not Expr or type(args[-1]) is not Expr:
            args = tuple(arg if type(arg) is Expr else self.constant(arg) for arg in args)
        self.steps_left -= 1
        expr = self._applied.get((op, args))
        if expr is None:
            self.spend(4)
            typed = self._typed(op, args)
            expr = self._applied[op, args] = self._simplified(op, typed) or self._make(op, typed)
        return expr

    def where(self, condition: Expr, if_true: Expr | float, if_false: Expr | float) -> Expr:
        if_true = if_true if isinstance(if_true, Expr) else self.constant(if_true)
        return self.apply("where", condition, if_true, if_false)

    def number(self, expr: Expr) -> Expr:
        return self.apply("number", expr) if expr.is_bool else expr

    def truth(self, expr: Expr) -> Expr:
        return expr if expr.is_bool else self.apply("not_equal", expr, self.zero)

    def scale_error(self, error: Expr, factor: Expr) -> Expr:
        """A product in which no error stays no error, even beside an infinite factor."""
        return error if error is self.zero else error * factor

    def over_classes(self, op: str, term: Expr, n_classes: int) -> Expr:
        key = (op, term, n_classes)
        if key not in self.exprs:
            varies, sign = term.varies & ~CLASS | NODE_SUMS, min(term.sign, NOT_NEGATIVE)
            self.exprs[key] = Expr(self, len(self.exprs), op, (term,), n_classes, varies, False, sign)
        return self.exprs[key]

    def fold(self, op: str, args: tuple[Expr, ...], detail: FoldDetail) -> Expr:
        key = (op, args, detail)
        if key not in self.exprs:
            varies = reduce(or_, (arg.varies for arg in args))
            if varies & CLASS:
                raise NeedsUnrolling
            if varies & OTHER_ROW:
                raise PairsRows
            varies = NODE_SUMS | (CUT_SUMS if varies & (SIDE | CUT_SUMS) else 0)
            varies |= ROW | IN_PASS if op in ROW_FOLDS else 0
            self.exprs[key] = Expr(self, len(self.exprs), op, args, detail, varies, False, ANY_SIGN)
        return self.exprs[key]

    def rebuild(self, expr: Expr, args: list[Expr]) -> Expr:
        """The same operation as `expr`, on other arguments."""
        if expr.op in OVER_CLASSES:
            return self.over_classes(expr.op, args[0], expr.detail)
        if expr.op in FOLDS and args:
            return self.fold(expr.op, tuple(args), expr.detail)
        return self.apply(expr.op, *args) if args else expr

    def substitute(self, roots: list[Expr], replacements: dict[Expr, Expr], within: int = -1) -> list[Expr]:
        """Replace expressions, looking only inside those that vary in one of the ways `within`."""
        if not replacements:
            return roots
        new = dict(replacements)
        for expr in reachable(roots, lambda expr: expr.varies & within and expr not in replacements):
            if not new.keys().isdisjoint(expr.args):
                new[expr] = self.rebuild(expr, [new.get(arg, arg) for arg in expr.args])
        return [new.get(root, root) for root in roots]

    def _typed(self, op: str, args: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The arguments as flags or as numbers, whichever the operation takes."""
        if op == "where":
            condition, a, b = args
            choices = (a, b) if a.is_bool and b.is_bool else (self.number(a), self.number(b))
            return (self.truth(condition), *choices)
        if op in LOGICAL:
            args = tuple(map(self.truth, args))
        elif op != "number" and (args[0].is_bool or args[-1].is_bool or args[len(args) // 2].is_bool):
            args = tuple(map(self.number, args))
        return args[::-1] if op in COMMUTATIVE and _rank(args[0]) > _rank(args[-1]) else args

    def _make(self, op: str, args: tuple[Expr, ...]) -> Expr:
        key = (op, args)
        if key not in self.exprs:
            # There are at most three arguments, so the first, the last and the middle one are all of them.
            varies = args[0].varies | args[-1].varies | args[len(args) // 2].varies
            is_bool = op in COMPARISONS or op in LOGICAL or (op == "where" and args[1].is_bool)
            sign = NOT_NEGATIVE if is_bool else _sign(op, args)
            self.exprs[key] = Expr(self, len(self.exprs), op, args, None, varies, is_bool, sign)
        return self.exprs[key]

    def _simplified(self, op: str, args: tuple[Expr, ...]) -> Expr | None:
        a, b = args[0], args[-1]
        if op == "where":
            return self._simplified_choice(*args)
        if a.op == b.op == args[len(args) // 2].op == "constant":
            with np.errstate(all="ignore"):
                return self.constant(np.asarray(OPERATIONS[op].evaluate(*[x.detail for x in args]))[()])
        if op in LOGICAL:
            return self._simplified_logic(op, a, b)
        if op in COMPARISONS:
            return self._simplified_comparison(op, a, b)
        if op == "number":
            return None if a.is_bool else a
        if (b is self.zero and op in ("add", "subtract")) or (b is self.one and op in ("multiply", "divide")):
            return a
        if op == "divide" and a is b and a.op == "sum" and a.sign == POSITIVE:
            return self.one
        if op == "multiply" and a.op == b.op == "number":
            return self.number(a.args[0] & b.args[0])
        if op == "subtract" and a is self.one and b.op == "number":
            return self.number(~b.args[0])
        if op == "absolute" and a.sign:
            return a
        return self._simplified_power(a, b.detail) if op == "power" and b.op == "constant" else None

    def _simplified_choice(self, condition: Expr, a: Expr, b: Expr) -> Expr | None:
        if condition is self.true or a is b:
            return a
        if condition is self.false:
            return b
        if a.is_bool:
            return (condition & a) | (~condition & b)
        return self.number(condition) if a is self.one and b is self.zero else None

    def _simplified_logic(self, op: str, a: Expr, b: Expr) -> Expr | None:
        if op == "logical_not":
            return a.args[0] if a.op == op else None
        if op == "logical_xor":
            return a if b is self.false else ~a if b is self.true else None
        decisive = self.false if op == "logical_and" else self.true
        if b is decisive or (b.op == "logical_not" and b.args[0] is a):
            return decisive
        return a if a is b or b.op == "constant" else None

    def _simplified_comparison(self, op: str, a: Expr, b: Expr) -> Expr | None:
        if b is self.zero and a.sign == POSITIVE and a.op == "sum":  # a side is never empty
            return self.constant(OPERATIONS[op].evaluate(1, 0))
        if a.op == "number" and b.op == "constant":
            outcomes = (self.constant(OPERATIONS[op].evaluate(x, b.detail)) for x in (1, 0))
            return self.where(a.args[0], *outcomes)
        return None

    def _simplified_power(self, base: Expr, exponent: float) -> Expr | None:
        if exponent in (1, 2, 3, 4):
            return base if exponent == 1 else self.apply("power", base, exponent - 1) * base
        if exponent in (-0.5, -1, -2):
            return 1 / self.apply("power", base, -exponent)
        if exponent in (0.5, 1.5):
            return self.apply("sqrt", base) * (base if exponent > 1 else self.one)
        return None


def _rank(expr: Expr) -> int:
    """Puts the arguments of a commutative operation in one order, constants last."""
    return expr.index + 2 * MAX_STEPS if expr.op == "constant" else expr.index


def _sign(op: str, args: tuple[Expr, ...]) -> int:
    """What is known of the result's sign, NaN aside."""
    a, b = args[0], args[-1]
    if op in ("add", "maximum", "max"):
        return max(a.sign, b.sign) if op != "add" or (a.sign and b.sign) else ANY_SIGN
    if op in ("multiply", "divide", "minimum", "min"):
        return max(min(a.sign, b.sign), a is b and op == "multiply")
    if op == "where":
        return min(args[1].sign, b.sign)
    return NOT_NEGATIVE if op in ("number", "absolute", "sqrt", "exp") else ANY_SIGN


def reachable(roots: Iterable[Expr], enter: Callable[[Expr], object] | None = None) -> list[Expr]:
    """The expressions that `roots` need, arguments first. It stops short of any that fails `enter`."""
    found: set[Expr] = set()
    waiting = list(roots)
    while waiting:
        expr = waiting.pop()
        if expr not in found and (enter is None or enter(expr)):
            found.add(expr)
            waiting += expr.args
            expr.graph.steps_left -= 1
    return sorted(found, key=attrgetter("index"))


def evaluate(steps: list[Expr], values: dict[Expr, Any]) -> None:
    """Fill `values`, which holds the columns already, with NumPy's result for each per-row step."""
    with np.errstate(all="ignore"):
        for expr in steps:
            if expr.args:
                values[expr] = OPERATIONS[expr.op].evaluate(*[values[arg] for arg in expr.args])
            elif expr.op == "constant":
                values[expr] = np.bool_(expr.detail) if expr.is_bool else np.float64(expr.detail)
            else:
                raise Untraceable("it depends on the order of the rows")
