"""Turn node objects into a tree's arrays."""

import datetime
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from treesmith.data.schema import Schema
from treesmith.data.values import plain_category
from treesmith.editing.answers import class_index, scores_of
from treesmith.editing.nodes import CategorySplit, Leaf, Node, ObliqueSplit, Split
from treesmith.formats.json import splits
from treesmith.formats.json.answers import Answer
from treesmith.formats.json.names import Names
from treesmith.formats.json.nesting import MAX_NODES
from treesmith.formats.json.reader import ListedNodes, assemble
from treesmith.formats.validation import SUM_TOLERANCE
from treesmith.tree.conditions import BOOLEANS
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE, Tree
from treesmith.tree.wording import node_number_text

DATES = (str, datetime.date, np.datetime64)


class Draft(NamedTuple):
    """A written tree. An open split passes every value for now, and an open leaf answers NaN."""

    tree: Tree
    open_splits: dict[int, Node]  # by number, parents first
    fixed_leaves: list[int]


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
        if len(result) > MAX_NODES:
            raise ValueError(f"The tree has more nodes than the limit of {MAX_NODES:,}.")
    return result


def read_nodes(root: Node, schema: Schema, root_number: int = 1, n_scores: int | None = None) -> Draft:
    """`n_scores` is the number of a regressor's outputs; by default, that of the written answers."""
    nodes, listed = numbered(root, root_number), ListedNodes()
    n_shares, n_splits = 1 if schema.classes is None else len(schema.classes), 0
    for number, node in nodes:
        with at_node(number):
            listed.splits.append(splits.Split(LEAF) if node.is_leaf else _read_split(node, schema))
            listed.answers.append(_read_leaf(node, schema) if node.is_leaf else Answer(None, None, None))
            scores = listed.answers[-1].scores
            n_scores = n_scores or (len(scores) if scores else None)
            if scores and len(scores) != n_scores:
                raise ValueError(f"The answer has {len(scores)} numbers, but the others have {n_scores}.")
        listed.left.append(-1 if node.is_leaf else 2 * n_splits + 1)
        listed.figures.append((math.nan,) * 3 + (0.0 if node.is_leaf else math.nan,) * 2)
        n_splits += not node.is_leaf
    unknown = Answer([math.nan] * n_shares, [math.nan] * (n_scores or n_shares), None)
    for k, (_, node) in enumerate(nodes):
        if node.is_leaf and not listed.answers[k].shares:
            listed.answers[k] = unknown
    tree = assemble(listed, n_shares, is_ours=True)
    if np.array_equal(tree.scores, tree.shares, equal_nan=True):
        tree = Tree(**vars(tree) | {"scores": tree.shares})
    return Draft(
        tree,
        {number: node for number, node in nodes if not node.is_leaf and _cut_of(node) is None},
        [number for number, it in nodes if isinstance(it, Leaf) and it.fixed and it.answer is not None],
    )


@contextmanager
def at_node(number: int) -> Iterator[None]:
    """Say where a fault is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Node {node_number_text(number)}: {error}") from None


def _cut_of(split: Any) -> Any:
    return split.categories if isinstance(split, CategorySplit) else split.threshold


def _read_leaf(leaf: Node, schema: Schema) -> Answer:
    scores = None if leaf.answer is None else scores_of(schema, leaf.answer)
    if leaf.probabilities is None:
        return Answer(scores and scores[: 1 if schema.classes is None else None], scores, None)
    if schema.classes is None:
        raise ValueError("A regression tree's leaf has no probabilities.")
    given, shares = leaf.probabilities, [0.0] * len(schema.classes)
    if not isinstance(given, Mapping) or not all(isinstance(it, Real) and it >= 0 for it in given.values()):
        raise ValueError(f"probabilities must be a dict of numbers from 0 to 1, by class; got {given!r}.")
    for label, share in given.items():
        shares[class_index(schema, label)] = float(share)
    if abs(sum(shares) - 1) > SUM_TOLERANCE or max(shares) > 1:
        raise ValueError(f"The probabilities sum to {sum(shares):.10g}, but must sum to 1.")
    return Answer(shares, scores if scores and np.argmax(scores) != np.argmax(shares) else shares, None)


def _read_split(split: Any, schema: Schema) -> splits.Split:
    if isinstance(split, ObliqueSplit):
        return _read_oblique(split, schema)
    if split.missing not in (None, "left", "right"):
        raise ValueError(f'missing must be "left" or "right"; got {split.missing!r}.')
    feature, missing_left = schema.position(split.feature), split.missing == "left"
    if _cut_of(split) is None:
        if isinstance(split, CategorySplit) and schema.columns[feature].kind not in ("category", "boolean"):
            raise ValueError(
                f"{split.feature!r} has no categories to choose from; use Split, or name the column in "
                "categorical_features."
            )
        return splits.Split(AXIS, feature, ALL_VALUES)
    column = schema.columns[feature]
    if isinstance(split, Split) and column.is_ordered and split.threshold != math.inf:
        terms = list(range(max(_read_categories([split.threshold], schema, feature)) + 1))
        return splits.Split(CATEGORY, feature, 0.0, missing_left, terms, [0.0] * len(terms))
    if isinstance(split, Split):
        return splits.Split(AXIS, feature, _read_threshold(split.threshold, schema, feature), missing_left)
    terms = sorted(_read_categories(split.categories, schema, feature))
    return splits.Split(CATEGORY, feature, 0.0, missing_left, terms, [0.0] * len(terms))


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
    return splits.read_moment(text, column)


def _read_categories(categories: list[Any], schema: Schema, feature: int) -> set[int]:
    column, label = schema.columns[feature], schema.label(feature)
    categories = [plain_category(category) for category in categories]
    if column.kind == "number" and all(map(splits.is_code, categories)):
        return set(map(int, categories))
    if column.kind in ("number", "date"):
        raise ValueError(
            f"{label!r} holds {column.kind}s, and not the categories {categories[:10]}; use Split, or name "
            "the column in categorical_features."
        )
    codes = dict(zip(BOOLEANS, (0, 1), strict=True)) if column.kind == "boolean" else column.codes
    names, result = Names(codes), set()
    for category in categories:
        if (code := names.find(category)) is None:
            hint = names.suggest(category) or f"; it has {list(codes)[:20]}."
            raise ValueError(f"{category!r} is not a category of {label!r}{hint}")
        result.add(code)
    return result


def _read_oblique(split: ObliqueSplit, schema: Schema) -> splits.Split:
    if not isinstance(split.weights, Mapping) or not split.weights:
        raise ValueError(f"weights must be a dict of numbers by column; got {split.weights!r}.")
    features = [schema.position(name) for name in split.weights]
    for feature in features:
        if schema.columns[feature].kind == "category":
            raise ValueError(f"{schema.label(feature)!r} has categories, which cannot be added up.")
    weights = [_finite(weight, f"The weight of {name!r}") for name, weight in split.weights.items()]
    is_open = split.threshold is None or split.threshold == math.inf
    threshold = ALL_VALUES if is_open else _finite(split.threshold, "The threshold")
    return splits.Split(OBLIQUE, -1, threshold, False, features, weights)


def _finite(number: Any, what: str) -> float:
    if not isinstance(number, Real) or not math.isfinite(number):
        raise ValueError(f"{what} must be a finite number; got {number!r}.")
    if isinstance(number, Integral) and float(number) != int(number):
        raise ValueError(f"{what} is too long for a float, whose limit is 2**53; got {number}.")
    return float(number)
