"""The compiled search of one node, in three steps so that threads can share the middle one."""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import enter
from treesmith.runtime.jit import inline_kernel, int64, uint32, uint64
from treesmith.splitting.columns.sparse import (
    forget_gathered,
    is_gathered,
    is_known_to_be_zero,
    is_sparse,
)
from treesmith.splitting.partition import mark_sides
from treesmith.splitting.records import FOUND, NO_FEATURE, READY, ContextRecord, CutRecord, NodeRecord
from treesmith.splitting.scan import aim_at_delta, clear_cut, tie_margin, worth
from treesmith.splitting.shrinkage import is_doubtful
from treesmith.splitting.state import NodeSearch, Scratch, TreeState
from treesmith.splitting.statistics.sums import load_node

TIE_TOLERANCE = 1e-14  # relative


@entry_point
def may_split(state: TreeState, node: NodeRecord) -> bool:
    return node.depth < state.limits.max_depth and node.stop - node.start >= state.limits.min_rows_to_split


@entry_point
def begin_search(state: TreeState, search: NodeSearch, scratch: Scratch, index: int) -> bool:
    """Load a node and draw its features. Returns whether it is worth searching."""
    node, context, program = state.nodes[index], search.context[0], state.program
    if not may_split(state, node):
        return False
    context.node = index
    forget_gathered(search.gathered)
    aim_at_delta(program, context)
    rows_differ = load_node(state, search, scratch, node.start, node.stop)
    if not rows_differ and not _gains_by_size_alone(state, search, scratch):
        return False
    # The draws depend on the node's place in the tree, and not on which thread came first.
    context.random = uint64(state.seed) ^ (uint64(node.start) << uint64(32) | uint64(node.stop))
    context.random = _next_random(context)
    if len(search.features) > 1 and (is_sparse(state) or state.limits.max_features < len(search.features)):
        _put_back_features(search)
    context.n_drawn = min(state.limits.max_features, len(search.features))
    if context.n_drawn < len(search.features):
        for place in range(context.n_drawn):
            _draw_feature(search, place)
    if is_sparse(state):
        enter(state.kernels.gather, (state, search, context.n_drawn, int64(0)))
    return True


@entry_point
def search_features(state: TreeState, search: NodeSearch, scratch: Scratch, first: int, stop: int) -> None:
    """Find the best cut of each of these drawn features."""
    enter(state.kernels.features, (state, search, scratch, int64(first), int64(stop)))


@entry_point
def end_search(state: TreeState, search: NodeSearch, scratch: Scratch) -> None:
    """Choose among the features' cuts, and make the node ready to split if one is worth taking."""
    context, limits = search.context[0], state.limits
    node, n_drawn = state.nodes[context.node], context.n_drawn
    n_drawable = len(search.features) if limits.max_features < len(search.features) else n_drawn
    tries_oblique = state.kernels.oblique != 0 and len(search.features) > 1
    best = _best_place(state, search, n_drawn)
    last, next_gathering = best, n_drawn
    # More features are drawn until one has a cut that can be trusted.
    while not _is_sound(state, node, search.cuts[last]) and n_drawn < n_drawable:
        if is_sparse(state) and n_drawn == next_gathering:  # the more draws fail, the more are to come
            enter(state.kernels.gather, (state, search, n_drawn, int64(1)))
            next_gathering = -1 if is_gathered(search) else 2 * n_drawn
        _draw_feature(search, n_drawn)
        if is_known_to_be_zero(search, search.features[n_drawn]):  # as most are, in a small node
            clear_cut(search.cuts[n_drawn])
        else:
            search_features(state, search, scratch, n_drawn, n_drawn + 1)
        last, n_drawn = n_drawn, n_drawn + 1
        best = last if _beats(state, search.cuts[last], search.cuts[best]) else best
    context.n_drawn = n_drawn
    cut = search.cuts[best]
    node.found, node.gain = cut.found, cut.score * cut.scale
    if cut.found != FOUND or cut.score < -cut.bound:
        return
    if cut.score <= cut.bound:
        node.gain = 0.0
        if not (limits.takes_zero_gain or tries_oblique) or not _start_tie_break(state, search, n_drawn):
            return
        search_features(state, search, scratch, 0, n_drawn)
        best = _best_place(state, search, n_drawn)
        if search.cuts[best].found != FOUND:
            return
    mark_sides(state, search, scratch, search.features[best], search.cuts[best])
    if tries_oblique:
        enter(state.kernels.oblique, (state, search, scratch, scratch.oblique_scratch, int64(best)))
    if node.gain * (1 + TIE_TOLERANCE) >= limits.min_gain and (node.gain > 0 or limits.takes_zero_gain):
        node.status = READY


@inline_kernel
def _best_place(state: TreeState, search: NodeSearch, n_drawn: int) -> int:
    """Which drawn feature has the best cut."""
    best = 0
    for place in range(1, n_drawn):
        if _beats(state, search.cuts[place], search.cuts[best]):
            best = place
    return best


@inline_kernel
def _beats(state: TreeState, later: CutRecord, top: CutRecord) -> bool:
    """A later feature's cut must win by more than rounding."""
    margin = tie_margin(state, max(later.bound, top.bound))
    return later.found > top.found or (later.found == FOUND and worth(later) > worth(top) + margin)


@inline_kernel
def _is_sound(state: TreeState, node: NodeRecord, cut: CutRecord) -> bool:
    n_rows = node.stop - node.start
    return cut.found == FOUND and not is_doubtful(cut.shrinkage, n_rows, state.limits.min_leaf_rows)


@inline_kernel
def _start_tie_break(state: TreeState, search: NodeSearch, n_drawn: int) -> bool:
    """No cut gains, though two in a row may. Unless y is pure, let its impurity choose the first."""
    program, context = state.program, search.context[0]
    node = state.nodes[context.node]
    low, high = np.inf, -np.inf
    for row in state.rows[node.start : node.stop]:
        value = program.y[uint32(row)]
        low, high = value if value < low else low, value if value > high else high
    context.breaks_tie = True
    context.zero_bound = 0.0
    for place in range(n_drawn):
        context.zero_bound = max(context.zero_bound, search.cuts[place].bound)
    context.tie_break_bound = TIE_TOLERANCE * ((high - low) ** 2 if program.is_regression else 1.0)
    context.n_pairs = max(context.n_pairs, (program.tie_break_columns + 1) // 2)
    context.class_use |= program.tie_break_class_use
    return low < high


@inline_kernel
def _gains_by_size_alone(state: TreeState, search: NodeSearch, scratch: Scratch) -> bool:
    """All rows are alike to the metric, so one scan in any order shows whether a cut can gain.

    With weights, another order gives other sizes, so any sign that size matters calls for a search.
    """
    search_features(state, search, scratch, NO_FEATURE, 0)
    cut = search.cuts[0]
    return cut.score > cut.bound or (len(state.weights) > 0 and cut.found == FOUND and cut.score < -cut.bound)


@inline_kernel
def _put_back_features(search: NodeSearch) -> None:
    """Undo the last node's draws. Any feature that is out of its place was drawn, or its place was."""
    features, n_drawn = search.features, search.context[0].n_drawn
    for place in range(n_drawn):
        feature, features[place] = features[place], place
        if feature >= n_drawn:
            features[feature] = feature


@inline_kernel
def _draw_feature(search: NodeSearch, place: int) -> None:
    features = search.features
    other = place + random_below(search.context[0], len(features) - place)
    features[place], features[other] = features[other], features[place]


@inline_kernel
def random_below(context: ContextRecord, limit: int) -> int:
    return int64((_next_random(context) >> uint64(32)) * uint64(limit) >> uint64(32))


@inline_kernel
def _next_random(context: ContextRecord) -> int:
    """64 random bits, by SplitMix64."""
    context.random += uint64(0x9E3779B97F4A7C15)
    bits = (context.random ^ context.random >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)
