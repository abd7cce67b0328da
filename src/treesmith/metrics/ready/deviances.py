"""The deviance of counts and amounts that accrue over an exposure, as insurance claims do."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import xlogy

from treesmith.metrics.base import MetricBase
from treesmith.metrics.columns import read_only_or_named
from treesmith.metrics.ready.checks import column_setting, require_regressor, require_rows
from treesmith.metrics.ready.weights import unit_weight


class Tweedie(MetricBase):
    """The Tweedie deviance of amounts. y is each row's total, and a model predicts it per unit of exposure.

    Parameters
    ----------
    power : number
        How the variance grows with the mean: 1 for counts, between 1 and 2 for amounts that are often 0,
        and 2 (the gamma deviance) or more for amounts that never are.
    exposure : str, optional
        The column of `metric_data` that holds each row's exposure. Not needed if that is its only column.
        Without `metric_data`, every row has an exposure of 1.
    """

    greater_is_better = False
    is_total = True

    def __init__(self, power: float = 1.5, exposure: str | None = None) -> None:
        self.power = power
        self.exposure = column_setting(self, "exposure", exposure)
        self._check_power()

    def prepare(self, y: np.ndarray, metric_data: Any, sample_weight: np.ndarray | None = None) -> np.ndarray:
        require_regressor(self, "a rate")
        self._check_power()
        exposure = np.ones(len(y))
        if metric_data is not None or self.exposure is not None:
            exposure = read_only_or_named(self, metric_data, "exposure", len(y))
        require_rows(self, exposure > 0, exposure, "an exposure above 0")
        if self.power < 2:
            require_rows(self, y >= 0, y, "a y of 0 or more")
        else:
            require_rows(self, y > 0, y, "a y above 0 where its power is 2 or more")
        mean, mean_exposure, zeros = np.average([y, exposure, y == 0], axis=1, weights=sample_weight)
        self.rate_ = float(mean / mean_exposure)
        # Claims per unit of weighted exposure, by the Poisson chance of having none. It needs no claim count.
        self.frequency_ = float(-np.log(zeros) / mean_exposure) / unit_weight(sample_weight) if zeros else 0.0
        return np.column_stack([y, exposure])

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """The group's deviance at its own rate."""
        y, exposure = metric_data[:, 0], metric_data[:, 1]
        return 2 * (self._best_fit(y, exposure).sum() - self._best_fit(y.sum(), exposure.sum()))

    def compute_prediction(self, metric_data: np.ndarray) -> float:
        """The group's rate. A rate of 0 would make one new claim infinitely bad, so a group without claims
        gets the table's rate, lowered by the claims that it was expected to have.
        """
        total, exposure = metric_data[:, 0].sum(), metric_data[:, 1].sum()
        return total / exposure if total > 0 else self.rate_ / (1 + self.frequency_ * exposure)

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_row_losses(self, answers: np.ndarray, metric_data: np.ndarray) -> np.ndarray:
        y, exposure, power = metric_data[:, 0], metric_data[:, 1], self.power
        require_rows(self, answers >= 0, answers, "predictions of 0 or more")
        if power == 1:
            fit = xlogy(y, answers) + y - exposure * answers
        elif power == 2:
            fit = exposure * (1 - np.log(answers)) - y / answers
        else:
            observed = np.where(y > 0, y * answers ** (1 - power), 0.0)
            fit = observed / (1 - power) - exposure * answers ** (2 - power) / (2 - power)
        return 2 * (self._best_fit(y, exposure) - fit)

    def _best_fit(self, y: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """The quasi-log-likelihood at the rate y / exposure, but for terms that no rate changes."""
        if self.power == 1:
            return xlogy(y, y / exposure)
        if self.power == 2:
            return -exposure * np.log(y / exposure)
        return exposure * (y / exposure) ** (2 - self.power) / ((1 - self.power) * (2 - self.power))

    def _check_power(self) -> None:
        if not (isinstance(self.power, Real) and 1 <= self.power < np.inf):
            raise ValueError(f"Tweedie's power must be a number of 1 or more; got {self.power!r}.")


class Poisson(Tweedie):
    """The Poisson deviance of counts. A model predicts the count per unit of exposure; see `Tweedie`."""

    power = 1

    def __init__(self, exposure: str | None = None) -> None:
        self.exposure = column_setting(self, "exposure", exposure)
