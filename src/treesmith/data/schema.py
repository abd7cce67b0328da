"""What a model knows of its table: column names and kinds, category lists, classes and actions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from treesmith.data.scalars import Category
from treesmith.data.spelling import Spellings
from treesmith.runtime.lazy import cached_property

Name = str | int
Kind = Literal["number", "boolean", "date", "category"]
CategoryType = Literal["text", "numbers"]

MAX_EXHAUSTIVE_CATEGORIES = 10  # of an unordered column: a search tries every set of so many


@dataclass(frozen=True)
class Column:
    """One feature, and how its values become the numbers that a tree compares.

    A number stays itself, a boolean is 0 or 1, a date is microseconds since 1970 (in UTC if it has a time
    zone), and a category is its index in `categories`. Missing values and unknown categories are NaN.
    """

    name: Name | None = None
    kind: Kind = "number"
    categories: tuple[Category, ...] = ()
    time_zone: str | None = None
    is_ordered: bool = False  # whether `categories` run from the lowest to the highest
    # The categories' type, if `categories` has only those that written splits name: the tree was written
    # without a table, or a file left them out as no split used them.
    unlisted: CategoryType | None = None

    @cached_property
    def codes(self) -> dict[Category, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.categories)

    @property
    def category_type(self) -> CategoryType:
        """Whether floats can hold the categories, or only text can."""
        are_floats = all(not isinstance(level, str) and float(level) == level for level in self.categories)
        return self.unlisted or ("numbers" if are_floats else "text")

    @property
    def is_ignored(self) -> bool:
        """Whether no split uses the column and none of its categories is known, so it need not be read."""
        return self.unlisted is not None and not self.categories

    def without_categories(self) -> "Column":
        if not self.categories:
            return self
        return replace(self, categories=(), is_ordered=False, unlisted=self.category_type)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class MetricColumn(NamedTuple):
    """A column of the training table that was the metric's data, and no feature."""

    name: Name | None
    position: int


class Usage(NamedTuple):
    """What a model's splits need of the rows that it is asked about."""

    features: np.ndarray  # those that some split tests
    long_thresholds: np.ndarray  # those of 2**53 or more in size, where floats skip whole numbers


@dataclass(frozen=True, eq=False)
class Schema:
    """The features and the target. Either every column has a name or none has."""

    columns: tuple[Column, ...]
    classes: np.ndarray | None = None  # None for regression
    target: Name | None = None
    usage: Usage | None = None  # None where the rows are learned from, so that every column matters
    actions: np.ndarray | None = None  # what a classifier answers; None if that is its classes
    metric_columns: tuple[MetricColumn, ...] = ()
    targets: tuple[Name | None, ...] = ()  # in place of `target`, if y has several columns; None if unnamed

    @property
    def n_shares(self) -> int:
        """How many probabilities a node holds; for regression, how many means of y."""
        return max(len(self.targets), 1) if self.classes is None else len(self.classes)

    @property
    def target_labels(self) -> list[str]:
        """What people see for each column of y."""
        if not self.targets:
            return ["y" if self.target is None else str(self.target)]
        return [f"target {k}" if name is None else str(name) for k, name in enumerate(self.targets)]

    @property
    def answers(self) -> np.ndarray | None:
        """The labels that a node has a score for, and that its decision indexes. None for regression."""
        return self.classes if self.actions is None else self.actions

    def with_answers(self, answers: Sequence[Any] | None) -> "Schema":
        """With None, or with the classes in their order, the schema has no actions."""
        if answers is None or (self.classes is not None and list(answers) == self.classes.tolist()):
            return replace(self, actions=None)
        return replace(self, actions=action_array(answers))

    @property
    def has_names(self) -> bool:
        return self.columns[0].name is not None

    @cached_property
    def names(self) -> list[Name | None]:
        return [column.name for column in self.columns]

    @cached_property
    def feature_positions(self) -> list[int]:
        """Each feature's index in the training table, which is the one that users give and see."""
        taken = {column.position for column in self.metric_columns}
        return [j for j in range(len(self.columns) + len(taken)) if j not in taken]

    @cached_property
    def input_names(self) -> list[Name | None]:
        """The names of all the training table's columns: the features and the metric's."""
        names = dict(zip(self.feature_positions, self.names, strict=True))
        names |= {column.position: column.name for column in self.metric_columns}
        return [names[j] for j in range(len(names))]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether a matrix of numbers needs no encoding."""
        return all(column.kind in ("number", "boolean") for column in self.columns)

    def label(self, feature: int) -> str:
        """What people see for a feature."""
        name = self.columns[feature].name
        return f"feature {self.feature_positions[feature]}" if name is None else str(name)

    def position(self, feature: Name) -> int:
        """Find a feature by name or, where no column has that name, by index."""
        if feature in self._positions:
            return self._positions[feature]
        if any(feature in column for column in self.metric_columns):
            raise ValueError(f"Column {feature!r} is one of metric_columns, so it is no feature.")
        if isinstance(feature, int | np.integer) and 0 <= feature < len(self.input_names):
            return int(feature) - sum(column.position < int(feature) for column in self.metric_columns)
        known = list(self._positions)[:20] or f"numbered 0 to {len(self.input_names) - 1}"
        raise ValueError(f"There is no column {feature!r}; the columns are {known}.")

    @cached_property
    def _positions(self) -> dict[Name, int]:
        return {column.name: j for j, column in enumerate(self.columns) if column.name is not None}


def plain_name(label: object) -> Name:
    """A column's label as text or a whole number, which JSON can hold."""
    if isinstance(label, str):
        return label
    return int(label) if isinstance(label, int | np.integer) else str(label)


def action_array(actions: Sequence[Any]) -> np.ndarray:
    """Labels of several types stay as they are, where NumPy would turn 1 into "1"."""
    return np.array(actions, None if len(set(map(type, actions))) == 1 else object)


def sorted_categories(categories: Iterable[Category]) -> tuple[Category, ...]:
    """Numbers and then text, each ascending."""
    return tuple(sorted(set(categories), key=lambda category: (isinstance(category, str), category)))


def keeps_order(part: Sequence[Category], whole: Sequence[Category]) -> bool:
    """Whether `whole` has all of `part`, in the same order."""
    remaining = iter(whole)
    return all(category in remaining for category in part)


def common_order(orders: Sequence[tuple[Category, ...]], label: str) -> tuple[Category, ...]:
    """One order for a column whose chunks or partitions each declare their own."""
    longest = max(orders, key=len, default=())
    for whole in (longest, sorted_categories(category for order in orders for category in order)):
        if all(keeps_order(order, whole) for order in orders):
            return whole
    other = next(order for order in orders if not keeps_order(order, longest))
    raise ValueError(
        f"Column {label} is ordered, but one part of it declares {list(longest[:10])} and another "
        f"{list(other[:10])}. Give the whole column one list of categories."
    )
