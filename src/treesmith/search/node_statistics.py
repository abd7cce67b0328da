"""Send rows through a tree's structure, to get each node's statistics and prediction."""

from dataclasses import replace

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.sparse import Matrix
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Ints, Longs
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.settings import present_rows
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import Structure, Tree


def tree_with_statistics(
    structure: Structure,
    compiled: CompiledMetric,
    rows: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    weights: np.ndarray | None,
    saw_no_missing: np.ndarray | None = None,
    threads: ThreadPool | None = None,
) -> Tree:
    """Node i holds `rows[starts[i]:stops[i]]`.

    A split on one feature that `saw_no_missing` values will send them to its heavier child.
    """
    found = compiled.node_statistics(rows, starts, stops, structure.left, weights, threads)
    if saw_no_missing is not None:
        nodes = np.flatnonzero(saw_no_missing & (structure.feature >= 0))
        missing_left, left = structure.missing_left.copy(), structure.left[nodes]
        missing_left[nodes] = found.weight[left] > found.weight[left + 1]
        structure = replace(structure, missing_left=missing_left)
    unused = ("size",) if compiled.metric.has_prediction else ("size", "scores")
    return Tree.of(
        structure, **{name: array for name, array in found._asdict().items() if name not in unused}
    )


def refit(
    tree: Tree,
    X: Matrix,
    compiled: CompiledMetric,
    weights: np.ndarray | None,
    saw_no_missing: np.ndarray | None = None,
) -> Tree:
    """The same splits with the statistics of these rows. A node that no row reaches gets NaN."""
    return tree_with_statistics(tree, compiled, *rows_by_node(tree, X, weights), weights, saw_no_missing)


def rows_by_node(
    tree: Tree, X: Matrix, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of positive weight, arranged so that each node has a range of them; and those ranges."""
    rows = present_rows(len(X), weights)
    leaves = Predictor([tree]).leaves(X)[rows, 0]
    sizes = sum_up(tree.left, np.bincount(leaves, minlength=tree.n_nodes)).astype(np.int32)
    starts, arranged = np.zeros(tree.n_nodes, np.int32), np.empty(len(rows), np.int32)
    _arrange(tree.left, sizes, rows, leaves, starts, starts.copy(), arranged)
    return arranged, starts, starts + sizes


@entry_point
def _arrange(
    left: Ints,
    sizes: Ints,
    rows: Longs,
    leaves: Longs,
    starts: Ints,
    filled: Ints,
    arranged: Ints,
) -> None:
    for node, child in enumerate(left):
        if child >= 0:
            starts[child], starts[child + 1] = starts[node], starts[node] + sizes[child]
    for i, leaf in enumerate(leaves):
        arranged[starts[leaf] + filled[leaf]] = rows[i]
        filled[leaf] += 1
