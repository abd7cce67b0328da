"""Stand-ins for `numpy.linalg`, `scipy.linalg`, NumPy's polynomials, and its ways to build a matrix.

No step branches on a value. A pivot that is 0 but for rounding is skipped with `np.where`, so that one
formula serves the groups of full rank and those with too few distinct rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.libraries.primitives import (
    has_fixed_length,
    not_compiled,
    raise_if,
    result,
    times,
    zero_if_rounding,
)
from treesmith.compiler.libraries.registry import stand_in, supports


class Fit(NamedTuple):
    """A least-squares fit. Adding any mix of the `null_space` to a solution fits as well."""

    solutions: np.ndarray  # a row of coefficients for each target
    null_space: np.ndarray  # a row for each feature, which is 0 unless the earlier features give that one
    squared_errors: np.ndarray  # a sum for each target
    rank: np.ndarray

    def shortest(self) -> np.ndarray:
        """The solutions of least norm, which are those that LAPACK gives."""
        rows = np.vstack([self.null_space, self.solutions])
        for _ in range(len(self.null_space)):
            direction, rows = rows[0], rows[1:]
            rows = rows - _outer(_ratio(_dot(rows, direction), _dot(direction, direction)), direction)
        return rows


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return times(top, np.where(bottom != 0, 1 / bottom, 0))


def _outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return times(a[:, None], b)


def _dot(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return times(matrix, vector).sum(axis=-1)


def centred_products(table: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The columns' means, and the sums of the products of their deviations, which keep their precision."""
    means = [np.average(column, weights=weights) for column in table.T]
    deviations = [column - mean for column, mean in zip(table.T, means, strict=True)]
    weighted = deviations if weights is None else [weights * column for column in deviations]
    places = range(len(means))
    return np.array(means), np.array(
        [[weighted[min(i, j)] @ deviations[max(i, j)] for j in places] for i in places]
    )


def orthogonalise(products: np.ndarray, rows: np.ndarray, n_features: int) -> Fit:
    """Regress the later columns on the first `n_features`, by the modified Gram-Schmidt method.

    The columns' inner products are `products + rows.T @ rows`. Adding those up first would lose digits.
    """
    # Each line of `mixes` says how much of each feature has been taken out of one column so far.
    mixes = np.zeros((len(products), n_features))
    null_space: list[np.ndarray] = []
    has_pivot: list[np.ndarray] = []
    for feature in range(n_features):
        inner = products[0] + _dot(rows.T, rows[:, 0])
        pivot, mix = zero_if_rounding(inner[0]), np.eye(n_features)[feature] - mixes[0]
        slopes = _ratio(inner[1:], pivot)
        mixes = mixes[1:] + _outer(slopes, mix)
        rows = rows[:, 1:] - _outer(rows[:, 0], slopes)
        products = products[1:] - _outer(slopes, products[0])
        products = products[:, 1:] - _outer(products[:, 0], slopes)
        null_space = [*null_space, np.where(pivot != 0, 0, mix)]
        has_pivot = [*has_pivot, pivot != 0]
    errors = zero_if_rounding(np.diag(products) + _dot(rows.T, rows.T))
    return Fit(mixes, np.array(null_space), errors, np.sum(has_pivot))


def least_squares(features: np.ndarray, targets: np.ndarray, weights: Any = None, penalty: float = 0) -> Fit:
    table, n_features = np.column_stack([features, targets]).astype(float), features.shape[1]
    if has_fixed_length(table):
        rows = table if weights is None else np.sqrt(weights)[:, None] * table
        return orthogonalise(ridge(table.shape[1], n_features, penalty), rows, n_features)
    means, products = centred_products(table, weights)
    rows = np.sqrt(len(table) if weights is None else np.sum(weights)) * means[None]
    return orthogonalise(products + ridge(len(means), n_features, penalty), rows, n_features)


def ridge(n_columns: int, n_features: int, penalty: float) -> np.ndarray:
    return np.diag(np.where(np.arange(n_columns) < n_features, penalty, 0.0))


def _squared_errors(fit: Fit, n_rows: int) -> np.ndarray:
    """`lstsq` gives an empty array unless the rank is full and there are rows to spare."""
    n_features = len(fit.null_space)
    is_given = (fit.rank == n_features) & (n_rows > n_features)
    return fit.squared_errors[np.array([is_given] * len(fit.solutions))]


@stand_in("numpy.linalg.lstsq", "scipy.linalg.lstsq")
def lstsq(a: np.ndarray, b: np.ndarray, rcond: float | None = None) -> tuple:
    supports(rcond is None or rcond < 0, "a cutoff for small singular values")
    fit = least_squares(np.asarray(a), np.asarray(b))
    solution = fit.shortest().T if np.ndim(b) > 1 else fit.shortest()[0]
    return solution, _squared_errors(fit, len(a)), fit.rank, not_compiled("a singular value")


@stand_in("numpy.linalg.pinv", "scipy.linalg.pinv")
def pseudo_inverse(a: np.ndarray) -> np.ndarray:
    a = np.asarray(a)
    if has_fixed_length(a):
        return least_squares(a, np.eye(len(a))).shortest().T
    return (a @ pseudo_inverse(a.T @ a)).T


@stand_in("numpy.linalg.matrix_rank")
def matrix_rank(A: np.ndarray) -> np.ndarray:
    return least_squares(np.asarray(A), np.asarray(A)[:, 0]).rank


def _eliminate(a: np.ndarray, *right_sides: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Gaussian elimination. It gives the triangle's rows, each from its pivot on, and the swaps' sign."""
    supports(np.ndim(a) == 2 and has_fixed_length(a), "a matrix with a line for each row")
    rows, triangle, sign = list(np.column_stack([a, *right_sides]).astype(float)), [], np.ones(())
    while rows:
        top = rows[0]
        others: list[np.ndarray] = []
        for row in rows[1:]:
            swaps = np.abs(row[0]) > np.abs(top[0])
            top, others = np.where(swaps, row, top), [*others, np.where(swaps, top, row)]
            sign = np.where(swaps, -sign, sign)
        triangle.append(top)
        rows = [zero_if_rounding(row[1:] - _ratio(row[0], top[0]) * top[1:]) for row in others]
    return triangle, sign


@stand_in("numpy.linalg.solve", "scipy.linalg.solve")
def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    triangle, _ = _eliminate(np.asarray(a), b)
    raise_if(np.any([row[0] == 0 for row in triangle]), np.linalg.LinAlgError("Singular matrix"))
    solved: list[np.ndarray] = []
    for row in triangle[::-1]:
        known = sum([row[1 + i] * line for i, line in enumerate(solved)])
        solved = [(row[1 + len(solved) :] - known) / row[0], *solved]
    return np.array(solved).reshape(np.shape(b))


@stand_in("numpy.linalg.inv", "scipy.linalg.inv")
def inverse(a: np.ndarray) -> np.ndarray:
    return solve(a, np.eye(len(a)))


@stand_in("numpy.linalg.det", "scipy.linalg.det")
def determinant(a: np.ndarray) -> np.ndarray:
    triangle, sign = _eliminate(np.asarray(a))
    return sign * np.prod([row[0] for row in triangle])


@stand_in("numpy.linalg.slogdet")
def log_determinant(a: np.ndarray) -> Any:
    triangle, sign = _eliminate(np.asarray(a))
    pivots = np.array([row[0] for row in triangle])
    return result({"sign": sign * np.prod(np.sign(pivots)), "logabsdet": np.sum(np.log(np.abs(pivots)))})


@stand_in("numpy.diag")
def diagonal(v: np.ndarray) -> np.ndarray:
    v = np.asarray(v)
    if v.ndim == 1:
        return np.where(np.eye(len(v), dtype=bool), v, 0)
    return np.array([v[i, i] for i in range(min(v.shape))])


@stand_in("numpy.trace")
def trace(a: np.ndarray) -> np.ndarray:
    return diagonal(a).sum()


@stand_in("numpy.vander")
def powers(x: np.ndarray, N: int, increasing: bool = False) -> np.ndarray:
    columns = [np.ones_like(x), *[x**power for power in range(1, N)]]
    return np.column_stack(columns if increasing else columns[::-1])


@stand_in("numpy.polyfit")
def fit_polynomial(x: np.ndarray, y: np.ndarray, deg: int, *, full: bool = False, w: Any = None) -> Any:
    supports(np.ndim(y) == 1, "a target of several columns")
    x, n_terms, weights = np.asarray(x, dtype=float), deg + 1, None if w is None else np.square(w)
    # The fit is in powers of x less its mean, which are far less alike than those of x.
    fit = least_squares(powers(x - x.mean(), n_terms, increasing=True), y, weights)
    shifts, terms = [1.0, *[(-x.mean()) ** power for power in range(1, n_terms)]], range(n_terms)
    to_powers = [[math.comb(k, i) * shifts[k - i] if i <= k else 0.0 for i in terms] for k in terms]
    # NumPy takes the shortest solution once each power of x is scaled to a length of 1.
    squares = powers(x, n_terms, increasing=True) ** 2
    lengths = np.sqrt(squares.sum(axis=0) if weights is None else weights @ squares)
    raise_if(np.any(lengths == 0), np.linalg.LinAlgError("SVD did not converge in Linear Least Squares"))
    scaled = times(np.array(to_powers), lengths).T
    solutions, null_space = [_dot(scaled, lines[:, None]) for lines in fit[:2]]
    fit = Fit(solutions, null_space, fit.squared_errors, fit.rank)
    coefficients = (fit.shortest()[0] / lengths)[::-1]
    unknown = not_compiled("a singular value")
    return (coefficients, _squared_errors(fit, len(x)), fit.rank, unknown, unknown) if full else coefficients


@stand_in("numpy.polyval")
def evaluate_polynomial(p: np.ndarray, x: np.ndarray) -> np.ndarray:
    value = np.full_like(x, p[0], dtype=float)
    for coefficient in p[1:]:
        value = value * x + coefficient
    return value


@stand_in("numpy.poly1d")
def polynomial(c_or_r: np.ndarray) -> Any:
    return lambda x: evaluate_polynomial(c_or_r, x)
