"""Find out whether a metric adds up over its rows, as a profit does, or averages them, as a rate does."""

from collections.abc import Callable, Iterable
from itertools import chain, islice

import numpy as np

N_TELLING_GROUPS = 4  # that must behave as a total, or as an average, for the probing to stop
MIN_TOTAL_GROWTH = 1.7  # as the rows double, a total's steps grow by 2, and a t-score's by 1.4
MIN_RUN_ROWS, MAX_RUN_ROWS = 64, 512  # in a group that is run through again and again


def adds_up_over_rows(
    compute_metric: Callable[[np.ndarray], float],
    groups: Iterable[np.ndarray],
    n_rows: int,
    name: str | None = None,
) -> bool:
    """Whether a metric is a total, from how it moves as each group's rows are listed 1, 2, 4 and 8 times.

    A total's steps double, whatever fixed fee it holds. An average stays put or settles. Given the metric's
    `name`, this refuses one that is mostly an average, plus a term for the group's size.
    """
    groups = iter(groups)
    first = list(islice(groups, 2))
    groups = chain(first, groups)
    if any(_reads_order(compute_metric, group) for group in first):
        return _adds_up_over_runs(compute_metric, groups)

    def by_copies(group: np.ndarray) -> np.ndarray:
        return np.array([compute_metric(np.repeat(group, copies, axis=0)) for copies in (1, 2, 4, 8)], float)

    slopes: list[float] = []  # of the groups that behave as totals: what a further row adds
    fees: list[float] = []  # and what is left for no rows at all
    doubled = set()  # values that double at one step, where a size limit or a penalty hides the other steps
    averages = set()
    scale = 0.0
    for group in groups:
        values = by_copies(group)
        if not np.isfinite(values).all():
            continue
        scale = max(scale, np.abs(values).max())
        steps = np.diff(values)
        moves = np.abs(steps) > 1e-12 * scale
        if moves.all() and (steps[1:] / steps[:-1] > MIN_TOTAL_GROWTH).all():
            slopes.append(steps[2] / 4 / len(group))
            fees.append(values[2] - steps[2] if np.isclose(steps[2] / steps[1], 2) else np.nan)
        else:
            value = _doubling(values, scale)
            if not value and moves.any():  # against as many other rows, any term for the size alone cancels
                value = _doubling(values - by_copies(group[np.arange(len(group)) // 3]), scale)
            if value:
                doubled.add(value)
            elif values[0] != 0:
                averages.add(values[0])
        if (len(slopes) + len(doubled) or len(averages)) >= N_TELLING_GROUPS:
            break
    if name and slopes and np.ptp(fees) > n_rows * np.ptp(slopes) + 1e-9 * scale:
        raise ValueError(
            f"{name}.compute_metric is partly a total and partly an average, so a split could either add its "
            "sides or average them. Set is_total = True or False on the metric."
        )
    return bool(slopes) or len(doubled) > 1


def _reads_order(compute_metric: Callable[[np.ndarray], float], group: np.ndarray) -> bool:
    shuffled = np.take(group, np.random.default_rng(0).permutation(len(group)), axis=0)
    one, other = compute_metric(group), compute_metric(shuffled)
    return bool(np.isfinite([one, other]).all() and abs(one - other) > 1e-6 * max(abs(one), abs(other)))


def _adds_up_over_runs(compute_metric: Callable[[np.ndarray], float], groups: Iterable[np.ndarray]) -> bool:
    """Whether a metric of the rows' order is a total, from how it moves as each group is run again.

    Repeating each row in place would lengthen every streak, and add no turnover. A drawdown still grows on a
    group that loses overall, but it settles on others, and a total never does.
    """
    grows = False
    settled: set[float] = set()
    for group in groups:
        if len(group) > MAX_RUN_ROWS and (grows or settled):
            continue
        run = np.tile(np.arange(len(group)), MIN_RUN_ROWS // len(group) + 1)
        runs = [np.take(group, np.tile(run, copies), axis=0) for copies in (1, 2, 4)]
        if not _reads_order(compute_metric, runs[0]):
            continue
        once, twice, last = map(compute_metric, runs)
        if abs(twice - once) > 1e-9 * abs(once) and (last - twice) / (twice - once) > MIN_TOTAL_GROWTH:
            grows = True
        elif last and np.isfinite(last):
            settled.add(last)
        if len(settled) > 1:  # a single value may be a fixed fee
            return False
    return grows


def _doubling(values: np.ndarray, scale: float) -> float:
    """The first of the values that the next one doubles; 0 if there is none."""
    doubles = (np.abs(values[:-1]) > 1e-7 * scale) & (np.abs(values[1:] - 2 * values[:-1]) < 1e-13 * scale)
    return float(values[doubles.argmax()]) if doubles.any() else 0.0
