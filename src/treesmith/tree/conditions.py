"""What a row must satisfy to reach one side of a split, and several such conditions merged."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from treesmith.data.schema import Column

Sum = tuple[tuple[int, float], ...]  # an oblique split's features, each with its weight
Subject = int | Sum

BOOLEAN_LEVELS = (False, True)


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


def level_conditions(
    feature: int, n_levels: int, left_codes: Iterable[int], missing_left: bool
) -> tuple[Condition, Condition]:
    """The two sides of a split of a column with a fixed list of values. Unseen values count as missing."""
    codes = frozenset(range(n_levels))
    listed = codes.difference(left_codes) if missing_left else codes.intersection(left_codes)
    closed, open_ended = Condition(feature, False, among=listed), Condition(feature, True, besides=listed)
    return (open_ended, closed) if missing_left else (closed, open_ended)


def levels_of(column: Column) -> tuple[Any, ...] | None:
    """All the values of a column that has a fixed list of them."""
    return {"category": column.categories, "boolean": BOOLEAN_LEVELS}.get(column.kind)


def _between(values: frozenset[int], low: float, high: float) -> frozenset[int]:
    if not values or (low == -math.inf and high == math.inf):
        return values
    return frozenset(value for value in values if low < value <= high)
