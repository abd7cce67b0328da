"""Grow on from some leaves of a tree, leaving the rest as it is."""

import itertools
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from treesmith.data.sparse import with_zeros
from treesmith.editing.changes import collapsed
from treesmith.editing.from_nodes import at_node
from treesmith.editing.session import EditSession
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import TreeFitter, new_fitter
from treesmith.fitting.honesty import RowRoles
from treesmith.fitting.optimal import OptimalFit
from treesmith.fitting.problem import Problem
from treesmith.fitting.record import Fitted
from treesmith.fitting.tree import fit_tree
from treesmith.metrics.budget import Budget, Cap
from treesmith.runtime.threads import ThreadPool, thread_count
from treesmith.search.finalize import best_first
from treesmith.search.node_statistics import rows_by_node
from treesmith.splitting.settings import NO_LIMIT
from treesmith.tree.builder import graft_splits
from treesmith.tree.model import Model
from treesmith.tree.prune import keep_splits
from treesmith.tree.shape import depths, index_of, numbers
from treesmith.tree.tree import Tree

VALUES_PER_FITTER = 100_000  # rows times features, of the small leaves that share one fitter
PRICE_ROUNDS = 3  # of growing a branch, each at the prices that the last one's tree needs
MAX_FITTED_BRANCHES = 4  # that `fit` also grows, under a budget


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
    excluded: Collection[int],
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
        return _with_fitted_branch(model, 0, session, without_features(problem, excluded), config, depth)
    grown: list[Fitted] = []
    for _ in range(PRICE_ROUNDS if has_prices and config.search != "optimal" else 1):
        priced = session.at_prices_of(grown[-1].model if grown else model)
        if grown and priced is session:
            break
        growing = replace(priced, config=replace(config, min_samples_leaf=session.config.min_samples_leaf))
        grown.append(grow_from_leaves(model, leaves, growing, None, {"max_depth": depth}, excluded))

    def score(fitted: Fitted) -> float:
        return problem.score(problem.answers(fitted.model.predictor))

    best = max(grown, key=score) if len(grown) > 1 else grown[0]
    if not problem.budget or config.search == "optimal":
        return best
    # A price alone may give leaves that are too large for the budget, so `fit` tries the largest branches.
    rows, starts, stops = rows_by_node(tree, problem.X, problem.weights)
    levels, number_of = depth - depths(tree), numbers(tree)
    growable = [leaf for leaf in leaves if levels[leaf] > 0 and stops[leaf] - starts[leaf] > 1]
    for leaf in sorted(growable, key=(starts - stops).item)[:MAX_FITTED_BRANCHES]:
        rest = collapsed(best.model, [number_of[leaf]])
        index = index_of(rest.trees[0], number_of[leaf])
        part = without_features(problem.take(np.sort(rows[starts[leaf] : stops[leaf]])), excluded)
        part = replace(part, budget=_budget_left(problem.budget, rest.trees[0], index))
        best = max(
            best, _with_fitted_branch(rest, index, session, part, config, levels.item(leaf)), key=score
        )
    return best


def _with_fitted_branch(
    model: Model, leaf: int, session: EditSession, part: Problem, config: FitConfig, levels: int
) -> Fitted:
    """The model with the tree that `fit` grows on a leaf's rows, which are `part`, in that leaf's place."""
    config = replace(config, max_depth=levels, max_leaf_nodes=None, ccp_alpha=0.0, budget=None)
    with warnings.catch_warnings():
        if leaf:  # the limits and the warning of an unspent budget are about the whole tree, not a branch
            share = part.total_weight / session.problem.total_weight
            config = replace(
                config,
                min_samples_leaf=session.settings.min_leaf_rows,
                min_samples_split=session.settings.min_rows_to_split,
                min_weight_fraction_leaf=min(session.settings.min_leaf_share / share, 0.5),
                min_impurity_decrease=config.min_impurity_decrease / share,
            )
            warnings.filterwarnings("ignore", "The model spends none")
        branch = fit_tree(part, config).model.trees[0]
    if branch.n_nodes > 1:
        model = replace(model, trees=(graft_splits(model.trees[0], {leaf: branch}),))
    return session.refit(model)


def _budget_left(budget: Budget, tree: Tree, leaf: int) -> Budget:
    """What the other leaves do not spend, as shares of this one's weight."""
    others = np.where((tree.left < 0) & (np.arange(tree.n_nodes) != leaf), np.nan_to_num(tree.weight), 0.0)
    spent = np.bincount(budget.cap_of[tree.decision] + 1, others, len(budget.caps) + 1)[1:]
    shares = np.clip((budget.shares * tree.weight[0] - spent) / tree.weight[leaf], 0, 1).tolist()
    return budget._replace(caps=tuple(map(Cap, shares, (cap.answers for cap in budget.caps))))


def without_features(problem: Problem, features: Collection[int]) -> Problem:
    """The problem with one value in each of these columns, so that no search can split on them."""
    if not features:
        return problem
    return replace(problem, X=with_zeros(problem.X, list(features)))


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
                roles = RowRoles(weights, None if answering is None else in_leaf * answering[shared])
                yield leaf, fitter, roles
