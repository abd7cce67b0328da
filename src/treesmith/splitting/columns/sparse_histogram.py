"""Sum a node's rows by bin in a column of a sparse table, reading only the stored values.

The zeros get the node's sums less those of the stored values. That is exact, as all sums are, so the scan
meets the very numbers that it would in a dense column.
"""

import numpy as np

from treesmith.runtime.intrinsics import add_pair
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.splitting.columns.histogram import cells_per_bin
from treesmith.splitting.columns.sparse import BIN_SHIFT
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
from treesmith.splitting.statistics.classes import class_counts, class_values


@kernel
def build_sparse_histogram(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, words: np.ndarray
) -> int:
    """Like `build_histogram`, but the cells are numbered as they are listed. `cell_bins` has their bins."""
    node, width = state.nodes[search.context[0].node], cells_per_bin(state, search)
    n_rows, zero_bin, n_negative = node.stop - node.start, state.columns.stored.zero_bins[feature], 0
    while n_negative < len(words) and words[n_negative] >> BIN_SHIFT < zero_bin:
        n_negative += 1
    for code in range(uint64(width)):
        scratch.last_cells[code] = -1
    first_zero = _add_cells(state, search, scratch, feature, words[:n_negative], 0, 0)
    n_zeros = n_rows - len(words)
    n_cells = first_zero + (width if n_zeros else 0)
    for cell in range(first_zero, n_cells):
        _open_cell(scratch, cell, zero_bin, cell - first_zero, n_negative, (cell == first_zero) * CUT_BEFORE)
    n_cells = _add_cells(state, search, scratch, feature, words[n_negative:], n_cells, n_negative + n_zeros)
    scratch.rows_before[n_cells] = n_rows
    if n_zeros:
        _fill_zero_cells(state, search, scratch, first_zero, n_cells)
    return n_cells


@inline_kernel
def _add_cells(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    feature: int,
    words: np.ndarray,
    n_cells: int,
    rows_before: int,
) -> int:
    """Sum these words by bin and class, in cells after the first `n_cells`. Returns how many there are."""
    context, missing_bin = search.context[0], state.columns.n_bins[feature] - 1
    previous, first_of_bin, n_pairs, by_class = -1, n_cells, uint64(context.n_pairs), context.class_use != 0
    for i in range(uint64(len(words))):
        bin_index, position = int64(words[i] >> BIN_SHIFT), uint64(uint32(words[i]))
        code = uint32(state.classes[position] if by_class else 0)
        if bin_index != previous:
            previous, first_of_bin = bin_index, n_cells
        cell = int64(scratch.last_cells[code])
        if cell < first_of_bin:
            flags = (n_cells == first_of_bin) * CUT_BEFORE | (bin_index == missing_bin) * MISSING
            _open_cell(scratch, n_cells, bin_index, code, rows_before + int64(i), flags)
            scratch.last_cells[code] = cell = n_cells
            n_cells += 1
        for pair in range(n_pairs):
            add_pair(scratch.histogram[pair], uint64(cell), state.values[pair], position)
    return n_cells


@inline_kernel
def _open_cell(scratch: Scratch, cell: int, bin_index: int, code: int, rows_before: int, flags: int) -> None:
    at = uint64(cell)
    scratch.listed[at], scratch.rows_before[at] = cell << ENTRY_SHIFT | flags, rows_before
    scratch.cell_bins[at], scratch.cell_classes[at] = bin_index, code


@inline_kernel
def _fill_zero_cells(
    state: TreeState, search: NodeSearch, scratch: Scratch, first: int, n_cells: int
) -> None:
    """The zeros have a cell for each class. The first takes all of each column that is not summed by class."""
    program, layout = state.program, state.program.layout
    for pair in range(search.context[0].n_pairs):
        second = search.sums[2 * pair + 1] if 2 * pair + 1 < layout.n_columns else 0.0
        sums, rest = scratch.histogram[pair], complex(search.sums[2 * pair], second)
        for cell in range(uint64(n_cells)):
            rest -= sums[cell]
        sums[first] = rest
    if not search.context[0].class_use:
        return
    for part in range(1 + program.is_wide):
        values = class_values(program, scratch.histogram)[part:]
        counts = class_counts(program, search.sums)[part * layout.n_classes :]
        zeros = values[2 * first :]
        for code in range(uint64(layout.n_classes)):
            zeros[uint64(2) * code] = counts[code]
        for low, high in ((0, first), (first + layout.n_classes, n_cells)):
            for cell in range(uint64(low), uint64(high)):
                zeros[uint64(2) * uint32(scratch.cell_classes[cell])] -= values[uint64(2) * cell]
