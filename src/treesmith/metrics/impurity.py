"""The ordinary impurities. They read y from the first column of `metric_data`, which is y by default."""

from typing import Any

import numpy as np

from treesmith.data.metric_data import read_metric_table
from treesmith.metrics.base import MetricBase
from treesmith.metrics.columns import HOW_TO_GIVE_DATA, MissingMetricData


class _ClassImpurity(MetricBase):
    """An impurity of the classes in the first column."""

    greater_is_better = False
    is_total = False
    needs_metric_data = False

    def prepare(self, y: np.ndarray, metric_data: Any) -> Any:
        return y if metric_data is None else _with_class_indices(read_metric_table(metric_data, len(y)))


class _WeightedClassImpurity(_ClassImpurity):
    """Likewise, with each row's weight in the second column."""

    needs_metric_data = True

    @staticmethod
    def compute_weight(metric_data: np.ndarray) -> float:
        return np.sum(metric_data[:, 1])

    def prepare(self, y: np.ndarray, metric_data: Any) -> Any:
        name = type(self).__name__
        if metric_data is None:
            raise MissingMetricData(
                f"{name} needs metric_data: each row's weight, or the columns (y, weight). {HOW_TO_GIVE_DATA}"
            )
        table = read_metric_table(metric_data, len(y))
        table = np.column_stack([y, table]) if table.shape[1] == 1 else _with_class_indices(table)
        if np.any(table[:, 1] < 0):
            row = np.argmax(table[:, 1] < 0)
            raise ValueError(f"{name} needs weights of 0 or more, but row {row} has {table[row, 1]}.")
        return table


class Gini(_ClassImpurity):
    """The chance that two rows drawn from a group differ in class."""

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return _gini(_class_counts(metric_data))


class Entropy(_ClassImpurity):
    """The entropy of a group's classes, in bits."""

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return _entropy(_class_counts(metric_data))


class MisclassificationError(_ClassImpurity):
    """The share of a group's rows that are outside its largest class."""

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        if len(metric_data) == 0:
            return 0.0
        return 1 - _class_counts(metric_data).max() / len(metric_data)


class WeightedGini(_WeightedClassImpurity):
    """Gini impurity where each row counts by its weight. `metric_data` is the weight, or (y, weight)."""

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return _gini(_class_counts(metric_data, metric_data[:, 1]))


class WeightedEntropy(_WeightedClassImpurity):
    """Entropy where each row counts as much as its weight. `metric_data` is the weight, or (y, weight)."""

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return _entropy(_class_counts(metric_data, metric_data[:, 1]))


class MeanSquaredError(MetricBase):
    """The variance of y."""

    greater_is_better = False
    is_total = False
    needs_metric_data = False

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return np.var(metric_data[:, 0]) if len(metric_data) else 0.0

    @staticmethod
    def compute_delta(split: np.ndarray, metric_data: np.ndarray) -> float:
        # The fall in variance, from the gap between the means: it needs no squares of y, so nothing cancels.
        n_right, n_left = np.count_nonzero(split), np.count_nonzero(~split)
        if n_right == 0 or n_left == 0:
            return 0.0
        residual = metric_data[:, 0] - metric_data[:, 0].mean()
        gap = residual[split].mean() - residual[~split].mean()
        return gap**2 * (n_left * n_right / len(split) ** 2)


def _class_counts(metric_data: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(metric_data[:, 0].astype(np.intp), weights=weights)


def _gini(counts: np.ndarray) -> float:
    total = counts.sum()
    return 1 - ((counts / total) ** 2).sum() if total > 0 else 0.0


def _entropy(counts: np.ndarray) -> float:
    probabilities = counts[counts > 0] / counts.sum()
    return 0.0 - (probabilities * np.log2(probabilities)).sum()


def _with_class_indices(table: np.ndarray) -> np.ndarray:
    """A copy whose first column's labels are numbered from 0."""
    if (is_amount := table[:, 0] % 1 != 0).any():
        raise ValueError(
            "An impurity reads the class from the first column of metric_data, but row "
            f"{is_amount.argmax()} has {table[is_amount.argmax(), 0]}. Put y there, leave metric_data out, "
            "or name the metric that it is for."
        )
    return np.column_stack([np.unique(table[:, 0], return_inverse=True)[1], table[:, 1:]])
