"""Turn a splitter's nodes into a Tree."""

import heapq
from collections.abc import Sequence

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import uint64
from treesmith.runtime.structs import Ints, Longs
from treesmith.search.node_statistics import tree_with_statistics
from treesmith.search.rounding import with_short_sums
from treesmith.splitting.columns.histogram import bin_of
from treesmith.splitting.columns.thresholds import middles, readable_thresholds
from treesmith.splitting.records import GIVEN, MISSING_GO_LEFT, NONE_MISSING, SPLIT, Nodes
from treesmith.splitting.settings import NO_LIMIT
from treesmith.splitting.splitter import Splitter
from treesmith.splitting.state import RankedColumns
from treesmith.tree.builder import Terms, kept_nodes, replace_splits, run_indices, structure_from_arrays
from treesmith.tree.predict import flat_rows
from treesmith.tree.predict_kernels import Rows
from treesmith.tree.shape import sum_up
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE, Structure, Tree

GrownTree = tuple[np.ndarray, np.ndarray, Sequence[int]]  # the nodes' left children, gains, and order in ties


def finalize_tree(splitter: Splitter, compiled: CompiledMetric, max_leaves: int = NO_LIMIT) -> Tree:
    """The splitter's tree, cut back to `max_leaves`, with readable splits and this metric's statistics."""
    nodes, rows = splitter.nodes[: splitter.state.n_nodes[0]], splitter.state.rows
    is_split = nodes["status"] == SPLIT
    left = np.where(is_split, nodes["left"], -1)
    # A given split is kept. A found one that gains nothing is kept only for the sake of one below it.
    is_wanted = (nodes["gain"] > 0) | (nodes["kind"] == GIVEN)
    keep = is_split & (sum_up(left, is_split & is_wanted) > 0)
    if np.count_nonzero(keep) >= max_leaves:
        # Ties go by position, as the nodes' numbers depend on the threads.
        grown = np.where(keep, left, -1), nodes["gain"], nodes["start"].tolist()
        (keep,) = best_first([grown], max_leaves - 1)
        keep &= sum_up(left, keep & is_wanted) > 0
    order, left = kept_nodes(left, keep)
    nodes = nodes.take(order)
    starts, stops = np.ascontiguousarray(nodes["start"]), np.ascontiguousarray(nodes["stop"])
    settings, weights, _, _ = splitter.job
    structure = _FoundSplits(splitter, nodes, left).structure()
    structure = with_short_sums(structure, splitter.table.X, rows, starts, stops, settings.is_draft)
    saw_no_missing = (nodes["missing"] == NONE_MISSING) & (structure.kind != LEAF)
    if given := splitter.given:
        places = np.flatnonzero((left >= 0) & (nodes["kind"] == GIVEN)).tolist()
        structure = replace_splits(structure, {place: given[order[place]] for place in places})
    return tree_with_statistics(
        structure, compiled, rows, starts, stops, weights, saw_no_missing, splitter.job.threads
    )


def best_first(trees: Sequence[GrownTree], n_splits: int) -> list[np.ndarray]:
    """Mark the first splits that best-first growth would take, across some trees."""
    taken = [np.zeros(len(left), bool) for left, _, _ in trees]
    frontier = sorted((-gain[0], k, ties[0], 0) for k, (left, gain, ties) in enumerate(trees) if left[0] >= 0)
    while frontier and n_splits > 0:
        _, k, _, node = heapq.heappop(frontier)
        left, gain, ties = trees[k]
        taken[k][node] = True
        n_splits -= 1
        for child in (left.item(node), left.item(node) + 1):
            if left.item(child) >= 0:
                heapq.heappush(frontier, (-gain.item(child), k, ties[child], child))
    return taken


class _FoundSplits:
    """Reads the splits that searches found out of the nodes' records, all those of one kind at a time."""

    def __init__(self, splitter: Splitter, nodes: np.ndarray, left: np.ndarray) -> None:
        self.splitter = splitter
        self.table = splitter.table
        self.nodes = nodes
        self.left = left
        self.kind = np.where(left >= 0, nodes["kind"], LEAF).astype(np.uint8)
        self.feature = np.where(self.kind != LEAF, nodes["feature"], -1)
        self.threshold = np.zeros(len(left))

    def structure(self) -> Structure:
        readers = {AXIS: self._axis_cuts, CATEGORY: self._category_sets, OBLIQUE: self._oblique_cuts}
        read = ByKind("finalize_tree", readers)
        kinds = [kind for kind in np.bincount(self.kind).nonzero()[0].tolist() if kind != LEAF]
        nodes_of = {kind: np.flatnonzero(self.kind == kind) for kind in kinds}
        terms = [found for kind, at in nodes_of.items() if (found := read[kind](at))]
        missing_left = (self.feature >= 0) & (self.nodes["missing"] == MISSING_GO_LEFT)
        return structure_from_arrays(self.kind, self.left, self.feature, self.threshold, missing_left, terms)

    def _axis_cuts(self, at: np.ndarray) -> Terms | None:
        table, nodes = self.table, self.nodes
        self.threshold[at] = ALL_VALUES
        cuts = at[nodes["row_above"][at] >= 0]
        feature = self.feature[cuts]
        below = table.X[nodes["row_below"][cuts], feature].astype(np.float64)
        above = table.X[nodes["row_above"][cuts], feature].astype(np.float64)
        if self.splitter.job.settings.is_draft:
            self.threshold[cuts] = middles(below, above)
        else:
            self.threshold[cuts] = readable_thresholds(below, above, table.columns.grain[feature])
        ordered = [j for j, column in enumerate(table.schema.columns) if column.is_ordered]
        return self._as_category_sets(at[np.isin(self.feature[at], ordered)]) if ordered else None

    def _as_category_sets(self, at: np.ndarray) -> Terms:
        """Ordered categories were cut as numbers. Each code up to the threshold goes left, seen or not."""
        last_codes = np.array([len(column.categories) - 1 for column in self.table.schema.columns])
        counts = np.clip(np.floor(self.threshold[at]), -1, last_codes[self.feature[at]]).astype(np.int64) + 1
        self.kind[at] = CATEGORY
        self.threshold[at] = 0.0
        codes = run_indices(np.zeros_like(counts), counts)
        return Terms(np.repeat(at, counts), codes, np.zeros(len(codes)))

    def _category_sets(self, at: np.ndarray) -> Terms:
        """The categories of a split are those of the rows that it sent left."""
        columns, features, X = self.table.columns, self.feature[at], flat_rows(self.table.X)
        n_categories = np.array([len(column.categories) for column in self.table.schema.columns])
        words = np.empty(np.minimum(self.nodes["n_left"][at], n_categories[features]).sum() + 1, np.int64)
        rows, last_seen_at = self.splitter.state.rows, np.full(columns.n_bins[features].max(), -1, np.int32)
        words = np.sort(words[: _distinct_on_left(rows, columns, X, self.nodes, at, last_seen_at, words)])
        return Terms(words >> 32, words.astype(np.int32), np.zeros(len(words)))

    def _oblique_cuts(self, at: np.ndarray) -> Terms:
        """Their thresholds are set later, by `with_short_sums`."""
        state, counts = self.splitter.state, self.nodes["n_terms"][at]
        sources = run_indices(self.nodes["first_term"][at], counts)
        self.feature[at] = -1
        return Terms(np.repeat(at, counts), state.terms[sources], state.term_weights[sources])


@entry_point
def _distinct_on_left(
    rows: Ints, columns: RankedColumns, X: Rows, nodes: Nodes, at: Longs, last_seen_at: Ints, words: Longs
) -> int:
    """Write a word for each node and category on its left, with the node in the high half; count them.

    The bins are far smaller than X, so they serve to find one row of each category. In the bin that the rare
    categories share, every row has a category of its own.
    """
    n_words = 0
    for index in at:
        node, first = nodes[index], n_words
        feature, rare_bin = node.feature, columns.rare_bin[node.feature]
        last_seen_at[columns.n_bins[feature] - 1] = index  # so that missing values are passed over
        for row in rows[node.start : node.start + node.n_left]:
            bin_index = bin_of(columns, feature, row)
            if last_seen_at[uint64(bin_index)] != index or bin_index == rare_bin:
                words[n_words], last_seen_at[uint64(bin_index)] = row, index
                n_words += 1
        for i in range(first, n_words):
            words[i] = index << 32 | int(X.values[words[i] * X.row_stride + feature * X.column_stride])
    return n_words
