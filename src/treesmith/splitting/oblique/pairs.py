"""Find the line through two columns that gives the rows most of what they prefer, by trying every way round.

A regression weighs each row by its distance from the boundary, so a far cluster can turn it away from the
best cut. Here only a row's side counts.
"""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.oblique.direction import (
    TIE,
    correlate_pool,
    measure_strength,
    pair_gain,
    swap_columns,
    write_terms,
)
from treesmith.splitting.oblique.state import N_BINS, ObliqueScratch

N_PAIRS = 8  # those that a regression finds most promising
N_ANGLES = 8  # evenly spaced over half a turn
N_HALVINGS = 3  # of the step between angles, around the best
REACH = 2.5  # the bins cover this many standard deviations each way
PENALTY_SHARE = 0.3  # of a term's penalty, which the rows that change sides must earn


@kernel
def fit_pair(work: ObliqueScratch, n_rows: int) -> int:
    """As `fit_direction`, on the pool as it stands. Returns 0 unless a line clearly beats `is_left`."""
    n_columns = work.oblique.pool_size
    correlate_pool(work, n_rows, n_columns)
    for i in range(uint64(n_rows)):
        work.residuals[i] = -work.stakes[i] * work.sides[i]  # the preference, with outliers damped
    a, b, angle = _best_line(work, n_rows, n_columns)
    if a == b:
        return 0
    correlation = _decorrelate(work, n_rows, a, b)
    _, edge = _best_edge(work, n_rows, a, angle)
    if not _is_clear_rise(work, n_rows, edge):
        return 0
    measure_strength(work, n_rows, n_columns, pair_gain(work, a, b))
    swap_columns(work, 0, a, n_columns, 0)
    swap_columns(work, 1, b, n_columns, 0)
    weight, sign = np.sin(angle) / np.sqrt(1 - correlation**2), np.sign(edge)
    work.coefficients[0] = sign * (np.cos(angle) - correlation * weight)
    work.coefficients[1] = sign * weight
    work.coefficients[2] = sign * REACH * (1 - 2 * abs(edge) / N_BINS)
    return write_terms(work, 2)


@inline_kernel
def _best_line(work: ObliqueScratch, n_rows: int, n_columns: int) -> tuple[int, int, float]:
    """Two places in the pool, in order, and an angle. The places are equal if no pair is of use."""
    gains = work.pair_gains
    for b in range(n_columns):
        for a in range(b):
            gains[b, a] = pair_gain(work, a, b)
    best, line = -np.inf, (0, 0, 0.0)
    for _ in range(N_PAIRS):
        a, b = _pop_best_pair(gains, n_columns)
        if a == b:
            break
        _decorrelate(work, n_rows, a, b)
        earned, angle = _best_angle(work, n_rows, a)
        if earned > best + TIE * n_rows:
            best, line = earned, (a, b, angle)
    return line


@inline_kernel
def _pop_best_pair(gains: np.ndarray, n_columns: int) -> tuple[int, int]:
    best, best_a, best_b = 0.0, 0, 0
    for b in range(n_columns):
        for a in range(b):
            if gains[b, a] > best * (1 + TIE):
                best, best_a, best_b = gains[b, a], a, b
    gains[best_b, best_a] = 0.0
    return best_a, best_b


@inline_kernel
def _decorrelate(work: ObliqueScratch, n_rows: int, a: int, b: int) -> float:
    """Put in `margins` the part of column b that a does not explain, and return their correlation.

    Between two closely related columns, nearly all angles would otherwise give the same order of rows.
    """
    correlation = work.gram[a, b] / np.sqrt(work.gram[a, a] * work.gram[b, b])
    scale = 1 / np.sqrt(1 - correlation**2)
    for i in range(uint64(n_rows)):
        work.margins[i] = (work.samples[b, i] - correlation * work.samples[a, i]) * scale
    return correlation


@inline_kernel
def _best_angle(work: ObliqueScratch, n_rows: int, a: int) -> tuple[float, float]:
    """What the best angle from column a towards `margins` earns, and that angle."""
    best, best_angle = -np.inf, 0.0
    step, centre = np.pi / N_ANGLES, 0.0
    for k in range(N_ANGLES + 2 * N_HALVINGS):
        turn = k - N_ANGLES
        if turn >= 0 and turn % 2 == 0:
            centre, step = best_angle, step / 2
        angle = (k + 0.5) * step if turn < 0 else centre + step * (1 - 2 * (turn % 2))
        earned, _ = _best_edge(work, n_rows, a, angle)
        if earned > best + TIE * n_rows:
            best, best_angle = earned, angle
    return best, best_angle


@kernel
def _best_edge(work: ObliqueScratch, n_rows: int, a: int, angle: float) -> tuple[float, int]:
    """Bin the sample along an angle. Returns what the best cut earns, and the number of bins below it.

    That number is negated if the rows below the cut prefer the right.
    """
    first, second, bins, sums = work.samples[a], work.margins, work.bins, work.bin_sums
    u, v = np.cos(angle) * N_BINS / (2 * REACH), np.sin(angle) * N_BINS / (2 * REACH)
    for i in range(uint64(n_rows)):
        bins[i] = np.int32(min(max(u * first[i] + v * second[i] + N_BINS / 2, 0.0), N_BINS - 1.0))
    sums[:] = 0.0
    for i in range(uint64(n_rows)):
        sums[uint32(bins[i])] += work.residuals[i]
    lead = -sums.sum() / 2  # half of the preference below the cut less that above it
    best, edge = -np.inf, 0
    for k in range(N_BINS - 1):
        lead += sums[k]
        if abs(lead) > best + TIE * n_rows:
            best, edge = abs(lead), k + 1 if lead > 0 else -k - 1
    return best, edge


@inline_kernel
def _is_clear_rise(work: ObliqueScratch, n_rows: int, edge: int) -> bool:
    """A paired test on the rows that this cut of `bins` would move to the other side."""
    rise = variance = 0.0
    for i in range(uint64(n_rows)):
        is_left = (work.bins[i] < abs(edge)) == (edge > 0)
        moved = work.residuals[i] * (is_left - work.is_left[i])
        rise += moved
        variance += moved * moved
    return rise > 0 and rise**2 > PENALTY_SHARE * work.oblique.term_penalty * variance
