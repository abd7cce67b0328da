"""The kernels that send rows down trees in place, reading only the values on each row's path."""

from typing import Annotated, NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.structs import ArrayOf, Bits, Bytes, Floats, Ints, Longs, Struct
from treesmith.tree.fetching import fetch
from treesmith.tree.leaf_values import LeafValues, claim_rows, finish_rows, record_leaves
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
MAX_FETCHED_WIDTH = 32  # of a wider row, a walk meets too little to repay fetching it all
SCRATCH = 5 * TILE  # words


class Routes(Struct):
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


class SparseIndex(Struct):
    """The fields of a `SparseMatrix` that say where its values belong."""

    starts: Longs
    features: Ints


NO_INDEX = SparseIndex(starts=np.zeros(1, np.int64), features=np.empty(0, np.int32))
SPARSE = -1  # the column stride of a sparse matrix. Its row stride is 1, so that a row's offset is its number


class Rows(NamedTuple):
    """A matrix in either memory order, or a sparse one, so that one compiled kernel serves all three."""

    values: Annotated[np.ndarray, ArrayOf(np.float64, np.float32)]
    row_stride: int
    column_stride: int
    sparse: SparseIndex = NO_INDEX


@inline_kernel
def value_at(rows: Rows, offset: int, feature: int) -> float:
    """A feature of the row whose values start at `offset`."""
    if rows.column_stride != SPARSE:
        return np.float64(rows.values[offset + uint64(feature * rows.column_stride)])
    place = find_stored(rows.sparse.starts, rows.sparse.features, offset, feature)
    return np.float64(rows.values[uint64(place)]) if place >= 0 else 0.0


@inline_kernel
def find_stored(starts: np.ndarray, features: np.ndarray, row: int, feature: int) -> int:
    """The place at which a row of a sparse matrix stores the feature, or -1."""
    first = uint64(starts[row])
    return _find(features, first, uint64(starts[uint64(row) + uint64(1)]) - first, feature)


@inline_kernel
def _find(ascending: np.ndarray, first: int, size: int, value: float) -> int:
    """A binary search among `size` items from `first` on. Returns the value's place, or -1."""
    while size > 1:
        half = size >> uint64(1)
        first += half * uint64(ascending[first + half] <= value)
        size -= half
    return int64(first) if size and ascending[first] == value else -1


@inline_kernel
def next_node(routes: Routes, rows: Rows, node: int, offset: int) -> int:
    """One step for the row whose values start at `offset`."""
    step = routes.steps[node]
    value = value_at(rows, offset, step.test >> FEATURE_SHIFT)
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
            total += routes.term_weights[term] * value_at(rows, offset, routes.terms[term])
        return not total <= routes.steps[node].threshold
    if value != value:
        return routes.steps[node].test & NAN_GOES_RIGHT != 0
    return _find(routes.terms, first, stop - first, value) < 0


@inline_kernel
def _step_twice_plainly(routes: Routes, rows: Rows, nodes: np.ndarray, offsets: np.ndarray) -> bool:
    """Axis cuts in half the instructions. Returns whether a value was missing, which spoils the steps."""
    has_missing = False
    for i in range(uint64(len(nodes))):
        node = nodes[i]
        for _ in range(2):
            step = routes.steps[node]
            value = rows.values[offsets[i] + uint64((step.test >> FEATURE_SHIFT) * rows.column_stride)]
            has_missing |= value != value
            node = uint64(uint32(step.left + uint32(value > step.threshold)))  # NaN must not leave a leaf
        nodes[i] = node
    return has_missing


@kernel
def _walk(
    routes: Routes, rows: Rows, roots: np.ndarray, first: int, count: int, is_plain: bool, scratch: np.ndarray
) -> bool:
    """Leave at the start of `scratch` the leaves of `count` rows, for one of the `roots` after another.

    Returns False, having given up, if a plain walk meets a missing value.
    """
    if rows.column_stride == SPARSE:  # never so, but the compiler may then drop that case from every step
        return True
    leaves, nodes, offsets = scratch, scratch[TILE:], scratch[2 * TILE :]
    lanes, walks_on = scratch[3 * TILE :], scratch[4 * TILE :]
    if 1 < rows.row_stride <= MAX_FETCHED_WIDTH:
        fetch(rows.values[first * rows.row_stride : (first + count) * rows.row_stride])
    n_walking = uint64(0)
    for root in roots:
        for row in range(first, first + count):
            nodes[n_walking], offsets[n_walking], lanes[n_walking] = root, row * rows.row_stride, n_walking
            n_walking += uint64(1)
    while n_walking:
        for _ in range(routes.steps_per_sweep >> is_plain):
            if not is_plain:
                for i in range(n_walking):
                    nodes[i] = next_node(routes, rows, nodes[i], offsets[i])
            elif _step_twice_plainly(routes, rows, nodes[:n_walking], offsets):
                return False
        # Separate loops, as many processors hold back loads until the addresses of earlier stores are known.
        for i in range(n_walking):
            walks_on[i] = routes.steps[nodes[i]].left != nodes[i]
        kept = uint64(0)
        for i in range(n_walking):
            node, offset, lane, step = nodes[i], offsets[i], lanes[i], walks_on[i]
            leaves[lane], nodes[kept], offsets[kept], lanes[kept] = node, node, offset, lane
            kept += step
        n_walking = kept
    return True


@entry_point
def predict_in_place(
    routes: Routes, rows: Rows, table: LeafValues, batch: Longs, memory: Floats, out: Floats
) -> None:
    """Write the results of the spans of rows that this thread claims."""
    scratch, sums = memory[:SCRATCH].view(np.uint64), memory[SCRATCH:]
    is_plain = routes.axis_only
    while True:
        start, stop = claim_rows(batch)
        if start >= stop:
            return
        n_together = max(TILE // (stop - start), 1)  # a few rows walk several trees at once
        for tree in range(0, len(routes.roots), n_together):
            roots = routes.roots[tree : tree + n_together]
            for first in range(start, stop, TILE):
                count, own_sums = min(TILE, stop - first), sums[(first - start) * table.width :]
                while not _walk(routes, rows, roots, first, count, is_plain, scratch):
                    is_plain = False
                for k in range(len(roots)):
                    leaves = scratch[k * count : (k + 1) * count]
                    record_leaves(table, tree + k, leaves, own_sums, out[first * table.n_results :])
        finish_rows(table, len(routes.roots), sums, out[start * table.n_results : stop * table.n_results])
