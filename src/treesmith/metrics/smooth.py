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

    @staticmethod
    def compute_prediction(metric_data: np.ndarray) -> np.ndarray:
        return metric_data.mean(axis=0)


def advantages(payoffs: np.ndarray) -> np.ndarray:
    """What each answer earns over the worst on its row, leaving out answers that are best on no row."""
    if payoffs.shape[1] == 2:
        return payoffs - np.minimum(payoffs[:, :1], payoffs[:, 1:])
    is_ever_best = np.bincount(payoffs.argmax(axis=1), minlength=payoffs.shape[1]) > 0
    useful = payoffs[:, is_ever_best]
    return useful - useful.min(axis=1, keepdims=True)
