"""The steps from checked data to a finished tree, for single trees and a forest's alike."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.fitting.config import growth_settings
from treesmith.fitting.honesty import halves, is_honest, with_honest_answers
from treesmith.fitting.problem import Training
from treesmith.metrics.payoff import PayoffMetric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.greedy import Grower
from treesmith.search.node_statistics import refit
from treesmith.search.refine.refiner import grow_refined
from treesmith.search.refine.surrogates import BlendedGini
from treesmith.tree.monotone import clipped_with_metric
from treesmith.tree.prune import effective_alphas, keep_splits
from treesmith.tree.tree import Tree

Parts = tuple[np.ndarray | None, np.ndarray | None]  # the weights of the rows that choose, and that answer


def usual_leaf_rows(n_rows: int) -> int:
    """For a forest with a payoff, whose fully grown trees would bet on single rows."""
    return max(int(min(0.3 * n_rows**0.5, n_rows / 50)), 1)


class Fit:
    """An estimator's parameters, with its metric compiled and its table ranked."""

    def __init__(self, estimator: Any, training: Training, threads: ThreadPool) -> None:
        self.training = training
        self.ccp_alpha = 0.0 if estimator.ccp_alpha == "cv" else estimator.ccp_alpha
        self.settings = growth_settings(estimator, training.schema, len(training.X))
        self.compiled = training.compile(with_answer=bool(self.settings.monotone.any()))
        self.grower = Grower(training.X, training.y, training.schema, self.compiled, self.settings, threads)
        self.refines = self._refines(estimator)
        self.guide: Grower | None = None  # grows the splits in place of the metric
        if estimator.is_forest and isinstance(training.metric, PayoffMetric):
            if estimator.min_samples_leaf == "auto":
                self.settings = replace(self.settings, min_leaf_rows=usual_leaf_rows(len(training.X)))
            self.guide = None if self.refines else self._blended_guide()

    def with_metric(self, metric: Any, data: np.ndarray | None = None) -> "Fit":
        """The same fit on the same ranked table, for another metric or for this one as it is now."""
        other = copy.copy(self)
        other.training = replace(
            self.training, metric=metric, data=self.training.data if data is None else data
        )
        other.compiled = other.training.compile(with_answer=bool(self.settings.monotone.any()))
        other.grower = self.grower.with_metric(other.compiled)
        return other

    def grow(
        self,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
        is_last: bool = False,
        advance: Callable[[float], None] = lambda share: None,
        parts: Parts | None = None,
    ) -> Tree:
        """`parts` are an honest metric's choosing and answering weights, where those are settled already."""
        parts = parts or self.parts(weights, seed)
        return self.finish(
            self.choose_splits(parts[0], seed, threads, is_last, advance), parts, self.ccp_alpha
        )

    def parts(self, weights: np.ndarray | None, seed: int) -> Parts:
        """Unless the metric is honest, the rows that choose also answer."""
        return (
            halves(weights, len(self.training.X), seed)
            if is_honest(self.training.metric)
            else (weights, None)
        )

    def choose_splits(
        self,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
        is_last: bool = False,
        advance: Callable[[float], None] = lambda share: None,
    ) -> Tree:
        if self.guide is not None:
            tree = self.guide.grow(weights, seed, threads, settings=self.settings, advance=advance)
            return refit(tree, self.training.X, self.compiled, weights)
        if not self.refines:
            return self.grower.grow(
                weights, seed, threads, settings=self.settings, is_last=is_last, advance=advance
            )
        return grow_refined(self.grower, self.settings, self.payoff_table(), weights, seed, threads, advance)

    def finish(self, tree: Tree, parts: Parts, ccp_alpha: float) -> Tree:
        """Prune, and settle the answers."""
        choosing, answering = parts
        if ccp_alpha:
            tree = keep_splits(tree, effective_alphas(tree) / self.grower.root_size(choosing) > ccp_alpha)
        if answering is not None:
            tree = with_honest_answers(
                tree, self.training.X, self.compiled, choosing, answering, self.settings
            )
        if tree.n_nodes == 1 and np.isnan(tree.scores).any():  # a sample may lack what an answer needs
            tree = refit(tree, self.training.X, self.compiled, self.training.weights)
        return clipped_with_metric(tree, self.settings.monotone)

    def payoff_table(self) -> np.ndarray | None:
        """What each answer earns on each row, if the metric says so itself."""
        metric = self.training.metric
        if isinstance(metric, PayoffMetric) and type(metric).compute_delta is PayoffMetric.compute_delta:
            return metric.apply_multiplier(self.training.data)
        return None

    def has_total(self) -> bool:
        """Whether the tree's metric is a sum over its leaves of a compiled formula."""
        return self.compiled.program is not None and self.compiled.kind != "other"

    def pruning_path(self, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Each alpha at which a tree of all the rows shrinks, and its metric from there on."""
        size = self.grower.root_size(self.training.weights)
        alphas, step = np.unique(effective_alphas(tree) / size, return_inverse=True)
        kept_gain = tree.gain.sum() - np.cumsum(np.bincount(step, tree.gain))
        is_total = self.compiled.kind == "total"
        # A delta does not say whether the metric rises or falls, but the split that gains most does.
        best = tree.gain.argmax()
        family = [best, tree.left[best], tree.left[best] + 1]
        parent, left, right = tree.metric[family] * (1 if is_total else tree.weight[family])
        return alphas, tree.metric[0] + np.sign(left + right - parent) * kept_gain / (1 if is_total else size)

    def _blended_guide(self) -> Grower | None:
        if (table := self.payoff_table()) is None or self.settings.min_gain:
            return None
        blend = BlendedGini()
        return self.with_metric(blend, blend.prepare(self.training.y, table)).grower

    def _refines(self, estimator: Any) -> bool:
        if estimator.search == "refine" and not self.has_total():
            fault = (
                "does not compile"
                if self.compiled.program is None
                else "does not add up over a tree's leaves"
            )
            raise ValueError(
                f"search='refine' needs a total to improve, but {type(self.training.metric).__name__} "
                f"{fault}. Use search='greedy'."
            )
        if estimator.search != "auto":
            return estimator.search == "refine"
        pays = isinstance(self.training.metric, PayoffMetric) or self.settings.oblique_features > 1
        return pays and not estimator.is_forest and self.has_total()
