"""Fit a random forest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from treesmith.data.schema import Schema
from treesmith.fitting.calibration import warn_unless_any_flag, with_budget
from treesmith.fitting.config import FitConfig
from treesmith.fitting.ensemble.bagging import Bagging, Bootstrap, DrawnSamples
from treesmith.fitting.ensemble.out_of_bag import BaggedTrees, out_of_bag
from treesmith.fitting.ensemble.pilots import best_leaf_rows
from treesmith.fitting.ensemble.prices import (
    calibrate_forests,
    forest_charges,
    forest_keeps_budget,
    priced_forests,
)
from treesmith.fitting.ensemble.probabilities import with_calibrated_probabilities
from treesmith.fitting.fitter import TreeFitter, new_fitter
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import PAIRED, Fitted, MetricRecord
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.tree.tree import Tree

MIN_THREADED_VALUES = 8000  # a tree's rows times the features that a node searches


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
        fitter = new_fitter(bagging.problem, config, threads, bagging.n_drawn)
        if config.min_samples_leaf == "auto":
            leaf_rows = best_leaf_rows(fitter, bagging, seeds[0].tree, threads)
            fitter = fitter.with_settings(min_leaf_rows=leaf_rows)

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


def _is_mostly_python(fitter: TreeFitter, bagging: Bagging) -> bool:
    """Whether the trees are so small that threads would only hand the GIL back and forth."""
    settings = fitter.settings
    is_plain = fitter.compiled.is_over_sums and not fitter.refines and settings.oblique_features < 2
    return is_plain and bagging.n_drawn * settings.max_features < MIN_THREADED_VALUES
