"""Kernels that order a column. NumPy's SIMD sort does the bulk, on words that hold both value and row."""

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.structs import Bits, BitTable, Longs, Words
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING
from treesmith.tree.predict_kernels import Rows

MISSING_KEY = np.uint64(2**64 - 1)
SIGN_BIT = np.uint64(2**63)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MAX_HASHED = 2048  # distinct values that are found without sorting
HASH_ROOM = MAX_HASHED + (8 << MAX_HASHED.bit_length())
MAX_INSERTION = 32


@inline_kernel
def key_of(value: float) -> np.uint64:
    """An unsigned integer that sorts as the number does, and is MISSING_KEY for NaN."""
    bits = np.float64(value + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    return bits ^ (uint64(int64(bits) >> 63) | SIGN_BIT) | uint64(-int64(value != value))


@inline_kernel
def _value_of(key: np.uint64) -> float:
    return np.uint64(key ^ (uint64(int64(~key) >> 63) | SIGN_BIT)).view(np.float64)


@inline_kernel
def _bit_length(word: int) -> int:
    length = uint64(0)
    while length < 64 and uint64(word) >> length:
        length += uint64(1)
    return length


@entry_point
def read_keys(rows: Rows, features: Longs, keys: BitTable) -> None:
    n_rows = keys.shape[1]
    for first in range(0, n_rows, 256):
        for k, feature in enumerate(features):
            out, values = keys[k, first : first + 256], rows.values[feature * rows.column_stride :]
            for i in range(len(out)):
                out[i] = key_of(np.float64(values[uint64((first + i) * rows.row_stride)]))


@entry_point
def bin_or_pack(keys: Bits, max_bins: int, bins: Words, packed: Bits, table: Bits) -> tuple[int, bool, int]:
    """Bin a column with few values, and count its bins; otherwise pack it for sorting, and return 0.

    Also returns whether the values are whole, and a row where one is infinite, or -1. `table` is
    room for a hash table, of HASH_ROOM words.
    """
    low, high, is_whole = MISSING_KEY, uint64(0), True
    for i in range(len(keys)):
        key, value = keys[i], _value_of(keys[i])
        low, high = min(low, key), max(high, key + uint64(1))  # a missing key wraps round to 0
        is_whole &= not np.floor(value) < value
    if high and (np.isinf(_value_of(low)) or np.isinf(_value_of(high - uint64(1)))):
        for row in range(len(keys)):
            if np.isinf(_value_of(keys[row])):
                return 0, False, row
    n_bins = _bin_by_hash(keys, min(max_bins, MAX_HASHED), bins, table)
    if not n_bins:
        row_bits = _bit_length(len(keys))
        dropped = uint64(max(int64(_bit_length(high - low) + row_bits) - 63, 0))
        # Missing values get a number of their own, as they must not share a value's leading bits.
        high = (high - low >> dropped) + uint64(1)
        for row in range(len(keys)):
            packed[row] = min(keys[row] - low >> dropped, high) << row_bits | uint64(row)
    return n_bins, is_whole, -1


@kernel
def _bin_by_hash(keys: np.ndarray, max_bins: int, bins: np.ndarray, table: np.ndarray) -> int:
    slot_bits = _bit_length(max_bins) + uint64(3)
    distinct = table[:MAX_HASHED].view(np.uint32)  # slots, kept in order of key
    slots = table[MAX_HASHED : MAX_HASHED + (1 << slot_bits)]
    slots[:] = 0  # no value has the key 0
    n_distinct = 0
    for row in range(len(keys)):
        key = keys[row]
        slot = ((key ^ key >> uint64(32)) * GOLDEN) >> (uint64(64) - slot_bits)
        while slots[slot] != key:
            if slots[slot]:
                slot = (slot + uint64(1)) & uint64(len(slots) - 1)
            elif n_distinct == max_bins or (n_distinct == 128 and row < 132):  # nearly all differ
                return 0
            else:
                slots[slot], place = key, n_distinct
                while place and slots[distinct[place - 1]] > key:
                    distinct[place] = distinct[place - 1]
                    place -= 1
                distinct[place] = slot
                n_distinct += 1
        bins[row] = slot
    has_missing = slots[distinct[n_distinct - 1]] == MISSING_KEY
    for bin_index in range(n_distinct):
        slots[distinct[bin_index]] = bin_index
    for row in range(len(keys)):
        bins[row] = slots[bins[row]]
    return n_distinct + 1 - has_missing


@entry_point
def list_entries(keys: Bits, packed: Bits, entries: Words) -> int:
    """Turn sorted words into entries, and count the distinct values; -1 if sorting must be redone.

    A word holds only a value's leading bits, so neighbours that agree in those are put in order here.
    """
    row_bits = _bit_length(len(keys))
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
    bin_index = -1
    for entry in ranks:
        bin_index += entry & CUT_BEFORE
        spare[entry >> ENTRY_SHIFT] = bin_index
    for row in range(len(ranks)):
        ranks[row] = spare[row]
