"""The parameters of a fit, checked and frozen."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from treesmith.data.metric_columns import MetricColumns
from treesmith.data.schema import Schema
from treesmith.metrics.budget import is_share
from treesmith.splitting.settings import NO_LIMIT, GrowthSettings

ClassWeight = Mapping[Any, float] | str | None
# What a parameter may be: the words for an error message, and a test.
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
    "search": [_one_of("auto", "greedy", "refine", "optimal")],
    "time_limit": [_number(0), _NONE],
    "class_weight": [
        ("a dict", lambda value: isinstance(value, Mapping)),
        _one_of("balanced", "balanced_subsample", None),
    ],
    "budget": [
        ("a share from 0 to 1", is_share),
        (
            "a dict of such shares by answer",
            lambda value: isinstance(value, Mapping) and bool(value) and all(map(is_share, value.values())),
        ),
        _NONE,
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


@dataclass(frozen=True, eq=False)
class FitConfig:
    """An estimator's parameters, but for its metric. Those that only some estimators have come last."""

    is_forest: bool
    max_depth: int | None
    min_samples_split: int | float
    min_samples_leaf: int | float | str
    min_weight_fraction_leaf: float
    max_features: int | float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float | str
    metric_columns: Any
    categorical_features: Any
    monotonic_cst: Any
    oblique_features: int | str | None
    search: str
    n_jobs: int | None
    random_state: int | np.random.RandomState | np.random.Generator | None
    verbose: bool | int | str
    class_weight: ClassWeight = None
    budget: float | Mapping[Any, float] | None = None
    cv: Any = None
    time_limit: float | None = None
    n_estimators: int = 1
    bootstrap: bool = False
    max_samples: int | float | None = None
    oob_score: bool | Callable[..., float] = False

    @classmethod
    def checked(cls, parameters: Mapping[str, Any], estimator_name: str, is_forest: bool) -> Self:
        """Entries of `parameters` that are no field of this class are ignored."""
        given = {name: parameters[name] for name in _PARAMETERS if name in parameters}
        for name, rules in RULES.items():
            if name in given and not any(holds(given[name]) for _, holds in rules):
                raise ValueError(
                    f"The {name!r} parameter of {estimator_name} must be "
                    f"{' or '.join(words for words, _ in rules)}; got {given[name]!r}."
                )
        if is_forest and given.get("search") == "optimal":
            raise ValueError(f"search='optimal' finds one best tree, so {estimator_name} cannot use it.")
        MetricColumns.of(given.get("metric_columns"))  # which checks it
        return cls(is_forest, **given)

    def growth_settings(self, schema: Schema, n_rows: int) -> GrowthSettings:
        """The limits as plain numbers, for a table of this shape. An "auto" leaf size is not yet chosen."""
        n_features = len(schema.columns)
        oblique = n_features if self.oblique_features == "all" else int(self.oblique_features or 0)
        return GrowthSettings(
            max_features=feature_count(self.max_features, n_features),
            monotone=self.monotone_directions(schema),
            max_depth=NO_LIMIT if self.max_depth is None else min(int(self.max_depth), NO_LIMIT),
            max_leaves=min(int(self.max_leaf_nodes or NO_LIMIT), NO_LIMIT),
            min_rows_to_split=max(_row_count(self.min_samples_split, n_rows), 2),
            min_leaf_rows=1 if self.min_samples_leaf == "auto" else _row_count(self.min_samples_leaf, n_rows),
            min_leaf_share=float(self.min_weight_fraction_leaf),
            min_gain=float(self.min_impurity_decrease),
            in_forest=self.is_forest,
            oblique_features=min(oblique, n_features),
            needs_evidence=self.search == "auto",
        )

    def monotone_directions(self, schema: Schema) -> np.ndarray:
        """-1, 0 or 1 for each column."""
        return _monotone_directions(self.monotonic_cst, schema)

    def draw_seeds(self, count: int) -> list[int]:
        """One seed for each tree. A generator given as `random_state` moves on, as in scikit-learn."""
        if isinstance(self.random_state, np.random.Generator):
            return self.random_state.integers(2**62, size=count).tolist()
        if isinstance(self.random_state, int | np.integer):  # far quicker to seed than a RandomState
            return (np.random.SeedSequence(self.random_state).generate_state(count, np.uint64) >> 2).tolist()
        return check_random_state(self.random_state).randint(2**62, size=count, dtype=np.int64).tolist()


_PARAMETERS = [field.name for field in fields(FitConfig) if field.name != "is_forest"]


def _row_count(value: Any, n_rows: int) -> int:
    return min(int(value), NO_LIMIT) if _is_whole(value) else math.ceil(value * n_rows)


def feature_count(value: Any, n_features: int) -> int:
    """How many features a node draws, for a value of `max_features`."""
    if _is_whole(value):
        return min(int(value), n_features)
    named = {None: n_features, "sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
    return max(int(named[value] if value in named else value * n_features), 1)


def _monotone_directions(constraints: Any, schema: Schema) -> np.ndarray:
    directions = np.zeros(len(schema.columns), np.int64)
    if constraints is None:
        return directions
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (len(schema.input_names),):
            raise ValueError(
                f"monotonic_cst must be a dict by column name, or one number for each of the "
                f"{len(schema.input_names)} columns; got {constraints!r}."
            )
        listed = list(constraints)
        if any(listed[column.position] for column in schema.metric_columns):
            raise ValueError("monotonic_cst must be 0 for each of metric_columns, as they are no features.")
        pairs = list(enumerate(listed[position] for position in schema.feature_positions))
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
    if directions.any() and schema.targets:
        raise ValueError(
            f"monotonic_cst needs one target, but y has {len(schema.targets)}. Fit a model to each."
        )
    if directions.any() and schema.actions is not None:
        raise ValueError(
            "monotonic_cst orders a model's answers together with its probabilities, so the answers must be "
            f"the two classes, and not the actions {schema.actions.tolist()[:20]}. For two actions, use "
            "Profit without y."
        )
    if directions.any() and schema.classes is not None and len(schema.classes) > 2:
        raise ValueError(
            f"monotonic_cst needs two classes or a regression; y has {len(schema.classes)} classes."
        )
    return directions
