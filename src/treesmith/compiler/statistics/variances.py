"""The mean variance of several targets, as formulas that loop over the targets.

Tracing would write the same steps out for each target, which takes seconds to compile for hundreds of them.
These formulas are as short for any number, and are checked against the metric's Python as traced ones are.
"""

from collections.abc import Callable

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.statistics.columns import LEFT, RIGHT, WHOLE
from treesmith.compiler.statistics.sums import SumBuilder
from treesmith.metrics.several_targets import MeanOfVariances


def _mean_variance(sums: SumBuilder) -> Expr:
    total, squares = (_moments(sums, WHOLE, power) for power in (1, 2))
    n = sums.column_sum(WHOLE, sums.unit)
    return _mean_over_targets(sums, squares - total * total / n) / n


def _fall_in_variance(sums: SumBuilder) -> Expr:
    n_left, n_right, n = (sums.column_sum(side, sums.unit) for side in (LEFT, RIGHT, WHOLE))
    residual = _moments(sums, LEFT, 1) - _moments(sums, WHOLE, 1) * (n_left / n)
    return _mean_over_targets(sums, residual * residual) / (n_left * n_right)


def _moments(sums: SumBuilder, side: str, power: int) -> Expr:
    """For each target, a side's sum of this power of its distance from the node's centre."""
    columns = tuple(sums.unit._replace(factors=(y,) * power) for y in sums.table.data_columns)
    return sums.each_sum(side, columns)


def _mean_over_targets(sums: SumBuilder, term: Expr) -> Expr:
    n_targets = len(sums.table.data_columns)
    return sums.graph.over_classes("class_sum", term, n_targets) / n_targets


def formula_for(method: object) -> Callable[[SumBuilder], Expr] | None:
    """What makes the formula of a metric's method, if that need not be traced."""
    if method is MeanOfVariances.compute_metric:
        return _mean_variance
    return _fall_in_variance if method is MeanOfVariances.compute_delta else None
