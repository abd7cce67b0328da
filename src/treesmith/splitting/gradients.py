"""How the delta changes as each sum moves to the left, and so which side each row would rather be on."""

import numpy as np

from treesmith.compiler.program import ALARM, BLOCK, COUNTS, ENTROPY, SQUARES
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.runtime.structs import Floats, FloatTable
from treesmith.splitting.scan import aim_at_delta
from treesmith.splitting.state import NodeSearch, PackedProgram, Scratch, TreeState
from treesmith.splitting.statistics.classes import class_counts, class_values, summarise

FINITE_STEP = 0.01  # of an average row


@kernel
def measure_gradient(program: PackedProgram, search: NodeSearch, scratch: Scratch, n_rows: int) -> None:
    """Fill `scratch.gradient` for each column and class, at the cut whose sums are in `scratch.running`."""
    context, gradient = search.context[0], scratch.gradient
    n_slots = program.layout.n_slots if context.class_use & COUNTS else program.layout.first_count
    gradient[:] = 0.0
    for first in range(0, n_slots, BLOCK // 2 - 1):
        count = min(BLOCK // 2 - 1, n_slots - first)
        for slot in range(n_slots):
            scratch.left[slot, : 2 * count + 1] = scratch.running[slot]
        for k in range(count):
            step = gradient[first + k] = FINITE_STEP * _size(program, search, scratch, first + k) / n_rows
            scratch.left[first + k, 2 * k + 1] -= step
            scratch.left[first + k, 2 * k + 2] += step
        formula = program.tie_break if context.breaks_tie or program.passes.of_cuts else program.delta
        call(formula, (scratch.left, search.sums, scratch.scores, 2 * count + 1))
        for k in range(count):
            below, above = scratch.scores[2 * k + 1], scratch.scores[2 * k + 2]
            gradient[first + k] = _slope(below, scratch.scores[0], above, gradient[first + k])
    if context.class_use & (SQUARES | ENTROPY):
        _spread_summaries(program, search, scratch, n_rows)


@entry_point
def gradients_of_groups(
    program: PackedProgram,
    search: NodeSearch,
    scratch: Scratch,
    sums: FloatTable,
    row_sizes: Floats,
    out: FloatTable,
) -> None:
    """The gradient of the metric's total at each group's sums (columns, then classes), less the first's.

    The two groups are joined into a node, and a little of each sum is moved across the cut between them.
    """
    layout = program.layout
    aim_at_delta(program, search.context[0])
    for group in range(len(sums)):
        if not sums[group, 0] > 0:
            continue
        for k in range(sums.shape[1]):
            slot = k if k < layout.n_columns else layout.first_count + k - layout.n_columns
            scratch.running[slot], search.sums[slot] = sums[group, k], sums[group, k] + sums[0, k]
        for k in range(layout.n_columns):
            search.sizes[k] = row_sizes[k] * min(sums[group, 0] / row_sizes[0], 1.0)
        summarise(program, search.sums, search.sums, program.delta_class_use)
        summarise(program, scratch.running, search.sums, program.delta_class_use)
        measure_gradient(program, search, scratch, 1)
        call(program.error_bound, (scratch.left, search.sums, scratch.extra, 1))
        for k in range(sums.shape[1]):
            slot = k if k < layout.n_columns else layout.first_count + k - layout.n_columns
            out[group, k] = scratch.gradient[slot] * scratch.extra[1]


@inline_kernel
def _size(program: PackedProgram, search: NodeSearch, scratch: Scratch, slot: int) -> float:
    """The magnitude of a slot over the whole node; 0 if the formula does not read it."""
    context, layout = search.context[0], program.layout
    if slot < layout.n_columns:
        return search.sizes[slot] if slot < 2 * context.n_pairs else 0.0
    if slot >= layout.first_count:
        return search.sizes[layout.class_column]
    is_read = context.class_use & (SQUARES if slot < layout.entropy else ENTROPY)
    return max(abs(scratch.running[slot]), search.sizes[layout.class_column]) if is_read else 0.0


@inline_kernel
def _slope(below: float, at: float, above: float, step: float) -> float:
    """A step may leave the formula's domain, as to a count below 0; then the other side serves alone."""
    below, at, above = _unless_alarm(below), _unless_alarm(at), _unless_alarm(above)
    rise = (above - below) / 2
    if not np.isfinite(rise):
        rise = above - at if np.isfinite(above) else at - below
    return rise / step if step and np.isfinite(rise) else 0.0


@inline_kernel
def _unless_alarm(score: float) -> float:
    return score if score < ALARM else np.nan


@inline_kernel
def _spread_summaries(program: PackedProgram, search: NodeSearch, scratch: Scratch, n_rows: int) -> None:
    """The chain rule, from the summaries to each class."""
    layout = program.layout
    by_squares, by_entropy = scratch.gradient[layout.squares :], scratch.gradient[layout.entropy :]
    gradient = class_counts(program, scratch.gradient)
    totals, counts = class_counts(program, search.sums), class_counts(program, scratch.running)
    half_row = search.sizes[layout.class_column] / n_rows / 2  # keeps ln(0) finite
    for code in range(layout.n_classes):
        left, right = counts[code], totals[code] - counts[code]
        gradient[code] += 2 * (by_squares[0] * left - by_squares[1] * right)
        if search.context[0].class_use & ENTROPY:
            gradient[code] += by_entropy[0] * (np.log(left + half_row) + 1)
            gradient[code] -= by_entropy[1] * (np.log(right + half_row) + 1)


@inline_kernel
def preference(
    state: TreeState, search: NodeSearch, scratch: Scratch, is_histogram: bool, index: int
) -> float:
    """How much the delta would rise, to first order, if this row or cell moved from right to left."""
    program, gradient = state.program, scratch.gradient
    pairs = scratch.histogram if is_histogram else state.values
    total = 0.0
    for pair in range(uint64(search.context[0].n_pairs)):
        value = pairs[pair, uint64(index)]
        total += gradient[uint64(2) * pair] * value.real + gradient[uint64(2) * pair + uint64(1)] * value.imag
    if search.context[0].class_use:
        code = uint32((scratch.cell_classes if is_histogram else state.classes)[uint64(index)])
        slope, values = class_counts(program, gradient)[code], class_values(program, pairs)
        total += slope * values[uint64(2 * index)]
        if program.is_wide:
            total += slope * values[uint64(2 * index + 1)]
    return total


@inline_kernel
def fill_preferences(
    state: TreeState, search: NodeSearch, scratch: Scratch, start: int, out: np.ndarray
) -> None:
    """The `preference` of the rows from a position on, a column at a time so that it vectorises."""
    program, gradient = state.program, scratch.gradient
    for pair in range(search.context[0].n_pairs):
        pairs, first, second = state.values[pair, start:], gradient[2 * pair], gradient[2 * pair + 1]
        for i in range(uint64(len(out))):
            out[i] = (out[i] if pair else 0.0) + (first * pairs[i].real + second * pairs[i].imag)
    if search.context[0].class_use:
        slopes, classes = class_counts(program, gradient), state.classes[start:]
        for part in range(program.layout.n_parts):
            values = class_values(program, state.values)[2 * start + part :]
            for i in range(uint64(len(out))):
                out[i] += slopes[uint32(classes[i])] * values[uint64(2) * i]
