"""Put rows into a tree's splits, to get each node's counts, metric and answers."""

from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.runtime.jit import kernel
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import AXIS, CATEGORY, Tree

FIGURES = ("n_rows", "weight", "metric", "delta", "gain", "shares", "scores", "errors")


class Splits(NamedTuple):
    """The fields of a Tree that route rows."""

    kind: np.ndarray
    left: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    term_start: np.ndarray
    terms: np.ndarray
    term_weights: np.ndarray

    @classmethod
    def of(cls, tree: Tree) -> "Splits":
        return cls(*(getattr(tree, field) for field in cls._fields))


def tree_with_figures(
    splits: Splits,
    compiled: CompiledMetric,
    rows: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    weights: np.ndarray | None,
    saw_no_missing: np.ndarray | None = None,
) -> Tree:
    """Node i holds `rows[starts[i]:stops[i]]`. Where it saw none, missing values follow the heavier child."""
    figures = compiled.describe(rows, starts, stops, splits.left, weights)
    if saw_no_missing is not None:
        unseen = np.flatnonzero(saw_no_missing & ((splits.kind == AXIS) | (splits.kind == CATEGORY)))
        missing_left, left = splits.missing_left.copy(), splits.left[unseen]
        missing_left[unseen] = figures.weight[left] > figures.weight[left + 1]
        splits = splits._replace(missing_left=missing_left)
    return Tree(*splits, **{name: getattr(figures, name) for name in FIGURES})


def refit(
    tree: Tree,
    X: np.ndarray,
    compiled: CompiledMetric,
    weights: np.ndarray | None,
    saw_no_missing: np.ndarray | None = None,
) -> Tree:
    """The same splits with the figures of these rows. A node that no row reaches gets NaN."""
    splits = Splits.of(tree)
    return tree_with_figures(splits, compiled, *rows_by_node(tree, X, weights), weights, saw_no_missing)


def rows_by_node(
    tree: Tree, X: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of positive weight, arranged so that each node has a range of them; and those ranges."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    leaves = Predictor([tree]).leaves(X)[rows, 0]
    sizes = sum_up(tree.left, np.bincount(leaves, minlength=tree.n_nodes)).astype(np.int32)
    starts, arranged = np.zeros(tree.n_nodes, np.int32), np.empty(len(rows), np.int32)
    _arrange(tree.left, sizes, rows, leaves, starts, starts.copy(), arranged)
    return arranged, starts, starts + sizes


@kernel
def _arrange(
    left: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    starts: np.ndarray,
    filled: np.ndarray,
    arranged: np.ndarray,
) -> None:
    for node, child in enumerate(left):
        if child >= 0:
            starts[child], starts[child + 1] = starts[node], starts[node] + sizes[child]
    for i, leaf in enumerate(leaves):
        arranged[starts[leaf] + filled[leaf]] = rows[i]
        filled[leaf] += 1
