"""Turn a splitter's nodes into a Tree."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, uint32, uint64
from treesmith.runtime.structs import Bytes, Flags, FloatTable, Ints, Longs
from treesmith.search.node_statistics import tree_with_statistics
from treesmith.search.rounding import with_short_sums
from treesmith.splitting.columns.histogram import bin_of
from treesmith.splitting.columns.thresholds import middles, readable_thresholds
from treesmith.splitting.records import GIVEN, MISSING_GO_LEFT, NONE_MISSING, SPLIT, Nodes
from treesmith.splitting.settings import NO_LIMIT
from treesmith.splitting.splitter import Splitter
from treesmith.splitting.state import TreeState
from treesmith.tree.builder import Terms, kept_nodes, replace_splits, run_indices, structure_from_arrays
from treesmith.tree.flat_rows import Rows, flat_rows, value_at
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE, Structure, Tree

GrownTree = tuple[np.ndarray, np.ndarray, Sequence[int]]  # the nodes' left children, gains, and order in ties


def finalize_tree(splitter: Splitter, compiled: CompiledMetric, max_leaves: int = NO_LIMIT) -> Tree:
    """The splitter's tree, cut back to `max_leaves`, with readable splits and this metric's statistics."""
    nodes, rows = splitter.nodes[: splitter.state.n_nodes[0]], splitter.state.rows
    left, keep = np.ascontiguousarray(nodes["left"]), np.ones(len(nodes), bool)
    if _drop_idle_splits(nodes, keep) >= max_leaves:
        # Ties go by position, as the nodes' numbers depend on the threads.
        grown = np.where(keep, left, -1), nodes["gain"], nodes["start"].tolist()
        (keep,) = best_first([grown], max_leaves - 1)
        _drop_idle_splits(nodes, keep)
    order, left = kept_nodes(left, keep)
    found = _FoundSplits(splitter, order, left)
    starts, stops, saw_no_missing = found.fields.starts, found.fields.stops, found.fields.saw_no_missing
    settings, weights, _, _ = splitter.job
    structure = with_short_sums(found.structure(), splitter.table.X, rows, starts, stops, settings.is_draft)
    if given := splitter.given:
        places = np.flatnonzero((left >= 0) & (nodes["kind"][order] == GIVEN)).tolist()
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


class _Fields(NamedTuple):
    """What is read from the records of the nodes that are kept, an array for each field."""

    starts: Ints
    stops: Ints
    feature: Ints
    kind: Bytes
    missing_left: Flags
    saw_no_missing: Flags
    gaps: FloatTable  # the values below and above an axis cut; NaN above "missing or not"


class _FoundSplits:
    """Reads the splits that searches found out of the nodes' records, all those of one kind at a time."""

    def __init__(self, splitter: Splitter, order: np.ndarray, left: np.ndarray) -> None:
        """Node i of the tree is node `order[i]` of the splitter."""
        n_nodes = len(order)
        self.splitter = splitter
        self.table = splitter.table
        self.X = flat_rows(splitter.table.X)
        self.order = order
        self.left = left
        dtypes = np.int32, np.int32, np.int32, np.uint8, bool, bool
        self.fields = _Fields._make([*(np.empty(n_nodes, dtype) for dtype in dtypes), np.empty((2, n_nodes))])
        _read_fields(splitter.nodes, order, left, self.X, self.fields)
        self.kind = self.fields.kind
        self.feature = self.fields.feature
        self.threshold = np.zeros(n_nodes)

    def structure(self) -> Structure:
        readers = {AXIS: self._axis_cuts, CATEGORY: self._category_sets, OBLIQUE: self._oblique_cuts}
        read = ByKind("finalize_tree", readers)
        kinds = [kind for kind in np.bincount(self.kind).nonzero()[0].tolist() if kind != LEAF]
        nodes_of = {kind: (self.kind == kind).nonzero()[0] for kind in kinds}
        terms = [found for kind, at in nodes_of.items() if (found := read[kind](at))]
        missing_left = self.fields.missing_left
        return structure_from_arrays(self.kind, self.left, self.feature, self.threshold, missing_left, terms)

    def _axis_cuts(self, at: np.ndarray) -> Terms | None:
        table, (below, above) = self.table, self.fields.gaps.take(at, axis=1)
        if self.splitter.job.settings.is_draft:
            thresholds = middles(below, above)
        else:
            thresholds = readable_thresholds(below, above, table.columns.grain.take(self.feature.take(at)))
        self.threshold[at] = np.where(np.isnan(above), ALL_VALUES, thresholds)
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
        columns, features, state = self.table.columns, self.feature[at], self.splitter.state
        n_categories = np.array([len(column.categories) for column in self.table.schema.columns])
        n_rows = self.fields.stops[at] - self.fields.starts[at]
        words = np.empty(np.minimum(n_rows, n_categories[features]).sum(), np.int64)
        last_seen_at = np.full(columns.n_bins[features].max(), -1, np.int32)
        words = np.sort(words[: _distinct_on_left(state, self.X, self.order, at, last_seen_at, words)])
        return Terms(words >> 32, words.astype(np.int32), np.zeros(len(words)))

    def _oblique_cuts(self, at: np.ndarray) -> Terms:
        """Their thresholds are set later, by `with_short_sums`."""
        state, nodes = self.splitter.state, self.splitter.nodes[self.order[at]]
        sources = run_indices(nodes["first_term"], nodes["n_terms"])
        self.feature[at] = -1
        return Terms(np.repeat(at, nodes["n_terms"]), state.terms[sources], state.term_weights[sources])


@entry_point
def _drop_idle_splits(nodes: Nodes, keep: Flags) -> int:
    """Leave marked only the splits that are given, that gain, or that lead to such a one; and count them."""
    n_kept = 0
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        keep[index] &= node.status == SPLIT and (
            node.gain > 0 or node.kind == GIVEN or keep[node.left] or keep[node.left + 1]
        )
        n_kept += keep[index]
    return n_kept


@entry_point
def _read_fields(nodes: Nodes, order: Ints, left: Ints, X: Rows, fields: _Fields) -> None:
    for i in range(uint64(len(order))):
        node = nodes[uint32(order[i])]
        kind = node.kind if left[i] >= 0 else LEAF
        fields.starts[i], fields.stops[i], fields.kind[i] = node.start, node.stop, kind
        fields.feature[i] = node.feature if kind != LEAF else -1
        fields.missing_left[i] = (kind != LEAF) & (kind != OBLIQUE) & (node.missing == MISSING_GO_LEFT)
        fields.saw_no_missing[i] = (kind != LEAF) & (node.missing == NONE_MISSING)
        if kind == AXIS:
            fields.gaps[0, i] = _value_at(X, node.row_below, node.feature)
            fields.gaps[1, i] = _value_at(X, node.row_above, node.feature) if node.row_above >= 0 else np.nan


@inline_kernel
def _value_at(X: Rows, row: int, feature: int) -> float:
    return value_at(X, uint64(row * X.row_stride), feature)


@entry_point
def _distinct_on_left(
    state: TreeState, X: Rows, order: Ints, at: Longs, last_seen_at: Ints, words: Longs
) -> int:
    """Write a word for each node and category on its left, with the node in the high half; count them.

    The bins are far smaller than X, so they serve to find one row of each category. In the bin that the rare
    categories share, every row has a category of its own.
    """
    columns, n_words = state.columns, 0
    for index in at:
        node, first = state.nodes[order[index]], n_words
        feature, rare_bin = node.feature, columns.rare_bin[node.feature]
        last_seen_at[columns.n_bins[feature] - 1] = index  # so that missing values are passed over
        for row in state.rows[node.start : node.start + node.n_left]:
            bin_index = bin_of(columns, feature, row)
            if last_seen_at[uint64(bin_index)] != index or bin_index == rare_bin:
                words[n_words], last_seen_at[uint64(bin_index)] = row, index
                n_words += 1
        for i in range(first, n_words):
            words[i] = index << 32 | int(_value_at(X, words[i], feature))
    return n_words
