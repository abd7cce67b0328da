"""Fit a FlagMetric: search for its multiplier, and spend its budget."""

import copy
import math
from collections.abc import Iterator

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.estimators.budget import spend_budget, within_budget
from treesmith.estimators.fitting import Fit
from treesmith.estimators.training import Training
from treesmith.growing.figures import refit
from treesmith.threads import Team
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import Tree

MOST_ROUNDS = 6
CLOSE_ENOUGH = 0.03


def flagging_tree(fit: Fit, seed: int, team: Team) -> tuple[Tree, Fit]:
    """The tree with the best training score among those grown for several multipliers, and its fit."""
    greedy = copy.copy(fit)
    greedy.refines = False
    found = list(_rounds(greedy, seed, team))
    if fit.refines:
        start = max(found, key=lambda it: it[0])[2].training.metric.multiplier_
        found = [*_rounds(_at(fit, start), seed, team), *found]
    _, tree, best = max(found, key=lambda it: it[0])
    best.refines = fit.refines
    return tree, best


def flagging_path(fit: Fit, seed: int, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha at which the best multiplier's tree shrinks, and its training score from there on."""
    fit = flagging_tree(fit, seed, team)[1]
    training, tree = fit.training, fit.grow(fit.training.weights, seed, team)
    alphas = fit.pruning_path(tree)[0]
    pruned = (fit.finish(tree, (training.weights, None), alpha) for alpha in alphas)
    decided = (within_budget(it, training.metric, fit.settings.monotone) for it in pruned)
    return alphas, np.array([training.score(Predictor([it]).scores(training.X)) for it in decided])


def with_decisions(tree: Tree, training: Training) -> tuple[Tree, CompiledMetric]:
    """A given structure with the figures of the rows, and the best flags. Sets the metric's multiplier."""
    rates = refit(tree, training.X, training.compile(), training.weights).scores[:, training.metric.positive_]
    choose_multiplier(training, rates[Predictor([tree]).leaves(training.X)[:, 0]])
    compiled, unconstrained = training.compile(), np.zeros(training.X.shape[1], np.int64)
    return within_budget(
        refit(tree, training.X, compiled, training.weights), training.metric, unconstrained
    ), compiled


def choose_multiplier(training: Training, estimates: np.ndarray) -> None:
    """Set the metric's multiplier for a model that gives the rows these estimates; NaN leaves a row out."""
    known = np.flatnonzero(~np.isnan(estimates))
    weights = None if training.weights is None else training.weights[known]
    metric = training.metric
    metric.multiplier_ = metric.choose_multiplier(estimates[known], training.data[known], weights)


def _rounds(fit: Fit, seed: int, team: Team) -> Iterator[tuple[float, Tree, Fit]]:
    """Follow each tree's own best multiplier, or bisect where that leads nowhere new."""
    low, high = 0.0, math.inf
    for _ in range(MOST_ROUNDS):
        training, tried = fit.training, fit.training.metric.multiplier_
        metric, tree = training.metric, fit.grow(training.weights, seed, team)
        leaves = Predictor([tree]).leaves(training.X, team.size)[:, 0]
        estimates = tree.scores[leaves, metric.positive_]
        wanted = metric.choose_multiplier(estimates, training.data, training.weights)
        flagged = np.average(estimates > tried, weights=training.weights)
        yield _decided(_at(fit, wanted), tree, seed, team)
        has_budget = metric.budget < 1
        if (
            abs(flagged / metric.budget - 1 if has_budget else wanted / (tried or 1) - 1) < CLOSE_ENOUGH
            or not tried
        ):
            return
        is_too_low = flagged > metric.budget if has_budget else wanted > tried
        low, high = (tried, high) if is_too_low else (low, tried)
        if not low * (1 + CLOSE_ENOUGH) < wanted < high * (1 - CLOSE_ENOUGH):
            wanted = min((low + high) / 2, 2 * tried)
        fit = _at(fit, wanted)


def _decided(fit: Fit, tree: Tree, seed: int, team: Team) -> tuple[float, Tree, Fit]:
    training = fit.training
    tree = within_budget(
        refit(tree, training.X, fit.compiled, training.weights), training.metric, fit.settings.monotone
    )
    tree = spend_budget(fit, tree, seed, team)
    return training.score(Predictor([tree]).scores(training.X, team.size)), tree, fit


def _at(fit: Fit, multiplier: float) -> Fit:
    metric = copy.copy(fit.training.metric)
    metric.multiplier_ = multiplier
    return fit.with_metric(metric)
