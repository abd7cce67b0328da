"""Carry out a split: move the rows apart, and keep each presorted column in order on both sides."""

from typing import Any

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import claim, copy_words, count_bits
from treesmith.runtime.jit import inline_kernel, int64, uint32, uint64
from treesmith.runtime.structs import Words
from treesmith.splitting.columns.histogram import read_bins
from treesmith.splitting.records import (
    CATEGORICAL,
    CLOSED,
    ENTRY_SHIFT,
    MISSING,
    MISSING_GO_LEFT,
    NO_CUT,
    PADDING,
    PRESORTED,
    SPLIT,
    CutRecord,
)
from treesmith.splitting.simd import LANES, LANES_FIRST, look_up, store_sides
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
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
    read_bins(state.columns, feature, rows, bins)
    if layout == CATEGORICAL:
        sides = search.category_sides[search.side_start[feature] :]
        for i in range(uint64(len(rows))):
            goes_right[i] = sides[bins[i]]
    else:
        _mark_bins(node, rows, goes_right, bins, state.columns.n_bins[feature] - 1, cut)


@inline_kernel
def _mark_entries(state: TreeState, node: Any, entries: np.ndarray, cut: Any) -> None:
    state.goes_right[node.start : node.stop] = 0
    stays_left = MISSING if cut.missing == MISSING_GO_LEFT else 0
    for entry in entries[cut.index :]:
        state.goes_right[uint32(entry >> ENTRY_SHIFT)] = not entry & stays_left
    above = entries[cut.index]
    node.row_below = state.rows[entries[cut.index - 1] >> ENTRY_SHIFT]
    node.row_above = -1 if above & MISSING else state.rows[above >> ENTRY_SHIFT]


@inline_kernel
def _mark_bins(
    node: Any, rows: np.ndarray, goes_right: np.ndarray, bins: np.ndarray, missing_bin: int, cut: Any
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
    moved_to, spare = state.moved_to[node.start :], scratch.spare
    n_right = 0
    for i in range(uint64(len(rows))):
        n_right += goes_right[i]
    node.n_left = len(rows) - n_right
    start, middle, on_right = uint64(node.start), uint64(node.start + node.n_left), uint64(0)
    for i in range(uint64(len(rows))):
        side = uint64(goes_right[i])
        on_left = start + i - on_right
        moved_to[i] = (on_left + side * (middle + on_right - on_left)) << uint64(ENTRY_SHIFT)
        on_right += side
    for i in range(uint64(len(rows))):
        spare[uint64(moved_to[i] >> ENTRY_SHIFT) - start] = rows[i]
    copy_words(spare, rows, len(rows))
    _make_children(state, node)


@inline_kernel
def _make_children(state: TreeState, node: Any) -> None:
    node.left = claim(state.n_nodes, 2)
    node.status = SPLIT
    direction = state.limits.monotone[node.feature] if node.kind == AXIS else 0
    for side in range(2):
        child = state.nodes[node.left + side]
        child.start = node.start + node.n_left if side else node.start
        child.stop = node.stop if side else node.start + node.n_left
        child.depth = node.depth + 1
        child.status, child.found, child.gain = CLOSED, NO_CUT, 0.0
        child.low = node.middle if direction == 2 * side - 1 else node.low
        child.high = node.middle if direction == 1 - 2 * side else node.high


@entry_point
def split_columns(state: TreeState, index: int, scratch: Scratch, first: int, stop: int) -> None:
    """Follow `split_rows` in the presorted ones among these features."""
    node, left, right = state.nodes[index], scratch.spare, scratch.spare[len(scratch.spare) // 2 :]
    middle = uint32((node.start + node.n_left) << ENTRY_SHIFT)
    for feature in range(first, stop):
        if state.entries_of[feature] >= 0:
            entries = state.entries[state.entries_of[feature], node.start : node.stop]
            # The left side may be written in place, unless its last lanes would spill into the next node.
            in_place = len(entries) - node.n_left >= PADDING
            _split_entries(entries, state.moved_to, middle, entries if in_place else left, right, scratch)
            if not in_place:
                copy_words(left, entries, node.n_left)
            copy_words(right, entries[node.n_left :], len(entries) - node.n_left)


@entry_point
def sample_columns(state: TreeState, moved_to: Words, scratch: Scratch, first: int, stop: int) -> None:
    """Copy the entries of a tree's own rows: a split whose right side, the rows left out, is thrown away."""
    n_all, middle = len(moved_to), uint32(len(state.rows) << ENTRY_SHIFT)
    for feature in range(first, stop):
        if state.entries_of[feature] >= 0:
            entries, out = state.columns.ranks[feature, :n_all], state.entries[state.entries_of[feature]]
            _split_entries(entries, moved_to, middle, out, scratch.spare, scratch)
            out[len(state.rows) :] = 0


@inline_kernel
def _split_entries(
    entries: np.ndarray, moved_to: np.ndarray, middle: int, left: np.ndarray, right: np.ndarray, work: Scratch
) -> None:
    """Send entries to two sides, eight at a time and without a branch.

    An entry may be cut from the one before it on its side if any entry since that one had CUT_BEFORE. In a
    byte with a bit for each lane, an addition carries each such flag past the lanes of the other side.
    """
    n_right, left_carry, right_carry = 0, 1, 1
    moved, flags = work.lanes[:ENTRY_BATCH], work.lanes[ENTRY_BATCH:]
    for first in range(0, len(entries), ENTRY_BATCH):
        n_groups = (min(len(entries) - first, ENTRY_BATCH) + LANES - 1) >> 3
        # Looking up and storing are separate loops: many processors hold back every load until the addresses
        # of earlier stores are known, and those depend on the look-ups.
        for group in range(n_groups):
            done = LANES * group
            flags[uint64(group)] = look_up(entries, first + done, moved_to, middle, moved, done)
        for group in range(n_groups):
            to_right, cuts = int64(flags[uint64(group)] & 255), int64(flags[uint64(group)] >> LANES)
            to_left = to_right ^ 255
            left_cuts = to_right + (cuts & to_right) + left_carry
            right_cuts = to_left + (cuts & to_left) + right_carry
            left_carry, right_carry = left_cuts >> LANES, right_cuts >> LANES
            cuts |= left_cuts & to_left | right_cuts & to_right
            done = LANES * group
            left_side = LANES_FIRST[uint64(to_left)], left, first + done - n_right
            store_sides(moved, done, cuts, left_side, (LANES_FIRST[uint64(to_right)], right, n_right))
            n_right += count_bits(to_right)
