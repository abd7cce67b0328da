"""Rows with known targets, from a file's columns to the arguments that the library takes."""

from typing import Any, NamedTuple

import numpy as np

from treesmith.cli.reading.cells import TypedCells
from treesmith.data.column_table import ColumnTable


class LabelledRows(NamedTuple):
    """Rows with known targets, as the arguments of `fit` and `evaluate`."""

    X: ColumnTable
    y: np.ndarray | None
    metric_data: dict[str, np.ndarray] | None
    sample_weight: np.ndarray | None
    groups: np.ndarray | None = None  # each row's rank in time, or its group

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "groups"}

    def take(self, chosen: np.ndarray) -> "LabelledRows":
        data = self.metric_data and {name: values[chosen] for name, values in self.metric_data.items()}
        weights = None if self.sample_weight is None else self.sample_weight[chosen]
        groups = None if self.groups is None else self.groups[chosen]
        y = None if self.y is None else self.y[chosen]
        return LabelledRows(self.X.take(chosen), y, data, weights, groups)


def metric_data(
    columns: dict[str, TypedCells],
    target: str,
    classes: np.ndarray | None,
    y: np.ndarray | None,
    allows_gaps: bool,
) -> dict[str, np.ndarray] | None:
    """The metric's typed columns as arrays. A target that is text is given as class indices.

    The built-in metrics refuse missing values, so only the user's own is given any.
    """
    data = {
        name: cells.as_array() if allows_gaps else cells.complete("one for the metric")
        for name, cells in columns.items()
    }
    if classes is not None and y is not None and target in data and y.dtype.kind in "OU":
        order = np.argsort(classes)
        data[target] = order[np.searchsorted(classes, y, sorter=order)]
    return data or None
