"""Find the direction along which a sample's rows best separate into those that prefer left and right.

Columns are screened into a pool, terms are picked from the pool by least squares, and a logistic regression
then weighs them. Each row counts by how much it has at stake.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, kernel, summing_kernel, uint32, uint64
from treesmith.splitting.oblique.state import ObliqueScratch

MAX_SPREADS = 6.0  # a row further than this from the centre counts for less, the further it is
COLLINEAR = 1e-6  # a column adds nothing if the others explain all but this share of its variance
RIDGE = 0.5
TIE = 1e-9  # a smaller relative difference may be rounding, which varies with the columns' units


@entry_point
def fit_direction(work: ObliqueScratch, n_rows: int, n_kept: int, screen: bool) -> int:
    """Fill `terms`, `weights` and `offset` from `sample` and `preferences`, and count the terms.

    The pool keeps its first `n_kept` columns. If `screen`, the rest are replaced by the most promising.
    """
    oblique = work.oblique
    if screen and oblique.pool_size < len(work.pool):
        _screen(work, n_rows, n_kept)
    correlate_pool(work, n_rows, oblique.pool_size)
    n_terms = _choose_terms(work, n_rows, oblique.pool_size)
    if n_terms < 2:
        return 0
    if oblique.effort.n_newton_steps:
        _weigh_terms(work, n_rows, n_terms)
    return write_terms(work, n_terms)


@kernel
def write_terms(work: ObliqueScratch, n_terms: int) -> int:
    """Put the `coefficients` of the pool's first columns in the user's units. Returns 0 if they overflow."""
    oblique = work.oblique
    work.offset[0] = -work.coefficients[n_terms]
    for k in range(n_terms):
        column = work.pool[k]
        weight = work.coefficients[k] / work.spreads[k] * oblique.scales[column]
        work.offset[0] += weight * (oblique.centres[column] + work.means[k] / oblique.scales[column])
        place = k
        while place and work.terms[place - 1] > column:
            work.terms[place], work.weights[place] = work.terms[place - 1], work.weights[place - 1]
            place -= 1
        work.terms[place], work.weights[place] = column, weight
    return n_terms if np.isfinite(work.offset[0]) else 0


@entry_point
def oblique_shrinkage(work: ObliqueScratch, n_sampled: int, n_rows: int, n_terms: int) -> float:
    """The share of a split's gain that its extra terms could not have found in noise."""
    chi_squared = work.strength[0] * n_rows / n_sampled
    return max(1 - work.oblique.term_penalty * (n_terms - 1) / chi_squared, 0.0)


@inline_kernel
def measure_strength(work: ObliqueScratch, n_rows: int, n_columns: int, explained: float) -> None:
    """Set `strength` from the sum of squares that a fit to this pool explains."""
    stakes, total = work.stakes[:n_rows], n_rows - work.rhs[n_columns] ** 2 / n_rows
    work.strength[0] = n_rows**2 / _dot(stakes, stakes) * explained / max(total - explained, TIE * total)


@kernel
def _screen(work: ObliqueScratch, n_rows: int, n_kept: int) -> None:
    """Fill the pool with the columns that best follow what the kept ones leave unexplained."""
    oblique, residuals = work.oblique, work.residuals[:n_rows]
    correlate_pool(work, n_rows, n_kept)
    _solve(work, n_kept + 1)
    for i in range(uint64(n_rows)):
        residuals[i] = work.sides[i]
    for k in range(n_kept + 1):
        for i in range(uint64(n_rows)):
            residuals[i] -= work.rhs[k] * work.samples[k, i]
    products, sums, squares = work.merits[0], work.merits[1], work.merits[2]
    work.merits[:] = 0.0
    for i in range(n_rows):
        row, stake, residual = oblique.values[work.sample[i]], work.stakes[i], residuals[i]
        for j in range(uint64(len(row))):
            z = (row[j] - oblique.centres[j]) * oblique.scales[j]
            z = min(max(z, -MAX_SPREADS), MAX_SPREADS) if z == z else 0.0
            products[j] += stake * residual * z
            sums[j] += stake * z
            squares[j] += stake * z * z
    for j in range(len(products)):
        variance = squares[j] - sums[j] ** 2 / n_rows
        products[j] = products[j] ** 2 / variance if variance > COLLINEAR * squares[j] else -1.0
    for place in range(n_kept, oblique.pool_size):
        best = place
        for other in range(place, len(work.pool)):
            if products[work.pool[other]] > products[work.pool[best]]:
                best = other
        work.pool[place], work.pool[best] = work.pool[best], work.pool[place]


@kernel
def correlate_pool(work: ObliqueScratch, n_rows: int, n_columns: int) -> None:
    """Set up the least-squares fit of the rows' preferred sides to the first columns of the pool."""
    stakes, sides = work.stakes[:n_rows], work.sides[:n_rows]
    for i in range(uint64(n_rows)):
        stakes[i], sides[i] = abs(work.preferences[i]), 1.0 if work.preferences[i] < 0 else -1.0
    _standardise(work, n_rows, n_columns)
    _fill_gram(work, stakes, sides, stakes, n_columns + 1)


@kernel
def _standardise(work: ObliqueScratch, n_rows: int, n_columns: int) -> None:
    """Fill `samples` with the first columns of the pool, at mean 0 and variance 1, and then with ones.

    Scales the stakes to a mean of 1. A missing value counts as the mean.
    """
    oblique, stakes, extremes = work.oblique, work.stakes[:n_rows], work.margins[:n_rows]
    extremes[:] = MAX_SPREADS
    for k in range(n_columns):
        column, z = uint32(work.pool[k]), work.samples[k]
        centre, scale = oblique.centres[column], oblique.scales[column]
        for i in range(uint64(n_rows)):
            z[i] = (oblique.values[uint32(work.sample[i]), column] - centre) * scale
        for i in range(uint64(n_rows)):
            extremes[i] = abs(z[i]) if abs(z[i]) > extremes[i] else extremes[i]
    for i in range(uint64(n_rows)):
        stakes[i] *= (MAX_SPREADS / extremes[i]) ** 4
    ones = work.samples[n_columns, :n_rows]
    ones[:] = 1.0
    to_mean_one = n_rows / _dot(stakes, ones)
    for i in range(uint64(n_rows)):
        stakes[i] *= to_mean_one
    for k in range(n_columns):
        _centre_and_scale(work, k, stakes, ones)


@inline_kernel
def _centre_and_scale(work: ObliqueScratch, k: int, stakes: np.ndarray, ones: np.ndarray) -> None:
    z, weighted = work.samples[k, : len(ones)], work.weighted[: len(ones)]
    for i in range(uint64(len(z))):
        weighted[i], z[i] = (stakes[i], z[i]) if z[i] == z[i] else (0.0, 0.0)
    mean = _dot(weighted, z) / _dot(weighted, ones)
    for i in range(uint64(len(z))):
        z[i] = z[i] - mean if weighted[i] else 0.0
        weighted[i] *= z[i]
    spread = np.sqrt(_dot(weighted, z) / len(z))
    scale = 1 / spread if spread > 1e-9 * abs(mean) else 0.0  # 0 for a column that is constant here
    for i in range(uint64(len(z))):
        z[i] *= scale
    work.means[k], work.spreads[k] = mean, spread


@kernel
def _choose_terms(work: ObliqueScratch, n_rows: int, n_columns: int) -> int:
    """Move to the front of the pool the best pair, and then each next best column that earns its place."""
    stakes, gram, rhs = work.stakes[:n_rows], work.gram, work.rhs
    mean_side = rhs[n_columns] / n_rows
    total = unexplained = n_rows * (1 - mean_side**2)
    inflation = _dot(stakes, stakes) / n_rows  # uneven stakes make the sample count for fewer rows
    for k in range(n_columns):
        gram[k, k] += RIDGE * (gram[k, k] > 0)
    first, n_terms = _first_of_best_pair(work, n_columns), 0
    while n_terms < min(work.oblique.max_terms, n_columns, n_rows - 1):
        best, best_gain = first, 0.0
        for k in range(n_terms, n_columns):
            is_allowed = gram[k, k] > 2 * RIDGE + COLLINEAR * n_rows and (n_terms > 0 or k == first)
            if is_allowed and rhs[k] ** 2 / gram[k, k] > best_gain * (1 + TIE):
                best, best_gain = k, rhs[k] ** 2 / gram[k, k]
        noise = inflation * (unexplained - best_gain) / max(n_rows - n_terms - 2, 1)
        if not best_gain > work.oblique.term_penalty * noise * (n_terms > 0):
            break
        swap_columns(work, n_terms, best, n_columns, n_rows if work.oblique.effort.n_newton_steps else 0)
        _eliminate(work, n_terms, n_columns)
        n_terms += 1
        unexplained -= best_gain
    measure_strength(work, n_rows, n_columns, total - unexplained)
    _substitute(work, n_terms)
    for k in range(n_terms):
        work.coefficients[k] = rhs[k]
    work.coefficients[n_terms] = mean_side
    return n_terms


@inline_kernel
def _first_of_best_pair(work: ObliqueScratch, n_columns: int) -> int:
    """Two columns may tell much together and little apart, so picking one at a time would miss them."""
    rhs = work.rhs
    best, best_gain = 0, 0.0
    for a in range(n_columns):
        for b in range(a):
            gain = pair_gain(work, a, b)
            if gain > best_gain * (1 + TIE):
                best, best_gain = a if abs(rhs[a]) > abs(rhs[b]) * (1 + TIE) else b, gain
    return best


@inline_kernel
def pair_gain(work: ObliqueScratch, a: int, b: int) -> float:
    """The sum of squares that two columns explain together; 0 if one is constant or repeats the other."""
    gram, rhs = work.gram, work.rhs
    determinant = gram[a, a] * gram[b, b] - gram[a, b] ** 2
    both = rhs[a] ** 2 * gram[b, b] - 2 * rhs[a] * rhs[b] * gram[a, b] + rhs[b] ** 2 * gram[a, a]
    return both / determinant if determinant > COLLINEAR * gram[a, a] * gram[b, b] else 0.0


@inline_kernel
def swap_columns(work: ObliqueScratch, a: int, b: int, n_columns: int, n_rows: int) -> None:
    """Exchange two places in the pool, with their statistics and so many rows of their `samples`."""
    work.pool[a], work.pool[b] = work.pool[b], work.pool[a]
    for values in (work.means, work.spreads, work.rhs):
        values[a], values[b] = values[b], values[a]
    for k in range(n_columns):
        work.gram[a, k], work.gram[b, k] = work.gram[b, k], work.gram[a, k]
    for k in range(n_columns):
        work.gram[k, a], work.gram[k, b] = work.gram[k, b], work.gram[k, a]
    for i in range(uint64(n_rows)):
        work.samples[a, i], work.samples[b, i] = work.samples[b, i], work.samples[a, i]


@kernel
def _weigh_terms(work: ObliqueScratch, n_rows: int, n_terms: int) -> None:
    """Newton's method for a logistic regression, from the least-squares weights."""
    coefficients = work.coefficients[: n_terms + 1]
    margins, stakes = work.margins[:n_rows], work.stakes[:n_rows]
    work.samples[n_terms, :n_rows] = 1.0
    for k in range(n_terms + 1):
        coefficients[k] *= 2  # which makes them the first Newton step from 0
    for _ in range(work.oblique.effort.n_newton_steps):
        margins[:] = 0.0
        for k in range(n_terms + 1):
            for i in range(uint64(n_rows)):
                margins[i] += coefficients[k] * work.samples[k, i]
        for i in range(uint64(n_rows)):
            chance = _logistic(margins[i])
            work.curvature[i] = stakes[i] * max(chance * (1 - chance), 1e-4)
            work.residuals[i] = (work.sides[i] + 1) / 2 - chance
        _fill_gram(work, work.curvature[:n_rows], work.residuals[:n_rows], stakes, n_terms + 1)
        for k in range(n_terms + 1):
            work.rhs[k] -= RIDGE * coefficients[k]
        _solve(work, n_terms + 1)
        for k in range(n_terms + 1):
            coefficients[k] += work.rhs[k]


@summing_kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """On so few rows and columns, a call to BLAS would cost more than the sums do."""
    total = 0.0
    for i in range(uint64(len(a))):
        total += a[i] * b[i]
    return total


@inline_kernel
def _logistic(margin: float) -> float:
    """An approximation that, unlike a call to exp, vectorises."""
    odds = 1 + min(abs(margin), 30.0) / 64
    for _ in range(6):
        odds *= odds
    return (odds if margin > 0 else 1.0) / (1 + odds)


@kernel
def _fill_gram(
    work: ObliqueScratch, weights: np.ndarray, targets: np.ndarray, stakes: np.ndarray, size: int
) -> None:
    """The samples' weighted products with each other, and in `rhs` those with stakes times targets."""
    weighted = work.weighted[: len(weights)]
    for a in range(size):
        column = work.samples[a]
        for i in range(uint64(len(weights))):
            weighted[i] = weights[i] * column[i]
        for b in range(a + 1):
            work.gram[a, b] = work.gram[b, a] = _dot(weighted, work.samples[b])
    for i in range(uint64(len(weights))):
        weighted[i] = stakes[i] * targets[i]
    for a in range(size):
        work.rhs[a] = _dot(weighted, work.samples[a])


@inline_kernel
def _eliminate(work: ObliqueScratch, pivot: int, size: int) -> None:
    """Take one column's part out of the later ones, as in Gaussian elimination."""
    gram = work.gram
    for a in range(uint64(pivot + 1), uint64(size)):
        factor = gram[a, pivot] / gram[pivot, pivot]
        work.rhs[a] -= factor * work.rhs[pivot]
        for b in range(uint64(pivot + 1), uint64(size)):
            gram[a, b] -= factor * gram[pivot, b]


@kernel
def _solve(work: ObliqueScratch, size: int) -> None:
    """Replace `rhs` by the solution of (gram + RIDGE) x = rhs."""
    for pivot in range(size):
        work.gram[pivot, pivot] += RIDGE
        _eliminate(work, pivot, size)
    _substitute(work, size)


@inline_kernel
def _substitute(work: ObliqueScratch, size: int) -> None:
    """Finish a solution whose first columns have been eliminated."""
    gram, rhs = work.gram, work.rhs
    for k in range(size - 1, -1, -1):
        rhs[k] = (rhs[k] - _dot(gram[k, k + 1 : size], rhs[k + 1 : size])) / gram[k, k]
