"""Calibrate a forest's probabilities on out-of-bag rows, by changing only the values in its nodes.

Each split's effect is shrunk, the more so the smaller its node (hierarchical shrinkage), and then the nodes'
log odds are shifted and stretched (Platt scaling). Averaging trees alone leaves small leaves too noisy, and
strong effects too weak.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from treesmith.fitting.ensemble.bagging import Bagging
from treesmith.fitting.ensemble.out_of_bag import BaggedTrees
from treesmith.fitting.problem import Problem, rebalanced
from treesmith.runtime.random_streams import RandomStream
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.settings import GrowthSettings
from treesmith.tree.monotone import clipped
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import parents, sum_down
from treesmith.tree.tree import Tree

MAX_ROWS = 50_000  # plenty to fit three numbers
MIN_JUDGED_SHARE = 0.99  # of the rows' weight; rows that are seldom out of bag are unlike the others
PRIOR_LEAVES = (0, 1, 3, 10, 30)  # tried in turn: the effect of splitting a node of so many leaves is halved
NEWTON_STEPS = 3
MAX_STEP = 0.5
MIN_STRETCH, MAX_STRETCH = 0.3, 3.0
PRIOR_PRECISION = 10.0  # of the belief that the log odds need no shift and no stretch
RATE_SHARE = 0.2  # of the overall rate, in the probability by whose variance a row's error is divided


class _Judges(NamedTuple):
    """Out-of-bag rows, each predicted by the even trees and by the odd ones.

    The product of the two errors leaves out the noise of a few trees, which the whole forest does not have.
    """

    even: csr_array  # a row's share of its vote at each node of the forest
    odd: csr_array
    y: np.ndarray
    weights: np.ndarray

    def error(self, rates: np.ndarray) -> float:
        return float((self.weights * (self.even @ rates - self.y) * (self.odd @ rates - self.y)).sum())


def with_calibrated_probabilities(
    forest: BaggedTrees, settings: GrowthSettings, threads: ThreadPool
) -> BaggedTrees:
    """For two classes whose rows differ in their stakes. The scores, and so `predict(X)`, do not change."""
    problem, trees = forest.bagging.problem, forest.trees
    if not _has_stakes_by_row(problem) or (judges := _judges(forest, threads)) is None:
        return forest
    leaf_weight = settings.min_leaf_rows * problem.total_weight / len(problem.X)
    best, least = None, np.inf
    for n_leaves in PRIOR_LEAVES:
        rates = _scaled(np.concatenate([_shrunk(tree, n_leaves * leaf_weight) for tree in trees]), judges)
        if not (error := judges.error(rates)) < least:
            break
        best, least = rates, error
    if best is None:
        return forest
    by_tree = np.split(best, np.cumsum([tree.n_nodes for tree in trees[:-1]]))
    return forest._replace(
        trees=[
            _with_rates(tree, rates, settings.monotone) for tree, rates in zip(trees, by_tree, strict=True)
        ]
    )


def _has_stakes_by_row(problem: Problem) -> bool:
    """Where the class alone fixes the stakes, the answers follow from the probabilities, so those stay."""
    classes, payoffs = problem.schema.classes, problem.payoffs
    if payoffs is None or classes is None or len(classes) != 2 or not np.ptp(problem.y):
        return False
    return any(np.ptp(payoffs[problem.y == label], axis=0).any() for label in range(2))


def _judges(forest: BaggedTrees, threads: ThreadPool) -> _Judges | None:
    """None if too few trees left the rows out."""
    bagging, problem = forest.bagging, forest.bagging.problem
    if bagging.bootstrap is None or len(forest.trees) < 2:
        return None
    rows = np.arange(len(problem.X))
    if len(rows) > MAX_ROWS:
        random = RandomStream.CALIBRATION_ROWS.generator(forest.sample_seeds[0])
        rows = np.sort(random.choice(rows, MAX_ROWS, replace=False))
    (even, odd), y, weights = _votes(forest, rows, threads), problem.y[rows], _row_weights(bagging)[rows]
    is_judged = (np.diff(even.indptr) > 0) & (np.diff(odd.indptr) > 0)
    if any(weights[is_judged & (y == k)].sum() <= MIN_JUDGED_SHARE * weights[y == k].sum() for k in range(2)):
        return None
    weights = weights * is_judged
    rates = np.concatenate([tree.shares[:, 1] for tree in forest.trees])
    rough = (1 - RATE_SHARE) * (even @ rates + odd @ rates) / 2 + RATE_SHARE * np.average(y, weights=weights)
    n_observations = len(rows) if problem.counts is None else problem.counts[rows].sum()
    return _Judges(even, odd, y, weights / weights.sum() * n_observations / (rough * (1 - rough)))


def _row_weights(bagging: Bagging) -> np.ndarray:
    problem = bagging.problem
    weights = np.ones(len(problem.X)) if problem.weights is None else problem.weights
    return rebalanced(problem.y, weights) if bagging.rebalance else weights


def _votes(forest: BaggedTrees, rows: np.ndarray, threads: ThreadPool) -> list[csr_array]:
    """For the even trees and the odd ones: the matrix that turns the nodes' values into out-of-bag means."""
    X = forest.bagging.problem.X[rows]
    starts = np.cumsum([0, *(tree.n_nodes for tree in forest.trees)])

    def entries(k: int, _: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        votes = forest.bagging.out_of_bag(forest.sample_seeds[k])[rows]
        unseen = np.flatnonzero(votes > 0)
        return votes[unseen], unseen, starts[k] + Predictor([forest.trees[k]]).leaves(X, 1)[unseen, 0]

    found, halves = threads.map(entries, range(len(forest.trees))), []
    for first in range(2):
        votes, voted_on, nodes = map(np.concatenate, zip(*found[first::2], strict=True))
        votes /= np.bincount(voted_on, votes)[voted_on]
        halves.append(csr_array((votes, (voted_on, nodes)), shape=(len(rows), starts[-1])))
    return halves


def _shrunk(tree: Tree, prior_weight: float) -> np.ndarray:
    """Each node's rate of the second class, with every step from a parent to its child shortened."""
    rates, parent = tree.shares[:, 1], np.maximum(parents(tree), 0)
    if not prior_weight:
        return rates
    steps = (rates - rates[parent]) / (1 + prior_weight / tree.weight[parent])
    return np.clip(rates[0] + sum_down(tree.left, steps) + steps, 0, 1)


def _scaled(rates: np.ndarray, judges: _Judges) -> np.ndarray:
    """The rates with the shift and stretch of their log odds that Gauss-Newton steps find best."""
    is_mixed = (rates > 0) & (rates < 1)
    centre = logit(rates[0]) if is_mixed[0] else 0.0
    odds = logit(np.where(is_mixed, rates, 0.5)) - centre
    change = np.zeros(2)  # the shift, and the stretch less 1

    def moved() -> np.ndarray:
        return np.where(is_mixed, expit(centre + change[0] + (1 + change[1]) * odds), rates)

    for _ in range(NEWTON_STEPS):
        now = moved()
        table = np.column_stack([now, now * (1 - now), now * (1 - now) * odds])
        even, odd = judges.even @ table, judges.odd @ table
        even[:, 0] -= judges.y
        odd[:, 0] -= judges.y
        products = np.einsum("ij,ik->jk", even * judges.weights[:, np.newaxis], odd)
        products = (products + products.T) / 2
        curvature = products[1:, 1:] + PRIOR_PRECISION * np.eye(2)
        change -= np.linalg.lstsq(curvature, products[0, 1:] + PRIOR_PRECISION * change, rcond=None)[0].clip(
            -MAX_STEP, MAX_STEP
        )
        change[1] = np.clip(change[1], MIN_STRETCH - 1, MAX_STRETCH - 1)
    return moved()


def _with_rates(tree: Tree, rates: np.ndarray, directions: np.ndarray) -> Tree:
    """Shrinking can undo a monotone order, so the rates are clipped again."""
    shares = np.column_stack([1 - rates, rates])
    plain = replace(tree, shares=shares, scores=shares, has_own_scores=False)
    return replace(tree.with_shares(clipped(plain, directions).shares), unclipped_shares=tree.observed_shares)
