"""Make a tree smaller."""

from dataclasses import replace

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, kernel
from treesmith.runtime.structs import Floats, FloatTable, Ints
from treesmith.tree.builder import kept_nodes, take_nodes
from treesmith.tree.shape import parents, sum_up
from treesmith.tree.tree import Tree

ALPHA, NODE = range(2)  # the columns of the heap of splits


def keep_splits(tree: Tree, keep: np.ndarray) -> Tree:
    """Collapse each split that is not marked, with all that lies below it."""
    return take_nodes(tree, *kept_nodes(tree.left, keep))


def effective_alphas(tree: Tree) -> np.ndarray:
    """For each split, the least cost of a leaf at which cost-complexity pruning removes it; 0 at leaves."""
    is_split = tree.left >= 0
    gains = np.where(is_split, np.nan_to_num(tree.gain), 0.0)
    gain, n_splits = sum_up(tree.left, gains), sum_up(tree.left, is_split)
    splits = np.flatnonzero(is_split)
    heap = np.column_stack([gain[splits] / n_splits[splits], splits])
    heap = heap[np.argsort(heap[:, ALPHA], kind="stable")]  # rows in order are a heap
    alphas, stack = np.where(is_split, np.inf, 0.0), np.empty(tree.n_nodes, np.int32)
    _weakest_links(tree.left, parents(tree), gain, n_splits, heap, stack, alphas)
    return alphas


@entry_point
def _weakest_links(
    left: Ints, parent: Ints, gain: Floats, n_splits: Floats, heap: FloatTable, stack: Ints, alphas: Floats
) -> None:
    """Collapse the subtree with the least gain per split, again and again.

    That only raises its ancestors' gain per split, so a stale heap entry is renewed when it comes to the top.
    """
    highest, size = 0.0, len(heap)
    while size:
        alpha, node = heap[0, ALPHA], int(heap[0, NODE])
        if alphas[node] == np.inf and alpha != gain[node] / n_splits[node]:
            _replace_top(heap[:size], gain[node] / n_splits[node], float(node))
            continue
        size -= 1
        _replace_top(heap[: size + 1], heap[size, ALPHA], heap[size, NODE])
        if alphas[node] < np.inf:
            continue
        highest = max(highest, alpha)
        above = parent[node]
        while above >= 0:
            gain[above] -= gain[node]
            n_splits[above] -= n_splits[node]
            above = parent[above]
        stack[0], n_stacked = node, 1
        while n_stacked:
            n_stacked -= 1
            node = stack[n_stacked]
            if alphas[node] == np.inf:
                alphas[node] = highest
                stack[n_stacked], stack[n_stacked + 1] = left[node], left[node] + 1
                n_stacked += 2


@kernel
def _replace_top(heap: np.ndarray, alpha: float, node: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap):
            child += _precedes(heap[child + 1], heap[child, ALPHA], heap[child, NODE])
        if not _precedes(heap[child], alpha, node):
            break
        heap[place, ALPHA], heap[place, NODE], place = heap[child, ALPHA], heap[child, NODE], child
    heap[place, ALPHA], heap[place, NODE] = alpha, node


@inline_kernel
def _precedes(entry: np.ndarray, alpha: float, node: float) -> bool:
    return entry[ALPHA] < alpha or (entry[ALPHA] == alpha and entry[NODE] < node)


def merge_same_answers(tree: Tree, is_classifier: bool) -> Tree:
    """Collapse each subtree whose leaves all predict the same, unless it holds a fixed leaf."""
    is_split = tree.left >= 0
    first_leaf = np.where(is_split, tree.left, np.arange(tree.n_nodes))
    while is_split[first_leaf].any():
        first_leaf = first_leaf[first_leaf]
    predicted = tree.decision[:, np.newaxis] if is_classifier else tree.scores
    wanted = predicted[first_leaf]
    matters = is_split & (wanted[tree.left] != wanted[tree.left + 1]).any(axis=1)
    keep = sum_up(tree.left, matters | tree.is_fixed) > 0
    # A split's prediction can differ from its leaves', where those were set by hand, clipped or budgeted.
    is_unscored = np.isnan(tree.scores).any(axis=1)
    differs = ~keep & ((predicted != wanted).any(axis=1) | is_unscored)
    if not differs.any():
        return keep_splits(tree, keep)
    is_overridden = tree.array("decision_override")[first_leaf] >= 0  # then its scores would not help
    takes_scores = differs & (is_unscored | ~is_overridden)
    scores = np.where(takes_scores[:, np.newaxis], tree.scores[first_leaf], tree.scores)
    if tree.has_own_scores:  # a node's metric may be what its former prediction earns
        shares = np.where(np.isnan(tree.shares), tree.shares[first_leaf], tree.shares)
        merged = replace(tree, scores=scores, shares=shares, metric=np.where(differs, np.nan, tree.metric))
    else:
        merged = replace(tree.with_shares(scores), unclipped_shares=tree.observed_shares)
    if is_classifier:
        merged = merged.with_decision(np.where(differs, wanted[:, 0], tree.decision))
    return keep_splits(merged, keep)
