"""The kernels that send tiles of rows down the trees."""

from typing import Annotated, NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.structs import ArrayOf, Bits, Bytes, Floats, Longs, LongTable, WordTable
from treesmith.tree.leaf_values import LeafValues, claim_rows, finish_rows, record_leaves
from treesmith.tree.tiles.crowns import pass_crown
from treesmith.tree.tiles.layout import (
    HAS_MISSING,
    HAS_WILD_TERMS,
    MISSING_KEY,
    SLOT,
    TILE,
    category_key,
    number_key,
)
from treesmith.tree.tiles.nodes import Nodes
from treesmith.tree.tiles.packing import Forest
from treesmith.tree.tiles.ranks import fill_planes, fill_planes_for_missing
from treesmith.tree.tiles.reading import LINE, fetch, read_column
from treesmith.tree.tiles.sums import add_up

MIN_CROWN_ROWS = 64  # a crown costs the same however few of a tile's rows there are
STEPS_PER_SWEEP = 4  # how often the rows that have reached a leaf are dropped
MAX_STEPS_AT_ONCE = 8  # with no more than these to go, dropping rows does not pay
NODES_PER_ROW = 16  # a tree of up to so many is read from end to end before its rows walk it

NODES, ROWS, SPARE, FLAGS = range(4)  # the rows of `lanes`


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
        flags = _fill_tile(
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
    lanes, n_tiles = work.lanes, (n_rows + TILE - 1) // TILE
    for tree in range(len(forest.heights)):
        if n_rows > TILE:
            _fetch_tree(forest.nodes, table, tree, n_rows)
        height = forest.heights_below_crown[tree] if has_crowns else forest.heights[tree]
        for k in range(n_tiles):
            nodes = lanes[NODES, : min(TILE, n_rows - k * TILE)]
            if has_crowns:
                exits, places = forest.crowns.exits[tree], work.places[(tree * n_tiles + k) * TILE :]
                for i in range(uint64(len(nodes))):
                    nodes[i] = exits[places[i]]
            else:
                root = forest.nodes.roots[tree]
                for i in range(uint64(len(nodes))):
                    nodes[i] = root
            if height:
                _walk(
                    forest.nodes,
                    _tile(forest, work, k),
                    lanes[FLAGS, k],
                    height,
                    nodes,
                    lanes[ROWS],
                    lanes[SPARE],
                )
            record_leaves(
                table, tree, nodes, work.sums[k * TILE * table.width :], out[k * TILE * table.n_results :]
            )


@inline_kernel
def _tile(forest: Forest, work: Workspace, number: int) -> np.ndarray:
    return _aligned(work.tiles)[number * (forest.nodes.slots.total + 1) * SLOT :]


@inline_kernel
def _aligned(array: np.ndarray) -> np.ndarray:
    return array[-int64(array.ctypes.data) % LINE // array.itemsize :]


@kernel
def _fill_tile(
    forest: Forest,
    columns: np.ndarray,
    first: int,
    count: int,
    has_crowns: bool,
    tile: np.ndarray,
    planes: np.ndarray,
    ranks: np.ndarray,
) -> int:
    """Read `count` rows into the tile, and rank them for the crowns. Returns the tile's flags."""
    slots, has_missing, has_wild_terms = forest.nodes.slots, False, False
    for slot in range(slots.total):
        keys = tile[slot * SLOT : slot * SLOT + count]
        values = keys.view(np.float64)
        if slots.zeros <= slot < slots.numbers:
            for i in range(uint64(count)):
                values[i] = 0.0
            continue
        read_column(
            columns[slot if slot < slots.zeros else slot - slots.numbers + slots.zeros], first, values
        )
        if slot < slots.zeros:
            for i in range(uint64(count)):
                has_wild_terms |= not abs(values[i]) < np.inf
        elif slot < slots.categories:
            if has_crowns:
                fill_planes(forest.crowns.ranks, slot - slots.numbers, values, ranks, planes)
            n_missing = uint64(0)
            for i in range(uint64(count)):
                value = uint64(keys[i]).view(np.float64)
                n_missing += uint64(value != value)
                keys[i] = number_key(value) if value == value else uint64(MISSING_KEY)
            has_missing |= n_missing > 0
        else:
            for i in range(uint64(count)):
                value = uint64(keys[i]).view(np.float64)
                keys[i] = category_key(value) if value == value else uint64(MISSING_KEY)
    if has_crowns and has_missing:
        for slot in range(slots.numbers, slots.categories):
            fill_planes_for_missing(forest.crowns.ranks, slot - slots.numbers, tile[slot * SLOT :], planes)
    return HAS_MISSING * has_missing | HAS_WILD_TERMS * has_wild_terms


@kernel
def _fetch_tree(nodes: Nodes, table: LeafValues, tree: int, n_rows: int) -> None:
    """Read a tree into the cache in order, which is far faster than meeting its nodes at random."""
    first, stop = nodes.roots[tree], nodes.roots[tree + 1]
    if stop - first > NODES_PER_ROW * n_rows:
        return
    fetch(nodes.thresholds[first:stop])
    fetch(nodes.links[first:stop])
    if nodes.has_categories:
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
    needs_tables = nodes.has_categories or flags & HAS_MISSING != 0
    while len(rows):
        n_steps = height if height <= MAX_STEPS_AT_ONCE else STEPS_PER_SWEEP
        height -= n_steps
        while n_steps:
            if nodes.sums.n_listed:
                add_up(nodes.sums, tile, not flags & HAS_WILD_TERMS, at, rows, spare, totals)
            is_double = n_steps > 1 and not nodes.sums.n_listed
            if is_double and needs_tables:
                _step(nodes, tile, at, rows, 2, True)
            elif is_double:
                _step(nodes, tile, at, rows, 2, False)
            elif needs_tables:
                _step(nodes, tile, at, rows, 1, True)
            else:
                _step(nodes, tile, at, rows, 1, False)
            n_steps -= 1 + is_double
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
    nodes: Nodes, tile: np.ndarray, at: np.ndarray, rows: np.ndarray, n_steps: int, needs_tables: bool
) -> None:
    """The rows' steps have no branches and are independent, so the processor overlaps them."""
    for i in range(uint64(len(rows))):
        row = uint64(rows[i])
        node = uint64(at[row])
        for _ in range(n_steps):
            key, left = tile[row + (nodes.links[node] >> uint64(32))], uint64(uint32(nodes.links[node]))
            if needs_tables:
                first, last = nodes.tables[uint64(2) * node], nodes.tables[uint64(2) * node + uint64(1)]
                left += nodes.sides[first + min(key, uint64(last))]
            node = left + uint64(nodes.thresholds[node] < key)
        at[row] = node
