"""A tree as small objects, in the user's own terms: column names, category names, dates and class labels."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from typing import Any, ClassVar, Literal

from treesmith.data.schema import Name

Side = Literal["left", "right"]
MAX_SHOWN_LEVELS = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Node:
    """What leaves and splits have in common. Nodes are equal if they are written the same.

    The attributes below are filled in by `model.get_node`, and are None where the model does not know them.
    """

    number: int | None = None
    """As `print_tree` shows it: the root is 1, and the children of k are 2k and 2k + 1."""
    rows: int | None = None
    weight: float | None = None
    metric: float | None = None
    delta: float | None = None
    answer: Any = None
    """A class label, a number, or a tuple of numbers. At a split: the answer if it were collapsed."""
    probabilities: Mapping[Any, float] | None = None
    standard_error: float | tuple[float, ...] | None = None
    counts: Mapping[Any, float] | None = None
    """The weight of each class, which without sample weights is its number of rows."""

    is_leaf: ClassVar[bool] = False

    @property
    def children(self) -> tuple["Node", ...]:
        return () if self.is_leaf else (self.left, self.right)  # type: ignore[attr-defined]

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of `print_tree`."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += node.children[::-1]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Node):
            return NotImplemented
        return all(
            type(one) is type(two) and one._arguments() == two._arguments()
            for one, two in zip_longest(self.walk(), other.walk())
        )

    def __repr__(self) -> str:
        return self._code(0)

    def _arguments(self) -> dict[str, Any]:
        """What was written for this node, apart from its children."""
        names = (f.name for f in fields(self) if not f.kw_only and f.name not in ("left", "right"))
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _code(self, depth: int) -> str:
        """The Python that makes this node, cut off where it would be too deep to read."""
        if depth > MAX_SHOWN_LEVELS:
            return "..."
        arguments = self._arguments()
        words = [
            f"{name}={value!r}" if name in ("missing", "probabilities") else repr(value)
            for name, value in arguments.items()
        ]
        for side, child in zip(("left", "right"), self.children, strict=False):
            if child is not UNWRITTEN:
                code = child._code(depth + 1) if isinstance(child, Node) else repr(child)
                words.append(f"\n{'    ' * (depth + 1)}{side}={code}")
        return f"{type(self).__name__}({', '.join(words)})".replace(", \n", ",\n")


@dataclass(frozen=True, eq=False, repr=False)
class Leaf(Node):
    """An answer: `Leaf("yes")`, `Leaf(12.5)` or `Leaf(probabilities={"no": 0.2, "yes": 0.8})`.

    An answer that you write is `fixed`: data does not change it. `Leaf()` takes its answer from the data.
    """

    answer: Any = None
    fixed: bool = field(default=True, kw_only=True)

    is_leaf: ClassVar[bool] = True

    def _arguments(self) -> dict[str, Any]:
        is_written = self.number is None and self.probabilities is not None
        return super()._arguments() | ({"probabilities": self.probabilities} if is_written else {})


UNWRITTEN = Leaf()  # a side that was left out, where `replace_split` keeps what was there


@dataclass(frozen=True, eq=False, repr=False)
class Split(Node):
    """Rows go left if `feature <= threshold`, which is a number or a date.

    With no threshold, the data chooses one, or a set if the feature has categories, and the `missing` side
    too. Otherwise missing values go right unless `missing="left"`, or unless this replaces a split of the
    same column that sent them left. With `math.inf`, only they go right.
    """

    feature: Name
    threshold: Any = None
    left: Node = field(default_factory=lambda: UNWRITTEN)
    right: Node = field(default_factory=lambda: UNWRITTEN)
    missing: Side | None = None


@dataclass(frozen=True, eq=False, repr=False)
class CategorySplit(Node):
    """Rows go left if `feature` is one of the `categories`; if none are given, the data chooses them.

    Missing values, and categories that the model has never seen, go right unless `missing="left"`.
    """

    feature: Name
    categories: Any = None
    left: Node = field(default_factory=lambda: UNWRITTEN)
    right: Node = field(default_factory=lambda: UNWRITTEN)
    missing: Side | None = None

    def __post_init__(self) -> None:
        if (given := self.categories) is not None:
            several = isinstance(given, Collection | Iterator) and not isinstance(given, str)
            listed = sorted(given, key=str) if isinstance(given, set | frozenset) else given
            object.__setattr__(self, "categories", list(listed) if several else [given])


@dataclass(frozen=True, eq=False, repr=False)
class ObliqueSplit(Node):
    """Rows go left if a weighted sum of columns, such as `{"Age": 1, "Fare": -0.5}`, is `<= threshold`.

    With no threshold, the data chooses one. A row that lacks one of the columns goes right.
    """

    weights: Mapping[Name, float]
    threshold: float | None = None
    left: Node = field(default_factory=lambda: UNWRITTEN)
    right: Node = field(default_factory=lambda: UNWRITTEN)
