"""The best division of a node's categories. Missing values count as one more category.

A *group* is the histogram cells of one category that the node has. `sides` is 1 for each bin that goes right.
"""

import numpy as np

from treesmith.compiler.program import BLOCK
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import lowest_bit
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.sorting import sort_by_key
from treesmith.splitting.columns.histogram import (
    COPIES,
    cells_per_bin,
    fill_cell_per_row,
    has_cell_per_row,
    read_bins,
)
from treesmith.splitting.columns.node_sorting import MISSING_SHORT_KEY, short_key_of
from treesmith.splitting.gradients import fill_preferences, measure_gradient, preference
from treesmith.splitting.records import (
    CUT_BEFORE,
    ENTRY_SHIFT,
    FOUND,
    MISSING_GO_LEFT,
    MISSING_GO_RIGHT,
    CutRecord,
)
from treesmith.splitting.scan import restart, scan, tie_margin, worth
from treesmith.splitting.shrinkage import fit_prior, rate_cuts
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
from treesmith.splitting.statistics.classes import class_counts
from treesmith.splitting.statistics.pair_vectors import first_sum

GRAY_CODE_BATCH = 2**15  # the sequence through all subsets is listed and scanned so many entries at a time
MAX_STARTS = 8  # orderings by the mean of a single column
GRADIENT_ROUNDS = 3
MIN_COPIED_ROWS = 512  # a larger node's squares are summed in several copies, as a histogram is
OUTLIER_NODES = 16  # a row is an outlier if it outweighs so many nodes full of typical rows


@entry_point
def search_categories(
    state: TreeState, search: NodeSearch, scratch: Scratch, place: int, length: int
) -> None:
    """Find the best division of the histogram whose `length` entries are in `scratch.listed`."""
    feature, cut, entries = search.features[place], search.cuts[place], scratch.listed[:length]
    is_by_row, width = has_cell_per_row(state, search, feature), cells_per_bin(state, search)
    if is_by_row:
        fill_cell_per_row(state, search, scratch, feature, entries)
    n_groups = 0
    for i in range(length):
        cell = int64(entries[i] >> ENTRY_SHIFT)
        if entries[i] & CUT_BEFORE:
            scratch.group_start[n_groups] = i
            scratch.group_bin[n_groups] = int64(scratch.spare[cell]) if is_by_row else cell // width
            scratch.groups[n_groups].weight = 0.0
            n_groups += 1
        scratch.groups[n_groups - 1].weight += first_sum(scratch.histogram[0, cell], state.program.is_wide)
    scratch.group_start[n_groups] = length
    if n_groups < 2:
        return
    sides = search.category_sides[search.side_start[feature] :]
    if state.columns.rare_bin[feature] < 0:
        _try_every_subset(state, search, scratch, sides, n_groups, cut)
    else:
        read_bins(state, search, scratch, feature, scratch.spare)
        _try_orderings(state, search, scratch, sides, n_groups, cut)
    if cut.found == FOUND:
        _orient(state, search, scratch, feature, n_groups, cut)


@kernel
def _try_every_subset(
    state: TreeState, search: NodeSearch, scratch: Scratch, sides: np.ndarray, n_groups: int, cut: CutRecord
) -> None:
    """Scan entries that pass through every subset, moving one group at each step (a Gray code).

    A group moves back to the right through negated copies of its cells, kept at the end of the histogram.
    """
    starts, min_rows = scratch.group_start, state.limits.min_leaf_rows
    n_entries = starts[n_groups]
    negated = scratch.histogram.shape[1] - n_entries
    for i in range(n_entries):
        cell = int64(scratch.listed[i] >> ENTRY_SHIFT)
        scratch.cell_classes[negated + i] = scratch.cell_classes[cell]
        if state.program.passes.of_cuts:
            scratch.passes.true_cells[negated + i] = cell
        for pair in range(search.context[0].n_pairs):
            scratch.histogram[pair, negated + i] = -scratch.histogram[pair, cell]
    restart(state, search, scratch)
    scratch.passes.tries_every_cut[0] = True
    n_steps = 1 << (n_groups - state.program.is_symmetric)  # if so, the last group can stay on the right
    length = n_left = best = 0
    first = 1
    for step in range(1, n_steps + 1):
        group = min(lowest_bit(step), n_groups - 1)  # the step past the end only closes the last subset
        joins = (step ^ step >> 1) >> group & 1
        flag = CUT_BEFORE * (min_rows <= n_left <= scratch.rows_before[n_entries] - min_rows)
        for i in range(starts[group], starts[group + 1]):
            cell = int64(scratch.listed[i] >> ENTRY_SHIFT) if joins else negated + i
            scratch.sequence[length], scratch.sequence_step[length] = cell << ENTRY_SHIFT | flag, step - 1
            length, flag = length + 1, 0
        n_left += (2 * joins - 1) * _rows_in(scratch, group)
        if length >= GRAY_CODE_BATCH or step == n_steps:
            if scan(state, search, scratch, True, scratch.sequence[:length], first, 0, cut):
                best = scratch.sequence_step[cut.index]
            length = first = 0
    for group in range(n_groups):
        sides[scratch.group_bin[group]] = not (best ^ best >> 1) >> group & 1


@kernel
def _try_orderings(
    state: TreeState, search: NodeSearch, scratch: Scratch, sides: np.ndarray, n_groups: int, cut: CutRecord
) -> None:
    """Order the groups by each column's mean, and a class's share; then by the gradient at the best cut.

    `scratch.spare` holds the bin of each of the node's rows.
    """
    program, context, gradient = state.program, search.context[0], scratch.gradient
    n_parts = program.layout.n_parts
    n_columns = max(program.delta_columns, program.tie_break_columns if context.breaks_tie else 0) // n_parts
    n_starts = min(n_columns - 1, MAX_STARTS) + (context.class_use != 0)
    has_one_order = n_starts == 1 and (not context.class_use or _has_two_classes(state, search))
    has_improved = False
    for attempt in range(max(n_starts, 1) + (0 if has_one_order else GRADIENT_ROUNDS)):
        if attempt < max(n_starts, 1):
            gradient[:] = 0.0
            if context.class_use and attempt == n_starts - 1:
                class_counts(program, gradient)[np.argmax(class_counts(program, search.sums))] = 1.0
            else:
                column = min(attempt + 1, n_columns - 1)
                gradient[n_parts * column : n_parts * (column + 1)] = 1.0
        elif has_improved:
            length = _list_left_groups(scratch, sides, n_groups)
            restart(state, search, scratch)
            scan(state, search, scratch, True, scratch.sequence[:length], length, 0, cut)
            measure_gradient(program, search, scratch, scratch.rows_before[scratch.group_start[n_groups]])
            has_improved = False
        else:
            break
        _order_groups(state, search, scratch, n_groups)
        for backwards in range(2 - program.is_symmetric):
            if backwards:
                _reverse(scratch.sort_words[:n_groups])
            has_improved |= _try_order(state, search, scratch, sides, n_groups, cut)


@inline_kernel
def _has_two_classes(state: TreeState, search: NodeSearch) -> bool:
    """If the node has no more, every gradient orders the groups as one class's share does, or in reverse."""
    n_present = 0
    for count in class_counts(state.program, search.sums)[: state.program.layout.n_classes]:
        n_present += count > 0
    return n_present <= 2


@kernel
def _try_order(
    state: TreeState, search: NodeSearch, scratch: Scratch, sides: np.ndarray, n_groups: int, cut: CutRecord
) -> bool:
    """Try the metric's best cut of the sorted groups, and the best cut of their shrunken means.

    The first may be worth less, if it gains by small groups. Returns whether either improved on `cut`.
    """
    order = scratch.sort_words[:n_groups]
    safest = rate_cuts(scratch.groups[:n_groups], order, state.limits.min_leaf_rows)
    first, stop = 1, _list_in_order(state, scratch, n_groups)
    has_improved = False
    for _ in range(2):
        kept, to_beat = (cut.score, cut.bound, cut.scale, cut.shrinkage), worth(cut)
        cut.score = to_beat
        restart(state, search, scratch)
        n_left, top = 0, -np.inf
        if scan(state, search, scratch, True, scratch.sequence[:stop], first, 0, cut):
            n_left, top = scratch.sequence_step[cut.index], cut.score
            cut.shrinkage = scratch.groups[uint32(order[n_left])].shrinkage
        if n_left and worth(cut) > to_beat + tie_margin(state, cut.bound):
            has_improved = True
            for rank in range(n_groups):
                sides[scratch.group_bin[uint32(order[rank])]] = rank >= n_left
        else:
            cut.score, cut.bound, cut.scale, cut.shrinkage = kept
        # No cut gains more than `top`, so the second is seldom worth scoring.
        if not safest or not top * scratch.groups[uint32(order[safest])].shrinkage > worth(cut):
            break
        while scratch.sequence_step[first] < safest:
            first += 1
        stop = first + 1
    return has_improved


@kernel
def _order_groups(state: TreeState, search: NodeSearch, scratch: Scratch, n_groups: int) -> None:
    """Sort the groups by their shrunken mean preference."""
    groups, keys = scratch.groups[:n_groups], scratch.sort_words[:n_groups]
    for index, group in enumerate(groups):
        group.sum = 0.0
        for i in range(scratch.group_start[index], scratch.group_start[index + 1]):
            group.sum += preference(state, search, scratch, True, int64(scratch.listed[i] >> ENTRY_SHIFT))
    centre, prior = _prior_within(state, search, scratch, groups, np.inf, np.inf)
    if state.program.is_wide:  # one huge row dominates both variances, so any column would look like noise
        max_sum, max_weight = _outlier_limits(state, search, scratch)
        centre, robust = _prior_within(state, search, scratch, groups, max_sum, max_weight)
        prior = min(prior, robust)
    spread = 0.0  # divided by it, a key fits in single precision
    for index, group in enumerate(groups):
        group.rows = _rows_in(scratch, index)
        group.effect = (group.sum - centre * group.weight) / (group.weight + prior)
        spread = max(spread, abs(group.effect))
    for index, group in enumerate(groups):
        keys[index] = short_key_of(group.effect / (spread or 1.0)) | uint64(index)
    sort_by_key(keys, scratch.sort_words[n_groups:], MISSING_SHORT_KEY)


@kernel
def _prior_within(
    state: TreeState,
    search: NodeSearch,
    scratch: Scratch,
    groups: np.ndarray,
    max_sum: float,
    max_weight: float,
) -> tuple[float, float]:
    """The mean preference to shrink towards, and its weight, by the rows and groups within the limits."""
    n_rows = weight = total = 0.0
    for index, group in enumerate(groups):
        group.rows = group.squares = 0.0
        if abs(group.sum) <= max_sum and group.weight <= max_weight:
            group.rows = _rows_in(scratch, index)
            n_rows += group.rows
            weight += group.weight
            total += group.sum
    if not weight > 0:
        return 0.0, search.sums[0]
    mean = total / weight
    for index in range(len(groups)):
        for copy in range(COPIES):
            scratch.bin_squares[scratch.group_bin[index], copy] = 0.0
    _add_up_squares(state, search, scratch, mean, max_sum)
    for index, group in enumerate(groups):
        group.deviation = 0.0
        if group.rows:
            group.deviation = group.sum - mean * group.weight
            for copy in range(COPIES):
                group.squares += scratch.bin_squares[scratch.group_bin[index], copy]
    centre, prior_rows = fit_prior(groups)
    return mean + centre * n_rows / weight, prior_rows * weight / n_rows


@inline_kernel
def _add_up_squares(
    state: TreeState, search: NodeSearch, scratch: Scratch, mean: float, limit: float
) -> None:
    """Sum by bin the squared distances from the mean of the rows' preferences that are within the limit."""
    node, terms, squares = state.nodes[search.context[0].node], scratch.scores, scratch.bin_squares
    last_copy = uint64(COPIES - 1 if node.stop - node.start >= MIN_COPIED_ROWS else 0)
    for start in range(node.start, node.stop, BLOCK):
        count = uint64(min(BLOCK, node.stop - start))
        pairs, bins = state.values[0, start:], scratch.spare[start - node.start :]
        fill_preferences(state, search, scratch, start, terms[:count])
        for i in range(count):
            square = (terms[i] - mean * first_sum(pairs[i], state.program.is_wide)) ** 2
            terms[i] = square if abs(terms[i]) <= limit else 0.0
        for i in range(count):
            squares[bins[i], i & last_copy] += terms[i]


@kernel
def _outlier_limits(state: TreeState, search: NodeSearch, scratch: Scratch) -> tuple[float, float]:
    """The preference and the weight beyond which a row is an outlier, and a group must hold one."""
    node = state.nodes[search.context[0].node]
    n_rows, n_nonzero = node.stop - node.start, 0
    log_preferences = log_weights = 0.0
    for position in range(node.start, node.stop):
        size = abs(preference(state, search, scratch, False, position))
        if size > 0:
            n_nonzero += 1
            log_preferences += np.log(size)
        if len(state.weights):
            log_weights += np.log(state.weights[state.rows[position]])
    scale = OUTLIER_NODES * n_rows
    return scale * np.exp(log_preferences / max(n_nonzero, 1)), scale * np.exp(log_weights / n_rows)


@inline_kernel
def _list_in_order(state: TreeState, scratch: Scratch, n_groups: int) -> int:
    """Fill `scratch.sequence` with the sorted groups' entries, and count them."""
    n_rows, min_rows = scratch.rows_before[scratch.group_start[n_groups]], state.limits.min_leaf_rows
    length = n_left = 0
    for rank in range(n_groups):
        group = int64(uint32(scratch.sort_words[rank]))
        flag = CUT_BEFORE * (min_rows <= n_left <= n_rows - min_rows)
        for i in range(scratch.group_start[group], scratch.group_start[group + 1]):
            scratch.sequence[length] = scratch.listed[i] >> ENTRY_SHIFT << ENTRY_SHIFT | flag
            scratch.sequence_step[length] = rank
            length, flag = length + 1, 0
        n_left += _rows_in(scratch, group)
    return length


@inline_kernel
def _list_left_groups(scratch: Scratch, sides: np.ndarray, n_groups: int) -> int:
    length = 0
    for group in range(n_groups):
        if not sides[scratch.group_bin[group]]:
            for i in range(scratch.group_start[group], scratch.group_start[group + 1]):
                scratch.sequence[length] = scratch.listed[i]
                length += 1
    return length


@kernel
def _orient(
    state: TreeState, search: NodeSearch, scratch: Scratch, feature: int, n_groups: int, cut: CutRecord
) -> None:
    """Choose which side is the right one, and record where the missing values go.

    Categories that the node never saw go right. So that side should hold the rare categories; failing those,
    the missing values; and failing those, most of the weight.
    """
    sides, bins = search.category_sides[search.side_start[feature] :], scratch.group_bin
    last = bins[n_groups - 1]
    has_missing = last == state.columns.n_bins[feature] - 1
    last_present = bins[n_groups - 2] if has_missing else last
    left_weight = 0.0
    for group in range(n_groups):
        left_weight += scratch.groups[group].weight * (1 - sides[bins[group]])
    if last_present == state.columns.rare_bin[feature]:
        swap = not sides[last_present]
    else:
        swap = not sides[last] if has_missing else 2 * left_weight > search.sums[0]
    if swap and state.program.is_symmetric:
        for group in range(n_groups):
            sides[bins[group]] ^= 1
    if has_missing:
        cut.missing = MISSING_GO_RIGHT if sides[last] else MISSING_GO_LEFT


@inline_kernel
def _reverse(words: np.ndarray) -> None:
    for i in range(len(words) // 2):
        words[i], words[-1 - i] = words[-1 - i], words[i]


@inline_kernel
def _rows_in(scratch: Scratch, group: int) -> int:
    starts = scratch.group_start
    return scratch.rows_before[starts[group + 1]] - scratch.rows_before[starts[group]]
