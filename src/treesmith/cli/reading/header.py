"""Find a text file's separator and header, below any title rows.

DuckDB's own guess takes a title for the header, or a decimal comma for the separator. Knowing some names that
the header must hold settles both.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from treesmith.cli.file_names import Format
from treesmith.cli.messages import shortened
from treesmith.cli.reading.categories import word_key
from treesmith.cli.reading.cells import MISSING_SIGNS, MISSING_WORDS
from treesmith.cli.reading.source import Source, TextRow

SEPARATORS = (",", ";", "\t", "|")
MAX_HEADER_ROW = 200
MIN_ROWS_PER_CATEGORY = 10  # in a column with fewer, a value that occurs once is no surprise
_is_number = re.compile(r"[+-]?[$€£]?[.,]?\d[\d.,]*([eE][+-]?\d+)? ?[%€]?").fullmatch
# What the top of a file looks like if it is no table of UTF-8 text, and what to say of it.
_OTHER_CONTENTS = {
    r"\A.*\x00.*\x00": "has NUL bytes, as UTF-16 text does; give its --encoding, such as utf-16-le",
    r"(?im)^@attribute ": "is an ARFF file; save it as CSV first",
    r'\A[\s\[]*\{\s*"[^"\n]*"\s*:': "holds JSON; JSON Lines is read from a file whose name ends in .jsonl",
    r"\A(?:[-+\d.]+(?: \w+:\S+)? ?\n)*[-+\d.]+(?: (?:qid|\d+):[-+\d.eE]+){2,} ?\n": (
        "is a libsvm file; save it as CSV first"
    ),
}


class TableHeader(NamedTuple):
    """Where a file's table starts, and what its columns are called."""

    separator: str
    names: list[str]  # one for each cell of a row; empty for a column that the header does not name
    n_rows_above: int  # rows above the data, the header included
    sample: list[TextRow]  # the first rows of data
    is_in_file: bool = True  # if not, the names are made up
    kind: Format = "text"

    def quoted(self, row: TextRow) -> str:
        """A row as the file has it, for a message."""
        return repr(shortened(self.separator.join(row)))


def name_key(name: str) -> str:
    """A key that is equal for `PassengerId`, `passenger_id` and `Passenger ID`."""
    return re.sub(r"[ _]", "", word_key(name))


def find_header(source: Source, wanted: Sequence[str], has_header: bool | None) -> TableHeader:
    """Find the row that holds the `wanted` names. `has_header` is what the user said, if anything."""
    keys = set() if has_header is False else set(map(name_key, wanted))
    separator, rows = _find_separator(source, keys)
    at = _header_position(rows, keys)
    header = _header_at(at, rows, separator)
    filled = list(filter(None, header.names))
    # A model without names takes a row of numbers for data, unless they are the names that pandas makes up.
    are_numbers = all(map(_is_number, filled)) and header.names != list(map(str, range(len(filled))))
    if has_header is False or (has_header is None and not keys and are_numbers):
        names = numbered_names(len(rows[at]))
        start = next(k for k, row in enumerate(rows) if not _is_title(row, len(names)))
        return TableHeader(separator, names, start, rows[start:], is_in_file=False)
    data_rows = list(filter(_count_filled, header.sample))
    if has_header is None:
        _check_no_data_is_lost(source.name, header, rows[:at], keys)
        _check_one_header(source.name, header, data_rows)
    if len(data_rows) > 1 and all(len(row) == len(header.names) + 1 for row in data_rows):
        raise ValueError(
            f"{source.name}: every row has one cell more than the header. If that is a row name, as R's "
            "write.table adds, name it at the start of the header or write with row.names = FALSE. A cell "
            "that holds the separator needs quotes."
        )
    return header


def numbered_names(count: int) -> list[str]:
    return [f"column{k}" for k in range(count)]


def _find_separator(source: Source, keys: set[str]) -> tuple[str, list[TextRow]]:
    """The separator that finds the most wanted names, or else gives the most rows of one width."""
    candidates = []
    for separator in "," if source.kind == "workbook" else SEPARATORS:
        rows = source.first_rows(separator, MAX_HEADER_ROW)
        if not any(map(_count_filled, rows)):
            raise ValueError(f"{source.name} is empty.")
        top = "".join(separator.join(row) + "\n" for row in rows)
        for pattern, problem in _OTHER_CONTENTS.items():
            if re.search(pattern, top):
                raise ValueError(f"{source.name} {problem}.")
        header = _header_at(_header_position(rows, keys), rows, separator)
        width = len(header.names)
        n_found = _count_wanted(header.names, keys)
        if keys and n_found == len(keys) and width > 1:
            return separator, rows
        n_fitting = sum(len(row) == width for row in header.sample) + 1 if width > 1 else 0
        candidates.append(((n_found, n_fitting, width), separator, rows))
    (n_found, _, width), separator, rows = max(candidates, key=lambda candidate: candidate[0])
    if width > 1 or n_found or source.kind == "workbook":
        return separator, rows
    # Spaces are the last resort, as they also occur within cells.
    spaced = source.first_rows(" ", MAX_HEADER_ROW)
    filled = [row for row in spaced if _count_filled(row)]
    counts = set(map(_count_filled, filled))
    has_names = keys and any(_count_wanted(row, keys) == len(keys) for row in filled)
    if counts == {1} or not (len(counts) == 1 or has_names):
        return separator, rows
    if any("" in row[:-1] for row in filled):
        raise ValueError(f"{source.name} has columns lined up with spaces; separate them by commas or tabs.")
    return " ", spaced


def _header_position(rows: list[TextRow], keys: set[str]) -> int:
    """The first full row with the most wanted names."""
    # pandas leaves the header's first cell empty, above its index.
    filled = [
        len(row) if len(row) > 2 and all(map(str.strip, row[1:])) else _count_filled(row) for row in rows
    ]
    usual = Counter(count for count in filled if count).most_common(1)[0][0]
    found = [_count_wanted(row, keys) for row in rows]
    most = max(found)
    fitting = [k for k in range(len(rows)) if found[k] == most and filled[k]]
    # If few rows hold the names, the shorter ones are details above the table. If many do, the names also
    # occur as values, and the header comes first though it may have one filled cell fewer than the data.
    enough = usual - 1 if len(fitting) > 3 and usual > 2 else usual
    return max(fitting, key=lambda k: min(filled[k], enough))


def _header_at(at: int, rows: list[TextRow], separator: str) -> TableHeader:
    names = [cell.strip() for cell in rows[at]]
    sample = rows[at + 1 :]
    if sample and all(len(row) == len(names) + 1 and not row[-1] for row in sample):
        names.append("")  # every row but the header ends in a separator
    return TableHeader(separator, names, at + 1, sample)


def _is_title(row: TextRow, width: int) -> bool:
    """Whether a row above a table without a header may be skipped."""
    return len(row) < width and not any(_is_number(cell.strip()) for cell in row)


def _check_no_data_is_lost(file: str, header: TableHeader, titles: list[TextRow], keys: set[str]) -> None:
    """Refuse a header, or a title above it, that is a row of data."""
    columns = _SampleColumns([row for row in header.sample if row != header.names])
    lost = [row for row in titles if _count_filled(row) > 1 and columns.resemble(row)]
    is_alike = columns.resemble(header.names) and not columns.could_be_called(header.names, keys)
    if is_alike or columns.have_numbers_like(header.names):
        first = header.quoted([*lost, header.names][0])
        raise ValueError(
            f"{file} seems to have no header: {first} looks like data. Give --no-header, which names the "
            "columns column0, column1 and so on, or else --header."
        )
    if lost:
        raise ValueError(
            f"{file} has rows like data above its header, such as {header.quoted(lost[0])}; move the header "
            "to the top, or give --header to skip them."
        )


def _check_one_header(file: str, header: TableHeader, rows: list[TextRow]) -> None:
    if len(rows) > 3 and rows[0] != header.names and _SampleColumns(rows[1:]).have_new_words_above(rows[0]):
        raise ValueError(
            f"{file}, data row 1 ({header.quoted(rows[0])}) looks like a second header or a row of units; "
            "remove it, or give --header if it is data."
        )


def _count_wanted(row: TextRow, keys: set[str]) -> int:
    return len(keys & set(map(name_key, row)))


def _count_filled(row: TextRow) -> int:
    return sum(bool(cell.strip()) for cell in row)


class _SampleColumns:
    """The values in a table's first rows, by column. They tell whether a row above is data or names."""

    def __init__(self, rows: Sequence[TextRow]) -> None:
        self._cells = [list(filter(None, map(_value, cells))) for cells in zip_longest(*rows, fillvalue="")]
        self._are_numbers = [len(list(filter(_is_number, cells))) > 0.9 * len(cells) for cells in self._cells]

    def resemble(self, row: TextRow) -> bool:
        """Whether no word stands above numbers, and at least half of the cells look like some below them."""
        n_filled = n_alike = 0
        for cell, below, are_numbers in self._beside(row):
            if cell and are_numbers and not _is_number(cell):
                return False
            n_filled += bool(cell)
            n_alike += bool(cell) and _shape(cell) in map(_shape, below)
        return n_alike > 0 and n_alike >= max(min(2, n_filled), n_filled / 2)

    def have_numbers_like(self, row: TextRow) -> bool:
        """Whether the row has a number of the usual shape above each numeric column, and not in a series."""
        numbers = []
        for cell, below, are_numbers in self._beside(row):
            if cell and are_numbers:
                if _shape(cell) not in map(_shape, below) or not _is_number(cell):
                    return False
                numbers.append(cell)
        are_positions = numbers == list(map(str, range(len(numbers))))
        return not (are_positions or _is_series(numbers))

    def could_be_called(self, row: TextRow, keys: set[str]) -> bool:
        """Whether a row holds a wanted word that is no value of its column, or else numbers in a series."""
        words = {
            name_key(cell): cell in below
            for cell, below in zip(row, self._cells, strict=False)
            if cell and not _is_number(cell)
        }
        if any(word in keys and not recurs for word, recurs in words.items()):
            return True
        if row == ["0", "1"][: len(row)]:  # as pandas names its columns, and as flags are written
            return any(set(below) - {"0", "1"} for below in self._cells)
        return not any(words.values()) and _is_series(list(filter(_is_number, row)))

    def have_new_words_above(self, row: TextRow) -> bool:
        """Whether the row has a different new word above each column of numbers or of a few categories."""
        words = []
        for cell, below, are_numbers in self._beside(row):
            if are_numbers or len(below) > MIN_ROWS_PER_CATEGORY * len(set(below)):
                if not cell or _is_number(cell) or _shape(cell) in map(_shape, below):
                    return False
                words.append(cell)
        return len(set(words)) == len(words) > 1

    def _beside(self, row: TextRow) -> Iterator[tuple[str, list[str], bool]]:
        """Each cell of a row, the values below it, and whether those are numbers."""
        return zip(map(_value, row), self._cells, self._are_numbers, strict=False)


def _is_series(numbers: list[str]) -> bool:
    """Whether numbers are whole and evenly spaced, as positions and years are. A pair must be years."""
    if not all(map(str.isdecimal, numbers)):
        return False
    steps = {after - before for before, after in pairwise(map(int, numbers))}
    if len(numbers) == 2:
        return steps == {1} and len(numbers[0]) == 4
    return len(steps) == 1 and steps != {0}


def _value(cell: str) -> str:
    cell = cell.strip()
    return "" if cell.lower() in MISSING_WORDS or cell in MISSING_SIGNS else cell


def _shape(cell: str) -> str:
    """A key that is equal for numbers of one size, and for dates or codes of one form."""
    return re.sub(r"\d", "0", re.sub(r"(?<=\d[.,])\d+$", "", cell.removeprefix("-")))
