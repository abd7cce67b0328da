"""One column at one node: how its values are spread, what each cut of it gains, and round cuts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from treesmith.editing.budget_cuts import BudgetCuts
from treesmith.editing.cuts import Cuts, runs_compiled
from treesmith.splitting.columns.thresholds import DATE_UNITS, grain_of, readable_thresholds
from treesmith.tree.splits import AxisCut

MAX_BINS = 40
MAX_CUTS = 256
MIN_SLOW_CUTS, MAX_SLOW_ROWS = 12, 1_000_000  # where each cut takes a pass over the rows: cuts times rows
MAX_MOVED_SHARE = 0.02  # of a node's rows, which may change sides when a cut is rounded
MAX_SPREAD = 5  # in interquartile ranges: even bins over a wider column would leave most of them empty
MIN_BIN_WIDTH = 1e-300
CALENDAR_UNITS = ("Y", "M", "D", "h", "m", "s")


class GainCurve(NamedTuple):
    """Cuts of one column, ascending. The delta is NaN where a side would be below the least leaf size."""

    thresholds: np.ndarray
    deltas: np.ndarray
    rows_left: np.ndarray


class ColumnProfile:
    """For a column of numbers or dates."""

    def __init__(self, cuts: Cuts, feature: int) -> None:
        self.cuts = cuts
        self.feature = feature
        self.column = cuts.problem.schema.columns[feature]
        self.values = cuts.values(feature).astype(np.float64, copy=False)
        self.is_missing = np.isnan(self.values)
        self.present = np.sort(self.values)[: np.count_nonzero(~self.is_missing)]
        self.grain = grain_of(self.present, self.column)

    def edges(self) -> np.ndarray:
        """Round edges for a histogram: evenly spaced, with a bin for each tail; or by quantile if skewed."""
        if not len(self.present):
            return np.empty(0)
        least, low, first, third, high, most = self._quantiles(np.array([0, 0.01, 0.25, 0.75, 0.99, 1]))
        if self.column.kind != "date" and high - low > MAX_SPREAD * (third - first) > 0:
            quantiles = self._quantiles(np.linspace(0, 1, MAX_BINS + 1))
            inner = np.unique([float(f"{quantile:.2g}") for quantile in quantiles])
            inner = inner if len(inner) > MAX_BINS / 4 else np.unique(quantiles)
        else:
            inner = self._even_edges(low, high)
        # A bin holds its upper edge, as the left side of a cut does.
        inner = inner[(least <= inner) & (inner < most)]
        return np.concatenate([[least - self.grain], inner[(inner > least) | bool(self.grain)], [most]])

    def bins(self, edges: np.ndarray) -> np.ndarray:
        """Each row's bin. Missing values are in one after the last."""
        return np.where(self.is_missing, max(len(edges) - 1, 0), np.searchsorted(edges[1:-1], self.values))

    def curve(self, missing_left: bool, also: Sequence[float] = ()) -> GainCurve:
        """Every cut or, if there are too many, cuts at evenly spaced quantiles and `also` these."""
        cuts, compiled, n_rows = self.cuts, self.cuts.compiled, len(self.values)
        adds_up = compiled.is_over_sums and runs_compiled(compiled)
        n_cuts = MAX_CUTS if adds_up else min(max(MAX_SLOW_ROWS // n_rows, MIN_SLOW_CUTS), MAX_CUTS)
        thresholds = np.union1d(self._thresholds(n_cuts), [*also, *(self.edges() if adds_up else ())])
        counts = np.searchsorted(self.present, thresholds, "right")
        thresholds = thresholds[(counts > 0) & (counts < len(self.present))]
        bins = np.searchsorted(thresholds, self.values).astype(np.uint16)  # NaN sorts last
        bins[self.is_missing & missing_left] = 0
        rows_left = np.bincount(bins, minlength=len(thresholds) + 1).cumsum()[:-1]
        weights = np.bincount(
            bins, None if cuts.weights is None else cuts.weights[cuts.rows], len(thresholds) + 1
        )
        is_allowed = cuts.allows(rows_left, weights.cumsum()[:-1] / weights.sum())
        deltas = np.full(len(thresholds), np.nan)
        if isinstance(cuts, BudgetCuts):
            deltas = cuts.deltas_between(bins, len(thresholds))
        elif adds_up and len(thresholds):
            deltas = _running_deltas(cuts, cuts.rows[np.argsort(bins, kind="stable")], rows_left)
        else:
            for k in np.flatnonzero(is_allowed).tolist():
                deltas[k] = cuts.delta(bins > k)
        return GainCurve(thresholds, np.where(is_allowed, deltas, np.nan), rows_left)

    def rounded(self, cut: AxisCut) -> AxisCut:
        """The roundest cut near this one that moves few rows to the other side, and empties neither."""
        n_left = np.searchsorted(self.present, cut.threshold, "right")
        if not 0 < n_left < len(self.present):
            return cut
        for pair in self._round_neighbours(cut.threshold):
            for threshold in sorted(pair, key=lambda value: abs(value - cut.threshold)):
                count = np.searchsorted(self.present, threshold, "right")
                moves_few = abs(count - n_left) <= MAX_MOVED_SHARE * len(self.values)
                if moves_few and 0 < count < len(self.present):
                    return AxisCut(cut.feature, threshold, cut.missing_left)
        return cut

    def _round_neighbours(self, value: float) -> Iterator[list[float]]:
        """The round numbers or dates on either side of a value, the coarsest first."""
        if self.column.kind == "date":
            for unit in CALENDAR_UNITS:
                floor = np.datetime64(int(value), "us").astype(f"datetime64[{unit}]")
                yield (floor + np.arange(2)).astype("datetime64[us]").astype(np.int64).astype(float).tolist()
            return
        top = int(np.floor(np.log10(abs(value) or 1.0)))
        for power in range(top, max(top - 15, -300), -1):
            for digit in (5, 1):
                count = int(np.floor(value / (digit * 10.0**power)))
                yield [float(f"{digit * (count + k)}e{power}") for k in range(2)]

    def _even_edges(self, low: float, high: float) -> np.ndarray:
        is_days = self.column.kind == "date" and high - low > DATE_UNITS[0]
        unit = DATE_UNITS[0] if is_days else self.grain or 1.0
        width = max((high / MAX_BINS - low / MAX_BINS) / unit, bool(self.grain))
        if width < MIN_BIN_WIDTH:
            return np.array([low])
        power = int(np.floor(np.log10(width)))
        digit = next((digit for digit in (1, 2, 5) if digit * 10.0**power >= width), 10)
        step = digit * 10.0**power * unit
        counts = range(int(np.floor(low / step)), int(np.ceil(high / step)) + 1)
        return np.unique([float(f"{digit * count}e{power}") * unit for count in counts])

    def _thresholds(self, n_cuts: int) -> np.ndarray:
        gaps = np.flatnonzero(self.present[:-1] < self.present[1:])
        if len(gaps) > n_cuts:
            places = np.searchsorted(gaps, np.linspace(0, len(self.present), n_cuts + 2)[1:-1])
            gaps = np.unique(gaps[np.minimum(places, len(gaps) - 1)])
        grain = np.full(len(gaps), self.grain)
        return readable_thresholds(self.present[gaps], self.present[gaps + 1], grain)

    def _quantiles(self, shares: np.ndarray) -> list[float]:
        return self.present[np.rint(shares * (len(self.present) - 1)).astype(int)].tolist()


def _running_deltas(cuts: Cuts, order: np.ndarray, rows_left: np.ndarray) -> np.ndarray:
    """The delta of each cut of the ordered rows, from two passes over them however many the cuts are.

    Node statistics add up from the leaves. So the rows between neighbouring cuts are a leaf, and a cut's side
    is a node whose children are one such leaf and the same side of the neighbouring cut. Leaves must not
    overlap, so right sides take a first copy of the rows and left sides a second.
    """
    n_rows, n_cuts = len(order), len(rows_left)
    ends, k = np.concatenate([[0], rows_left, [n_rows]]), np.arange(n_cuts)
    # Children come in pairs and after their parents: the cuts, their sides, and then a chain for each side.
    left_pairs, right_pairs = 5 * n_cuts - 2 - 2 * k, 5 * n_cuts + 2 * k
    nodes = np.empty((3, 7 * n_cuts), np.int64)  # starts, stops and left children
    second, leaf = np.full(n_cuts, n_rows), np.full(n_cuts, -1)
    nodes[:, k] = rows_left, n_rows + rows_left, n_cuts + 2 * k
    nodes[:, n_cuts + 2 * k] = second, n_rows + rows_left, left_pairs
    nodes[:, n_cuts + 2 * k + 1] = rows_left, second, right_pairs
    nodes[:, left_pairs] = second, n_rows + ends[:-2], np.append(-1, left_pairs[:-1])
    nodes[:, left_pairs + 1] = n_rows + ends[:-2], n_rows + rows_left, leaf
    nodes[:, right_pairs] = rows_left, ends[2:], leaf
    nodes[:, right_pairs + 1] = ends[2:], second, np.append(right_pairs[1:], -1)
    starts, stops, left = nodes
    statistics = cuts.compiled.node_statistics(np.tile(order, 2), starts, stops, left, cuts.problem.weights)
    return statistics.delta[k]
