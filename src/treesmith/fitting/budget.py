"""Earn as much as a budget allows, and spend no more. Whole leaves seldom add up to it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from treesmith.fitting.fitter import TreeFitter
from treesmith.fitting.knapsack import knapsack_choices
from treesmith.metrics.base import MetricBase
from treesmith.metrics.budget import BUDGET_ROUNDING, Budget
from treesmith.metrics.capabilities import Calibration
from treesmith.metrics.resolved import resolve_metric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit, rows_by_node
from treesmith.splitting.settings import TreeJob
from treesmith.tree.builder import graft_splits
from treesmith.tree.flags import monotone_flags, monotone_ranks
from treesmith.tree.monotone import clipped
from treesmith.tree.shape import depths, sum_up
from treesmith.tree.tree import Tree

MIN_UNSPENT_SHARE = 0.02  # of the budget; less is not worth another cut
MAX_CARVED_NODES = 4  # at which a cut is tried that carves out a leaf to fit the unspent budget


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
    fixed: Mapping[int, int] | None = None,
    earlier: np.ndarray | None = None,
) -> Tree:
    """Give the leaves the answers that earn most within the budget. That may pass over a rich leaf.

    `fixed` holds the answers that the user set, by leaf. They are paid for first.
    `earlier` holds the nodes' answers before an edit; they stay if nothing is better.
    """
    ordered, positive = clipped(tree, directions), calibration.positive
    if calibration.budget == 1:
        return ordered
    answers = ordered.decision.copy()
    is_open = (tree.left < 0) & (tree.n_rows > 0)  # a leaf that no row reaches keeps its answer
    for leaf, answer in (fixed or {}).items():
        is_open[leaf], answers[leaf] = False, answer
    knapsack = _LeafKnapsack(tree, ordered, calibration, directions, is_open, earlier)
    for cap in _turns(calibration.caps):
        answers = knapsack.filled(cap, answers)
    # Every leaf keeps its true score for the capped answer, which clipping may have moved.
    scores = ordered.scores + (tree.scores - ordered.scores)[:, [positive]]
    return replace(ordered, scores=scores).with_decision(answers)


def answers_for_batch(budget: Budget, earnings: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The answers that earn most within the budget of these rows. `fixed` is a row's answer, or -1."""
    is_open, rows = fixed < 0, np.arange(len(earnings))
    net = earnings - budget.charges(budget.prices(earnings, None))
    answers = np.where(is_open, net.argmax(axis=1), fixed)
    for cap in _turns(budget):
        is_capped = budget.cap_of[answers] == cap
        room = int(budget.caps[cap].share * len(rows) * (1 + BUDGET_ROUNDING)) - (is_capped & ~is_open).sum()
        answers = np.where(is_capped & is_open, budget.best_answers(earnings), answers)
        wanted = budget.best_answers(earnings, cap)
        leads = (earnings[rows, wanted] - earnings[rows, answers]) * is_open
        chosen = np.argsort(-leads, kind="stable")[: np.clip(room, 0, (leads > 0).sum())]
        answers[chosen] = wanted[chosen]
    return answers


def _turns(budget: Budget) -> list[int]:
    """Caps are filled one at a time. One may take rows from another, which then gets a second turn."""
    return list(range(len(budget.caps))) * min(len(budget.caps), 2)


class _LeafKnapsack:
    """Chooses which leaves of a tree get the answers of a cap. `ordered` is the tree made monotone."""

    def __init__(
        self,
        tree: Tree,
        ordered: Tree,
        calibration: Calibration,
        directions: np.ndarray,
        is_open: np.ndarray,
        earlier: np.ndarray | None,
    ) -> None:
        self.tree = tree
        self.budget = calibration.caps
        self.earnings = earnings_of(tree, calibration)
        self.ordered_earnings = earnings_of(ordered, calibration)
        self.positive = calibration.positive  # monotonic_cst has two answers, of which this one is capped
        self.directions = directions
        self.is_open = is_open
        self.earlier = earlier

    def filled(self, cap: int, answers: np.ndarray) -> np.ndarray:
        """The nodes' answers, with this cap's room given out anew among the open leaves."""
        tree, budget, directions, nodes = self.tree, self.budget, self.directions, np.arange(len(answers))
        is_capped = (tree.left < 0) & (budget.cap_of[answers] == cap)
        room = budget.caps[cap].share * tree.weight[0] * (1 + BUDGET_ROUNDING)
        room -= tree.weight[is_capped & ~self.is_open].sum()
        wanted = budget.best_answers(self.earnings, cap)
        others = np.where(is_capped & self.is_open, budget.best_answers(self.earnings), answers)
        values, true_values = (
            table[nodes, wanted] - table[nodes, others] for table in (self.ordered_earnings, self.earnings)
        )
        leaves = np.flatnonzero(self.is_open & (values > 0))
        levels = values[leaves]
        if directions.any():
            # Leaves that clipping made equal must tie exactly, so that they are taken in monotone order.
            levels = np.round(levels / levels.max(initial=0), 12)
        leaves = leaves[np.lexsort((monotone_ranks(tree, self.positive, directions)[leaves], -levels))]
        weights, worth = tree.weight[leaves], tree.weight[leaves] * true_values[leaves]
        choices = list(knapsack_choices(weights, worth, room))
        if self.earlier is not None:
            kept = budget.cap_of[self.earlier[leaves]] == cap
            choices += [kept] if weights[kept].sum() <= room else []
        given = (tree.left < 0) & ~self.is_open & (is_capped | (tree.n_rows > 0))
        candidates = [
            monotone_flags(tree, given | np.isin(nodes, leaves[chosen]), self.positive, directions)
            for chosen in choices
        ]
        best = max(candidates, key=lambda flags: worth[flags[leaves]].sum())
        return np.where(best & self.is_open, wanted, others)


def earnings_of(tree: Tree, calibration: Calibration) -> np.ndarray:
    """What each answer earns per row at each node: the scores, without the multiplier that they hold."""
    earnings = tree.scores - calibration.offsets
    earnings[np.abs(earnings) <= 1e-12 * np.abs(calibration.offsets)] = 0.0  # only rounding is left
    return earnings


def spend_budget(fitter: TreeFitter, tree: Tree, seed: int, threads: ThreadPool) -> Tree:
    """A measured tree within its budget. Where room is left, one subtree gives way to a cut that uses it."""
    calibration = fitter.problem.calibration
    if calibration.budget < 1:
        for cap in range(len(calibration.caps.caps)):
            tree = _best_carving(fitter, tree, cap, seed, threads)
    return within_budget(tree, calibration, fitter.settings.monotone)


def _best_carving(fitter: TreeFitter, tree: Tree, cap: int, seed: int, threads: ThreadPool) -> Tree:
    """The tree with one subtree replaced by a cut that uses this cap's unspent room, if that earns more."""
    problem, settings, calibration = fitter.problem, fitter.settings, fitter.problem.calibration
    budget, earnings = calibration.caps, earnings_of(tree, calibration)
    spent, earned = _spent_and_earned(tree, calibration, settings.monotone, cap)
    room = budget.caps[cap].share * tree.weight[0] * (1 + BUDGET_ROUNDING)
    if room - spent[0] <= MIN_UNSPENT_SHARE * room:
        return tree
    allowances = room - spent[0] + spent  # the weight that each node may spend, if the rest stays
    wanted, free = budget.best_answers(earnings, cap), budget.best_answers(earnings)
    promise = budget.leads(earnings)[:, cap] * np.minimum(allowances, tree.weight)
    promise += tree.weight * earnings[np.arange(tree.n_nodes), free] - earned
    has_room = (tree.left >= 0) | (tree.n_leaves < settings.max_leaves)
    nodes = np.flatnonzero(has_room & (depths(tree) < settings.max_depth) & (tree.weight > allowances))
    rows, starts, stops = rows_by_node(tree, problem.X, problem.weights)
    best, most_earned = tree, earned[0]
    for node in nodes[np.argsort(-promise[nodes], kind="stable")[:MAX_CARVED_NODES]].tolist():
        node_rows = rows[starts[node] : stops[node]]
        weights = np.zeros(len(problem.X))
        weights[node_rows] = 1.0 if problem.weights is None else problem.weights[node_rows]
        values = problem.data[:, [wanted[node]]] - problem.data[:, [free[node]]]
        stump = _carve(fitter, values, weights, allowances[node], tree.weight[0], seed, threads)
        if stump.n_nodes > 1:
            carved = refit(graft_splits(tree, {node: stump}), problem.X, fitter.compiled, problem.weights)
            if (total := _spent_and_earned(carved, calibration, settings.monotone, cap)[1][0]) > most_earned:
                best, most_earned = carved, total
    return best


def _carve(
    fitter: TreeFitter,
    values: np.ndarray,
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
    carving = replace(problem, metric=resolve_metric(BestSide(float(allowance))), data=values)
    return fitter.for_problem(carving).grower.grow(TreeJob(settings, weights, seed, threads))


def _spent_and_earned(
    tree: Tree, calibration: Calibration, directions: np.ndarray, cap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Under each node, once the tree keeps its budget: the weight that this cap holds, and all earnings."""
    answers, weight = within_budget(tree, calibration, directions).decision, tree.weight * (tree.left < 0)
    earned = weight * earnings_of(tree, calibration)[np.arange(tree.n_nodes), answers]
    return sum_up(tree.left, weight * (calibration.caps.cap_of[answers] == cap)), sum_up(tree.left, earned)
