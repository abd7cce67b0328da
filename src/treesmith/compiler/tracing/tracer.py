"""The state of a trace, and all that traced values and rules may ask of it.

The methods that need the rules are abstract here, as the rules import this module. `trace.py` has them.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, ROW, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.statistics.columns import MetricTable
from treesmith.compiler.statistics.sums import SumBuilder
from treesmith.compiler.tracing.axes import TracedAxis
from treesmith.compiler.tracing.inspection import TracedGlobals, users_frame, was_raised_on_purpose

MAX_DECISIONS = 200
# A stand-in never raises these by accident, so they are raised on real values too.
_GENUINE = (LookupError, ZeroDivisionError, ImportError, StopIteration, GeneratorExit)

Function = TypeVar("Function", bound=Callable)


class TraceRule(NamedTuple):
    """What a NumPy, SciPy, `math` or built-in function does to traced values."""

    apply: Callable  # takes the tracer, and then the function's arguments
    dtype: Callable | None = None  # the result's type, from those arguments, unless `apply` sets it
    is_method: bool = False  # an array's method or attribute of that name, if there is one, does the same
    always: bool = False  # it applies even where no argument is traced
    takes_containers: bool = False  # to other rules, a traced list or set is an array
    takes_wrappings: bool = False  # before other rules, a `Wrapping` among the arguments takes the call


RULES: dict[str, TraceRule] = {}


def rule(*names: str, **options: Any) -> Callable[[Function], Function]:
    """Register a function as the rule for these names. The options are the other fields of `TraceRule`."""

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, TraceRule(function, **options)))
        return function

    return register


class Unreachable(Exception):
    """Ends a run that no row takes, as one on which a value is none of the values of its column."""


class CodeBranch(NamedTuple):
    """One outcome of one test in the user's code; or, with a `failure`, a place where Python may fail."""

    code: CodeType | None
    offset: int
    outcome: bool
    failure: str | None = None


Decision = tuple[Expr, bool]  # a test and its outcome
Routes = dict[tuple[Decision, ...], None]  # an ordered set of the series of decisions that lead to one place
BranchRoutes = dict[CodeBranch, Routes]


class Tracer(ABC):
    """Decides the tests that the traced code makes, and records the branches taken and the first refusal."""

    def __init__(self, table: MetricTable) -> None:
        self.table = table
        self.graph = table.graph
        self.sums = SumBuilder(table)
        self.classes: Expr | None = None  # a classifier's y
        self.may_count_classes = True  # or else each class takes a column
        self.has_unordered_items = False  # this trace has made a set or a Counter
        self.reverses_unordered_items = False
        self.axes_of_lengths: dict[Expr, TracedAxis] = {}  # for `range(len(labels))`
        # For the inverse that `np.unique` gives: its labels' axis, and whether a row has each label.
        self.inverses: dict[Expr, tuple[TracedAxis, list[Expr]]] = {}
        self.texts: list[Any] = []  # by code: the table's text and dates, and then any that the code names
        self.codes: dict[Any, int] = {}
        self.open_axes: list[int] = []  # the kinds of axis whose one cell a loop is now running on
        self.loop_axis: TracedAxis | None = None  # the rows that a loop is now running on
        # What has been seen in any of the functions that have run so far.
        self.has_users_code = False
        self.pairs_rows = False  # two axes of rows have met, perhaps by an accident of broadcasting
        self.leaves_ties_open = False  # a sort that NumPy need not make stable
        self.indexes_sorted_rows = False  # which makes sense only with whole weights
        self.has_handlers = False  # an `except`, a `finally` or a `with` of the user's
        self.catches_errors = False  # an `except`, so an error must be raised for the handler to be traced
        self.tests_identity = False  # `is True` or `is False`, which only a real bool passes
        # For each call that is running: the outcomes forced on its first tests, and its decisions so far.
        self.runs: list[tuple[tuple[bool, ...], dict[Expr, bool]]] = []
        self.assumed: list[Decision] = []  # what holds wherever Python runs the current code
        self.routes: BranchRoutes = {}
        # The values that have no formula on some groups, each with the reason and the routes to such a group.
        self.without_formula: dict[Expr, tuple[str, Routes]] = {}
        self.first_refusal: Untraceable | None = None
        self._deliberate: list[Exception] = []

    @abstractmethod
    def call(self, name: str, /, *args: Any, **options: Any) -> Any:
        """Apply one of the RULES."""

    @abstractmethod
    def operate(self, name: str, *operands: Any) -> Any:
        """Apply an operator, which on Python's own numbers differs a little from NumPy's function."""

    @abstractmethod
    def stacked(self, items: Any) -> Any:
        """The array that NumPy would make of a list that holds stand-ins."""

    @abstractmethod
    def real(self, value: Any) -> np.ndarray:
        """The real numbers behind a stand-in, by branching if they are a choice among constants."""

    def code_of(self, text: Any) -> Expr:
        if text not in self.codes:
            self.codes[text] = len(self.texts)
            self.texts.append(text)
        return self.graph.constant(self.codes[text])

    def as_decided(self, exprs: list[Expr]) -> list[Expr]:
        """The values, given the outcomes of this run's tests so far."""
        outcomes = {test: self.graph.constant(flag) for _, taken in self.runs for test, flag in taken.items()}
        return self.graph.substitute(exprs, outcomes)

    def holds(self, condition: Expr) -> bool:
        """Whether the condition is known to be true wherever Python runs the current code."""
        test, wanted = as_decision(condition)
        return self._known(test) == wanted or (test, wanted) in self.assumed

    def refusal(self, reason: str) -> Untraceable:
        return self.remember(Untraceable(reason))

    def remember(self, refusal: Untraceable) -> Untraceable:
        """The first refusal ends the trace, whether or not the user's code catches it."""
        self.first_refusal = self.first_refusal or refusal
        return refusal

    def is_deliberate(self, error: Exception) -> bool:
        """Whether the error would be raised on real values too."""
        return isinstance(error, Unreachable) or error in self._deliberate or was_raised_on_purpose(error)

    def watch_errors(self) -> None:
        """See each exception before the user's handlers can hide it. That slows every call."""
        self.has_handlers = True
        sys.settrace(self._on_event)

    def _on_event(self, frame: FrameType, event: str, detail: Any) -> Callable | None:
        if not isinstance(frame.f_globals, TracedGlobals):
            return None
        frame.f_trace_lines = False
        if event == "exception":
            _, error, traceback = detail
            error.__traceback__ = traceback
            if isinstance(error, Untraceable):
                self.remember(error)
            elif not isinstance(error, _GENUINE) and not self.is_deliberate(error):
                self.refusal(f"tracing met {type(error).__name__}: {error}").__cause__ = error
        return self._on_event

    def decide(self, condition: Expr) -> bool:
        """The condition's value on this run. `branches.explore` makes another run for the other value."""
        test, wanted = as_decision(condition)
        outcome = self._known(test)
        if outcome is None:
            outcome = self._take(test)
        if test.op != "constant":
            self._note([(test, outcome)], outcome)
        return outcome == wanted

    def note_test(self, condition: Expr) -> None:
        """A comparison switches a part of the formula on and off, even where no `if` reads it."""
        test, _ = as_decision(condition)
        if test.op != "constant":
            for outcome in (True, False):
                self._note([(test, outcome)], outcome)

    def note_failure(self, conditions: list[Expr], failure: str, in_library: bool = False) -> None:
        """Python gives no proper result where all these conditions hold."""
        self._note(list(map(as_decision, self._on_some_row(conditions))), True, failure, in_library)

    def _on_some_row(self, conditions: list[Expr]) -> list[Expr]:
        """In a loop over the rows, tests of a row's own data become a test that the group has such a row."""
        if self.loop_axis is None or not any(condition.varies & PER_ROW for condition in conditions):
            return conditions
        tests = [test if outcome else ~test for test, outcome in self._decisions()] + conditions
        of_row = [test for test in tests if test.varies & PER_ROW]
        if any(test.varies != ROW for test in of_row):
            return conditions
        rows = self.table.mask(reduce(Expr.__and__, of_row))
        count = self.sums.sum(self.graph.one, rows & self.loop_axis.masks[0])
        return [*(test for test in conditions if not test.varies & PER_ROW), count]

    def note_error(self, conditions: list[Expr], error: Exception, in_library: bool = False) -> None:
        """The metric is left to Python if the search meets a group for which all these conditions hold."""
        self.note_failure(conditions, f"it raises {error!r} on some groups", in_library)

    def note_no_formula(self, value: Expr, condition: Expr, reason: str) -> None:
        """The value has no formula where the condition holds, which is a failure only if it is used."""
        _, routes = self.without_formula.setdefault(value, (reason, {}))
        routes[self._route([as_decision(condition)])] = None

    def raise_where(self, conditions: list[Expr], error: Exception, in_library: bool = False) -> None:
        """Python raises the error where all these conditions hold. Only a handler needs a run for that."""
        if not self.catches_errors:
            self.note_error(conditions, error, in_library)
        elif all(map(self.decide, conditions)):
            self._deliberate.append(error)
            raise error

    def require(self, conditions: list[Expr], error: Exception) -> None:
        """Python raises the error unless all these conditions hold, which the code that follows needs."""
        if not all(map(self.decide, conditions)):
            self._deliberate.append(error)
            raise error

    def _note(
        self, tests: list[Decision], outcome: bool, failure: str | None = None, in_library: bool = False
    ) -> None:
        if not self.has_users_code or (frame := users_frame(in_library)) is None:
            return
        if any(test.varies & (PER_ROW | CLASS) or self._known(test) == (not flag) for test, flag in tests):
            return
        branch = CodeBranch(frame.f_code, frame.f_lasti, outcome, failure)
        self.routes.setdefault(branch, {})[self._route(tests)] = None

    def _decisions(self) -> list[Decision]:
        """All that holds where the current code runs."""
        return [decision for _, taken in self.runs for decision in taken.items()] + self.assumed

    def _route(self, tests: list[Decision]) -> tuple[Decision, ...]:
        route = dict.fromkeys([*self._decisions(), *tests])
        self.graph.spend(5 + len(route))
        return tuple(decision for decision in route if not decision[0].varies & (PER_ROW | CLASS))

    def _known(self, test: Expr) -> bool | None:
        if test.op == "constant":
            return bool(test.detail)
        return next((taken[test] for _, taken in self.runs if test in taken), None)

    def _take(self, test: Expr) -> bool:
        forced, taken = self.runs[-1]
        if test.varies & (PER_ROW | CLASS) and not self.open_axes:
            if test.varies & CLASS:
                raise self.remember(NeedsUnrolling())
            raise self.refusal("it branches on a row's value")
        if len(taken) > MAX_DECISIONS:
            raise self.refusal("it loops on a value that depends on the rows")
        taken[test] = forced[len(taken)] if len(taken) < len(forced) else True
        return taken[test]


def as_decision(condition: Expr) -> Decision:
    """The test beneath any `not`, and the outcome of it for which the condition holds."""
    test = condition.graph.truth(condition)
    return (test.args[0], False) if test.op == "logical_not" else (test, True)
