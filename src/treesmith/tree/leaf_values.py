"""What becomes of the leaves that rows reach: a label for each tree, the mean of some values, or its best."""

from collections.abc import Sequence

import numpy as np

from treesmith.runtime.intrinsics import add_pair, claim
from treesmith.runtime.jit import inline_kernel, kernel, uint64
from treesmith.runtime.structs import Floats, Struct, Words
from treesmith.tree.builder import run_starts
from treesmith.tree.tree import LEAF, Tree

# What a row's result is: its leaf's label in each tree, its leaves' mean, or the place of the largest mean.
# Whole numbers travel through the kernels as the bits of floats, so that one kernel serves all three.
LABELS, MEANS, BEST = 0, 1, 2

MAX_DENSE_WIDTH = 4  # with more classes, only a leaf's nonzero values are added

_NONE = np.empty(0, np.uint32)


class LeafValues(Struct):
    """`width` values for each node of all the trees, or with many classes only a leaf's nonzero ones."""

    result: int
    n_results: int  # for each row
    values: Floats
    width: int
    start: Words  # empty if dense
    column: Words

    def best(self) -> "LeafValues":
        return LeafValues(**vars(self) | {"result": BEST, "n_results": 1})


def pack_labels(labels: np.ndarray, n_trees: int = 1) -> LeafValues:
    values = np.ascontiguousarray(labels, np.int64).view(np.float64)
    return LeafValues(result=LABELS, n_results=n_trees, values=values, width=1, start=_NONE, column=_NONE)


def pack_leaf_values(trees: Sequence[Tree], tables: list[np.ndarray]) -> LeafValues:
    width = tables[0].shape[1]
    if width <= MAX_DENSE_WIDTH:
        dense = np.concatenate(tables, dtype=np.float64).ravel()
        return LeafValues(result=MEANS, n_results=width, values=dense, width=width, start=_NONE, column=_NONE)
    values, counts, columns = [], [], []
    for tree, table in zip(trees, tables, strict=True):
        nodes, column = np.nonzero((table != 0) & (tree.kind == LEAF)[:, None])
        values.append(table[nodes, column])
        counts.append(np.bincount(nodes, minlength=tree.n_nodes))
        columns.append(column.astype(np.uint32))
    start = run_starts(np.concatenate(counts)).astype(np.uint32)
    return LeafValues(
        result=MEANS,
        n_results=width,
        values=np.concatenate(values),
        width=width,
        start=start,
        column=np.concatenate(columns),
    )


@inline_kernel
def claim_rows(batch: np.ndarray) -> tuple[int, int]:
    """Threads share `batch`: the next row that none has taken, how many to take, and the row to stop at."""
    start = claim(batch, batch[1])
    return start, min(start + batch[1], batch[2])


@kernel
def record_leaves(
    table: LeafValues, tree: int, leaves: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """Take note of some rows' leaves in one tree. `sums` and `out` begin at the first of those rows."""
    values, width, count = table.values, uint64(table.width), uint64(len(leaves))
    if table.result == LABELS:
        for i in range(count):
            out[i * uint64(table.n_results) + uint64(tree)] = values[leaves[i]]
        return
    if tree == 0:
        for i in range(count * width):
            sums[i] = 0.0
    if len(table.start):
        for i in range(count):
            for entry in range(uint64(table.start[leaves[i]]), uint64(table.start[leaves[i] + uint64(1)])):
                sums[i * width + table.column[entry]] += values[entry]
        return
    for k in range(uint64(0), width - uint64(1), uint64(2)):
        for i in range(count):
            add_pair(sums, i * width + k, values, leaves[i] * width + k)
    if width == 1:
        for i in range(count):
            sums[i] += values[leaves[i]]
    elif width & uint64(1):
        for i in range(count):
            sums[i * width + width - uint64(1)] += values[leaves[i] * width + width - uint64(1)]


@kernel
def finish_rows(table: LeafValues, n_trees: int, sums: np.ndarray, out: np.ndarray) -> None:
    """Turn the sums of all the trees' leaf values into the results of the rows of `out`."""
    if table.result == LABELS:
        return
    width, n_rows = uint64(table.width), uint64(len(out) // table.n_results)
    means = out if table.result == MEANS else sums
    for i in range(n_rows * width):
        means[i] = sums[i] / n_trees if n_trees > 1 else sums[i]
    if table.result == BEST:
        for i in range(n_rows):
            best, top = uint64(0), means[i * width]
            for k in range(uint64(1), width):
                mean = means[i * width + k]
                is_better = (top == top) & (not mean <= top)  # the first NaN wins, as in NumPy's argmax
                best, top = (k if is_better else best), (mean if is_better else top)
            out[i] = uint64(best).view(np.float64)
