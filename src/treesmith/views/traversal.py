"""Visiting a tree's nodes in reading order, each with the conditions that lead to it."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from treesmith.data.schema import Schema
from treesmith.tree.conditions import Condition, Subject
from treesmith.tree.splits import split_at
from treesmith.tree.tree import Tree
from treesmith.tree.wording import Wording


class SplitSide(NamedTuple):
    """One side of a split."""

    condition: Condition
    merged: Condition  # with the earlier conditions on the same subject
    other: Condition  # the other side's `merged`

    def outcome(self, wording: Wording, mark_missing: bool = False) -> str:
        """The side in short, leaving out the categories and missing values that cannot get this far."""
        subject = self.condition.subject
        if isinstance(subject, int) and wording.schema.columns[subject].kind == "category":
            return wording.outcome(self.merged, self.other, mark_missing)
        return wording.outcome(self.condition, self.other, mark_missing and self.merged.missing)


class Visit(NamedTuple):
    """A node, and the way to it."""

    node: int
    parent: int  # -1 at the root
    depth: int
    number: int  # 1 at the root; 2k and 2k + 1 below k
    branch: SplitSide | None  # None at the root
    is_end: bool  # a leaf, or a split whose children are not visited


def walk(
    schema: Schema, tree: Tree, max_depth: int | None = None, opened: Container[int] | None = None
) -> Iterator[Visit]:
    """Each node before its left subtree, and that before its right; only below `opened` splits, if given."""
    stack: list[tuple[int, int, int, int, SplitSide | None, dict[Subject, Condition]]] = [
        (0, -1, 0, 1, None, {})
    ]
    while stack:
        node, parent, depth, number, branch, earlier = stack.pop()
        child = tree.left.item(node)
        is_end = child < 0 or depth == max_depth or (opened is not None and node not in opened)
        yield Visit(node, parent, depth, number, branch, is_end)
        if is_end:
            continue
        if branch is not None:
            earlier = {**earlier, branch.condition.subject: branch.merged}
        left, right = split_at(tree, node).conditions(schema)
        before = earlier.get(left.subject)
        all_left, all_right = left.within(before), right.within(before)
        sides = SplitSide(left, all_left, all_right), SplitSide(right, all_right, all_left)
        stack += [(child + k, node, depth + 1, 2 * number + k, sides[k], earlier) for k in (1, 0)]
