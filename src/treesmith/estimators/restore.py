"""Between an estimator and the plain data of its model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.schema import MetricColumn
from treesmith.estimators.base import TreeEstimator
from treesmith.estimators.display import fitted_model
from treesmith.estimators.forests import CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.estimators.trees import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor
from treesmith.fitting.record import with_budget_of
from treesmith.metrics.builtin import builtin_as_data, builtin_from_data
from treesmith.tree.model import Model

# By whether it is a forest, and whether a regressor.
_CLASSES: dict[tuple[bool, bool], type[TreeEstimator]] = {
    (False, False): CustomDecisionTreeClassifier,
    (False, True): CustomDecisionTreeRegressor,
    (True, False): CustomRandomForestClassifier,
    (True, True): CustomRandomForestRegressor,
}
_NOT_STORED = ("metric", "n_jobs", "verbose")  # the metric has a key of its own; the others suit one machine
_REAL = ("budget", "ccp_alpha", "min_impurity_decrease", "min_weight_fraction_leaf", "time_limit")
_COUNT_OR_SHARE = ("max_features", "max_samples", "min_samples_leaf", "min_samples_split")
# These may be dicts, which are stored as pairs, since JSON's keys can only be text.
_BY_KEY = ("budget", "class_weight", "metric_columns", "monotonic_cst")
_METRIC_COLUMNS = "metric_columns"  # in the settings: the name and the position of each in the training table


def model_of(estimator: TreeEstimator) -> Model:
    """A fitted estimator's model, with those of its parameters that are plain data, and a built-in metric."""
    model = fitted_model(estimator).without_unused_categories()
    parameters: dict[str, Any] = {}
    for name, value in estimator.get_params(deep=False).items():
        if name in _BY_KEY and isinstance(value, dict):
            value = {"pairs": list(value.items())}
        if name not in _NOT_STORED:
            with suppress(TypeError):
                parameters[name] = _plain(value)
    settings = {
        name: value for name, value in model.settings.items() if name not in ("metric", _METRIC_COLUMNS)
    }
    settings["parameters"] = parameters
    if model.schema.metric_columns:
        settings[_METRIC_COLUMNS] = _plain(model.schema.metric_columns)
    if metric := builtin_as_data(estimator.metric):
        with suppress(TypeError):
            settings["metric"] = _plain(metric)
    return replace(model, settings=settings)


def as_estimator(model: Model) -> Any:
    """The fitted estimator of a model that was loaded, built or edited."""
    estimator = _CLASSES[model.is_forest, model.schema.classes is None]()
    stored = model.settings.get("parameters", {})
    try:
        for name in (estimator.get_params(deep=False).keys() - set(_NOT_STORED)) & stored.keys():
            setattr(estimator, name, _restored_parameter(name, stored[name]))
        estimator._config()  # which checks them
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"settings.parameters: {error}") from None
    if "metric" in model.settings:
        try:
            estimator.metric = builtin_from_data(model.settings["metric"])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"settings.metric: {error}") from None
    estimator.model_ = with_budget_of(_with_metric_columns(model), estimator._metric())
    estimator._note_absent_metric()
    return estimator


def _with_metric_columns(model: Model) -> Model:
    if _METRIC_COLUMNS not in model.settings:
        return model
    with suppress(TypeError, ValueError, OverflowError):
        columns = tuple(MetricColumn(name, int(j)) for name, j in model.settings[_METRIC_COLUMNS])
        schema = replace(model.schema, metric_columns=columns)
        positions = sorted([*schema.feature_positions, *(column.position for column in columns)])
        are_names = all(isinstance(column.name, str | int | None) for column in columns)
        if are_names and positions == list(range(len(schema.columns) + len(columns))):
            return replace(model, schema=schema)
    raise ValueError(f"settings.{_METRIC_COLUMNS} must list each column's name and its own position in X.")


def _restored_parameter(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    # To JSON, 3.0 and 3 are one number. Where a parameter may be a share, 1.0 stays one.
    is_whole = isinstance(value, float) and value.is_integer()
    if is_whole and name not in _REAL and not (value == 1 and name in _COUNT_OR_SHARE):
        return int(value)
    return value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's values, and a pandas Index such as `X.columns[:2]`
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    raise TypeError(f"{value!r} is not plain data")
