"""Honest trees: some rows choose the splits, and the others give the answers."""

from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.data.sparse import Matrix
from treesmith.runtime.random_streams import RandomStream
from treesmith.search.node_statistics import refit
from treesmith.splitting.settings import GrowthSettings
from treesmith.tree.edit import bypass, with_every_answer
from treesmith.tree.tree import Tree


class RowRoles(NamedTuple):
    """The weights of the rows that choose a tree's splits, and of those that give its answers."""

    choosing: np.ndarray | None  # None: every row, with a weight of 1
    answering: np.ndarray | None = None  # None: the rows that choose


def honest_halves(weights: np.ndarray | None, n_rows: int, seed: int) -> RowRoles:
    """A row that a bootstrap drew twice is in one half only."""
    weights = np.ones(n_rows) if weights is None else weights
    rows = RandomStream.HONEST_HALVES.generator(seed).permutation(np.flatnonzero(weights))
    choosing = weights.copy()
    choosing[rows[: len(rows) // 2]] = 0.0
    return RowRoles(choosing, weights - choosing)


def with_honest_answers(
    tree: Tree, X: Matrix, compiled: CompiledMetric, roles: RowRoles, settings: GrowthSettings
) -> Tree:
    """The statistics of the answering rows, without the splits that the metric or a limit forbids on them."""
    if roles.choosing is None or roles.answering is None:
        return tree
    if tree.n_nodes > 1:
        tree = refit(tree, X, compiled, roles.answering)
        if (forbidden := _forbidden_splits(tree, settings)).any():
            tree = refit(bypass(tree, forbidden), X, compiled, roles.answering)
    if tree.n_nodes > 1:
        return with_every_answer(tree)
    return refit(tree, X, compiled, roles.choosing + roles.answering)  # nothing was chosen, so all may answer


def _forbidden_splits(tree: Tree, settings: GrowthSettings) -> np.ndarray:
    is_large = (tree.n_rows >= settings.min_leaf_rows) & (
        tree.weight >= settings.min_leaf_share * tree.weight[0]
    )
    is_allowed = is_large[tree.left] & is_large[tree.left + 1] & (tree.n_rows >= settings.min_rows_to_split)
    return (tree.left >= 0) & ~(np.isfinite(tree.delta) & is_allowed)
