"""How a model does on given rows: in all, beside the best constant answer, and leaf by leaf.

Every figure judges the answers that training chose. Nothing is fitted again on these rows.
"""

from contextlib import suppress

import numpy as np
from scipy.special import stdtrit

from treesmith.compiler.compiled import Additivity
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import budget_of, was_grown_on
from treesmith.objective.objective import NoScore, RowValues
from treesmith.scoring.accuracy import class_of_each_answer
from treesmith.scoring.report import Evaluation, Total
from treesmith.search.node_statistics import refit
from treesmith.tree.model import Model
from treesmith.tree.predict import MAX_SCORES_HELD
from treesmith.tree.wording import printable
from treesmith.views.rules import leaf_rules, rule_columns


def evaluate(
    model: Model, rows: Problem, is_scored: bool, has_class_weight: bool, n_threads: int
) -> Evaluation:
    """Unless the model `is_scored` by the rows' metric, it is judged by accuracy or squared error."""
    answers = rows.answers(model.predictor, n_threads)
    achieved, notes = None, []
    try:
        if not is_scored:
            totals = _plain_totals(model, rows, answers, n_threads)
        elif rows.metric.has_score and rows.metric.score_needs_all_rows:
            totals = [_whole_total(model, rows, rows.judged(model.predictor, n_threads))]
        else:
            achieved = rows.objective.row_values(answers)
            totals = [_mean_total(model, rows, achieved)]
    except NoScore as reason:
        totals, notes = [], [str(reason)]
    notes += _budget_notes(model, rows, answers)
    columns = {} if model.is_forest else _LeafTable(model, rows).columns(is_scored, achieved)
    usual = "mean" if rows.schema.classes is None else "majority"
    answers_by = "metric" if model.answers_by_metric else usual
    return Evaluation(tuple(totals), answers_by, columns, len(rows.X), has_class_weight, tuple(notes))


def _budget_notes(model: Model, rows: Problem, answers: np.ndarray) -> list[str]:
    """The share of the rows under each cap. A flag metric's own score says how it kept its budget."""
    if rows.metric.calibration or (budget := budget_of(model)) is None:
        return []
    labels = [printable(str(label)) for label in np.asarray(model.schema.answers).tolist()]
    return [
        f"{used:.1%} get {' or '.join(labels[k] for k in cap.answers)}, of a budget of {100 * cap.share:g}%"
        for cap, used in zip(budget.caps, budget.used(answers, rows.weights), strict=True)
    ]


def _constants(model: Model, rows: Problem) -> list[tuple[object, np.ndarray]]:
    """The rivals of the model, each with its name and its answer on every row. They keep its budget."""
    if rows.metric.scores_probabilities:
        shares = np.mean([tree.shares[0] for tree in model.trees], axis=0)
        return [(None, np.tile(shares, (len(rows.X), 1)))]
    if (labels := rows.schema.answers) is not None:
        budget = None if rows.metric.calibration else budget_of(model)
        barred = {k for cap in budget.caps if cap.share < 1 for k in cap.answers} if budget else set()
        return [
            (label, np.full(len(rows.X), k)) for k, label in enumerate(labels.tolist()) if k not in barred
        ]
    root = np.mean([tree.scores[0] for tree in model.trees], axis=0)
    return [("the same", answers) for answers in rows.objective.constant_predictions(root, rows.weights)]


def _whole_total(model: Model, rows: Problem, answers: np.ndarray) -> Total:
    """For a score of the whole model, such as an F-score."""
    sign = rows.metric.score_sign
    scores = [(rows.score(constant), label) for label, constant in _constants(model, rows)]
    best, label = max(scores, key=lambda pair: pair[0])
    return Total(rows.metric.name, sign * rows.score(answers) + 0.0, sign * best + 0.0, label)


def _mean_total(model: Model, rows: Problem, achieved: RowValues) -> Total:
    """For a score that is a mean over the rows, which therefore has an interval."""
    rivals = []
    for label, constant in _constants(model, rows):
        with suppress(NoScore):  # an answer that the metric is never seen to choose
            values = rows.objective.row_values(constant).averaged(rows.weights)
            rivals.append((np.average(values, weights=rows.weights), label, achieved.sign * values))
    _, label, rival = max(
        rivals, key=lambda rival: rival[0], default=(0, "the same", achieved.values * np.nan)
    )
    own = achieved.sign * achieved.averaged(rows.weights)
    with np.errstate(invalid="ignore"):  # a loss may be infinite
        intervals = _interval(own, rows), _interval(own - rival, rows)
    return Total(rows.metric.name, _mean(own, rows), _mean(rival, rows), label, *intervals)


def _interval(values: np.ndarray, rows: Problem) -> tuple[float, float] | None:
    """Student's interval for the weighted mean. A row of a table of counts is that many observations."""
    weights = np.ones(len(values)) if rows.weights is None else rows.weights
    counts = np.ones(len(values)) if rows.counts is None else rows.counts
    squared_shares = (weights / weights.sum()) ** 2 / counts
    mean, n_effective = _mean(values, rows), 1 / squared_shares.sum()
    if n_effective < 2 or not np.isfinite(mean):
        return None
    error = np.sqrt(squared_shares @ (values - mean) ** 2 * n_effective / (n_effective - 1))
    reach = float(stdtrit(n_effective - 1, 0.975) * error)
    return mean - reach, mean + reach


def _mean(values: np.ndarray, rows: Problem) -> float:
    return float(np.average(values, weights=rows.weights)) + 0.0


def _plain_totals(model: Model, rows: Problem, answers: np.ndarray, n_threads: int) -> list[Total]:
    y, classes = rows.y, rows.schema.classes
    if classes is None:
        errors = (answers - y) ** 2 if answers.ndim == 1 else np.full(len(answers), np.nan)
        middle = _mean(y, rows)
        return [Total("mean squared error", _mean(errors, rows), _mean((y - middle) ** 2, rows), middle)]
    shares = np.bincount(y, rows.weights) / rows.total_weight
    is_right = class_of_each_answer(model.schema)[answers] == y
    accuracy = Total(
        "accuracy", _mean(is_right, rows), float(shares.max()), classes.tolist()[shares.argmax()]
    )
    errors, step = np.empty(len(y)), MAX_SCORES_HELD // (4 * len(classes)) + 1
    for block in (slice(start, start + step) for start in range(0, len(y), step)):
        misses = model.predictor.shares(rows.X[block], n_threads)
        misses[np.arange(len(misses)), y[block]] -= 1
        errors[block] = np.einsum("ij,ij->i", misses, misses)
    scale = 0.5 if len(classes) == 2 else 1.0  # by custom, as in scikit-learn
    return [accuracy, Total("Brier score", scale * _mean(errors, rows), scale * float(1 - shares @ shares))]


class _LeafTable:
    """A row for each leaf of a tree, with each figure as it was in training and as it is on these rows."""

    def __init__(self, model: Model, rows: Problem) -> None:
        self.model = model
        self.rows = rows
        self.tree = model.trees[0]
        self.nodes = np.array(list(leaf_rules(model.schema, self.tree)))
        self.leaves = model.predictor.leaves(rows.X)[:, 0]
        # A leaf whose answer was set by hand has no metric, and nor has a tree that was grown on another.
        self.trained = np.where(was_grown_on(model, rows.metric), self.tree.metric[self.nodes], np.nan)

    def columns(self, is_scored: bool, achieved: RowValues | None) -> dict[str, np.ndarray]:
        rules = rule_columns(self.model, with_probabilities=False)
        table = {
            name: rules[name] for name in rules if name.startswith(("leaf", "apply_index", "rule", "answer"))
        }
        table["rows_train"] = rules["rows"]
        table["rows"] = np.bincount(self.leaves, minlength=self.tree.n_nodes)[self.nodes]
        figures = {"metric": self._achieved(achieved)} if achieved else self._described(is_scored)
        for name, (trained, found) in figures.items():
            table[f"{name}_train"] = np.where(self.tree.n_rows[self.nodes] > 0, trained, np.nan) + 0.0
            table[name] = found + 0.0
        return table

    def _achieved(self, achieved: RowValues) -> tuple[np.ndarray, np.ndarray]:
        """What each leaf's own answer achieves per row. Its best answer on these rows would be hindsight."""
        tree, nodes, decisions = self.tree, self.nodes, self.tree.decision[self.nodes]
        if self.rows.metric.is_payoff:
            trained = np.where(np.isnan(self.trained), np.nan, achieved.sign * tree.scores[nodes, decisions])
        else:
            trained = self.trained / np.where(achieved.is_total, tree.weight[nodes], 1.0)
            trained[decisions != tree.scores[nodes].argmax(axis=1)] = np.nan  # the metric is of the other
        found = self._means(achieved.sign * achieved.values)
        return trained, found if achieved.sizes is None else found / self._means(achieved.sizes)

    def _described(self, is_scored: bool) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """What the rows in each leaf are like, where the metric has no value for a row."""
        rows, nodes, metric, shares = self.rows, self.nodes, self.rows.metric, self.tree.observed_shares
        figures = {}
        if is_scored:
            compiled = rows.compile()
            # A metric that adds up and chooses answers would choose them again here, with hindsight.
            chooses = compiled.additivity is not Additivity.NONE and (metric.has_prediction or rows.n_classes)
            found = refit(self.tree, rows.X, compiled, rows.weights).metric[nodes]
            if (metric.calibration or not chooses) and not np.isnan(found).all():
                figures["metric"] = self.trained, found
        if rows.schema.classes is None:
            if not (metric.has_score and figures):
                figures["mean"] = shares[nodes, 0], self._means(rows.y)
        elif calibration := metric.calibration:
            figures["positives"] = (
                shares[nodes, calibration.positive],
                self._means(rows.y == calibration.positive),
            )
        elif metric.scores_probabilities and rows.n_classes == 2:
            figures["positives"] = shares[nodes, 1], self._means(rows.y == 1)
        elif not is_scored and self.model.schema.actions is None:
            given = self.tree.decision
            figures["accuracy"] = shares[nodes, given[nodes]], self._means(given[self.leaves] == rows.y)
        return figures

    def _means(self, values: np.ndarray) -> np.ndarray:
        weights = np.ones(len(values)) if self.rows.weights is None else self.rows.weights
        sums, totals = (
            np.bincount(self.leaves, terms, self.tree.n_nodes) for terms in (weights * values, weights)
        )
        return sums[self.nodes] / np.where(totals > 0, totals, np.nan)[self.nodes]
