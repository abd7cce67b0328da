"""Kernels that order a column. NumPy's SIMD sort does the bulk, on words that hold both value and row."""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.float_keys import key_of
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.structs import Bits, BitTable, Longs, Words
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING
from treesmith.tree.flat_rows import Rows

MISSING_KEY = np.uint64(2**64 - 1)
MAX_INSERTION = 32  # places that an insertion sort may move a value, before a full sort is quicker


@inline_kernel
def bit_length(word: int) -> int:
    length = uint64(0)
    while length < 64 and uint64(word) >> length:
        length += uint64(1)
    return length


@entry_point
def read_keys(rows: Rows, features: Longs, keys: BitTable) -> None:
    """Write a row of keys for each feature. NaN gets MISSING_KEY, which has every bit set."""
    n_rows = keys.shape[1]
    for first in range(0, n_rows, 256):
        for k, feature in enumerate(features):
            out, values = keys[k, first : first + 256], rows.values[feature * rows.column_stride :]
            for i in range(len(out)):
                value = np.float64(values[uint64((first + i) * rows.row_stride)])
                out[i] = key_of(value) | uint64(-int64(value != value))


@kernel
def key_range(keys: np.ndarray) -> tuple[np.uint64, np.uint64]:
    """The least key, and one more than the greatest that is not missing; 0 if all are."""
    low, high = MISSING_KEY, uint64(0)
    for i in range(uint64(len(keys))):
        low, high = min(low, keys[i]), max(high, keys[i] + uint64(1))  # a missing key wraps round to 0
    return low, high


def sort_into_column(keys: np.ndarray, packed: np.ndarray, entries: np.ndarray) -> int:
    """Fill the entries in order of key, and count the distinct values. `packed` is room to work in."""
    pack_keys(keys, packed)
    packed.sort()
    while (n_values := list_entries(keys, packed, entries)) < 0:
        packed[:] = np.argsort(keys)  # too many values agree in their leading bits
    return n_values


@entry_point
def pack_keys(keys: Bits, packed: Bits) -> None:
    """Put the leading bits of each key above the number of its row."""
    (low, high), row_bits = key_range(keys), bit_length(len(keys))
    dropped = uint64(max(int64(bit_length(high - low) + row_bits) - 63, 0))
    # Missing values get a number of their own, as they must not share a value's leading bits.
    high = (high - low >> dropped) + uint64(1)
    for row in range(len(keys)):
        packed[row] = min(keys[row] - low >> dropped, high) << row_bits | uint64(row)


@entry_point
def list_entries(keys: Bits, packed: Bits, entries: Words) -> int:
    """Turn sorted words into entries, and count the distinct values; -1 if sorting must be redone.

    A word holds only a value's leading bits, so neighbours that agree in those are put in order here.
    """
    row_bits = bit_length(len(keys))
    row_mask = (uint64(1) << row_bits) - uint64(1)
    n_values = 0
    for i in range(len(packed)):
        row = packed[i] & row_mask
        entries[i] = row << uint64(ENTRY_SHIFT) | uint64(CUT_BEFORE)
        n_values += 1
        if i == 0 or (packed[i] ^ packed[i - 1]) >> row_bits:
            continue
        place = i
        while place and keys[entries[place - 1] >> ENTRY_SHIFT] > keys[row]:
            if i - place == MAX_INSERTION:
                return -1
            entries[place], entries[place - 1] = entries[place - 1], entries[place]
            place -= 1
        if place and keys[entries[place - 1] >> ENTRY_SHIFT] == keys[row]:
            entries[place] ^= uint32(CUT_BEFORE)
            n_values -= 1
    last = len(entries) - 1
    while last >= 0 and keys[entries[last] >> ENTRY_SHIFT] == MISSING_KEY:
        entries[last] |= uint32(MISSING)
        last -= 1
    return n_values - (last < len(entries) - 1)


@entry_point
def entries_to_bins(ranks: Words, spare: Bits) -> None:
    """Replace a column's sorted entries by each row's bin."""
    bin_index = -1
    for entry in ranks:
        bin_index += entry & CUT_BEFORE
        spare[entry >> ENTRY_SHIFT] = bin_index
    for row in range(len(ranks)):
        ranks[row] = spare[row]
