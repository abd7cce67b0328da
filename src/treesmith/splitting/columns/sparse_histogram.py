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
    context, width = search.context[0], cells_per_bin(state, search)
    node, zero_bin = state.nodes[context.node], state.columns.stored.zero_bins[feature]
    n_rows, n_negative, cells = node.stop - node.start, 0, scratch.spare
    while n_negative < len(words) and words[n_negative] >> BIN_SHIFT < zero_bin:
        n_negative += 1
    # Separate loops, as many processors hold back loads until the addresses of earlier stores are known.
    for i in range(uint64(len(words))):
        cells[i] = state.classes[uint32(words[i])] if width > 1 else 0
    first_zero = _list_cells(scratch, words[:n_negative], cells, width, 0, 0)
    n_zeros = n_rows - len(words)
    past_zeros = _open_bin(scratch, first_zero, zero_bin, width if n_zeros else 0, n_negative)
    n_cells = _list_cells(
        scratch, words[n_negative:], cells[n_negative:], width, past_zeros, n_negative + n_zeros
    )
    scratch.rows_before[n_cells] = n_rows
    for cell in range(n_cells - 1, -1, -1):
        if scratch.cell_bins[cell] != state.columns.n_bins[feature] - 1:
            break
        scratch.listed[cell] |= MISSING
    for pair in range(context.n_pairs):
        sums, values = scratch.histogram[pair], state.values[pair]
        for i in range(uint64(len(words))):
            add_pair(sums, uint64(cells[i]), values, uint64(uint32(words[i])))
    if n_zeros:
        _fill_zero_cells(state, search, scratch, first_zero, n_cells)
    return n_cells


@inline_kernel
def _list_cells(
    scratch: Scratch, words: np.ndarray, cells: np.ndarray, width: int, n_cells: int, rows_before: int
) -> int:
    """Replace each word's class in `cells` by its cell, after the first `n_cells`. Returns their new number.

    A bin with more words than there are classes has a cell for each class. In any other, each word has one.
    """
    i, previous = 0, -1
    while i < len(words):
        bin_index = int64(words[uint64(i)] >> BIN_SHIFT)
        if i + width < len(words) and words[uint64(i + width)] >> BIN_SHIFT == bin_index:
            first, n_cells = n_cells, _open_bin(scratch, n_cells, bin_index, width, rows_before + i)
            while i < len(words) and words[uint64(i)] >> BIN_SHIFT == bin_index:
                cells[uint64(i)] += first
                i += 1
        else:
            _open_cell(scratch, n_cells, bin_index, cells[uint64(i)], rows_before + i, bin_index != previous)
            cells[uint64(i)], previous = n_cells, bin_index
            n_cells += 1
            i += 1
    return n_cells


@inline_kernel
def _open_bin(scratch: Scratch, n_cells: int, bin_index: int, width: int, rows_before: int) -> int:
    """List a cell for each class, and return the new number of cells."""
    for code in range(width):
        _open_cell(scratch, n_cells + code, bin_index, code, rows_before, code == 0)
    return n_cells + width


@inline_kernel
def _open_cell(
    scratch: Scratch, cell: int, bin_index: int, code: int, rows_before: int, is_first: bool
) -> None:
    at = uint64(cell)
    scratch.listed[at], scratch.rows_before[at] = cell << ENTRY_SHIFT | is_first * CUT_BEFORE, rows_before
    scratch.cell_bins[at], scratch.cell_classes[at] = bin_index, code


@inline_kernel
def _fill_zero_cells(
    state: TreeState, search: NodeSearch, scratch: Scratch, first: int, n_cells: int
) -> None:
    """The zeros have a cell for each class. The first takes the columns that are not summed by class."""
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
