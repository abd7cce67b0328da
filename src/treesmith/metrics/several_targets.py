"""The built-in metrics on several targets: the mean over the targets, as scikit-learn's criteria take."""

from collections.abc import Sequence

import numpy as np

from treesmith.metrics.base import MetricBase
from treesmith.metrics.ready.deviances import Tweedie
from treesmith.metrics.ready.quantiles import AbsoluteError, Quantile

Loss = AbsoluteError | Quantile | Tweedie


class MeanOfVariances(MetricBase):
    """`MeanSquaredError` of a table whose every column is a target."""

    greater_is_better = False
    is_total = False
    needs_metric_data = False

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return np.var(metric_data, axis=0).mean() if len(metric_data) else 0.0

    @staticmethod
    def compute_delta(split: np.ndarray, metric_data: np.ndarray) -> float:
        n_right, n_left = np.count_nonzero(split), np.count_nonzero(~split)
        if n_right == 0 or n_left == 0:
            return 0.0
        # The residuals add up to 0, so one side's sum gives the gap between the sides' means.
        residuals = metric_data - metric_data.mean(axis=0)
        return (residuals[~split].sum(axis=0) ** 2).mean() / (n_left * n_right)


class MeanOfLosses(MetricBase):
    """A loss with a prediction of its own, prepared once for each target. Their tables lie side by side."""

    def __init__(self, losses: Sequence[Loss], labels: Sequence[str]) -> None:
        self.losses = tuple(losses)
        first = losses[0]
        self.greater_is_better = first.greater_is_better
        self.is_total = first.is_total
        self.needs_metric_data = first.needs_metric_data
        self.score_names_ = tuple(f"{label} {name}" for label in labels for name in first.score_names_)

    def compute_metric(self, metric_data: np.ndarray) -> float:
        values = [loss.compute_metric(table) for loss, table in self._by_target(metric_data)]
        return sum(values) / len(values)

    def compute_prediction(self, metric_data: np.ndarray) -> np.ndarray:
        return np.hstack([loss.compute_prediction(table) for loss, table in self._by_target(metric_data)])

    def compute_row_losses(self, answers: np.ndarray, metric_data: np.ndarray) -> np.ndarray:
        by_target = zip(np.hsplit(answers, len(self.losses)), self._by_target(metric_data), strict=True)
        losses = [
            loss.compute_row_losses(own[:, 0] if own.shape[1] == 1 else own, table)
            for own, (loss, table) in by_target
        ]
        return np.mean(losses, axis=0)

    def _by_target(self, metric_data: np.ndarray) -> list[tuple[Loss, np.ndarray]]:
        width = metric_data.shape[1] // len(self.losses)
        return [(loss, metric_data[:, k * width : (k + 1) * width]) for k, loss in enumerate(self.losses)]
