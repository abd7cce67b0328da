"""Keep a model's budget of flags through the edits that see no rows."""

from dataclasses import replace

import numpy as np

from treesmith.fitting.record import BUDGET
from treesmith.metrics.flags import BUDGET_ROUNDING
from treesmith.tree.flags import flagged_leaves, monotone_flags, with_flags
from treesmith.tree.model import Model
from treesmith.tree.shape import index_of, numbers
from treesmith.tree.tree import Tree
from treesmith.tree.wording import node_number_text


def with_collapsed_in_budget(before: Model, after: Model, directions: np.ndarray) -> Model:
    """Unflag the leaves that were splits, those of least value first, until the flags fit the budget."""
    if BUDGET not in before.settings:
        return after
    old, tree = before.trees[0], after.trees[0]
    room, positive = _budget(before)
    room = max(room, _most_flagged(old, flagged_leaves(old, positive)))  # the user may have spent more
    number_of, leaves = numbers(tree), np.flatnonzero(flagged_leaves(tree, positive)).tolist()
    new = [leaf for leaf in leaves if old.left[index_of(old, number_of[leaf])] >= 0]
    return _unflagged_to_fit(after, new, room, directions)


def with_released_in_budget(model: Model, number: int, directions: np.ndarray) -> Model:
    """Unflag a leaf whose answer is no longer fixed, unless the flags fit."""
    if BUDGET not in model.settings:
        return model
    return _unflagged_to_fit(model, [index_of(model.trees[0], number)], _budget(model)[0], directions)


def _unflagged_to_fit(model: Model, leaves: list[int], room: float, directions: np.ndarray) -> Model:
    tree, positive = model.trees[0], _budget(model)[1]
    flags = flagged_leaves(tree, positive)
    for leaf in sorted(leaves, key=lambda leaf: tree.scores[leaf, positive]):
        if _most_flagged(tree, flags) > room * (1 + BUDGET_ROUNDING):
            flags[leaf] = False
    flags = np.where(tree.is_fixed, flags, monotone_flags(tree, flags | tree.is_fixed, positive, directions))
    return replace(model, trees=(with_flags(tree, flags, positive),))


def require_budget(model: Model, number: int) -> None:
    """Refuse a split that was replaced without data, if the rows might now break the budget."""
    if BUDGET not in model.settings:
        return
    tree = model.trees[0]
    room, positive = _budget(model)
    flags = flagged_leaves(tree, positive) & ~tree.is_fixed
    if _most_flagged(tree, flags) > room * (1 + BUDGET_ROUNDING):
        raise ValueError(
            f"With another split at node {node_number_text(int(number))}, other rows reach the flagged "
            f"leaves below it, which may break {model.metric_name}'s budget. Pass X and y to replace_split."
        )


def _budget(model: Model) -> tuple[float, int]:
    """The weight that may be flagged, and the index of the positive class."""
    budget = model.settings[BUDGET]
    try:
        return float(budget["share"]) * model.trees[0].weight[0], (0, 1).index(budget["class"])
    except (KeyError, TypeError, ValueError):
        raise ValueError(f'settings.{BUDGET} must be like {{"share": 0.05, "class": 1}}.') from None


def _most_flagged(tree: Tree, flags: np.ndarray) -> float:
    """The flagged weight; where some nodes' weights are not known, the most that it can be."""
    weight = np.nan_to_num(tree.weight, nan=np.inf, posinf=np.inf).tolist()
    most, left = np.where(flags, weight, 0.0).tolist(), tree.left.tolist()
    for node in np.flatnonzero(tree.left >= 0)[::-1].tolist():
        most[node] = min(most[left[node]] + most[left[node] + 1], weight[node])
    return most[0]
