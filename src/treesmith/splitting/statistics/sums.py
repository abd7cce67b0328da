"""Gather what a node's rows add to each sum, and round it so that all sums are exact."""

import numpy as np

from treesmith.runtime.intrinsics import enter
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.records import CACHED_ROWS, EPSILON
from treesmith.splitting.state import NodeSearch, PackedProgram, Scratch, TreeState
from treesmith.splitting.statistics.pair_vectors import (
    as_complex,
    load_pair,
    magnitudes,
    minus,
    pair_of,
    plus,
    store_pair,
    times,
)

EXPONENT_BITS = np.uint64(0x7FF << 52)
INPUT_ROUNDING = 16 * EPSILON  # in floats 0.1 + 0.2 - 0.3 is not 0, though it was meant to be


@kernel
def load_node(state: TreeState, search: NodeSearch, scratch: Scratch, start: int, stop: int) -> bool:
    """Fill `state.values` at these positions, and the search's sums. Returns whether any two rows differ."""
    program, rows = state.program, state.rows[start:stop]
    noise, centres = search.sums[program.layout.first_noise :], search.sums[program.layout.first_centre :]
    differ = False
    for v in range(len(program.variables)):
        variable = program.variables[v]
        a, b, c = variable[rows[0]], variable[rows[len(rows) // 2]], variable[rows[len(rows) - 1]]
        centres[v] = max(min(a, b), min(max(a, b), c))  # the median of the three
    for pair in range(len(program.values)):
        pairs = state.values[pair, start:stop]
        pair_differs, total, size = _gather(program, pair, state.weights, rows, pairs)
        differ |= pair_differs
        error = 0j
        for k in range(program.factors.shape[1]):
            first = program.factors[2 * pair, k]
            second = program.factors[2 * pair + 1, k] if 2 * pair + 1 < program.layout.n_columns else -1
            if first >= 0 or second >= 0:
                varies, size = _apply_factors(program.variables, centres, first, second, rows, pairs)
                differ |= varies
        if program.is_wide:
            total, error = _split_in_parts(pairs, size.real)
            size = complex(size.real, size.real)
        elif not state.is_exact:
            total, error = _round_to_grid(pairs, size)
        for column in range(2 * pair, min(2 * pair + 2, program.layout.n_columns)):
            search.sums[column] = total.imag if column % 2 else total.real
            search.sizes[column] = size.imag if column % 2 else size.real
            noise[column] = (error.imag if column % 2 else error.real) * len(rows) / search.sums[0]
        if program.is_wide and error.real:
            noise[2 * pair] += INPUT_ROUNDING * _typical_value(pairs, state.weights, rows)
    if reads_patterns(state, len(rows)):
        for i in range(uint64(len(rows))):
            state.patterns[uint64(start) + i] = program.patterns[uint32(rows[i])]
    if program.layout.n_classes:
        enter(state.kernels.load_classes, (state, search, scratch, start, stop))
        differ |= search.context[0].classes_differ
    if program.passes.of_node:
        enter(state.kernels.load_passes, (state, search, scratch, start, stop))
        differ |= search.context[0].inputs_differ
    return differ


@inline_kernel
def reads_patterns(state: TreeState, n_rows: int) -> bool:
    """Whether the scan looks up a byte for each row, and not its values, to stay within the cache."""
    has_patterns = len(state.program.patterns) > 0 and len(state.weights) == 0
    return n_rows > CACHED_ROWS and state.is_exact != 0 and has_patterns


@inline_kernel
def _gather(
    program: PackedProgram, pair: int, weights: np.ndarray, rows: np.ndarray, pairs: np.ndarray
) -> tuple[bool, complex, complex]:
    """Returns whether the values differ, their weighted sums, and the sums of their magnitudes."""
    patterns = program.patterns  # far smaller than the values, so more of them are in the cache
    values = program.pattern_values[pair] if len(patterns) else program.values[pair]
    first = load_pair(values, uint32(patterns[rows[0]] if len(patterns) else rows[0]))
    total = size = spread = pair_of(0.0, 0.0)
    for i in range(uint64(len(rows))):
        row = uint32(rows[i])
        value = load_pair(values, uint32(patterns[row]) if len(patterns) else row)
        spread = plus(spread, magnitudes(minus(value, first)))
        if len(weights):
            weight = weights[row]
            value = times(value, pair_of(weight, weight))
        store_pair(pairs, i, value)
        total, size = plus(total, value), plus(size, magnitudes(value))
    return as_complex(spread) != 0, as_complex(total), as_complex(size)


@inline_kernel
def _apply_factors(
    variables: np.ndarray, centres: np.ndarray, first: int, second: int, rows: np.ndarray, pairs: np.ndarray
) -> tuple[bool, complex]:
    """Multiply each column by its variable's distance from the centre, unless that variable is -1.

    Returns whether any distance is not 0, and the sums of the columns' magnitudes.
    """
    # A column without a variable reads the other's, times 0 and plus 1.
    a, b = first if first >= 0 else second, second if second >= 0 else first
    is_used = pair_of(first >= 0, second >= 0)
    centre, unused = pair_of(centres[a], centres[b]), minus(pair_of(1.0, 1.0), is_used)
    size = spread = pair_of(0.0, 0.0)
    of_first, of_second = variables[a], variables[b]
    for i in range(uint64(len(rows))):
        offset = minus(pair_of(of_first[uint32(rows[i])], of_second[uint32(rows[i])]), centre)
        value = times(load_pair(pairs, i), plus(times(offset, is_used), unused))
        store_pair(pairs, i, value)
        size, spread = plus(size, magnitudes(value)), plus(spread, magnitudes(offset))
    return as_complex(spread) != 0, as_complex(size)


@inline_kernel
def _round_to_grid(pairs: np.ndarray, size: complex) -> tuple[complex, complex]:
    """Round both columns so that every sum of their values is exact, in any order.

    Then a side that holds nothing sums to 0, equal partitions tie exactly, and neither the column's layout
    nor the number of threads changes a bit. Returns the sums, and the grid (0 if nothing was rounded).
    """
    # Adding and then subtracting a number this large rounds to a multiple of its last bit.
    shift = pair_of(6 * _power_of_two_below(size.real), 6 * _power_of_two_below(size.imag))
    total = moves = pair_of(0.0, 0.0)
    for i in range(uint64(len(pairs))):
        value = load_pair(pairs, i)
        rounded = minus(plus(value, shift), shift)
        store_pair(pairs, i, rounded)
        total, moves = plus(total, rounded), plus(moves, magnitudes(minus(rounded, value)))
    moved = as_complex(moves)
    grid = times(shift, pair_of(EPSILON * (moved.real != 0), EPSILON * (moved.imag != 0)))
    return as_complex(total), as_complex(grid)


@inline_kernel
def _split_in_parts(pairs: np.ndarray, size: float) -> tuple[complex, complex]:
    """Round the pair's first column to its grid, and keep the remainders in the second, on a finer grid.

    Returns the two sums, and the finer grid (0 if there are no remainders) in the first column's place.
    """
    shift, low_size = 6 * _power_of_two_below(size), 0.0
    for i in range(uint64(len(pairs))):
        value = pairs[i].real
        high = (value + shift) - shift
        pairs[i] = complex(high, value - high)
        low_size += abs(value - high)
    return _round_to_grid(pairs, complex(size, low_size))[0], complex(6 * EPSILON * low_size, 0.0)


@inline_kernel
def _typical_value(pairs: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> float:
    """Roughly the geometric mean of a wide column's magnitudes other than 0, per unit of weight.

    A float's bits, read as a whole number, rise as its logarithm does.
    """
    bits, count = 0.0, 0
    for i in range(uint64(len(rows))):
        value = abs(pairs[i].real + pairs[i].imag) / (weights[uint32(rows[i])] if len(weights) else 1.0)
        bits += np.float64(value).view(np.int64)
        count += value != 0
    return np.int64(bits / max(count, 1)).view(np.float64)


@inline_kernel
def _power_of_two_below(value: float) -> float:
    return np.uint64(np.float64(value).view(np.uint64) & EXPONENT_BITS).view(np.float64)
