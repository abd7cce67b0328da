"""A group's rows, laid out for the passes of a formula that is more than sums.

A pass function takes, after a formula's four arguments, the seven that `call_passes` adds. It follows a
*lane* for each of several cuts at once. The group's rows are numbered from 1. Rows 0, -1 and so on are the
*extra rows*, which a pass visits only where the metric has put numbers beside its rows: `np.r_[0, rates, 1]`.
"""

import numpy as np

from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.sorting import RADIX_ROOM, sort_by_key
from treesmith.runtime.structs import (
    Bits,
    Floats,
    FloatTable,
    Ints,
    IntTable,
    Longs,
    Shorts,
    Struct,
    WordTable,
)

PASS_LANES = 16  # the cuts that one pass follows
MAX_EXTRA_ROWS = 4
MAX_MEAN_REPEATS = 16  # where a weight repeats its row, weights may average this much
MAX_REPEATED_VALUES = 2**25  # and whatever they average, repeating may make so many numbers


class RowTable(Struct):
    """What passes read of every row of the table."""

    inputs: FloatTable  # (rows, inputs)
    ranks: WordTable  # (orders, rows): the row's place when the table is sorted. No two are equal


NO_ROWS = RowTable(inputs=np.empty((0, 0)), ranks=np.empty((0, 0), np.uint32))


class Arrangement(Struct):
    """One group's rows. Threads may share it."""

    n_rows: Longs  # one item
    records: FloatTable  # for each row, its weight and then its inputs
    sequences: IntTable  # the rows lie in the first order; this lists them in each other, from place 1 on
    places: Ints  # where each row lay among those that were given
    words: Bits  # for sorting


class Lanes(Struct):
    """What differs between the cuts that a pass follows."""

    sides: Shorts  # for each row, a bit for each lane in which it goes right
    stored: Floats  # the values that one pass leaves for another


def new_arrangement(table: RowTable, most_rows: int) -> Arrangement:
    return Arrangement(
        n_rows=np.zeros(1, np.int64),
        records=_from_row_zero(np.ones((most_rows + MAX_EXTRA_ROWS, table.inputs.shape[1] + 1))),
        sequences=np.zeros((len(table.ranks), most_rows + 1), np.int32),
        places=np.zeros(most_rows + 1, np.int32),
        words=np.empty(2 * most_rows + RADIX_ROOM, np.uint64),
    )


def new_lanes(n_stored: int, most_rows: int) -> Lanes:
    n_rows = most_rows + MAX_EXTRA_ROWS
    return Lanes(
        sides=_from_row_zero(np.zeros(n_rows, np.uint16)),
        stored=_from_row_zero(np.zeros((n_rows, n_stored))).ravel(),
    )


def _from_row_zero(memory: np.ndarray) -> np.ndarray:
    """A view before whose start lie the extra rows with negative numbers, which only machine code reads."""
    return memory[MAX_EXTRA_ROWS - 1 :]


@kernel
def arrange(
    table: RowTable, rows: np.ndarray, weights: np.ndarray, is_by_row: bool, repeats: bool, out: Arrangement
) -> bool:
    """Lay out these rows, and return whether any two differ.

    `weights` has an item for each row of the table if `is_by_row`, or else for each of `rows`; or none.
    If `repeats`, each row is listed as often as its weight.
    """
    words, n_given, largest = out.words, len(rows), len(table.inputs) - 1
    is_in_order = True
    for place in range(uint64(n_given)):
        rank = table.ranks[0, uint32(rows[place])] if len(table.ranks) else uint32(0)
        words[place] = uint64(rank) << uint64(32) | place
        is_in_order &= place == 0 or words[place - uint64(1)] < words[place]
    if not is_in_order:
        sort_by_key(words[:n_given], words[n_given:], largest)
    n_rows, differ = 0, False
    for i in range(uint64(n_given)):
        place = uint32(words[i])
        row = uint32(rows[place])
        weight = weights[row if is_by_row else place] if len(weights) else 1.0
        for _ in range(int64(weight) if repeats else int64(weight > 0)):
            n_rows += 1
            out.places[uint64(n_rows)] = place
            out.records[uint64(n_rows), 0] = 1.0 if repeats else weight
            for k in range(uint64(table.inputs.shape[1])):
                value = out.records[uint64(n_rows), k + uint64(1)] = table.inputs[row, k]
                differ |= value != out.records[1, k + uint64(1)]
    out.n_rows[0] = n_rows
    for order in range(1, len(table.ranks)):
        ranks, places, sequence = table.ranks[order], out.places[1:], out.sequences[order, 1:]
        for i in range(uint64(n_rows)):
            words[i] = uint64(ranks[uint32(rows[uint32(places[i])])]) << uint64(32) | i + uint64(1)
        sort_by_key(words[:n_rows], words[n_rows:], largest)
        for i in range(uint64(n_rows)):
            sequence[i] = uint32(words[i])
    return differ


@inline_kernel
def call_passes(
    address: int, left: np.ndarray, node: np.ndarray, out: np.ndarray, rows: Arrangement, lanes: Lanes
) -> None:
    records, sequences = rows.records, rows.sequences
    sizes = rows.n_rows[0], records.shape[1], sequences.shape[1]
    call(address, (left, node, out, int64(1), records, sequences, lanes.sides, lanes.stored, *sizes))
