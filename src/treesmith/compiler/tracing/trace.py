"""Runs a metric's method on stand-in arrays, to get its result as a formula over sums."""

import sys
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import (
    CLASS,
    MAX_STEPS,
    PER_ROW,
    ROW,
    Expr,
    NeedsUnrolling,
    Untraceable,
    reachable,
)
from treesmith.compiler.ir.operations import COMPARISONS
from treesmith.compiler.statistics.columns import MetricTable
from treesmith.compiler.statistics.terms import deciding_test
from treesmith.compiler.tracing.axes import TracedAxis
from treesmith.compiler.tracing.branches import Fork, Raised, explore
from treesmith.compiler.tracing.broadcasting import aligned
from treesmith.compiler.tracing.containers import are_equivalent, operate_on_container
from treesmith.compiler.tracing.dtypes import BOOL, INTEGER, native, type_of, with_type
from treesmith.compiler.tracing.frames.functions import presented
from treesmith.compiler.tracing.frames.labelled import Labelled
from treesmith.compiler.tracing.frames.series import is_real_series
from treesmith.compiler.tracing.frames.table import TracedTable
from treesmith.compiler.tracing.proxies import Wrapper
from treesmith.compiler.tracing.rules.complex_numbers import Complex, is_complex
from treesmith.compiler.tracing.rules.elements import CELL_RULES
from treesmith.compiler.tracing.rules.reductions import MAX_LEVELS
from treesmith.compiler.tracing.tracer import RULES, BranchRoutes, CodeBranch, Tracer, Unreachable
from treesmith.compiler.tracing.values import (
    NUMBERS,
    Array,
    Bin,
    Scalar,
    Traced,
    Wrapping,
    as_array,
    cells_of,
    expr_of,
    is_native,
)
from treesmith.data.named_columns import MISSING_TEXT, TEXT, Form, NamedColumns

_DIVISIONS = ("divide", "floor_divide", "remainder")
_OPERANDS = (Array, Wrapping, complex, str, date, np.datetime64, Bin, np.ndarray, list, tuple, *NUMBERS)
STEPS_PER_CALL = 15


class Trace(NamedTuple):
    """The expressions of a number or a vector, and the routes to each branch of the code that gave them.

    An output that varies by class stands for a whole vector.
    """

    outputs: list[Expr]
    routes: BranchRoutes

    def tests(self) -> list[Expr]:
        routes = (route for routes in self.routes.values() for route in routes)
        return list(dict.fromkeys(test for route in routes for test, _ in route))


class MethodTracer(Tracer):
    """Traces the methods of one metric, which share one graph and one budget of steps."""

    def __init__(self, table: MetricTable, columns: NamedColumns | None = None, form: Form = "array") -> None:
        super().__init__(table)
        self._columns = columns
        self._form = form
        if columns is not None:
            self.texts, self.codes = list(columns.texts), dict(columns.codes)
        self._wrapper = Wrapper(self)
        self._steps_left: float = MAX_STEPS

    def split(self) -> Array:
        return self._argument(cells_of([self.sums.split]), self.graph.true)

    def data(self, mask: Expr | None = None) -> Traced:
        """The metric data of the rows where `mask` holds."""
        cells = cells_of(self.table.data_columns, (-1,) if self.table.is_vector else (1, -1))
        rows = with_type(self._argument(cells, mask or self.graph.true), self.table.dtype)
        if self._columns is None or (self._form == "array" and not self._columns.has_text):
            return rows
        table = TracedTable(rows[:, None] if self.table.is_vector else rows, self._columns)
        return (
            table.column(0)
            if self._form == "array" and self.table.is_vector
            else presented(table, self._form)
        )

    def _argument(self, cells: np.ndarray, mask: Expr) -> Array:
        cells.flags.writeable = False
        return Array(self, cells, (TracedAxis.of_rows(mask), None)[: cells.ndim])

    def trace(self, function: Callable[..., Any], *args: Any, unrolled: bool = False) -> Trace:
        """If `unrolled`, each class takes a column. That is also the second try, if counting fails."""
        self.may_count_classes = not unrolled
        try:
            trace = self._run(function, args, reverse=False)
            if self.has_unordered_items:
                mirrored = self._run(function, args, reverse=True)
                if not are_equivalent(trace.outputs, mirrored.outputs):
                    raise Untraceable("it depends on the order of a set or a Counter")
            return trace
        except NeedsUnrolling:
            if unrolled:
                raise
        return self.trace(function, *args, unrolled=True)

    def _run(self, function: Callable[..., Any], args: tuple, reverse: bool) -> Trace:
        self.has_unordered_items = False
        self.reverses_unordered_items = reverse
        self.first_refusal = None
        self.routes = {}
        self.without_formula = {}
        self.graph.steps_left = self._steps_left
        debugger = sys.gettrace()
        try:
            if self.has_handlers:
                self.watch_errors()
            with np.errstate(all="ignore"):
                outcome = explore(self, self._wrapper.wrap(function), tuple(map(_own_copy, args)))
        except Untraceable as refusal:
            self.remember(refusal)
        finally:
            if self.has_handlers:
                sys.settrace(debugger)
            self._steps_left, self.graph.steps_left = self.graph.steps_left, np.inf
        if self.first_refusal is not None:
            raise self.first_refusal
        if (raises := self._raises(outcome)) is not self.graph.false:
            branch = CodeBranch(None, 0, True, "it raises an error on some groups")
            self.routes[branch] = {((raises, True),): None}
        trace = Trace(self._outputs(outcome), self.routes)
        for value in reachable(trace.outputs + trace.tests()) if self.without_formula else ():
            if value in self.without_formula:
                reason, routes = self.without_formula[value]
                self.routes.setdefault(CodeBranch(None, 0, True, reason), {}).update(routes)
        return trace

    def _raises(self, outcome: Any) -> Expr:
        if isinstance(outcome, Fork):
            return self.graph.where(outcome.test, *map(self._raises, outcome[1:]))
        return self.graph.constant(isinstance(outcome, Raised))

    def _outputs(self, outcome: Any) -> list[Expr]:
        graph = self.graph
        if isinstance(outcome, Raised):
            return [graph.constant(np.nan)]
        if isinstance(outcome, Fork):
            a, b = self._outputs(outcome.if_true), self._outputs(outcome.if_false)
            size = max(len(a), len(b))
            if {len(a), len(b)} - {1, size}:
                raise Untraceable("the length of its result varies")
            return list(map(partial(graph.where, outcome.test), a * (size // len(a)), b * (size // len(b))))
        array = as_array(self, outcome)
        if any(axis is not None and axis.masks != [graph.true] for axis in array.axes):
            raise NeedsUnrolling("the length of its result varies")
        if any(cell.varies & PER_ROW for cell in array.cells.flat):
            raise Untraceable("its result is not one of the group as a whole")
        return list(map(graph.number, array.cells.flat))

    def call(self, name: str, /, *args: Any, **options: Any) -> Any:
        rule = RULES.get(name)
        if not (rule and rule.takes_wrappings):
            if any(map(is_complex, args)):
                args = tuple(Complex.of(self, x) if is_complex(x) else x for x in args)
            wrappings = [x for x in (*args, *options.values()) if isinstance(x, Wrapping)]
            if wrappings:
                taker = next((x for x in wrappings if isinstance(x, Complex)), wrappings[0])
                return taker.intercept(name, args, options)
        if rule is None:
            raise self.refusal(f"`{name}` is not compiled")
        if not rule.takes_containers:
            args = tuple(map(_as_numpy, args))
            options = {key: _as_numpy(value) for key, value in options.items()} if options else options
        try:
            self.graph.spend(STEPS_PER_CALL)
            result = rule.apply(self, *args, **options)
            return with_type(result, rule.dtype(*args, **options)) if rule.dtype else result
        except Untraceable as refusal:
            self.remember(refusal)
            raise
        except Exception as error:
            if self.is_deliberate(error):
                raise
            raise self.refusal(f"this use of `{name.removeprefix('python.')}` cannot be traced") from error

    def operate(self, name: str, *operands: Any) -> Any:
        a, b = operands[0], operands[-1]
        if not (isinstance(a, NUMBERS) and isinstance(b, NUMBERS)):
            if any(map(_is_container, operands)) and not any(_takes_lists(name, x) for x in operands):
                return operate_on_container(self, name, *operands)
            is_array = all(isinstance(x, _OPERANDS) or is_real_series(x) for x in operands)
            return self.call(name, *operands) if is_array else NotImplemented
        if is_native(a) and is_native(b) and name in CELL_RULES:
            result = self._operate_natively(name, operands)
        else:
            result = self.call(name, *operands)
        if name in COMPARISONS and type(result) is Scalar:
            self.note_test(result.expr)
        return result

    def _operate_natively(self, name: str, operands: tuple) -> Any:
        graph, exprs = self.graph, [expr_of(self, operand) for operand in operands]
        graph.spend(STEPS_PER_CALL)
        if name in _DIVISIONS:
            self.raise_where([~graph.truth(exprs[1])], ZeroDivisionError("division by zero"))
        if name == "power" and not exprs[1].sign:
            is_zero, is_inverse = ~graph.truth(exprs[0]), graph.apply("less", exprs[1], 0)
            self.raise_where([is_zero, is_inverse], ZeroDivisionError("0 to a negative power"))
        if not name.startswith("bitwise_") and name not in COMPARISONS:
            exprs = list(map(graph.number, exprs))
        is_fraction = name == "divide" or (name == "power" and not exprs[1].sign)
        is_integer = not is_fraction and all(np.dtype(type_of(x)) in (BOOL, INTEGER) for x in operands)
        return native(self, CELL_RULES[name](graph, *exprs), is_integer)

    def stacked(self, items: Any) -> Array:
        parts, axes = aligned(self, items)
        return Array(self, np.stack(parts), (None, *axes))

    def real(self, value: Traced) -> np.ndarray:
        array = as_array(self, value)
        if any(array.axes):
            raise self.refusal("it hands the rows to code that needs real values")
        values = list(map(self._real_number, array.cells.flat))
        if array.integer == TEXT:
            values = [np.nan if code == MISSING_TEXT else self.texts[int(code)] for code in values]
        return np.array(values, type_of(array)).reshape(array.shape)

    def _real_number(self, expr: Expr) -> Any:
        while expr.op != "constant":
            test = deciding_test(expr)
            if test is None and (row := self._labelled_row(expr)) is not None:
                expr = self.graph.substitute([expr], {row: self._label_of(row)})[0]
                continue
            if test is None:
                if any(step.varies & CLASS for step in reachable([expr])):
                    raise self.remember(NeedsUnrolling())
                raise self.refusal("it hands a group's statistic to code that needs a real value")
            expr = self.graph.substitute([expr], {test: self.graph.constant(self.decide(test))})[0]
        return bool(expr.detail) if expr.is_bool else expr.detail

    def _labelled_row(self, expr: Expr) -> Expr | None:
        """In a loop over the rows: a part of the expression that is a column with few levels."""
        steps = reachable([expr])[::-1] if ROW in self.open_axes else []
        columns = (step for step in steps if step.varies == ROW and not step.is_bool)
        return next((step for step in columns if self.table.distinct(step, MAX_LEVELS)), None)

    def _label_of(self, row: Expr) -> Expr:
        for level in self.table.distinct(row, MAX_LEVELS) or ():
            if self.decide(self.graph.apply("equal", row, level)):
                return self.graph.constant(level)
        raise Unreachable


def _own_copy(argument: Any) -> Any:
    """A trace may add columns to a DataFrame, which the next trace must not see."""
    return argument.copy() if isinstance(argument, Labelled) else argument


def _is_container(value: Any) -> bool:
    return value.container is not None if isinstance(value, Traced) else isinstance(value, list | tuple)


def _takes_lists(name: str, value: Any) -> bool:
    """Whether NumPy handles this operator between the value and a list, element by element."""
    if isinstance(value, NUMBERS):
        return name != "multiply" and not is_native(value)
    return isinstance(value, Array | Wrapping | np.ndarray) and not _is_container(value)


def _as_numpy(value: Any) -> Any:
    return value.held_in(None) if type(value) is Array and value.container is not None else value
