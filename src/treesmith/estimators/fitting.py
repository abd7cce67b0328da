"""The steps from checked data to a finished tree, for single trees and a forest's alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.estimators.honesty import halves, is_honest, with_honest_answers
from treesmith.estimators.parameters import growth_settings
from treesmith.estimators.training import Training
from treesmith.growing.figures import refit
from treesmith.growing.grower import Grower
from treesmith.threads import Team
from treesmith.tree.monotone import clipped
from treesmith.tree.prune import collapse_prices, keep_splits
from treesmith.tree.tree import Tree


class Fit:
    """An estimator's parameters, with its metric compiled and its table ranked."""

    def __init__(self, estimator: Any, training: Training, team: Team) -> None:
        self.training, self.ccp_alpha = training, estimator.ccp_alpha
        self.settings = growth_settings(estimator, training.schema, len(training.X))
        self.compiled = training.compile(with_answer=bool(self.settings.monotone.any()))
        self.grower = Grower(training.X, training.y, training.schema, self.compiled, self.settings, team)

    def grow(
        self,
        weights: np.ndarray | None,
        seed: int,
        team: Team,
        is_last: bool = False,
        advance: Callable[[float], None] = lambda share: None,
        parts: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Tree:
        """`parts` are an honest metric's choosing and answering weights, where those are settled already."""
        answering = None
        if is_honest(self.training.metric):
            weights, answering = parts or halves(weights, len(self.training.X), seed)
        tree = self.grower.grow(weights, seed, team, is_last=is_last, advance=advance)
        if self.ccp_alpha:
            tree = keep_splits(tree, collapse_prices(tree) / self.grower.root_size(weights) > self.ccp_alpha)
        if answering is not None:
            tree = with_honest_answers(tree, self.training.X, self.compiled, weights, answering)
            tree = clipped(tree, self.settings.monotone)
        if tree.n_nodes == 1 and np.isnan(tree.scores).any():  # a sample may lack what an answer needs
            tree = refit(tree, self.training.X, self.compiled, self.training.weights)
        return tree

    def pruning_path(self, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Each alpha at which a tree of all the rows shrinks, and its metric from there on."""
        size = self.grower.root_size(self.training.weights)
        alphas, step = np.unique(collapse_prices(tree) / size, return_inverse=True)
        kept_gain = tree.gain.sum() - np.cumsum(np.bincount(step, tree.gain))
        is_total = self.compiled.kind == "total"
        # A delta does not say whether the metric rises or falls, but the split that gains most does.
        best = tree.gain.argmax()
        family = [best, tree.left[best], tree.left[best] + 1]
        parent, left, right = tree.metric[family] * (1 if is_total else tree.weight[family])
        return alphas, tree.metric[0] + np.sign(left + right - parent) * kept_gain / (1 if is_total else size)
