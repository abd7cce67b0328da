"""The kernels that send rows down trees."""

from typing import Annotated, NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import prefetch
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.structs import (
    ArrayOf,
    Bits,
    BitTable,
    Bytes,
    Floats,
    FloatTable,
    Ints,
    Longs,
    LongTable,
    Words,
)
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE

# A step holds a split in 16 bytes, and a leaf is a step to itself. A category split has no threshold, so it
# keeps there the place and the length of its bit set.
ROUTE_STEP = np.dtype(
    {
        "names": ["threshold", "first_word", "n_bits", "left", "test"],
        "formats": [np.float64, np.uint32, np.uint32, np.uint32, np.uint32],
        "offsets": [0, 0, 4, 8, 12],
    },
    align=True,
)

# `test` is the feature, shifted past these flags.
NAN_GOES_RIGHT = 1
HAS_BITS = 2
HAS_TERMS = 4  # an oblique split, or categories too sparse for a bit set
FEATURE_SHIFT = 3

# The kinds of split that `next_node` follows, each with the flag of its steps. Any other kind is refused.
STEP_FLAGS = ByKind("prediction", {AXIS: 0, CATEGORY: HAS_TERMS, OBLIQUE: HAS_TERMS})

TILE = 128  # rows that walk a tree together: their steps are independent, so the processor overlaps them
MAX_CHECKED_WIDTH = 32  # searching a wider row for missing values costs more than its walk down a tree


class Routes(NamedTuple):
    """The splits of all the trees, end to end."""

    steps: Annotated[np.ndarray, ArrayOf(ROUTE_STEP)]
    roots: Longs
    kinds: Bytes
    term_start: Longs
    terms: Ints
    term_weights: Floats
    words: Bits  # uint64 bit sets of categories, after one word of zeros
    axis_only: bool
    steps_per_sweep: int  # even: how often the rows that have reached a leaf are dropped from a tile


class Rows(NamedTuple):
    """A matrix in either memory order, so that one compiled kernel serves both."""

    values: Annotated[np.ndarray, ArrayOf(np.float64, np.float32)]
    row_stride: int
    column_stride: int


class LeafValues(NamedTuple):
    """What each leaf adds to a row's result: a dense row, or with many classes only the nonzero entries."""

    values: Floats
    start: Bits  # empty if dense
    column: Words


@inline_kernel
def next_node(routes: Routes, rows: Rows, node: int, offset: int) -> int:
    """One step for the row whose values start at `offset`."""
    step = routes.steps[node]
    value = np.float64(rows.values[offset + uint64((step.test >> FEATURE_SHIFT) * rows.column_stride)])
    right = value > step.threshold
    if not routes.axis_only:
        if step.test & HAS_TERMS:
            return uint32(step.left + _goes_right_by_terms(routes, rows, node, offset, value))
        # Both tests are made at every split, as a branch on its kind could not be predicted.
        has_bits, code = step.test & HAS_BITS != 0, uint64(_whole(value))
        in_range = uint64(has_bits & (code < step.n_bits) & (int64(code) == value))
        word = routes.words[(step.first_word + (code >> uint64(6))) * in_range]
        right = (right & ~has_bits) | (
            has_bits & (word >> (code & uint64(63)) & uint64(1) == 0) & (value == value)
        )
    return uint32(step.left + (right | ((value != value) & step.test & NAN_GOES_RIGHT)))


@inline_kernel
def _whole(value: float) -> int:
    """The value if it is a whole number of 32 bits; otherwise some other number."""
    shift = np.float64(1.5 * 2.0**52)  # adding it leaves the whole number in the lowest bits
    return int64(np.float64(value + shift).view(np.int64) - shift.view(np.int64))


@inline_kernel
def _goes_right_by_terms(routes: Routes, rows: Rows, node: int, offset: int, value: float) -> bool:
    """An oblique sum, or a binary search among categories."""
    first, stop = uint64(routes.term_start[node]), uint64(routes.term_start[node + uint64(1)])
    if routes.kinds[node] == OBLIQUE:
        total = 0.0
        for term in range(first, stop):
            value = rows.values[offset + uint64(routes.terms[term] * rows.column_stride)]
            total += routes.term_weights[term] * np.float64(value)
        return not total <= routes.steps[node].threshold
    if value != value:
        return routes.steps[node].test & NAN_GOES_RIGHT != 0
    size = stop - first
    while size > 1:
        half = size >> uint64(1)
        first += half * uint64(routes.terms[first + half] <= value)
        size -= half
    return size == 0 or routes.terms[first] != value


@inline_kernel
def _step_twice_plainly(
    routes: Routes, values: np.ndarray, column_stride: int, nodes: np.ndarray, offsets: np.ndarray
) -> None:
    """The same steps in half the instructions, for rows that are `_is_plain`."""
    for i in range(uint64(len(nodes))):
        node = nodes[i]
        for _ in range(2):
            step = routes.steps[node]
            value = values[offsets[i] + uint64((step.test >> FEATURE_SHIFT) * column_stride)]
            node = uint64(uint32(step.left + uint32(not value <= step.threshold)))
        nodes[i] = node


@inline_kernel
def _is_plain(routes: Routes, rows: Rows, first: int, count: int) -> bool:
    """Whether all splits are axis splits, and no value of these rows is missing."""
    by_row = rows.column_stride == 1
    n_columns = rows.row_stride if by_row else len(rows.values) // rows.column_stride
    if not routes.axis_only or n_columns > MAX_CHECKED_WIDTH * len(routes.roots):
        return False
    has_missing = False
    for column in range(1 if by_row else n_columns):
        values = rows.values[first * rows.row_stride + column * rows.column_stride :]
        for i in range(uint64(count * rows.row_stride)):
            has_missing |= values[i] != values[i]
    return not has_missing


@kernel
def _walk_tile(
    routes: Routes, rows: Rows, tree: int, start: int, first: int, count: int, scratch: np.ndarray
) -> None:
    """Leave in scratch[0] the leaves of `count` rows of the chunk that begins at `start`."""
    leaves, nodes, offsets, lanes, walks_on = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    is_plain = scratch[5, (first - start) // TILE :]
    if tree == 0:
        is_plain[0] = _is_plain(routes, rows, first, count)
    for i in range(uint64(count)):
        nodes[i], offsets[i], lanes[i] = routes.roots[tree], (first + int64(i)) * rows.row_stride, i
    n_walking = uint64(count)
    ahead, n_ahead = (first + TILE) * rows.row_stride, 0  # the next tile's values; cache lines per fetch
    if 1 < rows.row_stride <= MAX_CHECKED_WIDTH:
        n_ahead = (count * rows.row_stride * rows.values.itemsize >> 6) // (routes.steps_per_sweep >> 1) + 1
    while n_walking:
        for _ in range(routes.steps_per_sweep >> 1):
            for _ in range(n_ahead):  # fetch the next tile, a part at a time
                prefetch(rows.values, ahead)
                ahead += 64 // rows.values.itemsize
            if is_plain[0] and rows.column_stride == 1:  # a constant spares a multiplication
                _step_twice_plainly(routes, rows.values, 1, nodes[:n_walking], offsets)
            elif is_plain[0]:
                _step_twice_plainly(routes, rows.values, rows.column_stride, nodes[:n_walking], offsets)
            else:
                for _ in range(2):
                    for i in range(n_walking):
                        nodes[i] = next_node(routes, rows, nodes[i], offsets[i])
        n_ahead = 0
        # Separate loops, as many processors hold back loads until the addresses of earlier stores are known.
        for i in range(n_walking):
            walks_on[i] = routes.steps[nodes[i]].left != nodes[i]
        kept = uint64(0)
        for i in range(n_walking):
            node, offset, lane, step = nodes[i], offsets[i], lanes[i], walks_on[i]
            leaves[lane], nodes[kept], offsets[kept], lanes[kept] = node, node, offset, lane
            kept += step
        n_walking = kept


@entry_point
def find_leaves(
    routes: Routes,
    rows: Rows,
    labels: Longs,
    start: int,
    stop: int,
    scratch: BitTable,
    out: LongTable,
) -> None:
    """Write the label of each row's leaf in each tree."""
    for tree in range(len(routes.roots)):
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _walk_tile(routes, rows, tree, start, first, count, scratch)
            tile = out[first:]
            for i in range(uint64(count)):
                tile[i, uint64(tree)] = labels[scratch[0, i]]


@entry_point
def average_leaves(
    routes: Routes, rows: Rows, table: LeafValues, start: int, stop: int, scratch: BitTable, out: FloatTable
) -> None:
    """Write the mean of each row's leaf values, added in the order of the trees."""
    width = uint64(out.shape[1])
    chunk = out[start:stop]
    chunk[:] = 0.0
    for tree in range(len(routes.roots)):
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _walk_tile(routes, rows, tree, start, first, count, scratch)
            tile = out[first:]
            if len(table.start):
                for i in range(uint64(count)):
                    leaf = scratch[0, i]
                    for entry in range(table.start[leaf], table.start[leaf + uint64(1)]):
                        tile[i, table.column[entry]] += table.values[entry]
            else:
                for k in range(width):
                    for i in range(uint64(count)):
                        tile[i, k] += table.values[scratch[0, i] * width + k]
    if len(routes.roots) > 1:
        for i in range(len(chunk)):
            for k in range(width):
                chunk[i, k] /= len(routes.roots)
