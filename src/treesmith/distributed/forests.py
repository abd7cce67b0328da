"""Fit a forest from a Dask DataFrame that no worker could hold."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np

from treesmith.compiler.compiled import MetricNotCompiledWarning
from treesmith.distributed.backends import Job, in_batches
from treesmith.distributed.memory import current_workers, trees_per_pass
from treesmith.distributed.partitions import Partition, delayed_partitions
from treesmith.distributed.payload import Parcel, unfitted_copy
from treesmith.distributed.samples import Sample, count_observations, draw, joined, pieces_of
from treesmith.distributed.summary import Survey, survey
from treesmith.fitting.bagging import Bootstrap
from treesmith.fitting.config import check_parameters, growth_settings
from treesmith.fitting.metric_record import metric_record
from treesmith.fitting.problem import balanced_weights, complete_training, metric_instance
from treesmith.fitting.tree import Fit, usual_leaf_rows
from treesmith.metrics.flags import FlagMetric
from treesmith.metrics.payoff import PayoffMetric
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool
from treesmith.scoring.standard_errors import PAIRED, sample_seeds
from treesmith.tree.model import Model
from treesmith.tree.tree import Tree

BATCHES_PER_THREAD = 4  # a pass has a task for each partition and batch


class _Grown(NamedTuple):
    tree: Tree
    metric_name: str
    score_names: tuple[str, ...]
    settings: dict[str, Any]
    is_compiled: bool
    explanation: str


def fit_partitions(forest: Any, X: Any, y: Any, metric_data: Any, sample_weight: Any) -> None:
    check_parameters(forest)
    metric = metric_instance(forest.metric, None)
    _refuse_what_needs_every_row(forest, metric)
    partitions = delayed_partitions(Partition(X, y, metric_data, sample_weight))
    with Progress("Growing a forest", forest.verbose) as progress:
        table, workers = survey(forest, partitions, y), current_workers()
        sums = float(table.weight_starts[-1]), table.squared_weight, count_observations(partitions, table)
        bootstrap = Bootstrap.of(forest, table.n_rows, *sums)
        n_draws = bootstrap.n_draws if bootstrap else None
        seeds = forest._draw_seeds(forest.n_estimators)
        jobs = list(zip(seeds, sample_seeds(metric, seeds), strict=True))
        template = _for_samples(forest, metric, table, n_draws)
        plan, grown = Parcel((template, table)), []
        for some in in_batches(jobs, math.ceil(len(jobs) / trees_per_pass(workers, table, n_draws))):
            batches = in_batches(some, BATCHES_PER_THREAD * workers.n_threads)
            grown += _grow_in_one_pass(partitions, plan, batches, bootstrap)
            progress.advance(len(some) / len(jobs))
    _keep(forest, grown, table)
    forest.min_samples_leaf_ = template.min_samples_leaf
    if grown[0].tree.errors is not None and bootstrap:
        forest.model_.settings[PAIRED] = bootstrap.draws_per_row


def _refuse_what_needs_every_row(forest: Any, metric: Any) -> None:
    if forest.ccp_alpha == "cv":
        raise ValueError("ccp_alpha='cv' sizes a single tree. For a forest, give a number.")
    if forest.oob_score:
        raise ValueError(
            "oob_score is not available from a Dask DataFrame. Hold some rows out, and call score on them."
        )
    if isinstance(metric, FlagMetric):
        raise ValueError(
            f"{type(metric).__name__} ranks all the rows to set one bar for the model, so it cannot fit from "
            "a Dask DataFrame. Fit on table.sample(frac=...).compute(), or use Cost."
        )


def _for_samples(forest: Any, metric: Any, table: Survey, n_draws: int | None) -> Any:
    """A limit given as a share of the rows is a share of the table's, not of a sample's."""
    settings = growth_settings(forest, table.schema, table.n_rows)
    leaf_rows = settings.min_leaf_rows
    if forest.min_samples_leaf == "auto" and isinstance(metric, PayoffMetric):
        leaf_rows = usual_leaf_rows(min(table.n_rows, n_draws or table.n_rows))
    return unfitted_copy(forest, min_samples_split=settings.min_rows_to_split, min_samples_leaf=leaf_rows)


def _grow_in_one_pass(
    partitions: list[Any], plan: Parcel, batches: list[list[Job]], bootstrap: Bootstrap | None
) -> list[_Grown]:
    sent, sizes = dask.delayed(plan, traverse=False), np.diff(plan.contents[1].starts)
    draws = [dask.delayed(_draw)(sent, batch, bootstrap) for batch in batches]
    cut = dask.delayed(_cut, nout=len(batches))
    pieces = [cut(partitions[number], int(number), sent, draws) for number in np.flatnonzero(sizes)]
    growing = [
        dask.delayed(_grow)(sent, batch, list(its_pieces))
        for batch, its_pieces in zip(batches, zip(*pieces, strict=True), strict=True)
    ]
    return [grown for parcel in dask.compute(*growing) for grown in parcel.contents]


def _draw(plan: Parcel, jobs: list[Job], bootstrap: Bootstrap | None) -> list[Any]:
    return [bootstrap and draw(sample_seed, bootstrap, plan.contents[1]) for _, sample_seed in jobs]


def _cut(partition: Partition, number: int, plan: Parcel, draws: list[Any]) -> list[list[Sample]]:
    return pieces_of(partition, number, plan.contents[1], draws)


def _grow(plan: Parcel, jobs: list[Job], pieces: list[list[Sample]]) -> Parcel:
    grown = [
        _grow_tree(plan, joined(list(its_pieces)), seed)
        for (seed, _), its_pieces in zip(jobs, zip(*pieces, strict=True), strict=True)
    ]
    return Parcel(grown)


def _grow_tree(plan: Parcel, sample: Sample, seed: int) -> _Grown:
    (forest, table), (X, y, row_weights, weights, metric_data) = plan.contents, sample
    if getattr(forest, "class_weight", None) == "balanced_subsample":
        weights = balanced_weights(y, weights) * weights
    given = row_weights if table.is_weighted else None
    training = complete_training(X, y, table.schema, forest.metric, metric_data, given, None)
    fit = Fit(forest, replace(training, weights=weights), ThreadPool())
    return _Grown(
        fit.grow(weights, seed, ThreadPool()),
        type(training.metric).__name__,
        tuple(getattr(training.metric, "score_names_", ())),
        metric_record(training.metric, training.data_names),
        fit.compiled.is_compiled,
        fit.compiled.explain(),
    )


def _keep(forest: Any, grown: list[_Grown], table: Survey) -> None:
    metric_name = grown[0].metric_name
    if len(kinds := {(it.score_names, it.tree.scores.shape[1]) for it in grown}) > 1:
        raise ValueError(
            f"{metric_name} gives different scores on different trees' samples "
            f"({' and '.join(str(list(names) or count) for names, count in sorted(kinds)[:2])}), as when a "
            "sample lacks a rare arm. Raise max_samples."
        )
    shown = next((it for it in grown if not it.is_compiled), grown[0])
    if not shown.is_compiled:
        warnings.warn(shown.explanation, MetricNotCompiledWarning, stacklevel=4)
    forest._forget_out_of_bag()
    forest.model_ = Model(
        table.schema,
        tuple(it.tree for it in grown),
        True,
        metric_name,
        shown.score_names,
        dict(shown.settings),
    )
    forest.metric_compiled_, forest._explanation = shown.is_compiled, shown.explanation
