"""Stand-ins for the functions of `sklearn.metrics` that judge how scores rank two classes."""

import numpy as np

from treesmith.compiler.libraries.primitives import possible_labels
from treesmith.compiler.libraries.registry import stand_in, supports
from treesmith.compiler.libraries.sklearn_labels import Weights, total, vectors


def _is_positive(y_true: np.ndarray, label: float | None = None) -> np.ndarray:
    labels = possible_labels(y_true)
    supports(len(labels) <= 2, "ranking more than two classes")
    return y_true == (labels[-1] if label is None else label)


def _total_where(pairs: np.ndarray, weights: Weights, among: np.ndarray) -> np.ndarray:
    """For each line of a table of pairs, the weight of the rows for which it holds."""
    return np.sum(pairs if weights is None else pairs * weights[among], axis=1)


@stand_in("sklearn.metrics.roc_auc_score")
def area_under_roc(y_true: np.ndarray, y_score: np.ndarray, *, sample_weight: Weights = None) -> float:
    y_true, y_score = vectors(y_true, y_score)
    is_positive = _is_positive(y_true)
    positive, negative = y_score[is_positive][:, None], y_score[~is_positive]
    wins = [
        _total_where(pairs, sample_weight, ~is_positive)
        for pairs in (negative < positive, negative <= positive)
    ]
    n_pairs = total(is_positive, sample_weight) * total(~is_positive, sample_weight)
    return float(
        total(wins[0] + wins[1], None if sample_weight is None else sample_weight[is_positive]) / 2 / n_pairs
    )


@stand_in("sklearn.metrics.average_precision_score")
def average_precision(
    y_true: np.ndarray, y_score: np.ndarray, *, pos_label: int = 1, sample_weight: Weights = None
) -> float:
    y_true, y_score = vectors(y_true, y_score)
    is_positive = _is_positive(y_true, pos_label)
    thresholds = y_score[is_positive][:, None]
    hits, false_alarms = [
        _total_where(y_score[among] >= thresholds, sample_weight, among)
        for among in (is_positive, ~is_positive)
    ]
    precisions = total(
        hits / (hits + false_alarms), None if sample_weight is None else sample_weight[is_positive]
    )
    return float(np.where(is_positive.any(), precisions / total(is_positive, sample_weight), 0))


@stand_in("sklearn.metrics.roc_curve")
def roc_curve(
    y_true: np.ndarray, y_score: np.ndarray, *, pos_label: int = 1, drop_intermediate: bool = True
) -> tuple:
    y_true, y_score = vectors(y_true, y_score)
    is_positive = _is_positive(y_true, pos_label)
    keys = -y_score.astype(float)
    ordered = np.sort(keys)
    cuts = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    classes = [np.sort(keys[among]) for among in (~is_positive, is_positive)]
    counts = [np.searchsorted(group, cuts, side="right") for group in classes]
    if drop_intermediate:  # a point is left out where the steps before and after it are the same
        steps = [count - np.searchsorted(group, cuts) for count, group in zip(counts, classes, strict=True)]
        turns = (steps[0] != np.roll(steps[0], -1)) | (steps[1] != np.roll(steps[1], -1))
        is_kept = turns | (cuts == keys.min()) | (cuts == keys.max())
        cuts, counts = cuts[is_kept], [count[is_kept] for count in counts]
    rates = [
        np.concatenate([[0.0], count]) / len(group) for count, group in zip(counts, classes, strict=True)
    ]
    return *rates, np.concatenate([[np.inf], -cuts])


@stand_in("sklearn.metrics.auc")
def area_under_curve(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.trapezoid(y, x) * np.sign(x[-1] - x[0]))
