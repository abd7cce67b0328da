"""The nodes of some trees, packed for the rows of a tile."""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.float_keys import key_of
from treesmith.runtime.jit import uint64
from treesmith.runtime.structs import Bits, Bytes, Floats, Longs, Struct, Words
from treesmith.tree.builder import run_starts
from treesmith.tree.splits import ByKind, summed_features
from treesmith.tree.tiles.layout import LAST_BIT, SLOT, TOP_KEY
from treesmith.tree.tiles.sums import Sums, pack_sums, sum_cost, term_slots
from treesmith.tree.tree import AXIS, CATEGORY, LEAF, OBLIQUE, Structure

# Tables of categories and padded sums may have so many entries, and so many more for each node and term.
FREE_ENTRIES, ENTRIES_PER_ITEM = 4_000_000, 200

MASK_COST, TABLE_COST = 0.1, 0.7  # where a plain step costs 1

# `sides` begins with the two tables that all axis cuts share: for a missing value, and for any other.
_SHARED_SIDES = 0, 0, 1, 0
_MISSING_GOES_RIGHT = 2

_KINDS = ByKind("prediction in tiles", dict.fromkeys((AXIS, CATEGORY, OBLIQUE)))


class Slots(NamedTuple):
    """Where each kind of slot begins in a tile. The terms of the sums come first."""

    zeros: int
    numbers: int
    few_categories: int
    many_categories: int
    total: int  # the one slot for the sum at each row's node; it is the last


class Nodes(Struct):
    """The nodes of all the trees, end to end.

    A row goes right if its key, masked, is above the node's threshold, or if the node's table in `sides` has
    a 1 for the key. A larger key counts as the table's last. A leaf leads to itself.

    The key of one of a few categories is a single bit, which a set's mask keeps if it goes right. Sets among
    many categories, and the missing values of axis cuts, need the tables.
    """

    features: Longs  # of the slots of terms, numbers and categories
    slots: Slots
    roots: Longs  # one longer
    thresholds: Bits
    links: Bits  # the left child in the low half, and the offset of the node's slot in the high
    masks: Bits  # empty if no set needs one
    tables: Words  # two for each node: where its table begins, and the last key in it
    sides: Bytes
    has_many_categories: bool
    sums: Sums
    step_cost: float  # of a step of a walk, where a plain one costs 1


def pack_nodes(structure: Structure, roots: np.ndarray) -> Nodes | None:
    """None if the tables would be too large, as for thousands of splits among thousands of categories."""
    _KINDS.used_by(structure)  # which raises on any other kind
    is_leaf, is_cut, is_set, is_sum = (structure.kind == kind for kind in (LEAF, AXIS, CATEGORY, OBLIQUE))
    n_terms = structure.n_terms
    codes = structure.terms[np.repeat(is_set, n_terms)].astype(np.int64)
    last_codes = np.where(n_terms[is_set] > 0, np.append(codes, 0)[np.cumsum(n_terms[is_set]) - 1], -1)
    many = np.unique(structure.feature[is_set][last_codes + 1 >= LAST_BIT])
    has_table = is_set & np.isin(structure.feature, many)
    has_mask = is_set & ~has_table
    # A set's table has an entry for missing, one for each code up to its last, and one for all others.
    sizes = last_codes[has_table[is_set]] + 3
    n_entries = sizes.sum() + is_sum.sum() * n_terms[is_sum].max(initial=0)
    room = min(FREE_ENTRIES + ENTRIES_PER_ITEM * (structure.n_nodes + len(structure.terms)), 2**29)
    if n_entries > room or codes.min(initial=0) < 0:
        return None

    features, slots, slot_of = _assign_slots(structure, is_cut, has_mask, has_table)
    links = np.where(is_leaf, np.arange(structure.n_nodes), structure.left) | slot_of * SLOT << 32
    thresholds = np.empty(structure.n_nodes, np.uint64)
    _find_keys(np.ascontiguousarray(structure.threshold), thresholds)
    thresholds[is_leaf | has_table], thresholds[has_mask] = TOP_KEY, 0
    tables, sides = _pack_tables(structure, has_table, sizes)
    sums = pack_sums(structure, features[: slots.zeros])
    return Nodes(
        features=features,
        slots=slots,
        roots=np.append(roots, structure.n_nodes),
        thresholds=thresholds,
        links=links.view(np.uint64),
        masks=_pack_masks(structure, has_mask),
        tables=tables.ravel(),
        sides=sides,
        has_many_categories=len(many) > 0,
        sums=sums,
        step_cost=1 + MASK_COST * has_mask.any() + TABLE_COST * (len(many) > 0) + sum_cost(sums),
    )


def _assign_slots(structure: Structure, *groups: np.ndarray) -> tuple[np.ndarray, Slots, np.ndarray]:
    """Give a slot to each feature of the sums, and then to each feature of each group of marked nodes.

    Returns those features, where each kind of slot begins, and the slot that each node reads.
    """
    features = [np.unique(summed_features(structure)[1])]
    starts, slot_of = [term_slots(len(features[0]))], np.full(structure.n_nodes, -1, np.int64)
    for is_chosen in groups:
        is_used = np.bincount(structure.feature[is_chosen]) > 0
        slot_of[is_chosen] = (starts[-1] - 1 + np.cumsum(is_used))[structure.feature[is_chosen]]
        features.append(np.flatnonzero(is_used))
        starts.append(starts[-1] + len(features[-1]))
    slot_of[slot_of < 0] = starts[-1]  # sums and leaves
    return np.concatenate(features), Slots(len(features[0]), *starts), slot_of


def _pack_masks(structure: Structure, has_mask: np.ndarray) -> np.ndarray:
    if not has_mask.any():
        return np.empty(0, np.uint64)
    left_bits = (has_mask & structure.missing_left).astype(np.uint64)
    is_code = np.repeat(has_mask, structure.n_terms)
    bits = np.uint64(2) << structure.terms[is_code].astype(np.uint64)
    np.bitwise_or.at(left_bits, structure.term_owners[is_code], bits)
    return ~left_bits


def _pack_tables(
    structure: Structure, has_table: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    starts = len(_SHARED_SIDES) + run_starts(sizes)
    sides = np.ones(starts[-1], np.uint8)
    sides[: len(_SHARED_SIDES)], sides[starts[:-1]] = _SHARED_SIDES, ~structure.missing_left[has_table]
    codes = structure.terms[np.repeat(has_table, structure.n_terms)]
    sides[np.repeat(starts[:-1], structure.n_terms[has_table]) + codes + 1] = 0
    tables = np.ones((structure.n_nodes, 2), np.uint32)
    tables[:, 0] = _MISSING_GOES_RIGHT * ((structure.kind == AXIS) & ~structure.missing_left)
    tables[has_table, 0], tables[has_table, 1] = starts[:-1], sizes - 1
    return tables, sides


@entry_point
def _find_keys(numbers: Floats, keys: Bits) -> None:
    for i in range(uint64(len(numbers))):
        keys[i] = key_of(numbers[i])
