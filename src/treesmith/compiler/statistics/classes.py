"""Recognises sums over classes that need only the sum of c * c or of c * ln(c), whatever their spelling."""

import math

import numpy as np

from treesmith.compiler.ir.graph import CLASS, NOT_NEGATIVE, POSITIVE, Expr, reachable
from treesmith.compiler.ir.operations import OPERATIONS
from treesmith.compiler.statistics.sums import SumBuilder

MAX_PLAIN_CLASSES = 4  # beyond these, counting by class is cheaper than a column for each class

# {(i, j): coefficient} stands for the sum of coefficient * c**i * ln(c)**j, for a count c above 0.
Polynomial = dict[tuple[int, int], Expr]

_LOG_SCALES = {"log": 1.0, "log2": 1 / math.log(2), "log10": 1 / math.log(10)}


def vanishes_with(expr: Expr, count: Expr) -> bool:
    """Whether `expr` is 0 or false wherever `count` is 0, taking other statistics to be finite and not 0."""
    known: dict[Expr, float] = {count: 0.0}
    steps = reachable([expr], lambda x: x is not count and (x.index > count.index or not x.varies))
    for step in steps:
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
    return known.get(expr) == 0


def sum_over_classes(sums: SumBuilder, term: Expr, n_classes: int) -> Expr:
    graph = sums.graph
    term = graph.number(term)
    if not term.varies & CLASS:
        return term * n_classes
    leaves = [step for step in reachable([term], lambda step: step.varies & CLASS) if not step.args]
    if len(leaves) == 1 and leaves[0].op == "count":
        summary = _summarised(sums, term, leaves[0], n_classes)
        if summary is not None:
            return summary
    return graph.over_classes("class_sum", term, n_classes)


def _summarised(sums: SumBuilder, term: Expr, count: Expr, n_classes: int) -> Expr | None:
    """The sum of the term over the classes, without a loop over them, if the summaries give it."""
    graph = sums.graph
    side, counted = count.detail
    total = sums.column_sum(side, counted.column)
    if term is count:
        return total
    polynomial = _polynomial(term, count) if count.sign and vanishes_with(term, count) else None
    if polynomial is None or not set(polynomial) <= {(1, 0), (2, 0), (1, 1)}:
        return None
    varies = count.varies & ~CLASS
    summaries = {
        (1, 0): total,
        (2, 0): graph.leaf("squares", count.detail, varies, NOT_NEGATIVE),
        (1, 1): graph.leaf("entropy", count.detail, varies),
    }
    result = sum((factor * summaries[powers] for powers, factor in polynomial.items()), graph.zero)
    if len(polynomial) > 1:  # the terms cancel for a group of one class
        result = graph.apply("snap", result)
    if total.sign == POSITIVE:
        return result
    return graph.where(total, result, graph.substitute([term], {count: graph.zero}, CLASS)[0] * n_classes)


def _polynomial(expr: Expr, count: Expr) -> Polynomial | None:
    graph = expr.graph
    if expr is count:
        return {(1, 0): graph.one}
    if not expr.varies & CLASS:
        return {} if expr is graph.zero else {(0, 0): expr}
    if expr.op == "where":
        holds = _holds(expr.args[0], count)
        return None if holds is None else _polynomial(expr.args[1 if holds else 2], count)
    a, b = _polynomial(expr.args[0], count), _polynomial(expr.args[-1], count)
    if a is None or b is None:
        return None
    if expr.op == "negative":
        return {powers: -coefficient for powers, coefficient in a.items()}
    if expr.op in ("add", "subtract"):
        return {key: graph.apply(expr.op, a.get(key, graph.zero), b.get(key, graph.zero)) for key in a | b}
    if expr.op == "multiply":
        product: Polynomial = {}
        for (i, j), first in a.items():
            for (k, m), second in b.items():
                product[i + k, j + m] = product.get((i + k, j + m), graph.zero) + first * second
        return product
    if len(b) != 1 or next(iter(b))[1]:
        return None
    (power, _), scale = next(iter(b.items()))
    if expr.op == "divide":
        return {(i - power, j): coefficient / scale for (i, j), coefficient in a.items()}
    if expr.op in _LOG_SCALES and scale.sign:
        return {(0, 0): graph.apply(expr.op, scale), (0, 1): graph.constant(power * _LOG_SCALES[expr.op])}
    return None


def _holds(test: Expr, count: Expr) -> bool | None:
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
