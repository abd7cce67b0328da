"""The weighted sums of oblique splits, for the rows of a tile."""

import numpy as np

from treesmith.runtime.float_keys import key_of
from treesmith.runtime.jit import inline_kernel, kernel, uint64
from treesmith.runtime.structs import Floats, Struct, Words
from treesmith.tree.splits import summed_features
from treesmith.tree.tiles.layout import SLOT, TOP_KEY
from treesmith.tree.tiles.vectors import LANES, add_terms
from treesmith.tree.tree import OBLIQUE, Structure

# The work for one row, where a plain step of a walk costs 1.
SUM_COST, LISTED_TERM_COST, DENSE_TERM_COST = 1, 0.6, 0.12


class Sums(Struct):
    """Each sum is padded with zeros to one length, as a loop of varying length cannot be predicted.

    The terms' slots come first in a tile and hold floats. The slots of zeros after them serve the padding.
    """

    n_listed: int  # 0 if there is no oblique split
    list_start: Words  # for each node; other kinds share a list of zeros
    weights: Floats
    offsets: Words  # of each term's slot
    n_dense: int  # 0 unless every sum is also held as a weight for each slot
    dense_start: Words
    dense_weights: Floats


def term_slots(n_features: int) -> int:
    """How many slots the features of the sums take, with those of zeros."""
    return (n_features // LANES + 1) * LANES if n_features else 0


def pack_sums(nodes: Structure, features: np.ndarray) -> Sums:
    """`features` are those of all the sums, ascending."""
    owners, terms = summed_features(nodes)
    is_sum = nodes.kind == OBLIQUE
    numbers = np.cumsum(is_sum) * is_sum if is_sum.any() else np.zeros(0, np.int64)
    weights, slots = nodes.term_weights[np.repeat(is_sum, nodes.n_terms)], np.searchsorted(features, terms)
    n_sums, n_listed = numbers.max(initial=0) + 1, nodes.n_terms[is_sum].max(initial=is_sum.any())
    listed = np.zeros((n_sums, n_listed))
    offsets = np.full((n_sums, n_listed), len(features) * SLOT, np.uint32)  # the first slot of zeros
    places = numbers[owners], np.arange(len(owners)) - np.searchsorted(owners, owners)
    listed[places], offsets[places] = weights, slots * SLOT

    n_dense = -(-len(features) // LANES) * LANES
    are_in_order = ((np.diff(terms) > 0) | (np.diff(owners) > 0)).all()
    # A dense sum is added in the order of the features, which rounds alike only if its terms are so too.
    is_dense = are_in_order and DENSE_TERM_COST * n_dense < LISTED_TERM_COST * n_listed
    dense = np.zeros((n_sums, n_dense if is_dense else 0))
    if dense.size:
        dense[numbers[owners], slots] = weights
    return Sums(
        n_listed=int(n_listed),
        list_start=(numbers * n_listed).astype(np.uint32),
        weights=listed.ravel(),
        offsets=offsets.ravel(),
        n_dense=dense.shape[1],
        dense_start=(numbers * dense.shape[1]).astype(np.uint32),
        dense_weights=dense.ravel(),
    )


def sum_cost(sums: Sums) -> float:
    if not sums.n_listed:
        return 0
    return SUM_COST + (DENSE_TERM_COST * sums.n_dense or LISTED_TERM_COST * sums.n_listed)


@kernel
def add_up(
    sums: Sums,
    tile: np.ndarray,
    is_finite: bool,
    nodes: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Write the key of some rows' sums at their nodes. The other rows' keys may change too."""
    dense_cost = DENSE_TERM_COST * sums.n_dense * len(nodes)
    if is_finite and 0 < dense_cost < LISTED_TERM_COST * sums.n_listed * len(rows):
        _add_up_dense(sums, tile, nodes, spare, keys)
    else:
        _add_up_listed(sums, tile, nodes, rows, keys)


@kernel
def _add_up_dense(
    sums: Sums, tile: np.ndarray, nodes: np.ndarray, starts: np.ndarray, keys: np.ndarray
) -> None:
    """For all the rows. The terms must be finite, as those that a sum lacks are multiplied by 0."""
    terms, totals, count = tile.view(np.float64), keys.view(np.float64), uint64(len(nodes))
    for i in range(count):
        starts[i] = sums.dense_start[nodes[i]]
    for i in range(count, count + uint64(LANES - 1) & ~uint64(LANES - 1)):
        starts[i] = 0
    for first in range(0, len(nodes), LANES):
        add_terms(sums.dense_weights, starts, terms, sums.n_dense, totals, first)
    for i in range(count):
        keys[i] = _sum_key(uint64(keys[i]).view(np.float64))


@kernel
def _add_up_listed(
    sums: Sums, tile: np.ndarray, nodes: np.ndarray, rows: np.ndarray, keys: np.ndarray
) -> None:
    terms = tile.view(np.float64)
    for row in rows:
        first, total = uint64(sums.list_start[nodes[row]]), 0.0
        for term in range(first, first + uint64(sums.n_listed)):
            total += sums.weights[term] * terms[uint64(row) + sums.offsets[term]]
        keys[row] = _sum_key(total)


@inline_kernel
def _sum_key(total: float) -> int:
    """NaN goes right."""
    return key_of(total) if total == total else uint64(TOP_KEY)
