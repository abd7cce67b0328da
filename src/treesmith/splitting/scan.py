"""The one scan: add up entries in order, and have the formula score a block of cuts at a time."""

import numpy as np

from treesmith.compiler.program import BLOCK
from treesmith.runtime.intrinsics import call, copy_words, enter, lowest_bit, prefetch
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint64
from treesmith.splitting.records import (
    CACHED_ROWS,
    CUT_BEFORE,
    ENTRY_SHIFT,
    FOUND,
    FROM_HISTOGRAM,
    FROM_PATTERNS,
    FROM_ROWS,
    ONLY_DISQUALIFIED,
    ContextRecord,
    CutRecord,
)
from treesmith.splitting.simd import LANES, lanes_within, largest_finite
from treesmith.splitting.state import NodeSearch, PackedProgram, Scratch, TreeState
from treesmith.splitting.statistics.pair_vectors import as_complex, load_pair, pair_of, plus
from treesmith.splitting.statistics.sums import reads_patterns

BALANCED_ROWS = 256  # above this, equally useless cuts are taken near the middle, to keep the tree shallow
WIDE_TIE = 1 / 16  # the share of an error bound within which scores tie, if sums have two parts


@inline_kernel
def clear_cut(cut: CutRecord) -> None:
    cut.score, cut.bound, cut.shrinkage = -np.inf, 0.0, 1.0
    cut.found = cut.missing = 0


@inline_kernel
def worth(cut: CutRecord) -> float:
    """What a cut competes with: its gain, less what may be noise."""
    return cut.score * cut.shrinkage if cut.score > cut.bound else cut.score


@inline_kernel
def aim_at_delta(program: PackedProgram, context: ContextRecord) -> None:
    """Have scans add up what the delta reads, and score cuts by it."""
    context.breaks_tie = False
    context.n_pairs = max(program.delta_columns + 1, 2) // 2
    context.class_use = program.delta_class_use


@inline_kernel
def tie_margin(state: TreeState, bound: float) -> float:
    """How close two scores must be to tie.

    An error bound assumes the worst at every step. If a node holds one huge row, the bound can exceed what
    several small rows are worth, though the scores still tell those apart.
    """
    return bound * WIDE_TIE if state.program.is_wide else bound


@inline_kernel
def restart(state: TreeState, search: NodeSearch, scratch: Scratch) -> None:
    """Put every row on the right."""
    layout, running = state.program.layout, scratch.running
    for column in range(uint64(layout.n_columns)):
        running[column] = 0.0
    scratch.passes.has_moved[0] = scratch.passes.tries_every_cut[0] = False
    if search.context[0].class_use:
        running[layout.n_columns : layout.n_slots] = 0.0
        running[layout.squares + 1] = search.sums[layout.squares]
        running[layout.entropy + 1] = search.sums[layout.entropy]


@inline_kernel
def scan(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    is_histogram: bool,
    entries: np.ndarray,
    first: int,
    direction: int,
    cut: CutRecord,
) -> bool:
    """Move the entries to the left one by one, and try each cut before entry `first` or a later one.

    The entries index the scratch's histogram if `is_histogram`, and otherwise the node's rows. A `direction`
    of 1 or -1 makes the prediction rise or fall from left to right. Returns whether `cut` was improved.
    """
    passes = state.program.passes
    if not passes.of_cuts or (passes.places and not is_histogram):
        return scan_sums(state, search, scratch, is_histogram, entries, first, direction, cut)
    to_beat = cut.score
    copy_words(entries, scratch.passes.entries, len(entries))
    request = int64(is_histogram), len(entries), int64(first), int64(direction), cut
    enter(state.kernels.scan_by_passes, (state, search, scratch, *request))
    return cut.score > to_beat


@kernel
def scan_sums(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    is_histogram: bool,
    entries: np.ndarray,
    first: int,
    direction: int,
    cut: CutRecord,
) -> bool:
    """The scan itself, for the statistics that can be kept up to date from entry to entry."""
    program, context = state.program, search.context[0]
    by_pattern = not is_histogram and reads_patterns(state, len(entries))
    source = FROM_HISTOGRAM if is_histogram else FROM_PATTERNS if by_pattern else FROM_ROWS
    pairs = scratch.histogram if is_histogram else program.pattern_values if by_pattern else state.values
    n_prefetched = BLOCK if len(entries) > CACHED_ROWS and not by_pattern else 0
    improved = False
    start = 0
    while start < len(entries):
        stop = min(start + BLOCK, first if start < first else len(entries), len(entries))
        block = entries[start:stop]
        ahead = entries[stop : stop + n_prefetched]
        if by_pattern:
            _to_patterns(state.patterns, block, scratch.block)
            block = scratch.block[: len(block)]
        n_cuts = 0
        for pair in range(context.n_pairs):
            n_cuts = _add_up_pair(pairs[pair], block, ahead, scratch, 2 * pair)
        if context.class_use:  # after the pairs, as an odd last column spills into the first summary
            if not by_pattern:
                copy_words(block, scratch.block, len(block))
            enter(state.kernels.add_up_classes, (state, search, scratch, source, len(block)))
        if program.passes.places and not is_histogram:
            copy_words(block, scratch.block, len(block))
            enter(
                state.kernels.follow_quantiles,
                (state, search, scratch, len(block), n_cuts * (start >= first)),
            )
        if start >= first and n_cuts:
            score_cuts(state, search, scratch, n_cuts, direction, cut)
            best = pick_cut(state, search, scratch, n_cuts, direction, cut)
            if best >= 0:
                cut.index = start + (best if n_cuts == len(block) else _entry_of_cut(block, best))
                improved = True
        start = stop
    return improved


@inline_kernel
def _to_patterns(patterns: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for i in range(uint64(len(block))):
        out[i] = patterns[block[i] >> ENTRY_SHIFT] << ENTRY_SHIFT | block[i] & CUT_BEFORE


@inline_kernel
def _add_up_pair(
    values: np.ndarray, block: np.ndarray, ahead: np.ndarray, scratch: Scratch, slot: int
) -> int:
    """Write two columns' sums before each cut. Where no cut may fall, the next entry overwrites them."""
    first, second = scratch.left[slot], scratch.left[slot + 1]
    total = pair_of(scratch.running[slot], scratch.running[slot + 1])
    n_cuts = uint64(0)
    for i in range(uint64(len(block))):
        if len(ahead) == BLOCK:
            prefetch(values, ahead[i] >> ENTRY_SHIFT)
        entry, sums = uint64(block[i]), as_complex(total)
        first[n_cuts], second[n_cuts] = sums.real, sums.imag
        n_cuts += entry & uint64(CUT_BEFORE)
        total = plus(total, load_pair(values, entry >> uint64(ENTRY_SHIFT)))
    # An odd last column pairs with zeros, so the slot after it is unchanged.
    scratch.running[slot], scratch.running[slot + 1] = as_complex(total).real, as_complex(total).imag
    return int64(n_cuts)


@inline_kernel
def score_cuts(
    state: TreeState, search: NodeSearch, scratch: Scratch, n_cuts: int, direction: int, cut: CutRecord
) -> None:
    call(state.program.delta, (scratch.left, search.sums, scratch.scores, n_cuts))
    if cut.found != FOUND:
        cut.found = ONLY_DISQUALIFIED
    if direction or state.limits.min_leaf_weight or search.context[0].breaks_tie:
        _restrict(state, search, scratch, n_cuts, direction)


@kernel
def _restrict(state: TreeState, search: NodeSearch, scratch: Scratch, n_cuts: int, direction: int) -> None:
    """Disqualify the cuts that break a limit; in a tie-break, score those of zero gain by impurity."""
    context, scores, extra = search.context[0], scratch.scores, scratch.extra
    left_weight, weight = scratch.left[0], search.sums[0]
    node = state.nodes[context.node]
    if context.breaks_tie:
        call(state.program.tie_break, (scratch.left, search.sums, extra, n_cuts))
        is_large = max(node.stop - node.start, weight) > BALANCED_ROWS
        balance = 1000 * context.tie_break_bound / weight if is_large else 0.0
        for i in range(uint64(n_cuts)):
            score = extra[i] + balance * min(left_weight[i], weight - left_weight[i])
            scores[i] = score if abs(scores[i]) <= context.zero_bound else np.nan
    if direction:
        call(state.program.prediction, (scratch.left, search.sums, extra, n_cuts))
        lower, upper = (extra, extra[BLOCK:]) if direction > 0 else (extra[BLOCK:], extra)
        for i in range(uint64(n_cuts)):
            if not node.low <= lower[i] <= upper[i] <= node.high:
                scores[i] = np.nan
    for i in range(uint64(n_cuts)):
        if min(left_weight[i], weight - left_weight[i]) < state.limits.min_leaf_weight:
            scores[i] = np.nan


@inline_kernel
def pick_cut(
    state: TreeState, search: NodeSearch, scratch: Scratch, n_cuts: int, direction: int, cut: CutRecord
) -> int:
    """If the block's best score beats `cut` beyond rounding, take the first cut that ties with it."""
    scores, context = scratch.scores, search.context[0]
    top = largest_finite(scores, n_cuts)
    if not top > cut.score + tie_margin(state, cut.bound):
        return -1
    best = _first_within(scores, top, top)
    middle = (scratch.extra[best] + scratch.extra[BLOCK + best]) / 2 if direction else np.nan
    bound, scale = context.tie_break_bound, 0.0
    if not context.breaks_tie:
        # The error bound is for cut 0 of a block, so it is handed a block that starts at the best cut.
        call(state.program.error_bound, (scratch.left[0, best:], search.sums, scratch.extra[2 * BLOCK :], 1))
        bound, scale = scratch.extra[2 * BLOCK], scratch.extra[2 * BLOCK + 1]
        bound = bound if bound < np.inf else 0.0
    margin = tie_margin(state, bound)
    if not top > cut.score + margin:
        return -1
    cut.score, cut.bound, cut.scale, cut.middle = top, bound, scale, middle
    cut.found = FOUND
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
