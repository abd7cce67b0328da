"""Everything that a fit learns from, checked and encoded."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treesmith.compiler.compiled import CompiledMetric, compile_metric
from treesmith.data import targets
from treesmith.data.metric_data import (
    check_metric_data_length,
    read_metric_table,
    read_prepared,
    text_names,
)
from treesmith.data.schema import Schema
from treesmith.fitting.counts import are_counts
from treesmith.metrics.base import MetricBase
from treesmith.metrics.flags import FlagMetric
from treesmith.metrics.impurity import Gini, MeanSquaredError
from treesmith.metrics.resolved import resolve_metric
from treesmith.tree.predict import Predictor

NO_WEIGHT = "Every row has a weight of zero; at least one sample_weight must be positive."


@dataclass(frozen=True, eq=False)
class Training:
    """Encoded rows, with the metric that judges them."""

    X: np.ndarray
    y: np.ndarray  # class indices, or numbers
    weights: np.ndarray | None  # sample_weight times class_weight
    schema: Schema
    metric: Any  # this fit's own copy
    data: np.ndarray  # what its `prepare` returned
    sample_weight: np.ndarray | None = None
    data_names: tuple[str, ...] = ()  # of the columns of metric_data

    def take(self, rows: np.ndarray) -> "Training":
        arrays: dict[str, Any] = {
            name: getattr(self, name) for name in ("X", "y", "weights", "data", "sample_weight")
        }
        return replace(self, **{name: it[rows] for name, it in arrays.items() if it is not None})

    def present(self) -> "Training":
        """Without the rows of weight 0, which must leave no trace."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    @cached_property
    def counts(self) -> np.ndarray | None:
        """For a table of counts without rows of weight 0: how many observations each row stands for."""
        return self.sample_weight if are_counts(self.X, self.y, self.sample_weight) else None

    def compile(self, with_answer: bool = False) -> CompiledMetric:
        n_classes = 0 if self.schema.classes is None else len(self.schema.classes)
        return compile_metric(
            resolve_metric(self.metric), self.data, self.y, n_classes, with_answer=with_answer
        )

    def answers(self, predictor: Predictor, n_threads: int = 1) -> np.ndarray:
        """What some trees answer on the rows: class indices, or a regressor's predictions."""
        if self.schema.classes is not None:
            return predictor.answers(self.X, np.arange(len(self.schema.classes)), n_threads)
        scores = predictor.scores(self.X, n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def score(self, answers: np.ndarray) -> float:
        """The metric's `compute_score` for a model that gives the rows these answers."""
        return float(self.metric.compute_score(answers, self.data, self.weights))


def metric_instance(metric: Any, classes: np.ndarray | None) -> Any:
    """A copy of the metric that knows the classes, so that the user's own object is never changed."""
    if metric is None:
        metric = MeanSquaredError if classes is None else Gini
    if not hasattr(metric, "compute_metric"):
        raise TypeError(
            f"metric must be a class or an instance with a compute_metric method, such as "
            f"treesmith.metrics.Entropy; got {metric!r}."
        )
    instance = metric() if isinstance(metric, type) else copy.copy(metric)
    if hasattr(instance, "__dict__"):
        vars(instance)["classes_"] = classes  # not setattr, which a frozen dataclass refuses
    return instance


def balanced_weights(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """For each row, the factor that gives every class the same total weight."""
    totals = np.bincount(y, weights)
    return (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1))[y]


def complete_training(
    X: np.ndarray,
    y: np.ndarray,
    schema: Schema,
    metric: Any,
    metric_data: Any,
    sample_weight: Any,
    class_weight: Any,
    labels: tuple[str, ...] = (),
) -> Training:
    """`labels` are the metric's `labels_` in the model that the rows are for, if there is one."""
    weights = sample_weight = targets.read_weights(sample_weight, len(X))
    if schema.classes is not None and class_weight not in (None, "balanced_subsample"):
        factors = class_factors(class_weight, schema.classes, y, weights)
        weights = factors if weights is None else weights * factors
    if weights is not None and not weights.any():
        raise ValueError(NO_WEIGHT)
    check_metric_data_length(metric_data, len(X))
    if metric is None and metric_data is not None:  # the default impurity is of y, whatever else comes along
        read_metric_table(metric_data, len(X))
        metric_data = None
    metric = metric_instance(metric, schema.classes)
    if labels and hasattr(metric, "labels_"):
        metric.labels_ = labels
    data = _prepared(metric, y, metric_data, weights)
    if isinstance(metric, FlagMetric):
        if metric.budget < 1 and class_weight is not None:
            raise ValueError(
                f"class_weight would change how many rows {type(metric).__name__} may flag; leave it out."
            )
        metric.begin(data, weights)
    return Training(X, y, weights, schema, metric, data, sample_weight, text_names(metric_data))


def _prepared(metric: Any, y: np.ndarray, metric_data: Any, weights: np.ndarray | None) -> np.ndarray:
    prepare: Callable[..., Any] = getattr(metric, "prepare", MetricBase().prepare)
    y = _read_only(y)
    if takes_sample_weight(prepare):
        prepared = prepare(y, metric_data, sample_weight=None if weights is None else _read_only(weights))
    else:
        prepared = prepare(y, metric_data)
    read = read_metric_table if prepared is y else read_prepared  # y itself is one column of floats
    return read(prepared, len(y))


def takes_sample_weight(function: Callable[..., Any]) -> bool:
    return "sample_weight" in inspect.signature(function).parameters


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def class_factors(
    class_weight: Any, classes: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    if class_weight == "balanced":
        return balanced_weights(y, weights)
    labels = classes.tolist()
    # A fold of a cross-validation may lack a class, so a stray key is an error only if a class has no key.
    if (stray := [key for key in class_weight if key not in labels]) and set(labels) - set(class_weight):
        raise ValueError(f"class_weight names {stray}, but the classes are {labels[:20]}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers that are not negative; got {class_weight}.")
    return factors[y]
