"""Calls `compute_delta` on many splits of one node, at as little cost beyond the calls as it can."""

from typing import Any

import numpy as np

from treesmith.metrics.calls import MetricCalls, as_number
from treesmith.metrics.resolved import with_attributes


class NodeDeltas:
    """The metric gets one read-only copy of the rows. If it must write to them, each call gets its own.

    Most deltas ask for `compute_metric` of the whole node at every cut, so that is computed only once.
    """

    def __init__(self, calls: MetricCalls, data: np.ndarray) -> None:
        self._calls = calls
        self._data = shared = data.copy()
        shared.flags.writeable = False
        compute_metric, values = calls.compute_metric, []

        def remembered(*args: Any, **options: Any) -> Any:
            given = [*args, *options.values()]
            if len(given) != 1 or given[0] is not shared:
                return compute_metric(*args, **options)
            # A value is reused only once it has come twice, which a random one does not.
            if len(values) < 2 or not (isinstance(values[1], float) and values[0] == values[1]):
                values[:] = [*values[-1:], compute_metric(*args, **options)]
            return values[-1]

        self._compute_delta: Any = calls.compute_delta
        owner = getattr(self._compute_delta, "__self__", None)
        if owner is not None and not isinstance(owner, type):
            has_value = getattr(owner, "compute_metric", None) == compute_metric
            if has_value and not calls.has_state:
                self._compute_delta = with_attributes(owner, compute_metric=remembered).compute_delta

    def __call__(self, split: np.ndarray) -> float:
        """The metric may change `split`. NumPy's floating-point errors are for the caller to silence."""
        if self._compute_delta is not None:
            try:
                return as_number(self._compute_delta(split.copy(), self._data), self._calls.name, "compute_delta")
            except Exception:  # if the cause was not the read-only rows, the next call raises it again
                self._compute_delta = None
        return self._calls.number("compute_delta", split, self._data)
