"""The nodes of some trees, packed for the rows of a tile."""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import uint64
from treesmith.runtime.structs import Bits, Bytes, Floats, Longs, Struct, Words
from treesmith.tree.builder import run_starts
from treesmith.tree.splits import summed_features
from treesmith.tree.tiles.layout import SLOT, TOP_KEY, number_key
from treesmith.tree.tiles.sums import Sums, pack_sums, sum_cost, term_slots
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE, Structure

# Tables of categories and padded sums may have so many entries, and so many more for each node and term.
FREE_ENTRIES, ENTRIES_PER_ITEM = 4_000_000, 32

TABLE_COST = 0.8

# `sides` begins with the two tables that all axis cuts share: for a missing value, and for any other.
_SHARED_SIDES = 0, 0, 1, 0
_MISSING_GOES_RIGHT = 2


class Slots(NamedTuple):
    """Where each kind of slot begins in a tile. The terms of the sums come first."""

    zeros: int
    numbers: int
    categories: int
    total: int  # the one slot for the sum at each row's node; it is the last


class Nodes(Struct):
    """The nodes of all the trees, end to end.

    A row goes right if its key is above the node's threshold, or if the node's table in `sides` has a 1 for
    the key. A larger key counts as the table's last. A leaf leads to itself.
    """

    features: Longs  # of the slots of terms, numbers and categories
    slots: Slots
    roots: Longs  # one longer
    thresholds: Bits
    links: Bits  # the left child in the low half, and the offset of the node's slot in the high
    tables: Words  # two for each node: where its table begins, and the last key in it
    sides: Bytes
    has_categories: bool
    sums: Sums
    step_cost: float  # of a step of a walk, where a plain one costs 1


def pack_nodes(structure: Structure, roots: np.ndarray) -> Nodes | None:
    """None if the tables would be too large, as for thousands of splits among thousands of categories."""
    is_leaf, is_cut, is_set, is_sum = (structure.kind == kind for kind in (LEAF, AXIS, CATEGORY, OBLIQUE))
    n_terms = structure.n_terms
    codes = structure.terms[np.repeat(is_set, n_terms)].astype(np.int64)
    # A set's table has an entry for missing, one for each code up to its last, and one for all others.
    sizes = np.where(n_terms[is_set] > 0, np.append(codes, 0)[np.cumsum(n_terms[is_set]) - 1] + 3, 2)
    n_entries = sizes.sum() + is_sum.sum() * n_terms[is_sum].max(initial=0)
    room = min(FREE_ENTRIES + ENTRIES_PER_ITEM * (structure.n_nodes + len(structure.terms)), 2**29)
    if n_entries > room or codes.min(initial=0) < 0:
        return None

    used = summed_features(structure)[1], structure.feature[is_cut], structure.feature[is_set]
    terms, numbers, categories = (np.flatnonzero(np.bincount(features)) for features in used)
    slots = Slots(len(terms), *np.cumsum([term_slots(len(terms)), len(numbers), len(categories)]).tolist())
    slot_of = np.full(structure.n_nodes, slots.total)
    slot_of[is_cut] = slots.numbers + np.searchsorted(numbers, used[1])
    slot_of[is_set] = slots.categories + np.searchsorted(categories, used[2])
    links = np.where(is_leaf, np.arange(structure.n_nodes), structure.left) | slot_of * SLOT << 32
    thresholds = np.empty(structure.n_nodes, np.uint64)
    _find_keys(np.ascontiguousarray(structure.threshold), thresholds)
    thresholds[is_leaf | is_set] = TOP_KEY

    table_start = len(_SHARED_SIDES) + run_starts(sizes)
    sides = np.ones(table_start[-1], np.uint8)
    sides[: len(_SHARED_SIDES)], sides[table_start[:-1]] = _SHARED_SIDES, ~structure.missing_left[is_set]
    sides[np.repeat(table_start[:-1], n_terms[is_set]) + codes + 1] = 0
    tables = np.ones((structure.n_nodes, 2), np.uint32)
    tables[:, 0] = _MISSING_GOES_RIGHT * (is_cut & ~structure.missing_left)
    tables[is_set, 0], tables[is_set, 1] = table_start[:-1], sizes - 1

    sums = pack_sums(structure, terms)
    return Nodes(
        features=np.concatenate([terms, numbers, categories]),
        slots=slots,
        roots=np.append(roots, structure.n_nodes),
        thresholds=thresholds,
        links=links.view(np.uint64),
        tables=tables.ravel(),
        sides=sides,
        has_categories=len(categories) > 0,
        sums=sums,
        step_cost=1 + TABLE_COST * (len(categories) > 0) + sum_cost(sums),
    )


@entry_point
def _find_keys(numbers: Floats, keys: Bits) -> None:
    for i in range(uint64(len(numbers))):
        keys[i] = number_key(numbers[i])
