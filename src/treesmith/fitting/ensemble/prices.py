"""Give a forest its flag metric's multiplier, or its budget's prices, once the trees are grown.

Both go into the leaves' scores, so that the largest mean score is still the forest's answer.
"""

from functools import partial

import numpy as np

from treesmith.fitting.budget import earnings_of
from treesmith.fitting.calibration import at_best_multiplier, keeps_budget, warn_unless_spent
from treesmith.fitting.ensemble.out_of_bag import BaggedTrees, mean_over_trees
from treesmith.fitting.ensemble.shrinkage import best_strength, estimates_of, shrunk
from treesmith.fitting.fitter import TreeFitter
from treesmith.fitting.problem import Problem
from treesmith.metrics.budget import BUDGET_ROUNDING, MIN_MULTIPLIER, Budget
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.tree.monotone import clipped
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import depths, sum_down
from treesmith.tree.tree import Tree

ANCESTORS_SHARE = 1e-6  # of a forest leaf's rate; enough to order the leaves that tie


def forest_charges(trees: list[Tree], problem: Problem, n_threads: int) -> np.ndarray:
    """What to take from each answer's score, for the forest to keep the problem's budget."""
    assert problem.budget is not None
    earnings = Predictor(trees).scores(problem.X, n_threads)
    return problem.budget.charges(problem.budget.prices(earnings, problem.weights))


def forest_keeps_budget(forest: BaggedTrees, problem: Problem, n_threads: int) -> bool:
    """Whether it does so on the problem's rows and, as far as can be told, on new ones."""
    if (budget := problem.budget) is None:
        return True
    if _barring_prices(forest.trees, budget).any() or not keeps_budget(forest.trees, problem, n_threads):
        return False
    return budget.allows(estimates_of(forest, n_threads)[0].unseen.argmax(axis=1), problem.weights)


def priced_forests(fitter: TreeFitter, forests: list[BaggedTrees], threads: ThreadPool) -> list[BaggedTrees]:
    """Shrink the leaves' scores, and take from them the prices at which the first forest keeps its budget."""
    problem, budget = fitter.problem, fitter.problem.budget
    assert budget is not None and problem.payoffs is not None
    restated = partial(_restated, fitter.settings.monotone)
    strength, estimates = best_strength(forests[0], restated, budget, problem.payoffs, threads.size)
    untied = [[restated(tree, strength) for tree in forest.trees] for forest in forests]
    barring = _barring_prices([tree for trees in untied for tree in trees], budget)
    charges = budget.charges(np.maximum(estimates.prices(budget, problem.weights), barring))
    charged = [[tree.with_scores(tree.scores - charges) for tree in trees] for trees in untied]
    warn_unless_spent(charged[0], problem)
    return [forest._replace(trees=trees) for forest, trees in zip(forests, charged, strict=True)]


def calibrate_forests(
    fitter: TreeFitter, forests: list[BaggedTrees], threads: ThreadPool
) -> tuple[list[BaggedTrees], TreeFitter]:
    """Choose the multiplier, and give the forests' leaves their scores at it.

    Each row's estimate comes from the last forest's trees that did not draw it. But a budget must also hold
    for the first forest's own answers.
    """
    problem, directions = fitter.problem, fitter.settings.monotone
    calibration, strength = problem.calibration, 0.0
    restated = partial(_restated, directions)

    def measured(forest: BaggedTrees, fitter: TreeFitter) -> BaggedTrees:
        def measure(job: tuple[Tree, int], _: int) -> Tree:
            return refit(job[0], problem.X, fitter.compiled, forest.bagging.weights(job[1]))

        return forest._replace(
            trees=threads.map(measure, zip(forest.trees, forest.sample_seeds, strict=True))
        )

    def earning(tree: Tree, strength: float) -> Tree:
        tree = restated(tree, strength)
        return tree.with_scores(earnings_of(tree, calibration))

    def votes(sample_seed: int) -> np.ndarray:
        if judges.bagging.bootstrap and (unseen := judges.bagging.out_of_bag(sample_seed)).any():
            return unseen
        return np.ones(len(problem.X))

    judges = forests[0] if calibration.budget < 1 else forests[-1]
    if directions.any():  # the ties are broken before clipping, as they will be in the end
        judges = measured(judges, fitter)
    if calibration.budget < 1:
        strength, both = best_strength(judges, earning, calibration.caps, problem.data, threads.size)
        found = [at_best_multiplier(problem, estimates) for estimates in both]
    else:
        values = (earning(tree, 0.0).scores for tree in judges.trees)
        means = mean_over_trees(
            judges.trees, values, map(votes, judges.sample_seeds), problem.X, threads.size
        )
        found = [at_best_multiplier(problem, means)]
    fitter = fitter.for_problem(max(found, key=lambda priced: priced.calibration.multipliers[0]))
    calibrated = [
        forest._replace(trees=[restated(tree, strength) for tree in measured(forest, fitter).trees])
        for forest in forests
    ]
    return calibrated, fitter


def _barring_prices(trees: list[Tree], budget: Budget) -> np.ndarray:
    """For each cap of 0, a price that no mix of leaves can pay, whatever rows may come; else 0."""
    prices, free = np.zeros(len(budget.caps)), budget.cap_of.argmin()
    for index in np.flatnonzero(budget.shares == 0):
        answers = list(budget.caps[index].answers)
        lead = max((tree.scores[:, answers] - tree.scores[:, [free]]).max() for tree in trees)
        margin = BUDGET_ROUNDING * max(np.abs(tree.scores).max() for tree in trees) + MIN_MULTIPLIER
        prices[index] = max(lead + margin, 0.0)
    return prices


def _restated(directions: np.ndarray, tree: Tree, strength: float) -> Tree:
    """The tree with its scores shrunk, rid of ties, and made monotone.

    A budget cannot divide rows that tie, as in pure leaves, so a trace of the ancestors' scores is mixed in.
    """
    tree = shrunk(tree, strength)
    sums = np.column_stack([sum_down(tree.left, column) for column in tree.scores.T]) + tree.scores
    above = sums / (depths(tree)[:, np.newaxis] + 1)
    scores = tree.scores + ANCESTORS_SHARE * (above - tree.scores) * (tree.scores != 0)
    return clipped(tree.with_scores(scores), directions)
