"""One pass of local search: grow a tree again from the root, keeping each split unless there is a better one.

High in the tree, a cut is judged by what its rows then earn in the two subtrees that hang below it. That is a
metric like any other, so the grower's own scan finds the best cut. In a *bold* sweep, splits just above the
leaves, and new ones below them, are judged by the true metric.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.runtime.threads import ThreadPool
from treesmith.search.finalize import harvest
from treesmith.search.greedy import Grower
from treesmith.search.refine.payoffs import Payoffs
from treesmith.search.refine.preferences import descend, fill_pulls, find_sides, sum_right
from treesmith.search.scheduling import Run
from treesmith.splitting.settings import NO_LIMIT, GrowthSettings
from treesmith.splitting.state import CLOSED, EPSILON, MISSING_RIGHT, READY, Growth, Metric
from treesmith.splitting.statistics.wide_range import is_wide
from treesmith.splitting.workspace import new_limits
from treesmith.tree.builder import kept_nodes
from treesmith.tree.predict import Predictor, flat_rows
from treesmith.tree.tree import AXIS, Tree

ROUNDING = 1e-12
ANY_GAIN = 5e-324  # as a least gain, it spares the search for the best of the cuts that gain nothing


class Sweep:
    """Grows one new tree from an old one. Each new node has a *source*: the old node that it stands for."""

    def __init__(
        self,
        grower: Grower,
        puller: Grower,
        settings: GrowthSettings,
        weights: np.ndarray | None,
        seed: int,
        threads: ThreadPool,
    ) -> None:
        self.grower, self.settings, self.weights = grower, settings, weights
        total_weight = len(grower.X) if weights is None else float(weights.sum())
        limits = new_limits(replace(settings, min_gain=ANY_GAIN), total_weight, 1.0)
        wide = is_wide(grower.metric, weights)
        self.growth = growth = grower.workspace(wide).new_growth(limits, weights, seed, False)
        unordered = replace(settings, min_gain=ANY_GAIN, monotone=np.zeros_like(settings.monotone))
        pull_metric = puller.workspace(wide).metric
        table = pull_metric.values.copy()  # like any table: a column of ones, and then the pulls
        self.pulls = table[1].real if wide else table[0].imag
        pulling = vars(growth) | {
            "metric": Metric(**vars(pull_metric) | {"values": table}),
            "limits": new_limits(unordered, total_weight, 1.0),
            "is_exact": False,
        }
        self.by_metric = Run(grower, growth, weights, threads, lambda share: None)
        self.by_pull = Run(puller, Growth(**pulling), weights, threads, lambda share: None)
        self.X, self.places = flat_rows(grower.X), np.empty((3, len(growth.rows)), np.uint32)

    def improve(self, old: Tree, predictor: Predictor, payoffs: Payoffs, is_bold: bool) -> Tree:
        """Unless `is_bold`, no split is added, and those above the leaves are judged like the others."""
        self.payoffs, self.is_bold = payoffs, is_bold
        self.heights, self.is_uniform = _heights_and_uniformity(old, payoffs.slopes)
        self.spare_leaves = self.settings.max_leaves - old.n_leaves
        self._descend_from(old, predictor)
        return self._harvest()

    def _descend_from(self, old: Tree, predictor: Predictor) -> None:
        self.old, self.routes = old, predictor.routes
        self.kept: dict[int, int] = {}
        self.by_metric.sample_columns()
        waiting, nodes = [(0, 0)], self.growth.nodes
        while waiting:
            node, source = waiting.pop()
            self.by_metric.threads.check()
            if sources := self._decide(node, source):
                nodes[node]["gain"] = 1.0  # so that the harvest keeps it
                self.by_metric.split(node)
                left = int(nodes[node]["left"])
                nodes["low"][left : left + 2], nodes["high"][left : left + 2] = -np.inf, np.inf
                waiting += [(left + 1, sources[1]), (left, sources[0])]

    def _decide(self, node: int, source: int) -> tuple[int, int] | None:
        """Mark the node's split and return its children's sources (-1 for none); or nothing for a leaf."""
        record = self.growth.nodes[node]
        if record["stop"] - record["start"] < self.growth.limits.min_rows_to_split:
            return None
        height = self.heights[source] if source >= 0 else 0
        if height > self.is_bold:
            return self._choose_by_pull(node, source)
        if self.is_bold and (height or self.spare_leaves > 0):
            self.by_metric.search(node)
            if record["state"] == READY:
                self.spare_leaves -= not height
                return -1, -1
        if height and self._route(node, source, False)[0]:
            return self._keep(node, source)
        return None

    def _choose_by_pull(self, node: int, source: int) -> tuple[int, int] | None:
        record, left = self.growth.nodes[node], int(self.old.left[source])
        is_allowed, now, total, size = self._route(node, source, not self.is_uniform[source])
        to_beat = (
            now + (EPSILON if self.growth.metric.is_wide else ROUNDING) * size if is_allowed else -np.inf
        )
        if size:
            self.by_pull.search(node)
        rows, goes_right = self._rows(node), self.growth.goes_right[record["start"] : record["stop"]]
        is_better = record["state"] == READY and self._trusted_gain(node) + max(total, 0) > to_beat
        if is_better and self._follows_its_direction(node, rows, goes_right):
            is_swapped = 2 * sum_right(rows, goes_right, self.pulls, self.growth.weights) < total
            return left + is_swapped, left + 1 - is_swapped
        if max(total, 0) > to_beat:  # one subtree does better alone
            record["state"] = CLOSED
            return self._decide(node, left + (total > 0))
        return self._keep(node, source)

    def _follows_its_direction(self, node: int, rows: np.ndarray, goes_right: np.ndarray) -> bool:
        """A cut across which y runs against a monotone column's direction would be clipped away."""
        record = self.growth.nodes[node]
        if record["kind"] != AXIS or not (direction := self.settings.monotone[record["feature"]]):
            return True
        left, right = (
            np.average(self.grower.y[side], weights=None if self.weights is None else self.weights[side])
            for side in (rows[goes_right == 0], rows[goes_right == 1])
        )
        return direction * (right - left) >= 0

    def _trusted_gain(self, node: int) -> float:
        """A column of many categories gains on noise alone, so only part of its gain counts."""
        search, record = self.by_pull.own().search, self.growth.nodes[node]
        return record["gain"] * search.cuts["trust"][np.argmax(search.features == record["feature"])]

    def _route(self, node: int, source: int, with_pulls: bool) -> tuple[bool, float, float, float]:
        """Try the source's split on the node's rows.

        Returns whether the limits allow it, and the sums of the pulls on its right, in all, and in magnitude.
        """
        rows, limits = self._rows(node), self.growth.limits
        places, weights = self.places[:, : len(rows)], self.growth.weights
        n_right, weight_right, weight = find_sides(self.routes, self.X, rows, weights, source, places[0])
        is_allowed = (
            min(n_right, len(rows) - n_right) >= limits.min_leaf_rows
            and min(weight_right, weight - weight_right) >= limits.min_leaf_weight
        )
        if not with_pulls:
            return is_allowed, 0.0, 0.0, 0.0
        for side in range(2):
            child = self.old.left[source] + side
            descend(self.routes, self.X, rows, child, self.heights[child], places[1 + side])
        on_right, total, size = fill_pulls(self.payoffs, rows, weights, self.places, self.pulls)
        if self.growth.metric.is_wide:  # a running sum would round each row that comes after a huge one
            pulls = self.pulls[rows] * (weights[rows] if len(weights) else 1.0)
            on_right, total = math.fsum(pulls[places[0] == 1]), math.fsum(pulls)
        return is_allowed, on_right, total, size

    def _keep(self, node: int, source: int) -> tuple[int, int]:
        """The source's test is put back after the harvest, which sees a harmless one in its place."""
        record, left = self.growth.nodes[node], int(self.old.left[source])
        self.growth.goes_right[record["start"] : record["stop"]] = self.places[0, : len(self._rows(node))]
        record["kind"], record["feature"], record["missing"], record["row_above"] = AXIS, 0, MISSING_RIGHT, -1
        self.kept[node] = source
        return left, left + 1

    def _rows(self, node: int) -> np.ndarray:
        return self.growth.rows[self.growth.nodes[node]["start"] : self.growth.nodes[node]["stop"]]

    def _harvest(self) -> Tree:
        grower, nodes = self.grower, self.growth.nodes[: self.growth.n_nodes[0]]
        tree = harvest(self.growth, grower.X, grower.schema, grower.compiled, self.weights, NO_LIMIT)
        left = np.where(nodes["state"] > READY, nodes["left"], -1)
        order, _ = kept_nodes(left, left >= 0)
        return with_tests(tree, self.old, np.array([self.kept.get(node, -1) for node in order.tolist()]))


def with_tests(tree: Tree, other: Tree, sources: np.ndarray) -> Tree:
    """Give each node the test of node `sources[node]` of another tree, unless that is -1."""
    fields: dict[str, Any] = {
        name: np.where(sources >= 0, getattr(other, name)[sources], getattr(tree, name))
        for name in ("kind", "feature", "threshold", "missing_left")
    }
    if len(tree.terms) or len(other.terms):
        terms, weights = zip(
            *(
                tree.terms_of(node) if source < 0 else other.terms_of(source)
                for node, source in enumerate(sources)
            ),
            strict=True,
        )
        fields["term_start"] = np.cumsum([0, *map(len, terms)])
        fields["terms"], fields["term_weights"] = np.concatenate(terms), np.concatenate(weights)
    return replace(tree, **fields)


def _heights_and_uniformity(tree: Tree, slopes: np.ndarray) -> tuple[list[int], list[bool]]:
    """For each node, the depth of its subtree, and whether all the leaves there answer alike."""
    answers = [row.tobytes() for row in slopes]
    heights, is_uniform = [0] * tree.n_nodes, [True] * tree.n_nodes
    for node, left in reversed(list(enumerate(tree.left.tolist()))):
        if left >= 0:
            heights[node], answers[node] = 1 + max(heights[left : left + 2]), answers[left]
            is_uniform[node] = all(is_uniform[left : left + 2]) and answers[left] == answers[left + 1]
    return heights, is_uniform
