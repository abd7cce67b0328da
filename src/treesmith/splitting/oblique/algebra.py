"""Least squares on a handful of columns. A call to BLAS would cost more than these sums do."""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, summing_kernel, uint64
from treesmith.splitting.oblique.state import Direction


@summing_kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(uint64(len(a))):
        total += a[i] * b[i]
    return total


@inline_kernel
def logistic(margin: float) -> float:
    """Close enough, and unlike a call to exp it vectorises."""
    odds = 1 + min(abs(margin), 30.0) / 64
    for _ in range(6):
        odds *= odds
    return (odds if margin > 0 else 1.0) / (1 + odds)


@kernel
def fill_gram(
    own: Direction, weights: np.ndarray, targets: np.ndarray, stakes: np.ndarray, size: int
) -> None:
    """The samples' weighted products with each other, and in `slope` those with the staked targets."""
    weighted = own.weighted[: len(weights)]
    for a in range(size):
        column = own.samples[a]
        for i in range(uint64(len(weights))):
            weighted[i] = weights[i] * column[i]
        for b in range(a + 1):
            own.gram[a, b] = own.gram[b, a] = dot(weighted, own.samples[b])
    for i in range(uint64(len(weights))):
        weighted[i] = stakes[i] * targets[i]
    for a in range(size):
        own.slope[a] = dot(weighted, own.samples[a])


@inline_kernel
def eliminate(own: Direction, pivot: int, size: int) -> None:
    """Take one column's part out of the later ones, as in Gaussian elimination."""
    gram = own.gram
    for a in range(uint64(pivot + 1), uint64(size)):
        factor = gram[a, pivot] / gram[pivot, pivot]
        own.slope[a] -= factor * own.slope[pivot]
        for b in range(uint64(pivot + 1), uint64(size)):
            gram[a, b] -= factor * gram[pivot, b]


@kernel
def solve(own: Direction, size: int, ridge: float) -> None:
    """Replace `slope` by the solution of (gram + ridge) x = slope."""
    for pivot in range(size):
        own.gram[pivot, pivot] += ridge
        eliminate(own, pivot, size)
    substitute(own, size)


@inline_kernel
def substitute(own: Direction, size: int) -> None:
    """Finish a solution whose first columns have been eliminated."""
    gram, slope = own.gram, own.slope
    for k in range(size - 1, -1, -1):
        slope[k] = (slope[k] - dot(gram[k, k + 1 : size], slope[k + 1 : size])) / gram[k, k]
