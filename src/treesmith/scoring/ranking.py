"""How well a model's probabilities of one of two classes order the rows, and how true they are."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import auc, roc_curve

from treesmith.scoring.estimates import Z_95, Columns, Grouping, Interval
from treesmith.scoring.judged import JudgedRows

N_BANDS = 10
MAX_EXACT_BANDS = 20  # so many distinct probabilities, as a small tree has, get a band each


class Ranking(NamedTuple):
    """Rows of one probability cannot be told apart, so every curve is straight across them."""

    auc: float
    auc_interval: Interval | None
    ks: float
    roc: Columns
    lift: Columns
    calibration: Columns
    approval: Columns


def positive_class(judged: JudgedRows, label: object) -> int | None:
    """Of two classes, the one whose rate is shown: as named, or the second, or of text the rarer."""
    classes = judged.model.schema.classes
    if classes is None or len(classes) != 2 or not judged.has_labels:
        if label is not None:
            raise ValueError("positive names one of two classes, but y does not have two classes here.")
        return None
    if label is not None:
        named = [k for k, own in enumerate(classes.tolist()) if own == label or str(own) == str(label)]
        if not named:
            raise ValueError(f"positive is {label!r}, but the classes are {classes.tolist()}.")
        return named[0]
    if calibration := judged.rows.metric.calibration:
        return calibration.positive
    if (of_metric := judged.rows.metric.positive_label) in classes.tolist():
        return classes.tolist().index(of_metric)
    if not isinstance(classes[1], str):
        return 1
    # The training shares keep the choice the same for all new rows, unless they are unknown or balanced.
    root = judged.model.trees[0]
    is_telling = root.n_rows[0] > 0 and not np.isclose(root.observed_shares[0, 1], 0.5, atol=0)
    shares = root.observed_shares[0] if is_telling else np.bincount(judged.rows.y, judged.rows.weights, 2)
    return int(shares[1] <= shares[0])


def ranking_of(judged: JudgedRows, positive: int) -> Ranking | None:
    """None if the rows have only one class, or the model has no probabilities."""
    rows, is_positive = judged.rows, judged.rows.y == positive
    predicted = judged.model.predictor.shares(rows.X, judged.n_threads)[:, positive]
    if is_positive.all() or not is_positive.any() or np.isnan(predicted).any():
        return None
    levels, level = np.unique(predicted, return_inverse=True)
    cells = Grouping(rows, level + len(levels) * is_positive, 2 * len(levels))
    good, bad = cells.shares.reshape(2, -1)
    # scikit-learn gets a row for each probability and class, which spares it sorting the table.
    false_rate, true_rate, thresholds = roc_curve(
        np.repeat([0, 1], len(levels)),
        np.tile(levels, 2),
        sample_weight=cells.shares,
        drop_intermediate=False,
    )
    area, approved = float(auc(false_rate, true_rate)), (good + bad).cumsum()
    flagged, tenths = false_rate * good.sum() + true_rate * bad.sum(), np.arange(1, N_BANDS + 1) / N_BANDS
    captured = np.interp(tenths, flagged, true_rate)
    return Ranking(
        area,
        _delong(area, cells),
        float(np.abs(true_rate - false_rate).max()),
        {"threshold": thresholds, "false_positive_rate": false_rate, "true_positive_rate": true_rate},
        {
            "share": tenths,
            "captured": captured,
            "rate": captured * bad.sum() / tenths,
            "lift": captured / tenths,
        },
        _calibration(judged, predicted, is_positive, level, good + bad),
        {"threshold": levels, "approval_rate": approved / approved[-1], "bad_rate": bad.cumsum() / approved},
    )


def _delong(area: float, cells: Grouping) -> Interval | None:
    """DeLong's interval: the AUC is each class's mean share of the other class that it is ordered against."""
    shares, sizes = cells.shares.reshape(2, -1), cells.sizes.reshape(2, -1)
    shares = shares / shares.sum(axis=1, keepdims=True)
    below = shares.cumsum(axis=1) - shares / 2
    squares = np.divide(shares**2, sizes, out=np.zeros_like(shares), where=shares > 0)
    if squares.sum(axis=1).max() > 0.5:  # a class has fewer than two rows
        return None
    variances = (squares * (np.array([1 - below[1], below[0]]) - area) ** 2).sum(axis=1)
    margin = Z_95 * float(np.sqrt((variances / (1 - squares.sum(axis=1))).sum()))
    return max(area - margin, 0.0), min(area + margin, 1.0)


def _calibration(
    judged: JudgedRows, predicted: np.ndarray, is_positive: np.ndarray, level: np.ndarray, shares: np.ndarray
) -> Columns:
    """Bands of about equal weight, which never part rows of one probability."""
    band = np.arange(len(shares))
    if len(shares) > MAX_EXACT_BANDS:
        band = np.unique(((shares.cumsum() - shares / 2) * N_BANDS).astype(int), return_inverse=True)[1]
    bands = Grouping(judged.rows, band[level], band[-1] + 1)
    observed = bands.rate(is_positive).columns("observed")
    return {"rows": bands.n_rows, "predicted": bands.average(predicted), **observed}
