"""Least squares on a handful of columns. A call to BLAS would cost more than these sums do."""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, summing_kernel, uint64
from treesmith.splitting.oblique.state import ObliqueScratch


@summing_kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(uint64(len(a))):
        total += a[i] * b[i]
    return total


@inline_kernel
def logistic(margin: float) -> float:
    """An approximation that, unlike a call to exp, vectorises."""
    odds = 1 + min(abs(margin), 30.0) / 64
    for _ in range(6):
        odds *= odds
    return (odds if margin > 0 else 1.0) / (1 + odds)


@kernel
def fill_gram(
    work: ObliqueScratch, weights: np.ndarray, targets: np.ndarray, stakes: np.ndarray, size: int
) -> None:
    """The samples' weighted products with each other, and in `rhs` those with stakes times targets."""
    weighted = work.weighted[: len(weights)]
    for a in range(size):
        column = work.samples[a]
        for i in range(uint64(len(weights))):
            weighted[i] = weights[i] * column[i]
        for b in range(a + 1):
            work.gram[a, b] = work.gram[b, a] = dot(weighted, work.samples[b])
    for i in range(uint64(len(weights))):
        weighted[i] = stakes[i] * targets[i]
    for a in range(size):
        work.rhs[a] = dot(weighted, work.samples[a])


@inline_kernel
def eliminate(work: ObliqueScratch, pivot: int, size: int) -> None:
    """Take one column's part out of the later ones, as in Gaussian elimination."""
    gram = work.gram
    for a in range(uint64(pivot + 1), uint64(size)):
        factor = gram[a, pivot] / gram[pivot, pivot]
        work.rhs[a] -= factor * work.rhs[pivot]
        for b in range(uint64(pivot + 1), uint64(size)):
            gram[a, b] -= factor * gram[pivot, b]


@kernel
def solve(work: ObliqueScratch, size: int, ridge: float) -> None:
    """Replace `rhs` by the solution of (gram + ridge) x = rhs."""
    for pivot in range(size):
        work.gram[pivot, pivot] += ridge
        eliminate(work, pivot, size)
    substitute(work, size)


@inline_kernel
def substitute(work: ObliqueScratch, size: int) -> None:
    """Finish a solution whose first columns have been eliminated."""
    gram, rhs = work.gram, work.rhs
    for k in range(size - 1, -1, -1):
        rhs[k] = (rhs[k] - dot(gram[k, k + 1 : size], rhs[k + 1 : size])) / gram[k, k]
