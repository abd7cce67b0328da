"""Find the nodes of a nested tree without recursion, and say where one is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from treesmith.formats.json.text import MAX_DEPTH, TOO_DEEP, Repeated

MAX_NODES = 2_000_000
SIDES = ("left", "right")


def place(turns: Sequence[str]) -> str:
    """The keys that lead to a node, such as tree.left.right."""
    if len(turns) > 60:
        turns = [*turns[:20], f"({len(turns) - 40} more)", *turns[-20:]]
    return ".".join(["tree", *turns])


def place_of(node: int, left: Sequence[int]) -> str:
    """The place of a node, from the left child of each node before it."""
    turns = []
    for parent in range(min(node, len(left)) - 1, -1, -1):
        if left[parent] >= 0 and node - left[parent] in (0, 1):
            turns.append(SIDES[node - left[parent]])
            node = parent
    return place(turns[::-1])


def count_nodes(root: Any) -> int:
    """Count the nodes, refusing a tree that contains itself or is past the limits.

    A dict may use one subtree in many places. Each is measured once, so a vast tree is refused at once.
    """
    if not isinstance(root, dict):
        return 1
    measured: dict[int, tuple[int, int]] = {}  # the size and height of each finished subtree, by its id
    path, ancestors = [root], {id(root)}
    while path:
        node, size, height = path[-1], 1, 0
        for side in SIDES:
            child = node.get(side)
            if isinstance(child, Repeated):
                raise ValueError(f"{_place_in(path)}: {side} is given twice")
            if not isinstance(child, dict):
                continue
            if id(child) in ancestors:
                raise ValueError(f"{_place_in([*path, child])}: this node contains itself")
            if id(child) not in measured:
                path.append(child)
                ancestors.add(id(child))
                break
            child_size, child_height = measured[id(child)]
            size, height = size + child_size, max(height, child_height + 1)
        else:
            measured[id(node)] = size, height
            ancestors.remove(id(path.pop()))
        if height > MAX_DEPTH or len(path) > MAX_DEPTH + 1:
            raise ValueError(f"tree: {TOO_DEEP}")
        if size > MAX_NODES:
            raise ValueError(f"tree: there are more nodes than the limit of {MAX_NODES:,}")
    return measured[id(root)][0]


def _place_in(path: list[dict]) -> str:
    turns = [SIDES[parent.get("left") is not child] for parent, child in pairwise(path)]
    return place(turns)
