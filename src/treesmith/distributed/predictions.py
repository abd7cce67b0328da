"""Predictions and scores for a Dask DataFrame, partition by partition."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from treesmith.data import targets
from treesmith.data.schema import Name, Schema
from treesmith.distributed.partitions import delayed_partitions, map_together, naming_partition
from treesmith.distributed.payload import Payload
from treesmith.fitting.arguments import Arguments
from treesmith.fitting.record import budget_of
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.tree.model import Model

Predict = Callable[..., np.ndarray]  # takes X, and perhaps metric_data


def predict_lazily(predict: Predict, model: Model, given: Arguments, metric: ResolvedMetric) -> Any:
    """A Dask Series or DataFrame with the index and the partitions of X."""
    if given.metric_data is not None and metric.calibration:
        raise ValueError(f"{metric.name} cannot use metric_data one partition at a time; call predict(X).")
    if given.metric_data is not None and budget_of(model):
        raise ValueError("A budget cannot be spent on metric_data one partition at a time; call predict(X).")
    payload = Payload((predict, model))
    meta = _predict(Arguments(make_meta(given.X)), payload)  # which also finds a missing column at once
    return map_together(_predict, given, dask.delayed(payload, traverse=False), meta=meta)


def score_partitions(
    judge: Callable[..., Any], is_mean: bool, given: Arguments, metric: ResolvedMetric, schema: Schema
) -> float:
    """`judge` gives one partition's score, if that `is_mean` over its rows; otherwise predictions, for R².

    Accuracy, R² and payoffs are made of sums over rows. A ranking or a ratio of one's own may not be.
    """
    if metric.score_needs_all_rows:
        raise ValueError(
            f"{metric.name}'s score needs all the rows at once, so it cannot be taken from a Dask "
            "DataFrame. Score table.sample(frac=...).compute()."
        )
    sent = dask.delayed(Payload(judge), traverse=False)
    partitions = enumerate(delayed_partitions(given))
    add_up = dask.delayed(partial(_sums, is_mean=is_mean, names=schema.targets))
    sums = list(filter(None, dask.compute(*(add_up(part, number, sent) for number, part in partitions))))
    if not sums:
        raise ValueError("X has no rows of positive weight.")
    weights, scores, means, variances = map(np.array, zip(*sums, strict=True))
    average = partial(np.average, axis=0, weights=weights)
    if is_mean:
        return float(average(scores))
    errors, variances = average(scores), average(variances + (means - average(means)) ** 2)
    with np.errstate(all="ignore"):
        return float(np.where(variances > 0, 1 - errors / variances, errors == 0).mean())


def _predict(partition: Arguments, payload: Payload[tuple[Predict, Model]]) -> pd.Series | pd.DataFrame:
    predict, model = payload.contents
    X, schema = partition.X, model.schema
    values = predict(X) if partition.metric_data is None else predict(X, partition.metric_data)
    if predict.__name__ == "apply":
        return (
            pd.DataFrame(values, X.index)
            if model.is_forest
            else pd.Series(values, X.index, name="apply_index")
        )
    if values.ndim == 2:
        names = model.score_keys if schema.classes is None else schema.classes.tolist()
        return pd.DataFrame(values, X.index, names)
    dtype = None if schema.answers is None else pd.Series(schema.answers).dtype  # even with no rows to go by
    return pd.Series(values, X.index, dtype, schema.target)


def _sums(
    partition: Arguments, number: int, judge: Payload, is_mean: bool, names: tuple[Name | None, ...]
) -> tuple[Any, ...] | None:
    """The weight and the mean score; for a regressor, each target's mean squared error, mean and variance."""
    X, y, metric_data, sample_weight = partition
    with naming_partition(number):
        weights = targets.read_weights(1.0 if sample_weight is None else sample_weight, len(X))
        if weights is None or not weights.any():
            return None
        if is_mean:
            score = judge.contents(X, y, metric_data=metric_data, sample_weight=weights)
            return weights.sum(), score, 0.0, 0.0
        y = targets.read_targets(y, len(X), names)
        mean = np.average(y, 0, weights)
        error, variance = np.average([(y - judge.contents(X)) ** 2, (y - mean) ** 2], 1, weights)
        return weights.sum(), error, mean, variance
