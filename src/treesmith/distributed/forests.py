"""Fit a forest from a Dask DataFrame that no worker could hold."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import dask
import numpy as np
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from treesmith.compiler.compiled import MetricNotCompiledWarning
from treesmith.data.metric_columns import MetricColumns
from treesmith.data.schema import Column, Schema
from treesmith.data.table import open_table
from treesmith.distributed.backends import for_workers, in_batches
from treesmith.distributed.memory import current_workers, trees_per_pass
from treesmith.distributed.partitions import delayed_partitions, naming_partition
from treesmith.distributed.payload import Payload
from treesmith.distributed.samples import Draws, Sample, count_observations, draw, joined, pieces_of
from treesmith.distributed.summary import TableSummary, summarise
from treesmith.fitting.arguments import Arguments, columns_read_by, read_amounts, with_metric_columns
from treesmith.fitting.config import FitConfig
from treesmith.fitting.ensemble.bagging import Bootstrap
from treesmith.fitting.fitter import new_fitter
from treesmith.fitting.forest import TreeSeeds, fitted_forest, forest_seeds
from treesmith.fitting.problem import new_problem, rebalanced, refuse_class_weight, unlabelled_problem
from treesmith.fitting.record import Fitted, MetricRecord
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.runtime.progress import Progress
from treesmith.runtime.threads import ThreadPool
from treesmith.tree.tree import Tree

SAMPLE_BATCHES_PER_THREAD = 4  # a pass has a task for each partition and batch


class _Grown(NamedTuple):
    """A tree, and what its fit found out."""

    tree: Tree
    record: MetricRecord
    min_leaf_rows: int
    classes: np.ndarray | None
    actions: np.ndarray | None


class _Job(NamedTuple):
    """What every task of a fit needs to know."""

    metric: ResolvedMetric
    config: FitConfig
    table: TableSummary
    bootstrap: Bootstrap | None
    is_unlabelled: bool  # the classes are the metric's actions


def fit_partitions(
    given: Arguments, metric: ResolvedMetric, config: FitConfig, is_classifier: bool
) -> Fitted:
    """Each pass over the table collects the samples of as many trees as the workers can hold."""
    _refuse_what_needs_every_row(metric, config)
    seeds = forest_seeds(config, metric)
    header = open_table(make_meta(given.X))
    located = MetricColumns.of(config.metric_columns).locate(header)
    partitions = delayed_partitions(given)
    if columns := columns_read_by(metric, config.metric_columns):
        names = [name for j, name in enumerate(header.names or ()) if (name, j) not in located]
        layout = Schema(tuple(map(Column, names)), metric_columns=located)
        take = dask.delayed(partial(with_metric_columns, schema=layout, columns=columns))
        partitions = [take(partition) for partition in partitions]
    is_unlabelled = is_classifier and not metric.reads_classes(given.y)
    if is_unlabelled:
        refuse_class_weight(metric, config.class_weight)
        read = dask.delayed(partial(_with_amounts, y_is_amount=metric.y_is_amount))
        partitions = [read(partition, number) for number, partition in enumerate(partitions)]
    with Progress("Growing a forest", config.verbose) as progress:
        table = summarise(partitions, config, is_classifier and not is_unlabelled, given.y, located)
        workers = current_workers()
        sums = float(table.weight_starts[-1]), table.squared_weight, count_observations(partitions, table)
        bootstrap = Bootstrap.of(config, table.n_rows, *sums)
        n_draws = bootstrap.n_draws if bootstrap else None
        # A limit given as a share of the rows is a share of the table's, not of a sample's.
        settings = config.growth_settings(table.schema, table.n_rows)
        config = replace(config, min_samples_split=settings.min_rows_to_split)
        if config.min_samples_leaf != "auto":  # which each tree chooses from its own sample
            config = replace(config, min_samples_leaf=settings.min_leaf_rows)
        job = Payload(_Job(metric, for_workers(config), table, bootstrap, is_unlabelled))
        grown: list[_Grown] = []
        for some in in_batches(seeds, math.ceil(len(seeds) / trees_per_pass(workers, table, n_draws))):
            batches = in_batches(some, SAMPLE_BATCHES_PER_THREAD * workers.n_threads)
            grown += _grow_in_one_pass(partitions, job, batches)
            progress.advance(len(some) / len(seeds))
    schema = replace(table.schema, classes=grown[0].classes, actions=grown[0].actions)
    fitted = fitted_forest(_common_record(grown), schema, [one.tree for one in grown], bootstrap)
    return fitted._replace(min_leaf_rows=min(one.min_leaf_rows for one in grown))


def _refuse_what_needs_every_row(metric: ResolvedMetric, config: FitConfig) -> None:
    if config.oob_score:
        raise ValueError(
            "oob_score is not available from a Dask DataFrame. Hold some rows out, and call score on them."
        )
    if config.budget is not None:
        raise ValueError(
            "budget ranks all the rows to set one price for the model, so it cannot fit from a Dask "
            "DataFrame. Fit on table.sample(frac=...).compute()."
        )
    if metric.calibration:
        raise ValueError(
            f"{metric.name} ranks all the rows to set one bar for the model, so it cannot fit from "
            "a Dask DataFrame. Fit on table.sample(frac=...).compute(), or use Cost."
        )


def _with_amounts(partition: Arguments, number: int, y_is_amount: bool) -> Arguments:
    with naming_partition(number):
        return partition._replace(y=read_amounts(partition.y, len(partition.X), y_is_amount))


def _grow_in_one_pass(
    partitions: list[Delayed], job: Payload[_Job], batches: list[list[TreeSeeds]]
) -> list[_Grown]:
    sent = dask.delayed(job, traverse=False)
    draws = [dask.delayed(_draw)(sent, [seed.sample for seed in batch]) for batch in batches]
    cut = dask.delayed(_cut, nout=len(batches))
    filled = np.flatnonzero(np.diff(job.contents.table.starts))
    pieces = [cut(partitions[number], int(number), sent, draws) for number in filled]
    growing = [
        dask.delayed(_grow)(sent, [seed.tree for seed in batch], list(its_pieces))
        for batch, its_pieces in zip(batches, zip(*pieces, strict=True), strict=True)
    ]
    return [grown for payload in dask.compute(*growing) for grown in payload.contents]


def _draw(job: Payload[_Job], seeds: list[int]) -> list[Draws | None]:
    bootstrap = job.contents.bootstrap
    return [draw(seed, bootstrap, job.contents.table) if bootstrap else None for seed in seeds]


def _cut(
    partition: Arguments, number: int, job: Payload[_Job], draws: list[list[Draws | None]]
) -> list[list[Sample]]:
    return pieces_of(partition, number, job.contents.table, draws)


def _grow(job: Payload[_Job], seeds: list[int], pieces: list[list[Sample]]) -> Payload[list[_Grown]]:
    by_tree = zip(seeds, zip(*pieces, strict=True), strict=True)
    return Payload([_grow_tree(job.contents, joined(list(its_pieces)), seed) for seed, its_pieces in by_tree])


def _grow_tree(job: _Job, sample: Sample, seed: int) -> _Grown:
    weights = sample.weights
    if job.config.class_weight == "balanced_subsample":
        weights = rebalanced(sample.y, weights)
    given = sample.row_weights if job.table.is_weighted else None
    make = unlabelled_problem if job.is_unlabelled else new_problem
    problem = make(sample.X, sample.y, job.table.schema, job.metric, sample.metric_data, given)
    n_drawn = min(job.table.n_rows, job.bootstrap.n_draws) if job.bootstrap else None
    fitter = new_fitter(replace(problem, weights=weights), job.config, ThreadPool(), n_drawn)
    tree = fitter.fit(weights, seed, ThreadPool())
    record = MetricRecord.of(problem, fitter.compiled)
    record = record._replace(explanation=str(record.explanation))
    return _Grown(tree, record, fitter.settings.min_leaf_rows, problem.schema.classes, problem.schema.actions)


def _score_names(grown: _Grown) -> tuple[str, ...]:
    answers = grown.classes if grown.actions is None else grown.actions
    return grown.record.score_names if answers is None else tuple(map(str, answers))


def _common_record(grown: list[_Grown]) -> MetricRecord:
    """Each tree prepared and compiled the metric on its own sample. One that ran as Python speaks for all."""
    records = [one.record for one in grown]
    if len(kinds := {(_score_names(one), one.tree.scores.shape[1]) for one in grown}) > 1:
        raise ValueError(
            f"{records[0].name} gives different scores on different trees' samples "
            f"({' and '.join(str(list(names) or count) for names, count in sorted(kinds)[:2])}), as when a "
            "sample lacks a rare arm. Raise max_samples."
        )
    shown = next((record for record in records if not record.is_compiled), records[0])
    if not shown.is_compiled:
        warnings.warn(str(shown.explanation), MetricNotCompiledWarning, stacklevel=6)
    return shown
