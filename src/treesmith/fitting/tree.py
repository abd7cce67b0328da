"""Fit a model of one tree."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from treesmith.fitting.calibration import (
    calibrated_path,
    calibrated_tree,
    keeps_budget,
    priced_start,
    unpriced_tree,
    warn_unless_any_flag,
    warn_unless_spent,
    with_budget,
    with_leaves_for_bar,
)
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import TreeFitter, new_fitter
from treesmith.fitting.optimal import OptimalFit
from treesmith.fitting.problem import Problem
from treesmith.fitting.pruning import Fold, cross_validated_tree, weighted_folds
from treesmith.fitting.record import Fitted, MetricRecord
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.tree.optimality import with_optimality
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree


def fit_tree(problem: Problem, config: FitConfig, groups: Any = None) -> Fitted:
    """`groups` keep rows together in the folds of `ccp_alpha="cv"`."""
    problem = with_budget(problem, config)
    folds = weighted_folds(config.cv, problem, groups) if config.ccp_alpha == "cv" else None
    progress = Progress("Growing a tree", config.verbose)
    with ThreadPool(thread_count(config.n_jobs)) as threads, progress:
        fitter = new_fitter(problem.present(), config, threads)
        gaps = np.flatnonzero(fitter.grower.table.columns.has_gaps).tolist()
        [seed] = config.draw_seeds(1)
        fitter = with_leaves_for_bar(fitter, config, seed, threads)
        optimal = OptimalFit(fitter, config, seed, threads) if config.search == "optimal" else None
        proved = optimal.quick_tree(fitter) if optimal and folds is None else None
        if proved is None:
            unlimited, fitter = _grown_tree(fitter, folds, seed, threads, progress)
            tree = unlimited
            if not keeps_budget([tree], fitter.problem, threads.size):
                tree, fitter = _budgeted_tree(fitter, tree, folds, seed, threads)
            progress.close()
            proved = optimal.best_tree(fitter, unlimited, tree) if optimal else None
    trees = [proved[0] if proved else tree]
    warn_unless_any_flag(trees, problem)
    fitted = MetricRecord.of(problem, fitter.compiled, gaps).fitted(problem.schema, trees, False, {})
    if proved:
        fitted = fitted._replace(model=with_optimality(fitted.model, proved[1]))
    return fitted._replace(ccp_alpha=fitter.ccp_alpha, min_leaf_rows=fitter.settings.min_leaf_rows)


def _grown_tree(
    fitter: TreeFitter, folds: list[Fold] | None, seed: int, threads: ThreadPool, progress: Progress
) -> tuple[Tree, TreeFitter]:
    """The tree that ignores the estimator's budget, and the fitter with what was chosen for it."""
    problem = fitter.problem
    if folds is not None:
        return cross_validated_tree(fitter, folds, seed, threads)
    if problem.metric.calibration:
        return calibrated_tree(fitter, seed, threads)[1:]
    return fitter.fit(problem.weights, seed, threads, problem.budget is None, progress.advance), fitter


def _budgeted_tree(
    fitter: TreeFitter, unlimited: Tree, folds: list[Fold] | None, seed: int, threads: ThreadPool
) -> tuple[Tree, TreeFitter]:
    """Where the tree that ignores the budget breaks it: grow on the payoffs less the prices that suit it."""
    start = priced_start(fitter, unlimited, seed, threads)
    if folds is None:
        _, tree, found = max(calibrated_tree(start.fitter, seed, threads), start, key=attrgetter("score"))
    else:
        tree, found = cross_validated_tree(replace(start.fitter, ccp_alpha=0.0), folds, seed, threads)
        # Pruning may leave no leaf that suits the budget. The start's size was cross-validated too.
        problem = found.problem
        if problem.score(problem.answers(Predictor([tree]), threads.size)) < start.score:
            _, tree, found = start
    warn_unless_spent([tree], fitter.problem)
    return unpriced_tree(tree, fitter.problem, fitter.compiled), replace(fitter, ccp_alpha=found.ccp_alpha)


def pruning_path(problem: Problem, config: FitConfig) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha at which the tree of an unpruned `config` shrinks, and its metric from there on."""
    problem = with_budget(problem, config)
    with ThreadPool(thread_count(config.n_jobs)) as threads:
        fitter = new_fitter(problem.present(), config, threads)
        [seed] = config.draw_seeds(1)
        fitter = with_leaves_for_bar(fitter, config, seed, threads)
        if problem.metric.calibration:
            return calibrated_path(fitter, seed, threads)
        tree = fitter.fit(fitter.problem.weights, seed, threads)
        if keeps_budget([tree], fitter.problem, threads.size):
            return fitter.pruning_path(tree)
        alphas, earned = calibrated_path(priced_start(fitter, tree, seed, threads).fitter, seed, threads)
        return alphas, problem.metric.score_sign * earned
