"""How a model does on given rows: in all, beside the best constant answer, and leaf by leaf.

Every figure judges the answers that training chose. Nothing is fitted again on these rows.
"""

import numpy as np

from treesmith.fitting.problem import Problem
from treesmith.fitting.record import budget_of
from treesmith.objective.objective import NoScore, RowValues
from treesmith.scoring.figures import Figures
from treesmith.scoring.judged import JudgedRows
from treesmith.scoring.measures import (
    has_figure_of_its_own,
    target_means,
    trained_achievement,
    trained_metric,
)
from treesmith.scoring.ranking import positive_class
from treesmith.scoring.report import Evaluation
from treesmith.scoring.totals import totals_of
from treesmith.scoring.training import Training, complete_features
from treesmith.search.node_statistics import refit
from treesmith.tree.model import Model
from treesmith.tree.wording import printable
from treesmith.views.rules import gap_note, rule_columns


def evaluate(
    judged: JudgedRows,
    training: Training | None,
    positive: object,
    has_class_weight: bool,
    advice: str | None,
) -> Evaluation:
    """`advice` is a note that says why accuracy stands in for the model's own metric."""
    model, rows, notes = judged.model, judged.rows, [advice] if advice else []
    try:
        totals = totals_of(judged)
    except NoScore as reason:
        totals, notes = [], [*notes, str(reason)]
    notes += _budget_notes(model, rows, judged.answers)
    complete = frozenset() if model.is_forest else complete_features(judged, training)
    columns = {} if model.is_forest else _LeafTable(judged, complete).columns()
    gaps = gap_note(model.trees[0], complete) if complete else ""
    usual = "mean" if rows.schema.classes is None else "majority"
    answers_by = "metric" if model.answers_by_metric else usual
    shown = positive_class(judged, positive)
    figures = Figures(judged, training, tuple(totals), tuple(notes), complete, shown, has_class_weight)
    return Evaluation(
        tuple(totals), answers_by, columns, len(rows.X), has_class_weight, tuple(notes), gaps, figures
    )


def _budget_notes(model: Model, rows: Problem, answers: np.ndarray) -> list[str]:
    """The share of the rows under each cap. A flag metric's own score says how it kept its budget."""
    if rows.metric.calibration or (budget := budget_of(model)) is None:
        return []
    labels = [printable(str(label)) for label in np.asarray(model.schema.answers).tolist()]
    return [
        f"{used:.1%} get {' or '.join(labels[k] for k in cap.answers)}, of a budget of {100 * cap.share:g}%"
        for cap, used in zip(budget.caps, budget.used(answers, rows.weights), strict=True)
    ]


class _LeafTable:
    """A row for each leaf of a tree, with each figure as it was in training and as it is on these rows."""

    def __init__(self, judged: JudgedRows, complete: frozenset[int]) -> None:
        self.judged = judged
        self.model = judged.model
        self.rows = judged.rows
        self.tree = self.model.trees[0]
        self.rules = rule_columns(self.model, with_probabilities=False, complete=complete)
        self.nodes = self.rules["apply_index"]
        self.leaves = judged.by_node.group

    def columns(self) -> dict[str, np.ndarray]:
        rules, achieved = self.rules, self.judged.achieved
        table = {
            name: rules[name] for name in rules if name.startswith(("leaf", "apply_index", "rule", "answer"))
        }
        table["rows_train"] = rules["rows"]
        table["rows"] = self.judged.by_node.n_rows[self.nodes]
        figures = {"metric": self._achieved(achieved)} if achieved else self._described()
        for name, (trained, found) in figures.items():
            table[f"{name}_train"] = np.where(self.tree.n_rows[self.nodes] > 0, trained, np.nan) + 0.0
            table[name] = found + 0.0
        return table

    def _achieved(self, achieved: RowValues) -> tuple[np.ndarray, np.ndarray]:
        """What each leaf's own answer achieves per row. Its best answer on these rows would be hindsight."""
        trained = trained_achievement(self.judged, achieved)[self.nodes]
        found = self._means(achieved.sign * achieved.values)
        return trained, found if achieved.sizes is None else found / self._means(achieved.sizes)

    def _described(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """What the rows in each leaf are like, where the metric has no value for a row."""
        rows, nodes, metric, shares = self.rows, self.nodes, self.rows.metric, self.tree.observed_shares
        is_scored, figures = self.judged.is_scored, {}
        if is_scored:
            compiled = rows.compile()
            found = refit(self.tree, rows.X, compiled, rows.weights).metric[nodes]
            if (metric.calibration or has_figure_of_its_own(rows, compiled)) and not np.isnan(found).all():
                figures["metric"] = trained_metric(self.judged)[nodes], found
        if rows.schema.classes is None:
            if not (metric.has_score and figures):
                for k, (name, _, y) in enumerate(target_means(rows)):
                    figures[name] = shares[nodes, k], self._means(y)
        elif calibration := metric.calibration:
            figures["positives"] = (
                shares[nodes, calibration.positive],
                self._means(rows.y == calibration.positive),
            )
        elif metric.scores_probabilities and rows.n_classes == 2:
            figures["positives"] = shares[nodes, 1], self._means(rows.y == 1)
        elif not is_scored and self.judged.has_labels and self.model.schema.actions is None:
            given = self.tree.decision
            figures["accuracy"] = shares[nodes, given[nodes]], self._means(given[self.leaves] == rows.y)
        return figures

    def _means(self, values: np.ndarray) -> np.ndarray:
        return self.judged.by_node.average(values)[self.nodes]
