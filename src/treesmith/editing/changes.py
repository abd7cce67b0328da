"""Edits by node number that need no data. Each returns a new model."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.editing.answers import fixed_leaves, scores_of, with_answers, with_fixed_leaves
from treesmith.editing.from_nodes import at_node, is_open, numbered, read_nodes
from treesmith.editing.nodes import UNWRITTEN, CategorySplit, Node, Split
from treesmith.editing.schemas import NO_TABLE, with_written_categories, with_written_columns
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
    return with_fixed_leaves(Model(schema, (draft.tree,)), draft.fixed_leaves), draft.open_splits


def collapsed(model: Model, numbers: list[int]) -> Model:
    tree = model.trees[0]
    keep = np.ones(tree.n_nodes, bool)
    keep[[index_of(tree, number) for number in numbers]] = False
    model = replace(model, trees=(with_every_answer(keep_splits(tree, keep)),))
    return with_fixed_leaves(model, fixed_leaves(model))


def with_answer(model: Model, number: int, answer: Any) -> Model:
    """Fix a leaf's answer or, with None, leave it to the data again."""
    tree, fixed = model.trees[0], fixed_leaves(model)
    leaf = index_of(tree, number)
    with at_node(int(number)):
        if tree.left[leaf] >= 0:
            raise ValueError("It is a split, and only a leaf has an answer; collapse it first.")
        if answer is None:
            return with_fixed_leaves(model, fixed.keys() - {number})
        measured = np.setdiff1d(np.flatnonzero(tree.n_rows > 0), list(fixed.values()))
        metric_answers = (tree.scores[measured] != tree.shares[measured]).any()
        tree = with_answers(tree, model.schema, {leaf: scores_of(model.schema, answer)}, bool(metric_answers))
    return with_fixed_leaves(replace(model, trees=(tree,)), {*fixed, number})


def with_split(model: Model, number: int, split: Node) -> tuple[Model, OpenSplits]:
    """Put a split at this node. Below a side that it does not write, what was there stays."""
    tree, schema, fixed = model.trees[0], model.schema, set(fixed_leaves(model))
    index, number = index_of(tree, number), int(number)
    nodes = numbered(split, number)
    if split.is_leaf:
        raise ValueError(f"To make a leaf of node {number}, use collapse and set_answer.")
    with_written = with_written_columns if model.settings.get(NO_TABLE) else with_written_categories
    schema = replace(schema, columns=with_written(schema.columns, nodes))
    split = _with_missing_side(split, model, index)
    parts = [(number, split, False)]
    if tree.left[index] >= 0:
        sides = [
            (2 * number + side, it, False) for side, it in enumerate(split.children) if it is not UNWRITTEN
        ]
        parts = [(number, replace(split, left=UNWRITTEN, right=UNWRITTEN), True), *sides]  # type: ignore[call-arg]
    open_splits: OpenSplits = {}
    for place, node, keep_children in parts:
        draft = read_nodes(node, schema, place, tree.scores.shape[1])
        tree = graft(tree, {index_of(tree, place): draft.tree}, keep_children)
        open_splits |= draft.open_splits
        if not keep_children:
            fixed = {it for it in fixed if not _is_within(it, place)} | set(draft.fixed_leaves)
    was, index = index, index_of(tree, number)
    keeps_children = parts[-1][2]
    if keeps_children and not open_splits and split_at(model.trees[0], was) == split_at(tree, index):
        return model, {}
    stale = below(tree, index)
    tree = with_every_answer(without_statistics(tree, stale))
    if tree.n_rows[index] > 0:  # the finest shares that are still true of the rows below are this node's
        stale[[index_of(tree, place) for place, it in nodes if it.is_leaf and it.probabilities]] = False
        tree = replace(tree, shares=np.where(stale[:, None], tree.shares[index], tree.shares))
    return with_fixed_leaves(replace(model, schema=schema, trees=(tree,)), fixed), open_splits


def _with_missing_side(split: Node, model: Model, index: int) -> Node:
    """A new cut of the same column leaves missing values on their side, unless it names one."""
    if not isinstance(split, Split | CategorySplit) or is_open(split) or split.missing is not None:
        return split
    if isinstance(split, Split) and split.threshold == math.inf:
        return split
    tree, schema = model.trees[0], model.schema
    feature = tree.feature.item(index)
    could_name_it = feature >= 0 and split.feature in (feature, schema.columns[feature].name)
    if could_name_it and schema.position(split.feature) == feature:  # another column's name may be this index
        return replace(split, missing="left" if tree.missing_left[index] else "right")
    return split


def _is_within(number: int, top: int) -> bool:
    return number >> max(number.bit_length() - top.bit_length(), 0) == top
