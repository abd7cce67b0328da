"""Decide whether a model is scored by its own metric, and read the rows for that."""

from treesmith.data.targets import target_names
from treesmith.fitting.arguments import Arguments, read_scored_rows
from treesmith.fitting.config import FitConfig
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import is_scored
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.tree.model import Model


def rows_for_metric(
    model: Model, given: Arguments, metric: ResolvedMetric, config: FitConfig
) -> Problem | None:
    """The rows with the metric prepared on them; None if accuracy or R² judges the model."""
    known = is_scored(model, metric)
    has_data = given.metric_data is not None or config.metric_columns is not None
    if known is False or (known is None and not has_data and not metric.has_prediction):
        return None
    if known is None and not has_data and metric.needs_metric_data:
        raise ValueError(
            f"The model does not record whether {metric.name} reads more than y. Pass its metric_data, or "
            "metric_data=y if y is all that it reads."
        )
    rows = read_scored_rows(model.with_targets(target_names(given.y)), given, metric, config)
    return None if known is None and rows.objective.is_plain else rows
