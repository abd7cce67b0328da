"""Choose between axis, oblique and refined oblique trees, by how far each beats the plainer ones.

A freer search always fits the training rows better, noise included. So a tree must lead by some evidence for
each of its splits. The amounts are those below which trees did no better on new rows.
"""

from typing import NamedTuple

import numpy as np

from treesmith.data.sparse import Matrix
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Floats, Longs
from treesmith.search.refine.payoffs import FormulaGradients, Payoffs, TableGradients, node_sums, payoff
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import keep_splits
from treesmith.tree.shape import depths
from treesmith.tree.tree import Tree

OVER_GREEDY, OVER_AXIS = 0.5, 1.0  # the chi-squared that is needed for each split
TOP_MARGIN = 4.0  # what the top of a tree needs besides, as several depths are tried
MIN_TOP_ROWS = 32  # in a mean leaf of the deepest top that is tried


class Evidence(NamedTuple):
    """Compares trees by what each training row earns in them."""

    X: Matrix
    weights: np.ndarray | None
    gradients: TableGradients | FormulaGradients

    def choose(self, axis: Tree, greedy: Tree, refined: Tree) -> Tree:
        """The plainest of the trees that is not clearly beaten."""
        n_splits = refined.n_leaves - 1
        if not (self._lead(refined, axis) > OVER_AXIS * n_splits or self._leads_at_top(greedy, axis)):
            return axis
        return refined if self._lead(refined, greedy) > OVER_GREEDY * n_splits else greedy

    def _leads_at_top(self, greedy: Tree, axis: Tree) -> bool:
        """Deep trees of any kind fit their rows alike, so only their first levels can tell them apart."""
        levels = [depths(tree) for tree in (greedy, axis)]
        deepest = min(int(np.log2(greedy.n_rows[0] / MIN_TOP_ROWS)), max(map(np.max, levels)))
        for depth in range(1, deepest + 1):
            top, axis_top = keep_splits(greedy, levels[0] < depth), keep_splits(axis, levels[1] < depth)
            if self._lead(top, axis_top) > OVER_AXIS * (top.n_leaves - 1) + TOP_MARGIN:
                return True
        return False

    def _lead(self, tree: Tree, other: Tree) -> float:
        """The chi-squared of a paired test, as McNemar's is for right and wrong answers; 0 if it trails."""
        rises = self._earnings(tree) - self._earnings(other)
        if self.weights is not None:
            rises = (rises * self.weights)[self.weights > 0]
        if not rises.sum() > 0:
            return 0.0
        rises /= abs(rises).max()  # so that the squares neither overflow nor vanish
        return float(rises.sum() ** 2 / (rises**2).sum())

    def _earnings(self, tree: Tree) -> np.ndarray:
        leaves, earned = Predictor([tree]).leaves(self.X)[:, 0], np.empty(len(self.X))
        sums = node_sums(self.gradients.terms, tree, leaves, self.weights)
        _fill_earnings(Payoffs(self.gradients.terms, self.gradients.at(sums)), leaves, earned)
        return earned


@entry_point
def _fill_earnings(payoffs: Payoffs, leaves: Longs, earned: Floats) -> None:
    for row in range(len(leaves)):
        earned[row] = payoff(payoffs, row, leaves[row])
