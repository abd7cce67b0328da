"""Keeps each side's quantiles, and its sums below them, up to date as the scan moves rows to the left.

A quantile points at a level. One more row moves it by a level or none, and a bit for each level that the side
holds leads it past the others. All sums are exact, so it finds the same as if it had started afresh.
"""

import numpy as np

from treesmith.compiler.program import AT_LOWER, BELOW_LOWER, LOWER, LOWER_PLACE, UPPER, UPPER_PLACE
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import call, highest_bit, lowest_bit, prefetch
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, EPSILON
from treesmith.splitting.state import NodeSearch, PackedProgram, PassScratch, Scratch, TreeState
from treesmith.splitting.statistics.pair_vectors import first_sum, slot_floats

FIELD, MEMBERS, ORDER = range(3)  # the columns of `Quantiles.keys`
KEY, IS_RIGHT, LOWER_IS_STRICT, UPPER_IS_STRICT = range(4)  # the columns of `Quantiles.flags`
TINY = 1e-300  # the least place, which the lowest level that the side holds reaches


@kernel
def list_levels(state: TreeState, search: NodeSearch, key: int, start: int) -> None:
    """Number a key's distinct values in a node that has been arranged, and add up each one's rows."""
    passes, rows = state.program.passes, search.passes
    field, members, order = passes.keys[key, FIELD], passes.keys[key, MEMBERS], passes.keys[key, ORDER]
    band_slots, n_pairs = passes.band_slots[key], passes.band_slots.shape[1] // 2
    level_of, keys, totals = rows.level_of[key], rows.keys[key], rows.totals[key * n_pairs :]
    arranged, level = rows.arranged, -1
    for i in range(1, arranged.n_rows[0] + 1):
        row = uint32(arranged.sequences[order, i] if order else i)
        record, place = arranged.records[row], uint32(arranged.places[row])
        level_of[place] = -1
        if record[members]:  # with no flag this is the weight, which is never 0
            if level < 0 or record[field] != keys[level]:
                level += 1
                keys[level] = record[field]
                for pair in range(n_pairs):
                    totals[pair, level] = 0j
            level_of[place] = level
            for pair in range(n_pairs):
                totals[pair, level] += _band_pair(state.values, band_slots, pair, start + place)
    rows.n_levels[key] = level + 1


@inline_kernel
def _band_pair(values: np.ndarray, band_slots: np.ndarray, pair: int, position: int) -> complex:
    first, second = slot_floats(values, band_slots[2 * pair]), slot_floats(values, band_slots[2 * pair + 1])
    return complex(first[2 * position], second[2 * position])


@entry_point
def follow_quantiles(
    state: TreeState, search: NodeSearch, scratch: Scratch, length: int, n_cuts: int
) -> None:
    """Move the entries of `scratch.block`, and fill the quantiles' slots at its `n_cuts` cuts."""
    program, work = state.program, scratch.passes
    start, slots = state.nodes[search.context[0].node].start, scratch.left[program.layout.first_pass_slot :]
    if n_cuts:
        call(program.passes.places, (scratch.left, search.sums, slots, n_cuts))
    flags = program.passes.flags
    for quantile in range(len(work.pointers)):
        if quantile == 0 or flags[quantile, KEY] != flags[quantile - 1, KEY]:
            level_of = search.passes.level_of[flags[quantile, KEY]]
            for i in range(uint64(length)):
                position = uint32(scratch.block[i] >> ENTRY_SHIFT)
                work.block_levels[i] = level_of[uint32(position - start)]
        if not work.has_moved[0]:
            _start_over(program, search, work, quantile)
        own_slots = slots[quantile * program.passes.n_slots // len(work.pointers) :]
        block, n_pairs = scratch.block[:length], work.below.shape[1]
        if n_pairs == 1 and not program.is_wide:  # the usual case, for which the compiler drops the rest
            _follow(state, search, work, quantile, block, own_slots, n_cuts > 0, 1, False)
        else:
            _follow(
                state, search, work, quantile, block, own_slots, n_cuts > 0, n_pairs, program.is_wide != 0
            )
    work.has_moved[0] = True


@inline_kernel
def _start_over(program: PackedProgram, search: NodeSearch, work: PassScratch, quantile: int) -> None:
    """Put every row on the right."""
    key, n_pairs = program.passes.flags[quantile, KEY], work.below.shape[1]
    n_levels, totals = search.passes.n_levels[key], search.passes.totals[key * n_pairs :]
    is_right = program.passes.flags[quantile, IS_RIGHT]
    work.occupied[quantile, : n_levels // 64 + 1] = ~uint64(0) * uint64(is_right)
    work.pointers[quantile] = 0
    work.below[quantile] = 0j
    for pair in range(n_pairs):
        sums, total = work.level_sums[quantile * n_pairs + pair], 0j
        for level in range(uint64(n_levels)):
            sums[level] = totals[pair, level] if is_right else 0j
            total += sums[level] if pair == 0 else 0j
        if pair == 0:
            work.side_sums[quantile] = total


@inline_kernel
def _follow(
    state: TreeState,
    search: NodeSearch,
    work: PassScratch,
    quantile: int,
    block: np.ndarray,
    slots: np.ndarray,
    reports: bool,
    n_pairs: int,
    is_wide: bool,
) -> None:
    """The first pair of columns, which holds the weight, stays in registers."""
    passes, values = state.program.passes, state.values
    flags, occupied, levels = passes.flags[quantile], work.occupied[quantile], work.block_levels
    keys, band_slots = search.passes.keys[flags[KEY]], passes.band_slots[flags[KEY]]
    weights, seconds = slot_floats(values, 0), slot_floats(values, band_slots[1])
    all_sums, all_below = work.level_sums[quantile * n_pairs :], work.below[quantile]
    sums, below = all_sums[0], all_below[0]
    total, level = work.side_sums[quantile], uint64(work.pointers[quantile])
    sign = 1.0 - 2.0 * flags[IS_RIGHT]  # a row that moves joins the left side, and leaves the right
    # A place that is not strict is moved up by its last bit, so that one comparison serves both kinds.
    lower_scale = 1 + EPSILON * (1 - flags[LOWER_IS_STRICT])
    upper_scale = 1 + EPSILON * (1 - flags[UPPER_IS_STRICT])
    cut = uint64(0)
    for i in range(uint64(len(block))):
        prefetch(sums, max(levels[i], 0))
    for i in range(uint64(len(block))):
        if reports and block[i] & CUT_BEFORE:
            # The lower value is the last level with less than this weight before it.
            weight = first_sum(total, is_wide)
            place = min(max(slots[LOWER_PLACE, cut] * lower_scale, TINY), weight)
            if n_pairs == 1:
                level, below = _step(occupied, sums, level, below, place, is_wide)
            while first_sum(below + sums[level], is_wide) < place:
                below += sums[level]
                for pair in range(1, n_pairs):
                    all_below[pair] += all_sums[pair, level]
                level = _next_level(occupied, level)
            while first_sum(below, is_wide) >= place and weight > 0:
                level = _previous_level(occupied, level)
                below -= sums[level]
                for pair in range(1, n_pairs):
                    all_below[pair] -= all_sums[pair, level]
            upper = level
            if first_sum(below + sums[level], is_wide) < min(slots[UPPER_PLACE, cut] * upper_scale, weight):
                upper = _next_level(occupied, level)
            slots[LOWER, cut] = keys[level] if weight > 0 else np.nan
            slots[UPPER, cut] = keys[upper] if weight > 0 else np.nan
            _report(slots, cut, 0, below, sums[level], is_wide)
            for pair in range(1, n_pairs):
                _report(slots, cut, pair, all_below[pair], all_sums[pair, level], is_wide)
            cut += uint64(1)
        if levels[i] >= 0:
            moved, position = uint64(levels[i]), uint32(block[i] >> ENTRY_SHIFT)
            is_below, index = 1.0 * (moved < level), uint64(2) * position
            value = _times(sign, complex(weights[index], seconds[index]))
            total += value
            below += _times(is_below, value)
            sums[moved] = at_level = sums[moved] + value
            for pair in range(1, n_pairs):
                value = _times(sign, _band_pair(values, band_slots, pair, position))
                all_below[pair] += _times(is_below, value)
                all_sums[pair, moved] += value
            word, bit = moved >> uint64(6), moved & uint64(63)
            is_held = uint64(first_sum(at_level, is_wide) > 0)
            occupied[word] = occupied[word] & ~(uint64(1) << bit) | is_held << bit
    all_below[0], work.side_sums[quantile], work.pointers[quantile] = below, total, level


@inline_kernel
def _step(
    occupied: np.ndarray, sums: np.ndarray, level: int, below: complex, place: float, is_wide: bool
) -> tuple[int, complex]:
    """Move one level towards the place, within a word of `occupied`.

    That mostly gets there. Which way it goes is a toss-up, so no branch decides it.
    """
    one, bit = uint64(1), level & uint64(63)
    first, word = level - bit, occupied[level >> uint64(6)]
    higher = first + uint64(lowest_bit(word & ~one << bit | one << uint64(63)))
    lower = first + uint64(highest_bit(word & ~(~uint64(0) << bit) | one))
    rises = uint64((first_sum(below + sums[level], is_wide) < place) & (higher != level))
    falls = uint64((first_sum(below, is_wide) >= place) & (lower != level))
    below += _times(1.0 * rises, sums[level]) - _times(1.0 * falls, sums[lower])
    return level + rises * (higher - level) - falls * (level - lower), below


@inline_kernel
def _times(factor: float, pair: complex) -> complex:
    return complex(factor * pair.real, factor * pair.imag)


@inline_kernel
def _report(slots: np.ndarray, cut: int, pair: int, below: complex, at: complex, is_wide: bool) -> None:
    """Write a pair's sums below the lower value and at it."""
    first = uint64(2 * pair if is_wide else 4 * pair)
    slots[first + uint64(BELOW_LOWER), cut] = first_sum(below, is_wide)
    slots[first + uint64(AT_LOWER), cut] = first_sum(at, is_wide)
    if not is_wide:
        slots[first + uint64(BELOW_LOWER + 2), cut] = below.imag
        slots[first + uint64(AT_LOWER + 2), cut] = at.imag


@inline_kernel
def _next_level(occupied: np.ndarray, level: int) -> int:
    word = level >> uint64(6)
    bits = occupied[word] & ~uint64(1) << (level & uint64(63))
    while not bits:
        word += uint64(1)
        bits = occupied[word]
    return word << uint64(6) | uint64(lowest_bit(bits))


@inline_kernel
def _previous_level(occupied: np.ndarray, level: int) -> int:
    word = level >> uint64(6)
    bits = occupied[word] & ~(~uint64(0) << (level & uint64(63)))
    while not bits:
        word -= uint64(1)
        bits = occupied[word]
    return word << uint64(6) | uint64(highest_bit(bits))
