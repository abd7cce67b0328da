"""Terms that compare each row's key with a threshold: a quantile, or the key of another row."""

from collections.abc import Callable

import numpy as np

from treesmith.compiler.ir.graph import (
    NODE_SUMS,
    OTHER_ROW,
    PER_ROW,
    ROW,
    Expr,
    PairsRows,
    is_mixed,
    reachable,
)
from treesmith.compiler.ir.operations import COMPARISONS, OPERATIONS
from treesmith.compiler.statistics.columns import MetricTable


def of_other_row(expr: Expr) -> Expr:
    """In a sum over pairs, a value of the row that is not being summed over. To that sum it is a constant."""
    if not expr.varies & PER_ROW:
        return expr
    if expr.varies & OTHER_ROW:
        raise PairsRows
    return expr.graph.leaf("other", expr, NODE_SUMS | OTHER_ROW, expr.sign, expr.is_bool)


def _other_rows(expr: Expr) -> list[Expr]:
    return [step for step in reachable([expr], lambda step: step.varies & OTHER_ROW) if step.op == "other"]


def of_own_row(expr: Expr) -> Expr:
    """Once the sum is taken, the other row is the only one."""
    return expr.graph.substitute([expr], {leaf: leaf.detail for leaf in _other_rows(expr)}, OTHER_ROW)[0]


def rows_swapped(expr: Expr) -> Expr:
    """The value with the two rows of a pair in each other's roles."""
    mixed = reachable([expr], lambda step: step.varies & OTHER_ROW)
    parts = [expr, *(arg for step in mixed for arg in step.args)]
    swaps = {
        part: of_other_row(part) for part in parts if part.varies & PER_ROW and not part.varies & OTHER_ROW
    }
    return expr.graph.substitute([expr], swaps | {leaf: leaf.detail for leaf in _other_rows(expr)})[0]


def sum_over_pairs(
    table: MetricTable, term: Expr, sum_of: Callable[[Expr, tuple[Expr, bool] | None], Expr]
) -> Expr:
    """The sum of a term that has one form below the other row's key, one at it, and one above.

    `sum_of(term, (key, above))` sums over the rows beyond that key, and `sum_of(term, None)` over them all.
    """
    steps = reachable([term], lambda step: step.varies & PER_ROW and step.varies & OTHER_ROW)
    pairs = (step.args[::way] for step in steps if len(step.args) == 2 for way in (1, -1))
    keys = {a for a, b in pairs if b.op == "other" and b.detail is a and a.varies == ROW}
    if len(keys) != 1:
        raise PairsRows
    [key] = keys
    graph, other = term.graph, of_other_row(key)
    is_known = key.is_number() if table.has_gaps(key) else graph.true
    below, at, above = (on_one_side(term, key, other, sign) for sign in (-1, 0, 1))
    total = sum_of(graph.where(is_known, at, 0), None)
    for form, is_above in ((below, False), (above, True)):
        if form is not at:
            total += sum_of(graph.where(is_known, form - at, 0), (key, is_above))
    if is_known is graph.true:
        return total
    # NaN is neither below, at nor above any key.
    own_gap, other_gap = (graph.substitute([term], {x: graph.constant(np.nan)})[0] for x in (key, other))
    total += sum_of(graph.where(is_known, 0, own_gap), None)
    return graph.where(other.is_number(), total, sum_of(other_gap, None))


def on_one_side(term: Expr, key: Expr, threshold: Expr, sign: int) -> Expr:
    """The term, simplified for the rows on which `key - threshold` has this sign."""
    graph = term.graph
    signs = {key - threshold: sign, threshold - key: -sign}
    new: dict[Expr, Expr] = {}

    def sign_of(expr: Expr) -> int | None:
        if expr.op == "constant" and not np.isnan(expr.detail):
            return int(np.sign(expr.detail))
        return signs.get(expr)

    def sign_of_difference(a: Expr, b: Expr) -> int | None:
        if {a, b} == {key, threshold}:
            return sign if a is key else -sign
        first, second = sign_of(a), sign_of(b)
        if first is None or second is None or first == second != 0:
            return None
        return int(np.sign(first - second))

    for step in reachable([term], is_mixed):
        args = [new.get(arg, arg) for arg in step.args]
        result = graph.rebuild(step, args)
        if len(args) == 2 and (gap := sign_of_difference(*args)) is not None:
            if step.op in COMPARISONS:
                result = graph.constant(bool(OPERATIONS[step.op].evaluate(gap, 0)))
            elif step.op in ("maximum", "max", "minimum", "min"):
                smaller, larger = args if gap < 0 else args[::-1]
                result = larger if step.op.startswith("max") else smaller
        known = [x for x in map(sign_of, args) if x is not None]
        if len(known) == len(args) and step.op in ("multiply", "negative", "absolute"):
            signs[result] = int(OPERATIONS[step.op].evaluate(*known))
            if step.op == "absolute":
                result = {-1: -args[0], 0: graph.zero, 1: args[0]}[known[0]]
                signs[result] = abs(known[0])
        new[step] = result
    return new.get(term, term)
