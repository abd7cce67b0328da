"""From a traced formula to the steps that run: exact zeros, rounding bounds and few divisions.

A formula's `Structure` holds no constant or column, so that all the work here, and the machine code that
follows, is shared by every fit with a formula of that shape.
"""

from collections import Counter
from typing import Any, NamedTuple

from treesmith.compiler.ir.graph import CUT, LABEL, NODE, NOT_NEGATIVE, Graph, Node, reachable
from treesmith.compiler.ir.operations import COMPARISONS, EPSILON, EXACT, OPERATIONS, OVER_LABELS

SUMMED = ("sum", "count", "squares", "entropy")  # the leaves that carry noise


class Structure(NamedTuple):
    """Steps (op, arguments, detail, varies, sign). A leaf's detail says where its value is found."""

    steps: tuple[tuple, ...]
    outputs: tuple[int, ...]


def structure_of(outputs: list[Node], locate: Any) -> Structure:
    """`locate(leaf)` gives a leaf's place. Each use of a constant has its own, whatever its value."""
    steps: list[tuple] = []
    places: dict[Node, int] = {}

    def place(node: Node) -> int:
        if node.op != "constant":
            return places[node]
        if node.detail == 0 or node.is_bool:
            steps.append(("constant", (), node.detail if not node.is_bool else str(bool(node.detail)), 0, 0))
        else:
            steps.append(("input", (), locate(node), NODE, 0))
        return len(steps) - 1

    for node in _depth_first(outputs):
        args = tuple(map(place, node.args))
        steps.append((node.op, args, node.detail if args else locate(node), node.varies, node.sign))
        places[node] = len(steps) - 1
    results = tuple(map(place, outputs))
    return Structure(tuple(steps), results)


def _depth_first(outputs: list[Node]) -> list[Node]:
    """The varying nodes, in an order that does not depend on what else was traced."""
    order: dict[Node, None] = {}
    waiting = [(node, False) for node in outputs]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            order[node] = None
        elif node not in order and node.op != "constant":
            waiting.append((node, True))
            waiting += [(arg, False) for arg in node.args]
    return list(order)


class Lowered:
    """The outputs with near-zeros made exact where it matters, and a bound on each one's rounding.

    Sums of whole numbers are exact, and need no allowance for noise. With `noisy` sums, a difference or a
    comparison that is within the noise is read as a tie, as it would be on the true sums.
    """

    def __init__(self, structure: Structure, noisy: bool) -> None:
        self.graph = Graph()
        self.noisy = noisy
        self.near_ties: list[Node] = []  # true where a value was within rounding of a tie
        self._errors: dict[Node, Node] = {}
        outputs = self._restored(structure)
        self._delicate = _delicate_nodes(outputs)
        steps = reachable(outputs)
        self._divisors = Counter(n.args[1] for n in steps if n.op == "divide" and n not in self._delicate)
        new: dict[Node, Node] = {}
        for node in steps:
            new[node] = self._lowered(node, [new[arg] for arg in node.args])
        self.outputs = [new[node] for node in outputs]

    def bound(self, node: Node) -> Node:
        error = self._error(node)
        return self.graph.where(self.graph.apply("less", error, float("inf")), error, 0)

    def _restored(self, structure: Structure) -> list[Node]:
        graph = self.graph
        nodes: list[Node] = []
        for op, places, detail, varies, sign in structure.steps:
            args = [nodes[place] for place in places]
            if op == "constant":
                nodes.append(graph.constant(detail == "True" if isinstance(detail, str) else detail))
            elif op in OVER_LABELS:
                nodes.append(graph.over_labels(op, args[0], detail))
            else:
                nodes.append(graph.apply(op, *args) if args else graph.leaf(op, detail, varies, sign))
        return [graph.number(nodes[place]) for place in structure.outputs]

    def _lowered(self, node: Node, args: list[Node]) -> Node:
        is_delicate = node in self._delicate
        if node.op == "settle":
            return self._snapped(args[0]) if is_delicate else args[0]
        if node.op == "divide" and not is_delicate:
            is_hoisted = node.args[0].varies & (CUT | LABEL) & ~node.args[1].varies
            if is_hoisted or self._divisors[node.args[1]] > 1:
                return args[0] * (1 / args[1])
        lowered = self.graph.rebuild(node, args)
        if self.noisy and node.op == "subtract" and is_delicate:
            return self._snapped(lowered)
        if self.noisy and node.op in COMPARISONS and not self._is_settled_test(node):
            tie = self._is_within(args[0] - args[1], self._error(args[0]) + self._error(args[1]))
            return self.graph.where(tie, bool(OPERATIONS[node.op].evaluate(0, 0)), lowered)
        return lowered

    def _is_settled_test(self, test: Node) -> bool:
        """A test against 0 of something whose zeros are exact already."""
        a, b = test.args
        return a is b or (b is self.graph.zero and (bool(a.sign) or a.op in ("settle", "subtract")))

    def _is_within(self, value: Node, error: Node) -> Node:
        self.near_ties.append(self.graph.apply("less", abs(value), error))
        return self.near_ties[-1]

    def _snapped(self, value: Node) -> Node:
        return self.graph.where(self._is_within(value, self._error(value)), 0, value)

    def _error(self, root: Node) -> Node:
        for node in reachable([root], lambda node: node not in self._errors and not node.is_bool):
            self._errors[node] = self._own_error(node)
        return self._errors.get(root, self.graph.zero)

    def _own_error(self, node: Node) -> Node:
        graph = self.graph
        if not node.args:
            if node.op not in SUMMED:
                return graph.zero
            error = graph.leaf("error", (node.op, node.detail), node.varies & ~LABEL, NOT_NEGATIVE)
            if node.op == "count":
                return graph.where(node, error, 0) if self.noisy else graph.zero
            return error if self.noisy or node.op != "sum" else graph.zero
        errors = [self._errors.get(arg, graph.zero) for arg in node.args]
        if node.op == "label_sum":
            return graph.over_labels("label_sum", errors[0] + 4 * EPSILON * abs(node.args[0]), node.detail)
        if node.op in OVER_LABELS:
            return graph.over_labels("label_max", graph.apply("max", 0, errors[0]), node.detail)
        rule = OPERATIONS[node.op].error
        if rule is None:
            return graph.zero
        is_exact = all(error is graph.zero for error in errors)
        carried = graph.zero if is_exact else rule(graph, node, *node.args, *errors)
        return carried if node.op in EXACT else carried + EPSILON * abs(node)


def _delicate_nodes(outputs: list[Node]) -> set[Node]:
    """The nodes whose last bits reach a test, a divisor, a root or a logarithm."""
    steps = [node for node in reachable(outputs) if node.op in OPERATIONS]
    delicate = set(reachable(node.args[i] for node in steps for i in OPERATIONS[node.op].delicate))
    # Where a variance is read as exactly 0, a moment that is divided by it must not keep its rounding.
    cancelling = {node for node in steps if node.op == "settle"}
    return delicate | cancelling if delicate & cancelling else delicate
