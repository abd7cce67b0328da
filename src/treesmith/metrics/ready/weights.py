"""How many observations weighted rows stand for, for the rules that count them.

Multiplying all the weights by one number must not change such a rule, though a weight of 2 among weights of 1
is the row twice.
"""

import numpy as np

MAX_COPIES = 1e6  # beyond this, rounding could make any weight look like a whole multiple of the least


def observations(weights: np.ndarray) -> np.ndarray:
    """For positive weights: their multiples of a common unit, if they have one, and otherwise 1 each."""
    if not (weights % 1).any() and weights.max() < 2**53:
        return weights / np.gcd.reduce(weights.astype(np.int64))
    copies = weights / weights.min()
    is_whole = copies.max() < MAX_COPIES and np.allclose(copies, copies.round(), rtol=1e-12, atol=0)
    return copies.round() if is_whole else np.ones(len(weights))


def unit_weight(weights: np.ndarray | None) -> float:
    """What a typical observation weighs."""
    if weights is None:
        return 1.0
    weights = weights[weights > 0]
    return float(np.median(weights / observations(weights)))
