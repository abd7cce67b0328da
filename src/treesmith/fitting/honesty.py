"""Honest trees: some rows choose the splits, and the others give the answers."""

from typing import Any

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.search.node_statistics import refit
from treesmith.splitting.settings import GrowthSettings
from treesmith.tree.edit import bypass, with_every_answer
from treesmith.tree.tree import Tree


def is_honest(metric: Any) -> bool:
    return bool(getattr(metric, "honest", False))


def halves(weights: np.ndarray | None, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the rows that choose and of those that answer. A row drawn twice is in one half only."""
    weights = np.ones(n_rows) if weights is None else weights
    rows = np.random.default_rng([seed, 1]).permutation(np.flatnonzero(weights))
    choosing = weights.copy()
    choosing[rows[: len(rows) // 2]] = 0.0
    return choosing, weights - choosing


def with_honest_answers(
    tree: Tree,
    X: np.ndarray,
    compiled: CompiledMetric,
    choosing: Any,
    answering: np.ndarray,
    settings: GrowthSettings,
) -> Tree:
    """The figures of the answering rows, without the splits that the metric or a limit forbids on them."""
    if tree.n_nodes > 1:
        tree = refit(tree, X, compiled, answering)
        if (unfit := unfit_splits(tree, settings)).any():
            tree = refit(bypass(tree, unfit), X, compiled, answering)
    # With no split, nothing was chosen, so every row may answer.
    return with_every_answer(tree) if tree.n_nodes > 1 else refit(tree, X, compiled, choosing + answering)


def unfit_splits(tree: Tree, settings: GrowthSettings) -> np.ndarray:
    is_large = (tree.n_rows >= settings.min_leaf_rows) & (
        tree.weight >= settings.min_leaf_share * tree.weight[0]
    )
    is_allowed = is_large[tree.left] & is_large[tree.left + 1] & (tree.n_rows >= settings.min_rows_to_split)
    return (tree.left >= 0) & ~(np.isfinite(tree.delta) & is_allowed)
