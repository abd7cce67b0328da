"""Where each node stands in its tree."""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.structs import Floats, Ints
from treesmith.tree.tree import Tree


def parents(tree: Tree) -> np.ndarray:
    """Each node's parent; -1 for the root."""
    result = np.full(tree.n_nodes, -1, np.int32)
    splits = np.flatnonzero(tree.left >= 0)
    result[tree.left[splits]] = result[tree.left[splits] + 1] = splits
    return result


def depths(tree: Tree) -> np.ndarray:
    """Each node's distance from the root."""
    return sum_down(tree.left, np.ones(tree.n_nodes)).astype(np.int64)


def numbers(tree: Tree) -> list[int]:
    """The numbers that people see: the root is 1, and the children of k are 2k and 2k + 1."""
    result = [1] * tree.n_nodes
    for node, left in enumerate(tree.left.tolist()):
        if left >= 0:
            result[left], result[left + 1] = 2 * result[node], 2 * result[node] + 1
    return result


def index_of(tree: Tree, number: int) -> int:
    """The node with one of those numbers."""
    if not isinstance(number, int | np.integer) or number < 1:
        raise ValueError(f"A node number is a whole number from 1 up, as print_tree shows; got {number!r}.")
    node, reached = 0, 1
    for turn in map(int, f"{number:b}"[1:]):
        if tree.left[node] < 0:
            raise ValueError(f"There is no node {number}: node {reached} is a leaf.")
        node, reached = int(tree.left[node]) + turn, 2 * reached + turn
    return node


def sum_down(left: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each node, the sum of `values` over its ancestors."""
    result = np.zeros(len(left))
    _sum_down(left, values.astype(np.float64), result)
    return result


def sum_up(left: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each node, the sum of `values` over itself and everything below it."""
    result = values.astype(np.float64)
    _sum_up(left, result)
    return result


@entry_point
def _sum_down(left: Ints, values: Floats, result: Floats) -> None:
    for node in range(len(left)):
        if left[node] >= 0:
            result[left[node]] = result[left[node] + 1] = result[node] + values[node]


@entry_point
def _sum_up(left: Ints, result: Floats) -> None:
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            result[node] += result[left[node]] + result[left[node] + 1]
