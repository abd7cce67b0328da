"""The population stability index (PSI): how far the rows' distribution has moved from that of training."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

import numpy as np
from scipy import special

from treesmith.data.schema import Column
from treesmith.data.sparse import SparseMatrix
from treesmith.data.targets import as_table
from treesmith.scoring.estimates import Columns
from treesmith.scoring.judged import JudgedRows
from treesmith.scoring.training import Sample, Training
from treesmith.tree.shape import sum_up

N_BINS = 10
MAX_CATEGORIES = 20  # the commonest in training get a bin each, and all others share one
MODERATE, LARGE = 0.1, 0.25  # the customary limits
MAX_QUANTILE_ROWS = 100_000  # more would hardly move the edges of the bins


class Shift(NamedTuple):
    """The PSI of one distribution."""

    psi: float
    chance: float  # two samples of these sizes from one population stay below this 95 times in 100

    @property
    def reading(self) -> str:
        if self.psi < MODERATE:
            return "stable"
        if self.psi < self.chance:
            return "within chance"
        return "moderate shift" if self.psi < LARGE else "large shift"


def is_shift(reading: str) -> bool:
    """Whether a `Shift.reading` says that the distribution has clearly moved."""
    return reading.endswith("shift")


def shift_between(trained: np.ndarray, found: np.ndarray, sizes: tuple[float, float]) -> Shift:
    """From each bin's weight, and the effective numbers of rows. An empty bin is given half a row."""
    is_used = (trained > 0) | (found > 0)
    before, after = (
        np.where(weights > 0, weights / weights.sum(), 0.5 / size)[is_used]
        for weights, size in zip((trained, found), sizes, strict=True)
    )
    before, after = before / before.sum(), after / after.sum()
    chance = special.chdtri(max(len(before) - 1, 1), 0.05) * (1 / sizes[0] + 1 / sizes[1])  # a χ² quantile
    return Shift(float(((after - before) * np.log(after / before)).sum()), float(chance))


def trained_sizes(
    judged: JudgedRows, training: Training | None, has_class_weight: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each node of a tree, its training rows and their weight."""
    tree = judged.model.trees[0]
    if training is None:
        return tree.n_rows, tree.n_rows if has_class_weight or np.isnan(tree.weight[0]) else tree.weight
    leaves = judged.model.predictor.leaves(training.sample.X, judged.n_threads)[:, 0]
    n_rows, weight = (
        sum_up(tree.left, np.bincount(leaves, w, tree.n_nodes)) for w in (None, training.sample.weights)
    )
    return n_rows, weight


def leaf_shift(judged: JudgedRows, n_rows: np.ndarray, weight: np.ndarray) -> Shift | None:
    """None if the leaves' training sizes are unknown."""
    is_leaf, by_node = judged.model.trees[0].left < 0, judged.by_node
    if not weight[is_leaf].sum() > 0:
        return None
    size = weight[0] if judged.rows.counts is not None else n_rows[0] * by_node.sizes[0] / len(judged.rows.X)
    return shift_between(weight[is_leaf], by_node.shares[is_leaf], (size, by_node.sizes[0]))


def prediction_shift(judged: JudgedRows, training: Training, positive: int | None) -> Shift:
    """Of a forest's probability of one of two classes; or else of its answers, or its first score.

    With several targets, it is of the score that shifted most.
    """
    model, samples = judged.model, (training.sample, Sample(judged.rows.X, judged.rows.weights))
    predictor, answers, n_threads = model.predictor, model.schema.answers, judged.n_threads
    if positive is not None:
        values = [predictor.shares(sample.X, n_threads)[:, positive] for sample in samples]
    elif answers is None:
        n_compared = None if model.schema.targets else 1
        values = [predictor.scores(sample.X, n_threads)[:, :n_compared] for sample in samples]
    else:
        values = [1.0 * predictor.answers(sample.X, np.arange(len(answers)), n_threads) for sample in samples]
    column = Column(kind="number" if answers is None or positive is not None else "category")
    sizes, pairs = _sizes(judged, training.sample), zip(*(as_table(side).T for side in values), strict=True)
    return max(_column_shift(column, pair, samples, sizes) for pair in pairs)


def column_shifts(judged: JudgedRows, training: Training) -> Columns:
    """A row for each feature."""
    schema, *samples = training.comparison
    sizes = _sizes(judged, samples[0])

    @cache
    def figures(j: int) -> tuple:
        values = [np.ascontiguousarray(sample.X[:, j]) for sample in samples]
        shift = _column_shift(schema.columns[j], values, samples, sizes)
        gaps = [
            np.average(np.isnan(x), weights=sample.weights) for x, sample in zip(values, samples, strict=True)
        ]
        return *shift, shift.reading, *gaps

    alike = np.arange(len(schema.columns))  # the first column that stores nothing stands for all such
    if all(isinstance(sample.X, SparseMatrix) for sample in samples):
        is_empty = sum(cast(SparseMatrix, sample.X).count_by_feature() for sample in samples) == 0
        alike[is_empty] = np.argmax(is_empty)
    lines = [(schema.label(j), *figures(k)) for j, k in enumerate(alike.tolist())]
    headings = ("column", "psi", "chance", "reading", "missing_train", "missing")
    return {
        name: np.array(cells, object if isinstance(cells[0], str) else float)
        for name, cells in zip(headings, zip(*lines, strict=True), strict=True)
    }


def _sizes(judged: JudgedRows, training: Sample) -> tuple[float, float]:
    """The effective numbers of rows in training and here."""

    def size(sample: Sample) -> float:
        if sample.weights is None:
            return len(sample.X)
        total = sample.weights.sum()
        return total if judged.rows.counts is not None else 1 / ((sample.weights / total) ** 2).sum()

    return size(training), size(Sample(judged.rows.X, judged.rows.weights))


def _column_shift(
    column: Column, values: Sequence[np.ndarray], samples: Sequence[Sample], sizes: tuple[float, float]
) -> Shift:
    """Missing values have a bin of their own."""
    if column.kind in ("category", "boolean") and not column.is_ordered:
        bins = _category_bins(values, samples)
    else:
        edges = _edges(values[0], samples[0].weights)
        bins = [_range_bins(x, sample.weights, edges) for x, sample in zip(values, samples, strict=True)]
    return shift_between(bins[0], bins[1], sizes)


def _category_bins(values: Sequence[np.ndarray], samples: Sequence[Sample]) -> list[np.ndarray]:
    """The weight of the missing values, of each common category, and of all others."""
    codes = [np.nan_to_num(x + 1).astype(np.intp) for x in values]
    n_codes = max(own.max() for own in codes) + 1
    totals = [np.bincount(own, sample.weights, n_codes) for own, sample in zip(codes, samples, strict=True)]
    n_common = min(MAX_CATEGORIES, int(np.count_nonzero(totals[0][1:])))
    common, rare = np.split(1 + np.argsort(-totals[0][1:], kind="stable"), [n_common])
    return [np.array([own[0], *own[common], own[rare].sum()]) for own in totals]


def _range_bins(values: np.ndarray, weights: np.ndarray | None, edges: np.ndarray) -> np.ndarray:
    """The weight in each range, and of the missing values. A few comparisons are quicker than a search."""
    bins = np.zeros(len(values), np.uint8)
    for edge in edges:
        bins += values > edge
    bins[np.isnan(values)] = len(edges) + 1
    return np.bincount(bins, weights, len(edges) + 2)


def _edges(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The training deciles, each the top of a bin. The largest value has a bin of its own if it is one."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return np.empty(0)
    if len(known) > MAX_QUANTILE_ROWS:
        known = known[np.random.default_rng(0).integers(len(known), size=MAX_QUANTILE_ROWS)]
    values, weights = values[known], None if weights is None else weights[known]
    edges = np.quantile(values, np.arange(1, N_BINS) / N_BINS, weights=weights, method="inverted_cdf")
    # Otherwise a column that is nearly always at its top, such as a flag, would have a single bin.
    below_top = [np.nextafter(edges[-1], -np.inf)] if edges[-1] == values.max() else []
    return np.unique(np.concatenate([edges, below_top]))
