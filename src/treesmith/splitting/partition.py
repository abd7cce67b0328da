"""Carry out a split: move the rows apart, and keep each presorted column in order on both sides."""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import claim, copy_words, count_bits, prefetch
from treesmith.runtime.jit import inline_kernel, uint32, uint64
from treesmith.runtime.structs import Words
from treesmith.splitting.columns.histogram import read_bins
from treesmith.splitting.columns.sparse import is_sparse
from treesmith.splitting.columns.subtraction import hand_down_slot
from treesmith.splitting.records import (
    CATEGORICAL,
    CLOSED,
    CUT_BEFORE,
    ENTRY_SHIFT,
    MISSING,
    MISSING_GO_LEFT,
    NO_CUT,
    PRESORTED,
    SPLIT,
    CutRecord,
    NodeRecord,
)
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
from treesmith.splitting.words import (
    ALL_WORDS,
    WORD_LANES,
    append_words,
    destinations,
    lanes_below,
    lanes_with,
    load_words,
    look_up,
    store_words,
    with_flags,
)
from treesmith.tree.tree import AXIS, CATEGORY

ENTRY_BATCH = 256


@entry_point
def mark_sides(state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, cut: CutRecord) -> None:
    """Record a feature's cut in the node, and which of its rows go right."""
    node, layout = state.nodes[search.context[0].node], state.columns.layouts[feature]
    node.feature, node.missing, node.middle = feature, cut.missing, cut.middle
    node.shrinkage = cut.shrinkage
    node.kind = CATEGORY if layout == CATEGORICAL else AXIS
    rows, goes_right = state.rows[node.start : node.stop], state.goes_right[node.start : node.stop]
    if layout == PRESORTED:
        _mark_entries(state, node, state.entries[state.entries_of[feature], node.start : node.stop], cut)
        return
    bins = scratch.spare
    read_bins(state, search, scratch, feature, bins)
    if layout == CATEGORICAL:
        sides = search.category_sides[search.side_start[feature] :]
        for i in range(uint64(len(rows))):
            goes_right[i] = sides[bins[i]]
    else:
        _mark_bins(node, rows, goes_right, bins, state.columns.n_bins[feature] - 1, cut)


@inline_kernel
def _mark_entries(state: TreeState, node: NodeRecord, entries: np.ndarray, cut: CutRecord) -> None:
    state.goes_right[node.start : node.stop] = 0
    stays_left = MISSING if cut.missing == MISSING_GO_LEFT else 0
    for entry in entries[cut.index :]:
        state.goes_right[uint32(entry >> ENTRY_SHIFT)] = not entry & stays_left
    above = entries[cut.index]
    node.row_below = state.rows[entries[cut.index - 1] >> ENTRY_SHIFT]
    node.row_above = -1 if above & MISSING else state.rows[above >> ENTRY_SHIFT]


@inline_kernel
def _mark_bins(
    node: NodeRecord,
    rows: np.ndarray,
    goes_right: np.ndarray,
    bins: np.ndarray,
    missing_bin: int,
    cut: CutRecord,
) -> None:
    first_right, last_right = uint32(cut.index), uint32(missing_bin - (cut.missing == MISSING_GO_LEFT))
    below, above = uint32(0), uint32(missing_bin)
    for i in range(uint64(len(rows))):
        goes_right[i] = (bins[i] >= first_right) & (bins[i] <= last_right)
        below = max(below, bins[i] if bins[i] < first_right else uint32(0))
        above = min(above, bins[i] if bins[i] >= first_right else uint32(missing_bin))
    node.row_below = rows[_place_of(bins, below)]
    node.row_above = -1 if above == missing_bin else rows[_place_of(bins, above)]


@inline_kernel
def _place_of(bins: np.ndarray, bin_index: int) -> int:
    place = uint64(0)
    while bins[place] != bin_index:
        place += uint64(1)
    return place


@entry_point
def split_rows(state: TreeState, scratch: Scratch, index: int) -> None:
    """Move a node's rows apart by `goes_right`, keeping their order, and make its children."""
    node = state.nodes[index]
    rows, goes_right = state.rows[node.start : node.stop], state.goes_right[node.start : node.stop]
    n_right = 0
    for i in range(uint64(len(rows))):
        n_right += goes_right[i]
    node.n_left = len(rows) - n_right
    n_right = 0
    for first in range(0, len(rows), WORD_LANES):
        lanes, words = _lanes_before(len(rows) - first), load_words(rows, first)
        to_right, n_left = lanes_with(load_words(goes_right, first), 1) & lanes, first - n_right
        if len(state.entries):
            places = destinations(to_right, node.start + n_left, node.start + node.n_left + n_right)
            if lanes == ALL_WORDS:
                store_words(state.moved_to, node.start + first, places, ALL_WORDS)
            else:
                store_words(state.moved_to, node.start + first, places, lanes)
        append_words(rows, n_left, words, lanes ^ to_right, lanes == ALL_WORDS)
        append_words(scratch.spare, n_right, words, to_right, True)
        n_right += count_bits(to_right)
    copy_words(scratch.spare, rows[node.n_left :], n_right)
    if is_sparse(state):
        for i in range(uint64(len(rows))):
            state.positions[uint32(rows[i])] = uint64(node.start) + i
    _make_children(state, index)


@inline_kernel
def _make_children(state: TreeState, index: int) -> None:
    node = state.nodes[index]
    node.left = claim(state.n_nodes, 2)
    node.status = SPLIT
    direction = state.limits.monotone[node.feature] if node.kind == AXIS else 0
    for side in range(2):
        child = state.nodes[node.left + side]
        child.start = node.start + node.n_left if side else node.start
        child.stop = node.stop if side else node.start + node.n_left
        child.parent, child.depth = index, node.depth + 1
        child.status, child.found, child.gain = CLOSED, NO_CUT, 0.0
        child.low = node.middle if direction == 2 * side - 1 else node.low
        child.high = node.middle if direction == 1 - 2 * side else node.high
    hand_down_slot(state, node)


@entry_point
def split_columns(state: TreeState, index: int, scratch: Scratch, first: int, stop: int) -> None:
    """Follow `split_rows` in the presorted ones among these features."""
    node = state.nodes[index]
    middle = uint32((node.start + node.n_left) << ENTRY_SHIFT)
    for feature in range(first, stop):
        if state.entries_of[feature] >= 0:
            entries = state.entries[state.entries_of[feature], node.start : node.stop]
            _split_entries(entries, state.moved_to, middle, entries, scratch, True)
            copy_words(scratch.spare, entries[node.n_left :], len(entries) - node.n_left)


@entry_point
def sample_columns(state: TreeState, moved_to: Words, scratch: Scratch, first: int, stop: int) -> None:
    """Copy the entries of a tree's own rows: a split whose right side, the rows left out, is thrown away."""
    n_all, middle = len(moved_to), uint32(len(state.rows) << ENTRY_SHIFT)
    for feature in range(first, stop):
        if state.entries_of[feature] >= 0:
            entries, out = state.columns.ranks[feature, :n_all], state.entries[state.entries_of[feature]]
            _split_entries(entries, moved_to, middle, out, scratch, False)
            out[len(state.rows) :] = 0


@inline_kernel
def _split_entries(
    entries: np.ndarray, moved_to: np.ndarray, middle: int, left: np.ndarray, work: Scratch, keeps_right: bool
) -> None:
    """Send entries to `left`, which may be `entries` itself, and to `work.spare`, sixteen at a time.

    An entry may be cut from the one before it on its side if any entry since that one had CUT_BEFORE. In a
    number with a bit for each lane, an addition carries each such flag past the lanes of the other side.
    """
    n_left, left_carry, right_carry = 0, 1, 1
    for batch in range(0, len(entries), ENTRY_BATCH):
        stop = min(len(entries), batch + ENTRY_BATCH)
        # Looking up and storing are separate loops: many processors hold back every load until the addresses
        # of earlier stores are known, and those depend on the look-ups.
        for first in range(batch, stop, WORD_LANES):
            store_words(work.lanes, first - batch, look_up(entries, first, moved_to), ALL_WORDS)
        for first in range(batch, stop, WORD_LANES):
            prefetch(entries, first + 2 * ENTRY_BATCH)
            old, new = load_words(entries, first), load_words(work.lanes, first - batch)
            to_left, cuts = lanes_below(new, middle), lanes_with(old, CUT_BEFORE)
            to_right = to_left ^ ALL_WORDS
            left_cuts = to_right + (cuts & to_right) + left_carry
            right_cuts = to_left + (cuts & to_left) + right_carry
            left_carry, right_carry = left_cuts >> WORD_LANES, right_cuts >> WORD_LANES
            new = with_flags(new, old, cuts | left_cuts & to_left | right_cuts & to_right)
            if keeps_right:
                append_words(work.spare, first - n_left, new, to_right, True)
            if stop - first >= WORD_LANES:
                append_words(left, n_left, new, to_left, True)
            else:  # what follows belongs to another node, and maybe to another thread
                append_words(left, n_left, new, to_left & _lanes_before(stop - first), False)
            n_left += count_bits(to_left)


@inline_kernel
def _lanes_before(count: int) -> int:
    return (1 << min(count, WORD_LANES)) - 1
