"""Replace subtrees by others that start from a different split.

Greedy subtrees suit the cut above them so well that moving that cut alone seldom pays. A split that is good
just below a node is a likely rival for the node itself, so it is tried there, with new subtrees under it.
"""

import numpy as np

from treesmith.search.refine.alternating import Sweep
from treesmith.tree.builder import swap_subtrees
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import Tree

ROUNDING = 1e-12


class Rotation(Sweep):
    """Tries all the nodes of one level at once, for the price of growing one tree."""

    def rotate(self, old: Tree, level: int, side: int) -> Tree:
        """Lift the split of each node's child on this side, and keep the subtrees that gain by it."""
        self.level, self.side = level, side
        self._descend_from(old, Predictor([old]))
        self.by_metric.expand(0.0)
        new = self._harvest()
        places = rivals = np.zeros(1, np.intp)
        for _ in range(level):
            both = (old.left[places] >= 0) & (new.left[rivals] >= 0)
            places, rivals = (
                np.add.outer(it.left[at[both]], [0, 1]).ravel() for it, at in ((old, places), (new, rivals))
            )
        is_better = sum_up(new.left, new.gain)[rivals] > sum_up(old.left, old.gain)[places] * (1 + ROUNDING)
        return swap_subtrees(old, places[is_better], new, rivals[is_better])

    def _decide(self, node: int, source: int) -> tuple[int, int] | None:
        depth = self.growth.nodes[node]["depth"]
        if depth > self.level:
            self.by_metric.search(node)  # which leaves it ready for ordinary growth
            return None
        if depth == self.level and self.old.left[source] >= 0:
            source = int(self.old.left[source]) + self.side
        if self.old.left[source] < 0 or not self._route(node, source, False)[0]:
            return None
        return self._keep(node, source)
