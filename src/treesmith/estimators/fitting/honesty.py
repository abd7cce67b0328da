"""Honest trees: some rows choose the splits, and the others give the answers."""

from typing import Any

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.growing.figures import refit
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
    tree: Tree, X: np.ndarray, compiled: CompiledMetric, choosing: Any, answering: np.ndarray
) -> Tree:
    """The figures of the answering rows, without the splits that the metric disqualifies on those rows."""
    if tree.n_nodes > 1:
        tree = refit(tree, X, compiled, answering)
        if (unfit := unfit_splits(tree)).any():
            tree = refit(bypass(tree, unfit), X, compiled, answering)
    # With no split, nothing was chosen, so every row may answer.
    return with_every_answer(tree) if tree.n_nodes > 1 else refit(tree, X, compiled, choosing + answering)


def unfit_splits(tree: Tree) -> np.ndarray:
    has_rows = tree.n_rows > 0
    return (tree.left >= 0) & ~(np.isfinite(tree.delta) & has_rows[tree.left] & has_rows[tree.left + 1])
