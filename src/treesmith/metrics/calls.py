"""Checked calls of the hooks that judge a group of rows. The compiler traces and calls these."""

import copy
import inspect
import numbers
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from treesmith.data.metric_data import Vector, refuse_gaps
from treesmith.data.named_columns import Form
from treesmith.data.targets import as_table
from treesmith.metrics.base import MetricBase, defines, no_delta_error
from treesmith.metrics.forms import MAX_PROBED_ROWS, asks_for_names, call_in_form, named_form, runs
from treesmith.metrics.resolved import ResolvedMetric, with_attributes
from treesmith.metrics.sampling import MAX_COLUMNS_SAMPLED, sample_rows
from treesmith.metrics.totals import adds_up_over_rows

N_RANDOM_GROUPS = 120  # the last resort in telling a total from an average
MAX_PAIRED_ROWS = 200  # fewer, for a call that may pair every row with every other
_NUMBERS = (float, numbers.Real, np.bool_)  # the commonest first, as the abstract check is slow


class MetricCalls(MetricBase):
    """A metric's methods, with the defaults of `MetricBase` for those that it lacks, whatever its class."""

    def __init__(self, resolved: ResolvedMetric, data: np.ndarray) -> None:
        metric = resolved.instance
        self.name = resolved.name
        self.n_actions = len(resolved.actions or ())
        self.greater_is_better = getattr(metric, "greater_is_better", None)
        self.is_total = getattr(metric, "is_total", None)
        has_value = defines(metric, "compute_metric")
        if not has_value and not defines(metric, "compute_delta"):
            raise TypeError(
                f"The metric {self.name} must define compute_metric(metric_data), "
                "compute_delta(split, metric_data), or both."
            )
        if has_value and _needs_mask(metric.compute_metric):
            raise TypeError(
                f"{self.name}.compute_metric(metric_data, mask) scores a split, as in custom-decision-trees. "
                "Rename it compute_delta(split, metric_data), with split for mask, and return the gain "
                "alone, without the dict."
            )
        if self.greater_is_better is None and not defines(metric, "compute_delta"):
            raise no_delta_error(self.name)
        self._adopt(metric)
        self.columns = resolved.columns and resolved.columns.holding(data)
        self.form: Form = "array"
        self.data = data
        self._choose_form()
        if has_value and self.is_total is None and self.greater_is_better is not None:
            name = None if defines(metric, "compute_delta") else self.name  # its own delta may never ask
            self.is_total = adds_up_over_rows(self._value_or_nan, _groups(self.data), len(data), name)
            if isinstance(metric, MetricBase):
                self._adopt(with_attributes(metric, is_total=self.is_total))
        self.adds_its_sides = bool(self.is_total) and not defines(metric, "compute_delta")
        if data.dtype.kind == "f" and np.isnan(data.min()):
            self._refuse_unhandled_nan()

    def _value_or_nan(self, group: np.ndarray) -> float:
        """The search may never meet a group like this one. If it does, the error is raised there."""
        try:
            return self.number("compute_metric", group)
        except Exception:
            return np.nan

    def _adopt(self, metric: Any) -> None:
        self.compute_metric = metric.compute_metric if defines(metric, "compute_metric") else _no_value
        for name in ("compute_delta", "compute_weight"):
            if hasattr(metric, name):
                setattr(self, name, getattr(metric, name))
        self.compute_prediction = getattr(metric, "compute_prediction", None)
        self.compute_standard_error = getattr(metric, "compute_standard_error", None)

    def _choose_form(self) -> None:
        """The data as passed, as a table, as a table of floats, or with names: the first that runs."""
        data, columns = self.data, self.columns
        if columns is None and data.ndim == 2 and data.dtype == np.float64:
            return
        rows, table = data[:MAX_PROBED_ROWS], as_table(data)
        if columns is None or not asks_for_names(self._run_all, rows, columns):
            for array, dtype in ((data, data.dtype), (table, data.dtype), (table, np.dtype(np.float64))):
                tried = array[:MAX_PROBED_ROWS].astype(dtype)
                if runs(self._run_all, columns.present(tried, "array") if columns else tried):
                    self.data = array.astype(dtype, copy=False)
                    return
        if columns is not None:
            self.form = named_form(self._run_all, rows, columns) or "array"

    @np.errstate(all="ignore")
    def _run_all(self, table: Any) -> None:
        """Call each method on a table. Raises if one does, or if it gives a result of the wrong kind."""
        has_delta = defines(self, "compute_delta")
        calls = {"compute_delta": [np.arange(len(table)) % 2 == 0]} if has_delta else {}
        for method in ("compute_metric", "compute_weight", *calls):
            self._as_number(method, getattr(self, method)(*calls.get(method, ()), copy.deepcopy(table)))
        for method in ("compute_prediction", "compute_standard_error"):
            if getattr(self, method):
                self._as_vector(method, getattr(self, method)(copy.deepcopy(table)))

    def _refuse_unhandled_nan(self) -> None:
        """A missing value that makes the metric NaN would silently forbid every cut of its node."""
        is_missing = np.isnan(as_table(self.data))
        gaps = np.unique(is_missing.argmax(axis=0)[is_missing.any(axis=0)])
        complete = np.flatnonzero(~is_missing.any(axis=1))[:MAX_PROBED_ROWS]
        some = complete if len(complete) else np.arange(min(len(self.data), MAX_PROBED_ROWS))

        def are_numbers(rows: np.ndarray) -> np.ndarray:
            split, data = np.arange(len(rows)) % 2 == 0, self.data[rows]
            results = [self.number("compute_metric", data), self.number("compute_delta", split, data)]
            if self.compute_prediction:
                results.append(self.vector("compute_prediction", data).sum())
            return ~np.isnan(results)

        found = are_numbers(np.sort(np.append(some, gaps)))
        if not found.any() or (
            not found.all() and len(complete) > 1 and (are_numbers(complete) > found).any()
        ):
            try:
                refuse_gaps(self.data, self.columns)
            except ValueError as error:
                advice = f"That makes {self.name} NaN: fill the gaps, or skip them as np.nanmean does."
                raise ValueError(f"{error} {advice}") from None

    def refuse_broadcast_column(self) -> None:
        """Refuse a delta that means one thing for a table of one column, and another for that column."""
        if self.data.shape[1:] != (1,) or self.form != "array":
            return
        table = self.data[:MAX_PAIRED_ROWS]
        split = np.arange(len(table)) % 3 == 0
        try:
            deltas = [self.number("compute_delta", split, form) for form in (table, table[:, 0].view(Vector))]
        except Exception:  # only one form runs, so that is the one meant
            return
        if not np.isclose(deltas[0], deltas[1], atol=0, equal_nan=True):
            raise ValueError(
                f"{self.name} combines metric_data, a table of one column, with a vector such as split, and "
                "NumPy then pairs every row with every other. Write metric_data[:, 0] for the column or, if "
                "pairs are meant, metric_data[:, :1]."
            )

    def number(self, method: str, *arrays: np.ndarray) -> float:
        return self._as_number(method, self._call(method, arrays))

    def _as_number(self, method: str, result: Any) -> float:
        if isinstance(result, _NUMBERS) or (isinstance(result, np.ndarray) and result.size == 1):
            return float(result if isinstance(result, _NUMBERS) else result.item())
        raise TypeError(f"{self.name}.{method} must return one number, but returned {_describe(result)}.")

    def vector(self, method: str, *arrays: np.ndarray) -> np.ndarray:
        return self._as_vector(method, self._call(method, arrays))

    def _as_vector(self, method: str, result: Any) -> np.ndarray:
        values = np.asarray(result)
        if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size:
            raise TypeError(
                f"{self.name}.{method} must return a number or a vector, but returned {_describe(result)}."
            )
        return np.atleast_1d(values).astype(np.float64)

    @np.errstate(all="ignore")  # an empty group's NaN is an answer here: it rules out the cut
    def _call(self, method: str, arrays: tuple[np.ndarray, ...]) -> Any:
        if self.columns is None:
            return getattr(self, method)(*map(np.ndarray.copy, arrays))
        *split, data = map(np.ndarray.copy, arrays)
        return call_in_form(partial(getattr(self, method), *split), data, self.columns, self.form)

    def place_of(self, method: str) -> str:
        function: Callable[..., Any] = getattr(self, method)
        if getattr(function, "__func__", None) is MetricBase.compute_delta:
            function = self.compute_metric
        code = getattr(function, "__code__", None)
        return f"{code.co_filename}, line {code.co_firstlineno}" if code else method


def _no_value(metric_data: np.ndarray) -> float:
    """A criterion that only compares two sides has no value for one group. To a tree, NaN means unknown."""
    return np.nan


def _needs_mask(method: Callable[..., Any]) -> bool:
    """Whether the method cannot be called without a second argument."""
    try:
        inspect.signature(method, follow_wrapped=False).bind(None)
    except TypeError:
        return len(inspect.signature(method).parameters) == 2
    except ValueError:  # a built-in function may have no signature
        pass
    return False


def _groups(data: np.ndarray) -> Iterator[np.ndarray]:
    """Groups to probe, the usual ones first, as a metric may be 0 on most. Copies pass any minimum size."""
    table = as_table(data)
    rows = sample_rows(len(data), table.T)
    yield data[rows.repeat(8)]
    yield data[:: len(data) // 256 + 1]
    for column in table[rows].T[:MAX_COLUMNS_SAMPLED].astype(np.float64):
        for half in (column > np.median(column), column < np.median(column)):
            if half.any():
                yield data[rows[half].repeat(16)]
    for row in rows[np.unique(table[rows], axis=0, return_index=True)[1]]:
        yield data[np.full(256, row)]
    yield data[:: len(data) // MAX_PROBED_ROWS + 1]
    # Small groups vary most, so some of them pay even where a profit needs rows of several kinds.
    random = np.random.default_rng(0)
    for size in np.resize([2, 3, 5, 8, 13, 34], N_RANDOM_GROUPS):
        group = np.append(random.choice(rows), random.integers(len(data), size=size - 1))
        yield data[group]
        yield data[group.repeat(1024 // size)]


def _describe(result: Any) -> str:
    if isinstance(result, np.ndarray):
        return f"an array of shape {result.shape}"
    return "None" if result is None else f"a {type(result).__name__}"
