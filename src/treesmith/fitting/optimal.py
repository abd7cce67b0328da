"""`search="optimal"`: refuse what it cannot honour, find the best tree, and bound what is left."""

import warnings
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from treesmith.fitting.calibration import (
    calibrate,
    calibrated_tree,
    keeps_budget,
    priced_start,
    unpriced_tree,
)
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import TreeFitter
from treesmith.objective.sampled_splits import TOLERANCE, SampledSplits
from treesmith.runtime.threads import ThreadPool
from treesmith.search.optimal.clock import Clock
from treesmith.search.optimal.formula_search import FormulaSearch
from treesmith.search.optimal.payoff_search import Found, PayoffSearch
from treesmith.search.optimal.plans import Branch, branch_of, tree_of
from treesmith.search.refine.payoffs import FormulaGradients, TableGradients, node_sums
from treesmith.splitting.settings import TreeJob
from treesmith.tree.optimality import BUDGET, INTERRUPTED, MANY_LEVELS, TIME_LIMIT, Optimality
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree

MAX_DEPTH = 12
MAX_FORMULA_DEPTH = 2
MAX_QUICK_VALUES = 5_000_000
MAX_ROUNDINGS = 3
MAX_PRICE = 1e300
WHOLE_PAYOFF = 1e-9  # payoffs that were measured, and are all this close to whole numbers, are those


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
        if self.payoffs is None and (fitter.settings.max_depth > MAX_FORMULA_DEPTH or self.problem.budget):
            raise ValueError(
                f"search='optimal' takes no budget, and a max_depth of at most {MAX_FORMULA_DEPTH}, for "
                f"{self.problem.metric.name}, as that is not the best of a few answers. Lower max_depth, "
                "or use a metric that is, such as MisclassificationError, Cost or Profit."
            )

    def quick_tree(self, fitter: TreeFitter) -> tuple[Tree, Optimality] | None:
        """The best tree, if proving it takes less time than refining a start would. Otherwise None."""
        depth, problem = self.job.settings.max_depth, self.problem
        if self.payoffs is None or problem.budget or not 0 < depth <= 2 or problem.X.size > MAX_QUICK_VALUES:
            return None
        found = self._search_table(fitter, None, self.payoffs, self._price(fitter))
        return None if found.gap else (self._checked_tree(fitter, found), Optimality(depth, 0.0))

    def best_tree(self, fitter: TreeFitter, start: Tree, ordinary: Tree) -> tuple[Tree, Optimality]:
        """`start` ignores any budget; the `ordinary` tree is that of `search="refine"`, and keeps it."""
        job, price = self.job, self._price(fitter)
        if not job.settings.max_depth:
            return ordinary, Optimality(0, 0.0)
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
        optimality = Optimality(job.settings.max_depth, gap / self.root_size, cause if gap else None)
        if gap and self.clock.stop[0]:
            warnings.warn(optimality.sentence(self.problem.metric.name), ConvergenceWarning, stacklevel=6)
        return tree, optimality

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
        assert payoffs is not None

        def worth(tree: Tree, table: np.ndarray = payoffs) -> float:
            earned = table[np.arange(len(table)), problem.answers(Predictor([tree]), threads.size)]
            total = earned.sum() if problem.weights is None else earned @ problem.weights
            return self.unit * float(total) - price * (tree.n_leaves - 1)

        priced = priced_start(fitter, unlimited, seed, threads)
        if not self.clock.stop[0]:
            priced = max(calibrated_tree(priced.fitter, seed, threads), priced, key=attrgetter("score"))
        prices = priced.fitter.problem.calibration
        found = self._search_table(fitter, branch_of(priced.tree), payoffs + prices.offsets, price)
        tree = tree_of(found.branch, problem.X, priced.fitter.compiled, problem.weights)
        allowance = self.unit * problem.total_weight * float(prices.multipliers @ prices.caps.shares)
        ceiling = min(worth(unlimited) + gap, worth(tree, payoffs + prices.offsets) + found.gap + allowance)
        rivals = priced.tree, calibrate(priced.fitter, tree, seed, threads).tree
        best = max(
            [ordinary, *(unpriced_tree(rival, problem, fitter.compiled) for rival in rivals)], key=worth
        )
        return best, max(ceiling - worth(best), 0.0)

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
            yield (
                (np.arange(problem.n_classes, dtype=problem.y.dtype)[:, np.newaxis] == problem.y)
                .view(np.int8)
                .T
            )
        tree = fitter.grower.grow(self.job)
        leaves = Predictor([tree]).leaves(problem.X)[:, 0]
        yield FormulaGradients(fitter.grower).payoff_table(tree, leaves, problem.y, problem.weights)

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
    unhonoured = {
        "oblique_features": settings.oblique_features > 1,
        "monotonic_cst": settings.monotone.any(),
        "max_features": settings.max_features < len(settings.monotone),
        "max_leaf_nodes": settings.max_leaves < 2**settings.max_depth,
        "min_impurity_decrease": settings.min_gain > 0,
    }
    for name in filter(unhonoured.get, unhonoured):
        other = (
            "ccp_alpha as a price for each leaf" if name.startswith(("max_l", "min")) else "search='refine'"
        )
        yield f"cannot honour {name}. Leave it out, or use {other}."
    if metric.calibration:
        yield f"needs a sum over leaves, but {metric.name} judges the whole model. Use search='refine'."
    if metric.honest:
        yield f"fits all the rows, so it cannot keep {metric.name} honest. Use search='auto'."
