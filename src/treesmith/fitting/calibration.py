"""Fit a FlagMetric: search for its multiplier, and spend its budget."""

import copy
import math
import warnings
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.fitting.budget import estimated_values, spend_budget, within_budget
from treesmith.fitting.problem import Training
from treesmith.fitting.tree import Fit
from treesmith.metrics.flags import FlagMetric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.node_statistics import refit
from treesmith.tree.edit import with_every_answer
from treesmith.tree.flags import flagged_leaves
from treesmith.tree.monotone import clipped
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree

MAX_ROUNDS = 6
CLOSE_ENOUGH = 0.03


class Flagging(NamedTuple):
    score: float  # on the training rows
    tree: Tree
    fit: Fit  # at the tree's multiplier


def flagging_tree(fit: Fit, seed: int, threads: ThreadPool) -> Flagging:
    """The tree with the best training score among those grown for several multipliers."""
    greedy = copy.copy(fit)
    greedy.refines = False
    best = max(_rounds(greedy, seed, threads), key=attrgetter("score"))
    best.fit.refines = fit.refines
    return max([*_rounds(best.fit, seed, threads), best], key=attrgetter("score")) if fit.refines else best


def flagging_path(fit: Fit, seed: int, threads: ThreadPool) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha at which the best multiplier's tree shrinks, and its training score from there on."""
    fit = flagging_tree(fit, seed, threads).fit
    training, tree = fit.training, fit.grow(fit.training.weights, seed, threads)
    alphas = fit.pruning_path(tree)[0]
    pruned = (fit.finish(tree, (training.weights, None), alpha) for alpha in alphas)
    return alphas, np.array([decided(fit, it, seed, threads).score for it in pruned])


def with_decisions(
    tree: Tree, training: Training, directions: np.ndarray, fixed: Mapping[int, bool] | None = None
) -> tuple[Tree, CompiledMetric]:
    """A given structure with the figures of the rows, and the best flags. Sets the metric's multiplier."""
    measured = with_every_answer(refit(tree, training.X, training.compile(), training.weights))
    choose_multiplier(training, row_estimates(clipped(measured, directions), training))
    compiled = training.compile()
    measured = with_every_answer(refit(tree, training.X, compiled, training.weights), tree)
    earlier = flagged_leaves(with_every_answer(tree), training.metric.positive_)
    return within_budget(measured, training.metric, directions, fixed, earlier), compiled


def row_estimates(tree: Tree, training: Training, n_threads: int = 1) -> np.ndarray:
    """The value that a tree at the metric's multiplier expects of flagging each row."""
    return estimated_values(tree, training.metric)[Predictor([tree]).leaves(training.X, n_threads)[:, 0]]


def warn_unless_any_flag(trees: list[Tree], training: Training) -> None:
    """Rows that a model cannot tell apart are flagged together or not at all."""
    metric = training.metric
    if (
        not isinstance(metric, FlagMetric)
        or metric.budget == 1
        or not training.data[:, metric.positive_].any()
    ):
        return
    if not (training.answers(Predictor(trees)) == metric.positive_).any():
        warnings.warn(
            f"The model flags no row: the likeliest rows that it cannot tell apart are more than the budget "
            f"of {type(metric).__name__}. Raise the budget, or give it more columns or smaller leaves.",
            stacklevel=5,
        )


def choose_multiplier(training: Training, estimates: np.ndarray) -> None:
    """Set the metric's multiplier for a model that gives the rows these estimates; NaN leaves a row out."""
    known = np.flatnonzero(~np.isnan(estimates))
    weights = None if training.weights is None else training.weights[known]
    metric = training.metric
    metric.multiplier_ = metric.choose_multiplier(estimates[known], training.data[known], weights)


def decided(fit: Fit, tree: Tree, seed: int, threads: ThreadPool) -> Flagging:
    """A grown tree at the multiplier that suits it best, with its budget spent."""
    training, metric = fit.training, fit.training.metric
    rates = row_estimates(tree, training, threads.size)
    fit = _at(fit, metric.choose_multiplier(rates, training.data, training.weights))
    tree = within_budget(
        refit(tree, training.X, fit.compiled, training.weights), metric, fit.settings.monotone
    )
    tree = spend_budget(fit, tree, seed, threads)
    return Flagging(training.score(training.answers(Predictor([tree]), threads.size)), tree, fit)


def _rounds(fit: Fit, seed: int, threads: ThreadPool) -> Iterator[Flagging]:
    """Follow each tree's own best multiplier, or bisect where that leads nowhere new."""
    low, high, budget = 0.0, math.inf, fit.training.metric.budget
    for _ in range(MAX_ROUNDS):
        metric, tree = fit.training.metric, fit.grow(fit.training.weights, seed, threads)
        yield (found := decided(fit, tree, seed, threads))
        tried, wanted = metric.multiplier_, found.fit.training.metric.multiplier_
        if not tried:
            return
        is_flagged = (tree.left < 0) & (estimated_values(tree, metric) > tried)
        excess = tree.weight[is_flagged].sum() / tree.weight[0] / budget if budget < 1 else wanted / tried
        if abs(excess - 1) < CLOSE_ENOUGH:
            return
        low, high = (tried, high) if excess > 1 else (low, tried)
        is_new = low * (1 + CLOSE_ENOUGH) < wanted < high * (1 - CLOSE_ENOUGH)
        fit = found.fit if is_new else _at(fit, min((low + high) / 2, 2 * tried))


def _at(fit: Fit, multiplier: float) -> Fit:
    metric = copy.copy(fit.training.metric)
    metric.multiplier_ = multiplier
    return fit.with_metric(metric)
