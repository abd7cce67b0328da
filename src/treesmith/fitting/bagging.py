"""Which rows each tree of a forest sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treesmith.fitting.problem import Training, balanced_weights

MAX_COUNTED_DRAWS = 200_000  # from a table of counts; more would add little but time
HEAVY_DRAWS = 3.0  # a row that is drawn this often on average is out of bag for one tree in twenty
HEAVY_SHARE = 0.01  # of the total weight: if heavy rows hold less, an out-of-bag figure can do without them
HELD_OUT_SHARE = 0.25


class Bootstrap(NamedTuple):
    """How to draw a sample with replacement, in which a row's chance is in proportion to its weight.

    Drawing uniformly and then weighting would not do: a deep tree gives each row a leaf, whatever its weight.
    """

    n_draws: int
    draw_weight: float  # what one draw weighs, so that a full sample weighs about as much as the table
    is_uniform: bool
    draws_per_row: float  # per row of an unweighted table that is as informative (Kish's effective size)

    @classmethod
    def of(
        cls, forest: Any, n_rows: int, total_weight: float, squared_weight: float, n_observations: int
    ) -> "Bootstrap | None":
        """None if each tree takes all the rows.

        `n_observations` is the sum of the counts, for a table of counts. Otherwise it is 0.
        """
        wanted = forest.max_samples
        if not forest.bootstrap:
            if wanted is not None or forest.oob_score:
                raise ValueError("max_samples and oob_score need bootstrap=True.")
            return None
        n_effective = total_weight * (total_weight / squared_weight)
        is_uniform = n_effective > n_rows * (1 - 1e-10)
        n_full = max(n_rows, min(n_observations, MAX_COUNTED_DRAWS))
        is_share = isinstance(wanted, float | np.floating)
        n_draws = int(max(round(wanted * n_full), 1) if is_share else wanted or n_full)
        mean = total_weight / n_full
        # A whole number where possible, as a metric that runs as Python takes no other weights.
        return cls(
            n_draws,
            mean if is_uniform else float(round(mean) or mean),
            is_uniform,
            n_draws / (n_observations or n_effective),
        )

    def uniform_rows(self, seed: int, n_rows: int) -> np.ndarray:
        return np.random.default_rng(seed).integers(n_rows, size=self.n_draws)

    def positions(self, seed: int, n_rows: int, total_weight: float) -> np.ndarray:
        """The sorted draws: row numbers if they are uniform, else points on the running weight."""
        if self.is_uniform:
            return np.sort(self.uniform_rows(seed, n_rows))
        return np.sort(np.random.default_rng(seed).random(self.n_draws)) * total_weight


def rows_at(points: np.ndarray, running_weight: np.ndarray) -> np.ndarray:
    """The row on whose stretch of the running weight each point falls."""
    return np.searchsorted(running_weight[:-1], points, side="right")


@dataclass(frozen=True, eq=False)
class Bagging:
    """The samples of a table that is in memory, and whose rows all have a positive weight."""

    training: Training
    bootstrap: Bootstrap | None  # None: every tree sees every row
    rebalance: bool
    heavy_rows: np.ndarray | None = None  # each sample leaves out some of these on purpose

    @classmethod
    def of(cls, forest: Any, training: Training) -> "Bagging":
        n_rows, weights = len(training.X), training.weights
        total = n_rows if weights is None else float(weights.sum())
        squared = n_rows if weights is None else float((weights**2).sum())
        n_observations = 0 if training.counts is None else int(training.counts.sum())
        rebalance = getattr(forest, "class_weight", None) == "balanced_subsample"
        return cls(training, Bootstrap.of(forest, n_rows, total, squared, n_observations), rebalance)

    def weights(self, seed: int) -> np.ndarray | None:
        """A sample is a weight for each row, in proportion to how often it was drawn."""
        weights = self.training.weights
        if self.bootstrap is not None:
            weights = self._times_drawn(self.bootstrap, seed) * self.bootstrap.draw_weight
        if self.rebalance:
            weights = balanced_weights(self.training.y, weights) * (1.0 if weights is None else weights)
        return weights

    def out_of_bag(self, seed: int) -> np.ndarray:
        """1 for each row that the sample lacks, else 0. For counts: the share of its observations."""
        assert self.bootstrap is not None
        times, counts = self._times_drawn(self.bootstrap, seed), self.training.counts
        return (times == 0).astype(np.float64) if counts is None else (1 - 1 / counts) ** times

    def for_out_of_bag(self) -> "Bagging":
        """Samples that each row is often absent from: these, unless heavy rows are in nearly all of them."""
        weights = self.training.weights
        if (
            weights is None
            or self.bootstrap is None
            or self.bootstrap.is_uniform
            or self.training.counts is not None
        ):
            return self
        heavy = np.flatnonzero(weights * self.bootstrap.n_draws > HEAVY_DRAWS * weights.sum())
        return replace(self, heavy_rows=heavy) if weights[heavy].sum() > HEAVY_SHARE * weights.sum() else self

    def _times_drawn(self, bootstrap: Bootstrap, seed: int) -> np.ndarray:
        n_rows = len(self.training.X)
        if bootstrap.is_uniform:
            rows = bootstrap.uniform_rows(seed, n_rows)
        else:
            running = (
                self._running_weight if self.heavy_rows is None else self._with_some_held_out(seed).cumsum()
            )
            rows = rows_at(bootstrap.positions(seed, n_rows, running[-1]), running)
        return np.bincount(rows, minlength=n_rows)

    @cached_property
    def _running_weight(self) -> np.ndarray:
        assert self.training.weights is not None
        return self.training.weights.cumsum()

    def _with_some_held_out(self, seed: int) -> np.ndarray:
        """The heavy rows that stay make up for the others, so that classes keep their balance."""
        assert self.training.weights is not None and self.heavy_rows is not None
        weights = self.training.weights.copy()
        stays = np.random.default_rng([seed, 3]).random(len(self.heavy_rows)) >= HELD_OUT_SHARE
        weights[self.heavy_rows] *= stays / (1 - HELD_OUT_SHARE)
        return weights if weights.any() else self.training.weights
