"""The search of one node, in three steps so that threads can share the middle one."""

from typing import Any

import numpy as np

from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import inline_kernel, int64, kernel, merged_kernel, uint32, uint64
from treesmith.splitting.partition import mark_sides
from treesmith.splitting.scan import tie_margin
from treesmith.splitting.state import (
    FOUND,
    NO_FEATURE,
    READY,
    Growth,
    Scratch,
    Search,
)
from treesmith.splitting.statistics.sums import load_node

ROUNDING = 1e-14


@inline_kernel
def may_split(growth: Growth, node: Any) -> bool:
    return node.depth < growth.limits.max_depth and node.stop - node.start >= growth.limits.min_rows_to_split


@kernel
def begin_search(growth: Growth, search: Search, scratch: Scratch, index: int) -> bool:
    """Load a node and draw its features. Returns whether it is worth searching."""
    node, goal, metric = growth.nodes[index], search.goal[0], growth.metric
    if not may_split(growth, node):
        return False
    goal.node, goal.flat = index, False
    goal.n_pairs, goal.label_use = max(metric.delta_columns + 1, 2) // 2, metric.delta_labels
    rows_differ = load_node(growth, search, scratch, node.start, node.stop)
    if not rows_differ and not _gains_by_size_alone(growth, search, scratch):
        return False
    # The draws depend on the node's place in the tree, and not on which thread came first.
    goal.random = uint64(growth.seed) ^ (uint64(node.start) << uint64(32) | uint64(node.stop))
    goal.random = _next_random(goal)
    if growth.limits.max_features < len(search.features):
        for feature in range(len(search.features)):
            search.features[feature] = feature
        for place in range(growth.limits.max_features):
            _draw_feature(search, place)
    return True


@inline_kernel
def search_features(growth: Growth, search: Search, scratch: Scratch, first: int, stop: int) -> None:
    """Find the best cut of each of these drawn features."""
    call(growth.searches.features, (growth, search, scratch, int64(first), int64(stop)))


@kernel
def end_search(growth: Growth, search: Search, scratch: Scratch) -> None:
    """Choose among the features' cuts, and make the node ready to split if one is worth taking."""
    node, n_drawn = growth.nodes[search.goal[0].node], growth.limits.max_features
    best = _best_place(growth, search, n_drawn)
    while search.cuts[best].found != FOUND and n_drawn < len(search.features):
        _draw_feature(search, n_drawn)
        search_features(growth, search, scratch, n_drawn, n_drawn + 1)
        n_drawn += 1
        best = n_drawn - 1 if search.cuts[n_drawn - 1].found > search.cuts[best].found else best
    cut = search.cuts[best]
    node.found, node.gain = cut.found, cut.score * cut.scale
    if cut.found != FOUND or cut.score < -cut.bound:
        return
    if cut.score <= cut.bound:
        node.gain = 0.0
        if not _aim_at_zero_cuts(growth, search, n_drawn):
            return
        search_features(growth, search, scratch, 0, n_drawn)
        best = _best_place(growth, search, n_drawn)
        if search.cuts[best].found != FOUND:
            return
    mark_sides(growth, search, scratch, search.features[best], search.cuts[best])
    if growth.searches.slants:
        call(growth.searches.slants, (growth, search, scratch, scratch.slanting, int64(best)))
    if node.gain * (1 + ROUNDING) >= growth.limits.min_gain:
        node.state = READY


@inline_kernel
def _best_place(growth: Growth, search: Search, n_drawn: int) -> int:
    best, top = 0, search.cuts[0]
    for place in range(1, n_drawn):
        cut = search.cuts[place]
        margin = tie_margin(growth, max(cut.bound, top.bound))
        is_better = cut.found == FOUND and _worth(cut) > _worth(top) + margin
        if is_better or cut.found > top.found:
            best, top = place, cut
    return best


@inline_kernel
def _worth(cut: Any) -> float:
    return cut.score * cut.trust if cut.score > cut.bound else cut.score


@merged_kernel
def _aim_at_zero_cuts(growth: Growth, search: Search, n_drawn: int) -> bool:
    """No cut gains, though two in a row may. Unless y is pure, let its impurity choose the first."""
    metric, goal = growth.metric, search.goal[0]
    node, low, high = growth.nodes[goal.node], np.inf, -np.inf
    for row in growth.rows[node.start : node.stop]:
        value = metric.y[uint32(row)]
        low, high = value if value < low else low, value if value > high else high
    goal.flat, goal.zero = True, 0.0
    for place in range(n_drawn):
        goal.zero = max(goal.zero, search.cuts[place].bound)
    goal.guide_bound = ROUNDING * ((high - low) ** 2 if metric.is_regression else 1.0)
    goal.n_pairs = max(goal.n_pairs, (metric.guide_columns + 1) // 2)
    goal.label_use |= metric.guide_labels
    return low < high


@merged_kernel
def _gains_by_size_alone(growth: Growth, search: Search, scratch: Scratch) -> bool:
    """All rows are alike to the metric, so one scan in any order shows whether a cut can gain.

    With weights, another order gives other sizes, so any sign that size matters calls for a search.
    """
    search_features(growth, search, scratch, NO_FEATURE, 0)
    cut = search.cuts[0]
    return cut.score > cut.bound or (
        len(growth.weights) > 0 and cut.found == FOUND and cut.score < -cut.bound
    )


@inline_kernel
def _draw_feature(search: Search, place: int) -> None:
    features = search.features
    other = place + random_below(search.goal[0], len(features) - place)
    features[place], features[other] = features[other], features[place]


@inline_kernel
def random_below(goal: Any, limit: int) -> int:
    return int64((_next_random(goal) >> uint64(32)) * uint64(limit) >> uint64(32))


@inline_kernel
def _next_random(goal: Any) -> int:
    """64 random bits, by SplitMix64."""
    goal.random += uint64(0x9E3779B97F4A7C15)
    bits = (goal.random ^ goal.random >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)
