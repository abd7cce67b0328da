"""The effect of a randomised treatment."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from treesmith.data.scalars import plain_category
from treesmith.data.schema import sorted_categories
from treesmith.metrics.arms import read_arms
from treesmith.metrics.base import MetricBase

# The columns of the prepared table, in which the control is arm 0. It has at most one of the last two.
OUTCOME = 0
ARM = 1
CELL = 2  # for a yes-or-no outcome without weights: twice the arm, plus the outcome
WEIGHT = 2


class _Arm(NamedTuple):
    """The rows of one arm in a group."""

    size: float  # with weights: the number of unweighted rows that would be as informative
    mean: float


class Uplift(MetricBase):
    """How much a treatment raises y, a yes-or-no outcome or an amount, over the control. For the regressors.

    A model predicts each row's effect; with several arms, a column for each, in the order of their labels.

    Parameters
    ----------
    treatment : str, optional
        The column of `metric_data` that holds each row's arm. Not needed if that is its only column.
    control : optional
        The label of the untreated arm. By default 0 or False.
    min_per_arm : number
        The fewest rows of each arm, the control too, in a leaf. Rows of unequal weight count as fewer.
    honest : bool
        Whether half of the rows choose the splits and the other half estimate the effects. Without that,
        effects come out too large and standard errors too small.
    """

    def __init__(
        self,
        treatment: str | None = None,
        control: Any = None,
        *,
        min_per_arm: float = 25,
        honest: bool = True,
    ) -> None:
        if not (isinstance(min_per_arm, Real) and 0 < min_per_arm < np.inf):
            raise ValueError(f"Uplift's min_per_arm must be a number above 0; got {min_per_arm!r}.")
        if not isinstance(honest, bool | np.bool_):
            raise ValueError(f"Uplift's honest must be True or False; got {honest!r}.")
        self.treatment: str | None = treatment
        self.control: Any = control
        self.min_per_arm: float = min_per_arm
        self.honest = honest

    def prepare(self, y: np.ndarray, metric_data: Any, sample_weight: np.ndarray | None = None) -> np.ndarray:
        if self.classes_ is not None:
            raise ValueError(
                "Uplift predicts an effect, so it needs a regressor, also for a yes-or-no outcome."
            )
        labels, codes = read_arms(self, metric_data, self.treatment)
        control = self._control_among(labels)
        treated = sorted_categories(set(labels) - {control})
        self.labels_ = self.labels_ or tuple(map(str, treated))
        self.score_names_ = ("effect",) if len(self.labels_) == 1 else self.labels_
        arm = np.array([0 if label == control else self._arm_number(label) for label in labels])[codes]
        self.is_weighted_ = sample_weight is not None
        self.is_binary_ = not self.is_weighted_ and bool(((y == 0) | (y == 1)).all())
        if sample_weight is not None:
            return np.array([y, arm, sample_weight]).T
        return np.array([y, arm, 2 * arm + y] if self.is_binary_ else [y, arm]).T

    def compute_metric(self, metric_data: np.ndarray) -> float:
        """The effect; of several arms, the largest."""
        return self.compute_prediction(metric_data).max()

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        """The fall in squared error, per row, from letting each arm's effect differ between the sides."""
        left, right = self._arms(metric_data[~split]), self._arms(metric_data[split])
        if min(arm.size for arm in left + right) < self.min_per_arm:
            return np.nan
        gaps = [one.mean - other.mean for one, other in zip(left, right, strict=True)]
        noises = [1 / one.size + 1 / other.size for one, other in zip(left, right, strict=True)]
        falls = [(gaps[arm] - gaps[0]) ** 2 / (noises[arm] + noises[0]) for arm in range(1, len(gaps))]
        return sum(falls) / len(split)

    def compute_prediction(self, metric_data: np.ndarray) -> np.ndarray:
        control, *treated = self._arms(metric_data)
        return np.array([arm.mean - control.mean for arm in treated])

    def compute_standard_error(self, metric_data: np.ndarray) -> np.ndarray:
        """Welch's, for a difference of two means. It is unknown where an arm has fewer than two rows."""
        variances = []
        for index, (size, mean) in enumerate(self._arms(metric_data)):
            if self.is_binary_:
                spread = mean * (1 - mean)
            elif self.is_weighted_:  # a row pulls on the mean by its weight, so on its variance by the square
                squares = (_of_arm(metric_data, index, OUTCOME) - mean) ** 2
                weights = _of_arm(metric_data, index, WEIGHT)
                spread = (weights * squares).sum() / weights.sum()
            else:
                spread = ((_of_arm(metric_data, index, OUTCOME) - mean) ** 2).sum() / size
            variances.append(spread / (size - 1))
        return np.array([np.sqrt(variance + variances[0]) for variance in variances[1:]])

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """The area between the Qini curve and that of a random order, per row, averaged over the arms.

        That is how much more of y a row yields when a share of the rows is treated in order of predicted
        effect than when as many are treated at random, averaged over all shares. A constant answer scores 0.
        """
        effects = answers.reshape(len(answers), -1)
        weights = np.ones(len(answers)) if sample_weight is None else sample_weight
        _, surpluses = self._contrasts(metric_data, weights, effects.shape[1])
        areas = [
            np.average(surplus * centred_ranks(column, weights), weights=weights)
            for surplus, column in zip(surpluses, effects.T, strict=True)
        ]
        return float(np.mean(areas))

    def compute_row_effects(self, metric_data: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
        """A column for each treated arm, whose mean is the arm's mean outcome less the control's."""
        weights = np.ones(len(metric_data)) if sample_weight is None else sample_weight
        effects, surpluses = self._contrasts(metric_data, weights, len(self.labels_))
        return effects + np.column_stack(list(surpluses))

    def _contrasts(
        self, metric_data: np.ndarray, weights: np.ndarray, n_treated: int
    ) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        """Each treated arm's effect on all rows, and what each row says of its own effect beyond that."""
        outcome, arm = metric_data[:, OUTCOME], metric_data[:, ARM].astype(np.intp)
        arm_weights = np.bincount(arm, weights, len(self.labels_) + 1)
        present = [label for label, weight in zip(self.labels_, arm_weights[1:], strict=True) if weight]
        if n_treated != len(self.labels_) or not arm_weights.all():
            raise ValueError(
                f"Uplift's score needs rows of the control and of each of the model's {n_treated} "
                f"other arms, but these rows have {present}."
            )
        means = np.bincount(arm, weights * outcome) / arm_weights
        surplus = (outcome - means[arm]) * (arm_weights.sum() / arm_weights)[arm]
        of_control = surplus * (arm == 0)
        return means[1:] - means[0], (surplus * (arm == k) - of_control for k in range(1, n_treated + 1))

    def _arms(self, metric_data: np.ndarray) -> list[_Arm]:
        """The control first. An arm with no rows has a mean of NaN."""
        arms = range(len(self.labels_) + 1)
        if self.is_binary_:  # one count for each row, in place of two sums for each arm
            counts = np.bincount(metric_data[:, CELL].astype(np.intp), minlength=2 * len(arms))
            sums = [(counts[2 * arm] + counts[2 * arm + 1], counts[2 * arm + 1]) for arm in arms]
        else:
            sums = [(len(rows), rows.sum()) for rows in [_of_arm(metric_data, arm, OUTCOME) for arm in arms]]
        if not self.is_weighted_:
            return [_Arm(size, total / size) for size, total in sums]
        # Every sum counts a row by its weight, so that of the weights is the sum of their squares.
        squares = [_of_arm(metric_data, arm, WEIGHT).sum() for arm in arms]
        return [_Arm(size * size / sq, total / size) for (size, total), sq in zip(sums, squares, strict=True)]

    def _arm_number(self, label: Any) -> int:
        """The place of a treated arm among the model's, from 1."""
        for spelling in _spellings(label):
            if spelling in self.labels_:
                return self.labels_.index(spelling) + 1
        raise ValueError(
            f"The treatment has the arm {label!r}, but the model's treated arms are {list(self.labels_)}. "
            "Give each arm the name that it had in training."
        )

    def _control_among(self, labels: list[Any]) -> Any:
        wanted = 0 if self.control is None else plain_category(self.control)
        found = [arm for arm in labels if arm == wanted] or [arm for arm in labels if str(arm) == str(wanted)]
        if not found:
            fault = (
                "Say which arm is untreated" if self.control is None else f"No row has the control {wanted!r}"
            )
            raise ValueError(f"{fault}: Uplift(control=...) must be one of {labels}.")
        if len(labels) < 2:
            raise ValueError(f"Every row has the control {wanted!r}; Uplift needs treated rows too.")
        return found[0]


def _of_arm(metric_data: np.ndarray, arm: int, column: int) -> np.ndarray:
    return metric_data[:, column][metric_data[:, ARM] == arm]


def _spellings(label: Any) -> tuple[str, ...]:
    """A treated flag may come as True in one table and as 1 in the next."""
    return (str(label), str(bool(label)), str(int(label))) if label in (0, 1) else (str(label),)


def centred_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From -0.5 for the lowest value to 0.5 for the highest. Tied rows share the middle of their range."""
    level = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(level, weights)
    shares = totals / totals.sum()
    return (shares.cumsum() - shares / 2 - 0.5)[level]
