"""Put rows into a tree whose structure is given."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.encode import learn_columns, new_categories
from treesmith.data.schema import Schema
from treesmith.data.table import open_table
from treesmith.data.targets import read_classes
from treesmith.editing.answers import fixed_leaves, with_answers
from treesmith.editing.changes import OpenSplits, written_model
from treesmith.editing.cuts import Cuts
from treesmith.editing.from_nodes import at_node
from treesmith.editing.schemas import NO_TABLE, with_new_categories
from treesmith.editing.to_nodes import node_of
from treesmith.fitting.arguments import read_rows
from treesmith.fitting.calibration import with_decisions
from treesmith.fitting.config import check_parameters, growth_settings
from treesmith.fitting.honesty import halves, is_honest
from treesmith.fitting.metric_record import lacks_metric, was_grown_on, without_metric_record
from treesmith.fitting.problem import Training
from treesmith.metrics.flags import FlagMetric
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.tree.builder import graft
from treesmith.tree.edit import with_every_answer
from treesmith.tree.model import Model
from treesmith.tree.monotone import clipped_with_metric, is_monotone, split_directions
from treesmith.tree.shape import index_of
from treesmith.tree.tree import CATEGORY, OBLIQUE, Tree
from treesmith.tree.wording import node_number_text


class Evidence:
    """Rows, and the estimator whose metric and limits judge them."""

    def __init__(self, estimator: Any, training: Training) -> None:
        self.estimator, self.training = estimator, training.present()
        self.settings = growth_settings(estimator, training.schema, len(self.training.X))
        self.choosing: Any = self.training.weights
        self.answering: Any = self.training.weights

    def be_honest(self) -> None:
        """Before splits are chosen: if the metric is honest, keep half of the rows for the answers."""
        if is_honest(self.training.metric):
            seed = self.estimator._draw_seeds(1)[0]  # the halves of `fit`, given its rows and random_state
            self.choosing, self.answering = halves(self.training.weights, len(self.training.X), seed)

    def settle(self, model: Model, open_splits: OpenSplits) -> None:
        """Make the estimator this model, with its open splits learned and with the figures of the rows."""
        tree, training = model.trees[0], self.training
        if open_splits:
            self.be_honest()
        for number, split in open_splits.items():
            index = index_of(tree, number)
            with at_node(number):
                stump = self.cuts_at(tree, index).learn(split, tree, index)
            tree = graft(tree, {index: stump}, keep_children=True)
        model = replace(model, trees=(tree,))
        answers = {leaf: tree.scores[leaf] for leaf in fixed_leaves(model).values()}
        if model.schema.classes is not None:
            answers = {leaf: np.arange(len(it)) == it.argmax() for leaf, it in answers.items()}
        if isinstance(training.metric, FlagMetric):
            flags = {leaf: bool(it[training.metric.positive_]) for leaf, it in answers.items()}
            measured, compiled = with_decisions(tree, training, self.settings.monotone, flags)
        else:
            compiled = training.compile()
            measured = with_every_answer(refit(tree, training.X, compiled, self.answering), tree)
            measured = clipped_with_metric(measured, self.settings.monotone)
        measured = with_answers(
            measured, model.schema, answers, hasattr(training.metric, "compute_prediction")
        )
        warn_unless_monotone(measured, self.settings.monotone)
        self.estimator._keep([measured], training, compiled)
        kept = self.estimator.model_
        self.estimator.model_ = replace(kept, settings=without_metric_record(model).settings | kept.settings)

    def cuts_at(self, tree: Tree, index: int) -> Cuts:
        rows, starts, stops = rows_by_node(tree, self.training.X, self.choosing)
        if starts[index] == stops[index]:
            raise ValueError("No row reaches it, so no split can be chosen there.")
        own = self.training.take(np.sort(rows[starts[index] : stops[index]]))
        share = self.settings.min_leaf_share * total_weight(self.training) / total_weight(own)
        return Cuts(own, replace(self.settings, min_leaf_share=share))


def warn_unless_monotone(tree: Tree, directions: np.ndarray) -> None:
    """What the user fixed stays, and clipping cannot order the sides of every split that they may write."""
    is_unordered = np.repeat(tree.kind == OBLIQUE, np.diff(tree.term_start))
    is_set = (tree.kind == CATEGORY) & (split_directions(tree, directions) == 0)
    unordered = np.concatenate([tree.terms[is_unordered], tree.feature[is_set]])
    if tree.shares.shape[1] == 2:  # only the class can be set by hand, and the scores carry rounding
        tree = replace(tree, scores=np.eye(2)[tree.scores.argmax(axis=1)])
    if directions[unordered].any():
        cause = "one of its columns is in an oblique split, or in a category split that is not a cut"
    elif not is_monotone(tree, directions):
        cause = "an answer that was set by hand is out of order"
    else:
        return
    warnings.warn(f"The edited tree may not follow monotonic_cst: {cause}.", stacklevel=4)


def total_weight(training: Training) -> float:
    return len(training.X) if training.weights is None else float(training.weights.sum())


def require_no_open_splits(open_splits: OpenSplits) -> None:
    if open_splits:
        raise ValueError(
            f"Node {node_number_text(next(iter(open_splits)))} does not say where to cut; give a threshold "
            "or categories, or pass X and y to have them learned."
        )


def read_evidence(
    estimator: Any, model: Model, X: Any, y: Any, metric_data: Any, sample_weight: Any
) -> tuple[Model, Evidence]:
    """Read the arguments of `fit` for a model, which learns any categories that are new to it."""
    check_parameters(estimator)
    if lacks_metric(model, estimator.metric):
        raise ValueError(
            f"This tree was grown on the metric {model.metric_name}, whose code no file holds. Say which "
            f"metric to use: model.set_params(metric={model.metric_name})."
        )
    if model.settings.get(NO_TABLE):
        model = _with_table(model, X, y, estimator.categorical_features)
    tree, schema = with_new_categories(model.trees[0], model.schema, new_categories(X, model.schema))
    weight = getattr(estimator, "class_weight", None)
    model = replace(model, schema=schema, trees=(tree,))
    training = read_rows(model, estimator.metric, X, y, metric_data, sample_weight, weight)
    evidence = Evidence(estimator, training)
    if isinstance(training.metric, FlagMetric) and was_grown_on(model, training.metric):
        # New splits are judged at the multiplier of the tree so far.
        with_decisions(tree, evidence.training, evidence.settings.monotone)
    return model, evidence


def _with_table(model: Model, X: Any, y: Any, categorical_features: Any) -> Model:
    """A tree that was written without a table takes its columns and classes from the first that it meets."""
    columns, classes = model.schema.columns, model.schema.classes
    if open_table(X).names is not None or not model.schema.has_names:
        columns = learn_columns(X, categorical_features)[1]
    if classes is not None and y is not None:
        found = read_classes(y, len(y))[0]
        classes = classes if set(found.tolist()) < set(classes.tolist()) else found
    return written_model(node_of(model, 1), Schema(columns, classes))[0]
