"""Gather what a node's rows add to each sum, and round it so that all sums are exact."""

import numpy as np

from treesmith.runtime.intrinsics import enter
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.records import CACHED_ROWS, EPSILON
from treesmith.splitting.state import NodeSearch, PackedProgram, Scratch, TreeState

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
        pair_differs, total, size = _gather(program.values[pair], state.weights, rows, pairs)
        differ |= pair_differs
        error = 0j
        for column in range(2 * pair, min(2 * pair + 2, program.layout.n_columns)):
            values = pairs.view(np.float64)[column % 2 :]
            for v in program.factors[column]:
                if v >= 0:
                    varies, magnitude = _apply_factor(program.variables[v], centres[v], rows, values)
                    size = complex(size.real, magnitude) if column % 2 else complex(magnitude, size.imag)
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
def first_sum(program: PackedProgram, pair: complex) -> float:
    """The first column in a pair, with its low part if it has one. In the first pair that is the weight."""
    return pair.real + pair.imag if program.is_wide else pair.real


@inline_kernel
def _gather(
    values: np.ndarray, weights: np.ndarray, rows: np.ndarray, pairs: np.ndarray
) -> tuple[bool, complex, complex]:
    """Returns whether the values differ, their weighted sums, and the sums of their magnitudes."""
    first, differ = values[rows[0]], False
    total = size = 0j
    for i in range(uint64(len(rows))):
        value = values[uint32(rows[i])]
        weight = weights[uint32(rows[i])] if len(weights) else 1.0
        differ |= (value.real != first.real) | (value.imag != first.imag)
        pairs[i] = value = complex(value.real * weight, value.imag * weight)
        total += value
        size += complex(abs(value.real), abs(value.imag))
    return differ, total, size


@inline_kernel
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
def _round_to_grid(pairs: np.ndarray, size: complex) -> tuple[complex, complex]:
    """Round both columns so that every sum of their values is exact, in any order.

    Then a side that holds nothing sums to 0, equal partitions tie exactly, and neither the column's layout
    nor the number of threads changes a bit. Returns the sums, and the grid (0 if nothing was rounded).
    """
    # Adding and then subtracting a number this large rounds to a multiple of its last bit.
    shift = complex(6 * _power_of_two_below(size.real), 6 * _power_of_two_below(size.imag))
    total = 0j
    first_changed = second_changed = False
    for i in range(uint64(len(pairs))):
        rounded = (pairs[i] + shift) - shift
        first_changed |= rounded.real != pairs[i].real
        second_changed |= rounded.imag != pairs[i].imag
        pairs[i] = rounded
        total += rounded
    return total, complex(shift.real * EPSILON * first_changed, shift.imag * EPSILON * second_changed)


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
