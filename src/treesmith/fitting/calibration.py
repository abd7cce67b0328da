"""Fit a flag metric, such as FBeta or Capture: search for its multiplier, and spend its budget.

Such a metric judges the whole model, but for a given multiplier it is a table of payoffs. So a fit
alternates: grow a tree for the multiplier, then choose the multiplier for the tree.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.fitting.budget import estimated_values, spend_budget, within_budget
from treesmith.fitting.fitter import TreeFitter
from treesmith.fitting.honesty import RowRoles
from treesmith.fitting.out_of_bag import BaggedTrees, mean_over_trees
from treesmith.fitting.problem import Problem
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.tree.edit import with_every_answer
from treesmith.tree.flags import flagged_leaves
from treesmith.tree.monotone import clipped
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import depths, sum_down
from treesmith.tree.tree import Tree

MAX_ROUNDS = 6
MULTIPLIER_TOLERANCE = 0.03  # relative
ANCESTORS_SHARE = 1e-6  # of a forest leaf's rate; enough to order the leaves that tie


class Calibrated(NamedTuple):
    """A tree with its flags chosen."""

    score: float  # on the training rows
    tree: Tree
    fitter: TreeFitter  # at the tree's multiplier


def calibrated_tree(fitter: TreeFitter, seed: int, threads: ThreadPool) -> Calibrated:
    """The tree with the best training score among those grown for several multipliers."""
    best = max(_rounds(replace(fitter, refines=False), seed, threads), key=attrgetter("score"))
    if not fitter.refines:
        return best
    best = best._replace(fitter=replace(best.fitter, refines=True))
    return max([*_rounds(best.fitter, seed, threads), best], key=attrgetter("score"))


def calibrated_path(fitter: TreeFitter, seed: int, threads: ThreadPool) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha at which the best multiplier's tree shrinks, and its training score from there on."""
    fitter = calibrated_tree(fitter, seed, threads).fitter
    tree = fitter.fit(fitter.problem.weights, seed, threads)
    alphas = fitter.pruning_path(tree)[0]
    pruned = (fitter.finish(tree, RowRoles(fitter.problem.weights), alpha) for alpha in alphas)
    return alphas, np.array([calibrate(fitter, smaller, seed, threads).score for smaller in pruned])


def calibrate(fitter: TreeFitter, tree: Tree, seed: int, threads: ThreadPool) -> Calibrated:
    """A grown tree at the multiplier that suits it best, with its budget spent."""
    problem = _at_best_multiplier(fitter.problem, _row_estimates(tree, fitter.problem, threads.size))
    fitter = fitter.for_problem(problem)
    tree = refit(tree, problem.X, fitter.compiled, problem.weights)
    tree = within_budget(tree, problem.calibration, fitter.settings.monotone)
    tree = spend_budget(fitter, tree, seed, threads)
    return Calibrated(problem.score(problem.answers(Predictor([tree]), threads.size)), tree, fitter)


def calibrate_given_splits(
    tree: Tree, problem: Problem, directions: np.ndarray, fixed: Mapping[int, bool] | None = None
) -> tuple[Tree, Problem, CompiledMetric]:
    """These splits with the rows' statistics and the best flags; and the problem at their multiplier."""
    measured = with_every_answer(refit(tree, problem.X, problem.compile(), problem.weights))
    problem = _at_best_multiplier(problem, _row_estimates(clipped(measured, directions), problem))
    compiled = problem.compile()
    measured = with_every_answer(refit(tree, problem.X, compiled, problem.weights), tree)
    earlier = flagged_leaves(with_every_answer(tree), problem.calibration.positive)
    return within_budget(measured, problem.calibration, directions, fixed, earlier), problem, compiled


def calibrate_forests(
    fitter: TreeFitter, forests: list[BaggedTrees], threads: ThreadPool
) -> tuple[list[BaggedTrees], TreeFitter]:
    """Choose the multiplier, and give the forests' leaves their scores at it.

    Each row's estimate comes from the last forest's trees that did not draw it. But a budget must hold for
    the first forest's own answers, so there all its trees vote on every row.
    """
    problem = fitter.problem
    has_budget = problem.calibration.budget < 1
    judges = forests[0] if has_budget else forests[-1]

    def restated(forest: BaggedTrees, fitter: TreeFitter) -> BaggedTrees:
        def restate(job: tuple[Tree, int], _: int) -> Tree:
            tree, sample_seed = job
            tree = refit(tree, problem.X, fitter.compiled, forest.bagging.weights(sample_seed))
            return _without_ties(tree, fitter)

        return forest._replace(
            trees=threads.map(restate, zip(forest.trees, forest.sample_seeds, strict=True))
        )

    def votes(sample_seed: int) -> np.ndarray:
        if (
            not has_budget
            and judges.bagging.bootstrap
            and (unseen := judges.bagging.out_of_bag(sample_seed)).any()
        ):
            return unseen
        return np.ones(len(problem.X))

    if fitter.settings.monotone.any():  # the ties are broken before clipping, as they will be in the end
        trees = restated(judges, fitter).trees
    else:
        trees = [_without_ties(tree, fitter) for tree in judges.trees]
    values = (estimated_values(tree, problem.calibration)[:, np.newaxis] for tree in trees)
    estimates = mean_over_trees(trees, values, map(votes, judges.sample_seeds), problem.X, threads.size)
    fitter = fitter.for_problem(_at_best_multiplier(problem, estimates[:, 0]))
    return [restated(forest, fitter) for forest in forests], fitter


def warn_unless_any_flag(trees: list[Tree], problem: Problem) -> None:
    """Rows that a model cannot tell apart are flagged together or not at all."""
    calibration = problem.metric.calibration
    if not calibration or calibration.budget == 1 or not problem.data[:, calibration.positive].any():
        return
    if not (problem.answers(Predictor(trees)) == calibration.positive).any():
        warnings.warn(
            f"The model flags no row: the likeliest rows that it cannot tell apart are more than the budget "
            f"of {problem.metric.name}. Raise the budget, or give it more columns or smaller leaves.",
            stacklevel=6,
        )


def _rounds(fitter: TreeFitter, seed: int, threads: ThreadPool) -> Iterator[Calibrated]:
    """Follow each tree's own best multiplier, or bisect where that leads nowhere new."""
    low, high = 0.0, math.inf
    for _ in range(MAX_ROUNDS):
        calibration = fitter.problem.calibration
        tree = fitter.fit(fitter.problem.weights, seed, threads)
        yield (found := calibrate(fitter, tree, seed, threads))
        tried, wanted = calibration.multiplier, found.fitter.problem.calibration.multiplier
        if not tried:
            return
        excess = wanted / tried  # above 1 if the multiplier should rise
        if calibration.budget < 1:
            is_flagged = (tree.left < 0) & (estimated_values(tree, calibration) > tried)
            excess = tree.weight[is_flagged].sum() / tree.weight[0] / calibration.budget
        if abs(excess - 1) < MULTIPLIER_TOLERANCE:
            return
        low, high = (tried, high) if excess > 1 else (low, tried)
        if low * (1 + MULTIPLIER_TOLERANCE) < wanted < high * (1 - MULTIPLIER_TOLERANCE):
            fitter = found.fitter
        else:
            fitter = fitter.for_problem(fitter.problem.at_multiplier(min((low + high) / 2, 2 * tried)))


def _row_estimates(tree: Tree, problem: Problem, n_threads: int = 1) -> np.ndarray:
    """The value that a tree at the problem's multiplier expects of flagging each row."""
    return estimated_values(tree, problem.calibration)[Predictor([tree]).leaves(problem.X, n_threads)[:, 0]]


def _at_best_multiplier(problem: Problem, estimates: np.ndarray) -> Problem:
    """For a model that gives the rows these estimates. A row whose estimate is NaN is left out."""
    known = np.flatnonzero(~np.isnan(estimates)) if np.isnan(estimates).any() else slice(None)
    weights = None if problem.weights is None else problem.weights[known]
    return problem.at_multiplier(
        problem.metric.choose_multiplier(estimates[known], problem.data[known], weights)
    )


def _without_ties(tree: Tree, fitter: TreeFitter) -> Tree:
    """A budget cannot divide rows that tie, as in pure leaves; so mix in a trace of the ancestors' rates."""
    positive = fitter.problem.calibration.positive
    scores, rates = tree.scores.copy(), tree.scores[:, positive]
    above = (sum_down(tree.left, rates) + rates) / (depths(tree) + 1)
    scores[:, positive] += ANCESTORS_SHARE * (above - rates) * (rates > 0)
    return clipped(replace(tree, scores=scores), fitter.settings.monotone)
