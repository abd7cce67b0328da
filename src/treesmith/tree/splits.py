"""The kinds of split, each as a small record that says which rows go left."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NoReturn, Self, TypeVar

import numpy as np

from treesmith.data.schema import Schema
from treesmith.data.sparse import Matrix
from treesmith.tree.conditions import Condition, Sum, level_conditions, levels_of
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE, Structure

Handler = TypeVar("Handler")


class NodeEntries(NamedTuple):
    """What one node puts into the arrays of a `Structure`. The defaults are a leaf's."""

    kind: int = LEAF
    feature: int = -1
    threshold: float = 0.0
    missing_left: bool = False
    terms: Sequence[int] = ()
    term_weights: Sequence[float] = ()


@dataclass(frozen=True, slots=True)
class _OnOneFeature:
    """What the splits that test a single feature have in common."""

    feature: int

    terms_are_features: ClassVar[bool] = False

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    @property
    def subject(self) -> int:
        return self.feature


@dataclass(frozen=True, slots=True)
class AxisCut(_OnOneFeature):
    """A row goes left if its value of `feature` is at most `threshold`."""

    threshold: float
    missing_left: bool = False

    kind: ClassVar[int] = AXIS

    @classmethod
    def at(cls, tree: Structure, node: int) -> Self:
        return cls(tree.feature.item(node), tree.threshold.item(node), tree.missing_left.item(node))

    def entries(self) -> NodeEntries:
        return NodeEntries(AXIS, self.feature, self.threshold, self.missing_left)

    def goes_left(self, X: Matrix) -> np.ndarray:
        values = X[:, self.feature]
        # A Python float would be rounded to the precision of float32 values before the comparison.
        return np.where(np.isnan(values), self.missing_left, values <= np.float64(self.threshold))

    def conditions(self, schema: Schema) -> tuple[Condition, Condition]:
        feature, missing_left = self.feature, self.missing_left
        if (levels := levels_of(schema.columns[feature])) is not None:
            return self.as_category_set(len(levels)).conditions(schema)
        return _threshold_conditions(feature, self.threshold, missing_left)

    def as_category_set(self, n_levels: int) -> "CategorySet":
        """The same split, where the feature's values are the codes of that many levels."""
        codes = tuple(code for code in range(n_levels) if code <= self.threshold)
        return CategorySet(self.feature, codes, self.missing_left)

    @staticmethod
    def order_their_sides(tree: Structure, nodes: np.ndarray) -> np.ndarray:
        """A "missing or not" split sends every value the same way, so it orders nothing."""
        return tree.threshold[nodes] < ALL_VALUES


@dataclass(frozen=True, slots=True)
class CategorySet(_OnOneFeature):
    """A row goes left if its value of `feature` is one of the `codes`, which ascend."""

    codes: tuple[int, ...]
    missing_left: bool = False

    kind: ClassVar[int] = CATEGORY

    @classmethod
    def at(cls, tree: Structure, node: int) -> Self:
        codes = tuple(tree.terms_of(node)[0].tolist())
        return cls(tree.feature.item(node), codes, tree.missing_left.item(node))

    def entries(self) -> NodeEntries:
        weights = [0.0] * len(self.codes)
        return NodeEntries(CATEGORY, self.feature, 0.0, self.missing_left, self.codes, weights)

    def goes_left(self, X: Matrix) -> np.ndarray:
        values = X[:, self.feature]
        return np.where(np.isnan(values), self.missing_left, np.isin(values, self.codes))

    def conditions(self, schema: Schema) -> tuple[Condition, Condition]:
        feature, missing_left = self.feature, self.missing_left
        codes = frozenset(self.codes)
        if (levels := levels_of(schema.columns[feature])) is not None:
            return level_conditions(feature, len(levels), codes, missing_left)
        left = Condition(feature, missing_left, among=codes)
        return left, Condition(feature, not missing_left, besides=codes)

    @staticmethod
    def order_their_sides(tree: Structure, nodes: np.ndarray) -> np.ndarray:
        """A set of ordered categories does so if it holds exactly the codes from 0 up to its last."""
        n_codes = tree.n_terms[nodes]
        last_code = np.append(tree.terms, 0)[tree.term_start[nodes + 1] - 1]
        return (n_codes > 0) & (last_code == n_codes - 1)


@dataclass(frozen=True, slots=True)
class ObliqueCut:
    """A row goes left if the `oblique_sum` of its `features` is at most `threshold`; if NaN, right."""

    features: tuple[int, ...]
    weights: tuple[float, ...]
    threshold: float

    kind: ClassVar[int] = OBLIQUE
    terms_are_features: ClassVar[bool] = True
    missing_left: ClassVar[bool] = False

    @classmethod
    def at(cls, tree: Structure, node: int) -> Self:
        features, weights = tree.terms_of(node)
        return cls(tuple(features.tolist()), tuple(weights.tolist()), tree.threshold.item(node))

    def entries(self) -> NodeEntries:
        return NodeEntries(OBLIQUE, -1, self.threshold, False, self.features, self.weights)

    @property
    def subject(self) -> Sum:
        return tuple(zip(self.features, self.weights, strict=True))

    def goes_left(self, X: Matrix) -> np.ndarray:
        return oblique_sum(X, self.features, self.weights) <= self.threshold

    def conditions(self, schema: Schema) -> tuple[Condition, Condition]:
        return _threshold_conditions(self.subject, self.threshold, False)

    @staticmethod
    def order_their_sides(tree: Structure, nodes: np.ndarray) -> np.ndarray:
        return np.zeros(len(nodes), bool)


SplitRule = AxisCut | CategorySet | ObliqueCut


class ByKind(dict[int, Handler]):
    """A table with an entry for each kind of split that `user` can handle. Any other kind is an error."""

    def __init__(self, user: str, entries: dict[int, Handler]) -> None:
        super().__init__(entries)
        self._user = user

    def __missing__(self, kind: int) -> NoReturn:
        raise ValueError(f"Splits of kind {kind} are unknown to {self._user}.")

    def used_by(self, tree: Structure) -> dict[int, Handler]:
        """The entries for the kinds of split that a tree has, for code that handles all its nodes at once."""
        last = int(tree.kind.max())
        kinds = (kind for kind in range(LEAF + 1, last + 1) if kind == last or (tree.kind == kind).any())
        return {kind: self[kind] for kind in kinds}


SPLIT_RULES = ByKind[type[SplitRule]](
    "treesmith", {AXIS: AxisCut, CATEGORY: CategorySet, OBLIQUE: ObliqueCut}
)


def split_at(tree: Structure, node: int) -> SplitRule:
    """The split of a node that is not a leaf."""
    return SPLIT_RULES[tree.kind.item(node)].at(tree, node)


def oblique_sum(X: Matrix, features: Collection[int], weights: Collection[float]) -> np.ndarray:
    """Each row's weighted sum, to the bit as prediction finds it: in float64, from the first term on."""
    total = np.zeros(len(X))
    with np.errstate(over="ignore", invalid="ignore"):
        for feature, weight in zip(features, weights, strict=True):
            total += weight * X[:, feature].astype(np.float64)
    return total


def summed_features(tree: Structure) -> tuple[np.ndarray, np.ndarray]:
    """The node and the feature of each term of a sum. Other splits have their feature in `tree.feature`."""
    sum_kinds = [kind for kind, rule in SPLIT_RULES.used_by(tree).items() if rule.terms_are_features]
    if not sum_kinds:
        return np.empty(0, np.intp), np.empty(0, np.int32)
    owners = tree.term_owners
    in_sum = np.isin(tree.kind[owners], sum_kinds)
    return owners[in_sum], tree.terms[in_sum]


def orders_its_sides(tree: Structure) -> np.ndarray:
    """Which nodes send the lower values of one feature left, and its higher values right."""
    result = np.zeros(tree.n_nodes, bool)
    for kind, rule in SPLIT_RULES.used_by(tree).items():
        nodes = np.flatnonzero(tree.kind == kind)
        result[nodes] = rule.order_their_sides(tree, nodes)
    return result


def _threshold_conditions(
    subject: int | Sum, threshold: float, missing_left: bool
) -> tuple[Condition, Condition]:
    if threshold == ALL_VALUES:
        return Condition(subject, missing_left), Condition(subject, not missing_left, among=frozenset())
    left = Condition(subject, missing_left, high=threshold)
    return left, Condition(subject, not missing_left, low=threshold)
