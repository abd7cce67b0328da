"""Catch weights that were passed in scikit-learn's order, where treesmith has `metric_data`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from treesmith.fitting.metric_record import lacks_metric

Function = TypeVar("Function", bound=Callable[..., Any])


def refusing_misplaced_weights(function: Function) -> Function:
    """For a function or method with the parameters `y`, `metric_data` and `sample_weight` in a row."""
    place = list(inspect.signature(function).parameters).index("metric_data")

    @wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        if len(args) == place + 1 and keywords.get("sample_weight") is None:
            owner, y, vector = args[0], args[place - 1], args[place]
            metric = keywords.get("metric", getattr(owner, "metric", None))
            model = getattr(owner, "model_", None)
            is_unknown = model is not None and function.__name__ != "fit" and lacks_metric(model, metric)
            is_column = getattr(vector, "shape", ())[1:] == (1,) and not hasattr(vector, "dask")
            if is_column and (metric is None or hasattr(metric, "compute_payoffs")):  # nothing reads it
                vector = np.ravel(vector)
            if not is_unknown and not _needs_metric_data(metric) and _may_be_weights(vector, y):
                raise ValueError(
                    f"The argument of {function.__name__} after y is metric_data, which this metric does not "
                    "need. If these numbers are weights, pass them as sample_weight=...; otherwise write "
                    "metric_data=..."
                )
        return function(*args, **keywords)

    return cast(Function, checked)


def _needs_metric_data(metric: Any) -> bool:
    if metric is None:
        return False
    return bool(getattr(metric() if isinstance(metric, type) else metric, "needs_metric_data", True))


def _may_be_weights(vector: Any, y: Any) -> bool:
    """A vector of numbers, unless it is y itself or y's class indices."""
    if vector is None or np.ndim(vector) != 1:
        return False
    if hasattr(vector, "dask"):  # comparing the values would read the whole table
        return vector is not y
    numbers, labels = np.asarray(vector), np.ravel(y)
    if numbers.dtype.kind not in "biuf" or np.array_equal(numbers, labels):
        return False
    return not np.array_equal(numbers, np.unique(labels.astype(str), return_inverse=True)[1])
