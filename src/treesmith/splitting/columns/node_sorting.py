"""Sort a node's rows into entries. A word is a 32-bit key above a 32-bit item."""

import numpy as np

from treesmith.runtime.jit import inline_kernel, int64, uint32, uint64
from treesmith.runtime.sorting import sort_by_key
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING

MISSING_SHORT_KEY = np.uint32(2**32 - 1)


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
