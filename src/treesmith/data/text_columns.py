"""Recognise numbers and dates that are held as text, which must not pass for categories.

The private patterns here are loose, as they only raise an alarm. The command line converts such text, so it
builds strict patterns from the public parts.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

# Up to so many distinct values work well as categories, and may well be meant as such.
MAX_NUMBERS_AS_CATEGORIES = 20
# A column is of numbers or dates unless too many of its distinct values are something else. Codes among
# them, such as `PC 17599`, suggest that the numbers are codes too, so fewer are allowed than of words.
MAX_ODD_VALUES = 5
MAX_CODE_SHARE = 0.1
MAX_ODD_SHARE = 1 / 3
N_SAMPLED = 40  # values that are looked at first, to pass over ordinary text quickly
MAX_NUMBER_DIGITS = 15  # a longer run of digits is an identifier, not an amount
MIN_ADDRESS_SHARE = 0.9  # a column with a greater share of addresses holds codes

MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
ORDINAL_ENDINGS = "st|nd|rd|th"
CURRENCY_CODES = "USD|EUR|GBP|CHF"
UNITS = "[km]?g|lbs?|[kcm]?m|mi|ft|m?s|min|h|[kMG]B"
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
# An IP address or an international phone number, either of which may be a well-formed number too.
ADDRESS = rf"{_BYTE}(?:\.{_BYTE}){{3}}|\+[1-9](?: ?\d){{8,14}}"

_CODE = re.compile(r"(?!.*[a-z]{3}).*\d.*")  # digits and no word
_QUOTES = re.compile(r"""^[b=]?['"]|['"]$""")  # as spreadsheets mark text, and as Python prints bytes

_CURRENCY = rf"(?:[A-Z]{{0,3}}\$|[¢-¥฿\u20a0-\u20cf]|{CURRENCY_CODES})"
_UNIT = rf"(?:%|°[CF]?|{UNITS}|(?:day|week|month|year)s?)"
_GROUPED = r"[1-9]\d{0,2}(?:(?:(?:,\d\d)*(?:,\d{3})+)(?!,)|(?:\.\d{3})+(?!\.)|(?:['\s]\d{3})+)"
_DIGITS = rf"(?:(?:{_GROUPED}|\d+)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]\d+|e\d{{1,2}})?"
_NUMBER = re.compile(
    rf"(?:[<>≤≥~≈]=?\s?)?\(?[-+−]?"
    rf"(?:{_CURRENCY}\s?-?{_DIGITS}(?:\s?[^\W\d]{{1,8}})?|{_DIGITS})(?:\s?(?:{_UNIT}|{_CURRENCY}))?[-)]?"
)
# Any other word is a unit if the column has few such words, and it is not written as the letters of a code
# are: `12.5kr`, `12 kr`, `12 SEK` and `kr 12.50` are amounts; `12A`, `12 Main`, `SKU 12` and `E11.9` are not.
MAX_UNITS = 3
_UNIT_WORD = r"[^\d\s.,+-][^\d]{0,11}[23]?"
_AMOUNT = re.compile(
    rf"{_NUMBER.pattern}|[-+−]?(?:(?=[\d\s']+[.,]\d){_DIGITS}\s?{_UNIT_WORD}"
    rf"|{_DIGITS}\s(?![A-Z][a-z]*$|[A-Z]{{2}}$){_UNIT_WORD}"
    rf"|[^\W\d]{{1,3}}(?:\.\s?|\s)-?{_DIGITS}(?<=[.,]\d\d))"
)

_DAY = r"(?:[0-2]?\d|3[01])"
_MONTH_NO = r"(?:0?[1-9]|1[0-2])"
_MONTH_NAME = rf"(?:{MONTHS})[a-z]{{0,6}}\.?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_ZONE = r"(?:\s?[a-z]{1,4})?(?:\s?[-+]\d\d(?::?\d\d)?)?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?{_ZONE}"
_WEEKDAY = rf"(?:{WEEKDAYS})[a-z]{{0,6}}"
_DATE_PART = (
    rf"{_TIME}|(?:{_YEAR}|{_DAY})(?!\d)(?:{ORDINAL_ENDINGS})?|{_MONTH_NAME}|{_WEEKDAY}|of|at|[-/.,:\s]"
)
_DAYS = (
    rf"{_YEAR}[-/.年년]\s?{_MONTH_NO}[-/.月월]\s?{_DAY}[.日일]?",
    rf"{_YEAR}[-/](?:0[1-9]|1[0-2])|{_MONTH_NO}/{_YEAR}",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"(?:[a-z]{{3,9}},?\s)?(?:{_DAY}[-/\s]?)?{_MONTH_NAME}[-/\s]?(?:{_DAY},?\s)?(?:{_YEAR}|\d\d)",
    rf"(?=.*{_YEAR})(?=.*{_MONTH_NAME})(?:{_DATE_PART})++",  # with a month's name, in any order
    rf"{_YEAR}[-\s]?(?:W[0-5]\d(?:-?[1-7])?|Q[1-4]|M[01]\d)|Q[1-4][-/\s]?{_YEAR}",
)
_DATE = re.compile(
    rf"(?:{'|'.join(_DAYS)})(?:(?:[T:]|,?\s)(?:{_TIME}|[\d.]{{8,}}(?:\s[ap]m)?))?|{_TIME}", re.IGNORECASE
)


def refuse_misread_text(levels: Sequence[Any], label: str, codes: np.ndarray | None = None) -> None:
    """Refuse text whose many distinct values are nearly all numbers, or nearly all dates.

    `codes` has each row's index among the levels, so that the error can name a row.
    """
    if (_are_mostly(_NUMBER, levels) or _have_a_unit(levels)) and not are_codes(levels):
        kind, cure = "numbers", "pandas.to_numeric, after removing any units and separators"
        odd = [code for code, level in enumerate(levels) if not reads_as_number(level)]
    elif _are_mostly(_DATE, levels):
        kind, cure = "dates or times", "pandas.to_datetime"
        odd = [code for code, level in enumerate(levels) if not _DATE.fullmatch(_bare(level))]
    else:
        return
    if codes is None:
        example = f"one value is {levels[odd[0] if odd else 0]!r}"
    else:
        row = int((np.isin(codes, odd) if odd else codes >= 0).argmax())
        example = f"row {row} has {levels[codes[row]]!r}"
    raise ValueError(
        f"Column {label} holds {kind} as text ({example}), which would be read as {len(levels):,} unrelated "
        f"categories. Convert it, as with {cure}; or, if these are categories, name the column in "
        "categorical_features."
    )


def are_codes(levels: Sequence[Any]) -> bool:
    """Whether these are mostly addresses, or bare digits with leading zeros or too long to be amounts.

    A stray padded value among numbers of several widths does not make them codes.
    """
    texts = list(map(_bare, levels))
    if sum(map(bool, map(re.compile(ADDRESS).fullmatch, texts))) > MIN_ADDRESS_SHARE * len(texts):
        return True
    digits = list(filter(str.isdecimal, texts))
    n_marked = sum(len(text) > MAX_NUMBER_DIGITS or (len(text) > 1 and text[0] == "0") for text in digits)
    if 2 * len(digits) < len(levels) or not n_marked:
        return False
    return len(set(map(len, digits))) == 1 or n_marked > min(MAX_ODD_VALUES, MAX_CODE_SHARE * len(digits))


def reads_as_number(level: Any) -> bool:
    try:
        float(level)
    except (TypeError, ValueError):
        return False
    return True


def _have_a_unit(levels: Sequence[Any]) -> bool:
    if not _are_mostly(_AMOUNT, levels):
        return False
    amounts = filter(_AMOUNT.fullmatch, map(_bare, levels))
    return len({re.sub(r"[-+−\d\s.,']", "", amount) for amount in amounts}) <= MAX_UNITS


def _are_mostly(pattern: re.Pattern[str], levels: Sequence[Any]) -> bool:
    if len(levels) <= MAX_NUMBERS_AS_CATEGORIES:
        return False
    sample = levels[:: len(levels) // N_SAMPLED + 1]
    if sum(bool(pattern.fullmatch(_bare(level))) for level in sample) < len(sample) / 4:
        return False
    odd = [text for text in map(_bare, levels) if not pattern.fullmatch(text)]
    return (
        len(levels) - len(odd) > MAX_NUMBERS_AS_CATEGORIES
        and len(odd) <= MAX_ODD_SHARE * len(levels)
        and sum(map(bool, map(_CODE.fullmatch, odd))) <= max(MAX_ODD_VALUES, MAX_CODE_SHARE * len(levels))
    )


def _bare(level: Any) -> str:
    """Text or bytes without the spaces and quotes around it; an empty string for any other type."""
    return _QUOTES.sub("", str(level).strip()).strip() if isinstance(level, str | bytes) else ""
