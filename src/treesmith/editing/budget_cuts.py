"""Cuts under a budget. A side gets a capped answer whole or not at all, and other leaves may yield."""

import itertools
from dataclasses import replace

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.data.schema import Column
from treesmith.editing.cuts import Cuts, Stump
from treesmith.fitting.knapsack import KNAPSACK_LEVELS, knapsack_frontier
from treesmith.fitting.problem import Problem
from treesmith.metrics.budget import BUDGET_ROUNDING, Budget
from treesmith.splitting.columns.thresholds import split_between
from treesmith.splitting.settings import GrowthSettings
from treesmith.splitting.splitter import FeatureSplit
from treesmith.tree.predict import Predictor
from treesmith.tree.splits import AxisCut, CategorySet, SplitRule
from treesmith.tree.tree import Tree

CUTS_PER_BLOCK = 256


class BudgetCuts(Cuts):
    """A delta is what the whole tree earns within its budget with the cut, less that with a leaf here.

    Where no cut of a column earns anything, the search at the tree's prices chooses one to build on.
    """

    def __init__(
        self,
        problem: Problem,
        compiled: CompiledMetric,
        settings: GrowthSettings,
        rows: np.ndarray,
        priced: Problem,
        tree: Tree,
    ) -> None:
        """`priced` has the caps, and the payoffs as its data."""
        super().__init__(problem, compiled, settings, rows)
        self.budget = priced.calibration.caps
        weights = np.ones(len(priced.X)) if priced.weights is None else priced.weights
        terms = np.vstack([weights, priced.data.T * weights])  # a row's weight, and what each answer earns
        self.terms = terms.take(self.rows, axis=1)
        self.total = self.terms.sum(axis=1, keepdims=True)
        self.rounding = BUDGET_ROUNDING * np.abs(terms[1:]).sum()
        terms[:, self.rows] = 0
        others = _sums(Predictor([tree]).leaves(priced.X)[:, 0], terms, tree.n_nodes)
        self.frontiers = [
            _frontier(self.budget, cap, tree, others, share * weights.sum() * (1 + BUDGET_ROUNDING))
            for cap, share in enumerate(self.budget.shares)
        ]
        self.as_leaf = self._earned(self.total, np.zeros_like(self.total))[0]

    def delta(self, goes_right: np.ndarray) -> float:
        return self._deltas(np.einsum("tr,r", self.terms, ~goes_right)[:, np.newaxis]).item()

    def deltas_between(self, bins: np.ndarray, n_cuts: int) -> np.ndarray:
        """The delta of the cut after each bin of the rows."""
        return self._deltas(_sums(bins, self.terms, n_cuts + 1).cumsum(axis=1)[:, :-1])

    def _improved(self, found: FeatureSplit) -> FeatureSplit:
        feature = found.split.feature
        column, values = self.problem.schema.columns[feature], self.values(feature)
        goes_right = self._best_sides(values, column, self.settings.monotone[feature], None)
        if goes_right is None or self.delta(goes_right) <= self.delta(found.goes_right):
            return found
        return found._replace(split=split_between(feature, column, values, goes_right), goes_right=goes_right)

    def _stump(
        self,
        split: SplitRule,
        goes_right: np.ndarray,
        has_missing: bool,
        may_move_missing: bool,
        shrinkage: float,
    ) -> Stump:
        stump = super()._stump(split, goes_right, has_missing, may_move_missing, shrinkage)
        delta = np.append(self.delta(goes_right), stump.tree.delta[1:])
        return stump._replace(tree=replace(stump.tree, delta=delta))

    def _cut_of(
        self, values: np.ndarray, column: Column, direction: int, missing: str | None, subject: str
    ) -> tuple[AxisCut | CategorySet, np.ndarray]:
        goes_right = self._best_sides(values, column, direction, missing)
        if goes_right is None:
            return super()._cut_of(values, column, direction, missing, subject)
        return split_between(0, column, values, goes_right, is_finite=missing == "left"), goes_right

    def _best_sides(
        self, values: np.ndarray, column: Column, direction: int, missing: str | None
    ) -> np.ndarray | None:
        """Which rows go right at the best cut of these values, if any cut earns something."""
        levels, bins = np.unique(values, return_inverse=True)  # missing values are the last level
        sums, counts = _sums(bins, self.terms, len(levels)), np.bincount(bins)
        ascending = np.arange(len(levels))
        if column.kind == "category" and not column.is_ordered:
            missing = None  # either set may be the left one, so the caller puts missing values on their side
            orders = list(np.argsort(-self.budget.leads((sums[1:] / sums[0]).T).T, kind="stable"))
        elif np.isnan(levels[-1]):
            by_side = {"right": ascending, "left": np.roll(ascending, 1)}
            orders = [by_side[missing]] if missing else list(by_side.values())
        else:
            orders = [ascending]
        best, most = None, 0.0
        for order in orders:
            left = sums.take(order[:-1], axis=1).cumsum(axis=1)
            is_allowed = self.allows(counts[order[:-1]].cumsum(), left[0] / self.total[0])
            if direction:  # there are two answers, and the second one's lead must follow the column
                leads = [(side[2] - side[1]) / side[0] for side in (left, self.total - left)]
                is_allowed &= direction * (leads[1] - leads[0]) >= 0
            cuts = self._contenders(left, is_allowed)
            deltas = self._deltas(left[:, cuts])
            if deltas.max(initial=0) > most:
                is_right = np.ones(len(order), bool)
                is_right[order[: cuts[deltas.argmax()] + 1]] = False
                best, most = is_right[bins], deltas.max()
        if best is not None and np.isnan(values[~best]).all() and missing != "left":
            return ~best  # a split of missing values from the rest has them on the right
        return best

    def _contenders(self, left: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """The allowed cuts that may be the best one, given the sums of each cut's left side.

        No cut in a block earns more than a made-up one, whose sides have the least weight and the most
        earnings that any has there. Most blocks fall short of some real cut even so.
        """
        starts = np.arange(0, len(is_allowed), CUTS_PER_BLOCK)
        low, high = (extreme.reduceat(left, starts, axis=1) for extreme in (np.minimum, np.maximum))
        bounds = self._earned(np.vstack([low[:1], high[1:]]), self.total - np.vstack([high[:1], low[1:]]))
        tried = left[:, starts[is_allowed[starts]]]
        to_beat = self._earned(tried, self.total - tried).max(initial=self.as_leaf + self.rounding)
        return np.flatnonzero(is_allowed & (bounds >= to_beat).repeat(CUTS_PER_BLOCK)[: len(is_allowed)])

    def _deltas(self, left: np.ndarray) -> np.ndarray:
        gains = self._earned(left, self.total - left) - self.as_leaf
        gains[np.abs(gains) <= self.rounding] = 0.0
        return gains if self.compiled.additivity is Additivity.TOTAL else gains / self.total[0]

    def _earned(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """For the sums of each cut's sides: the most that both sides and the other leaves' caps can earn."""
        caps = range(-1, len(self.frontiers))
        earnings = [
            {cap: side[1:][self.budget.cap_of == cap].max(axis=0) for cap in caps} for side in (left, right)
        ]
        most = np.full(left.shape[1], -np.inf)
        for first, second in itertools.product(caps, repeat=2):
            earned = earnings[0][first] + earnings[1][second]
            for cap, (spare, worth) in enumerate(self.frontiers):
                used = left[0] * (first == cap) + right[0] * (second == cap)
                earned += worth[np.searchsorted(spare, used)]
            most = np.maximum(most, earned)
        return most


def _sums(groups: np.ndarray, terms: np.ndarray, n_groups: int) -> np.ndarray:
    """The total of each term, in each group of rows."""
    return np.array([np.bincount(groups, term, n_groups) for term in terms])


def _frontier(
    budget: Budget, cap: int, tree: Tree, sums: np.ndarray, room: float
) -> tuple[np.ndarray, np.ndarray]:
    """Amounts of a cap that the other leaves can spare, ascending, and what they then earn by the rest.

    A last worth of minus infinity stands for any greater amount. Leaves under another cap stay there.
    """
    held, weights, leads = budget.cap_of[tree.decision], sums[0], budget.leads(sums[1:].T)[:, cap]
    room = max(room - weights[tree.is_fixed & (held == cap)].sum(), 0.0)
    wants = ~tree.is_fixed & np.isin(held, (-1, cap)) & (leads > 0) & (weights <= room)
    grain = leads[wants].sum() / KNAPSACK_LEVELS
    used, worth, _ = knapsack_frontier(weights[wants], leads[wants], room, grain)
    return room - used[::-1], np.append(worth[::-1], -np.inf)
