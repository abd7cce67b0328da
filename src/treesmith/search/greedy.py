"""Grow a tree greedily. Threads share the features of the large nodes, and then take whole subtrees."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.compiler.program import ALARM
from treesmith.search.finalize import finalize_tree
from treesmith.search.subtree import grow_stacked
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.criterion import Criterion
from treesmith.splitting.records import ONLY_DISQUALIFIED, READY, SPLIT
from treesmith.splitting.settings import NO_LIMIT, TreeJob, present_rows
from treesmith.splitting.splitter import MIN_SHARED_VALUES, Splitter
from treesmith.tree.tree import Tree

SUBTREES_PER_THREAD = 3
MAX_REVIEWED_SPLITS = 8
MAX_REVIEWED_ROWS = 1000  # in a node that set off no alarm

Advance = Callable[[float], None]  # is told each share of a tree's likely work that gets done


class Grower:
    """Grows any number of trees for one metric on one ranked table, from any number of threads."""

    def __init__(self, table: RankedTable, compiled: CompiledMetric) -> None:
        self.table = table
        self.compiled = compiled
        self.criterion = Criterion(table, compiled, compiled.is_symmetric)

    def grow(self, job: TreeJob, is_last: bool = False, advance: Advance = lambda share: None) -> Tree:
        """The last tree may use up the ranked table."""
        table, settings = self.table, job.settings
        root_size = self.root_size(job.weights) if settings.min_gain else 1.0
        splitter = Splitter(self.criterion, job, root_size, may_use_up_table=is_last)
        Scheduler(splitter, advance).grow()
        if splitter.nodes[0]["found"] == ONLY_DISQUALIFIED and not settings.is_subtree:
            warnings.warn(
                f"{self.compiled.metric.name}.compute_delta is NaN or infinite for every cut of "
                "the root that the limits allow, so the tree is a single leaf.",
                stacklevel=2,
            )
        is_single_tree = not (settings.in_forest or settings.is_subtree)
        if revised := revised_metric(splitter, self.compiled, is_thorough=is_single_tree):
            table = RankedTable(table.X, table.y, table.schema, settings, job.threads)
            return Grower(table, revised).grow(job, is_last)
        return finalize_tree(splitter, self.compiled, settings.max_leaves)

    def root_size(self, weights: np.ndarray | None) -> float:
        """The metric's compute_weight of all the rows: the unit of `min_gain` and of pruning."""
        rows = present_rows(len(self.table.X), weights)
        starts, stops, left = np.array([[0], [len(rows)], [-1]], np.int32)
        return float(self.compiled.node_statistics(rows, starts, stops, left, weights).size[0])


class Scheduler:
    """Decides which nodes of a splitter's tree are split next, and by which thread."""

    def __init__(self, splitter: Splitter, advance: Advance = lambda share: None) -> None:
        self.splitter = splitter
        self.nodes = splitter.nodes
        n_rows, n_threads = splitter.size(0), splitter.job.threads.size
        self._min_shared_rows = math.inf  # a smaller node is left to one thread, with all below it
        if not splitter.is_compiled:
            self._min_shared_rows = 0
        elif n_threads > 1:
            worth_sharing = MIN_SHARED_VALUES / (splitter.table.X.shape[1] * splitter.effort)
            self._min_shared_rows = max(worth_sharing, n_rows / (SUBTREES_PER_THREAD * n_threads))
        self._likely_depth = depth = min(splitter.job.settings.max_depth, n_rows.bit_length())
        self._advance = lambda rows_times_levels: advance(rows_times_levels / (n_rows * depth))

    def grow(self) -> None:
        """Grow from the root, at least as far as best-first growth to `max_leaves` would.

        Best-first growth takes every split that `expand` reaches before any that it does not. So the cutoff
        is lowered until there are enough splits, and `finalize_tree` drops those beyond the limit.
        """
        self.splitter.find_best(0)
        if self.splitter.job.settings.max_leaves == NO_LIMIT:
            self.expand()
            return
        n_splits, n_nodes = self.splitter.job.settings.max_leaves - 1, self.splitter.state.n_nodes
        while (n_lacking := n_splits - n_nodes[0] // 2) > 0 and len(ready := self._ready(0.0)):
            gains = np.sort(self.nodes["gain"][ready])[::-1]
            self.expand(max(gains[min(n_lacking // 3, len(gains) - 1)], gains[0] / 4))

    def expand(self, cutoff: float = 0.0) -> None:
        """Split every ready node that gains at least `cutoff`, down to the first that do not."""
        splitter = self.splitter
        waiting, subtrees = self._ready(cutoff).tolist(), []
        while waiting:
            node = waiting.pop()
            if splitter.size(node) < self._min_shared_rows:
                subtrees.append(node)
                continue
            left = splitter.apply(node)
            self._advance(splitter.size(node) if self.nodes[node]["depth"] < self._likely_depth else 0)
            for child in sorted((left + 1, left), key=splitter.size):  # as in `grow_stacked`
                if splitter.find_best(child) and self.nodes[child]["gain"] >= cutoff:
                    waiting.append(child)
        largest_first = sorted(subtrees, key=splitter.size)[::-1]
        splitter.job.threads.map(lambda node, _: self._grow_subtree(node, cutoff), largest_first)

    def _grow_subtree(self, node: int, cutoff: float) -> None:
        splitter, memory = self.splitter, self.splitter.workspace()
        memory.scratch.stack[:2] = 1, node
        while memory.scratch.stack[0]:
            splitter.job.threads.check()
            grow_stacked(splitter.state, memory.search, memory.scratch, cutoff, splitter.effort)
        self._advance(splitter.size(node) * max(self._likely_depth - int(self.nodes[node]["depth"]), 0))

    def _ready(self, cutoff: float) -> np.ndarray:
        nodes = self.nodes[: self.splitter.state.n_nodes[0]]
        return np.flatnonzero((nodes["status"] == READY) & (nodes["gain"] >= cutoff))


def revised_metric(splitter: Splitter, compiled: CompiledMetric, is_thorough: bool) -> CompiledMetric | None:
    """Check some splits against the metric's Python. Returns the metric to grow again with, if any.

    A split that reached an unchecked branch of the metric is always reviewed; if `is_thorough`, others too.
    """
    if compiled.program is None or not compiled.has_users_code:
        return None
    nodes = splitter.nodes[: splitter.state.n_nodes[0]]
    splits = np.flatnonzero(nodes["status"] == SPLIT)
    is_alarm = nodes["gain"][splits] >= ALARM
    if is_alarm.any() or not is_thorough:
        splits = splits[is_alarm]
    else:
        splits = splits[(nodes["stop"] - nodes["start"])[splits] <= MAX_REVIEWED_ROWS]
    if not len(splits):
        return None
    # Take some from the top, and ever fewer further down. The nodes are ordered by depth and position, as
    # their numbers vary with the threads.
    places = nodes["depth"][splits].astype(np.int64) << 32 | nodes["start"][splits]
    spread = {round(len(splits) ** (k / (MAX_REVIEWED_SPLITS - 1))) - 1 for k in range(MAX_REVIEWED_SPLITS)}
    chosen = splits[np.argsort(places)[sorted(spread)]]
    sides = [[splitter.rows(left), splitter.rows(left + 1)] for left in nodes["left"][chosen]]
    return compiled.revised(sides, splitter.job.weights, bool(is_alarm.any()))
