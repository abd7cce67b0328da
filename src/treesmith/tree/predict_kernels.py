"""The kernels that send rows down trees in place, reading only the values on each row's path."""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.runtime.structs import Floats, Longs
from treesmith.tree.fetching import fetch
from treesmith.tree.flat_rows import SPARSE, Rows
from treesmith.tree.leaf_values import LeafValues, claim_rows, finish_rows, record_leaves
from treesmith.tree.routes import FEATURE_SHIFT, N_WALKERS, Routes, next_node

MAX_FETCHED_WIDTH = 32  # of a wider row, a walk meets too little to repay fetching it all
SCRATCH = 5 * N_WALKERS  # the words at the start of a thread's memory that `_walk` uses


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

    A plain walk knows only axis cuts, and no missing values. If it meets one, it gives up and returns False.
    """
    if rows.column_stride == SPARSE:  # never so, but the compiler may then drop that case from every step
        return True
    leaves, nodes, offsets = scratch, scratch[N_WALKERS:], scratch[2 * N_WALKERS :]
    lanes, walks_on = scratch[3 * N_WALKERS :], scratch[4 * N_WALKERS :]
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
        n_together = max(N_WALKERS // (stop - start), 1)  # a few rows walk several trees at once
        for tree in range(0, len(routes.roots), n_together):
            roots = routes.roots[tree : tree + n_together]
            for first in range(start, stop, N_WALKERS):
                count, own_sums = min(N_WALKERS, stop - first), sums[(first - start) * table.width :]
                while not _walk(routes, rows, roots, first, count, is_plain, scratch):
                    is_plain = False
                for k in range(len(roots)):
                    leaves = scratch[k * count : (k + 1) * count]
                    record_leaves(table, tree + k, leaves, own_sums, out[first * table.n_results :])
        finish_rows(table, len(routes.roots), sums, out[start * table.n_results : stop * table.n_results])
