"""The whole model's result on some rows, beside that of the best constant answer."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from treesmith.data.targets import as_table
from treesmith.fitting.problem import Problem
from treesmith.objective.objective import NoScore
from treesmith.scoring.accuracy import class_of_each_answer
from treesmith.scoring.estimates import Interval, bootstrap_intervals, mean_interval
from treesmith.scoring.judged import JudgedRows
from treesmith.tree.predict import MAX_SCORES_HELD


class Total(NamedTuple):
    """One measure of the whole model, and of the best constant answer on the same rows."""

    measure: str
    model: float
    constant: float
    constant_answer: object = None
    interval: Interval | None = None
    """95% for `model`, where that is a mean over rows that are taken to be independent."""
    difference_interval: Interval | None = None
    """Likewise for `model - constant`, from the difference on each row."""


def totals_of(judged: JudgedRows) -> list[Total]:
    """Raises `NoScore` if the metric has none."""
    if judged.unpriced:
        raise NoScore(judged.unpriced)
    if not judged.is_scored:
        return _plain_totals(judged)
    return [_whole_total(judged) if judged.has_whole_score else _mean_total(judged)]


def is_lower_better(total: Total, judged: JudgedRows) -> bool:
    if not judged.is_scored:
        return total.measure != "accuracy"
    return (judged.achieved.sign if judged.achieved else judged.rows.metric.score_sign) < 0


def with_resampled_intervals(total: Total, judged: JudgedRows) -> Total:
    """For a score that is no mean over the rows. The model and the baseline share their resamples."""
    rows, baseline = judged.rows, _best_constant(judged)[2]
    answers = rows.judged(judged.model.predictor, judged.n_threads)

    def statistics(chosen: np.ndarray, weights: np.ndarray | None) -> list[float]:
        data = rows.data[chosen]
        own, other = (rows.metric.score(given[chosen], data, weights) for given in (answers, baseline))
        return [rows.metric.score_sign * own, rows.metric.score_sign * (own - other)]

    own, gap = bootstrap_intervals(statistics, [total.model, total.model - total.constant], rows)
    return total._replace(interval=own, difference_interval=gap)


def _best_constant(judged: JudgedRows) -> tuple[float, object, np.ndarray]:
    baselines = ((judged.rows.score(answers), label, answers) for label, answers in judged.constants())
    return max(baselines, key=lambda baseline: baseline[0])


def _whole_total(judged: JudgedRows) -> Total:
    """For a score of the whole model, such as an F-score."""
    rows, (best, label, _) = judged.rows, _best_constant(judged)
    own, sign = rows.score(rows.judged(judged.model.predictor, judged.n_threads)), rows.metric.score_sign
    return Total(rows.metric.name, sign * own + 0.0, sign * best + 0.0, label)


def _mean_total(judged: JudgedRows) -> Total:
    """For a score that is a mean over the rows."""
    rows, baselines = judged.rows, []
    achieved = judged.achieved or rows.objective.row_values(judged.answers)  # which says what is lacking
    for label, constant in judged.constants():
        with suppress(NoScore):  # an answer that the metric is never seen to choose
            values = rows.objective.row_values(constant).averaged(rows.weights)
            baselines.append((np.average(values, weights=rows.weights), label, achieved.sign * values))
    _, label, baseline = max(
        baselines, key=lambda baseline: baseline[0], default=(0, "the same", achieved.values * np.nan)
    )
    own = achieved.sign * achieved.averaged(rows.weights)
    return _paired(rows.metric.name, own, baseline, label, rows)


@np.errstate(invalid="ignore")  # a loss may be infinite
def _paired(name: str, own: np.ndarray, baseline: np.ndarray, label: object, rows: Problem) -> Total:
    intervals = mean_interval(own, rows), mean_interval(own - baseline, rows)
    return Total(name, _mean(own, rows), _mean(baseline, rows), label, *intervals)


def _mean(values: np.ndarray, rows: Problem) -> float:
    return float(np.average(values, weights=rows.weights)) + 0.0


def _plain_totals(judged: JudgedRows) -> list[Total]:
    model, rows, answers = judged.model, judged.rows, judged.answers
    y, classes = rows.y, rows.schema.classes
    if classes is None:
        means = np.average(y, axis=0, weights=rows.weights) + 0.0
        predicted = answers if answers.shape == y.shape else np.nan
        errors, baseline = (as_table((y - answer) ** 2).mean(axis=1) for answer in (predicted, means))
        label = "each target's mean" if y.ndim > 1 else float(means)
        return [_paired("mean squared error", errors, baseline, label, rows)]
    shares = np.bincount(y, rows.weights) / rows.total_weight
    is_right, commonest = class_of_each_answer(model.schema)[answers] == y, shares.argmax()
    accuracy = _paired("accuracy", 1.0 * is_right, y == commonest, classes.tolist()[commonest], rows)
    errors, step = np.empty(len(y)), MAX_SCORES_HELD // (4 * len(classes)) + 1
    for block in (slice(start, start + step) for start in range(0, len(y), step)):
        misses = model.predictor.shares(rows.X[block], judged.n_threads)
        misses[np.arange(len(misses)), y[block]] -= 1
        errors[block] = np.einsum("ij,ij->i", misses, misses)
    scale = 0.5 if len(classes) == 2 else 1.0  # by custom, as in scikit-learn
    baseline = (1 - 2 * shares + shares @ shares)[y]
    return [accuracy, _paired("Brier score", scale * errors, scale * baseline, None, rows)]
