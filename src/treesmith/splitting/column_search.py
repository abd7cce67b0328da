"""Feed each column to the scan in the way that suits it."""

from typing import Any

import numpy as np

from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import int64, merged_kernel, uint64
from treesmith.splitting.columns.histogram import (
    CELLS_PER_ROW,
    cells_per_code,
    clear_tally,
    has_cell_per_row,
    sort_by_code,
    tally,
)
from treesmith.splitting.numeric import search_ordered
from treesmith.splitting.scan import clear_cut, restart, scan
from treesmith.splitting.state import (
    CUT_BEFORE,
    FLAG_BITS,
    FOUND,
    LEVELS,
    NO_FEATURE,
    SORTED,
    Growth,
    Scratch,
    Search,
)


def search_columns(growth: Growth, search: Search, scratch: Scratch, first: int, stop: int) -> None:
    """Find the best cut of each of these drawn features, unless it cannot beat an earlier one's."""
    node, columns, to_beat = growth.nodes[search.goal[0].node], growth.columns, -np.inf
    if first == NO_FEATURE:
        entries = scratch.spare[: node.stop - node.start]
        for i in range(len(entries)):
            entries[i] = (node.start + i) << FLAG_BITS | CUT_BEFORE
        clear_cut(search.cuts[0])
        restart(growth, search, scratch)
        scan(growth, search, scratch, False, entries, 1, 0, search.cuts[0])
        return
    has_one_cut = node.stop - node.start == 2 and growth.metric.is_symmetric
    for place in range(first, stop):
        feature, cut = int64(search.features[place]), search.cuts[place]
        clear_cut(cut)
        if has_one_cut and to_beat > 0:
            continue
        if columns.feed[feature] == LEVELS:
            is_by_row = has_cell_per_row(growth, search, feature)
            n_entries = node.stop - node.start if is_by_row else tally(growth, search, scratch, feature)
            call(growth.searches.levels, (growth, search, scratch, place, int64(n_entries)))
            clear_tally(search, scratch, scratch.listed[:n_entries])
        else:
            cut.score = to_beat
            _search_numbers(growth, search, scratch, feature, cut)
        if cut.found == FOUND and cut.score > cut.bound and cut.trust == 1:
            to_beat = max(to_beat, cut.score)


@merged_kernel
def _search_numbers(growth: Growth, search: Search, scratch: Scratch, feature: int, cut: Any) -> None:
    node, columns = growth.nodes[search.goal[0].node], growth.columns
    n_rows, width, is_sorted = (
        node.stop - node.start,
        cells_per_code(growth, search),
        columns.feed[feature] == SORTED,
    )
    tallied = not is_sorted and columns.n_codes[feature] * width <= CELLS_PER_ROW * n_rows
    if is_sorted:
        entries = growth.entries[growth.entries_of[feature], node.start : node.stop]
    elif tallied:
        entries = scratch.listed[: tally(growth, search, scratch, feature)]
    else:  # the node's rows are few beside the column's values
        entries = scratch.spare[:n_rows]
        sort_by_code(growth, scratch, feature, node.start, entries)
    search_ordered(growth, search, scratch, tallied, entries, growth.limits.monotone[feature], cut)
    if cut.found == FOUND and not is_sorted:
        cut.index = (
            int64(entries[cut.index] >> FLAG_BITS) // width
            if tallied
            else int64(scratch.sort_words[cut.index] >> uint64(32))
        )
    if tallied:
        clear_tally(search, scratch, entries)
