"""Checked calls of the user's own Python."""

import copy
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.metrics.base import MetricBase, doubles_with_rows


class Methods(MetricBase):
    """A metric's methods, with the defaults of `MetricBase` for those that it lacks, whatever its class."""

    def __init__(self, metric: Any, sample: np.ndarray) -> None:
        self.name = type(metric).__name__
        self.greater_is_better = getattr(metric, "greater_is_better", None)
        self.is_total = getattr(metric, "is_total", None)
        if getattr(type(metric), "compute_metric", None) is MetricBase.compute_metric or not hasattr(
            metric, "compute_metric"
        ):
            raise TypeError(f"The metric {self.name} must define compute_metric(metric_data).")
        if self.is_total is None and self.greater_is_better is not None:
            self.compute_metric = metric.compute_metric
            groups = [sample, *np.array_split(sample[np.argsort(sample[:, 0])], 2)][
                : 3 if len(sample) > 1 else 1
            ]
            self.is_total = doubles_with_rows(
                lambda rows: self.number("compute_metric", rows), groups + _extremes(sample)
            )
            if isinstance(metric, MetricBase):
                metric = copy.copy(metric)
                object.__setattr__(metric, "is_total", self.is_total)  # a frozen dataclass too
        for name in ("compute_metric", "compute_delta", "compute_weight"):
            if hasattr(metric, name):
                setattr(self, name, getattr(metric, name))
        if self.greater_is_better is None and not hasattr(metric, "compute_delta"):
            MetricBase.compute_delta(
                metric if isinstance(metric, MetricBase) else _Named(self.name), None, None
            )
        self.compute_prediction = getattr(metric, "compute_prediction", None)
        self.compute_standard_error = getattr(metric, "compute_standard_error", None)

    def number(self, method: str, *arrays: np.ndarray) -> float:
        result = self._call(method, arrays)
        if isinstance(result, numbers.Real | np.bool_) or (
            isinstance(result, np.ndarray) and result.shape == ()
        ):
            return float(result)
        raise TypeError(f"{self.name}.{method} must return one number, but returned {_describe(result)}.")

    def vector(self, method: str, data: np.ndarray) -> np.ndarray:
        result = self._call(method, (data,))
        values = np.asarray(result)
        if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size:
            raise TypeError(
                f"{self.name}.{method} must return a number or a vector, but returned {_describe(result)}."
            )
        return np.atleast_1d(values).astype(np.float64)

    def _call(self, method: str, arrays: tuple[np.ndarray, ...]) -> Any:
        with np.errstate(all="ignore"):  # an empty group's NaN is an answer here: it rules out the cut
            return getattr(self, method)(*[array.copy() for array in arrays])

    def place_of(self, method: str) -> str:
        function: Callable[..., Any] = getattr(self, method)
        if getattr(function, "__func__", None) is MetricBase.compute_delta:
            function = self.compute_metric
        code = getattr(function, "__code__", None)
        return f"{code.co_filename}, line {code.co_firstlineno}" if code else method


def _Named(name: str) -> Any:
    return type(name, (MetricBase,), {})()


def _extremes(sample: np.ndarray) -> list[np.ndarray]:
    """Small groups, on which a metric that is mostly 0, as a profit can be, is more likely not to be."""
    ranked = sample[np.argsort(sample[:, -1])]
    return [ranked[:3], ranked[-3:]]


def _describe(result: Any) -> str:
    if isinstance(result, np.ndarray):
        return f"an array of shape {result.shape}"
    return "None" if result is None else f"a {type(result).__name__}"
