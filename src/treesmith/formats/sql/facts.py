"""What differs between databases, as one table. docs/exports.md says how each entry was checked."""

import math
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import partial

from treesmith.formats.sql import forest

UNLIMITED = sys.maxsize
# Control characters do not survive every file and client, and a backslash escapes in some modes only.
_UNSAFE = r"[\x00-\x1f\x7f\\]"


@dataclass(frozen=True)
class Dates:
    """How to read one type of date column. In each template, {0} is the column."""

    microseconds: str  # the whole microseconds since 1970
    # The column as a timestamp, and a literal with ISO text for {0}. Without them, microseconds are compared.
    timestamp: tuple[str, str] | None = None


def _with_exponent(value: float) -> str:
    """Without an exponent a literal would be a DECIMAL, which is not always converted exactly."""
    text = repr(value)
    return text if "e" in text else text.removesuffix(".0") + "e0"


def _for_sqlite(value: float) -> str:
    """Its parser rounds twice, and so may misread a decimal that lies almost between two floats."""
    is_risky = abs(Fraction(repr(value)) - Fraction(value)) / Fraction(math.ulp(value)) > 0.45
    return f"{value:.17e}" if is_risky else repr(value)


def _for_oracle(value: float) -> str:
    """A bare literal is a decimal NUMBER. The text has no decimal point, which depends on the session."""
    sign, digits, exponent = Decimal(repr(value)).as_tuple()
    return f"TO_BINARY_DOUBLE('{'-' * sign}{''.join(map(str, digits))}e{exponent}')"


def _from_hex(template: str, encoding: str = "utf-8") -> Callable[[str], str]:
    return lambda text: template.format(text.encode(encoding).hex().upper())


def _with_char_calls(text: str) -> str:
    """SQLite would read bytes in the file's own encoding."""
    quoted = "'" + text.replace("'", "''") + "'"
    return re.sub(_UNSAFE, lambda match: f"' || CHAR({ord(match[0])}) || '", quoted)


def _unistr(text: str) -> str:
    return "UNISTR('\\{}')".format(text.encode("utf-16-be").hex("\\", 2).upper())


@dataclass(frozen=True, kw_only=True)
class Facts:
    """One database's SQL. In each template, {0} is an expression."""

    # Names
    quoting: str  # the sqlglot dialect that quotes names and strings in the same way
    name_key: Callable[[str], object] = str.lower  # names with the same key mean the same column
    folds_to_upper: bool = False  # whether a column created as income is called INCOME
    forbidden_in_names: tuple[str, ...] = ("\0",)
    allows_empty_name: bool = False
    backslash_in_names: str = "\\"

    # Numbers
    as_double: str = "CAST({0} AS DOUBLE)"
    as_integer: str = "CAST({0} AS INTEGER)"  # of a boolean
    double: Callable[[float], str] = _with_exponent  # a literal that is read as exactly this finite float
    infinities: tuple[str, str] | None = ("CAST('-Infinity' AS DOUBLE)", "CAST('Infinity' AS DOUBLE)")
    nan: str = "CAST('NaN' AS DOUBLE)"
    without_nan: str = "NULLIF({0}, CAST('NaN' AS DOUBLE))"  # NULL in the place of NaN
    nan_is_greatest: bool = True  # whether NaN > x holds
    booleans: tuple[str, str] = ("FALSE", "TRUE")

    # Text
    as_text: str  # text that is equal only to the same characters, whatever the column's collation
    text_end: str = ""  # what `as_text` appends, where a comparison would ignore trailing spaces
    string_prefix: str = ""
    unsafe_text: str = _UNSAFE  # a pattern for the strings that are written by `encoded_string`
    encoded_string: Callable[[str], str]
    has_empty_string: bool = True
    reads_words_as_booleans: bool = False  # whether a BOOLEAN can be compared with 'yes'

    # Dates
    dates: Dates
    zoned_dates: Dates

    # Structure
    fails: str = "CASE WHEN {0} THEN 1 ELSE 0 END = 0"  # true where a condition is false or NULL
    max_nesting: int = 12  # of a tree's CASEs; the parser of older SQLite holds few more
    max_list: int = UNLIMITED  # values after IN
    max_plain_sum: int = UNLIMITED  # each + is one level of an expression's depth
    long_sum: Callable[[list[str], Collection[str]], str] = forest.sum_by_subqueries
    best: Callable[[list[str], list[str]], str] = forest.best_by_greatest
    max_length: int = UNLIMITED  # characters in a statement, where no setting raises it


_IS_NOT_TRUE = "({0}) IS NOT TRUE"
_TIMESTAMP = ("CAST({0} AS TIMESTAMP)", "CAST('{0}' AS TIMESTAMP)")
_TIMESTAMPTZ = ("CAST({0} AS TIMESTAMPTZ)", "CAST('{0}+00:00' AS TIMESTAMPTZ)")

_DUCKDB = Facts(
    quoting="duckdb",
    as_text='CAST({0} AS TEXT) COLLATE "C"',
    encoded_string=_from_hex("DECODE(FROM_HEX('{0}'))"),
    reads_words_as_booleans=True,
    dates=Dates("EPOCH_US(CAST({0} AS TIMESTAMP))", _TIMESTAMP),
    zoned_dates=Dates("EPOCH_US(CAST({0} AS TIMESTAMPTZ))", _TIMESTAMPTZ),
    fails=_IS_NOT_TRUE,
    max_plain_sum=800,
    best=partial(forest.best_by_list, "[{labels}][LIST_POSITION([{scores}],\nLIST_MAX([{scores}]))]"),
)

_POSTGRES = Facts(
    quoting="postgres",
    name_key=lambda name: name.encode()[:63],
    as_double="CAST({0} AS DOUBLE PRECISION)",
    double=repr,  # a NUMERIC, which it converts exactly
    infinities=("CAST('-Infinity' AS DOUBLE PRECISION)", "CAST('Infinity' AS DOUBLE PRECISION)"),
    nan="CAST('NaN' AS DOUBLE PRECISION)",
    without_nan="NULLIF({0}, CAST('NaN' AS DOUBLE PRECISION))",
    as_text='CAST({0} AS TEXT) COLLATE "C"',
    encoded_string=_from_hex("CONVERT_FROM(DECODE('{0}', 'hex'), 'UTF8')"),
    reads_words_as_booleans=True,
    dates=Dates("EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) * 1000000", _TIMESTAMP),
    zoned_dates=Dates("EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMPTZ)) * 1000000", _TIMESTAMPTZ),
    fails=_IS_NOT_TRUE,
    max_plain_sum=800,
)

# Dates are ISO text, and STRFTIME rounds it to milliseconds, so the fraction is read apart.
_SQLITE_DATES = Dates(
    "(STRFTIME('%s', SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789')) * 1000000"
    " + CAST(ROUND(CAST('0' || SUBSTR({0}, 20) AS REAL) * 1000000) AS INTEGER))"
)
_SQLITE = Facts(
    quoting="mysql",  # an unknown name in double quotes is taken for a string; in backticks it is an error
    allows_empty_name=True,
    as_double="CAST({0} AS REAL)",
    double=_for_sqlite,
    infinities=("-9e999", "9e999"),
    nan="NULL",
    without_nan="{0}",
    as_text="CAST({0} AS TEXT) COLLATE BINARY",
    encoded_string=_with_char_calls,
    dates=_SQLITE_DATES,
    zoned_dates=_SQLITE_DATES,
    fails=_IS_NOT_TRUE,
    max_plain_sum=800,
    best=partial(forest.best_by_greatest, function="MAX"),
)

_MYSQL_MICROSECONDS = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0})"
_MYSQL = Facts(
    quoting="mysql",
    as_integer="CAST({0} AS SIGNED)",
    infinities=None,
    nan="NULL",
    without_nan="{0}",
    as_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
    unsafe_text=_UNSAFE + r"|[^\x00-\x7f]",  # a literal has the connection's character set
    encoded_string=_from_hex("_utf8mb4 X'{0}'"),
    dates=Dates(_MYSQL_MICROSECONDS, ("CAST({0} AS DATETIME(6))", "CAST('{0}' AS DATETIME(6))")),
    # Only UNIX_TIMESTAMP reads a TIMESTAMP without passing through the connection's zone. It gives 0 or NULL
    # for a date outside that type's range, which must then be a DATETIME in UTC.
    zoned_dates=Dates(f"COALESCE(NULLIF(UNIX_TIMESTAMP({{0}}), 0) * 1000000, {_MYSQL_MICROSECONDS})"),
    fails=_IS_NOT_TRUE,
    max_plain_sum=200,
    long_sum=partial(
        forest.sum_by_list,
        "(SELECT SUM(term) FROM JSON_TABLE(JSON_ARRAY({0}), '$[*]' COLUMNS (term DOUBLE PATH '$')) AS terms)",
    ),
)

_CLICKHOUSE = Facts(
    quoting="duckdb",  # only some versions of sqlglot's own dialect escape a backslash in a name
    backslash_in_names="\\\\",
    name_key=str,
    as_double="toFloat64({0})",
    as_integer="toInt32({0})",
    infinities=("-inf", "inf"),
    nan="nan",
    without_nan="if(isNaN({0}), NULL, {0})",
    nan_is_greatest=False,
    as_text="toString({0})",
    encoded_string=_from_hex("unhex('{0}')"),
    # Every timestamp has a zone, so a date without one is what the column's own clock shows.
    dates=Dates("toUnixTimestamp64Micro(CAST(toString({0}) AS Nullable(DateTime64(6, 'UTC'))))"),
    zoned_dates=Dates("toUnixTimestamp64Micro(CAST({0} AS Nullable(DateTime64(6, 'UTC'))))"),
    max_plain_sum=100,
    long_sum=partial(forest.sum_by_list, "arrayCumSum([{0}])[-1]"),
    best=partial(forest.best_by_list, "[{labels}][indexOf([{scores}],\narrayMax([{scores}]))]"),
)

_SPARK = Facts(
    quoting="spark",
    forbidden_in_names=("\0", "${"),  # variables are substituted before the statement is parsed
    double="{!r}D".format,
    without_nan="NANVL({0}, NULL)",
    as_text="CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)",
    unsafe_text=_UNSAFE + r"|\$",
    encoded_string=_from_hex("CAST(X'{0}' AS STRING)"),
    dates=Dates(
        "UNIX_MICROS(CAST(CAST(CAST({0} AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP_LTZ))",
        ("CAST({0} AS TIMESTAMP_NTZ)", "TIMESTAMP_NTZ '{0}'"),
    ),
    zoned_dates=Dates(
        "UNIX_MICROS(CAST({0} AS TIMESTAMP_LTZ))", ("CAST({0} AS TIMESTAMP_LTZ)", "TIMESTAMP_LTZ '{0}Z'")
    ),
    max_plain_sum=100,
    long_sum=partial(forest.sum_by_list, "AGGREGATE(ARRAY({0}), 0D, (total, term) -> total + term)"),
    best=partial(
        forest.best_by_list,
        "ELEMENT_AT(ARRAY({labels}), CAST(ARRAY_POSITION(ARRAY({scores}),\n"
        "ARRAY_MAX(ARRAY({scores}))) AS INT))",
    ),
)


def _trino_dates(sql_type: str, offset: str) -> Dates:
    """Its date functions stop at milliseconds, so the fraction is read from the text."""
    value = f"CAST({{0}} AS {sql_type})"
    seconds = f"DATE_DIFF('second', TIMESTAMP '1970-01-01 00:00:00{offset}', DATE_TRUNC('second', {value}))"
    fraction = f"CAST(SUBSTR(CAST({value} AS VARCHAR), 21, 6) AS BIGINT)"
    return Dates(f"({seconds} * 1000000 + {fraction})", (value, f"TIMESTAMP '{{0}}{offset}'"))


_TRINO = Facts(
    quoting="trino",
    without_nan="IF(IS_NAN({0}), NULL, {0})",
    nan_is_greatest=False,
    as_text="CAST({0} AS VARCHAR)",
    encoded_string=_from_hex("FROM_UTF8(X'{0}')"),
    dates=_trino_dates("TIMESTAMP(6)", ""),
    zoned_dates=_trino_dates("TIMESTAMP(6) WITH TIME ZONE", " UTC"),
    max_plain_sum=100,
    long_sum=forest.sum_by_short_lists,
)

_BIGQUERY = Facts(
    quoting="bigquery",
    forbidden_in_names=("\0", ".", "\\", "`", "\n"),
    as_double="CAST({0} AS FLOAT64)",
    as_integer="CAST({0} AS INT64)",
    infinities=("CAST('-inf' AS FLOAT64)", "CAST('inf' AS FLOAT64)"),
    nan="CAST('NaN' AS FLOAT64)",
    without_nan="IF(IS_NAN({0}), NULL, {0})",
    nan_is_greatest=False,
    as_text="COLLATE(CAST({0} AS STRING), '')",
    encoded_string=_from_hex("CAST(FROM_HEX('{0}') AS STRING)"),
    dates=Dates(
        "DATETIME_DIFF(CAST({0} AS DATETIME), DATETIME '1970-01-01', MICROSECOND)",
        ("CAST({0} AS DATETIME)", "DATETIME '{0}'"),
    ),
    zoned_dates=Dates(
        "UNIX_MICROS(CAST({0} AS TIMESTAMP))", ("CAST({0} AS TIMESTAMP)", "TIMESTAMP '{0}+00:00'")
    ),
    fails=_IS_NOT_TRUE,
    max_length=1024 * 1024,
)

_SNOWFLAKE = Facts(
    quoting="snowflake",
    name_key=str,
    folds_to_upper=True,
    double="CAST('{!r}' AS DOUBLE)".format,  # a bare literal is a fixed-point NUMBER
    infinities=("CAST('-inf' AS DOUBLE)", "CAST('inf' AS DOUBLE)"),
    as_text="COLLATE(CAST({0} AS VARCHAR), 'utf8')",
    encoded_string=_from_hex("HEX_DECODE_STRING('{0}')"),
    dates=Dates(
        "DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_NTZ))",
        ("CAST({0} AS TIMESTAMP_NTZ)", "CAST('{0}' AS TIMESTAMP_NTZ)"),
    ),
    zoned_dates=Dates(
        "DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_TZ))",
        ("CAST({0} AS TIMESTAMP_TZ)", "CAST('{0} +00:00' AS TIMESTAMP_TZ)"),
    ),
    max_list=16_384,
)

_REDSHIFT = replace(
    _POSTGRES,
    quoting="redshift",
    name_key=lambda name: name.lower().encode()[:127],
    double="CAST('{!r}' AS DOUBLE PRECISION)".format,  # a bare literal is a DECIMAL of at most 38 digits
    as_text="COLLATE(CAST({0} AS VARCHAR(65535)) || '|', 'case_sensitive')",
    text_end="|",
    encoded_string=_from_hex("FROM_VARBYTE(FROM_HEX('{0}'), 'utf8')"),
    reads_words_as_booleans=False,
    dates=Dates("DATEDIFF(MICROSECOND, TIMESTAMP '1970-01-01', CAST({0} AS TIMESTAMP))", _TIMESTAMP),
    zoned_dates=Dates(
        "DATEDIFF(MICROSECOND, TIMESTAMP '1970-01-01', CAST({0} AS TIMESTAMPTZ) AT TIME ZONE 'UTC')",
        _TIMESTAMPTZ,
    ),
    fails=Facts.fails,
    max_plain_sum=UNLIMITED,
    max_length=16 * 1024 * 1024,
)

_TSQL = Facts(
    quoting="tsql",
    as_double="CAST({0} AS FLOAT)",
    infinities=None,
    nan="NULL",
    without_nan="{0}",
    booleans=("0", "1"),
    as_text="(CAST({0} AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2",
    text_end="|",
    string_prefix="N",  # or it would lose what the database's code page lacks
    unsafe_text=_UNSAFE + r"|\$\(",  # sqlcmd's variables
    encoded_string=_from_hex("CAST(0x{0} AS NVARCHAR(MAX))", "utf-16-le"),
    dates=Dates(
        "DATEDIFF_BIG(MICROSECOND, '1970-01-01', CAST({0} AS DATETIME2))",
        ("CAST({0} AS DATETIME2)", "CAST('{0}' AS DATETIME2)"),
    ),
    zoned_dates=Dates(
        "DATEDIFF_BIG(MICROSECOND, '1970-01-01', SWITCHOFFSET(CAST({0} AS DATETIMEOFFSET), '+00:00'))",
        ("CAST({0} AS DATETIMEOFFSET)", "CAST('{0} +00:00' AS DATETIMEOFFSET)"),
    ),
    max_nesting=7,  # of 10: a forest's vote takes one more, and a condition up to two
    best=forest.best_by_sorting,
)


def _oracle_dates(value: str, offset: str) -> Dates:
    interval = f"({value} - TIMESTAMP '1970-01-01 00:00:00{offset}')"
    seconds = {"DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
    total = " + ".join(f"EXTRACT({unit} FROM {interval}) * {length}" for unit, length in seconds.items())
    return Dates(f"({total}) * 1000000", (value, f"TIMESTAMP '{{0}}{offset}'"))


_ORACLE = Facts(
    quoting="oracle",
    name_key=str,
    folds_to_upper=True,
    forbidden_in_names=("\0", '"'),
    as_double="CAST({0} AS BINARY_DOUBLE)",  # its DOUBLE PRECISION is decimal
    double=_for_oracle,
    infinities=("-BINARY_DOUBLE_INFINITY", "BINARY_DOUBLE_INFINITY"),
    nan="BINARY_DOUBLE_NAN",
    without_nan="NULLIF({0}, BINARY_DOUBLE_NAN)",
    booleans=("0", "1"),
    as_text="TO_NCHAR({0}) COLLATE BINARY",
    string_prefix="N",
    # A literal passes through the database's character set, and & starts a variable of SQL*Plus.
    unsafe_text=_UNSAFE + r"|[^\x00-\x7f]|&",
    encoded_string=_unistr,
    has_empty_string=False,
    dates=_oracle_dates("CAST({0} AS TIMESTAMP)", ""),
    zoned_dates=_oracle_dates("CAST({0} AS TIMESTAMP WITH TIME ZONE)", " +00:00"),
    max_list=1000,
)

DIALECTS = {
    "athena": replace(_TRINO, max_length=262_144),
    "bigquery": _BIGQUERY,
    "clickhouse": _CLICKHOUSE,
    "databricks": _SPARK,
    "duckdb": _DUCKDB,
    "mariadb": _MYSQL,
    "mysql": _MYSQL,
    "oracle": _ORACLE,
    "postgres": _POSTGRES,
    "redshift": _REDSHIFT,
    "snowflake": _SNOWFLAKE,
    "spark": _SPARK,
    "sqlite": _SQLITE,
    "trino": _TRINO,
    "tsql": _TSQL,
}
