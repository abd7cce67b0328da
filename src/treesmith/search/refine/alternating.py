"""Two ways to improve a tree by growing it again from the root: alternating optimisation, and raising."""

import math
from typing import NamedTuple

import numpy as np

from treesmith.search.finalize import finalize_tree
from treesmith.search.greedy import Grower, Scheduler
from treesmith.search.refine.payoffs import Payoffs
from treesmith.search.refine.preferences import (
    descend,
    descend_sparse,
    fill_preferences,
    find_sides,
    sum_right,
)
from treesmith.splitting.criterion import Criterion
from treesmith.splitting.records import EPSILON
from treesmith.splitting.settings import TreeJob
from treesmith.splitting.splitter import Splitter
from treesmith.splitting.statistics.packing import slot_values
from treesmith.tree.builder import swap_subtrees
from treesmith.tree.flat_rows import flat_rows
from treesmith.tree.predict import Predictor
from treesmith.tree.predict_sparse import new_walk_memory
from treesmith.tree.shape import sum_up
from treesmith.tree.splits import split_at
from treesmith.tree.tree import AXIS, Tree

MIN_RELATIVE_RISE = 1e-12  # a smaller improvement may be rounding
MAX_SEARCHED_STEPS = 4  # further down, sparse rows walk together sooner than each searches its own values
NO_SOURCE = -1


class _Step(NamedTuple):
    """How to split a new node, and the sources of its children."""

    left_source: int
    right_source: int
    kept: int | None = None  # the old node whose split to apply; None for the split that was just found


class _Regrowth:
    """Grows one new tree from an old one. Each new node has a *source*: the old node that it stands for."""

    def __init__(self, grower: Grower, job: TreeJob) -> None:
        self.compiled = grower.compiled
        self.job = job.with_settings(min_gain=0.0, requires_gain=True)
        self.splitter = Splitter(grower.criterion, self.job)
        self.X = flat_rows(grower.table.X)
        # For each row of a node: its side of the old split, and its leaf in the left and the right subtree.
        self.places = np.empty((3, self.splitter.size(0)), np.uint32)

    def _regrow(self, old: Tree, predictor: Predictor) -> None:
        self.old = old
        self.routes = predictor.routes
        splitter, waiting = self.splitter, [(0, 0)]
        while waiting:
            node, source = waiting.pop()
            self.job.threads.check()
            if (step := self._decide(node, source)) is None:
                continue
            if step.kept is None:
                left = splitter.apply(node)
            else:
                left = splitter.apply(node, split_at(old, step.kept), self.places[0, : splitter.size(node)])
            # Monotone bounds are not passed down, as the whole tree is judged after it has been clipped.
            splitter.nodes["low"][left : left + 2], splitter.nodes["high"][left : left + 2] = -np.inf, np.inf
            waiting += [(left + 1, step.right_source), (left, step.left_source)]

    def _decide(self, node: int, source: int) -> _Step | None:
        """How to split a node; None for a leaf."""
        raise NotImplementedError

    def _try_old_split(self, node: int, source: int) -> bool:
        """Send the node's rows through the source's split, and return whether the limits allow it."""
        rows, state = self.splitter.rows(node), self.splitter.state
        sides = self.places[0, : len(rows)]
        n_right, weight_right, weight = find_sides(self.routes, self.X, rows, state.weights, source, sides)
        has_rows = min(n_right, len(rows) - n_right) >= state.limits.min_leaf_rows
        return has_rows and min(weight_right, weight - weight_right) >= state.limits.min_leaf_weight

    def _keep(self, source: int) -> _Step:
        left = int(self.old.left[source])
        return _Step(left, left + 1, source)


class AlternatingPass(_Regrowth):
    """Keeps each split unless there is a better one for the two subtrees that hang below it.

    A row's *preference* is what it would earn in the right subtree over the left one. Summed preferences are
    a criterion like any other, so a second splitter on the same tree finds the best cut for them.
    """

    def improve(
        self, old: Tree, predictor: Predictor, payoffs: Payoffs, preference: Criterion, may_add_splits: bool
    ) -> Tree:
        """If it `may_add_splits`, the true metric judges those, and also the splits just above the leaves."""
        unordered = self.job.with_settings(monotone=np.zeros_like(self.job.settings.monotone))
        self.by_preference = Splitter(preference, unordered, same_tree_as=self.splitter)
        program = self.by_preference.state.program
        self.preferences = slot_values(program.values, program.layout.n_parts)  # the column after the ones
        self.payoffs = payoffs
        self.walk_memory = new_walk_memory(self.splitter.table.X.shape[1])
        self.may_add_splits = may_add_splits
        self.heights, self.is_uniform = _heights_and_uniformity(old, payoffs.gradients)
        self.spare_leaves = self.job.settings.max_leaves - old.n_leaves
        self._regrow(old, predictor)
        return finalize_tree(self.splitter, self.compiled)

    def _decide(self, node: int, source: int) -> _Step | None:
        if self.splitter.size(node) < self.splitter.state.limits.min_rows_to_split:
            return None
        height = 0 if source == NO_SOURCE else self.heights[source]
        if height > (1 if self.may_add_splits else 0):
            return self._choose_by_preference(node, source)
        if self.may_add_splits and (height or self.spare_leaves > 0) and self.splitter.find_best(node):
            if not height:
                self.spare_leaves -= 1
            return _Step(NO_SOURCE, NO_SOURCE)
        return self._keep(source) if height and self._try_old_split(node, source) else None

    def _choose_by_preference(self, node: int, source: int) -> _Step | None:
        """Each choice is valued by what the rows earn beyond what they all would in the left subtree."""
        splitter, left = self.splitter, int(self.old.left[source])
        is_allowed = self._try_old_split(node, source)
        now, total, size = (0.0, 0.0, 0.0) if self.is_uniform[source] else self._sum_preferences(node, source)
        to_beat = now + (EPSILON if splitter.is_wide else MIN_RELATIVE_RISE) * size if is_allowed else -np.inf
        unsplit, record = max(total, 0), splitter.nodes[node]
        is_found = size != 0 and self.by_preference.find_best(node)
        if is_found and record["gain"] * record["shrinkage"] + unsplit > to_beat and self._is_in_order(node):
            rows, goes_right = splitter.rows(node), splitter.goes_right(node)
            is_swapped = 2 * sum_right(rows, goes_right, self.preferences, splitter.state.weights) < total
            return _Step(left + 1, left) if is_swapped else _Step(left, left + 1)
        if unsplit > to_beat:  # one subtree does better alone
            return self._decide(node, left + 1 if total > 0 else left)
        return self._keep(source)

    def _sum_preferences(self, node: int, source: int) -> tuple[float, float, float]:
        """Fill in the preferences; return their sum right of the old split, in all, and in magnitude."""
        rows, weights = self.splitter.rows(node), self.splitter.state.weights
        for side in range(2):
            child, leaves = self.old.left[source] + side, self.places[1 + side]
            if self.splitter.table.is_sparse and self.heights[child] > MAX_SEARCHED_STEPS:
                descend_sparse(self.routes, self.X, rows, child, self.walk_memory, leaves)
            else:
                descend(self.routes, self.X, rows, child, self.heights[child], leaves)
        on_right, total, size = fill_preferences(self.payoffs, rows, weights, self.places, self.preferences)
        if self.splitter.is_wide:  # a running sum would round each row that comes after a huge one
            weighted = self.preferences[rows] * (weights[rows] if len(weights) else 1.0)
            on_right, total = math.fsum(weighted[self.places[0, : len(rows)] == 1]), math.fsum(weighted)
        return on_right, total, size

    def _is_in_order(self, node: int) -> bool:
        """A cut across which y runs against a monotone column's direction would be clipped away."""
        splitter, record = self.splitter, self.splitter.nodes[node]
        if record["kind"] != AXIS or not (direction := self.job.settings.monotone[record["feature"]]):
            return True
        rows, goes_right, weights = splitter.rows(node), splitter.goes_right(node), self.job.weights
        left, right = (
            np.average(splitter.table.y[side], weights=None if weights is None else weights[side])
            for side in (rows[goes_right == 0], rows[goes_right == 1])
        )
        return direction * (right - left) >= 0


class SubtreeRaising(_Regrowth):
    """Tries a child's split in its parent's place, with new subtrees, at all the nodes of one level at once.

    Greedy subtrees suit the cut above them so well that moving that cut alone seldom pays. A split that is
    good just below a node is a likely rival for the node itself.
    """

    def improve(self, old: Tree, level: int, side: int) -> Tree:
        """Raise the split of each node's child on this side, and keep the subtrees that gain by it."""
        self.level = level
        self.side = side
        self._regrow(old, Predictor([old]))
        Scheduler(self.splitter).expand()
        new = finalize_tree(self.splitter, self.compiled)
        places = rivals = np.zeros(1, np.intp)
        for _ in range(level):
            both = (old.left[places] >= 0) & (new.left[rivals] >= 0)
            places = np.add.outer(old.left[places[both]], [0, 1]).ravel()
            rivals = np.add.outer(new.left[rivals[both]], [0, 1]).ravel()
        to_beat = sum_up(old.left, old.gain)[places] * (1 + MIN_RELATIVE_RISE)
        is_better = sum_up(new.left, new.gain)[rivals] > to_beat
        return swap_subtrees(old, places[is_better], new, rivals[is_better])

    def _decide(self, node: int, source: int) -> _Step | None:
        depth = self.splitter.nodes[node]["depth"]
        if depth > self.level:
            self.splitter.find_best(node)  # which leaves it ready for greedy growth
            return None
        if depth == self.level and self.old.left[source] >= 0:
            source = int(self.old.left[source]) + self.side
        has_split = self.old.left[source] >= 0 and self._try_old_split(node, source)
        return self._keep(source) if has_split else None


def _heights_and_uniformity(tree: Tree, gradients: np.ndarray) -> tuple[list[int], list[bool]]:
    """For each node, the depth of its subtree, and whether a row earns the same in all the leaves there."""
    payoffs = [row.tobytes() for row in gradients]
    heights, is_uniform = [0] * tree.n_nodes, [True] * tree.n_nodes
    for node, left in reversed(list(enumerate(tree.left.tolist()))):
        if left >= 0:
            heights[node] = 1 + max(heights[left : left + 2])
            is_uniform[node] = all(is_uniform[left : left + 2]) and payoffs[left] == payoffs[left + 1]
            payoffs[node] = payoffs[left]
    return heights, is_uniform
