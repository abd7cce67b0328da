"""The figures of every node of a tree, in training and on other rows, with their intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.data.targets import as_table
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import was_grown_on
from treesmith.objective.objective import RowValues
from treesmith.scoring.accuracy import class_of_each_answer
from treesmith.scoring.effects import arms_of
from treesmith.scoring.estimates import Estimates
from treesmith.scoring.judged import JudgedRows
from treesmith.search.node_statistics import refit, rows_by_node, tree_with_statistics
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import Tree
from treesmith.tree.wording import printable
from treesmith.views.node_text import score_labels

N_SECTIONS = 10  # a figure that is no mean is taken on so many random parts of the rows, for its spread
MIN_SECTION_ROWS = 5


class NodeMeasure(NamedTuple):
    """One figure of every node. The arrays are by node index."""

    name: str
    label: str
    is_rate: bool
    train: Estimates
    found: Estimates
    sign: int = 0  # 1 if greater is better and -1 if lower is; 0 if it only describes the rows
    score: int | None = None  # the column of a regressor's answers that aims at this figure


class _Figure(NamedTuple):
    """A figure of some rows, with what the tree remembers of it from training."""

    name: str
    label: str
    found: Estimates
    stored: np.ndarray
    is_rate: bool = False
    sign: int = 0
    stored_errors: np.ndarray | None = None
    is_prediction: bool = False  # the stored value is what the model answers, so no rows replace it
    score: int | None = None


def node_measures(
    judged: JudgedRows, training: JudgedRows | None, positive: int | None, has_class_weight: bool
) -> list[NodeMeasure]:
    """Training figures come from the `training` rows or else, where they compare, from the tree."""
    tree = judged.model.trees[0]
    again = {figure.name: figure.found for figure in _figures(training, positive)} if training else {}
    # Weights are taken to have cost as much precision in training as they do on these rows.
    is_counted = judged.rows.counts is not None and not has_class_weight
    sizes = tree.weight if is_counted else tree.n_rows * judged.by_node.sizes[0] / len(judged.rows.X)
    measures = []
    for figure in _figures(judged, positive):
        stored = np.where((tree.n_rows > 0) & (not has_class_weight), figure.stored, np.nan)
        errors = np.full(tree.n_nodes, np.nan) if figure.stored_errors is None else figure.stored_errors
        if figure.name in again and not (figure.is_prediction and np.isfinite(stored).any()):
            train = again[figure.name]
        elif figure.is_rate:
            train = Estimates.of_rate(stored, sizes)
        elif figure.name in again and figure.stored_errors is None:
            train = Estimates.of_mean(stored, again[figure.name].error, sizes, N_SECTIONS - 1)
        else:
            train = Estimates.of_mean(stored, errors, sizes)
        measures.append(
            NodeMeasure(
                figure.name, figure.label, figure.is_rate, train, figure.found, figure.sign, figure.score
            )
        )
    return measures


def trained_metric(judged: JudgedRows) -> np.ndarray:
    """Each node's metric in training: NaN if another metric grew the tree, or an answer was set by hand."""
    return np.where(was_grown_on(judged.model, judged.rows.metric), judged.model.trees[0].metric, np.nan)


def trained_achievement(judged: JudgedRows, achieved: RowValues) -> np.ndarray:
    """What each leaf's own answer achieved per row in training."""
    tree, metric = judged.model.trees[0], judged.rows.metric
    trained = trained_metric(judged)
    if metric.is_payoff:
        earned = tree.scores[np.arange(tree.n_nodes), tree.decision]
        return np.where(np.isnan(trained), np.nan, achieved.sign * earned)
    with np.errstate(all="ignore"):
        trained /= np.where(achieved.is_total, tree.weight, 1.0)
    if judged.model.schema.classes is not None:
        trained[tree.decision != tree.scores.argmax(axis=1)] = np.nan  # the metric is of the other answer
    return trained


def target_means(rows: Problem) -> Iterator[tuple[str, str, np.ndarray]]:
    """For each target of a regressor: the name of its mean in a table, the words for it, and its values."""
    for label, y in zip(rows.schema.target_labels, as_table(rows.y).T, strict=True):
        yield f"mean_{label}" if rows.schema.targets else "mean", f"mean of {printable(label)}", y


def has_figure_of_its_own(rows: Problem, compiled: CompiledMetric) -> bool:
    """Whether the metric may be computed anew on a node's held-out rows.

    One that adds up and chooses answers may not: it would choose them again, with hindsight.
    """
    return compiled.additivity is Additivity.NONE or not (rows.metric.has_prediction or rows.n_classes)


def _figures(judged: JudgedRows, positive: int | None) -> Iterator[_Figure]:
    """First what the rows are like, and then what the answers achieve on them."""
    rows, tree, by_node, schema = judged.rows, judged.model.trees[0], judged.by_node, judged.model.schema
    shares, is_regressor = tree.observed_shares, schema.classes is None
    has_estimates = is_regressor and judged.is_scored and rows.metric.has_prediction
    if positive is not None:
        label = f"rate of {judged.class_label(positive)}"
        yield _Figure("rate", label, by_node.rate(rows.y == positive), shares[:, positive], True)
    elif judged.has_labels and schema.actions is None:
        is_right = class_of_each_answer(schema)[judged.answers] == rows.y
        stored = _over_leaves(tree, shares[np.arange(tree.n_nodes), tree.decision])
        yield _Figure("accuracy", "accuracy", by_node.rate(is_right), stored, True, 1)
    elif is_regressor and not has_estimates:
        is_aimed_at = not schema.targets or judged.model.predicts_targets
        for k, (name, label, y) in enumerate(target_means(rows)):
            yield _Figure(name, label, by_node.mean(y), shares[:, k], score=k if is_aimed_at else None)
    elif not is_regressor:
        for arm in arms_of(judged):
            stored = tree.scores[:, arm.score] - tree.scores[:, arm.baseline or 0]
            stored = np.where(was_grown_on(judged.model, rows.metric) & ~tree.is_fixed, stored, np.nan)
            yield _Figure(f"effect_{arm.name}", arm.label, by_node.mean(arm.row_effects), stored)
    if judged.is_scored and (has_estimates or not (judged.achieved or rows.metric.calibration)):
        yield from _remeasured(judged, has_estimates)
    if achieved := judged.achieved:
        found = by_node.mean(achieved.sign * achieved.values, achieved.sizes)
        stored = trained_achievement(judged, achieved)
        # The tree does not hold the training rows' sizes, by which its leaves would add up.
        stored = (
            _over_leaves(tree, stored) if achieved.sizes is None else np.where(tree.left < 0, stored, np.nan)
        )
        label = printable(rows.metric.name) + " per row" * (achieved.sizes is None)
        yield _Figure("metric", label, found, stored, sign=achieved.sign)


@np.errstate(all="ignore")
def _over_leaves(tree: Tree, values: np.ndarray) -> np.ndarray:
    """For each node, the mean of its leaves' values by their training weights."""
    totals = np.where((tree.left < 0) & (tree.weight > 0), tree.weight * values, 0.0)
    return np.where(tree.left < 0, values, sum_up(tree.left, totals) / tree.weight)


def _remeasured(judged: JudgedRows, has_estimates: bool) -> Iterator[_Figure]:
    """What the metric's own hooks say of each node's rows: a regressor's estimates, or else the metric."""
    rows, model, tree, sizes = judged.rows, judged.model, judged.model.trees[0], judged.by_node.sizes
    compiled, name = rows.compile(with_prediction=has_estimates), printable(rows.metric.name)
    if not (has_estimates or has_figure_of_its_own(rows, compiled)):
        return
    found = refit(tree, rows.X, compiled, rows.weights)
    if not has_estimates:
        if not np.isnan(found.metric).all():
            errors = _section_errors(judged, compiled, "metric")
            estimates = Estimates.of_mean(found.metric, errors, sizes, N_SECTIONS - 1)
            yield _Figure("metric", name, estimates, trained_metric(judged))
        return
    if found.scores.shape != tree.scores.shape:
        return
    errors = _section_errors(judged, compiled, "scores") if found.errors is None else found.errors
    arms, labels = arms_of(judged), score_labels(model)
    for k, label in enumerate(labels):
        suffix, is_named = f"_{label}" if len(labels) > 1 else "", label != "value"
        yield _Figure(
            ("effect" if arms else "estimate") + suffix,
            arms[k].label if arms else printable(label) if is_named else f"{name} estimate",
            Estimates.of_mean(
                found.scores[:, k], errors[:, k], sizes, (N_SECTIONS - 1) * (found.errors is None)
            ),
            np.where(was_grown_on(model, rows.metric) & ~tree.is_fixed, tree.scores[:, k], np.nan),
            stored_errors=None if tree.errors is None else tree.errors[:, k],
            is_prediction=True,
            score=k,
        )


@np.errstate(all="ignore")
def _section_errors(judged: JudgedRows, compiled: CompiledMetric, field: str) -> np.ndarray:
    """The standard error of a node statistic of any form, from its spread over random parts of the rows."""
    rows, tree, random = judged.rows, judged.model.trees[0], np.random.default_rng(0)
    if not judged.with_errors:
        return np.full_like(getattr(tree, field), np.nan)
    order, starts, stops = rows_by_node(tree, rows.X, None)
    # A node's rows are a range of `order`, so dealing them out in turn gives it equal parts.
    leaf_starts = starts[judged.by_node.group[order]]
    shuffled = np.argsort(leaf_starts + random.random(len(order)) / 2)
    section = np.empty(len(order), np.intp)
    section[shuffled] = np.arange(len(order)) % N_SECTIONS
    parts = []
    for is_taken in (section == k for k in range(N_SECTIONS)):
        before = np.concatenate([[0], is_taken.cumsum()]).astype(np.int32)
        part = tree_with_statistics(
            tree, compiled, order[is_taken], before[starts], before[stops], rows.weights
        )
        parts.append(getattr(part, field))
    errors = np.std(parts, axis=0, ddof=1) / np.sqrt(N_SECTIONS)
    if field == "metric" and compiled.additivity is Additivity.TOTAL:
        errors *= N_SECTIONS
    errors[stops - starts < N_SECTIONS * MIN_SECTION_ROWS] = np.nan
    return errors
