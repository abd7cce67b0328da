"""Grow on from some leaves of a tree, leaving the rest as it is."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from treesmith.editing.from_nodes import at_node
from treesmith.editing.session import EditSession
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import TreeFitter, new_fitter
from treesmith.fitting.honesty import RowRoles
from treesmith.fitting.optimal import OptimalFit
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import Fitted
from treesmith.fitting.tree import fit_tree
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.search.finalize import best_first
from treesmith.search.node_statistics import rows_by_node
from treesmith.splitting.settings import NO_LIMIT
from treesmith.tree.builder import graft_splits
from treesmith.tree.model import Model
from treesmith.tree.prune import keep_splits
from treesmith.tree.shape import depths, index_of

VALUES_PER_FITTER = 100_000  # rows times features
PRICE_ROUNDS = 3


def chosen_leaves(model: Model, numbers: list[int] | None) -> list[int]:
    """The indices of these leaves; by default, of all whose answer is not fixed."""
    tree = model.trees[0]
    if numbers is None:
        return np.flatnonzero((tree.left < 0) & ~tree.is_fixed).tolist()
    leaves = {index_of(tree, number): int(number) for number in numbers}
    for leaf, number in leaves.items():
        with at_node(number):
            if tree.left[leaf] >= 0:
                raise ValueError("It is a split, and a tree grows on from leaves; collapse it first.")
            if tree.is_fixed[leaf]:
                raise ValueError("Its answer is fixed; release it first, by set_answer with None.")
    return list(leaves)


def grow_from_leaves(
    model: Model,
    leaves: list[int],
    session: EditSession,
    levels: int | None,
    size: Mapping[str, Any],
    excluded: Collection[int] = (),
) -> Fitted:
    """`size` holds those of max_depth, max_leaf_nodes and ccp_alpha that limit the whole tree.

    No new split uses one of the `excluded` features.
    """
    tree, problem = model.trees[0], session.problem
    if session.config.search == "optimal" and session.unpriced:
        raise ValueError("search='optimal' cannot share a budget among branches. Use search='refine'.")
    session = session.for_choosing_splits()
    rows, starts, stops = rows_by_node(tree, problem.X, problem.weights)
    nodes = session.compiled.node_statistics(rows, starts, stops, tree.left, problem.weights)
    sizes, weights = nodes.size, nodes.weight
    if session.roles.answering is not None:  # the limit is on the rows that give the leaves their statistics
        running = np.append(0, session.roles.answering[rows].cumsum())
        weights = running[stops] - running[starts]
    depth_left = np.minimum(min(levels or NO_LIMIT, NO_LIMIT), _limit(size, "max_depth") - depths(tree))
    most_splits = _limit(size, "max_leaf_nodes") - tree.n_leaves
    can_grow = (depth_left > 0) & (most_splits > 0) & (stops - starts > 1) & (sizes > 0) & (weights > 0)
    seeds = dict(zip(leaves, session.config.draw_seeds(len(leaves)), strict=True))
    rows_of = {leaf: rows[starts[leaf] : stops[leaf]] for leaf in leaves if can_grow[leaf]}
    subtrees = {}
    with ThreadPool(thread_count(session.config.n_jobs)) as threads:
        for leaf, fitter, roles in _fitters(session, rows_of, excluded, threads):
            # These limits are relative to the whole tree, and are restated for a part of it.
            share, whole = sizes[leaf] / sizes[0], session.settings
            settings = replace(
                whole,
                max_depth=int(depth_left[leaf]),
                max_leaves=most_splits + 1 if size.get("max_leaf_nodes") else NO_LIMIT,
                min_leaf_share=whole.min_leaf_share * weights[0] / weights[leaf],
                min_gain=whole.min_gain / share,
                is_subtree=True,
            )
            fitter = replace(fitter, settings=settings)
            subtree = fitter.choose_splits(roles.choosing, seeds[leaf], threads)
            ccp_alpha = size.get("ccp_alpha", 0.0) / share
            subtrees[leaf] = subtree = fitter.finish(subtree, roles, ccp_alpha)
            if session.config.search == "optimal":
                fitter = replace(fitter, ccp_alpha=ccp_alpha)
                search = OptimalFit(fitter, session.config, seeds[leaf], threads)
                subtrees[leaf] = search.best_tree(fitter, subtree, subtree)[0]
    if size.get("max_leaf_nodes"):
        keep = best_first(
            [(new.left, new.gain, range(new.n_nodes)) for new in subtrees.values()], most_splits
        )
        subtrees = dict(zip(subtrees, map(keep_splits, subtrees.values(), keep), strict=True))
    subtrees = {leaf: new for leaf, new in subtrees.items() if new.n_nodes > 1}
    return session.refit(replace(model, trees=(graft_splits(tree, subtrees),)) if subtrees else model)


def grow_at_best_prices(
    model: Model,
    leaves: list[int],
    session: EditSession,
    config: FitConfig,
    depth: int,
    excluded: Collection[int],
) -> Fitted:
    """Grow down to a depth. The price of a flag follows from the tree, so several are tried."""
    problem, tree = session.problem, model.trees[0]
    has_prices = bool(problem.budget or problem.metric.calibration)
    if has_prices and tree.n_nodes == 1:  # `fit` can also shape the leaves to use up the budget
        config = replace(config, max_depth=depth, max_leaf_nodes=None, ccp_alpha=0.0)
        whole = fit_tree(without_features(problem, excluded), config).model.trees[0]
        return session.refit(
            replace(model, trees=(graft_splits(tree, {0: whole}),)) if whole.n_nodes > 1 else model
        )
    grown: list[Fitted] = []
    for _ in range(PRICE_ROUNDS if has_prices and config.search != "optimal" else 1):
        priced = session.at_prices_of(grown[-1].model if grown else model)
        if grown and priced is session:
            break
        growing = replace(priced, config=replace(config, min_samples_leaf=session.config.min_samples_leaf))
        grown.append(grow_from_leaves(model, leaves, growing, None, {"max_depth": depth}, excluded))
    if len(grown) == 1:
        return grown[0]
    return max(grown, key=lambda fitted: problem.score(problem.answers(fitted.model.predictor)))


def without_features(problem: Problem, features: Collection[int]) -> Problem:
    """The problem with one value in each of these columns, so that no search can split on them."""
    if not features:
        return problem
    X = problem.X.copy()
    X[:, list(features)] = 0
    return replace(problem, X=X)


def _limit(size: Mapping[str, Any], name: str) -> int:
    return NO_LIMIT if size.get(name) is None else min(size[name], NO_LIMIT)


def _fitters(
    session: EditSession, rows_of: dict[int, np.ndarray], excluded: Collection[int], threads: ThreadPool
) -> Iterator[tuple[int, TreeFitter, RowRoles]]:
    """For each leaf, a fitter that holds its rows, and the weights that pick them out.

    Making a fitter costs more than growing a small leaf, but each leaf pays for all its fitter's rows. So
    small leaves share one, unless the search is the optimal one, which takes all of a fitter's rows.
    """
    problem, (choosing, answering) = session.problem, session.roles
    ends = np.cumsum([len(rows) for rows in rows_of.values()]) * problem.X.shape[1]
    batches = ends if session.config.search == "optimal" else ends // VALUES_PER_FITTER
    for _, group in itertools.groupby(zip(batches, rows_of, strict=True), itemgetter(0)):
        leaves = [leaf for _, leaf in group]
        shared = np.sort(np.concatenate([rows_of[leaf] for leaf in leaves]))
        part = replace(without_features(problem.take(shared), excluded), budget=None)
        fitter = new_fitter(part, session.config, threads)
        for leaf in leaves:
            in_leaf = np.zeros(len(shared))
            in_leaf[np.searchsorted(shared, rows_of[leaf])] = 1.0
            weights = in_leaf if choosing is None else in_leaf * choosing[shared]
            if weights.any():
                yield (
                    leaf,
                    fitter,
                    RowRoles(weights, None if answering is None else in_leaf * answering[shared]),
                )
