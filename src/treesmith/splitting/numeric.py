"""The best cut of entries in order of value, with missing values tried on both sides."""

from typing import Any

import numpy as np

from treesmith.runtime.jit import inline_kernel, merged_kernel
from treesmith.splitting.scan import restart, scan
from treesmith.splitting.state import (
    MISSING,
    MISSING_LEFT,
    MISSING_RIGHT,
    UNSEEN,
    Growth,
    Scratch,
    Search,
)


@merged_kernel
def search_ordered(
    growth: Growth,
    search: Search,
    scratch: Scratch,
    tallied: bool,
    entries: np.ndarray,
    direction: int,
    cut: Any,
) -> None:
    node, fewest = growth.nodes[search.goal[0].node], growth.limits.min_leaf_rows
    n_rows, n_present = node.stop - node.start, count_present(entries)
    missing = entries[n_present:]
    for side in range(MISSING_RIGHT, (MISSING_LEFT if len(missing) and n_present > 1 else MISSING_RIGHT) + 1):
        restart(growth, search, scratch)
        n_ahead = 0  # rows on the left before the scan starts
        if side == MISSING_LEFT:
            scan(growth, search, scratch, tallied, missing, len(missing), direction, cut)
            n_ahead = n_rows - (scratch.rows_before[n_present] if tallied else n_present)
        first = max(_first_entry_past(scratch, tallied, len(entries), fewest - n_ahead), 1)
        stop = _first_entry_past(scratch, tallied, len(entries), n_rows - fewest - n_ahead + 1)
        stop = min(stop, n_present + (side == MISSING_RIGHT))  # the one more is "missing or not"
        if first < stop and scan(growth, search, scratch, tallied, entries[:stop], first, direction, cut):
            cut.missing = side if len(missing) else UNSEEN


@inline_kernel
def count_present(entries: np.ndarray) -> int:
    low, high = 0, len(entries)
    if not entries[high - 1] & MISSING:
        return high
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if entries[middle] & MISSING else (middle + 1, high)
    return low


@inline_kernel
def _first_entry_past(scratch: Scratch, tallied: bool, n_entries: int, n_rows: int) -> int:
    """The first entry that has at least so many rows before it."""
    if not tallied or n_rows <= 1:
        return min(n_rows, n_entries)
    low, high = 0, n_entries
    if scratch.rows_before[high - 1] < n_rows:
        return high
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if scratch.rows_before[middle] >= n_rows else (middle + 1, high)
    return low
