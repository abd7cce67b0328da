"""The columns of a Polars DataFrame that can be read where they lie."""

import itertools
from typing import Any

import narwhals as nw
import numpy as np

from treesmith.data.long_integers import has_long_numbers
from treesmith.data.values import Values

NULL_CODE = 2**32 - 1  # -1, when read as a signed number
# All Categorical columns share one list of levels. Where it is longer than this, their text is read instead.
MAX_LEVELS = 300
MAX_LEVELS_PER_ROW = 1 / 8

_NUMBER_TYPES = {
    "Float32",
    "Float64",
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
}


def read_polars_numbers(series: Any) -> Values | None:
    """None if NumPy has no such type, or would round the numbers to hold their nulls as NaN."""
    dtype = series.dtype
    if type(dtype).__name__ not in _NUMBER_TYPES:
        return None
    array = series.to_numpy()
    is_rounded = array.dtype.kind == "f" and dtype.is_integer() and has_long_numbers(array)
    return None if is_rounded else Values("number", array)


def read_polars_text(series: Any) -> Values | None:
    """None if this is no text, or has no values. A cast to a private list of categories takes one pass."""
    pl = nw.dependencies.get_polars()
    if series.dtype != pl.String or not hasattr(pl, "Categories") or series.null_count() == len(series):
        return None
    coded = series.cast(pl.Categorical(pl.Categories.random()))
    levels = [level or "" for level in coded.dtype.categories]
    return Values("category", polars_category_codes(coded.to_frame())[0], levels)


def polars_category_codes(frame: Any) -> dict[int, np.ndarray]:
    """The codes of each Categorical and Enum column, by position. One query is faster than one for each."""
    pl = nw.dependencies.get_polars()
    positions: dict[bool, list[int]] = {}
    for position, series in enumerate(frame.get_columns()):
        # An old version's Categorical does not list its levels.
        if hasattr(series.dtype, "categories"):
            positions.setdefault(series.null_count() > 0, []).append(position)
    queries = {has_nulls: pl.nth(group).to_physical() for has_nulls, group in positions.items()}
    if True in queries:
        queries[True] = queries[True].fill_null(pl.lit(NULL_CODE, pl.UInt32))
    arrays = (
        [series.to_numpy() for series in frame.select(*queries.values()).get_columns()] if queries else []
    )
    signed = (array.view(np.int32) if array.dtype == np.uint32 else array for array in arrays)
    return dict(zip(itertools.chain(*positions.values()), signed, strict=True))


def read_polars_categories(dtype: Any, codes: np.ndarray) -> Values | None:
    """None if the column has no values, or if its codes are spread too widely."""
    if not len(codes) or (high := int(codes.max())) < 0:
        return None
    if isinstance(dtype, nw.dependencies.get_polars().Enum):
        return Values("category", codes, dtype.categories.to_list(), is_declared=True, is_ordered=True)
    if high > MAX_LEVELS + MAX_LEVELS_PER_ROW * len(codes):
        return None
    low = int(codes.view(f"u{codes.itemsize}").min())
    # A code that Polars has only reserved has no level. No row has it, or one below `low`, so any will do.
    levels = list(map(dtype.categories.__getitem__, range(low, high + 1)))
    return Values("category", codes, [levels[0]] * low + [level or "" for level in levels], is_declared=True)
