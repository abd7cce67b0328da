"""Get a node's stored values of one column of a sparse table.

A stored value is a word: its bin above its row or, within a node, above its position. A node gets its words
in one of two ways, whichever reads less. A large node *sifts* each column that it searches. A small one first
*gathers* what its own rows store, by feature. Neither leaves anything to keep in order as nodes split.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import prefetch
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.sorting import RADIX_ROOM, sort_by_key
from treesmith.splitting.state import Gathered, NodeSearch, Scratch, StoredValues, TreeState
from treesmith.tree.flat_rows import find_stored

BIN_SHIFT = np.uint64(32)  # to a word's high half. During gathering, that also holds places and features

# What other work costs, in values sifted. Passing over a row's unwanted value costs about one.
COLUMN_COST = 16  # to look at a column
GATHERING_COST = 5  # to gather a value

FETCHED_WORDS, WORDS_PER_LINE = 64, 8  # the processor follows a longer column by itself


def new_gathered(stored: StoredValues, n_searched: int) -> Gathered:
    """Memory for a search of so many features. With more values than fit, a node does better to sift."""
    n_values, n_features = len(stored.words), len(stored.zero_bins)
    room = min(n_values, (n_values + COLUMN_COST * n_searched) // GATHERING_COST)
    return Gathered(
        is_drawn=np.zeros(n_features, bool),
        found=np.empty(room, np.uint64),
        words=np.empty(2 * room + RADIX_ROOM, np.uint64),
        features=np.empty(n_features + 1, np.int32),
        n_features=np.full(1, -1),
        counts=np.zeros(n_features, np.uint32),
        stops=np.empty(n_features, np.uint32),
    )


@inline_kernel
def is_sparse(state: TreeState) -> bool:
    return len(state.positions) > 0


@inline_kernel
def is_gathered(search: NodeSearch) -> bool:
    return search.gathered.n_features[0] >= 0


@inline_kernel
def forget_gathered(gathered: Gathered) -> None:
    for feature in gathered.features[: max(gathered.n_features[0], 0)]:
        gathered.counts[uint32(feature)] = 0
    gathered.n_features[0] = -1


@entry_point
def gather_if_quicker(state: TreeState, search: NodeSearch, n_drawn: int, wants_all: int) -> None:
    """Gather the node's words of the drawn features, or of all, unless sifting the drawn ones is quicker.

    A node that drew every feature then keeps only those that it stores, as the others are all zero.
    """
    stored, context, gathered = state.columns.stored, search.context[0], search.gathered
    node, drew_all = state.nodes[context.node], n_drawn == len(stored.zero_bins)
    rows, drawn = state.rows[node.start : node.stop], search.features[: 0 if drew_all else n_drawn]
    forget_gathered(gathered)
    sifting_cost = COLUMN_COST * n_drawn + drew_all * len(stored.words)
    for feature in drawn:
        sifting_cost += stored.column_starts[feature + 1] - stored.column_starts[feature]
    # Gathering is quicker only if the node's rows store no more values than this.
    budget = min(sifting_cost // (GATHERING_COST if wants_all or drew_all else 1), len(gathered.found))
    for row in rows:
        budget -= stored.row_starts[row + 1] - stored.row_starts[row]
        if budget < 0:
            return
    for feature in drawn:
        gathered.is_drawn[uint32(feature)] = True
    found = _find_wanted(stored, rows, node.start, wants_all != 0 or drew_all, gathered)
    for feature in drawn:
        gathered.is_drawn[uint32(feature)] = False
    features = _count_by_feature(stored, found, gathered)
    if drew_all:  # in ascending order, as the earlier feature wins a tie
        words = gathered.words[: len(features)]
        for i in range(uint64(len(words))):
            words[i] = uint64(features[i]) << BIN_SHIFT
        sort_by_key(words, gathered.words[len(words) :], len(stored.zero_bins))
        for i in range(uint64(len(words))):
            search.features[i] = features[i] = words[i] >> BIN_SHIFT
        context.n_drawn = max(len(features), 1)  # the choice of a cut needs one, if only to find none
    _place_by_feature(stored, found, features, gathered)


@inline_kernel
def _find_wanted(
    stored: StoredValues, rows: np.ndarray, start: int, wants_all: bool, gathered: Gathered
) -> np.ndarray:
    """For each wanted value of these rows, its place in the table above its position."""
    n_found = uint64(0)
    for i, row in enumerate(rows):
        prefetch(stored.row_features, uint64(stored.row_starts[rows[min(i + 4, len(rows) - 1)]]))
        for place in range(uint64(stored.row_starts[row]), uint64(stored.row_starts[row + 1])):
            if wants_all or gathered.is_drawn[uint32(stored.row_features[place])]:
                gathered.found[n_found] = place << BIN_SHIFT | uint64(start + i)
                n_found += uint64(1)
    return gathered.found[: int64(n_found)]


@inline_kernel
def _count_by_feature(stored: StoredValues, found: np.ndarray, gathered: Gathered) -> np.ndarray:
    """Returns the features that have any."""
    n_features = uint64(0)
    for word in found:
        feature = uint32(stored.row_features[word >> BIN_SHIFT])
        gathered.features[n_features] = feature
        n_features += uint64(gathered.counts[feature] == 0)
        gathered.counts[feature] += 1
    gathered.n_features[0] = n_features
    return gathered.features[: int64(n_features)]


@inline_kernel
def _place_by_feature(
    stored: StoredValues, found: np.ndarray, features: np.ndarray, gathered: Gathered
) -> None:
    n_words = 0
    for feature in features:
        gathered.stops[uint32(feature)] = n_words
        n_words += gathered.counts[uint32(feature)]
    for word in found:
        place = word >> BIN_SHIFT
        feature, bin_index = uint32(stored.row_features[place]), stored.row_bins[place]
        stop = gathered.stops[feature]
        gathered.words[stop] = uint64(bin_index) << BIN_SHIFT | uint64(uint32(word))
        gathered.stops[feature] = stop + 1


@inline_kernel
def is_known_to_be_zero(search: NodeSearch, feature: int) -> bool:
    """Whether the node has been gathered, and stores nothing of the feature."""
    return is_gathered(search) and search.gathered.counts[uint64(feature)] == 0


@kernel
def stored_in_node(state: TreeState, search: NodeSearch, scratch: Scratch, feature: int) -> np.ndarray:
    """The node's words of one feature, in order of bin. It overwrites `scratch.spare`."""
    stored, gathered = state.columns.stored, search.gathered
    if is_gathered(search):
        count, stop = int64(gathered.counts[feature]), int64(gathered.stops[feature])
        words = gathered.words[stop - count : stop]
        if count > 1 and not _are_in_order(words):
            sort_by_key(words, scratch.stored_words, state.columns.n_bins[feature])
        return words
    node, out, n_words = state.nodes[search.context[0].node], scratch.stored_words, uint64(0)
    start, n_rows = uint32(node.start), uint32(node.stop - node.start)
    column = stored.words[stored.column_starts[feature] : stored.column_starts[feature + 1]]
    # Separate loops, as many processors hold back loads until the addresses of earlier stores are known.
    for i in range(uint64(len(column))):
        # Other threads may be moving other nodes' rows, but never to a position of this one.
        scratch.spare[i] = state.positions[uint32(column[i])]
    for i in range(uint64(len(column))):
        position = scratch.spare[i]
        out[n_words] = column[i] >> BIN_SHIFT << BIN_SHIFT | uint64(position)
        n_words += uint64(uint32(position - start) < n_rows)
    return out[: int64(n_words)]


@inline_kernel
def fetch_column(stored: StoredValues, feature: int) -> None:
    """Start loading a column that will be sifted, as drawn ones lie anywhere."""
    first = stored.column_starts[feature]
    for word in range(first, min(stored.column_starts[feature + 1], first + FETCHED_WORDS), WORDS_PER_LINE):
        prefetch(stored.words, uint64(word))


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
    words = stored_in_node(state, search, scratch, feature)
    for i in range(uint64(node.stop - node.start)):
        out[i] = zero_bin
    for word in words:
        out[uint32(uint32(word) - node.start)] = word >> BIN_SHIFT


@kernel
def sparse_bin_of(stored: StoredValues, feature: int, row: int) -> int:
    place = find_stored(stored.row_starts, stored.row_features, row, feature)
    return int64(stored.row_bins[place] if place >= 0 else stored.zero_bins[feature])
