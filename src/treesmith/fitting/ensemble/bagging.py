"""Which rows each tree of a forest sees."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treesmith.fitting.config import FitConfig
from treesmith.fitting.problem import Problem, rebalanced
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.random_streams import RandomStream
from treesmith.splitting.settings import present_rows

MAX_COUNTED_DRAWS = 200_000  # from a table of counts; more would add little but time
HEAVY_DRAWS = 3.0  # a row that is drawn this often on average is out of bag for one tree in twenty
HEAVY_SHARE = 0.01  # of the total weight: if heavy rows hold less, an out-of-bag figure can do without them
HELD_OUT_SHARE = 0.25  # of such heavy rows, which each sample leaves out on purpose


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
        cls, config: FitConfig, n_rows: int, total_weight: float, squared_weight: float, n_observations: int
    ) -> "Bootstrap | None":
        """None if each tree takes all the rows.

        `n_observations` is the sum of the counts, for a table of counts. Otherwise it is 0.
        """
        wanted = config.max_samples
        if not config.bootstrap:
            if wanted is not None or config.oob_score:
                raise ValueError("max_samples and oob_score need bootstrap=True.")
            return None
        n_effective = total_weight * (total_weight / squared_weight)
        is_uniform = n_effective > n_rows * (1 - 1e-10)
        n_full = max(n_rows, min(n_observations, MAX_COUNTED_DRAWS))
        n_draws = int(
            max(round(wanted * n_full), 1) if isinstance(wanted, float | np.floating) else wanted or n_full
        )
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

    def rows(self, seed: int, n_rows: int, running_weight: np.ndarray | None) -> np.ndarray:
        """The row of each draw. Uniform draws need no `running_weight`."""
        if self.is_uniform or running_weight is None:
            return self.uniform_rows(seed, n_rows)
        return rows_at(self.positions(seed, n_rows, running_weight[-1]), running_weight)

    def positions(self, seed: int, n_rows: int, total_weight: float) -> np.ndarray:
        """The sorted draws: row numbers if they are uniform, else points on the running weight."""
        if self.is_uniform:
            return np.sort(self.uniform_rows(seed, n_rows))
        return np.sort(np.random.default_rng(seed).random(self.n_draws)) * total_weight


def rows_at(points: np.ndarray, running_weight: np.ndarray) -> np.ndarray:
    """The row on whose stretch of the running weight each point falls."""
    return np.searchsorted(running_weight[:-1], points, side="right")


class DrawnSamples(NamedTuple):
    """What it takes to list each tree's rows again, without the table."""

    bootstrap: Bootstrap | None
    seeds: list[int]
    n_rows: int
    weights: np.ndarray | None  # of all the rows, also those of weight 0

    def rows(self) -> list[np.ndarray]:
        """For each tree, the positions in the training table of the rows that it drew, with repeats."""
        present = present_rows(self.n_rows, self.weights)
        if self.bootstrap is None:
            return [present.copy() for _ in self.seeds]
        running = None if self.weights is None else self.weights[present].cumsum()
        return [present[self.bootstrap.rows(seed, len(present), running)] for seed in self.seeds]


@dataclass(frozen=True, eq=False)
class Bagging:
    """The samples of a table that is in memory, and whose rows all have a positive weight."""

    problem: Problem
    bootstrap: Bootstrap | None  # None: every tree sees every row
    rebalance: bool
    heavy_rows: np.ndarray | None = None  # each sample leaves out some of these on purpose

    @classmethod
    def of(cls, config: FitConfig, problem: Problem) -> "Bagging":
        n_rows, weights = len(problem.X), problem.weights
        squared = n_rows if weights is None else float((weights**2).sum())
        n_observations = 0 if problem.counts is None else int(problem.counts.sum())
        rebalance = config.class_weight == "balanced_subsample"
        return cls(
            problem, Bootstrap.of(config, n_rows, problem.total_weight, squared, n_observations), rebalance
        )

    @property
    def n_drawn(self) -> int:
        """The size of a tree's sample, up to that of the table."""
        n_rows = len(self.problem.X)
        return min(n_rows, self.bootstrap.n_draws) if self.bootstrap else n_rows

    def weights(self, seed: int) -> np.ndarray | None:
        """A sample is a weight for each row, in proportion to how often it was drawn."""
        weights = self.problem.weights
        if self.bootstrap is not None:
            weights = self._times_drawn(self.bootstrap, seed) * self.bootstrap.draw_weight
        if self.rebalance:
            weights = rebalanced(self.problem.y, weights)
        return weights

    def out_of_bag(self, seed: int) -> np.ndarray:
        """1 for each row that the sample lacks, else 0. For counts: the share of its observations."""
        assert self.bootstrap is not None
        times, counts = self._times_drawn(self.bootstrap, seed), self.problem.counts
        return (times == 0).astype(np.float64) if counts is None else (1 - 1 / counts) ** times

    def for_out_of_bag(self) -> "Bagging":
        """Samples that each row is often absent from: these, unless heavy rows are in nearly all of them."""
        weights, bootstrap = self.problem.weights, self.bootstrap
        if weights is None or bootstrap is None or bootstrap.is_uniform or self.problem.counts is not None:
            return self
        heavy = np.flatnonzero(weights * bootstrap.n_draws > HEAVY_DRAWS * weights.sum())
        return replace(self, heavy_rows=heavy) if weights[heavy].sum() > HEAVY_SHARE * weights.sum() else self

    def _times_drawn(self, bootstrap: Bootstrap, seed: int) -> np.ndarray:
        n_rows = len(self.problem.X)
        running = self._running_weight if self.heavy_rows is None else self._held_out(seed).cumsum()
        return np.bincount(bootstrap.rows(seed, n_rows, running), minlength=n_rows)

    @cached_property
    def _running_weight(self) -> np.ndarray | None:
        return None if self.problem.weights is None else self.problem.weights.cumsum()

    def _held_out(self, seed: int) -> np.ndarray:
        """The weights without some heavy rows. The others make up for them, to keep the class balance."""
        assert self.problem.weights is not None and self.heavy_rows is not None
        weights = self.problem.weights.copy()
        stays = RandomStream.HELD_OUT_ROWS.generator(seed).random(len(self.heavy_rows)) >= HELD_OUT_SHARE
        weights[self.heavy_rows] *= stays / (1 - HELD_OUT_SHARE)
        return weights if weights.any() else self.problem.weights
