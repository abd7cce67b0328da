"""Find out whether a table's values span too wide a range for one float a sum.

The search rounds a node's values to a grid that follows the largest of them. Beside one row of 1e12, that
grid blurs rows of 0.02. Such a table is *wide*: each of its sums is kept as a high and a low part, which
takes about twice the time. The compiler's `Layout` describes the parts.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import kernel, uint64
from treesmith.runtime.structs import Floats, Longs
from treesmith.splitting.records import EPSILON
from treesmith.splitting.state import PackedProgram
from treesmith.splitting.statistics.packing import are_whole
from treesmith.splitting.statistics.pair_vectors import slot_floats

MAX_ORDINARY_RANGE = 2.0**8  # of a column's mean magnitude over its small values
MAX_BLUR = 2.0**-14  # of the rounding of a column's sum over one of its small values
MIN_SMALL_ROWS = 4
CENTRE_ROWS = 100


def has_wide_range(program: PackedProgram, weights: np.ndarray | None) -> bool:
    """`program` is packed with one part for each sum."""
    n_rows = len(program.y)
    if not program.layout.n_columns or (weights is None and program.largest_whole * n_rows < 2**26):
        return False  # the sums of such whole numbers are exact, and so are their squares
    largest_mean = program.largest_of_delta * (1.0 if weights is None else weights.mean())
    if largest_mean <= MAX_ORDINARY_RANGE and (weights is None or are_whole(weights)):
        return False  # no value but 0 is below 1, so the range is at most the mean
    if (program.factors[: program.delta_columns] >= 0).sum(axis=1).max(initial=0) > 2:
        return True  # a third or higher moment of a few rows is tiny beside that of the node
    sample = np.sort(program.variables[:, :: n_rows // CENTRE_ROWS + 1])
    centres = np.ascontiguousarray(sample[:, sample.shape[1] // 2])
    by_row = np.empty(0) if weights is None else weights
    widest = _widest_range(program, by_row, centres, np.empty(2**11, np.int64))
    # Each of n rows may move by 6 * EPSILON times the sum of n magnitudes.
    return widest > MAX_ORDINARY_RANGE and 6 * EPSILON * n_rows**2 * widest > MAX_BLUR


@entry_point
def _widest_range(program: PackedProgram, weights: Floats, centres: Floats, by_exponent: Longs) -> float:
    """The largest ratio of a column's mean magnitude to its small values, among those that a delta reads."""
    widest, n_rows = 0.0, len(program.y)
    for column in range(0 if len(weights) else 1, max(program.delta_columns, 1)):
        values, factors = slot_floats(program.values, column), program.factors[column]
        by_exponent[:] = 0
        size = 0.0
        for row in range(uint64(n_rows)):
            value = values[uint64(2) * row] * (weights[row] if len(weights) else 1.0)
            for v in factors:
                if v >= 0:
                    value *= program.variables[v, row] - centres[v]
            by_exponent[np.float64(abs(value)).view(np.uint64) >> uint64(52)] += 1
            size += abs(value)
        widest = max(widest, size / n_rows / _small_value(by_exponent, n_rows - by_exponent[0]))
    return widest


@kernel
def _small_value(by_exponent: np.ndarray, n_values: int) -> float:
    """The smallest magnitude that is not there by chance, from a histogram of the nonzero values' exponents.

    A smooth distribution has values near 0, but few: its quantile q is about q times its scale, or q squared
    in a column of squares. So each quantile is divided by q squared.
    """
    smallest, n_below = np.inf, 0
    for exponent in range(1, len(by_exponent)):
        n_below += by_exponent[exponent]
        if by_exponent[exponent] and n_below >= min(MIN_SMALL_ROWS, n_values):
            magnitude = np.uint64(exponent << 52).view(np.float64)
            smallest = min(smallest, magnitude * (n_values / n_below) ** 2)
    return smallest
