"""Read the arguments of `fit`, and those of the methods that put other rows to a model."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from treesmith.data import targets
from treesmith.data.alignment import check_row_arguments
from treesmith.data.encode import encode, learn_columns
from treesmith.data.metric_data import (
    in_order,
)
from treesmith.data.schema import Column, Schema
from treesmith.fitting.metric_record import DATA_NAMES, trained_labels, was_grown_on
from treesmith.fitting.problem import Training, complete_training, metric_instance
from treesmith.tree.model import Model


def read_training(
    estimator: Any, X: Any, y: Any, metric_data: Any, sample_weight: Any, is_classifier: bool
) -> Training:
    """Read the arguments of `fit`, and learn their schema."""
    check_row_arguments(X, y=y, metric_data=metric_data, sample_weight=sample_weight)
    matrix, columns = learn_columns(X, estimator.categorical_features)
    columns = drop_weightless_categories(matrix, columns, targets.read_weights(sample_weight, len(matrix)))
    if is_classifier:
        classes, target = targets.read_classes(y, len(matrix))
        if len(classes) == 1 and hasattr(estimator.metric, "complete_classes"):
            classes = metric_instance(estimator.metric, classes).complete_classes(classes, y, metric_data)
            target = targets.index_classes(y, len(matrix), classes)
    else:
        classes, target = None, targets.read_numbers(y, "y", len(matrix))
    schema = Schema(columns, classes, target_name(y))
    class_weight = getattr(estimator, "class_weight", None)
    return complete_training(
        matrix, target, schema, estimator.metric, metric_data, sample_weight, class_weight
    )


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


def read_rows(
    model: Model,
    metric: Any,
    X: Any,
    y: Any,
    metric_data: Any,
    sample_weight: Any,
    class_weight: Any = None,
) -> Training:
    """Read the same arguments for a model that already has a schema."""
    check_row_arguments(X, y=y, metric_data=metric_data, sample_weight=sample_weight)
    schema = model.schema
    matrix = encode(X, schema)
    if not len(matrix):
        raise ValueError("X has no rows.")
    if schema.classes is None:
        target = targets.read_numbers(y, "y", len(matrix))
    else:
        target = targets.index_classes(y, len(matrix), schema.classes)
    instance = metric_instance(metric, schema.classes)
    labels = trained_labels(model, instance)
    if was_grown_on(model, instance):
        metric_data = in_order(metric_data, model.settings.get(DATA_NAMES, []))
    return complete_training(matrix, target, schema, metric, metric_data, sample_weight, class_weight, labels)


def read_scored_rows(
    model: Model, metric: Any, X: Any, y: Any, metric_data: Any, sample_weight: Any
) -> Training:
    """Likewise for rows that only judge the model. A cross-validation drops `metric_data` unless routed."""
    try:
        return read_rows(replace(model, schema=model.input_schema), metric, X, y, metric_data, sample_weight)
    except (TypeError, ValueError) as error:
        if metric_data is not None or "metric_data" not in str(error):
            raise
        raise ValueError(
            f"{error} Pass it to score or evaluate. In a cross-validation or a search, route it: call "
            "sklearn.set_config(enable_metadata_routing=True), then search.fit(X, y, metric_data=...) or "
            "cross_val_score(model, X, y, params={'metric_data': ...})."
        ) from None
