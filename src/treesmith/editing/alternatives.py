"""The best split of each column at a node, beside the one that the tree has."""

import numpy as np

from treesmith.editing.cuts import Stump
from treesmith.editing.from_nodes import at_node
from treesmith.editing.session import EditSession
from treesmith.editing.to_nodes import split_of
from treesmith.tree.model import Model
from treesmith.tree.shape import index_of
from treesmith.tree.splits import split_at
from treesmith.tree.wording import Wording

ALTERNATIVE_COLUMNS = ("feature", "condition", "delta", "rows_left", "rows_right", "is_current", "split")
MAX_LISTED_CATEGORIES = 12


def alternative_rows(model: Model, number: int, session: EditSession) -> list[tuple]:
    """A row for each split, in the order in which the search would prefer them."""
    tree, schema = model.trees[0], model.schema
    index = index_of(tree, number)
    with at_node(int(number)):
        cuts = session.with_leaf_size().cuts_at(tree, index)
    X, stumps, current = cuts.problem.X, cuts.of_each_feature(), None
    if tree.left[index] >= 0:
        split = split_at(tree, index)
        goes_right = ~split.goes_left(X)
        current = Stump(cuts.stump(split, goes_right, may_move_missing=False), goes_right)
        for place, stump in enumerate(stumps):
            differs = stump.goes_right ^ goes_right
            if stump.tree.feature[0] == tree.feature[index] and (differs.all() or not differs.any()):
                current = current._replace(shrinkage=stumps.pop(place).shrinkage)
                break
        stumps.insert(0, current)
    wording, rows = Wording(schema, MAX_LISTED_CATEGORIES), []
    for stump in sorted(stumps, key=_rank):
        split = split_at(stump.tree, 0)
        has_missing = bool(np.isnan(X[:, split.features]).any())
        words = wording.name(split.subject), wording.side(*split.conditions(schema), mark_missing=has_missing)
        sizes = np.nan_to_num(stump.tree.n_rows[1:]).astype(int)
        rows.append((*words, stump.tree.delta[0], *sizes, stump is current, split_of(schema, stump.tree, 0)))
    return rows


def _rank(stump: Stump) -> float:
    """Shrinkage lowers a gain, but does not excuse a loss. A delta that is NaN comes last."""
    delta = stump.tree.delta[0]
    return np.inf if np.isnan(delta) else -min(delta * stump.shrinkage, delta)
