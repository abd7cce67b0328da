"""A metric's value on small weighted groups of rows, from which its tangents follow.

Most metrics are the best that some answer can do on a group. Take an *anchor*: a group whose own answer is a,
made so heavy that one more row cannot change that. What the row adds to the anchor's total is then what the
answer a achieves on that row. This is the metric's tangent at the anchor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treesmith.compiler.compiled import GROUP_WEIGHT, METRIC, PREDICTION, CompiledMetric
from treesmith.data.targets import as_table, mixed_target
from treesmith.metrics.sampling import sample_rows

Compile = Callable[..., CompiledMetric]  # `compile_metric`, which still needs the data and y

GROUP_COPIES = 1024  # the weight of a probe, which passes any least size that the metric may ask of a group
MAX_GROUPS_AT_ONCE = 50_000
MAX_SORTED_ROWS = 50_000
N_USUAL_ROWS = 16
N_ROWS_BY_TARGET = 48  # shared equally among the classes, so that a rare one is probed too
PROBES_BY_SIZE = {2: 96, 4: 32, 16: 16}  # how many mixtures of so many rows are tried


class Groups(NamedTuple):
    """Group i has `copies[i, j]` copies of the row `rows[i, j]`."""

    rows: np.ndarray
    copies: np.ndarray

    def take(self, which: np.ndarray | list[int] | slice) -> "Groups":
        return Groups(self.rows[which], self.copies[which])

    def times(self, factor: float) -> "Groups":
        return Groups(self.rows, self.copies * factor)

    def joined_by(self, rows: np.ndarray) -> "Groups":
        """Each group with one more row. A single group stands for as many copies of it as there are rows."""
        shape = len(rows), self.rows.shape[1]
        return Groups(
            np.column_stack([np.broadcast_to(self.rows, shape), rows]),
            np.column_stack([np.broadcast_to(self.copies, shape), np.ones(len(rows))]),
        )


class GroupTotals:
    """Gives a metric's value on groups as a total over their rows, also if it is written as an average."""

    def __init__(self, compiled: CompiledMetric, telling: Groups) -> None:
        """On some of the `telling` groups the metric must not be 0, to show which of the two it is."""
        self.compiled = compiled
        self.is_compiled = all(map(compiled.has_formula, (METRIC, GROUP_WEIGHT, PREDICTION)))
        once, twice = (compiled.on_groups([METRIC], *telling.times(factor))[0] for factor in (1, 2))
        is_telling = (
            np.isfinite(once)
            & np.isfinite(twice)
            & (np.abs(once) > 1e-9 * np.abs(once[np.isfinite(once)]).max(initial=0))
        )
        self.is_total = not is_telling.any() or bool(np.median(twice[is_telling] / once[is_telling]) > 1.5)

    def __call__(self, groups: Groups) -> np.ndarray:
        return self._results(groups, [])[0]

    def with_predictions(self, groups: Groups) -> list[np.ndarray]:
        """The totals, and what `compute_prediction` gives."""
        return self._results(groups, [PREDICTION])

    def _results(self, groups: Groups, others: list[str]) -> list[np.ndarray]:
        factors = [METRIC] if self.is_total else [METRIC, GROUP_WEIGHT]
        starts = range(0, len(groups.rows), MAX_GROUPS_AT_ONCE)
        chunks = (groups.take(slice(start, start + MAX_GROUPS_AT_ONCE)) for start in starts)
        by_chunk = [self.compiled.on_groups(factors + others, *chunk) for chunk in chunks]
        results = [np.concatenate(parts) for parts in zip(*by_chunk, strict=True)]
        return [np.hstack(results[: len(factors)]).prod(axis=1), *results[len(factors) :]]


def have_no_effect(compiled: CompiledMetric, usual: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each of the rows changes neither the value nor the prediction of a group of `usual` rows."""
    some = usual[:: len(usual) // N_USUAL_ROWS + 1][np.newaxis]
    group = Groups(some, np.full(some.shape, 4.0))
    before = np.hstack(compiled.on_groups([METRIC, PREDICTION], *group))
    chunks = np.array_split(rows, len(rows) // MAX_GROUPS_AT_ONCE + 1)
    after = [np.hstack(compiled.on_groups([METRIC, PREDICTION], *group.joined_by(part))) for part in chunks]
    return np.isclose(np.vstack(after), before, rtol=1e-9, atol=0).all(axis=1)


def probed_rows(data: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rows from all over the table and from across the range of y, and each column's extremes."""
    y, step = mixed_target(y), len(y) // MAX_SORTED_ROWS + 1
    by_target = np.argsort(y[::step], kind="stable") * step
    firsts = np.flatnonzero(np.diff(y[by_target], prepend=np.nan) != 0)  # of each class or value
    firsts = firsts[:: len(firsts) // N_ROWS_BY_TARGET + 1]
    places = np.add.outer(firsts, np.arange(N_ROWS_BY_TARGET // len(firsts))).clip(max=len(by_target) - 1)
    return np.union1d(sample_rows(len(y), as_table(data).T), by_target[places])


def probes(rows: np.ndarray) -> list[Groups]:
    """Each of the rows alone, and then ever larger mixtures of them in uneven proportions."""
    random = np.random.default_rng(0)
    result = [Groups(rows[:, np.newaxis], np.full((len(rows), 1), float(GROUP_COPIES)))]
    for size, count in PROBES_BY_SIZE.items():
        parts = random.random((count, size)) ** 2
        copies = np.ceil(GROUP_COPIES * parts / parts.sum(axis=1, keepdims=True))
        result.append(Groups(random.choice(rows, (count, size)), copies))
    return result
