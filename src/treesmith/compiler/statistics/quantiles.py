"""A group's quantiles, and sums of values that change their form at one, as `abs(y - median)` does.

All are folds, so a pass can compute them for any cut. Those of one side also carry a `SideStatistic` as their
meaning, by which the search follows them from cut to cut without a pass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import CUT_SUMS, IN_PASS, PER_ROW, ROW, SIDE, Expr, FoldDetail, reachable
from treesmith.compiler.ir.operations import COMPARISONS
from treesmith.compiler.program import AT_LOWER, BELOW_LOWER, LOWER, UPPER
from treesmith.compiler.statistics.columns import LEFT, RIGHT, MetricTable, SumColumn
from treesmith.compiler.statistics.folds import FoldBuilder, Order, count_extra_rows
from treesmith.compiler.statistics.thresholds import on_one_side


class Place(NamedTuple):
    """Picks the last row, in sorted order, with less than this weight before it; failing that, the first."""

    weight: Expr
    is_strict: bool = True  # or else exactly this weight will do too


class Quantile(NamedTuple):
    """The rows on one side of which `members` holds, and two neighbouring places among their keys."""

    side: str
    members: Expr
    key: Expr
    lower: Place
    upper: Place


class SideStatistic(NamedTuple):
    """The LOWER or UPPER value of a quantile; or a column's sum over the rows BELOW_LOWER or AT_LOWER."""

    quantile: Quantile
    kind: int
    column: SumColumn | None = None


class Band(NamedTuple):
    """Stands in for a side in a sum over the rows BELOW_LOWER or AT_LOWER."""

    quantile: Quantile
    kind: int


class QuantileBuilder:
    """Makes the folds for quantiles, and remembers which expressions are quantiles of one side."""

    def __init__(self, table: MetricTable, folds: FoldBuilder, split: Expr) -> None:
        self.table = table
        self.graph = table.graph
        self._folds = folds
        self._split = split
        self._thresholds: dict[Expr, Quantile] = {}  # each is its lower value, its upper one, or between them

    def between(
        self, value: Expr, mask: Expr, lower: Place, upper: Place, blend: Callable[[Expr, Expr], Expr]
    ) -> Expr:
        """`blend` of the values at two places, which must lie from the first to the second."""
        if value.varies != ROW or count_extra_rows(mask):
            return blend(*self._by_bisection(value, mask, lower, upper))
        quantile = self._of_side(value, mask, lower, upper)
        result = blend(*(self._value(value, mask, lower, upper, kind, quantile) for kind in (LOWER, UPPER)))
        if quantile is not None:
            self._thresholds[result] = quantile
        return result

    def _by_bisection(self, value: Expr, mask: Expr, lower: Place, upper: Place) -> tuple[Expr, Expr]:
        """The lower and the upper value, where no sorted order of the table gives them."""
        graph, folds = self.graph, self._folds
        least = folds.ranked(value, mask, *lower)
        is_higher = graph.apply("greater", value, least)
        following = folds.reduced("minimum", value, mask & is_higher)
        moves_on = _is_reached(folds.total(graph.one, mask & ~is_higher), upper)
        has_higher = graph.truth(folds.total(graph.one, mask & is_higher))
        return least, graph.where(moves_on & has_higher, following, least)

    def at(self, value: Expr, mask: Expr, place: Place) -> Expr:
        return self.between(value, mask, place, place, lambda lower, _: lower)

    def extreme(self, op: str, value: Expr, mask: Expr) -> Expr:
        """The "maximum" or the "minimum". Unlike other quantiles, a pass finds it without sorting."""
        place = Place(self.graph.constant(np.inf if op == "maximum" else 0))
        quantile = self._of_side(value, mask, place, place) if value.varies == ROW else None
        return self._folds.reduced(op, value, mask, quantile and SideStatistic(quantile, LOWER))

    def band_sum(self, band: Band, column: SumColumn, term: Expr) -> Expr:
        """The sum over a band of a column, whose value on each row is `term`."""
        graph, key, mask = self.graph, band.quantile.key, self._mask_of(band.quantile)
        least = self._lower_value(band.quantile)
        in_band = graph.apply("less" if band.kind == BELOW_LOWER else "equal", key, least)
        return self._folds.total(term, mask & in_band, SideStatistic(*band, column))

    def sum_in_bands(self, term: Expr, side: str, sum_of: Callable[[Expr, str | Band], Expr]) -> Expr | None:
        """A side's sum, if its term has one form below one of that side's quantiles, and another above."""
        graph = self.graph
        steps = reachable([term], lambda step: step.varies & PER_ROW)
        found = {arg for step in steps for arg in step.args if arg in self._thresholds}
        if len(found) != 1:
            return None
        [threshold] = found
        quantile = self._thresholds[threshold]
        if quantile.side != side or not self._is_zero_outside(term, quantile.members):
            return None
        below, at, above = (on_one_side(term, quantile.key, threshold, sign) for sign in (-1, 0, 1))
        under, level = Band(quantile, BELOW_LOWER), Band(quantile, AT_LOWER)
        least = self._lower_value(quantile)
        on_level = graph.where(
            graph.apply("greater", threshold, least), sum_of(below, level), sum_of(at, level)
        )
        beyond = graph.apply("snap", sum_of(above, side) - sum_of(above, under) - sum_of(above, level))
        total = sum_of(below, under) + on_level + beyond
        may_jump = any(step.op in COMPARISONS and step.varies & CUT_SUMS for step in steps)
        if may_jump and quantile.upper != quantile.lower:
            # Rounding can carry a threshold onto the upper value, whose rows then are not above it.
            upper = quantile._replace(lower=quantile.upper)
            greatest = self._lower_value(upper)
            is_there = graph.apply("equal", threshold, greatest) & graph.apply("greater", greatest, least)
            top = Band(upper, AT_LOWER)
            total += graph.where(is_there, sum_of(at, top) - sum_of(above, top), 0)
        return graph.apply("snap", total)

    def _mask_of(self, quantile: Quantile) -> Expr:
        return quantile.members & (self._split if quantile.side == RIGHT else ~self._split)

    def _lower_value(self, quantile: Quantile) -> Expr:
        return self._value(
            quantile.key, self._mask_of(quantile), quantile.lower, quantile.upper, LOWER, quantile
        )

    def _is_zero_outside(self, term: Expr, members: Expr) -> bool:
        graph = self.graph
        return members is graph.true or graph.substitute([term], {members: graph.false})[0] is graph.zero

    def _of_side(self, key: Expr, mask: Expr, lower: Place, upper: Place) -> Quantile | None:
        graph = self.graph
        if not mask.varies & SIDE or mask.varies & IN_PASS:
            return None
        left, right = (graph.substitute([mask], {self._split: flag})[0] for flag in (graph.false, graph.true))
        side, members = (LEFT, left) if right is graph.false else (RIGHT, right)
        if graph.false not in (left, right) or members.varies & ~ROW:
            return None
        has_gaps = not self.table.is_finite(graph.where(members, key, 0))
        return None if has_gaps else Quantile(side, members, key, lower, upper)

    def _value(
        self, key: Expr, mask: Expr, lower: Place, upper: Place, kind: int, quantile: Quantile | None
    ) -> Expr:
        graph, folds, order = self.graph, self._folds, Order((key,))
        before, unknown = folds.weight_before(mask, order), graph.constant(np.nan)
        is_picked = _is_reached(before, lower)
        if kind == UPPER and upper != lower:
            # Whatever the weights, the upper row is at most the next one after the lower.
            earlier = folds.of_one_state(order, graph.zero, before, mask, FoldDetail()).carried()
            is_picked = _is_reached(before, upper) & _is_reached(earlier, lower)
        fold = folds.of_one_state(order, unknown, key, mask & is_picked, FoldDetail(is_exact=True))
        return fold.final(quantile and SideStatistic(quantile, kind))


def _is_reached(before: Expr, place: Place) -> Expr:
    graph = before.graph
    is_short = graph.apply("less" if place.is_strict else "less_equal", before, place.weight)
    return is_short | graph.apply("equal", before, 0)
