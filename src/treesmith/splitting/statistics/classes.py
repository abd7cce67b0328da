"""Sums by class, and their *summaries*: the sums of c * c and of c * ln(c) over the class counts c.

These kernels fill their own slots of the `Layout`. They are called by address, from `load_node` and `scan`,
and are compiled only for a metric that counts classes. Another kind of statistic can be added in that way.
"""

import numpy as np

from treesmith.compiler.program import BLOCK, COUNTS, ENTROPY
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, EPSILON, FROM_HISTOGRAM, FROM_PATTERNS
from treesmith.splitting.state import NodeSearch, PackedProgram, Scratch, TreeState
from treesmith.splitting.statistics.pair_vectors import slot_floats

MAX_EXACT_ROOT = 2.0**26  # a whole number up to here has an exact square


@entry_point
def load_classes(state: TreeState, search: NodeSearch, scratch: Scratch, start: int, stop: int) -> None:
    """Fill the classes at these positions, and their part of the search's sums."""
    program, layout = state.program, state.program.layout
    rows, classes = state.rows[start:stop], state.classes[start:stop]
    values, counts = class_values(program, state.values)[2 * start :], class_counts(program, search.sums)
    counts[:] = 0.0
    differ = False
    for i in range(uint64(len(rows))):
        classes[i] = program.classes[uint32(rows[i])]
        counts[uint32(classes[i])] += values[uint64(2) * i]
        differ |= classes[i] != classes[0]
    if program.is_wide:
        for i in range(len(rows)):
            search.sums[layout.first_low_count + classes[i]] += values[2 * i + 1]
    summarise(program, search.sums, search.sums, program.delta_class_use | program.tie_break_class_use)
    noise = search.sums[layout.first_noise :]
    class_noise, size = noise[layout.class_column], search.sizes[layout.class_column]
    per_weight = size / search.sums[0]
    entropy_noise = (class_noise + 16 * EPSILON * per_weight) * (1 + abs(np.log(size)) if size else 0.0)
    if size > MAX_EXACT_ROOT:  # the squares are rounded too, in a way that depends on the entries' order
        class_noise += 16 * EPSILON * per_weight
    for side in range(2):
        # A wide formula bounds the error of the squares from the size of each side, and needs no noise.
        noise[layout.squares + side] = 0.0 if program.is_wide else 2 * size * class_noise
        noise[layout.entropy + side] = entropy_noise
    search.context[0].classes_differ = differ


@entry_point
def add_up_classes(state: TreeState, search: NodeSearch, scratch: Scratch, source: int, length: int) -> None:
    """Write the classes' slots before each cut of the scratch's block of entries.

    An entry changes one class's count, so the summaries follow in one step.
    """
    program, layout, use = state.program, state.program.layout, search.context[0].class_use
    if source == FROM_HISTOGRAM:
        pairs, classes = scratch.histogram, scratch.cell_classes
    elif source == FROM_PATTERNS:
        pairs, classes = program.pattern_values, program.pattern_classes
    else:
        pairs, classes = state.values, state.classes
    block, values, running = scratch.block[:length], class_values(program, pairs), scratch.running
    totals, counts = class_counts(program, search.sums), class_counts(program, running)
    squares, entropy = scratch.left[layout.squares :], scratch.left[layout.entropy :]
    squares_left, squares_right = running[layout.squares], running[layout.squares + 1]
    entropy_left, entropy_right = running[layout.entropy], running[layout.entropy + 1]
    n_cuts = uint64(0)
    for i in range(uint64(len(block))):
        index, is_cut = uint64(block[i] >> ENTRY_SHIFT), uint64(block[i] & CUT_BEFORE)
        code, value = uint32(classes[index]), values[uint64(2) * index]
        left = counts[code]
        right = totals[code] - left
        squares[0, n_cuts], squares[1, n_cuts] = squares_left, squares_right
        squares_left += value * (value + 2 * left)
        squares_right += value * (value - 2 * right)
        if use & ENTROPY:
            entropy[0, n_cuts], entropy[1, n_cuts] = entropy_left, entropy_right
            entropy_left += x_log_x(program, left + value) - x_log_x(program, left)
            entropy_right += x_log_x(program, right - value) - x_log_x(program, right)
        if use & COUNTS and is_cut:
            for other in range(uint64(len(counts))):
                scratch.left[uint64(layout.first_count) + other, n_cuts] = counts[other]
        counts[code] = left + value
        n_cuts += is_cut
    running[layout.squares], running[layout.squares + 1] = squares_left, squares_right
    running[layout.entropy], running[layout.entropy + 1] = entropy_left, entropy_right
    if length == BLOCK:  # so that rounding does not build up from block to block
        summarise(program, running, search.sums, use)


@entry_point
def add_up_wide_classes(
    state: TreeState, search: NodeSearch, scratch: Scratch, source: int, length: int
) -> None:
    """Like `add_up_classes`, for sums in two parts.

    When a huge row leaves a side, its summaries are little but rounding, so they are worked out afresh.
    """
    program, layout, use = state.program, state.program.layout, search.context[0].class_use
    values = class_values(program, scratch.histogram if source == FROM_HISTOGRAM else state.values)
    classes = scratch.cell_classes if source == FROM_HISTOGRAM else state.classes
    running, squares = scratch.running, scratch.running[layout.squares :]
    summarise(program, running, search.sums, use)
    peak_left, peak_right = squares[0], squares[1]
    stop_slot = layout.n_slots if use & COUNTS else layout.first_count
    n_cuts = 0
    for entry in scratch.block[:length]:
        if entry & CUT_BEFORE:
            for slot in range(uint64(layout.squares), uint64(stop_slot)):
                scratch.left[slot, n_cuts] = running[slot]
            n_cuts += 1
        index = int64(entry >> ENTRY_SHIFT)
        code, high, low = classes[index], values[2 * index], values[2 * index + 1]
        old_left, old_right = _sides(program, running, search.sums, code)
        running[layout.first_count + code] += high
        running[layout.first_low_count + code] += low
        left, right = _sides(program, running, search.sums, code)
        squares[0] += (high + low) * (left + old_left)
        squares[1] -= (high + low) * (right + old_right)
        if use & ENTROPY:
            running[layout.entropy] += x_log_x(program, left) - x_log_x(program, old_left)
            running[layout.entropy + 1] += x_log_x(program, right) - x_log_x(program, old_right)
        peak_left, peak_right = max(peak_left, squares[0]), max(peak_right, squares[1])
        if 2 * squares[0] < peak_left or 2 * squares[1] < peak_right:
            summarise(program, running, search.sums, use)
            peak_left, peak_right = squares[0], squares[1]


@inline_kernel
def _sides(program: PackedProgram, slots: np.ndarray, node: np.ndarray, code: int) -> tuple[float, float]:
    """A class's count on the left and on the right, from the left side's slots and the node's."""
    high = uint64(program.layout.first_count) + uint64(code)
    left, right = slots[high], node[high] - slots[high]
    if program.is_wide:
        low = uint64(program.layout.first_low_count) + uint64(code)
        return left + slots[low], right + (node[low] - slots[low])
    return left, right


@kernel
def summarise(program: PackedProgram, slots: np.ndarray, node: np.ndarray, use: int) -> None:
    """Work out the summaries in the left side's slots from its class counts and the node's."""
    layout = program.layout
    squares_left = squares_right = entropy_left = entropy_right = 0.0
    for code in range(layout.n_classes):
        left, right = _sides(program, slots, node, code)
        squares_left += left * left
        squares_right += right * right
        if use & ENTROPY and (left or right):
            entropy_left += x_log_x(program, left)
            entropy_right += x_log_x(program, right)
    slots[layout.squares], slots[layout.squares + 1] = squares_left, squares_right
    slots[layout.entropy], slots[layout.entropy + 1] = entropy_left, entropy_right


@inline_kernel
def x_log_x(program: PackedProgram, x: float) -> float:
    if 0 <= x < len(program.x_log_x) and int(x) == x:
        return program.x_log_x[uint64(int(x))]
    return x * np.log(x)


@inline_kernel
def class_values(program: PackedProgram, pairs: np.ndarray) -> np.ndarray:
    """The column that is summed by class: item i of the pairs is at 2 * i."""
    return slot_floats(pairs, program.layout.class_column)


@inline_kernel
def class_counts(program: PackedProgram, slots: np.ndarray) -> np.ndarray:
    """Each class's count; in a wide layout, all the high parts and then all the low parts."""
    return slots[program.layout.first_count : program.layout.n_slots]
