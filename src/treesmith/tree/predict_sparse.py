"""The kernels that send the rows of a sparse matrix down trees.

Nearly all rows have a zero where a split looks, and so go the same way. So 64 rows walk together, as the bits
of a word, and only those that store the split's feature are looked at one by one. That suits the trees that
sparse tables give, whose main path may be thousands of splits long.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import lowest_bit
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.runtime.structs import Bits, Floats, Longs
from treesmith.tree.flat_rows import Rows
from treesmith.tree.leaf_values import LeafValues, claim_rows, finish_rows, record_leaves
from treesmith.tree.routes import FEATURE_SHIFT, HAS_BITS, HAS_TERMS, Routes, next_node

LANES = 64
TREES_PER_MARKING = 8  # more would push each other out of the cache
_LEAVES, _WAITING, _MARKS = LANES, 2 * LANES, 4 * LANES  # where a walk's memory has these, after the rows


def new_walk_memory(n_features: int) -> np.ndarray:
    """It ends in a word for each feature, with a bit for each row that stores it; 0 between walks."""
    return np.zeros(_MARKS + n_features, np.uint64)


@entry_point
def predict_sparse(
    routes: Routes, X: Rows, table: LeafValues, batch: Longs, memory: Bits, sums: Floats, out: Floats
) -> None:
    """Write the results of the spans of rows that this thread claims."""
    while True:
        start, stop = claim_rows(batch)
        if start >= stop:
            return
        for first_tree in range(0, len(routes.roots), TREES_PER_MARKING):
            for first in range(start, stop, LANES):
                rows, own_sums = memory[: min(LANES, stop - first)], sums[(first - start) * table.width :]
                for lane in range(len(rows)):
                    rows[lane] = first + lane
                flip_marks(X, rows, memory)
                for tree in range(first_tree, min(first_tree + TREES_PER_MARKING, len(routes.roots))):
                    leaves = walk_together(routes, X, rows, routes.roots[tree], memory)
                    record_leaves(table, tree, leaves, own_sums, out[first * table.n_results :])
                flip_marks(X, rows, memory)
        finish_rows(table, len(routes.roots), sums, out[start * table.n_results : stop * table.n_results])


@kernel
def walk_together(routes: Routes, X: Rows, rows: np.ndarray, root: int, memory: np.ndarray) -> np.ndarray:
    """The leaves below `root` of 1 to LANES rows, which have been marked."""
    leaves, waiting, marks = memory[_LEAVES : _LEAVES + len(rows)], memory[_WAITING:_MARKS], memory[_MARKS:]
    one = uint64(1)
    waiting[0], waiting[1] = root, ~uint64(0) >> uint64(LANES - len(rows))
    n_waiting = 2  # words: a node and its rows. No row is in two of those, so they fit
    while n_waiting:
        n_waiting -= 2
        node, lanes = waiting[n_waiting], waiting[n_waiting + 1]
        while routes.steps[node].left != node:
            step = routes.steps[node]
            apart = lanes if step.test & (HAS_BITS | HAS_TERMS) else lanes & marks[step.test >> FEATURE_SHIFT]
            right = lanes ^ apart if step.threshold < 0 else uint64(0)
            while apart:
                lane = uint64(lowest_bit(apart))
                right |= uint64(next_node(routes, X, node, uint64(rows[lane])) != step.left) << lane
                apart &= apart - one
            node = uint64(step.left) + uint64(right == lanes)
            if right and right != lanes:
                waiting[n_waiting], waiting[n_waiting + 1] = node + one, right
                n_waiting += 2
                lanes ^= right
        while lanes:
            leaves[lowest_bit(lanes)] = node
            lanes &= lanes - one
    return leaves


@inline_kernel
def flip_marks(X: Rows, rows: np.ndarray, memory: np.ndarray) -> None:
    """Mark the features that these rows store; a second call clears them."""
    starts, features, marks = X.sparse.starts, X.sparse.features, memory[_MARKS:]
    for lane in range(uint64(len(rows))):
        row = uint64(rows[lane])
        for place in range(uint64(starts[row]), uint64(starts[row + uint64(1)])):
            marks[uint32(features[place])] ^= uint64(1) << lane
