"""A metric made ready for one fit: compiled where that gives the same answers, and called where not."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.calls import Methods
from treesmith.compiler.compilation import checked_compilation
from treesmith.compiler.explain import Explanation
from treesmith.compiler.node_sums import Spans
from treesmith.compiler.operations import EPSILON
from treesmith.compiler.program import Program


class MetricNotCompiledWarning(UserWarning):
    """The metric runs as Python, which is much slower."""


class NodeFigures(NamedTuple):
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
    metric: Any, data: np.ndarray, y: np.ndarray, n_classes: int, *, with_answer: bool = False
) -> "CompiledMetric":
    """`data` is the result of `prepare`, and `n_classes` is 0 for regression."""
    compiled = CompiledMetric(metric, data, y, n_classes, with_answer)
    if compiled.program is None:
        warnings.warn(compiled.explain(), MetricNotCompiledWarning, stacklevel=2)
    return compiled


class CompiledMetric:
    """Nothing here changes after it is made, so threads may share it."""

    def __init__(
        self, metric: Any, data: np.ndarray, y: np.ndarray, n_classes: int, with_answer: bool
    ) -> None:
        self.metric, self.data, self._n_classes = metric, data, n_classes
        self._methods = Methods(metric, data)
        self._parts = parts = checked_compilation(self._methods, data, y, n_classes, with_answer)
        self.program: Program | None = self._parts.program
        self.explanation = Explanation(
            self._methods.name, parts.plan.assembly if parts.program else None, parts.reasons
        )
        self.kind, self.symmetric, _ = self._parts.nature

    def explain(self) -> str:
        return str(self.explanation)

    def delta(self, split: np.ndarray, rows_data: np.ndarray) -> float:
        return self._methods.number("compute_delta", split, rows_data)

    def size(self, rows_data: np.ndarray) -> float:
        return self._methods.number("compute_weight", rows_data)

    def answer(self, rows_data: np.ndarray, y: np.ndarray) -> float:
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
        repeats = weights[rows].astype(np.intp)
        if np.any(repeats != weights[rows]):
            raise ValueError(
                f"{self._methods.name} runs as Python, where a weight repeats its row, so weights must be "
                f"whole numbers; one is {weights[rows][repeats != weights[rows]][0]}. {self.explain()}"
            )
        return np.repeat(self.data[rows], repeats, axis=0), repeats

    def describe(
        self,
        order: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        left: np.ndarray,
        weights: np.ndarray | None,
    ) -> NodeFigures:
        """Node i holds the rows `order[starts[i]:stops[i]]`, and `left` is that of the `Tree`."""
        parts = self._parts
        order = np.ascontiguousarray(order, np.int32)
        spans = Spans(*(np.ascontiguousarray(array, np.int32) for array in (starts, stops, left)))
        copies = (
            np.ones(len(order)) if weights is None else weights.take(order).astype(np.float64, copy=False)
        )
        sums = parts.plan.ledger.add_up(parts.inputs, order, copies, spans)
        rows = _Rows(order, weights, spans, sums, (spans.stops - spans.starts).astype(np.float64))
        figures = {method: self._figure(method, rows) for method in parts.formulas}
        delta, size = self._deltas(rows, figures["compute_metric"][:, 0]), figures["compute_weight"][:, 0]
        shares = parts.plan.target.shares(sums)
        return NodeFigures(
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

    def _figure(self, method: str, rows: _Rows) -> np.ndarray:
        formula, (starts, stops, left) = self._parts.formulas[method], rows.spans
        if formula is not None:
            values = formula(rows.sums, left, np.arange(len(left)))
            if not rows.n_rows.all():
                values[rows.n_rows == 0] = np.nan
            return values
        values = np.full((len(starts), self._parts.widths[method]), np.nan)
        for node in np.flatnonzero(stops > starts):
            data = self.rows_data(rows.order[starts[node] : stops[node]], rows.weights)[0]
            values[node] = self._parts.call(method, data)
        return values

    def _deltas(self, rows: _Rows, metric: np.ndarray) -> np.ndarray:
        left, formula = rows.spans.left, self._parts.delta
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
        return self.delta(split if repeats is None else np.repeat(split, repeats), data)
