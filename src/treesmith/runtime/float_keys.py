"""Floats as *keys*: unsigned integers in the same order, which are quicker to compare and to sort."""

import numpy as np

from treesmith.runtime.jit import inline_kernel, int64, uint64

_SIGN = np.uint64(2**63)


@inline_kernel
def key_of(value: float) -> int:
    """For a number that is not NaN. Its key is above 1, and below the largest integer."""
    bits = np.float64(value + 0.0).view(np.int64)  # adding 0 turns -0.0 into 0.0
    return uint64(bits) ^ (uint64(bits >> int64(63)) | _SIGN)


@inline_kernel
def value_of(key: int) -> float:
    """The inverse of `key_of`. The largest integer gives NaN."""
    return np.uint64(key ^ (uint64(int64(~key) >> 63) | _SIGN)).view(np.float64)
