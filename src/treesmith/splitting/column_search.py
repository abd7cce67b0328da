"""Find the best cut of each column, by giving the scan the entries that suit the column's layout."""

import numpy as np

from treesmith.compiler.arrangement import PASS_LANES
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import enter
from treesmith.runtime.jit import inline_kernel, int64
from treesmith.splitting.columns.histogram import (
    CELLS_PER_ROW,
    bin_of,
    build_histogram,
    cells_per_bin,
    clear_histogram,
    has_cell_per_row,
    is_constant,
    sort_by_bin,
)
from treesmith.splitting.columns.sparse import (
    fetch_column,
    has_one_value,
    is_gathered,
    is_known_to_be_zero,
    sparse_bin_of,
    stored_in_node,
)
from treesmith.splitting.columns.sparse_histogram import build_sparse_histogram
from treesmith.splitting.columns.subtraction import serves_sibling
from treesmith.splitting.records import (
    CATEGORICAL,
    CUT_BEFORE,
    ENTRY_SHIFT,
    FOUND,
    MISSING,
    MISSING_GO_LEFT,
    MISSING_GO_RIGHT,
    NO_FEATURE,
    NONE_MISSING,
    PRESORTED,
    CutRecord,
)
from treesmith.splitting.scan import clear_cut, restart, scan
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
from treesmith.splitting.words import WORD_LANES


@entry_point
def search_columns(state: TreeState, search: NodeSearch, scratch: Scratch, first: int, stop: int) -> None:
    """Find the best cut of each of these drawn features, unless it cannot beat an earlier one's.

    If `first` is NO_FEATURE, it scans the rows in the order in which they lie.
    """
    _search_columns(state, search, scratch, first, stop, False)


@entry_point
def search_sparse_columns(
    state: TreeState, search: NodeSearch, scratch: Scratch, first: int, stop: int
) -> None:
    """The same for a sparse table. Each of the two is compiled without the other's branches."""
    _search_columns(state, search, scratch, first, stop, True)


@inline_kernel
def _search_columns(
    state: TreeState, search: NodeSearch, scratch: Scratch, first: int, stop: int, is_sparse: bool
) -> None:
    node, columns = state.nodes[search.context[0].node], state.columns
    rows, n_rows = state.rows[node.start : node.stop], node.stop - node.start
    if first == NO_FEATURE:
        entries = scratch.spare[:n_rows]
        for i in range(len(entries)):
            entries[i] = (node.start + i) << ENTRY_SHIFT | CUT_BEFORE
        clear_cut(search.cuts[0])
        restart(state, search, scratch)
        scan(state, search, scratch, False, entries, 1, 0, search.cuts[0])
        return
    has_one_cut = n_rows == 2 and state.program.is_symmetric  # so no feature beats the first that gains
    to_beat = -np.inf
    for place in range(first, stop):
        feature, cut = int64(search.features[place]), search.cuts[place]
        clear_cut(cut)
        if has_one_cut and to_beat > 0:
            continue
        words = scratch.stored_words[:0]
        if is_sparse:
            if place + 2 < stop and not is_gathered(search):
                fetch_column(columns.stored, search.features[place + 2])
            if not is_known_to_be_zero(search, feature):
                words = stored_in_node(state, search, scratch, feature)
            if has_one_value(words, n_rows):
                continue
        else:
            # A constant column has no cut, but its histogram may be needed to find the sibling's.
            may_skip = columns.layouts[feature] != PRESORTED and not serves_sibling(state, search, feature)
            if may_skip and is_constant(columns, feature, rows):
                continue
        if columns.layouts[feature] == CATEGORICAL:
            is_by_row = has_cell_per_row(state, search, feature)
            n_entries = n_rows if is_by_row else build_histogram(state, search, scratch, feature)
            enter(state.kernels.categories, (state, search, scratch, place, int64(n_entries)))
            clear_histogram(search, scratch, scratch.listed[:n_entries])
        else:
            cut.score = to_beat
            _search_numbers(state, search, scratch, feature, words, cut)
        if cut.found == FOUND and cut.score > cut.bound and cut.shrinkage == 1:
            to_beat = max(to_beat, cut.score)


@inline_kernel
def _search_numbers(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, words: np.ndarray, cut: CutRecord
) -> None:
    """`words` are the node's stored values, if the table is sparse."""
    node, columns = state.nodes[search.context[0].node], state.columns
    n_rows, width = node.stop - node.start, cells_per_bin(state, search)
    is_sorted = columns.layouts[feature] == PRESORTED
    # Passes and quantiles visit every row, so they read a sparse column as they do a dense one.
    skips_zeros = len(words) > 0 and not (state.program.passes.of_cuts or state.program.passes.places)
    is_histogram = skips_zeros or (not is_sorted and _sums_by_bin(state, search, feature, n_rows))
    if skips_zeros:
        entries = scratch.listed[: build_sparse_histogram(state, search, scratch, feature, words)]
    elif is_sorted:
        entries = state.entries[state.entries_of[feature], node.start : node.stop]
    elif is_histogram:
        entries = scratch.listed[: build_histogram(state, search, scratch, feature)]
    else:
        entries = scratch.spare[:n_rows]
        sort_by_bin(state, search, scratch, feature, entries)
    search_ordered(state, search, scratch, is_histogram, entries, state.limits.monotone[feature], cut)
    if is_histogram:
        if cut.found == FOUND:
            cell = int64(entries[cut.index] >> ENTRY_SHIFT)
            cut.index = int64(scratch.cell_bins[cell]) if skips_zeros else cell // width
        clear_histogram(search, scratch, entries)
    elif cut.found == FOUND and not is_sorted:
        row = state.rows[entries[cut.index] >> ENTRY_SHIFT]
        cut.index = (
            sparse_bin_of(columns.stored, feature, row) if len(words) else bin_of(columns, feature, row)
        )


@inline_kernel
def _sums_by_bin(state: TreeState, search: NodeSearch, feature: int, n_rows: int) -> bool:
    """Whether a histogram is quicker than sorting the node's rows. It is not for few rows, or many bins."""
    passes, n_bins = state.program.passes, state.columns.n_bins[feature]
    has_few_cells = n_bins * cells_per_bin(state, search) <= CELLS_PER_ROW * n_rows
    if passes.places:  # quantiles follow rows, and a histogram's cuts each take a pass
        return has_few_cells and n_bins <= 2 * PASS_LANES
    if serves_sibling(state, search, feature):
        return True
    return has_few_cells and (n_rows > WORD_LANES or passes.of_cuts != 0)


@inline_kernel
def search_ordered(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    is_histogram: bool,
    entries: np.ndarray,
    direction: int,
    cut: CutRecord,
) -> None:
    """Find the best cut of entries in order of value, with missing values tried on both sides."""
    node, min_rows = state.nodes[search.context[0].node], state.limits.min_leaf_rows
    n_rows, n_present = node.stop - node.start, _count_present(entries)
    missing = entries[n_present:]
    last_side = MISSING_GO_LEFT if len(missing) and n_present > 1 else MISSING_GO_RIGHT
    for side in range(MISSING_GO_RIGHT, last_side + 1):
        restart(state, search, scratch)
        n_ahead = 0  # rows on the left before the scan starts
        if side == MISSING_GO_LEFT:
            scan(state, search, scratch, is_histogram, missing, len(missing), direction, cut)
            n_ahead = n_rows - (scratch.rows_before[n_present] if is_histogram else n_present)
        first = max(_first_entry_past(scratch, is_histogram, len(entries), min_rows - n_ahead), 1)
        stop = _first_entry_past(scratch, is_histogram, len(entries), n_rows - min_rows - n_ahead + 1)
        stop = min(stop, n_present + (side == MISSING_GO_RIGHT))  # the extra cut is "missing or not"
        if first < stop and scan(state, search, scratch, is_histogram, entries[:stop], first, direction, cut):
            cut.missing = side if len(missing) else NONE_MISSING


@inline_kernel
def _count_present(entries: np.ndarray) -> int:
    low, high = 0, len(entries)
    if not entries[high - 1] & MISSING:
        return high
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if entries[middle] & MISSING else (middle + 1, high)
    return low


@inline_kernel
def _first_entry_past(scratch: Scratch, is_histogram: bool, n_entries: int, n_rows: int) -> int:
    """The first entry that has at least so many rows before it."""
    if not is_histogram or n_rows <= 1:
        return min(n_rows, n_entries)
    low, high = 0, n_entries
    if scratch.rows_before[high - 1] < n_rows:
        return high
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if scratch.rows_before[middle] >= n_rows else (middle + 1, high)
    return low
