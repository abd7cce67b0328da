"""Single values of a table, in the forms that a model keeps them in."""

import datetime
import decimal
from typing import Any

import narwhals as nw
import numpy as np

Category = str | int | float | bool
AnyDate = datetime.date | np.datetime64

EPOCH = datetime.datetime(1970, 1, 1)
MAX_EXACT_INTEGER = 2**53  # float64 holds every whole number up to this one


def plain_category(level: Any) -> Category:
    """A level as a value that JSON can hold. 7.0 is 7, as one missing value turns integers into floats."""
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, decimal.Decimal):
        level = int(level) if level.is_finite() and level == int(level) else float(level)
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def is_period(level: Any) -> bool:
    pd = nw.dependencies.get_pandas()
    return pd is not None and isinstance(level, pd.Period)


def read_moment(level: Any) -> tuple[float, bool]:
    """A date, its ISO text or a period's start as microseconds since 1970, and whether it has a time zone."""
    if is_period(level):
        return float(level.asfreq("us", "start").ordinal), False
    if isinstance(level, np.datetime64):
        return float(level.astype("datetime64[us]").astype(np.int64)), False
    moment = datetime.datetime.fromisoformat(level if isinstance(level, str) else str(level))
    if is_zoned := moment.tzinfo is not None:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return (moment - EPOCH) // datetime.timedelta(microseconds=1), is_zoned
