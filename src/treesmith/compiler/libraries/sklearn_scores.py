"""Stand-ins for the functions of `sklearn.metrics` that judge probabilities, scores and amounts."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.libraries.primitives import possible_labels, raise_if
from treesmith.compiler.libraries.registry import stand_in, supports
from treesmith.compiler.libraries.sklearn_labels import Weights, total, vectors


def _mean(values: np.ndarray, weights: Weights) -> float:
    return float(np.average(values, weights=weights))


def _errors(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    y_true, y_pred = vectors(y_true, y_pred)
    return y_true.astype(float) - y_pred


def _check_probabilities(probabilities: np.ndarray) -> None:
    raise_if(
        np.any((probabilities < 0) | (probabilities > 1) | np.isnan(probabilities)),
        ValueError("y_prob contains values outside 0 to 1."),
    )


@stand_in("sklearn.metrics.log_loss")
def log_loss(
    y_true: np.ndarray,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Weights = None,
    labels: Any = None,
    y_pred: Any = None,
) -> float:
    (y_true,), chances = vectors(y_true), np.asarray(y_pred if y_proba is None else y_proba, dtype=float)
    classes = possible_labels(y_true) if labels is None else np.sort(labels)
    is_binary = chances.ndim == 1 or chances.shape[1] == 1
    columns = [1 - chances.ravel(), chances.ravel()] if is_binary else list(chances.T)
    supports(len(columns) == len(classes), "a number of probabilities other than that of the labels")
    _check_probabilities(chances)
    is_class = [y_true == label for label in classes]
    if labels is None:
        raise_if(
            ~np.all([flags.any() for flags in is_class]),
            ValueError("y_true lacks a label. Please provide them through the labels argument."),
        )
    logs = [np.log(np.clip(column, EPSILON, 1 - EPSILON)) for column in columns]
    losses = -np.sum([flags * log for flags, log in zip(is_class, logs, strict=True)], axis=0)
    return _mean(losses, sample_weight) if normalize else float(total(losses, sample_weight))


@stand_in("sklearn.metrics.brier_score_loss")
def brier_score(
    y_true: np.ndarray, y_proba: np.ndarray, *, sample_weight: Weights = None, pos_label: int | None = None
) -> float:
    y_true, y_proba = vectors(y_true, y_proba)
    labels = set(possible_labels(y_true).tolist())
    supports(len(labels) <= 2 and (pos_label is not None or labels <= {0, 1}), "a label other than 0 and 1")
    _check_probabilities(y_proba)
    return squared_error(
        y_true == (1 if pos_label is None else pos_label), y_proba, sample_weight=sample_weight
    )


@stand_in("sklearn.metrics.mean_squared_error")
def squared_error(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return _mean(_errors(y_true, y_pred) ** 2, sample_weight)


@stand_in("sklearn.metrics.root_mean_squared_error")
def root_squared_error(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return float(np.sqrt(squared_error(y_true, y_pred, sample_weight=sample_weight)))


@stand_in("sklearn.metrics.mean_squared_log_error")
def squared_log_error(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return squared_error(np.log1p(y_true), np.log1p(y_pred), sample_weight=sample_weight)


@stand_in("sklearn.metrics.root_mean_squared_log_error")
def root_squared_log_error(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return root_squared_error(np.log1p(y_true), np.log1p(y_pred), sample_weight=sample_weight)


@stand_in("sklearn.metrics.mean_absolute_error")
def absolute_error(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return _mean(np.abs(_errors(y_true, y_pred)), sample_weight)


@stand_in("sklearn.metrics.mean_absolute_percentage_error")
def percentage_error(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return _mean(
        np.abs(_errors(y_true, y_pred)) / np.maximum(np.abs(np.ravel(y_true)), EPSILON), sample_weight
    )


@stand_in("sklearn.metrics.median_absolute_error")
def median_error(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    return float(np.median(np.abs(_errors(y_true, y_pred))))


@stand_in("sklearn.metrics.max_error")
def largest_error(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    return float(np.max(np.abs(_errors(y_true, y_pred))))


@stand_in("sklearn.metrics.mean_pinball_loss")
def pinball_loss(
    y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None, alpha: float = 0.5
) -> float:
    errors = _errors(y_true, y_pred)
    return _mean(np.where(errors >= 0, alpha * errors, (alpha - 1) * errors), sample_weight)


def _spread(values: np.ndarray, weights: Weights) -> float:
    return _mean((values - np.average(values, weights=weights)) ** 2, weights)


def _share_explained(unexplained: float, spread: float) -> np.ndarray:
    return np.where(unexplained == 0, 1, np.where(spread == 0, 0, 1 - np.divide(unexplained, spread)))


@stand_in("sklearn.metrics.r2_score")
def r_squared(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    unexplained = squared_error(y_true, y_pred, sample_weight=sample_weight)
    share = _share_explained(unexplained, _spread(np.ravel(y_true), sample_weight))
    return float(np.where(len(y_true) < 2, np.nan, share))


@stand_in("sklearn.metrics.explained_variance_score")
def explained_variance(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    unexplained = _spread(_errors(y_true, y_pred), sample_weight)
    return float(_share_explained(unexplained, _spread(np.ravel(y_true), sample_weight)))


@stand_in("sklearn.metrics.mean_tweedie_deviance")
def tweedie_deviance(
    y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None, power: float = 0
) -> float:
    supports(power == 0 or power >= 1, "a negative power")
    if power == 0:
        return squared_error(y_true, y_pred, sample_weight=sample_weight)
    y, mean = [values.astype(float) for values in vectors(y_true, y_pred)]
    raise_if(
        np.any(y < 0 if power < 2 else y <= 0) | np.any(mean <= 0),
        ValueError(f"The Tweedie deviance of power {power} needs positive values."),
    )
    if power == 1:
        halves = xlogy(y, y / mean) - y + mean
    elif power == 2:
        halves = np.log(mean / y) + y / mean - 1
    else:
        a, b = 1 - power, 2 - power
        halves = y**b / (a * b) - y * mean**a / a + mean**b / b
    return 2 * _mean(halves, sample_weight)


@stand_in("sklearn.metrics.mean_poisson_deviance")
def poisson_deviance(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


@stand_in("sklearn.metrics.mean_gamma_deviance")
def gamma_deviance(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)
