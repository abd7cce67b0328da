"""Runs a metric's method on stand-in arrays, to get its result as a formula over sums."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import (
    LABEL,
    MAX_STEPS,
    PER_ROW,
    NeedsUnrolling,
    Node,
    Untraceable,
    reachable,
)
from treesmith.compiler.ir.operations import COMPARISONS
from treesmith.compiler.statistics.columns import Table
from treesmith.compiler.statistics.sums import Summer
from treesmith.compiler.statistics.terms import deciding_test
from treesmith.compiler.tracing.axes import Axis
from treesmith.compiler.tracing.branches import NUMBERS, Branch, Fork, Paths, Raised, Route
from treesmith.compiler.tracing.containers import are_equivalent, operate_on_container
from treesmith.compiler.tracing.dtypes import BOOL, INTEGER, RESULT_TYPES, type_of, with_type
from treesmith.compiler.tracing.handlers import ErrorWatch
from treesmith.compiler.tracing.loops import LoopRunner
from treesmith.compiler.tracing.proxies import Wrapper
from treesmith.compiler.tracing.rules import ALWAYS, RULES
from treesmith.compiler.tracing.rules.elements import CELL_RULES
from treesmith.compiler.tracing.values import Array, Scalar, Traced, as_array, cells_of, holds_traced

_DIVISIONS = ("divide", "floor_divide", "remainder")
_OPERANDS = (Array, np.ndarray, list, tuple, *NUMBERS)
_TAKE_CONTAINERS = ("python.isinstance", "python.bool", "getitem")  # to other rules, a list is an array
STEPS_PER_CALL = 15


class Trace(NamedTuple):
    """The nodes of a number or a vector, and the routes to each branch of the code that gave them.

    An output that varies by label stands for a whole vector.
    """

    outputs: list[Node]
    routes: dict[Branch, dict[Route, None]]

    def tests(self) -> list[Node]:
        routes = (route for routes in self.routes.values() for route in routes)
        return list(dict.fromkeys(test for route in routes for test, _ in route))


class Tracer:
    def __init__(self, table: Table) -> None:
        self.graph, self.table = table.graph, table
        self.summer = Summer(self.table)
        self.wrapper = Wrapper(self)
        self.paths = Paths(self)
        self.loops = LoopRunner(self)
        self.errors = ErrorWatch(self)
        self.may_use_label_blocks = True
        self.has_unordered_items = False  # whether this trace has made a set or a Counter
        self.reverses_unordered_items = False
        self.axes_of_lengths: dict[Node, Axis] = {}  # for `range(len(labels))`
        self._steps_left: float = MAX_STEPS
        self._refusal: Untraceable | None = None

    def rows(self, cells: list[Node], mask: Node | None = None, *, is_table: bool = False) -> Array:
        """A read-only column, or table, of the rows where `mask` holds."""
        axis = Axis.of_rows(mask or self.graph.true)
        array = (
            Array(self, cells_of(cells, (1, -1)), (axis, None))
            if is_table
            else Array(self, cells_of(cells), (axis,))
        )
        array.cells.flags.writeable = False
        return array

    def data(self, mask: Node | None = None) -> Array:
        data = self.rows(self.table.data_columns, mask, is_table=not self.table.is_vector)
        return with_type(data, self.table.dtype)

    def trace(self, function: Callable[..., Any], *args: Any, unrolled: bool = False) -> Trace:
        self.may_use_label_blocks = not unrolled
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
        self.has_unordered_items, self.reverses_unordered_items = False, reverse
        self._refusal, self.paths.routes = None, {}
        self.graph.steps_left = self._steps_left
        try:
            with np.errstate(all="ignore"), self.errors:
                outcome = self.paths.explore(self.wrapper.wrap(function), args, {})
        except Untraceable as refusal:
            self.remember(refusal)
        finally:
            self._steps_left, self.graph.steps_left = self.graph.steps_left, np.inf
        if self._refusal is not None:
            raise self._refusal
        if (raises := self._raises(outcome)) is not self.graph.false:
            branch = Branch(None, 0, True, "it raises an error on some groups")
            self.paths.routes[branch] = {((raises, True),): None}
        return Trace(self._outputs(outcome), self.paths.routes)

    def _raises(self, outcome: Any) -> Node:
        if isinstance(outcome, Fork):
            return self.graph.where(outcome.test, *map(self._raises, outcome[1:]))
        return self.graph.constant(isinstance(outcome, Raised))

    def _outputs(self, outcome: Any) -> list[Node]:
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

    def refusal(self, reason: str) -> Untraceable:
        return self.remember(Untraceable(reason))

    def remember(self, refusal: Untraceable) -> Untraceable:
        """The first refusal ends the trace, whether or not the user's code catches it."""
        self._refusal = self._refusal or refusal
        return refusal

    def is_deliberate(self, error: Exception) -> bool:
        """Whether the error would be raised on real values too."""
        return error in self.paths.deliberate or self.wrapper.was_raised_by_user(error)

    @staticmethod
    def knows(name: str) -> bool:
        return name in RULES

    @staticmethod
    def intercepts(name: str, args: tuple, options: dict) -> bool:
        return name in ALWAYS or holds_traced(args) or holds_traced(list(options.values()))

    def call(self, name: str, /, *args: Any, **options: Any) -> Any:
        if name not in RULES:
            raise self.refusal(f"`{name}` is not a sum over rows")
        if name not in _TAKE_CONTAINERS:
            args = tuple(map(_as_numpy, args))
            options = {key: _as_numpy(value) for key, value in options.items()}
        try:
            self.graph.spend(STEPS_PER_CALL)
            result = RULES[name](self, *args, **options)
            return with_type(result, RESULT_TYPES[name](*args, **options)) if name in RESULT_TYPES else result
        except Untraceable as refusal:
            self.remember(refusal)
            raise
        except Exception as error:
            if self.is_deliberate(error):
                raise
            raise self.refusal(f"this use of `{name.removeprefix('python.')}` cannot be traced") from error

    def operate(self, name: str, *operands: Any) -> Any:
        """An operator, which on Python's own numbers differs a little from NumPy's function."""
        a, b = operands[0], operands[-1]
        if not (isinstance(a, NUMBERS) and isinstance(b, NUMBERS)):
            if any(map(_is_container, operands)) and not any(_takes_lists(name, x) for x in operands):
                return operate_on_container(self, name, *operands)
            is_array = isinstance(a, _OPERANDS) and isinstance(b, _OPERANDS)
            return self.call(name, *operands) if is_array else NotImplemented
        if self.is_native(a) and self.is_native(b) and name in CELL_RULES:
            result = self._operate_natively(name, operands)
        else:
            result = self.call(name, *operands)
        if name in COMPARISONS and type(result) is Scalar:
            self.paths.note_test(result.node)
        return result

    def _operate_natively(self, name: str, operands: tuple) -> Any:
        graph, nodes = self.graph, list(map(self.node_of, operands))
        graph.spend(STEPS_PER_CALL)
        if name in _DIVISIONS:
            self.paths.raise_where([~graph.truth(nodes[1])], ZeroDivisionError("division by zero"))
        if name == "power" and not nodes[1].sign:
            is_zero, is_inverse = ~graph.truth(nodes[0]), graph.apply("less", nodes[1], 0)
            self.paths.raise_where([is_zero, is_inverse], ZeroDivisionError("0 to a negative power"))
        if not name.startswith("bitwise_") and name not in COMPARISONS:
            nodes = list(map(graph.number, nodes))
        is_fraction = name == "divide" or (name == "power" and not nodes[1].sign)
        is_integer = not is_fraction and all(np.dtype(type_of(x)) in (BOOL, INTEGER) for x in operands)
        return self.native(CELL_RULES[name](graph, *nodes), is_integer)

    def native(self, node: Node, is_integer: bool = False) -> Any:
        """One of Python's own numbers. Where the code asks `is True`, only a real bool will do."""
        if node.is_bool and self.wrapper.tests_identity:
            return self.paths.decide(node)
        return Scalar(self, node, True, INTEGER if is_integer and not node.is_bool else None)

    @staticmethod
    def is_native(value: Any) -> bool:
        return value.native if type(value) is Scalar else type(value) in (int, float, bool)

    def node_of(self, value: Any) -> Node:
        if type(value) is Scalar:
            return value.node
        if isinstance(value, NUMBERS):
            return self.graph.constant(value)
        array = as_array(self, value)
        if array.cells.size != 1 or any(array.axes):
            raise self.refusal("it uses an array as one number")
        return array.cells.item()

    def real(self, value: Traced) -> np.ndarray:
        """The real numbers behind a stand-in, by branching if they are a choice among constants."""
        array = as_array(self, value)
        if any(array.axes):
            raise self.refusal("it hands the rows to code that needs real values")
        return np.array(list(map(self._real_number, array.cells.flat)), type_of(array)).reshape(array.shape)

    def _real_number(self, node: Node) -> Any:
        while node.op != "constant":
            test = deciding_test(node)
            if test is None:
                if any(step.varies & LABEL for step in reachable([node])):
                    raise self.remember(NeedsUnrolling())
                raise self.refusal("it hands a group's figure to code that needs a real value")
            node = self.graph.substitute([node], {test: self.graph.constant(self.paths.decide(test))})[0]
        return bool(node.detail) if node.is_bool else node.detail


def _is_container(value: Any) -> bool:
    return value.container is not None if isinstance(value, Traced) else isinstance(value, list | tuple)


def _takes_lists(name: str, value: Any) -> bool:
    """Whether NumPy handles this operator between the value and a list, element by element."""
    if isinstance(value, NUMBERS):
        return name != "multiply" and not Tracer.is_native(value)
    return isinstance(value, Array | np.ndarray) and not _is_container(value)


def _as_numpy(value: Any) -> Any:
    return value.held_in(None) if type(value) is Array and value.container is not None else value
