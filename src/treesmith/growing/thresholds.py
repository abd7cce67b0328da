"""Thresholds that people can read."""

import numpy as np

EXACT_POWERS = 22  # 10 ** k is exact up to here, so one multiplication or division rounds correctly


def readable_thresholds(below: np.ndarray, above: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """For each gap a number `t` with `below <= t < above`.

    Where a column's values are all multiples of a `grain`, it is the midpoint rounded down to that. Otherwise
    it is the shortest decimal in the middle half of the gap, or `below` if there is no room.
    """
    with np.errstate(all="ignore"):
        middle, quarter = below / 2 + above / 2, above / 4 - below / 4
        result = np.floor(middle / grain) * grain
        loose = np.flatnonzero(grain == 0)
        result[loose] = _shortest_near(middle[loose], quarter[loose])
    return np.where((below <= result) & (result < above), result, below) + 0.0


def middles(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Likewise, but not rounded."""
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def _shortest_near(middle: np.ndarray, reach: np.ndarray) -> np.ndarray:
    # The range is narrower than the coarser step, so it holds at most one multiple of that or of any coarser.
    exponent = np.floor(np.log10(np.maximum(2 * reach, 5e-324))).astype(np.int64)
    coarse = _round_to_power(middle, exponent + 1)
    return np.where(abs(coarse - middle) <= reach * (1 + 1e-9), coarse, _round_to_power(middle, exponent))


def _round_to_power(values: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    power = 10.0 ** abs(exponent)
    result = np.where(exponent < 0, np.rint(values * power) / power, np.rint(values / power) * power)
    for i in np.flatnonzero(abs(exponent) > EXACT_POWERS):
        try:
            result[i] = round(float(values[i]), -int(exponent[i]))
        except OverflowError:
            result[i] = np.nan
    return result
