"""What a search proved of a tree. It is kept in the model's settings, and lapses once the tree is changed."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.data.schema import MAX_EXHAUSTIVE_CATEGORIES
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
    """No tree of `max_depth` within these limits beats the model by more than the `gap`, per training row."""

    max_depth: int
    gap: float
    cause: str | None = None  # a key of CAUSES, if there is a gap
    min_samples_leaf: int = 1
    min_samples_split: int = 2
    min_weight_fraction_leaf: float = 0.0
    ccp_alpha: float = 0.0
    has_budget: bool = False
    columns: tuple[str, ...] = ()  # the labels of those with too many categories, if they are the cause

    def sentence(self, metric_name: str) -> str:
        rival = f"tree of depth {self.max_depth}{self._limits()}"
        price = f", once each leaf is charged a ccp_alpha of {self.ccp_alpha:.4g}" if self.ccp_alpha else ""
        if not self.gap:
            return f"Proved optimal: no {rival} does better on the training rows{price}."
        amount = f" by up to {self.gap:.4g} of {metric_name} per row" if self.gap < np.inf else ""
        cause = f", as {CAUSES[self.cause]}" if self.cause in CAUSES else ""
        return f"Not proved optimal{cause}: a {rival} may do better{amount}{price}.{self._remedy()}"

    def _remedy(self) -> str:
        if not self.columns:
            return ""
        return (
            f" For a proof, drop {', '.join(self.columns)}, or merge categories until "
            f"{'each' if len(self.columns) > 1 else 'it'} has at most {MAX_EXHAUSTIVE_CATEGORIES}."
        )

    def _limits(self) -> str:
        sizes = []
        if self.min_samples_leaf > 1:
            sizes.append(f"{self.min_samples_leaf:,} rows in each leaf")
        if self.min_samples_split > 2 * self.min_samples_leaf:
            sizes.append(f"{self.min_samples_split:,} rows at each split")
        if self.min_weight_fraction_leaf > 0:
            sizes.append(f"{self.min_weight_fraction_leaf:.4g} of the weight in each leaf")
        budget = " within the budget" if self.has_budget else ""
        return f"{budget} with at least {' and '.join(sizes)}" if sizes else budget


def with_optimality(model: Model, optimality: Optimality) -> Model:
    stored = optimality._asdict() | {"columns": list(optimality.columns), "of": _digest(model)}
    return replace(model, settings=model.settings | {OPTIMALITY: stored})


def optimality_of(model: Model) -> Optimality | None:
    """None unless the model still has the splits and the answers that a search gave it."""
    stored = model.settings.get(OPTIMALITY)
    if not isinstance(stored, dict) or stored.get("of") != _digest(model):
        return None
    try:
        limits = {
            name: type(default)(stored.get(name, default))
            for name, default in Optimality._field_defaults.items()
            if default is not None
        }
        limits["columns"] = tuple(map(str, limits["columns"]))
        return Optimality(
            int(stored["max_depth"]), float(stored["gap"]), stored["cause"] and str(stored["cause"]), **limits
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
