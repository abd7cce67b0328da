"""Keep a model's budget through the edits that see no rows."""

from dataclasses import replace

import numpy as np

from treesmith.fitting.record import budget_of
from treesmith.metrics.budget import BUDGET_ROUNDING, Budget
from treesmith.tree.flags import monotone_flags
from treesmith.tree.model import Model
from treesmith.tree.shape import index_of, numbers
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text


def with_collapsed_in_budget(before: Model, after: Model, directions: np.ndarray) -> Model:
    """Give free answers to the leaves that were splits, the poorest first, until the budget holds."""
    if (budget := budget_of(before)) is None:
        return after
    old, tree = before.trees[0], after.trees[0]
    spent = [_most_weight(old, _capped(old, budget, cap)) for cap in range(len(budget.caps))]
    rooms = np.maximum(budget.shares * old.weight[0], spent)  # the user may have spent more
    number_of, leaves = numbers(tree), np.flatnonzero((tree.left < 0) & (budget.cap_of[tree.decision] >= 0))
    new = [leaf for leaf in leaves.tolist() if old.left[index_of(old, number_of[leaf])] >= 0]
    return _freed_to_fit(after, budget, new, rooms, directions)


def with_released_in_budget(model: Model, number: int, directions: np.ndarray) -> Model:
    """Give a free answer to a leaf whose answer is no longer fixed, unless the budget holds."""
    if (budget := budget_of(model)) is None:
        return model
    tree = model.trees[0]
    return _freed_to_fit(model, budget, [index_of(tree, number)], budget.shares * tree.weight[0], directions)


def require_budget(model: Model, number: int) -> None:
    """Refuse a split that was replaced without data, if the rows might now break the budget."""
    if (budget := budget_of(model)) is None:
        return
    tree = model.trees[0]
    for cap, room in enumerate(budget.shares * tree.weight[0]):
        if _most_weight(tree, _capped(tree, budget, cap) & ~tree.is_fixed) > room * (1 + BUDGET_ROUNDING):
            raise ValueError(
                f"With another split at node {node_number_text(int(number))}, other rows reach the leaves "
                f"below it, which may break {model.metric_name}'s budget. Pass X and y to replace_split."
            )


def _freed_to_fit(
    model: Model, budget: Budget, leaves: list[int], rooms: np.ndarray, directions: np.ndarray
) -> Model:
    tree = model.trees[0]
    leads, free = budget.leads(tree.scores), budget.best_answers(tree.scores)
    for cap, room in enumerate(rooms):
        capped = _capped(tree, budget, cap)
        kept = capped.copy()
        for leaf in sorted(leaves, key=leads[:, cap].item):
            if _most_weight(tree, kept) > room * (1 + BUDGET_ROUNDING):
                kept[leaf] = False
        ordered = monotone_flags(tree, kept | tree.is_fixed, budget.caps[cap].answers[0], directions)
        kept = np.where(tree.is_fixed, kept, ordered)
        tree = tree.with_decision(np.where(capped & ~kept, free, tree.decision))
    return replace(model, trees=(tree,))


def _capped(tree: Tree, budget: Budget, cap: int) -> np.ndarray:
    """Which nodes are leaves with an answer of this cap."""
    return (tree.left < 0) & (budget.cap_of[tree.decision] == cap)


def _most_weight(tree: Tree, leaves: np.ndarray) -> float:
    """The weight of the marked leaves; where some nodes' weights are not known, the most that it can be."""
    weight = np.nan_to_num(tree.weight, nan=np.inf, posinf=np.inf).tolist()
    most, left = np.where(leaves, weight, 0.0).tolist(), tree.left.tolist()
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():
        most[node] = min(most[left[node]] + most[left[node] + 1], weight[node])
    return most[0]
