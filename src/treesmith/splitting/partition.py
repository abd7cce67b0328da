"""Carry out a split: move the rows apart, and keep each sorted column in order on both sides."""

from typing import Any

import numpy as np

from treesmith.runtime.intrinsics import claim, copy_words, count_bits
from treesmith.runtime.jit import inline_kernel, int64, kernel, merged_kernel, uint32, uint64
from treesmith.splitting.columns.histogram import read_codes
from treesmith.splitting.simd import LANES, LANES_FIRST, deal, look_up
from treesmith.splitting.state import (
    CLOSED,
    FLAG_BITS,
    LEVELS,
    MISSING,
    MISSING_LEFT,
    NO_CUT,
    PADDING,
    SORTED,
    SPLIT,
    Growth,
    Scratch,
    Search,
)
from treesmith.tree.tree import AXIS, CATEGORY

BATCH = 256


@kernel
def mark_sides(growth: Growth, search: Search, scratch: Scratch, feature: int, cut: Any) -> None:
    """Record a feature's cut in the node, and which of its rows go right."""
    node, feed = growth.nodes[search.goal[0].node], growth.columns.feed[feature]
    node.feature, node.missing, node.middle = feature, cut.missing, cut.middle
    node.kind = CATEGORY if feed == LEVELS else AXIS
    rows, goes_right = growth.rows[node.start : node.stop], growth.goes_right[node.start : node.stop]
    if feed == SORTED:
        _mark_entries(growth, node, growth.entries[growth.entries_of[feature], node.start : node.stop], cut)
        return
    codes = scratch.spare
    read_codes(growth.columns, feature, rows, codes)
    if feed == LEVELS:
        sides = search.level_goes_right[search.level_start[feature] :]
        for i in range(uint64(len(rows))):
            goes_right[i] = sides[codes[i]]
    else:
        _mark_codes(node, rows, goes_right, codes, growth.columns.n_codes[feature] - 1, cut)


@merged_kernel
def _mark_entries(growth: Growth, node: Any, entries: np.ndarray, cut: Any) -> None:
    growth.goes_right[node.start : node.stop] = 0
    stays_left = MISSING * (cut.missing == MISSING_LEFT)
    for entry in entries[cut.index :]:
        growth.goes_right[uint32(entry >> FLAG_BITS)] = not entry & stays_left
    above = entries[cut.index]
    node.row_below = growth.rows[entries[cut.index - 1] >> FLAG_BITS]
    node.row_above = -1 if above & MISSING else growth.rows[above >> FLAG_BITS]


@merged_kernel
def _mark_codes(
    node: Any, rows: np.ndarray, goes_right: np.ndarray, codes: np.ndarray, missing_code: int, cut: Any
) -> None:
    first_right, last_right = uint32(cut.index), uint32(missing_code - (cut.missing == MISSING_LEFT))
    below, above = uint32(0), uint32(missing_code)
    for i in range(uint64(len(rows))):
        goes_right[i] = (codes[i] >= first_right) & (codes[i] <= last_right)
        below = max(below, codes[i] if codes[i] < first_right else uint32(0))
        above = min(above, codes[i] if codes[i] >= first_right else uint32(missing_code))
    node.row_below = rows[_place_of(codes, below)]
    node.row_above = -1 if above == missing_code else rows[_place_of(codes, above)]


@inline_kernel
def _place_of(codes: np.ndarray, code: int) -> int:
    place = uint64(0)
    while codes[place] != code:
        place += uint64(1)
    return place


@kernel
def split_rows(growth: Growth, scratch: Scratch, index: int) -> None:
    """Move a ready node's rows apart, keeping their order, and make its children."""
    node = growth.nodes[index]
    rows, goes_right = growth.rows[node.start : node.stop], growth.goes_right[node.start : node.stop]
    moved_to, spare, n_right = growth.moved_to[node.start :], scratch.spare, 0
    for i in range(uint64(len(rows))):
        n_right += goes_right[i]
    node.n_left = len(rows) - n_right
    start, middle, on_right = uint64(node.start), uint64(node.start + node.n_left), uint64(0)
    for i in range(uint64(len(rows))):
        side = uint64(goes_right[i])
        on_left = start + i - on_right
        moved_to[i] = (on_left + side * (middle + on_right - on_left)) << uint64(FLAG_BITS)
        on_right += side
    for i in range(uint64(len(rows))):
        spare[uint64(moved_to[i] >> FLAG_BITS) - start] = rows[i]
    copy_words(spare, rows, len(rows))
    _make_children(growth, node)


@merged_kernel
def _make_children(growth: Growth, node: Any) -> None:
    node.left, node.state = claim(growth.n_nodes, 2), SPLIT
    direction = growth.limits.monotone[node.feature] if node.kind == AXIS else 0
    for side in range(2):
        child = growth.nodes[node.left + side]
        child.start = node.start + node.n_left * side
        child.stop = node.stop if side else node.start + node.n_left
        child.depth, child.state, child.found, child.gain = node.depth + 1, CLOSED, NO_CUT, 0.0
        child.low = node.middle if direction == 2 * side - 1 else node.low
        child.high = node.middle if direction == 1 - 2 * side else node.high


@kernel
def split_columns(growth: Growth, scratch: Scratch, index: int, first: int, stop: int) -> None:
    """Follow `split_rows` in the sorted ones among these features."""
    node, left, right = growth.nodes[index], scratch.spare, scratch.spare[len(scratch.spare) // 2 :]
    middle = uint32((node.start + node.n_left) << FLAG_BITS)
    for feature in range(first, stop):
        if growth.entries_of[feature] >= 0:
            entries = growth.entries[growth.entries_of[feature], node.start : node.stop]
            # The left side may be dealt in place, unless its last lanes would spill into the next node.
            in_place = len(entries) - node.n_left >= PADDING
            _split_entries(
                entries, growth.moved_to, middle, entries if in_place else left, right, scratch.lanes
            )
            if not in_place:
                copy_words(left, entries, node.n_left)
            copy_words(right, entries[node.n_left :], len(entries) - node.n_left)


@kernel
def sample_columns(growth: Growth, scratch: Scratch, moved_to: np.ndarray, first: int, stop: int) -> None:
    """Copy the entries of a tree's own rows: a split in which the rows left out go right, to nowhere."""
    n_all, middle = len(moved_to), uint32(len(growth.rows) << FLAG_BITS)
    for feature in range(first, stop):
        if growth.entries_of[feature] >= 0:
            out = growth.entries[growth.entries_of[feature]]
            _split_entries(
                growth.columns.cells[feature, :n_all], moved_to, middle, out, scratch.spare, scratch.lanes
            )
            out[len(growth.rows) :] = 0


@merged_kernel
def _split_entries(
    entries: np.ndarray,
    moved_to: np.ndarray,
    middle: int,
    left: np.ndarray,
    right: np.ndarray,
    lanes: np.ndarray,
) -> None:
    """Deal entries to two sides, eight at a time and without a branch.

    An entry may be cut from the one before it on its side if any entry since that one had CUT_BEFORE. In a
    byte with a bit for each lane, an addition carries each such flag past the lanes of the other side.
    """
    n_right, left_carry, right_carry = 0, 1, 1
    moved, flags = lanes[:BATCH], lanes[BATCH:]
    for first in range(0, len(entries), BATCH):
        n_groups = (min(len(entries) - first, BATCH) + LANES - 1) >> 3
        # Looking up and storing are separate loops: many processors hold back every load until the addresses
        # of earlier stores are known, and those depend on the look-ups.
        for group in range(n_groups):
            flags[uint64(group)] = look_up(
                entries, first + LANES * group, moved_to, middle, moved, LANES * group
            )
        for group in range(n_groups):
            to_right, cuts = int64(flags[uint64(group)] & 255), int64(flags[uint64(group)] >> LANES)
            to_left = to_right ^ 255
            left_cuts = to_right + (cuts & to_right) + left_carry
            right_cuts = to_left + (cuts & to_left) + right_carry
            left_carry, right_carry = left_cuts >> LANES, right_cuts >> LANES
            cuts |= left_cuts & to_left | right_cuts & to_right
            done = LANES * group
            deal(
                moved,
                done,
                cuts,
                (LANES_FIRST[uint64(to_left)], left, first + done - n_right),
                (LANES_FIRST[uint64(to_right)], right, n_right),
            )
            n_right += count_bits(to_right)
