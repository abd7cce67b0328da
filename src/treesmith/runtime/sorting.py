"""Sort within a kernel, which cannot call NumPy's sort. A word is a 32-bit key above a 32-bit item."""

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64

MAX_COUNTED = 48  # words that are sorted by counting the smaller ones
RADIX_ROOM = 128  # `spare` needs so many more words than there are to sort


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


@inline_kernel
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
