"""Make a tree smaller."""

import heapq
from dataclasses import replace

import numpy as np

from treesmith.runtime.jit import allocating_kernel
from treesmith.tree.builder import kept_nodes, take_nodes
from treesmith.tree.shape import parents, sum_up
from treesmith.tree.tree import Tree


def keep_splits(tree: Tree, keep: np.ndarray) -> Tree:
    """Collapse each split that is not marked, with all that lies below it."""
    return take_nodes(tree, *kept_nodes(tree.left, keep))


def effective_alphas(tree: Tree) -> np.ndarray:
    """For each split, the least cost of a leaf at which cost-complexity pruning removes it; 0 at leaves."""
    is_split = tree.left >= 0
    gains = np.where(is_split, np.nan_to_num(tree.gain), 0.0)
    return _weakest_links(tree.left, parents(tree), sum_up(tree.left, gains), sum_up(tree.left, is_split))


@allocating_kernel
def _weakest_links(
    left: np.ndarray, parent: np.ndarray, gain: np.ndarray, n_splits: np.ndarray
) -> np.ndarray:
    """Collapse the subtree with the least gain per split, again and again.

    That only raises its ancestors' gain per split, so a stale heap entry is renewed when it comes to the top.
    """
    alphas = np.where(left >= 0, np.inf, 0.0)
    heap = [(gain[node] / n_splits[node], node) for node in range(len(left)) if left[node] >= 0]
    heapq.heapify(heap)
    highest = 0.0
    while heap:
        alpha, node = heapq.heappop(heap)
        if alphas[node] < np.inf:
            continue
        if alpha != gain[node] / n_splits[node]:
            heapq.heappush(heap, (gain[node] / n_splits[node], node))
            continue
        highest = max(highest, alpha)
        above, below = parent[node], [node]
        while above >= 0:
            gain[above] -= gain[node]
            n_splits[above] -= n_splits[node]
            above = parent[above]
        while below:
            node = below.pop()
            if alphas[node] == np.inf:
                alphas[node] = highest
                below.append(left[node])
                below.append(left[node] + 1)
    return alphas


def merge_same_answers(tree: Tree, is_classifier: bool, spared_leaves: list[int]) -> Tree:
    """Collapse each subtree whose leaves all give one answer, unless it holds a spared leaf."""
    is_split, first_leaf = tree.left >= 0, np.arange(tree.n_nodes)
    first_leaf[is_split] = tree.left[is_split]
    while is_split[first_leaf].any():
        first_leaf = first_leaf[first_leaf]
    predicted = tree.scores.argmax(axis=1, keepdims=True) if is_classifier else tree.scores
    answers = predicted[first_leaf]
    matters = is_split & (answers[tree.left] != answers[tree.left + 1]).any(axis=1)
    matters[spared_leaves] = True
    keep = sum_up(tree.left, matters) > 0
    # A split's own answer can differ from its leaves', where those were set by hand, clipped or budgeted.
    differs = ~keep & ((predicted != answers).any(axis=1) | np.isnan(tree.scores).any(axis=1))
    if differs.any():
        scores = np.where(differs[:, np.newaxis], tree.scores[first_leaf], tree.scores)
        shares = np.where(np.isnan(tree.shares), tree.shares[first_leaf], tree.shares)
        if tree.scores is tree.shares:
            tree = replace(tree, scores=scores, shares=scores, unclipped_shares=tree.observed_shares)
        else:  # a node's metric may be what its own answer earns
            tree = replace(tree, scores=scores, shares=shares, metric=np.where(differs, np.nan, tree.metric))
    return keep_splits(tree, keep)
