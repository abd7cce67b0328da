"""Which leaves of a tree of two classes are flagged, that is, answer the positive class."""

import numpy as np

from treesmith.tree.monotone import split_directions
from treesmith.tree.shape import sum_down, sum_up
from treesmith.tree.tree import Tree


def monotone_flags(tree: Tree, flags: np.ndarray, positive: int, directions: np.ndarray) -> np.ndarray:
    """Drop the flags on the low side of each monotone split whose high side is not flagged throughout."""
    if not directions.any():
        return flags
    high, low = _sides(tree, positive, directions)
    is_whole = flags.copy()  # whether every leaf below is flagged
    is_dropped = np.zeros(tree.n_nodes, bool)
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():
        is_whole[node] = is_whole[tree.left[node]] and is_whole[tree.left[node] + 1]
        if high[node] >= 0:
            is_dropped[low[node]] = not is_whole[high[node]]
    return flags & ~is_dropped & (sum_down(tree.left, is_dropped) == 0)


def monotone_ranks(tree: Tree, positive: int, directions: np.ndarray) -> np.ndarray:
    """For each leaf, a number that is lower on the high side of a monotone split than on its low side."""
    high, low = _sides(tree, positive, directions)
    offsets = np.zeros(tree.n_nodes)
    offsets[low[high >= 0]] = sum_up(tree.left, tree.left < 0)[high[high >= 0]]
    return sum_down(tree.left, offsets) + offsets


def _sides(tree: Tree, positive: int, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The child that must be flagged first, and the other; -1 where a node has no order."""
    direction = split_directions(tree, directions) * (1 if positive else -1)
    high, low = tree.left + (direction > 0), tree.left + (direction < 0)
    return np.where(direction != 0, high, -1), np.where(direction != 0, low, -1)
