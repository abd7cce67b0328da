"""Make oblique splits readable: weights as short as they can be without moving a training row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.search.thresholds import EXACT_POWERS, middles, readable_thresholds
from treesmith.tree.builder import AnyTree, keep_terms
from treesmith.tree.predict import flat_rows
from treesmith.tree.predict_kernels import Rows
from treesmith.tree.tree import OBLIQUE

MAX_DIGITS = 15
SMALLEST_GAP = 1e-11  # relative to the terms: well above rounding, so a database's sum falls on the same side


class Sums(NamedTuple):
    """Oblique splits. Split i sends `rows[starts[i]:middles[i]]` left, and on to `stops[i]` right."""

    rows: np.ndarray
    starts: np.ndarray
    middles: np.ndarray
    stops: np.ndarray
    term_starts: np.ndarray
    term_stops: np.ndarray
    terms: np.ndarray
    weights: np.ndarray


def with_short_sums(
    splits: AnyTree,
    X: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    is_draft: bool = False,
) -> AnyTree:
    """Round the oblique splits' weights, drop the terms that do nothing, and set their thresholds.

    A draft only gets its thresholds.
    """
    nodes = np.flatnonzero(splits.kind == OBLIQUE)
    if not len(nodes):
        return splits
    weights, threshold, gaps = splits.term_weights.copy(), splits.threshold.copy(), np.empty((2, len(nodes)))
    spans = starts[nodes], stops[splits.left[nodes]], stops[nodes]
    sums = Sums(rows, *spans, splits.term_start[nodes], splits.term_start[nodes + 1], splits.terms, weights)
    _shorten_all(flat_rows(X), sums, splits.term_weights, np.empty((2, len(rows))), is_draft, gaps)
    threshold[nodes] = (
        middles(*gaps) if is_draft else readable_thresholds(gaps[0], gaps[1], np.zeros(len(nodes)))
    )
    is_kept = (weights != 0) | np.repeat(splits.kind != OBLIQUE, np.diff(splits.term_start))
    return keep_terms(replace(splits, threshold=threshold, term_weights=weights), is_kept)


@kernel
def _shorten_all(
    X: Rows, sums: Sums, originals: np.ndarray, work: np.ndarray, is_draft: bool, gaps: np.ndarray
) -> None:
    for split in range(len(sums.starts)):
        rows, n_left = (
            sums.rows[sums.starts[split] : sums.stops[split]],
            sums.middles[split] - sums.starts[split],
        )
        first, stop = sums.term_starts[split], sums.term_stops[split]
        terms, weights = sums.terms[first:stop], sums.weights[first:stop]
        totals, column = work[0, : len(rows)], work[1, : len(rows)]
        if not is_draft:
            _shorten_one(X, rows, n_left, terms, weights, totals, column)
        _project(X, rows, terms, weights, totals, column)
        if np.isnan(totals[:n_left].sum()) or not _gap(totals, column, 0.0, n_left)[2] > 0:
            for k in range(len(weights)):
                weights[k] = originals[first + k]
            _project(X, rows, terms, weights, totals, column)
        gaps[0, split], gaps[1, split], _ = _gap(totals, column, 0.0, n_left)


@kernel
def _shorten_one(
    X: Rows,
    rows: np.ndarray,
    n_left: int,
    terms: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    column: np.ndarray,
) -> None:
    """Give the term that matters most the weight 1 or -1, and then round each of the others."""
    leader, widest, size = 0, -1.0, 0.0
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
            weights[k] = _shortest(weights[k], totals, column, n_left, SMALLEST_GAP * size / unit)


@inline_kernel
def _shortest(weight: float, totals: np.ndarray, column: np.ndarray, n_left: int, least_gap: float) -> float:
    """The weight's shortest rounding that keeps the sides apart; `totals` follow it.

    A failed try shows two rows that limit how far the weight can move that way, which spares most tries.
    """
    leading, low, high = int(np.floor(np.log10(abs(weight)))), -np.inf, np.inf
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
            if _gap(totals, column, rounded - weight, n_left)[2] > least_gap:
                for i in range(uint64(len(totals))):
                    totals[i] += (rounded - weight) * column[i]
                return rounded
            limit = _limit(totals, column, rounded - weight, n_left)
            low, high = (
                (max(limit, rounded - weight), high)
                if rounded < weight
                else (low, min(limit, rounded - weight))
            )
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
    a, b, below, above = 0, n_left, -np.inf, np.inf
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
