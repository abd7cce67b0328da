"""Rank each value once among the thresholds of all a forest's crowns.

A *plane* holds a window of 255 ranks, as a byte for each row of a tile. A row goes right at a cut if its byte
in the cut's plane is above the cut's own byte.
"""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, uint64
from treesmith.runtime.structs import Floats, FloatTable, Longs, Struct, Words
from treesmith.tree.builder import run_starts
from treesmith.tree.tiles.layout import MISSING_KEY, TILE
from treesmith.tree.tiles.vectors import LANES, count_below

WINDOW = 255
LOWEST_BYTE, HIGHEST_BYTE = -128, 127
CELLS_PER_THRESHOLD = 2


class Ranks(Struct):
    """Each slot of numbers has a run of `thresholds`, of `cell_ranks` and of planes."""

    thresholds: Floats  # ascending, and followed by eight infinities
    threshold_start: Longs
    grids: FloatTable  # for each slot, where its cells begin and how many there are to a unit
    cell_ranks: Words  # how many thresholds lie in the cells before each
    cell_start: Longs
    plane_start: Longs
    n_planes: int  # in a tile with missing values, as many more planes send those right


def rank_cuts(slots: np.ndarray, thresholds: np.ndarray) -> tuple[Ranks, np.ndarray, np.ndarray]:
    """Also returns the plane and the byte of each cut."""
    ranks, runs, order = np.empty(len(slots), np.int64), [], np.argsort(slots)
    for own in np.split(order, np.cumsum(np.bincount(slots))[:-1]):
        run, ranks[own] = np.unique(thresholds[own], return_inverse=True)
        runs.append(run)
    plane_start = run_starts([-(-len(run) // WINDOW) for run in runs])
    grids, cell_ranks = zip(*map(_grid, runs), strict=True)
    packed = Ranks(
        thresholds=np.concatenate([part for run in runs for part in (run, np.full(LANES, np.inf))]),
        threshold_start=run_starts([len(run) + LANES for run in runs]),
        grids=np.array(grids),
        cell_ranks=np.concatenate(cell_ranks).astype(np.uint32),
        cell_start=run_starts(list(map(len, cell_ranks))),
        plane_start=plane_start,
        n_planes=int(plane_start[-1]),
    )
    return packed, plane_start[slots] + ranks // WINDOW, LOWEST_BYTE + ranks % WINDOW


def _grid(thresholds: np.ndarray) -> tuple[tuple[float, float], np.ndarray]:
    """Equal cells over all but the outermost thresholds, so that a value's cell nearly gives its rank."""
    one_cell = (0.0, 0.0), np.zeros(1)
    if len(thresholds) < LANES:
        return one_cell
    n_cells, n_outside = CELLS_PER_THRESHOLD * len(thresholds), max(len(thresholds) // 100, 2)
    low, high = thresholds[n_outside], thresholds[-1 - n_outside]
    with np.errstate(over="ignore", invalid="ignore"):
        scale = n_cells / (high - low)
        cells = np.floor(np.fmin(np.fmax((thresholds - low) * scale, 0), n_cells - 1))
    return ((low, scale), np.searchsorted(cells, np.arange(n_cells))) if 0 < scale < np.inf else one_cell


@kernel
def fill_planes(ranks: Ranks, slot: int, values: np.ndarray, found: np.ndarray, planes: np.ndarray) -> None:
    """Rank a slot's values. A missing one has the lowest rank."""
    first, stop = _planes_of(ranks, slot)
    if first == stop:
        return
    thresholds = ranks.thresholds[ranks.threshold_start[slot] : ranks.threshold_start[slot + 1]]
    cell_ranks = ranks.cell_ranks[ranks.cell_start[slot] : ranks.cell_start[slot + 1]]
    low, scale, last_cell = ranks.grids[slot, 0], ranks.grids[slot, 1], len(cell_ranks) - 1.0
    for i in range(uint64(len(values))):
        cell = (values[i] - low) * scale
        cell = cell if cell > 0 else 0.0
        found[i] = np.int32(cell if cell < last_cell else last_cell)
    for i in range(uint64(len(values))):
        rank = uint64(cell_ranks[found[i]])
        n_below = count_below(thresholds, rank, values[i])
        found[i] = rank + n_below if n_below < uint64(LANES) else _rank(thresholds, rank, values[i])
    for plane in range(first, stop):
        window, lowest = planes[plane * TILE :], np.int32((plane - first) * WINDOW - LOWEST_BYTE)
        for i in range(uint64(TILE)):
            rank = np.int32(np.int32(found[i]) - lowest)
            window[i] = min(max(rank, np.int32(LOWEST_BYTE)), np.int32(HIGHEST_BYTE))


@inline_kernel
def _rank(thresholds: np.ndarray, below: int, value: float) -> int:
    """A binary search, given the place of one threshold that is below the value."""
    size = uint64(len(thresholds)) - below
    while size > 1:
        half = size >> uint64(1)
        below += half * uint64(thresholds[below + half] < value)
        size -= half
    return below + uint64(1)


@kernel
def fill_planes_for_missing(ranks: Ranks, slot: int, keys: np.ndarray, planes: np.ndarray) -> None:
    """Copy a slot's planes, with the highest rank for a missing value."""
    first, stop = _planes_of(ranks, slot)
    for plane in range(first, stop):
        window, copy = planes[plane * TILE :], planes[(plane + ranks.n_planes) * TILE :]
        for i in range(uint64(TILE)):
            rank = window[i]
            copy[i] = rank if keys[i] != uint64(MISSING_KEY) else np.int8(HIGHEST_BYTE)


@inline_kernel
def _planes_of(ranks: Ranks, slot: int) -> tuple[int, int]:
    return (ranks.plane_start[slot], ranks.plane_start[slot + 1]) if slot < len(ranks.grids) else (0, 0)
