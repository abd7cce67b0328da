"""Grow trees on a ranked table."""

import copy
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from treesmith.compiler.compiled import CompiledMetric
from treesmith.compiler.program import Program
from treesmith.data.schema import Schema
from treesmith.runtime.threads import ThreadPool
from treesmith.search.finalize import harvest
from treesmith.search.review import revised_metric
from treesmith.search.scheduling import Run
from treesmith.splitting.columns.ranking import rank_columns
from treesmith.splitting.oblique.state import new_slants
from treesmith.splitting.settings import NO_LIMIT, GrowthSettings
from treesmith.splitting.state import ONLY_DISQUALIFIED
from treesmith.splitting.statistics.table import new_metric, widened
from treesmith.splitting.statistics.wide_range import is_wide
from treesmith.splitting.workspace import Workspace, new_limits
from treesmith.tree.tree import Tree


class Grower:
    """Ranks a table once, and grows any number of trees on it, from any number of threads."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        schema: Schema,
        compiled: CompiledMetric,
        settings: GrowthSettings,
        threads: ThreadPool,
    ) -> None:
        self.X, self.y, self.schema, self.compiled, self.settings = X, y, schema, compiled, settings
        n_labels = compiled.program.n_labels if compiled.program else 0
        self.columns = rank_columns(X, schema, n_labels, settings.max_features, threads)
        self.metric = new_metric(compiled.program, y, schema.classes is None, compiled.symmetric)
        self.slants = new_slants(X, schema, settings) if settings.oblique_features > 1 else None
        self._own = threading.local()
        self._wide_metric = cache(partial(widened, self.metric))

    def with_metric(self, compiled: CompiledMetric, program: Program | None = None) -> "Grower":
        """A grower for another metric, on the same ranked table. `program` stands in for the metric's own."""
        other = copy.copy(self)
        other.compiled, other._own = compiled, threading.local()
        other.metric = new_metric(
            program or compiled.program, self.y, self.schema.classes is None, compiled.symmetric
        )
        other._wide_metric = cache(partial(widened, other.metric))
        return other

    def grow(
        self,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
        *,
        settings: GrowthSettings | None = None,
        is_last: bool = False,
        advance: Callable[[float], None] = lambda share: None,
    ) -> Tree:
        """Grow a tree on the rows of positive weight. The last tree may use up the ranked columns."""
        settings = settings or self.settings
        total_weight = len(self.X) if weights is None else float(weights.sum())
        limits = new_limits(settings, total_weight, self.root_size(weights) if settings.min_gain else 0.0)
        in_place = is_last and (weights is None or bool(weights.all()))
        growth = self.workspace(is_wide(self.metric, weights)).new_growth(limits, weights, seed, in_place)
        run = Run(self, growth, weights, threads, advance)
        if not in_place:
            run.sample_columns()
        run.search(0)
        if growth.nodes[0]["found"] == ONLY_DISQUALIFIED:
            warnings.warn(
                f"{self.compiled.metric.name}.compute_delta is NaN or infinite for every cut of "
                "the root that the limits allow, so the tree is a single leaf.",
                stacklevel=2,
            )
        if settings.max_leaves == NO_LIMIT:
            run.expand(0.0)
        else:
            run.expand_best_first(settings.max_leaves - 1)
        if revised := revised_metric(growth, self.compiled, weights, is_thorough=is_last):
            again = Grower(self.X, self.y, self.schema, revised, self.settings, threads)
            return again.grow(weights, seed, threads, settings=settings, is_last=is_last)
        return harvest(growth, self.X, self.schema, self.compiled, weights, settings.max_leaves)

    def best_split(self, weights: np.ndarray | None, threads: ThreadPool) -> tuple[Tree, float]:
        """For a table of one column: its best cut even if that gains nothing, or a leaf if none is allowed.

        Also the share of the cut's delta that counts when columns compete.
        """
        total_weight = len(self.X) if weights is None else float(weights.sum())
        limits = new_limits(replace(self.settings, max_depth=1, min_gain=0.0), total_weight, 0.0)
        growth = self.workspace(is_wide(self.metric, weights)).new_growth(limits, weights, 0, False)
        run = Run(self, growth, weights, threads, lambda share: None)
        run.sample_columns()
        trust = run.search_regardless()
        root = growth.nodes[0]
        root["gain"] = np.fmax(root["gain"], 1.0)  # or harvest would drop a split that gains nothing
        run.expand(0.0)
        if revised := revised_metric(growth, self.compiled, weights):
            return Grower(self.X, self.y, self.schema, revised, self.settings, threads).best_split(
                weights, threads
            )
        return harvest(growth, self.X, self.schema, self.compiled, weights, NO_LIMIT), trust

    def workspace(self, wide: bool) -> Workspace:
        """The calling thread's memory, for sums in two parts if `wide`."""
        workspaces = vars(self._own).setdefault("workspaces", {})
        if wide not in workspaces:
            workspaces[wide] = Workspace(
                self.columns, self._wide_metric() if wide else self.metric, self.slants
            )
        return workspaces[wide]

    def root_size(self, weights: np.ndarray | None) -> float:
        """The metric's compute_weight of all the rows: the unit of `min_gain` and of pruning."""
        rows = (np.arange(len(self.X)) if weights is None else np.flatnonzero(weights)).astype(np.int32)
        starts, stops, left = np.array([[0], [len(rows)], [-1]], np.int32)
        return float(self.compiled.describe(rows, starts, stops, left, weights).size[0])
