"""A metric made ready for one fit: compiled where that gives the same answers, and called where not."""

import copy
import warnings
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treesmith.compiler.checks.additivity import Additivity
from treesmith.compiler.checks.agreement import nudged_copies
from treesmith.compiler.checks.samples import Side, Trials
from treesmith.compiler.compilation import Compilation, checking
from treesmith.compiler.explain import Explanation
from treesmith.compiler.ir.graph import PAIRS_ROWS, Untraceable
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.plan import DELTA
from treesmith.compiler.program import Program
from treesmith.compiler.statistics.by_node import Spans
from treesmith.compiler.tracing.branches import Branch
from treesmith.metrics.calls import MetricCalls
from treesmith.metrics.resolved import ResolvedMetric

__all__ = [
    "Additivity",
    "CompiledMetric",
    "MetricNotCompiledWarning",
    "NodeStatistics",
    "compile_metric",
    "nudged_copies",
]

# Python receives each row as often as its weight. That may take this many numbers, or so many for each row.
MAX_REPEATED_VALUES = 2**25
MAX_MEAN_REPEATS = 16
MAX_TRIAL_REPEATS = 200_000  # rows that weights may add to a trial


class MetricNotCompiledWarning(UserWarning):
    """The metric runs as Python, which is much slower."""


class NodeStatistics(NamedTuple):
    """One entry for each node. See `Tree` for their meanings."""

    n_rows: np.ndarray
    weight: np.ndarray
    metric: np.ndarray
    size: np.ndarray  # compute_weight
    shares: np.ndarray
    scores: np.ndarray
    errors: np.ndarray | None
    delta: np.ndarray
    gain: np.ndarray


class _Rows(NamedTuple):
    """The rows of a tree that is being described."""

    order: np.ndarray
    weights: np.ndarray | None
    spans: Spans
    sums: np.ndarray
    n_rows: np.ndarray


def compile_metric(
    metric: ResolvedMetric, data: np.ndarray, y: np.ndarray, n_classes: int, *, with_answer: bool = False
) -> "CompiledMetric":
    """`data` is the result of `prepare`, and `n_classes` is 0 for regression."""
    compiled = CompiledMetric(metric, data, y, n_classes, with_answer)
    if compiled.program is None:
        warnings.warn(compiled.explain(), MetricNotCompiledWarning, stacklevel=2)
    return compiled


class CompiledMetric:
    """Threads may share it. If a tree disproves its formula, only `is_compiled` and `explanation` change."""

    def __init__(
        self, metric: ResolvedMetric, data: np.ndarray, y: np.ndarray, n_classes: int, with_answer: bool
    ) -> None:
        self.metric = metric
        self._y = y
        self._n_classes = n_classes
        self._with_answer = with_answer
        self._original = weakref.proxy(self)  # a cycle would keep the table in memory after the fit
        self._revisions: dict[frozenset[Branch | str], CompiledMetric] = {}
        with checking():
            self._methods = MetricCalls(metric, data)
            self.data = self._methods.data
            self._compile({})
            if any(reason.startswith(PAIRS_ROWS) for reason in self._parts.reasons.values()):
                self._methods.refuse_broadcast_column()

    def _compile(self, verdicts: dict[Branch | str, str]) -> None:
        self._verdicts = verdicts
        parts = Compilation(self._methods, self.data, self._y, self._n_classes, self._with_answer, verdicts)
        self._parts = parts
        self.program: Program | None = parts.program
        self.is_compiled = parts.program is not None
        self.has_users_code = parts.has_users_code
        self.explanation = Explanation(self._methods.name, parts.assembly, parts.reasons)
        self.additivity = Additivity(parts.nature.kind)
        self.is_symmetric = parts.nature.symmetric
        self.kind, self.symmetric, _ = parts.nature  # OLD

    def revised(
        self, splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None, is_alarm: bool
    ) -> "CompiledMetric | None":
        """Check a tree's splits, each given as its two sides' rows. None if the tree stands."""
        with checking():
            if not (verdicts := self._review(splits, weights, is_alarm)):
                return None
            return self._original._with_verdicts(self._verdicts | verdicts)

    def _with_verdicts(self, verdicts: dict[Branch | str, str]) -> "CompiledMetric":
        """A forest's trees tend to reach the same branches, so each revision is made once."""
        key = frozenset([DELTA] if DELTA in verdicts else verdicts)
        if key not in self._revisions:
            other = copy.copy(self)
            other._revisions = {}
            other._compile(verdicts)
            if other.program is None and self.is_compiled:
                self.is_compiled, self.explanation = False, other.explanation
                warnings.warn(other.explain(), MetricNotCompiledWarning, stacklevel=2)
            self._revisions[key] = other
        return self._revisions[key]

    def _review(
        self, splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None, is_alarm: bool
    ) -> dict[Branch | str, str]:
        parts, trials = self._parts, _whole_trials(splits, weights)
        try:
            expected = parts.in_python(DELTA, trials, trials.splits)  # the search met these, so errors count
            parts.compare(DELTA, trials, parts.add_up(trials), trials.splits, expected)
            if not is_alarm:
                return {}
            # A branch that only fractional weights reach has no Python to differ from.
            real, doubts = _trials(splits, weights), parts.doubts[DELTA]
            reached = parts.plan.coverage[DELTA].reached(
                doubts, parts.add_up(real), real.spans.left, real.splits
            )
            passed = [doubts[i] for i in np.flatnonzero(reached.any(axis=1))]
            if failure := next((branch.failure for branch in passed if branch.failure), None):
                raise Untraceable(failure)
            if not passed:
                raise Untraceable("rounding decides whether it takes one of its branches")
            return dict.fromkeys(passed, "")
        except Untraceable as refusal:
            return {DELTA: f"{refusal} ({self._methods.place_of(DELTA)})"}

    def explain(self) -> str:
        return str(self.explanation)

    def compute_delta(self, split: np.ndarray, rows_data: np.ndarray) -> float:
        return self._methods.number("compute_delta", split, rows_data)

    def compute_metric(self, rows_data: np.ndarray) -> float:
        return self._methods.number("compute_metric", rows_data)

    def compute_weight(self, rows_data: np.ndarray) -> float:
        return self._methods.number("compute_weight", rows_data)

    def monotone_prediction(self, rows_data: np.ndarray, y: np.ndarray) -> float:
        """What `monotonic_cst` orders."""
        if self._methods.compute_prediction is not None:
            scores = self._methods.vector("compute_prediction", rows_data)
            return scores[1] - scores[0] if self._n_classes else scores[0]
        mean = float(np.mean(y))
        return 2 * mean - 1 if self._n_classes else mean

    def rows_data(self, rows: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The data of `np.sort(rows)`, each row as often as its weight; and those weights, if any."""
        rows = np.sort(rows)
        if weights is None:
            return self.data[rows], None
        total = weights[rows].sum()
        if total * self.data[0].size > MAX_REPEATED_VALUES and total > MAX_MEAN_REPEATS * len(self.data):
            raise ValueError(
                f"Part of {self._methods.name} runs as Python, where a weight repeats its row, and "
                f"sample_weight would make {total:,.0f} rows of {len(rows):,}. Scale the weights down to "
                "small whole numbers, or pass them as a column of metric_data and apply them in the metric. "
                + self.explain()
            )
        repeats = weights[rows].astype(np.intp)
        if np.any(repeats != weights[rows]):
            raise ValueError(
                f"{self._methods.name} runs as Python, where a weight repeats its row, so weights must be "
                f"whole numbers; one is {weights[rows][repeats != weights[rows]][0]}. {self.explain()}"
            )
        return np.repeat(self.data[rows], repeats, axis=0), repeats

    def node_statistics(
        self,
        order: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        left: np.ndarray,
        weights: np.ndarray | None,
    ) -> NodeStatistics:
        """Node i holds the rows `order[starts[i]:stops[i]]`, and `left` is that of the `Tree`."""
        parts = self._parts
        order = np.ascontiguousarray(order, np.int32)
        spans = Spans(*(np.ascontiguousarray(array, np.int32) for array in (starts, stops, left)))
        copies = (
            np.ones(len(order)) if weights is None else weights.take(order).astype(np.float64, copy=False)
        )
        sums = parts.plan.ledger.add_up(parts.inputs, order, copies, spans)
        rows = _Rows(order, weights, spans, sums, (spans.stops - spans.starts).astype(np.float64))
        figures = {method: self._figure(method, rows) for method in parts.plan.figures}
        delta, size = self._deltas(rows, figures["compute_metric"][:, 0]), figures["compute_weight"][:, 0]
        shares = parts.plan.target.shares(sums)
        return NodeStatistics(
            n_rows=rows.n_rows,
            weight=sums[:, parts.plan.target.weight_slot].copy(),
            metric=figures["compute_metric"][:, 0],
            size=size,
            shares=shares,
            scores=figures.get("compute_prediction", shares),
            errors=figures.get("compute_standard_error"),
            delta=delta,
            gain=delta if self.kind == "total" else np.where(delta == 0, 0.0, delta * size),
        )

    describe, delta, figure, size = node_statistics, compute_delta, compute_metric, compute_weight  # OLD
    answer = monotone_prediction  # OLD

    def _figure(self, method: str, rows: _Rows) -> np.ndarray:
        formula, (starts, stops, left) = self._parts.formulas.get(method), rows.spans
        if formula is not None and self._holds_on(method, rows):
            values = formula(rows.sums, left, np.arange(len(left)))
            if formula.with_bound:
                values = np.where(np.abs(values[:, :1]) <= values[:, 1:], 0.0, values[:, :1])
            if not rows.n_rows.all():
                values[rows.n_rows == 0] = np.nan
            return values
        values = np.full((len(starts), self._parts.widths[method]), np.nan)
        for node in np.flatnonzero(stops > starts):
            data = self.rows_data(rows.order[starts[node] : stops[node]], rows.weights)[0]
            values[node] = self._parts.call(method, data)
        return values

    def _holds_on(self, method: str, rows: _Rows) -> bool:
        """Whether a figure's formula agrees with Python on the first node to reach each unchecked branch."""
        parts, (starts, stops, left) = self._parts, rows.spans
        if not (doubts := parts.doubts[method]):
            return True
        nodes = np.flatnonzero(rows.n_rows)
        reached = parts.plan.coverage[method].reached(doubts, rows.sums, left, nodes)
        if not reached.any():
            return True
        nodes = nodes[np.unique(reached[reached.any(axis=1)].argmax(axis=1))]
        groups = (rows.order[starts[node] : stops[node]] for node in nodes)
        trials = _whole_trials([(group, group[:0]) for group in groups], rows.weights)
        try:
            expected = parts.in_python(method, trials, trials.splits)
            parts.compare(method, trials, parts.add_up(trials), trials.splits, expected)
        except Untraceable:
            return False
        return True

    def _deltas(self, rows: _Rows, metric: np.ndarray) -> np.ndarray:
        left, formula = rows.spans.left, self._parts.formulas.get(DELTA)
        delta, splits = np.zeros(len(left)), (left >= 0).nonzero()[0]
        if not rows.n_rows.all():
            delta[splits] = np.nan
            splits = splits[(rows.n_rows[left[splits]] > 0) & (rows.n_rows[left[splits] + 1] > 0)]
        if formula is not None:
            values, bounds = formula(rows.sums, left, splits).T
        else:  # with no formula to follow, the metric's size is the best guide to rounding
            values = np.array([self._delta_in_python(rows, node) for node in splits.tolist()])
            sizes = np.nan_to_num(np.abs(metric), posinf=0)
            bounds = 4 * EPSILON * (sizes[splits] + sizes[left[splits]] + sizes[left[splits] + 1])
        delta[splits] = np.where(np.abs(values) <= bounds, 0.0, values)
        return delta

    def _delta_in_python(self, rows: _Rows, node: int) -> float:
        starts, stops, left = rows.spans
        own, right = rows.order[starts[node] : stops[node]], left[node] + 1
        positions = starts[node] + np.argsort(own)
        split = (positions >= starts[right]) & (positions < stops[right])
        data, repeats = self.rows_data(own, rows.weights)
        return self.compute_delta(split if repeats is None else np.repeat(split, repeats), data)


def _trials(splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None) -> Trials:
    return Trials.of(
        [
            [Side(rows, np.ones(len(rows)) if weights is None else weights[rows]) for rows in split]
            for split in splits
        ]
    )


def _whole_trials(splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None) -> Trials:
    """With the nearest weights that Python can take as repeats."""
    trials = _trials(splits, weights)
    for t in trials.splits:
        copies = trials.copies[trials.spans.starts[t] : trials.spans.stops[t]]
        copies[:] = np.ceil(
            copies * min(1, (MAX_MEAN_REPEATS * len(copies) + MAX_TRIAL_REPEATS) / copies.sum())
        )
    return trials
