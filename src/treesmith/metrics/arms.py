"""Read which arm of an experiment each row was in."""

from typing import Any

import narwhals as nw
import numpy as np

from treesmith.data.scalars import plain_category
from treesmith.data.values import read_column, read_vector, with_levels
from treesmith.metrics.columns import only_or_named

MAX_ARMS = 50


def read_arms(metric: object, metric_data: Any, treatment: str | None) -> tuple[list[Any], np.ndarray]:
    """The distinct labels of the column `treatment`, or of the only one; and each row's index among them."""
    column = only_or_named(metric, metric_data, treatment, "treatment")
    series = nw.from_native(column, pass_through=True, allow_series=True)
    is_series = isinstance(series, nw.Series)
    values = with_levels(
        read_column(series, "treatment") if is_series else read_vector(np.asarray(column), "treatment")
    )
    if (missing := values.array < 0).any():
        raise ValueError(f"The treatment is missing in row {missing.argmax()} ({missing.sum()} rows in all).")
    is_used = np.bincount(values.array) > 0  # a categorical type may list other levels
    labels = [plain_category((values.levels or [])[code]) for code in np.flatnonzero(is_used).tolist()]
    if len(labels) > MAX_ARMS:
        raise ValueError(
            f"The treatment has {len(labels)} values, but {type(metric).__name__} compares at most "
            f"{MAX_ARMS} arms."
        )
    return labels, (is_used.cumsum() - 1)[values.array]
