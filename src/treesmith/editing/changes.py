"""Edits by node number that need no data. Each returns a new model."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.actions import read_actions
from treesmith.data.schema import Schema
from treesmith.editing.answers import answer_index, regression_values, with_actions_added, with_fixed_answers
from treesmith.editing.from_nodes import at_node, is_open, numbered, read_nodes
from treesmith.editing.nodes import UNWRITTEN, CategorySplit, Node, Split
from treesmith.editing.schemas import NO_TABLE, with_written_categories, with_written_columns
from treesmith.fitting.record import budget_of
from treesmith.tree.builder import graft
from treesmith.tree.edit import below, with_every_answer, without_statistics
from treesmith.tree.model import Model
from treesmith.tree.prune import keep_splits
from treesmith.tree.shape import index_of
from treesmith.tree.splits import split_at

OpenSplits = dict[int, Node]


def written_model(root: Node, schema: Schema) -> tuple[Model, OpenSplits]:
    """The model of some node objects, and the splits in it whose cut is left to the data."""
    draft = read_nodes(root, schema)
    return Model(schema, (draft.tree,)), draft.open_splits


def collapsed(model: Model, numbers: list[int]) -> Model:
    tree = model.trees[0]
    keep = np.ones(tree.n_nodes, bool)
    keep[[index_of(tree, number) for number in numbers]] = False
    return replace(model, trees=(with_every_answer(keep_splits(tree, keep)),))


def with_answer(model: Model, number: int, answer: Any) -> Model:
    """Fix a leaf's answer or, with None, leave it to the data again."""
    tree, schema = model.trees[0], model.schema
    leaf = index_of(tree, number)
    with at_node(int(number)):
        if tree.left[leaf] >= 0:
            raise ValueError("It is a split, and only a leaf has an answer; collapse it first.")
        if answer is None:
            tree = replace(tree, is_fixed=tree.is_fixed & (np.arange(tree.n_nodes) != leaf))
        else:
            wanted = regression_values(answer) if schema.classes is None else _known_answer(schema, answer)
            is_measured = (tree.n_rows > 0) & ~tree.is_fixed
            metric_answers = _has_metric_scores(tree.scores[is_measured], tree.shares[is_measured])
            tree = with_fixed_answers(tree, schema, np.array([leaf]), np.array([wanted]), metric_answers)
    return replace(model, trees=(tree,))


def with_new_action(model: Model, action: Any) -> Model:
    if model.schema.classes is None:
        raise ValueError("A regression tree answers with numbers, so it cannot have a new action.")
    widened = with_actions_added(model, read_actions([action], "The answer"))
    if widened is not model and budget_of(model):
        raise ValueError(f"A model with a budget takes no new action; give its metric the action {action!r}.")
    return widened


def _known_answer(schema: Schema, answer: Any) -> int:
    try:
        return answer_index(schema, answer)
    except ValueError as error:
        raise ValueError(f"{error} If it is a further action, pass new_action=True.") from None


def _has_metric_scores(scores: np.ndarray, shares: np.ndarray) -> bool:
    """Actions that were added by hand come last, and leave the other scores as they were."""
    return not np.array_equal(scores[:, : shares.shape[1]], shares)


def with_split(model: Model, number: int, split: Node) -> tuple[Model, OpenSplits]:
    """Put a split at this node. Below a side that it does not write, what was there stays."""
    tree, schema = model.trees[0], model.schema
    index, number = index_of(tree, number), int(number)
    nodes = numbered(split, number)
    if split.is_leaf:
        raise ValueError(f"To make a leaf of node {number}, use collapse and set_answer.")
    if model.settings.get(NO_TABLE):
        schema = replace(schema, columns=with_written_columns(schema.columns, nodes))
    else:
        schema = replace(schema, columns=with_written_categories(schema, nodes))
    split = _with_missing_side(split, model, index)
    parts = {number: split}
    keeps_children = tree.left[index] >= 0
    if keeps_children:
        parts = {number: replace(split, left=UNWRITTEN, right=UNWRITTEN)}  # type: ignore[call-arg]
        parts |= {2 * number + k: child for k, child in enumerate(split.children) if child is not UNWRITTEN}
    open_splits: OpenSplits = {}
    for place, node in parts.items():
        draft = read_nodes(node, schema, place, tree.scores.shape[1])
        tree = graft(tree, {index_of(tree, place): draft.tree}, keeps_children and place == number)
        open_splits |= draft.open_splits
    was, index = index, index_of(tree, number)
    only_the_split_changes = keeps_children and len(parts) == 1 and not open_splits
    if only_the_split_changes and split_at(model.trees[0], was) == split_at(tree, index):
        return model, {}
    stale = below(tree, index)
    tree = with_every_answer(without_statistics(tree, stale))
    if tree.n_rows[index] > 0:
        # The best probabilities that still hold below are this node's. The scores keep the predictions.
        stale[[index_of(tree, place) for place, node in nodes if node.is_leaf and node.probabilities]] = False
        shares = np.where(stale[:, np.newaxis], tree.shares[index], tree.shares)
        tree = replace(tree, shares=shares, has_own_scores=True)
    return replace(model, schema=schema, trees=(tree,)), open_splits


def _with_missing_side(split: Node, model: Model, index: int) -> Node:
    """A new cut of the same column leaves missing values on their side, unless it names one."""
    if not isinstance(split, Split | CategorySplit) or is_open(split) or split.missing is not None:
        return split
    if isinstance(split, Split) and split.threshold == math.inf:
        return split
    tree, schema = model.trees[0], model.schema
    feature = tree.feature.item(index)
    could_name_it = feature >= 0 and split.feature in (
        schema.feature_positions[feature],
        schema.columns[feature].name,
    )
    if could_name_it and schema.position(split.feature) == feature:  # another column's name may be this index
        return replace(split, missing="left" if tree.missing_left[index] else "right")
    return split
