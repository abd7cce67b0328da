"""How far a split separates the classes, by the measures of credit scoring. They read only y.

Their scores judge a model's probabilities, as its majority answers say little where one class is rare.
"""

from numbers import Real

import numpy as np

from treesmith.metrics.base import MetricBase
from treesmith.metrics.ready.checks import require_classifier, require_two_classes
from treesmith.metrics.ready.weights import observations

ROUNDING = 1e-7  # relative, in a count of rows that is a sum of weights over weights


class InformationValue(MetricBase):
    """The information value of two classes over a tree's leaves.

    A leaf needs `min_per_class` rows of each class, as its weight of evidence is unreliable with fewer, and
    infinite with none. A row counts once, unless the weights within its class are numbers of copies.
    """

    greater_is_better = True
    is_total = True
    needs_metric_data = False
    scores_probabilities = True

    def __init__(self, min_per_class: float = 10) -> None:
        if not (isinstance(min_per_class, Real) and 0 < min_per_class < np.inf):
            raise ValueError(
                f"InformationValue's min_per_class must be a number above 0; got {min_per_class!r}."
            )
        self.min_per_class: float = min_per_class

    def prepare(
        self, y: np.ndarray, metric_data: object, sample_weight: np.ndarray | None = None
    ) -> np.ndarray:
        require_two_classes(self)
        self.totals_ = _both_classes(self, y, sample_weight)
        weights, rows_per_weight = _weights(y, sample_weight), np.zeros(len(y))
        for is_class in ((y == k) & (weights > 0) for k in (0, 1)):  # so that a class's own factor cancels
            rows_per_weight[is_class] = observations(weights[is_class]) / weights[is_class]
        return np.column_stack([y, rows_per_weight])

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """What the group adds to the information value."""
        first, second = _two_counts(metric_data) / self.totals_
        return (second - first) * np.log(second / first)

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        left, right = metric_data[~split], metric_data[split]
        if (np.minimum(_two_sizes(left), _two_sizes(right)) < self.min_per_class * (1 - ROUNDING)).any():
            return np.nan
        return self.compute_metric(left) + self.compute_metric(right) - self.compute_metric(metric_data)

    def compute_score(
        self, probabilities: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """The information value that the model's own weights of evidence achieve on these rows.

        On a tree's training rows that is its information value. On others it is at most that of the leaves,
        and falls as the weights are wrong, so leaves of noise lose where counting again would reward them.
        """
        if not probabilities.all():
            raise ValueError("InformationValue cannot judge a model that gives a probability of 0.")
        y, weights = metric_data[:, 0].astype(np.intp), _weights(metric_data, sample_weight)
        odds = probabilities[:, 1] / probabilities[:, 0]
        odds /= odds[0]  # a common factor cancels below, and this makes a constant model score exactly 0
        against = np.where(y == 1, 1 / odds, odds)  # the odds against each row's own class
        totals = _both_classes(self, y, weights)
        mean_logs, means = (np.bincount(y, weights * terms) / totals for terms in (np.log(against), against))
        return float(2 - 2 * np.sqrt(means.prod()) - mean_logs.sum())


class KolmogorovSmirnov(MetricBase):
    """The Kolmogorov-Smirnov test. A split gains its squared statistic, per row.

    A classifier cuts where its two classes' distributions are furthest apart, and its score is that distance
    for its probabilities. A regressor cuts where y is distributed most differently on the two sides.
    """

    needs_metric_data = False
    scores_probabilities = True

    def prepare(self, y: np.ndarray, metric_data: object) -> np.ndarray:
        if self.classes_ is not None:
            require_two_classes(self)
        return y

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        y = metric_data[:, 0]
        if self.classes_ is None:
            share = split.mean()
            distance = np.abs(_share_up_to(y[split], y) - _share_up_to(y[~split], y)).max()
        else:
            share = y.mean()
            first, second = _two_counts(metric_data[split]) / _two_counts(metric_data)
            distance = second - first
        return distance**2 * share * (1 - share)

    def compute_score(
        self, probabilities: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """The largest lead of the true over the false positive rate. A ranking that is reversed has none."""
        y, weights = metric_data[:, 0].astype(np.intp), _weights(metric_data, sample_weight)
        _both_classes(self, y, weights)
        level = np.unique(probabilities[:, -1], return_inverse=True)[1]
        first, second = (np.bincount(level, weights * (y == k)).cumsum() for k in (0, 1))
        return float((first / first[-1] - second / second[-1]).max())


class ChiSquare(MetricBase):
    """Pearson's test of a split's two sides against the classes, as in CHAID. A split gains χ² per row."""

    needs_metric_data = False
    scores_probabilities = True

    def prepare(self, y: np.ndarray, metric_data: object) -> np.ndarray:
        require_classifier(self)
        self.n_classes_ = int(y.max()) + 1
        return y

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        y, share = metric_data[:, 0].astype(np.intp), split.mean()
        observed = np.bincount(y[split], minlength=self.n_classes_)
        totals = np.bincount(y, minlength=self.n_classes_)
        # The left side misses its expected counts by as much as the right, so one sum serves both.
        misses = (observed - share * totals) ** 2 / np.where(totals > 0, totals, 1)
        return misses.sum() / (share * (1 - share) * len(y))

    def compute_score(
        self, probabilities: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """The χ² per row that the model's probabilities achieve.

        On a tree's training rows that is the χ² of its leaves against the classes, per row. On others it is
        at most that, and falls as the probabilities are wrong.
        """
        y, weights = metric_data[:, 0].astype(np.intp), _weights(metric_data, sample_weight)
        shares = np.bincount(y, weights, probabilities.shape[1]) / weights.sum()
        lifts = probabilities / np.where(shares > 0, shares, np.inf)
        by_row = 2 * lifts[np.arange(len(y)), y] - (lifts * probabilities).sum(axis=1)
        return float(np.average(by_row, weights=weights) - 1)


def _two_counts(metric_data: np.ndarray) -> np.ndarray:
    return np.bincount(metric_data[:, 0].astype(np.intp), minlength=2)


def _two_sizes(metric_data: np.ndarray) -> np.ndarray:
    """The rows of each class. The second column undoes the weight that every sum gives a row."""
    return np.bincount(metric_data[:, 0].astype(np.intp), metric_data[:, 1], minlength=2)


def _share_up_to(sample: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sample's distribution function at these values."""
    return np.searchsorted(np.sort(sample), values, side="right") / len(sample)


def _weights(metric_data: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    return np.ones(len(metric_data)) if sample_weight is None else sample_weight


def _both_classes(metric: MetricBase, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The total weight of each of two classes."""
    totals = np.bincount(y, weights, 2)
    if not totals.all():
        raise ValueError(f"{type(metric).__name__} compares two classes, but these rows have only one.")
    return totals
