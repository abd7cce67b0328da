"""Load a text file's rows, and refuse any that are not data."""

import re
from collections.abc import Sequence
from typing import NoReturn

import duckdb

from treesmith.cli.database import limit_memory, literal
from treesmith.cli.reading.header import TableHeader
from treesmith.cli.reading.source import Source

_TOTAL_LABEL = r"(?i:\s*((grand |sub)?totals?|sum|average)\s*:?\s*)"
_UNIT_CELL = re.compile(r"\s*(-*|\(.*\)|\[.*\])\s*")
_BRACKETED_NUMBER = re.compile(r"[(\[][\d.,]+[)\]]")  # a ledger's negative amount, not a unit
# A row's `line` is its cells, joined by a character that text does not hold.
_JOINT = "\x01"
_IS_FILLED = rf"regexp_matches(line, '[^\s{_JOINT}]')"
_HAS_ONE_CELL_OR_A_TOTAL = rf"^[\s{_JOINT}]*([^{_JOINT}]*[\s{_JOINT}]*$|{_TOTAL_LABEL}{_JOINT})"
_SHORT, _LONG, _REPEATED, _FOOTER = range(4)  # what may be wrong with a row, the worst first


def load_text(source: Source, header: TableHeader, positions: Sequence[int]) -> int:
    """Put some columns of the rows that are not blank into the table `cells`; return where data starts."""
    rows = _TextRows(source, header)
    rows.load(positions)
    rows.check()
    return rows.start


class _TextRows:
    """One pass over the file keeps the wanted columns, and marks the rows that need a closer look."""

    def __init__(self, source: Source, header: TableHeader) -> None:
        self._source = source
        self._header = header
        self._width = len(header.names)
        limit_memory(source.database, self._width)
        self.start = self._rows(f"SELECT count(*) FROM {self._filled(header.n_rows_above)}")[0][0]

    def load(self, positions: Sequence[int]) -> None:
        """Threads share the file, unless a cell has a line break or they fail; then one reads it again."""
        try:
            self._load(positions, parallel=True)
            if not self._rows("FROM cells WHERE has_break LIMIT 1"):
                return
        except duckdb.Error:
            pass
        self._load(positions, parallel=False)

    def check(self) -> None:
        if (row := self._first("swallows")) is not None and not self._quotes_are_closed():
            self._refuse(row, "or a later one has a quote that is not closed.")
        problems = {
            _SHORT: f"has fewer cells than the header's {self._width}; is it a footer, or cut short?",
            _LONG: f"has more cells than the header's {self._width}; a cell that holds the separator needs "
            "quotes.",
            _REPEATED: "repeats the header; remove it.",
        }
        for fault, problem in problems.items():
            if (row := self._first(f"fault = {fault}")) is not None:
                self._refuse(row, problem)
        if self._source.has_quotes() and not self._parses_strictly():
            self._source.refuse_stray_quotes(self._header.separator)
        n_rows = self._rows("SELECT count(*) FROM cells")[0][0] - self.start
        if n_rows and self._width > 2:
            cells = self._cells_of(0)
            if all(map(_UNIT_CELL.fullmatch, cells)) and not _BRACKETED_NUMBER.search("".join(cells)):
                self._refuse(0, "looks like a row of units; remove it.")
        if n_rows > 1 and self._width > 1 and self._is_footer(n_rows - 1):
            self._refuse(n_rows - 1, "looks like a total or a footer; remove it.")

    def _scan(self, strict: bool = False, parallel: bool = False) -> str:
        """One cell more is read than the header has, to catch too long a row."""
        return self._source.text_scan(self._header.separator, self._width + 1, strict, parallel)

    def _filled(self, n_first: int | None = None, parallel: bool = False) -> str:
        """SQL for the rows that are not blank, among all or the first ones."""
        limit = "" if n_first is None else f"LIMIT {n_first}"
        rows = f"SELECT *, concat_ws('{_JOINT}', *COLUMNS(*)) AS line FROM {self._scan(parallel=parallel)}"
        return f"(FROM ({rows} {limit}) WHERE {_IS_FILLED})"

    def _load(self, positions: Sequence[int], parallel: bool) -> None:
        names, width = self._header.names, self._width
        last_named = max(k for k, name in enumerate(names) if name)
        are_names = [f"c{k} = {literal(names[k])}" for k in {0, last_named // 2, last_named}]
        # A cell with line breaks and a row's worth of separators may be rows that an open quote swallowed.
        is_wide = f"len(string_split(cell, {literal(self._header.separator)})) >= {width}"
        wide_cells = f"list_filter(string_split(line, '{_JOINT}'), lambda cell: '\n' IN cell AND {is_wide})"
        self._source.database.execute(
            f"""CREATE OR REPLACE TABLE cells AS SELECT
                {"".join(f"c{position}, " for position in positions)}
                contains(line, '\n') OR contains(line, '\r') AS has_break,
                if(contains(line, '\n'), len({wide_cells}) > 0, false) AS swallows,
                CASE
                    WHEN c{last_named} IS NULL THEN {_SHORT}
                    WHEN c{width} IS NOT NULL THEN {_LONG}
                    WHEN {" AND ".join(are_names) if width > 1 else "false"} THEN {_REPEATED}
                    WHEN regexp_matches(line, {literal(_HAS_ONE_CELL_OR_A_TOTAL)}) THEN {_FOOTER}
                END AS fault
            FROM {self._filled(parallel=parallel)}"""
        )

    def _rows(self, query: str) -> list[tuple]:
        return self._source.database.execute(query).fetchall()

    def _first(self, condition: str, start: int = 0) -> int | None:
        """The first data row, from `start` on, that meets the condition."""
        where = f"rowid >= {self.start + start} AND {condition}"
        return self._rows(f"SELECT min(rowid) - {self.start} FROM cells WHERE {where}")[0][0]

    def _cells_of(self, row: int) -> list[str]:
        """Read a data row again, with all its cells."""
        [(line,)] = self._rows(f"SELECT line FROM {self._filled()} LIMIT 1 OFFSET {self.start + row}")
        return line.split(_JOINT)

    def _parses_strictly(self) -> bool:
        """The lenient parser, which loads the rows, would read `"3"0` as 3."""
        has_breaks = bool(self._rows("FROM cells WHERE has_break LIMIT 1"))
        try:
            self._rows(f"SELECT count(c0) FROM {self._scan(strict=True, parallel=not has_breaks)}")
        except duckdb.Error:
            return False
        return True

    def _quotes_are_closed(self) -> bool:
        """At an open quote the strict parser fails or drops the rest, and the lenient one does not."""
        query = "SELECT count(COLUMNS(*)) FROM "
        try:
            return self._rows(query + self._scan(strict=True)) == self._rows(query + self._scan())
        except duckdb.Error:
            return False

    def _is_footer(self, last: int) -> bool:
        """Whether the last row starts with a new word for a total, or is a lone note under numbers."""
        if self._first(f"fault = {_FOOTER}", last) is None:
            return False
        filled = [(k, cell) for k, cell in enumerate(self._cells_of(last)) if cell.strip()]
        if not filled:
            return False
        position, cell = filled[0]
        if not re.fullmatch(_TOTAL_LABEL, cell):
            is_note = len(filled) == 1 and (":" in cell or " " in cell.strip())
            if not (is_note and re.fullmatch(r"[\d.,+-]+", "".join(self._cells_of(last - 1)[position:][:1]))):
                return False
        column = f"SELECT c{position} AS cell FROM {self._filled()} OFFSET {self.start}"
        return self._rows(f"SELECT count(*) FROM ({column}) WHERE cell = {literal(cell)}") == [(1,)]

    def _refuse(self, row: int, problem: str) -> NoReturn:
        text = self._header.quoted(self._cells_of(row))
        raise ValueError(f"{self._source.name}, data row {row + 1} ({text}) {problem}")
