"""The top eight levels of each tree of a forest, which all of a tile's rows pass through at once.

Each value is ranked once among the thresholds of all the crowns. A *plane* holds a window of 255 ranks as
a byte for each row, so one instruction tests a split on up to 64 rows. Testing every split on every row is
then faster than following each row's own path.

A row's *place*, from 0 to 255, is the leftmost exit that it can still reach. A *fork* is a split and its two
children; it moves the rows that are at its place. A crown ends early at a split that is no axis cut.
"""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, uint64
from treesmith.runtime.structs import Floats, FloatTable, Longs, Struct, Words, WordTable
from treesmith.tree.builder import run_starts
from treesmith.tree.tiles.layout import MISSING_KEY, TILE
from treesmith.tree.tiles.vectors import FORK_WORDS, LANES, count_below, pass_forks
from treesmith.tree.tree import AXIS, Structure

DEPTH = 8
WINDOW = 255
LOWEST_BYTE, HIGHEST_BYTE = -128, 127
CELLS_PER_THRESHOLD = 2
# The work for one row, in steps of a walk, that decides whether crowns are worth having.
FORK_COST, RANKING_COST, EXIT_COST = 1 / 40, 3, 0.5


class Crowns(Struct):
    """Each slot has a run of `thresholds`, of `cell_ranks` and of planes, and each tree a run of forks."""

    thresholds: Floats  # ascending, and followed by eight infinities
    threshold_start: Longs
    grids: FloatTable  # for each slot, where its cells begin and how many there are to a unit
    cell_ranks: Words  # how many thresholds lie in the cells before each
    cell_start: Longs
    plane_start: Longs
    n_planes: int  # in a tile with missing values, as many more planes send those right
    forks: WordTable
    forks_for_missing: WordTable
    fork_start: Longs
    exits: WordTable  # for each tree, the node at each place


_LONGS, _WORDS = np.empty(0, np.int64), np.empty((0, 0), np.uint32)
NO_CROWNS = Crowns(
    thresholds=np.empty(0),
    threshold_start=_LONGS,
    grids=np.empty((0, 0)),
    cell_ranks=_WORDS.ravel(),
    cell_start=_LONGS,
    plane_start=_LONGS,
    n_planes=0,
    forks=_WORDS,
    forks_for_missing=_WORDS,
    fork_start=_LONGS,
    exits=_WORDS,
)


def crown_levels(nodes: Structure, roots: np.ndarray) -> list[np.ndarray]:
    """For each depth, the node at each position of each tree. Where a crown ends early, its exit repeats."""
    levels = [roots[:, None]]
    for _ in range(DEPTH):
        above = levels[-1][:, :, None]
        children = np.where(nodes.kind[above] == AXIS, nodes.left[above] + np.arange(2), above)
        levels.append(children.reshape(len(roots), -1))
    return levels


def are_worthwhile(nodes: Structure, levels: list[np.ndarray]) -> bool:
    are_cuts = [nodes.kind[level] == AXIS for level in levels[:DEPTH]]
    n_steps_saved = sum(is_cut.sum() / is_cut.shape[1] for is_cut in are_cuts)
    n_forks = sum(is_cut.sum() for is_cut in are_cuts[::2])
    n_features = len(np.unique(nodes.feature[np.hstack(levels[:DEPTH])[np.hstack(are_cuts)]]))
    return n_steps_saved > FORK_COST * n_forks + RANKING_COST * n_features + EXIT_COST * len(levels[0])


def pack_crowns(nodes: Structure, levels: list[np.ndarray], slots: np.ndarray, n_slots: int) -> Crowns:
    """`slots` has the slot of each axis cut."""
    n_trees = len(levels[0])
    by_fork, places = [], []
    for depth in range(0, DEPTH, 2):
        by_fork.append(np.dstack([levels[depth], levels[depth + 1].reshape(n_trees, -1, 2)]))
        quarter = 2 ** (DEPTH - depth - 2)
        places.append(quarter * (4 * np.arange(2**depth)[:, None] + [0, 2, 1, 3]))
    splits = np.hstack(by_fork)
    is_fork = nodes.kind[splits[:, :, 0]] == AXIS
    splits, fork_places = splits[is_fork], np.vstack(places)[np.nonzero(is_fork)[1]]
    is_cut = nodes.kind[splits] == AXIS
    cuts = splits[is_cut]

    ranks, runs = np.empty(len(cuts), np.int64), []
    order = np.argsort(slots[cuts], kind="stable")
    for own in np.split(order, np.searchsorted(slots[cuts[order]], np.arange(1, n_slots))):
        run, ranks[own] = np.unique(nodes.threshold[cuts[own]], return_inverse=True)
        runs.append(run)
    plane_start = run_starts([-(-len(run) // WINDOW) for run in runs])
    grids, cell_ranks = zip(*map(_grid, runs), strict=True)

    planes, bytes_ = np.zeros(splits.shape, np.int64), np.full(splits.shape, HIGHEST_BYTE)
    planes[is_cut] = plane_start[slots[cuts]] + ranks // WINDOW
    bytes_[is_cut] = LOWEST_BYTE + ranks % WINDOW
    forks = np.empty((2, len(splits), FORK_WORDS), np.uint32)
    forks[:, :, 0::3], forks[:, :, 2::3] = fork_places * 0x01010101, (bytes_ & 0xFF) * 0x01010101
    forks[0, :, 1::3] = TILE * planes
    forks[1, :, 1::3] = TILE * (planes + plane_start[-1] * ~nodes.missing_left[splits])
    return Crowns(
        thresholds=np.concatenate([part for run in runs for part in (run, np.full(LANES, np.inf))]),
        threshold_start=run_starts([len(run) + LANES for run in runs]),
        grids=np.array(grids),
        cell_ranks=np.concatenate(cell_ranks).astype(np.uint32),
        cell_start=run_starts(list(map(len, cell_ranks))),
        plane_start=plane_start,
        n_planes=int(plane_start[-1]),
        forks=forks[0],
        forks_for_missing=forks[1],
        fork_start=run_starts(is_fork.sum(axis=1)),
        exits=levels[DEPTH].astype(np.uint32),
    )


def _grid(thresholds: np.ndarray) -> tuple[tuple[float, float], np.ndarray]:
    """Equal cells over all but the outermost thresholds, so that a value's cell nearly gives its rank."""
    if len(thresholds) < LANES:
        return (0.0, 0.0), np.zeros(1)
    n_cells, n_outside = CELLS_PER_THRESHOLD * len(thresholds), max(len(thresholds) // 100, 2)
    low, high = thresholds[n_outside], thresholds[-1 - n_outside]
    with np.errstate(over="ignore", invalid="ignore"):
        scale = n_cells / (high - low)
        cells = np.floor(np.fmin(np.fmax((thresholds - low) * scale, 0), n_cells - 1))
    return (
        ((low, scale), np.searchsorted(cells, np.arange(n_cells))) if 0 < scale < np.inf else _grid(cells[:0])
    )


@kernel
def fill_planes(crowns: Crowns, slot: int, values: np.ndarray, ranks: np.ndarray, planes: np.ndarray) -> None:
    """Rank a slot's values. A missing one has the lowest rank."""
    first, stop = crowns.plane_start[slot], crowns.plane_start[slot + 1]
    if first == stop:
        return
    thresholds = crowns.thresholds[crowns.threshold_start[slot] : crowns.threshold_start[slot + 1]]
    cell_ranks = crowns.cell_ranks[crowns.cell_start[slot] : crowns.cell_start[slot + 1]]
    low, scale, last_cell = crowns.grids[slot, 0], crowns.grids[slot, 1], len(cell_ranks) - 1.0
    for i in range(uint64(len(values))):
        cell = (values[i] - low) * scale
        cell = cell if cell > 0 else 0.0
        ranks[i] = np.int32(cell if cell < last_cell else last_cell)
    for i in range(uint64(len(values))):
        rank = uint64(cell_ranks[ranks[i]])
        n_below = count_below(thresholds, rank, values[i])
        ranks[i] = rank + n_below if n_below < uint64(LANES) else _rank(thresholds, rank, values[i])
    for plane in range(first, stop):
        window, lowest = planes[plane * TILE :], np.int32((plane - first) * WINDOW - LOWEST_BYTE)
        for i in range(uint64(TILE)):
            rank = np.int32(np.int32(ranks[i]) - lowest)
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
def fill_planes_for_missing(crowns: Crowns, slot: int, keys: np.ndarray, planes: np.ndarray) -> None:
    """Copy a slot's planes, with the highest rank for a missing value."""
    for plane in range(crowns.plane_start[slot], crowns.plane_start[slot + 1]):
        window, copy = planes[plane * TILE :], planes[(plane + crowns.n_planes) * TILE :]
        for i in range(uint64(TILE)):
            rank = window[i]
            copy[i] = rank if keys[i] != uint64(MISSING_KEY) else np.int8(HIGHEST_BYTE)


@kernel
def pass_crown(crowns: Crowns, tree: int, has_missing: bool, planes: np.ndarray, places: np.ndarray) -> None:
    forks = crowns.forks_for_missing if has_missing else crowns.forks
    pass_forks(forks[crowns.fork_start[tree] : crowns.fork_start[tree + 1]], planes, places)
