"""Give each row a bin, without sorting, in the columns of categories and those that have few values."""

import numpy as np

from treesmith.data.schema import MAX_EXHAUSTIVE_CATEGORIES
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.float_keys import value_of
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64
from treesmith.runtime.structs import Bits, BitTable, Longs, Words
from treesmith.splitting.columns.sorting import MISSING_KEY, bit_length, key_range, read_keys
from treesmith.splitting.records import CATEGORICAL, HISTOGRAM, MAX_BYTE_BINS
from treesmith.splitting.state import RankedColumns
from treesmith.tree.flat_rows import Rows

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MAX_HASHED = 2048  # distinct values
TABLE_ROOM = 2 * MAX_HASHED + (8 << MAX_HASHED.bit_length())  # for a hash table, or twice as many counts
COUNTS_PER_ROW = 4  # whole numbers that are spread more thinly are hashed


@entry_point
def bin_columns(
    rows: Rows,
    features: Longs,
    max_bins: int,
    columns: RankedColumns,
    keys: BitTable,
    codes: Words,
    table: Bits,
) -> tuple[int, int]:
    """Read these features' keys. One that has too many values is left with no bins, to be sorted.

    Returns a feature and a row that are infinite, or -1 twice. `table` has TABLE_ROOM words or more.
    """
    read_keys(rows, features, keys)
    for k, feature in enumerate(features):
        low, high = key_range(keys[k])
        least, greatest = (value_of(low), value_of(high - uint64(1))) if high else (0.0, 0.0)
        if np.isinf(least) or np.isinf(greatest):
            for row, key in enumerate(keys[k]):
                if np.isinf(value_of(key)):
                    return feature, row
        columns.has_gaps[feature], is_whole = _has_gaps_and_is_whole(keys[k])
        bin_of_code, n_bins = table.view(np.uint32), 0
        if columns.layouts[feature] == CATEGORICAL:
            counts = _count(keys[k], 0.0, int(greatest) + 1, codes, bin_of_code)
            n_bins, columns.rare_bin[feature] = _bin_categories(counts)
        elif is_whole and greatest - least < min(COUNTS_PER_ROW * len(codes), 2 * TABLE_ROOM - 2):
            n_bins = _bin_numbers(_count(keys[k], least, int(greatest - least) + 1, codes, bin_of_code))
            n_bins = n_bins if n_bins - 1 + columns.has_gaps[feature] <= max_bins else 0
        else:
            n_bins = _bin_by_hash(keys[k], min(max_bins, MAX_HASHED), codes, table)
        if n_bins:
            _write_bins(codes, bin_of_code, n_bins, columns.ranks[feature])
        if columns.layouts[feature] != CATEGORICAL:
            columns.grain[feature] = is_whole
            columns.layouts[feature] = HISTOGRAM if n_bins else columns.layouts[feature]
        columns.n_bins[feature] = n_bins
    return -1, -1


@kernel
def _has_gaps_and_is_whole(keys: np.ndarray) -> tuple[bool, bool]:
    has_gaps, is_whole = False, True
    for i in range(uint64(len(keys))):
        has_gaps |= keys[i] == MISSING_KEY
        is_whole &= not np.floor(value_of(keys[i])) < value_of(keys[i])
    return has_gaps, is_whole


@kernel
def _count(keys: np.ndarray, least: float, n_codes: int, codes: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Code whole numbers by their distance from the least, and count each code. The last is for gaps."""
    counts = room[: n_codes + 1]
    counts[:] = 0
    for i in range(uint64(len(keys))):
        codes[i] = np.int32(n_codes if keys[i] == MISSING_KEY else value_of(keys[i]) - least)
    for i in range(uint64(len(keys))):
        counts[codes[i]] += 1
    return counts


@inline_kernel
def _bin_numbers(counts: np.ndarray) -> int:
    """Replace each code's count by its bin, and return the number of bins."""
    n_values = 0
    for code in range(uint64(len(counts) - 1)):
        counts[code], n_values = n_values, n_values + (counts[code] > 0)
    counts[len(counts) - 1] = n_values
    return n_values + 1


@inline_kernel
def _bin_categories(counts: np.ndarray) -> tuple[int, int]:
    """Likewise, and also returns the rare bin or -1.

    Among many categories, one seen only once says nothing about new rows, so those share a bin.
    """
    n_seen = n_repeated = 0
    for count in counts[:-1]:
        n_seen, n_repeated = n_seen + (count > 0), n_repeated + (count > 1)
    has_many = n_seen > MAX_EXHAUSTIVE_CATEGORIES
    n_kept, next_bin = n_repeated if has_many else n_seen, 0
    for code in range(len(counts) - 1):
        is_kept = counts[code] > (1 if has_many else 0)
        counts[code] = next_bin if is_kept else n_kept
        next_bin += is_kept
    counts[len(counts) - 1] = n_kept + 1
    return n_kept + 2, n_kept if has_many else -1


@kernel
def _bin_by_hash(keys: np.ndarray, max_bins: int, codes: np.ndarray, table: np.ndarray) -> int:
    """Number the values as they come, and leave each code's bin at the start of `table`. 0 if too many."""
    slot_bits = bit_length(max_bins) + uint64(3)
    bin_of_code, distinct = table[:MAX_HASHED].view(np.uint32), table[MAX_HASHED : 2 * MAX_HASHED]
    slots = table[2 * MAX_HASHED :].view(np.uint32)[: 1 << slot_bits]  # a code plus 1, or 0 if empty
    slots[:] = 0
    n_distinct = 0
    for row in range(uint64(len(keys))):
        key = keys[row]
        slot = ((key ^ key >> uint64(32)) * GOLDEN) >> (uint64(64) - slot_bits)
        while slots[slot] and distinct[uint32(slots[slot] - 1)] != key:
            slot = (slot + uint64(1)) & uint64(len(slots) - 1)
        if not slots[slot]:
            if n_distinct == max_bins or (n_distinct == 128 and row < 132):  # nearly all differ
                return 0
            distinct[n_distinct] = key
            n_distinct += 1
            slots[slot] = n_distinct
        codes[row] = slots[slot] - 1
    n_bins = n_distinct + 1
    for code in range(uint64(n_distinct)):
        n_smaller = 0
        for other in range(uint64(n_distinct)):
            n_smaller += distinct[other] < distinct[code]
        bin_of_code[code] = n_smaller
        n_bins -= distinct[code] == MISSING_KEY
    return n_bins


@inline_kernel
def _write_bins(codes: np.ndarray, bin_of_code: np.ndarray, n_bins: int, bins: np.ndarray) -> None:
    if n_bins <= MAX_BYTE_BINS:
        small_bins = bins.view(np.uint8)
        for row in range(uint64(len(codes))):
            small_bins[row] = bin_of_code[codes[row]]
    else:
        for row in range(uint64(len(codes))):
            bins[row] = bin_of_code[codes[row]]
