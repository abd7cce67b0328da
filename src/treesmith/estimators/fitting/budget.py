"""Flag as much as a budget allows, and no more. Whole leaves seldom add up to it."""

from dataclasses import replace

import numpy as np

from treesmith.estimators.fitting.fit import Fit
from treesmith.growing.figures import refit, rows_by_node
from treesmith.metrics.base import MetricBase
from treesmith.metrics.flags import FlagMetric
from treesmith.threads import Team
from treesmith.tree.edit import graft
from treesmith.tree.monotone import clipped, is_monotone
from treesmith.tree.shape import depths, sum_up
from treesmith.tree.tree import Tree

ROUNDING = 1e-12
WORTH_SPENDING = 0.02  # of the budget
MOST_TRIES = 4


class BestSide(MetricBase):
    """The value on a cut's better side, among the sides that weigh no more than an allowance."""

    is_total = True

    def __init__(self, allowance: float) -> None:
        self.allowance = allowance

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return metric_data[:, 0].sum()

    def compute_delta(self, split: np.ndarray, metric_data: np.ndarray) -> float:
        left, right = metric_data[~split, 0], metric_data[split, 0]
        return max(left.sum() * (len(left) <= self.allowance), right.sum() * (len(right) <= self.allowance))


def within_budget(tree: Tree, metric: FlagMetric, directions: np.ndarray) -> Tree:
    """Flag the richest leaves that fit. That may pass over a richer one, or divide leaves that tie."""
    tree = clipped(tree, directions)
    if metric.budget == 1:
        return tree
    rates, room = tree.scores[:, metric.positive_], metric.budget * tree.weight[0] * (1 + ROUNDING)
    leaves, flags = np.flatnonzero((tree.left < 0) & (rates > 0)), np.zeros(tree.n_nodes, bool)
    for leaf in leaves[np.argsort(-rates[leaves], kind="stable")].tolist():
        if tree.weight[leaf] <= room:
            flags[leaf], room = True, room - tree.weight[leaf]
    packed = _with_flags(tree, flags, metric)
    return packed if is_monotone(packed, directions) else tree


def spend_budget(fit: Fit, tree: Tree, seed: int, team: Team) -> Tree:
    """Where budget is left, replace one subtree by the cut that carves out most value with it."""
    training, metric, settings = fit.training, fit.training.metric, fit.settings
    flagged, caught = _flagged(tree, metric)
    budget = metric.budget * tree.weight[0] * (1 + ROUNDING)
    if metric.budget == 1 or budget - flagged[0] < WORTH_SPENDING * budget:
        return tree
    allowances = budget - flagged[0] + flagged
    promise = tree.scores[:, metric.positive_] * np.minimum(allowances, tree.weight) - caught
    may_split = (depths(tree) < settings.max_depth) & (
        (tree.left >= 0) | (tree.n_leaves < settings.max_leaves)
    )
    nodes = np.flatnonzero(may_split & (tree.weight > allowances))
    rows, starts, stops = rows_by_node(tree, training.X, training.weights)
    best = tree
    for node in nodes[np.argsort(-promise[nodes], kind="stable")[:MOST_TRIES]].tolist():
        weights, own = np.zeros(len(training.X)), rows[starts[node] : stops[node]]
        weights[own] = 1.0 if training.weights is None else training.weights[own]
        if (stump := _carve(fit, weights, allowances[node], tree.weight[0], seed, team)).n_nodes > 1:
            carved = refit(
                graft(tree, {node: _like(stump, tree)}), training.X, fit.compiled, training.weights
            )
            carved = within_budget(carved, metric, settings.monotone)
            worth = _flagged(carved, metric)
            if worth[0][0] <= budget and worth[1][0] > _flagged(best, metric)[1][0]:
                best = carved
    return best


def _carve(
    fit: Fit, weights: np.ndarray, allowance: float, total_weight: float, seed: int, team: Team
) -> Tree:
    settings = replace(
        fit.settings,
        max_depth=1,
        min_gain=0.0,
        min_leaf_share=fit.settings.min_leaf_share * total_weight / weights.sum(),
        monotone=np.zeros_like(fit.settings.monotone),
    )
    values = np.ascontiguousarray(fit.training.data[:, [fit.training.metric.positive_]])
    carving = fit.with_metric(BestSide(float(allowance)), values)
    return carving.grower.grow(weights, seed, team, settings=settings)


def _like(stump: Tree, tree: Tree) -> Tree:
    return replace(stump, scores=np.zeros((stump.n_nodes, tree.scores.shape[1])))


def _flagged(tree: Tree, metric: FlagMetric) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the value that are flagged under each node."""
    weight = tree.weight * ((tree.left < 0) & (tree.scores.argmax(axis=1) == metric.positive_))
    return sum_up(tree.left, weight), sum_up(tree.left, weight * tree.scores[:, metric.positive_])


def _with_flags(tree: Tree, flags: np.ndarray, metric: FlagMetric) -> Tree:
    """Move the bar just past the rate of each leaf where it gives the other answer."""
    scores = tree.scores.copy()
    moved = (tree.left < 0) & (flags != (scores.argmax(axis=1) == metric.positive_))
    bars = scores[:, metric.positive_] * np.where(flags, 1 - 1e-9, 1 + 1e-9) + 1e-300
    scores[moved, 1 - metric.positive_] = bars[moved]
    return replace(tree, scores=scores)
