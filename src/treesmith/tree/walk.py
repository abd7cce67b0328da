"""The kernels that send rows down trees."""

from typing import NamedTuple

import numpy as np

from treesmith.jit import inline_kernel, kernel, uint32, uint64
from treesmith.machine import prefetch

# A step holds all that an axis split needs in 16 bytes. A leaf is a step to itself.
STEP = np.dtype([("threshold", np.float64), ("left", np.uint32), ("test", np.uint32)], align=True)

# `test` is the feature, shifted past these flags.
MISSING_RIGHT, IS_CATEGORY, IS_OBLIQUE = 1, 2, 4
FLAG_BITS = 3

TILE = 128  # rows that walk a tree together: their steps are independent, so the processor overlaps them
WIDEST_CHECKED = 32  # a wider row costs more to read whole than to walk down a tree


class Routes(NamedTuple):
    """The splits of all the trees, end to end."""

    steps: np.ndarray
    roots: np.ndarray
    term_start: np.ndarray
    terms: np.ndarray
    term_weights: np.ndarray
    word_start: np.ndarray  # like term_start; a node owns no words if its categories are too sparse
    words: np.ndarray  # uint64 bit sets of categories
    axis_only: bool
    steps_per_sweep: int  # how often the rows that have reached a leaf are dropped from a tile


class Rows(NamedTuple):
    """A matrix in either memory order, so that one compiled kernel serves both."""

    values: np.ndarray
    row_stride: int
    column_stride: int


class Payload(NamedTuple):
    """What each leaf adds to a row's result: a dense row, or with many classes only the nonzero entries."""

    values: np.ndarray
    start: np.ndarray  # empty if dense
    column: np.ndarray


@inline_kernel
def _holds_category(routes: Routes, node: int, value: float) -> bool:
    if not abs(value) < 2.0**31 or int(value) != value:
        return False
    code = int(value)
    first_word = routes.word_start[node]
    n_words = routes.word_start[node + uint64(1)] - first_word
    if n_words:
        word = code >> 6
        return 0 <= word < n_words and (routes.words[uint64(first_word + word)] >> uint64(code & 63)) & 1 != 0
    low = routes.term_start[node]
    size = routes.term_start[node + uint64(1)] - low
    while size > 1:
        half = size >> 1
        low += half * (routes.terms[uint64(low + half)] <= code)
        size -= half
    return size > 0 and routes.terms[low] == code


@inline_kernel
def _goes_right_by_terms(routes: Routes, rows: Rows, node: int, offset: int) -> bool:
    step = routes.steps[node]
    if step.test & IS_OBLIQUE:
        total = 0.0
        for term in range(uint64(routes.term_start[node]), uint64(routes.term_start[node + uint64(1)])):
            value = rows.values[offset + uint64(routes.terms[term] * rows.column_stride)]
            total += routes.term_weights[term] * np.float64(value)
        return not total <= step.threshold
    value = np.float64(rows.values[offset + uint64((step.test >> FLAG_BITS) * rows.column_stride)])
    if value != value:
        return step.test & MISSING_RIGHT != 0
    return not _holds_category(routes, node, value)


@inline_kernel
def next_node(routes: Routes, rows: Rows, node: int, offset: int) -> int:
    step = routes.steps[node]
    if not routes.axis_only and step.test & (IS_CATEGORY | IS_OBLIQUE):
        return uint32(step.left + _goes_right_by_terms(routes, rows, node, offset))
    value = np.float64(rows.values[offset + uint64((step.test >> FLAG_BITS) * rows.column_stride)])
    right = (value > step.threshold) | ((value != value) & step.test & MISSING_RIGHT)
    return uint32(step.left + right)


@inline_kernel
def _is_plain(routes: Routes, rows: Rows, start: int, stop: int) -> bool:
    """Whether these rows may take the short step: all splits are axis splits, and no value is missing."""
    if (
        not routes.axis_only
        or rows.column_stride != 1
        or rows.row_stride > WIDEST_CHECKED * len(routes.roots)
    ):
        return False
    values, has_missing = rows.values[start * rows.row_stride : stop * rows.row_stride], False
    for i in range(uint64(len(values))):
        has_missing |= values[i] != values[i]
    return not has_missing


@kernel
def _walk_tile(
    routes: Routes, rows: Rows, is_plain: bool, root: int, first: int, count: int, scratch: np.ndarray
) -> None:
    """Leave in scratch[0] the leaves of `count` rows."""
    leaves, nodes, offsets, lanes, walks_on = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for i in range(uint64(count)):
        nodes[i], offsets[i], lanes[i] = root, (first + np.int64(i)) * rows.row_stride, i
    if 1 < rows.row_stride <= WIDEST_CHECKED:
        for ahead in range((first + TILE) * rows.row_stride, (first + TILE + count) * rows.row_stride, 8):
            prefetch(rows.values, ahead)
    n_walking = uint64(count)
    while n_walking:
        for _ in range(routes.steps_per_sweep):
            if is_plain:
                for i in range(n_walking):
                    step = routes.steps[nodes[i]]
                    value = rows.values[offsets[i] + uint64(step.test >> FLAG_BITS)]
                    nodes[i] = uint32(step.left + uint32(not value <= step.threshold))
            else:
                for i in range(n_walking):
                    nodes[i] = next_node(routes, rows, nodes[i], offsets[i])
        # Separate loops, as many processors hold back loads until the addresses of earlier stores are known.
        for i in range(n_walking):
            walks_on[i] = routes.steps[nodes[i]].left != nodes[i]
        kept = uint64(0)
        for i in range(n_walking):
            node, offset, lane, step = nodes[i], offsets[i], lanes[i], walks_on[i]
            leaves[lane], nodes[kept], offsets[kept], lanes[kept] = node, node, offset, lane
            kept += step
        n_walking = kept


@kernel
def find_leaves(
    routes: Routes, rows: Rows, start: int, stop: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Write each row's leaf in each tree."""
    is_plain = _is_plain(routes, rows, start, stop)
    for tree, root in enumerate(routes.roots):
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _walk_tile(routes, rows, is_plain, root, first, count, scratch)
            for i in range(count):
                out[first + i, tree] = np.int64(scratch[0, i]) - root


@kernel
def average_leaves(
    routes: Routes, rows: Rows, payload: Payload, start: int, stop: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Write the mean of each row's leaf values, added in the order of the trees."""
    width = uint64(out.shape[1])
    chunk = out[start:stop]
    chunk[:] = 0.0
    is_plain = _is_plain(routes, rows, start, stop)
    for root in routes.roots:
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            _walk_tile(routes, rows, is_plain, root, first, count, scratch)
            tile = out[first:]
            if len(payload.start):
                for i in range(uint64(count)):
                    leaf = scratch[0, i]
                    for entry in range(payload.start[leaf], payload.start[leaf + uint64(1)]):
                        tile[i, payload.column[entry]] += payload.values[entry]
            else:
                for k in range(width):
                    for i in range(uint64(count)):
                        tile[i, k] += payload.values[scratch[0, i] * width + k]
    if len(routes.roots) > 1:
        for i in range(len(chunk)):
            for k in range(width):
                chunk[i, k] /= len(routes.roots)
