"""Make a forest's scores on its training rows like those on new rows, so that one price suits both.

Small leaves follow the noise of their own rows, whose scores are therefore more spread out than those of new
rows. So each split's effect is shrunk, the more so the smaller its node (hierarchical shrinkage).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treesmith.fitting.ensemble.out_of_bag import BaggedTrees, VotedMean
from treesmith.metrics.budget import Budget
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import parents, sum_down
from treesmith.tree.tree import Tree

STRENGTHS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)  # splitting this share of the weight has about half its effect
NEARLY_ALL = 0.95  # of the most that any good strength spends


class Estimates(NamedTuple):
    """What a forest expects each answer to earn on each training row."""

    seen: np.ndarray  # by all its trees
    unseen: np.ndarray  # as if the row were new

    def prices(self, budget: Budget, weights: np.ndarray | None) -> np.ndarray:
        """Prices that keep the budget on new rows, raised until they also keep it on these."""
        prices = budget.prices(self.unseen, weights)
        return prices + budget.prices(self.seen - budget.charges(prices), weights)


def shrunk(tree: Tree, strength: float) -> Tree:
    """Shorten every step in the scores from a parent to its child, except the root's."""
    if not strength:
        return tree
    parent = np.maximum(parents(tree), 0)
    kept = (1 + strength**2) / (1 + (strength * tree.weight[0] / tree.weight[parent]) ** 2)
    steps = (tree.scores - tree.scores[parent]) * kept[:, np.newaxis]
    above = np.column_stack([sum_down(tree.left, column) for column in steps.T])
    return tree.with_scores(tree.scores[0] + above + steps)


def estimates_of(
    forest: BaggedTrees, n_threads: int, versions: Callable[[Tree], list[Tree]] = lambda tree: [tree]
) -> list[Estimates]:
    """A row's out-of-bag trees stand for the forest on a new row. A row that has none counts as seen.

    `versions` gives a tree with several sets of scores. Each gets its estimates, from one walk of the rows.
    """
    bagging, X = forest.bagging, forest.bagging.problem.X
    by_all, by_unseen, squared_votes = VotedMean(len(X)), VotedMean(len(X)), np.zeros(len(X))
    for tree, sample_seed in zip(forest.trees, forest.sample_seeds, strict=True):
        leaves = Predictor([tree]).leaves(X, n_threads)[:, 0]
        scores = [version.scores for version in versions(tree)]
        by_all.add(leaves, np.hstack(scores), np.ones(len(X)))
        if bagging.bootstrap is not None:
            votes, leads = bagging.out_of_bag(sample_seed), (table - table[:, :1] for table in scores)
            by_unseen.add(leaves, np.hstack([lead**power for lead in leads for power in (1, 2)]), votes)
            squared_votes += votes**2
    all_seen = np.hsplit(by_all.means(), len(scores))
    if not (judged := by_unseen.n_votes**2 > squared_votes * (1 + 1e-9)).any():  # a variance takes two trees
        return [Estimates(seen, seen) for seen in all_seen]
    n_trees, estimates = by_unseen.n_votes[judged] ** 2 / squared_votes[judged], []
    for seen, moments in zip(all_seen, np.hsplit(by_unseen.means(), len(scores)), strict=True):
        unseen = seen.copy()
        unseen[judged] = _without_noise(seen[judged, :1], moments[judged], n_trees, forest, judged)
        estimates.append(Estimates(seen, unseen))
    return estimates


def _without_noise(
    base: np.ndarray, moments: np.ndarray, n_trees: np.ndarray, forest: BaggedTrees, rows: np.ndarray
) -> np.ndarray:
    """Some rows' scores, from the means and mean squares of their leads over the first answer's, `base`.

    A row's `n_trees` out of bag are fewer than the forest's, and so noisier. The spread that this adds is
    taken out again.
    """
    (means, squares), n_trees = np.hsplit(moments, 2), n_trees[:, np.newaxis]
    weights = forest.bagging.problem.weights
    weights = None if weights is None else weights[rows]
    centre = np.average(means, axis=0, weights=weights)
    spread = np.average((means - centre) ** 2, axis=0, weights=weights)
    noise = np.average((squares - means**2) * (1 - n_trees / len(forest.trees)) / (n_trees - 1), 0, weights)
    stretch = np.sqrt(np.clip(1 - noise / np.where(spread > 0, spread, np.inf), 0, 1))
    return base + centre + stretch * (means - centre)


def best_strength(
    forest: BaggedTrees,
    restated: Callable[[Tree, float], Tree],
    budget: Budget,
    payoffs: np.ndarray,
    n_threads: int,
) -> tuple[float, Estimates]:
    """The strongest shrinkage that, out of bag and within the budget, is about as good as the best.

    It must earn within a standard error of that, and not shrink so far as to leave the budget unspent.
    `restated` gives a tree whose scores are its earnings at a strength.
    """
    problem = forest.bagging.problem
    estimates = estimates_of(forest, n_threads, lambda tree: [restated(tree, s) for s in STRENGTHS])
    earned, spent = [], []
    for found in estimates:
        if found.unseen is found.seen:
            return 0.0, found
        charges = budget.charges(found.prices(budget, problem.weights))
        seen, unseen = ((scores - charges).argmax(axis=1) for scores in found)
        earned.append(payoffs[np.arange(len(unseen)), unseen])
        spent.append(min(budget.used(answers, problem.weights).sum() for answers in (seen, unseen)))
    totals = np.array(earned) * (1.0 if problem.weights is None else problem.weights)
    lags = totals[totals.sum(axis=1).argmax()] - totals
    errors = np.sqrt((lags**2 / (1.0 if problem.counts is None else problem.counts)).sum(axis=1))
    usable = np.where(lags.sum(axis=1) <= errors, spent, -1.0)
    best = np.flatnonzero(usable >= NEARLY_ALL * usable.max())[-1]
    return STRENGTHS[best], estimates[best]
