"""What a metric can do, read once from the user's object."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from treesmith.data.actions import read_actions
from treesmith.metrics.base import MetricBase
from treesmith.metrics.budget import Budget, Cap, Priced
from treesmith.metrics.builtin import is_builtin
from treesmith.metrics.flags import Capture, FlagMetric
from treesmith.metrics.impurity import MeanSquaredError
from treesmith.metrics.payoff import Cost, PayoffMetric
from treesmith.metrics.policy import Policy
from treesmith.metrics.ready.deviances import Poisson, Tweedie
from treesmith.metrics.ready.quantiles import AbsoluteError, Quantile
from treesmith.metrics.ready.separation import KolmogorovSmirnov
from treesmith.metrics.ready.sharpe import Sharpe
from treesmith.metrics.ready.survival import LogRank
from treesmith.metrics.uplift import Uplift

Task = Literal["classification", "regression"]

_COLUMN_SETTINGS = {
    Cost: ("fp", "fn", "tp", "tn", "matrix"),
    Capture: ("amount",),
    Policy: ("treatment", "costs", "propensity"),
    Uplift: ("treatment",),
    Poisson: ("exposure",),
    Tweedie: ("exposure",),
    LogRank: ("event",),
}
_FOR_REGRESSORS = (MeanSquaredError, Uplift, AbsoluteError, Quantile, Tweedie, LogRank, Sharpe)


class Calibration(NamedTuple):
    """A decision rule for the whole model: give a capped answer if its lead beats the cap's multiplier.

    A flag metric has one cap, on its positive class.
    """

    positive: int  # the index of the first capped answer; known once the metric is prepared
    positive_label: object  # the class as the user named it, or None for the second
    caps: Budget
    multipliers: np.ndarray  # one for each cap
    offsets: np.ndarray  # what the multipliers add to each answer's score

    @property
    def budget(self) -> float:
        """The share of the weight that the tightest cap allows."""
        return min(cap.share for cap in self.caps.caps)


@dataclass(frozen=True, eq=False)
class Capabilities:
    """The hooks and the settings that a metric has, as typed fields."""

    instance: Any  # the user's object, which need not inherit from anything; only this package reads it
    name: str
    is_default: bool  # the user gave metric=None
    is_builtin: bool
    task: Task | None  # None if the metric does not say
    column_settings: tuple[str, ...]  # the constructor's arguments that may name a column of metric_data
    needs_metric_data: bool
    has_prepare: bool  # it makes its own table of numbers from metric_data
    reads_features: bool  # its `prepare` takes X
    honest: bool
    has_prediction: bool
    has_standard_error: bool
    has_answers: bool  # it can weigh a row's own costs in `predict`
    has_score: bool  # by `compute_score` or `compute_row_losses`
    has_row_losses: bool
    scores_probabilities: bool  # its score is of a classifier's probabilities, so a regressor has none
    score_needs_all_rows: bool  # its score may not be a mean over rows
    score_sign: int  # -1 for a cost, which people read as positive though its score is negative
    is_payoff: bool  # it is a table of what each answer earns on each row
    calibration: Calibration | None
    needs_y: bool
    y_is_amount: bool
    actions: tuple[Any, ...] | None  # None: the classes. This and the next two are known once it is prepared
    labels: tuple[str, ...]
    score_names: tuple[str, ...]

    @classmethod
    def of(cls, instance: Any, is_default: bool) -> Self:
        mean_score = PayoffMetric.compute_score
        has_score = hasattr(instance, "compute_score")
        has_row_losses = hasattr(instance, "compute_row_losses") and not has_score
        return cls(
            instance=instance,
            name=type(instance).__name__,
            is_default=is_default,
            is_builtin=is_builtin(instance),
            task=_task(instance),
            column_settings=_COLUMN_SETTINGS.get(type(instance), ()),
            needs_metric_data=bool(getattr(instance, "needs_metric_data", True)),
            has_prepare=getattr(type(instance), "prepare", MetricBase.prepare) is not MetricBase.prepare,
            reads_features=hasattr(instance, "prepare") and "X" in further_parameters(instance.prepare),
            honest=bool(getattr(instance, "honest", False)),
            has_prediction=hasattr(instance, "compute_prediction"),
            has_standard_error=hasattr(instance, "compute_standard_error"),
            has_answers=hasattr(instance, "compute_answers"),
            has_score=has_score or has_row_losses,
            has_row_losses=has_row_losses,
            scores_probabilities=has_score and bool(getattr(instance, "scores_probabilities", False)),
            score_needs_all_rows=getattr(type(instance), "compute_score", mean_score) is not mean_score,
            score_sign=-1 if getattr(instance, "greater_is_better", None) is False else 1,
            is_payoff=isinstance(instance, PayoffMetric),
            calibration=_calibration(instance),
            needs_y=not isinstance(instance, PayoffMetric) or instance.needs_y,
            y_is_amount=isinstance(instance, PayoffMetric) and instance.y_is_amount,
            actions=_actions(instance),
            labels=tuple(getattr(instance, "labels_", ())),
            score_names=tuple(getattr(instance, "score_names_", ())),
        )


def further_parameters(prepare: Callable[..., Any]) -> list[str]:
    """Those after y and metric_data, whatever these two are called."""
    return list(inspect.signature(prepare).parameters)[2:]


def _calibration(instance: object) -> Calibration | None:
    if isinstance(instance, Priced):
        budget, prices = instance.budget, instance.multiplier_
        return Calibration(budget.caps[0].answers[0], None, budget, prices, -budget.charges(prices))
    if not isinstance(instance, FlagMetric):
        return None
    positive, multiplier = instance.positive_, instance.multiplier_
    caps, offsets = Budget((Cap(instance.budget, (positive,)),), 2), np.array([positive, 1 - positive])
    return Calibration(positive, instance.positive, caps, np.array([multiplier]), offsets * multiplier)


def _actions(instance: object) -> tuple[Any, ...] | None:
    name, names = type(instance).__name__, getattr(instance, "action_names", None)
    if isinstance(instance, PayoffMetric):
        names = instance.actions_
    if names is None:
        return None
    if not hasattr(instance, "compute_prediction"):
        raise TypeError(f"{name} has action_names, so it needs compute_prediction, with a score for each.")
    return tuple(read_actions(names, f"{name}.action_names"))


def _task(instance: object) -> Task | None:
    if isinstance(instance, _FOR_REGRESSORS):
        return "regression"
    return "classification" if is_builtin(instance) and not isinstance(instance, KolmogorovSmirnov) else None
