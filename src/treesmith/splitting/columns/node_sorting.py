"""Sort within a kernel, which cannot call NumPy's sort. A word is a 32-bit key above a 32-bit item."""

import numpy as np

from treesmith.runtime.jit import inline_kernel, int64, kernel, merged_kernel, uint32, uint64
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING

MISSING_SHORT_KEY = np.uint32(2**32 - 1)
MAX_COUNTED = 48  # words that are sorted by counting the smaller ones
RADIX_ROOM = 128  # `spare` needs so many more words than there are to sort, and twice MAX_COUNTED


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
def sort_by_key(words: np.ndarray, spare: np.ndarray, largest_key: int) -> None:
    """A rank sort or a radix sort. No branch depends on the data, so none is mispredicted."""
    n_words, source, target = uint64(len(words)), words, spare
    if n_words <= MAX_COUNTED:
        for i in range(n_words):
            place = uint64(0)
            for j in range(n_words):
                place += uint64(words[j] < words[i])
            spare[n_words + i] = place
        for i in range(n_words):
            spare[spare[n_words + i]] = words[i]
        source = spare
    else:
        places, shift = spare[len(words) : len(words) + RADIX_ROOM].view(np.uint32), uint64(0)
        while uint64(largest_key) >> shift:
            largest_byte = min(uint64(largest_key) >> shift, uint64(255))
            _radix_pass(source, target, n_words, shift + uint64(32), largest_byte, places)
            source, target, shift = target, source, shift + uint64(8)
    for i in range(n_words):
        words[i] = source[i]


@merged_kernel
def _radix_pass(
    source: np.ndarray, target: np.ndarray, n_words: int, shift: int, largest: int, places: np.ndarray
) -> None:
    places[:] = 0
    for i in range(n_words):
        places[source[i] >> shift & uint64(255)] += 1
    total = uint32(0)
    for byte in range(largest + uint64(1)):
        places[byte], total = total, uint32(total + places[byte])
    for i in range(n_words):
        word = source[i]
        byte = word >> shift & uint64(255)
        place = places[byte]
        places[byte], target[place] = place + 1, word
