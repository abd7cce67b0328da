"""Get a node's histogram as its parent's less its sibling's, so that only the smaller child is summed.

That needs sums which are the same at every node, as those of whole numbers are. A large node keeps its
histograms in a *slot*. Its larger child takes the slot over, and the smaller, which is searched first, takes
its own sums off. Each histogram is labelled with its node, so another order of searches is only slower.
"""

import numpy as np

from treesmith.runtime.intrinsics import claim
from treesmith.runtime.jit import inline_kernel, kernel, uint64
from treesmith.splitting.records import NodeRecord
from treesmith.splitting.state import KeptHistograms, NodeSearch, Scratch, TreeState

MIN_KEPT_ROWS = 256
MIN_ROWS_PER_CELL = 8  # with fewer, summing the rows again is quicker than filling fresh memory
MAX_KEPT_SUMS = 2**20  # pairs, in all slots together
NO_SLOT = 2**31 - 1


def new_kept_histograms(n_cells: np.ndarray, n_pairs: int, n_rows: int, max_depth: int) -> KeptHistograms:
    """`n_cells` is the size of each feature's histogram, or 0 if it has none."""
    n_cells = np.where(n_cells * MIN_ROWS_PER_CELL <= n_rows, n_cells, 0)
    width = int(n_cells.sum())
    most_slots = MAX_KEPT_SUMS // (width * n_pairs) if width else 0
    n_slots = min(n_rows // MIN_KEPT_ROWS, 2 ** min(max_depth, 30) // 4, most_slots)
    return KeptHistograms(
        first_cell=np.where(n_cells, n_cells.cumsum() - n_cells, -1),
        holders=np.zeros((n_slots, len(n_cells)), np.int32),
        counts=np.empty((n_slots, width), np.int32),
        sums=np.empty((n_slots, n_pairs, width), np.complex128),
    )


NONE_KEPT = new_kept_histograms(np.zeros(0, np.int64), 0, 0, 0)


def n_known_histograms(state: TreeState, node: int) -> int:
    """For how many features the search of a node will not read its rows."""
    holders, slot = state.kept.holders, state.nodes[node]["slot"]
    return int(np.count_nonzero(holders[slot] == node + 1)) if slot < len(holders) else 0


@inline_kernel
def larger_child(node: NodeRecord) -> int:
    return node.left + (2 * node.n_left < node.stop - node.start)


@inline_kernel
def smaller_child(node: NodeRecord) -> int:
    return 2 * node.left + 1 - larger_child(node)


@inline_kernel
def hand_down_slot(state: TreeState, node: NodeRecord) -> None:
    """The smaller child may claim a new slot. Once those run out, it gets a number beyond the last."""
    smaller = state.nodes[smaller_child(node)]
    state.nodes[larger_child(node)].slot = node.slot
    is_kept = smaller.stop - smaller.start >= MIN_KEPT_ROWS and smaller.depth + 1 < state.limits.max_depth
    smaller.slot = claim(state.n_kept_slots, 1) if is_kept else NO_SLOT


@inline_kernel
def keeps_histograms(state: TreeState, search: NodeSearch, feature: int) -> bool:
    is_kept = len(state.kept.holders) > 0 and state.kept.first_cell[feature] >= 0
    return is_kept and not search.context[0].breaks_tie  # a tie-break sums other columns


@inline_kernel
def serves_sibling(state: TreeState, search: NodeSearch, feature: int) -> bool:
    """Whether the sibling's histogram would follow from the node's, which is then always worth making."""
    if not keeps_histograms(state, search, feature):
        return False
    node = state.nodes[search.context[0].node]
    slot = state.nodes[node.parent].slot
    return slot != node.slot and _holds(state.kept, slot, feature, node.parent)


@kernel
def fetch_histogram(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, n_cells: int
) -> bool:
    """Fill the scratch's cells, if the node's histogram is known."""
    kept, context = state.kept, search.context[0]
    slot, first = state.nodes[context.node].slot, kept.first_cell[feature]
    if not _holds(kept, slot, feature, context.node):
        return False
    _copy(kept.counts[slot, first:], scratch.cell_rows, n_cells)
    for pair in range(context.n_pairs):
        _copy(kept.sums[slot, pair, first:], scratch.histogram[pair], n_cells)
    return True


@kernel
def keep_histogram(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, n_cells: int
) -> None:
    """Take the scratch's cells off the parent's, to leave the sibling's. A large node keeps them too."""
    kept, context = state.kept, search.context[0]
    node, first = state.nodes[context.node], kept.first_cell[feature]
    parent = state.nodes[node.parent]
    if serves_sibling(state, search, feature):
        _subtract(scratch.cell_rows, kept.counts[parent.slot, first:], n_cells)
        for pair in range(context.n_pairs):
            _subtract(scratch.histogram[pair], kept.sums[parent.slot, pair, first:], n_cells)
        kept.holders[parent.slot, feature] = larger_child(parent) + 1
    is_large = node.stop - node.start >= MIN_ROWS_PER_CELL * n_cells
    if node.slot < len(kept.holders) and is_large and node.depth + 1 < state.limits.max_depth:
        _copy(scratch.cell_rows, kept.counts[node.slot, first:], n_cells)
        for pair in range(context.n_pairs):
            _copy(scratch.histogram[pair], kept.sums[node.slot, pair, first:], n_cells)
        kept.holders[node.slot, feature] = context.node + 1


@inline_kernel
def _holds(kept: KeptHistograms, slot: int, feature: int, node: int) -> bool:
    return slot < len(kept.holders) and kept.holders[slot, feature] == node + 1


@kernel
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(uint64(count)):
        target[i] = source[i]


@kernel
def _subtract(part: np.ndarray, whole: np.ndarray, count: int) -> None:
    for i in range(uint64(count)):
        whole[i] -= part[i]
