"""Grow on from some leaves of a tree, leaving the rest as it is."""

import heapq
import itertools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.editing.answers import fixed_leaves
from treesmith.editing.from_nodes import at_node
from treesmith.editing.session import Evidence
from treesmith.fitting.honesty import is_honest
from treesmith.fitting.tree import Fit, Parts
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.search.node_statistics import rows_by_node
from treesmith.splitting.settings import NO_LIMIT
from treesmith.tree.builder import graft_splits
from treesmith.tree.model import Model
from treesmith.tree.prune import keep_splits
from treesmith.tree.shape import depths, index_of
from treesmith.tree.tree import Tree

CELLS_PER_FIT = 100_000  # rows times features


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
    figures = training.compile().describe(rows, starts, stops, tree.left, training.weights)
    sizes, weights = figures.size, figures.weight
    if is_honest(training.metric):  # the limit is on the rows that give the leaves their figures
        running = np.append(0, evidence.answering[rows].cumsum())
        weights = running[stops] - running[starts]
    depth_left = np.minimum(min(levels or NO_LIMIT, NO_LIMIT), _limit(size, "max_depth") - depths(tree))
    most_splits = _limit(size, "max_leaf_nodes") - tree.n_leaves
    can_grow = (depth_left > 0) & (most_splits > 0) & (stops - starts > 1) & (sizes > 0) & (weights > 0)
    seeds = dict(zip(leaves, evidence.estimator._draw_seeds(len(leaves)), strict=True))
    rows_of = {leaf: rows[starts[leaf] : stops[leaf]] for leaf in leaves if can_grow[leaf]}
    subtrees = {}
    with ThreadPool(thread_count(evidence.estimator.n_jobs)) as threads, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* for every cut of the root")  # such a leaf simply stays one
        for leaf, fit, parts in _fits(evidence, rows_of, threads):
            # These limits are relative to the whole tree, and are restated for a part of it.
            share, whole = sizes[leaf] / sizes[0], evidence.settings
            fit.ccp_alpha = size.get("ccp_alpha", 0.0) / share
            fit.settings = replace(
                whole,
                max_depth=int(depth_left[leaf]),
                max_leaves=most_splits + 1 if size.get("max_leaf_nodes") else NO_LIMIT,
                min_leaf_share=whole.min_leaf_share * weights[0] / weights[leaf],
                min_gain=whole.min_gain / share,
            )
            subtrees[leaf] = fit.grow(None, seeds[leaf], threads, parts=parts)
    if size.get("max_leaf_nodes"):
        subtrees = _best_splits(subtrees, most_splits)
    subtrees = {leaf: it for leaf, it in subtrees.items() if it.n_nodes > 1}
    return replace(model, trees=(graft_splits(tree, subtrees),)) if subtrees else model


def _limit(size: Mapping[str, Any], name: str) -> int:
    return NO_LIMIT if size.get(name) is None else min(size[name], NO_LIMIT)


def _fits(
    evidence: Evidence, rows_of: dict[int, np.ndarray], threads: ThreadPool
) -> Iterator[tuple[int, Fit, Parts]]:
    """For each leaf, a fit that holds its rows, and the weights that pick them out.

    Making a fit costs more than growing a small leaf, but each leaf pays for all its fit's rows.
    """
    training = evidence.training
    ends = np.cumsum([len(rows) for rows in rows_of.values()]) * training.X.shape[1]
    for _, group in itertools.groupby(zip(ends // CELLS_PER_FIT, rows_of, strict=True), lambda it: it[0]):
        leaves = [leaf for _, leaf in group]
        shared = np.sort(np.concatenate([rows_of[leaf] for leaf in leaves]))
        fit = Fit(evidence.estimator, training.take(shared), threads)
        for leaf in leaves:
            is_own = np.zeros(len(shared))
            is_own[np.searchsorted(shared, rows_of[leaf])] = 1.0
            choosing = is_own if evidence.choosing is None else is_own * evidence.choosing[shared]
            answering = is_own * evidence.answering[shared] if is_honest(training.metric) else None
            if choosing.any():
                yield leaf, fit, (choosing, answering)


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
