"""What a row must satisfy to reach one side of a split, and several such conditions merged."""

import math
from typing import Any, NamedTuple

from treesmith.data.schema import Column, Schema
from treesmith.tree.tree import ALL_VALUES, CATEGORY, OBLIQUE, Tree

Sum = tuple[tuple[int, float], ...]  # an oblique split's features, each with its weight
Subject = int | Sum

BOOLEANS = (False, True)


class Condition(NamedTuple):
    """`low < x <= high`, x in `among` and x not in `besides`; or x is NaN, if `missing`.

    For a category or boolean column, either `missing` holds and `besides` says the rest, or `among` does.
    """

    subject: Subject
    missing: bool
    low: float = -math.inf
    high: float = math.inf
    among: frozenset[int] | None = None
    besides: frozenset[int] = frozenset()

    def within(self, earlier: "Condition | None") -> "Condition":
        """This condition together with an earlier one on the same subject."""
        if earlier is None:
            return self
        low, high = max(self.low, earlier.low), min(self.high, earlier.high)
        missing, besides = self.missing and earlier.missing, self.besides | earlier.besides
        lists = [among for among in (self.among, earlier.among) if among is not None]
        if not lists and low < high:
            return Condition(self.subject, missing, low, high, None, _between(besides, low, high))
        among = (lists[0] & lists[-1]) - besides if lists else frozenset()
        return Condition(self.subject, missing, among=_between(among, low, high))


def split_subject(tree: Tree, node: int) -> Subject:
    """The feature or the sum that a split tests."""
    if tree.kind.item(node) != OBLIQUE:
        return int(tree.feature.item(node))
    features, weights = tree.terms_of(node)
    return tuple(zip(features.tolist(), weights.tolist(), strict=True))


def split_conditions(schema: Schema, tree: Tree, node: int) -> tuple[Condition, Condition]:
    """The conditions for going left and for going right at a split."""
    kind, threshold = tree.kind.item(node), tree.threshold.item(node)
    subject, missing_left = split_subject(tree, node), tree.missing_left.item(node)
    members = frozenset(tree.terms_of(node)[0].tolist()) if kind == CATEGORY else None
    if isinstance(subject, int) and (levels := levels_of(schema.columns[subject])) is not None:
        if members is None:
            members = frozenset(code for code in range(len(levels)) if code <= threshold)
        members = frozenset(code for code in members if 0 <= code < len(levels))
        listed = frozenset(range(len(levels))) - members if missing_left else members
        closed, open_ended = Condition(subject, False, among=listed), Condition(subject, True, besides=listed)
        return (open_ended, closed) if missing_left else (closed, open_ended)
    if members is not None:
        left = Condition(subject, missing_left, among=members)
        return left, Condition(subject, not missing_left, besides=members)
    if threshold == ALL_VALUES:
        return Condition(subject, missing_left), Condition(subject, not missing_left, among=frozenset())
    return Condition(subject, missing_left, high=threshold), Condition(
        subject, not missing_left, low=threshold
    )


def levels_of(column: Column) -> tuple[Any, ...] | None:
    """All the values of a column that has a fixed list of them."""
    return column.categories if column.kind == "category" else BOOLEANS if column.kind == "boolean" else None


def _between(values: frozenset[int], low: float, high: float) -> frozenset[int]:
    if not values or (low == -math.inf and high == math.inf):
        return values
    return frozenset(value for value in values if low < value <= high)
