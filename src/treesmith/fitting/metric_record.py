"""What a model remembers of its metric, as plain data in its settings."""

import copy
from dataclasses import replace
from typing import Any

from treesmith import metrics
from treesmith.editing.budget import BUDGET
from treesmith.metrics.flags import FlagMetric
from treesmith.tree.model import Model

READY_METRICS = {name: getattr(metrics, name) for name in metrics.__all__}

IS_USERS = "users_own_metric"  # a name does not tell, as a user's class may be called Gini too
IS_SCORED = "scored_by_metric"  # a user's metric that has compute_score
DATA_NAMES = "metric_data_columns"
LABELS = "metric_labels"  # the metric's `labels_`

_DEFAULT_NAMES = ("Gini", "MeanSquaredError", "metric", "impurity")  # the last two: written by hand


def is_ready_metric(kind: type) -> bool:
    return READY_METRICS.get(kind.__name__) is kind


def metric_record(metric: Any, data_names: tuple[str, ...] = ()) -> dict[str, Any]:
    """The settings that describe this prepared metric."""
    record: dict[str, Any] = {}
    if not is_ready_metric(type(metric)):
        record[IS_USERS] = True
        if hasattr(metric, "compute_score"):
            record[IS_SCORED] = True
    if len(data_names) > 1:
        record[DATA_NAMES] = list(data_names)
    if labels := getattr(metric, "labels_", ()):
        record[LABELS] = list(labels)
    if isinstance(metric, FlagMetric) and metric.budget < 1:
        record[BUDGET] = {"share": float(metric.budget), "class": metric.positive_}
    return record


def with_budget_of(model: Model, metric: Any) -> Model:
    """A file may give its budget only as an argument of its ready metric."""
    classes = model.schema.classes
    if BUDGET in model.settings or not isinstance(metric, FlagMetric) or not was_grown_on(model, metric):
        return model
    metric = copy.copy(metric)
    metric.positive_ = int(classes is None or metric.positive != classes[0])
    return replace(model, settings=model.settings | metric_record(metric))


def without_metric_record(model: Model) -> Model:
    kept = {
        name: it
        for name, it in model.settings.items()
        if name not in (IS_USERS, IS_SCORED, DATA_NAMES, LABELS, BUDGET)
    }
    return replace(model, settings=kept)


def lacks_metric(model: Model, metric: Any) -> bool:
    """Whether `metric=None` would put the default in the place of a metric that no file could hold."""
    return metric is None and (model.metric_name not in _DEFAULT_NAMES or IS_USERS in model.settings)


def was_grown_on(model: Model, metric: Any) -> bool:
    """Whether the model's figures are those of this metric's class."""
    is_impostor = IS_USERS in model.settings and is_ready_metric(type(metric))
    return type(metric).__name__ == model.metric_name and not is_impostor


def trained_labels(model: Model, metric: Any) -> tuple[str, ...]:
    """The `labels_` that this metric had in training. Where a file lists none, the scores bear them."""
    if not was_grown_on(model, metric):
        return ()
    return tuple(model.settings.get(LABELS, model.score_names if len(model.score_names) > 1 else ()))
