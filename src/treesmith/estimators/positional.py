"""Catch weights that were passed in scikit-learn's order, where treesmith has `metric_data`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from treesmith.fitting.record import has_own_metric
from treesmith.metrics.resolved import resolve_metric

Function = TypeVar("Function", bound=Callable[..., Any])


def refusing_misplaced_weights(function: Function) -> Function:
    """For a function or method with the parameters `y`, `metric_data` and `sample_weight` in a row."""
    place = list(inspect.signature(function).parameters).index("metric_data")

    @wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        if len(args) == place + 1 and args[place] is not None and keywords.get("sample_weight") is None:
            owner, y, vector = args[0], args[place - 1], args[place]
            metric = resolve_metric(keywords.get("metric", getattr(owner, "metric", None)))
            model = None if function.__name__ == "fit" else getattr(owner, "model_", None)
            is_absent = metric.is_default and model is not None and has_own_metric(model)  # it may need this
            is_column = getattr(vector, "shape", ())[1:] == (1,) and not hasattr(vector, "dask")
            if is_column and (metric.is_default or metric.is_payoff):  # neither reads its classes from it
                vector = np.ravel(vector)
            if not is_absent and not metric.needs_metric_data and _may_be_weights(vector, y):
                raise ValueError(
                    f"The argument of {function.__name__} after y is metric_data, which this metric does not "
                    "need. If these numbers are weights, pass them as sample_weight=...; otherwise write "
                    "metric_data=..."
                )
        return function(*args, **keywords)

    return cast(Function, checked)


def _may_be_weights(vector: Any, y: Any) -> bool:
    """A vector of numbers, unless it is y itself or y's class indices."""
    if np.ndim(vector) != 1:
        return False
    if hasattr(vector, "dask"):  # comparing the values would read the whole table
        return vector is not y
    numbers, labels = np.asarray(vector), np.ravel(y)
    if numbers.dtype.kind not in "biuf" or np.array_equal(numbers, labels):
        return False
    return not np.array_equal(numbers, np.unique(labels.astype(str), return_inverse=True)[1])
