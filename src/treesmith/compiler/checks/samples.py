"""Trial splits of the rows, on which a metric is checked and its nature is found out."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from treesmith.compiler.statistics.by_node import Spans
from treesmith.metrics.sampling import MAX_COLUMNS_SAMPLED, random_table

MAX_REAL_ROWS = 5000  # a larger table is sampled
FAR_APART = 1e4  # times the usual gap between a sample's values
N_CHECKS = 8
_ORDERINGS, _DIRECTIONS = np.arange(N_CHECKS), np.resize([1, 0, -1, 0], N_CHECKS)[:, np.newaxis]


class Side(NamedTuple):
    rows: np.ndarray
    copies: np.ndarray


class Trials(NamedTuple):
    """Splits laid out as trees of one level: trial t is node t, and the sides come after all the trials."""

    order: np.ndarray
    copies: np.ndarray  # of the row at each place in `order`
    spans: Spans

    @classmethod
    def of(cls, splits: Sequence[Sequence[Side]]) -> "Trials":
        rows, copies = zip(*(side for split in splits for side in split), strict=True)
        spans = _spans(np.array(list(map(len, rows))))
        return cls(np.concatenate(rows).astype(np.int32), np.concatenate(copies).astype(np.float64), spans)

    @property
    def splits(self) -> np.ndarray:
        return np.arange(len(self.spans.left) // 3)

    def sides(self, t: int) -> list[Side]:
        starts, stops, left = self.spans
        places = (slice(starts[side], stops[side]) for side in (left[t], left[t] + 1))
        return [Side(self.order[place], self.copies[place]) for place in places]

    def group(self, node: int, data: np.ndarray) -> np.ndarray:
        """A node's rows, in the table's order."""
        return data.take(self.order[self._places(node)], axis=0)

    def split(self, t: int, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `compute_delta`."""
        places = self._places(t)
        return places >= self.spans.stops[self.spans.left[t]], data.take(self.order[places], axis=0)

    def _places(self, node: int) -> np.ndarray:
        start, stop = self.spans.starts[node], self.spans.stops[node]
        # Each row's number with its place in the low bits, as sorting is much faster than a stable argsort.
        places = np.sort(self.order[start:stop].astype(np.int64) << 32 | np.arange(start, stop)) & 0xFFFFFFFF
        return places.repeat(self.copies[places].astype(np.intp))


def _spans(side_sizes: np.ndarray) -> Spans:
    n_trials, stops = len(side_sizes) // 2, np.cumsum(side_sizes)
    starts = stops - side_sizes
    children = np.concatenate([np.arange(n_trials, 3 * n_trials, 2), np.full(2 * n_trials, -1)])
    spans = np.concatenate([starts[::2], starts]), np.concatenate([stops[1::2], stops]), children
    return Spans(*(array.astype(np.int32) for array in spans))


class Pattern:
    """Trials on a sample of any rows. `left[t, i]` and `right[t, i]` say how many copies of the sample's
    i-th row, in the order numbered `ordering[t]`, lie on each side of trial t.
    """

    def __init__(self, ordering: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        m = left.shape[1]
        copies = np.stack([left, right], axis=1).reshape(-1, m)
        sides, ranks = np.nonzero(copies)
        self._places = ordering[sides // 2] * m + ranks
        self._copies = copies[copies > 0].astype(np.float64)
        self._spans = _spans(np.count_nonzero(copies, axis=1))

    def on(self, orderings: np.ndarray) -> Trials:
        return Trials(orderings.take(self._places), self._copies, self._spans)


def real_splits(sample: np.ndarray, data: np.ndarray) -> list[list[Side]]:
    """Two splits of the whole table, at random and leaning on its first column, and one of each child.

    Where a column falls into far-apart clusters, also the split between them: a variance cancels most there.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(len(data))
    if len(data) > MAX_REAL_ROWS:
        rows = np.concatenate([sample, rng.integers(len(data), size=MAX_REAL_ROWS)])
    rows, n = rng.permutation(rows), len(rows)
    leaning = rows.copy()
    leaning[::2] = rows[::2][data[rows[::2], 0].argsort(kind="stable")]
    groups = [(rows, n // 2), (leaning, n // 3), (leaning[: n // 3], n // 6), (leaning[n // 3 :], n // 2)]
    ordered = np.sort(data[sample, :MAX_COLUMNS_SAMPLED], axis=0).astype(np.float64)
    for j, gaps in enumerate(np.diff(ordered, axis=0).T):
        if gaps.any() and gaps.max() > FAR_APART * np.median(gaps[gaps > 0]):
            is_high = data[rows, j] > ordered[gaps.argmax(), j] + gaps.max() / 2
            clusters, n_high = np.concatenate([rows[~is_high], rows[is_high]]), int(is_high.sum())
            groups += [(clusters, n - n_high), (clusters[::-1], n_high)] if 0 < n_high < n else []
    return [[Side(side, np.ones(len(side))) for side in (group[:cut], group[cut:])] for group, cut in groups]


def orderings_of(rows: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The rows in several orders: by a column, as a good split would be, and at random."""
    columns = _ORDERINGS // 2 % data.shape[1]
    keys = data[rows, columns[:, np.newaxis]] * _DIRECTIONS
    return rows.astype(np.int32)[np.lexsort((random_table()[1 : N_CHECKS + 1, : len(rows)], keys))]


@lru_cache(maxsize=32)
def check_pattern(m: int, most_copies: int) -> Pattern:
    """Even, lopsided, pure and tiny splits, and one as large as a real node in case of a minimum size."""
    ranks = np.arange(m)
    cuts = np.clip([m // 2, m // 3, m - 2, 1, 3, 1, m // 4, 3], 1, m - 1)[:, np.newaxis]
    stops = np.array([m, m, m, m, 6, 2, m, 8])[:, np.newaxis]
    copies = np.array([1, 1, 1, 1, 1, 1, most_copies, 1])[:, np.newaxis]
    return Pattern(_ORDERINGS, (ranks < cuts) * copies, ((ranks >= cuts) & (ranks < stops)) * copies)


def probe_patterns(m: int, copies: int) -> Iterator[Pattern]:
    """Batches of trials: on large groups, then, for a metric that is flat on those, on each row in turn."""
    yield _large_probes(m, copies)
    alone = np.eye(m, dtype=bool)
    a, b, c = (np.roll(alone, shift, axis=1) for shift in range(3))
    yield _probes(np.full(m, 1), a, b, c, copies)


@lru_cache(maxsize=32)
def _large_probes(m: int, copies: int) -> Pattern:
    ranks, first = np.arange(m), np.clip([m // 3, m // 4, 2, m // 2, m - 4], 1, m - 2)[:, np.newaxis]
    second = first + (m - first) // 2
    return _probes(np.arange(5), ranks < first, (ranks >= first) & (ranks < second), ranks >= second, copies)


def _probes(ordering: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, copies: int) -> Pattern:
    """For each round of groups: A|BC, B|C, AB|C, A|B; A|BC doubled; A|BC and BC|A in one copy; and BC|A.

    The copies lift the groups above any minimum size, below which a metric may refuse to answer.
    """
    m = a.shape[1]
    scale = np.array([copies] * 4 + [2 * copies, 1, 1, copies])[:, np.newaxis, np.newaxis]
    left, right = (
        np.array([a, b, a | b, a, a, a, b | c, b | c]),
        np.array([b | c, c, c, b, b | c, b | c, a, a]),
    )
    return Pattern(np.tile(ordering, 8), (left * scale).reshape(-1, m), (right * scale).reshape(-1, m))
