"""What a tree that was written by hand learns from the first rows that it meets: columns and classes."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.data.table import open_table
from treesmith.data.targets import read_classes, target_names
from treesmith.editing.changes import written_model
from treesmith.editing.schemas import NO_TABLE
from treesmith.editing.to_nodes import node_of
from treesmith.fitting.arguments import Arguments, learn_features, read_problem, target_name
from treesmith.fitting.config import FitConfig
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.tree.model import Model


def with_schema_of_rows(model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig) -> Model:
    """A model that knows its table and its target already comes back as it is."""
    y = given.y if metric.reads_classes(given.y) else None
    if y is not None:
        model = _with_classes(model, y).with_targets(target_names(y))
    if model.settings.get(NO_TABLE):
        model = _with_table(_with_written_actions(model, given, metric, config), given.X, y, config)
    return model


def _with_classes(model: Model, y: Any) -> Model:
    """In a tree that was written with actions alone, those stand in for the classes until it meets a y."""
    schema = model.schema
    if schema.actions is None or schema.classes is None or schema.actions.tolist() != schema.classes.tolist():
        return model
    return _with_even_shares(
        model, replace(schema, classes=read_classes(y, len(y))[0], target=target_name(y))
    )


def _with_even_shares(model: Model, schema: Schema) -> Model:
    """The model with a schema of other classes, whose probabilities are yet to be learned."""
    assert schema.classes is not None
    tree, n_classes = model.trees[0], len(schema.classes)
    tree = replace(tree, shares=np.full((tree.n_nodes, n_classes), 1 / n_classes), has_own_scores=True)
    return replace(model, schema=schema, trees=(tree,))


def _with_written_actions(model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig) -> Model:
    """Answers written without a table pass for classes, until they turn out to be the metric's actions."""
    schema, tree = model.schema, model.trees[0]
    if schema.classes is None or schema.actions is not None:
        return model
    written = schema.classes[np.unique(tree.decision[tree.left < 0])].tolist()
    has_y = given.y is not None and metric.reads_classes(given.y)
    found = read_classes(given.y, len(given.y))[0].tolist() if has_y else []
    strays = [answer for answer in written if answer not in found]
    if not strays:
        return model
    may_be_classes = set(found) < set(schema.classes.tolist())  # of which y lacks some
    if metric.is_payoff or metric.has_prediction:
        with suppress(ValueError) if may_be_classes else nullcontext():
            own = read_problem(given, metric, config, True).schema
            if own.answers is not None and set(written) <= set(own.answers.tolist()):
                return _with_even_shares(model, replace(schema, classes=own.classes, actions=schema.classes))
    if not may_be_classes:
        raise ValueError(
            f"The tree answers {strays[0]!r}, which is not one of the classes, {found[:20]}, nor an action "
            f"of {metric.name}. Mend the spelling or, if it is an action, pass actions=[...] to build_tree."
        )
    return model


def _with_table(model: Model, X: Any, y: Any, config: FitConfig) -> Model:
    """A tree that was written without a table takes its columns and classes from the first that it meets."""
    schema, classes = model.schema, model.schema.classes
    if open_table(X).names is not None or not model.schema.has_names:
        schema = learn_features(X, config)[1]
    if classes is not None and y is not None:
        found = read_classes(y, len(y))[0]
        classes = classes if set(found.tolist()) < set(classes.tolist()) else found
    schema = replace(
        model.schema, columns=schema.columns, metric_columns=schema.metric_columns, classes=classes
    )
    settings = {key: value for key, value in model.settings.items() if key != NO_TABLE}
    return replace(written_model(node_of(model, 1), schema)[0], settings=settings)
