"""Expressions as a graph in which equal subexpressions are one node.

One graph holds values per row, per label and per group; `Node.varies` tells them apart.
"""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from treesmith.compiler.ir.operations import COMMUTATIVE, COMPARISONS, LOGICAL, OPERATIONS, OVER_LABELS

# What a value depends on: the row's data, the row's side, the label, the node's sums, the cut's sums.
ROW, SIDE, LABEL, NODE, CUT = 1, 2, 4, 8, 16
PER_ROW = ROW | SIDE
ANY_SIGN, NOT_NEGATIVE, POSITIVE = 0, 1, 2

# The work that all of one metric's traces may do: about a second's. It is counted and not timed, so that a
# busy machine compiles the same metrics. A step is about a microsecond.
MAX_STEPS = 1_000_000

PAIRS_ROWS = "it pairs every row with every other"


class Untraceable(BaseException):
    """The metric is not a formula over sums. Not an `Exception`, which the user's code might swallow."""


class NeedsUnrolling(Untraceable):
    """The metric treats labels in a way that needs a plain column for each."""


class Node:
    """A leaf, which `detail` identifies, or an operation on `args`. Arguments have lower indices."""

    __slots__ = ("args", "detail", "graph", "index", "is_bool", "op", "sign", "varies")

    def __init__(
        self, graph: "Graph", op: str, args: tuple, detail: Any, varies: int, is_bool: bool, sign: int
    ) -> None:
        self.graph, self.op, self.detail = graph, op, detail
        self.args: tuple[Node, ...] = args
        self.varies, self.is_bool, self.sign = varies, is_bool, sign
        self.index = len(graph.nodes)

    def __add__(self, other: Any) -> "Node":
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return self.graph.apply("subtract", self, other)

    def __mul__(self, other: Any) -> "Node":
        return self.graph.apply("multiply", self, other)

    def __truediv__(self, other: Any) -> "Node":
        return self.graph.apply("divide", self, other)

    def __and__(self, other: Any) -> "Node":
        return self.graph.apply("logical_and", self, other)

    def __or__(self, other: Any) -> "Node":
        return self.graph.apply("logical_or", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Node":
        return self.graph.apply("subtract", other, self)

    def __rtruediv__(self, other: Any) -> "Node":
        return self.graph.apply("divide", other, self)

    def __neg__(self) -> "Node":
        return self.graph.apply("negative", self)

    def __abs__(self) -> "Node":
        return self.graph.apply("absolute", self)

    def __invert__(self) -> "Node":
        return self.graph.apply("logical_not", self)


class Graph:
    """Makes nodes, and simplifies them only in ways that change no result."""

    def __init__(self) -> None:
        self.nodes: dict[tuple, Node] = {}
        self._applied: dict[tuple, Node] = {}
        self.steps_left: float = np.inf
        self.zero, self.one = self.constant(0), self.constant(1)
        self.false, self.true = self.constant(False), self.constant(True)

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise Untraceable("there are too many ways through its loops and `if` statements")

    def leaf(self, op: str, detail: Any, varies: int, sign: int = ANY_SIGN, is_bool: bool = False) -> Node:
        key = (op, detail, is_bool)
        if key not in self.nodes:
            self.nodes[key] = Node(self, op, (), detail, varies, is_bool, sign)
        return self.nodes[key]

    def constant(self, value: Any) -> Node:
        is_bool = type(value) in (bool, np.bool_)
        value = float(value) if value == value else np.nan  # one NaN object, so that it is found again
        sign = POSITIVE if value > 0 else NOT_NEGATIVE if value == 0 else ANY_SIGN
        return self.leaf("constant", value, 0, sign, is_bool)

    def apply(self, op: str, *args: Any) -> Node:
        if type(args[0]) is not Node or type(args[-1]) is not Node:
            args = tuple(arg if type(arg) is Node else self.constant(arg) for arg in args)
        self.steps_left -= 1
        node = self._applied.get((op, args))
        if node is None:
            self.spend(4)
            typed = self._typed(op, args)
            node = self._applied[op, args] = self._simplified(op, typed) or self._make(op, typed)
        return node

    def where(self, condition: Node, if_true: Any, if_false: Any) -> Node:
        if_true = if_true if type(if_true) is Node else self.constant(if_true)
        return self.apply("where", condition, if_true, if_false)

    def number(self, node: Node) -> Node:
        return self.apply("number", node) if node.is_bool else node

    def truth(self, node: Node) -> Node:
        return node if node.is_bool else self.apply("not_equal", node, self.zero)

    def scale_error(self, error: Node, factor: Node) -> Node:
        """A product in which no error stays no error, even beside an infinite factor."""
        return error if error is self.zero else error * factor

    def over_labels(self, op: str, term: Node, n_labels: int) -> Node:
        key = (op, term, n_labels)
        if key not in self.nodes:
            varies = term.varies & ~LABEL | NODE
            self.nodes[key] = Node(self, op, (term,), n_labels, varies, False, min(term.sign, NOT_NEGATIVE))
        return self.nodes[key]

    def rebuild(self, node: Node, args: list[Node]) -> Node:
        """The same operation as `node`, on other arguments."""
        if node.op in OVER_LABELS:
            return self.over_labels(node.op, args[0], node.detail)
        return self.apply(node.op, *args) if args else node

    def substitute(self, roots: list[Node], replacements: dict[Node, Node], within: int = -1) -> list[Node]:
        """Replace nodes, looking only inside those that vary in one of the ways `within`."""
        if not replacements:
            return roots
        new = dict(replacements)
        for node in reachable(roots, lambda node: bool(node.varies & within) and node not in replacements):
            if any(arg in new for arg in node.args):
                new[node] = self.rebuild(node, [new.get(arg, arg) for arg in node.args])
        return [new.get(root, root) for root in roots]

    def _typed(self, op: str, args: tuple[Node, ...]) -> tuple[Node, ...]:
        if op == "where":
            condition, a, b = args
            choices = (a, b) if a.is_bool and b.is_bool else (self.number(a), self.number(b))
            return (self.truth(condition), *choices)
        if op in LOGICAL:
            args = tuple(map(self.truth, args))
        elif op != "number" and (args[0].is_bool or args[-1].is_bool):
            args = tuple(map(self.number, args))
        return args[::-1] if op in COMMUTATIVE and _rank(args[0]) > _rank(args[-1]) else args

    def _make(self, op: str, args: tuple[Node, ...]) -> Node:
        key = (op, args)
        if key not in self.nodes:
            varies = args[0].varies | args[-1].varies | args[len(args) // 2].varies
            is_bool = op in COMPARISONS or op in LOGICAL or (op == "where" and args[1].is_bool)
            sign = NOT_NEGATIVE if is_bool else _sign(op, args)
            self.nodes[key] = Node(self, op, args, None, varies, is_bool, sign)
        return self.nodes[key]

    def _simplified(self, op: str, args: tuple[Node, ...]) -> Node | None:
        a, b = args[0], args[-1]
        if op == "where":
            return self._simplified_choice(*args)
        if a.op == b.op == "constant":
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
        if op == "multiply" and a.op == b.op == "number":
            return self.number(a.args[0] & b.args[0])
        if op == "subtract" and a is self.one and b.op == "number":
            return self.number(~b.args[0])
        if op == "absolute" and a.sign:
            return a
        return self._simplified_power(a, b.detail) if op == "power" and b.op == "constant" else None

    def _simplified_choice(self, condition: Node, a: Node, b: Node) -> Node | None:
        if condition is self.true or a is b:
            return a
        if condition is self.false:
            return b
        if a.is_bool:
            return (condition & a) | (~condition & b)
        return self.number(condition) if a is self.one and b is self.zero else None

    def _simplified_logic(self, op: str, a: Node, b: Node) -> Node | None:
        if op == "logical_not":
            return a.args[0] if a.op == op else None
        if op == "logical_xor":
            return a if b is self.false else ~a if b is self.true else None
        decisive = self.false if op == "logical_and" else self.true
        if b is decisive or (b.op == "logical_not" and b.args[0] is a):
            return decisive
        return a if a is b or b.op == "constant" else None

    def _simplified_comparison(self, op: str, a: Node, b: Node) -> Node | None:
        if b is self.zero and a.sign == POSITIVE and a.op == "sum":  # a side is never empty
            return self.constant(OPERATIONS[op].evaluate(1, 0))
        if a.op == "number" and b.op == "constant":
            outcomes = (self.constant(OPERATIONS[op].evaluate(x, b.detail)) for x in (1, 0))
            return self.where(a.args[0], *outcomes)
        return None

    def _simplified_power(self, base: Node, exponent: float) -> Node | None:
        if exponent in (1, 2, 3, 4):
            return base if exponent == 1 else self.apply("power", base, exponent - 1) * base
        if exponent in (-0.5, -1, -2):
            return 1 / self.apply("power", base, -exponent)
        if exponent in (0.5, 1.5):
            return self.apply("sqrt", base) * (base if exponent > 1 else self.one)
        return None


def _rank(node: Node) -> int:
    """Puts the arguments of a commutative operation in one order, constants last."""
    return node.index + 2 * MAX_STEPS * (node.op == "constant")


def _sign(op: str, args: tuple[Node, ...]) -> int:
    """What is known of the result's sign, NaN aside."""
    a, b = args[0], args[-1]
    if op in ("add", "maximum", "max"):
        return max(a.sign, b.sign) if op != "add" or (a.sign and b.sign) else ANY_SIGN
    if op in ("multiply", "divide", "minimum", "min"):
        return max(min(a.sign, b.sign), a is b and op == "multiply")
    if op == "where":
        return min(args[1].sign, b.sign)
    return NOT_NEGATIVE if op in ("number", "absolute", "sqrt", "exp") else ANY_SIGN


def reachable(roots: Iterable[Node], enter: Callable[[Node], Any] | None = None) -> list[Node]:
    """The nodes that `roots` need, arguments first. Those that fail `enter` are left out, with their own."""
    found: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node not in found and (enter is None or enter(node)):
            found.add(node)
            waiting += node.args
            node.graph.steps_left -= 1
    return sorted(found, key=attrgetter("index"))


def evaluate(steps: list[Node], values: dict[Node, Any]) -> None:
    """Fill `values`, which holds the columns already, with NumPy's result for each per-row step."""
    with np.errstate(all="ignore"):
        for node in steps:
            if node.args:
                values[node] = OPERATIONS[node.op].evaluate(*[values[arg] for arg in node.args])
            elif node.op == "constant":
                values[node] = np.bool_(node.detail) if node.is_bool else np.float64(node.detail)
            else:
                raise Untraceable("it depends on the order of the rows")
