"""Turn a tree's arrays into node objects."""

import datetime
import math
from typing import Any

import numpy as np

from treesmith.data.schema import Column, Name, Schema
from treesmith.editing.answers import fixed_leaves
from treesmith.editing.nodes import CategorySplit, Leaf, Node, ObliqueSplit, Side, Split
from treesmith.tree.conditions import BOOLEANS, levels_of
from treesmith.tree.model import Model
from treesmith.tree.shape import index_of
from treesmith.tree.tree import ALL_VALUES, CATEGORY, OBLIQUE, Tree
from treesmith.tree.wording import date_text


def node_of(model: Model, number: int) -> Node:
    """The node with this number, and all below it, with their figures."""
    tree, fixed = model.trees[0], set(fixed_leaves(model).values())
    labels = None if model.schema.classes is None else model.schema.classes.tolist()
    places = [(index_of(tree, number), int(number))]
    for index, number in places:
        if (left := tree.left.item(index)) >= 0:
            places += [(left, 2 * number), (left + 1, 2 * number + 1)]
    made: dict[int, Node] = {}
    for index, number in reversed(places):
        figures: dict[str, Any] = _figures(tree, index, labels) | {"number": number}
        if (left := tree.left.item(index)) < 0:
            made[index] = Leaf(fixed=index in fixed, **figures)
        else:
            figures |= {"left": made.pop(left), "right": made.pop(left + 1)}
            made[index] = split_of(model.schema, tree, index, delta=_known(tree.delta.item(index)), **figures)
    return made[index]


def split_of(schema: Schema, tree: Tree, index: int, **others: Any) -> Node:
    """The split at this index, as a user would write it."""
    kind, feature, threshold = tree.kind.item(index), tree.feature.item(index), tree.threshold.item(index)
    threshold = math.inf if threshold == ALL_VALUES else threshold
    if kind == OBLIQUE:
        weights: dict[Name, float] = {}
        for term, weight in zip(*(it.tolist() for it in tree.terms_of(index)), strict=True):
            weights[_name(schema, term)] = weights.get(_name(schema, term), 0.0) + weight
        return ObliqueSplit(weights, threshold, **others)
    column, name = schema.columns[feature], _name(schema, feature)
    missing: Side = "left" if tree.missing_left.item(index) else "right"
    if kind == CATEGORY:
        codes, levels = tree.terms_of(index)[0].tolist(), levels_of(column)
        categories = codes if levels is None else [levels[it] for it in codes if 0 <= it < len(levels)]
        return CategorySplit(name, categories, missing=missing, **others)
    if column.kind == "boolean" and 0 <= threshold < 1:
        return CategorySplit(name, BOOLEANS[:1], missing=missing, **others)
    if column.kind == "date" and threshold != math.inf:
        threshold = _moment(threshold, column)
    return Split(name, threshold, missing=missing, **others)


def _name(schema: Schema, feature: int) -> Name:
    name = schema.columns[feature].name
    return feature if name is None else name


def _moment(microseconds: float, column: Column) -> Any:
    try:
        return datetime.datetime.fromisoformat(date_text(microseconds, column.time_zone))
    except ValueError:  # outside the years 1 to 9999
        return np.datetime64(math.floor(microseconds), "us")


def _figures(tree: Tree, index: int, labels: list[Any] | None) -> dict[str, Any]:
    rows, scores = tree.n_rows.item(index), tree.scores[index].tolist()
    figures = {
        "rows": int(rows) if rows.is_integer() else _known(rows),
        "weight": _known(tree.weight.item(index)),
        "metric": _known(tree.metric.item(index)),
        "standard_error": None if tree.errors is None else _numbers(tree.errors[index].tolist()),
    }
    if labels is None:
        return figures | {"answer": _numbers(scores)}
    shares = tree.shares[index].tolist()
    counts = [0.0] * len(labels) if rows == 0 else (tree.observed_shares[index] * tree.weight[index]).tolist()
    return figures | {
        "answer": None if any(map(math.isnan, scores)) else labels[scores.index(max(scores))],
        "probabilities": None if math.isnan(shares[0]) else dict(zip(labels, shares, strict=True)),
        "counts": None if np.isnan(counts).any() else dict(zip(labels, map(_count, counts), strict=True)),
    }


def _count(weight: float) -> float:
    """A whole number if it is one but for the rounding in share times weight."""
    return round(weight) if math.isclose(weight, round(weight), rel_tol=1e-12) else weight


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


def _numbers(values: list[float]) -> float | tuple[float, ...] | None:
    return None if all(map(math.isnan, values)) else values[0] if len(values) == 1 else tuple(values)
