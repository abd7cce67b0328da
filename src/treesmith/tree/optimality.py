"""What a search proved of a tree. It is kept in the model's settings, and lapses once the tree is changed."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.tree.model import Model
from treesmith.tree.shape import numbers
from treesmith.tree.splits import split_at

OPTIMALITY = "optimality"  # a key of `Model.settings`

# Why a gap is left, and the words for it. Files hold the keys.
TIME_LIMIT, INTERRUPTED, MANY_LEVELS, BUDGET = "time_limit", "interrupted", "many_levels", "budget"
CAUSES = {
    TIME_LIMIT: "the search reached its time_limit",
    INTERRUPTED: "the search was interrupted",
    MANY_LEVELS: "not every set of a column's many categories was tried",
    BUDGET: "not every tree within the budget was tried",
}


class Optimality(NamedTuple):
    """No tree of `max_depth` beats the model by more than the `gap`, per training row."""

    max_depth: int
    gap: float
    cause: str | None = None  # a key of CAUSES, if there is a gap

    def sentence(self, metric_name: str) -> str:
        if not self.gap:
            return f"Proved optimal: no tree of depth {self.max_depth} does better on the training rows."
        amount = f" by up to {self.gap:.4g} of {metric_name} per row" if self.gap < np.inf else ""
        cause = f", as {CAUSES[self.cause]}" if self.cause in CAUSES else ""
        return f"Not proved optimal{cause}: a tree of depth {self.max_depth} may do better{amount}."


def with_optimality(model: Model, optimality: Optimality) -> Model:
    return replace(
        model, settings=model.settings | {OPTIMALITY: optimality._asdict() | {"of": _digest(model)}}
    )


def optimality_of(model: Model) -> Optimality | None:
    """None unless the model still has the splits and the answers that a search gave it."""
    stored = model.settings.get(OPTIMALITY)
    if not isinstance(stored, dict) or stored.get("of") != _digest(model):
        return None
    try:
        return Optimality(
            int(stored["max_depth"]), float(stored["gap"]), stored["cause"] and str(stored["cause"])
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _digest(model: Model) -> str:
    """Nodes go by their printed numbers, as a file may list them in another order."""
    tree = model.trees[0]
    answers = tree.scores + 0.0 if model.schema.answers is None else tree.decision
    nodes = sorted(
        (
            number,
            repr(answers[node].tolist() if tree.left[node] < 0 else tuple(split_at(tree, node).entries())),
        )
        for node, number in enumerate(numbers(tree))
    )
    return hashlib.sha256("".join(f"{number:x}{text}" for number, text in nodes).encode()).hexdigest()[:16]
