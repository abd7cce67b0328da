"""The splits of some trees, packed so that a kernel can take one row one step down."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from treesmith.runtime.jit import inline_kernel, int64, uint32, uint64
from treesmith.runtime.structs import ArrayOf, Bits, Bytes, Floats, Ints, Longs, Struct
from treesmith.tree.builder import join_structures, root_indices, run_starts
from treesmith.tree.flat_rows import Rows, find_sorted, value_at
from treesmith.tree.splits import ByKind
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE, Structure

# A step holds a split in 16 bytes, and a leaf is a step to itself. A category split has no threshold, so it
# keeps there the place and the length of its bit set.
ROUTE_STEP = np.dtype(
    {
        "names": ["threshold", "first_word", "n_bits", "left", "test"],
        "formats": [np.float64, np.uint32, np.uint32, np.uint32, np.uint32],
        "offsets": [0, 0, 4, 8, 12],
    },
    align=True,
)

# `test` is the feature, shifted past these flags.
NAN_GOES_RIGHT = 1
HAS_BITS = 2
HAS_TERMS = 4  # an oblique split, or categories too sparse for a bit set
FEATURE_SHIFT = 3

# The kinds of split that `next_node` follows, each with the flag of its steps. Any other kind is refused.
STEP_FLAGS = ByKind("prediction", {AXIS: 0, CATEGORY: HAS_TERMS, OBLIQUE: HAS_TERMS})

N_WALKERS = 128  # rows that walk together: their steps are independent, so the processor overlaps them
MAX_STEPS_PER_SWEEP = 8


class Routes(Struct):
    """The splits of all the trees, end to end."""

    steps: Annotated[np.ndarray, ArrayOf(ROUTE_STEP)]
    roots: Longs
    kinds: Bytes
    term_start: Longs
    terms: Ints
    term_weights: Floats
    words: Bits  # bit sets of categories, after one word of zeros
    axis_only: bool
    steps_per_sweep: int  # even: after so many steps, the rows that have reached a leaf stop walking


def pack_routes(trees: Sequence[Structure]) -> Routes:
    nodes = join_structures(trees)
    flags_by_kind = STEP_FLAGS.used_by(nodes)
    is_leaf = nodes.kind == LEAF
    steps = np.empty(nodes.n_nodes, ROUTE_STEP)
    steps["threshold"] = np.where(is_leaf, np.inf, nodes.threshold)
    steps["left"] = np.where(is_leaf, np.arange(nodes.n_nodes), nodes.left)
    steps["test"] = np.maximum(nodes.feature, 0) << FEATURE_SHIFT | ~(nodes.missing_left | is_leaf)
    axis_only = flags_by_kind.keys() <= {AXIS}
    words = np.zeros(1, np.uint64) if axis_only else _pack_terms(steps, nodes, flags_by_kind)
    # About a balanced tree's depth, so that a shallow tree needs one sweep.
    depth = max(tree.n_nodes for tree in trees).bit_length()
    steps_per_sweep = min(max(depth // 2 * 2, 2), MAX_STEPS_PER_SWEEP)
    term_start = np.zeros(1, np.int64) if axis_only else nodes.term_start
    return Routes(
        steps=steps,
        roots=root_indices(trees),
        kinds=nodes.kind,
        term_start=term_start,
        terms=nodes.terms,
        term_weights=nodes.term_weights,
        words=words,
        axis_only=axis_only,
        steps_per_sweep=steps_per_sweep,
    )


def _pack_terms(steps: np.ndarray, nodes: Structure, flags_by_kind: dict[int, int]) -> np.ndarray:
    """Flag the steps. Return a bit set for each category split where it takes about the room of the list."""
    flags = np.zeros(nodes.n_nodes, np.uint32)
    for kind, flag in flags_by_kind.items():
        flags[nodes.kind == kind] = flag
    n_terms, term_start, terms = nodes.n_terms, nodes.term_start, nodes.terms
    sets = np.flatnonzero((nodes.kind == CATEGORY) & (n_terms > 0))
    n_words = (terms[term_start[sets + 1] - 1] >> 6) + 1
    fits = (terms[term_start[sets]] >= 0) & (n_words <= 2 * n_terms[sets] + 2)
    sets, word_start = sets[fits], 1 + run_starts(n_words[fits])
    flags[sets] = HAS_BITS
    steps["test"] |= flags
    steps["first_word"][sets], steps["n_bits"][sets] = word_start[:-1], 64 * n_words[fits]
    codes = terms[np.repeat(flags == HAS_BITS, n_terms)]
    words = np.zeros(word_start[-1], np.uint64)
    places = np.repeat(word_start[:-1], n_terms[sets]) + (codes >> 6)
    np.bitwise_or.at(words, places, np.uint64(1) << (codes & 63).astype(np.uint64))
    return words


@inline_kernel
def next_node(routes: Routes, rows: Rows, node: int, offset: int) -> int:
    """One step for the row whose values start at `offset`."""
    step = routes.steps[node]
    value = value_at(rows, offset, step.test >> FEATURE_SHIFT)
    right = value > step.threshold
    if not routes.axis_only:
        if step.test & HAS_TERMS:
            return uint32(step.left + _goes_right_by_terms(routes, rows, node, offset, value))
        # Both tests are made at every split, as a branch on its kind could not be predicted.
        has_bits, code = step.test & HAS_BITS != 0, uint64(_whole(value))
        in_range = uint64(has_bits & (code < step.n_bits) & (int64(code) == value))
        word = routes.words[(step.first_word + (code >> uint64(6))) * in_range]
        right = (right & ~has_bits) | (
            has_bits & (word >> (code & uint64(63)) & uint64(1) == 0) & (value == value)
        )
    return uint32(step.left + (right | ((value != value) & step.test & NAN_GOES_RIGHT)))


@inline_kernel
def _whole(value: float) -> int:
    """The value if it is a whole number of 32 bits; otherwise some other number."""
    shift = np.float64(1.5 * 2.0**52)  # adding it leaves the whole number in the lowest bits
    return int64(np.float64(value + shift).view(np.int64) - shift.view(np.int64))


@inline_kernel
def _goes_right_by_terms(routes: Routes, rows: Rows, node: int, offset: int, value: float) -> bool:
    """An oblique sum, or a binary search among categories."""
    first, stop = uint64(routes.term_start[node]), uint64(routes.term_start[node + uint64(1)])
    if routes.kinds[node] == OBLIQUE:
        total = 0.0
        for term in range(first, stop):
            total += routes.term_weights[term] * value_at(rows, offset, routes.terms[term])
        return not total <= routes.steps[node].threshold
    if value != value:
        return routes.steps[node].test & NAN_GOES_RIGHT != 0
    return find_sorted(routes.terms, first, stop - first, value) < 0
