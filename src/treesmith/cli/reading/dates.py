"""Dates as people write them. Whether the day or the month comes first is never guessed."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.reading.cells import Levels
from treesmith.cli.reading.source import connect

ORDERS = ("dmy", "mdy", "ymd")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",  # but not 1.2.10, which is a version
    rf"(?:\d\d?\.?[- ]{_MONTH}|{_MONTH}[- ]\d\d?),?[- ]\d\d(?:\d\d)?",
)
_CLOCK = r"[T ,]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?i: ?[ap]m)?"
_ZONE = r" ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)"
DATE = f"(?:{'|'.join(_DAYS)})(?:{_CLOCK}(?:{_ZONE})?)?"
_CLOCK_FORMATS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%n", " %I:%M %p", " %I:%M:%S %p")


def iso_dates(texts: Any) -> Any | None:
    """The quick way, for texts that all are ISO dates or null."""
    for zone in (None, "UTC"):
        try:
            texts[:100].cast(pa.timestamp("us", zone))  # Arrow is slow to fail on many cells
            return texts.cast(pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            continue
    return None


def read_dates(levels: Levels, is_date: np.ndarray, usual: str | None) -> tuple[pa.Array, str | None]:
    """A timestamp for each level, and the order that it took, unless all orders agree."""
    has_zone = is_date & levels.matching(f".*{_CLOCK}{_ZONE}")
    if has_zone.any() and (is_date & ~has_zone).any():
        raise levels.error(is_date & ~has_zone, f"with no time zone, unlike {levels.first(has_zone)}.")
    orders = ORDERS if usual == "ymd" else ORDERS[:2]
    readings = {order: _parse(levels.texts, order, bool(has_zone.any())) for order in orders}
    failures = {order: is_date & np.array(dates.is_null()) for order, dates in readings.items()}
    fitting = [order for order in orders if not failures[order].any()]
    if not fitting:
        best = min(orders, key=lambda order: failures[order].sum())
        raise levels.error(failures[best], "which is no date in the form of the column's other dates.")
    order = usual if usual in fitting else fitting[0]
    differs = np.array(pc.not_equal(readings[fitting[0]], readings[fitting[-1]]).fill_null(False))
    if usual not in fitting and differs.any():
        raise levels.error(
            differs, "where the day or the month may come first; give --dates dmy or --dates mdy."
        )
    _check_centuries(levels, is_date, readings[order])
    return readings[order], order if differs.any() or len(fitting) < len(orders) else None


def _parse(texts: pa.Array, order: str, has_zone: bool) -> pa.Array:
    """Null where a text is no date in this order. A year of four digits or a month's name needs no order."""
    texts = pc.replace_substring_regex(texts, r"^(\w+)[-/. ]+(\w+)[-/., ]+(\d+)[T ,]*", r"\1 \2 \3 ")
    texts = pc.replace_substring_regex(texts, r"(?i)(\d)([ap]m)", r"\1 \2")
    texts = pc.replace_substring_regex(
        pc.replace_substring_regex(texts, " ?(Z|UTC)$", "+00"), " ([+-])", r"\1"
    )
    days = [" ".join(f"%{part}" for part in order), "%d %b %y", "%b %d %y", "%d %B %y", "%B %d %y"]
    days += [*(day.replace("%y", "%Y") for day in days), "%Y %m %d"]
    formats = [day + clock + "%z" * has_zone for clock in _CLOCK_FORMATS for day in days]
    table = pa.table({"text": pc.utf8_trim_whitespace(texts)})
    with connect() as connection:
        connection.register("texts", table)
        moment = f"CAST(try_strptime(text, $formats) AS {'TIMESTAMPTZ' if has_zone else 'TIMESTAMP'})"
        query = f"SELECT if(year(moment) >= 100, moment, NULL) FROM (SELECT {moment} AS moment FROM texts)"
        return connection.sql(query, params={"formats": formats}).to_arrow_table().column(0).combine_chunks()


def _check_centuries(levels: Levels, is_date: np.ndarray, dates: pa.Array) -> None:
    """Two digits stand for 1969 to 2068, which is wrong for the dates of birth of older people."""
    years = pc.year(dates).fill_null(0).to_numpy()
    is_far = is_date & ~levels.matching(r".*\d{4}.*") & (years > 2040)
    if is_far.any():
        raise levels.error(is_far, "whose century is not clear; save the years with four digits.")
