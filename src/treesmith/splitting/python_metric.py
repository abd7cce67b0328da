"""Search a node by calling the metric's own Python, for metrics that are no formula over sums."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.checks.agreement import nudged_copies
from treesmith.compiler.compiled import CompiledMetric
from treesmith.metrics.impurity import Gini, MeanSquaredError
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting import node_search, state
from treesmith.splitting.categorical import trust_in_levels
from treesmith.splitting.columns.ranking import codes_of
from treesmith.splitting.oblique.direction import fit_direction, trust_in_terms
from treesmith.splitting.oblique.state import Direction
from treesmith.splitting.state import Growth
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE

MAX_CUTS = 255  # a feature with no more than this is searched in full
COARSE_CUTS, FINE_CUTS = 127, 32  # otherwise: quantiles, and then more around the best of them
MAX_ORDERINGS = 4
ROUNDING = 2.0**-46


class Candidate(NamedTuple):
    feature: int  # -1 for an oblique cut
    goes_right: Callable[[], np.ndarray]  # made on demand, as a node has thousands of candidates
    delta: float
    trust: float = 1.0


class PythonSearch:
    def __init__(
        self,
        growth: Growth,
        X: np.ndarray,
        y: np.ndarray,
        compiled: CompiledMetric,
        weights: np.ndarray | None,
        threads: ThreadPool,
        direction: Direction | None,
    ) -> None:
        self.direction = direction
        self.growth, self.X, self.y, self.compiled, self.weights, self.threads = (
            growth,
            X,
            y,
            compiled,
            weights,
            threads,
        )

    def search(self, index: int) -> list[Candidate]:
        node, limits = self.growth.nodes[index], self.growth.limits
        if not node_search.may_split(self.growth, node):
            return []
        self.node, self.rows = node, self.growth.rows[node["start"] : node["stop"]]
        self.data, self.repeats = self.compiled.rows_data(self.rows, self.weights)
        features = np.arange(self.X.shape[1])
        if limits.max_features < len(features):
            np.random.default_rng([self.growth.seed, node["start"], node["stop"]]).shuffle(features)
        candidates: list[Candidate] = []
        for place, feature in enumerate(features.tolist()):
            if place >= limits.max_features and candidates:
                break
            is_categorical = self.growth.columns.feed[feature] == state.LEVELS
            candidates += self.category_cuts(feature) if is_categorical else self.numeric_cuts(feature)
        if candidates:
            node["found"] = state.FOUND
            if self.direction is not None:
                candidates += self.oblique_cuts(max(candidates, key=lambda cut: cut.delta * cut.trust))
            self._choose(candidates)
        return candidates

    def search_regardless(self) -> float:
        """Search the root, take its best cut whatever it gains, and return the cut's trust."""
        best = max(self.search(0), key=lambda candidate: candidate.delta, default=None)
        if best is not None and self.node["state"] != state.READY:
            self._mark(best, 0.0)
        return 1.0 if best is None else best.trust

    def try_cut(
        self, feature: int, goes_right: Callable[[], np.ndarray], trust: float = 1.0
    ) -> Iterator[Candidate]:
        """Yield the cut, scored, unless it is disqualified."""
        self.threads.check()
        limits, split = self.growth.limits, goes_right()
        n_right = int(np.count_nonzero(split))
        if min(n_right, len(split) - n_right) < limits.min_leaf_rows:
            return
        split = self._repeated(split)
        if limits.min_leaf_weight and min(split.sum(), (~split).sum()) < limits.min_leaf_weight:
            return
        if feature >= 0 and limits.monotone[feature]:
            lower, upper = self._answers(split)[:: limits.monotone[feature]]
            if not self.node["low"] <= lower <= upper <= self.node["high"]:
                return
        if math.isfinite(delta := self.compiled.delta(split, self.data)):
            yield Candidate(feature, goes_right, delta, trust)
        else:
            self.node["found"] = state.ONLY_DISQUALIFIED

    def numeric_cuts(self, feature: int, values: np.ndarray | None = None) -> list[Candidate]:
        values = self.X[self.rows, feature] if values is None else values
        is_missing = np.isnan(values)
        distinct, has_missing = np.unique(values[~is_missing]), bool(is_missing.any())

        def try_all(cuts: np.ndarray) -> dict[tuple[int, float], Candidate]:
            found = {}
            for cut in cuts:
                sides = [lambda cut=cut: ~(values <= cut)] * has_missing
                sides += [lambda cut=cut: values > cut]
                for side, goes_right in enumerate(sides):
                    for candidate in self.try_cut(feature, goes_right):
                        found[side, cut] = candidate
            return found

        if len(distinct) <= MAX_CUTS + 1:
            found = try_all(distinct)
        else:
            ordered = np.sort(self._repeated(values)[self._repeated(~is_missing)])
            coarse = np.unique(_spread(ordered, COARSE_CUTS))
            found = try_all(np.union1d(coarse, distinct[-1:]))
            place = np.searchsorted(coarse, max(found, key=lambda key: found[key].delta, default=(0, 0))[1])
            low, high = np.concatenate([[-np.inf], coarse, [np.inf, np.inf]])[[place, place + 2]]
            found |= try_all(_spread(distinct[(low < distinct) & (distinct < high)], FINE_CUTS))
        return [found[key] for key in sorted(found)]

    def category_cuts(self, feature: int) -> Iterator[Candidate]:
        _, groups, sizes = np.unique(
            codes_of(self.growth.columns, feature)[self.rows], return_inverse=True, return_counts=True
        )
        has_many = self.growth.columns.pool[feature] >= 0
        weights = np.bincount(groups, self.repeats)
        for right, trust in self._orderings(groups, sizes) if has_many else _subsets(len(sizes)):
            # Categories that the node never saw go right, so where there is a choice that is the larger side.
            is_larger = (2 * weights[right].sum(), right[-1]) > (weights.sum(), False)
            for side in [right if is_larger else ~right] if self.compiled.symmetric else [right, ~right]:
                yield from self.try_cut(feature, lambda side=side: side[groups], trust)  # type: ignore[misc]

    def oblique_cuts(self, best: Candidate) -> list[Candidate]:
        """With no formula to take a slope of, rows prefer the side whose metric data is like theirs."""
        own, data, goes_right = self.direction, self._table(), best.goes_right()
        assert own is not None
        data = (data - data.mean(axis=0)) / np.where(np.ptp(data, axis=0), data.std(axis=0), 1)
        left, right = data[~goes_right].mean(axis=0), data[goes_right].mean(axis=0)
        sample = _spread(np.arange(len(data)), own.slants.most_rows)
        own.sample[: len(sample)], own.pool[:] = self.rows[sample], np.arange(len(own.pool))
        own.pulls[: len(sample)] = (data[sample] - (left + right) / 2) @ (left - right)
        if not (n_terms := fit_direction(own, len(sample), 0, True)):
            return []
        self.terms, self.term_weights = own.slants.features[own.terms[:n_terms]], own.weights[:n_terms]
        sums: Any = sum(
            weight * self.X[self.rows, j].astype(np.float64)
            for j, weight in zip(self.terms, self.term_weights, strict=True)
        )
        trust, missing = trust_in_terms(own, len(sample), len(data), n_terms), np.isnan(sums)
        cuts = self.numeric_cuts(-1, sums)
        return [
            cut._replace(trust=trust) for cut in cuts if not missing.any() or cut.goes_right()[missing].all()
        ]

    def _orderings(self, groups: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Cuts of the categories, ordered by the shrunken mean of each column of the metric's data."""
        for column in self._table()[:, :MAX_ORDERINGS].T if len(sizes) > 1 else ():
            centred = column - column.mean()
            sums = np.bincount(groups, centred)
            trust = trust_in_levels(centred @ centred, (sums**2 / sizes).sum(), len(groups), len(sizes))
            keys = sums / (sizes + (1 - trust) / trust * sizes.mean())
            for cut in _spread(np.unique(keys)[:-1], COARSE_CUTS):
                yield keys > cut, trust

    def _choose(self, candidates: list[Candidate]) -> None:
        deltas = np.array([candidate.delta for candidate in candidates])
        split = self._repeated(candidates[deltas.argmax()].goes_right())
        figures = [self.compiled.figure(part) for part in (self.data, self.data[split], self.data[~split])]
        bound = ROUNDING * max(abs(figure) for figure in [deltas.max(), *figures] if np.isfinite(figure))
        scale = 1.0 if self.compiled.kind == "total" else self.compiled.size(self.data)
        if deltas.max() > bound and self._is_noise(split, deltas.max()):
            bound = deltas.max()
        if deltas.max() > bound:
            worth = np.where(deltas > bound, deltas * [candidate.trust for candidate in candidates], -np.inf)
            best = candidates[np.argmax(worth >= worth.max() - bound)]
            if (best.delta + bound) * scale >= self.growth.limits.min_gain:
                self._mark(best, best.delta * scale)
        elif deltas.max() >= -bound and not self.growth.limits.min_gain and np.ptp(self.y[self.rows]):
            self._mark(self._best_on_impurity(list(itertools.compress(candidates, deltas >= -bound))), 0.0)

    def _is_noise(self, split: np.ndarray, delta: float) -> bool:
        """A delta that owes itself to rounding does not survive a nudge to the data's last digits."""
        score = partial(self.compiled.delta, split)
        is_fragile = any(score(data) < delta / 2 for data in itertools.islice(nudged_copies(self.data), 5))
        return is_fragile and score(self.data) == delta  # a random delta moves without a nudge

    def _best_on_impurity(self, candidates: list[Candidate]) -> Candidate:
        guide: Any = MeanSquaredError() if self.growth.metric.is_regression else Gini()
        y = self._repeated(self.y[self.rows]).astype(np.float64)[:, None]
        falls = np.array(
            [guide.compute_delta(self._repeated(cut.goes_right()), y) * cut.trust for cut in candidates]
        )
        return candidates[np.argmax(falls >= falls.max() - node_search.ROUNDING * guide.compute_metric(y))]

    def _mark(self, best: Candidate, gain: float) -> None:
        node, goes_right, values = self.node, best.goes_right(), self.X[self.rows, best.feature]
        self.growth.goes_right[node["start"] : node["stop"]] = goes_right
        missing = np.isnan(values)
        node["feature"], node["gain"], node["state"] = best.feature, gain, state.READY
        if best.feature < 0:
            first, count = self.growth.n_terms[0], len(self.terms)
            node["kind"], node["first_term"], node["n_terms"] = OBLIQUE, first, count
            self.growth.terms[first : first + count] = self.terms
            self.growth.term_weights[first : first + count] = self.term_weights
            self.growth.n_terms[0] += count
            return
        node["kind"] = CATEGORY if self.growth.columns.feed[best.feature] == state.LEVELS else AXIS
        node["missing"] = (
            state.MISSING_LEFT if (missing & ~goes_right).any() else state.MISSING_RIGHT * missing.any()
        )
        below, above = (
            np.where(~goes_right & ~missing, values, -np.inf),
            np.where(goes_right & ~missing, values, np.inf),
        )
        node["row_below"] = self.rows[below.argmax()]
        node["row_above"] = self.rows[above.argmin()] if np.isfinite(above.min()) else -1
        if self.growth.limits.monotone[best.feature]:
            node["middle"] = np.mean(self._answers(self._repeated(goes_right)))

    def _answers(self, split: np.ndarray) -> tuple[float, float]:
        y, answer = self._repeated(self.y[self.rows]), self.compiled.answer
        return answer(self.data[~split], y[~split]), answer(self.data[split], y[split])

    def _table(self) -> np.ndarray:
        """The node's metric data as a table of floats, with each row once."""
        return np.asarray(self.compiled.data[self.rows], np.float64).reshape(len(self.rows), -1)

    def _repeated(self, values: np.ndarray) -> np.ndarray:
        return values if self.repeats is None else np.repeat(values, self.repeats)


def _spread(ordered: np.ndarray, count: int) -> np.ndarray:
    """At most so many of the values, evenly spaced."""
    return (
        ordered if len(ordered) <= count else ordered[np.arange(1, count + 1) * len(ordered) // (count + 1)]
    )


def _subsets(n_groups: int) -> Iterator[tuple[np.ndarray, float]]:
    for subset in range(1, 2 ** (n_groups - 1)):
        yield subset >> np.arange(n_groups) & 1 == 0, 1.0
