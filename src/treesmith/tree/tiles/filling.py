"""Fill a tile with the keys of some rows."""

import numpy as np

from treesmith.runtime.float_keys import key_of
from treesmith.runtime.jit import kernel, uint64
from treesmith.tree.fetching import LINE, fetch_bytes
from treesmith.tree.tiles.layout import (
    HAS_MISSING,
    HAS_NON_FINITE_TERMS,
    LAST_BIT,
    MISSING_KEY,
    SLOT,
    category_key,
)
from treesmith.tree.tiles.packing import Forest
from treesmith.tree.tiles.ranks import fill_planes, fill_planes_for_missing
from treesmith.tree.tiles.reading import ADDRESS, STRIDE, read_column

MAX_FETCHED_ROW = 2048  # bytes; a tile of longer rows would not stay in the cache


@kernel
def fill_tile(
    forest: Forest,
    columns: np.ndarray,
    first: int,
    count: int,
    has_crowns: bool,
    tile: np.ndarray,
    planes: np.ndarray,
    spare: np.ndarray,
) -> int:
    """Read `count` rows into the tile, and rank them for the crowns. Returns the tile's flags."""
    slots, ranks, values = forest.nodes.slots, forest.crowns.ranks, tile.view(np.float64)
    if len(columns) and 8 < columns[0, STRIDE] <= min(LINE * len(columns), MAX_FETCHED_ROW):
        # Rows that lie together come from memory much faster in order than a column at a time.
        fetch_bytes(columns[0, ADDRESS] + first * columns[0, STRIDE], (count - 1) * columns[0, STRIDE])
    has_missing = has_non_finite_terms = False
    for slot in range(slots.total):
        keys, own = tile[slot * SLOT :], values[slot * SLOT : slot * SLOT + count]
        if not slots.zeros <= slot < slots.numbers:  # the slots of zeros have no column
            column = slot if slot < slots.zeros else slot - slots.numbers + slots.zeros
            read_column(columns[column], first, own)
        if slot < slots.zeros:
            for i in range(uint64(count)):
                has_non_finite_terms |= not abs(own[i]) < np.inf
        elif slot < slots.numbers:
            for i in range(uint64(count)):
                own[i] = 0.0
        elif slot < slots.few_categories:
            if has_crowns:
                fill_planes(ranks, slot - slots.numbers, own, spare, planes)
            n_missing = uint64(0)
            for i in range(uint64(count)):
                value = uint64(keys[i]).view(np.float64)
                n_missing += uint64(value != value)
                keys[i] = key_of(value) if value == value else uint64(MISSING_KEY)
            has_missing |= n_missing > 0
        else:
            for i in range(uint64(count)):
                value = uint64(keys[i]).view(np.float64)
                key = category_key(value) if value == value else uint64(MISSING_KEY)
                keys[i] = uint64(1) << min(key, uint64(LAST_BIT)) if slot < slots.many_categories else key
    if has_crowns and has_missing:
        for slot in range(slots.numbers, slots.few_categories):
            fill_planes_for_missing(ranks, slot - slots.numbers, tile[slot * SLOT :], planes)
    return HAS_MISSING * has_missing | HAS_NON_FINITE_TERMS * has_non_finite_terms
