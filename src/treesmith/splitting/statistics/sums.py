"""Fill the table with what a node's rows add to each sum."""

import numpy as np

from treesmith.compiler.program import N_SUMMARIES
from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import inline_kernel, kernel, merged_kernel, uint32, uint64
from treesmith.splitting.state import CACHED_ROWS, EPSILON, Growth, Metric, Scratch, Search

EXPONENT_BITS = np.uint64(0x7FF << 52)
INPUT_ROUNDING = 16 * EPSILON  # in floats 0.1 + 0.2 - 0.3 is not 0, though it was meant to be


@kernel
def load_node(growth: Growth, search: Search, scratch: Scratch, start: int, stop: int) -> bool:
    """Fill the table at these positions, and the search's sums. Returns whether any two rows differ."""
    metric, rows = growth.metric, growth.rows[start:stop]
    noise = search.sums[metric.n_slots :]
    centres = noise[metric.n_columns + N_SUMMARIES :]
    differ = False
    for v in range(len(metric.variables)):
        variable = metric.variables[v]
        a, b, c = variable[rows[0]], variable[rows[len(rows) // 2]], variable[rows[len(rows) - 1]]
        centres[v] = max(min(a, b), min(max(a, b), c))
    for pair in range(len(metric.values)):
        table = growth.table[pair, start:stop]
        pair_differs, total, size = _gather(metric.values[pair], growth.weights, rows, table)
        differ, error = differ | pair_differs, 0j
        for column in range(2 * pair, min(2 * pair + 2, metric.n_columns)):
            values = table.view(np.float64)[column % 2 :]
            for v in metric.factors[column]:
                if v >= 0:
                    variable_differs, magnitude = _apply_factor(metric.variables[v], centres[v], rows, values)
                    size = complex(size.real, magnitude) if column % 2 else complex(magnitude, size.imag)
                    differ |= variable_differs
        if metric.is_wide:
            total, error = _split_in_parts(table, size.real)
            size = complex(size.real, size.real)
        elif not growth.is_exact:
            total, error = _round_to_grid(table, size)
        for column in range(2 * pair, min(2 * pair + 2, metric.n_columns)):
            search.sums[column] = total.imag if column % 2 else total.real
            search.sizes[column] = size.imag if column % 2 else size.real
            noise[column] = (error.imag if column % 2 else error.real) * len(rows) / search.sums[0]
        if metric.is_wide and error.real:
            noise[2 * pair] += INPUT_ROUNDING * _typical_value(table, growth.weights, rows)
    if reads_patterns(growth, len(rows)):
        for i in range(uint64(len(rows))):
            growth.patterns[uint64(start) + i] = metric.patterns[uint32(rows[i])]
    if metric.n_labels:
        call(growth.searches.load_labels, (growth, search, scratch, start, stop))
        differ |= search.goal[0].labels_differ
    return differ


@inline_kernel
def reads_patterns(growth: Growth, n_rows: int) -> bool:
    """Whether the scan looks up a byte for each row, and not its values, to stay within the cache."""
    return (
        n_rows > CACHED_ROWS
        and growth.is_exact != 0
        and len(growth.metric.patterns) > 0
        and len(growth.weights) == 0
    )


@inline_kernel
def first_sum(metric: Metric, pair: complex) -> float:
    """The first column in a pair, with its low part if it has one. In the first pair that is the weight."""
    return pair.real + pair.imag if metric.is_wide else pair.real


@inline_kernel
def _gather(
    values: np.ndarray, weights: np.ndarray, rows: np.ndarray, table: np.ndarray
) -> tuple[bool, complex, complex]:
    """Returns whether the values differ, their weighted sums, and the sums of their magnitudes."""
    first, differ, total, size = values[rows[0]], False, 0j, 0j
    for i in range(uint64(len(rows))):
        value = values[uint32(rows[i])]
        weight = weights[uint32(rows[i])] if len(weights) else 1.0
        differ |= (value.real != first.real) | (value.imag != first.imag)
        table[i] = value = complex(value.real * weight, value.imag * weight)
        total += value
        size += complex(abs(value.real), abs(value.imag))
    return differ, total, size


@merged_kernel
def _apply_factor(
    variable: np.ndarray, centre: float, rows: np.ndarray, values: np.ndarray
) -> tuple[bool, float]:
    differ, size = False, 0.0
    for i in range(uint64(len(rows))):
        offset = variable[uint32(rows[i])] - centre
        values[uint64(2) * i] *= offset
        size += abs(values[uint64(2) * i])
        differ |= offset != 0
    return differ, size


@inline_kernel
def _round_to_grid(table: np.ndarray, size: complex) -> tuple[complex, complex]:
    """Round both columns so that every sum of their values is exact, in any order.

    Then a side that holds nothing sums to 0, equal partitions tie exactly, and neither the feed nor the
    number of threads changes a bit. Returns the sums, and the grid (0 if nothing had to be rounded).
    """
    # Adding and then subtracting a number this large rounds to a multiple of its last bit.
    shift = complex(6 * _power_of_two_below(size.real), 6 * _power_of_two_below(size.imag))
    total, first_changed, second_changed = 0j, False, False
    for i in range(uint64(len(table))):
        rounded = (table[i] + shift) - shift
        first_changed |= rounded.real != table[i].real
        second_changed |= rounded.imag != table[i].imag
        table[i] = rounded
        total += rounded
    return total, complex(shift.real * EPSILON * first_changed, shift.imag * EPSILON * second_changed)


@inline_kernel
def _split_in_parts(table: np.ndarray, size: float) -> tuple[complex, complex]:
    """Round the pair's first column to its grid, and keep the remainders in the second, on a finer grid.

    Returns the two sums, and the finer grid (0 if there are no remainders) in the first column's place.
    """
    shift, low_size = 6 * _power_of_two_below(size), 0.0
    for i in range(uint64(len(table))):
        value = table[i].real
        high = (value + shift) - shift
        table[i] = complex(high, value - high)
        low_size += abs(value - high)
    return _round_to_grid(table, complex(size, low_size))[0], complex(6 * EPSILON * low_size, 0.0)


@inline_kernel
def _typical_value(table: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> float:
    """Roughly the geometric mean of a wide column's magnitudes other than 0, per unit of weight.

    A float's bits, read as a whole number, rise as its logarithm does.
    """
    bits, count = 0.0, 0
    for i in range(uint64(len(rows))):
        value = abs(table[i].real + table[i].imag) / (weights[uint32(rows[i])] if len(weights) else 1.0)
        bits += np.float64(value).view(np.int64)
        count += value != 0
    return np.int64(bits / max(count, 1)).view(np.float64)


@inline_kernel
def _power_of_two_below(value: float) -> float:
    return np.uint64(np.float64(value).view(np.uint64) & EXPONENT_BITS).view(np.float64)
