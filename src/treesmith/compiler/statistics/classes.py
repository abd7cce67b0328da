"""Recognises sums over labels that need only the sum of c * c or of c * ln(c), whatever their spelling."""

import math

import numpy as np

from treesmith.compiler.ir.graph import LABEL, NOT_NEGATIVE, POSITIVE, Node, reachable
from treesmith.compiler.ir.operations import OPERATIONS
from treesmith.compiler.statistics.sums import Summer

# {(i, j): coefficient} stands for the sum of coefficient * c**i * ln(c)**j, for a count c above 0.
Polynomial = dict[tuple[int, int], Node]

_LOG_SCALES = {"log": 1.0, "log2": 1 / math.log(2), "log10": 1 / math.log(10)}


def vanishes_with(node: Node, count: Node) -> bool:
    """Whether `node` is 0 or false wherever `count` is 0, taking other figures to be finite and not 0."""
    known: dict[Node, float] = {count: 0.0}
    for step in reachable(
        [node], lambda step: step is not count and (step.index > count.index or not step.varies)
    ):
        args = [known.get(arg) for arg in step.args]
        value = None
        if step.op == "constant":
            value = step.detail
        elif step.op == "where" and args[0] is not None:
            value = args[1] if args[0] else args[2]
        elif step.op in OPERATIONS and None not in args:
            with np.errstate(all="ignore"):
                value = float(OPERATIONS[step.op].evaluate(*args))
        elif (step.op in ("multiply", "logical_and") and 0 in args) or (step.op == "divide" and args[0] == 0):
            value = 0.0
        if value is not None:
            known[step] = value
    return known.get(node) == 0


def sum_over_labels(summer: Summer, term: Node, n_labels: int) -> Node:
    graph = summer.graph
    term = graph.number(term)
    if not term.varies & LABEL:
        return term * n_labels
    leaves = [step for step in reachable([term], lambda step: step.varies & LABEL) if not step.args]
    if len(leaves) == 1 and leaves[0].op == "count":
        summary = _summarised(summer, term, leaves[0], n_labels)
        if summary is not None:
            return summary
    return graph.over_labels("label_sum", term, n_labels)


def _summarised(summer: Summer, term: Node, count: Node, n_labels: int) -> Node | None:
    graph = summer.graph
    side, block = count.detail
    total = summer.column_sum(side, block.column)
    if term is count:
        return total
    polynomial = _polynomial(term, count) if count.sign and vanishes_with(term, count) else None
    if polynomial is None or not set(polynomial) <= {(1, 0), (2, 0), (1, 1)}:
        return None
    varies = count.varies & ~LABEL
    sums = {
        (1, 0): total,
        (2, 0): graph.leaf("squares", count.detail, varies, NOT_NEGATIVE),
        (1, 1): graph.leaf("entropy", count.detail, varies),
    }
    result = sum((coefficient * sums[powers] for powers, coefficient in polynomial.items()), graph.zero)
    if len(polynomial) > 1:  # the terms cancel for a group of one label
        result = graph.apply("settle", result)
    if total.sign == POSITIVE:
        return result
    return graph.where(total, result, graph.substitute([term], {count: graph.zero}, LABEL)[0] * n_labels)


def _polynomial(node: Node, count: Node) -> Polynomial | None:
    graph = node.graph
    if node is count:
        return {(1, 0): graph.one}
    if not node.varies & LABEL:
        return {} if node is graph.zero else {(0, 0): node}
    if node.op == "where":
        holds = _holds(node.args[0], count)
        return None if holds is None else _polynomial(node.args[1 if holds else 2], count)
    a, b = _polynomial(node.args[0], count), _polynomial(node.args[-1], count)
    if a is None or b is None:
        return None
    if node.op == "negative":
        return {powers: -coefficient for powers, coefficient in a.items()}
    if node.op in ("add", "subtract"):
        return {key: graph.apply(node.op, a.get(key, graph.zero), b.get(key, graph.zero)) for key in a | b}
    if node.op == "multiply":
        product: Polynomial = {}
        for (i, j), first in a.items():
            for (k, m), second in b.items():
                product[i + k, j + m] = product.get((i + k, j + m), graph.zero) + first * second
        return product
    if len(b) != 1 or next(iter(b))[1]:
        return None
    (power, _), scale = next(iter(b.items()))
    if node.op == "divide":
        return {(i - power, j): coefficient / scale for (i, j), coefficient in a.items()}
    if node.op in _LOG_SCALES and scale.sign:
        return {(0, 0): graph.apply(node.op, scale), (0, 1): graph.constant(power * _LOG_SCALES[node.op])}
    return None


def _holds(test: Node, count: Node) -> bool | None:
    """Whether a test is true for every count above 0, or false for every one; None if that is not known."""
    if test.op in ("logical_and", "logical_or", "logical_not"):
        outcomes = [_holds(arg, count) for arg in test.args]
        return None if None in outcomes else bool(OPERATIONS[test.op].evaluate(*outcomes))
    if len(test.args) != 2 or test.graph.zero not in test.args or test.args[0].is_bool:
        return None
    flipped = test.args[0] is test.graph.zero
    polynomial = _polynomial(test.args[flipped], count)
    if polynomial is None or list(polynomial) != [(1, 0)] or not polynomial[1, 0].sign:
        return None
    return bool(OPERATIONS[test.op].evaluate(*((0, 1) if flipped else (1, 0))))
