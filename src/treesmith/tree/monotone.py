"""Make a tree's answers, scores and probabilities monotone."""

from dataclasses import replace

import numpy as np

from treesmith.jit import kernel
from treesmith.tree.tree import ALL_VALUES, AXIS, Tree


def is_monotone(tree: Tree, directions: np.ndarray) -> bool:
    """Whether no leaf on the low side of a monotone split answers more than one on its high side."""
    if not directions.any():
        return True
    levels, is_leaf = _levels(tree, tree.scores), tree.left < 0
    return np.array_equal(_bounded(tree, directions, levels)[is_leaf], levels[is_leaf], equal_nan=True)


def clipped(tree: Tree, directions: np.ndarray) -> Tree:
    """Keep each side of a monotone split to its own side of a value between the two sides' answers."""
    if not directions.any():
        return tree
    shares = _bounded(tree, directions, tree.shares[:, -1:])
    if tree.shares.shape[1] == 2:
        shares = np.hstack([1 - shares, shares])
    if tree.scores is tree.shares:
        return replace(tree, shares=shares, scores=shares)
    levels = _levels(tree, tree.scores)
    scores = bounded = _bounded(tree, directions, levels)
    if tree.shares.shape[1] == 2:
        second = np.where(bounded == levels, tree.scores[:, 1:], tree.scores[:, :1] + bounded)
        scores = np.hstack([tree.scores[:, :1], second])
    return replace(tree, shares=shares, scores=scores)


def has_own_shares(tree: Tree) -> np.ndarray:
    """Whether each node's shares are surely those of its rows, so that times its weight they are counts.

    Clipping shows in children whose counts do not add up to their parent's, or who took a clipped parent's.
    """
    splits = np.flatnonzero(tree.left >= 0)
    left, shares, weight = tree.left[splits], tree.shares[:, -1], tree.weight
    surplus = (
        shares[left] * weight[left] + shares[left + 1] * weight[left + 1] - shares[splits] * weight[splits]
    )
    is_off = (np.abs(surplus) > 1e-9 * weight[splits]) & (tree.shares.shape[1] == 2)
    result = np.ones(tree.n_nodes, bool)
    if is_off.any():
        for node, child, off in zip(splits.tolist(), left.tolist(), is_off.tolist(), strict=True):
            result[child : child + 2] = not off and (result[node] or shares[child] != shares[child + 1])
            result[node] |= result[child]
    return result


def _levels(tree: Tree, scores: np.ndarray) -> np.ndarray:
    """What must be in order: a regressor's scores, or the second class's lead over the first."""
    return scores[:, 1:] - scores[:, :1] if tree.shares.shape[1] == 2 else scores


def _bounded(tree: Tree, directions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    # A "missing or not" split sends every value the same way, so it orders nothing.
    direction = directions[tree.feature] * ((tree.kind == AXIS) & (tree.threshold < ALL_VALUES))
    columns = np.array(levels.T, order="C")
    for column in columns:
        _clip(tree.left, direction, column, np.empty((4, tree.n_nodes)))
    return np.ascontiguousarray(columns.T)


@kernel
def _clip(left: np.ndarray, direction: np.ndarray, values: np.ndarray, room: np.ndarray) -> None:
    least, most, low, high = room[0], room[1], room[2], room[3]  # of the leaves below; and as allowed
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        least[node] = values[node] if child < 0 else min(least[child], least[child + 1])
        most[node] = values[node] if child < 0 else max(most[child], most[child + 1])
    low[0], high[0] = -np.inf, np.inf
    for node, child in enumerate(left):
        values[node] = min(max(values[node], low[node]), high[node])
        if child < 0:
            continue
        low[child] = low[child + 1] = low[node]
        high[child] = high[child + 1] = high[node]
        if direction[node]:
            lower, upper = child + (direction[node] < 0), child + (direction[node] > 0)
            # Between the two sides' nearest leaves, so that sides already in order are left as they are.
            first, last = min(most[lower], least[upper]), max(most[lower], least[upper])
            middle = min(max(values[lower] / 2 + values[upper] / 2, first), last)
            high[lower] = low[upper] = min(max(middle, low[node]), high[node])
