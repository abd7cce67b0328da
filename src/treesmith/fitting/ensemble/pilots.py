"""Tune a forest's "auto" leaf size, by the out-of-bag error of small pilot forests."""

import numpy as np

from treesmith.data.targets import as_table
from treesmith.fitting.ensemble.bagging import Bagging
from treesmith.fitting.ensemble.out_of_bag import tree_votes
from treesmith.fitting.fitter import TreeFitter
from treesmith.runtime.random_streams import RandomStream
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.settings import TreeJob

N_PILOT_TREES = 12
LEAF_SIZE_STEP = 3  # the factor between the leaf sizes that pilot forests try
MIN_STANDARD_ERRORS = 2.0  # by which another leaf size must win


def _has_pilots(fitter: TreeFitter) -> bool:
    """Whether the usual leaf size guards against noise, so that the error in y shows its worth."""
    if fitter.problem.metric.has_prediction:
        return fitter.surrogate is not None
    return fitter.settings.min_leaf_rows > 1


def best_leaf_rows(fitter: TreeFitter, bagging: Bagging, seed: int, threads: ThreadPool) -> int:
    """Move away from the usual leaf size while small pilot forests do clearly better out of bag."""
    if bagging.bootstrap is None or not _has_pilots(fitter):
        return fitter.settings.min_leaf_rows
    usual = best = fitter.settings.min_leaf_rows
    seeds = RandomStream.PILOT_FOREST.generator(seed).integers(2**62, size=N_PILOT_TREES).tolist()
    bagging, counts = bagging.for_out_of_bag(), fitter.problem.counts
    errors = _pilot_errors(fitter.with_settings(min_leaf_rows=best), seeds, bagging, threads)
    for factor in (1 / LEAF_SIZE_STEP, LEAF_SIZE_STEP):
        while (size := max(round(best * factor), 1)) != best and size < bagging.n_drawn / 10:
            found = _pilot_errors(fitter.with_settings(min_leaf_rows=size), seeds, bagging, threads)
            falls = errors - found
            variance = falls.var() * len(falls) if counts is None else (falls**2 / counts).sum()
            if not falls.sum() > MIN_STANDARD_ERRORS * variance**0.5:
                break
            best, errors = size, found
        if best != usual:
            break
    return best


def _pilot_errors(fitter: TreeFitter, seeds: list[int], bagging: Bagging, threads: ThreadPool) -> np.ndarray:
    """An estimate of each row's Brier score, or squared error, in a forest of very many such trees.

    Multiplying the errors of *different* trees leaves out the noise of single trees, which averaging removes.
    """
    problem, grower = fitter.problem, fitter.surrogate or fitter.grower
    trees = threads.map(
        lambda seed, _: grower.grow(TreeJob(fitter.settings, bagging.weights(seed), seed, threads.alone())),
        seeds,
    )
    sums = np.zeros((len(problem.X), trees[0].shares.shape[1]))
    squares, votes, squared_votes = np.zeros((3, len(problem.X)))
    has_means = grower.compiled.metric.has_prediction  # a surrogate's scores are the means of its data
    tables = (tree.scores if has_means else tree.shares for tree in trees)
    for rows, misses, vote in tree_votes(
        trees, tables, map(bagging.out_of_bag, seeds), problem.X, threads.size
    ):
        if has_means:
            misses -= grower.compiled.data[rows]
        elif problem.n_classes:
            misses[np.arange(len(rows)), problem.y[rows]] -= 1
        else:
            misses -= as_table(problem.y)[rows]
        misses *= vote
        sums[rows] += misses
        squares[rows] += np.einsum("ij,ij->i", misses, misses)
        votes[rows] += vote[:, 0]
        squared_votes[rows] += vote[:, 0] ** 2
    n_pairs = votes**2 - squared_votes
    errors = (np.einsum("ij,ij->i", sums, sums) - squares) / np.where(n_pairs > 1e-9, n_pairs, 1)
    return errors if problem.weights is None else errors * problem.weights
