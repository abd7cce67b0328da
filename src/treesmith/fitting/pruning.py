"""Choose `ccp_alpha` by cross-validation on the metric."""

import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from treesmith.fitting.calibration import decided, flagging_tree
from treesmith.fitting.problem import Training
from treesmith.fitting.tree import Fit
from treesmith.metrics.flags import FlagMetric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.search.refine.payoffs import FormulaPrices, TablePrices, node_sums
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import effective_alphas
from treesmith.tree.tree import Tree

MULTIPLIER_DEPTH = 3
MAX_SCORED = 16  # sizes to try where each must be scored on its own
ROUNDING = 1e-12

Fold = tuple[np.ndarray, np.ndarray]  # the weights of the rows that train, and of those that test


def weighted_folds(cv: Any, training: Training, groups: Any) -> list[Fold]:
    """The splitter sees all the rows as given; the weights are for those that are present."""
    n_rows = len(training.X)
    if groups is not None and len(groups) != n_rows:
        raise ValueError(f"groups has {len(groups)} rows, but X has {n_rows}.")
    if groups is None and isinstance(cv, Integral) and (present := training.present()).counts is not None:
        return _folds_of_observations(present, int(cv))
    if groups is not None and isinstance(cv, Integral):
        cv = GroupKFold(cv)
    splitter = check_cv(cv, training.y, classifier=training.schema.classes is not None)
    weights = np.ones(n_rows) if training.weights is None else training.weights
    folds = [
        tuple(
            (weights * np.bincount(np.arange(n_rows)[rows], minlength=n_rows))[weights > 0] for rows in pair
        )
        for pair in splitter.split(training.X, training.y, groups)
    ]
    if not (usable := [(train, test) for train, test in folds if train.any() and test.any()]):
        raise ValueError("cv gave no fold that has both training rows and test rows.")
    return usable


def _folds_of_observations(training: Training, n_folds: int) -> list[Fold]:
    """Deal out the observations of a table of counts, and not its rows."""
    counts, weights = training.counts, training.weights
    assert counts is not None and weights is not None
    n_folds = check_cv(n_folds).get_n_splits()  # which refuses too few
    tested = np.random.default_rng(0).multinomial(counts.astype(np.int64), np.full(n_folds, 1 / n_folds))
    folds = [((counts - it) * (weights / counts), it * (weights / counts)) for it in tested.T]
    return [(train, test) for train, test in folds if train.any() and test.any()]


def sized_tree(fit: Fit, folds: list[Fold], seed: int, threads: ThreadPool) -> tuple[Tree, Fit]:
    """The tree of all the rows, pruned to the size that does best on held-out rows; and its fit."""
    flags = isinstance(fit.training.metric, FlagMetric)
    if flags:  # an overgrown tree would overrate its best leaves, and so the multiplier
        shallow = copy.copy(fit)
        shallow.settings = replace(fit.settings, max_depth=min(fit.settings.max_depth, MULTIPLIER_DEPTH))
        fit = fit.with_metric(flagging_tree(shallow, seed, threads).fit.training.metric)
    parts = fit.parts(fit.training.weights, seed)
    tree = fit.choose_splits(parts[0], seed, threads)
    steps = np.unique(effective_alphas(tree) / fit.grower.root_size(parts[0]))
    fit.ccp_alpha = _best_alpha(fit, steps, folds, seed, threads) if len(steps) > 1 else 0.0
    tree = fit.finish(tree, parts, fit.ccp_alpha)
    return decided(fit, tree, seed, threads)[1:] if flags else (tree, fit)


def _best_alpha(fit: Fit, steps: np.ndarray, folds: list[Fold], seed: int, threads: ThreadPool) -> float:
    """Try an alpha for each size. Take the smallest that trails the best by less than a standard error."""
    alphas, metric = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.inf), fit.training.metric
    is_scored = isinstance(metric, FlagMetric) or (
        hasattr(metric, "compute_score") and fit.payoff_table() is None
    )
    if is_scored:
        alphas = alphas[np.unique(len(alphas) - np.geomspace(1, len(alphas), MAX_SCORED).round().astype(int))]
    of_sizes = partial(_scores_of_sizes, fit) if is_scored else _Earnings(fit).of_sizes
    results = np.array([of_sizes(fold, alphas, seed, threads) for fold in folds])
    lags = results[:, [results.sum(axis=0).argmax()]] - results
    errors = lags.std(axis=0) / max(len(folds) - 1, 1) ** 0.5
    smallest = np.flatnonzero(lags.mean(axis=0) <= errors + ROUNDING * lags.max())[-1]
    return float(min(alphas[smallest], 2 * steps[-1]))


def _scores_of_sizes(fit: Fit, fold: Fold, alphas: np.ndarray, seed: int, threads: ThreadPool) -> np.ndarray:
    """For a metric whose score is of the whole model."""
    test, fit = replace(fit.training, weights=fold[1]).present(), copy.copy(fit)
    fit.training, parts = replace(fit.training, weights=fold[0]), fit.parts(fold[0], seed)
    tree = fit.choose_splits(parts[0], seed, threads)
    pruned = (fit.finish(tree, parts, alpha) for alpha in alphas)
    if isinstance(fit.training.metric, FlagMetric):
        pruned = (decided(fit, it, seed, threads).tree for it in pruned)
    return np.array([test.score(test.answers(Predictor([it]))) for it in pruned])


class _Earnings:
    """For the others: what held-out rows earn in a node, by the answer of the rows that trained it."""

    def __init__(self, fit: Fit) -> None:
        self.fit, table = fit, fit.payoff_table()
        self.prices: TablePrices | FormulaPrices | None = None
        if table is not None:
            self.prices = TablePrices(table)
        elif fit.has_total():
            self.prices = FormulaPrices(fit.grower)

    def of_sizes(self, fold: Fold, alphas: np.ndarray, seed: int, threads: ThreadPool) -> np.ndarray:
        tree = self.fit.choose_splits(fold[0], seed, threads)
        earned, splits = self._earned(tree, *fold), np.flatnonzero(tree.left >= 0)
        gains = earned[tree.left[splits]] + earned[tree.left[splits] + 1] - earned[splits]
        prices = effective_alphas(tree)[splits] / self.fit.grower.root_size(fold[0])
        n_kept_by = np.where(prices > 0, np.searchsorted(alphas, prices), 1)  # an alpha of 0 prunes nothing
        return np.bincount(n_kept_by, gains, len(alphas) + 1)[::-1].cumsum()[::-1][1:]

    def _earned(self, tree: Tree, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        X = self.fit.training.X
        if self.prices is not None:
            leaves = Predictor([tree]).leaves(X)[:, 0]
            trained, tested = (node_sums(self.prices.terms, tree, leaves, it) for it in (train, test))
            return (self.prices.slopes(trained) * tested).sum(axis=1)
        held_out = refit(tree, X, self.fit.compiled, test)
        if tree.scores is not tree.shares and self.fit.training.schema.classes is not None:
            per_row = held_out.scores[np.arange(tree.n_nodes), tree.scores.argmax(axis=1)]
        else:  # the fall in squared error
            answers, truth = tree.scores - tree.scores[0], held_out.scores - tree.scores[0]
            per_row = (answers * (2 * truth - answers)).sum(axis=1)
        return np.nan_to_num(held_out.weight * per_row)
