"""Flag as much as a budget allows, and no more. Whole leaves seldom add up to it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from treesmith.fitting.fitter import TreeFitter
from treesmith.metrics.base import MetricBase
from treesmith.metrics.flags import BUDGET_ROUNDING
from treesmith.metrics.resolved import Calibration, resolve_metric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.splitting.settings import TreeJob
from treesmith.tree.builder import graft_splits
from treesmith.tree.flags import flagged_leaves, monotone_flags, monotone_ranks, with_flags
from treesmith.tree.monotone import clipped
from treesmith.tree.shape import depths, sum_up
from treesmith.tree.tree import Tree

MIN_UNSPENT_SHARE = 0.02  # of the budget; less is not worth another cut
MAX_CARVED_NODES = 4  # at which such a cut is tried
GREEDY_SUFFICES = 0.99  # a knapsack filled in order is kept if it has this share of the upper bound
KNAPSACK_LEVELS = 4096  # of worth; the search keeps the lightest choice for each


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
    calibration: Calibration,
    directions: np.ndarray,
    fixed: Mapping[int, bool] | None = None,
    earlier: np.ndarray | None = None,
) -> Tree:
    """Flag the leaves that catch most within the budget. That may pass over a rich one, or divide a tie.

    `fixed` holds the flags that the user set, by leaf. They are paid for first, and left to the caller.
    `earlier` marks the leaves that were flagged before an edit; they stay so if nothing is better.
    """
    positive, rates = calibration.positive, tree.scores[:, calibration.positive]
    ordered = clipped(tree, directions)
    if calibration.budget == 1:
        return ordered
    values, is_free = estimated_values(ordered, calibration), (tree.left < 0) & (tree.n_rows > 0)
    given = flagged_leaves(ordered, positive) & ~is_free  # a leaf that no row reaches keeps its answer
    room = calibration.budget * tree.weight[0] * (1 + BUDGET_ROUNDING)
    for leaf, is_flagged in (fixed or {}).items():
        room -= is_flagged * tree.weight[leaf]
        is_free[leaf], given[leaf] = False, True
    leaves = np.flatnonzero(is_free & (values > 0))
    levels = values[leaves]
    if directions.any():  # leaves that were clipped to meet tie, and must be taken in their monotone order
        levels = np.round(levels / levels.max(initial=0), 12)
    leaves = leaves[np.lexsort((monotone_ranks(tree, positive, directions)[leaves], -levels))]
    weights, worth = tree.weight[leaves], tree.weight[leaves] * rates[leaves]
    choices = list(_knapsack_choices(weights, worth, room))
    if earlier is not None and weights[earlier[leaves]].sum() <= room:
        choices.append(earlier[leaves])
    candidates = [
        monotone_flags(tree, given | np.isin(np.arange(tree.n_nodes), leaves[chosen]), positive, directions)
        for chosen in choices
    ]
    # Every leaf keeps its true rate, by which the rest of the budget is spent.
    scores = ordered.scores + (rates - ordered.scores[:, positive])[:, np.newaxis]
    best = max(candidates, key=lambda flags: worth[flags[leaves]].sum())
    return with_flags(replace(ordered, scores=scores), best, positive)


def estimated_values(tree: Tree, calibration: Calibration) -> np.ndarray:
    """For each node of a tree at the metric's multiplier, the value per row that must beat it for a flag.

    That is the positive class's score, unless clipping has moved the other's away from the multiplier.
    """
    shift = calibration.multiplier - tree.scores[:, 1 - calibration.positive]
    shift[np.abs(shift) <= 1e-12 * abs(calibration.multiplier)] = 0.0  # rounding, not clipping
    return tree.scores[:, calibration.positive] + shift


def spend_budget(fitter: TreeFitter, tree: Tree, seed: int, threads: ThreadPool) -> Tree:
    """Where budget is left, replace one subtree by the cut that carves out most value with it."""
    problem, settings = fitter.problem, fitter.settings
    calibration = problem.calibration
    flagged, caught = _flagged(tree, calibration)
    budget = calibration.budget * tree.weight[0] * (1 + BUDGET_ROUNDING)
    if calibration.budget == 1 or budget - flagged[0] < MIN_UNSPENT_SHARE * budget:
        return tree
    allowances = budget - flagged[0] + flagged  # the weight that each node may flag, if the rest stays
    promise = tree.scores[:, calibration.positive] * np.minimum(allowances, tree.weight) - caught
    has_room = (tree.left >= 0) | (tree.n_leaves < settings.max_leaves)
    nodes = np.flatnonzero(has_room & (depths(tree) < settings.max_depth) & (tree.weight > allowances))
    rows, starts, stops = rows_by_node(tree, problem.X, problem.weights)
    best, most_caught = tree, caught[0]
    for node in nodes[np.argsort(-promise[nodes], kind="stable")[:MAX_CARVED_NODES]].tolist():
        node_rows = rows[starts[node] : stops[node]]
        weights = np.zeros(len(problem.X))
        weights[node_rows] = 1.0 if problem.weights is None else problem.weights[node_rows]
        if (stump := _carve(fitter, weights, allowances[node], tree.weight[0], seed, threads)).n_nodes > 1:
            carved = refit(graft_splits(tree, {node: stump}), problem.X, fitter.compiled, problem.weights)
            carved = within_budget(carved, calibration, settings.monotone)
            flagged, caught = _flagged(carved, calibration)
            if flagged[0] <= budget and caught[0] > most_caught:
                best, most_caught = carved, caught[0]
    return best


def _carve(
    fitter: TreeFitter,
    weights: np.ndarray,
    allowance: float,
    total_weight: float,
    seed: int,
    threads: ThreadPool,
) -> Tree:
    """The best cut of the rows of positive weight, by `BestSide`."""
    problem = fitter.problem
    settings = replace(
        fitter.settings,
        max_depth=1,
        min_gain=0.0,
        min_leaf_share=fitter.settings.min_leaf_share * total_weight / weights.sum(),
        monotone=np.zeros_like(fitter.settings.monotone),
    )
    values = np.ascontiguousarray(problem.data[:, [problem.calibration.positive]])
    carving = replace(problem, metric=resolve_metric(BestSide(float(allowance))), data=values)
    return fitter.for_problem(carving).grower.grow(TreeJob(settings, weights, seed, threads))


def _flagged(tree: Tree, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the value that are flagged under each node."""
    weight = tree.weight * flagged_leaves(tree, calibration.positive)
    return sum_up(tree.left, weight), sum_up(tree.left, weight * tree.scores[:, calibration.positive])


def _knapsack_choices(weights: np.ndarray, worth: np.ndarray, room: float) -> Iterator[np.ndarray]:
    """Masks of items that fit: first those taken in the order given, then a searched one if that lags."""
    taken, left = np.zeros(len(weights), bool), room
    for item, weight in enumerate(weights.tolist()):
        if weight <= left:
            taken[item] = True
            left -= weight
    yield taken
    most = np.interp(room, np.append(0, weights.cumsum()), np.append(0, worth.cumsum()))  # by parts of items
    if worth[taken].sum() < GREEDY_SUFFICES * most:
        yield _searched_knapsack(weights, worth, room, most / KNAPSACK_LEVELS)


def _searched_knapsack(weights: np.ndarray, worth: np.ndarray, room: float, grain: float) -> np.ndarray:
    """Add one item at a time to the choices that no lighter one matches (Nemhauser and Ullmann's method)."""
    total_weight, total_worth = np.zeros((2, 1))
    steps = []
    for weight, value in zip(weights.tolist(), worth.tolist(), strict=True):
        fits = np.flatnonzero(total_weight + weight <= room)
        sources = np.append(np.arange(len(total_weight)), fits)
        has_item = np.arange(len(sources)) >= len(total_weight)
        total_weight = total_weight[sources] + weight * has_item
        total_worth = total_worth[sources] + value * has_item
        order = np.lexsort((-total_worth, total_weight))
        levels = np.maximum.accumulate(total_worth[order] // grain)
        kept = order[np.append(True, levels[1:] > levels[:-1])]
        total_weight, total_worth = total_weight[kept], total_worth[kept]
        steps.append((sources[kept].astype(np.int32), has_item[kept]))
    taken, choice = np.zeros(len(weights), bool), len(total_worth) - 1
    for item in reversed(range(len(weights))):
        sources, has_item = steps[item]
        taken[item], choice = has_item[choice], sources[choice]
    return taken
