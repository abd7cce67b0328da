"""Flag as much as a budget allows, and no more. Whole leaves seldom add up to it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from treesmith.fitting.knapsack import knapsack_choices
from treesmith.fitting.tree import Fit
from treesmith.metrics.base import MetricBase
from treesmith.metrics.flags import BUDGET_ROUNDING, FlagMetric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.tree.builder import graft_splits
from treesmith.tree.flags import flagged_leaves, monotone_flags, monotone_ranks, with_flags
from treesmith.tree.monotone import clipped
from treesmith.tree.shape import depths, sum_up
from treesmith.tree.tree import Tree

WORTH_SPENDING = 0.02  # of the budget
MAX_TRIES = 4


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


def within_budget(
    tree: Tree,
    metric: FlagMetric,
    directions: np.ndarray,
    fixed: Mapping[int, bool] | None = None,
    earlier: np.ndarray | None = None,
) -> Tree:
    """Flag the leaves that catch most within the budget. That may pass over a rich one, or divide a tie.

    `fixed` holds the flags that the user set, by leaf. They are paid for first, and left to the caller.
    `earlier` marks the leaves that were flagged before an edit; they stay so if nothing is better.
    """
    positive, rates = metric.positive_, tree.scores[:, metric.positive_]
    ordered = clipped(tree, directions)
    if metric.budget == 1:
        return ordered
    values, is_free = estimated_values(ordered, metric), (tree.left < 0) & (tree.n_rows > 0)
    given = flagged_leaves(ordered, positive) & ~is_free  # a leaf that no row reaches keeps its answer
    room = metric.budget * tree.weight[0] * (1 + BUDGET_ROUNDING)
    for leaf, is_flagged in (fixed or {}).items():
        room -= is_flagged * tree.weight[leaf]
        is_free[leaf], given[leaf] = False, True
    leaves = np.flatnonzero(is_free & (values > 0))
    levels = values[leaves]
    if directions.any():  # leaves that were clipped to meet tie, and must be taken in their monotone order
        levels = np.round(levels / levels.max(initial=0), 12)
    leaves = leaves[np.lexsort((monotone_ranks(tree, positive, directions)[leaves], -levels))]
    weights, worth = tree.weight[leaves], tree.weight[leaves] * rates[leaves]
    choices = list(knapsack_choices(weights, worth, room))
    if earlier is not None and weights[earlier[leaves]].sum() <= room:
        choices.append(earlier[leaves])
    candidates = [
        monotone_flags(tree, given | np.isin(np.arange(tree.n_nodes), leaves[it]), positive, directions)
        for it in choices
    ]
    # Every leaf keeps its true rate, by which the rest of the budget is spent.
    scores = ordered.scores + (rates - ordered.scores[:, positive])[:, np.newaxis]
    best = max(candidates, key=lambda flags: worth[flags[leaves]].sum())
    return with_flags(replace(ordered, scores=scores), best, positive)


def estimated_values(tree: Tree, metric: FlagMetric) -> np.ndarray:
    """For each node of a tree at the metric's multiplier, the value per row that must beat it for a flag.

    That is the positive class's score, unless clipping has moved the other's away from the multiplier.
    """
    shift = metric.multiplier_ - tree.scores[:, 1 - metric.positive_]
    return tree.scores[:, metric.positive_] + shift * (np.abs(shift) > 1e-12 * abs(metric.multiplier_))


def spend_budget(fit: Fit, tree: Tree, seed: int, threads: ThreadPool) -> Tree:
    """Where budget is left, replace one subtree by the cut that carves out most value with it."""
    training, metric, settings = fit.training, fit.training.metric, fit.settings
    flagged, caught = _flagged(tree, metric)
    budget = metric.budget * tree.weight[0] * (1 + BUDGET_ROUNDING)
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
    for node in nodes[np.argsort(-promise[nodes], kind="stable")[:MAX_TRIES]].tolist():
        weights, own = np.zeros(len(training.X)), rows[starts[node] : stops[node]]
        weights[own] = 1.0 if training.weights is None else training.weights[own]
        if (stump := _carve(fit, weights, allowances[node], tree.weight[0], seed, threads)).n_nodes > 1:
            carved = refit(graft_splits(tree, {node: stump}), training.X, fit.compiled, training.weights)
            carved = within_budget(carved, metric, settings.monotone)
            worth = _flagged(carved, metric)
            if worth[0][0] <= budget and worth[1][0] > _flagged(best, metric)[1][0]:
                best = carved
    return best


def _carve(
    fit: Fit, weights: np.ndarray, allowance: float, total_weight: float, seed: int, threads: ThreadPool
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
    return carving.grower.grow(weights, seed, threads, settings=settings)


def _flagged(tree: Tree, metric: FlagMetric) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the value that are flagged under each node."""
    weight = tree.weight * flagged_leaves(tree, metric.positive_)
    return sum_up(tree.left, weight), sum_up(tree.left, weight * tree.scores[:, metric.positive_])
