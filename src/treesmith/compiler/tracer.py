"""Runs a metric's method on stand-in arrays, to get its result as a formula over sums."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.axes import Axis
from treesmith.compiler.graph import LABEL, PER_ROW, NeedsUnrolling, Node, Untraceable, reachable
from treesmith.compiler.loops import LoopRunner
from treesmith.compiler.paths import NUMBERS, Fork, Paths, Raised
from treesmith.compiler.rules import ALWAYS, RULES
from treesmith.compiler.rules.elements import CELL_RULES
from treesmith.compiler.sums import Summer
from treesmith.compiler.table import Table
from treesmith.compiler.terms import deciding_test
from treesmith.compiler.values import Array, Scalar, Traced, as_array, cells_of, holds_traced
from treesmith.compiler.wrapping import Wrapper

_DIVISIONS = ("divide", "floor_divide", "remainder")
_OPERANDS = (Array, np.ndarray, list, tuple, *NUMBERS)


class Tracer:
    def __init__(self, table: Table) -> None:
        self.graph, self.table = table.graph, table
        self.summer = Summer(self.table)
        self.wrapper = Wrapper(self)
        self.paths = Paths(self)
        self.loops = LoopRunner(self)
        self.may_use_label_blocks = True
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
        return self.rows(self.table.data_columns, mask, is_table=True)

    def trace(self, function: Callable[..., Any], *args: Any, unrolled: bool = False) -> list[Node]:
        """The nodes of a number or a vector. One that varies by label stands for a whole vector."""
        self.may_use_label_blocks, self._refusal = not unrolled, None
        try:
            with np.errstate(all="ignore"):
                outcome = self.paths.explore(self.wrapper.wrap(function), args, {})
            if self._refusal is not None:  # a bare `except` swallowed it
                raise self._refusal
            return self._outputs(outcome)
        except NeedsUnrolling:
            if unrolled:
                raise
        return self.trace(function, *args, unrolled=True)

    def _outputs(self, outcome: Any) -> list[Node]:
        graph = self.graph
        if isinstance(outcome, Raised):  # the self-check falls back to Python if it meets such a case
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
        self._refusal = Untraceable(reason)
        return self._refusal

    @staticmethod
    def knows(name: str) -> bool:
        return name in RULES

    @staticmethod
    def intercepts(name: str, args: tuple, options: dict) -> bool:
        return name in ALWAYS or holds_traced(args) or holds_traced(list(options.values()))

    def call(self, name: str, /, *args: Any, **options: Any) -> Any:
        if name not in RULES:
            raise self.refusal(f"`{name}` is not a sum over rows")
        try:
            return RULES[name](self, *args, **options)
        except Untraceable as refusal:
            self._refusal = refusal
            raise
        except Exception as error:
            if error in self.paths.deliberate or self.wrapper.was_raised_by_user(error):
                raise
            raise self.refusal(f"this use of `{name.removeprefix('python.')}` cannot be traced") from error

    def operate(self, name: str, *operands: Any) -> Any:
        """An operator, which on Python's own numbers differs a little from NumPy's function."""
        a, b = operands[0], operands[-1]
        if not (isinstance(a, NUMBERS) and isinstance(b, NUMBERS)):
            is_array = isinstance(a, _OPERANDS) and isinstance(b, _OPERANDS)
            return self.call(name, *operands) if is_array else NotImplemented
        nodes = list(map(self.node_of, operands))
        native = self.is_native(a) and self.is_native(b)
        if native and name in _DIVISIONS and self.wrapper.catches_errors:
            self.paths.require(nodes[1:], ZeroDivisionError("division by zero"))
        if nodes[0].is_bool and nodes[-1].is_bool and name in ("add", "invert") and native:
            nodes = list(map(self.graph.number, nodes))
        return Scalar(self, CELL_RULES[name](self.graph, *nodes), native)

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
        return np.reshape([self._real_number(cell) for cell in array.cells.flat], array.cells.shape)

    def _real_number(self, node: Node) -> Any:
        while node.op != "constant":
            test = deciding_test(node)
            if test is None:
                if any(step.varies & LABEL for step in reachable([node])):
                    raise NeedsUnrolling
                raise self.refusal("it hands a group's figure to code that needs a real value")
            node = self.graph.substitute([node], {test: self.graph.constant(self.paths.decide(test))})[0]
        return bool(node.detail) if node.is_bool else node.detail
