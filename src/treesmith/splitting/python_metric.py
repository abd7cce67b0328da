"""The splitter's backend for metrics that do not compile: it calls their own Python for each cut."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import Additivity, CompiledMetric, nudged_copies
from treesmith.data.sparse import Matrix
from treesmith.metrics.impurity import Gini, MeanSquaredError
from treesmith.splitting import records
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.node_search import TIE_TOLERANCE, may_split
from treesmith.splitting.oblique.direction import fit_direction, oblique_shrinkage
from treesmith.splitting.oblique.state import ObliqueScratch
from treesmith.splitting.records import CATEGORICAL, GROUP, NO_FEATURE
from treesmith.splitting.settings import TreeJob
from treesmith.splitting.shrinkage import fit_prior, is_doubtful, rate_cuts
from treesmith.splitting.state import TreeState
from treesmith.splitting.workspace import Workspace
from treesmith.tree.splits import oblique_sum
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE

MAX_CUTS = 200  # a feature with no more than this is searched in full
COARSE_CUTS, FINE_CUTS = 127, 32  # otherwise: quantiles, and then more around the best of them
MAX_ORDERINGS = 4
DELTA_ROUNDING = 2.0**-46  # relative to the metric's values; it stands in for a formula's error bound


class Candidate(NamedTuple):
    """A cut that the limits allow, and its score."""

    feature: int  # NO_FEATURE for an oblique cut
    goes_right: Callable[[], np.ndarray]  # made on demand, as a node has thousands of candidates
    delta: float
    shrinkage: float = 1.0
    terms: tuple[np.ndarray, np.ndarray] | None = None  # an oblique cut's features and weights


class PythonBackend(NamedTuple):
    """Scores cuts by calling `compute_delta`, in one thread."""

    state: TreeState
    table: RankedTable
    metric: CompiledMetric
    job: TreeJob
    workspace: Workspace

    @np.errstate(all="ignore")  # an empty group's NaN is an answer here: it rules out the cut
    def mark_best(self, node: int) -> None:
        record, limits = self.state.nodes[node], self.state.limits
        if not may_split(self.state, record):
            return
        search, features = _PythonNodeSearch(self, node), np.arange(self.table.X.shape[1])
        if limits.max_features < len(features):  # each node has a stream of its own, named by its positions
            np.random.default_rng([self.job.seed, record["start"], record["stop"]]).shuffle(features)
        X = self.table.X
        may_vary = X[search.rows].count_by_feature() if self.table.is_sparse else np.ones(len(features))
        candidates: list[Candidate] = []
        for place, feature in enumerate(features.tolist()):
            candidates += (cuts := search.feature_cuts(feature) if may_vary[feature] else [])
            if place + 1 >= limits.max_features:  # as in `end_search`, more are drawn until one is sound
                latest = cuts if place >= limits.max_features else candidates
                top = max(latest, key=lambda cut: cut.delta * cut.shrinkage, default=None)
                if top and not is_doubtful(top.shrinkage, len(search.rows), limits.min_leaf_rows):
                    break
        if not candidates:
            return
        record["found"] = records.FOUND
        if (work := self.workspace.oblique_scratch) is not None:
            best = max(candidates, key=lambda cut: cut.delta * cut.shrinkage)
            candidates += search.oblique_cuts(work, best)
        if chosen := search.choose(candidates):
            search.mark(*chosen)

    @np.errstate(all="ignore")
    def mark_best_of(self, node: int, feature: int) -> tuple[float, float] | None:
        search = _PythonNodeSearch(self, node)
        if not (candidates := search.feature_cuts(feature)):
            return None
        best = max(candidates, key=lambda cut: cut.delta)
        chosen, gain = search.choose(candidates) or (best, best.delta * search.scale())
        search.mark(chosen, gain)
        return gain, best.shrinkage


class _PythonNodeSearch:
    """The cuts of one node. The metric receives each row as often as its weight."""

    def __init__(self, backend: PythonBackend, node: int) -> None:
        self.state, self.table, self.metric, self.job, _ = backend
        self.node = self.state.nodes[node]
        self.rows = self.state.rows[self.node["start"] : self.node["stop"]]
        self.y = self.state.program.y[self.rows]
        self.data, self.repeats = self.metric.rows_data(self.rows, self.job.weights)
        self.compute_delta = self.metric.node_deltas(self.data)
        limits = self.state.limits  # read once, as each cut needs them
        self.min_leaf_rows = int(limits.min_leaf_rows)
        self.min_leaf_weight = float(limits.min_leaf_weight)
        self.monotone = limits.monotone.tolist()
        # Candidates read their column again when asked, since together they would hold a dense copy of X.
        self._values_of = lru_cache(1)(partial(_read_values, self.table.X, self.rows))

    def feature_cuts(self, feature: int) -> list[Candidate]:
        if self.state.columns.layouts[feature] == CATEGORICAL:
            return list(self._category_cuts(feature))
        return self._numeric_cuts(feature, partial(self._values_of, feature))

    def oblique_cuts(self, work: ObliqueScratch, best: Candidate) -> list[Candidate]:
        """With no formula to take a gradient of, rows prefer the side whose metric data is like theirs."""
        data, goes_right = self._data_table(), best.goes_right()
        data = (data - data.mean(axis=0)) / np.where(np.ptp(data, axis=0), data.std(axis=0), 1)
        left, right = data[~goes_right].mean(axis=0), data[goes_right].mean(axis=0)
        sample = _evenly_spaced(np.arange(len(data)), work.oblique.effort.max_rows)
        work.sample[: len(sample)] = self.rows[sample]
        work.preferences[: len(sample)] = (data[sample] - (left + right) / 2) @ (left - right)
        work.pool[:] = np.arange(len(work.pool))
        if not (n_terms := fit_direction(work, len(sample), 0, True)):
            return []
        features, weights = work.oblique.features[work.terms[:n_terms]], work.weights[:n_terms]
        sums = oblique_sum(self.table.X[np.ix_(self.rows, features)], range(n_terms), weights)
        shrinkage, missing = oblique_shrinkage(work, len(sample), len(data), n_terms), np.isnan(sums)
        return [
            cut._replace(shrinkage=shrinkage, terms=(features, weights))
            for cut in self._numeric_cuts(NO_FEATURE, lambda: sums)
            if not missing.any() or cut.goes_right()[missing].all()  # a missing sum must go right
        ]

    def choose(self, candidates: list[Candidate]) -> tuple[Candidate, float] | None:
        """The cut to take and its gain, if any is worth taking. The rules are those of `end_search`."""
        deltas = np.array([candidate.delta for candidate in candidates])
        top, limits = deltas.max(), self.state.limits
        split = self._repeated(candidates[deltas.argmax()].goes_right())
        values = [
            self.metric.compute_metric(part) for part in (self.data, self.data[split], self.data[~split])
        ]
        bound = DELTA_ROUNDING * max(abs(value) for value in [top, *values] if np.isfinite(value))
        if top > bound and self._is_noise(split, top):
            bound = top
        if top > bound:
            worth = np.where(deltas > bound, deltas * [cut.shrinkage for cut in candidates], -np.inf)
            best = candidates[np.argmax(worth >= worth.max() - bound)]
            scale = self.scale()
            if (best.delta + bound) * scale >= limits.min_gain:
                return best, best.delta * scale
        elif top >= -bound and limits.takes_zero_gain and np.ptp(self.y):
            return self._break_tie(list(itertools.compress(candidates, deltas >= -bound))), 0.0
        return None

    def scale(self) -> float:
        """The factor that turns a delta into a total."""
        return 1.0 if self.metric.additivity is Additivity.TOTAL else self.metric.compute_weight(self.data)

    def mark(self, cut: Candidate, gain: float) -> None:
        state, node, goes_right = self.state, self.node, cut.goes_right()
        state.goes_right[node["start"] : node["stop"]] = goes_right
        node["feature"], node["gain"], node["shrinkage"] = cut.feature, gain, cut.shrinkage
        node["status"] = records.READY
        if cut.terms is not None:
            first, count = state.n_terms[0], len(cut.terms[0])
            node["kind"], node["first_term"], node["n_terms"] = OBLIQUE, first, count
            state.terms[first : first + count], state.term_weights[first : first + count] = cut.terms
            state.n_terms[0] += count
            return
        values = self._values_of(cut.feature)
        missing = np.isnan(values)
        node["kind"] = CATEGORY if state.columns.layouts[cut.feature] == CATEGORICAL else AXIS
        side = records.MISSING_GO_RIGHT if goes_right[missing].all() else records.MISSING_GO_LEFT
        node["missing"] = side if missing.any() else records.NONE_MISSING
        node["row_below"] = self.rows[np.where(goes_right | missing, -np.inf, values).argmax()]
        above = np.where(goes_right & ~missing, values, np.inf)
        node["row_above"] = self.rows[above.argmin()] if np.isfinite(above.min()) else -1
        if state.limits.monotone[cut.feature]:
            node["middle"] = np.mean(self._predictions(self._repeated(goes_right)))

    def _try_cut(
        self, feature: int, goes_right: Callable[[], np.ndarray], shrinkage: float = 1.0
    ) -> Iterator[Candidate]:
        """Yield the cut, scored, unless it is disqualified."""
        self.job.threads.check()
        split = goes_right()
        n_right = int(np.count_nonzero(split))
        if min(n_right, len(split) - n_right) < self.min_leaf_rows:
            return
        split = self._repeated(split)
        if self.min_leaf_weight and min(split.sum(), (~split).sum()) < self.min_leaf_weight:
            return
        if feature != NO_FEATURE and self.monotone[feature]:
            lower, upper = self._predictions(split)[:: self.monotone[feature]]
            if not self.node["low"] <= lower <= upper <= self.node["high"]:
                return
        if math.isfinite(delta := self.compute_delta(split)):
            yield Candidate(feature, goes_right, delta, shrinkage)
        else:
            self.node["found"] = records.ONLY_DISQUALIFIED

    def _numeric_cuts(self, feature: int, read: Callable[[], np.ndarray]) -> list[Candidate]:
        values = read()
        is_missing = np.isnan(values)
        distinct = np.unique(values[~is_missing])
        rules: list[Callable[[float], np.ndarray]] = [lambda cut: read() > cut]  # missing values go left
        if is_missing.any():
            rules.insert(0, lambda cut: ~(read() <= cut))

        def try_all(cuts: np.ndarray) -> dict[tuple[int, float], Candidate]:
            return {
                (side, cut): candidate
                for cut in cuts.tolist()
                for side, rule in enumerate(rules)
                for candidate in self._try_cut(feature, partial(rule, cut))
            }

        if len(distinct) <= MAX_CUTS + 1:
            found = try_all(distinct)
        else:
            ordered = np.sort(self._repeated(values)[self._repeated(~is_missing)])
            coarse = np.unique(_evenly_spaced(ordered, COARSE_CUTS))
            found = try_all(np.union1d(coarse, distinct[-1:]))
            place = np.searchsorted(coarse, max(found, key=lambda key: found[key].delta, default=(0, 0))[1])
            low, high = np.concatenate([[-np.inf], coarse, [np.inf, np.inf]])[[place, place + 2]]
            found |= try_all(_evenly_spaced(distinct[(low < distinct) & (distinct < high)], FINE_CUTS))
        return [found[key] for key in sorted(found)]

    def _category_cuts(self, feature: int) -> Iterator[Candidate]:
        bins = self.table.bins(feature)[self.rows]
        _, groups, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        has_many = self.state.columns.rare_bin[feature] >= 0
        weights = np.bincount(groups, self.repeats)
        for right, shrinkage in self._orderings(groups, sizes) if has_many else _subsets(len(sizes)):
            # Categories that the node never saw go right, so where there is a choice that is the larger side.
            is_larger = (2 * weights[right].sum(), right[-1]) > (weights.sum(), False)
            for side in [right if is_larger else ~right] if self.metric.is_symmetric else [right, ~right]:
                yield from self._try_cut(feature, partial(side.take, groups), shrinkage)

    def _orderings(self, groups: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Cuts of the categories, ordered by the shrunken mean of each column of the metric's data."""
        sums = np.zeros(len(sizes), GROUP)
        sums["rows"] = sums["weight"] = sizes
        for column in self._data_table()[:, :MAX_ORDERINGS].T if len(sizes) > 1 else ():
            centred = column - column.mean()
            sums["sum"] = sums["deviation"] = np.bincount(groups, centred)
            sums["squares"] = np.bincount(groups, centred**2)
            centre, prior = fit_prior(sums)
            effects = sums["effect"] = (sums["sum"] - centre * sizes) / (sizes + prior)
            order = np.argsort(effects, kind="stable")
            safest = rate_cuts(sums, order.astype(np.uint64), self.state.limits.min_leaf_rows)
            ranks = _evenly_spaced(np.flatnonzero(np.diff(effects[order])) + 1, COARSE_CUTS)
            for group in order[np.union1d(ranks, [safest]) if safest else ranks]:
                yield effects >= effects[group], sums["shrinkage"][group]

    def _is_noise(self, split: np.ndarray, delta: float) -> bool:
        """A delta that is only rounding error does not survive a nudge to the data's last digits."""
        score = partial(self.metric.compute_delta, split)
        is_fragile = any(score(data) < delta / 2 for data in itertools.islice(nudged_copies(self.data), 5))
        return is_fragile and score(self.data) == delta  # a random delta moves without a nudge

    def _break_tie(self, candidates: list[Candidate]) -> Candidate:
        """The cut that lowers y's ordinary impurity most."""
        impurity = MeanSquaredError() if self.state.program.is_regression else Gini()
        y = self._repeated(self.y)[:, None]
        splits = (self._repeated(cut.goes_right()) for cut in candidates)
        falls = np.array([impurity.compute_delta(split, y) for split in splits])
        falls *= [cut.shrinkage for cut in candidates]
        return candidates[np.argmax(falls >= falls.max() - TIE_TOLERANCE * impurity.compute_metric(y))]

    def _predictions(self, split: np.ndarray) -> list[float]:
        y = self._repeated(self.y)
        return [self.metric.monotone_prediction(self.data[side], y[side]) for side in (~split, split)]

    def _data_table(self) -> np.ndarray:
        """The node's metric data as a table of floats, with each row once and the mean in any gaps."""
        table = np.asarray(self.metric.data[self.rows], np.float64).reshape(len(self.rows), -1)
        is_known = ~np.isnan(table)
        return np.where(is_known, table, np.nansum(table, axis=0) / np.maximum(is_known.sum(axis=0), 1))

    def _repeated(self, values: np.ndarray) -> np.ndarray:
        return values if self.repeats is None else np.repeat(values, self.repeats)


def _read_values(X: Matrix, rows: np.ndarray, feature: int) -> np.ndarray:
    return X[rows, feature].astype(np.float64, copy=False)


def _evenly_spaced(ordered: np.ndarray, count: int) -> np.ndarray:
    """At most so many of the values."""
    if len(ordered) <= count:
        return ordered
    return ordered[np.arange(1, count + 1) * len(ordered) // (count + 1)]


def _subsets(n_groups: int) -> Iterator[tuple[np.ndarray, float]]:
    for subset in range(1, 2 ** (n_groups - 1)):
        yield subset >> np.arange(n_groups) & 1 == 0, 1.0
