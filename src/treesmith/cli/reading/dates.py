"""Dates as people write them. Whether the day, the month or the year comes first is never guessed."""

from dataclasses import replace

import numpy as np

from treesmith.cli.reading.cells import Levels, TypedCells
from treesmith.cli.reading.plain import as_dates
from treesmith.cli.reading.texts import computed, matches, replaced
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
    "^ +| +$": "",
}
# Each failed format costs time, so a text's clock chooses among them: count its colons and its point, and add
# 3 for AM or PM.
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%n %p")
_CLOCK_TEXT = "split_part(split_part(split_part(text, ' ', 4), '+', 1), '-', 1)"
_CLOCK_INDEX = (
    f"strlen({_CLOCK_TEXT}) - strlen(replace(replace({_CLOCK_TEXT}, ':', ''), '.', ''))"
    " + if(regexp_matches(text, ' [AaPp][Mm]'), 3, 0)"
)


def read_dates(levels: Levels, usual: str | None) -> tuple[TypedCells, str | None]:
    """The column of dates, and the order of day, month and year that it took, if that matters.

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
    texts = np.where(present, replaced(levels.texts, _RESPELLINGS), "")
    clocks = computed(texts, _CLOCK_INDEX)
    readings = {order: _parse(texts, clocks, order, is_zoned) for order in orders}
    failures = {order: present & np.isnat(dates) for order, dates in readings.items()}
    fitting = [order for order in orders if not failures[order].any()]
    if not fitting:
        may_be_ymd = usual != "ymd" and _may_start_with_year(levels)
        advice = "; if the year comes first, give --dates ymd" if may_be_ymd else ""
        fewest = min(failures.values(), key=np.count_nonzero)
        levels.refuse(fewest, f"which is no date in the form of the column's other dates{advice}.")
    order = usual if usual in fitting else fitting[0]
    differs = present & (readings[fitting[0]] != readings[fitting[-1]])
    if usual in ("dmy", "mdy") and usual not in fitting:
        # A few mistyped dates must not swap the day and the month of all the others.
        turned = present & ~failures[usual] & (readings[usual] != readings[order])
        if levels.n_cells(turned) >= levels.n_cells(failures[usual]):
            advice = f"correct it or, if all the dates are so, give --dates {order}"
            levels.refuse(failures[usual], f"which is not in the order {usual}; {advice}.")
    if usual not in fitting:
        if _may_start_with_year(levels):
            year_first = _parse(texts, clocks, "ymd", is_zoned)
            if not np.isnat(year_first[present]).any():
                in_doubt = present & (year_first != readings[order])
                ways = " or ".join(f"--dates {way}" for way in [*fitting, "ymd"])
                levels.refuse(in_doubt, f"where the year may come first or last; give {ways}.")
        levels.refuse(differs, "where the day or the month may come first; give --dates dmy or --dates mdy.")
    # Two digits stand for 1969 to 2068, which is wrong for the dates of birth of older people.
    is_far = present & ~levels.matching(r".*\d{4}.*") & (readings[order] >= np.datetime64("2041"))
    levels.refuse(is_far, "whose century is not clear; save the years with four digits.")
    dates = replace(levels.spread(readings[order], "date"), has_zone=is_zoned)
    return dates, order if differs.any() or is_short.any() or len(fitting) < len(orders) else None


def _may_start_with_year(levels: Levels) -> bool:
    """Whether dates such as 19-01-13 leave it open which end is the year.

    Nearly any day is also a year from 2001 to 2031, so the first numbers are taken for days if they run
    through a whole month while the last do not.
    """
    form = r"^(\d\d?)[-/.]\d\d?[-/.](\d\d)(?:\D.*)?$"
    texts = levels.texts[levels.is_present]
    texts = texts[matches(texts, form)]
    first, last = (replaced(texts, {form: group}) for group in (r"\1", r"\2"))
    if not len(texts) or min(map(len, first)) < 2:
        return False
    first, last = first.astype(int), last.astype(int)
    return not _span_a_month(first) or _span_a_month(last)


def _span_a_month(numbers: np.ndarray) -> bool:
    return bool(numbers.min() <= 5 and 28 <= numbers.max() <= 31)


def _parse(texts: np.ndarray, clocks: np.ndarray, order: str, has_zone: bool) -> np.ndarray:
    """Respelt texts as dates, with NaT for any that is none in this order. Some dates fit any order."""
    days = [" ".join(f"%{part}" for part in order), "%d %b %y", "%b %d %y", "%d %B %y", "%B %d %y"]
    days += [*(day.replace("%y", "%Y") for day in days), "%Y %m %d", "%Y %b %d"]
    days.sort(key=lambda day: "%m" not in day)  # numbers first, as they are the commonest
    zone, stored_type = ("%z", "TIMESTAMPTZ") if has_zone else ("", "TIMESTAMP")
    dates = np.full(len(texts), np.datetime64("NaT", "us"))
    for clock in np.unique(clocks[clocks < len(_CLOCK_FORMATS)]).tolist():
        formats = [day + _CLOCK_FORMATS[clock] + zone for day in days]
        microseconds = computed(
            texts[clocks == clock], f"epoch_us(CAST(try_strptime(text, {formats}) AS {stored_type}))"
        )
        dates[clocks == clock] = as_dates(microseconds)
    return np.where(dates >= np.datetime64("0100"), dates, np.datetime64("NaT", "us"))
