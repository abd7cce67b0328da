"""`search="optimal"`: refuse what it cannot honour, find the best tree, and bound what is left."""

import warnings
from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from treesmith.fitting.calibration import (
    calibrated_tree,
    keeps_budget,
    multiplier_rounds,
    priced_start,
    unpriced_tree,
)
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import TreeFitter
from treesmith.objective.sampled_splits import TOLERANCE, SampledSplits
from treesmith.runtime.threads import ThreadPool
from treesmith.search.optimal import chains
from treesmith.search.optimal.clock import Clock
from treesmith.search.optimal.formula_search import FormulaSearch
from treesmith.search.optimal.payoff_search import Found, PayoffSearch
from treesmith.search.optimal.plans import Branch, branch_of, leaf_rows, tree_of
from treesmith.search.refine.payoffs import FormulaGradients, TableGradients, node_sums
from treesmith.splitting.settings import TreeJob
from treesmith.tree.optimality import BUDGET, INTERRUPTED, MANY_LEVELS, TIME_LIMIT, Optimality
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import merge_same_answers
from treesmith.tree.tree import Tree

MAX_DEPTH = 12
MAX_FORMULA_DEPTH = 2
MAX_QUICK_VALUES = 5_000_000  # rows times features, up to which a shallow search needs no tree to start from
MAX_ROUNDINGS = 3  # searches of one table, where its payoffs were rounded too coarsely for a proof
MAX_PRICE = 1e300
WHOLE_PAYOFF = 1e-9  # payoffs that were measured, and are all this close to whole numbers, are those


class _Worth(NamedTuple):
    """What a tree earns, or a bound on that. Rows are kept apart, so that equal payoffs cancel exactly."""

    by_row: np.ndarray
    besides: float


class OptimalFit:
    """The search for one fit's best tree. Making it refuses what the search cannot honour."""

    def __init__(self, fitter: TreeFitter, config: FitConfig, seed: int, threads: ThreadPool) -> None:
        for fault in _faults(fitter, config):
            raise ValueError(f"search='optimal' {fault}")
        self.problem = fitter.problem
        self.job = TreeJob(fitter.settings, self.problem.weights, seed, threads)
        self.clock = Clock(config.time_limit, config.verbose)
        self.root_size = fitter.grower.root_size(self.problem.weights)
        self.splits = SampledSplits(fitter.compiled, self.problem.y)
        self.payoffs, self.unit = self._payoff_table(fitter)
        name, depth = self.problem.metric.name, fitter.settings.max_depth
        if self.payoffs is None and self.problem.budget:
            raise ValueError(f"search='optimal' cannot keep a budget for {name}. Use search='refine'.")
        if self.payoffs is None and depth > MAX_FORMULA_DEPTH:
            deeper = "metric=MisclassificationError" if self.problem.n_classes else "search='refine'"
            raise ValueError(
                f"search='optimal' goes to depth {MAX_FORMULA_DEPTH} for {name}, but max_depth is {depth}. "
                f"Use max_depth={MAX_FORMULA_DEPTH}, or {deeper} for a deeper tree."
            )

    def quick_tree(self, fitter: TreeFitter) -> tuple[Tree, Optimality] | None:
        """The best tree, if proving it takes less time than refining a start would. Otherwise None."""
        depth, problem = self.job.settings.max_depth, self.problem
        if self.payoffs is None or problem.budget or not 0 < depth <= 2 or problem.X.size > MAX_QUICK_VALUES:
            return None
        found = self._search_table(fitter, None, self.payoffs, self._price(fitter))
        return None if found.gap else (self._checked_tree(fitter, found), self._optimality(fitter))

    def best_tree(self, fitter: TreeFitter, start: Tree, ordinary: Tree) -> tuple[Tree, Optimality]:
        """`start` ignores any budget; the `ordinary` tree is that of `search="refine"`, and keeps it."""
        job, price = self.job, self._price(fitter)
        if not job.settings.max_depth:
            return ordinary, self._optimality(fitter)
        if self.payoffs is None:
            is_impurity = self.splits.is_impurity()
            found = self.clock.run(
                FormulaSearch(fitter.grower, job, is_impurity, price, start, self.clock.stop)
            )
        else:
            found = self._search_table(fitter, branch_of(start), self.payoffs, price)
        tree, gap, cause = self._checked_tree(fitter, found), found.gap, MANY_LEVELS
        if not keeps_budget([tree], self.problem, job.threads.size):
            tree, gap = self._budgeted(fitter, tree, gap, price, ordinary)
            cause = BUDGET
        if self.clock.stop[0]:
            cause = INTERRUPTED if self.clock.was_interrupted else TIME_LIMIT
        optimality = self._optimality(fitter, gap, cause if gap else None)
        if gap and self.clock.stop[0]:
            warnings.warn(optimality.sentence(self.problem.metric.name), ConvergenceWarning, stacklevel=6)
        return tree, optimality

    def _optimality(self, fitter: TreeFitter, gap: float = 0.0, cause: str | None = None) -> Optimality:
        settings, label = self.job.settings, self.problem.schema.label
        every = chains.table_chains(fitter.grower.table, self.job.threads) if cause == MANY_LEVELS else []
        return Optimality(
            settings.max_depth,
            gap / self.root_size,
            cause,
            int(settings.min_leaf_rows),
            int(settings.min_rows_to_split),
            float(settings.min_leaf_share),
            float(fitter.ccp_alpha),
            self.problem.budget is not None,
            tuple(label(chain.feature) for chain in every if chain.kind == chains.MANY_LEVELS),
        )

    def _price(self, fitter: TreeFitter) -> float:
        """What a split must gain. A higher price than the limit would change nothing, but might overflow."""
        return min(fitter.ccp_alpha * self.root_size, MAX_PRICE)

    def _search_table(
        self, fitter: TreeFitter, start: Branch | None, payoffs: np.ndarray, price: float
    ) -> Found:
        table, by_answer = fitter.grower.table, np.ascontiguousarray(payoffs.T)
        for _ in range(MAX_ROUNDINGS):
            search = PayoffSearch(table, self.job, by_answer, price / self.unit, start, self.clock.stop)
            start, gap, is_coarse = self.clock.run(search)
            if not is_coarse or self.clock.stop[0]:
                break
        return Found(start, gap * self.unit)

    def _budgeted(
        self, fitter: TreeFitter, unlimited: Tree, gap: float, price: float, ordinary: Tree
    ) -> tuple[Tree, float]:
        """The best of some trees within the budget, and its gap.

        No tree within the budget earns more than the best one without it. Nor does it earn more than the best
        one that pays a price for each capped answer, plus the price of the whole budget.
        """
        problem, payoffs, seed, threads = self.problem, self.payoffs, self.job.seed, self.job.threads
        budget, rows = problem.budget, np.arange(len(problem.X))
        assert payoffs is not None and budget is not None
        weights = np.ones(len(rows)) if problem.weights is None else problem.weights
        ceilings: list[_Worth] = []

        def worth(tree: Tree, beyond: float = 0.0) -> _Worth:
            earned = payoffs[rows, problem.answers(Predictor([tree]), threads.size)]
            return _Worth(earned.astype(np.float64), beyond - price * tree.n_leaves)

        def lead(one: _Worth, other: _Worth) -> float:
            return self.unit * float((one.by_row - other.by_row) @ weights) + (one.besides - other.besides)

        def best_at_prices(priced: TreeFitter) -> Tree:
            prices = priced.problem.calibration
            net = payoffs + prices.offsets
            for cap in compress(budget.caps, budget.shares == 0):  # no price is high enough for these
                net[:, list(cap.answers)] = net[:, [budget.cap_of.argmin()]]
            found = self._search_table(fitter, branch_of(rivals[-1]), net, price)
            leaves, earned = leaf_rows(found.branch, problem.X, rows), np.empty(len(rows))
            for leaf in leaves:
                earned[leaf] = net[leaf, (weights[leaf] @ net[leaf]).argmax()]
            allowance = self.unit * problem.total_weight * float(prices.multipliers @ budget.shares)
            ceilings.append(_Worth(earned, found.gap + allowance - price * len(leaves)))
            return tree_of(found.branch, problem.X, priced.compiled, problem.weights)

        start = priced_start(fitter, unlimited, seed, threads)
        rivals = [ordinary, start.tree]
        if not self.clock.stop[0]:
            start = max(calibrated_tree(start.fitter, seed, threads), start, key=attrgetter("score"))
            rivals.append(start.tree)
        for found in multiplier_rounds(start.fitter, seed, threads, best_at_prices):
            rivals.append(found.tree)
            if self.clock.stop[0] or not budget.shares.any():
                break
        merged = (unpriced_tree(merge_same_answers(it, True), problem, fitter.compiled) for it in rivals)
        base = worth(ordinary)
        best = max(merged, key=lambda tree: (lead(worth(tree), base), -tree.n_leaves))
        reached = worth(best)
        return best, max(min(lead(it, reached) for it in [worth(unlimited, gap), *ceilings]), 0.0)

    def _payoff_table(self, fitter: TreeFitter) -> tuple[np.ndarray | None, float]:
        """The first table that gives the metric's gains on the sampled splits, and the gain of its unit."""
        for table in self._likely_tables(fitter):
            if table is not None and (unit := self.splits.payoff_unit(table)) is not None:
                if self.problem.metric.is_payoff or table.dtype.kind == "i":
                    return table, unit
                whole = np.rint(table)
                is_whole = np.abs(table - whole).max() <= WHOLE_PAYOFF * min(np.abs(table).max(), 1.0)
                return whole if is_whole else table, unit
        return None, 1.0

    def _likely_tables(self, fitter: TreeFitter) -> Iterator[np.ndarray | None]:
        problem = self.problem
        yield problem.payoffs
        if problem.n_classes:  # a count of right answers
            is_right = np.arange(problem.n_classes, dtype=problem.y.dtype)[:, np.newaxis] == problem.y
            yield is_right.view(np.int8).T
        tree = fitter.grower.grow(self.job)
        leaves = Predictor([tree]).leaves(problem.X)[:, 0]
        yield FormulaGradients(fitter.grower).payoff_table(
            tree, leaves, fitter.grower.table.y, problem.weights
        )

    def _checked_tree(self, fitter: TreeFitter, found: Found) -> Tree:
        """A metric was only seen to be a table of payoffs, so the tree's own gains must bear that out."""
        tree = tree_of(found.branch, self.problem.X, fitter.compiled, self.job.weights)
        if self.payoffs is None or self.problem.metric.is_builtin:
            return tree
        leaves = Predictor([tree]).leaves(self.problem.X)[:, 0]
        terms = TableGradients(self.payoffs.astype(np.float64)).terms
        earned = node_sums(terms, tree, leaves, self.job.weights).max(axis=1)
        rise, at_stake = earned[tree.left < 0].sum() - earned[0], np.abs(self.payoffs).max() * tree.weight[0]
        if not abs(tree.gain.sum() / self.unit - rise) <= TOLERANCE * at_stake:
            raise ValueError(
                f"search='optimal' cannot prove a tree for {self.problem.metric.name}: on small groups "
                "it is the best of a few answers, but not on the tree's leaves. Use search='refine'."
            )
        return tree


def _faults(fitter: TreeFitter, config: FitConfig) -> Iterator[str]:
    settings, metric = fitter.settings, fitter.problem.metric
    if settings.max_depth > MAX_DEPTH:
        yield f"needs a max_depth up to {MAX_DEPTH} (it seldom finishes above 4); got {config.max_depth}."
    refine, price = "search='refine'", "ccp_alpha as a price for each leaf"
    for name, is_set, other in (
        ("oblique_features", settings.oblique_features > 1, refine),
        ("monotonic_cst", settings.monotone.any(), refine),
        ("max_features", settings.max_features < len(settings.monotone), refine),
        ("max_leaf_nodes", settings.max_leaves < 2**settings.max_depth, price),
        ("min_impurity_decrease", settings.min_gain > 0, price),
    ):
        if is_set:
            yield f"cannot honour {name}. Leave it out, or use {other}."
    if metric.calibration:
        yield f"needs a sum over leaves, but {metric.name} judges the whole model. Use search='refine'."
    if metric.honest:
        yield f"fits all the rows, so it cannot keep {metric.name} honest. Use search='auto'."
