"""Checked calls of the user's own Python."""

import copy
import numbers
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.trials import MOST_COLUMNS_SAMPLED, sample_rows
from treesmith.metrics.base import MetricBase, doubles_with_rows, no_delta_error

_NUMBERS = (float, numbers.Real, np.bool_)  # the commonest first, as the abstract check is slow


class Methods(MetricBase):
    """A metric's methods, with the defaults of `MetricBase` for those that it lacks, whatever its class."""

    def __init__(self, metric: Any, data: np.ndarray) -> None:
        self.name = type(metric).__name__
        self.greater_is_better = getattr(metric, "greater_is_better", None)
        self.is_total = getattr(metric, "is_total", None)
        if not _defines(metric, "compute_metric"):
            raise TypeError(f"The metric {self.name} must define compute_metric(metric_data).")
        if self.greater_is_better is None and not _defines(metric, "compute_delta"):
            raise no_delta_error(self.name)
        if self.is_total is None and self.greater_is_better is not None:
            self.compute_metric = metric.compute_metric
            self.is_total = doubles_with_rows(partial(self.number, "compute_metric"), _groups(data))
            if isinstance(metric, MetricBase):
                metric = copy.copy(metric)
                object.__setattr__(metric, "is_total", self.is_total)  # a frozen dataclass too
        for name in ("compute_metric", "compute_delta", "compute_weight"):
            if hasattr(metric, name):
                setattr(self, name, getattr(metric, name))
        self.compute_prediction = getattr(metric, "compute_prediction", None)
        self.compute_standard_error = getattr(metric, "compute_standard_error", None)

    def number(self, method: str, *arrays: np.ndarray) -> float:
        result = self._call(method, arrays)
        if isinstance(result, _NUMBERS) or (isinstance(result, np.ndarray) and result.shape == ()):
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

    @np.errstate(all="ignore")  # an empty group's NaN is an answer here: it rules out the cut
    def _call(self, method: str, arrays: tuple[np.ndarray, ...]) -> Any:
        return getattr(self, method)(*map(np.ndarray.copy, arrays))

    def place_of(self, method: str) -> str:
        function: Callable[..., Any] = getattr(self, method)
        if getattr(function, "__func__", None) is MetricBase.compute_delta:
            function = self.compute_metric
        code = getattr(function, "__code__", None)
        return f"{code.co_filename}, line {code.co_firstlineno}" if code else method


def _defines(metric: Any, name: str) -> bool:
    """Whether the method is the user's own, not the placeholder of our base class or of another's."""
    method = getattr(metric, name, None)
    is_default = getattr(method, "__func__", None) is getattr(MetricBase, name)
    return callable(method) and not is_default and not getattr(method, "__isabstractmethod__", False)


def _groups(data: np.ndarray) -> Iterator[np.ndarray]:
    """Ever odder groups, until the metric is not 0 on one. Copies lift them above any minimum size."""
    sample = data[sample_rows(len(data), data.T)]
    yield sample.repeat(8, axis=0)
    yield data[:10_000]
    for column in sample.T[:MOST_COLUMNS_SAMPLED]:
        for half in (column > np.median(column), column < np.median(column)):
            if half.any():
                yield np.repeat(sample[half], 16, axis=0)
    for row in sample:
        yield np.tile(row, (256, 1))


def _describe(result: Any) -> str:
    if isinstance(result, np.ndarray):
        return f"an array of shape {result.shape}"
    return "None" if result is None else f"a {type(result).__name__}"
