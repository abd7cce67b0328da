"""Single values of a table, in the forms that a model keeps them in.

`to_python` copies from this file, so it knows NumPy's and pandas' types only by their names and methods.
"""

import datetime
import decimal
from typing import Any

Category = str | int | float | bool

EPOCH = datetime.datetime(1970, 1, 1)
MAX_EXACT_INTEGER = 2**53  # float64 holds every whole number up to this one
_MICROSECOND = datetime.timedelta(microseconds=1)


def plain_category(level: Any) -> Category:
    """A level as a value that JSON can hold. 7.0 is 7, as one missing value turns integers into floats."""
    level = level.item() if type(level).__module__ == "numpy" else level
    if isinstance(level, decimal.Decimal):
        level = int(level) if level.is_finite() and level == int(level) else float(level)
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def exact_number(level: Any, rounded: float) -> int | float:
    """A level's value without the rounding, if it is a whole number or the text of one."""
    exact = plain_category(level)
    if isinstance(exact, str):
        return int(exact) if exact.strip().removeprefix("-").isdecimal() else rounded
    return exact


def is_missing(item: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA gives no boolean at all."""
    same = item == item
    return item is None or type(same).__name__ != "bool" or not same


def is_date_type(found: type) -> bool:
    return issubclass(found, datetime.date) or found.__name__ == "datetime64"


def is_period(level: Any) -> bool:
    return type(level).__name__ == "Period" and hasattr(level, "asfreq")


def read_moment(level: Any) -> tuple[float, bool]:
    """A date, its ISO text or a period's start as microseconds since 1970, and whether it has a time zone."""
    if not isinstance(level, str):
        if is_period(level):
            return float(level.asfreq("us", "start").ordinal), False
        if type(level).__name__ == "datetime64":
            return float(level.astype("datetime64[us]").astype("int64")), False
        level = str(level)
    moment = datetime.datetime.fromisoformat(level)
    if is_zoned := moment.tzinfo is not None:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return (moment - EPOCH) // _MICROSECOND, is_zoned
