"""The problem that a fit solves: features, target, weights and metric, checked and encoded."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.compiled import CompiledMetric, compile_metric
from treesmith.data.metric_data import check_metric_data_length, text_names
from treesmith.data.schema import Schema, action_array
from treesmith.data.sparse import Matrix, features_with_gaps, for_users
from treesmith.data.targets import find_labels
from treesmith.fitting.config import ClassWeight
from treesmith.fitting.counts import are_counts
from treesmith.metrics.budget import Budget
from treesmith.metrics.capabilities import Calibration
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.objective.objective import Objective
from treesmith.runtime.lazy import cached_property
from treesmith.tree.predict import Predictor

NO_WEIGHT = "Every row has a weight of zero; at least one sample_weight must be positive."


def _compile_quietly(
    metric: ResolvedMetric,
    n_classes: int,
    known: dict[tuple[int, int], CompiledMetric],
    data: np.ndarray,
    y: np.ndarray,
    with_delta: bool = False,
) -> CompiledMetric:
    return known.get((id(data), id(y))) or compile_metric(
        metric, data, y, n_classes, warns=False, with_delta=with_delta
    )


@dataclass(frozen=True, eq=False)
class Problem:
    """Encoded rows, with the metric that judges them."""

    X: Matrix
    y: np.ndarray  # class indices, or numbers; with several targets, a column for each
    weights: np.ndarray | None  # sample_weight times class_weight; None if all are 1
    schema: Schema
    metric: ResolvedMetric  # prepared for these rows
    data: np.ndarray  # what its `prepare` returned
    sample_weight: np.ndarray | None = None
    data_names: tuple[str, ...] = ()  # of the columns of metric_data
    reads_only_y: bool = False  # metric_data was left out, or is y again
    budget: Budget | None = None  # the estimator's; a flag metric has its own in `calibration`

    def take(self, rows: np.ndarray) -> "Problem":
        arrays = {name: getattr(self, name) for name in ("X", "y", "weights", "data", "sample_weight")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def present(self) -> "Problem":
        """Without the rows of weight 0, which must leave no trace."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def features_with_gaps(self) -> list[int]:
        """The features that some row of positive weight lacks."""
        return features_with_gaps(self.X, self.weights)

    def at_multiplier(self, multipliers: np.ndarray) -> "Problem":
        return replace(self, metric=self.metric.at_multiplier(multipliers))

    @property
    def calibration(self) -> Calibration:
        """For code that runs only for a flag metric, or for priced payoffs."""
        assert self.metric.calibration is not None
        return self.metric.calibration

    @property
    def total_weight(self) -> float:
        return len(self.X) if self.weights is None else float(self.weights.sum())

    @cached_property
    def counts(self) -> np.ndarray | None:
        """For a table of counts without rows of weight 0: how many observations each row stands for."""
        return self.sample_weight if are_counts(self.X, self.y, self.sample_weight) else None

    @property
    def n_classes(self) -> int:
        return 0 if self.schema.classes is None else len(self.schema.classes)

    @cached_property
    def objective(self) -> Objective:
        compile = partial(_compile_quietly, self.metric, self.n_classes, self._compiled)
        return Objective(self.metric, self.data, self.y, self.n_classes > 0, self.reads_only_y, compile)

    @cached_property
    def payoffs(self) -> np.ndarray | None:
        """What each answer earns on each row, if a split's delta is the rise in those earnings."""
        if (table := self.objective.payoffs) is None or not table.is_gain:
            return None
        values = table.values
        if np.isnan(values[0]).any():  # an answer that no group gives must never win
            values = np.where(np.isnan(values), np.nanmin(values, axis=1, keepdims=True), values)
        return values

    @property
    def is_payoff(self) -> bool:
        """Whether the metric is the best of a few answers, however it is written."""
        return self.metric.is_payoff or self.payoffs is not None

    def compile(self, with_prediction: bool = False) -> CompiledMetric:
        compiled = compile_metric(
            self.metric, self.data, self.y, self.n_classes, with_prediction=with_prediction
        )
        self._compiled[id(self.data), id(self.y)] = compiled
        return compiled

    @cached_property
    def _compiled(self) -> dict[tuple[int, int], CompiledMetric]:
        """The metric as last compiled on the problem's own arrays, so that the objective can reuse it."""
        return {}

    def answers(self, predictor: Predictor, n_threads: int = 1) -> np.ndarray:
        """What some trees answer on the rows: indices of `schema.answers`, or a regressor's predictions."""
        if self.schema.answers is not None:
            return predictor.answers(self.X, np.arange(len(self.schema.answers)), n_threads)
        scores = predictor.scores(self.X, n_threads)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def judged(self, predictor: Predictor, n_threads: int = 1) -> np.ndarray:
        """What `score` takes of some trees: their answers, or their probabilities if the metric asks."""
        if self.n_classes and self.metric.scores_probabilities:
            return predictor.shares(self.X, n_threads)
        return self.answers(predictor, n_threads)

    def score(self, answers: np.ndarray) -> float:
        """The metric's score for a model that gives the rows these answers."""
        return self.objective.score(answers, self.weights)

    def __getstate__(self) -> dict[str, Any]:
        """Without what was worked out from the fields, which may hold machine code."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def new_problem(
    X: Matrix,
    y: np.ndarray,
    schema: Schema,
    metric: ResolvedMetric,
    metric_data: Any,
    sample_weight: np.ndarray | None,
    class_weight: ClassWeight = None,
    labels: tuple[str, ...] = (),
) -> Problem:
    """Weigh encoded rows and prepare the metric on them. `labels` are the metric's in a fitted model.

    The problem's schema has the metric's answers. A payoff keeps those of `schema` in their order if it can.
    """
    if schema.classes is None and (metric.is_payoff or metric.actions):
        raise ValueError(f"{metric.name} chooses among classes or actions, so it needs a classifier.")
    weights = sample_weight
    factors = None if schema.classes is None else class_factors(class_weight, schema.classes, y, weights)
    if factors is not None:
        weights = factors if weights is None else weights * factors
    if weights is not None and not weights.any():
        raise ValueError(NO_WEIGHT)
    check_metric_data_length(metric_data, len(X))
    grown_with = weights
    if schema.classes is not None and class_weight == "balanced_subsample" and not metric.is_payoff:
        grown_with = rebalanced(y, weights)  # about what each tree's sample will weigh
    features = for_users(X) if metric.reads_features else None
    if schema.targets and metric.is_built_on_builtin:
        metric, data = metric.prepare_each_target(y, schema.target_labels, metric_data, weights)
    else:
        metric, data = metric.prepare(
            y, schema.classes, metric_data, grown_with, labels, schema.answers, features
        )
    if metric.calibration and metric.calibration.budget < 1 and class_weight is not None:
        raise ValueError(f"class_weight would change how many rows {metric.name} may flag; leave it out.")
    data_names = () if metric.is_default else text_names(metric_data)
    reads_only_y = metric_data is None or _is_target(data, y, schema.classes)
    schema = schema.with_answers(metric.actions)
    return Problem(X, y, weights, schema, metric, data, sample_weight, data_names, reads_only_y)


def _is_target(data: np.ndarray, y: np.ndarray, classes: np.ndarray | None) -> bool:
    """Whether the metric's table is just y, as numbers or as class indices."""
    if data.size != y.size:
        return False
    column = np.asarray(data).reshape(y.shape)
    has_numbers = classes is not None and classes.dtype.kind in "iuf"
    return np.array_equal(column, y) or (has_numbers and np.array_equal(column, np.asarray(classes)[y]))


def unlabelled_problem(
    X: Matrix,
    amounts: np.ndarray,
    schema: Schema,
    metric: ResolvedMetric,
    metric_data: Any,
    weights: np.ndarray | None,
    class_weight: ClassWeight = None,
    labels: tuple[str, ...] = (),
) -> Problem:
    """For a payoff whose rows have no classes: each row's class is its best action.

    `amounts` take the place of y in the metric's `prepare`. A new schema gets every action as a class.
    """
    refuse_class_weight(metric, class_weight)
    if weights is not None and not weights.any():
        raise ValueError(NO_WEIGHT)
    check_metric_data_length(metric_data, len(X))
    features = for_users(X) if metric.reads_features else None
    metric, data = metric.prepare(amounts, None, metric_data, weights, labels, schema.answers, features)
    assert metric.actions is not None
    actions = action_array(metric.actions)
    classes = actions if schema.classes is None else schema.classes
    # A model that was fitted with y has other classes. Its payoffs are judged without them.
    y = np.maximum(find_labels(actions, classes), 0)[data[:, : len(actions)].argmax(axis=1)]
    schema = replace(schema, classes=classes).with_answers(metric.actions)
    return Problem(X, y, weights, schema, metric, data, weights, text_names(metric_data))


def refuse_class_weight(metric: ResolvedMetric, class_weight: ClassWeight) -> None:
    """For a payoff whose rows have no classes."""
    if class_weight is not None:
        raise ValueError(f"{metric.name} has no classes of y here for class_weight to weigh; leave it out.")


def rebalanced(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The rows' weights, scaled so that every class has the same total."""
    return _balancing_factors(y, weights) * (1.0 if weights is None else weights)


def _balancing_factors(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    totals = np.bincount(y, weights)
    return (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1))[y]


def class_factors(
    class_weight: ClassWeight, classes: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Each row's factor. None if there are none, or if each tree works out its own from its sample."""
    if class_weight is None or class_weight == "balanced_subsample":
        return None
    if isinstance(class_weight, str):
        return _balancing_factors(y, weights)
    labels = classes.tolist()
    # A fold of a cross-validation may lack a class, so a stray key is an error only if a class has no key.
    if (stray := [key for key in class_weight if key not in labels]) and set(labels) - set(class_weight):
        raise ValueError(f"class_weight names {stray}, but the classes are {labels[:20]}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers that are not negative; got {class_weight}.")
    return factors[y]
