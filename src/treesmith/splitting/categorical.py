"""The best division of a node's categories. Missing values count as one more category."""

from typing import Any

import numpy as np

from treesmith.runtime.intrinsics import lowest_bit
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.splitting.columns.histogram import cells_per_code, has_cell_per_row, tally_by_row
from treesmith.splitting.columns.node_sorting import MISSING_SHORT_KEY, short_key_of, sort_by_key
from treesmith.splitting.gradients import measure_slopes, pull
from treesmith.splitting.scan import restart, scan
from treesmith.splitting.state import (
    CUT_BEFORE,
    FLAG_BITS,
    FOUND,
    MISSING,
    MISSING_LEFT,
    MISSING_RIGHT,
    Growth,
    Scratch,
    Search,
)
from treesmith.splitting.statistics.classes import label_counts
from treesmith.splitting.statistics.sums import first_sum

TOUR_STAGE = 2**15  # a tour of all subsets is listed and scanned about so many entries at a time
MAX_STARTS = 8
SLOPE_ROUNDS = 3
LEAST_TRUST = 1e-3
OUTLYING = 16  # a row is an outlier if it outweighs so many nodes full of typical rows


def search_levels(growth: Growth, search: Search, scratch: Scratch, place: int, n_entries: int) -> None:
    """Leave the best division of a tally in `search.level_goes_right`. A *group* is a category's entries."""
    feature, cut, entries = search.features[place], search.cuts[place], scratch.listed[:n_entries]
    if has_cell_per_row(growth, search, feature):
        tally_by_row(growth, search, scratch, feature, entries)
    n_groups = 0
    for i in range(len(entries)):
        scratch.group_start[n_groups] = i
        n_groups += entries[i] & CUT_BEFORE
    scratch.group_start[n_groups] = len(entries)
    if n_groups < 2:
        return
    if growth.columns.pool[feature] < 0:
        _try_every_subset(growth, search, scratch, feature, n_groups, cut)
    else:
        _try_orderings(growth, search, scratch, feature, n_groups, cut)
    if cut.found == FOUND:
        _orient(growth, search, scratch, feature, n_groups, cut)


@inline_kernel
def _n_steps(growth: Growth, n_groups: int) -> int:
    """If the sides may be swapped freely, the last group can stay on the right."""
    return 1 << (n_groups - growth.metric.is_symmetric)


@kernel
def _try_every_subset(
    growth: Growth, search: Search, scratch: Scratch, feature: int, n_groups: int, cut: Any
) -> None:
    """Scan entries that pass through every subset, moving one group at each step (a Gray code).

    A group moves back to the right through negated copies of its cells, kept at the end of the tally.
    """
    starts, fewest = scratch.group_start, growth.limits.min_leaf_rows
    n_entries = starts[n_groups]
    negated = scratch.tally.shape[1] - n_entries
    for i in range(n_entries):
        cell = int64(scratch.listed[i] >> FLAG_BITS)
        scratch.tally_labels[negated + i] = scratch.tally_labels[cell]
        for pair in range(search.goal[0].n_pairs):
            scratch.tally[pair, negated + i] = -scratch.tally[pair, cell]
    restart(growth, search, scratch)
    length, n_left, n_steps = 0, 0, _n_steps(growth, n_groups)
    first, best = 1, 0
    for step in range(1, n_steps + 1):
        group = min(lowest_bit(step), n_groups - 1)  # the step past the end only closes the last subset
        joins = (step ^ step >> 1) >> group & 1
        flag = CUT_BEFORE * (fewest <= n_left <= scratch.rows_before[n_entries] - fewest)
        for i in range(starts[group], starts[group + 1]):
            cell = int64(scratch.listed[i] >> FLAG_BITS) if joins else negated + i
            scratch.route[length], scratch.route_step[length] = cell << FLAG_BITS | flag, step - 1
            length, flag = length + 1, 0
        n_left += (2 * joins - 1) * _rows_in(scratch, group)
        if length >= TOUR_STAGE or step == n_steps:
            if scan(growth, search, scratch, True, scratch.route[:length], first, 0, cut):
                best = scratch.route_step[cut.index]
            length = first = 0
    for group in range(n_groups):
        _set_side(growth, search, scratch, feature, group, not (best ^ best >> 1) >> group & 1)


@kernel
def _try_orderings(
    growth: Growth, search: Search, scratch: Scratch, feature: int, n_groups: int, cut: Any
) -> None:
    """Order the groups by each column's mean, or a class's share; then by the slope at the best cut."""
    metric, goal, direction = growth.metric, search.goal[0], scratch.direction
    n_parts = 1 + metric.is_wide
    n_columns = max(metric.delta_columns, metric.guide_columns * goal.flat) // n_parts
    n_starts = min(n_columns - 1, MAX_STARTS) + (goal.label_use != 0)
    has_one_order = n_starts == 1 and not goal.label_use
    best_length = 0
    for attempt in range(max(n_starts, 1) + SLOPE_ROUNDS * (not has_one_order)):
        if attempt < max(n_starts, 1):
            direction[:] = 0.0
            if goal.label_use and attempt == n_starts - 1:
                label_counts(metric, direction)[np.argmax(label_counts(metric, search.sums))] = 1.0
            else:
                column = min(attempt + 1, n_columns - 1)
                direction[n_parts * column : n_parts * (column + 1)] = 1.0
        elif best_length:
            _sum_left_groups(growth, search, scratch, feature, n_groups, cut)
            measure_slopes(metric, search, scratch, scratch.rows_before[scratch.group_start[n_groups]])
            best_length = 0
        else:
            break
        trust = _order_groups(growth, search, scratch, n_groups)
        for backwards in range(2 - metric.is_symmetric):
            length = _plan_order(growth, scratch, n_groups, backwards)
            if _scan_route(growth, search, scratch, length, 1, cut):
                best_length, cut.trust = length, trust
                for rank in range(n_groups):
                    group = _group_at(scratch, n_groups, rank, backwards)
                    _set_side(growth, search, scratch, feature, group, rank >= scratch.route_step[cut.index])


@kernel
def _order_groups(growth: Growth, search: Search, scratch: Scratch, n_groups: int) -> float:
    """Sort the groups by their mean pull, shrunk towards the node's; return how far to trust the order."""
    keys = scratch.sort_words[:n_groups]
    pulls = keys.view(np.float64)
    for group in range(n_groups):
        pulls[group] = 0.0
        for i in range(scratch.group_start[group], scratch.group_start[group + 1]):
            pulls[group] += pull(growth, search, scratch, True, int64(scratch.listed[i] >> FLAG_BITS))
    weight, mean, total, trust = _analyse_variance(growth, search, scratch, pulls, np.inf, np.inf)
    if growth.metric.is_wide:  # one huge row is all of both spreads, and makes any column look like noise
        max_pull, max_weight = _outlier_limits(growth, search, scratch)
        weight, mean, total, others_trust = _analyse_variance(
            growth, search, scratch, pulls, max_pull, max_weight
        )
        trust = max(trust, others_trust)
    prior = (1 - trust) / trust * weight / n_groups
    spread = np.sqrt(total) if total else 1.0  # divided by it, a key fits in single precision
    for group in range(n_groups):
        own_weight = _weight_of(growth, scratch, group)
        key = (pulls[group] - mean * own_weight) / (own_weight + prior) / spread
        keys[group] = short_key_of(key) | uint64(group)
    sort_by_key(keys, scratch.sort_words[n_groups:], MISSING_SHORT_KEY)
    return trust


@kernel
def _analyse_variance(
    growth: Growth, search: Search, scratch: Scratch, pulls: np.ndarray, max_pull: float, max_weight: float
) -> tuple[float, float, float, float]:
    """The weight, mean pull, sum of squares and trust of the rows and groups that are within the limits."""
    node = growth.nodes[search.goal[0].node]
    weight, mean = search.sums[0], 0.0
    if max_weight < np.inf:
        weight = 0.0
        for group in range(len(pulls)):
            own_weight = _weight_of(growth, scratch, group)
            weight += own_weight * (abs(pulls[group]) <= max_pull and own_weight <= max_weight)
    for group in range(len(pulls)):
        if abs(pulls[group]) <= max_pull and _weight_of(growth, scratch, group) <= max_weight:
            mean += pulls[group] / weight
    total = between = 0.0
    for position in range(node.start, node.stop):
        own_pull = pull(growth, search, scratch, False, position)
        own_weight = first_sum(growth.metric, growth.table[0, position])
        if abs(own_pull) <= max_pull and own_weight <= max_weight:
            total += (own_pull - mean * own_weight) ** 2
    for group in range(len(pulls)):
        own_weight = _weight_of(growth, scratch, group)
        if abs(pulls[group]) <= max_pull and own_weight <= max_weight:
            between += (pulls[group] - mean * own_weight) ** 2 / _rows_in(scratch, group)
    return weight, mean, total, trust_in_levels(total, between, node.stop - node.start, len(pulls))


@kernel
def _outlier_limits(growth: Growth, search: Search, scratch: Scratch) -> tuple[float, float]:
    """The pull and the weight beyond which a row is an outlier, and a group must hold one."""
    node = growth.nodes[search.goal[0].node]
    n_rows, n_pulls = node.stop - node.start, 0
    log_pulls = log_weights = 0.0
    for position in range(node.start, node.stop):
        size = abs(pull(growth, search, scratch, False, position))
        if size > 0:
            n_pulls += 1
            log_pulls += np.log(size)
        if len(growth.weights):
            log_weights += np.log(growth.weights[growth.rows[position]])
    scale = OUTLYING * n_rows
    return scale * np.exp(log_pulls / max(n_pulls, 1)), scale * np.exp(log_weights / n_rows)


@inline_kernel
def trust_in_levels(total: float, between: float, n_rows: int, n_groups: int) -> float:
    """The share of the spread between groups that the spread within them does not explain.

    This is 1 - 1/F in an analysis of variance, from its sums of squares. Without it, a column of many
    meaningless levels would beat real signal.
    """
    trust = 1 - (total - between) / (n_rows - n_groups) / (between / (n_groups - 1))
    return min(trust, 1.0) if n_rows > n_groups and trust > LEAST_TRUST else LEAST_TRUST


@inline_kernel
def _plan_order(growth: Growth, scratch: Scratch, n_groups: int, backwards: int) -> int:
    n_rows, fewest = scratch.rows_before[scratch.group_start[n_groups]], growth.limits.min_leaf_rows
    length = n_left = 0
    for rank in range(n_groups):
        group = _group_at(scratch, n_groups, rank, backwards)
        flag = CUT_BEFORE * (fewest <= n_left <= n_rows - fewest)
        for i in range(scratch.group_start[group], scratch.group_start[group + 1]):
            scratch.route[length] = scratch.listed[i] >> FLAG_BITS << FLAG_BITS | flag
            scratch.route_step[length] = rank
            length, flag = length + 1, 0
        n_left += _rows_in(scratch, group)
    return length


@inline_kernel
def _sum_left_groups(
    growth: Growth, search: Search, scratch: Scratch, feature: int, n_groups: int, cut: Any
) -> None:
    length = 0
    for group in range(n_groups):
        if not search.level_goes_right[_place(growth, search, scratch, feature, group)]:
            for i in range(scratch.group_start[group], scratch.group_start[group + 1]):
                scratch.route[length] = scratch.listed[i]
                length += 1
    _scan_route(growth, search, scratch, length, length, cut)


@kernel
def _orient(growth: Growth, search: Search, scratch: Scratch, feature: int, n_groups: int, cut: Any) -> None:
    """Categories that the node never saw go right, so put there the rare ones, the missing, or the most."""
    sides, first_level = search.level_goes_right, search.level_start[feature]
    has_missing = scratch.listed[scratch.group_start[n_groups - 1]] & MISSING != 0
    last = _place(growth, search, scratch, feature, n_groups - 1)
    last_present = _place(growth, search, scratch, feature, n_groups - 1 - has_missing)
    left_weight = 0.0
    for group in range(n_groups):
        left_weight += _weight_of(growth, scratch, group) * (
            1 - sides[_place(growth, search, scratch, feature, group)]
        )
    if last_present - first_level == growth.columns.pool[feature]:
        swap = not sides[last_present]
    else:
        swap = not sides[last] if has_missing else 2 * left_weight > search.sums[0]
    if swap and growth.metric.is_symmetric:
        for group in range(n_groups):
            sides[_place(growth, search, scratch, feature, group)] ^= 1
    if has_missing:
        cut.missing = MISSING_RIGHT if sides[last] else MISSING_LEFT


@inline_kernel
def _scan_route(growth: Growth, search: Search, scratch: Scratch, length: int, first: int, cut: Any) -> bool:
    restart(growth, search, scratch)
    return scan(growth, search, scratch, True, scratch.route[:length], first, 0, cut)


@inline_kernel
def _group_at(scratch: Scratch, n_groups: int, rank: int, backwards: int) -> int:
    return int64(uint32(scratch.sort_words[n_groups - 1 - rank if backwards else rank]))


@inline_kernel
def _rows_in(scratch: Scratch, group: int) -> int:
    return (
        scratch.rows_before[scratch.group_start[group + 1]] - scratch.rows_before[scratch.group_start[group]]
    )


@inline_kernel
def _weight_of(growth: Growth, scratch: Scratch, group: int) -> float:
    weight = 0.0
    for i in range(scratch.group_start[group], scratch.group_start[group + 1]):
        weight += first_sum(growth.metric, scratch.tally[0, scratch.listed[i] >> FLAG_BITS])
    return weight


@inline_kernel
def _place(growth: Growth, search: Search, scratch: Scratch, feature: int, group: int) -> int:
    """A group's index in `level_goes_right`."""
    cell = scratch.listed[scratch.group_start[group]] >> FLAG_BITS
    if has_cell_per_row(growth, search, feature):
        return search.level_start[feature] + scratch.spare[cell]
    return search.level_start[feature] + cell // cells_per_code(growth, search)


@inline_kernel
def _set_side(
    growth: Growth, search: Search, scratch: Scratch, feature: int, group: int, right: bool
) -> None:
    search.level_goes_right[_place(growth, search, scratch, feature, group)] = right
