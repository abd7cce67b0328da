"""Sum a node's rows by bin, so that the scan has one entry per distinct value and nothing is sorted.

The histogram has a *cell* for each bin or, if the formulas count classes, for each bin and class.
"""

import numpy as np

from treesmith.runtime.intrinsics import add_pair, copy_words, lowest_bit
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.splitting.columns.node_sorting import MAX_RANKED, rank_into_entries, sort_into_entries
from treesmith.splitting.columns.sparse import is_sparse, spread_bins
from treesmith.splitting.columns.subtraction import fetch_histogram, keep_histogram, keeps_histograms
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MAX_BYTE_BINS, MISSING
from treesmith.splitting.state import NodeSearch, RankedColumns, Scratch, TreeState

COPIES = 4  # of a small histogram
MAX_COPIED = 256  # cells
CELLS_PER_ROW = 2  # beyond this, most cells are empty and are not worth a look
MAX_CELLS = 2**24


@inline_kernel
def cells_per_bin(state: TreeState, search: NodeSearch) -> int:
    return state.program.layout.n_classes if search.context[0].class_use else 1


@kernel
def build_histogram(state: TreeState, search: NodeSearch, scratch: Scratch, feature: int) -> int:
    """List the cells in use, in order of bin, and count them. `clear_histogram` must follow."""
    node, width = state.nodes[search.context[0].node], cells_per_bin(state, search)
    n_rows, n_cells = node.stop - node.start, state.columns.n_bins[feature] * width
    is_dense = n_cells <= CELLS_PER_ROW * n_rows
    is_kept = keeps_histograms(state, search, feature)
    if not (is_kept and is_dense and fetch_histogram(state, search, scratch, feature, n_cells)):
        _fill_cells(state, search, scratch, feature, n_cells)
        if is_kept:
            keep_histogram(state, search, scratch, feature, n_cells)
    if is_dense:
        n_used = _list_by_counts(scratch.cell_rows[:n_cells], scratch.listed)
    else:
        n_used = _list_by_bits(scratch.spare[:n_rows], n_cells, scratch)
    _flag_entries(scratch, n_used, uint32(width), state.columns.n_bins[feature] - 1)
    return int64(n_used)


@inline_kernel
def _fill_cells(state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, n_cells: int) -> None:
    """Add up the node's rows, and leave their cells in `scratch.spare`."""
    context = search.context[0]
    node = state.nodes[context.node]
    rows, classes = state.rows[node.start : node.stop], state.classes[node.start :]
    cells, n_rows, width = scratch.spare, uint64(len(rows)), uint32(cells_per_bin(state, search))
    counts = scratch.cell_rows
    read_bins(state, search, scratch, feature, cells)
    for i in range(n_rows * uint64(width > 1)):
        cells[i] = cells[i] * width + uint32(classes[i])
    if state.program.passes.of_cuts:
        copy_words(cells, scratch.passes.cell_of_row, len(rows))
    # Adding to a cell must wait for the last addition to it, so few cells are kept in several copies.
    n_copies = COPIES if n_cells <= MAX_COPIED and len(rows) > 4 * COPIES * n_cells else 1
    for pair in range(context.n_pairs):
        sums, values = scratch.histogram[pair], state.values[pair, node.start :]
        _add_rows(cells[:n_rows], values, sums, counts, pair == 0, uint32(n_cells * (n_copies > 1)))
        for copy in range(n_cells, n_copies * n_cells, n_cells):
            for cell in range(uint64(n_cells)):
                other = uint64(copy) + cell
                sums[cell], sums[other] = sums[cell] + sums[other], 0j
                counts[cell], counts[other] = counts[cell] + counts[other], 0


@inline_kernel
def has_cell_per_row(state: TreeState, search: NodeSearch, feature: int) -> bool:
    """Whether there are so many categories and classes that a full histogram would not fit."""
    n_cells = state.columns.n_bins[feature] * cells_per_bin(state, search)
    return state.columns.rare_bin[feature] >= 0 and n_cells > MAX_CELLS


@kernel
def fill_cell_per_row(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, entries: np.ndarray
) -> None:
    """Give each row a cell of its own, in order of bin. The cells' bins are left in `scratch.spare`."""
    start = state.nodes[search.context[0].node].start
    sort_by_bin(state, search, scratch, feature, entries)
    for cell in range(len(entries)):
        position = entries[cell] >> ENTRY_SHIFT
        for pair in range(search.context[0].n_pairs):
            scratch.histogram[pair, cell] = state.values[pair, position]
        scratch.cell_classes[cell] = state.classes[position]
        scratch.rows_before[cell] = cell
        if state.program.passes.of_cuts:
            scratch.passes.cell_of_row[position - start] = cell
        scratch.spare[cell] = bin_of(state.columns, feature, state.rows[position])
        entries[cell] = cell << ENTRY_SHIFT | entries[cell] & (CUT_BEFORE | MISSING)
    scratch.rows_before[len(entries)] = len(entries)


@inline_kernel
def sort_by_bin(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, entries: np.ndarray
) -> None:
    """Fill the entries of the node's positions, in order of bin."""
    start = state.nodes[search.context[0].node].start
    n_rows, missing_bin = len(entries), uint32(state.columns.n_bins[feature] - 1)
    read_bins(state, search, scratch, feature, entries)
    if n_rows <= MAX_RANKED:
        rank_into_entries(entries, scratch.lanes, start, missing_bin)
        return
    words = scratch.sort_words[:n_rows]
    for i in range(uint64(n_rows)):
        words[i] = uint64(entries[i]) << uint64(32) | uint64(start) + i
    sort_into_entries(words, scratch.sort_words[n_rows:], missing_bin, entries)


@inline_kernel
def bin_of(columns: RankedColumns, feature: int, row: int) -> int:
    bins = columns.ranks[feature]
    is_in_bytes = columns.n_bins[feature] <= MAX_BYTE_BINS
    return int64(bins.view(np.uint8)[uint32(row)] if is_in_bytes else bins[uint32(row)])


@inline_kernel
def is_constant(columns: RankedColumns, feature: int, rows: np.ndarray) -> bool:
    first, n_alike = bin_of(columns, feature, rows[0]), 1
    while n_alike < len(rows) and bin_of(columns, feature, rows[uint64(n_alike)]) == first:
        n_alike += 1
    return n_alike == len(rows)


@inline_kernel
def read_bins(state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, out: np.ndarray) -> None:
    """Write the bin of each of the node's rows."""
    node = state.nodes[search.context[0].node]
    if is_sparse(state):
        spread_bins(state, search, scratch, feature, out)
    else:
        _read_dense_bins(state.columns, feature, state.rows[node.start : node.stop], out)


@kernel
def _read_dense_bins(columns: RankedColumns, feature: int, rows: np.ndarray, out: np.ndarray) -> None:
    bins = columns.ranks[feature]
    if columns.n_bins[feature] <= MAX_BYTE_BINS:
        small_bins = bins.view(np.uint8)
        for i in range(uint64(len(rows))):
            out[i] = small_bins[uint32(rows[i])]
    else:
        for i in range(uint64(len(rows))):
            out[i] = bins[uint32(rows[i])]


@inline_kernel
def _add_rows(
    cells: np.ndarray, values: np.ndarray, sums: np.ndarray, counts: np.ndarray, count: bool, gap: int
) -> None:
    """Add rows to the copies of the histogram, which lie `gap` apart.

    Four rows' cells are read before any is added to, as many processors hold back a load until the addresses
    of all earlier stores are known.
    """
    one, two, three = uint64(1), uint64(2), uint64(3)
    for group in range(uint64(len(cells) // COPIES)):
        i = uint64(COPIES) * group
        four = (
            uint64(cells[i]),
            cells[i + one] + one * gap,
            cells[i + two] + two * gap,
            cells[i + three] + three * gap,
        )
        for k in range(COPIES):
            add_pair(sums, four[k], values, i + uint64(k))
            if count:
                counts[four[k]] += 1
    for i in range(uint64(len(cells) // COPIES * COPIES), uint64(len(cells))):
        add_pair(sums, cells[i], values, i)
        counts[cells[i]] += count


@inline_kernel
def clear_histogram(search: NodeSearch, scratch: Scratch, entries: np.ndarray) -> None:
    for pair in range(search.context[0].n_pairs):
        sums = scratch.histogram[pair]
        for i in range(uint64(len(entries))):
            sums[uint32(entries[i] >> ENTRY_SHIFT)] = 0j


@inline_kernel
def _list_by_counts(counts: np.ndarray, listed: np.ndarray) -> int:
    n_used = uint64(0)
    for cell in range(uint64(len(counts))):
        listed[n_used] = cell
        n_used += uint64(counts[cell] > 0)
    return n_used


@inline_kernel
def _list_by_bits(cells: np.ndarray, n_cells: int, scratch: Scratch) -> int:
    """Find a few cells among many, in order: a bit marks each cell, and a second bit each word of those."""
    used_cells, used_words = scratch.used_cells, scratch.used_words
    one, six = uint64(1), uint64(6)
    for i in range(uint64(len(cells))):
        word = uint64(cells[i]) >> six
        used_cells[word] |= one << uint64(cells[i] & 63)
        used_words[word >> six] |= one << (word & uint64(63))
    n_used = uint64(0)
    for top in range(uint64((n_cells + 4095) >> 12)):
        words, used_words[top] = used_words[top], 0
        while words:
            word = top << six | uint64(lowest_bit(words))
            words &= words - one
            bits, used_cells[word] = used_cells[word], 0
            while bits:
                scratch.listed[n_used] = word << six | uint64(lowest_bit(bits))
                n_used += one
                bits &= bits - one
    return n_used


@inline_kernel
def _flag_entries(scratch: Scratch, n_used: int, width: int, missing_bin: int) -> None:
    """Turn the listed cells into entries, and move their row counts into `rows_before`."""
    listed, counts = scratch.listed, scratch.cell_rows
    previous, n_rows = -1, 0
    for i in range(uint64(n_used)):
        cell = bin_index = listed[i]
        if width > 1:
            bin_index = uint32(cell // uint32(width))
            scratch.cell_classes[cell] = cell - bin_index * width
        flags = (bin_index != previous) * CUT_BEFORE | (bin_index == missing_bin) * MISSING
        listed[i] = cell << ENTRY_SHIFT | flags
        scratch.rows_before[i] = n_rows
        previous = int64(bin_index)
        n_rows += counts[cell]
        counts[cell] = 0
    scratch.rows_before[n_used] = n_rows
