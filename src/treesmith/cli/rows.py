"""Rows with known answers, as the arguments of `fit` and `evaluate`."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from treesmith.cli.inputs import complete
from treesmith.cli.reading.cells import Cells


class Rows(NamedTuple):
    X: pa.Table
    y: np.ndarray
    metric_data: dict[str, np.ndarray] | None
    sample_weight: np.ndarray | None
    groups: np.ndarray | None = None  # each row's rank in time, or its group

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "groups"}

    def take(self, chosen: np.ndarray) -> "Rows":
        data = self.metric_data and {name: values[chosen] for name, values in self.metric_data.items()}
        weights, groups = (None if it is None else it[chosen] for it in (self.sample_weight, self.groups))
        return Rows(self.X.take(chosen), self.y[chosen], data, weights, groups)


def metric_data(
    columns: dict[str, tuple[Any, Cells]], target: str, classes: np.ndarray | None, y: np.ndarray
) -> dict[str, np.ndarray] | None:
    """The metric's columns by name. A target that is text is given as class indices."""
    data = {name: complete(values, cells, "one for the metric") for name, (values, cells) in columns.items()}
    if classes is not None and target in data and y.dtype.kind in "OU":
        order = np.argsort(classes)
        data[target] = order[np.searchsorted(classes, y, sorter=order)]
    return data or None
