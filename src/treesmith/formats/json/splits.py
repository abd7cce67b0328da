"""A node's split, to and from its JSON keys."""

import itertools
from collections.abc import Callable
from typing import Any

from treesmith.data.schema import Column, Name, Schema
from treesmith.formats.handwritten import NameIndex, is_code, read_date_threshold, shown
from treesmith.formats.json.params import features_by_key, read_floats
from treesmith.formats.json.schema import ROUTING_KEYS, JsonNode, kind_of
from treesmith.runtime.lazy import cached_property
from treesmith.tree.splits import AxisCut, ByKind, CategorySet, ObliqueCut, SplitRule, split_at
from treesmith.tree.tree import ALL_VALUES, AXIS, CATEGORY, LEAF, OBLIQUE, Structure


class SplitKeys:
    """Reads and writes the splits of trees with one schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        listed = {j: column for j, column in enumerate(schema.columns) if column.kind == "category"}
        self._codes = {j: _file_codes(column) for j, column in listed.items()}
        self._terms = {j: {code: k for k, code in enumerate(codes)} for j, codes in self._codes.items()}
        self._categories = {j: NameIndex(column.codes) for j, column in listed.items()}
        self._writers = ByKind[Callable[..., dict[str, Any]]](
            "the JSON writer",
            {AXIS: self._write_axis, CATEGORY: self._write_categories, OBLIQUE: self._write_oblique},
        )
        self._readers = ByKind[Callable[[JsonNode], SplitRule]](
            "the JSON reader",
            {AXIS: self._read_axis, CATEGORY: self._read_categories, OBLIQUE: self._read_oblique},
        )

    def write(self, tree: Structure, node: int) -> dict[str, Any]:
        if (kind := tree.kind.item(node)) == LEAF:
            return {"is_leaf": True}
        return {"is_leaf": False, "is_oblique": kind == OBLIQUE, **self._writers[kind](split_at(tree, node))}

    def read(self, node: JsonNode) -> SplitRule | None:
        kind = kind_of(node)
        _check_keys(node, kind)
        return None if kind == LEAF else self._readers[kind](node)

    def _write_axis(self, cut: AxisCut) -> dict[str, Any]:
        return {"feature_idx": cut.feature, "threshold": cut.threshold, "missing_go_left": cut.missing_left}

    def _write_categories(self, split: CategorySet) -> dict[str, Any]:
        codes = self._codes.get(split.feature)
        listed = list(split.codes) if codes is None else sorted(codes[term] for term in split.codes)
        keys: dict[str, Any] = {"feature_idx": split.feature, "category_left": listed}
        if not listed:  # obliquetree takes an empty list for no list, and turns to the threshold
            keys["threshold"] = -ALL_VALUES
        return keys | {"missing_go_left": split.missing_left}

    def _write_oblique(self, cut: ObliqueCut) -> dict[str, Any]:
        return {"features": list(cut.features), "weights": list(cut.weights), "threshold": cut.threshold}

    def _read_axis(self, node: JsonNode) -> AxisCut:
        feature = self._read_feature(node["feature_idx"], "feature_idx")
        threshold = self._read_threshold(node["threshold"], feature)
        return AxisCut(feature, threshold, node.get("missing_go_left", True))

    def _read_categories(self, node: JsonNode) -> CategorySet:
        feature = self._read_feature(node["feature_idx"], "feature_idx")
        if node.get("threshold") != (None if node["category_left"] else -ALL_VALUES):
            has_both = "a split has either category_left or a threshold, but this one has both"
            raise ValueError(has_both if node["category_left"] else "category_left is empty")
        codes = {self._read_category(item, feature) for item in node["category_left"]}
        return CategorySet(feature, tuple(sorted(codes)), node.get("missing_go_left", True))

    def _read_oblique(self, node: JsonNode) -> ObliqueCut:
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
        return ObliqueCut(tuple(terms), tuple(weights), threshold)

    @cached_property
    def _named_features(self) -> NameIndex:
        named = {name: j for j, name in enumerate(self._schema.names) if isinstance(name, str)}
        return NameIndex(features_by_key(self._schema.names) | named)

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
        return read_date_threshold(threshold, column)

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


def _file_codes(column: Column) -> list[int]:
    """The number that stands for each category in a file.

    A whole number stands for itself, so that obliquetree can be given the same column, and so that a number
    in `category_left` has only one meaning. The others are counted off from 0, skipping those.
    """
    taken = {category for category in column.categories if is_code(category)}
    free = (code for code in itertools.count() if code not in taken)
    return [int(category) if is_code(category) else next(free) for category in column.categories]


def _check_keys(node: JsonNode, kind: int) -> None:
    description, required, forbidden = ROUTING_KEYS[kind]
    if not forbidden.isdisjoint(node):
        raise ValueError(f"{min(forbidden.intersection(node))} does not belong in {description}")
    for key in required:
        if key not in node:
            raise ValueError(f"{key} is missing, and {'a split' if kind == AXIS else description} needs it")
