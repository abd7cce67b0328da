"""Keeps each side's quantiles, and its sums below them, up to date as the scan moves rows to the left.

A quantile points at a level. One more row moves it by a level or none, and a bit for each level that the side
holds leads it past the others. All sums are exact, so it finds the same as if it had started afresh.
"""

import numpy as np

from treesmith.compiler.program import AT_LOWER, BELOW_LOWER, LOWER, LOWER_PLACE, UPPER, UPPER_PLACE
from treesmith.runtime.intrinsics import call, highest_bit, lowest_bit, prefetch
from treesmith.runtime.jit import inline_kernel, int64, kernel, merged_kernel, uint32, uint64
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT
from treesmith.splitting.state import NodeSearch, PackedProgram, PassScratch, Scratch, TreeState
from treesmith.splitting.statistics.sums import first_sum

IS_RIGHT, LOWER_IS_STRICT, UPPER_IS_STRICT = range(3)  # the columns of `Quantiles.flags`


@kernel
def list_levels(state: TreeState, search: NodeSearch, start: int, stop: int) -> None:
    """Number the distinct keys of a node that has been arranged, and add up each one's rows."""
    passes, rows = state.program.passes, search.passes
    arranged, level = rows.arranged, -1
    for row in arranged.sequences[passes.order, 1 : arranged.n_rows[0] + 1]:
        record, place = arranged.records[uint32(row)], uint32(arranged.places[uint32(row)])
        rows.level_of[place] = -1
        if record[passes.members]:  # with no flag this is the weight, which is never 0
            if level < 0 or record[passes.key] != rows.keys[level]:
                level += 1
                rows.keys[level] = record[passes.key]
                rows.totals[level] = 0j
            rows.level_of[place] = level
            for pair in range(rows.totals.shape[1]):
                rows.totals[level, pair] += state.values[pair, start + place]
    rows.n_levels[0] = level + 1


def follow_quantiles(
    state: TreeState, search: NodeSearch, scratch: Scratch, length: int, n_cuts: int
) -> None:
    """Move the entries of `scratch.block`, and fill the quantiles' slots at its `n_cuts` cuts."""
    program, work, levels = state.program, scratch.passes, scratch.passes.block_levels
    start, slots = state.nodes[search.context[0].node].start, scratch.left[program.layout.first_pass_slot :]
    if not work.has_moved[0]:
        work.has_moved[0] = True
        _put_all_right(program, search, work)
    if n_cuts:
        call(program.passes.places, (scratch.left, search.sums, slots, n_cuts))
    for i in range(uint64(length)):
        levels[i] = search.passes.level_of[uint32((scratch.block[i] >> ENTRY_SHIFT) - start)]
    for i in range(uint64(length)):
        prefetch(work.level_sums[uint32(max(levels[i], 0))], 0)
    cut, n_pairs = 0, work.side_sums.shape[1]
    for i in range(uint64(length)):
        entry, level = scratch.block[i], int64(levels[i])
        if n_cuts and entry & CUT_BEFORE:
            for quantile in range(len(work.pointers)):
                _report(program, search, work, quantile, slots, cut)
            cut += 1
        if level < 0:
            continue
        sums = work.level_sums[uint64(level)]
        for pair in range(uint64(n_pairs)):
            value = state.values[pair, uint32(entry >> ENTRY_SHIFT)]
            sums[pair] += value
            sums[uint64(n_pairs) + pair] -= value
            work.side_sums[0, pair] += value
            work.side_sums[1, pair] -= value
            for quantile in range(uint64(len(work.pointers))):
                share = (level < work.pointers[quantile]) * (
                    1.0 - 2.0 * program.passes.flags[quantile, IS_RIGHT]
                )
                work.below[quantile, pair] += complex(share * value.real, share * value.imag)
        word, bit = uint64(level) >> uint64(6), uint64(level & 63)
        work.occupied[0, word] |= uint64(1) << bit
        work.occupied[1, word] &= ~(uint64(first_sum(program, sums[n_pairs]) == 0) << bit)


@merged_kernel
def _put_all_right(program: PackedProgram, search: NodeSearch, work: PassScratch) -> None:
    n_levels, n_pairs = search.passes.n_levels[0], work.side_sums.shape[1]
    work.occupied[0, : n_levels // 64 + 1] = 0
    work.occupied[1, : n_levels // 64 + 1] = ~uint64(0)
    work.pointers[:] = 0
    work.below[:] = 0j
    for pair in range(uint64(n_pairs)):
        total = 0j
        for level in range(uint64(n_levels)):
            work.level_sums[level, pair] = 0j
            work.level_sums[level, uint64(n_pairs) + pair] = search.passes.totals[level, pair]
            total += search.passes.totals[level, pair]
        work.side_sums[0, pair], work.side_sums[1, pair] = 0j, total


@merged_kernel
def _report(
    program: PackedProgram,
    search: NodeSearch,
    work: PassScratch,
    quantile: int,
    all_slots: np.ndarray,
    cut: int,
) -> None:
    """Move a quantile to its place, which is in its slots, and fill in the rest of them."""
    flags, n_columns, n_pairs = (
        program.passes.flags[quantile],
        program.passes.n_columns,
        work.side_sums.shape[1],
    )
    slots, side = all_slots[quantile * (BELOW_LOWER + 2 * n_columns) :], flags[IS_RIGHT]
    sums, own, below, occupied = work.level_sums, side * n_pairs, work.below[quantile], work.occupied[side]
    weight, level = first_sum(program, work.side_sums[side, 0]), work.pointers[quantile]
    place, is_strict = slots[LOWER_PLACE, cut], flags[LOWER_IS_STRICT]
    through = first_sum(program, below[0] + sums[level, own])
    while through < weight and _is_reached(through, place, is_strict):
        for pair in range(n_pairs):
            below[pair] += sums[level, own + pair]
        level = _next_level(occupied, level)
        through = first_sum(program, below[0] + sums[level, own])
    before = first_sum(program, below[0])
    while before > 0 and (before == weight or not _is_reached(before, place, is_strict)):
        level, through = _previous_level(occupied, level), before
        for pair in range(n_pairs):
            below[pair] -= sums[level, own + pair]
        before = first_sum(program, below[0])
    work.pointers[quantile] = upper = level
    if through < weight and _is_reached(through, slots[UPPER_PLACE, cut], flags[UPPER_IS_STRICT]):
        upper = _next_level(occupied, level)
    slots[LOWER, cut] = search.passes.keys[level] if weight else np.nan
    slots[UPPER, cut] = search.passes.keys[upper] if weight else np.nan
    for column in range(n_columns):
        pair = column if program.is_wide else column >> 1
        slots[BELOW_LOWER + 2 * column, cut] = _column_of(program, below[pair], column)
        slots[AT_LOWER + 2 * column, cut] = _column_of(program, sums[level, own + pair], column)


@inline_kernel
def _column_of(program: PackedProgram, pair: complex, column: int) -> float:
    return pair.imag if column & 1 and not program.is_wide else first_sum(program, pair)


@inline_kernel
def _is_reached(before: float, place: float, is_strict: int) -> bool:
    return (before < place) | (before == 0) | ((before == place) & (is_strict == 0))


@inline_kernel
def _next_level(occupied: np.ndarray, level: int) -> int:
    word = uint64(level) >> uint64(6)
    bits = occupied[word] & ~uint64(1) << uint64(level & 63)
    while not bits:
        word += uint64(1)
        bits = occupied[word]
    return int64(word << uint64(6)) + lowest_bit(bits)


@inline_kernel
def _previous_level(occupied: np.ndarray, level: int) -> int:
    word = uint64(level) >> uint64(6)
    bits = occupied[word] & ~(~uint64(0) << uint64(level & 63))
    while not bits:
        word -= uint64(1)
        bits = occupied[word]
    return int64(word << uint64(6)) + highest_bit(bits)
