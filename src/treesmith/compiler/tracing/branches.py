"""`if` on a traced value: run the function once for each way through it, and join the results."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.tracing.axes import same_length
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none, type_of, with_type
from treesmith.compiler.tracing.tracer import Tracer, Unreachable, as_decision
from treesmith.compiler.tracing.values import (
    NUMBERS,
    Array,
    Scalar,
    Traced,
    Wrapping,
    as_array,
    expr_of,
    is_native,
)

STEPS_PER_RUN = 20


class Raised(NamedTuple):
    """The outcome of a run that ends in an error which Python would raise too."""

    error: Exception


class Fork(NamedTuple):
    """Two outcomes that no one value can stand for."""

    test: Expr
    if_true: Any
    if_false: Any


def explore(
    tracer: Tracer,
    function: Callable,
    args: tuple = (),
    options: dict | None = None,
    forced: tuple[bool, ...] = (),
) -> Any:
    """The outcome of a call over all the ways through it whose first tests have the `forced` results."""
    tracer.graph.spend(STEPS_PER_RUN)
    options = options or {}
    taken: dict[Expr, bool] = {}
    before = _contents([*args, *options.values()])
    frames = [(x, dict(vars(x))) for x in (*args, *options.values()) if isinstance(x, Wrapping)]
    tracer.runs.append((forced, taken))
    try:
        outcome = function(*args, **options)
    except Exception as error:
        if not tracer.is_deliberate(error):
            raise tracer.refusal(f"tracing met {type(error).__name__}: {error}") from error
        outcome = Raised(error)
    finally:
        tracer.runs.pop()
    if not taken:
        return outcome
    if before != _contents([*args, *options.values()]):
        raise tracer.refusal("a function both branches and changes its arguments")
    tests, results = list(taken), list(taken.values())
    for i in reversed(range(len(forced), len(tests))):
        for frame, attributes in frames:  # each run starts without the columns that the last one added
            vars(frame).update(attributes)
        other = explore(tracer, function, args, options, (*results[:i], False))
        outcome = join(tracer, tests[i], outcome, other)
    return outcome


def explore_if(tracer: Tracer, condition: Expr, function: Callable, *args: Any) -> Any:
    """Explore code that Python runs only where the condition holds, without branching on that."""
    tracer.assumed.append(as_decision(condition))
    try:
        return explore(tracer, partial(function, *args))
    finally:
        tracer.assumed.pop()


def resolve(tracer: Tracer, outcome: Any) -> Any:
    """An outcome as the call's result. What could not be joined makes the caller branch in turn."""
    while isinstance(outcome, Fork):
        outcome = outcome.if_true if tracer.decide(outcome.test) else outcome.if_false
    if isinstance(outcome, Raised):
        raise outcome.error
    return outcome


def join(tracer: Tracer, test: Expr, a: Any, b: Any) -> Any:
    """One outcome that is `a` where the test holds and `b` elsewhere."""
    if a is b or (isinstance(a, Raised) and isinstance(b, Raised) and type(a.error) is type(b.error)):
        return a
    if any(isinstance(x, Raised) and isinstance(x.error, Unreachable) for x in (a, b)):
        return b if isinstance(a, Raised) and isinstance(a.error, Unreachable) else a
    if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
        expr = tracer.graph.where(test, expr_of(tracer, a), expr_of(tracer, b))
        natives = {x.native for x in (a, b) if type(x) is Scalar} or {is_native(a)}
        if expr.is_bool and tracer.tests_identity and any(natives):
            return Fork(test, a, b)
        if is_native(a) == is_native(b) or not tracer.catches_errors:
            return Scalar(tracer, expr, all(natives), integer_or_none(common_type(a, b)))
    elif isinstance(a, Fork) or isinstance(b, Fork):
        if not isinstance(a, Fork):
            test, a, b = ~test, b, a
        if isinstance(a.if_false, Raised) and not isinstance(b, Raised):
            return Fork(~test | a.test, join(tracer, test, a.if_true, b), a.if_false)
    elif isinstance(a, Array | np.ndarray) and isinstance(b, Array | np.ndarray):
        first, second = as_array(tracer, a), as_array(tracer, b)
        if _are_alike(first, second):
            joined = with_type(elementwise(tracer, partial(tracer.graph.where, test), a, b), type_of(a))
            return joined.held_in(first.container) if first.container else joined
    elif type(a) is type(b) and type(a) in (tuple, list) and len(a) == len(b):
        parts = [join(tracer, test, x, y) for x, y in zip(a, b, strict=True)]
        if not any(isinstance(part, Fork) for part in parts):
            return type(a)(parts)
    elif type(a) is type(b) and hasattr(type(a), "joined"):  # a loop's variables, lists and dicts
        joined = a.joined(b, test)
        return Fork(test, a, b) if joined is None else joined
    elif isinstance(a, Raised):  # errors are kept on one side, so that the other outcomes can be joined
        return Fork(~test, b, a)
    return Fork(test, a, b)


def _are_alike(a: Array, b: Array) -> bool:
    is_same_kind = (a.cells.shape, a.container, type_of(a)) == (b.cells.shape, b.container, type_of(b))
    return is_same_kind and all(map(same_length, a.axes, b.axes))


def _contents(values: list[Any]) -> list[Any]:
    """Enough of each argument to notice that a call changed it."""
    contents: list[Any] = []
    for value in values:
        if type(value) is Array:
            contents.append(value.cells.tolist())
        elif not isinstance(value, Traced) and isinstance(value, list | dict):
            contents.append([id(item) for item in (value.values() if isinstance(value, dict) else value)])
    return contents
