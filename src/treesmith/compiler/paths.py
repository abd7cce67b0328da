"""`if` on a traced value: run the function once for each way through it, and join the results."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from treesmith.compiler.graph import LABEL, PER_ROW, NeedsUnrolling, Node, Untraceable
from treesmith.compiler.values import Array, Scalar, Traced, as_array, elementwise

if TYPE_CHECKING:
    from treesmith.compiler.tracer import Tracer

MOST_PATHS = 1024
MOST_DECISIONS = 200
NUMBERS = (Scalar, int, float, np.number, np.bool_)


class Raised(NamedTuple):
    error: Exception


class Fork(NamedTuple):
    """Two outcomes that no one value can stand for."""

    test: Node
    if_true: Any
    if_false: Any


class Paths:
    def __init__(self, tracer: "Tracer") -> None:
        self.tracer = tracer
        self.runs: list[
            tuple[list[bool], dict[Node, bool]]
        ] = []  # the forced and the taken decisions of each
        self.deliberate: list[Exception] = []  # what Python itself would raise, as against a failure to trace

    def decide(self, condition: Node) -> bool:
        test = self.tracer.graph.truth(condition)
        if test.op == "constant":
            return bool(test.detail)
        if test.op == "logical_not":
            return not self.decide(test.args[0])
        for _, taken in self.runs:
            if test in taken:
                return taken[test]
        forced, taken = self.runs[-1]
        if test.varies & (PER_ROW | LABEL) and not self.tracer.loops.open_axes:
            raise (
                NeedsUnrolling if test.varies & LABEL else self.tracer.refusal("it branches on a row's value")
            )
        if len(taken) > MOST_DECISIONS:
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
        return self._explore(function, args, options, [], iter(range(MOST_PATHS)))

    def _explore(
        self, function: Callable[..., Any], args: tuple, options: dict, forced: list[bool], budget: Any
    ) -> Any:
        taken: dict[Node, bool] = {}
        before = _contents([*args, *options.values()])
        self.runs.append((list(forced), taken))
        try:
            outcome = function(*args, **options)
        except Exception as error:
            if error not in self.deliberate and not self.tracer.wrapper.was_raised_by_user(error):
                raise self.tracer.refusal(f"tracing met {type(error).__name__}: {error}") from error
            outcome = Raised(error)
        finally:
            self.runs.pop()
        if taken and before != _contents([*args, *options.values()]):
            raise Untraceable("a function both branches and changes its arguments")
        decisions = list(taken.items())
        for i in reversed(range(len(forced), len(decisions))):
            if next(budget, None) is None:
                raise self.tracer.refusal("there are too many ways through its `if` statements")
            other = self._explore(
                function, args, options, [flag for _, flag in decisions[:i]] + [False], budget
            )
            outcome = self.join(decisions[i][0], outcome, other)
        return outcome

    def join(self, test: Node, a: Any, b: Any) -> Any:
        if a is b or (isinstance(a, Raised) and isinstance(b, Raised) and type(a.error) is type(b.error)):
            return a
        graph = self.tracer.graph
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            node = graph.where(test, self.tracer.node_of(a), self.tracer.node_of(b))
            natives = {x.native for x in (a, b) if type(x) is Scalar} or {self.tracer.is_native(a)}
            if self.tracer.is_native(a) == self.tracer.is_native(b) or not self.tracer.wrapper.catches_errors:
                return Scalar(self.tracer, node, all(natives))
        elif isinstance(a, Fork) or isinstance(b, Fork):
            return self._join_forks(test, a, b)
        elif isinstance(a, Array | np.ndarray) and isinstance(b, Array | np.ndarray):
            if _same_shape(as_array(self.tracer, a), as_array(self.tracer, b)):
                return elementwise(self.tracer, lambda x, y: graph.where(test, x, y), a, b)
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


def _same_shape(a: Array, b: Array) -> bool:
    return a.cells.shape == b.cells.shape and all(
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
