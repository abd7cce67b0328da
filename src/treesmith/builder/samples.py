"""The training rows or the held-out rows, read once, and the figures of any tree on them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np

from treesmith.data.encode import encode
from treesmith.data.metric_columns import MetricColumns
from treesmith.data.schema import Schema
from treesmith.data.targets import read_outcomes, read_targets, read_weights
from treesmith.estimators.base import TreeEstimator
from treesmith.fitting.arguments import Arguments, with_metric_columns, with_models_answers
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.runtime.threads import thread_count
from treesmith.scoring.judged import JudgedRows, judge_rows
from treesmith.scoring.measures import node_measures
from treesmith.tree.model import Model
from treesmith.tree.wording import printable


class Summary(NamedTuple):
    """A column that the user wants totalled or averaged at every node. Missing values are skipped."""

    column: str
    how: Literal["sum", "mean"]

    @classmethod
    def listed(cls, totals: Sequence[str], means: Sequence[str]) -> list["Summary"]:
        return [*(cls(str(name), "sum") for name in totals), *(cls(str(name), "mean") for name in means)]


class Figure(NamedTuple):
    """One number for each node, by index."""

    name: str
    format: Literal["count", "share", "number"]
    values: np.ndarray


class Sample:
    """Rows with known outcomes. Those of weight 0 are left out."""

    def __init__(self, estimator: TreeEstimator, model: Model, given: Arguments) -> None:
        config, metric, schema = estimator._config(), estimator._metric(), model.schema
        self.given = given
        # `judge_rows` reads only the columns that the model uses, but a later edit may split on any.
        X = encode(given.X, schema)
        weights = read_weights(given.sample_weight, len(X))
        kept = slice(None) if weights is None or weights.all() else weights > 0
        judged = judge_rows(model, metric, config, thread_count(config.n_jobs), given)
        self._judged = replace(judged, rows=replace(judged.rows, X=X[kept]), with_errors=False)
        self._last = self._judged
        self.features_with_gaps = self._judged.rows.features_with_gaps()
        self.target = schema.target_labels[0]
        columns = _number_features(X, schema) | _number_targets(given.y, len(X), schema, metric)
        data = with_metric_columns(given, schema, MetricColumns.of(config.metric_columns)).metric_data
        self.columns = {name: values[kept] for name, values in (_named_numbers(data) | columns).items()}

    def judged(self, model: Model) -> JudgedRows:
        """If the metric does not know one of the tree's answers, it cannot judge it, and accuracy does."""
        if self._last.model is not model:
            try:
                self._last = replace(
                    self._judged, model=model, rows=with_models_answers(self._judged.rows, model)
                )
            except ValueError:
                self._last = replace(self._judged, model=model, is_scored=False)
        return self._last

    def is_unpriced(self, model: Model) -> bool:
        """Whether a leaf has an action that was added by hand, and whose worth the metric does not know."""
        return self._judged.is_scored and not self.judged(model).is_scored

    def figures(self, model: Model, positive: int | None, summaries: Sequence[Summary]) -> list[Figure]:
        judged = self.judged(model)
        by_node = judged.by_node
        figures = [Figure("rows", "count", by_node.n_rows), Figure("share of rows", "share", by_node.shares)]
        if positive is not None or not self.is_unpriced(model):
            figures += [
                Figure(measure.label, "share" if measure.is_rate else "number", measure.found.value)
                for measure in node_measures(judged, None, positive, False)
            ]
        for column, how in summaries:
            values = self.columns.get(column, np.full(len(judged.rows.X), np.nan))
            is_known = ~np.isnan(values)
            mean = by_node.average(np.where(is_known, values, 0.0))
            with np.errstate(invalid="ignore"):
                total = np.where(by_node.n_rows > 0, mean * by_node.shares * judged.rows.total_weight, 0.0)
                found = total if how == "sum" else mean / by_node.average(is_known)
            name = f"{'total' if how == 'sum' else 'mean'} {printable(column)}"
            figures.append(Figure(name, "number", found if column in self.columns else found * np.nan))
        return figures


def _number_features(X: np.ndarray, schema: Schema) -> dict[str, np.ndarray]:
    kinds = (column.kind for column in schema.columns)
    return {schema.label(j): X[:, j] for j, kind in enumerate(kinds) if kind in ("number", "boolean")}


def _number_targets(y: Any, n_rows: int, schema: Schema, metric: ResolvedMetric) -> dict[str, np.ndarray]:
    """Each target by name; none if y cannot be read as numbers."""
    labels = schema.target_labels
    with suppress(TypeError, ValueError):
        if y is not None and schema.classes is not None and metric.y_is_amount:
            return {labels[0]: read_outcomes(y, n_rows)}
        if schema.targets:
            return dict(zip(labels, read_targets(y, n_rows, schema.targets).T, strict=True))
        if y is not None and np.asarray(y).dtype.kind in "biuf":
            return {labels[0]: np.asarray(y, np.float64).reshape(n_rows)}
    return {}


def _named_numbers(data: Any) -> dict[str, np.ndarray]:
    """Those columns of the metric's data that have names and hold numbers."""
    if not isinstance(data, Mapping):
        table = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
        table = table.to_frame() if isinstance(table, nw.Series) and table.name else table
        data = table.to_dict() if isinstance(table, nw.DataFrame) else {}
    arrays = {str(name): np.asarray(values) for name, values in data.items()}
    return {
        name: values.astype(np.float64, copy=False)
        for name, values in arrays.items()
        if values.ndim == 1 and values.dtype.kind in "biuf"
    }
