"""Find the direction along which a sample's rows best separate into those that prefer left and right.

Columns are screened into a pool, terms are picked from the pool by least squares, and a logistic regression
then weighs them. Each row counts by how much it has at stake.
"""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.oblique.algebra import dot, eliminate, fill_gram, logistic, solve, substitute
from treesmith.splitting.oblique.state import Direction

OUTLYING = 6.0  # spreads from the centre, beyond which a row counts for ever less
COLLINEAR = 1e-6  # a column with less than this share of its variance its own adds nothing
RIDGE = 0.5
TRUST = 0.3


@kernel
def fit_direction(own: Direction, n_rows: int, n_kept: int, screen: bool) -> int:
    """Fill `terms`, `weights` and `offset` from `sample` and `pulls`, and count the terms.

    The pool keeps its first `n_kept` columns. If `screen`, the rest are replaced by the most promising.
    """
    slants = own.slants
    for i in range(uint64(n_rows)):
        own.stakes[i], own.sides[i] = abs(own.pulls[i]), 1.0 if own.pulls[i] < 0 else -1.0
    if screen and slants.pool_size < len(own.pool):
        _screen(own, n_rows, n_kept)
    _standardise(own, n_rows, slants.pool_size)
    n_terms = _choose_terms(own, n_rows, slants.pool_size)
    if n_terms < 2:
        return 0
    if slants.n_newton_steps:
        _weigh_terms(own, n_rows, n_terms)
    own.offset[0] = -own.coefficients[n_terms]
    for k in range(n_terms):
        column = own.pool[k]
        weight = own.coefficients[k] / own.spreads[k] * slants.scales[column]
        own.offset[0] += weight * (slants.centres[column] + own.means[k] / slants.scales[column])
        place = k
        while place and own.terms[place - 1] > column:
            own.terms[place], own.weights[place] = own.terms[place - 1], own.weights[place - 1]
            place -= 1
        own.terms[place], own.weights[place] = column, weight
    return n_terms if np.isfinite(own.offset[0]) else 0


@inline_kernel
def trust_in_terms(own: Direction, n_sampled: int, n_rows: int, n_terms: int) -> float:
    """The share of a split's gain that its extra terms could not have found in noise."""
    return 1 - own.slants.term_price * (n_terms - 1) / (own.strength[0] * n_rows / n_sampled) * TRUST


@kernel
def _screen(own: Direction, n_rows: int, n_kept: int) -> None:
    """Fill the pool with the columns that best follow what the kept ones leave unexplained."""
    slants, residuals = own.slants, own.residuals[:n_rows]
    _standardise(own, n_rows, n_kept)
    fill_gram(own, own.stakes[:n_rows], own.sides[:n_rows], own.stakes[:n_rows], n_kept + 1)
    solve(own, n_kept + 1, RIDGE)
    for i in range(uint64(n_rows)):
        residuals[i] = own.sides[i]
    for k in range(n_kept + 1):
        for i in range(uint64(n_rows)):
            residuals[i] -= own.slope[k] * own.samples[k, i]
    products, sums, squares = own.merits[0], own.merits[1], own.merits[2]
    own.merits[:] = 0.0
    for i in range(n_rows):
        row, stake, residual = slants.values[own.sample[i]], own.stakes[i], residuals[i]
        for j in range(uint64(len(row))):
            z = (row[j] - slants.centres[j]) * slants.scales[j]
            z = min(max(z, -OUTLYING), OUTLYING) if z == z else 0.0
            products[j] += stake * residual * z
            sums[j] += stake * z
            squares[j] += stake * z * z
    for j in range(len(products)):
        variance = squares[j] - sums[j] ** 2 / n_rows
        products[j] = products[j] ** 2 / variance if variance > COLLINEAR * squares[j] else -1.0
    for place in range(n_kept, slants.pool_size):
        best = place
        for other in range(place, len(own.pool)):
            if products[own.pool[other]] > products[own.pool[best]]:
                best = other
        own.pool[place], own.pool[best] = own.pool[best], own.pool[place]


@kernel
def _standardise(own: Direction, n_rows: int, n_columns: int) -> None:
    """Fill `samples` with the first columns of the pool, at mean 0 and variance 1, and then with ones.

    Scales the stakes to a mean of 1. A missing value counts as the mean.
    """
    slants, stakes, extremes = own.slants, own.stakes[:n_rows], own.margins[:n_rows]
    extremes[:] = OUTLYING
    for k in range(n_columns):
        column, z = uint32(own.pool[k]), own.samples[k]
        centre, scale = slants.centres[column], slants.scales[column]
        for i in range(uint64(n_rows)):
            z[i] = (slants.values[uint32(own.sample[i]), column] - centre) * scale
        for i in range(uint64(n_rows)):
            extremes[i] = abs(z[i]) if abs(z[i]) > extremes[i] else extremes[i]
    for i in range(uint64(n_rows)):
        stakes[i] *= (OUTLYING / extremes[i]) ** 4
    ones = own.samples[n_columns, :n_rows]
    ones[:] = 1.0
    to_mean_one = n_rows / dot(stakes, ones)
    for i in range(uint64(n_rows)):
        stakes[i] *= to_mean_one
    for k in range(n_columns):
        own.means[k], own.spreads[k] = _centre_and_scale(
            own.samples[k, :n_rows], stakes, own.weighted[:n_rows], ones
        )


@inline_kernel
def _centre_and_scale(
    z: np.ndarray, stakes: np.ndarray, weighted: np.ndarray, ones: np.ndarray
) -> tuple[float, float]:
    for i in range(uint64(len(z))):
        weighted[i], z[i] = (stakes[i], z[i]) if z[i] == z[i] else (0.0, 0.0)
    mean = dot(weighted, z) / dot(weighted, ones)
    for i in range(uint64(len(z))):
        z[i] = z[i] - mean if weighted[i] else 0.0
        weighted[i] *= z[i]
    spread = np.sqrt(dot(weighted, z) / len(z))
    scale = 1 / spread if spread > 1e-9 * abs(mean) else 0.0  # 0 for a column that is constant here
    for i in range(uint64(len(z))):
        z[i] *= scale
    return mean, spread


@kernel
def _choose_terms(own: Direction, n_rows: int, n_columns: int) -> int:
    """Move to the front of the pool the best pair, and then each next best column that earns its place."""
    stakes, gram, slope = own.stakes[:n_rows], own.gram, own.slope
    fill_gram(own, stakes, own.sides[:n_rows], stakes, n_columns + 1)
    mean_side = slope[n_columns] / n_rows
    unexplained = n_rows * (1 - mean_side**2)
    inflation = dot(stakes, stakes) / n_rows  # uneven stakes make the sample count for fewer rows
    for k in range(n_columns):
        gram[k, k] += RIDGE * (gram[k, k] > 0)
    first, n_terms = _first_of_best_pair(own, n_columns), 0
    while n_terms < min(own.slants.most_terms, n_columns, n_rows - 1):
        best, best_gain = first, 0.0
        for k in range(n_terms, n_columns):
            is_allowed = gram[k, k] > 2 * RIDGE + COLLINEAR * n_rows and (n_terms > 0 or k == first)
            if is_allowed and slope[k] ** 2 / gram[k, k] > best_gain * (1 + 1e-9):
                best, best_gain = k, slope[k] ** 2 / gram[k, k]
        noise = inflation * (unexplained - best_gain) / max(n_rows - n_terms - 2, 1)
        if not best_gain > own.slants.term_price * noise * (n_terms > 0):
            break
        _swap(own, n_terms, best, n_columns, n_rows)
        eliminate(own, n_terms, n_columns)
        n_terms, unexplained = n_terms + 1, unexplained - best_gain
    own.strength[0] = n_rows / inflation * (1 - unexplained / (n_rows * (1 - mean_side**2)))
    substitute(own, n_terms)
    for k in range(n_terms):
        own.coefficients[k] = slope[k]
    own.coefficients[n_terms] = mean_side
    return n_terms


@inline_kernel
def _first_of_best_pair(own: Direction, n_columns: int) -> int:
    """Two columns may tell much together and little apart, so picking one at a time would miss them."""
    gram, slope, best, best_gain = own.gram, own.slope, 0, 0.0
    for a in range(n_columns):
        for b in range(a):
            determinant = gram[a, a] * gram[b, b] - gram[a, b] ** 2
            both = (
                slope[a] ** 2 * gram[b, b] - 2 * slope[a] * slope[b] * gram[a, b] + slope[b] ** 2 * gram[a, a]
            )
            if determinant > 0 and both > best_gain * (1 + 1e-9) * determinant:
                best, best_gain = a if abs(slope[a]) > abs(slope[b]) * (1 + 1e-9) else b, both / determinant
    return best


@inline_kernel
def _swap(own: Direction, a: int, b: int, n_columns: int, n_rows: int) -> None:
    own.pool[a], own.pool[b] = own.pool[b], own.pool[a]
    for values in (own.means, own.spreads, own.slope):
        values[a], values[b] = values[b], values[a]
    for k in range(n_columns):
        own.gram[a, k], own.gram[b, k] = own.gram[b, k], own.gram[a, k]
    for k in range(n_columns):
        own.gram[k, a], own.gram[k, b] = own.gram[k, b], own.gram[k, a]
    for i in range(uint64(n_rows * (own.slants.n_newton_steps > 0))):
        own.samples[a, i], own.samples[b, i] = own.samples[b, i], own.samples[a, i]


@kernel
def _weigh_terms(own: Direction, n_rows: int, n_terms: int) -> None:
    """Newton's method for a logistic regression, from the least-squares weights."""
    coefficients, margins, stakes = own.coefficients[: n_terms + 1], own.margins[:n_rows], own.stakes[:n_rows]
    own.samples[n_terms, :n_rows] = 1.0
    for k in range(n_terms + 1):
        coefficients[k] *= 2  # which makes them the first Newton step from 0
    for _ in range(own.slants.n_newton_steps):
        margins[:] = 0.0
        for k in range(n_terms + 1):
            for i in range(uint64(n_rows)):
                margins[i] += coefficients[k] * own.samples[k, i]
        for i in range(uint64(n_rows)):
            chance = logistic(margins[i])
            own.curvature[i] = stakes[i] * max(chance * (1 - chance), 1e-4)
            own.residuals[i] = (own.sides[i] + 1) / 2 - chance
        fill_gram(own, own.curvature[:n_rows], own.residuals[:n_rows], stakes, n_terms + 1)
        for k in range(n_terms + 1):
            own.slope[k] -= RIDGE * coefficients[k]
        solve(own, n_terms + 1, RIDGE)
        for k in range(n_terms + 1):
            coefficients[k] += own.slope[k]
