"""Means and rates with their 95% intervals, over all rows or over the rows of each node."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from treesmith.fitting.problem import Problem
from treesmith.runtime.lazy import cached_property
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import Tree

Interval = tuple[float, float]
Columns = dict[str, np.ndarray]

Z_95 = float(ndtri(0.975))
N_RESAMPLES = 400
MAX_RESAMPLED_ROWS = 25_000


class Estimates(NamedTuple):
    """One figure of several groups of rows. What is not known is NaN."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    error: np.ndarray  # the standard error
    size: np.ndarray  # the number of unweighted rows that would be as informative

    @classmethod
    def of_mean(cls, value: np.ndarray, error: np.ndarray, size: np.ndarray, df: float = 0) -> Self:
        """With Student's interval on `df` degrees of freedom: by default, one fewer than the size."""
        margin = stdtrit(df or np.where(size >= 2, size - 1, np.nan), 0.975) * error
        return cls(value + 0.0, value - margin, value + margin, error, size)

    @classmethod
    @np.errstate(all="ignore")
    def of_rate(cls, rate: np.ndarray, size: np.ndarray) -> Self:
        """With Wilson's interval, which holds also for a rate of 0 or 1."""
        rate, pull = np.clip(rate, 0, 1), Z_95**2 / size
        error = np.sqrt(rate * (1 - rate) / size)
        middle, margin = (rate + pull / 2) / (1 + pull), np.hypot(Z_95 * error, pull / 2) / (1 + pull)
        return cls(rate, np.clip(middle - margin, 0, rate), np.clip(middle + margin, rate, 1), error, size)

    def columns(self, name: str) -> Columns:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Grouping:
    """Rows in groups. If the groups are the leaves of a `tree`, each split has the rows below it."""

    def __init__(
        self,
        rows: Problem,
        group: np.ndarray,
        n_groups: int,
        tree: Tree | None = None,
        with_errors: bool = True,
    ) -> None:
        self.group = group
        self._rows = rows
        self._n_groups = n_groups
        self._tree = tree
        self._with_errors = with_errors
        # Shares, as the squares of huge or tiny weights would leave the range of a float.
        self._weights = None if rows.weights is None else rows.weights / rows.total_weight

    @cached_property
    def n_rows(self) -> np.ndarray:
        return self._sums(None).astype(np.int64)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each group's share of the weight."""
        return self._totals / (len(self.group) if self._weights is None else 1)

    @cached_property
    @np.errstate(all="ignore")
    def sizes(self) -> np.ndarray:
        """Kish's effective number of rows. A row of a table of counts is that many observations."""
        return self._totals if self._squares is None else self._totals**2 / self._sums(self._squares)

    @np.errstate(all="ignore")
    def average(self, values: np.ndarray) -> np.ndarray:
        return self._sums(values if self._weights is None else self._weights * values) / self._totals

    def rate(self, is_counted: np.ndarray) -> Estimates:
        return Estimates.of_rate(self.average(is_counted), self.sizes)

    @np.errstate(all="ignore")  # a loss may be infinite, and a group empty
    def mean(self, values: np.ndarray, sizes: np.ndarray | None = None) -> Estimates:
        """The weighted mean of `values`, per unit of the rows' `sizes` if they have any."""
        per_row = 1.0 if sizes is None else self.average(sizes)
        mean = self.average(values) / per_row
        if not self._with_errors:
            return Estimates.of_mean(mean, mean * np.nan, self.sizes)
        units = np.ones(len(values)) if sizes is None else sizes
        # Squares are taken about the mean of the row's own group, which keeps their digits.
        residuals = values - mean[self.group] * units
        residuals /= (scale := _scale_of(values))
        squares = 1.0 if self._squares is None else self._squares
        terms = [self._own_sums(squares * term) for term in (residuals**2, residuals * units, units**2)]
        spread = terms[0] if self._tree is None else _pooled(self._tree, mean / scale, *terms)
        error = scale * np.sqrt(spread * self.sizes / (self.sizes - 1)) / np.abs(self._totals * per_row)
        return Estimates.of_mean(mean, error, self.sizes)

    @cached_property
    def _totals(self) -> np.ndarray:
        return self._sums(self._weights)

    @cached_property
    def _squares(self) -> np.ndarray | None:
        counts = self._rows.counts
        return None if self._weights is None else self._weights**2 / (1 if counts is None else counts)

    def _own_sums(self, terms: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.group, terms, self._n_groups).astype(np.float64)

    def _sums(self, terms: np.ndarray | None) -> np.ndarray:
        return self._own_sums(terms) if self._tree is None else sum_up(self._tree.left, self._own_sums(terms))


def _scale_of(values: np.ndarray) -> float:
    """A unit in which the squares of these values neither overflow nor vanish."""
    largest = float(max(values.max(), -values.min()))
    return largest if 0 < largest < np.inf else 1.0


def _pooled(
    tree: Tree, mean: np.ndarray, spread: np.ndarray, cross: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Each node's sum of squared residuals about its own mean, from the leaves' sums about theirs."""
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():
        for child in (tree.left.item(node), tree.left.item(node) + 1):
            shift = mean[child] - mean[node] if units[child] else 0.0
            spread[node] += spread[child] + shift * (2 * cross[child] + shift * units[child])
            cross[node] += cross[child] + shift * units[child]
            units[node] += units[child]
    return np.maximum(spread, 0)


def mean_interval(values: np.ndarray, rows: Problem) -> Interval | None:
    """Student's interval for the weighted mean of all rows."""
    weights = np.ones(len(values)) if rows.weights is None else rows.weights
    squared_shares = (weights / weights.sum()) ** 2 / (1 if rows.counts is None else rows.counts)
    mean, size = np.average(values, weights=rows.weights), 1 / squared_shares.sum()
    if size < 2 or not np.isfinite(mean):
        return None
    scale = _scale_of(values)
    error = scale * np.sqrt(squared_shares @ ((values - mean) / scale) ** 2 * size / (size - 1))
    found = Estimates.of_mean(mean, error, size)
    return float(found.low), float(found.high)


def bootstrap_intervals(
    statistics: Callable[[np.ndarray, np.ndarray | None], list[float]], found: list[float], rows: Problem
) -> list[Interval | None]:
    """Percentile intervals about `found`, for figures that `statistics` takes of some rows and their weights.

    A larger table is resampled `MAX_RESAMPLED_ROWS` rows at a time, and the spread is scaled by the square
    root of the sizes (the m-out-of-n bootstrap). A resample keeps the rows' order.
    """
    random, counts = np.random.default_rng(0), rows.counts
    n_rows = len(rows.X) if counts is None else int(counts.sum())
    n_drawn, draws = min(n_rows, MAX_RESAMPLED_ROWS), np.full((N_RESAMPLES, len(found)), np.nan)
    ends = None if counts is None else counts.cumsum()
    for draw in draws:
        chosen = np.sort(random.integers(n_rows, size=n_drawn))
        chosen = chosen if ends is None else np.searchsorted(ends, chosen, "right")
        weights = None if rows.weights is None else rows.weights[chosen]
        # A resample may lack an arm or a class that the score needs.
        with suppress(ValueError, ZeroDivisionError), np.errstate(all="ignore"):
            draw[:] = statistics(
                chosen, weights if weights is None or counts is None else weights / counts[chosen]
            )
    draws = draws[np.isfinite(draws).all(axis=1)]
    if len(draws) < 0.95 * N_RESAMPLES or n_rows < 2:
        return [None] * len(found)
    margin = (np.quantile(draws, [0.025, 0.975], axis=0) - draws.mean(axis=0)) * np.sqrt(n_drawn / n_rows)
    return [(float(low), float(high)) for low, high in (found + margin).T]
