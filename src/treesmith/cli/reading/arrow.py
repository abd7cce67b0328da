"""Operations on Arrow arrays that the readers share."""

from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ArrowArray: TypeAlias = pa.Array | pa.ChunkedArray

N_PROBED = 100  # cells that are tried first, so that a test which fails does so quickly


def as_mask(flags: ArrowArray) -> np.ndarray:
    """Arrow's booleans as NumPy's, with null for false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(texts: ArrowArray, pattern: str) -> np.ndarray:
    """Which texts match from start to end."""
    return as_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def any_contains(texts: ArrowArray, part: str) -> bool:
    return bool(pc.any(pc.match_substring(texts, part)).as_py())


def only(keep: ArrowArray | np.ndarray, values: ArrowArray) -> ArrowArray:
    """The values, with null where `keep` is false."""
    return pc.if_else(keep, values, pa.scalar(None, values.type))


def try_cast(values: ArrowArray, *types: pa.DataType) -> ArrowArray | None:
    """The values as the first of these types that all of them fit; None if there is none."""
    for target in types:
        with suppress(pa.ArrowInvalid):
            values[:N_PROBED].cast(target)  # Arrow is slow to fail on many cells
            return values.cast(target)
    return None


def holds_numbers(values: ArrowArray) -> bool:
    return pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
