"""Sums by label, for metrics that count many classes. These kernels are compiled only if one does."""

import numpy as np

from treesmith.compiler.program import BLOCK, COUNTS, ENTROPY, N_SUMMARIES
from treesmith.runtime.jit import inline_kernel, int64, kernel, merged_kernel, uint32, uint64
from treesmith.splitting.state import (
    CUT_BEFORE,
    EPSILON,
    FLAG_BITS,
    FROM_PATTERNS,
    FROM_TALLY,
    Growth,
    Metric,
    Scratch,
    Search,
)


def load_labels(growth: Growth, search: Search, scratch: Scratch, start: int, stop: int) -> None:
    """Fill the labels at these positions, and their part of the search's sums."""
    metric = growth.metric
    rows, labels = growth.rows[start:stop], growth.labels[start:stop]
    values = label_values(metric, growth.table)[2 * start :]
    summaries, counts = search.sums[metric.n_columns :], label_counts(metric, search.sums)
    counts[:] = 0.0
    differ = False
    for i in range(uint64(len(rows))):
        labels[i] = metric.labels[uint32(rows[i])]
        counts[uint32(labels[i])] += values[uint64(2) * i]
        differ |= labels[i] != labels[0]
    if metric.is_wide:
        for i in range(len(rows)):
            counts[metric.n_labels + labels[i]] += values[2 * i + 1]
    summarise(metric, counts, counts, metric.delta_labels | metric.guide_labels, summaries)
    noise = search.sums[metric.n_slots :]
    label_noise, size = noise[metric.label_column], search.sizes[metric.label_column]
    per_weight = size / search.sums[0]
    log_noise = (label_noise + 16 * EPSILON * per_weight) * (1 + abs(np.log(size)) if size else 0.0)
    squares_noise = (
        0.0 if metric.is_wide else 2 * size * label_noise
    )  # a wide formula goes by the side's size
    for side in range(metric.n_columns, metric.n_columns + 2):
        noise[side], noise[side + 2] = squares_noise, log_noise
    search.goal[0].labels_differ = differ


def add_up_labels(growth: Growth, search: Search, scratch: Scratch, source: int, length: int) -> None:
    """Write the labels' slots before each cut of the scratch's block of entries.

    An entry changes one label's sum, so the summaries follow in one step.
    """
    block = scratch.block[:length]
    if source == FROM_TALLY:
        table, labels = scratch.tally, scratch.tally_labels
    elif source == FROM_PATTERNS:
        table, labels = growth.metric.pattern_values, growth.metric.pattern_labels
    else:
        table, labels = growth.table, growth.labels
    values = label_values(growth.metric, table)
    metric, use = growth.metric, search.goal[0].label_use
    totals, counts = label_counts(metric, search.sums), label_counts(metric, scratch.running)
    out, summaries = scratch.left[metric.n_columns :], scratch.running[metric.n_columns :]
    squares_left, squares_right, logs_left, logs_right = (
        summaries[0],
        summaries[1],
        summaries[2],
        summaries[3],
    )
    n_cuts = uint64(0)
    for i in range(uint64(len(block))):
        index, is_cut = uint64(block[i] >> FLAG_BITS), uint64(block[i] & CUT_BEFORE)
        label, value = uint32(labels[index]), values[uint64(2) * index]
        left = counts[label]
        right = totals[label] - left
        out[0, n_cuts], out[1, n_cuts] = squares_left, squares_right
        squares_left += value * (value + 2 * left)
        squares_right += value * (value - 2 * right)
        if use & ENTROPY:
            out[2, n_cuts], out[3, n_cuts] = logs_left, logs_right
            logs_left += x_log_x(metric, left + value) - x_log_x(metric, left)
            logs_right += x_log_x(metric, right - value) - x_log_x(metric, right)
        if use & COUNTS and is_cut:
            for other in range(uint64(len(counts))):
                out[uint64(N_SUMMARIES) + other, n_cuts] = counts[other]
        counts[label] = left + value
        n_cuts += is_cut
    summaries[0], summaries[1], summaries[2], summaries[3] = (
        squares_left,
        squares_right,
        logs_left,
        logs_right,
    )
    if length == BLOCK:  # so that rounding does not build up from block to block
        summarise(metric, counts, totals, use, summaries)


def add_up_wide_labels(growth: Growth, search: Search, scratch: Scratch, source: int, length: int) -> None:
    """Like `add_up_labels`, for sums in two parts.

    When a huge row leaves a side, its summaries are little but rounding, so they are worked out afresh.
    """
    metric, use = growth.metric, search.goal[0].label_use
    values = label_values(metric, scratch.tally if source == FROM_TALLY else growth.table)
    labels = scratch.tally_labels if source == FROM_TALLY else growth.labels
    totals, counts = label_counts(metric, search.sums), label_counts(metric, scratch.running)
    slots = scratch.running[metric.n_columns :]
    summarise(metric, counts, totals, use, slots)
    n_cuts, peak_left, peak_right = 0, slots[0], slots[1]
    for entry in scratch.block[:length]:
        if entry & CUT_BEFORE:
            for slot in range(len(slots) if use & COUNTS else N_SUMMARIES):
                scratch.left[metric.n_columns + slot, n_cuts] = slots[slot]
            n_cuts += 1
        index = int64(entry >> FLAG_BITS)
        label, high, low = labels[index], values[2 * index], values[2 * index + 1]
        old_left, old_right = _sides(metric, counts, totals, label)
        counts[label] += high
        counts[metric.n_labels + label] += low
        left, right = _sides(metric, counts, totals, label)
        slots[0] += (high + low) * (left + old_left)
        slots[1] -= (high + low) * (right + old_right)
        if use & ENTROPY:
            slots[2] += x_log_x(metric, left) - x_log_x(metric, old_left)
            slots[3] += x_log_x(metric, right) - x_log_x(metric, old_right)
        peak_left, peak_right = max(peak_left, slots[0]), max(peak_right, slots[1])
        if 2 * slots[0] < peak_left or 2 * slots[1] < peak_right:
            summarise(metric, counts, totals, use, slots)
            peak_left, peak_right = slots[0], slots[1]


@inline_kernel
def _sides(metric: Metric, counts: np.ndarray, totals: np.ndarray, label: int) -> tuple[float, float]:
    """A label's sum on the left and on the right."""
    left, right = counts[label], totals[label] - counts[label]
    if metric.is_wide:
        low = metric.n_labels + int64(label)
        return left + counts[low], right + (totals[low] - counts[low])
    return left, right


@kernel
def summarise(metric: Metric, counts: np.ndarray, totals: np.ndarray, use: int, out: np.ndarray) -> None:
    """Write the four summaries of the labels' sums."""
    out[:N_SUMMARIES] = 0.0
    squares_left = squares_right = 0.0
    for label in range(uint64(metric.n_labels)):
        left, right = _sides(metric, counts, totals, label)
        squares_left += left * left
        squares_right += right * right
        if use & ENTROPY and (left or right):
            out[2] += x_log_x(metric, left)
            out[3] += x_log_x(metric, right)
    out[0], out[1] = squares_left, squares_right


@inline_kernel
def x_log_x(metric: Metric, x: float) -> float:
    if 0 <= x < len(metric.x_log_x) and int(x) == x:
        return metric.x_log_x[uint64(int(x))]
    return x * np.log(x)


@merged_kernel
def label_values(metric: Metric, table: np.ndarray) -> np.ndarray:
    """The column that is summed by label: item i of the table is at 2 * i."""
    return table[metric.label_column >> 1].view(np.float64)[metric.label_column & 1 :]


@merged_kernel
def label_counts(metric: Metric, slots: np.ndarray) -> np.ndarray:
    """Each label's sum; in a wide table, all the high parts and then all the low parts."""
    return slots[metric.n_columns + N_SUMMARIES : metric.n_slots]
