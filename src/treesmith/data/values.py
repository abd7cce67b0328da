"""One column of a table, whichever library holds it, as numbers or as codes into a list of levels."""

import datetime
import decimal
import itertools
import numbers
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from treesmith.data.schema import Category, Kind

_EPOCH = datetime.datetime(1970, 1, 1)


class Values(NamedTuple):
    """A column's contents. With `levels`, `array` indexes them, and -1 is missing; without, NaN is."""

    kind: Kind
    array: np.ndarray
    levels: list[Any] | None = None
    time_zone: str | None = None


def read_series(series: nw.Series, label: str) -> Values:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Values("boolean" if dtype == nw.Boolean else "number", _read_numbers(series))
    if dtype in (nw.Date, nw.Datetime):
        moments = series.dt.timestamp("us").cast(nw.Float64).to_numpy()
        return Values("date", moments, time_zone=getattr(dtype, "time_zone", None))
    if dtype.is_nested() or dtype in (nw.Duration, nw.Time, nw.Binary):
        raise TypeError(f"Column {label} holds {dtype} values; turn it into numbers, dates or text.")
    native = series.to_native()
    if dtype in (nw.Object, nw.Unknown):
        return _read_objects(series.to_numpy(), label)
    if hasattr(native, "factorize"):  # pandas does in one pass what takes narwhals a join
        try:
            codes, levels = native.factorize()
        except TypeError:  # narwhals judges an object column by its first values
            return _read_objects(native.to_numpy(), label)
        values = Values("category", codes, levels.tolist())
        return _by_contents(values, label) if native.dtype == object else values
    if dtype == nw.Categorical and series.implementation.is_pyarrow():  # whose levels need not be text
        decoded = nw.from_native(native.cast(native.type.value_type), series_only=True)
        return with_levels(read_series(decoded, label))
    series = series.cast(nw.String) if dtype in (nw.Categorical, nw.Enum) else series
    levels = series.drop_nulls().unique().to_list()
    if not levels:
        return Values("category", np.full(len(series), -1), [])
    codes = series.replace_strict(levels, range(len(levels)), default=-1, return_dtype=nw.Int32)
    return Values("category", codes.to_numpy(), levels)


def _read_numbers(series: nw.Series) -> np.ndarray:
    """Whole numbers too long for a float stay exact, since they may be the codes of categories."""
    if series.dtype not in (nw.Int64, nw.UInt64):
        return series.cast(nw.Float64).to_numpy()
    if not series.null_count():
        return series.to_numpy()
    exact = series.fill_null(0).to_numpy()
    is_long = max(int(exact.max()), -int(exact.min())) > 2**53
    return np.where(series.is_null().to_numpy(), np.nan, exact.astype(object if is_long else np.float64))


def read_vector(vector: np.ndarray, label: str) -> Values:
    """Read a column of a NumPy array."""
    if vector.dtype.kind in "biuf":
        return Values("boolean" if vector.dtype.kind == "b" else "number", vector)
    if vector.dtype.kind == "M":
        moments = vector.astype("datetime64[us]")
        return Values("date", np.where(np.isnat(moments), np.nan, moments.astype(np.int64)))
    if vector.dtype.kind in "mc":
        raise TypeError(f"Column {label} holds {vector.dtype} values; turn it into numbers, dates or text.")
    return _read_objects(vector, label)


def used_levels(values: Values) -> list[Any]:
    """A categorical type may list levels that no row has."""
    is_used = np.zeros(len(values.levels or ()) + 1, bool)
    is_used[values.array.astype(np.intp, copy=False)] = True
    return list(itertools.compress(values.levels or (), is_used))


def with_levels(values: Values) -> Values:
    """Treat any column as categories."""
    if values.levels is not None:
        return values
    present = values.array == values.array
    distinct, inverse = np.unique(values.array[present], return_inverse=True)
    codes = np.full(len(present), -1)
    codes[present] = inverse
    levels = distinct.astype(bool).tolist() if values.kind == "boolean" else distinct.tolist()
    if values.kind == "date":
        levels = [_EPOCH + datetime.timedelta(microseconds=level) for level in levels]
    return Values("category", codes, levels)


def without_levels(values: Values, kind: Kind, label: str) -> Values:
    """Treat levels as numbers, booleans or dates."""
    assert values.levels is not None
    table = np.full(len(values.levels) + 1, np.nan)  # the last entry serves code -1
    has_zone = set()
    for code, level in enumerate(values.levels):
        try:
            table[code], is_zoned = read_moment(level) if kind == "date" else (float(level), False)
            has_zone.add(is_zoned)
        except (TypeError, ValueError):
            if len(rows := np.flatnonzero(values.array == code)):
                raise ValueError(
                    f"Column {label} should hold {kind}s, but row {rows[0]} has {level!r}."
                ) from None
    if len(has_zone) > 1:
        raise ValueError(f"Column {label} holds dates both with and without a time zone.")
    return Values(kind, table[values.array], time_zone="UTC" if any(has_zone) else None)


def plain_category(level: Any) -> Category:
    """A level as a value that JSON can hold. 7.0 is 7, as one missing value turns integers into floats."""
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def _read_objects(vector: np.ndarray, label: str) -> Values:
    code_of: dict[Any, int] = {}
    try:
        codes = np.array([code_of.setdefault(item, len(code_of)) for item in vector.tolist()], np.intp)
    except TypeError as error:
        raise TypeError(
            f"Column {label}: each argument must be a string, a number or a date ({error})."
        ) from None
    present = np.array([not _is_missing(level) for level in code_of], bool)
    renumbered = np.where(present, np.cumsum(present) - 1, -1)
    levels = [level for level, keep in zip(code_of, present, strict=True) if keep]
    return _by_contents(Values("category", renumbered[codes], levels), label)


def _by_contents(values: Values, label: str) -> Values:
    """Python objects that are all booleans, all numbers or all dates are no categories."""
    types = set(map(type, values.levels or ()))
    families: dict[Kind, Any] = {
        "number": (numbers.Real, decimal.Decimal),
        "date": (datetime.date, np.datetime64),
    }
    if types and types <= {bool, np.bool_}:
        return without_levels(values, "boolean", label)
    for kind, family in families.items():
        if all(issubclass(found, family) for found in types):
            return without_levels(values, kind, label)
    return values


def _is_missing(item: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA gives no boolean at all.
    same = item == item
    return item is None or not isinstance(same, bool | np.bool_) or not same


def read_moment(level: Any) -> tuple[float, bool]:
    """A date or its ISO text as microseconds since 1970, and whether it has a time zone."""
    if isinstance(level, np.datetime64):
        return float(level.astype("datetime64[us]").astype(np.int64)), False
    moment = datetime.datetime.fromisoformat(level if isinstance(level, str) else str(level))
    if is_zoned := moment.tzinfo is not None:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return (moment - _EPOCH) // datetime.timedelta(microseconds=1), is_zoned
