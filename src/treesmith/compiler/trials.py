"""Trial splits of a small sample of the rows, on which a metric is checked and its nature is found out."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from treesmith.compiler.node_formula import NodeFormula
from treesmith.compiler.node_sums import (
    Inputs,
    Ledger,
    Spans,
)

SAMPLE_SIZE = 48
MOST_COLUMNS_SAMPLED = 12
N_CHECKS = 8
_ORDERINGS, _DIRECTIONS = np.arange(N_CHECKS), np.resize([1, 0, -1, 0], N_CHECKS)[:, np.newaxis]


class Pattern:
    """Trials on a sample of any rows. `left[t, i]` and `right[t, i]` say how many copies of the sample's
    i-th row, in the order numbered `ordering[t]`, lie on each side of trial t.

    As a tree, trial t is node t, and its sides come after all the trials.
    """

    def __init__(self, ordering: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        self.ordering, self.left, self.right = ordering, left, right
        n_trials, m = left.shape
        copies = np.stack([left, right], axis=1).reshape(-1, m)
        sides, ranks = np.nonzero(copies)
        self.places, self.weights = ordering[sides // 2] * m + ranks, copies[copies > 0].astype(np.float64)
        stops = np.cumsum(np.count_nonzero(copies, axis=1))
        starts = np.concatenate([[0], stops[:-1]])
        children = np.concatenate([np.arange(n_trials, 3 * n_trials, 2), np.full(2 * n_trials, -1)])
        spans = np.concatenate([starts[::2], starts]), np.concatenate([stops[1::2], stops]), children
        self.spans, self.nodes = Spans(*(array.astype(np.int32) for array in spans)), np.arange(n_trials)


class Trials:
    def __init__(self, pattern: Pattern, orderings: np.ndarray, ledger: Ledger, inputs: Inputs) -> None:
        self.pattern, self.orderings, self.nodes = pattern, orderings, pattern.nodes
        self.sums = ledger.add_up(inputs, orderings.take(pattern.places), pattern.weights, pattern.spans)

    def arrays(self, t: int, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `compute_delta`, with the rows in the table's order."""
        rows, right = self.orderings[self.pattern.ordering[t]], self.pattern.right[t]
        ranks = rows.argsort()
        ranks = ranks.repeat((self.pattern.left[t] + right)[ranks])
        return right[ranks] > 0, data.take(rows[ranks], axis=0)

    def results(self, formula: NodeFormula, nodes: np.ndarray) -> np.ndarray:
        return formula(self.sums, self.pattern.spans.left, nodes)


def sample_rows(n_rows: int, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Rows from all over the table, and those where a column is at its extremes, which may be rare."""
    rows = set(_spread_rows(n_rows))
    for column, _ in zip(columns, range(MOST_COLUMNS_SAMPLED), strict=False):
        rows.update((int(column.argmax()), int(column.argmin())))
    return np.array(sorted(rows) * (3 if len(rows) < 3 else 1))


@lru_cache(maxsize=32)
def _spread_rows(n_rows: int) -> Iterable[int]:
    if n_rows <= SAMPLE_SIZE:
        return range(n_rows)
    return (_random()[0, :SAMPLE_SIZE] * n_rows).astype(int).tolist()


@lru_cache(maxsize=1)
def _random() -> np.ndarray:
    return np.random.default_rng(0).random((64, SAMPLE_SIZE + 2 * MOST_COLUMNS_SAMPLED))


def orderings_of(rows: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The rows in several orders: by a column, as a good split would be, and at random."""
    columns = _ORDERINGS // 2 % data.shape[1]
    keys = data[rows, columns[:, np.newaxis]] * _DIRECTIONS
    return rows.astype(np.int32)[np.lexsort((_random()[1 : N_CHECKS + 1, : len(rows)], keys))]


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
