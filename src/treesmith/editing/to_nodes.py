"""Turn a tree's arrays into node objects."""

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.data.schema import Column, Name, Schema
from treesmith.editing.nodes import CategorySplit, Leaf, Node, ObliqueSplit, Side, Split
from treesmith.tree.conditions import levels_of
from treesmith.tree.model import Model
from treesmith.tree.shape import index_of
from treesmith.tree.splits import AxisCut, ByKind, CategorySet, ObliqueCut, SplitRule, split_at
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, OBLIQUE, Structure, Tree
from treesmith.tree.wording import date_text


def node_of(model: Model, number: int) -> Node:
    """The node with this number, and all below it, with their statistics."""
    tree = model.trees[0]
    labels, answers = (
        None if of is None else of.tolist() for of in (model.schema.classes, model.schema.answers)
    )
    places = [(index_of(tree, number), int(number))]
    for index, number in places:
        if (left := tree.left.item(index)) >= 0:
            places += [(left, 2 * number), (left + 1, 2 * number + 1)]
    made: dict[int, Node] = {}
    for index, number in reversed(places):
        facts: dict[str, Any] = _statistics(tree, index, labels, answers) | {"number": number}
        if (left := tree.left.item(index)) < 0:
            made[index] = Leaf(fixed=tree.is_fixed.item(index), **facts)
        else:
            facts |= {"left": made.pop(left), "right": made.pop(left + 1)}
            made[index] = split_of(model.schema, tree, index, delta=_known(tree.delta.item(index)), **facts)
    return made[index]


def split_of(schema: Schema, tree: Structure, index: int, **others: Any) -> Node:
    """The split at this index, as a user would write it."""
    return _WRITERS[tree.kind.item(index)](split_at(tree, index), schema, **others)


def _write_cut(cut: AxisCut, schema: Schema, **others: Any) -> Node:
    column = schema.columns[cut.feature]
    if column.kind == "boolean" and 0 <= cut.threshold < 1:
        return _write_set(CategorySet(cut.feature, (0,), cut.missing_left), schema, **others)
    threshold = math.inf if cut.threshold == ALL_VALUES else cut.threshold
    written = _moment(threshold, column) if column.kind == "date" and threshold != math.inf else threshold
    return Split(feature_name(schema, cut.feature), written, missing=_missing_side(cut), **others)


def _write_set(split: CategorySet, schema: Schema, **others: Any) -> Node:
    codes, levels = split.codes, levels_of(schema.columns[split.feature])
    categories = codes if levels is None else [levels[code] for code in codes if 0 <= code < len(levels)]
    return CategorySplit(
        feature_name(schema, split.feature), categories, missing=_missing_side(split), **others
    )


def _write_oblique(cut: ObliqueCut, schema: Schema, **others: Any) -> Node:
    weights: dict[Name, float] = {}
    for feature, weight in cut.subject:
        weights[feature_name(schema, feature)] = weights.get(feature_name(schema, feature), 0.0) + weight
    return ObliqueSplit(weights, math.inf if cut.threshold == ALL_VALUES else cut.threshold, **others)


_WRITERS = ByKind[Callable[..., Node]](
    "get_node", {AXIS: _write_cut, CATEGORY: _write_set, OBLIQUE: _write_oblique}
)


def _missing_side(split: SplitRule) -> Side:
    return "left" if split.missing_left else "right"


def feature_name(schema: Schema, feature: int) -> Name:
    name = schema.columns[feature].name
    return schema.feature_positions[feature] if name is None else name


def _moment(microseconds: float, column: Column) -> datetime.datetime | np.datetime64:
    try:
        return datetime.datetime.fromisoformat(date_text(microseconds, column.time_zone))
    except ValueError:  # outside the years 1 to 9999
        return np.datetime64(math.floor(microseconds), "us")


def _statistics(
    tree: Tree, index: int, labels: list[Any] | None, answers: list[Any] | None
) -> dict[str, Any]:
    rows, scores = tree.n_rows.item(index), tree.scores[index].tolist()
    facts = {
        "rows": int(rows) if rows.is_integer() else _known(rows),
        "weight": _known(tree.weight.item(index)),
        "metric": _known(tree.metric.item(index)),
        "standard_error": None if tree.errors is None else _numbers(tree.errors[index].tolist()),
    }
    if labels is None or answers is None:
        return facts | {"answer": _numbers(scores)}
    shares = tree.shares[index].tolist()
    counts = [0.0] * len(labels) if rows == 0 else (tree.observed_shares[index] * tree.weight[index]).tolist()
    return facts | {
        "answer": None if any(map(math.isnan, scores)) else answers[tree.decision.item(index)],
        "probabilities": None if math.isnan(shares[0]) else dict(zip(labels, shares, strict=True)),
        "counts": None if np.isnan(counts).any() else dict(zip(labels, map(_count, counts), strict=True)),
    }


def _count(weight: float) -> float:
    """A whole number if it is one but for the rounding in share times weight."""
    return round(weight) if math.isclose(weight, round(weight), rel_tol=1e-12) else weight


def _known(number: float) -> float | None:
    return None if math.isnan(number) else number


def _numbers(values: list[float]) -> float | tuple[float, ...] | None:
    return None if all(map(math.isnan, values)) else values[0] if len(values) == 1 else tuple(values)
