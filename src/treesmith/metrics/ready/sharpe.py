"""Return for risk."""

from numbers import Real

import numpy as np

from treesmith.metrics.base import MetricBase
from treesmith.metrics.ready.checks import require_regressor


class Sharpe(MetricBase):
    """The Sharpe ratio, for the regressors. y is each row's excess return, and a model predicts a position.

    A leaf holds its mean return over its mean squared return, which gives the whole strategy its best
    ratio; a negative position is short. Positions may be scaled by any common factor.

    Parameters
    ----------
    periods : number
        Rows in a year, such as 252, to annualise the ratios that are shown. It changes no split.
    """

    needs_metric_data = False

    def __init__(self, periods: float = 1) -> None:
        if not (isinstance(periods, Real) and 0 < periods < np.inf):
            raise ValueError(f"Sharpe's periods must be a number above 0; got {periods!r}.")
        self.periods: float = periods

    def prepare(self, y: np.ndarray, metric_data: object) -> np.ndarray:
        require_regressor(self, "a position from returns")
        return y

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """The ratio of being long throughout the group."""
        return _ratio(metric_data) * self.periods**0.5

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        """The rise in the squared ratio, which adds up over bets that are uncorrelated."""
        share, left, right = split.mean(), metric_data[~split], metric_data[split]
        return (1 - share) * _ratio(left) ** 2 + share * _ratio(right) ** 2 - _ratio(metric_data) ** 2

    def compute_prediction(self, metric_data: np.ndarray) -> float:
        squares = (metric_data[:, 0] ** 2).sum()
        return metric_data[:, 0].sum() / squares if squares > 0 else 0.0

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """The ratio of what the positions earn. Holding nothing scores 0."""
        earned = answers * metric_data[:, 0]
        mean = np.average(earned, weights=sample_weight)
        spread = np.sqrt(np.average((earned - mean) ** 2, weights=sample_weight))
        with np.errstate(divide="ignore"):
            return float(mean / spread * self.periods**0.5) if mean else 0.0


def _ratio(metric_data: np.ndarray) -> float:
    return metric_data[:, 0].mean() / metric_data[:, 0].std()
