"""Test what a proof of the best tree assumes of a metric, on splits of small groups of its rows."""

from functools import cache

import numpy as np

from treesmith.compiler.compiled import GROUP_WEIGHT, METRIC, Additivity, CompiledMetric
from treesmith.objective.groups import probed_rows

SPLITS_BY_SIZE = {2: 256, 8: 64, 48: 96}  # how many groups of so many rows are split
MAX_KINDS_OF_ROW = 4  # on one side; a mixture of few rows reaches answers that are seldom the best
TOLERANCE = 1e-7  # relative


class SampledSplits:
    """What the metric's delta gains, as a total, on each of some splits. The metric must be additive."""

    def __init__(self, compiled: CompiledMetric, y: np.ndarray) -> None:
        self.compiled = compiled
        rows = probed_rows(compiled.data, y)
        self.batches = [(rows[places], n_left) for places, n_left in _draws(len(rows))]
        self.gains = np.concatenate(
            [
                self._as_totals(compiled.trial_deltas(groups, n_left), groups)
                for groups, n_left in self.batches
            ]
        )

    def payoff_unit(self, payoffs: np.ndarray) -> float | None:
        """The gain for each 1 by which the sides' best answers earn more, if the metric is this table."""
        rises, sizes = [], []
        for groups, n_left in self.batches:
            earned = payoffs[groups].cumsum(axis=1)
            left, both = earned[np.arange(len(groups)), n_left - 1], earned[:, -1]
            rises.append(left.max(axis=1) + (both - left).max(axis=1) - both.max(axis=1))
            sizes.append(np.abs(payoffs[groups]).max(axis=(1, 2)) * groups.shape[1])
        rise, slack = np.concatenate(rises), TOLERANCE * np.concatenate(sizes)
        is_telling = rise > slack
        unit = (
            float(f"{np.median(self.gains[is_telling] / rise[is_telling]):.9g}") if is_telling.any() else 1.0
        )
        return unit if 0 < unit < np.inf and (np.abs(self.gains / unit - rise) <= slack).all() else None

    def is_impurity(self) -> bool:
        """Whether a row alone has a total of 0, no split loses, and a split gains the fall in that total."""
        totals, falls = [], []
        for groups, n_left in self.batches:
            is_left = np.arange(groups.shape[1]) < n_left[:, np.newaxis]
            both, left, right = (self._impurity(groups, side) for side in (is_left | True, is_left, ~is_left))
            totals.append(both)
            falls.append(both - left - right)
        total, fall = np.concatenate(totals), np.concatenate(falls)
        slack, alone = TOLERANCE * (total + total.mean()), np.arange(len(self.compiled.data))[:, np.newaxis]
        return bool(
            (np.abs(self.gains - fall) <= slack).all()
            and (fall >= -slack).all()
            and self._impurity(alone, alone >= 0).max() <= TOLERANCE * total.mean()
        )

    def _impurity(self, groups: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
        values = self.compiled.on_groups([METRIC], groups, is_inside)[0][:, 0]
        return np.abs(self._as_totals(values, groups, is_inside))

    def _as_totals(
        self, values: np.ndarray, groups: np.ndarray, copies: np.ndarray | None = None
    ) -> np.ndarray:
        if self.compiled.additivity is Additivity.TOTAL:
            return values
        copies = np.ones(groups.shape) if copies is None else copies
        return values * self.compiled.on_groups([GROUP_WEIGHT], groups, copies)[0][:, 0]


@cache
def _draws(n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each size: groups of places among so many rows, and how many of each group go left."""
    random, batches = np.random.default_rng(0), []
    for size, count in SPLITS_BY_SIZE.items():
        n_left = random.integers(1, size, count)
        kinds = random.integers(n_rows, size=(count, 2 * MAX_KINDS_OF_ROW))
        picks = (random.random((count, size)) * random.uniform(1, MAX_KINDS_OF_ROW, (count, 1))).astype(int)
        picks += MAX_KINDS_OF_ROW * (np.arange(size) >= n_left[:, np.newaxis])
        batches.append((np.take_along_axis(kinds, picks, axis=1), n_left))
    return batches
