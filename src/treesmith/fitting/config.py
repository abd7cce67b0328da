"""Check an estimator's parameters, and turn them into the grower's settings."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.splitting.settings import NO_LIMIT, GrowthSettings

Rule = tuple[str, Callable[[Any], bool]]


def _whole(least: int) -> Rule:
    return f"a whole number of at least {least}", lambda value: _is_whole(value) and value >= least


def _number(low: float, high: float = math.inf) -> Rule:
    words = f"a number from {low} " + ("up" if high == math.inf else f"to {high}")
    return words, lambda value: isinstance(value, Real) and low <= float(value) <= high


def _one_of(*choices: str | None) -> Rule:
    return ", ".join(map(repr, choices)), lambda value: isinstance(value, str | None) and value in choices


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


_NONE = _one_of(None)
_SHARE: Rule = (
    "a share above 0.0 and up to 1.0",
    lambda value: isinstance(value, float | np.floating) and 0 < float(value) <= 1,
)
_FLAG: Rule = "True, False", lambda value: isinstance(value, bool | np.bool_)

RULES: dict[str, list[Rule]] = {
    "max_depth": [_whole(0), _NONE],
    "min_samples_split": [_whole(2), _SHARE],
    "min_samples_leaf": [_whole(1), _SHARE, _one_of("auto")],
    "min_weight_fraction_leaf": [_number(0, 0.5)],
    "max_features": [_whole(1), _SHARE, _one_of("sqrt", "log2", None)],
    "max_leaf_nodes": [_whole(2), _NONE],
    "min_impurity_decrease": [_number(0)],
    "ccp_alpha": [_number(0), _one_of("cv")],
    "oblique_features": [_whole(1), _one_of("all", None)],
    "search": [_one_of("auto", "greedy", "refine")],
    "class_weight": [
        ("a dict", lambda value: isinstance(value, Mapping)),
        _one_of("balanced", "balanced_subsample", None),
    ],
    "n_estimators": [_whole(1)],
    "bootstrap": [_FLAG],
    "max_samples": [_whole(1), _SHARE, _NONE],
    "oob_score": [_FLAG, ("a function of y and the predictions", callable)],
    "random_state": [
        _whole(0),
        ("a NumPy generator", lambda value: isinstance(value, np.random.RandomState | np.random.Generator)),
        _NONE,
    ],
    "n_jobs": [("a whole number other than 0", lambda value: _is_whole(value) and value != 0), _NONE],
    "verbose": [_FLAG, _whole(0), _one_of("auto")],
}


def check_parameters(estimator: Any) -> None:
    for name, rules in RULES.items():
        if name in vars(estimator) and not any(holds(getattr(estimator, name)) for _, holds in rules):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{' or '.join(words for words, _ in rules)}; got {getattr(estimator, name)!r}."
            )


def growth_settings(estimator: Any, schema: Schema, n_rows: int) -> GrowthSettings:
    n_features = len(schema.columns)
    oblique, leaf = estimator.oblique_features, estimator.min_samples_leaf
    return GrowthSettings(
        max_features=_feature_count(estimator.max_features, n_features),
        monotone=_monotone_directions(estimator.monotonic_cst, schema),
        max_depth=NO_LIMIT if estimator.max_depth is None else min(int(estimator.max_depth), NO_LIMIT),
        max_leaves=min(int(estimator.max_leaf_nodes or NO_LIMIT), NO_LIMIT),
        min_rows_to_split=max(_row_count(estimator.min_samples_split, n_rows), 2),
        min_leaf_rows=1 if leaf == "auto" else _row_count(leaf, n_rows),
        min_leaf_share=float(estimator.min_weight_fraction_leaf),
        min_gain=float(estimator.min_impurity_decrease),
        in_forest=estimator.is_forest,
        oblique_features=n_features if oblique == "all" else min(int(oblique or 0), n_features),
    )


def _row_count(value: Any, n_rows: int) -> int:
    return min(int(value), NO_LIMIT) if _is_whole(value) else math.ceil(value * n_rows)


def _feature_count(value: Any, n_features: int) -> int:
    if _is_whole(value):
        return min(int(value), n_features)
    named = {None: n_features, "sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
    return max(int(named[value] if value in named else value * n_features), 1)


def _monotone_directions(constraints: Any, schema: Schema) -> np.ndarray:
    directions = np.zeros(len(schema.columns), np.int64)
    if constraints is None:
        return directions
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != directions.shape:
            raise ValueError(
                f"monotonic_cst must be a dict by column name, or one number for each of the "
                f"{len(directions)} columns; got {constraints!r}."
            )
        pairs = list(enumerate(constraints))
    else:
        pairs = [(schema.position(name), direction) for name, direction in constraints.items()]
    for feature, direction in pairs:
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst for {schema.label(feature)!r} must be -1, 0 or 1; got {direction!r}."
            )
        column = schema.columns[feature]
        if direction and column.kind == "category" and not (column.is_ordered or column.unlisted):
            raise ValueError(
                f"monotonic_cst names {schema.label(feature)!r}, whose categories have no order. Give them "
                "one, as with pandas.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
            )
        directions[feature] = direction
    if directions.any() and schema.classes is not None and len(schema.classes) > 2:
        raise ValueError(
            f"monotonic_cst needs two classes or a regression; y has {len(schema.classes)} classes."
        )
    return directions
