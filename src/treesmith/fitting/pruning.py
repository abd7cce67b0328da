"""Choose `ccp_alpha` by cross-validation on the metric."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from treesmith.data.sparse import for_users
from treesmith.fitting.calibration import calibrate, calibrated_tree
from treesmith.fitting.fitter import TreeFitter
from treesmith.fitting.problem import Problem
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.search.refine.payoffs import FormulaGradients, TableGradients, node_sums
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree

MULTIPLIER_DEPTH = 3  # of the tree that sets a flag metric's multiplier
MAX_SCORED_SIZES = 16  # to try, where each pruned tree must be scored on its own
LAG_TOLERANCE = 1e-12  # of the largest lag behind the best size; less is rounding

Fold = tuple[np.ndarray, np.ndarray]  # the weights of the rows that train, and of those that test


def weighted_folds(cv: Any, problem: Problem, groups: Any) -> list[Fold]:
    """The splitter sees all the rows as given; the weights are for those that are present."""
    n_rows = len(problem.X)
    if groups is not None and len(groups) != n_rows:
        raise ValueError(f"groups has {len(groups)} rows, but X has {n_rows}.")
    if groups is None and isinstance(cv, Integral) and (present := problem.present()).counts is not None:
        return _folds_of_observations(present, int(cv))
    if groups is not None and isinstance(cv, Integral):
        cv = GroupKFold(cv)
    splitter = check_cv(cv, problem.y, classifier=problem.schema.classes is not None)
    weights = np.ones(n_rows) if problem.weights is None else problem.weights
    folds = [
        tuple(
            (weights * np.bincount(np.arange(n_rows)[rows], minlength=n_rows))[weights > 0] for rows in pair
        )
        for pair in splitter.split(for_users(problem.X), problem.y, groups)
    ]
    if not (usable := [(train, test) for train, test in folds if train.any() and test.any()]):
        raise ValueError("cv gave no fold that has both training rows and test rows.")
    return usable


def _folds_of_observations(problem: Problem, n_folds: int) -> list[Fold]:
    """Deal out the observations of a table of counts, and not its rows."""
    counts, weights = problem.counts, problem.weights
    assert counts is not None and weights is not None
    n_folds = check_cv(n_folds).get_n_splits()  # which refuses too few
    tested = np.random.default_rng(0).multinomial(counts.astype(np.int64), np.full(n_folds, 1 / n_folds))
    folds = [((counts - held) * (weights / counts), held * (weights / counts)) for held in tested.T]
    return [(train, test) for train, test in folds if train.any() and test.any()]


def cross_validated_tree(
    fitter: TreeFitter, folds: list[Fold], seed: int, threads: ThreadPool
) -> tuple[Tree, TreeFitter]:
    """The tree of all the rows, pruned to the size that does best on held-out rows; and its fitter."""
    is_flag_metric = fitter.problem.metric.calibration is not None
    if is_flag_metric:  # an overgrown tree would overrate its best leaves, and so the multiplier
        shallow = fitter.with_settings(max_depth=min(fitter.settings.max_depth, MULTIPLIER_DEPTH))
        fitter = fitter.for_problem(calibrated_tree(shallow, seed, threads).fitter.problem)
    roles = fitter.row_roles(fitter.problem.weights, seed)
    tree = fitter.choose_splits(roles.choosing, seed, threads)
    steps = np.unique(fitter.node_alphas(tree, roles.choosing))
    if len(steps) > 1:
        fitter = replace(fitter, ccp_alpha=_best_alpha(fitter, steps, folds, seed, threads))
    tree = fitter.finish(tree, roles, fitter.ccp_alpha)
    if is_flag_metric:
        _, tree, fitter = calibrate(fitter, tree, seed, threads)
    return tree, fitter


def _best_alpha(
    fitter: TreeFitter, steps: np.ndarray, folds: list[Fold], seed: int, threads: ThreadPool
) -> float:
    """Try an alpha for each size. Take the smallest tree that trails the best by under a standard error."""
    alphas = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.inf)
    is_scored = _scores_each_size(fitter)
    if is_scored:
        from_the_end = np.geomspace(1, len(alphas), MAX_SCORED_SIZES).round().astype(int)
        alphas = alphas[np.unique(len(alphas) - from_the_end)]
    of_sizes = partial(_scores_of_sizes, fitter) if is_scored else _HeldOutEarnings(fitter).of_sizes
    results = np.array([of_sizes(fold, alphas, seed, threads) for fold in folds])
    lags = results[:, [results.sum(axis=0).argmax()]] - results
    errors = lags.std(axis=0) / max(len(folds) - 1, 1) ** 0.5
    smallest = np.flatnonzero(lags.mean(axis=0) <= errors + LAG_TOLERANCE * lags.max())[-1]
    return float(min(alphas[smallest], 2 * steps[-1]))


def _scores_each_size(fitter: TreeFitter) -> bool:
    """Where the score is a sum over leaves that the gradients give, one pass judges all the sizes instead."""
    problem, metric = fitter.problem, fitter.problem.metric
    if metric.calibration or (metric.has_score and metric.score_needs_all_rows):
        return True
    if problem.payoffs is not None or problem.objective.is_plain:
        return False
    if fitter.is_additive and not metric.has_prediction:
        return False
    problem.objective.require_score()
    return True


def _scores_of_sizes(
    fitter: TreeFitter, fold: Fold, alphas: np.ndarray, seed: int, threads: ThreadPool
) -> np.ndarray:
    """For a metric whose score is of the whole model."""
    train, test = (replace(fitter.problem, weights=weights) for weights in fold)
    fitter, test = replace(fitter, problem=train), test.present()
    roles = fitter.row_roles(train.weights, seed)
    tree = fitter.choose_splits(roles.choosing, seed, threads)
    pruned = (fitter.finish(tree, roles, alpha) for alpha in alphas)
    if train.metric.calibration:
        pruned = (calibrate(fitter, smaller, seed, threads).tree for smaller in pruned)
    return np.array([test.score(test.judged(Predictor([smaller]))) for smaller in pruned])


class _HeldOutEarnings:
    """For the other metrics: what held-out rows earn in a node, by the answer of the rows that trained it."""

    def __init__(self, fitter: TreeFitter) -> None:
        self.fitter = fitter
        self.gradients: TableGradients | FormulaGradients | None = None
        if (table := fitter.problem.payoffs) is not None:
            self.gradients = TableGradients(table)
        elif fitter.is_additive:
            self.gradients = FormulaGradients(fitter.grower)

    def of_sizes(self, fold: Fold, alphas: np.ndarray, seed: int, threads: ThreadPool) -> np.ndarray:
        """What the tree of the training rows earns over its root, as each alpha prunes it."""
        train, test = fold
        tree = self.fitter.choose_splits(train, seed, threads)
        earned = self._earned(tree, train, test)
        splits = np.flatnonzero(tree.left >= 0)
        gains = earned[tree.left[splits]] + earned[tree.left[splits] + 1] - earned[splits]
        pruned_at = self.fitter.node_alphas(tree, train)[splits]
        n_kept_by = np.where(pruned_at > 0, np.searchsorted(alphas, pruned_at), 1)  # 0 prunes nothing
        return np.bincount(n_kept_by, gains, len(alphas) + 1)[::-1].cumsum()[::-1][1:]

    def _earned(self, tree: Tree, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        X = self.fitter.problem.X
        if self.gradients is not None:
            leaves = Predictor([tree]).leaves(X)[:, 0]
            trained, tested = (node_sums(self.gradients.terms, tree, leaves, side) for side in (train, test))
            return (self.gradients.at(trained) * tested).sum(axis=1)
        held_out = refit(tree, X, self.fitter.compiled, test)
        # A criterion of y that does not add up is judged by the fall in squared error, or in the Brier score.
        answers, truth = tree.shares - tree.shares[0], held_out.shares - tree.shares[0]
        per_row = (answers * (2 * truth - answers)).sum(axis=1)
        return np.nan_to_num(held_out.weight * per_row)
