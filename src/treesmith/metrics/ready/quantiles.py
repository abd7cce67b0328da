"""Losses whose best prediction is a quantile. They read only y."""

from collections.abc import Sequence

import numpy as np

from treesmith.metrics.base import MetricBase
from treesmith.metrics.ready.checks import require_regressor


class AbsoluteError(MetricBase):
    """The mean absolute error. Each leaf predicts its median, which outliers hardly move."""

    greater_is_better = False
    is_total = False
    needs_metric_data = False

    def prepare(self, y: np.ndarray, metric_data: object) -> np.ndarray:
        require_regressor(self, "a median")
        return y

    def compute_metric(self, metric_data: np.ndarray) -> float:
        return self.compute_row_losses(self.compute_prediction(metric_data), metric_data).mean()

    def compute_prediction(self, metric_data: np.ndarray) -> float:
        return np.median(metric_data[:, 0])

    def compute_row_losses(self, answers: np.ndarray | float, metric_data: np.ndarray) -> np.ndarray:
        return np.abs(metric_data[:, 0] - answers)


class Quantile(MetricBase):
    """The pinball loss. Each leaf predicts its `quantile` of y.

    Given a list, such as `[0.05, 0.95]`, a model predicts a column for each, and the loss is their mean.
    """

    greater_is_better = False
    is_total = False
    needs_metric_data = False

    def __init__(self, quantile: float | Sequence[float] = 0.5) -> None:
        self.quantile = quantile
        self._levels()

    def prepare(self, y: np.ndarray, metric_data: object) -> np.ndarray:
        require_regressor(self, "a quantile")
        self.levels_ = self._levels()
        self.score_names_ = tuple(f"q{level}" for level in self.levels_) if len(self.levels_) > 1 else ()
        return y

    def compute_metric(self, metric_data: np.ndarray) -> float:
        y = metric_data[:, 0]
        losses = [_pinball(y - _quantile(y, level), level).mean() for level in self.levels_]
        return sum(losses) / len(losses)

    def compute_prediction(self, metric_data: np.ndarray) -> np.ndarray:
        return np.array([_quantile(metric_data[:, 0], level) for level in self.levels_])

    def compute_row_losses(self, answers: np.ndarray, metric_data: np.ndarray) -> np.ndarray:
        if answers.size != len(answers) * len(self.levels_):
            raise ValueError(f"{self!r} judges a prediction for each quantile, but the model has others.")
        errors = metric_data - answers.reshape(len(answers), -1)
        return _pinball(errors, np.array(self.levels_)).mean(axis=1)

    def _levels(self) -> list[float]:
        levels = np.atleast_1d(self.quantile)
        is_list = levels.dtype.kind == "f" and levels.ndim == 1 and len(levels) == len(set(levels)) > 0
        if not (is_list and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(
                "Quantile's quantile must be above 0 and below 1, or be a list of different such numbers; "
                f"got {self.quantile!r}."
            )
        return levels.tolist()


def _quantile(y: np.ndarray, level: float) -> float:
    """A value of least pinball loss, which NumPy's default interpolation does not give."""
    return np.quantile(y, level, method="inverted_cdf")


def _pinball(errors: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    return np.maximum(level * errors, (level - 1) * errors)
