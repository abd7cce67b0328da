"""Turn node objects into a tree's arrays."""

import datetime
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import singledispatch
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from treesmith.data.actions import implied_shares, one_hot
from treesmith.data.scalars import plain_category
from treesmith.data.schema import Schema
from treesmith.editing.answers import answer_index, class_index, regression_values
from treesmith.editing.nodes import CategorySplit, Leaf, Node, ObliqueSplit, Split
from treesmith.formats.handwritten import (
    MAX_WRITTEN_NODES,
    PROBABILITY_SUM_TOLERANCE,
    NameIndex,
    is_code,
    read_date_threshold,
)
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.conditions import BOOLEAN_LEVELS
from treesmith.tree.edit import with_means_of_leaves
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut, SplitRule
from treesmith.tree.tree import ALL_VALUES, Tree
from treesmith.tree.wording import node_number_text

DATES = (str, datetime.date, np.datetime64)


class Draft(NamedTuple):
    """A written tree. An open split passes every value for now, and an open leaf answers NaN."""

    tree: Tree
    open_splits: dict[int, Node]  # by number, parents first


class _WrittenLeaf(NamedTuple):
    """What a `Leaf` predicts."""

    shares: list[float]
    scores: list[float]
    decision: int = -1
    is_fixed: bool = False


def numbered(root: Node, number: int = 1) -> list[tuple[int, Node]]:
    """The nodes level by level, which is also the order of a draft's arrays."""
    result = [(number, root)]
    for number, node in result:
        if not isinstance(node, Leaf | Split | CategorySplit | ObliqueSplit):
            raise TypeError(
                f"Node {node_number_text(number)} must be a Leaf, Split, CategorySplit or ObliqueSplit; "
                f"got {node!r}."
            )
        result += [(2 * number + side, child) for side, child in enumerate(node.children)]
        if len(result) > MAX_WRITTEN_NODES:
            raise ValueError(f"The tree has more nodes than the limit of {MAX_WRITTEN_NODES:,}.")
    return result


def read_nodes(root: Node, schema: Schema, root_number: int = 1, n_scores: int | None = None) -> Draft:
    """`n_scores` is the number of a regressor's outputs; by default, that of the written answers."""
    nodes = numbered(root, root_number)
    left: list[int] = []
    splits: list[SplitRule | None] = []
    leaves: dict[int, _WrittenLeaf] = {}
    n_placed = 1
    for index, (number, node) in enumerate(nodes):
        left.append(-1 if node.is_leaf else n_placed)
        n_placed += len(node.children)
        with at_node(number):
            splits.append(None if node.is_leaf else _read_split(node, schema))
            if isinstance(node, Leaf) and (node.answer is not None or node.probabilities is not None):
                leaves[index] = _read_leaf(node, schema)
                width = len(leaves[index].scores)
                n_scores = n_scores or width
                if width != n_scores:
                    raise ValueError(f"The answer has {width} numbers, but the others have {n_scores}.")
    n_scores = (n_scores or schema.n_shares) if schema.answers is None else len(schema.answers)
    unknown = _WrittenLeaf([math.nan] * schema.n_shares, [math.nan] * n_scores)
    rows = [leaves.get(index, unknown) for index in range(len(nodes))]
    shares, scores, decision, is_fixed = map(np.array, zip(*rows, strict=True))
    structure = structure_from_splits(left, splits)
    is_split = structure.left >= 0
    arrays = {name: np.where(is_split, np.nan, 0.0) for name in ("delta", "gain")}
    arrays |= {name: np.full(len(nodes), np.nan) for name in ("n_rows", "weight", "metric")}
    tree = Tree.of(structure, shares=shares, is_fixed=is_fixed, **arrays)
    tree = tree.with_scores(scores).with_decision(decision)
    open_splits = {number: node for number, node in nodes if is_open(node)}
    return Draft(with_means_of_leaves(tree, np.flatnonzero(is_split).tolist()), open_splits)


@contextmanager
def at_node(number: int) -> Iterator[None]:
    """Say where a fault is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Node {node_number_text(number)}: {error}") from None


def is_open(node: Node) -> bool:
    """Whether it is a split that leaves its threshold or its categories to the data."""
    return any(getattr(node, name, ...) is None for name in ("threshold", "categories"))


def _read_leaf(leaf: Leaf, schema: Schema) -> _WrittenLeaf:
    is_fixed = bool(leaf.fixed) and leaf.answer is not None
    if schema.classes is None:
        if leaf.probabilities is not None:
            raise ValueError("A regression tree's leaf has no probabilities.")
        values = regression_values(leaf.answer)
        return _WrittenLeaf(np.resize(values, schema.n_shares).tolist(), values, -1, is_fixed)
    decision = -1 if leaf.answer is None else answer_index(schema, leaf.answer)
    given = leaf.probabilities
    shares = implied_shares(schema, decision) if given is None else _read_probabilities(given, schema)
    if schema.actions is None:
        return _WrittenLeaf(shares, shares, decision, is_fixed)
    if decision < 0:
        raise ValueError(f"It needs an answer, one of the actions {schema.actions.tolist()[:20]}.")
    return _WrittenLeaf(shares, one_hot(decision, len(schema.actions)), decision, is_fixed)


def _read_probabilities(given: Any, schema: Schema) -> list[float]:
    assert schema.classes is not None
    shares = [0.0] * len(schema.classes)
    if not isinstance(given, Mapping) or not all(
        isinstance(p, Real) and float(p) >= 0 for p in given.values()
    ):
        raise ValueError(f"probabilities must be a dict of numbers from 0 to 1, by class; got {given!r}.")
    for label, share in given.items():
        shares[class_index(schema, label)] = float(share)
    if abs(sum(shares) - 1) > PROBABILITY_SUM_TOLERANCE or max(shares) > 1:
        raise ValueError(f"The probabilities sum to {sum(shares):.10g}, but must sum to 1.")
    return shares


@singledispatch
def _read_split(split: Node, schema: Schema) -> SplitRule:
    raise TypeError(f"Splits of the class {type(split).__name__} are unknown to the tree builder.")


@_read_split.register
def _read_cut(split: Split, schema: Schema) -> SplitRule:
    missing_left = _sends_missing_left(split.missing)
    feature = schema.position(split.feature)
    if is_open(split):
        return AxisCut(feature, ALL_VALUES)
    if schema.columns[feature].is_ordered and split.threshold != math.inf:
        (last,) = _read_categories([split.threshold], schema, feature)
        return CategorySet(feature, tuple(range(last + 1)), missing_left)
    return AxisCut(feature, _read_threshold(split.threshold, schema, feature), missing_left)


@_read_split.register
def _read_set(split: CategorySplit, schema: Schema) -> SplitRule:
    missing_left = _sends_missing_left(split.missing)
    feature = schema.position(split.feature)
    if not is_open(split):
        codes = _read_categories(split.categories, schema, feature)
        return CategorySet(feature, tuple(sorted(codes)), missing_left)
    if schema.columns[feature].kind not in ("category", "boolean"):
        raise ValueError(
            f"{split.feature!r} has no categories to choose from; use Split, or name the column in "
            "categorical_features."
        )
    return AxisCut(feature, ALL_VALUES)


def _sends_missing_left(side: str | None) -> bool:
    if side not in (None, "left", "right"):
        raise ValueError(f'missing must be "left" or "right"; got {side!r}.')
    return side == "left"


def _read_threshold(threshold: Any, schema: Schema, feature: int) -> float:
    column, label = schema.columns[feature], schema.label(feature)
    if isinstance(threshold, float) and threshold == math.inf:
        return ALL_VALUES
    if column.kind == "category" or isinstance(threshold, list | tuple | set):
        raise ValueError(f"{threshold!r} is no threshold for {label!r}; for categories, use CategorySplit.")
    if column.kind != "date":
        return _finite(threshold, f"The threshold for {label!r}")
    if not isinstance(threshold, DATES):
        raise ValueError(f"{label!r} holds dates, so its threshold must be a date; got {threshold!r}.")
    text = str(threshold.astype("datetime64[us]") if isinstance(threshold, np.datetime64) else threshold)
    return read_date_threshold(text, column)


def _read_categories(categories: list[Any], schema: Schema, feature: int) -> set[int]:
    column, label = schema.columns[feature], schema.label(feature)
    categories = [plain_category(category) for category in categories]
    if column.kind == "number" and all(map(is_code, categories)):
        return set(map(int, categories))
    if column.kind in ("number", "date"):
        raise ValueError(
            f"{label!r} holds {column.kind}s, and not the categories {categories[:10]}; use Split, or name "
            "the column in categorical_features."
        )
    codes = dict(zip(BOOLEAN_LEVELS, (0, 1), strict=True)) if column.kind == "boolean" else column.codes
    names, result = NameIndex(codes), set()
    for category in categories:
        if (code := names.find(category)) is None:
            hint = names.suggest(category) or f"; it has {list(codes)[:20]}."
            raise ValueError(f"{category!r} is not a category of {label!r}{hint}")
        result.add(code)
    return result


@_read_split.register
def _read_oblique(split: ObliqueSplit, schema: Schema) -> SplitRule:
    if not isinstance(split.weights, Mapping) or not split.weights:
        raise ValueError(f"weights must be a dict of numbers by column; got {split.weights!r}.")
    features = [schema.position(name) for name in split.weights]
    for feature in features:
        if schema.columns[feature].kind == "category":
            raise ValueError(f"{schema.label(feature)!r} has categories, which cannot be added up.")
    weights = [_finite(weight, f"The weight of {name!r}") for name, weight in split.weights.items()]
    passes_all = is_open(split) or split.threshold == math.inf
    threshold = ALL_VALUES if passes_all else _finite(split.threshold, "The threshold")
    return ObliqueCut(tuple(features), tuple(weights), threshold)


def _finite(number: Any, what: str) -> float:
    if not isinstance(number, Real) or not math.isfinite(number):
        raise ValueError(f"{what} must be a finite number; got {number!r}.")
    if isinstance(number, Integral) and float(number) != int(number):
        raise ValueError(f"{what} is too long for a float, whose limit is 2**53; got {number}.")
    return float(number)
