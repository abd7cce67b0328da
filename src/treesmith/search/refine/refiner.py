"""Find a better tree than greedy growth does: choose a start, and improve it while that pays."""

import itertools
import math

import numpy as np

from treesmith.compiler.compiled import compile_metric
from treesmith.compiler.program import Program
from treesmith.metrics.impurity import Entropy
from treesmith.metrics.resolved import resolve_metric
from treesmith.search.finalize import finalize_tree
from treesmith.search.greedy import Advance, Grower, Scheduler
from treesmith.search.node_statistics import refit
from treesmith.search.optimal.plans import branch_of, tree_of
from treesmith.search.refine.alternating import AlternatingPass, SubtreeRaising
from treesmith.search.refine.evidence import Evidence
from treesmith.search.refine.payoffs import FormulaGradients, Payoffs, TableGradients, node_sums
from treesmith.search.refine.softening import soften
from treesmith.search.refine.surrogates import advantages, preference_program, smooth_payoff_program
from treesmith.search.refine.two_levels import TwoLevels
from treesmith.search.rounding import rounded_draft
from treesmith.splitting.criterion import Criterion
from treesmith.splitting.settings import NO_LIMIT, GrowthSettings, TreeJob
from treesmith.splitting.splitter import Splitter
from treesmith.tree.monotone import clipped, is_monotone
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import effective_alphas, keep_splits
from treesmith.tree.tree import Tree

MAX_PASSES = 10
MAX_RAISED_LEVELS = 6
MAX_SOFTENINGS = 3
MAX_SOLVED_DEPTH = 6
MAX_STAKE_EXPONENT = 64
MIN_PASS_RISE = 0.01  # a pass that adds less than this share to the tree's gain is the last
SMOOTH_LEAF_FACTOR = 3  # many splits of the smooth start change no decision, so it may have more leaves


def grow_refined(grower: Grower, job: TreeJob, payoff_table: np.ndarray | None, advance: Advance) -> Tree:
    """A tree that does at least as well as the greedy one on these rows, unless it `needs_evidence`.

    The metric must be additive. `payoff_table` is what each decision earns on each row, if the metric is
    known to be such a table.
    """
    is_draft = grower.table.oblique is not None
    job = job.with_settings(is_draft=is_draft)
    greedy = grower.grow(job, advance=advance)
    axis = grower.grow(job.with_settings(oblique_features=0)) if is_draft else greedy
    if not grower.compiled.is_compiled:  # the greedy tree showed the formula to be wrong
        return greedy
    tree = _Refiner(grower, job, payoff_table).refine(greedy, axis)
    return rounded_draft(tree, grower.table, job.weights) if is_draft else tree


class _Refiner:
    """The local search for one tree."""

    def __init__(self, grower: Grower, job: TreeJob, payoff_table: np.ndarray | None) -> None:
        self.grower = grower
        self.table = grower.table
        self.job = job
        self.payoff_table = payoff_table
        self.gradients = FormulaGradients(grower) if payoff_table is None else TableGradients(payoff_table)
        self.preference = self._criterion(preference_program(len(self.table.X)))

    def refine(self, greedy: Tree, axis: Tree) -> Tree:
        """`axis` is the greedy tree without oblique splits."""
        job, payoffs = self.job, self.payoff_table
        if isinstance(self.gradients, FormulaGradients):  # a formula may turn out to be a table of payoffs
            leaves = Predictor([greedy]).leaves(self.table.X, job.threads.size)[:, 0]
            payoffs = self.gradients.payoff_table(greedy, leaves, self.table.y, job.weights)
            if payoffs is not None:
                self.gradients = TableGradients(payoffs)
        if payoffs is not None and (stakes := advantages(payoffs)).shape[1] > 1:
            n_rows = len(self.table.X) if job.weights is None else np.count_nonzero(job.weights)
            leaf_rows = max(job.settings.min_leaf_rows, int(min(n_rows**0.5 / 2, n_rows / 100)))
            cautious = job.with_settings(min_leaf_rows=leaf_rows)
            tree = self._smooth_start(stakes, cautious)
            # New splits and tiny leaves fit single costly rows, so each is allowed only if the tree still
            # falls short of the greedy one.
            for stage in itertools.product((cautious, job), (False, True)):
                tree = self._climb(self._softened(self._alternate(tree, *stage)), *stage)
                if self._objective(tree) >= self._objective(greedy):
                    return self._with_best_two_levels(tree, stakes, cautious)
            if not self.table.oblique:
                tree = self._climb(self._raised(self._balanced_start(greedy)), job, True)
                return self._with_best_two_levels(tree, stakes, cautious)
        if self.table.oblique:
            return self._refine_oblique(greedy, axis, job.settings.needs_evidence and payoffs is None)
        return self._climb(self._raised(self._balanced_start(greedy)), job, True)

    def _refine_oblique(self, greedy: Tree, axis: Tree, needs_evidence: bool) -> Tree:
        greedy = self._better(greedy, axis)
        tree = self._raised(self._balanced_start(greedy))
        for _ in range(MAX_SOFTENINGS):
            before = self._objective(tree)
            tree = self._climb(self._softened(tree), self.job, True)
            if not self._objective(tree) - before > MIN_PASS_RISE * abs(before):
                break
        if not needs_evidence:
            return tree
        return Evidence(self.table.X, self.job.weights, self.gradients).choose(axis, greedy, tree)

    def _with_best_two_levels(self, tree: Tree, stakes: np.ndarray, cautious: TreeJob) -> Tree:
        """The optimal search knows neither sums of columns, nor drawn ones, nor monotone ones."""
        table, settings = self.table, self.job.settings
        is_unsupported = table.oblique or settings.monotone.any() or settings.max_features < table.X.shape[1]
        if is_unsupported or not 2 <= settings.max_depth <= MAX_SOLVED_DEPTH:
            return tree
        two_levels = TwoLevels(table, self.job, stakes, cautious.settings.min_leaf_rows)
        if (branch := two_levels.improve(old := branch_of(tree))) == old:
            return tree
        new = tree_of(branch, table.X, self.grower.compiled, self.job.weights)
        new = self._within_size(new, settings)
        return self._better(tree, self._climb(new, cautious, False) if two_levels.is_sampled else new)

    def _criterion(self, program: Program) -> Criterion:
        """The sides of its cuts may be swapped only if the true metric allows that."""
        return Criterion(self.table, program, self.grower.compiled.is_symmetric)

    def _objective(self, tree: Tree) -> float:
        """The tree's total gain, less what making it monotone will lose."""
        gain, directions = float(tree.gain.sum()), self.job.settings.monotone
        if is_monotone(tree, directions):
            return gain
        if self.payoff_table is None:
            return -np.inf
        leaves = np.flatnonzero(tree.left < 0)
        decisions = clipped(tree, directions).scores[leaves].argmax(axis=1)
        return gain - tree.weight[leaves] @ (tree.scores[leaves].max(axis=1) - tree.scores[leaves, decisions])

    def _smooth_start(self, stakes: np.ndarray, job: TreeJob) -> Tree:
        """A tree grown on a smooth surrogate for the payoffs, with the statistics of the true metric."""
        # The surrogate squares its sums, so a power of two brings them near 1.
        heaviest = 1.0 if job.weights is None else job.weights.max()
        if abs(exponent := math.frexp(stakes.max() * heaviest)[1]) > MAX_STAKE_EXPONENT:
            stakes = np.ldexp(stakes, -exponent)
        criterion = self._criterion(smooth_payoff_program(stakes, bool(job.settings.monotone.any())))
        job = job.with_settings(min_gain=0.0, requires_gain=True)
        max_leaves = min(SMOOTH_LEAF_FACTOR * job.settings.max_leaves, NO_LIMIT)
        splitter = Splitter(criterion, job.with_settings(max_leaves=max_leaves))
        Scheduler(splitter).grow()
        return self._within_size(finalize_tree(splitter, self.grower.compiled, max_leaves), job.settings)

    def _balanced_start(self, greedy: Tree) -> Tree:
        """Gini peels off one class at a time, so at a limited depth entropy's tree is often better."""
        table, settings, entropy = self.table, self.job.settings, resolve_metric(Entropy)
        classes = table.schema.classes
        if classes is None or settings.min_gain or self.grower.compiled.metric.has_formula_of(entropy):
            return greedy
        data, has_directions = table.y[:, np.newaxis].astype(np.float64), bool(settings.monotone.any())
        compiled = compile_metric(entropy, data, table.y, len(classes), with_prediction=has_directions)
        tree = Grower(table, compiled).grow(self.job)
        return self._better(greedy, refit(tree, table.X, self.grower.compiled, self.job.weights))

    def _raised(self, tree: Tree) -> Tree:
        """Try subtree raising at each of the top levels, from either side."""
        levels = range(min(self.job.settings.max_depth - 1, MAX_RAISED_LEVELS))
        for level, side in itertools.product(levels, range(2)):
            raised = SubtreeRaising(self.grower, self.job).improve(tree, level, side)
            tree = self._better(tree, self._within_size(raised, self.job.settings))
        return tree

    def _softened(self, tree: Tree) -> Tree:
        return self._better(tree, soften(tree, self.grower, self.job, self.gradients))

    def _better(self, tree: Tree, other: Tree) -> Tree:
        """The first wins a tie. It also wins if the other has a forbidden split, and so no finite gain."""
        return other if self._objective(tree) < self._objective(other) < np.inf else tree

    def _climb(self, tree: Tree, job: TreeJob, may_add_splits: bool) -> Tree:
        """Repeat passes of alternating optimisation while they pay."""
        best = self._objective(tree)
        for _ in range(MAX_PASSES):
            new = self._alternate(tree, job, may_add_splits)
            rise = (objective := self._objective(new)) - best
            if rise > 0:
                tree, best = new, objective
            if not rise > MIN_PASS_RISE * abs(best):
                break
        return tree

    def _alternate(self, tree: Tree, job: TreeJob, may_add_splits: bool) -> Tree:
        predictor, terms = Predictor([tree]), self.gradients.terms
        leaves = predictor.leaves(self.table.X, self.job.threads.size)[:, 0]
        payoffs = Payoffs(terms, self.gradients.at(node_sums(terms, tree, leaves, self.job.weights)))
        new = AlternatingPass(self.grower, job).improve(
            tree, predictor, payoffs, self.preference, may_add_splits
        )
        return self._within_size(new, job.settings)

    def _within_size(self, tree: Tree, settings: GrowthSettings) -> Tree:
        """Prune the splits that gain too little, and then the weakest until few enough leaves are left."""
        if settings.min_gain:
            min_gain = settings.min_gain * self.grower.root_size(self.job.weights)
            tree = keep_splits(tree, effective_alphas(tree) >= min_gain)
        if tree.n_leaves > settings.max_leaves:
            alphas = effective_alphas(tree)
            tree = keep_splits(tree, alphas > np.sort(alphas)[-settings.max_leaves])
        return tree
