"""Find a better tree than greedy growth does: choose a start, and sweep it while that pays."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from treesmith.compiler.compiled import compile_metric
from treesmith.compiler.program import Program
from treesmith.metrics.impurity import Entropy
from treesmith.metrics.resolved import resolve_metric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.finishing import readable
from treesmith.search.greedy import Grower
from treesmith.search.node_statistics import refit
from treesmith.search.refine.alternating import ANY_GAIN, Sweep
from treesmith.search.refine.payoffs import FormulaPrices, Payoffs, TablePrices, node_sums
from treesmith.search.refine.precompiled import stock_program
from treesmith.search.refine.preferences import pull_grower
from treesmith.search.refine.raising import Rotation
from treesmith.search.refine.softening import soften
from treesmith.search.refine.surrogates import OrderedSmoothPayoff, SmoothPayoff, advantages
from treesmith.splitting.settings import NO_LIMIT, GrowthSettings
from treesmith.tree.monotone import clipped, is_monotone
from treesmith.tree.predict import Predictor
from treesmith.tree.prune import effective_alphas, keep_splits
from treesmith.tree.tree import Tree

MAX_SWEEPS = 10
ROTATED_LEVELS = 6
WORTHWHILE = 0.01  # a sweep that adds less than this share to the tree's gain is the last
SPARE_LEAVES = 3  # the smooth start has so many times the leaves allowed, as many decide nothing


def grow_refined(
    grower: Grower,
    settings: GrowthSettings,
    payoff_table: np.ndarray | None,
    weights: np.ndarray | None,
    seed: int,
    threads: ThreadPool,
    advance: Callable[[float], None],
) -> Tree:
    """Grow a tree greedily, and improve it."""
    grower = copy.copy(grower)
    grower.settings = replace(settings, is_draft=grower.slants is not None)
    greedy = grower.grow(weights, seed, threads, advance=advance)
    if not grower.compiled.is_compiled:  # the greedy tree showed the formula to be wrong
        return greedy
    tree = Refiner(grower, payoff_table).refine(greedy, weights, seed, threads)
    return readable(tree, grower, weights) if grower.settings.is_draft else tree


class Refiner:
    """Local search on a grower's metric, which must be compiled and have a total."""

    def __init__(self, grower: Grower, payoff_table: np.ndarray | None = None) -> None:
        """`payoff_table` is what each answer earns on each row, if the metric is known to be such a table."""
        self.grower, self.settings, self.payoff_table = grower, grower.settings, payoff_table
        self.puller = pull_grower(grower)

    def refine(self, greedy: Tree, weights: np.ndarray | None, seed: int, threads: ThreadPool) -> Tree:
        """A tree that does at least as well as `greedy` on the rows that it was grown on."""
        table = self.payoff_table
        if table is None:
            leaves = Predictor([greedy]).leaves(self.grower.X, threads.size)[:, 0]
            table = self._formula_prices.payoff_table(greedy, leaves, self.grower.y, weights)
        prices = self._formula_prices if table is None else TablePrices(table)
        search = _Search(self, prices, weights, seed, threads)
        if table is not None and (start := search.smooth_start(table)) is not None:
            # New splits and tiny leaves chase single costly rows, so they come only to match greedy growth.
            cautious = search.cautious_settings()
            for stage in ((cautious, False), (cautious, True), (self.settings, False), (self.settings, True)):
                start = search.climb(search.softened(search.sweep(start, *stage)), *stage)
                if self.merit(start) >= self.merit(greedy):
                    return start
        start = search.balanced_start(greedy)
        return search.climb(
            search.softened(start) if self.grower.slants else search.rotated(start), self.settings, True
        )

    def merit(self, tree: Tree) -> float:
        """The tree's total gain, less what making it monotone will lose."""
        gain = float(tree.gain.sum())
        if is_monotone(tree, self.settings.monotone):
            return gain
        if self.payoff_table is None:
            return -np.inf
        leaves = np.flatnonzero(tree.left < 0)
        answers = clipped(tree, self.settings.monotone).scores[leaves].argmax(axis=1)
        return gain - tree.weight[leaves] @ (tree.scores[leaves].max(axis=1) - tree.scores[leaves, answers])

    @cached_property
    def _formula_prices(self) -> FormulaPrices:
        return FormulaPrices(self.grower)


class _Search:
    """The search for one tree."""

    def __init__(
        self,
        refiner: Refiner,
        prices: TablePrices | FormulaPrices,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
    ) -> None:
        self.refiner, self.grower, self.prices = refiner, refiner.grower, prices
        self.weights, self.seed, self.threads = weights, seed, threads

    def cautious_settings(self) -> GrowthSettings:
        settings = self.grower.settings
        n_rows = len(self.grower.X) if self.weights is None else np.count_nonzero(self.weights)
        fewest = int(min(n_rows**0.5 / 2, n_rows / 100))
        return replace(settings, min_leaf_rows=max(settings.min_leaf_rows, fewest))

    def smooth_start(self, table: np.ndarray) -> Tree | None:
        grower, settings, data = self.grower, self.cautious_settings(), advantages(table)
        if data.shape[1] < 2:
            return None
        program: Program | None
        if settings.monotone.any():
            labels = data.argmax(axis=1).astype(np.int32)
            program = compile_metric(
                resolve_metric(OrderedSmoothPayoff), data, labels, data.shape[1], with_answer=True
            ).program
        else:
            program = stock_program(SmoothPayoff, list(data.T), is_signed=False)
        roomy = replace(
            settings, min_gain=ANY_GAIN, max_leaves=min(SPARE_LEAVES * settings.max_leaves, NO_LIMIT)
        )
        tree = grower.with_metric(grower.compiled, program).grow(
            self.weights, self.seed, self.threads, settings=roomy
        )
        return self._within_size(tree, replace(settings, min_gain=0.0))

    def balanced_start(self, greedy: Tree) -> Tree:
        """Gini peels off one class at a time, so at a limited depth entropy's tree is often better."""
        grower, classes = self.grower, self.grower.schema.classes
        entropy = resolve_metric(Entropy)
        if classes is None or grower.settings.min_gain or grower.compiled.metric.has_formula_of(entropy):
            return greedy
        data, is_monotone = grower.y[:, np.newaxis].astype(np.float64), bool(grower.settings.monotone.any())
        compiled = compile_metric(entropy, data, grower.y, len(classes), with_answer=is_monotone)
        tree = grower.with_metric(compiled).grow(self.weights, self.seed, self.threads)
        return self._better(greedy, refit(tree, grower.X, grower.compiled, self.weights))

    def rotated(self, tree: Tree) -> Tree:
        settings = self.grower.settings
        for level, side in itertools.product(range(min(settings.max_depth - 1, ROTATED_LEVELS)), range(2)):
            rotation = Rotation(
                self.grower, self.refiner.puller, settings, self.weights, self.seed, self.threads
            )
            rotated = rotation.rotate(tree, level, side)
            tree = self._better(tree, self._within_size(rotated, settings))
        return tree

    def softened(self, tree: Tree) -> Tree:
        return self._better(
            tree, soften(tree, self.grower, self.prices, self.weights, self.seed, self.threads)
        )

    def _better(self, tree: Tree, other: Tree) -> Tree:
        """A split of the other may be one that the metric forbids, and then its gain is not finite."""
        return other if self.refiner.merit(tree) < self.refiner.merit(other) < np.inf else tree

    def climb(self, tree: Tree, settings: GrowthSettings, is_bold: bool) -> Tree:
        merit = self.refiner.merit(tree)
        for _ in range(MAX_SWEEPS):
            swept = self.sweep(tree, settings, is_bold)
            rise = self.refiner.merit(swept) - merit
            if rise > 0:
                tree, merit = swept, self.refiner.merit(swept)
            if not rise > WORTHWHILE * abs(merit):
                break
        return tree

    def sweep(self, tree: Tree, settings: GrowthSettings, is_bold: bool) -> Tree:
        predictor = Predictor([tree])
        leaves = predictor.leaves(self.grower.X, self.threads.size)[:, 0]
        sums = node_sums(self.prices.terms, tree, leaves, self.weights)
        sweep = Sweep(self.grower, self.refiner.puller, settings, self.weights, self.seed, self.threads)
        swept = sweep.improve(tree, predictor, Payoffs(self.prices.terms, self.prices.slopes(sums)), is_bold)
        return self._within_size(swept, settings)

    def _within_size(self, tree: Tree, settings: GrowthSettings) -> Tree:
        """Prune the splits that gain too little, and then the weakest until few enough leaves are left."""
        if settings.min_gain:
            least = settings.min_gain * self.grower.root_size(self.weights)
            tree = keep_splits(tree, effective_alphas(tree) >= least)
        if tree.n_leaves > settings.max_leaves:
            prices = effective_alphas(tree)
            tree = keep_splits(tree, prices > np.sort(prices)[-settings.max_leaves])
        return tree
