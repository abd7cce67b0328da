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
        above = parent[node]
        while above >= 0:
            gain[above] -= gain[node]
            n_splits[above] -= n_splits[node]
            above = parent[above]
        below = [node]
        while below:
            node = below.pop()
            if alphas[node] == np.inf:
                alphas[node] = highest
                below.append(left[node])
                below.append(left[node] + 1)
    return alphas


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
