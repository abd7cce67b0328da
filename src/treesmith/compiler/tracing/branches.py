"""`if` on a traced value: run the function once for each way through it, and join the results."""

from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import LABEL, PER_ROW, NeedsUnrolling, Node
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none, type_of, with_type
from treesmith.compiler.tracing.values import Array, Scalar, Traced, as_array, elementwise

if TYPE_CHECKING:
    from treesmith.compiler.tracing.tracer import Tracer

STEPS_PER_RUN = 20
MAX_DECISIONS = 200
NUMBERS = (Scalar, int, float, np.number, np.bool_)


class Raised(NamedTuple):
    error: Exception


class Fork(NamedTuple):
    """Two outcomes that no one value can stand for."""

    test: Node
    if_true: Any
    if_false: Any


class Branch(NamedTuple):
    """One outcome of one test in the user's code; or, with a `failure`, a place where Python may fail."""

    code: CodeType | None
    offset: int
    outcome: bool
    failure: str = ""


Route = tuple[tuple[Node, bool], ...]  # tests of a group, and the outcomes that lead to a branch


class Paths:
    def __init__(self, tracer: "Tracer") -> None:
        self.tracer = tracer
        self.runs: list[
            tuple[list[bool], dict[Node, bool]]
        ] = []  # the forced and the taken decisions of each
        self.deliberate: list[Exception] = []  # what Python itself would raise, as against a failure to trace
        self._assumed: list[tuple[Node, bool]] = []
        self.routes: dict[Branch, dict[Route, None]] = {}

    def decide(self, condition: Node) -> bool:
        test, wanted = _literal(condition)
        outcome = self._known(test)
        if outcome is None:
            outcome = self._take(test)
        if test.op != "constant":
            self._note([(test, outcome)], outcome)
        return outcome == wanted

    def explore_if(self, condition: Node, function: Callable[[], Any]) -> Any:
        """Explore code that Python runs only where the condition holds, without branching on that."""
        self._assumed.append(_literal(condition))
        try:
            return self.explore(function, (), {})
        finally:
            self._assumed.pop()

    def note_test(self, condition: Node) -> None:
        """A comparison switches a part of the formula on and off, even where no `if` reads it."""
        test, _ = _literal(condition)
        if test.op != "constant":
            for outcome in (True, False):
                self._note([(test, outcome)], outcome)

    def note_failure(self, conditions: Iterable[Node], failure: str) -> None:
        """Python gives no proper result where all these conditions hold."""
        self._note(list(map(_literal, conditions)), True, failure)

    def raise_where(self, conditions: list[Node], error: Exception) -> None:
        """Python raises the error where all these conditions hold. Only a handler needs a path for that."""
        if not self.tracer.wrapper.catches_errors:
            self.note_failure(conditions, f"it raises {error!r} on some groups")
        elif all(map(self.decide, conditions)):
            self.deliberate.append(error)
            raise error

    def _note(self, tests: list[tuple[Node, bool]], outcome: bool, failure: str = "") -> None:
        if any(test.varies & (PER_ROW | LABEL) or self._known(test) == (not flag) for test, flag in tests):
            return
        if (frame := self.tracer.wrapper.users_frame()) is None:
            return
        route = dict.fromkeys(
            [*(pair for _, taken in self.runs for pair in taken.items()), *self._assumed, *tests]
        )
        self.tracer.graph.spend(5 + len(route))
        branch = Branch(frame.f_code, frame.f_lasti, outcome, failure)
        of_groups = (pair for pair in route if not pair[0].varies & (PER_ROW | LABEL))
        self.routes.setdefault(branch, {})[tuple(of_groups)] = None

    def _known(self, test: Node) -> bool | None:
        if test.op == "constant":
            return bool(test.detail)
        return next((taken[test] for _, taken in self.runs if test in taken), None)

    def _take(self, test: Node) -> bool:
        forced, taken = self.runs[-1]
        if test.varies & (PER_ROW | LABEL) and not self.tracer.loops.open_axes:
            if test.varies & LABEL:
                raise self.tracer.remember(NeedsUnrolling())
            raise self.tracer.refusal("it branches on a row's value")
        if len(taken) > MAX_DECISIONS:
            raise self.tracer.refusal("it loops on a value that depends on the rows")
        taken[test] = forced[len(taken)] if len(taken) < len(forced) else True
        return taken[test]

    def require(self, conditions: list[Node], error: Exception) -> None:
        if not all(map(self.decide, conditions)):
            self.deliberate.append(error)
            raise error

    def call(self, function: Callable[..., Any], args: tuple = (), options: dict | None = None) -> Any:
        """The function's result over all its paths. What cannot be joined makes the caller branch in turn."""
        return self.resolve(self.explore(function, args, options or {}))

    def resolve(self, outcome: Any) -> Any:
        while isinstance(outcome, Fork):
            outcome = outcome.if_true if self.decide(outcome.test) else outcome.if_false
        if isinstance(outcome, Raised):
            raise outcome.error
        return outcome

    def explore(self, function: Callable[..., Any], args: tuple, options: dict) -> Any:
        return self._explore(function, args, options, [])

    def _explore(self, function: Callable[..., Any], args: tuple, options: dict, forced: list[bool]) -> Any:
        self.tracer.graph.spend(STEPS_PER_RUN)
        taken: dict[Node, bool] = {}
        before = _contents([*args, *options.values()])
        self.runs.append((list(forced), taken))
        try:
            outcome = function(*args, **options)
        except Exception as error:
            if not self.tracer.is_deliberate(error):
                raise self.tracer.refusal(f"tracing met {type(error).__name__}: {error}") from error
            outcome = Raised(error)
        finally:
            self.runs.pop()
        if taken and before != _contents([*args, *options.values()]):
            raise self.tracer.refusal("a function both branches and changes its arguments")
        decisions = list(taken.items())
        for i in reversed(range(len(forced), len(decisions))):
            other = self._explore(function, args, options, [flag for _, flag in decisions[:i]] + [False])
            outcome = self.join(decisions[i][0], outcome, other)
        return outcome

    def join(self, test: Node, a: Any, b: Any) -> Any:
        if a is b or (isinstance(a, Raised) and isinstance(b, Raised) and type(a.error) is type(b.error)):
            return a
        graph = self.tracer.graph
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            node = graph.where(test, self.tracer.node_of(a), self.tracer.node_of(b))
            natives = {x.native for x in (a, b) if type(x) is Scalar} or {self.tracer.is_native(a)}
            wrapper = self.tracer.wrapper
            if node.is_bool and wrapper.tests_identity and any(natives):
                return Fork(test, a, b)
            if self.tracer.is_native(a) == self.tracer.is_native(b) or not wrapper.catches_errors:
                return Scalar(self.tracer, node, all(natives), integer_or_none(common_type(a, b)))
        elif isinstance(a, Fork) or isinstance(b, Fork):
            return self._join_forks(test, a, b)
        elif isinstance(a, Array | np.ndarray) and isinstance(b, Array | np.ndarray):
            first, second = as_array(self.tracer, a), as_array(self.tracer, b)
            if _are_alike(first, second):
                joined = with_type(elementwise(self.tracer, partial(graph.where, test), a, b), type_of(a))
                return joined.held_in(first.container) if first.container else joined
        elif type(a) is type(b) and type(a) in (tuple, list) and len(a) == len(b):
            parts = [self.join(test, x, y) for x, y in zip(a, b, strict=True)]
            if not any(isinstance(part, Fork) for part in parts):
                return type(a)(parts)
        elif type(a) is type(b) and hasattr(type(a), "joined"):
            return a.joined(b, lambda x, y: self.join(test, x, y)) or Fork(test, a, b)
        elif isinstance(a, Raised):  # errors are kept on one side, so that the other outcomes can be joined
            return Fork(~test, b, a)
        return Fork(test, a, b)

    def _join_forks(self, test: Node, a: Any, b: Any) -> Fork:
        if not isinstance(a, Fork):
            test, a, b = ~test, b, a
        if isinstance(a.if_false, Raised) and not isinstance(b, Raised):
            return Fork(~test | a.test, self.join(test, a.if_true, b), a.if_false)
        return Fork(test, a, b)


def _literal(condition: Node) -> tuple[Node, bool]:
    """The test beneath any `not`, and the outcome of it for which the condition holds."""
    test = condition.graph.truth(condition)
    return (test.args[0], False) if test.op == "logical_not" else (test, True)


def _are_alike(a: Array, b: Array) -> bool:
    return (a.cells.shape, a.container, type_of(a)) == (b.cells.shape, b.container, type_of(b)) and all(
        x is y or (x is not None and y is not None and x.matches(y))
        for x, y in zip(a.axes, b.axes, strict=True)
    )


def _contents(values: list[Any]) -> list[Any]:
    """Enough of each argument to notice that a call changed it."""
    contents: list[Any] = []
    for value in values:
        if type(value) is Array:
            contents.append(value.cells.tolist())
        elif not isinstance(value, Traced) and isinstance(value, list | dict):
            contents.append([id(item) for item in (value.values() if isinstance(value, dict) else value)])
    return contents
