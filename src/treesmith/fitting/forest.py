"""What a forest needs to earn on a payoff: leaves of the right size, and a multiplier from unseen rows."""

from dataclasses import replace

import numpy as np

from treesmith.fitting.bagging import Bagging
from treesmith.fitting.calibration import choose_multiplier, row_estimates
from treesmith.fitting.out_of_bag import BaggedTrees
from treesmith.fitting.tree import Fit, usual_leaf_rows
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.tree.monotone import clipped
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import depths, sum_down
from treesmith.tree.tree import Tree

TIE_BREAK = 1e-6
PILOT_TREES = 12
LEAF_STEP = 3
CONVINCING = 2.0  # standard errors


def best_leaf_rows(fit: Fit, bagging: Bagging, seed: int, threads: ThreadPool) -> int:
    """Move away from the usual leaf size while small pilot forests do clearly better out of bag."""
    assert bagging.bootstrap is not None
    n_rows = min(len(fit.training.X), bagging.bootstrap.n_draws)
    usual = best = usual_leaf_rows(n_rows)
    seeds = np.random.default_rng([seed, 2]).integers(2**62, size=PILOT_TREES).tolist()
    errors = _pilot_errors(fit, best, seeds, bagging, threads)
    for factor in (1 / LEAF_STEP, LEAF_STEP):
        while (size := max(round(best * factor), 1)) != best and size < n_rows / 10:
            found = _pilot_errors(fit, size, seeds, bagging, threads)
            falls = errors - found
            counts = fit.training.counts
            variance = falls.var() * len(falls) if counts is None else (falls**2 / counts).sum()
            if not falls.sum() > CONVINCING * variance**0.5:
                break
            best, errors = size, found
        if best != usual:
            break
    return best


def _pilot_errors(
    fit: Fit, leaf_rows: int, seeds: list[int], bagging: Bagging, threads: ThreadPool
) -> np.ndarray:
    """An estimate of each row's Brier score in a forest of very many such trees.

    Multiplying the errors of *different* trees leaves out the noise of single trees, which averaging removes.
    """
    assert fit.guide is not None
    guide, training, settings = fit.guide, fit.training, replace(fit.settings, min_leaf_rows=leaf_rows)
    trees = threads.map(
        lambda seed, _: guide.grow(bagging.weights(seed), seed, threads.alone(), settings=settings), seeds
    )
    sums = np.zeros((len(training.X), trees[0].shares.shape[1]))
    squares, votes, squared_votes = np.zeros((3, len(training.X)))
    for tree, seed in zip(trees, seeds, strict=True):
        say = bagging.out_of_bag(seed)
        rows = np.flatnonzero(say > 0)
        misses = tree.shares[Predictor([tree]).leaves(training.X, threads.size)[rows, 0]]
        misses[np.arange(len(rows)), training.y[rows]] -= 1
        misses *= say[rows, np.newaxis]
        sums[rows] += misses
        squares[rows] += np.einsum("ij,ij->i", misses, misses)
        votes += say
        squared_votes += say**2
    n_pairs = votes**2 - squared_votes
    errors = (np.einsum("ij,ij->i", sums, sums) - squares) / np.where(n_pairs > 1e-9, n_pairs, 1)
    return errors if training.weights is None else errors * training.weights


def with_multiplier(
    fit: Fit, forests: list[BaggedTrees], threads: ThreadPool
) -> tuple[list[BaggedTrees], Fit]:
    """Set a FlagMetric's multiplier, and give the forests' leaves their scores at it.

    Each row's estimate comes from the last forest's trees that did not draw it. But a budget must hold for
    the first forest's own answers, so there all its trees have a say.
    """
    training, metric = fit.training, fit.training.metric
    judges = forests[0 if metric.budget < 1 else -1]
    sums, votes = np.zeros((2, len(training.X)))

    def restated(forest: BaggedTrees, fit: Fit) -> BaggedTrees:
        def restate(job: tuple[Tree, int], _: int) -> Tree:
            tree = refit(job[0], training.X, fit.compiled, forest.bagging.weights(job[1]))
            return _without_ties(tree, metric.positive_, fit)

        return forest._replace(
            trees=threads.map(restate, zip(forest.trees, forest.sample_seeds, strict=True))
        )

    if fit.settings.monotone.any():  # the ties are broken before clipping, as they will be in the end
        trees = restated(judges, fit).trees
    else:
        trees = [_without_ties(tree, metric.positive_, fit) for tree in judges.trees]
    for tree, seed in zip(trees, judges.sample_seeds, strict=True):
        say = 1.0 if metric.budget < 1 or not judges.bagging.bootstrap else judges.bagging.out_of_bag(seed)
        say = say if np.any(say) else 1.0  # a sample that holds every row
        sums += say * row_estimates(tree, training, threads.size)
        votes += say
    choose_multiplier(training, np.divide(sums, votes, out=np.full(len(sums), np.nan), where=votes > 0))
    fit = fit.with_metric(metric)
    return [restated(forest, fit) for forest in forests], fit


def _without_ties(tree: Tree, positive: int, fit: Fit) -> Tree:
    """A budget cannot divide rows that tie, as in pure leaves; so mix in a trace of the rates above."""
    scores, rates = tree.scores.copy(), tree.scores[:, positive]
    above = (sum_down(tree.left, rates) + rates) / (depths(tree) + 1)
    scores[:, positive] += TIE_BREAK * (above - rates) * (rates > 0)
    return clipped(replace(tree, scores=scores), fit.settings.monotone)
