"""Read the arguments of `fit`, and those of the methods that put other rows to a model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from treesmith.data import targets
from treesmith.data.alignment import check_row_arguments
from treesmith.data.encode import encode, learn_columns
from treesmith.data.metric_data import in_order
from treesmith.data.schema import Column, Schema
from treesmith.fitting.config import FitConfig
from treesmith.fitting.problem import Problem, new_problem, unlabelled_problem
from treesmith.fitting.record import DATA_NAMES, trained_labels, was_grown_on
from treesmith.metrics.columns import MissingMetricData
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.tree.model import Model


class Arguments(NamedTuple):
    """The rows as the user passed them to `fit`, `score` or an edit."""

    X: Any
    y: Any = None
    metric_data: Any = None
    sample_weight: Any = None

    def check_alignment(self) -> None:
        check_row_arguments(self.X, y=self.y, metric_data=self.metric_data, sample_weight=self.sample_weight)


def read_problem(given: Arguments, metric: ResolvedMetric, config: FitConfig, is_classifier: bool) -> Problem:
    """Read the arguments of `fit`, and learn their schema."""
    given.check_alignment()
    matrix, columns = learn_columns(given.X, config.categorical_features)
    weights = targets.read_weights(given.sample_weight, len(matrix))
    columns = drop_weightless_categories(matrix, columns, weights)
    if is_classifier and not metric.reads_classes(given.y):
        amounts, schema = _amounts(given.y, len(matrix), metric), Schema(columns)
        return unlabelled_problem(
            matrix, amounts, schema, metric, given.metric_data, weights, config.class_weight
        )
    if is_classifier:
        classes, target = targets.read_classes(given.y, len(matrix))
        if len(classes) == 1:
            classes = metric.complete_classes(classes, given.y, given.metric_data)
            target = targets.index_classes(given.y, len(matrix), classes)
    else:
        classes, target = None, targets.read_numbers(given.y, "y", len(matrix))
    schema = Schema(columns, classes, target_name(given.y))
    return new_problem(matrix, target, schema, metric, given.metric_data, weights, config.class_weight)


def drop_weightless_categories(
    X: np.ndarray, columns: tuple[Column, ...], weights: np.ndarray | None
) -> tuple[Column, ...]:
    """The columns without the categories that only rows of weight 0 have. Their codes in X become missing."""
    if weights is None or weights.all():
        return columns
    result = list(columns)
    for j, column in enumerate(columns):
        if column.categories and not column.is_ordered:
            codes = np.nan_to_num(X[:, j], nan=len(column.categories)).astype(np.intp)
            is_kept = np.bincount(codes, weights, len(column.categories) + 1)[:-1] > 0
            X[:, j] = np.append(np.where(is_kept, is_kept.cumsum() - 1, np.nan), np.nan)[codes]
            result[j] = replace(column, categories=tuple(compress(column.categories, is_kept)))
    return tuple(result)


def target_name(y: Any) -> str | int | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str | int) and name != "" else None


def read_problem_for(
    model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig | None = None
) -> Problem:
    """Read the same arguments for a model that has its schema. Without `config`, classes are not weighted."""
    given.check_alignment()
    matrix = encode(given.X, model.schema)
    if not len(matrix):
        raise ValueError("X has no rows.")
    weights = targets.read_weights(given.sample_weight, len(matrix))
    data = given.metric_data
    if was_grown_on(model, metric):
        data = in_order(data, model.settings.get(DATA_NAMES, []))
    class_weight = config.class_weight if config else None
    labels = trained_labels(model, metric)
    if model.schema.classes is not None and not metric.reads_classes(given.y):
        amounts = _amounts(given.y, len(matrix), metric)
        return unlabelled_problem(matrix, amounts, model.schema, metric, data, weights, class_weight, labels)
    target = read_target(given.y, len(matrix), model.schema)
    return new_problem(matrix, target, model.schema, metric, data, weights, class_weight, labels)


def _amounts(y: Any, n_rows: int, metric: ResolvedMetric) -> np.ndarray:
    return targets.read_numbers(y, "y", n_rows) if metric.y_is_amount else np.zeros(n_rows)


def read_target(y: Any, n_rows: int, schema: Schema) -> np.ndarray:
    """Numbers, or indices into the schema's classes."""
    if schema.classes is None:
        return targets.read_numbers(y, "y", n_rows)
    return targets.index_classes(y, n_rows, schema.classes)


def read_scored_rows(model: Model, given: Arguments, metric: ResolvedMetric) -> Problem:
    """For rows that only judge the model. A cross-validation drops `metric_data` unless it is routed."""
    try:
        rows = read_problem_for(replace(model, schema=model.input_schema), given, metric)
    except MissingMetricData as error:
        raise ValueError(
            f"{error} Pass it to score or evaluate. In a cross-validation or a search, route it: call "
            "sklearn.set_config(enable_metadata_routing=True), then search.fit(X, y, metric_data=...) or "
            "cross_val_score(model, X, y, params={'metric_data': ...})."
        ) from None
    return _with_models_answers(rows, model)


def _with_models_answers(rows: Problem, model: Model) -> Problem:
    """The model's decisions must index the metric's answers, if the metric says what those are worth."""
    trained, priced = model.schema.answers, rows.schema.answers
    if trained is None or priced is None or not (rows.metric.has_prediction or rows.metric.has_score):
        return replace(rows, schema=replace(rows.schema, actions=model.schema.actions))
    if trained.tolist() != priced.tolist()[: len(trained)]:
        raise ValueError(
            f"The model answers {trained.tolist()[:20]}, but {rows.metric.name} judges the answers "
            f"{priced.tolist()[:20]}. Give it a metric, and metric_data, for all of the model's answers."
        )
    return rows
