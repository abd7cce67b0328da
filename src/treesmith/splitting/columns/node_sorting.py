"""Sort a node's rows into entries. A word is a 32-bit key above a 32-bit item."""

import numpy as np

from treesmith.runtime.intrinsics import count_bits
from treesmith.runtime.jit import inline_kernel, int64, kernel, uint32, uint64
from treesmith.runtime.sorting import sort_by_key
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING
from treesmith.splitting.words import WORD_LANES, lanes_below, load_words

MISSING_SHORT_KEY = np.uint32(2**32 - 1)
PLACE_BITS = 6
MAX_RANKED = 2**PLACE_BITS  # rows, whose bin and place fit in 32 bits


@inline_kernel
def short_key_of(value: float) -> int:
    """A word whose key sorts as the number does in single precision, and is MISSING_SHORT_KEY for NaN."""
    bits = int64(np.float32(value + 0.0).view(np.int32))
    return uint64(bits ^ (bits >> 31 | 1 << 31) | -int64(value != value)) << uint64(32)


@inline_kernel
def sort_into_entries(words: np.ndarray, spare: np.ndarray, missing_key: int, entries: np.ndarray) -> None:
    """Sort words whose items are positions, and turn them into entries. No key is above `missing_key`."""
    sort_by_key(words, spare, missing_key)
    previous = ~uint64(0)
    for i in range(uint64(len(words))):
        key = words[i] >> uint64(32)
        flags = (key != previous) * CUT_BEFORE | (key == missing_key) * MISSING
        entries[i] = uint32(words[i]) << ENTRY_SHIFT | flags
        previous = key


@kernel
def rank_into_entries(bins: np.ndarray, spare: np.ndarray, start: int, missing_bin: int) -> None:
    """Turn the bins of a few positions into entries. A key's rank is the number of smaller keys."""
    n_rows, keys, ranked = len(bins), spare[:MAX_RANKED], spare[MAX_RANKED:]
    for i in range(uint64(n_rows)):
        keys[i] = bins[i] << PLACE_BITS | i
    lanes = -1 if n_rows == MAX_RANKED else (1 << n_rows) - 1
    for i in range(uint64(n_rows)):
        smaller = lanes_below(load_words(keys, 0), keys[i])
        if n_rows > WORD_LANES:
            for first in range(WORD_LANES, MAX_RANKED, WORD_LANES):
                smaller |= lanes_below(load_words(keys, first), keys[i]) << first
        ranked[uint64(count_bits(smaller & lanes))] = keys[i]
    previous = -1
    for i in range(uint64(n_rows)):
        bin_index, position = int64(ranked[i] >> PLACE_BITS), start + (ranked[i] & MAX_RANKED - 1)
        flags = (bin_index != previous) * CUT_BEFORE | (bin_index == missing_bin) * MISSING
        bins[i] = position << ENTRY_SHIFT | flags
        previous = bin_index
