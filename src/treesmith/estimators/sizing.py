"""Choose `ccp_alpha` by cross-validation on the metric."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from treesmith.estimators.fitting import Fit
from treesmith.estimators.training import Training
from treesmith.growing.figures import refit
from treesmith.growing.refining.payoffs import FormulaPrices, TablePrices, node_sums
from treesmith.threads import Team
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import collapse_prices
from treesmith.tree.tree import Tree

MOST_SCORED = 24  # sizes to try where each must be scored on its own
ROUNDING = 1e-12

Fold = tuple[np.ndarray, np.ndarray]  # the weights of the rows that train, and of those that test


def weighted_folds(cv: Any, training: Training, groups: Any) -> list[Fold]:
    """The splitter sees all the rows as given; the weights are for those that are present."""
    n_rows = len(training.X)
    if groups is not None and len(groups) != n_rows:
        raise ValueError(f"groups has {len(groups)} rows, but X has {n_rows}.")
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


def best_alpha(fit: Fit, folds: list[Fold], seed: int, team: Team) -> float:
    """The alpha, among one for each size of the unpruned tree, that does best on held-out rows."""
    choosing = fit.parts(fit.training.weights, seed)[0]
    steps = np.unique(
        collapse_prices(fit.choose_splits(choosing, seed, team)) / fit.grower.root_size(choosing)
    )
    if len(steps) == 1:
        return 0.0
    alphas = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.inf)
    is_scored = hasattr(fit.training.metric, "compute_score") and fit.payoff_table() is None
    if is_scored:
        alphas = alphas[
            np.unique(len(alphas) - np.geomspace(1, len(alphas), MOST_SCORED).round().astype(int))
        ]
    judge = _Scores(fit) if is_scored else _Earnings(fit)
    results = sum(judge.of_sizes(fold, alphas, seed, team) for fold in folds)
    smallest = np.flatnonzero(results >= np.max(results) - ROUNDING * np.ptp(results))[-1]
    return float(min(alphas[smallest], 2 * steps[-1]))


class _Scores:
    """For a metric whose score is of the whole model."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    def of_sizes(self, fold: Fold, alphas: np.ndarray, seed: int, team: Team) -> np.ndarray:
        parts, test = self.fit.parts(fold[0], seed), self.fit.training.take(np.flatnonzero(fold[1]))
        tree = self.fit.choose_splits(parts[0], seed, team)
        pruned = (self.fit.finish(tree, parts, alpha) for alpha in alphas)
        return np.array([test.score(Predictor([it]).scores(test.X)) for it in pruned])


class _Earnings:
    """For the others: what held-out rows earn in a node, by the answer of the rows that trained it."""

    def __init__(self, fit: Fit) -> None:
        self.fit, table = fit, fit.payoff_table()
        self.prices: TablePrices | FormulaPrices | None = None
        if table is not None:
            self.prices = TablePrices(table)
        elif fit.has_total() and fit.compiled.program is not None:
            self.prices = FormulaPrices(fit.compiled.program)

    def of_sizes(self, fold: Fold, alphas: np.ndarray, seed: int, team: Team) -> np.ndarray:
        tree = self.fit.choose_splits(fold[0], seed, team)
        earned, splits = self._earned(tree, *fold), np.flatnonzero(tree.left >= 0)
        gains = earned[tree.left[splits]] + earned[tree.left[splits] + 1] - earned[splits]
        prices = collapse_prices(tree)[splits] / self.fit.grower.root_size(fold[0])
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
