"""Small trees as nested splits: read out of the kernels' plans, and turned into and out of a `Tree`."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.sparse import Matrix
from treesmith.search.node_statistics import tree_with_statistics
from treesmith.search.optimal.chains import FEW_LEVELS, ORDERED, Chains
from treesmith.search.optimal.costs import Costs
from treesmith.search.optimal.state import BEST_PLACE, LEAF, NO_CUT
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.columns.thresholds import split_between
from treesmith.splitting.settings import present_rows
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.splits import AxisCut, CategorySet, SplitRule, split_at
from treesmith.tree.tree import Tree


class Branch(NamedTuple):
    """A split and all below it. A leaf is None."""

    split: SplitRule
    left: "Branch | None"
    right: "Branch | None"


def branch_of(tree: Tree, node: int = 0) -> Branch | None:
    left = int(tree.left[node])
    return (
        None if left < 0 else Branch(split_at(tree, node), branch_of(tree, left), branch_of(tree, left + 1))
    )


def goes_left(split: SplitRule, X: Matrix, rows: np.ndarray) -> np.ndarray:
    """For some rows of X. A split on one feature reads only that column."""
    if isinstance(split, AxisCut | CategorySet):
        return replace(split, feature=0).goes_left(X[:, split.feature][rows, np.newaxis])
    return split.goes_left(X[rows])


def leaf_rows(branch: Branch | None, X: Matrix, rows: np.ndarray) -> list[np.ndarray]:
    """For each leaf, from left to right, the positions in `rows` of those that reach it."""

    def below(branch: Branch | None, places: np.ndarray) -> list[np.ndarray]:
        if branch is None:
            return [places]
        is_left = goes_left(branch.split, X, rows[places])
        return below(branch.left, places.compress(is_left)) + below(branch.right, places.compress(~is_left))

    return below(branch, np.arange(len(rows)))


def tree_of(branch: Branch | None, X: Matrix, compiled: CompiledMetric, weights: np.ndarray | None) -> Tree:
    """The tree with the statistics of the rows of positive weight."""
    rows = present_rows(len(X), weights)
    nodes, left, saw_no_missing = [(branch, 0, len(rows))], [], []
    for node, start, stop in nodes:  # the list grows as it is read
        left.append(-1 if node is None else len(nodes))
        part = rows[start:stop]
        saw_no_missing.append(node is not None and not np.isnan(X[:, node.split.features[0]][part]).any())
        if node is not None:
            is_left = goes_left(node.split, X, part)
            part[:] = np.concatenate([part.compress(is_left), part.compress(~is_left)])
            middle = start + int(np.count_nonzero(is_left))
            nodes += [(node.left, start, middle), (node.right, middle, stop)]
    structure = structure_from_splits(left, [node and node.split for node, _, _ in nodes])
    starts, stops = np.array([node[1:] for node in nodes], np.int32).T
    return tree_with_statistics(structure, compiled, rows, starts, stops, weights, np.array(saw_no_missing))


def split_of(
    table: RankedTable, feature: int, rows: np.ndarray, is_near: np.ndarray
) -> tuple[SplitRule, bool]:
    """The split that parts the marked rows from the others, and whether it sends them left."""
    column, values = table.schema.columns[feature], table.X[:, feature][rows]
    near, far = np.fmin.reduce(values.compress(is_near)), np.fmin.reduce(values.compress(~is_near))
    is_left = bool(near < far or np.isnan(far))
    return split_between(feature, column, values, is_near != is_left), is_left


def near_side(chains: Chains, chain: int, place: int, is_inside: np.ndarray) -> np.ndarray:
    """Mark the rows on the side of a cut that its chain lists, at the node of the rows that are inside.

    The kernels call that side left, though in the finished tree it may be either.
    """
    rows, groups = _groups_inside(chains, chain, is_inside)
    is_near = np.zeros(len(is_inside), bool)
    is_near[rows[:place] if chains.kinds[chain] == ORDERED else rows[place >> groups & 1 == 1]] = True
    return is_near


class PlanReader(NamedTuple):
    """Reads the plans of a search over these `rows` of the table."""

    table: RankedTable
    rows: np.ndarray
    chains: Chains
    costs: Costs

    def read(self, plan: np.ndarray, is_inside: np.ndarray | None = None) -> Branch | None:
        chain, place = plan[0].tolist()
        is_inside = np.ones(len(self.rows), bool) if is_inside is None else is_inside
        near_plan, far_plan = np.split(plan[1:], 2)
        if chain == LEAF:
            return None
        if chain == NO_CUT:
            return self.read(far_plan, is_inside)
        if place == BEST_PLACE:
            is_near, near, far = self._best_side(chain, is_inside), None, None
        else:
            is_near = near_side(self.chains, chain, place, is_inside)
            near, far = self.read(near_plan, is_near), self.read(far_plan, is_inside & ~is_near)
        feature, inside = int(self.chains.features[chain]), np.flatnonzero(is_inside)
        split, is_left = split_of(self.table, feature, self.rows[inside], is_near[inside])
        return Branch(split, near, far) if is_left else Branch(split, far, near)

    def _best_side(self, chain: int, is_inside: np.ndarray) -> np.ndarray:
        """One side of the chain's best cut into two leaves, among the cuts that `stumps.py` tries."""
        costs, kind = self.costs, self.chains.kinds[chain]
        rows, groups = _groups_inside(self.chains, chain, is_inside)
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        tallies = np.add.reduceat(self._tallies(rows), firsts, axis=1)
        total = self._tallies(np.flatnonzero(is_inside)).sum(axis=1)
        if kind == ORDERED:
            sides = tallies.cumsum(axis=1)
        else:
            sets = _every_set(len(firsts)) if kind == FEW_LEVELS else _sets_by_answer(tallies[:-2])
            sides = tallies @ sets.T
        others = total[:, np.newaxis] - sides
        n_rows, weight = np.minimum(sides[-2:], others[-2:])
        is_allowed = (n_rows >= costs.limits.leaf_rows) & (weight >= costs.leaf_weight)
        best = np.where(is_allowed, sides[:-2].max(axis=0) + others[:-2].max(axis=0), -1).argmax()
        is_near = np.zeros(len(is_inside), bool)
        is_near[rows[groups <= best if kind == ORDERED else sets[best][groups]]] = True
        return is_near

    def _tallies(self, rows: np.ndarray) -> np.ndarray:
        """Each row's gains, a count of 1, and its weight."""
        costs = self.costs
        ones = np.ones(len(rows), costs.gains.dtype)
        return np.vstack(
            [costs.gains.take(rows, axis=1), ones, costs.weights[rows] if costs.leaf_weight else ones]
        )


def _groups_inside(chains: Chains, chain: int, is_inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a chain that are inside a node, and their groups, numbered anew."""
    rows, groups = chains.groups(chain)
    is_kept = is_inside[rows]
    return rows.compress(is_kept), np.cumsum(np.diff(groups.compress(is_kept), prepend=-1) > 0) - 1


def _every_set(n_groups: int) -> np.ndarray:
    return np.arange(2 ** (n_groups - 1))[:, np.newaxis] >> np.arange(n_groups) & 1 == 1


def _sets_by_answer(gains: np.ndarray) -> np.ndarray:
    return np.array([second > first for first, second in combinations(gains, 2)])
