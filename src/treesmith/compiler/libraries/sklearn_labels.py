"""Stand-ins for the functions of `sklearn.metrics` that compare two vectors of labels."""

from typing import Any

import numpy as np

from treesmith.compiler.libraries.primitives import possible_labels, raise_if
from treesmith.compiler.libraries.registry import stand_in, supports

Weights = np.ndarray | None


def vectors(*arrays: np.ndarray) -> list[np.ndarray]:
    """scikit-learn takes a table of one column as that column, and refuses a group of no rows."""
    columns = [np.asarray(array) for array in arrays]
    supports(all(x.ndim == 1 or x.shape[1:] == (1,) for x in columns), "a target of several columns")
    raise_if(len(columns[0]) == 0, ValueError("Found an empty input array."))
    return [column.ravel() for column in columns]


def total(values: np.ndarray, weights: Weights) -> np.ndarray:
    return np.sum(values if weights is None else values * weights)


def _counts(y: np.ndarray, labels: np.ndarray, weights: Weights = None, among: Any = True) -> np.ndarray:
    return np.array([total((y == label) & among, weights) for label in labels])


def _is_present(y_true: np.ndarray, y_pred: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _counts(y_true, labels) + _counts(y_pred, labels) > 0


def _table(y_true: np.ndarray, y_pred: np.ndarray, labels: np.ndarray, weights: Weights) -> np.ndarray:
    return np.array([_counts(y_pred, labels, weights, y_true == label) for label in labels])


def _ratio(top: np.ndarray, bottom: np.ndarray, zero_division: float | str) -> np.ndarray:
    return np.where(bottom != 0, top / bottom, 0.0 if zero_division == "warn" else zero_division)


@stand_in("sklearn.metrics.accuracy_score")
def accuracy(
    y_true: np.ndarray, y_pred: np.ndarray, *, normalize: bool = True, sample_weight: Weights = None
) -> float:
    is_right = np.equal(*vectors(y_true, y_pred))
    return float(np.average(is_right, weights=sample_weight) if normalize else total(is_right, sample_weight))


@stand_in("sklearn.metrics.zero_one_loss", "sklearn.metrics.hamming_loss")
def error_rate(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    return 1 - accuracy(y_true, y_pred, sample_weight=sample_weight)


@stand_in("sklearn.metrics.confusion_matrix")
def confusion_matrix(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    *,
    labels: Any = None,
    sample_weight: Weights = None,
    normalize: str | None = None,
) -> np.ndarray:
    y_true, y_pred = vectors(y_true, y_pred)
    classes = possible_labels(y_true, y_pred) if labels is None else labels
    table = _table(y_true, y_pred, classes, sample_weight)
    if labels is not None:
        raise_if(~_counts(y_true, labels).any(), ValueError("At least one label specified must be in y_true"))
    if normalize is not None:
        table = _ratio(table, table.sum({"true": 1, "pred": 0, "all": None}[normalize], keepdims=True), 0.0)
    if labels is not None:
        return table
    is_present = _is_present(y_true, y_pred, classes)
    if len(classes) > 2:
        return table[is_present][:, is_present]
    # A table of a fixed shape can be unpacked, as in `tn, fp, fn, tp = table.ravel()`.
    return table if is_present.all() else table.sum(keepdims=True)


class _ByLabel:
    """The counts from which precision, recall and their kin follow, and the ways to average over labels."""

    def __init__(
        self,
        y_true: np.ndarray,
        y_pred: np.ndarray,
        *,
        labels: Any = None,
        pos_label: int = 1,
        average: str | None = "binary",
        sample_weight: Weights = None,
        zero_division: float | str = "warn",
    ) -> None:
        supports(average != "samples", "average='samples'")
        y_true, y_pred = vectors(y_true, y_pred)
        classes = possible_labels(y_true, y_pred)
        if average == "binary":
            supports(len({*classes.tolist(), pos_label}) <= 2, "average='binary' with other labels")
            labels = [pos_label]
        self.average = average
        self.zero_division = zero_division
        self.is_present = _is_present(y_true, y_pred, classes) if labels is None else slice(None)
        classes = classes if labels is None else labels
        self.hits = _counts(y_true, classes, sample_weight, y_true == y_pred)
        self.actual = _counts(y_true, classes, sample_weight)
        self.predicted = _counts(y_pred, classes, sample_weight)

    def score(self, top: np.ndarray, bottom: np.ndarray) -> Any:
        if self.average in ("binary", "micro"):
            return float(_ratio(top.sum(), bottom.sum(), self.zero_division))
        scores = _ratio(top, bottom, self.zero_division)[self.is_present]
        if self.average is None:
            return scores
        if self.average == "macro":
            return float(np.nanmean(scores))
        weights = np.where(np.isnan(scores), 0, self.actual[self.is_present])
        return float(np.where(weights.any(), np.nansum(scores * weights) / weights.sum(), np.nanmean(scores)))

    def precision(self) -> Any:
        return self.score(self.hits, self.predicted)

    def recall(self) -> Any:
        return self.score(self.hits, self.actual)

    def f_score(self, beta: float) -> Any:
        return self.score((1 + beta**2) * self.hits, beta**2 * self.actual + self.predicted)


@stand_in("sklearn.metrics.precision_score")
def precision(y_true: np.ndarray, y_pred: np.ndarray, **options: Any) -> Any:
    return _ByLabel(y_true, y_pred, **options).precision()


@stand_in("sklearn.metrics.recall_score")
def recall(y_true: np.ndarray, y_pred: np.ndarray, **options: Any) -> Any:
    return _ByLabel(y_true, y_pred, **options).recall()


@stand_in("sklearn.metrics.f1_score", "sklearn.metrics.fbeta_score")
def f_score(y_true: np.ndarray, y_pred: np.ndarray, *, beta: float = 1.0, **options: Any) -> Any:
    return _ByLabel(y_true, y_pred, **options).f_score(beta)


@stand_in("sklearn.metrics.jaccard_score")
def jaccard(y_true: np.ndarray, y_pred: np.ndarray, **options: Any) -> Any:
    counts = _ByLabel(y_true, y_pred, **options)
    return counts.score(counts.hits, counts.actual + counts.predicted - counts.hits)


@stand_in("sklearn.metrics.precision_recall_fscore_support")
def all_scores(
    y_true: np.ndarray, y_pred: np.ndarray, *, beta: float = 1.0, average: str | None = None, **options: Any
) -> tuple:
    counts = _ByLabel(y_true, y_pred, average=average, **options)
    support = counts.actual[counts.is_present] if average is None else None
    return counts.precision(), counts.recall(), counts.f_score(beta), support


@stand_in("sklearn.metrics.balanced_accuracy_score")
def balanced_accuracy(
    y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None, adjusted: bool = False
) -> float:
    counts = _ByLabel(y_true, y_pred, average=None, sample_weight=sample_weight)
    chance = 1 / np.count_nonzero(counts.actual)
    score = _ratio(counts.hits, counts.actual, 0.0).sum() / np.count_nonzero(counts.actual)
    return float((score - chance) / (1 - chance) if adjusted else score)


@stand_in("sklearn.metrics.matthews_corrcoef")
def matthews_correlation(y_true: np.ndarray, y_pred: np.ndarray, *, sample_weight: Weights = None) -> float:
    counts = _ByLabel(y_true, y_pred, average=None, sample_weight=sample_weight)
    actual, predicted, n = counts.actual, counts.predicted, counts.actual.sum()
    spreads = (n * n - actual @ actual) * 1.0 * (n * n - predicted @ predicted)
    return float(_ratio(counts.hits.sum() * n - actual @ predicted, np.sqrt(spreads), 0.0))


@stand_in("sklearn.metrics.cohen_kappa_score")
def cohen_kappa(
    y1: np.ndarray,
    y2: np.ndarray,
    *,
    labels: Any = None,
    weights: str | None = None,
    sample_weight: Weights = None,
) -> float:
    y1, y2 = vectors(y1, y2)
    classes = possible_labels(y1, y2) if labels is None else labels
    table = _table(y1, y2, classes, sample_weight) * 1.0
    places = np.arange(len(classes))
    if labels is None and weights is not None:  # a label that the group lacks takes no place
        places = np.cumsum(_is_present(y1, y2, classes))
    distances = np.abs(places[:, None] - places)
    costs = {None: distances > 0, "linear": distances, "quadratic": distances**2}[weights]
    by_chance = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(1 - np.sum(costs * table) / np.sum(costs * by_chance))


def _contingency(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = vectors(first, second)
    columns = possible_labels(second)
    return np.array([_counts(second, columns, None, first == x) for x in possible_labels(first)]) * 1.0


def _information(table: np.ndarray) -> np.ndarray:
    n, by_chance = table.sum(), np.outer(table.sum(axis=1), table.sum(axis=0))
    return np.maximum(np.where(table > 0, table * np.log(table * n / by_chance), 0).sum() / n, 0)


@stand_in("sklearn.metrics.mutual_info_score")
def mutual_information(labels_true: np.ndarray, labels_pred: np.ndarray, *, contingency: Any = None) -> float:
    return float(_information(_contingency(labels_true, labels_pred) if contingency is None else contingency))


@stand_in("sklearn.metrics.normalized_mutual_info_score")
def normalized_mutual_information(
    labels_true: np.ndarray, labels_pred: np.ndarray, *, average_method: str = "arithmetic"
) -> float:
    table = _contingency(labels_true, labels_pred)
    a, b = [_information(np.diag(table.sum(axis=axis))) for axis in (0, 1)]
    means = {"arithmetic": (a + b) / 2, "geometric": np.sqrt(a * b), "min": min(a, b), "max": max(a, b)}
    return float(
        np.where(np.count_nonzero(table) == 1, 1, _ratio(_information(table), means[average_method], 0))
    )


@stand_in("sklearn.metrics.adjusted_rand_score")
def adjusted_rand_index(labels_true: np.ndarray, labels_pred: np.ndarray) -> float:
    table = _contingency(labels_true, labels_pred)
    margins = (table, table.sum(axis=0), table.sum(axis=1), table.sum())
    both, first, second, pairs = [np.sum(counts * (counts - 1)) for counts in margins]
    return float(_ratio(both * pairs - first * second, (first + second) / 2 * pairs - first * second, 1.0))
