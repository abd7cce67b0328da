"""Change a tree's arrays. Each function returns a new tree."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from treesmith.tree.builder import rearranged
from treesmith.tree.shape import depths, parents, sum_down
from treesmith.tree.tree import Tree


def bypass(tree: Tree, splits: np.ndarray) -> Tree:
    """Remove the marked splits, sending all their rows to the heavier child. The statistics go stale."""
    weight = np.nan_to_num(tree.weight)
    heavier = tree.left + (weight[tree.left + 1] > weight[tree.left])
    source = np.where(splits, heavier, np.arange(tree.n_nodes))
    while splits[source].any():
        source = source[source]
    return rearranged(tree, source, tree.left[source])


def below(tree: Tree, node: int) -> np.ndarray:
    """Which nodes are descendants of this one."""
    return sum_down(tree.left, np.arange(tree.n_nodes) == node) > 0


def without_statistics(tree: Tree, stale: np.ndarray) -> Tree:
    """Forget what was measured at these nodes and at their parents' splits. Predictions stay."""
    is_split = tree.left >= 0
    stale_split = is_split & (stale | stale[tree.left])
    return replace(
        tree,
        n_rows=np.where(stale, np.nan, tree.n_rows),
        weight=np.where(stale, np.nan, tree.weight),
        metric=np.where(stale, np.nan, tree.metric),
        delta=np.where(stale_split, np.nan, tree.delta),
        gain=np.where(stale_split, np.nan, tree.gain),
        errors=None if tree.errors is None else np.where(stale[:, None], np.nan, tree.errors),
        unclipped_shares=None
        if tree.unclipped_shares is None
        else np.where(stale[:, None], np.nan, tree.unclipped_shares),
    )


def with_every_answer(tree: Tree, earlier: Tree | None = None) -> Tree:
    """Where the rows gave no answer, keep that of an `earlier` tree of this shape, or take the parent's."""
    if not (np.isnan(tree.shares).any() or np.isnan(tree.scores).any()):
        return tree
    shares = _filled(tree, tree.shares, None if earlier is None else earlier.shares)
    if tree.scores is tree.shares and (earlier is None or earlier.scores is earlier.shares):
        return replace(tree, shares=shares, scores=shares)
    scores = _filled(tree, tree.scores, None if earlier is None else earlier.scores)
    return replace(tree, shares=shares, scores=shares if np.array_equal(scores, shares) else scores)


def _filled(tree: Tree, table: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    table = table.copy()
    if earlier is not None and earlier.shape == table.shape:
        table = np.where(tree.n_rows[:, None] > 0, table, earlier)
    lacking = np.flatnonzero(np.isnan(table[1:]).any(axis=1)) + 1
    parent, depth = parents(tree), depths(tree)[lacking]
    for level in np.unique(depth):
        nodes = lacking[depth == level]
        table[nodes] = np.where(np.isnan(table[nodes]), table[parent[nodes]], table[nodes])
    return table


def with_means_of_leaves(tree: Tree, splits: Sequence[int], scored: Container[int] = ()) -> Tree:
    """Give these splits of a hand-written tree, in ascending order, the mean prediction of their leaves.

    The mean is weighted by the leaves' rows where those are known. The `scored` splits keep their scores.
    """
    if not splits:
        return tree
    arrays = {name: array.copy() for name, array in tree.statistics.items()}
    n_rows, weight = arrays["n_rows"], arrays["weight"]
    left, n_leaves = tree.left.tolist(), [1] * tree.n_nodes
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():  # `sum_up` would have to be compiled first
        n_leaves[node] = n_leaves[left[node]] + n_leaves[left[node] + 1]
    with np.errstate(all="ignore"):
        for node in reversed(splits):
            first, second = left[node], left[node] + 1
            for counts in (n_rows, weight):
                if math.isnan(counts[node]):
                    counts[node] = counts[first] + counts[second]
            part = weight[first] / (weight[first] + weight[second])
            if not 0 <= part <= 1:
                part = n_leaves[first] / n_leaves[node]
            for name in ("shares",) if node in scored else ("shares", "scores"):
                if (table := arrays.get(name)) is not None:
                    table[node] = part * table[first] + (1 - part) * table[second]
    return Tree.of(tree, **arrays)
