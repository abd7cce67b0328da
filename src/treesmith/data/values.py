"""One column of a table, whichever library holds it, as numbers or as codes into a list of levels."""

import datetime
import decimal
import itertools
import numbers
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from treesmith.data.long_integers import has_long_numbers
from treesmith.data.scalars import EPOCH, exact_number, is_date_type, is_missing, plain_category, read_moment
from treesmith.data.schema import Kind, common_order


class Values(NamedTuple):
    """A column's contents: numbers with NaN for missing or, given `levels`, codes into them with -1."""

    kind: Kind
    array: np.ndarray
    levels: list[Any] | None = None
    time_zone: str | None = None
    is_declared: bool = False  # whether the column has a categorical type
    is_ordered: bool = False  # whether that type declares `levels` to run from the lowest to the highest


def read_column(series: nw.Series, label: str) -> Values:
    """Read a column of a DataFrame, with every level that its type declares."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        if native.dtype.name == "category":
            return read_pandas_categorical(native.array)
        if hasattr(native.dtype, "pyarrow_dtype"):
            return _read_arrow(native.array.__arrow_array__(), label)
    elif series.implementation.is_pyarrow():
        pa = nw.dependencies.get_pyarrow()
        if pa.types.is_dictionary(native.type):
            return _read_dictionary(native, label)
        if pa.types.is_string_view(native.type):  # which few of Arrow's functions take
            series = nw.from_native(native.cast(pa.large_string()), series_only=True)
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Values("boolean" if dtype == nw.Boolean else "number", _read_numbers(series))
    if dtype in (nw.Date, nw.Datetime):
        moments = _read_floats(series.dt.timestamp("us"))
        return Values("date", moments, time_zone=getattr(dtype, "time_zone", None))
    if dtype.is_nested() or dtype in (nw.Duration, nw.Time, nw.Binary):
        raise _unsupported(label, dtype)
    if dtype in (nw.Object, nw.Unknown):
        return _read_objects(series.to_numpy(), label)
    if hasattr(native, "factorize"):  # pandas does in one pass what takes narwhals a join
        try:
            codes, levels = native.factorize()
        except TypeError:  # narwhals judges an object column by its first values
            return _read_objects(native.to_numpy(), label)
        values = Values("category", codes, levels.tolist())
        return _by_contents(values, label) if native.dtype == object else values
    is_declared = dtype in (nw.Categorical, nw.Enum)
    series = series.cast(nw.String) if is_declared else series
    # Polars sorts and compares an Enum in the order of its categories.
    levels = list(dtype.categories) if isinstance(dtype, nw.Enum) else series.drop_nulls().unique().to_list()
    if not levels:
        return Values("category", np.full(len(series), -1), [])
    codes = series.replace_strict(levels, range(len(levels)), default=-1, return_dtype=nw.Int32)
    return Values("category", codes.to_numpy(), levels, is_declared=is_declared, is_ordered=dtype == nw.Enum)


def read_pandas_categorical(array: Any) -> Values:
    levels = array.dtype.categories.tolist()
    return Values("category", array.codes, levels, is_declared=True, is_ordered=array.dtype.ordered)


def _read_arrow(array: Any, label: str) -> Values:
    column = nw.dependencies.get_pyarrow().chunked_array(getattr(array, "chunks", [array]), array.type)
    return read_column(nw.from_native(column, series_only=True), label)


def _read_dictionary(column: Any, label: str) -> Values:
    """Each chunk of an Arrow column has its own dictionary, whose entries may repeat or be null."""
    code_of: dict[Any, int] = {}
    orders, codes = [], [np.empty(0, np.intp)]
    for chunk in column.chunks:
        entries = with_levels(_read_arrow(chunk.dictionary, label))
        level_codes = [code_of.setdefault(level, len(code_of)) for level in entries.levels or ()]
        entry_codes = np.array([*level_codes, -1], np.intp)[np.append(entries.array, -1)]
        codes.append(entry_codes[chunk.indices.cast("int64").fill_null(-1).to_numpy()])
        orders.append(entry_codes[entry_codes >= 0])
    values = Values("category", np.concatenate(codes), list(code_of), is_declared=True)
    if not column.type.ordered:
        return values
    names = [plain_category(level) for level in code_of]
    order = common_order([tuple(dict.fromkeys(names[code] for code in part)) for part in orders], label)
    rank_of = {name: rank for rank, name in enumerate(order)}
    ranks = np.array([*(rank_of[name] for name in names), -1])
    level_of = dict(zip(names, code_of, strict=True))
    return values._replace(array=ranks[values.array], levels=list(map(level_of.get, order)), is_ordered=True)


def _read_numbers(series: nw.Series) -> np.ndarray:
    """Whole numbers too long for a float stay exact, as integers or as Python objects."""
    dtype = series.dtype
    if dtype in (nw.Int64, nw.UInt64) and not series.null_count():
        return series.to_numpy()
    floats = _read_floats(series)
    if dtype.is_float() or not has_long_numbers(floats):
        return floats
    exact = [np.nan if is_missing(number) else plain_category(number) for number in series.to_list()]
    return np.array(exact, object)


def _read_floats(series: nw.Series) -> np.ndarray:
    if series.dtype.is_decimal():  # Arrow's cast of a decimal may miss the nearest float
        series = series.cast(nw.String)
    if series.implementation.is_pyarrow():  # a safe cast would refuse to round
        return series.to_native().cast("float64", safe=False).to_numpy()
    return series.cast(nw.Float64).to_numpy()


def read_vector(vector: np.ndarray, label: str) -> Values:
    """Read a column of a NumPy array."""
    if vector.dtype.kind in "biuf":
        return Values("boolean" if vector.dtype.kind == "b" else "number", vector)
    if vector.dtype.kind == "M":
        moments = vector.astype("datetime64[us]")
        return Values("date", np.where(np.isnat(moments), np.nan, moments.astype(np.int64)))
    if vector.dtype.kind in "mc":
        raise _unsupported(label, vector.dtype)
    return _read_objects(vector, label)


def used_levels(values: Values) -> dict[int, Any]:
    """The levels that some row has, by code. A categorical type may list others."""
    levels = values.levels or ()
    is_used = np.zeros(len(levels) + 1, bool)
    is_used[values.array.astype(np.intp, copy=False)] = True
    return dict(itertools.compress(enumerate(levels), is_used.tolist()))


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
        epoch = EPOCH.replace(tzinfo=datetime.UTC) if values.time_zone else EPOCH
        levels = [epoch + datetime.timedelta(microseconds=level) for level in levels]
    return Values("category", codes, levels)


def without_levels(values: Values, kind: Kind, label: str) -> Values:
    """Treat levels as numbers, booleans or dates."""
    assert values.levels is not None
    table = np.full(len(values.levels) + 1, np.nan)  # the last entry serves code -1
    has_zone = set()
    for code, level in used_levels(values).items():
        try:
            table[code], is_zoned = read_moment(level) if kind == "date" else (float(level), False)
            has_zone.add(is_zoned)
        except (TypeError, ValueError, OverflowError):
            row = (values.array == code).argmax()
            raise ValueError(f"Column {label} should hold {kind}s, but row {row} has {level!r}.") from None
    if len(has_zone) > 1:
        raise ValueError(f"Column {label} holds dates both with and without a time zone.")
    if kind == "number" and has_long_numbers(table):
        table = np.array([*map(exact_number, values.levels, table.tolist()), np.nan], object)
    return Values(kind, table[values.array], time_zone="UTC" if any(has_zone) else None)


def _read_objects(vector: np.ndarray, label: str) -> Values:
    items = vector.tolist()
    try:
        code_of = {level: code for code, level in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    except TypeError as error:
        raise TypeError(
            f"Column {label}: each argument must be a string, a number or a date ({error})."
        ) from None
    present = np.array([not is_missing(level) for level in code_of], bool)
    renumbered = np.where(present, np.cumsum(present) - 1, -1)
    levels = [level for level, keep in zip(code_of, present, strict=True) if keep]
    return _by_contents(Values("category", renumbered[codes], levels), label)


def _by_contents(values: Values, label: str) -> Values:
    """Read a column of Python objects as booleans, numbers or dates, if all its objects are such."""
    types = set(map(type, values.levels or ()))
    for found in types:
        if issubclass(found, datetime.time | datetime.timedelta | np.timedelta64):
            raise _unsupported(label, found.__name__)
    if types and types <= {bool, np.bool_}:
        return without_levels(values, "boolean", label)
    if all(issubclass(found, numbers.Real | decimal.Decimal) for found in types):
        return without_levels(values, "number", label)
    if all(map(is_date_type, types)):
        return without_levels(values, "date", label)
    return values


def _unsupported(label: str, held: object) -> TypeError:
    return TypeError(f"Column {label} holds {held} values; turn it into numbers, dates or text.")
