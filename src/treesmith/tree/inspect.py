"""Which nodes rows pass through, and which features matter."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Ints, Longs
from treesmith.tree.shape import depths, parents
from treesmith.tree.splits import summed_features
from treesmith.tree.tree import Tree


def path_matrix(tree: Tree, leaves: np.ndarray) -> sparse.csr_matrix:
    """A 1 for each node from the root to each row's leaf."""
    starts = np.concatenate([[0], np.cumsum(depths(tree)[leaves] + 1)])
    nodes = np.empty(starts[-1], np.int32)
    _trace_paths(parents(tree), np.ascontiguousarray(leaves), starts, nodes)
    return sparse.csr_matrix(
        (np.ones(len(nodes), np.int64), nodes, starts), shape=(len(leaves), tree.n_nodes)
    )


@entry_point
def _trace_paths(parent: Ints, leaves: Longs, starts: Longs, nodes: Ints) -> None:
    for row, node in enumerate(leaves):
        for place in range(starts[row + 1] - 1, starts[row] - 1, -1):
            nodes[place], node = node, parent[node]


def importances(trees: Sequence[Tree], n_features: int) -> np.ndarray:
    """Each feature's share of the gain, averaged over the trees. A sum's terms share its gain equally."""
    result = np.zeros(n_features)
    for tree in trees:
        gain = np.where(np.isfinite(tree.gain), np.maximum(tree.gain, 0), 0.0)
        totals = np.bincount(tree.feature + 1, gain, n_features + 1)[1:]
        sums, features = summed_features(tree)
        totals += np.bincount(features, gain[sums] / tree.n_terms[sums], n_features)
        result += totals / (totals.sum() or 1)
    return result / (result.sum() or 1)
