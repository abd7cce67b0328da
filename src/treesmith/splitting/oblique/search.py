"""Try to improve on a node's split with an oblique one.

At the best cut so far, the gradient of the metric's formula says how much each row would rather be left or
right. A direction is fitted to that, first by regression and then by trying angles through pairs of columns,
and the rows' projection on it is scanned like any column.
"""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import claim
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.splitting.column_search import search_ordered
from treesmith.splitting.columns.node_sorting import MISSING_SHORT_KEY, short_key_of, sort_into_entries
from treesmith.splitting.gradients import measure_gradient, preference
from treesmith.splitting.node_search import random_below
from treesmith.splitting.oblique.direction import fit_direction, oblique_shrinkage
from treesmith.splitting.oblique.pairs import fit_pair
from treesmith.splitting.oblique.state import ObliqueScratch
from treesmith.splitting.records import ENTRY_SHIFT, FOUND, MISSING, MISSING_GO_LEFT, NONE_MISSING
from treesmith.splitting.scan import clear_cut, restart, scan
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
from treesmith.tree.tree import OBLIQUE

MIN_ROUND_RATIO = 1.01  # a round that multiplies the best delta by less is the last


@entry_point
def search_oblique(
    state: TreeState, search: NodeSearch, scratch: Scratch, work: ObliqueScratch, best_place: int
) -> None:
    context, effort = search.context[0], work.oblique.effort
    node, best, cut = state.nodes[context.node], search.cuts[best_place], search.cuts[len(search.features)]
    has_room = 2 * state.n_terms[0] < len(state.terms)  # false only if nodes are searched many times
    if node.stop - node.start < effort.min_rows or not has_room:
        return
    to_beat = 0.0 if context.breaks_tie else best.score * best.shrinkage + best.bound
    is_drawn = state.limits.max_features < len(search.features)
    n_kept = _start_pool(work, search, node.feature, is_drawn)
    n_rows = 0  # in the sample; 0 when the cut has moved since it was drawn
    for by_angle in (False, True):
        for _ in range(effort.n_pair_rounds if by_angle else effort.n_rounds):
            n_rows = n_rows or _sample_preferences(state, search, scratch, work)
            n_terms = (
                fit_pair(work, n_rows) if by_angle else fit_direction(work, n_rows, n_kept, not is_drawn)
            )
            if not n_terms:
                break
            n_kept, context.breaks_tie = n_terms, False
            entries = scratch.spare[: node.stop - node.start]
            _sort_along(state, work, n_terms, node.start, entries)
            clear_cut(cut)
            search_ordered(state, search, scratch, False, entries, 0, cut)
            if cut.found != FOUND or entries[cut.index] & MISSING or cut.score <= cut.bound:
                break
            worth = cut.score * oblique_shrinkage(work, n_rows, len(entries), n_terms)
            if worth <= to_beat or (cut.missing == MISSING_GO_LEFT and not state.program.is_symmetric):
                break
            _take(state, search, work, n_terms, entries)
            is_last, to_beat, n_rows = worth < to_beat * MIN_ROUND_RATIO, worth, 0
            if is_last:
                break


@inline_kernel
def _start_pool(work: ObliqueScratch, search: NodeSearch, feature: int, is_drawn: bool) -> int:
    """Put the split's own column first. Where the node draws its features, the pool is drawn too."""
    pool, features = work.pool, work.oblique.features
    n_kept = 0
    for column in range(len(pool)):
        pool[column] = column
        if features[column] == feature:
            pool[0], pool[column], n_kept = column, 0, 1
    for place in range(n_kept, work.oblique.pool_size if is_drawn else 0):
        other = place + random_below(search.context[0], len(pool) - place)
        pool[place], pool[other] = pool[other], pool[place]
    return n_kept


@kernel
def _sample_preferences(state: TreeState, search: NodeSearch, scratch: Scratch, work: ObliqueScratch) -> int:
    """Measure the gradient at the marked cut, and the preferences of a sample of rows; return its size."""
    node = state.nodes[search.context[0].node]
    n_all, n_left = node.stop - node.start, uint64(0)
    for position in range(uint64(node.start), uint64(node.stop)):
        scratch.spare[n_left] = position << uint64(ENTRY_SHIFT)
        n_left += uint64(1) - state.goes_right[position]
    restart(state, search, scratch)
    scan(state, search, scratch, False, scratch.spare[:n_left], int64(n_left), 0, search.cuts[0])
    measure_gradient(state.program, search, scratch, n_all)
    n_rows = min(n_all, work.oblique.effort.max_rows)
    for i in range(n_rows):
        position = node.start + i
        if n_rows < n_all:  # one at random from each stretch, so that rows in a pattern are sampled fairly
            first, stop = i * n_all // n_rows, (i + 1) * n_all // n_rows
            position = node.start + first + random_below(search.context[0], stop - first)
        work.sample[i], work.is_left[i] = state.rows[position], 1 - state.goes_right[position]
        work.preferences[i] = preference(state, search, scratch, False, position)
    return n_rows


@inline_kernel
def _project(work: ObliqueScratch, n_terms: int, row: int) -> float:
    """The sum, added in the order that prediction uses."""
    values, total = work.oblique.values[uint32(row)], 0.0
    for k in range(uint64(n_terms)):
        total += work.weights[k] * values[uint32(work.terms[k])]
    return total


@kernel
def _sort_along(
    state: TreeState, work: ObliqueScratch, n_terms: int, start: int, entries: np.ndarray
) -> None:
    keys, rows = work.keys[: len(entries)], state.rows[start:]
    for i in range(uint64(len(keys))):
        # Measured from the boundary, a short key is finest where it matters.
        keys[i] = short_key_of(_project(work, n_terms, rows[i]) - work.offset[0]) | uint64(start) + i
    sort_into_entries(keys, work.keys[len(keys) :], MISSING_SHORT_KEY, entries)


@kernel
def _take(
    state: TreeState, search: NodeSearch, work: ObliqueScratch, n_terms: int, entries: np.ndarray
) -> None:
    """Make the cut the node's split. A sum that is NaN goes right, so the weights are negated if need be."""
    node, cut = state.nodes[search.context[0].node], search.cuts[len(search.features)]
    left_weight = 0.0
    for entry in entries[: cut.index]:
        left_weight += state.values[0, entry >> ENTRY_SHIFT].real
    is_heavier = cut.missing == NONE_MISSING and 2 * left_weight > search.sums[0]
    negate = cut.missing == MISSING_GO_LEFT or (is_heavier and state.program.is_symmetric != 0)
    for i, entry in enumerate(entries):
        state.goes_right[entry >> ENTRY_SHIFT] = (i >= cut.index) != negate or entry & MISSING != 0
    if node.kind != OBLIQUE:
        node.first_term = claim(state.n_terms, min(work.oblique.max_terms, len(entries)))
    node.kind, node.n_terms, node.gain = OBLIQUE, n_terms, cut.score * cut.scale
    for k in range(n_terms):
        state.terms[node.first_term + k] = work.oblique.features[work.terms[k]]
        state.term_weights[node.first_term + k] = -work.weights[k] if negate else work.weights[k]
