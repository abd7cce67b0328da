"""Smooth scores on which to grow a tree for a payoff, which is itself too flat and too noisy to guide one."""

from typing import Any

import numpy as np

from treesmith.metrics.base import MetricBase


class SmoothPayoff(MetricBase):
    """What a group's best answer earns, with the corner where two answers tie rounded off.

    `metric_data` is as for Profit. A cut gains by making a side's answer clearer, even if it changes none.
    """

    greater_is_better = True
    is_total = True

    def __init__(self, sharpness: float = 0.75) -> None:
        self.sharpness = sharpness

    def prepare(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        return advantages(np.asarray(metric_data, np.float64))

    def compute_metric(self, metric_data: np.ndarray) -> float:
        sums = metric_data.sum(axis=0)
        return np.sqrt((sums**2).sum() - self.sharpness / metric_data.shape[1] * sums.sum() ** 2)


class OrderedSmoothPayoff(SmoothPayoff):
    """With the scores that `monotonic_cst` orders."""

    @staticmethod
    def compute_prediction(metric_data: np.ndarray) -> np.ndarray:
        return metric_data.mean(axis=0)


class BlendedGini(MetricBase):
    """The Gini impurity of y, plus that of the best answer with each row weighted by what is at stake.

    `metric_data` is as for Profit. A forest grown on it has good probabilities as well as good answers.
    """

    greater_is_better = False
    is_total = True

    def prepare(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        stakes = advantages(np.asarray(metric_data, np.float64))
        at_stake = _gini_total(stakes.sum(axis=0))
        scale = _gini_total(np.bincount(y)) / at_stake if at_stake > 0 else 0.0  # the two count equally
        return np.column_stack([y, stakes * scale])

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        counts = np.bincount(metric_data[:, 0].astype(np.intp))
        return _gini_total(counts) + _gini_total(metric_data[:, 1:].sum(axis=0))


def _gini_total(sums: np.ndarray) -> float:
    total = sums.sum()
    return total - (sums**2).sum() / total if total > 0 else 0.0


def advantages(payoffs: np.ndarray) -> np.ndarray:
    """What each answer earns over the worst on its row, leaving out answers that are best on no row."""
    if payoffs.shape[1] == 2:
        return payoffs - np.minimum(payoffs[:, :1], payoffs[:, 1:])
    is_ever_best = np.bincount(payoffs.argmax(axis=1), minlength=payoffs.shape[1]) > 0
    useful = payoffs[:, is_ever_best]
    return useful - useful.min(axis=1, keepdims=True)
