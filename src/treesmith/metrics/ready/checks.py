"""Refuse data that a ready metric has no meaning for."""

import numpy as np

from treesmith.metrics.base import MetricBase


def require_regressor(metric: MetricBase, predicts: str) -> None:
    if metric.classes_ is not None:
        raise ValueError(f"{type(metric).__name__} predicts {predicts}, so it needs a regressor.")


def require_classifier(metric: MetricBase) -> None:
    if metric.classes_ is None:
        raise ValueError(f"{type(metric).__name__} compares classes, so it needs a classifier.")


def require_two_classes(metric: MetricBase) -> None:
    require_classifier(metric)
    if (n_classes := np.size(metric.classes_)) > 2:  # type: ignore[arg-type]
        raise ValueError(
            f"{type(metric).__name__} compares two classes, but y has {n_classes}. Merge them into two, or "
            "use ChiSquare."
        )


def require_rows(metric: MetricBase, is_valid: np.ndarray, values: np.ndarray, wanted: str) -> None:
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(f"{type(metric).__name__} needs {wanted}, but row {row} has {values[row]:g}.")


def column_setting(metric: MetricBase, setting: str, name: object) -> str | None:
    if not isinstance(name, str | None):
        raise ValueError(
            f"{type(metric).__name__}'s {setting} must be the name of a column of metric_data, and not its "
            f"values; got {name!r:.60}."
        )
    return name
