"""From a traced formula to the steps that run: exact zeros, rounding bounds and few divisions.

A formula's `FormulaShape` holds no constant or column, so that all the work here, and the machine code that
follows, is shared by every fit with a formula of that shape.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from treesmith.compiler.ir.graph import (
    CLASS,
    CUT_SUMS,
    NODE_SUMS,
    NOT_NEGATIVE,
    PER_ROW,
    ROW,
    Expr,
    ExprGraph,
    FoldDetail,
    reachable,
)
from treesmith.compiler.ir.operations import COMPARISONS, EPSILON, EXACT, FOLDS, OPERATIONS, OVER_CLASSES

SUMMED = ("sum", "sums", "count", "squares", "entropy")  # the leaves that carry noise
_FLAG_LEAVES = ("split", "extra")
FOLD_ROUNDING = 2.0**-44  # relative; about what adding 100,000 terms one by one loses


class FormulaShape(NamedTuple):
    """A formula without its values. A leaf's detail says where its value is found."""

    steps: tuple[tuple, ...]  # (op, argument steps, detail, varies, sign), as tuples are quick to make
    outputs: tuple[int, ...]


def formula_shape(
    outputs: list[Expr], locate: Callable[[Expr], Any], is_given: Callable[[Expr], bool] = lambda fold: False
) -> FormulaShape:
    """`locate(leaf)` gives a leaf's place. Each use of a constant has its own place, whatever its value.

    The result of a fold that `is_given` is read like a leaf, and its place becomes its meaning.
    """
    steps: list[tuple] = []
    places: dict[Expr, int] = {}

    def place(expr: Expr) -> int:
        if expr.op != "constant":
            return places[expr]
        if expr.is_bool:
            steps.append(("flag", (), bool(expr.detail), 0, 0))
        elif expr.detail == 0:
            steps.append(("constant", (), expr.detail, 0, 0))
        else:
            steps.append(("input", (), locate(expr), NODE_SUMS, 0))
        return len(steps) - 1

    def arguments(expr: Expr) -> tuple[Expr, ...]:
        return () if expr.op in FOLDS and is_given(expr) else expr.args

    for expr in _depth_first(outputs, arguments):
        args = tuple(map(place, arguments(expr)))
        detail = expr.detail if args else locate(expr)
        if expr.op in FOLDS:
            detail = (
                detail._replace(meaning=None) if args else FoldDetail(0, expr.detail.is_exact, meaning=detail)
            )
        steps.append((expr.op, args, detail, expr.varies, expr.sign))
        places[expr] = len(steps) - 1
    results = tuple(map(place, outputs))
    return FormulaShape(tuple(steps), results)


def _depth_first(outputs: list[Expr], arguments: Callable[[Expr], tuple[Expr, ...]]) -> list[Expr]:
    """The expressions other than constants, in an order that does not depend on what else was traced."""
    order: dict[Expr, None] = {}
    waiting = [(expr, False) for expr in outputs]
    while waiting:
        expr, is_ready = waiting.pop()
        if is_ready:
            order[expr] = None
        elif expr not in order and expr.op != "constant":
            waiting.append((expr, True))
            waiting += [(arg, False) for arg in arguments(expr)]
    return list(order)


class Lowered:
    """The outputs with near-zeros made exact where it matters, and a bound on each one's rounding.

    Sums of whole numbers are exact, and need no allowance for noise. With `noisy` sums, a difference or a
    comparison that is within the noise is read as a tie, as it would be on the true sums.
    """

    def __init__(self, shape: FormulaShape, noisy: bool) -> None:
        self.graph = ExprGraph()
        self.noisy = noisy
        self.near_ties: list[Expr] = []  # true where a value was within rounding of a tie
        self._errors: dict[Expr, Expr] = {}
        outputs = self._restored(shape)
        self._delicate = _delicate_exprs(outputs)
        steps = reachable(outputs)
        self._divisors = Counter(n.args[1] for n in steps if n.op == "divide" and n not in self._delicate)
        new: dict[Expr, Expr] = {}
        for expr in steps:
            new[expr] = self._lowered(expr, [new[arg] for arg in expr.args])
        self.outputs = [new[expr] for expr in outputs]

    def bound(self, expr: Expr) -> Expr:
        error = self._error(expr)
        return self.graph.where(self.graph.apply("less", error, float("inf")), error, 0)

    def _restored(self, shape: FormulaShape) -> list[Expr]:
        graph = self.graph
        exprs: list[Expr] = []
        for op, places, detail, varies, sign in shape.steps:
            args = [exprs[place] for place in places]
            if op in ("constant", "flag"):
                exprs.append(graph.constant(detail))
            elif op in OVER_CLASSES:
                exprs.append(graph.over_classes(op, args[0], detail))
            elif op in FOLDS and args:
                exprs.append(graph.fold(op, tuple(args), detail))
            else:
                exprs.append(
                    graph.apply(op, *args)
                    if args
                    else graph.leaf(op, detail, varies, sign, op in _FLAG_LEAVES)
                )
        return [graph.number(exprs[place]) for place in shape.outputs]

    def _lowered(self, expr: Expr, args: list[Expr]) -> Expr:
        is_delicate = expr in self._delicate
        if expr.op == "snap":
            return self._snapped(args[0]) if is_delicate else args[0]
        if expr.op == "divide" and not is_delicate:
            is_hoisted = expr.args[0].varies & (CUT_SUMS | CLASS | ROW) & ~expr.args[1].varies
            if is_hoisted or self._divisors[expr.args[1]] > 1:
                return args[0] * (1 / args[1])
        lowered = self.graph.rebuild(expr, args)
        if self.noisy and expr.op == "subtract" and is_delicate:
            return self._snapped(lowered)
        if self.noisy and expr.op in COMPARISONS and not self._tests_exact_zero(expr):
            tie = self._is_within(args[0] - args[1], self._error(args[0]) + self._error(args[1]))
            return self.graph.where(tie, bool(OPERATIONS[expr.op].evaluate(0, 0)), lowered)
        return lowered

    def _tests_exact_zero(self, test: Expr) -> bool:
        """Whether this compares with 0 something whose zeros are exact already."""
        a, b = test.args
        return a is b or (b is self.graph.zero and (bool(a.sign) or a.op in ("snap", "subtract")))

    def _is_within(self, value: Expr, error: Expr) -> Expr:
        if value.varies & PER_ROW and error is self.graph.zero:
            return self.graph.false
        is_within = self.graph.apply("less", abs(value), error)
        if not value.varies & PER_ROW:
            self.near_ties.append(is_within)
        return is_within

    def _snapped(self, value: Expr) -> Expr:
        return self.graph.where(self._is_within(value, self._error(value)), 0, value)

    def _error(self, root: Expr) -> Expr:
        for expr in reachable([root], lambda expr: expr not in self._errors and not expr.is_bool):
            self._errors[expr] = self._step_error(expr)
        return self._errors.get(root, self.graph.zero)

    def _step_error(self, expr: Expr) -> Expr:
        graph = self.graph
        if expr.op in FOLDS:
            return graph.zero if expr.varies & PER_ROW or expr.detail.is_exact else FOLD_ROUNDING * abs(expr)
        if not expr.args:
            if expr.op not in SUMMED:
                return graph.zero
            varies = expr.varies & ~CLASS if expr.op == "count" else expr.varies  # counts share one error
            error = graph.leaf("error", (expr.op, expr.detail), varies, NOT_NEGATIVE)
            if expr.op == "count":
                return graph.where(expr, error, 0) if self.noisy else graph.zero
            return error if self.noisy or expr.op != "sum" else graph.zero
        errors = [self._errors.get(arg, graph.zero) for arg in expr.args]
        if expr.op == "class_sum":
            return graph.over_classes("class_sum", errors[0] + 4 * EPSILON * abs(expr.args[0]), expr.detail)
        if expr.op in OVER_CLASSES:
            return graph.over_classes("class_max", graph.apply("max", 0, errors[0]), expr.detail)
        rule = OPERATIONS[expr.op].error
        if rule is None:
            return graph.zero
        is_exact = all(error is graph.zero for error in errors)
        carried = graph.zero if is_exact else rule(graph, expr, *expr.args, *errors)
        # A pass computes a row's value as Python does, so only the group's figures in it can be off.
        return carried if expr.op in EXACT or expr.varies & PER_ROW else carried + EPSILON * abs(expr)


def _delicate_exprs(outputs: list[Expr]) -> set[Expr]:
    """The expressions whose last bits reach a test, a divisor, a root or a logarithm."""
    steps = [expr for expr in reachable(outputs) if expr.op in OPERATIONS]
    delicate = set(reachable(expr.args[i] for expr in steps for i in OPERATIONS[expr.op].delicate))
    # Where a variance is read as exactly 0, a moment that is divided by it must not keep its rounding.
    cancelling = {expr for expr in steps if expr.op == "snap"}
    return delicate | cancelling if delicate & cancelling else delicate
