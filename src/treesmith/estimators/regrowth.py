"""Grow on from some leaves of a tree, leaving the rest as it is."""

import copy
import heapq
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.editing.answers import fixed_leaves
from treesmith.editing.reading import at_node
from treesmith.estimators.evidence import Evidence, total_weight
from treesmith.estimators.fitting import Fit
from treesmith.estimators.honesty import is_honest
from treesmith.growing.figures import rows_by_node
from treesmith.threads import Team, thread_count
from treesmith.tree.edit import graft
from treesmith.tree.model import Model
from treesmith.tree.prune import keep_splits
from treesmith.tree.shape import depths, index_of
from treesmith.tree.tree import Tree


def chosen_leaves(model: Model, numbers: list[int] | None) -> list[int]:
    """The indices of these leaves; by default, of all whose answer is not fixed."""
    tree, fixed = model.trees[0], fixed_leaves(model)
    if numbers is None:
        return np.setdiff1d(np.flatnonzero(tree.left < 0), list(fixed.values())).tolist()
    leaves = {index_of(tree, number): int(number) for number in numbers}
    for leaf, number in leaves.items():
        with at_node(number):
            if tree.left[leaf] >= 0:
                raise ValueError("It is a split, and a tree grows on from leaves; collapse it first.")
            if number in fixed:
                raise ValueError("Its answer is fixed; release it first, by set_answer with None.")
    return list(leaves)


def grown(
    model: Model, leaves: list[int], evidence: Evidence, levels: int | None, size: Mapping[str, Any]
) -> Model:
    """`size` holds those of max_depth, max_leaf_nodes and ccp_alpha that limit the whole tree."""
    tree, training = model.trees[0], evidence.training
    evidence.be_honest()
    rows, starts, stops = rows_by_node(tree, training.X, training.weights)
    compiled = training.compile()
    sizes = compiled.describe(rows, starts, stops, tree.left, training.weights).size
    most_splits = None if size.get("max_leaf_nodes") is None else size["max_leaf_nodes"] - tree.n_leaves
    depth, subtrees = depths(tree), {}
    with Team(thread_count(evidence.estimator.n_jobs)) as team, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* for every cut of the root")  # such a leaf simply stays one
        for leaf, seed in zip(leaves, evidence.estimator._draw_seeds(len(leaves)), strict=True):
            room = [levels, None if size.get("max_depth") is None else size["max_depth"] - depth[leaf]]
            max_depth = min((it for it in room if it is not None), default=None)
            is_full = any(it is not None and it < 1 for it in (max_depth, most_splits))
            if is_full or stops[leaf] - starts[leaf] < 2 or not sizes[leaf] > 0:
                continue
            own_rows = np.sort(rows[starts[leaf] : stops[leaf]])
            own = training.take(own_rows)
            local = _for_subtree(
                evidence, total_weight(own), sizes[leaf] / sizes[0], size.get("ccp_alpha", 0.0)
            )
            local.max_depth, local.max_leaf_nodes = max_depth, most_splits and most_splits + 1
            if not is_honest(training.metric):
                subtrees[leaf] = Fit(local, own, team).grow(own.weights, seed, team, True)
            elif evidence.choosing[own_rows].any():
                parts = evidence.choosing[own_rows], evidence.answering[own_rows]
                subtrees[leaf] = Fit(local, own, team).grow(None, seed, team, parts=parts)
    if most_splits is not None:
        subtrees = _best_splits(subtrees, most_splits)
    subtrees = {
        leaf: _answering_as(subtree, tree) for leaf, subtree in subtrees.items() if subtree.n_nodes > 1
    }
    return replace(model, trees=(graft(tree, subtrees),)) if subtrees else model


def _for_subtree(evidence: Evidence, weight: float, share: float, ccp_alpha: float) -> Any:
    """The estimator with its limits, which are relative to the whole tree, restated for a part of it."""
    local, settings = copy.copy(evidence.estimator), evidence.settings
    local.min_samples_split, local.min_samples_leaf = settings.min_rows_to_split, settings.min_leaf_rows
    local.min_weight_fraction_leaf = settings.min_leaf_share * total_weight(evidence.training) / weight
    local.min_impurity_decrease = settings.min_gain / share
    local.ccp_alpha = ccp_alpha / share
    return local


def _best_splits(subtrees: dict[int, Tree], count: int) -> dict[int, Tree]:
    """The subtrees cut back to the first splits of best-first growth across them all."""
    trees = list(subtrees.values())
    keep = [np.zeros(tree.n_nodes, bool) for tree in trees]
    frontier = sorted((-tree.gain[0], k, 0) for k, tree in enumerate(trees) if tree.n_nodes > 1)
    while frontier and count > 0:
        _, k, node = heapq.heappop(frontier)
        keep[k][node], count = True, count - 1
        for child in (trees[k].left[node], trees[k].left[node] + 1):
            if trees[k].left[child] >= 0:
                heapq.heappush(frontier, (-trees[k].gain[child], k, child))
    return dict(zip(subtrees, map(keep_splits, trees, keep), strict=True))


def _answering_as(subtree: Tree, tree: Tree) -> Tree:
    """Only its splits are wanted, and another metric's scores may differ in number from the tree's."""
    return replace(subtree, scores=np.full((subtree.n_nodes, tree.scores.shape[1]), np.nan), errors=None)
