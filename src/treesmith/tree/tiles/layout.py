"""How a tile holds its rows.

A tile has a *slot* of 64-bit words for each way in which the model uses a feature. Splits compare *keys*,
which are whole numbers, as a processor compares those in fewer steps than floats. `runtime/float_keys.py`
gives the key of a number.
"""

import numpy as np

from treesmith.runtime.jit import inline_kernel, uint64

TILE = 256  # rows
SLOT = TILE + 8  # words; the gap spreads one row's slots over the sets of the cache

MISSING_KEY = 0
TOP_KEY = 2**64 - 1  # no key is above this threshold
OTHER_CATEGORY = 2**32 - 1
MAX_CODE = 2**31
LAST_BIT = 63  # where a category's key is a single bit, this one stands for all the later categories

# What may be unusual about a tile's values.
HAS_MISSING = 1
HAS_NON_FINITE_TERMS = 2  # an oblique split's feature is missing or infinite

_WHOLE = 2.0**52  # adding it to a whole number leaves that number in the lowest bits


@inline_kernel
def category_key(value: float) -> int:
    """One more than a code."""
    shifted = np.float64(value + _WHOLE)
    is_code = (shifted - _WHOLE == value) & (value >= 0) & (value < MAX_CODE)
    code = shifted.view(np.uint64) & uint64(OTHER_CATEGORY)
    return code + uint64(1) if is_code else uint64(OTHER_CATEGORY)
