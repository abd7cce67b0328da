"""Change a tree's arrays. Each function returns a new tree."""

import math
from collections.abc import Callable, Container, Sequence
from operator import attrgetter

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
    stale_splits = (tree.left >= 0) & (stale | stale[tree.left])
    masks = dict.fromkeys(("n_rows", "weight", "metric", "errors", "unclipped_shares"), stale)
    masks |= dict.fromkeys(("delta", "gain"), stale_splits)
    arrays = {name: array.copy() for name, array in tree.statistics.items()}
    for name in masks.keys() & arrays.keys():
        arrays[name][masks[name]] = np.nan
    return Tree.of(tree, **arrays)


def with_every_answer(tree: Tree, earlier: Tree | None = None) -> Tree:
    """Where the rows gave no prediction, keep that of an `earlier` tree of this shape, or the parent's."""
    if not (np.isnan(tree.shares).any() or np.isnan(tree.scores).any()):
        return tree
    result = tree.with_shares(_filled(tree, earlier, attrgetter("shares")))
    sources = [tree] if earlier is None else [tree, earlier]
    if any(source.has_own_scores for source in sources):
        result = result.with_scores(_filled(tree, earlier, attrgetter("scores")))
    if any(source.decision_override is not None for source in sources):
        result = result.with_decision(np.nan_to_num(_filled(tree, earlier, _override_column)[:, 0], nan=-1))
    return result


def _override_column(tree: Tree) -> np.ndarray:
    """An override travels with the scores that it overrides, so it is NaN where they are."""
    is_unscored = np.isnan(tree.scores).any(axis=1)
    return np.where(is_unscored, np.nan, tree.array("decision_override"))[:, np.newaxis]


def _filled(tree: Tree, earlier: Tree | None, table_of: Callable[[Tree], np.ndarray]) -> np.ndarray:
    table = table_of(tree).copy()
    if earlier is not None and (kept := table_of(earlier)).shape == table.shape:
        table = np.where(tree.n_rows[:, np.newaxis] > 0, table, kept)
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
    override = tree.array("decision_override")
    votes = tree.scores.copy()  # a node whose class was chosen votes wholly for that class
    votes[override >= 0] = np.arange(votes.shape[1]) == override[override >= 0, np.newaxis]
    tables = [arrays["shares"], votes, arrays["scores"]] if tree.has_own_scores else [arrays["shares"], votes]
    left, n_leaves = tree.left.tolist(), [1] * tree.n_nodes
    # This is `sum_up` in Python, so that opening and printing a tree needs no machine code.
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():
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
            for table in tables[:1] if node in scored else tables:
                table[node] = part * table[first] + (1 - part) * table[second]
    result = Tree.of(tree, **arrays)
    return result if tree.decision_override is None else result.with_decision(votes.argmax(axis=1))
