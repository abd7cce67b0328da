"""Make a tree smaller."""

import heapq

import numpy as np

from treesmith.runtime.jit import allocating_kernel
from treesmith.tree.builder import kept_nodes, take_nodes
from treesmith.tree.shape import parents, sum_up
from treesmith.tree.tree import Tree


def keep_splits(tree: Tree, keep: np.ndarray) -> Tree:
    """Collapse each split that is not marked, with all that lies below it."""
    return take_nodes(tree, *kept_nodes(tree.left, keep))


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
