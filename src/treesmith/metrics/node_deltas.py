"""Calls `compute_delta` on many splits of one node, at little cost beyond that of the calls themselves."""

import dis
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from treesmith.metrics.base import MetricBase
from treesmith.metrics.calls import MetricCalls
from treesmith.metrics.resolved import with_attributes

_STORES = {dis.opmap["STORE_ATTR"], dis.opmap["STORE_GLOBAL"]}
_SET_UP = ("__init__", "__post_init__", "__setstate__", "prepare")


class NodeDeltas:
    """All calls share one read-only copy of the rows. If the metric writes to them, each gets its own."""

    def __init__(self, calls: MetricCalls, data: np.ndarray) -> None:
        self._calls = calls
        self._data = data.copy()
        self._data.flags.writeable = False
        self._shares_rows = calls.form == "array" and not (calls.columns and calls.columns.has_text)
        self._compute_delta = calls.compute_delta
        metric: Any = getattr(calls.compute_delta, "__self__", None)
        if (
            hasattr(metric, "compute_metric")
            and not isinstance(metric, type)
            and not _keeps_state(metric.__class__)
        ):
            remembered = _remembering(calls.compute_metric, self._data)
            function = calls.compute_delta.__func__  # type: ignore[attr-defined]
            self._compute_delta = types.MethodType(
                function, with_attributes(metric, compute_metric=remembered)
            )

    def __call__(self, split: np.ndarray) -> float:
        """NumPy's floating-point errors are for the caller to silence."""
        if self._shares_rows:
            try:
                delta = self._compute_delta(split.copy(), self._data)
                if isinstance(delta, float | int):
                    return float(delta)
            except Exception:  # unless the read-only rows were the cause, the call below raises it again
                pass
            self._shares_rows = False
        return self._calls.number("compute_delta", split, self._data)


def _remembering(compute_metric: Callable[..., Any], node: np.ndarray) -> Callable[..., Any]:
    """Most deltas ask for the whole node's value at every cut. It is reused once it has come twice."""
    last, is_steady = None, False

    def remembered(*args: Any, **options: Any) -> Any:
        nonlocal last, is_steady
        given = args or tuple(options.values())
        if len(args) + len(options) != 1 or given[0] is not node:
            return compute_metric(*args, **options)
        if not is_steady:
            value = compute_metric(*args, **options)
            last, is_steady = value, isinstance(value, float) and value == last
        return last

    return remembered


@lru_cache(maxsize=64)
def _keeps_state(kind: type) -> bool:
    """Whether a method that may run during the search assigns to an attribute or a global."""
    classes = [base for base in kind.__mro__ if base not in (MetricBase, MetricCalls)]
    members = [member for base in classes for name, member in vars(base).items() if name not in _SET_UP]
    codes = [getattr(getattr(member, "__func__", member), "__code__", None) for member in members]
    return any(code is not None and not _STORES.isdisjoint(code.co_code[::2]) for code in codes)
