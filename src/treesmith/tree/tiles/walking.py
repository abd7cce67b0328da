"""The kernels that send tiles of rows down the trees."""

from typing import Annotated, NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.structs import ArrayOf, Bits, Bytes, Floats, Longs, LongTable, WordTable
from treesmith.tree.fetching import LINE, fetch
from treesmith.tree.leaf_values import LABELS, LeafValues, claim_rows, finish_rows, record_leaves
from treesmith.tree.tiles.crowns import pass_crown
from treesmith.tree.tiles.filling import fill_tile
from treesmith.tree.tiles.layout import HAS_MISSING, HAS_NON_FINITE_TERMS, SLOT, TILE
from treesmith.tree.tiles.nodes import Nodes
from treesmith.tree.tiles.packing import Forest
from treesmith.tree.tiles.sums import add_up

MIN_CROWN_ROWS = 64  # a crown costs the same however few of a tile's rows there are
STEPS_PER_SWEEP = 4  # how often the rows that have reached a leaf are dropped
MAX_STEPS_AT_ONCE = 8  # with no more than these to go, dropping rows does not pay
NODES_PER_ROW = 16  # a tree with no more for each row is read from end to end before the rows walk it

# The rows of `lanes`: each row's node, the rows that still walk, room to work in, and each tile's flags.
NODES, ROWS, SPARE, FLAGS = range(4)
MAX_TILES = TILE  # in a span, as one row of `lanes` holds their flags


class Workspace(NamedTuple):
    """One thread's memory for a *span*: the tiles that go down one tree before the next tree is fetched."""

    tiles: Bits
    planes: Annotated[np.ndarray, ArrayOf(np.int8)]
    places: Bytes  # where each row left each crown
    lanes: WordTable
    sums: Floats

    @classmethod
    def empty(cls, forest: Forest, span: int, width: int) -> "Workspace":
        n_tiles = -(-span // TILE)
        return cls(
            np.empty(n_tiles * (forest.nodes.slots.total + 1) * SLOT + LINE, np.uint64),
            np.empty(forest.crowns.n_planes * TILE + LINE, np.int8),
            np.empty(n_tiles * len(forest.crowns.exits) * TILE, np.uint8),
            np.empty((4, TILE), np.uint32),
            np.empty(span * width),
        )


@entry_point
def predict_tiles(
    forest: Forest, columns: LongTable, table: LeafValues, batch: Longs, work: Workspace, out: Floats
) -> None:
    """Write the results of the rows that this thread claims."""
    span, n_trees = len(work.sums) // table.width, len(forest.heights)
    while True:
        start, stop = claim_rows(batch)
        if start >= stop:
            return
        for first in range(start, stop, span):
            n_rows = min(span, stop - first)
            own = out[first * table.n_results : (first + n_rows) * table.n_results]
            has_crowns = forest.has_crowns and n_rows >= MIN_CROWN_ROWS
            _fill_span(forest, columns, first, n_rows, has_crowns, work)
            _walk_span(forest, table, n_rows, has_crowns, work, own)
            finish_rows(table, n_trees, work.sums, own)


@kernel
def _fill_span(
    forest: Forest, columns: np.ndarray, first: int, n_rows: int, has_crowns: bool, work: Workspace
) -> None:
    """Read the rows into tiles, and pass each tile through all the crowns."""
    planes, n_tiles = _aligned(work.planes), (n_rows + TILE - 1) // TILE
    for k in range(n_tiles):
        count, tile = min(TILE, n_rows - k * TILE), _tile(forest, work, k)
        flags = fill_tile(
            forest, columns, first + k * TILE, count, has_crowns, tile, planes, work.lanes[SPARE]
        )
        work.lanes[FLAGS, k] = flags
        for tree in range(len(forest.heights) * has_crowns):
            places = work.places[(tree * n_tiles + k) * TILE :]
            pass_crown(forest.crowns, forest.nodes, tree, tile, flags & HAS_MISSING != 0, planes, places)


@kernel
def _walk_span(
    forest: Forest, table: LeafValues, n_rows: int, has_crowns: bool, work: Workspace, out: np.ndarray
) -> None:
    heights = forest.heights_below_crown if has_crowns else forest.heights
    may_add_exits = has_crowns and table.result != LABELS and not len(table.start)
    tree, n_places = 0, (n_rows + TILE - 1) // TILE * TILE
    while tree < len(heights):
        places = work.places[tree * n_places :]
        if may_add_exits and 0 < tree <= len(heights) - 4 and not heights[tree : tree + 4].sum():
            _add_four_exits(table, forest.crowns.exits[tree:], places, n_places, n_rows, work.sums)
            tree += 4
            continue
        if n_rows > TILE:
            _fetch_tree(forest.nodes, table, tree, n_rows)
        for first in range(0, n_rows, TILE):
            at = work.lanes[NODES, : min(TILE, n_rows - first)]
            if has_crowns:
                exits = forest.crowns.exits[tree]
                for i in range(uint64(len(at))):
                    at[i] = exits[places[uint64(first) + i]]
            else:
                root = forest.nodes.roots[tree]
                for i in range(uint64(len(at))):
                    at[i] = root
            if heights[tree]:
                tile, flags = _tile(forest, work, first // TILE), work.lanes[FLAGS, first // TILE]
                _walk(forest.nodes, tile, flags, heights[tree], at, work.lanes[ROWS], work.lanes[SPARE])
            record_leaves(table, tree, at, work.sums[first * table.width :], out[first * table.n_results :])
        tree += 1


@kernel
def _add_four_exits(
    table: LeafValues, exits: np.ndarray, places: np.ndarray, n_places: int, n_rows: int, sums: np.ndarray
) -> None:
    """Add the values of four trees that end in their crowns, with one load and one store of each sum."""
    if table.width == 1:  # a constant spares the multiplications
        _add_column(table.values, uint64(1), exits, places, uint64(n_places), uint64(n_rows), sums)
        return
    for k in range(table.width):
        _add_column(
            table.values[k:], uint64(table.width), exits, places, uint64(n_places), uint64(n_rows), sums[k:]
        )


@inline_kernel
def _add_column(
    values: np.ndarray,
    width: int,
    exits: np.ndarray,
    places: np.ndarray,
    n_places: int,
    n_rows: int,
    sums: np.ndarray,
) -> None:
    for i in range(n_rows):
        total = sums[i * width]
        for tree in range(uint64(4)):
            total += values[exits[tree, places[tree * n_places + i]] * width]
        sums[i * width] = total


@inline_kernel
def _tile(forest: Forest, work: Workspace, number: int) -> np.ndarray:
    return _aligned(work.tiles)[number * (forest.nodes.slots.total + 1) * SLOT :]


@inline_kernel
def _aligned(array: np.ndarray) -> np.ndarray:
    return array[-int64(array.ctypes.data) % LINE // array.itemsize :]


@kernel
def _fetch_tree(nodes: Nodes, table: LeafValues, tree: int, n_rows: int) -> None:
    """Read a tree into the cache, unless the rows are too few to meet most of it."""
    first, stop = nodes.roots[tree], nodes.roots[tree + 1]
    if stop - first > NODES_PER_ROW * n_rows:
        return
    fetch(nodes.thresholds[first:stop])
    fetch(nodes.links[first:stop])
    fetch(nodes.masks[first:stop])
    if nodes.has_many_categories:
        fetch(nodes.tables[2 * first : 2 * stop])
    if len(table.start):
        fetch(table.start[first:stop])
        fetch(table.values[table.start[first] : table.start[stop]])
        fetch(table.column[table.start[first] : table.start[stop]])
    else:
        fetch(table.values[first * table.width : stop * table.width])


@kernel
def _walk(
    nodes: Nodes,
    tile: np.ndarray,
    flags: int,
    height: int,
    at: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Move a tile's rows from the nodes that they are `at` to their leaves, at most `height` steps away."""
    for i in range(uint64(len(at))):
        rows[i] = i
    rows, totals = rows[: len(at)], tile[nodes.slots.total * SLOT :]
    needs_masks = len(nodes.masks) > 0
    needs_tables = nodes.has_many_categories or flags & HAS_MISSING != 0
    while len(rows):
        n_steps = height if height <= MAX_STEPS_AT_ONCE else STEPS_PER_SWEEP
        height -= n_steps
        for _ in range(n_steps):
            if nodes.sums.n_listed:
                add_up(nodes.sums, tile, not flags & HAS_NON_FINITE_TERMS, at, rows, spare, totals)
            # Each of these is compiled without the work that it does not need.
            if needs_masks and needs_tables:
                _step(nodes, tile, at, rows, True, True)
            elif needs_masks:
                _step(nodes, tile, at, rows, True, False)
            elif needs_tables:
                _step(nodes, tile, at, rows, False, True)
            else:
                _step(nodes, tile, at, rows, False, False)
        if height == 0:
            return
        # Separate loops, as many processors hold back loads until the addresses of earlier stores are known.
        for i in range(uint64(len(rows))):
            node = at[rows[i]]
            spare[i] = uint32(nodes.links[node]) != node
        kept = uint64(0)
        for i in range(uint64(len(rows))):
            rows[kept] = rows[i]
            kept += spare[i]
        rows = rows[:kept]


@inline_kernel
def _step(
    nodes: Nodes, tile: np.ndarray, at: np.ndarray, rows: np.ndarray, needs_masks: bool, needs_tables: bool
) -> None:
    """The rows' steps have no branches and are independent, so the processor overlaps them."""
    for i in range(uint64(len(rows))):
        row = uint64(rows[i])
        node = uint64(at[row])
        key, left = tile[row + (nodes.links[node] >> uint64(32))], uint64(uint32(nodes.links[node]))
        if needs_tables:
            first, last = nodes.tables[uint64(2) * node], nodes.tables[uint64(2) * node + uint64(1)]
            left += nodes.sides[first + min(key, uint64(last))]
        if needs_masks:
            key &= nodes.masks[node]
        at[row] = left + uint64(nodes.thresholds[node] < key)
