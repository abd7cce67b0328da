"""Try to better a node's split with an oblique one.

At the best cut so far, the slope of the metric's formula says how much each row would rather be left or
right. A direction is fitted to that, and the rows' projection on it is scanned like any column.
"""

import numpy as np

from treesmith.runtime.intrinsics import claim
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.splitting.columns.node_sorting import MISSING_SHORT_KEY, short_key_of, sort_into_entries
from treesmith.splitting.gradients import measure_slopes, pull
from treesmith.splitting.node_search import random_below
from treesmith.splitting.numeric import search_ordered
from treesmith.splitting.oblique.direction import fit_direction, trust_in_terms
from treesmith.splitting.oblique.state import Direction
from treesmith.splitting.scan import clear_cut, restart, scan
from treesmith.splitting.state import (
    FLAG_BITS,
    FOUND,
    MISSING,
    MISSING_LEFT,
    UNSEEN,
    Growth,
    Scratch,
    Search,
)
from treesmith.tree.tree import OBLIQUE

WORTHWHILE = 1.01  # a round that improves the delta by less is the last


def search_slants(growth: Growth, search: Search, scratch: Scratch, own: Direction, best_place: int) -> None:
    goal, slants = search.goal[0], own.slants
    node, best, cut = growth.nodes[goal.node], search.cuts[best_place], search.cuts[len(search.features)]
    has_room = 2 * growth.n_terms[0] < len(growth.terms)  # it lacks only if nodes are searched many times
    if node.stop - node.start < slants.fewest_rows or not has_room:
        return
    to_beat = 0.0 if goal.flat else best.score * best.trust + best.bound
    is_drawn = growth.limits.max_features < len(search.features)
    n_kept = _start_pool(own, search, node.feature, is_drawn)
    for _ in range(slants.n_rounds):
        n_rows = _sample_pulls(growth, search, scratch, own)
        n_terms = n_kept = fit_direction(own, n_rows, n_kept, not is_drawn)
        if not n_terms:
            return
        goal.flat = False
        entries = scratch.spare[: node.stop - node.start]
        _sort_along(growth, own, n_terms, node.start, entries)
        clear_cut(cut)
        search_ordered(growth, search, scratch, False, entries, 0, cut)
        if cut.found != FOUND or entries[cut.index] & MISSING or cut.score <= cut.bound:
            return
        worth = cut.score * trust_in_terms(own, n_rows, len(entries), n_terms)
        if worth <= to_beat or (cut.missing == MISSING_LEFT and not growth.metric.is_symmetric):
            return
        _take(growth, search, own, n_terms, entries)
        if worth < to_beat * WORTHWHILE:
            return
        to_beat = worth


@inline_kernel
def _start_pool(own: Direction, search: Search, feature: int, is_drawn: bool) -> int:
    """Put the split's own column first. Where the node draws its features, the pool is drawn too."""
    pool, features = own.pool, own.slants.features
    n_kept = 0
    for column in range(len(pool)):
        pool[column] = column
        if features[column] == feature:
            pool[0], pool[column], n_kept = column, 0, 1
    for place in range(n_kept, own.slants.pool_size * is_drawn):
        other = place + random_below(search.goal[0], len(pool) - place)
        pool[place], pool[other] = pool[other], pool[place]
    return n_kept


@kernel
def _sample_pulls(growth: Growth, search: Search, scratch: Scratch, own: Direction) -> int:
    """Measure the slope at the marked cut, and the pull on evenly spread rows. Returns their number."""
    node = growth.nodes[search.goal[0].node]
    n_all, n_left = node.stop - node.start, uint64(0)
    for position in range(uint64(node.start), uint64(node.stop)):
        scratch.spare[n_left] = position << uint64(FLAG_BITS)
        n_left += uint64(1) - growth.goes_right[position]
    restart(growth, search, scratch)
    scan(growth, search, scratch, False, scratch.spare[:n_left], int64(n_left), 0, search.cuts[0])
    measure_slopes(growth.metric, search, scratch, n_all)
    n_rows = min(n_all, own.slants.most_rows)
    for i in range(n_rows):
        position = node.start + i
        if n_rows < n_all:  # one at random from each stretch, so that rows in a pattern are sampled fairly
            first, stop = i * n_all // n_rows, (i + 1) * n_all // n_rows
            position = node.start + first + random_below(search.goal[0], stop - first)
        own.sample[i], own.pulls[i] = growth.rows[position], pull(growth, search, scratch, False, position)
    return n_rows


@inline_kernel
def project(own: Direction, n_terms: int, row: int) -> float:
    """The sum, added in the order that prediction uses."""
    values, total = own.slants.values[uint32(row)], 0.0
    for k in range(uint64(n_terms)):
        total += own.weights[k] * values[uint32(own.terms[k])]
    return total


@kernel
def _sort_along(growth: Growth, own: Direction, n_terms: int, start: int, entries: np.ndarray) -> None:
    keys, rows = own.keys[: len(entries)], growth.rows[start:]
    for i in range(uint64(len(keys))):
        # Measured from the boundary, a short key is finest where it matters.
        keys[i] = short_key_of(project(own, n_terms, rows[i]) - own.offset[0]) | uint64(start) + i
    sort_into_entries(keys, own.keys[len(keys) :], MISSING_SHORT_KEY, entries)


@kernel
def _take(growth: Growth, search: Search, own: Direction, n_terms: int, entries: np.ndarray) -> None:
    """Make the cut the node's split. A sum that is NaN goes right, so the weights are negated if need be."""
    node, cut = growth.nodes[search.goal[0].node], search.cuts[len(search.features)]
    left_weight = 0.0
    for entry in entries[: cut.index]:
        left_weight += growth.table[0, entry >> FLAG_BITS].real
    is_heavier = cut.missing == UNSEEN and 2 * left_weight > search.sums[0]
    negate = cut.missing == MISSING_LEFT or (is_heavier and growth.metric.is_symmetric != 0)
    for i, entry in enumerate(entries):
        growth.goes_right[entry >> FLAG_BITS] = (i >= cut.index) != negate or entry & MISSING != 0
    if node.kind != OBLIQUE:
        node.first_term = claim(growth.n_terms, min(own.slants.most_terms, len(entries)))
    node.kind, node.n_terms, node.gain = OBLIQUE, n_terms, cut.score * cut.scale
    for k in range(n_terms):
        growth.terms[node.first_term + k] = own.slants.features[own.terms[k]]
        growth.term_weights[node.first_term + k] = -own.weights[k] if negate else own.weights[k]
