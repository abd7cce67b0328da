"""Each tree's sample, drawn across all the partitions.

The rows are those that the same seed draws from the whole table on one machine. Every step is a pure
function, so Dask can repeat whatever a dead worker has lost.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from treesmith.data import targets
from treesmith.data.encode import encode
from treesmith.distributed.partitions import join_rows, naming_partition, take_rows
from treesmith.distributed.summary import TableSummary
from treesmith.fitting.arguments import Arguments, read_target
from treesmith.fitting.counts import MAX_COUNTED_ROWS, are_counts
from treesmith.fitting.ensemble.bagging import Bootstrap, rows_at


class Draws(NamedTuple):
    """Partition i has the draws `positions[starts[i] : starts[i + 1]]`, counted from its own first row."""

    bootstrap: Bootstrap
    positions: np.ndarray
    starts: np.ndarray


class Sample(NamedTuple):
    """Distinct rows in the table's order, encoded."""

    X: np.ndarray
    y: np.ndarray
    row_weights: np.ndarray  # in the table
    weights: np.ndarray  # in the sample
    metric_data: Any


def draw(seed: int, bootstrap: Bootstrap, summary: TableSummary) -> Draws:
    positions = bootstrap.positions(seed, summary.n_rows, summary.weight_starts[-1])
    starts = summary.starts if bootstrap.is_uniform else summary.weight_starts
    bounds = np.searchsorted(positions, starts)
    return Draws(bootstrap, positions - np.repeat(starts[:-1], np.diff(bounds)), bounds)


def count_observations(partitions: list[Delayed], summary: TableSummary) -> int:
    """The sum of the counts if this is a table of counts, which is small enough to fetch; otherwise 0."""
    if not summary.is_weighted or summary.n_rows > MAX_COUNTED_ROWS:
        return 0
    sent = dask.delayed(summary, traverse=False)
    fetch = [
        dask.delayed(_present_rows)(partitions[k], sent) for k in np.flatnonzero(np.diff(summary.starts))
    ]
    X, y, weights = map(np.concatenate, zip(*dask.compute(*fetch), strict=True))
    return int(weights.sum()) if are_counts(X, y, weights) else 0


def _present_rows(partition: Arguments, summary: TableSummary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With their `sample_weight`, before any `class_weight`."""
    whole = _encoded(partition, replace(summary, class_factors=None))
    factors = 1.0 if summary.class_factors is None else summary.class_factors[whole.y]
    rows = np.flatnonzero(whole.weights * factors)
    return whole.X[rows], whole.y[rows], whole.weights[rows]


def pieces_of(
    partition: Arguments, number: int, summary: TableSummary, batches: list[list[Draws | None]]
) -> list[list[Sample]]:
    """What this partition gives to each tree of each batch. A tree without draws takes every row."""
    with naming_partition(number):
        whole = _encoded(partition, summary)
    present = np.flatnonzero(whole.weights)
    if len(present) != (expected := summary.starts[number + 1] - summary.starts[number]):
        raise ValueError(
            f"Partition {number} had {expected} rows when it was first read, and now has {len(present)}. "
            "A fit reads the table more than once, so it must not change: seed whatever is random in it."
        )
    running_weight = whole.weights[present].cumsum()

    def piece(draws: Draws | None) -> Sample:
        if draws is None:
            rows, weights = present, whole.weights[present]
        else:
            drawn = draws.positions[draws.starts[number] : draws.starts[number + 1]]
            drawn = drawn if draws.bootstrap.is_uniform else rows_at(drawn, running_weight)
            rows, counts = np.unique(present[drawn], return_counts=True)
            weights = counts * draws.bootstrap.draw_weight
        return Sample(
            whole.X[rows], whole.y[rows], whole.weights[rows], weights, take_rows(whole.metric_data, rows)
        )

    return [[piece(draws) for draws in batch] for batch in batches]


def joined(pieces: list[Sample]) -> Sample:
    *arrays, metric_data = zip(*pieces, strict=True)
    return Sample._make([*map(np.concatenate, arrays), join_rows(list(metric_data))])


def _encoded(partition: Arguments, summary: TableSummary) -> Sample:
    n_rows = len(partition.X)
    weights = targets.read_weights(partition.sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights
    y = read_target(partition.y, n_rows, summary.schema)
    if summary.class_factors is not None:
        weights = weights * summary.class_factors[y]
    return Sample(encode(partition.X, summary.schema), y, weights, weights, partition.metric_data)
