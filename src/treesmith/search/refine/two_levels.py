"""Improve a tree for a table of payoffs by solving two of its levels at a time, with the optimal search.

At the bottom of the tree, the leaves choose among the answers. Higher up, the subtrees below the two levels
are kept with their answers, and take the answers' place: what each row would lose in each of them is again a
table.
"""

import math
from typing import NamedTuple

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.search.optimal.chains import MANY_LEVELS, Chains, table_chains
from treesmith.search.optimal.costs import MAX_NARROW_TOTAL, SizeLimits, row_losses, whole_costs
from treesmith.search.optimal.plans import Branch, PlanReader, goes_left, leaf_rows
from treesmith.search.optimal.solver import Solver
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.settings import TreeJob, present_rows

MAX_ROWS = 25_000  # a larger table is sampled
MAX_PASSES = 2
MIN_TRIALS = 112  # cuts tried at the upper level; on noise, a proof would take thousands
TRIALS_TIMES_ENTRIES = 20_000_000  # a small table may have more
MIN_STANDARD_ERRORS = 2.0  # by which a change must lower the loss


class _Node(NamedTuple):
    """Some rows of the table, their losses by answer and row, and their chains."""

    rows: np.ndarray
    losses: np.ndarray
    chains: Chains

    def take(self, is_kept: np.ndarray) -> "_Node":
        return _Node(
            self.rows.compress(is_kept), self.losses.compress(is_kept, axis=1), self.chains.take(is_kept)
        )


class TwoLevels:
    """Solves the pairs of levels of trees on one job's rows."""

    def __init__(self, table: RankedTable, job: TreeJob, payoffs: np.ndarray, new_leaf_rows: int) -> None:
        """The leaves of a new split have at least `new_leaf_rows`."""
        self.table = table
        self.job = job
        self.rows = present_rows(len(table.X), job.weights)
        self.limits = SizeLimits.of(
            job.settings, len(self.rows) if job.weights is None else job.weights.sum()
        )
        self.new_limits = self.limits._replace(leaf_rows=new_leaf_rows)
        self.is_sampled = len(self.rows) > MAX_ROWS
        if self.is_sampled:
            self.rows = np.sort(np.random.default_rng(0).choice(self.rows, MAX_ROWS, replace=False))
        # Sets of many levels are left to alternating optimisation, which guards against their noise.
        chains = Chains.of([chain for chain in table_chains(table, job.threads) if chain.kind != MANY_LEVELS])
        is_used = np.bincount(self.rows, minlength=len(table.X)) > 0
        self.chains = chains if is_used.all() else chains.take(is_used)
        self.max_trials = max(MIN_TRIALS, TRIALS_TIMES_ENTRIES // len(self.chains.entries))
        weights = None if job.weights is None else job.weights[self.rows]
        losses = row_losses(np.ascontiguousarray(payoffs[self.rows].T), weights)
        exponent = math.frexp(MAX_NARROW_TOTAL)[1] - 2 - math.frexp(losses.max(axis=0).sum())[1]
        self.losses = np.rint(np.ldexp(losses, exponent)).astype(np.int32)
        self._settled: set[tuple[Branch | None, int, bytes]] = set()

    def improve(self, branch: Branch | None) -> Branch | None:
        """Passes from the root down, until one changes nothing."""
        depth = self.job.settings.max_depth
        for _ in range(MAX_PASSES if depth > 2 else 1):
            old = branch
            branch = self._improved(
                branch, _Node(self.rows, self.losses, self.chains), depth, self.job.threads
            )
            if branch == old:
                break
        return branch

    def _improved(self, branch: Branch | None, node: _Node, depth: int, threads: ThreadPool) -> Branch | None:
        rows, key = node.rows, (branch, depth, node.rows.tobytes())
        if len(rows) < self.limits.split_rows or key in self._settled:
            return branch
        new = self._with_best_top(branch, node, depth, threads)
        if new is not None and depth > 2:
            is_left, alone = goes_left(new.split, self.table.X, rows), threads.alone()
            left, right = threads.map(
                lambda side, _: self._improved(side[0], node.take(side[1]), depth - 1, alone),
                [(new.left, is_left), (new.right, ~is_left)],
            )
            new = Branch(new.split, left, right)
        if new == branch:
            self._settled.add(key)
        elif depth == 2:
            self._settled.add((new, *key[1:]))
        return new

    def _with_best_top(
        self, branch: Branch | None, node: _Node, depth: int, threads: ThreadPool
    ) -> Branch | None:
        """The branch with the best two levels at its top, if those are clearly better than its own."""
        rows, X = node.rows, self.table.X
        if branch is None or depth == 2:
            subtrees: list[Branch | None] = [None] * len(node.losses)
            losses, now = node.losses, self._losses_in(branch, rows, node.losses)
        else:
            children = branch.left, branch.right
            subtrees = [
                below for child in children for below in ((child.left, child.right) if child else [None])
            ]
            top = Branch(branch.split, *(child and Branch(child.split, None, None) for child in children))
            subtree_of = np.empty(len(rows), np.intp)
            for index, own in enumerate(leaf_rows(top, X, rows)):
                subtree_of[own] = index
            losses = np.array(
                [
                    self._losses_in(below, rows, node.losses, subtree_of == i)
                    for i, below in enumerate(subtrees)
                ]
            )
            now = losses[subtree_of, np.arange(len(rows))]
            distinct = list({line.tobytes(): index for index, line in enumerate(losses)}.values())
            subtrees, losses = [subtrees[index] for index in distinct], losses[distinct]
        least = losses.min(axis=0)
        if not (cost := int((now - least).sum())):
            return branch
        weights = None if self.job.weights is None else self.job.weights[rows]
        costs = whole_costs(losses - least, 0.0, weights, self.new_limits, cost)
        plan = Solver(node.chains, costs, 2, threads).solve(int(cost * costs.scale), self.max_trials).plan
        if plan is None:
            return branch
        found = PlanReader(self.table, rows, node.chains, costs).read(plan)
        saved = (now - self._losses_in(found, rows, losses)).astype(np.float64)
        if saved.sum() <= MIN_STANDARD_ERRORS * math.sqrt((saved**2).sum()):
            return branch
        return self._grafted(found, subtrees, rows, losses)

    def _losses_in(
        self, branch: Branch | None, rows: np.ndarray, losses: np.ndarray, is_own: np.ndarray | None = None
    ) -> np.ndarray:
        """What each row loses in the branch, whose leaves give the best answers for its own rows."""
        result = np.empty(len(rows), losses.dtype)
        for leaf in leaf_rows(branch, self.table.X, rows):
            own = leaf if is_own is None else leaf.compress(is_own[leaf])
            result[leaf] = losses[losses.take(own, axis=1).sum(axis=1).argmin()].take(leaf)
        return result

    def _grafted(
        self, top: Branch | None, subtrees: list[Branch | None], rows: np.ndarray, losses: np.ndarray
    ) -> Branch | None:
        """Put at each leaf of `top` the subtree in which its rows lose least."""
        if top is None:
            return self._within_limits(subtrees[losses.sum(axis=1).argmin()], rows)
        is_left = goes_left(top.split, self.table.X, rows)
        left, right = (
            self._grafted(child, subtrees, rows.compress(side), losses.compress(side, axis=1))
            for child, side in ((top.left, is_left), (top.right, ~is_left))
        )
        return Branch(top.split, left, right)

    def _within_limits(self, branch: Branch | None, rows: np.ndarray) -> Branch | None:
        """A subtree that has got other rows, without the splits that leave too few of them on a side."""
        if branch is None or len(rows) < self.limits.split_rows:
            return None
        is_left, weights = goes_left(branch.split, self.table.X, rows), self.job.weights
        left, right = rows.compress(is_left), rows.compress(~is_left)
        lighter = min(len(side) if weights is None else weights[side].sum() for side in (left, right))
        if min(len(left), len(right)) < self.limits.leaf_rows or lighter < self.limits.leaf_weight:
            return self._within_limits(branch.left if len(left) > len(right) else branch.right, rows)
        return Branch(
            branch.split, self._within_limits(branch.left, left), self._within_limits(branch.right, right)
        )
