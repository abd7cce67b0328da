"""A node's split, to and from its JSON keys."""

import datetime
import itertools
import zoneinfo
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from treesmith.data.schema import Category, Column, Name, Schema
from treesmith.formats.json.checks import shown
from treesmith.formats.json.names import Names
from treesmith.formats.json.params import features_by_key, read_floats
from treesmith.formats.json.schema import SHAPES, Node, kind_of
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Split(NamedTuple):
    """One node's entries in a tree's arrays."""

    kind: int
    feature: int = -1
    threshold: float = 0.0
    missing_left: bool = False
    terms: Sequence[int] = ()
    term_weights: Sequence[float] = ()


_NO_SPLIT = Split(LEAF)


class SplitKeys:
    """Reads and writes the splits of trees with one schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._codes = {j: file_codes(it) for j, it in enumerate(schema.columns) if it.kind == "category"}
        self._terms = {j: {code: term for term, code in enumerate(it)} for j, it in self._codes.items()}
        self._categories = {j: Names(schema.columns[j].codes) for j in self._codes}

    def write(self, split: Split) -> dict[str, Any]:
        if split.kind == LEAF:
            return {"is_leaf": True}
        keys: dict[str, Any] = {"is_leaf": False, "is_oblique": split.kind == OBLIQUE}
        if split.kind == OBLIQUE:
            return keys | {
                "features": split.terms,
                "weights": split.term_weights,
                "threshold": split.threshold,
            }
        keys["feature_idx"] = split.feature
        if split.kind == AXIS:
            keys["threshold"] = split.threshold
        else:
            codes = self._codes.get(split.feature)
            keys["category_left"] = split.terms if codes is None else sorted(codes[t] for t in split.terms)
            if not split.terms:  # obliquetree takes an empty list for no list, and turns to the threshold
                keys["threshold"] = -ALL_VALUES
        keys["missing_go_left"] = split.missing_left
        return keys

    def read(self, node: Node) -> Split:
        kind = kind_of(node)
        _check_keys(node, kind)
        if kind == LEAF:
            return _NO_SPLIT
        if kind == OBLIQUE:
            return self._read_oblique(node)
        feature = self._read_feature(node["feature_idx"], "feature_idx")
        missing_left = node.get("missing_go_left", True)
        if kind == AXIS:
            return Split(AXIS, feature, self._read_threshold(node["threshold"], feature), missing_left)
        if node.get("threshold") != (None if node["category_left"] else -ALL_VALUES):
            has_both = "a split has either category_left or a threshold, but this one has both"
            raise ValueError(has_both if node["category_left"] else "category_left is empty")
        terms = sorted({self._read_category(item, feature) for item in node["category_left"]})
        return Split(CATEGORY, feature, 0.0, missing_left, terms, [0.0] * len(terms))

    def _read_oblique(self, node: Node) -> Split:
        features, weights, threshold = node["features"], node["weights"], node["threshold"]
        if len(features) != len(weights):
            raise ValueError(f"weights has {len(weights)} entries, but features has {len(features)}")
        if node.get("missing_go_left"):
            raise ValueError(
                "missing_go_left is true, but an oblique split sends missing values right; for the other "
                "side, negate the weights and the threshold and swap the children"
            )
        if isinstance(threshold, str):
            raise ValueError(f"threshold is {shown(threshold)}, but it should be a number")
        terms = [self._read_feature(feature, f"features[{k}]") for k, feature in enumerate(features)]
        for feature in terms:
            if feature in self._codes:
                raise ValueError(
                    f"features has {self._schema.label(feature)}, whose categories cannot be added"
                )
        return Split(OBLIQUE, -1, threshold, False, terms, weights)

    @cached_property
    def _named_features(self) -> Names:
        named = {name: j for j, name in enumerate(self._schema.names) if isinstance(name, str)}
        return Names(features_by_key(self._schema.names) | named)

    def _read_feature(self, feature: Name, key: str) -> int:
        n_features = len(self._schema.columns)
        if isinstance(feature, int):
            if 0 <= feature < n_features:
                return feature
            limit = "indices start at 0" if feature < 0 else f"n_features is {n_features}"
            raise ValueError(f"{key} is {shown(feature)}, but {limit}")
        if not self._schema.has_names:
            raise ValueError(f"{key} is the name {shown(feature)}, but params has no feature_names")
        index = self._named_features.find(feature)
        if index is None:
            hint = self._named_features.suggest(feature)
            raise ValueError(f"{key} is {shown(feature)}, which is not in feature_names{hint}")
        return index

    def _read_threshold(self, threshold: float | str, feature: int) -> float:
        if feature in self._codes and threshold != ALL_VALUES:
            raise ValueError(
                f"{self._schema.label(feature)} has categories: use category_left, not a threshold"
            )
        if not isinstance(threshold, str):
            return threshold
        column = self._schema.columns[feature]
        if column.kind != "date":
            raise ValueError(
                f"threshold is the text {shown(threshold)}; write a number without quotes or, for a date, "
                f'give {self._schema.label(feature)} the kind "date" in params.feature_kinds'
            )
        return read_moment(threshold, column)

    def _read_category(self, item: Any, feature: int) -> int:
        label = self._schema.label(feature)
        if feature not in self._codes:
            if is_code(item):
                return int(item)
            raise ValueError(
                f"category_left has {shown(item)}, which is not a 32-bit whole number; to use names, list "
                f"all the categories of {label} in params.category_names"
            )
        if not isinstance(item, bool | dict) and item in self._terms[feature]:
            return self._terms[feature][item]
        term = self._categories[feature].find(read_floats(item))
        if term is None:
            hint = self._categories[feature].suggest(item)
            if self._schema.columns[feature].unlisted:
                hint = "; list its categories in params.category_names"
            raise ValueError(f"category_left has {shown(item)}, which is not a category of {label}{hint}")
        return term


def file_codes(column: Column) -> list[int]:
    """The number that stands for each category in a file.

    A whole number stands for itself, so that obliquetree can be given the same column, and so that a number
    in `category_left` has only one meaning. The others are counted off from 0, skipping those.
    """
    taken = {category for category in column.categories if is_code(category)}
    free = (code for code in itertools.count() if code not in taken)
    return [int(category) if is_code(category) else next(free) for category in column.categories]


def is_code(item: Category) -> bool:
    return isinstance(item, int | float) and abs(item) < 2**31 and item == int(item)


def _check_keys(node: Node, kind: int) -> None:
    shape = SHAPES[kind]
    if not shape.forbidden.isdisjoint(node):
        raise ValueError(f"{min(shape.forbidden.intersection(node))} does not belong in {shape.description}")
    for key in shape.required:
        if key not in node:
            raise ValueError(
                f"{key} is missing, and {'a split' if kind == AXIS else shape.description} needs it"
            )


def read_moment(text: str, column: Column) -> float:
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"threshold is {shown(text)}, but it should be an ISO date like 2024-01-31"
        ) from None
    if moment.tzinfo is not None and column.time_zone is None:
        raise ValueError(f"threshold {shown(text)} has a time zone, but its feature has none in time_zones")
    if moment.tzinfo is None:
        try:
            zone = (
                datetime.UTC
                if column.time_zone in (None, "UTC")
                else zoneinfo.ZoneInfo(column.time_zone or "")
            )
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"the time zone {shown(column.time_zone)} is unknown; give the threshold an offset, "
                "as in 2024-01-31T00:00+01:00"
            ) from None
        moment = moment.replace(tzinfo=zone)
    return float((moment - _EPOCH) // datetime.timedelta(microseconds=1))
