"""Fit a flag metric, such as FBeta or Capture, or a payoff under a budget: search for the multiplier.

Such a goal judges the whole model, but for a given multiplier it is a table of payoffs. So a fit
alternates: grow a tree for the multiplier, then choose the multiplier for the tree. Under a budget, the
multiplier is a price for each cap. A flag metric's multiplier is also called its *bar*: a row is flagged if
its expected value is above that. `ensemble/prices.py` does the same for a forest.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric
from treesmith.fitting.budget import earnings_of, spend_budget, within_budget
from treesmith.fitting.config import FitConfig
from treesmith.fitting.fitter import TreeFitter
from treesmith.fitting.honesty import RowRoles
from treesmith.fitting.problem import Problem
from treesmith.metrics.budget import Priced, read_budget
from treesmith.metrics.resolved import resolve_metric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.tree.edit import with_every_answer
from treesmith.tree.monotone import clipped, metric_per_score
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree

MAX_ROUNDS = 6
MULTIPLIER_TOLERANCE = 0.03  # relative
POSITIVES_AT_BAR = 10  # the most that a leaf just at the bar must hold
MAX_LEAF_SHARE = 0.05  # of the rows


class Calibrated(NamedTuple):
    """A tree with its answers chosen."""

    score: float  # on the training rows
    tree: Tree
    fitter: TreeFitter  # at the tree's multiplier


def with_leaves_for_bar(fitter: TreeFitter, config: FitConfig, seed: int, threads: ThreadPool) -> TreeFitter:
    """Size the leaves of a flag metric that sets its own bar, unless the user has.

    Where the bar is low, a small leaf clears it by one or two chance positives. So a leaf that is just at the
    bar must hold several; but fewer, the surer the flags are. A greedy tree shows both.
    """
    problem, calibration = fitter.problem, fitter.problem.metric.calibration
    if config.min_samples_leaf != "auto" or not calibration or calibration.budget < 1:
        return fitter
    _, tree, found = next(multiplier_rounds(replace(fitter, refines=False), seed, threads))
    values, [bar] = problem.data[:, calibration.positive], found.problem.calibration.multipliers
    flags = problem.answers(Predictor([tree]), threads.size) == calibration.positive
    if not (bar > 0 and (flags & (values > 0)).any()):
        return fitter
    per_row = 1.0 if problem.counts is None else problem.counts.mean()
    wrong = np.average(values <= 0, weights=flags * (1.0 if problem.weights is None else problem.weights))
    size = POSITIVES_AT_BAR * wrong * values[values > 0].mean() / bar / per_row
    return fitter.with_settings(min_leaf_rows=max(int(min(size, MAX_LEAF_SHARE * len(values))), 1))


def calibrated_tree(fitter: TreeFitter, seed: int, threads: ThreadPool) -> Calibrated:
    """The tree with the best training score among those grown for several multipliers."""
    best = max(multiplier_rounds(replace(fitter, refines=False), seed, threads), key=attrgetter("score"))
    if not fitter.refines:
        return best
    best = best._replace(fitter=replace(best.fitter, refines=True))
    return max([*multiplier_rounds(best.fitter, seed, threads), best], key=attrgetter("score"))


def calibrated_path(fitter: TreeFitter, seed: int, threads: ThreadPool) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha at which the best multiplier's tree shrinks, and its training score from there on."""
    fitter = calibrated_tree(fitter, seed, threads).fitter
    tree = fitter.fit(fitter.problem.weights, seed, threads)
    alphas = fitter.pruning_path(tree)[0]
    pruned = (fitter.finish(tree, RowRoles(fitter.problem.weights), alpha) for alpha in alphas)
    return alphas, np.array([calibrate(fitter, smaller, seed, threads).score for smaller in pruned])


def calibrate(fitter: TreeFitter, tree: Tree, seed: int, threads: ThreadPool) -> Calibrated:
    """A grown tree at the multiplier that suits it best, with its budget spent."""
    problem = at_best_multiplier(fitter.problem, _row_estimates(tree, fitter.problem, threads.size))
    fitter = fitter.for_problem(problem)
    tree = refit(tree, problem.X, fitter.compiled, problem.weights)
    tree = spend_budget(fitter, tree, seed, threads)
    return Calibrated(problem.score(problem.answers(Predictor([tree]), threads.size)), tree, fitter)


def calibrate_given_splits(
    tree: Tree, problem: Problem, directions: np.ndarray, fixed: Mapping[int, int] | None = None
) -> tuple[Tree, Problem, CompiledMetric]:
    """These splits with the rows' statistics and the best answers; and the problem at their multiplier."""
    problem = at_multiplier_of(tree, problem, directions)
    compiled = problem.compile()
    measured = with_every_answer(refit(tree, problem.X, compiled, problem.weights), tree)
    earlier = with_every_answer(tree).decision
    return within_budget(measured, problem.calibration, directions, fixed, earlier), problem, compiled


def at_multiplier_of(tree: Tree, problem: Problem, directions: np.ndarray) -> Problem:
    """The problem at the multiplier that suits these splits best."""
    measured = with_every_answer(refit(tree, problem.X, problem.compile(), problem.weights))
    return at_best_multiplier(problem, _row_estimates(clipped(measured, directions), problem))


def with_budget(problem: Problem, config: FitConfig) -> Problem:
    """The problem with the caps of the estimator's `budget`, if it has one."""
    metric, answers = problem.metric, problem.schema.answers
    if config.budget is None or answers is None:
        return problem
    if metric.calibration or problem.payoffs is None:
        raise ValueError(
            f"budget needs a metric that says what each answer earns on each row, such as Cost, Profit or "
            f"Policy, but {metric.name} does not. To catch most positives, use Capture(budget=...) alone."
        )
    if config.class_weight is not None:
        raise ValueError("class_weight would change how many rows the budget allows; leave it out.")
    if metric.honest:
        raise ValueError(f"budget is spent on all the rows, so it cannot keep {metric.name} honest.")
    labels = answers.tolist()
    return replace(problem, budget=read_budget(config.budget, labels, metric.passive_answer(labels)))


def keeps_budget(trees: list[Tree], problem: Problem, n_threads: int = 1) -> bool:
    """Whether a model's answers on the problem's rows are within its budget, if it has one."""
    budget = problem.budget
    return budget is None or budget.allows(problem.answers(Predictor(trees), n_threads), problem.weights)


def priced(problem: Problem) -> Problem:
    """The payoffs of a problem that has a budget, with prices that are 0 so far."""
    assert problem.budget is not None and problem.payoffs is not None
    metric = resolve_metric(Priced(problem.budget))
    return replace(problem, metric=metric, data=problem.payoffs, budget=None)


def priced_start(fitter: TreeFitter, unlimited: Tree, seed: int, threads: ThreadPool) -> Calibrated:
    """A tree that broke the budget, made to keep it. Its fitter has the `priced` problem, at first prices."""
    fitter = fitter.for_problem(priced(fitter.problem))
    measured = refit(unlimited, fitter.problem.X, fitter.compiled, fitter.problem.weights)
    return calibrate(fitter, measured, seed, threads)


def unpriced_tree(tree: Tree, problem: Problem, compiled: CompiledMetric) -> Tree:
    """A tree of the `priced` problem, with the metric's own scores and values. Gains stay net of prices."""
    measured = with_every_answer(refit(tree, problem.X, compiled, problem.weights), tree)
    achieved = metric_per_score(measured) * measured.scores[np.arange(tree.n_nodes), tree.decision] + 0.0
    is_changed = (measured.decision != tree.decision) & (tree.n_rows > 0)
    return replace(
        tree,
        metric=np.where(is_changed, achieved, measured.metric),
        delta=tree.gain if compiled.additivity is Additivity.TOTAL else tree.delta,
        scores=measured.scores,
    ).with_decision(tree.decision)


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


def warn_unless_spent(trees: list[Tree], problem: Problem) -> None:
    """For a model that would spend more than its budget, if it were free to."""
    budget = problem.budget
    assert budget is not None
    if budget.shares.any() and not budget.used(problem.answers(Predictor(trees)), problem.weights).any():
        warnings.warn(
            "The model spends none of its budget: the best rows that it cannot tell apart are more than the "
            "budget allows. Raise the budget, or give it more columns or smaller leaves.",
            stacklevel=7,
        )


def multiplier_rounds(
    fitter: TreeFitter, seed: int, threads: ThreadPool, grow: Callable[[TreeFitter], Tree] | None = None
) -> Iterator[Calibrated]:
    """Follow each tree's own best multiplier, or bisect where that leads nowhere new.

    `grow` finds the tree for a multiplier, in place of the fitter's own search.
    """
    caps = fitter.problem.calibration.caps
    low, high = np.zeros(len(caps.caps)), np.full(len(caps.caps), np.inf)
    for _ in range(MAX_ROUNDS):
        calibration = fitter.problem.calibration
        tree = grow(fitter) if grow else fitter.fit(fitter.problem.weights, seed, threads)
        yield (found := calibrate(fitter, tree, seed, threads))
        tried, wanted = calibration.multipliers, found.fitter.problem.calibration.multipliers
        if not tried.any():
            return
        # The multiplier should rise while the first of these is above the second.
        has, should_have = wanted, tried
        if calibration.budget < 1:
            has, should_have = caps.used(tree.decision, tree.weight * (tree.left < 0)), caps.shares
        must_rise = has > should_have
        is_settled = (np.abs(has - should_have) < MULTIPLIER_TOLERANCE * should_have) | (
            (tried == 0) & ~must_rise
        )
        if is_settled.all():
            return
        low, high = np.where(must_rise, tried, low), np.where(must_rise, high, tried)
        is_new = (low * (1 + MULTIPLIER_TOLERANCE) < wanted) & (wanted < high * (1 - MULTIPLIER_TOLERANCE))
        if is_new.all():
            fitter = found.fitter
        else:
            moved = np.where(is_new, wanted, np.minimum((low + high) / 2, 2 * tried))
            fitter = fitter.for_problem(fitter.problem.at_multiplier(np.where(is_settled, tried, moved)))


def _row_estimates(tree: Tree, problem: Problem, n_threads: int = 1) -> np.ndarray:
    """What a tree at the problem's multiplier expects each answer to earn on each row."""
    return earnings_of(tree, problem.calibration)[Predictor([tree]).leaves(problem.X, n_threads)[:, 0]]


def at_best_multiplier(problem: Problem, estimates: np.ndarray) -> Problem:
    """For a model that gives the rows these estimates. A row whose estimates are NaN is left out."""
    known = np.flatnonzero(~np.isnan(estimates[:, 0])) if np.isnan(estimates).any() else slice(None)
    weights = None if problem.weights is None else problem.weights[known]
    return problem.at_multiplier(
        problem.metric.choose_multiplier(estimates[known], problem.data[known], weights)
    )
