"""The best split of each column at a node, beside the one that the tree has."""

from typing import Any

import numpy as np

from treesmith.editing.from_nodes import at_node, read_nodes
from treesmith.editing.session import EditSession
from treesmith.editing.to_nodes import split_of
from treesmith.search.node_statistics import refit
from treesmith.tree.model import Model
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import index_of
from treesmith.tree.splits import split_at
from treesmith.tree.tree import Tree
from treesmith.tree.wording import Wording

COLUMNS = ("feature", "condition", "delta", "rows_left", "rows_right", "is_current", "split")
MAX_LISTED_CATEGORIES = 12


def alternative_rows(model: Model, number: int, session: EditSession) -> list[tuple]:
    """A row for each split, in the order in which the grower would prefer them."""
    tree, schema = model.trees[0], model.schema
    index = index_of(tree, number)
    with at_node(int(number)):
        cuts = session.cuts_at(tree, index)
    X = cuts.problem.X
    found = [cuts.of_feature(feature) for feature in range(len(schema.columns))]
    stumps = [(stump, trust, False) for stump, trust in found if stump is not None]
    if tree.left[index] >= 0:
        written = read_nodes(split_of(schema, tree, index), schema).tree
        current = refit(written, X, cuts.compiled, cuts.problem.weights)
        twins = [
            it for it in stumps if it[0].feature[0] == current.feature[0] and _part_alike(it[0], current, X)
        ]
        stumps = [(current, twins[0][1] if twins else 1.0, True), *(it for it in stumps if it not in twins)]
    stumps.sort(key=lambda it: np.nan_to_num(-min(it[0].delta[0] * it[1], it[0].delta[0]), nan=np.inf))
    return [_row(model, stump, is_current, X) for stump, _, is_current in stumps]


def _part_alike(stump: Tree, other: Tree, X: np.ndarray) -> bool:
    leaves = Predictor([stump, other]).leaves(X)
    return not np.ptp(leaves[:, 0] ^ leaves[:, 1])


def _row(model: Model, stump: Tree, is_current: bool, X: np.ndarray) -> tuple[Any, ...]:
    wording = Wording(model.schema, MAX_LISTED_CATEGORIES)
    name = wording.name(split_at(stump, 0).subject)
    has_missing = bool(np.isnan(X[:, stump.feature[0]]).any())
    condition = wording.side(*split_at(stump, 0).conditions(model.schema), mark_missing=has_missing)
    n_left, n_right = np.nan_to_num(stump.n_rows[1:]).astype(int)
    return name, condition, stump.delta[0], n_left, n_right, is_current, split_of(model.schema, stump, 0)
