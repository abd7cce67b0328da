"""Predictions and scores for a Dask DataFrame, partition by partition."""

import copy
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from sklearn.base import is_classifier

from treesmith.data import targets
from treesmith.distributed.partitions import (
    Partition,
    delayed_partitions,
    map_together,
    naming_partition,
)
from treesmith.distributed.payload import Parcel
from treesmith.fitting.problem import metric_instance
from treesmith.metrics.flags import FlagMetric
from treesmith.metrics.payoff import PayoffMetric


def predict_lazily(estimator: Any, method: str, X: Any, metric_data: Any = None) -> Any:
    """A Dask Series or DataFrame with the index and the partitions of X."""
    metric = metric_instance(estimator.metric, None)
    if metric_data is not None and isinstance(metric, FlagMetric):
        raise ValueError(
            f"{type(metric).__name__} cannot use metric_data one partition at a time; call predict(X)."
        )
    model = _frozen(estimator)
    meta = _predict(Partition(make_meta(X)), model, method)  # which also finds a missing column at once
    sent = dask.delayed(model, traverse=False)
    return map_together(_predict, Partition(X, metric_data=metric_data), sent, method, meta=meta)


def score_partitions(estimator: Any, X: Any, y: Any, metric_data: Any, sample_weight: Any) -> float:
    """Accuracy, R² and payoffs are made of sums over rows. A ranking or a ratio of one's own may not be."""
    metric = metric_instance(estimator.metric, None)
    if getattr(type(metric), "compute_score", PayoffMetric.compute_score) is not PayoffMetric.compute_score:
        raise ValueError(
            f"{type(metric).__name__}'s score needs all the rows at once, so it cannot be taken from a Dask "
            "DataFrame. Score table.sample(frac=...).compute()."
        )
    sent = dask.delayed(_frozen(estimator), traverse=False)
    partitions = delayed_partitions(Partition(X, y, metric_data, sample_weight))
    sums = dask.compute(*(dask.delayed(_sums)(it, number, sent) for number, it in enumerate(partitions)))
    weights, scores, means, variances = np.array(sums).T
    if not weights.any():
        raise ValueError("X has no rows of positive weight.")
    score = float(np.average(scores, weights=weights))
    if is_classifier(estimator):
        return score
    variance = np.average(variances + (means - np.average(means, weights=weights)) ** 2, weights=weights)
    return float(1 - score / variance if variance else score == 0)


def _frozen(estimator: Any) -> Parcel:
    """The model as it is now, whatever is fitted later. Dask has the threads."""
    estimator._fitted_model()
    frozen = copy.copy(estimator)
    frozen.__dict__ = {name: it for name, it in vars(estimator).items() if not name.startswith("oob_")}
    frozen.n_jobs = 1
    return Parcel(frozen)


def _predict(partition: Partition, model: Parcel, method: str) -> pd.Series | pd.DataFrame:
    estimator, X = model.contents, partition.X
    known = () if partition.metric_data is None else (partition.metric_data,)
    values, schema = getattr(estimator, method)(X, *known), estimator.model_.schema
    if method == "apply":
        return (
            pd.Series(values, X.index, name="apply_index")
            if values.ndim == 1
            else pd.DataFrame(values, X.index)
        )
    if values.ndim == 2:
        names = estimator.model_.score_names if schema.classes is None else schema.classes.tolist()
        return pd.DataFrame(values, X.index, list(names) or None)
    dtype = None if schema.classes is None else pd.Series(schema.classes).dtype  # even with no rows to go by
    return pd.Series(values, X.index, dtype, schema.target)


def _sums(partition: Partition, number: int, model: Parcel) -> tuple[float, float, float, float]:
    """The weight and the mean score; for a regressor, the mean squared error and y's mean and variance."""
    estimator, (X, y, metric_data, sample_weight) = model.contents, partition
    with naming_partition(number):
        weights = targets.read_weights(1.0 if sample_weight is None else sample_weight, len(X))
        if weights is None or not weights.any():
            return 0.0, 0.0, 0.0, 0.0
        if is_classifier(estimator):
            return (
                weights.sum(),
                estimator.score(X, y, metric_data=metric_data, sample_weight=weights),
                0.0,
                0.0,
            )
        y = targets.read_numbers(y, "y", len(X))
        mean = np.average(y, weights=weights)
        error, variance = np.average([(y - estimator.predict(X)) ** 2, (y - mean) ** 2], 1, weights)
        return weights.sum(), error, mean, variance
