"""A metric made ready for one fit: compiled where that gives the same results, and called where not.

This module, `program` and `arrangement` are all that other packages import of the compiler.
"""

import contextlib
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from treesmith.compiler.arrangement import MAX_MEAN_REPEATS, MAX_REPEATED_VALUES
from treesmith.compiler.checks.additivity import Additivity as Additivity
from treesmith.compiler.checks.agreement import nudged_copies as nudged_copies
from treesmith.compiler.compilation import NO_DELTA, Compilation, Review
from treesmith.compiler.explain import Explanation
from treesmith.compiler.formulas import DELTA, STANDARD_ERROR
from treesmith.compiler.formulas import GROUP_WEIGHT as GROUP_WEIGHT
from treesmith.compiler.formulas import METRIC as METRIC
from treesmith.compiler.formulas import PREDICTION as PREDICTION
from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.statistics.by_node import NodeRows, NodeSums, Spans
from treesmith.metrics.calls import MetricCalls
from treesmith.metrics.node_deltas import NodeDeltas
from treesmith.metrics.resolved import ResolvedMetric
from treesmith.runtime.threads import ThreadPool, fork_safe_lock

_lock = fork_safe_lock()  # neither warning filters nor, before Python 3.12, parsing source is thread-safe


class MetricNotCompiledWarning(UserWarning):
    """The metric runs as Python, which is much slower."""


class NodeStatistics(NamedTuple):
    """One entry for each node. See the fields of `Tree` for their meanings."""

    n_rows: np.ndarray
    weight: np.ndarray
    metric: np.ndarray
    size: np.ndarray  # compute_weight
    shares: np.ndarray
    scores: np.ndarray
    errors: np.ndarray | None
    delta: np.ndarray
    gain: np.ndarray


class _MeasuredRows(NamedTuple):
    """The rows of a tree whose node statistics are being computed."""

    order: np.ndarray
    weights: np.ndarray | None
    spans: Spans
    sums: NodeSums
    n_rows: np.ndarray

    def of(self, node: int) -> np.ndarray:
        return self.order[self.spans.starts[node] : self.spans.stops[node]]


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    """Sample groups may be ones that no real split has, so libraries' warnings about them are silenced."""
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=RuntimeWarning)
        warnings.filterwarnings("ignore", module=r"(sklearn|scipy)\.")
        yield


def compile_metric(
    metric: ResolvedMetric,
    data: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    *,
    with_prediction: bool = False,
    warns: bool = True,
    with_delta: bool = True,
) -> "CompiledMetric":
    """`data` comes from `prepare`; `n_classes` is 0 for regression. `monotonic_cst` needs the prediction.

    Unless `with_delta`, the result serves only for `on_groups`.
    """
    with _checking():
        calls = MetricCalls(metric, data)
        compilation = Compilation(calls, y, n_classes, with_prediction, Review() if with_delta else NO_DELTA)
        if compilation.traced.tracer.pairs_rows:
            calls.refuse_broadcast_column()
    compiled = CompiledMetric(metric, compilation)
    if compiled.program is None and warns:
        warnings.warn(compiled.explain(), MetricNotCompiledWarning, stacklevel=2)
    return compiled


class CompiledMetric:
    """Threads may share it. If a tree disproves its formula, only `is_compiled` and `explanation` change."""

    def __init__(
        self, metric: ResolvedMetric, compilation: Compilation, original: Self | None = None
    ) -> None:
        self.metric = metric
        self.data = compilation.data
        self.program = compilation.program
        self.is_compiled = compilation.program is not None
        self.is_over_sums = compilation.program is not None and compilation.program.passes is None
        self.has_users_code = compilation.has_users_code
        self.additivity = compilation.additivity
        self.is_symmetric = compilation.is_symmetric
        self.explanation = Explanation(
            metric.name, compilation.template, compilation.traced.reasons, compilation.leaves_ties_open
        )
        self._compilation = compilation
        self._calls = compilation.calls
        self._original = weakref.proxy(original or self)  # a cycle would keep the table after the fit
        self._revisions: dict[frozenset | None, CompiledMetric] = {}

    def revised(
        self, splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None, is_alarm: bool
    ) -> "CompiledMetric | None":
        """Check a tree's splits, each given as its two sides' rows, and return the metric to grow it again
        with. None if the tree stands. `is_alarm` says that the splits scored `ALARM`.
        """
        with _checking():
            review = self._compilation.reviewed(splits, weights, is_alarm)
            return None if review is None else self._original._revision(review)

    def _revision(self, review: Review) -> "CompiledMetric":
        """A forest's trees tend to reach the same branches, so each revision is made once."""
        compilation, key = self._compilation, review.passed if review.refusal is None else None
        if key not in self._revisions:
            again = Compilation(
                compilation.calls, compilation.y, compilation.n_classes, compilation.with_prediction, review
            )
            revision = CompiledMetric(self.metric, again, original=self)
            if self.is_compiled and not revision.is_compiled:
                self.is_compiled = False
                self.explanation = revision.explanation
                warnings.warn(revision.explain(), MetricNotCompiledWarning, stacklevel=2)
            self._revisions[key] = revision
        return self._revisions[key]

    def explain(self) -> str:
        return str(self.explanation)

    def compute_delta(self, split: np.ndarray, rows_data: np.ndarray) -> float:
        return self._calls.number(DELTA, split, rows_data)

    def node_deltas(self, rows_data: np.ndarray) -> NodeDeltas:
        """`compute_delta` for the splits of one node."""
        return NodeDeltas(self._calls, rows_data)

    def compute_metric(self, rows_data: np.ndarray) -> float:
        return self._calls.number(METRIC, rows_data)

    def compute_weight(self, rows_data: np.ndarray) -> float:
        return self._calls.number(GROUP_WEIGHT, rows_data)

    def trial_deltas(self, groups: np.ndarray, n_left: np.ndarray) -> np.ndarray:
        """The delta of each line of row numbers, whose first so many go left. NaN where the metric raises."""
        with _checking():
            return self._compilation.trial_deltas(groups, n_left)

    def trial_metrics(self, groups: np.ndarray) -> np.ndarray:
        """`compute_metric` for each line of row numbers. NaN where it raises."""
        return self._trial(METRIC, groups)[:, 0]

    def trial_predictions(self, groups: np.ndarray) -> np.ndarray:
        """`compute_prediction` for each line of row numbers. NaN where it raises."""
        return self._trial(PREDICTION, groups)

    def _trial(self, method: str, groups: np.ndarray) -> np.ndarray:
        with _checking():
            return self.on_groups([method], groups, np.ones(groups.shape))[0]

    def monotone_prediction(self, rows_data: np.ndarray, y: np.ndarray) -> float:
        """What `monotonic_cst` orders."""
        if self._calls.compute_prediction is not None:
            scores = self._calls.vector(PREDICTION, rows_data)
            return scores[1] - scores[0] if self._compilation.n_classes else scores[0]
        mean = float(np.mean(y))
        return 2 * mean - 1 if self._compilation.n_classes else mean

    def rows_data(self, rows: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The data of `np.sort(rows)`, each row as often as its weight; and those weights, if any."""
        rows = np.sort(rows)
        if weights is None:
            return self.data[rows], None
        repeats = self.repeats(weights[rows], "runs as Python")
        return np.repeat(self.data[rows], repeats, axis=0), repeats

    def repeats(self, weights: np.ndarray, why: str = "depends on the rows' positions") -> np.ndarray:
        """The weights as numbers of copies, for the part of a metric that can take them in no other way."""
        total, part = weights.sum(), f"Part of {self.metric.name} {why}, where a weight repeats its row"
        if total * self.data[0].size > MAX_REPEATED_VALUES and total > MAX_MEAN_REPEATS * len(self.data):
            raise ValueError(
                f"{part}, and sample_weight would make {total:,.0f} rows of {len(weights):,}. Scale the "
                "weights down to small whole numbers, or pass them as a column of metric_data and apply them "
                f"in the metric. {self.explain()}"
            )
        repeats = weights.astype(np.intp)
        if np.any(repeats != weights):
            raise ValueError(
                f"{part}, so weights must be whole numbers; one is {weights[repeats != weights][0]}. Other "
                f"weights can be a column of metric_data that the metric applies. {self.explain()}"
            )
        return repeats

    def has_formula(self, method: str) -> bool:
        """Whether the method runs at a cost that does not grow with the rows' weights."""
        return method in self._compilation.formulas and not self._compilation.formulas[method].repeats_rows

    def on_groups(self, methods: Sequence[str], rows: np.ndarray, copies: np.ndarray) -> list[np.ndarray]:
        """Each method's results, a row for each group. Group i has `copies[i, j]` of the row `rows[i, j]`.

        Where the user's Python raises an error, the result is NaN.
        """
        compilation, (n_groups, width) = self._compilation, rows.shape
        starts = np.arange(n_groups, dtype=np.int32) * np.int32(width)
        spans = Spans(starts, starts + np.int32(width), np.full(n_groups, -1, np.int32))
        sums = compilation.add_up(
            NodeRows(rows.astype(np.int32).ravel(), copies.astype(np.float64).ravel(), spans)
        )
        results = []
        for method in methods:
            if formula := compilation.formulas.get(method):
                results.append(formula(sums, np.arange(n_groups))[:, : compilation.widths[method]])
                continue
            results.append(np.full((n_groups, compilation.widths[method]), np.nan))
            for place, group in enumerate(map(np.repeat, rows, copies.astype(np.intp))):
                with contextlib.suppress(Exception):  # no real node may be like this group
                    results[-1][place] = compilation.call(method, self.data[group])
        return results

    def node_statistics(
        self,
        order: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        left: np.ndarray,
        weights: np.ndarray | None,
        threads: ThreadPool | None = None,
    ) -> NodeStatistics:
        """Node i holds the rows `order[starts[i]:stops[i]]`, and `left` is that of the `Tree`."""
        traced = self._compilation.traced
        order = np.ascontiguousarray(order, np.int32)
        spans = Spans(*(np.ascontiguousarray(array, np.int32) for array in (starts, stops, left)))
        copies = np.ones(len(order)) if weights is None else np.asarray(weights.take(order), np.float64)
        if weights is not None and traced.repeats_rows():
            self.repeats(copies)  # to refuse weights that cannot be repeats
        sums = self._compilation.add_up(NodeRows(order, copies, spans))
        sums = sums._replace(threads=threads or sums.threads)
        rows = _MeasuredRows(order, weights, spans, sums, (spans.stops - spans.starts).astype(np.float64))
        results = {method: self._results(method, rows) for method in traced.group_methods}
        metric, size = results[METRIC][:, 0], results[GROUP_WEIGHT][:, 0]
        delta = self._deltas(rows, metric)
        means = traced.target.means(sums.values)
        return NodeStatistics(
            n_rows=rows.n_rows,
            weight=sums.values[:, traced.target.weight_slot].copy(),
            metric=metric,
            size=size,
            shares=means,
            scores=results.get(PREDICTION, means),
            errors=results.get(STANDARD_ERROR),
            delta=delta,
            gain=delta if self.additivity is Additivity.TOTAL else np.where(delta == 0, 0.0, delta * size),
        )

    def _results(self, method: str, rows: _MeasuredRows) -> np.ndarray:
        """A row of the method's results for each node; NaN for an empty node."""
        formula, n_nodes = self._compilation.formulas.get(method), len(rows.n_rows)
        if formula is not None and self._holds_on(method, rows, np.flatnonzero(rows.n_rows)):
            values = formula(rows.sums, np.arange(n_nodes))
            if formula.with_bound:
                values = np.where(np.abs(values[:, :1]) <= values[:, 1:], 0.0, values[:, :1])
            if not rows.n_rows.all():
                values[rows.n_rows == 0] = np.nan
            return values
        values = np.full((n_nodes, self._compilation.widths[method]), np.nan)
        for node in np.flatnonzero(rows.n_rows).tolist():
            values[node] = self._compilation.call(method, self.rows_data(rows.of(node), rows.weights)[0])
        return values

    def _holds_on(self, method: str, rows: _MeasuredRows, nodes: np.ndarray) -> bool:
        """Whether a method's formula agrees with Python on the first node to reach each unchecked branch."""
        coverage = self._compilation.traced.coverage[method]
        if not coverage.unchecked:
            return True
        reached = coverage.reached(coverage.unchecked, rows.sums, nodes)
        firsts = sorted({nodes[flags.argmax()] for flags in reached if flags.any()})
        if method == DELTA:
            sides = [(rows.of(left), rows.of(left + 1)) for left in rows.spans.left[firsts]]
        else:
            sides = [(group, group[:0]) for group in map(rows.of, firsts)]
        try:
            if sides:
                self._compilation.check_splits(method, sides, rows.weights)
        except Untraceable:
            return False
        return True

    def _deltas(self, rows: _MeasuredRows, metric: np.ndarray) -> np.ndarray:
        left, formula = rows.spans.left, self._compilation.formulas.get(DELTA)
        delta, splits = np.zeros(len(left)), (left >= 0).nonzero()[0]
        if not rows.n_rows.all():
            delta[splits] = np.nan
            splits = splits[(rows.n_rows[left[splits]] > 0) & (rows.n_rows[left[splits] + 1] > 0)]
        if formula is not None and self._holds_on(DELTA, rows, splits):
            values, bounds = formula(rows.sums, splits).T
        else:  # with no formula to follow, the rounding is taken to be in proportion to the metric
            values = np.array([self._delta_in_python(rows, node) for node in splits.tolist()])
            sizes = np.nan_to_num(np.abs(metric), posinf=0)
            bounds = 4 * EPSILON * (sizes[splits] + sizes[left[splits]] + sizes[left[splits] + 1])
        delta[splits] = np.where(np.abs(values) <= bounds, 0.0, values)
        return delta

    def _delta_in_python(self, rows: _MeasuredRows, node: int) -> float:
        starts, stops, left = rows.spans
        positions, right = starts[node] + np.argsort(rows.of(node)), left[node] + 1
        split = (positions >= starts[right]) & (positions < stops[right])
        data, repeats = self.rows_data(rows.of(node), rows.weights)
        return self.compute_delta(split if repeats is None else np.repeat(split, repeats), data)
