"""A split as the front end sends and receives it: features by index, and categories by code."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat

from treesmith.builder.typed_numbers import typed_number
from treesmith.data.schema import Schema
from treesmith.editing.editor import Editor
from treesmith.editing.nodes import Node, Side, Split
from treesmith.editing.profiles import ColumnProfile
from treesmith.editing.to_nodes import feature_name, split_of
from treesmith.formats.handwritten import read_date_threshold
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.conditions import levels_of
from treesmith.tree.splits import AxisCut, ByKind, CategorySet, ObliqueCut, SplitRule
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, OBLIQUE


class SplitRequest(BaseModel):
    """With neither a threshold nor categories, it asks for the best cut.

    A null threshold separates the missing values from all the others.
    """

    model_config = ConfigDict(extra="forbid")

    feature: int | None = None
    weights: list[tuple[int, FiniteFloat]] | None = None
    threshold: FiniteFloat | str | None = None
    categories: list[int] | None = None
    missing: Literal["left", "right"] | None = None
    snap: bool = False


def checked_feature(schema: Schema, feature: int | None) -> int:
    if feature is None or not 0 <= feature < len(schema.columns):
        raise ValueError(f"A feature is a number from 0 to {len(schema.columns) - 1}; got {feature}.")
    return feature


def requested_split(editor: Editor, number: int, request: SplitRequest) -> Node:
    """The split that is asked for at a node, with its cut chosen and rounded."""
    schema = editor.model.schema
    if request.categories is None and "threshold" not in request.model_fields_set:
        rule = best_rule(editor, number, checked_feature(schema, request.feature), request.missing)
    else:
        rule = _written_rule(schema, request)
    if request.snap and isinstance(rule, AxisCut) and levels_of(schema.columns[rule.feature]) is None:
        rule = ColumnProfile(editor.cuts(number), rule.feature).rounded(rule)
    return split_of(schema, structure_from_splits([0], [rule]), 0)


def best_rule(editor: Editor, number: int, feature: int, missing: Side | None) -> SplitRule:
    """A feature's best split at a node; if given, with the missing values on this side."""
    for stump in editor.best_splits(number, [feature]):
        if missing in (None, _side(stump.rule)):
            return stump.rule
    return editor.trial(number, Split(feature_name(editor.model.schema, feature), missing=missing)).stump.rule


def split_data(schema: Schema, rule: SplitRule) -> dict[str, Any]:
    return _WRITERS[rule.kind](schema, rule)


def _written_rule(schema: Schema, request: SplitRequest) -> SplitRule:
    if request.weights:
        features = tuple(checked_feature(schema, feature) for feature, _ in request.weights)
        return ObliqueCut(
            features, tuple(weight for _, weight in request.weights), _number(request.threshold)
        )
    feature, missing_left = checked_feature(schema, request.feature), request.missing == "left"
    column, threshold = schema.columns[feature], request.threshold
    if request.categories is not None:
        levels = levels_of(column)
        if levels is not None and not set(request.categories) <= set(range(len(levels))):
            raise ValueError(f"The categories of {schema.label(feature)!r} have codes below {len(levels)}.")
        return CategorySet(feature, tuple(sorted(set(request.categories))), missing_left)
    if column.kind == "date" and isinstance(threshold, str):
        return AxisCut(feature, read_date_threshold(threshold.strip(), column), missing_left)
    return AxisCut(feature, _number(threshold), missing_left)


def _number(threshold: float | str | None) -> float:
    if isinstance(threshold, str):
        return typed_number(threshold, "The cut")
    return ALL_VALUES if threshold is None else threshold


def _side(rule: SplitRule) -> Side:
    return "left" if rule.missing_left else "right"


def _threshold(cut: AxisCut | ObliqueCut) -> float | None:
    return None if cut.threshold == ALL_VALUES else cut.threshold


def _write_cut(schema: Schema, cut: AxisCut) -> dict[str, Any]:
    if (levels := levels_of(schema.columns[cut.feature])) is not None:
        return _write_set(schema, cut.as_category_set(len(levels)))
    return {"feature": cut.feature, "threshold": _threshold(cut), "missing": _side(cut)}


def _write_set(schema: Schema, split: CategorySet) -> dict[str, Any]:
    return {"feature": split.feature, "categories": list(split.codes), "missing": _side(split)}


def _write_oblique(schema: Schema, cut: ObliqueCut) -> dict[str, Any]:
    return {"weights": list(map(list, cut.subject)), "threshold": _threshold(cut)}


_WRITERS = ByKind[Callable[..., dict[str, Any]]](
    "the builder", {AXIS: _write_cut, CATEGORY: _write_set, OBLIQUE: _write_oblique}
)
