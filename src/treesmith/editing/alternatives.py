"""The best split of each column at a node, beside the one that the tree has."""

from typing import NamedTuple

import numpy as np

from treesmith.data.schema import Schema
from treesmith.editing.cuts import Stump
from treesmith.editing.to_nodes import split_of
from treesmith.tree.wording import Wording

ALTERNATIVE_COLUMNS = ("feature", "condition", "delta", "rows_left", "rows_right", "is_current", "split")
MAX_LISTED_CATEGORIES = 12


class Alternative(NamedTuple):
    """A split that a node has, or could have."""

    schema: Schema
    stump: Stump
    is_current: bool = False

    @property
    def row(self) -> tuple:
        """Its entries under ALTERNATIVE_COLUMNS."""
        wording, rule, tree = Wording(self.schema, MAX_LISTED_CATEGORIES), self.stump.rule, self.stump.tree
        return (
            wording.name(rule.subject),
            wording.side(*rule.conditions(self.schema), mark_missing=self.stump.has_missing),
            tree.delta[0],
            *np.nan_to_num(tree.n_rows[1:]).astype(int),
            self.is_current,
            split_of(self.schema, tree, 0),
        )


def ranked(schema: Schema, best: list[Stump], current: Stump | None) -> list[Alternative]:
    """In the order in which the search would prefer them. The current split stands for its equal."""
    stumps = list(best)
    if current is not None:
        for place, stump in enumerate(stumps):
            differs = stump.goes_right ^ current.goes_right
            if stump.tree.feature[0] == current.tree.feature[0] and (differs.all() or not differs.any()):
                current = current._replace(shrinkage=stumps.pop(place).shrinkage)
                break
        stumps.insert(0, current)
    return [Alternative(schema, stump, stump is current) for stump in sorted(stumps, key=_rank)]


def _rank(stump: Stump) -> float:
    """Shrinkage lowers a gain, but does not excuse a loss. A delta that is NaN comes last."""
    delta = stump.tree.delta[0]
    return np.inf if np.isnan(delta) else -min(delta * stump.shrinkage, delta)
