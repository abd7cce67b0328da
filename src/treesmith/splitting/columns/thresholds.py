"""Thresholds that people can read."""

import numpy as np

from treesmith.data.schema import Column
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import kernel
from treesmith.runtime.structs import Floats, FloatTable
from treesmith.tree.splits import AxisCut, CategorySet
from treesmith.tree.tree import ALL_VALUES

EXACT_POWERS = 22  # 10 ** k is exact up to here, so one multiplication or division rounds correctly
POWERS = np.array([float(10**k) for k in range(EXACT_POWERS + 1)])
SMALLEST_FLOAT = 5e-324
DATE_UNITS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1)  # a day down to a microsecond


def grain_of(values: np.ndarray, column: Column) -> float:
    """The unit of which all the values are multiples: 1, or a unit of time for dates; otherwise 0."""
    present = values[~np.isnan(values)]
    if column.kind != "date":
        return float((np.floor(present) == present).all())
    moments = present.astype(np.int64)
    return next(float(unit) for unit in DATE_UNITS if not (moments % unit).any())


def split_between(
    feature: int, column: Column, values: np.ndarray, goes_right: np.ndarray, is_finite: bool = False
) -> AxisCut | CategorySet:
    """The split that parts one node's values in this way. `finalize_tree` does the same for a whole tree.

    A cut between the missing values and all others has the threshold ALL_VALUES, unless it `is_finite`.
    """
    left, right = values.compress(~goes_right), values.compress(goes_right)
    missing_left = bool(np.isnan(left).any())
    if column.kind == "category" and not column.is_ordered:
        codes = tuple(np.unique(left[~np.isnan(left)]).astype(int).tolist())
        return CategorySet(feature, codes, missing_left)
    below, above = float(np.fmax.reduce(left)), float(np.fmin.reduce(right))
    threshold = ALL_VALUES
    if is_finite or not np.isnan(above):
        # If one side has only missing values, the threshold keeps well clear of the values on the other.
        if np.isnan(below):
            below = max(above - np.ceil(max(abs(above), 1.0)), -ALL_VALUES)
        if np.isnan(above):
            above = min(below + np.ceil(max(abs(below), 1.0)), ALL_VALUES)
        threshold = readable_thresholds(*np.array([[below], [above], [grain_of(values, column)]])).item()
    cut = AxisCut(feature, threshold, missing_left)
    return cut.as_category_set(len(column.categories)) if column.is_ordered else cut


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
    """For each gap its midpoint, or `below` if there is no room."""
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


@entry_point
def _choose_all(gaps: FloatTable, result: Floats) -> bool:
    """Fill `result`, and return whether any threshold needed a power of ten that is not exact."""
    is_inexact = False
    for i in range(len(result)):
        below, above, grain = gaps[0, i], gaps[1, i], gaps[2, i]
        middle, reach = below / 2 + above / 2, above / 4 - below / 4
        if grain != 0 or np.isnan(middle):
            threshold = np.floor(middle / grain) * grain
        else:
            # The range is narrower than the coarser step, so it holds at most one multiple of any coarser.
            exponent = np.floor(np.log10(max(2 * reach, SMALLEST_FLOAT)))
            is_inexact |= not -EXACT_POWERS <= exponent < EXACT_POWERS
            threshold = _round_to_power(middle, exponent + 1)
            if not abs(threshold - middle) <= reach * (1 + 1e-9):
                threshold = _round_to_power(middle, exponent)
        result[i] = (threshold if below <= threshold < above else below) + 0.0
    return is_inexact


@kernel
def _round_to_power(value: float, exponent: float) -> float:
    power = POWERS[int(abs(exponent))] if abs(exponent) <= EXACT_POWERS else 10.0 ** abs(exponent)
    return np.rint(value * power) / power if exponent < 0 else np.rint(value / power) * power
