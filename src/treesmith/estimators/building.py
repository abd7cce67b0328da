"""Make a fitted estimator of a tree that was written by hand."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.actions import read_actions
from treesmith.data.schema import Column, MetricColumn, Name, Schema, action_array
from treesmith.data.targets import read_classes, target_names
from treesmith.editing.changes import written_model
from treesmith.editing.from_nodes import numbered
from treesmith.editing.nodes import Node
from treesmith.editing.schemas import (
    NO_TABLE,
    Numbered,
    are_classes,
    implied_actions,
    with_written_columns,
    written_labels,
)
from treesmith.editing.session import EditSession, require_no_open_splits
from treesmith.estimators.positional import refusing_misplaced_weights
from treesmith.estimators.trees import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, DecisionTree
from treesmith.fitting.arguments import (
    Arguments,
    learn_features,
    read_problem,
    read_problem_for,
    target_name,
    with_regression_targets,
)
from treesmith.fitting.config import FitConfig
from treesmith.formats.validation import validate_model
from treesmith.metrics.capabilities import Task
from treesmith.metrics.resolved import resolve_metric
from treesmith.tree.model import Model
from treesmith.tree.wording import node_number_text

_ESTIMATORS = {"classification": CustomDecisionTreeClassifier, "regression": CustomDecisionTreeRegressor}


@refusing_misplaced_weights
def build_tree(
    root: Node,
    X: Any = None,
    y: Any = None,
    metric_data: Any = None,
    sample_weight: Any = None,
    *,
    task: Task | None = None,
    classes: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    feature_names: Iterable[Name] | None = None,
    **parameters: Any,
) -> DecisionTree:
    """Make a fitted tree from `Split`, `CategorySplit`, `ObliqueSplit` and `Leaf` objects.

    Parameters
    ----------
    root : node
        The top of the tree.
    X : array or DataFrame, optional
        Gives the columns, their kinds and their categories. Without it they are what the nodes name.
    y, metric_data, sample_weight : optional
        As for `fit`. With them, every node gets its counts and metric, and what you left out is learned.
    task : "classification" or "regression", optional
        By default it follows from y, or from the leaves' answers.
    classes : list, optional
        All the class labels, if y or the leaves lack some.
    actions : list, optional
        What the leaves may answer, if not the classes. With rows, a metric's own actions need no listing.
    feature_names : list, optional
        The names of an array's columns, in order.
    **parameters
        The estimator's, such as `metric` or `min_samples_leaf`.
    """
    nodes, metric = numbered(root), resolve_metric(parameters.get("metric"))
    has_payoffs = X is not None and (metric_data is not None or parameters.get("metric_columns") is not None)
    has_rows = y is not None or (has_payoffs and not metric.needs_y)
    if (X is None and has_rows) or not (has_rows or (metric_data is None and sample_weight is None)):
        raise ValueError("build_tree needs X with y, and both with metric_data or sample_weight.")
    given = Arguments(X, y, metric_data, sample_weight)
    if has_rows:
        given = given.opened()
    else:
        _require_answers(nodes)
    named = None if actions is None else action_array(read_actions(actions, "actions"))
    chooses = named is not None or metric.is_payoff or metric.actions is not None
    if classes is None and named is None and not (has_rows and chooses) and task != "regression":
        implied = implied_actions(nodes)
        named = None if implied is None else action_array(read_actions(implied, "The list of answers"))
    task = task or ("classification" if chooses else _task(nodes, y, classes, parameters.get("metric")))
    if task not in _ESTIMATORS:
        raise ValueError(f'task must be "classification" or "regression"; got {task!r}.')
    if task == "regression" and named is not None:
        raise ValueError("A regression tree answers with numbers, so it has no actions.")
    estimator = _ESTIMATORS[task](**parameters)
    config, metric = estimator._config(), estimator._metric()
    schema = replace(_features(nodes, given.X, feature_names, config), target=target_name(y), actions=named)
    if task == "classification" and has_rows and not metric.reads_classes(y):
        schema = replace(schema, classes=read_problem(given, metric, config, True).schema.classes)
    elif task == "classification":
        schema = replace(schema, classes=_classes(nodes, y, classes, named))
    else:
        schema = with_regression_targets(schema, y)
    if has_rows:
        problem = read_problem_for(Model(schema, ()), given, metric, config)
        written = written_model(root, problem.schema if named is None else schema)
        estimator._keep(EditSession.of(problem, config).complete(*written))
        _require_actions(estimator.model_.schema, None if actions is None else named)
    else:
        model, open_splits = written_model(root, schema)
        require_no_open_splits(open_splits)
        estimator.model_ = replace(model, settings=model.settings | ({NO_TABLE: True} if X is None else {}))
    validate_model(estimator.model_)
    return estimator


def _require_actions(schema: Schema, named: np.ndarray | None) -> None:
    if named is None or schema.answers is None:
        return
    if others := [answer for answer in schema.answers.tolist() if answer not in named.tolist()]:
        raise ValueError(
            f"The metric may answer {others[:20]}, which actions lacks. Write every leaf's answer, or give a "
            "metric that has these actions."
        )


def _require_answers(nodes: Numbered) -> None:
    for number, node in nodes:
        if node.is_leaf and node.answer is None and node.probabilities is None:
            raise ValueError(
                f"Node {node_number_text(number)} has no answer; write one, as in Leaf(1), or pass X and y."
            )


def _task(nodes: Numbered, y: Any, classes: Any, metric: Any) -> Task:
    if classes is not None or any(node.probabilities is not None for _, node in nodes):
        return "classification"
    labels = written_labels(nodes)
    if (
        resolve_metric(metric).task == "regression"
        or target_names(y)
        or any(
            np.ndim(label) or (isinstance(label, float) and (y is None or not label.is_integer()))
            for label in labels
        )
    ):
        return "regression"
    return "classification" if are_classes(np.asarray(labels if y is None else y)) else "regression"


def _features(nodes: Numbered, X: Any, feature_names: Any, config: FitConfig) -> Schema:
    names = (
        []
        if feature_names is None
        else [name.item() if hasattr(name, "item") else name for name in feature_names]
    )
    if X is None:
        columns = with_written_columns(tuple(map(Column, names)), nodes)
        if names and len(columns) > len(names):
            raise ValueError(f"The tree splits on {columns[-1].name!r}, which is not in feature_names.")
        return Schema(columns)
    schema = learn_features(X, config)[1]
    if not names or schema.input_names == names:
        return schema
    if schema.has_names or len(names) != len(schema.input_names):
        raise ValueError(
            f"feature_names must name the {len(schema.input_names)} columns of an X that has no names "
            "of its own."
        )
    places = zip(schema.columns, schema.feature_positions, strict=True)
    return Schema(
        tuple(replace(column, name=names[j]) for column, j in places),
        metric_columns=tuple(MetricColumn(names[j], j) for _, j in schema.metric_columns),
    )


def _classes(nodes: Numbered, y: Any, classes: Any, actions: np.ndarray | None) -> np.ndarray:
    if classes is None and y is not None:
        return read_classes(y, len(y))[0]
    labels = written_labels(nodes, with_answers=actions is None) if classes is None else list(classes)
    if actions is not None and classes is None and not labels:
        return actions  # until the tree meets a y
    if not labels:
        raise ValueError("classes is empty.")
    return read_classes(np.array(labels, object), len(labels))[0]
