"""A CSV or Parquet file as batches of rows, read by DuckDB."""

import glob
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow import parquet

from treesmith.data.schema import common_order

TextRow = list[str]

MAX_BATCH_CELLS = 2_000_000
MAX_BATCH_ROWS = 100_000
MIN_FIRST_ROWS = 20
MAX_FIRST_CELLS = 60_000  # the header is sought among these, in Python, which is slow
MAX_ROW_BYTES = 8_000_000
# DuckDB keeps the text that it has read up to this limit; then it drops it, or spills it if it was gzipped.
TEXT_KILOBYTES = 128_000
KILOBYTES_PER_COLUMN = 500
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = {
    "a workbook; save the sheet as CSV first": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"),
    "an archive; unpack it first": (".zip", ".7z", ".tar", ".tgz", ".bz2", ".xz"),
    "neither CSV nor Parquet; save it as one of those first": (
        *(".arff", ".json", ".jsonl", ".ndjson", ".xml", ".feather", ".arrow", ".orc", ".avro", ".pkl"),
        *(".npy", ".npz", ".h5", ".sqlite", ".sas7bdat", ".dta", ".sav", ".rds", ".rdata"),
    ),
}
_ENCODINGS = "give its --encoding, such as cp1252 for Excel's CSV in Western Europe and America, or utf-16"
_READ_PARQUET = "FROM read_parquet($path, hive_partitioning = false)"
_READ_TEXT = """
    FROM read_csv(
        $path, delim = $separator, columns = $columns, compression = $compression,
        strict_mode = $strict, max_line_size = $max_bytes, buffer_size = $max_bytes,
        -- Nothing is guessed from a sample, which a later row could prove wrong.
        auto_detect = false, header = false, quote = '"', escape = '"', comment = '',
        hive_partitioning = false,
        -- An empty cell stays empty, so that NULL means that the row had ended.
        null_padding = true, nullstr = '\x01', parallel = false
    )
"""


def connect() -> duckdb.DuckDBPyConnection:
    """A database that fetches no extension, writes no file and prints nothing."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
        }
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@contextmanager
def open_source(name: str, encoding: str) -> Iterator["Source"]:
    """Open a file, or standard input for "-". A pipe, or text that is not UTF-8, is read from a copy."""
    path = Path(name).expanduser()
    suffix = path.suffix.lower()
    for problem, suffixes in _OTHER_FORMATS.items():
        if suffix in suffixes:
            raise ValueError(f"{name} is {problem}.")
    with ExitStack() as stack:

        def temporary(suffix: str) -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory()), "input" + suffix)

        if name == "-" or path.is_fifo():  # the top is read twice, which a pipe does not allow
            pipe = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
            name = "the input" if name == "-" else name
            path = temporary(suffix)
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if encoding != "utf-8" and suffix not in _PARQUET:
            with path.open("rb") as file:
                path = temporary(".txt")
                try:
                    unpacked = pa.input_stream(file, _COMPRESSIONS.get(suffix))
                    with path.open("w", encoding="utf-8", newline="") as text:
                        shutil.copyfileobj(io.TextIOWrapper(unpacked, encoding, newline=""), text)
                except UnicodeError as error:
                    raise ValueError(f"{name}: the text is not {encoding} ({error}); {_ENCODINGS}.") from None
        yield Source(path, name)


class Source:
    """One local file of Parquet or of UTF-8 text. `name` is what the user called it."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self._path = path
        self._suffix = path.suffix.lower()
        self.is_parquet = self._suffix in _PARQUET
        with path.open("rb") as file:
            if not file.read(1):
                raise ValueError(f"{name} is empty.")
        # An absolute path is no URL, and an escaped one is no pattern.
        self._pattern = glob.escape(str(path.resolve()))
        matches = connect().execute("FROM glob(?)", [self._pattern]).fetchall()
        if [Path(match) for (match,) in matches] != [path.resolve()]:
            raise ValueError(f"DuckDB takes the name {name} for a pattern; rename the file.")

    def parquet_names(self) -> list[str]:
        return next(self._batches(f"{_READ_PARQUET} LIMIT 0")).schema.names

    def parquet_batches(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        columns = ", ".join(f"#{position + 1}" for position in positions)
        return self._batches(f"SELECT {columns} {_READ_PARQUET}")

    def declared_orders(self) -> dict[int, pa.Array]:
        """By position, the categories of ordered Parquet columns, lowest first. DuckDB ignores them."""
        orders = {}
        with parquet.ParquetFile(self._path) as file:
            for position, field in enumerate(file.schema_arrow):
                if pa.types.is_dictionary(field.type) and field.type.ordered:
                    parts = [tuple(part.dictionary.to_pylist()) for part in file.read([field.name])[0].chunks]
                    orders[position] = pa.array(common_order(parts, repr(field.name)))
        return orders

    def text_batches(self, separator: str, width: int, skip: int) -> Iterator[pa.RecordBatch]:
        """Rows of `width` text cells; a shorter row ends in nulls."""
        return self._text(f"{_READ_TEXT} OFFSET {skip}", separator, width)

    def first_rows(self, separator: str, n_rows: int) -> list[TextRow]:
        """The top of the file, each row as long as it is."""
        width = 64
        while True:
            n_rows = max(MIN_FIRST_ROWS, min(n_rows, MAX_FIRST_CELLS // width))
            batch = next(self._text(f"{_READ_TEXT} LIMIT {n_rows}", separator, width))
            if batch.column(width - 1).null_count == len(batch):
                rows = zip(*batch.to_pydict().values(), strict=True)
                return [[cell for cell in row if cell is not None] for row in rows]
            width *= 4

    def quotes_are_closed(self, separator: str, width: int) -> bool:
        """At an open quote the strict parser fails or drops the rest, and the lenient one does not."""
        query = f"SELECT count(COLUMNS(*)) {_READ_TEXT}"
        try:
            strict_counts = next(self._text(query, separator, width, strict=True))
            return strict_counts == next(self._text(query, separator, width))
        except ValueError:
            return False

    def _text(self, query: str, separator: str, width: int, strict: bool = False) -> Iterator[pa.RecordBatch]:
        return self._batches(
            query,
            n_text_columns=width,
            separator=separator,
            columns={f"c{position}": "VARCHAR" for position in range(width)},
            compression=_COMPRESSIONS.get(self._suffix, "none"),
            strict=strict,
            max_bytes=MAX_ROW_BYTES,
        )

    def _batches(self, query: str, n_text_columns: int = 0, **parameters: object) -> Iterator[pa.RecordBatch]:
        """The query's result in at least one batch, so that even a file without rows has columns."""
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spill, connect() as connection:
                if not self.is_parquet:
                    limit = TEXT_KILOBYTES + KILOBYTES_PER_COLUMN * n_text_columns
                    connection.execute(f"SET memory_limit = '{limit}KB'")
                connection.execute("SET temp_directory = ?", [spill])
                relation = connection.sql(query, params={"path": self._pattern, **parameters})
                n_rows = min(MAX_BATCH_ROWS, max(2048, MAX_BATCH_CELLS // len(relation.columns)))
                reader = relation.to_arrow_reader(n_rows)
                is_empty = True
                for batch in reader:
                    is_empty = False
                    yield batch
        except (duckdb.Error, OSError) as error:
            raise self._explained(error) from None
        if is_empty:
            yield pa.RecordBatch.from_pylist([], reader.schema)

    def _explained(self, error: Exception) -> ValueError:
        """Reword DuckDB's message, which advises options that the user cannot reach."""
        message = str(error)
        line = re.search(r"Error on Line: (\d+)", message)
        place = f"{self.name}, line {line[1]}" if line else self.name
        if re.search(r"(?i)invalid unicode|not \S+ encoded", message):
            cause = f"the text is not utf-8; {_ENCODINGS}"
        elif "line size" in message:
            cause = f"a row is longer than {MAX_ROW_BYTES:,} bytes, or a quoted cell is not closed"
        else:
            cause = re.sub(r"^[\w ]*Error: ", "", message.strip().splitlines()[0])
        return ValueError(f"{place}: {cause.rstrip('.')}.")
