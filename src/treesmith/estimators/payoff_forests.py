"""What a forest needs to earn on a payoff: leaves of the right size, and a multiplier from unseen rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treesmith.estimators.fitting import Fit
from treesmith.estimators.flagging import choose_multiplier
from treesmith.growing.figures import refit
from treesmith.threads import Team
from treesmith.tree.monotone import clipped
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import depths, sum_down
from treesmith.tree.tree import Tree

Sampler = Callable[[int], np.ndarray | None]  # from a tree's seed to its rows' weights

TIE_BREAK = 1e-6


def with_multiplier(
    fit: Fit, trees: list[Tree], seeds: list[int], sample: Sampler, team: Team
) -> tuple[list[Tree], Fit]:
    """Set a FlagMetric's multiplier from each row's estimate by the trees that did not draw it."""
    training, positive = fit.training, fit.training.metric.positive_
    trees = [_without_ties(tree, positive, fit) for tree in trees]
    sums, votes = np.zeros((2, len(training.X)))
    for tree, seed in zip(trees, seeds, strict=True):
        weights = sample(seed)
        is_unseen = True if weights is None or weights.all() else weights == 0
        sums += is_unseen * tree.scores[Predictor([tree]).leaves(training.X, team.size)[:, 0], positive]
        votes += is_unseen
    choose_multiplier(training, np.where(votes > 0, sums / np.maximum(votes, 1), np.nan))
    fit = fit.with_metric(training.metric)

    def restate(job: tuple[Tree, int], _: int) -> Tree:
        tree = refit(job[0], training.X, fit.compiled, sample(job[1]))
        return _without_ties(tree, positive, fit)

    return team.map(restate, zip(trees, seeds, strict=True)), fit


def _without_ties(tree: Tree, positive: int, fit: Fit) -> Tree:
    """A budget cannot divide rows that tie, as in pure leaves; so mix in a trace of the rates above."""
    scores, rates = tree.scores.copy(), tree.scores[:, positive]
    above = (sum_down(tree.left, rates) + rates) / (depths(tree) + 1)
    scores[:, positive] += TIE_BREAK * (above - rates) * (rates > 0)
    return clipped(replace(tree, scores=scores), fit.settings.monotone)
