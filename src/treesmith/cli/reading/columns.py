"""Give each column its type: learn it from a training file, or impose a model's on a new one."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.reading import numbers
from treesmith.cli.reading.arrow import N_PROBED, ArrowArray, any_contains, holds_numbers, matches, only
from treesmith.cli.reading.categories import KnownCategories, learn_categories, yes_or_no
from treesmith.cli.reading.cells import MISSING_SIGNS, MISSING_WORDS, Cells, Levels
from treesmith.cli.reading.dates import DATE, iso_dates, read_dates
from treesmith.cli.reading.header import TableHeader
from treesmith.data.schema import Column
from treesmith.data.text_columns import ADDRESS, MAX_NUMBER_DIGITS, MIN_ADDRESS_SHARE

_SPREADSHEET_ERROR = r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|#+)"
_TOO_LONG = rf"-?\d{{{MAX_NUMBER_DIGITS + 1},}}"  # as a float, it would lose its last digits
_YES_OR_NO_WORD = "(?i)yes|no|true|false"
_ORDER_NOTES = {"dmy": ["day first"], "mdy": ["month first"]}


class ColumnReader:
    """Reads the columns of one file. `units`, `marks` and `date_orders` say how each was written.

    `mark`, `order` and `missing` are the user's --decimal, --dates and --missing.
    """

    def __init__(self, header: TableHeader, mark: str | None, order: str | None, missing: list[str]) -> None:
        self._is_parquet = not header.separator
        self._dates = order
        self._decimal = mark or numbers.decimal_mark_of(header.sample, header.separator)
        if self._decimal is None and header.separator == ";":
            self._decimal = numbers.IN_DOUBT
        self._always_missing = ["", *missing]  # even among categories
        words = {spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)}
        self._missing_words = pa.array(["", "NaN", "NaT", *words, *MISSING_SIGNS, *missing])
        self._sentinels = [float(word) for word in missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
        self._known: dict[str, KnownCategories] = {}
        self.units: dict[str, str] = {}
        self.marks: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}
        self.has_commas = False  # whether a comma in some number was read as a mark
        self.unseen: dict[str, Counter[str]] = defaultdict(Counter)  # categories that the model lacks

    def learn(self, cells: Cells) -> Cells:
        """Read a column as the type that its cells suggest."""
        return self._without_sentinels(self._learn(cells))

    def read(self, cells: Cells, column: Column) -> Cells:
        """Read a column as the type that it has in a model."""
        if column.is_ignored:
            return cells.typed(pa.nulls(len(cells.values)), column.kind)
        if column.kind == "category":
            return self._known_categories(self._levels(cells), column)
        return self._without_sentinels(self._read(cells, column))

    def text(self, cells: Cells, exact: bool = True) -> Cells:
        """Read a column as categories: exactly as they are written, or else with slips of spelling merged."""
        return self._categories(self._levels(cells), exact)

    def _levels(self, cells: Cells) -> Levels:
        return Levels(cells, self._missing_words)

    def _learn(self, cells: Cells) -> Cells:
        if not cells.is_text:
            typed = _stored(cells)
            return self._codes(cells) if numbers.floats_would_merge(typed.values, cells.values) else typed
        texts, notes = self._without_missing(cells.values)
        if _are_addresses(texts):
            return self._codes(cells)
        mark = self.marks.get(cells.name, self._decimal)
        if (floats := numbers.plain_numbers(texts, mark)) is not None:
            if self._are_codes(texts, floats):
                return self._codes(cells)
            if mark != numbers.IN_DOUBT:
                self.marks[cells.name] = mark or "."
            notes += self._mark_notes(texts, ",") if mark == "," else []
            return cells.typed(floats, "number", notes)
        if (dates := iso_dates(texts)) is not None:
            return cells.typed(dates, "date", notes)
        typed = self._learn_levels(self._levels(cells))
        return typed if typed.kind == "category" else typed._replace(notes=[*notes, *typed.notes])

    def _codes(self, cells: Cells) -> Cells:
        return self.text(cells)._replace(notes=["codes, kept as they are written"])

    def _read(self, cells: Cells, column: Column) -> Cells:
        name = str(column.name)
        is_percentage = self.units.get(name) == "%"
        if not cells.is_text and not is_percentage:
            return _stored(cells)
        texts = self._without_missing(cells.values if cells.is_text else cells.values.cast(pa.string()))[0]
        if column.kind == "date":
            if (dates := iso_dates(texts)) is not None:
                return cells.typed(dates, "date")
            return self._date_column(self._levels(cells), name)
        if column.kind == "number" and not is_percentage:
            floats = numbers.plain_numbers(texts, self.marks.get(name, self._decimal))
            if floats is not None:
                return cells.typed(numbers.keeping_digits(floats, texts), "number")
        levels = self._levels(cells)
        if column.kind == "boolean" or levels.all_match(_YES_OR_NO_WORD):
            return _boolean_column(levels)
        return self._number_column(numbers.Numerals(levels), name, is_training=False)

    def _learn_levels(self, levels: Levels) -> Cells:
        name = levels.cells.name
        if not levels.is_present.any():
            return levels.cells.typed(pa.nulls(len(levels.cells.values), pa.float64()), "number")
        if levels.all_match("(?i)true|false"):
            return _boolean_column(levels)
        if levels.all_match(_YES_OR_NO_WORD):
            categories, notes = learn_categories(levels, exact=False)
            return levels.spread(only(levels.is_present, categories), "category", notes)
        is_date = levels.matching(DATE)
        has_seasons = (levels.matching(r"\d{4}[-/]\d\d") & ~is_date).any()  # 2012-13, so 2011-12 is no month
        if _are_meant(levels, is_date) and not has_seasons:
            return self._date_column(levels, name, "; correct it, or give --missing WORD or --text COLUMN.")
        numerals = numbers.Numerals(levels)
        is_number = numerals.is_number & levels.is_present
        has_code = levels.matching(rf"0\d+|{_TOO_LONG}").any()
        are_codes = has_code and levels.matching(rf"\d+|{_TOO_LONG}")[is_number].all()
        if _are_meant(levels, is_number) and not are_codes:
            return self._number_column(numerals, name, is_training=True)
        numbers.refuse_units(levels)
        typed = self._categories(levels, exact=False)
        notes = [f"{levels.n_cells(is_number):,} cells are digits"] if is_number.any() else []
        return typed._replace(notes=[*notes, *typed.notes])

    def _categories(self, levels: Levels, exact: bool) -> Cells:
        categories, notes = learn_categories(levels, exact)
        categories = only(pc.invert(pc.is_in(categories, pa.array(self._always_missing))), categories)
        return levels.spread(categories, "category", notes)

    def _number_column(self, numerals: numbers.Numerals, name: str, is_training: bool) -> Cells:
        levels = numerals.levels
        present = levels.is_present
        ways = "--missing WORD or --text COLUMN" if is_training else "--missing WORD"
        levels.refuse(present & ~numerals.is_number, f"where a number should be; correct it, or give {ways}.")
        unit = numerals.unit()
        trained = self.units.get(name, "")
        if is_training and unit:
            self.units[name] = unit
        elif not is_training and unit != trained and ("%" in (unit, trained) or (unit and trained)):
            sign = f"the sign {trained}" if trained else "no sign"
            levels.refuse(present & ~levels.matching("0"), f"but in training it had {sign}.")
        mark = numerals.decimal_mark(self.marks.get(name, self._decimal))
        notes = []
        if mark in (".", ","):
            self.marks[name] = mark
            notes = self._mark_notes(levels.texts, mark)
        if unit:
            notes.append("5% read as 0.05" if unit == "%" else f"in {unit}")
        return levels.spread(only(present, numerals.values(mark, unit)), "number", notes)

    def _mark_notes(self, texts: ArrowArray, mark: str) -> list[str]:
        """Say what commas and points mean in numbers that have this decimal mark."""
        notes = []
        if any_contains(texts, ","):
            self.has_commas = True
            notes.append("decimal comma" if mark == "," else "commas group thousands")
        if mark == "," and any_contains(texts, "."):
            notes.append("points group thousands")
        return notes

    def _date_column(self, levels: Levels, name: str, advice: str = ".") -> Cells:
        levels.refuse(levels.is_present & ~levels.matching(DATE), f"where a date should be{advice}")
        dates, order = read_dates(levels, self._dates or self.date_orders.get(name))
        if order:
            self.date_orders[name] = order
        notes = _ORDER_NOTES.get(order or "", [])
        return levels.spread(only(levels.is_present, dates), "date", notes)

    def _known_categories(self, levels: Levels, column: Column) -> Cells:
        name = str(column.name)
        if name not in self._known:
            self._known[name] = KnownCategories(column)
        texts = levels.raw.to_pylist()
        blanks = set(self._always_missing) - column.codes.keys() | {""}
        found = [None if text.strip() in blanks else self._known[name].find(text) for text in texts]
        known_type = pa.array(column.categories[:1] or [""]).type
        for k in np.flatnonzero(levels.is_present):
            if found[k] is None:
                unseen = self.unseen[name]
                example = texts[k] if len(unseen) < 4 else next(reversed(unseen))  # a few examples are enough
                unseen[example] += int(levels.counts[k])
                if pa.types.is_string(known_type):  # so that the model does not call the column empty
                    found[k] = texts[k]
        return levels.spread(pa.array(found, None if any(found) else known_type), "category")

    def _are_codes(self, texts: ArrowArray, floats: ArrowArray) -> bool:
        """Whether texts that all read as numbers would lose digits or leading zeros by it."""
        if numbers.are_long(floats):
            return bool(matches(texts.drop_null(), r"[+-]?\d+").all())
        if not all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in (texts[:N_PROBED], texts)):
            return False
        is_padded = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
        # Parquet has types, so digits that it stores as text are meant as text.
        return self._is_parquet or pc.any(is_padded).as_py()

    def _without_sentinels(self, cells: Cells) -> Cells:
        """`--missing -999` also means -999.0, and the number itself in a Parquet file."""
        if not self._sentinels or not holds_numbers(cells.values):
            return cells
        is_sentinel = pc.is_in(cells.values.cast(pa.float64(), safe=False), pa.array(self._sentinels))
        return cells._replace(values=only(pc.invert(is_sentinel), cells.values))

    def _without_missing(self, texts: ArrowArray) -> tuple[ArrowArray, list[str]]:
        """The texts with null for each missing word, and a note on each such word that was found."""
        if pc.any(pc.match_substring_regex(texts[:N_PROBED], "^ | $")).as_py():  # as when ", " separates
            texts = pc.ascii_trim_whitespace(texts)
        is_missing = pc.is_in(texts, self._missing_words)
        if not pc.any(is_missing).as_py():
            return texts, []
        words = sorted(set(pc.unique(texts.filter(is_missing)).to_pylist()) - {""})
        return only(pc.invert(is_missing), texts), [f"{word!r} read as missing" for word in words]


def _stored(cells: Cells) -> Cells:
    """A Parquet column that has a type of its own."""
    values = cells.values
    stored = values.type
    if pa.types.is_boolean(stored):
        return cells.typed(values, "boolean")
    if pa.types.is_decimal(stored):  # Arrow's direct cast does not give the nearest float
        texts = values.cast(pa.string())
        return cells.typed(numbers.keeping_digits(texts.cast(pa.float64()), texts), "number")
    if holds_numbers(values) or pa.types.is_null(stored):
        return cells.typed(numbers.keeping_digits(values.cast(pa.float64(), safe=False), values), "number")
    if pa.types.is_date(stored) or pa.types.is_timestamp(stored):
        return cells.typed(values.cast(pa.timestamp("us", getattr(stored, "tz", None)), safe=False), "date")
    raise ValueError(f"{cells.file}: column {cells.name!r} holds {stored} values, which a tree cannot split.")


def _boolean_column(levels: Levels) -> Cells:
    digits = {"0": False, "0.0": False, "1": True, "1.0": True}
    flags = pa.array([digits.get(text, yes_or_no(text)) for text in levels.texts.to_pylist()], pa.bool_())
    levels.refuse(levels.is_present & np.array(flags.is_null()), "where true or false should be.")
    return levels.spread(flags, "boolean")


def _are_addresses(texts: ArrowArray) -> bool:
    present = texts.drop_null()
    parts = (present[:N_PROBED], present)
    return len(present) > 0 and all(matches(part, ADDRESS).mean() > MIN_ADDRESS_SHARE for part in parts)


def _are_meant(levels: Levels, is_valid: np.ndarray) -> bool:
    """Whether a column is meant to hold the numbers or dates in it, so that any other value is a mistake."""
    is_valid = is_valid & levels.is_present
    is_stray = levels.is_present & ~is_valid & ~levels.matching(_SPREADSHEET_ERROR)
    n_valid, n_stray = levels.n_cells(is_valid), levels.n_cells(is_stray)
    is_code = is_stray & levels.matching(r"[A-Z][^a-z]*\d[^a-z]*|\d+[A-Z]\d*")  # as among ticket numbers
    if is_code.sum() > 1 and levels.n_cells(is_code) > max(0.02 * n_valid, 0.5 * n_stray):
        return False
    return bool(n_valid) and (n_valid >= n_stray or is_valid.sum() >= 5 * is_stray.sum())
