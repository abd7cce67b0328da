"""Kernels that send a node's rows down an old tree, and find which of its subtrees each row prefers."""

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, uint32, uint64
from treesmith.runtime.structs import Bits, Bytes, Floats, Ints, StridedFloats, Words, WordTable
from treesmith.search.refine.payoffs import Payoffs, payoff
from treesmith.tree.flat_rows import SPARSE, Rows
from treesmith.tree.predict_sparse import LANES, flip_marks, walk_together
from treesmith.tree.routes import N_WALKERS, Routes, next_node


@entry_point
def find_sides(
    routes: Routes, X: Rows, rows: Ints, weights: Floats, node: int, sides: Words
) -> tuple[int, float, float]:
    """Write 1 for the rows that go right. Returns their number and weight, and the weight of all."""
    descend(routes, X, rows, node, 1, sides)
    n_right, weight_right, total = 0, 0.0, 0.0
    for i in range(uint64(len(rows))):
        sides[i] -= routes.steps[node].left
        weight = weights[uint32(rows[i])] if len(weights) else 1.0
        n_right += sides[i]
        weight_right += weight * sides[i]
        total += weight
    return n_right, weight_right, total


@entry_point
def descend(routes: Routes, X: Rows, rows: Ints, node: int, n_steps: int, out: Words) -> None:
    """Write the node that each row reaches in so many steps down from this one."""
    if X.column_stride == SPARSE:  # so each kind of matrix gets a loop without the other's branch
        _descend(routes, X, rows, node, n_steps, out)
        return
    _descend(routes, X, rows, node, n_steps, out)


@inline_kernel
def _descend(routes: Routes, X: Rows, rows: Ints, node: int, n_steps: int, out: Words) -> None:
    for first in range(0, len(rows), N_WALKERS):
        tile, places = rows[first : first + N_WALKERS], out[first : first + N_WALKERS]
        for i in range(uint64(len(tile))):
            places[i] = node
        for _ in range(n_steps):
            for i in range(uint64(len(tile))):
                places[i] = next_node(routes, X, places[i], uint64(tile[i] * X.row_stride))


@entry_point
def descend_sparse(routes: Routes, X: Rows, rows: Ints, node: int, memory: Bits, out: Words) -> None:
    """Write the leaf that each row of a sparse table reaches from this node."""
    for first in range(0, len(rows), LANES):
        group = rows[first : first + LANES]
        flip_marks(X, group, memory)
        for lane, leaf in enumerate(walk_together(routes, X, group, node, memory)):
            out[first + lane] = leaf
        flip_marks(X, group, memory)


@entry_point
def fill_preferences(
    payoffs: Payoffs, rows: Ints, weights: Floats, places: WordTable, preferences: StridedFloats
) -> tuple[float, float, float]:
    """`places` holds each row's side, its leaf on the left and its leaf on the right."""
    on_right = total = size = 0.0
    for i in range(uint64(len(rows))):
        row = uint32(rows[i])
        preference = payoff(payoffs, row, places[2, i]) - payoff(payoffs, row, places[1, i])
        preferences[row] = preference
        preference *= weights[row] if len(weights) else 1.0
        on_right += preference * places[0, i]
        total += preference
        size += abs(preference)
    return on_right, total, size


@entry_point
def sum_right(rows: Ints, goes_right: Bytes, preferences: StridedFloats, weights: Floats) -> float:
    total = 0.0
    for i in range(uint64(len(rows))):
        row = uint32(rows[i])
        total += goes_right[i] * preferences[row] * (weights[row] if len(weights) else 1.0)
    return total
