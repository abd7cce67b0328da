"""Get a node's stored values of one column of a sparse table.

A stored value is a word: its bin above its row or, within a node, above its position. A node gets its words
in one of two ways, whichever reads less. A large node *sifts* each column that it searches. A small one first
*gathers* all that its own rows store, by feature. Neither leaves anything to keep in order as nodes split.
"""

import numpy as np

from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.sorting import RADIX_ROOM, sort_by_key
from treesmith.splitting.state import Gathered, NodeSearch, Scratch, StoredValues, TreeState
from treesmith.tree.predict_kernels import find_stored

BIN_SHIFT = np.uint64(32)
COLUMN_COST = 8  # looking at a column takes as long as sifting so many of its values
GATHERING_COST = 5  # and so does gathering one value


def new_gathered(stored: StoredValues, n_searched: int) -> Gathered:
    """Memory for a search of up to so many features. With more values than fit, a node does better to sift."""
    n_values, n_features = len(stored.words), len(stored.zero_bins)
    room = min(n_values, (n_values + COLUMN_COST * n_searched) // GATHERING_COST)
    return Gathered(
        room=room,
        words=np.empty(2 * room + RADIX_ROOM, np.uint64),
        features=np.empty(n_features + 1, np.int32),
        n_features=np.full(1, -1),
        counts=np.zeros(n_features, np.uint32),
        stops=np.empty(n_features, np.uint32),
    )


@inline_kernel
def is_sparse(state: TreeState) -> bool:
    return len(state.positions) > 0


@kernel
def forget_gathered(gathered: Gathered) -> None:
    for feature in gathered.features[: max(gathered.n_features[0], 0)]:
        gathered.counts[uint32(feature)] = 0
    gathered.n_features[0] = -1


@kernel
def gather_if_quicker(state: TreeState, search: NodeSearch) -> None:
    """Gather the node's words, unless sifting the columns that it drew is quicker.

    A node that searches every feature then keeps only those that it stores, as the others are all zero.
    """
    stored, context, gathered = state.columns.stored, search.context[0], search.gathered
    node, searches_all = state.nodes[context.node], context.n_drawn == len(stored.zero_bins)
    rows, budget = state.rows[node.start : node.stop], gathered.room
    if not searches_all:
        sifting = COLUMN_COST * context.n_drawn
        for feature in search.features[: context.n_drawn]:
            sifting += stored.column_starts[feature + 1] - stored.column_starts[feature]
        budget = min(budget, sifting // GATHERING_COST)
    for row in rows:
        budget -= stored.row_starts[row + 1] - stored.row_starts[row]
        if budget < 0:
            return
    features = _count_by_feature(stored, rows, gathered)
    if searches_all:
        words = gathered.words[: len(features)]
        for i in range(uint64(len(words))):
            words[i] = uint64(features[i]) << BIN_SHIFT
        sort_by_key(words, gathered.words[len(words) :], len(stored.zero_bins))
        for i in range(uint64(len(words))):
            search.features[i] = features[i] = words[i] >> BIN_SHIFT
        context.n_drawn = max(len(features), 1)  # the choice of a cut needs one, if only to find none
    _place_by_feature(stored, rows, node.start, features, gathered)


@inline_kernel
def _count_by_feature(stored: StoredValues, rows: np.ndarray, gathered: Gathered) -> np.ndarray:
    """Returns the features that these rows store."""
    n_features = uint64(0)
    for row in rows:
        for place in range(uint64(stored.row_starts[row]), uint64(stored.row_starts[row + 1])):
            feature = uint32(stored.row_features[place])
            gathered.features[n_features] = feature
            n_features += uint64(gathered.counts[feature] == 0)
            gathered.counts[feature] += 1
    gathered.n_features[0] = n_features
    return gathered.features[: int64(n_features)]


@inline_kernel
def _place_by_feature(
    stored: StoredValues, rows: np.ndarray, start: int, features: np.ndarray, gathered: Gathered
) -> None:
    n_words = 0
    for feature in features:
        gathered.stops[uint32(feature)] = n_words
        n_words += gathered.counts[uint32(feature)]
    for i, row in enumerate(rows):
        for place in range(uint64(stored.row_starts[row]), uint64(stored.row_starts[row + 1])):
            feature = uint32(stored.row_features[place])
            stop = gathered.stops[feature]
            gathered.words[stop] = uint64(stored.row_bins[place]) << BIN_SHIFT | uint64(start + i)
            gathered.stops[feature] = stop + 1


@inline_kernel
def is_known_to_be_zero(gathered: Gathered, feature: int) -> bool:
    """Whether the node has been gathered, and stores nothing of the feature."""
    return gathered.n_features[0] >= 0 and gathered.counts[uint64(feature)] == 0


@kernel
def stored_in_node(state: TreeState, search: NodeSearch, scratch: Scratch, feature: int) -> np.ndarray:
    """The node's words of one feature, in order of bin."""
    stored, gathered = state.columns.stored, search.gathered
    if gathered.n_features[0] >= 0:
        count, stop = int64(gathered.counts[feature]), int64(gathered.stops[feature])
        words = gathered.words[stop - count : stop]
        if count > 1 and not _are_in_order(words):
            sort_by_key(words, scratch.stored_words, state.columns.n_bins[feature])
        return words
    node, out, n_words = state.nodes[search.context[0].node], scratch.stored_words, uint64(0)
    start, n_rows = uint32(node.start), uint32(node.stop - node.start)
    for i in range(uint64(stored.column_starts[feature]), uint64(stored.column_starts[feature + 1])):
        # Other threads may be moving other nodes' rows, but never to a position of this one.
        word = stored.words[i]
        position = state.positions[uint32(word)]
        out[n_words] = word >> BIN_SHIFT << BIN_SHIFT | uint64(position)
        n_words += uint64(uint32(position - start) < n_rows)
    return out[: int64(n_words)]


@inline_kernel
def _are_in_order(words: np.ndarray) -> bool:
    n_in_order = 1
    while n_in_order < len(words) and words[uint64(n_in_order - 1)] < words[uint64(n_in_order)]:
        n_in_order += 1
    return n_in_order == len(words)


@inline_kernel
def has_one_value(words: np.ndarray, n_rows: int) -> bool:
    return len(words) == 0 or (len(words) == n_rows and words[0] >> BIN_SHIFT == words[-1] >> BIN_SHIFT)


@kernel
def spread_bins(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, out: np.ndarray
) -> None:
    """Write the bin of each of the node's rows, zeros and all."""
    node, zero_bin = state.nodes[search.context[0].node], state.columns.stored.zero_bins[feature]
    for i in range(uint64(node.stop - node.start)):
        out[i] = zero_bin
    for word in stored_in_node(state, search, scratch, feature):
        out[uint32(uint32(word) - node.start)] = word >> BIN_SHIFT


@kernel
def sparse_bin_of(stored: StoredValues, feature: int, row: int) -> int:
    place = find_stored(stored.row_starts, stored.row_features, row, feature)
    return int64(stored.row_bins[place] if place >= 0 else stored.zero_bins[feature])
