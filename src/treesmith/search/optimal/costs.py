"""A table of payoffs in whole numbers, in which every sum and comparison of the search is exact.

A row's *gain* from an answer is what that earns over the row's worst, and its *stake* is its largest gain. A
tree's *cost* is the stakes that it fails to gain, plus a price for each split. That price is never below the
rounding of the table, so of two trees that earn the same, the smaller costs less.
"""

import math
from typing import NamedTuple

import numpy as np

from treesmith.splitting.settings import GrowthSettings

TOTAL_BITS = 59  # the stakes add up to less than 2 ** this
NO_TREE = 2 ** (TOTAL_BITS + 2)  # the cost where the limits allow no tree, or none has been found
MAX_NARROW_TOTAL = 2**30  # whole numbers with a smaller total are added in 32 bits, twice as fast
FLOAT_ROUNDING = 2**-50  # relative: of a payoff, times a weight, less another


class SizeLimits(NamedTuple):
    """The least size of a leaf and of a split."""

    leaf_rows: int = 1
    leaf_weight: float = 0.0
    split_rows: int = 2

    @classmethod
    def of(cls, settings: GrowthSettings, total_weight: float) -> "SizeLimits":
        return cls(settings.min_leaf_rows, settings.min_leaf_share * total_weight, settings.min_rows_to_split)


class Costs(NamedTuple):
    """The rows of one node."""

    gains: np.ndarray  # (answers, rows), in int32 or int64
    unit: int  # the cost of a gain of 1
    scale: float  # the cost of a payoff of 1
    price: int
    rounding: int  # the part of the price that covers the rounding of the gains
    weights: np.ndarray  # with the type of the gains; empty if there is no limit on weight
    leaf_weight: int
    limits: SizeLimits

    def take(self, rows: np.ndarray) -> "Costs":
        weights = self.weights[rows] if self.leaf_weight else self.weights
        return self._replace(gains=self.gains.take(rows, axis=1), weights=weights)

    def leaf_cost(self, rows: np.ndarray) -> int:
        gains = self.gains.take(rows, axis=1)
        return int(gains.max(axis=0).sum() - gains.sum(axis=1).max()) * self.unit


def whole_costs(
    losses: np.ndarray, price: float, weights: np.ndarray | None, limits: SizeLimits, known_cost: float
) -> Costs:
    """`losses` are weighted, by answer and row, and 0 for a row's best. Some tree has the `known_cost`.

    No better tree can bear a loss above that cost. Such losses are clipped, so that a prohibitive one does
    not coarsen the rounding of the others.
    """
    if known_cost == 0:
        losses = np.sign(losses)
    elif 2 * known_cost < losses.max():
        losses = np.minimum(losses, 2.0 ** math.ceil(math.log2(2 * known_cost)))
    stakes = losses.max(axis=0)
    total, n_rows = float(stakes.sum()), len(stakes)
    exponent = TOTAL_BITS - max(math.frexp(total)[1], -900)
    gains, scale = stakes - losses, 2.0**exponent
    is_narrow = 1 <= total < MAX_NARROW_TOTAL and not limits.leaf_weight
    if is_narrow and np.array_equal(whole := gains.astype(np.int32), gains):
        unit, rounding = 2**exponent, 1
    else:
        whole, unit = np.rint(gains * scale).astype(np.int64), 1
        rounding = 2 * n_rows + int(FLOAT_ROUNDING * 2**TOTAL_BITS)
    whole_price = int(min(price * scale * (1 + FLOAT_ROUNDING), 2.0**TOTAL_BITS)) + rounding
    sizes, leaf_weight = np.empty(0, whole.dtype), 0
    if limits.leaf_weight:
        weights = np.ones(n_rows) if weights is None else weights
        shift = TOTAL_BITS - math.frexp(max(weights.sum(), limits.leaf_weight))[1]
        sizes = np.rint(np.ldexp(weights, shift)).astype(np.int64)
        leaf_weight = max(int(math.ldexp(limits.leaf_weight, shift)) - rounding, 1)
    return Costs(whole, unit, scale, whole_price, rounding, sizes, leaf_weight, limits)


def row_losses(payoffs: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """From payoffs by answer and row: what each answer earns less than the row's best, times its weight."""
    losses = payoffs.max(axis=0) - payoffs
    return losses if weights is None else losses * weights
