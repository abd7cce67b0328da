"""Everything in a model but its trees, as the "params" object that both file formats hold."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np

from treesmith.data.schema import Column, Kind, Name, Schema
from treesmith.formats.handwritten import NameIndex, shown
from treesmith.formats.json.labels import plain_labels, read_action_labels, read_labels, write_labels
from treesmith.formats.json.schema import DOCUMENT, Params, checked, plain
from treesmith.formats.validation import require_distinct, validate_model
from treesmith.tree.model import Model
from treesmith.tree.monotone import without_false_counts
from treesmith.tree.shape import numbers
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text

_FIXED = "fixed_answers"  # how a file's settings spell `Tree.is_fixed`: as text, since numbers may be vast


def version_of(model: Model) -> int:
    """The oldest version of both formats that holds the model, so that older readers open what they can."""
    return 3 if model.schema.targets else 1 if model.schema.actions is None else 2


def write_params(model: Model) -> dict[str, Any]:
    schema, classes = model.schema, model.schema.classes
    columns = dict(zip(_feature_keys(schema.names), schema.columns, strict=True))

    def by_feature(fact: Callable[[Column], object]) -> dict[str, object]:
        return {key: value for key, column in columns.items() if (value := fact(column)) is not None}

    params = {
        "task": classes is None,
        "n_classes": 1 if classes is None else len(classes),
        "n_features": len(columns),
        "format_version": version_of(model),
        "target": schema.target,
        "targets": schema.targets,
        "feature_names": schema.names if schema.has_names else None,
        "feature_kinds": by_feature(
            lambda column: column.kind if column.kind in ("boolean", "date") else None
        ),
        "time_zones": by_feature(lambda column: column.time_zone),
        "category_names": by_feature(lambda column: column.categories if column.kind == "category" else None),
        "ordered_categories": by_feature(lambda column: True if column.is_ordered else None),
        "unlisted_categories": by_feature(lambda column: column.unlisted),
        **({} if classes is None else write_labels(classes)),
        "actions": None if schema.actions is None else plain_labels(schema.actions),
        "metric_name": model.metric_name,
        "score_names": model.score_names,
        "settings": model.settings | _write_fixed(model.trees[0]),
    }
    params = {key: value for key, value in plain(params).items() if value not in (None, {}, [])}
    params = spell_floats(params)
    checked(DOCUMENT, {"params": params, "tree": {}})  # never write what could not be read back
    return params


def read_params(params: Params) -> Model:
    """The model that some validated params describe, so far without trees."""
    try:
        schema = Schema(_read_columns(params), read_labels(params), params.get("target"))
        schema = replace(schema, actions=read_action_labels(params), targets=_read_targets(params))
    except ValueError as error:
        raise ValueError(f"params: {error}") from None
    return Model(
        schema,
        trees=(),
        metric_name=params.get("metric_name", "impurity"),
        score_names=tuple(params.get("score_names", ())),
        settings={key: read_floats(value) for key, value in params.get("settings", {}).items()},
    )


def with_read_trees(model: Model, trees: tuple[Tree, ...]) -> Model:
    """Complete the model of `read_params` with the file's trees, if they are sound."""
    validate_model(replace(model, trees=trees))
    settings = dict(model.settings)
    trees = (_with_fixed(trees[0], settings.pop(_FIXED, [])), *trees[1:])
    if model.schema.classes is not None:
        trees = tuple(map(without_false_counts, trees))
    return replace(model, settings=settings, trees=trees)


def _read_targets(params: Params) -> tuple[Name | None, ...]:
    targets = tuple(params.get("targets", ()))
    if targets and not params["task"]:
        raise ValueError("task is false, which means classification, so there can be no list of targets")
    if targets and "target" in params:
        raise ValueError("target and targets disagree; delete one of them")
    names = [str(name) for name in targets if name is not None]
    if 0 < len(names) < len(targets):
        raise ValueError("some targets have names and some have none")
    require_distinct(names, "targets")
    return targets


def _write_fixed(tree: Tree) -> dict[str, list[str]]:
    if not tree.is_fixed.any():
        return {}
    return {_FIXED: list(map(node_number_text, sorted(compress(numbers(tree), tree.is_fixed))))}


def _with_fixed(tree: Tree, listed: Any) -> Tree:
    """A number that is no leaf's is ignored, as an edit of the file may have removed that leaf."""
    if not isinstance(listed, list) or not all(isinstance(text, str) and text.isdecimal() for text in listed):
        raise ValueError(f'settings.{_FIXED} must list node numbers as text, like ["4", "7"].')
    if not listed:
        return tree
    wanted = {int(Decimal(text)) for text in listed}  # `int` alone refuses more than 4,300 digits
    return replace(tree, is_fixed=np.array([number in wanted for number in numbers(tree)]) & (tree.left < 0))


def features_by_key(names: Sequence[Name | None]) -> dict[str, int]:
    """The text that may stand for each feature."""
    return {key: feature for feature, key in enumerate(_feature_keys(names))}


def spell(number: float) -> float | str:
    """JSON has no numbers that are not finite, so those are written as text that `float` reads."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def spell_floats(value: Any) -> Any:
    """Like `spell`, but as {"$float": "NaN"}, for settings and categories, which may really be text."""
    if isinstance(value, dict):
        return {key: spell_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [spell_floats(item) for item in value]
    return {"$float": spell(value)} if isinstance(value, float) and not math.isfinite(value) else value


def read_floats(value: Any) -> Any:
    if isinstance(value, dict):
        if len(value) == 1 and value.get("$float") in ("NaN", "Infinity", "-Infinity"):
            return float(value["$float"])
        return {key: read_floats(item) for key, item in value.items()}
    return [read_floats(item) for item in value] if isinstance(value, list) else value


def _feature_keys(names: Sequence[Name | None]) -> list[str]:
    """An object's keys are text: each feature's name or, if that would not tell them apart, its index."""
    keys = [str(name) for name in names]
    if names[0] is None or len(set(keys)) < len(keys):
        return [str(feature) for feature in range(len(names))]
    return keys


def _read_columns(params: Params) -> tuple[Column, ...]:
    n_features = params["n_features"]
    names: Sequence[Name | None] = params.get("feature_names", [None] * n_features)
    if len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names, but n_features is {n_features}")
    require_distinct(params.get("feature_names", ()), "feature_names")
    kinds = _read_by_feature(params, "feature_kinds", names)
    categories = _read_by_feature(params, "category_names", names)
    zones = _read_by_feature(params, "time_zones", names)
    ordered = _read_by_feature(params, "ordered_categories", names)
    unlisted = _read_by_feature(params, "unlisted_categories", names)
    categories = {feature: [] for feature in unlisted} | categories
    columns = [Column()] * n_features if names[0] is None else [Column(name) for name in names]
    for feature in sorted({*kinds, *categories, *zones, *ordered}):
        label = f"feature {feature}" if names[feature] is None else shown(names[feature])
        if feature in ordered and feature not in categories:
            raise ValueError(f"{label} is in ordered_categories, so category_names must list its categories")
        kind: Kind = kinds.get(feature, "category" if feature in categories else "date")
        if feature in categories and kind != "category":
            raise ValueError(f"{label} has category_names, but its kind is {kind!r}")
        if feature not in categories and kind == "category":
            raise ValueError(f"{label} is a category, so category_names must list its categories")
        if feature in zones and kind != "date":
            raise ValueError(f"{label} has a time zone, but its kind is {kind!r}")
        listed = tuple(read_floats(categories.get(feature, [])))
        require_distinct(listed, f"the category_names of {label}")
        columns[feature] = Column(
            names[feature],
            kind,
            listed,
            zones.get(feature),
            ordered.get(feature, False),
            unlisted.get(feature),
        )
    return tuple(columns)


def _read_by_feature(params: Mapping[str, Any], section: str, names: Sequence[Name | None]) -> dict[int, Any]:
    if section not in params:
        return {}
    features = NameIndex(features_by_key([None] * len(names)) | features_by_key(names))
    result = {}
    for key, value in params[section].items():
        feature = features.find(key)
        if feature is None:
            raise ValueError(f"{section} has {shown(key)}, which is not a feature{features.suggest(key)}")
        if feature in result:
            raise ValueError(f"{section} has feature {feature} twice")
        result[feature] = value
    return result
