"""A file of separated text, JSON Lines or Parquet, as DuckDB reads it."""

import csv
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import duckdb

from treesmith.cli.database import Database, cause_of, limit_memory, literal, path_literal, spilling_database
from treesmith.cli.file_names import COMPRESSIONS, Format, format_of, unsupported_format
from treesmith.cli.reading.json_lines import json_keys, json_scan
from treesmith.cli.reading.parquet_orders import declared_orders
from treesmith.data.schema import Category
from treesmith.runtime.lazy import cached_property

TextRow = list[str]

MIN_FIRST_ROWS = 20
MAX_FIRST_CELLS = 60_000  # the header is sought among these, in Python, which is slow
MAX_ROW_BYTES = 8_000_000
_ENCODINGS = "give its --encoding, such as cp1252 for Excel's CSV in Western Europe and America, or utf-16"
_READ_TEXT = """read_csv(
    {path}, delim = {separator}, columns = {columns}, compression = {compression},
    strict_mode = {strict}, parallel = {parallel}, max_line_size = {max_bytes}, buffer_size = {max_bytes},
    -- Nothing is guessed from a sample, which a later row could prove wrong.
    auto_detect = false, header = false, quote = '"', escape = '"', comment = '', hive_partitioning = false,
    -- An empty cell stays empty, so that NULL means that the row had ended.
    null_padding = true, nullstr = '\x01'
)"""


@contextmanager
def open_source(name: str, encoding: str, sheet: str | None, wanted: Sequence[str]) -> Iterator["Source"]:
    """Open a file, or standard input for "-". A pipe, a sheet or text not in UTF-8 is read from a copy."""
    path = Path(name).expanduser()
    suffix = path.suffix.lower()
    if problem := unsupported_format(path):
        raise ValueError(f"{name} is {problem}.")
    kind = format_of(path)
    with ExitStack() as stack:

        def temporary(suffix: str) -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory()), "input" + suffix)

        if name == "-" or path.is_fifo():  # the top is read twice, which a pipe does not allow
            pipe = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
            name = "the input" if name == "-" else name
            path = temporary(suffix)
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if kind == "workbook":
            from treesmith.cli.reading.workbook import copy_sheet

            copy_sheet(path, name, sheet, wanted, path := temporary(".csv"))
        elif encoding != "utf-8" and kind != "parquet":
            original, path = path, temporary(".txt")
            _copy_as_utf8(original, name, encoding, path)
        try:
            yield Source(path, name, kind, stack.enter_context(spilling_database()))
        except duckdb.Error as error:
            raise _explained(error, name) from None


def _copy_as_utf8(path: Path, name: str, encoding: str, copy: Path) -> None:
    with path.open("rb") as file, copy.open("w", encoding="utf-8", newline="") as text:
        try:
            unpacked = _unpacked(file, path.suffix.lower())
            shutil.copyfileobj(io.TextIOWrapper(unpacked, encoding, newline=""), text)
        except UnicodeError as error:
            raise ValueError(f"{name}: the text is not {encoding} ({error}); {_ENCODINGS}.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name}: {error}.") from None


def _unpacked(file: BinaryIO, suffix: str) -> BinaryIO | gzip.GzipFile:
    if suffix == ".zst":
        zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        return zstd.open(file)
    return gzip.open(file) if suffix == ".gz" else file


class Source:
    """One local file of Parquet or of UTF-8 text. `name` and `kind` are those of the user's own file."""

    def __init__(self, path: Path, name: str, kind: Format, database: Database) -> None:
        self.name = name
        self.kind = kind
        self.has_named_columns = kind in ("json", "parquet")  # so there is no header to find
        self.database = database
        self._path = path
        self._compression = literal(COMPRESSIONS.get(path.suffix.lower(), "uncompressed"))
        with path.open("rb") as file:
            if not file.read(1):
                raise ValueError(f"{name} is empty.")
        self._sql_path = path_literal(path)
        matches = database.execute(f"FROM glob({self._sql_path})").fetchall()
        if [Path(match) for (match,) in matches] != [path.resolve()]:
            raise ValueError(f"DuckDB takes the name {name} for a pattern; rename the file.")

    @cached_property
    def column_names(self) -> list[str]:
        if self.kind == "json":
            return json_keys(self.database, self._sql_path, self._compression, self.name)
        return self.database.sql(f"FROM {self._named_scan}").columns

    def load_columns(self, positions: Sequence[int]) -> None:
        """Put some of the named columns into the table `cells`."""
        limit_memory(self.database, len(positions))
        columns = ", ".join(f"#{position + 1} AS c{position}" for position in positions)
        query = f"CREATE TABLE cells AS SELECT {columns} FROM {self._named_scan}"
        try:
            self.database.execute(query)
        except duckdb.OutOfMemoryException:  # a page is unpacked whole, however large its writer made it
            self.database.execute(f"SET threads = 1; RESET memory_limit; {query}")

    @property
    def _named_scan(self) -> str:
        if self.kind == "json":
            return json_scan(self._sql_path, self._compression, self.column_names)
        return f"read_parquet({self._sql_path}, hive_partitioning = false)"

    def declared_orders(self) -> dict[int, tuple[Category, ...]]:
        """By position, the categories of each column whose type puts them in order, lowest first."""
        return declared_orders(self.database, self._path) if self.kind == "parquet" else {}

    def rounded_columns(self) -> list[str]:
        """The names of Parquet's decimals that are too long for DuckDB, which reads them as floats."""
        query = f"SELECT name FROM parquet_schema({self._sql_path}) WHERE precision > 38"
        rows = self.database.execute(query).fetchall() if self.kind == "parquet" else []
        return [name for (name,) in rows]

    def text_scan(self, separator: str, width: int, strict: bool = False, parallel: bool = False) -> str:
        """SQL for rows of `width` text cells, c0, c1 and so on. A shorter row ends in nulls."""
        return _READ_TEXT.format(
            path=self._sql_path,
            separator=literal(separator),
            columns={f"c{position}": "VARCHAR" for position in range(width)},
            compression=self._compression,
            strict=strict,
            parallel=parallel,
            max_bytes=MAX_ROW_BYTES,
        )

    def has_quotes(self) -> bool:
        with self._path.open("rb") as file:
            unpacked = _unpacked(file, self._path.suffix.lower())
            return any(b'"' in chunk for chunk in iter(lambda: unpacked.read(2**20), b""))

    def refuse_stray_quotes(self, separator: str) -> None:
        """Slow, but unlike DuckDB's strict parser it takes mixed line ends."""
        csv.field_size_limit(MAX_ROW_BYTES)
        with self._path.open("rb") as file:
            text = io.TextIOWrapper(_unpacked(file, self._path.suffix.lower()), "utf-8-sig", newline="")
            rows = csv.reader(text, delimiter=separator, strict=True)
            try:
                deque(rows, maxlen=0)
            except csv.Error:
                raise ValueError(
                    f"{self.name}, line {rows.line_num}: a quoted cell does not end with its closing quote. "
                    'Put the whole cell in quotes, and write a quote inside it as "".'
                ) from None

    def first_rows(self, separator: str, n_rows: int) -> list[TextRow]:
        """The top of the file, each row as long as it is."""
        width = 64
        while True:
            n_rows = max(MIN_FIRST_ROWS, min(n_rows, MAX_FIRST_CELLS // width))
            rows = self.database.execute(f"FROM {self.text_scan(separator, width)} LIMIT {n_rows}").fetchall()
            if all(row[-1] is None for row in rows):
                return [[cell for cell in row if cell is not None] for row in rows]
            width *= 4


def _explained(error: Exception, name: str) -> ValueError:
    message = str(error)
    line = re.search(r"Error on Line: (\d+)", message)
    place = f"{name}, line {line[1]}" if line else name
    if re.search(r"(?i)invalid unicode|not \S+ encoded", message):
        cause = f"the text is not utf-8; {_ENCODINGS}"
    elif "line size" in message:
        cause = f"a row is longer than {MAX_ROW_BYTES:,} bytes, or a quoted cell is not closed"
    else:
        cause = cause_of(error)
    return ValueError(f"{place}: {cause}.")
