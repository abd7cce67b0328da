"""Metrics of all the rows that a model flags. They are payoffs, once a model-wide multiplier is found."""

from numbers import Real
from typing import Any

import numpy as np

from treesmith.metrics.budget import BUDGET_ROUNDING, MIN_MULTIPLIER, bar_for_share
from treesmith.metrics.columns import read_column
from treesmith.metrics.payoff import PayoffMetric


class FlagMetric(PayoffMetric):
    """Flagging a row earns its value, and leaving it earns `multiplier_`, which is one number for the model.

    Write `compute_score` and `choose_multiplier`. A fit searches for the multiplier with the best score.
    """

    positive: Any = None
    """The class to flag; by default `classes_[1]`."""

    budget: float = 1.0
    """The largest share of the rows that may be flagged."""

    multiplier_: float = 0.0
    positive_: int = 1
    total_: float = 1.0
    """The weighted sum of all the rows' values."""

    def compute_values(self, is_positive: np.ndarray, metric_data: Any) -> np.ndarray:
        """What flagging each row catches."""
        return is_positive

    def choose_multiplier(
        self, estimates: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """The best multiplier for a model that flags the rows whose estimated value is above it."""
        raise NotImplementedError(f"{type(self).__name__} must define choose_multiplier.")

    def begin(self, metric_data: np.ndarray, sample_weight: np.ndarray | None) -> None:
        """Called with all the rows after `prepare`. The search starts from their mean value."""
        mean, weight = np.average(metric_data[:, self.positive_], weights=sample_weight, returned=True)
        self.multiplier_, self.total_ = float(mean), float(mean * weight) or 1.0

    def compute_payoffs(self, y: np.ndarray, metric_data: Any) -> np.ndarray:
        self.positive_ = self._positive_index(self.positive)
        payoffs = np.zeros((len(y), 2))
        payoffs[:, self.positive_] = self.compute_values(y == self.positive_, metric_data)
        return payoffs

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """The group's share of all the value."""
        return metric_data[:, self.positive_].sum() / self.total_

    def apply_multiplier(self, metric_data: np.ndarray) -> np.ndarray:
        return metric_data + np.array([self.positive_, 1 - self.positive_]) * self.multiplier_

    def compute_answers(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        raise ValueError(
            f"{type(self).__name__} has no use for the metric_data of new rows; call predict(X)."
        )

    def _flagged(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> tuple[float, float, float]:
        """Per row of the table: the flags, the value that they catch, and all the value."""
        flags, values = answers == self.positive_, metric_data[:, self.positive_]
        flagged, caught, total = np.average([flags, flags * values, values], axis=1, weights=sample_weight)
        return float(flagged), float(caught), float(total)

    def _ranking(
        self, estimates: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct estimates from the top, with the weight and the value of the rows down to each."""
        weights = np.ones(len(estimates)) if sample_weight is None else sample_weight
        levels, level = np.unique(-estimates, return_inverse=True)
        values = weights * metric_data[:, self.positive_]
        return -levels, np.bincount(level, weights).cumsum(), np.bincount(level, values).cumsum()


class FBeta(FlagMetric):
    """The F-score of the whole model's predictions. A large `beta` favours recall."""

    needs_metric_data = False

    def __init__(self, beta: float = 1, *, positive: Any = None) -> None:
        if not (isinstance(beta, Real) and 0 < beta < np.inf):
            raise ValueError(f"FBeta's beta must be a number above 0; got {beta!r}.")
        self.beta: float = beta
        self.positive = positive

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """The F-score of flagging this group and no other."""
        return self._f_score(len(metric_data), metric_data[:, self.positive_].sum(), self.total_)

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        flagged, caught, total = self._flagged(answers, metric_data, sample_weight)
        return self._f_score(flagged, caught, total) if caught else 0.0

    def choose_multiplier(
        self, estimates: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        levels, flagged, caught = self._ranking(estimates, metric_data, sample_weight)
        scores = self._f_score(flagged, caught, caught[-1])
        best = scores.argmax()
        # Flagging a group raises the F-score just if its share of positives is above this.
        exact = scores[best] / (1 + self.beta**2)
        low, high = np.append(levels, 0.0)[best + 1], levels[best]
        return float(exact if low < exact < high else (low + high) / 2) or MIN_MULTIPLIER

    def _f_score(self, flagged: Any, caught: Any, total: Any) -> Any:
        return (1 + self.beta**2) * caught / (self.beta**2 * total + flagged)


class Capture(FlagMetric):
    """The share of the positives that is caught by flagging at most `budget` of the rows.

    With `amount`, the name of a column of `metric_data`, it is the share of the positives' amount.
    """

    def __init__(self, budget: float = 0.05, amount: str | None = None, *, positive: Any = None) -> None:
        if not (isinstance(budget, Real) and 0 < budget <= 1):
            raise ValueError(f"Capture's budget must be a share above 0 and up to 1; got {budget!r}.")
        if not isinstance(amount, str | None):
            raise ValueError(f"Capture's amount must be the name of a column of metric_data; got {amount!r}.")
        self.budget = budget
        self.positive = positive
        self.amount: str | None = amount

    @property
    def needs_metric_data(self) -> bool:  # type: ignore[override]
        return self.amount is not None

    def compute_values(self, is_positive: np.ndarray, metric_data: Any) -> np.ndarray:
        if self.amount is None:
            return is_positive
        amounts = read_column(self, metric_data, self.amount, len(is_positive))
        if (negative := amounts * is_positive < 0).any():
            raise ValueError(f"metric_data column {self.amount!r} is negative in row {negative.argmax()}.")
        return amounts * is_positive

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """Flags beyond the budget earn nothing: only the budget's worth count, as if drawn at random."""
        flagged, caught, total = self._flagged(answers, metric_data, sample_weight)
        return caught / total * min(self.budget / flagged, 1.0) if caught else 0.0

    def choose_multiplier(
        self, estimates: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        return bar_for_share(estimates, sample_weight, self.budget)

    def compute_answers(self, probabilities: np.ndarray, metric_data: Any) -> np.ndarray:
        """Spend the budget of this batch of rows on those with the largest expected amount."""
        expected = self._expected_payoffs(probabilities, metric_data)[:, self.positive_]
        chosen = np.argsort(-expected, kind="stable")[
            : int(self.budget * len(expected) * (1 + BUDGET_ROUNDING))
        ]
        answers = np.full(len(expected), 1 - self.positive_)
        answers[chosen[expected[chosen] > 0]] = self.positive_
        return answers
