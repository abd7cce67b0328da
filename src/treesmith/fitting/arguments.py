"""Read the arguments of `fit`, and those of the methods that put other rows to a model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from treesmith.data import targets
from treesmith.data.alignment import check_row_arguments
from treesmith.data.encode import encode_dense_or_sparse, learn_columns, new_categories
from treesmith.data.metric_columns import MetricColumns, MissingMetricColumns
from treesmith.data.metric_data import in_order
from treesmith.data.schema import Column, Name, Schema
from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.data.table import FeatureTable, open_table
from treesmith.fitting.config import FitConfig
from treesmith.fitting.problem import Problem, new_problem, unlabelled_problem
from treesmith.fitting.record import (
    DATA_NAMES,
    HAD_DATA,
    as_trained,
    trained_labels,
    was_grown_on,
)
from treesmith.metrics.columns import MissingMetricData
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.tree.model import COMMAND_LINE, Model


class Arguments(NamedTuple):
    """The rows as the user passed them to `fit`, `score` or an edit."""

    X: Any
    y: Any = None
    metric_data: Any = None
    sample_weight: Any = None

    def check_alignment(self) -> None:
        check_row_arguments(self.X, y=self.y, metric_data=self.metric_data, sample_weight=self.sample_weight)

    def opened(self) -> "Arguments":
        """Checked, and with X as an open table, since a stream can be read only once."""
        self.check_alignment()
        return self._replace(X=open_table(self.X))


class UnpricedAnswers(ValueError):
    """A model gives answers whose worth its metric does not know."""

    rows: Problem  # as they were read, with the model's answers in their schema


def read_problem(given: Arguments, metric: ResolvedMetric, config: FitConfig, is_classifier: bool) -> Problem:
    """Read the arguments of `fit`, and learn their schema."""
    given = given.opened()
    matrix, schema = learn_features(given.X, config)
    given = with_metric_columns(given, schema, columns_read_by(metric, config.metric_columns))
    weights = targets.read_weights(given.sample_weight, len(matrix))
    schema = replace(schema, columns=drop_weightless_categories(matrix, schema.columns, weights))
    if is_classifier and not metric.reads_classes(given.y):
        amounts = read_amounts(given.y, len(matrix), metric.y_is_amount)
        return unlabelled_problem(
            matrix, amounts, schema, metric, given.metric_data, weights, config.class_weight
        )
    if is_classifier:
        classes, target = targets.read_classes(given.y, len(matrix))
        if len(classes) == 1:
            classes = metric.complete_classes(classes, given.y, given.metric_data)
            target = targets.index_classes(given.y, len(matrix), classes)
        schema = replace(schema, classes=classes, target=target_name(given.y))
    else:
        schema = with_regression_targets(schema, given.y)
        target = read_target(given.y, len(matrix), schema)
    return new_problem(matrix, target, schema, metric, given.metric_data, weights, config.class_weight)


def learn_features(X: Any, config: FitConfig) -> tuple[Matrix, Schema]:
    """The encoded features of a training table, and its schema without a target."""
    table = open_table(X)
    located = MetricColumns.of(config.metric_columns).locate(table)
    matrix, columns = learn_columns(table, config.categorical_features, metric_columns=located)
    return matrix, Schema(columns, metric_columns=located)


def columns_read_by(metric: ResolvedMetric, metric_columns: Any) -> MetricColumns:
    """A metric that needs no data reads none of them, so one search can try it beside metrics that do."""
    columns = MetricColumns.of(metric_columns if metric.needs_metric_data else None)
    if len(columns.keys) == 1 and not metric.has_prepare:  # a Vector serves as one column of a table too
        return replace(columns, is_vector=True)
    return columns


def with_metric_columns(given: Arguments, schema: Schema, columns: MetricColumns) -> Arguments:
    """The arguments with these columns of X as `metric_data`. If X lacks them, `metric_data` may stand in."""
    if not columns:
        return given
    try:
        data = columns.read(open_table(given.X), schema)
    except MissingMetricColumns:
        if given.metric_data is None:
            raise
        return given
    if given.metric_data is not None:
        raise ValueError(
            "The metric's data is given twice: as metric_columns of X, and as metric_data. Give one of them; "
            "weights go in sample_weight=..."
        )
    return given._replace(metric_data=data)


def drop_weightless_categories(
    X: Matrix, columns: tuple[Column, ...], weights: np.ndarray | None
) -> tuple[Column, ...]:
    """The columns without the categories that only rows of weight 0 have. Their codes in X become missing."""
    if weights is None or weights.all() or isinstance(X, SparseMatrix):
        return columns
    result = list(columns)
    for j, column in enumerate(columns):
        if column.categories and not column.is_ordered:
            codes = np.nan_to_num(X[:, j], nan=len(column.categories)).astype(np.intp)
            is_kept = np.bincount(codes, weights, len(column.categories) + 1)[:-1] > 0
            X[:, j] = np.append(np.where(is_kept, is_kept.cumsum() - 1, np.nan), np.nan)[codes]
            result[j] = replace(column, categories=tuple(compress(column.categories, is_kept)))
    return tuple(result)


def target_name(y: Any) -> Name | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str | int) and name != "" else None


def with_regression_targets(schema: Schema, y: Any) -> Schema:
    """The schema with the name of y or, if it has several columns, with theirs."""
    names = targets.target_names(y)
    return replace(schema, target=None if names else target_name(y), targets=names)


def read_problem_for(model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig) -> Problem:
    """Read the same arguments for a model that has its schema."""
    given = given.opened()
    matrix = encode_dense_or_sparse(given.X, model.schema)
    if not len(matrix):
        raise ValueError("X has no rows.")
    weights = targets.read_weights(given.sample_weight, len(matrix))
    data = with_metric_columns(
        given, model.schema, columns_read_by(metric, config.metric_columns)
    ).metric_data
    if was_grown_on(model, metric):
        if data is None and metric.needs_metric_data:
            data = _command_line_data(model, given.X)
            if data is None and model.settings.get(HAD_DATA):
                raise MissingMetricData(
                    f"{metric.name} was fitted with metric_data, but now receives none. Pass it, or keep it "
                    "in X and name it in metric_columns."
                )
        data = in_order(data, model.settings.get(DATA_NAMES, []))
    metric, labels = as_trained(model, metric), trained_labels(model, metric)
    if model.schema.classes is not None and not metric.reads_classes(given.y):
        amounts = read_amounts(given.y, len(matrix), metric.y_is_amount)
        return unlabelled_problem(
            matrix, amounts, model.schema, metric, data, weights, config.class_weight, labels
        )
    target = read_target(given.y, len(matrix), model.schema)
    return new_problem(matrix, target, model.schema, metric, data, weights, config.class_weight, labels)


def _command_line_data(model: Model, table: FeatureTable) -> Any:
    """The columns that `treesmith fit` gave the metric, as the dict that it got. None unless X has them."""
    record, schema = model.settings.get(COMMAND_LINE), model.schema
    names = record.get("metric_columns") if isinstance(record, dict) else None
    # The command line gives a metric the target as class indices, which the column of X may not hold.
    spare = [name for name in table.names or () if name != schema.target and name not in schema.names]
    if not (isinstance(names, list) and names and all(name in spare for name in names)):
        return None
    return MetricColumns.of({name: name for name in names}).read(table, schema)


def read_amounts(y: Any, n_rows: int, y_is_amount: bool) -> np.ndarray:
    """What a payoff whose rows have no classes receives as y."""
    return targets.read_outcomes(y, n_rows) if y_is_amount else np.zeros(n_rows)


def read_target(y: Any, n_rows: int, schema: Schema) -> np.ndarray:
    """Numbers, or indices into the schema's classes."""
    if schema.classes is None:
        return targets.read_targets(y, n_rows, schema.targets)
    return targets.index_classes(y, n_rows, schema.classes)


def read_scored_rows(model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig) -> Problem:
    """For rows that only judge the model, so that their classes are not weighted."""
    model, config = replace(model, schema=model.input_schema), replace(config, class_weight=None)
    given = given.opened()
    if metric.reads_features:
        model = replace(model, schema=_with_ignored_columns(model.schema, given.X))
    try:
        rows = read_problem_for(model, given, metric, config)
    except MissingMetricData as error:
        raise ValueError(
            f"{error} A search or a cross-validation passes metric_data on to score only after "
            "sklearn.set_config(enable_metadata_routing=True); metric_columns needs no routing."
        ) from None
    except ValueError:
        if not metric.y_is_amount or model.schema.actions is None:
            raise
        # An experiment's own arms are the model's classes. No row may have an arm that was added by hand.
        of_arms = replace(model, schema=model.schema.with_answers(None))
        rows = read_problem_for(of_arms, given, metric, config)
    return with_models_answers(rows, model)


def _with_ignored_columns(schema: Schema, X: Any) -> Schema:
    """A model drops the categories of the columns that no split uses. These rows' own take their place."""
    found = new_categories(X, schema)
    columns = (
        found.get(j, column) if column.is_ignored else column for j, column in enumerate(schema.columns)
    )
    return replace(schema, columns=tuple(columns))


def with_models_answers(rows: Problem, model: Model) -> Problem:
    """The model's decisions must index the metric's answers, if the metric says what those are worth."""
    trained, priced = model.schema.answers, rows.schema.answers
    as_models = replace(rows, schema=replace(rows.schema, actions=model.schema.actions))
    if trained is None or priced is None or not (rows.metric.has_prediction or rows.metric.has_score):
        return as_models
    # The last answers may be ones that were set by hand, and that no node gives any more.
    n_used = len(trained) if model.is_forest else max(model.trees[0].decision.max() + 1, len(priced))
    if (used := trained[:n_used].tolist()) != priced[: len(used)].tolist():
        error = UnpricedAnswers(
            f"The model answers {trained.tolist()[:20]}, but {rows.metric.name} judges the answers "
            f"{priced.tolist()[:20]}, so it has no total. Give it a metric, and metric_data, for all of the "
            "model's answers."
        )
        error.rows = as_models
        raise error
    return rows


def read_known_costs(X: Any, metric_data: Any, schema: Schema, metric_columns: Any) -> Any:
    """The `metric_data` of `predict`, which may be a whole table with `metric_columns` among its columns."""
    columns = MetricColumns.of(metric_columns)
    if columns and len(getattr(metric_data, "shape", ())) == 2:
        try:
            return columns.read(open_table(metric_data), schema)
        except MissingMetricColumns:
            if metric_data is X:  # or a metric that reads by position would take the features for costs
                raise
    return metric_data
