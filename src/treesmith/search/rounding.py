"""Make splits readable: weights and thresholds as short as they can be without moving a training row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.data.sparse import Matrix
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.runtime.structs import Floats, FloatTable, Ints, Longs
from treesmith.search.node_statistics import rows_by_node
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.columns.thresholds import EXACT_POWERS, middles, readable_thresholds
from treesmith.tree.builder import AnyTree, keep_terms
from treesmith.tree.flat_rows import Rows, flat_rows
from treesmith.tree.tree import ALL_VALUES, AXIS, OBLIQUE, Tree

MAX_DIGITS = 15
MIN_GAP = 1e-11  # relative to the terms: well above rounding, so a database's sum falls on the same side


class _ObliqueSplits(NamedTuple):
    """Split i sends `rows[starts[i]:middles[i]]` left, and the rows from there to `stops[i]` right."""

    rows: Ints
    starts: Ints
    middles: Ints
    stops: Ints
    term_starts: Longs
    term_stops: Longs
    terms: Ints
    weights: Floats


def rounded_draft(draft: Tree, table: RankedTable, weights: np.ndarray | None) -> Tree:
    """Round a refined tree. No training row changes its leaf, so the statistics stay true.

    Rounding depends on the columns' units. If it were done between the steps of a search, so would the tree.
    """
    rows, starts, stops = rows_by_node(draft, table.X, weights)
    nodes = np.flatnonzero((draft.kind == AXIS) & (draft.threshold < ALL_VALUES))
    below, above = np.empty((2, len(nodes)))
    for i, node in enumerate(nodes):
        values = table.X[rows[starts[node] : stops[node]], draft.feature[node]].astype(np.float64)
        below[i] = values.max(where=values <= draft.threshold[node], initial=-np.inf)
        above[i] = values.min(where=values > draft.threshold[node], initial=np.inf)
    rounded = readable_thresholds(below, above, table.columns.grain[draft.feature[nodes]])
    threshold = draft.threshold.copy()
    threshold[nodes] = np.where(np.isfinite(above - below), rounded, threshold[nodes])
    return with_short_sums(replace(draft, threshold=threshold), table.X, rows, starts, stops, False)


def with_short_sums(
    tree: AnyTree, X: Matrix, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, is_draft: bool
) -> AnyTree:
    """Set the oblique splits' thresholds. Unless `is_draft`, round their weights and drop idle terms."""
    nodes = np.flatnonzero(tree.kind == OBLIQUE)
    if not len(nodes):
        return tree
    weights, threshold = tree.term_weights.copy(), tree.threshold.copy()
    spans = starts[nodes], stops[tree.left[nodes]], stops[nodes]
    term_spans = tree.term_start[nodes], tree.term_start[nodes + 1]
    splits, gaps = _ObliqueSplits(rows, *spans, *term_spans, tree.terms, weights), np.empty((2, len(nodes)))
    _shorten_all(flat_rows(X), splits, tree.term_weights, np.empty((2, len(rows))), is_draft, gaps)
    below, above = gaps
    no_grain = np.zeros(len(nodes))
    threshold[nodes] = middles(below, above) if is_draft else readable_thresholds(below, above, no_grain)
    is_kept = (weights != 0) | np.repeat(tree.kind != OBLIQUE, tree.n_terms)
    return keep_terms(replace(tree, threshold=threshold, term_weights=weights), is_kept)


@entry_point
def _shorten_all(
    X: Rows, splits: _ObliqueSplits, originals: Floats, work: FloatTable, is_draft: bool, gaps: FloatTable
) -> None:
    for split in range(len(splits.starts)):
        rows = splits.rows[splits.starts[split] : splits.stops[split]]
        n_left = splits.middles[split] - splits.starts[split]
        first, stop = splits.term_starts[split], splits.term_stops[split]
        terms, weights = splits.terms[first:stop], splits.weights[first:stop]
        totals, column = work[0, : len(rows)], work[1, : len(rows)]
        if not is_draft:
            _shorten_one(X, rows, n_left, terms, weights, work)
        _project(X, rows, terms, weights, totals, column)
        if np.isnan(totals[:n_left].sum()) or not _gap(totals, column, 0.0, n_left)[2] > 0:  # a row has moved
            for k in range(len(weights)):
                weights[k] = originals[first + k]
            _project(X, rows, terms, weights, totals, column)
        gaps[0, split], gaps[1, split], _ = _gap(totals, column, 0.0, n_left)


@kernel
def _shorten_one(
    X: Rows, rows: np.ndarray, n_left: int, terms: np.ndarray, weights: np.ndarray, work: np.ndarray
) -> None:
    """Give the term that matters most the weight 1 or -1, and then round each of the others."""
    totals, column = work[0, : len(rows)], work[1, : len(rows)]
    leader, widest = 0, -1.0
    size = 0.0
    totals[:] = 0.0
    for k in range(len(terms)):
        _read(X, rows, terms[k], column)
        low, high = np.inf, -np.inf
        for i in range(uint64(len(rows))):
            totals[i] += weights[k] * column[i]
            low, high = column[i] if column[i] < low else low, column[i] if column[i] > high else high
        size += abs(weights[k]) * max(abs(low), abs(high))
        if abs(weights[k]) * (high - low) > widest:
            leader, widest = k, abs(weights[k]) * (high - low)
    unit = abs(weights[leader])
    for k in range(len(terms)):
        weights[k] /= unit
    for i in range(uint64(len(rows))):
        totals[i] /= unit
    for k in range(len(terms)):
        if k != leader and weights[k]:
            _read(X, rows, terms[k], column)
            weights[k] = _shortest(weights[k], totals, column, n_left, MIN_GAP * size / unit)


@inline_kernel
def _shortest(weight: float, totals: np.ndarray, column: np.ndarray, n_left: int, min_gap: float) -> float:
    """The weight's shortest rounding that keeps the sides apart; `totals` follow it.

    A failed try shows two rows that limit how far the weight can move that way, which spares most tries.
    """
    leading = int(np.floor(np.log10(abs(weight))))
    low, high = -np.inf, np.inf
    may_vanish = not np.isnan(column.sum())  # otherwise the rows that lack this column would move
    for digits in range(1 - may_vanish, MAX_DIGITS):
        exponent = leading + 1 - digits
        if abs(exponent) > EXACT_POWERS:
            break
        power = 10.0 ** abs(exponent)
        scaled = weight * power if exponent < 0 else weight / power
        nearest = np.rint(scaled) if digits else 0.0
        for whole in (nearest, nearest + np.sign(scaled - nearest) * (digits > 0)):
            rounded = whole / power if exponent < 0 else whole * power
            if not low < rounded - weight < high:
                continue
            if _gap(totals, column, rounded - weight, n_left)[2] > min_gap:
                for i in range(uint64(len(totals))):
                    totals[i] += (rounded - weight) * column[i]
                return rounded
            limit = _limit(totals, column, rounded - weight, n_left)
            if rounded < weight:
                low = max(limit, rounded - weight)
            else:
                high = min(limit, rounded - weight)
    return weight


@inline_kernel
def _gap(totals: np.ndarray, column: np.ndarray, change: float, n_left: int) -> tuple[float, float, float]:
    """The largest sum on the left, the smallest on the right and the room between, were a weight changed."""
    below, above = -np.inf, np.inf
    for i in range(uint64(n_left)):
        total = totals[i] + change * column[i]
        below = total if total > below else below
    for i in range(uint64(n_left), uint64(len(totals))):
        total = totals[i] + change * column[i]
        above = total if total < above else above
    return below, above, above - below


@inline_kernel
def _limit(totals: np.ndarray, column: np.ndarray, change: float, n_left: int) -> float:
    """The change at which the two rows that overlap most after this one would just meet."""
    a, below = 0, -np.inf
    b, above = n_left, np.inf
    for i in range(len(totals)):
        total = totals[i] + change * column[i]
        if i < n_left and total > below:
            a, below = i, total
        elif i >= n_left and total < above:
            b, above = i, total
    meeting = (totals[b] - totals[a]) / (column[a] - column[b])
    return meeting if meeting * change > 0 else change


@inline_kernel
def _project(
    X: Rows, rows: np.ndarray, terms: np.ndarray, weights: np.ndarray, totals: np.ndarray, column: np.ndarray
) -> None:
    """The sums, added in the order that prediction uses."""
    totals[:] = 0.0
    for k in range(len(terms)):
        if weights[k]:
            _read(X, rows, terms[k], column)
            for i in range(uint64(len(rows))):
                totals[i] += weights[k] * column[i]
    column[:] = 0.0


@inline_kernel
def _read(X: Rows, rows: np.ndarray, feature: int, column: np.ndarray) -> None:
    values = X.values[feature * X.column_stride :]
    for i in range(uint64(len(rows))):
        column[i] = values[uint64(uint32(rows[i]) * X.row_stride)]
