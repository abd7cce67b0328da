"""Between an estimator and the plain data of its model."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.estimators.base import TreeEstimator
from treesmith.estimators.forests import CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.estimators.trees import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor
from treesmith.fitting.config import check_parameters
from treesmith.fitting.metric_record import READY_METRICS, is_ready_metric, with_budget_of
from treesmith.tree.model import Model

_CLASSES: dict[tuple[bool, bool], Any] = {  # by whether it is a forest, and whether a regressor
    (False, False): CustomDecisionTreeClassifier,
    (False, True): CustomDecisionTreeRegressor,
    (True, False): CustomRandomForestClassifier,
    (True, True): CustomRandomForestRegressor,
}
_OF_THE_MACHINE = ("n_jobs", "verbose")
_REAL = ("ccp_alpha", "min_impurity_decrease", "min_weight_fraction_leaf")
_COUNT_OR_SHARE = ("max_features", "max_samples", "min_samples_leaf", "min_samples_split")
_BY_KEY = ("class_weight", "monotonic_cst")  # JSON keys are text only, so such dicts are stored as pairs


def model_of(estimator: Any) -> Model:
    """A fitted estimator's model, with those of its parameters that are plain data."""
    if not isinstance(estimator, TreeEstimator):
        raise TypeError(f"Expected a fitted treesmith tree or forest, but got a {type(estimator).__name__}.")
    model = estimator._fitted_model().without_unused_categories()
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        if name in _BY_KEY and isinstance(value, dict):
            value = {"pairs": list(value.items())}
        try:
            parameters[name] = _plain(value)
        except TypeError:
            continue
    for name in ("metric", *_OF_THE_MACHINE):
        parameters.pop(name, None)
    settings = {name: value for name, value in model.settings.items() if name != "metric"}
    return replace(model, settings=settings | {"parameters": parameters} | _stored_metric(estimator.metric))


def as_estimator(model: Model) -> Any:
    """The fitted estimator of a model that was loaded, built or edited."""
    estimator = _CLASSES[model.is_forest, model.schema.classes is None]()
    stored = model.settings.get("parameters", {})
    try:
        for name in (estimator.get_params(deep=False).keys() - {"metric", *_OF_THE_MACHINE}) & stored.keys():
            setattr(estimator, name, _restored_parameter(name, stored[name]))
        check_parameters(estimator)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"settings.parameters: {error}") from None
    if "metric" in model.settings:
        estimator.metric = _restored_metric(model.settings["metric"])
    estimator.model_ = with_budget_of(model, estimator.metric)
    estimator._note_absent_metric()
    return estimator


def _restored_parameter(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    # To JSON, 3.0 and 3 are one number. Where a parameter may be a share, 1.0 stays one.
    is_whole = isinstance(value, float) and value.is_integer()
    if is_whole and name not in _REAL and not (value == 1 and name in _COUNT_OR_SHARE):
        return int(value)
    return value


def _stored_metric(metric: Any) -> dict[str, Any]:
    """One of treesmith's own metrics is stored as its name and arguments; a user's is not stored."""
    kind = metric if isinstance(metric, type) else type(metric)
    if not is_ready_metric(kind):
        return {}
    names = () if metric is kind else inspect.signature(kind).parameters
    try:
        arguments = {name: _plain(getattr(metric, name)) for name in names}
    except TypeError:
        return {}
    return {"metric": {"name": kind.__name__, "arguments": arguments}}


def _restored_metric(stored: Any) -> Any:
    try:
        if stored["name"] not in READY_METRICS:
            raise ValueError(f"the name must be one of {list(READY_METRICS)}; got {stored['name']!r}.")
        return READY_METRICS[stored["name"]](**stored.get("arguments", {}))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"settings.metric: {error}") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's values, and a pandas Index such as `X.columns[:2]`
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    raise TypeError(f"{value!r} is not plain data")
