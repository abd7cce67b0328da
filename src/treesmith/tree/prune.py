"""Make a tree smaller."""

import heapq

import numpy as np

from treesmith.runtime.jit import allocating_kernel, kernel
from treesmith.tree.shape import parents, sum_up
from treesmith.tree.tree import LEAF, Tree


def keep_splits(tree: Tree, keep: np.ndarray) -> Tree:
    """Collapse each split that is not marked, with all that lies below it."""
    return take_nodes(tree, *kept_nodes(tree.left, keep))


def take_nodes(tree: Tree, order: np.ndarray, left: np.ndarray) -> Tree:
    """The tree of these nodes, linked by a new `left`."""
    is_split = left >= 0
    n_terms = np.diff(tree.term_start)[order] * is_split
    term_start = np.concatenate([[0], np.cumsum(n_terms)])
    terms = np.repeat(tree.term_start[order] - term_start[:-1], n_terms) + np.arange(term_start[-1])
    shares = tree.shares[order]

    def of_splits(values: np.ndarray, at_leaves: int = 0) -> np.ndarray:
        return np.where(is_split, values[order], at_leaves).astype(values.dtype)

    return Tree(
        kind=of_splits(tree.kind, LEAF),
        left=left,
        feature=of_splits(tree.feature, -1),
        threshold=of_splits(tree.threshold),
        missing_left=of_splits(tree.missing_left),
        term_start=term_start,
        terms=tree.terms[terms],
        term_weights=tree.term_weights[terms],
        n_rows=tree.n_rows[order],
        weight=tree.weight[order],
        metric=tree.metric[order],
        delta=of_splits(tree.delta),
        gain=of_splits(tree.gain),
        shares=shares,
        scores=shares if tree.scores is tree.shares else tree.scores[order],
        errors=None if tree.errors is None else tree.errors[order],
        unclipped_shares=None if tree.unclipped_shares is None else tree.unclipped_shares[order],
    )


def kept_nodes(left: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that remain, with each subtree's together, and their new `left`."""
    order, new_left, stack = np.zeros((3, len(left)), np.int32)
    n_kept = _renumber(left, keep & (left >= 0), order, new_left, stack)
    return order[:n_kept], new_left[:n_kept].copy()


@kernel
def _renumber(
    left: np.ndarray, keep: np.ndarray, order: np.ndarray, new_left: np.ndarray, stack: np.ndarray
) -> int:
    n_kept = n_stacked = 1
    while n_stacked:
        n_stacked -= 1
        node = stack[n_stacked]
        new_left[node] = -1
        if keep[order[node]]:
            new_left[node] = n_kept
            order[n_kept], order[n_kept + 1] = left[order[node]], left[order[node]] + 1
            stack[n_stacked], stack[n_stacked + 1] = n_kept + 1, n_kept
            n_kept, n_stacked = n_kept + 2, n_stacked + 2
    return n_kept


def effective_alphas(tree: Tree) -> np.ndarray:
    """For each split, the least price per leaf at which cost-complexity pruning removes it; 0 at leaves."""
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
    prices = np.where(left >= 0, np.inf, 0.0)
    heap = [(gain[node] / n_splits[node], node) for node in range(len(left)) if left[node] >= 0]
    heapq.heapify(heap)
    highest = 0.0
    while heap:
        price, node = heapq.heappop(heap)
        if prices[node] < np.inf:
            continue
        if price != gain[node] / n_splits[node]:
            heapq.heappush(heap, (gain[node] / n_splits[node], node))
            continue
        highest, above, below = max(highest, price), parent[node], [node]
        while above >= 0:
            gain[above] -= gain[node]
            n_splits[above] -= n_splits[node]
            above = parent[above]
        while below:
            node = below.pop()
            if prices[node] == np.inf:
                prices[node] = highest
                below.append(left[node])
                below.append(left[node] + 1)
    return prices
