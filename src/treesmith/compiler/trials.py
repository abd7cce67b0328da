"""Trial splits of a small sample of the rows, on which a metric is checked and its nature is found out."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from treesmith.compiler.assembly import Assembly
from treesmith.compiler.machine import SIGNATURE
from treesmith.compiler.node_sums import Inputs, NodeSums, Spans
from treesmith.compiler.operations import EPSILON
from treesmith.compiler.program import BLOCK, Formula
from treesmith.compiler.sums import LEFT, RIGHT, WHOLE

SAMPLE_SIZE = 48
MOST_COLUMNS_SAMPLED = 12
MOST_ROUNDS = BLOCK // 8 - 1  # of eight trials each, so that a batch fits in one block


class Trials(NamedTuple):
    """`left[t, i]` and `right[t, i]`: how many copies of `rows[i]` lie on each side of trial t."""

    rows: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def arrays(self, t: int, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `compute_delta`."""
        copies = self.left[t] + self.right[t]
        return np.repeat(self.right[t] > 0, copies), np.repeat(data[self.rows], copies, axis=0)

    def sums(self, inputs: Inputs) -> NodeSums:
        """Trial t is node t, and its sides come after all the trials."""
        copies = np.stack([self.left, self.right], axis=1).reshape(-1, len(self.rows))
        stops = np.cumsum(np.count_nonzero(copies, axis=1))
        starts, n_trials = np.concatenate([[0], stops[:-1]]), len(self.left)
        children = np.concatenate([np.arange(n_trials, 3 * n_trials, 2), np.full(2 * n_trials, -1)])
        spans = Spans(np.concatenate([starts[::2], starts]), np.concatenate([stops[1::2], stops]), children)
        return NodeSums(
            inputs, self.rows[np.nonzero(copies)[1]], copies[copies > 0].astype(np.float64), spans
        )


def sample_rows(n_rows: int, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Rows from all over the table, and those where a column is at its extremes, which may be rare."""
    rows = set(
        (_random()[0, :SAMPLE_SIZE] * n_rows).astype(int).tolist() if n_rows > SAMPLE_SIZE else range(n_rows)
    )
    for column, _ in zip(columns, range(MOST_COLUMNS_SAMPLED), strict=False):
        rows.update((int(column.argmax()), int(column.argmin())))
    return np.array(sorted(rows) * (3 if len(rows) < 3 else 1))


@lru_cache(maxsize=1)
def _random() -> np.ndarray:
    return np.random.default_rng(0).random((64, SAMPLE_SIZE + 2 * MOST_COLUMNS_SAMPLED))


def _orderings(sample: np.ndarray, count: int) -> np.ndarray:
    """Each row's rank in several orders: by a column, as a good split would be, and at random."""
    noise = _random()[1 : count + 1, : len(sample)]
    keys = (
        sample[:, np.arange(count) // 2 % sample.shape[1]].T * np.resize([1, 0, -1, 0], count)[:, np.newaxis]
    )
    return np.lexsort((noise, keys)).argsort(axis=1)


def check_trials(rows: np.ndarray, data: np.ndarray) -> Trials:
    """Even, lopsided, pure and tiny splits, and one as large as a real node in case of a minimum size."""
    m = len(rows)
    ranks = _orderings(data[rows], 8)
    cuts = np.clip([m // 2, m // 3, m - 2, 1, 3, 1, m // 4, 3], 1, m - 1)[:, np.newaxis]
    stops = np.array([m, m, m, m, 6, 2, m, 8])[:, np.newaxis]
    copies = np.array([1, 1, 1, 1, 1, 1, max(1, min(len(data), 2000) // m), 1])[:, np.newaxis]
    return Trials(rows, (ranks < cuts) * copies, ((ranks >= cuts) & (ranks < stops)) * copies)


class Nature(NamedTuple):
    kind: str
    symmetric: bool
    is_certain: bool  # not if every delta was 0, as a profit's often is


def probe_trials(rows: np.ndarray, data: np.ndarray, copies: int) -> Iterator[Trials]:
    """Batches of trials: on large groups, then, for a metric that is flat on those, on each row in turn."""
    m = len(rows)
    ranks = _orderings(data[rows], 5)
    first = np.clip([m // 3, m // 4, 2, m // 2, m - 4], 1, m - 2)[:, np.newaxis]
    second = first + (m - first) // 2
    yield _probes(rows, ranks < first, (ranks >= first) & (ranks < second), ranks >= second, copies)
    alone = np.eye(m, dtype=bool)
    for start in range(0, m, MOST_ROUNDS):
        a, b, c = (np.roll(alone, shift, axis=1)[start : start + MOST_ROUNDS] for shift in range(3))
        yield _probes(rows, a, b, c, copies)


def _probes(rows: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, copies: int) -> Trials:
    """For each round of groups: A|BC, B|C, AB|C, A|B; A|BC doubled; A|BC and BC|A in one copy; and BC|A.

    The copies lift the groups above any minimum size, below which a metric may refuse to answer.
    """
    m = len(rows)
    scale = np.array([copies] * 4 + [2 * copies, 1, 1, copies])[:, np.newaxis, np.newaxis]
    left, right = (
        np.array([a, b, a | b, a, a, a, b | c, b | c]),
        np.array([b | c, c, c, b, b | c, b | c, a, a]),
    )
    return Trials(rows, (left * scale).reshape(-1, m), (right * scale).reshape(-1, m))


def first_certain(natures: Iterable[Nature]) -> Nature:
    for nature in natures:
        if nature.is_certain:
            break
    return nature


def nature_of(deltas: np.ndarray, bounds: np.ndarray, sizes: np.ndarray) -> Nature:
    """From the results of `probe_trials`."""
    deltas, bounds, sizes = (np.reshape(values, (8, -1)) for values in (deltas, bounds, sizes))
    with np.errstate(all="ignore"):
        slack = 8 * bounds + 1e-9 * np.abs(deltas)
        telling = np.isfinite(deltas) & (np.abs(deltas) > slack)
        a, b = [0, 5], [7, 6]
        mirrored = (np.abs(deltas[a] - deltas[b]) <= slack[a] + slack[b]) | ~(
            np.isfinite(deltas[a]) | np.isfinite(deltas[b])
        )
        ratios = (deltas[4] / deltas[0])[telling[0] & telling[4]]
        is_total = 2 * np.count_nonzero(ratios > 1.7) > len(ratios)
        scale = 1 if is_total else sizes[:4]
        totals = deltas[:4] * scale
        gaps = np.abs(totals[0] + totals[1] - totals[2] - totals[3])
        allowed = (slack[:4] * scale + 1e-6 * np.abs(totals)).sum(axis=0)
        adds_up = not np.any(np.isfinite(gaps) & (gaps > allowed)) and np.all(
            np.abs(ratios / (1 + is_total) - 1) < 0.2
        )
    return Nature(
        "other" if not adds_up else "total" if is_total else "average",
        bool(mirrored.all() and telling[a].any()),
        len(ratios) > 0,
    )


def run_machine_code(assembly: Assembly, sums: NodeSums, n_trials: int) -> Callable[[Formula], np.ndarray]:
    """A function that gives a formula's `out` for every trial, from buffers filled as the grower would."""
    layout, trials = assembly.layout, np.arange(n_trials)
    node = np.zeros((n_trials, layout.first_centre + len(assembly.variables) + len(assembly.blank.constants)))
    left = np.zeros((n_trials, layout.first_noise))
    for slot, column in enumerate(assembly.columns):
        left[:, slot], right = (sums.read("sum", side, column, trials) for side in (LEFT, RIGHT))
        node[:, slot] = left[:, slot] + right
        is_exact = column.value.op == "constant" and not column.factors
        node[:, layout.first_noise + slot] = 0 if is_exact else 2 * EPSILON * sums.size(column)[trials]
    if assembly.block is not None:
        for slot, (op, side) in enumerate(
            ((op, side) for op in ("squares", "entropy") for side in (LEFT, RIGHT)), layout.n_columns
        ):
            left[:, slot] = sums.read(op, side, assembly.block, trials)
            node[:, slot] = sums.read(op, WHOLE, assembly.block, trials) if side == LEFT else 0
            node[:, layout.first_noise + slot] = (
                16 * EPSILON * np.abs(left[:, slot] + node[:, slot]) / node[:, 0]
            )
        left[:, layout.first_label :] = sums.read("count", LEFT, assembly.block, trials).T
        node[:, layout.first_label : layout.first_noise] = sums.read("count", WHOLE, assembly.block, trials).T
    for place, variable in enumerate(assembly.variables, layout.first_centre):
        node[:, place] = sums.centres(variable)[trials]
    node[:, layout.first_centre + len(assembly.variables) :] = assembly.blank.constants
    # Trial t's sums lie at cut t of one block, so that its own buffer starts t places in.
    block = np.zeros((layout.first_noise + 1, BLOCK))
    block[:-1, :n_trials] = left.T

    def run(formula: Formula) -> np.ndarray:
        function, out = SIGNATURE(formula.address), np.zeros((n_trials, BLOCK + 8))
        left_at, node_at, out_at = block.ctypes.data, node.ctypes.data, out.ctypes.data
        for t in range(n_trials):
            function(left_at + 8 * t, node_at + node.strides[0] * t, out_at + out.strides[0] * t, 1)
        return out

    return run
