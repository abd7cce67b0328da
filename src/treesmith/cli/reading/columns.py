"""Give each column its type: learn it from a training file, or impose a model's on a new one."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from treesmith.cli.reading import numbers, plain
from treesmith.cli.reading.categories import KnownCategories, learn_categories, tidied, yes_or_no
from treesmith.cli.reading.cells import MISSING_SIGNS, MISSING_WORDS, N_PROBED, Cells, Levels, TypedCells
from treesmith.cli.reading.dates import DATE, read_dates
from treesmith.cli.reading.header import TableHeader
from treesmith.cli.reading.stored import floats_would_merge, read_stored
from treesmith.cli.reading.texts import any_contains, matches
from treesmith.data.long_integers import has_long_numbers
from treesmith.data.schema import Category, Column
from treesmith.data.text_columns import ADDRESS, MAX_NUMBER_DIGITS, MIN_ADDRESS_SHARE

_SPREADSHEET_ERROR = r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|#+)"
_TOO_LONG = rf"-?\d{{{MAX_NUMBER_DIGITS + 1},}}"  # as a float, it would lose its last digits
_YES_OR_NO_WORD = "(?i)yes|no|true|false"
_MAY_BE_NUMBER = re.compile(r"(?im)[0-9]|inf|^[-−]|[-−]$")  # or a date; a ledger writes zero as `$ -`
_PLAIN_FORMS = {
    None: plain.WITH_POINT,
    ".": plain.WITH_POINT,
    ",": plain.WITH_COMMA,
    numbers.IN_DOUBT: plain.WITHOUT_MARK,
}
_ORDER_NOTES = {"dmy": ["day first"], "mdy": ["month first"]}

_PERCENT_CELLS = " A workbook stores 62% as 0.62; save the sheet as CSV, which keeps the sign."


class ColumnReader:
    """Reads the columns of one file. `units`, `marks` and `date_orders` say how each was written.

    `mark`, `order` and `missing` are the user's --decimal, --dates and --missing.
    """

    def __init__(self, header: TableHeader, mark: str | None, order: str | None, missing: list[str]) -> None:
        self._kind = header.kind
        self._dates = order
        self._decimal = mark or numbers.decimal_mark_of(header.sample, header.separator)
        if self._decimal is None and header.separator == ";":
            self._decimal = numbers.IN_DOUBT
        self._given_missing = missing  # these are missing even among categories
        words = {spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)}
        self._missing_words = {"", "NaN", "NaT", *words, *MISSING_SIGNS, *missing}
        self._sentinels = [float(word) for word in missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
        self._is_mark_given = mark is not None
        self._orders_taken: dict[str, str] = {}  # by this file's earlier batches
        self._known: dict[str, KnownCategories] = {}
        self.units: dict[str, str] = {}
        self.marks: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}
        self.has_commas = False  # whether a comma in some number was read as a mark
        self.unseen: dict[str, Counter[str]] = defaultdict(Counter)  # categories that the model lacks

    def learn(self, cells: Cells) -> TypedCells:
        return self.learn_all([cells])[0]

    def read(self, cells: Cells, column: Column) -> TypedCells:
        return self.read_all([cells], [column])[0]

    def learn_all(self, columns: Sequence[Cells]) -> list[TypedCells]:
        """Read some columns of one batch as the types that their cells suggest."""
        stored = read_stored([cells for cells in columns if not cells.is_text])
        texts = [cells for cells in columns if cells.is_text]
        # Parquet has types, so digits that it stores as text may be meant as text.
        found = self._plain_numbers({} if self._kind == "parquet" else {cells: cells.name for cells in texts})
        found |= self._plain_dates([cells for cells in texts if cells not in found])

        def learn(cells: Cells) -> TypedCells:
            if cells in stored:
                is_code = floats_would_merge(stored[cells], cells)
                return self._codes(self._levels(cells)) if is_code else stored[cells]
            if cells not in found:
                return self._learn(self._levels(cells))
            typed, words, has_commas = found[cells]
            notes = self._keep_mark(cells.name, has_commas) if typed.kind == "number" else []
            return typed.noting([*_missing_notes(words), *notes])

        return [self._without_sentinels(learn(cells)) for cells in columns]

    def read_all(self, columns: Sequence[Cells], trained: Sequence[Column]) -> list[TypedCells]:
        """Read some columns of one batch as the types that they have in a model."""
        pairs = list(zip(columns, trained, strict=True))
        usual = {
            cells: column
            for cells, column in pairs
            if column.kind != "category" and not column.is_ignored and self.units.get(str(column.name)) != "%"
        }
        found = read_stored([cells for cells in usual if not cells.is_text])
        texts = {cells: column for cells, column in usual.items() if cells.is_text}
        names = {cells: str(column.name) for cells, column in texts.items() if column.kind == "number"}
        dates = [cells for cells, column in texts.items() if column.kind == "date"]
        for cells, converted in (self._plain_numbers(names) | self._plain_dates(dates)).items():
            found[cells] = converted.typed

        def read(cells: Cells, column: Column) -> TypedCells:
            if column.is_ignored:
                return cells.typed(np.full(cells.batch.n_rows, -1, np.int8), "category")
            if column.kind == "category":
                return self._known_categories(self._levels(cells), column)
            typed = found[cells] if cells in found else self._read(self._levels(cells), column)
            return self._without_sentinels(typed)

        return [read(cells, column) for cells, column in pairs]

    def text(self, cells: Cells, exact: bool = True) -> TypedCells:
        """Read a column as categories: exactly as they are written, or else with rare spellings merged."""
        return self._categories(self._levels(cells), exact)

    def ordered_text(self, cells: Cells, order: Sequence[Category]) -> TypedCells:
        """Read a column as categories in a declared order, if that has them all."""
        typed = self.text(cells)
        declared = dict.fromkeys(tidied(str(category)) for category in order)
        levels = [level for level in declared if level and level not in self._given_missing]
        rank_of = {level: rank for rank, level in enumerate(levels)}
        if not rank_of.keys() >= set(typed.levels):
            return typed.noting(["in no order, as the file does not list all its categories"])
        ranks = np.array([*(rank_of[level] for level in typed.levels), -1], np.int32)
        return replace(typed, values=ranks[typed.values], levels=levels, is_ordered=True)

    def _levels(self, cells: Cells) -> Levels:
        return Levels(cells, self._missing_words)

    def _mark(self, name: str) -> str | None:
        return self.marks.get(name, self._decimal)

    def _plain(self, forms: Mapping[Cells, plain.Form]) -> dict[Cells, plain.PlainColumn]:
        return plain.read_plain(forms, sorted(self._missing_words), self._given_missing)

    def _plain_numbers(self, names: Mapping[Cells, str]) -> dict[Cells, plain.PlainColumn]:
        return self._plain({cells: _PLAIN_FORMS[self._mark(name)] for cells, name in names.items()})

    def _plain_dates(self, columns: Sequence[Cells]) -> dict[Cells, plain.PlainColumn]:
        found: dict[Cells, plain.PlainColumn] = {}
        for form in plain.ISO_DATES:
            found |= self._plain({cells: form for cells in columns if cells not in found})
        return found

    def _keep_mark(self, name: str, has_commas: bool) -> list[str]:
        """Record the decimal mark of a column of bare numbers, and return a note on any comma."""
        if (mark := self._mark(name)) != numbers.IN_DOUBT:
            self.marks[name] = mark or "."
        self.has_commas |= has_commas
        return ["decimal comma"] if has_commas else []

    def _learn(self, levels: Levels) -> TypedCells:
        if _are_addresses(levels):
            return self._codes(levels)
        name, notes = levels.cells.name, _missing_notes(levels.texts[~levels.is_present].tolist())
        if (floats := numbers.bare_numbers(levels, self._mark(name))) is not None:
            if self._are_codes(levels, floats):
                return self._codes(levels)
            has_commas = any_contains(levels.texts[levels.is_present], ",")
            return levels.spread(floats, "number", [*notes, *self._keep_mark(name, has_commas)])
        typed = self._learn_levels(levels)
        return typed if typed.kind == "category" else typed.noting(notes)

    def _codes(self, levels: Levels) -> TypedCells:
        return self._categories(levels, exact=True).noting(["codes, kept as they are written"])

    def _read(self, levels: Levels, column: Column) -> TypedCells:
        name = str(column.name)
        if column.kind == "date":
            return self._date_column(levels, name)
        if column.kind == "number" and self.units.get(name) != "%":
            floats = numbers.bare_numbers(levels, self._mark(name))
            if floats is not None:
                return levels.spread(numbers.keeping_digits(floats, levels), "number")
        if column.kind == "boolean" or levels.all_match(_YES_OR_NO_WORD):
            return _boolean_column(levels)
        return self._number_column(numbers.Numerals(levels), name, is_training=False)

    def _learn_levels(self, levels: Levels) -> TypedCells:
        name = levels.cells.name
        if levels.all_match(_YES_OR_NO_WORD):
            if levels.all_match("(?i)true|false"):
                return _boolean_column(levels)
            categories, notes = learn_categories(levels, exact=False)
            kept = [
                text if is_kept else None for text, is_kept in zip(categories, levels.is_present, strict=True)
            ]
            return levels.spread_categories(kept, notes)
        if not _MAY_BE_NUMBER.search("\n".join(levels.texts[levels.is_present])):
            return self._categories(levels, exact=False)
        is_date = levels.matching(DATE)
        # Beside 2012-13, 2011-12 is no month.
        has_seasons = is_date.any() and (levels.matching(r"\d{4}[-/]\d\d") & ~is_date).any()
        if _holds_mostly(levels, is_date) and not has_seasons:
            return self._date_column(levels, name, "; correct it, or give --missing WORD or --text COLUMN.")
        numerals = numbers.Numerals(levels)
        is_number = numerals.is_number & levels.is_present
        has_code = levels.matching(rf"0\d+|{_TOO_LONG}").any()
        are_codes = has_code and levels.matching(rf"\d+|{_TOO_LONG}")[is_number].all()
        if _holds_mostly(levels, is_number) and not are_codes:
            return self._number_column(numerals, name, is_training=True)
        numbers.refuse_units(levels)
        typed = self._categories(levels, exact=False)
        notes = [f"{levels.n_cells(is_number):,} cells are digits"] if is_number.any() else []
        return typed.noting(notes)

    def _categories(self, levels: Levels, exact: bool) -> TypedCells:
        categories, notes = learn_categories(levels, exact)
        kept = [None if category in self._given_missing else category for category in categories]
        return levels.spread_categories(kept, notes)

    def _number_column(self, numerals: numbers.Numerals, name: str, is_training: bool) -> TypedCells:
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
            hint = _PERCENT_CELLS if trained == "%" and self._kind == "workbook" else ""
            levels.refuse(present & ~levels.matching("0"), f"but in training it had {sign}.{hint}")
        mark = numerals.decimal_mark(self._mark(name), self._is_mark_given)
        notes = []
        if mark in (".", ","):
            self.marks[name] = mark
            notes = self._mark_notes(levels.texts, mark)
        if unit:
            notes.append("5% read as 0.05" if unit == "%" else f"in {unit}")
        return levels.spread(numerals.values(mark, unit), "number", notes)

    def _mark_notes(self, texts: np.ndarray, mark: str) -> list[str]:
        """Say what commas and points mean in numbers that have this decimal mark."""
        notes = []
        if any_contains(texts, ","):
            self.has_commas = True
            notes.append("decimal comma" if mark == "," else "commas group thousands")
        if mark == "," and any_contains(texts, "."):
            notes.append("points group thousands")
        return notes

    def _date_column(self, levels: Levels, name: str, advice: str = ".") -> TypedCells:
        levels.refuse(levels.is_present & ~levels.matching(DATE), f"where a date should be{advice}")
        dates, order = read_dates(levels, self._dates or self.date_orders.get(name))
        if order:
            if self._orders_taken.setdefault(name, order) != order:
                raise dates.error(0, f"is in the order {order} from about here on; give --dates {order}.")
            self.date_orders[name] = order
        return dates.noting(_ORDER_NOTES.get(order or "", []))

    def _known_categories(self, levels: Levels, column: Column) -> TypedCells:
        name = str(column.name)
        if name not in self._known:
            self._known[name] = KnownCategories(column)
        known, texts = self._known[name], levels.raw.tolist()
        # Only a format that has null can tell a gap from empty text, which may be a category of the model.
        tells_nulls = self._kind in ("json", "parquet") and known.has_blank
        blanks = set(self._given_missing) - column.codes.keys() | {""}
        if tells_nulls:
            blanks.remove("")
        _refuse_lost_zeros(levels, known, blanks)
        found = [None if text.strip() in blanks else known.find(text) for text in texts]
        are_texts = all(isinstance(category, str) for category in column.categories[:1])
        for k in np.flatnonzero(levels.is_present):
            if found[k] is None:
                unseen = self.unseen[name]
                example = texts[k] if len(unseen) < 4 else next(reversed(unseen))  # a few examples are enough
                unseen[example] += int(levels.counts[k])
                if are_texts:  # so that the model does not call the column empty
                    found[k] = texts[k]
        typed = levels.spread_categories(found)
        if tells_nulls:
            typed.values[levels.cells.select(f"{levels.cells.column} IS NULL")] = -1
        return typed

    def _are_codes(self, levels: Levels, floats: np.ndarray) -> bool:
        """Whether texts that all read as numbers would lose digits or leading zeros by it."""
        if has_long_numbers(floats):
            return levels.all_match(r"[+-]?\d+")
        # Parquet has types, so digits that it stores as text are meant as text.
        return levels.all_match(r"\d+") and (
            self._kind == "parquet" or (levels.is_present & levels.matching(r"0\d+")).any()
        )

    def _without_sentinels(self, typed: TypedCells) -> TypedCells:
        """`--missing -999` also means -999.0, and the number itself in a Parquet file."""
        if not self._sentinels or typed.kind != "number":
            return typed
        is_sentinel = np.isin(typed.values.astype(np.float64), self._sentinels)
        if not is_sentinel.any():
            return typed
        values = typed.values if typed.values.dtype.kind == "f" else typed.values.astype(object)
        return replace(typed, values=np.where(is_sentinel, np.nan, values))


def _missing_notes(words: list[str]) -> list[str]:
    return [f"{word!r} read as missing" for word in sorted(set(words) - {""})]


def _refuse_lost_zeros(levels: Levels, known: KnownCategories, blanks: set[str]) -> None:
    """Refuse a number that may be either a new category, or a known one without its leading zeros."""
    if known.can_restore_zeros:
        return
    for level, text in enumerate(levels.raw.tolist()):
        if (padded := known.with_leading_zeros(text)) and text.strip() not in blanks:
            levels.refuse(
                np.arange(len(levels.raw)) == level,
                f"which may be the category {padded!r} after a spreadsheet dropped its leading zeros; save "
                f"the column as text or, if it is a new category, give --missing {text.strip()}.",
            )


def _boolean_column(levels: Levels) -> TypedCells:
    digits = {"0": False, "0.0": False, "1": True, "1.0": True}
    flags = np.array([digits.get(text, yes_or_no(text)) for text in levels.texts.tolist()], np.float64)
    levels.refuse(levels.is_present & np.isnan(flags), "where true or false should be.")
    return levels.spread(flags, "boolean")


def _are_addresses(levels: Levels) -> bool:
    present = np.flatnonzero(levels.is_present)
    return len(present) > 0 and all(
        np.average(matches(levels.texts[part], ADDRESS), weights=levels.counts[part]) > MIN_ADDRESS_SHARE
        for part in (present[:N_PROBED], present)
    )


def _holds_mostly(levels: Levels, is_valid: np.ndarray) -> bool:
    """Whether a column is meant to hold the numbers or dates in it, so that any other value is a mistake."""
    is_valid = is_valid & levels.is_present
    if not is_valid.any():
        return False
    is_stray = levels.is_present & ~is_valid & ~levels.matching(_SPREADSHEET_ERROR)
    n_valid, n_stray = levels.n_cells(is_valid), levels.n_cells(is_stray)
    is_code = is_stray & levels.matching(r"[A-Z][^a-z]*\d[^a-z]*|\d+[A-Z]\d*")  # as among ticket numbers
    if is_code.sum() > 1 and levels.n_cells(is_code) > max(0.02 * n_valid, 0.5 * n_stray):
        return False
    return bool(n_valid >= n_stray or is_valid.sum() >= 5 * is_stray.sum())
