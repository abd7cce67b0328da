"""Thresholds that people can read."""

import numpy as np

from treesmith.runtime.jit import kernel

EXACT_POWERS = 22  # 10 ** k is exact up to here, so one multiplication or division rounds correctly


def readable_thresholds(below: np.ndarray, above: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """For each gap a number `t` with `below <= t < above`.

    Where a column's values are all multiples of a `grain`, it is the midpoint rounded down to that. Otherwise
    it is the shortest decimal in the middle half of the gap, or `below` if there is no room.
    """
    gaps, result = np.array([below, above, grain], np.float64), np.empty(len(below))
    if _choose_all(gaps, result):  # inexact powers may leave a decimal wrong in its last bit
        tidied = np.array([float(f"{threshold:.15g}") for threshold in result])
        is_near = (grain == 0) & (abs(tidied - result) <= 2 * abs(np.spacing(result)))
        return np.where(is_near & (below <= tidied) & (tidied < above), tidied, result)
    return result


def middles(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Likewise, but not rounded."""
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


@kernel
def _choose_all(gaps: np.ndarray, result: np.ndarray) -> bool:
    """Returns whether any needed a power of ten that is not exact."""
    is_inexact = False
    for i in range(len(result)):
        below, above, grain = gaps[0, i], gaps[1, i], gaps[2, i]
        middle, reach = below / 2 + above / 2, above / 4 - below / 4
        if grain != 0:
            threshold = np.floor(middle / grain) * grain
        else:
            # The range is narrower than the coarser step, so it holds at most one multiple of any coarser.
            exponent = np.floor(np.log10(max(2 * reach, 5e-324)))
            is_inexact |= not -EXACT_POWERS <= exponent < EXACT_POWERS
            threshold = _round_to_power(middle, exponent + 1)
            if not abs(threshold - middle) <= reach * (1 + 1e-9):
                threshold = _round_to_power(middle, exponent)
        result[i] = (threshold if below <= threshold < above else below) + 0.0
    return is_inexact


@kernel
def _round_to_power(value: float, exponent: float) -> float:
    power = 10.0 ** abs(exponent)
    return np.rint(value * power) / power if exponent < 0 else np.rint(value / power) * power
