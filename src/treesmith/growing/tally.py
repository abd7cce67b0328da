"""Sum a node's rows by code, so that the scan has one entry per distinct value and nothing is sorted."""

import numpy as np

from treesmith.growing.state import CUT_BEFORE, FLAG_BITS, MISSING, Growth, Scratch, Search
from treesmith.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.machine import add_pair, lowest_bit


@inline_kernel
def cells_per_code(growth: Growth, search: Search) -> int:
    return growth.metric.n_labels if search.goal[0].label_use else 1


@kernel
def tally(growth: Growth, search: Search, scratch: Scratch, feature: int) -> int:
    """List the entries of the cells in use, in order of code, and count them. `clear_tally` must follow."""
    goal = search.goal[0]
    node = growth.nodes[goal.node]
    rows, labels = growth.rows[node.start : node.stop], growth.labels[node.start :]
    codes, cells, n_rows = growth.columns.cells[feature], scratch.spare, uint64(len(rows))
    width = uint32(cells_per_code(growth, search))
    sums, values, counts = scratch.tally[0], growth.table[0, node.start :], scratch.tally_rows
    for i in range(n_rows):
        cell = codes[uint32(rows[i])]
        if width > 1:
            cell = uint32(cell * width + uint32(labels[i]))
        cells[i] = cell
    for i in range(n_rows):  # a loop of its own, as a store to a looked-up address holds back later loads
        cell = cells[i]
        add_pair(sums, cell, values, i)
        counts[cell] += 1
    for pair in range(1, goal.n_pairs):
        sums, values = scratch.tally[pair], growth.table[pair, node.start :]
        for i in range(n_rows):
            add_pair(sums, cells[i], values, i)
    n_cells = growth.columns.n_codes[feature] * width
    if n_cells <= 4 * len(rows):
        n_used = _list_by_sweep(counts[:n_cells], scratch.listed)
    else:
        n_used = _list_by_bits(cells[:n_rows], n_cells, scratch)
    _flag_entries(scratch, n_used, width, growth.columns.n_codes[feature] - 1)
    return int64(n_used)


@inline_kernel
def clear_tally(search: Search, scratch: Scratch, entries: np.ndarray) -> None:
    for pair in range(search.goal[0].n_pairs):
        sums = scratch.tally[pair]
        for i in range(uint64(len(entries))):
            sums[uint32(entries[i] >> FLAG_BITS)] = 0j


@inline_kernel
def _list_by_sweep(counts: np.ndarray, listed: np.ndarray) -> int:
    n_used = uint64(0)
    for cell in range(uint64(len(counts))):
        listed[n_used] = cell
        n_used += uint64(counts[cell] > 0)
    return n_used


@inline_kernel
def _list_by_bits(cells: np.ndarray, n_cells: int, scratch: Scratch) -> int:
    """Find a few cells among many, in order: a bit marks each cell, and a second bit each word of those."""
    used_cells, used_words, one, six = scratch.used_cells, scratch.used_words, uint64(1), uint64(6)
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
def _flag_entries(scratch: Scratch, n_used: int, width: int, missing_code: int) -> None:
    """Turn the listed cells into entries, and move their row counts into `rows_before`."""
    listed, counts = scratch.listed, scratch.tally_rows
    previous, n_rows = -1, 0
    for i in range(uint64(n_used)):
        cell = code = listed[i]
        if width > 1:
            code = uint32(cell // uint32(width))
            scratch.tally_labels[cell] = cell - code * width
        listed[i] = cell << FLAG_BITS | (code != previous) * CUT_BEFORE | (code == missing_code) * MISSING
        scratch.rows_before[i] = n_rows
        previous, n_rows, counts[cell] = int64(code), n_rows + counts[cell], 0
    scratch.rows_before[n_used] = n_rows
