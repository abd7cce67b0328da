"""Monotone answers in a tree whose answers did not come from its growth."""

from dataclasses import replace

import numpy as np

from treesmith.tree.tree import AXIS, Tree


def is_monotone(tree: Tree, directions: np.ndarray) -> bool:
    """Whether no leaf on the low side of a monotone split answers more than one on its high side."""
    if not directions.any():
        return True
    answers = tree.scores[:, 0] if tree.shares.shape[1] == 1 else tree.scores[:, 1] - tree.scores[:, 0]
    low, high = answers.copy(), answers.copy()
    for node, lower, upper, is_bound in reversed(_splits(tree, directions)):
        if is_bound and high[lower] > low[upper]:
            return False
        low[node], high[node] = min(low[lower], low[upper]), max(high[lower], high[upper])
    return True


def clipped(tree: Tree, directions: np.ndarray) -> Tree:
    """Keep each side of a monotone split to its own side of the middle of the two sides' answers."""
    if not directions.any():
        return tree
    is_regression = tree.shares.shape[1] == 1
    answers = tree.scores if is_regression else tree.scores[:, 1:] - tree.scores[:, :1]
    low, high = np.full_like(answers, -np.inf), np.full_like(answers, np.inf)
    for node, lower, upper, is_bound in _splits(tree, directions):
        low[[lower, upper]], high[[lower, upper]] = low[node], high[node]
        if is_bound:
            high[lower] = low[upper] = np.clip((answers[lower] + answers[upper]) / 2, low[node], high[node])
    bounded = np.clip(answers, low, high)
    moved = bounded if is_regression else tree.scores + (bounded - answers) * [-0.5, 0.5]
    return replace(tree, scores=moved, shares=moved if tree.scores is tree.shares else tree.shares)


def _splits(tree: Tree, directions: np.ndarray) -> list[tuple[int, int, int, bool]]:
    """Each split, its child that must answer less, the other, and whether it is monotone at all."""
    nodes = np.flatnonzero(tree.left >= 0)
    direction = directions[tree.feature[nodes]] * (tree.kind[nodes] == AXIS)
    lower, upper = tree.left[nodes] + (direction < 0), tree.left[nodes] + (direction >= 0)
    return list(zip(nodes.tolist(), lower.tolist(), upper.tolist(), (direction != 0).tolist(), strict=True))
