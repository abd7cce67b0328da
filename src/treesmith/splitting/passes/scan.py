"""The scan for a formula that needs a pass over all the node's rows at each cut.

One pass serves PASS_LANES cuts. Of very many cuts it tries evenly spaced ones, then closes in on the best.
"""

import numpy as np

from treesmith.compiler.arrangement import PASS_LANES, arrange, call_passes
from treesmith.compiler.program import MAX_PASS_CUTS
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.passes.quantiles import list_levels
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, CutRecord
from treesmith.splitting.scan import pick_cut, scan_sums, score_cuts
from treesmith.splitting.state import NodeSearch, PassScratch, Scratch, TreeState

COARSE_CUTS, FINE_CUTS = 8 * PASS_LANES, 2 * PASS_LANES
ALL_LANES = 2**PASS_LANES - 1


@entry_point
def load_passes(state: TreeState, search: NodeSearch, scratch: Scratch, start: int, stop: int) -> None:
    """Lay out a node's rows, and compute what is the same for all its cuts. Its sums must be loaded."""
    passes, arranged = state.program.passes, search.passes.arranged
    rows, repeats = state.rows[start:stop], passes.repeats_rows != 0
    search.context[0].inputs_differ = arrange(passes.rows, rows, state.weights, True, repeats, arranged)
    call_passes(passes.of_node, scratch.left, search.sums, scratch.scores, arranged, scratch.passes.lanes)
    for key in range(len(passes.keys)):
        list_levels(state, search, key, start)


@entry_point
def scan_by_passes(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    is_histogram: int,
    length: int,
    first: int,
    direction: int,
    cut: CutRecord,
) -> None:
    """`scan`, for the entries that have been copied to `scratch.passes.entries`."""
    work, node, by_cell = scratch.passes, state.nodes[search.context[0].node], is_histogram != 0
    entries, n_cuts = work.entries[:length], 0
    if not work.has_moved[0]:
        work.has_moved[0] = True
        for place in range(uint64(node.stop - node.start)):
            work.unit_sides[uint32(work.cell_of_row[place]) if by_cell else place] = ALL_LANES
    for i in range(first, length):
        work.cuts[n_cuts] = i
        n_cuts += entries[i] & CUT_BEFORE
    for slot in range(len(work.first_sums)):
        work.first_sums[slot] = scratch.running[slot]
    n_tried = n_cuts if n_cuts <= MAX_PASS_CUTS or work.tries_every_cut[0] else COARSE_CUTS
    cuts, n_moved = work.cuts[:n_cuts], 0
    while n_tried:
        n_moved, best = _try_cuts(state, search, scratch, by_cell, entries, cuts, n_tried, direction, cut)
        if n_tried == len(cuts) or best < 0:
            break
        low, high = _spaced(best - 1, n_tried, len(cuts)), _spaced(best + 1, n_tried, len(cuts))
        cuts = cuts[low + 1 : high]
        n_tried = min(len(cuts), FINE_CUTS)
        _flip(work, entries[:n_moved], by_cell, node.start, ALL_LANES)
        for slot in range(len(work.first_sums)):
            scratch.running[slot] = work.first_sums[slot]
    _flip(work, entries[n_moved:], by_cell, node.start, ALL_LANES)
    scan_sums(state, search, scratch, by_cell, entries[n_moved:], length, 0, cut)


@inline_kernel
def _spaced(i: int, n_tried: int, n_cuts: int) -> int:
    """The place of the i-th of so many evenly spaced cuts. Just outside them, it is -1 or `n_cuts`."""
    return (i + 1) * (n_cuts + 1) // (n_tried + 1) - 1


@kernel
def _try_cuts(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    by_cell: bool,
    entries: np.ndarray,
    cuts: np.ndarray,
    n_tried: int,
    direction: int,
    cut: CutRecord,
) -> tuple[int, int]:
    """Score so many of the cuts. Returns how many entries went left, and which of those cuts was best."""
    work, start, arranged = scratch.passes, state.nodes[search.context[0].node].start, search.passes.arranged
    n_moved, best, top = 0, -1, -np.inf
    for first in range(0, n_tried, PASS_LANES):
        count, n_settled = min(PASS_LANES, n_tried - first), n_moved
        for lane in range(count):
            moving = entries[n_moved : cuts[_spaced(first + lane, n_tried, len(cuts))]]
            scan_sums(state, search, scratch, by_cell, moving, len(moving), 0, cut)
            _flip(work, moving, by_cell, start, ALL_LANES << lane & ALL_LANES)
            n_moved += len(moving)
            for slot in range(len(work.sums)):
                work.sums[slot, lane] = scratch.running[slot]
        for slot in range(len(work.sums)):
            for lane in range(PASS_LANES):
                scratch.left[slot, lane] = work.sums[slot, min(lane, count - 1)]
        for row in range(uint64(arranged.n_rows[0] + 1)):
            place = uint32(arranged.places[row])
            work.lanes.sides[row] = work.unit_sides[uint32(work.cell_of_row[place]) if by_cell else place]
        for entry in entries[n_settled:n_moved]:  # the next cuts all start from this pass's last one
            unit = _unit_of(work, entry, by_cell, start)
            work.unit_sides[unit] = (work.unit_sides[unit] >> PASS_LANES - 1) * ALL_LANES
        call_passes(
            state.program.passes.of_cuts, scratch.left, search.sums, scratch.scores, arranged, work.lanes
        )
        score_cuts(state, search, scratch, count, direction, cut)
        for lane in range(count):
            if top < scratch.scores[lane] < np.inf:
                best, top = first + lane, scratch.scores[lane]
        picked = pick_cut(state, search, scratch, count, direction, cut)
        if picked >= 0:
            cut.index = cuts[_spaced(first + picked, n_tried, len(cuts))]
    return n_moved, best


@inline_kernel
def _unit_of(work: PassScratch, entry: int, by_cell: bool, start: int) -> int:
    index = uint32(entry >> ENTRY_SHIFT)
    return uint32(work.true_cells[index] if by_cell else index - start)


@kernel
def _flip(work: PassScratch, entries: np.ndarray, by_cell: bool, start: int, lanes: int) -> None:
    """Send the entries to the other side in these lanes."""
    for i in range(uint64(len(entries))):
        work.unit_sides[_unit_of(work, entries[i], by_cell, start)] ^= lanes
