"""A model's answers on some rows, from which every figure of those rows is taken."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from treesmith.data.targets import target_names
from treesmith.fitting.arguments import Arguments, UnpricedAnswers, read_scored_rows
from treesmith.fitting.config import FitConfig
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import budget_of
from treesmith.metrics.resolved import ResolvedMetric, resolve_metric
from treesmith.objective.objective import NoScore, RowValues
from treesmith.runtime.lazy import cached_property
from treesmith.scoring.estimates import Grouping
from treesmith.scoring.score import rows_for_metric
from treesmith.tree.model import Model
from treesmith.tree.wording import printable


@dataclass(frozen=True, eq=False)
class JudgedRows:
    """Rows of positive weight with known outcomes. Nothing is worked out until it is asked for."""

    model: Model
    rows: Problem
    is_scored: bool  # by the rows' metric; otherwise by accuracy or squared error
    has_labels: bool  # `rows.y` holds observed classes, and neither numbers nor each row's best action
    n_threads: int
    with_errors: bool = True  # if not, the nodes' figures are quicker and lack their intervals
    unpriced: str | None = None  # why nothing judges the answers, if the metric does not know them all

    @cached_property
    def answers(self) -> np.ndarray:
        return self.rows.answers(self.model.predictor, self.n_threads)

    @cached_property
    def by_node(self) -> Grouping:
        """Only for a single tree."""
        tree, leaves = self.model.trees[0], self.model.predictor.leaves(self.rows.X, self.n_threads)
        return Grouping(self.rows, leaves[:, 0], tree.n_nodes, tree, self.with_errors)

    @property
    def has_whole_score(self) -> bool:
        """Whether the metric's score is of all rows together, as an F-score is, and no mean over them."""
        return self.is_scored and self.rows.metric.has_score and self.rows.metric.score_needs_all_rows

    @cached_property
    def achieved(self) -> RowValues | None:
        """What the answers achieve on each row, if the metric says."""
        if self.is_scored and not self.has_whole_score:
            with suppress(NoScore):
                return self.rows.objective.row_values(self.answers)
        return None

    def class_label(self, index: int) -> str:
        """A class as people read it. It says little without the target's name."""
        schema = self.model.schema
        assert schema.classes is not None
        label = schema.classes[index]
        if isinstance(label, str):
            return printable(f"“{label}”" if schema.target is None else f"{schema.target} “{label}”")
        return printable(f"class {label}" if schema.target is None else f"{schema.target} = {label}")

    def constants(self) -> list[tuple[object, np.ndarray]]:
        """The constant answers that keep the model's budget, each as its name and its value on every row."""
        model, rows, n_rows = self.model, self.rows, len(self.rows.X)
        if rows.metric.scores_probabilities:
            shares = np.mean([tree.shares[0] for tree in model.trees], axis=0)
            return [(None, np.tile(shares, (n_rows, 1)))]
        if (labels := rows.schema.answers) is not None:
            budget = None if rows.metric.calibration else budget_of(model)
            barred = {k for cap in budget.caps if cap.share < 1 for k in cap.answers} if budget else set()
            return [(label, np.full(n_rows, k)) for k, label in enumerate(labels.tolist()) if k not in barred]
        root = np.mean([tree.scores[0] for tree in model.trees], axis=0)
        return [("the same", answers) for answers in rows.objective.constant_predictions(root, rows.weights)]


def judge_rows(
    model: Model, metric: ResolvedMetric, config: FitConfig, n_threads: int, given: Arguments
) -> JudgedRows:
    model = model.with_targets(target_names(given.y))
    scored, is_classifier = rows_for_metric(model, given, metric, config), model.schema.classes is not None
    plain = resolve_metric(None, is_classifier)
    rows = scored or read_scored_rows(model, given._replace(metric_data=None), plain, config)
    has_labels = is_classifier and rows.metric.reads_classes(given.y)
    return JudgedRows(model, rows.present(), bool(scored), has_labels, n_threads)


def judge_or_describe_rows(
    model: Model, metric: ResolvedMetric, config: FitConfig, n_threads: int, given: Arguments
) -> JudgedRows:
    """Where the metric lacks a payoff for some answer, the rows still have their counts, rates and curves."""
    try:
        return judge_rows(model, metric, config, n_threads, given)
    except UnpricedAnswers as error:
        rows, has_labels = error.rows.present(), error.rows.metric.reads_classes(given.y)
        return JudgedRows(model, rows, False, has_labels, n_threads, unpriced=str(error))
