"""The one scan: add up entries in order, and have the formula score a block of cuts at a time."""

from typing import Any

import numpy as np

from treesmith.compiler.program import BLOCK
from treesmith.runtime.intrinsics import call, copy_words, lowest_bit, prefetch
from treesmith.runtime.jit import inline_kernel, int64, kernel, merged_kernel, uint64
from treesmith.splitting.simd import LANES, lanes_within, largest_finite
from treesmith.splitting.state import (
    CACHED_ROWS,
    CUT_BEFORE,
    FLAG_BITS,
    FOUND,
    FROM_PATTERNS,
    FROM_ROWS,
    FROM_TALLY,
    ONLY_DISQUALIFIED,
    Growth,
    Scratch,
    Search,
)
from treesmith.splitting.statistics.sums import reads_patterns

BALANCED_ROWS = 256  # above this, equally useless cuts are taken near the middle, to keep the tree shallow
WIDE_TIE = 1 / 16  # of a rounding bound


@inline_kernel
def clear_cut(cut: Any) -> None:
    cut.score, cut.bound, cut.trust, cut.found, cut.missing = -np.inf, 0.0, 1.0, 0, 0


@inline_kernel
def tie_margin(growth: Growth, bound: float) -> float:
    """How close two scores must be to tie.

    A bound allows for the worst at every step. Beside a huge row that is several small rows' worth, which
    the floats themselves still tell apart.
    """
    return bound * WIDE_TIE if growth.metric.is_wide else bound


@inline_kernel
def restart(growth: Growth, search: Search, scratch: Scratch) -> None:
    """Put every row on the right."""
    metric, running = growth.metric, scratch.running
    for column in range(uint64(metric.n_columns)):
        running[column] = 0.0
    if search.goal[0].label_use:
        running[metric.n_columns : metric.n_slots] = 0.0
        running[metric.n_columns + 1] = search.sums[metric.n_columns]
        running[metric.n_columns + 3] = search.sums[metric.n_columns + 2]


@kernel
def scan(
    growth: Growth,
    search: Search,
    scratch: Scratch,
    tallied: bool,
    entries: np.ndarray,
    first: int,
    direction: int,
    cut: Any,
) -> bool:
    """Move the entries to the left one by one, and try each cut before entry `first` or a later one.

    The entries index the scratch's tally if `tallied`, and otherwise the growth's table. A `direction` of 1
    or -1 makes the answer rise or fall from left to right. Returns whether `cut` was bettered.
    """
    metric, goal = growth.metric, search.goal[0]
    by_pattern = not tallied and reads_patterns(growth, len(entries))
    source = FROM_TALLY if tallied else FROM_PATTERNS if by_pattern else FROM_ROWS
    table = scratch.tally if tallied else metric.pattern_values if by_pattern else growth.table
    bettered, start = False, 0
    while start < len(entries):
        stop = min(start + BLOCK, first if start < first else len(entries), len(entries))
        block = entries[start:stop]
        ahead = entries[stop : stop + BLOCK * (len(entries) > CACHED_ROWS and not by_pattern)]
        if by_pattern:
            _to_patterns(growth.patterns, block, scratch.block)
            block = scratch.block[: len(block)]
        n_cuts = 0
        for pair in range(goal.n_pairs):
            n_cuts = _add_up_pair(table[pair], block, ahead, scratch, 2 * pair)
        if goal.label_use:  # after the pairs, as an odd last column spills into the first summary
            if not by_pattern:
                copy_words(block, scratch.block, len(block))
            call(growth.searches.add_up_labels, (growth, search, scratch, source, len(block)))
        if start >= first and n_cuts:
            _score(growth, search, scratch, n_cuts, direction, cut)
            best = _pick(growth, search, scratch, n_cuts, direction, cut)
            if best >= 0:
                cut.index = start + (best if n_cuts == len(block) else _entry_of_cut(block, best))
                bettered = True
        start = stop
    return bettered


@merged_kernel
def _to_patterns(patterns: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for i in range(uint64(len(block))):
        out[i] = patterns[block[i] >> FLAG_BITS] << FLAG_BITS | block[i] & CUT_BEFORE


@inline_kernel
def _add_up_pair(
    values: np.ndarray, block: np.ndarray, ahead: np.ndarray, scratch: Scratch, slot: int
) -> int:
    """Write two columns' sums before each cut. Where no cut may fall, the next entry overwrites them."""
    first, second = scratch.left[slot], scratch.left[slot + 1]
    total = complex(scratch.running[slot], scratch.running[slot + 1])
    n_cuts = uint64(0)
    for i in range(uint64(len(block))):
        if len(ahead) == BLOCK:
            prefetch(values, ahead[i] >> FLAG_BITS)
        entry = uint64(block[i])
        first[n_cuts], second[n_cuts] = total.real, total.imag
        n_cuts += entry & uint64(CUT_BEFORE)
        total += values[entry >> uint64(FLAG_BITS)]
    # An odd last column pairs with zeros, so the slot after it is unchanged.
    scratch.running[slot], scratch.running[slot + 1] = total.real, total.imag
    return int64(n_cuts)


@merged_kernel
def _score(growth: Growth, search: Search, scratch: Scratch, n_cuts: int, direction: int, cut: Any) -> None:
    call(growth.metric.delta, (scratch.left, search.sums, scratch.scores, n_cuts))
    if cut.found != FOUND:
        cut.found = ONLY_DISQUALIFIED
    if direction or growth.limits.min_leaf_weight or search.goal[0].flat:
        _restrict(growth, search, scratch, n_cuts, direction)


@kernel
def _restrict(growth: Growth, search: Search, scratch: Scratch, n_cuts: int, direction: int) -> None:
    """Disqualify the cuts that break a limit; at a flat node, score the zero cuts by the guide instead."""
    goal, scores, extra = search.goal[0], scratch.scores, scratch.extra
    left_weight, weight = scratch.left[0], search.sums[0]
    node = growth.nodes[goal.node]
    if goal.flat:
        call(growth.metric.guide, (scratch.left, search.sums, extra, n_cuts))
        balance = 1000 * goal.guide_bound / weight * (max(node.stop - node.start, weight) > BALANCED_ROWS)
        for i in range(uint64(n_cuts)):
            score = extra[i] + balance * min(left_weight[i], weight - left_weight[i])
            scores[i] = score if abs(scores[i]) <= goal.zero else np.nan
    if direction:
        call(growth.metric.answer, (scratch.left, search.sums, extra, n_cuts))
        lower, upper = (extra, extra[BLOCK:]) if direction > 0 else (extra[BLOCK:], extra)
        for i in range(uint64(n_cuts)):
            if not node.low <= lower[i] <= upper[i] <= node.high:
                scores[i] = np.nan
    for i in range(uint64(n_cuts)):
        if min(left_weight[i], weight - left_weight[i]) < growth.limits.min_leaf_weight:
            scores[i] = np.nan


@inline_kernel
def _pick(growth: Growth, search: Search, scratch: Scratch, n_cuts: int, direction: int, cut: Any) -> int:
    """If the block's best score betters `cut` beyond rounding, take the first cut that ties with it."""
    scores, goal = scratch.scores, search.goal[0]
    top = largest_finite(scores, n_cuts)
    if not top > cut.score + tie_margin(growth, cut.bound):
        return -1
    best = _first_within(scores, top, top)
    middle = (scratch.extra[best] + scratch.extra[BLOCK + best]) / 2 if direction else np.nan
    bound, scale = goal.guide_bound, 0.0
    if not goal.flat:
        # The audit reads cut 0 of its block, so it is handed a block that starts at the best cut.
        call(growth.metric.audit, (scratch.left[0, best:], search.sums, scratch.extra[2 * BLOCK :], 1))
        bound, scale = scratch.extra[2 * BLOCK], scratch.extra[2 * BLOCK + 1]
        bound = bound if bound < np.inf else 0.0
    margin = tie_margin(growth, bound)
    if not top > cut.score + margin:
        return -1
    cut.score, cut.bound, cut.scale, cut.middle, cut.found = top, bound, scale, middle, FOUND
    return _first_within(scores, top - margin, top)


@inline_kernel
def _first_within(scores: np.ndarray, low: float, high: float) -> int:
    first = 0
    while lanes_within(scores, first, low, high) == 0:
        first += LANES
    return first + lowest_bit(lanes_within(scores, first, low, high))


@inline_kernel
def _entry_of_cut(block: np.ndarray, cut: int) -> int:
    i = -1
    while cut >= 0:
        i += 1
        cut -= block[uint64(i)] & CUT_BEFORE
    return i
