"""The growth of one tree: threads share the columns of the large nodes, and then take whole subtrees."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.search.subtree import grow_stacked
from treesmith.splitting.node_search import begin_search, end_search, may_split, search_features
from treesmith.splitting.partition import mark_sides, sample_columns, split_columns, split_rows
from treesmith.splitting.python_metric import PythonSearch
from treesmith.splitting.state import FLAG_BITS, FOUND, READY, Growth, Scratch

if TYPE_CHECKING:
    from treesmith.search.greedy import Grower

SHARED_CELLS = 60_000  # a node with fewer rows times features is not worth sharing
SUBTREES_PER_THREAD = 3


class Run:
    """Searches and splits the nodes of one growing tree."""

    def __init__(
        self,
        grower: "Grower",
        growth: Growth,
        weights: np.ndarray | None,
        threads: ThreadPool,
        advance: Callable[[float], None],
    ) -> None:
        self.growth = growth
        self.nodes = growth.nodes
        self.threads = threads
        self.own = partial(grower.workspace, bool(growth.metric.is_wide))
        self.in_python = None
        if grower.compiled.program is None:
            self.in_python = PythonSearch(
                growth, grower.X, grower.y, grower.compiled, weights, threads, self.own().direction
            )
        self.n_features = len(growth.columns.feed)
        n_rows = len(growth.rows)
        self.fewest_shared = math.inf
        if threads.size > 1:
            self.fewest_shared = max(
                SHARED_CELLS / self.n_features, n_rows / (SUBTREES_PER_THREAD * threads.size)
            )
        self.likely_depth = depth = min(growth.limits.max_depth, n_rows.bit_length())
        self.advance = lambda rows_times_levels: advance(rows_times_levels / (n_rows * depth))

    def sample_columns(self) -> None:
        n_rows = len(self.growth.rows)
        moved_to = np.full(self.growth.columns.n_rows, n_rows << FLAG_BITS, np.uint32)
        moved_to[self.growth.rows] = np.arange(n_rows, dtype=np.uint32) << FLAG_BITS
        self._share(0, self.n_features, lambda own, *span: sample_columns(self.growth, own, moved_to, *span))

    def search(self, node: int) -> None:
        if self.in_python is not None:
            self.in_python.search(node)
            return
        search, scratch = self.own().search, self.own().scratch
        if begin_search(self.growth, search, scratch, node):
            self._share(
                node,
                self.growth.limits.max_features,
                lambda own, *span: search_features(self.growth, search, own, *span),
            )
            end_search(self.growth, search, scratch)

    def search_regardless(self) -> float:
        """Search the root's one feature, take its best cut whatever it gains, and return the cut's trust."""
        if self.in_python is not None:
            return self.in_python.search_regardless()
        search, scratch = self.own().search, self.own().scratch
        if not may_split(self.growth, self.nodes[0]):
            return 1.0
        self.search(0)
        if self.nodes[0]["state"] != READY:
            search.goal[0]["flat"] = False
            search_features(self.growth, search, scratch, 0, 1)
            if search.cuts[0]["found"] == FOUND:
                mark_sides(self.growth, search, scratch, search.features[0], search.cuts[0])
                self.nodes[0]["state"] = READY
        return float(search.cuts[0]["trust"])

    def expand(self, cutoff: float) -> None:
        """Split every node that gains at least `cutoff`, down to the first that do not."""
        waiting, subtrees = self._ready(cutoff).tolist(), []
        while waiting:
            node = waiting.pop()
            if self.in_python is None and self._size(node) < self.fewest_shared:
                subtrees.append(node)
                continue
            self.split(node)
            left = int(self.nodes[node]["left"])
            for child in (left, left + 1):
                self.search(child)
                if self.nodes[child]["state"] == READY and self.nodes[child]["gain"] >= cutoff:
                    waiting.append(child)
        self.threads.map(
            lambda node, _: self._grow_subtree(node, cutoff), sorted(subtrees, key=self._size)[::-1]
        )

    def expand_best_first(self, n_splits: int) -> None:
        """Lower the cutoff until the tree holds the first `n_splits` splits of best-first growth.

        Best-first growth takes every split that `expand` reaches before any that it does not.
        """
        while (n_lacking := n_splits - self.growth.n_nodes[0] // 2) > 0 and len(ready := self._ready(0.0)):
            gains = np.sort(self.nodes["gain"][ready])[::-1]
            self.expand(max(gains[min(n_lacking // 3, len(gains) - 1)], gains[0] / 4))

    def split(self, node: int) -> None:
        split_rows(self.growth, self.own().scratch, node)
        depth = self.nodes[node]["depth"]
        if depth + 1 < self.growth.limits.max_depth and self.growth.entries_of.max() >= 0:
            self._share(
                node, self.n_features, lambda own, *span: split_columns(self.growth, own, node, *span)
            )
        self.advance(self._size(node) * (depth < self.likely_depth))

    def _grow_subtree(self, node: int, cutoff: float) -> None:
        search, scratch = self.own().search, self.own().scratch
        scratch.stack[:2] = 1, node
        while scratch.stack[0]:
            self.threads.check()
            grow_stacked(self.growth, search, scratch, cutoff)
        self.advance(self._size(node) * max(self.likely_depth - int(self.nodes[node]["depth"]), 0))

    def _share(self, node: int, n_features: int, work: Callable[[Scratch, int, int], None]) -> None:
        """Divide some features among the threads, in more parts the more work there is."""
        n_cells = self._size(node) * n_features
        n_parts = (
            1 if n_cells < SHARED_CELLS else self.threads.size * (1 + min(n_cells // (8 * SHARED_CELLS), 15))
        )
        step = -(-n_features // n_parts)
        self.threads.map(
            lambda first, _: work(self.own().scratch, first, min(first + step, n_features)),
            range(0, n_features, step),
        )

    def _ready(self, cutoff: float) -> np.ndarray:
        nodes = self.nodes[: self.growth.n_nodes[0]]
        return np.flatnonzero((nodes["state"] == READY) & (nodes["gain"] >= cutoff))

    def _size(self, node: int) -> int:
        return int(self.nodes[node]["stop"] - self.nodes[node]["start"])
