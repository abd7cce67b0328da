"""The steps from a problem to one finished tree, for single trees and a forest's alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.data.targets import mixed_target
from treesmith.fitting.config import FitConfig
from treesmith.fitting.honesty import RowRoles, honest_halves, with_honest_answers
from treesmith.fitting.leaf_size import auto_leaf_rows
from treesmith.fitting.problem import Problem
from treesmith.metrics.resolved import resolve_metric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.greedy import Grower
from treesmith.search.node_statistics import refit
from treesmith.search.refine.payoffs import TableGradients, node_sums
from treesmith.search.refine.refiner import grow_refined
from treesmith.search.refine.surrogates import BlendedGini, PayoffVariance
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.settings import GrowthSettings, TreeJob
from treesmith.tree.monotone import clipped_with_metric
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import effective_alphas, keep_splits
from treesmith.tree.tree import Tree


@dataclass(frozen=True, eq=False)
class TreeFitter:
    """A problem with its metric compiled and its table ranked, ready to fit trees on any of its rows."""

    problem: Problem
    settings: GrowthSettings
    grower: Grower
    ccp_alpha: float = 0.0
    refines: bool = False
    surrogate: Grower | None = None  # chooses the splits in place of the metric
    averages_payoffs: bool = False  # the leaves' scores become mean payoffs, which a forest can average
    charges: np.ndarray | None = None  # a budget's price for each answer, which the surrogate allows for

    @property
    def compiled(self) -> CompiledMetric:
        return self.grower.compiled

    @property
    def is_additive(self) -> bool:
        """Whether a tree's metric is a sum over its leaves of a compiled formula over sums."""
        return self.compiled.is_over_sums and self.compiled.additivity is not Additivity.NONE

    def for_problem(self, problem: Problem) -> "TreeFitter":
        """A fitter for the same rows under another metric, which shares the ranked table."""
        compiled = problem.compile(with_prediction=bool(self.settings.monotone.any()))
        return replace(self, problem=problem, grower=Grower(self.grower.table, compiled))

    def with_surrogate(self, charges: np.ndarray | None = None) -> "TreeFitter":
        """A fitter for a payoff's forest, whose splits suit the payoffs less these charges."""
        problem, table = self.problem, self.problem.payoffs
        assert table is not None
        criterion = resolve_metric(PayoffVariance if problem.metric.y_is_amount else BlendedGini)
        net = table if charges is None else table - charges
        blend, data = criterion.prepare(problem.y, problem.schema.classes, net, None)
        surrogate = self.for_problem(replace(problem, metric=blend, data=data)).grower
        return replace(self, surrogate=surrogate, charges=charges)

    def with_settings(self, **changes: float) -> "TreeFitter":
        return replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]

    def fit(
        self,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
        is_last: bool = False,
        advance: Callable[[float], None] = lambda share: None,
    ) -> Tree:
        """The tree of the rows of positive weight. If `is_last`, it may use up the ranked table."""
        roles = self.row_roles(weights, seed)
        tree = self.choose_splits(roles.choosing, seed, threads, is_last, advance)
        return self.finish(tree, roles, self.ccp_alpha)

    def row_roles(self, weights: np.ndarray | None, seed: int) -> RowRoles:
        if self.problem.metric.honest:
            return honest_halves(weights, len(self.problem.X), seed)
        return RowRoles(weights)

    def choose_splits(
        self,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
        is_last: bool = False,
        advance: Callable[[float], None] = lambda share: None,
    ) -> Tree:
        job = TreeJob(self.settings, weights, seed, threads)
        if self.surrogate is not None:
            tree = self.surrogate.grow(job, advance=advance)
            return refit(tree, self.problem.X, self.compiled, weights)
        if self.refines:
            return grow_refined(self.grower, job, self._payoffs_for_refining(), advance)
        return self.grower.grow(job, is_last, advance)

    def finish(self, tree: Tree, roles: RowRoles, ccp_alpha: float) -> Tree:
        """Prune, give an honest tree its answers, and make the answers monotone."""
        if ccp_alpha:
            tree = keep_splits(tree, self.node_alphas(tree, roles.choosing) > ccp_alpha)
        tree = with_honest_answers(tree, self.problem.X, self.compiled, roles, self.settings)
        if tree.n_nodes == 1 and np.isnan(tree.scores).any():  # a sample may lack what an answer needs
            tree = refit(tree, self.problem.X, self.compiled, self.problem.weights)
        if self.averages_payoffs:
            tree = self._with_mean_payoffs(
                tree, roles.choosing if roles.answering is None else roles.answering
            )
        return clipped_with_metric(tree, self.settings.monotone)

    def _payoffs_for_refining(self) -> np.ndarray | None:
        """To weigh what clipping will lose, refinement takes a leaf's scores for its mean payoffs."""
        table = self.problem.objective.payoffs
        is_usable = table is not None and (table.is_prediction or not self.settings.monotone.any())
        return self.problem.payoffs if is_usable else None

    def _with_mean_payoffs(self, tree: Tree, weights: np.ndarray | None) -> Tree:
        assert self.problem.payoffs is not None
        leaves = Predictor([tree]).leaves(self.problem.X)[:, 0]
        sums = node_sums(TableGradients(self.problem.payoffs).terms, tree, leaves, weights)
        return tree.with_scores(sums / tree.weight[:, np.newaxis])

    def node_alphas(self, tree: Tree, weights: np.ndarray | None) -> np.ndarray:
        """For each split of a tree that was grown on these weights, the least `ccp_alpha` that prunes it."""
        return effective_alphas(tree) / self.grower.root_size(weights)

    def pruning_path(self, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Each alpha at which a tree of all the rows shrinks, and its metric from there on."""
        alphas, step = np.unique(self.node_alphas(tree, self.problem.weights), return_inverse=True)
        kept_gain = tree.gain.sum() - np.cumsum(np.bincount(step, tree.gain))
        # A delta does not say whether the metric rises or falls, but the split that gains most does.
        best = tree.gain.argmax()
        family = [best, tree.left[best], tree.left[best] + 1]
        totals = tree.metric[family]
        if self.compiled.additivity is not Additivity.TOTAL:
            totals = totals * tree.weight[family]
            kept_gain = kept_gain / self.grower.root_size(self.problem.weights)
        parent, left, right = totals
        return alphas, tree.metric[0] + np.sign(left + right - parent) * kept_gain


def new_fitter(
    problem: Problem, config: FitConfig, threads: ThreadPool, n_drawn: int | None = None
) -> TreeFitter:
    """Compile the metric, rank the table, and decide how splits will be chosen.

    `n_drawn` is the size of the sample that each tree is grown on, if that is not the problem's.
    """
    settings = config.growth_settings(problem.schema, len(problem.X))
    # Compiling is Python, which only one thread can run, so the others rank the table meanwhile.
    compile_once = cache(partial(problem.compile, with_prediction=bool(settings.monotone.any())))
    y = mixed_target(problem.y)
    ranked = RankedTable(problem.X, y, problem.schema, settings, threads, meanwhile=compile_once)
    compiled = compile_once()
    if config.min_samples_leaf == "auto":
        is_bagged = config.is_forest and config.bootstrap
        leaf_rows = auto_leaf_rows(problem, compiled, config.is_forest, n_drawn or len(problem.X), is_bagged)
        settings = replace(settings, min_leaf_rows=leaf_rows)
    grower = Grower(ranked, compiled)
    fitter = TreeFitter(
        problem, settings, grower, 0.0 if config.ccp_alpha == "cv" else float(config.ccp_alpha)
    )
    if config.oob_score is True:
        problem.objective.require_score()
    fitter = replace(fitter, refines=_refines(fitter, config))
    if not config.is_forest or config.search == "greedy" or problem.payoffs is None:
        return fitter
    derived = problem.objective.payoffs
    fitter = replace(fitter, averages_payoffs=derived is not None and not derived.is_prediction)
    if not fitter.refines and not settings.min_gain:
        return fitter.with_surrogate()
    return fitter


def _refines(fitter: TreeFitter, config: FitConfig) -> bool:
    metric = fitter.problem.metric
    if config.search in ("refine", "optimal") and not fitter.is_additive:
        fault = (
            "does not add up over a tree's leaves"
            if fitter.compiled.is_over_sums
            else "is not a compiled formula over sums"
        )
        raise ValueError(
            f"search={config.search!r} needs a total to improve, but {metric.name} {fault}. "
            "Use search='greedy'."
        )
    if config.search != "auto":
        return config.search != "greedy"
    is_worthwhile = fitter.settings.oblique_features > 1 or fitter.problem.is_payoff
    return is_worthwhile and not config.is_forest and fitter.is_additive
