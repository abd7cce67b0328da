"""Dates as people write them. Whether the day, the month or the year comes first is never guessed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.reading.arrow import ArrowArray, as_mask, try_cast
from treesmith.cli.reading.cells import Levels
from treesmith.cli.reading.source import connect
from treesmith.data.text_columns import MONTHS, ORDINAL_ENDINGS, WEEKDAYS

_LONG_MONTHS = "january|february|march|april|june|july|august|sept|september|october|november|december"
_MONTH = rf"(?i:{_LONG_MONTHS}|{MONTHS})\.?"
_YEAR = r"(?:19|20)\d\d"
_WEEKDAY = rf"(?i:{WEEKDAYS})[a-z]*,? "
_DAY = rf"\d\d?(?:{ORDINAL_ENDINGS}|\.)?"
_MONTH_AND_TWO_DIGITS = rf"{_MONTH}[-/ ]\d\d"
# A month or a quarter is read as its first day. Each form has its replacement.
_PERIODS = {
    rf"({_MONTH})[-/, ]*({_YEAR})": r"1 \1 \2",
    rf"({_MONTH})[-/ ](\d\d)": r"1 \1 \2",
    rf"({_YEAR})[-/ ]?({_MONTH})": r"1 \2 \1",
    rf"({_YEAR})[-/M](0[1-9]|1[0-2])": r"\1-\2-1",
    rf"(0?[1-9]|1[0-2])[-/]({_YEAR})": r"\2-\1-1",
    **{rf"({_YEAR})[- ]?Q{k + 1}|Q{k + 1}[-/ ]?({_YEAR})": rf"\1\2-{3 * k + 1}-1" for k in range(4)},
}
_DAYS = (
    r"\d{4}(?:[-/]|[.年년] ?)\d\d?(?:[-/]|[.月월] ?)\d\d?[.日일]?",
    r"\d\d?(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?)\d{4}\.?",
    r"\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",  # but not 1.2.10, which is a version
    rf"(?:{_DAY}[-/ ]{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]\d\d(?:\d\d)?",
    rf"\d\d?{_MONTH}\d\d(?:\d\d)?",  # as SAS and Stata write them
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
)
_CLOCK = r"[T ,:]+\d\d?(?::\d\d|(?::\d\d:|\.\d\d\.)\d\d(?:\.\d+)?)(?i: ?[ap]m)?"
_ZONE = r" ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)"
_YEAR_LAST = rf"({_MONTH} +\d\d?)({_CLOCK}(?:{_ZONE})?) ({_YEAR})"  # as C's ctime and Unix's date write it
_MOMENT = f"(?:{'|'.join(_DAYS)})(?:{_CLOCK}(?:{_ZONE})?)?|{_YEAR_LAST}"
DATE = "|".join([f"(?:{_WEEKDAY})?(?:{_MOMENT})", *_PERIODS])
# Replacements that leave a date as three parts and a clock, with single spaces between them.
_RESPELLINGS = {
    **{f"^(?:{form})$": first_day for form, first_day in _PERIODS.items()},
    f"^{_WEEKDAY}": "",
    f"^{_YEAR_LAST}$": r"\1 \3\2",
    rf"(\d)(?:{ORDINAL_ENDINGS})": r"\1",
    "[年년月월日일]": ".",
    r"(?i)sept\b": "Sep",
    r"^(\d+)([A-Za-z]+)(\d+)": r"\1 \2 \3",
    r"^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)[T ,:.]*": r"\1 \2 \3 ",
    r" (\d\d?)\.(\d\d)\.": r" \1:\2:",  # as Oracle writes a time
    r"(?i)(\d)([ap]m)": r"\1 \2",
    " ?(Z|UTC|GMT)$": "+00",
    "(?: ?UTC| ?GMT| )([+-])": r"\1",
}
_CLOCK_FORMATS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%n %p")


def iso_dates(texts: ArrowArray) -> ArrowArray | None:
    """Read texts quickly if all are ISO dates or null. None if they need `read_dates`."""
    return try_cast(texts, pa.timestamp("us"), pa.timestamp("us", "UTC"))


def read_dates(levels: Levels, usual: str | None) -> tuple[pa.Array, str | None]:
    """A timestamp for each level, and the order of day, month and year that it took, if that matters.

    Every level that is present must match `DATE`. `usual` is the order that the user or the model expects.
    """
    present = levels.is_present
    has_zone = present & levels.matching(f".*{_CLOCK}{_ZONE}(?: {_YEAR})?")
    is_zoned = bool(has_zone.any())
    if is_zoned:
        levels.refuse(present & ~has_zone, "with no time zone, unlike {}.", has_zone)
    if (is_short := present & levels.matching(_MONTH_AND_TWO_DIGITS)).any():
        if usual != "dmy" and not (is_short & levels.matching(r".*(00|3[2-9]|[4-9]\d)")).any():
            advice = "give --dates dmy for a year, or --text COLUMN"
            levels.refuse(is_short, f"which may end in a day or a year; {advice}.")
        usual = "dmy"
    orders = ("dmy", "mdy", "ymd") if usual == "ymd" else ("dmy", "mdy")
    readings = {order: _parse(levels.texts, order, is_zoned) for order in orders}
    failures = {order: present & as_mask(dates.is_null()) for order, dates in readings.items()}
    fitting = [order for order in orders if not failures[order].any()]
    if not fitting:
        may_be_ymd = usual != "ymd" and _may_start_with_year(levels)
        advice = "; if the year comes first, give --dates ymd" if may_be_ymd else ""
        fewest = min(failures.values(), key=np.count_nonzero)
        levels.refuse(fewest, f"which is no date in the form of the column's other dates{advice}.")
    order = usual if usual in fitting else fitting[0]
    differs = as_mask(pc.not_equal(readings[fitting[0]], readings[fitting[-1]]))
    if usual not in fitting:
        if _may_start_with_year(levels):
            year_first = _parse(levels.texts, "ymd", is_zoned)
            if as_mask(year_first.is_valid())[present].all():
                in_doubt = present & as_mask(pc.not_equal(year_first, readings[order]))
                ways = " or ".join(f"--dates {way}" for way in [*fitting, "ymd"])
                levels.refuse(in_doubt, f"where the year may come first or last; give {ways}.")
        levels.refuse(differs, "where the day or the month may come first; give --dates dmy or --dates mdy.")
    # Two digits stand for 1969 to 2068, which is wrong for the dates of birth of older people.
    is_far = present & ~levels.matching(r".*\d{4}.*") & as_mask(pc.greater(pc.year(readings[order]), 2040))
    levels.refuse(is_far, "whose century is not clear; save the years with four digits.")
    return readings[order], order if differs.any() or is_short.any() or len(fitting) < len(orders) else None


def _may_start_with_year(levels: Levels) -> bool:
    """Whether dates such as 19-01-13 leave it open which end is the year.

    Nearly any day is also a year from 2001 to 2031, so the first numbers are taken for days if they run
    through a whole month while the last do not.
    """
    texts = levels.texts.filter(levels.is_present)
    ends = pc.extract_regex(texts, r"^(?P<first>\d\d?)[-/.]\d\d?[-/.](?P<last>\d\d)(?:\D|$)").drop_null()
    if not len(ends) or pc.min(pc.binary_length(ends.field("first"))).as_py() < 2:
        return False
    first, last = (numbers.cast(pa.int8()).to_numpy() for numbers in ends.flatten())
    return not _span_a_month(first) or _span_a_month(last)


def _span_a_month(numbers: np.ndarray) -> bool:
    return bool(numbers.min() <= 5 and 28 <= numbers.max() <= 31)


def _parse(texts: pa.Array, order: str, has_zone: bool) -> pa.Array:
    """Timestamps, with null where a text is no date in this order. Dates that show their order fit any."""
    for pattern, replacement in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    days = [" ".join(f"%{part}" for part in order), "%d %b %y", "%b %d %y", "%d %B %y", "%B %d %y"]
    days += [*(day.replace("%y", "%Y") for day in days), "%Y %m %d", "%Y %b %d"]
    zone = "%z" if has_zone else ""
    formats = [day + clock + zone for clock in _CLOCK_FORMATS for day in days]
    table = pa.table({"text": pc.utf8_trim_whitespace(texts)})
    with connect() as connection:
        connection.register("texts", table)
        moment = f"CAST(try_strptime(text, $formats) AS {'TIMESTAMPTZ' if has_zone else 'TIMESTAMP'})"
        query = f"SELECT if(year(moment) >= 100, moment, NULL) FROM (SELECT {moment} AS moment FROM texts)"
        return connection.sql(query, params={"formats": formats}).to_arrow_table().column(0).combine_chunks()
