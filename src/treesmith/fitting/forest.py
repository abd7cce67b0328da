"""Fit a random forest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from treesmith.data.schema import Schema
from treesmith.fitting.calibration import (
    calibrate_forests,
    forest_charges,
    forest_keeps_budget,
    priced_forests,
    warn_unless_any_flag,
    with_budget,
)
from treesmith.fitting.config import FitConfig
from treesmith.fitting.ensemble.bagging import Bagging, Bootstrap, DrawnSamples
from treesmith.fitting.ensemble.out_of_bag import BaggedTrees, out_of_bag, tree_votes
from treesmith.fitting.ensemble.probabilities import with_calibrated_probabilities
from treesmith.fitting.fitter import TreeFitter, new_fitter
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import PAIRED, Fitted, MetricRecord
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.objective.groups import as_table
from treesmith.runtime.progress import Progress
from treesmith.runtime.random_streams import RandomStream
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.splitting.settings import TreeJob
from treesmith.tree.tree import Tree

MIN_THREADED_VALUES = 8000  # a tree's rows times the features that a node searches
N_PILOT_TREES = 12
LEAF_SIZE_STEP = 3  # the factor between the leaf sizes that pilot forests try
MIN_STANDARD_ERRORS = 2.0  # by which another leaf size must win


class TreeSeeds(NamedTuple):
    """The seeds of one tree's own choices, and of its sample of the rows."""

    tree: int
    sample: int


# Fits a tree for each of the seeds, and reports its progress in shares of that work.
FitTrees = Callable[[TreeFitter, Bagging, list[TreeSeeds], Callable[[float], None]], list[Tree]]


def fit_forest(problem: Problem, config: FitConfig, elsewhere: FitTrees | None = None) -> Fitted:
    """The trees are fitted by this process's threads, unless `elsewhere` takes them to other processes."""
    problem = with_budget(problem, config)
    seeds = forest_seeds(config, problem.metric)
    calibration = problem.metric.calibration
    # The first of these gives the forest. A second forest is grown only where the first leaves some rows out
    # too seldom for the out-of-bag estimates that are needed.
    baggings = [bagging := Bagging.of(config, problem.present())]
    needs_out_of_bag = config.oob_score or (calibration and calibration.budget == 1)
    if needs_out_of_bag and (judging := bagging.for_out_of_bag()) is not bagging:
        baggings.append(judging)
    progress = Progress("Growing a forest", config.verbose)
    with ThreadPool(thread_count(config.n_jobs)) as threads, progress:
        fitter = new_fitter(bagging.problem, config, threads, _n_drawn(bagging))
        if config.min_samples_leaf == "auto" and _has_pilots(fitter):
            fitter = fitter.with_settings(
                min_leaf_rows=_best_leaf_rows(fitter, bagging, seeds[0].tree, threads)
            )

        def grown(fitter: TreeFitter, advance: Callable[[float], None]) -> list[BaggedTrees]:
            forests = []
            for samples in baggings:
                job = fitter, samples, seeds, lambda share: advance(share / len(baggings))
                trees = elsewhere(*job) if elsewhere else fit_trees(*job, threads)
                forests.append(BaggedTrees(trees, [seed.sample for seed in seeds], samples))
            return forests

        forests = grown(fitter, progress.advance)
        if calibration:
            forests, fitter = calibrate_forests(fitter, forests, threads)
        if not forest_keeps_budget(forests[0], fitter.problem, threads.size):
            if fitter.surrogate is not None and not problem.metric.y_is_amount:  # a price moves no variance
                charges = forest_charges(forests[0].trees, fitter.problem, threads.size)
                forests = grown(fitter.with_surrogate(charges), lambda share: None)
            forests = priced_forests(fitter, forests, threads)
        if fitter.surrogate is not None and not problem.metric.y_is_amount:
            forests[0] = with_calibrated_probabilities(forests[0], fitter.settings, threads)
        judged = (
            out_of_bag(forests[-1], problem, config.oob_score, threads.size) if config.oob_score else None
        )
    warn_unless_any_flag(forests[0].trees, problem)
    record = MetricRecord.of(problem, fitter.compiled)
    fitted = fitted_forest(record, problem.schema, forests[0].trees, bagging.bootstrap)
    samples = DrawnSamples(bagging.bootstrap, forests[0].sample_seeds, len(problem.X), problem.weights)
    return fitted._replace(min_leaf_rows=fitter.settings.min_leaf_rows, out_of_bag=judged, samples=samples)


def forest_seeds(config: FitConfig, metric: ResolvedMetric) -> list[TreeSeeds]:
    """Where a metric gives standard errors, the trees share samples in pairs, to measure the forest's."""
    if config.ccp_alpha == "cv":
        raise ValueError("ccp_alpha='cv' sizes a single tree. For a forest, search over min_samples_leaf.")
    seeds = config.draw_seeds(config.n_estimators)
    return [
        TreeSeeds(seed, seeds[k - k % 2] if metric.has_standard_error else seed)
        for k, seed in enumerate(seeds)
    ]


def fit_trees(
    fitter: TreeFitter,
    bagging: Bagging,
    seeds: list[TreeSeeds],
    advance: Callable[[float], None],
    threads: ThreadPool,
) -> list[Tree]:
    """Each thread takes whole trees, unless there are too few to go round."""

    def fit(seed: TreeSeeds, threads: ThreadPool) -> Tree:
        weights = bagging.weights(seed.sample)
        return fitter.fit(weights, seed.tree, threads, advance=lambda share: advance(share / len(seeds)))

    if _is_mostly_python(fitter, bagging):
        threads = threads.alone()
    if len(seeds) < threads.size:
        return [fit(seed, threads) for seed in seeds]
    return threads.map(lambda seed, _: fit(seed, threads.alone()), seeds)


def fitted_forest(
    record: MetricRecord, schema: Schema, trees: Sequence[Tree], bootstrap: Bootstrap | None
) -> Fitted:
    settings = {PAIRED: bootstrap.draws_per_row} if bootstrap and trees[0].errors is not None else {}
    return record.fitted(schema, trees, True, settings)


def _n_drawn(bagging: Bagging) -> int:
    n_rows = len(bagging.problem.X)
    return min(n_rows, bagging.bootstrap.n_draws) if bagging.bootstrap else n_rows


def _is_mostly_python(fitter: TreeFitter, bagging: Bagging) -> bool:
    """Whether the trees are so small that threads would only hand the GIL back and forth."""
    settings = fitter.settings
    is_plain = fitter.compiled.is_over_sums and not fitter.refines and settings.oblique_features < 2
    return is_plain and _n_drawn(bagging) * settings.max_features < MIN_THREADED_VALUES


def _has_pilots(fitter: TreeFitter) -> bool:
    """Whether the usual leaf size guards against noise, so that the error in y shows its worth."""
    if fitter.problem.metric.has_prediction:
        return fitter.surrogate is not None
    return fitter.settings.min_leaf_rows > 1


def _best_leaf_rows(fitter: TreeFitter, bagging: Bagging, seed: int, threads: ThreadPool) -> int:
    """Move away from the usual leaf size while small pilot forests do clearly better out of bag."""
    if bagging.bootstrap is None:
        return fitter.settings.min_leaf_rows
    n_rows = _n_drawn(bagging)
    usual = best = fitter.settings.min_leaf_rows
    seeds = RandomStream.PILOT_FOREST.generator(seed).integers(2**62, size=N_PILOT_TREES).tolist()
    bagging, counts = bagging.for_out_of_bag(), fitter.problem.counts
    errors = _pilot_errors(fitter.with_settings(min_leaf_rows=best), seeds, bagging, threads)
    for factor in (1 / LEAF_SIZE_STEP, LEAF_SIZE_STEP):
        while (size := max(round(best * factor), 1)) != best and size < n_rows / 10:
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
