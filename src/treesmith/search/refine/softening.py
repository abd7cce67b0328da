"""Improve all of a tree's numeric splits at once, by gradient steps on a softened copy.

Each numeric split sends a share of a row each way, by the logistic function of its sum, so the row reaches
several leaves. Its worth is a soft maximum of what it earns in those. At first that maximum is sharp, which
draws rows towards the leaf that suits them best; by the end it is close to their plain expected payoff.
"""

from typing import Any

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.search.greedy import Grower
from treesmith.search.refine.descent import Trail, descend
from treesmith.search.refine.gates import gates_of, hardened
from treesmith.search.refine.payoffs import Payoffs, node_sums
from treesmith.tree.predict import Predictor, flat_rows
from treesmith.tree.tree import OBLIQUE, Tree

N_EPOCHS, EPOCHS_PER_PRICING = 40, 4
MAX_EPOCH_ROWS = 30_000
FIRST_TEMPERATURE, LAST_TEMPERATURE = 4.0, 60.0  # in units of a row's mean regret
LEARNING_RATE = 0.2
WEIGHT_DECAY = 0.005
MEASURED_ROWS = 2000


def soften(
    tree: Tree, grower: Grower, prices: Any, weights: np.ndarray | None, seed: int, threads: ThreadPool
) -> Tree:
    """`prices` turns the sums of the leaves into each row's payoff there. The result may be a worse tree."""
    if not (tree.kind == OBLIQUE).any():
        return tree
    predictor, X = Predictor([tree]), flat_rows(grower.X)
    rows = np.arange(len(grower.X)) if weights is None else np.flatnonzero(weights)
    leaves = predictor.leaves(grower.X)[:, 0]
    sums = whole = node_sums(prices.terms, tree, leaves, weights)
    payoffs = Payoffs(prices.terms, prices.slopes(sums))
    regret = _mean_regret(payoffs, rows, leaves, np.flatnonzero(tree.left < 0))
    if not regret > 0:
        return tree
    gates, trail = gates_of(tree, grower, weights), Trail.empty(tree.n_nodes)
    stakes = np.ones(len(grower.X)) if weights is None else weights / weights[rows].mean()
    rng = np.random.default_rng(seed)
    for epoch, progress in enumerate(np.linspace(0, 1, N_EPOCHS)):
        threads.check()
        if epoch % EPOCHS_PER_PRICING == 0:
            sums, share = np.zeros_like(whole), 0.0
        sample = rng.choice(rows, min(len(rows), MAX_EPOCH_ROWS), replace=False)
        temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** progress
        rate = LEARNING_RATE * min(2.05 - 2 * progress, 1.0)
        pace = regret, temperature, rate, WEIGHT_DECAY / len(sample)
        descend(predictor.routes, X, payoffs, gates, trail, sample, stakes, pace, sums)
        share += stakes[sample].sum() / tree.weight[0]
        if (epoch + 1) % EPOCHS_PER_PRICING == 0:
            payoffs = Payoffs(prices.terms, prices.slopes(_steadied(sums, whole, tree, share)))
    return hardened(tree, gates, grower, weights)


def _steadied(sums: np.ndarray, whole: np.ndarray, tree: Tree, share: float) -> np.ndarray:
    """The leaves' soft sums, scaled to the table, each with half an average row so that none is empty."""
    sums = (sums / share + whole[0] / (2 * tree.n_rows[0])) * (tree.left < 0)[:, np.newaxis]
    sums[0] = whole[0]
    return sums


def _mean_regret(payoffs: Payoffs, rows: np.ndarray, leaves: np.ndarray, all_leaves: np.ndarray) -> float:
    """How much more a row would earn in the leaf that suits it best than in its own."""
    (values, labels, label_column, _), rows = payoffs.terms, rows[:: len(rows) // MEASURED_ROWS + 1]
    earned = values[rows] @ payoffs.slopes[all_leaves, : values.shape[1]].T
    if len(labels):
        earned += (
            values[rows, label_column, np.newaxis]
            * payoffs.slopes[all_leaves][:, values.shape[1] + labels[rows]].T
        )
    own = earned[np.arange(len(rows)), np.searchsorted(all_leaves, leaves[rows])]
    return float(np.mean(earned.max(axis=1) - own))
