"""Sample splits of the rows, on which a metric is checked and its additivity is found out."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from treesmith.compiler.statistics.by_node import NodeRows, Spans
from treesmith.metrics.sampling import MAX_COLUMNS_SAMPLED, random_table

MAX_REAL_ROWS = 5000  # a larger table is sampled
FAR_APART = 1e4  # times the usual gap between a sample's values
ASCENDING, SHUFFLED, DESCENDING = 1, 0, -1
T = TypeVar("T")


class _Check(NamedTuple):
    """A split of a sample of m rows, once they are put in order by one column."""

    column: int
    direction: int
    n_left: Callable[[int], int]  # from m
    n_rows: int | None = None  # only the first so many take part
    is_repeated: bool = False  # to the size of a real node, in case the metric has a minimum size


CHECKS = {
    "even": _Check(0, ASCENDING, lambda m: m // 2),
    "uneven": _Check(0, SHUFFLED, lambda m: m // 3),
    "two on the right": _Check(1, DESCENDING, lambda m: m - 2),
    "one on the left": _Check(1, SHUFFLED, lambda m: 1),
    "pure": _Check(2, ASCENDING, lambda m: 3, n_rows=6),
    "tiny": _Check(2, SHUFFLED, lambda m: 1, n_rows=2),
    "large": _Check(3, DESCENDING, lambda m: m // 4, is_repeated=True),
    "small": _Check(3, SHUFFLED, lambda m: 3, n_rows=8),
}
_COLUMNS = np.array([[check.column] for check in CHECKS.values()])
_DIRECTIONS = np.array([[check.direction] for check in CHECKS.values()])
# The groups on which every method is checked. The first split is a mixed one, and the CHECKS come last.
USUAL_GROUPS = [0, *(list(CHECKS).index(name) - len(CHECKS) for name in ("pure", "tiny", "large"))]


class Probes(NamedTuple, Generic[T]):
    """One item for each split of three groups A, B and C that is tried to find the metric's additivity."""

    a_bc: T  # A on the left, B and C on the right
    b_c: T
    ab_c: T
    a_b: T
    doubled: T  # A | BC with twice the copies of each row
    single: T  # A | BC with one copy of each row
    single_swapped: T
    swapped: T  # BC | A


class SampleSplits(NodeRows):
    """Splits laid out as trees of one level: split t is node t, and the sides come after all the splits."""

    @classmethod
    def of(cls, splits: Sequence[Sequence[np.ndarray]], weights: np.ndarray | None = None) -> "SampleSplits":
        """From the rows on the two sides of each split."""
        sides = [side for split in splits for side in split]
        order = np.concatenate(sides).astype(np.int32)
        copies = np.ones(len(order)) if weights is None else weights[order].astype(np.float64)
        return cls(order, copies, _spans(np.array(list(map(len, sides)))))

    @classmethod
    def of_groups(cls, groups: np.ndarray, n_left: np.ndarray) -> "SampleSplits":
        """From a table with the rows of one split in each line, of which so many go left."""
        sizes = np.column_stack([n_left, groups.shape[1] - n_left]).ravel()
        return cls(groups.astype(np.int32).ravel(), np.ones(groups.size), _spans(sizes))

    def followed_by(self, other: "SampleSplits") -> "SampleSplits":
        sizes = [(part.spans.stops - part.spans.starts)[len(part.splits) :] for part in (self, other)]
        order, copies = np.append(self.order, other.order), np.append(self.copies, other.copies)
        return SampleSplits(order, copies, _spans(np.concatenate(sizes)))

    @property
    def splits(self) -> np.ndarray:
        return np.arange(len(self.spans.left) // 3)

    def group(self, node: int, data: np.ndarray) -> np.ndarray:
        """A node's rows, in the table's order."""
        return _rows_of(data, self.order[self._places(node)])

    def split(self, t: int, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `compute_delta`."""
        places = self._places(t)
        return places >= self.spans.stops[self.spans.left[t]], _rows_of(data, self.order[places])

    def _places(self, node: int) -> np.ndarray:
        start, stop = self.spans.starts[node], self.spans.stops[node]
        # Each row's number with its place in the low bits, as sorting is much faster than a stable argsort.
        places = np.sort(self.order[start:stop].astype(np.int64) << 32 | np.arange(start, stop)) & 0xFFFFFFFF
        copies = self.copies[start:stop]
        return places if (copies == 1).all() else places.repeat(self.copies[places].astype(np.intp))


def _rows_of(data: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`take` is the quicker, but would first copy the whole of a table that is not stored row by row."""
    return data.take(rows, axis=0) if data.flags.c_contiguous else data[rows].copy()


def _spans(side_sizes: np.ndarray) -> Spans:
    n_splits, stops = len(side_sizes) // 2, np.cumsum(side_sizes)
    starts = stops - side_sizes
    children = np.concatenate([np.arange(n_splits, 3 * n_splits, 2), np.full(2 * n_splits, -1)])
    spans = np.concatenate([starts[::2], starts]), np.concatenate([stops[1::2], stops]), children
    return Spans(*(array.astype(np.int32) for array in spans))


class SplitPlan:
    """Splits of a sample of any rows. `left[t, i]` and `right[t, i]` say how many copies of the sample's
    i-th row, in the order numbered `ordering[t]`, lie on each side of split t.
    """

    def __init__(self, ordering: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        m = left.shape[1]
        copies = np.stack([left, right], axis=1).reshape(-1, m)
        sides, ranks = np.nonzero(copies)
        self._places = ordering[sides // 2] * m + ranks
        self._copies = copies[copies > 0].astype(np.float64)
        self._spans = _spans(np.count_nonzero(copies, axis=1))

    def on(self, orderings: np.ndarray) -> SampleSplits:
        return SampleSplits(orderings.take(self._places), self._copies, self._spans)


def real_splits(sample: np.ndarray, data: np.ndarray, extreme_rows: Callable[[], list[int]]) -> SampleSplits:
    """Two splits of the whole table, at random and leaning on its first column, and one of each child.

    A large table is sampled, but keeps its `extreme_rows`: a formula is likeliest to be wrong on those.
    Where a column falls into far-apart clusters, also the split between them: a variance cancels most there.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(len(data))
    if len(data) > MAX_REAL_ROWS:
        rows = np.array([*sample, *extreme_rows()])
        rows = np.concatenate([rows, rng.integers(len(data), size=MAX_REAL_ROWS)])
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
    return SampleSplits.of([(group[:cut], group[cut:]) for group, cut in groups])


def orderings_of(rows: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The rows in the order of each of the CHECKS. Ties are in random order."""
    keys = data[rows, _COLUMNS % data.shape[1]] * _DIRECTIONS
    return rows.astype(np.int32)[np.lexsort((random_table()[1 : len(CHECKS) + 1, : len(rows)], keys))]


@lru_cache(maxsize=32)
def check_plan(m: int, most_copies: int) -> SplitPlan:
    left, right = np.zeros((2, len(CHECKS), m), int)
    for t, check in enumerate(CHECKS.values()):
        cut = min(max(check.n_left(m), 1), m - 1)
        left[t, :cut] = right[t, cut : check.n_rows] = most_copies if check.is_repeated else 1
    return SplitPlan(np.arange(len(CHECKS)), left, right)


def probe_plans(m: int, copies: int) -> Iterator[SplitPlan]:
    """Batches of probes: on large groups, then, for a metric that is flat on those, on each row in turn."""
    yield _large_probes(m, copies)
    alone = np.eye(m, dtype=bool)
    a, b, c = (np.roll(alone, shift, axis=1) for shift in range(3))
    yield _probes(np.full(m, 1), a, b, c, copies)


@lru_cache(maxsize=32)
def _large_probes(m: int, copies: int) -> SplitPlan:
    ranks, first = np.arange(m), np.clip([m // 3, m // 4, 2, m // 2, m - 4], 1, m - 2)[:, np.newaxis]
    second = first + (m - first) // 2
    return _probes(np.arange(5), ranks < first, (ranks >= first) & (ranks < second), ranks >= second, copies)


def _probes(ordering: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, copies: int) -> SplitPlan:
    """The masks have a row for each round. The copies lift the groups above a metric's minimum size."""
    probes = Probes(
        a_bc=(a, b | c, copies),
        b_c=(b, c, copies),
        ab_c=(a | b, c, copies),
        a_b=(a, b, copies),
        doubled=(a, b | c, 2 * copies),
        single=(a, b | c, 1),
        single_swapped=(b | c, a, 1),
        swapped=(b | c, a, copies),
    )
    left, right = np.concatenate([(left * n, right * n) for left, right, n in probes], axis=1)
    return SplitPlan(np.tile(ordering, len(probes)), left, right)
