"""What a fit hands back, and what its model remembers of the metric, as plain data in its settings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.schema import Schema
from treesmith.fitting.ensemble.bagging import DrawnSamples
from treesmith.fitting.problem import Problem
from treesmith.metrics.budget import Budget, Cap, is_share
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.tree.model import Model
from treesmith.tree.optimality import OPTIMALITY
from treesmith.tree.tree import Tree

# Keys of `Model.settings`. Files hold them, so their text never changes.
IS_USERS = "users_own_metric"  # a name does not tell, as a user's class may be called Gini too
IS_SCORED = "scored_by_metric"  # whether `score` is a user's metric's own figure, and not accuracy or R²
HAD_DATA = "had_metric_data"  # the metric read more than y, so y must never stand in for that
DATA_NAMES = "metric_data_columns"
LABELS = "metric_labels"  # the metric's `labels_`
BUDGET = "budget"  # a cap or a list of caps: the largest "share" of the weight that may get the "class"
PAIRED = "paired_sample_share"  # of a forest whose trees share samples in pairs: the draws per row
GAPS = "columns_with_gaps"  # of a single tree: the features that some training row lacked

_METRIC_KEYS = (IS_USERS, IS_SCORED, HAD_DATA, DATA_NAMES, LABELS, BUDGET, GAPS, OPTIMALITY)
_DEFAULT_NAMES = ("Gini", "MeanSquaredError", "metric", "impurity")  # the last two: written by hand


class OutOfBag(NamedTuple):
    """How a forest does on each row by the trees that did not draw it."""

    score: float
    predictions: np.ndarray  # a classifier's probabilities, or a regressor's numbers


class Fitted(NamedTuple):
    """A model, and the facts about its fit that the estimator shows."""

    model: Model
    is_compiled: bool
    explanation: object  # its `str` says what the metric compiled to, or why it ran as Python
    ccp_alpha: float = 0.0
    min_leaf_rows: int = 1
    out_of_bag: OutOfBag | None = None
    samples: DrawnSamples | None = None  # of a forest whose table was in memory


class MetricRecord(NamedTuple):
    """What a fit knows of its metric, without the rows or the code."""

    name: str
    score_names: tuple[str, ...]
    settings: dict[str, Any]
    is_compiled: bool
    explanation: object

    @classmethod
    def of(cls, problem: Problem, compiled: CompiledMetric, gaps: list[int] | None = None) -> Self:
        """Only a single tree records its `gaps`: the features that some row lacks."""
        metric = problem.metric
        settings: dict[str, Any] = {} if gaps is None else {GAPS: gaps}
        had_data = metric.needs_metric_data and not problem.reads_only_y
        if not metric.is_builtin:
            settings[IS_USERS] = True
            settings[IS_SCORED] = not problem.objective.is_plain
            settings[HAD_DATA] = had_data
        elif had_data and metric.has_row_losses:  # an exposure is optional, so the metric would not miss it
            settings[HAD_DATA] = True
        if len(problem.data_names) > 1:
            settings[DATA_NAMES] = list(problem.data_names)
        if metric.labels:
            settings[LABELS] = list(metric.labels)
        if problem.budget:
            settings[BUDGET] = _as_data(problem.budget)
        elif (calibration := metric.calibration) and calibration.budget < 1:
            settings[BUDGET] = _as_data(calibration.caps)
        return cls(metric.name, metric.score_names, settings, compiled.is_compiled, compiled.explanation)

    def fitted(
        self, schema: Schema, trees: Sequence[Tree], is_forest: bool, settings: Mapping[str, Any]
    ) -> Fitted:
        """The model of these trees. Whatever `settings` say of an earlier metric is dropped."""
        kept = {key: value for key, value in settings.items() if key not in _METRIC_KEYS}
        model = Model(schema, tuple(trees), is_forest, self.name, self.score_names, kept | self.settings)
        return Fitted(model, self.is_compiled, self.explanation)


def budget_of(model: Model) -> Budget | None:
    """The budget that the model was fitted to keep."""
    if BUDGET not in model.settings or model.schema.answers is None:
        return None
    stored, answers = model.settings[BUDGET], range(len(model.schema.answers))
    with suppress(KeyError, TypeError, ValueError):
        caps = [
            Cap(cap["share"], tuple(map(answers.index, np.ravel(cap["class"]).tolist())))
            for cap in (stored if isinstance(stored, list) else [stored])
        ]
        capped = [answer for cap in caps for answer in cap.answers]
        are_caps = all(is_share(cap.share) and cap.answers for cap in caps)
        if are_caps and 0 < len(capped) == len(set(capped)) < len(answers):
            return Budget(tuple(caps), len(answers))
    raise ValueError(f'settings.{BUDGET} must be like {{"share": 0.05, "class": 1}}, or a list of such caps.')


def _as_data(budget: Budget) -> Any:
    """A list of one is written as its item."""
    caps = [
        {"share": float(share), "class": list(answers) if len(answers) != 1 else answers[0]}
        for share, answers in budget.caps
    ]
    return caps if len(caps) > 1 else caps[0]


def with_budget_of(model: Model, metric: ResolvedMetric) -> Model:
    """A file may give its budget only as an argument of its built-in metric."""
    calibration, classes = metric.calibration, model.schema.classes
    if BUDGET in model.settings or not (
        calibration and calibration.budget < 1 and was_grown_on(model, metric)
    ):
        return model
    positive = int(classes is None or calibration.positive_label != classes[0])
    budget = {"share": float(calibration.budget), "class": positive}
    return replace(model, settings=model.settings | {BUDGET: budget})


def has_own_metric(model: Model) -> bool:
    """Whether the model was grown on another metric than the default, which must not stand in for it."""
    return model.metric_name not in _DEFAULT_NAMES or IS_USERS in model.settings


def was_grown_on(model: Model, metric: ResolvedMetric) -> bool:
    """Whether the model's node statistics are those of this metric's class."""
    return metric.name == model.metric_name and not (metric.is_builtin and IS_USERS in model.settings)


def as_trained(model: Model, metric: ResolvedMetric) -> ResolvedMetric:
    """A model that answers the classes by this payoff goes on doing so. Actions set by hand come last."""
    classes, answers = model.schema.classes, model.schema.answers
    if classes is None or answers is None or not (metric.is_payoff and was_grown_on(model, metric)):
        return metric
    return metric.keeping_classes() if answers[: len(classes)].tolist() == classes.tolist() else metric


def is_scored(model: Model, metric: ResolvedMetric) -> bool | None:
    """Whether `score` is this metric's own figure. None if the model cannot tell, and the rows must."""
    if metric.has_score or metric.is_builtin:
        return metric.has_score_for(model.schema.classes)
    return model.settings.get(IS_SCORED) if was_grown_on(model, metric) else None


def trained_labels(model: Model, metric: ResolvedMetric) -> tuple[str, ...]:
    """The `labels_` that this metric had in training. Where a file lists none, the scores bear them."""
    if not was_grown_on(model, metric):
        return ()
    return tuple(model.settings.get(LABELS, model.score_names if len(model.score_names) > 1 else ()))
