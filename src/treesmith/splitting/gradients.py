"""How the delta changes as each sum moves to the left, and so which side each row would rather be on."""

import numpy as np

from treesmith.compiler.alarm import ALARM
from treesmith.compiler.program import BLOCK, COUNTS, ENTROPY, N_SUMMARIES, SQUARES
from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.splitting.state import Growth, Metric, Scratch, Search
from treesmith.splitting.statistics.classes import label_counts, label_values, summarise

STEP = 0.01  # of an average row


@kernel
def measure_slopes(metric: Metric, search: Search, scratch: Scratch, n_rows: int) -> None:
    """Write into `scratch.direction` the slope for each column and label, at the cut in `scratch.running`."""
    goal, slopes = search.goal[0], scratch.direction
    n_slots = metric.n_slots if goal.label_use & COUNTS else metric.n_columns + N_SUMMARIES
    slopes[:] = 0.0
    for first in range(0, n_slots, BLOCK // 2 - 1):
        count = min(BLOCK // 2 - 1, n_slots - first)
        for slot in range(n_slots):
            scratch.left[slot, : 2 * count + 1] = scratch.running[slot]
        for k in range(count):
            step = slopes[first + k] = STEP * _size(metric, search, scratch, first + k) / n_rows
            scratch.left[first + k, 2 * k + 1] -= step
            scratch.left[first + k, 2 * k + 2] += step
        formula = metric.guide if goal.flat else metric.delta
        call(formula, (scratch.left, search.sums, scratch.scores, 2 * count + 1))
        for k in range(count):
            below, above = scratch.scores[2 * k + 1], scratch.scores[2 * k + 2]
            slopes[first + k] = _slope(below, scratch.scores[0], above, slopes[first + k])
    if goal.label_use & (SQUARES | ENTROPY):
        _spread_summaries(metric, search, scratch, n_rows)


@kernel
def slopes_of_groups(
    metric: Metric, search: Search, scratch: Scratch, sums: np.ndarray, row_sizes: np.ndarray, out: np.ndarray
) -> None:
    """For each group's sums (columns, then labels), the slope of the metric's total, less the first group's.

    The two groups are joined into a node, and a little of each sum is moved across the cut between them.
    """
    goal, n_columns = search.goal[0], metric.n_columns
    goal.flat, goal.n_pairs, goal.label_use = False, (metric.delta_columns + 1) // 2, metric.delta_labels
    totals, counts = label_counts(metric, search.sums), label_counts(metric, scratch.running)
    for group in range(len(sums)):
        own = sums[group]
        if not own[0] > 0:
            continue
        for k in range(len(own)):
            slot = k if k < n_columns else k + N_SUMMARIES
            scratch.running[slot], search.sums[slot] = own[k], own[k] + sums[0, k]
        for k in range(n_columns):
            search.sizes[k] = row_sizes[k] * min(own[0] / row_sizes[0], 1.0)
        summarise(metric, totals, totals, goal.label_use, search.sums[n_columns:])
        summarise(metric, counts, totals, goal.label_use, scratch.running[n_columns:])
        measure_slopes(metric, search, scratch, 1)
        call(metric.audit, (scratch.left, search.sums, scratch.extra, 1))
        for k in range(len(own)):
            out[group, k] = scratch.direction[k if k < n_columns else k + N_SUMMARIES] * scratch.extra[1]


@inline_kernel
def _size(metric: Metric, search: Search, scratch: Scratch, slot: int) -> float:
    goal, summary = search.goal[0], slot - metric.n_columns
    if summary < 0:
        size = search.sizes[slot] * (slot < 2 * goal.n_pairs)
    elif summary < N_SUMMARIES:
        is_read = goal.label_use & (SQUARES if summary < 2 else ENTROPY)
        size = max(abs(scratch.running[slot]), search.sizes[metric.label_column]) if is_read else 0.0
    else:
        size = search.sizes[metric.label_column]
    return size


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
def _spread_summaries(metric: Metric, search: Search, scratch: Scratch, n_rows: int) -> None:
    """The chain rule, from the summaries to each label."""
    by_summary, slopes = scratch.direction[metric.n_columns :], label_counts(metric, scratch.direction)
    totals, counts = label_counts(metric, search.sums), label_counts(metric, scratch.running)
    half_row = search.sizes[metric.label_column] / n_rows / 2  # keeps ln(0) finite
    for label in range(metric.n_labels):
        left, right = counts[label], totals[label] - counts[label]
        slopes[label] += 2 * (by_summary[0] * left - by_summary[1] * right)
        if search.goal[0].label_use & ENTROPY:
            slopes[label] += by_summary[2] * (np.log(left + half_row) + 1)
            slopes[label] -= by_summary[3] * (np.log(right + half_row) + 1)


@inline_kernel
def pull(growth: Growth, search: Search, scratch: Scratch, tallied: bool, index: int) -> float:
    """How much the delta would rise, to first order, if this row or cell moved from right to left."""
    metric, slopes = growth.metric, scratch.direction
    table = scratch.tally if tallied else growth.table
    total = 0.0
    for pair in range(uint64(search.goal[0].n_pairs)):
        value = table[pair, uint64(index)]
        total += slopes[uint64(2) * pair] * value.real + slopes[uint64(2) * pair + uint64(1)] * value.imag
    if search.goal[0].label_use:
        label = uint32((scratch.tally_labels if tallied else growth.labels)[uint64(index)])
        slope, values = label_counts(metric, slopes)[label], label_values(metric, table)
        total += slope * values[uint64(2 * index)]
        if metric.is_wide:
            total += slope * values[uint64(2 * index + 1)]
    return total
