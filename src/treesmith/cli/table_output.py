"""Write a table, a batch of rows at a time, as CSV or Parquet."""

import gzip
import re
from collections.abc import Iterable, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

import duckdb
import numpy as np

from treesmith.cli.database import Database, as_text, cause_of, fetch, literal
from treesmith.cli.file_names import content_suffix, format_of, unsupported_format
from treesmith.cli.output import binary_output
from treesmith.cli.reading.cells import Cells
from treesmith.cli.reading.texts import computed
from treesmith.runtime.files import replacing

_STARTS_FORMULA = literal(r"^\s*[=+\-@＝＋－＠]|^[\t\r]")
_HARMLESS_NUMBER = literal(r"^[+-]?\d[\d.,]*([eE][+-]?\d+)?$|^-$")
_NEEDS_QUOTES = literal(r'[",;\t\r\n]')  # a spreadsheet may split at any of these, whichever is meant
_NUMBER_TYPES = ("float", "double", "decimal", "integer", "bigint")


class Coded(NamedTuple):
    """A column of text with few different values: each row's index among them."""

    codes: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, values: Iterable[object]) -> "Coded":
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(str(value), len(code_of)) for value in values]
        return cls(np.array(codes, np.intp), np.array(list(code_of), object))

    def take(self, rows: np.ndarray) -> "Coded":
        return self._replace(codes=self.codes[rows])


OutputColumn: TypeAlias = np.ndarray | Coded


def output_column(values: np.ndarray) -> OutputColumn:
    """Objects are written as text: actions may be words beside classes that are numbers."""
    return Coded.of(values.tolist()) if values.dtype.kind in "OUT" else values


class OutputBatch(NamedTuple):
    """Some rows of the table. Its first columns may be copies of the input's."""

    columns: dict[str, OutputColumn]
    copied: Sequence[Cells] = ()

    @property
    def n_rows(self) -> int:
        first = next(iter(self.columns.values()))
        return len(first.codes if isinstance(first, Coded) else first)

    @property
    def names(self) -> list[str]:
        return [*(cells.name for cells in self.copied), *self.columns]


def write_table(database: Database, batches: Iterable[OutputBatch], output: str | None) -> None:
    """Write at least one batch, in the format that the name of `output` promises."""
    path = Path(output or "")
    suffix, content = path.suffix.lower(), content_suffix(path)
    if output is not None and format_of(path) == "parquet" and suffix == content:
        _write_parquet(database, batches, output)
        return
    if format_of(path) != "text" or unsupported_format(path) or suffix == ".zst" or content == ".json":
        raise ValueError(f"Cannot write {output}: give a name that ends in .csv, .tsv, .csv.gz or .parquet.")
    separator = "\t" if content == ".tsv" else ","
    with binary_output(output) as file:
        if suffix == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
                _write_text(database, batches, compressed, separator)
        else:
            _write_text(database, batches, file, separator)


def _write_parquet(database: Database, batches: Iterable[OutputBatch], output: str) -> None:
    """DuckDB cannot add to a Parquet file, so the batches are first gathered in a table."""
    for index, batch in enumerate(batches):
        rows, columns = _register(database, batch, for_csv=False)
        selected = ", ".join(f"{column} AS column{k}" for k, (column, _) in enumerate(columns))
        database.execute(
            f"{'INSERT INTO result' if index else 'CREATE TABLE result AS'} SELECT {selected} FROM {rows}"
        )
    quoted = ('"' + name.replace('"', '""') + '"' for name in batch.names)
    named = ", ".join(f"column{k} AS {name}" for k, name in enumerate(quoted))
    with replacing(output) as temporary:
        try:
            path = literal(str(temporary.absolute()))
            database.execute(f"COPY (SELECT {named} FROM result) TO {path} (FORMAT parquet)")
        except duckdb.IOException as error:
            reason = re.search(r'": ([^"]+)', str(error))  # the system's own words, after the temporary name
            raise OSError(f"Cannot write {output}: {reason[1] if reason else cause_of(error)}.") from None


def _write_text(
    database: Database, batches: Iterable[OutputBatch], file: BinaryIO | BufferedIOBase, separator: str
) -> None:
    for index, batch in enumerate(batches):
        if index == 0:
            header = separator.join(_csv_cells(np.array(batch.names, object)))
            file.write(f"{header}\n".encode())
        rows, columns = _register(database, batch, for_csv=True)
        cells = ", ".join(as_text(*column) for column in columns)
        [lines] = fetch(database, f"SELECT concat_ws({literal(separator)}, {cells}) AS line FROM {rows}")
        file.write("\n".join([*lines.tolist(), ""]).encode())


def _register(database: Database, batch: OutputBatch, for_csv: bool) -> tuple[str, list[tuple[str, str]]]:
    """Show a batch to the database. Return SQL for its rows, and SQL and a type for each column."""
    columns = []
    for cells in batch.copied:
        is_escaped = for_csv and cells.stored_type not in _NUMBER_TYPES
        columns.append(
            (_csv_cell(cells.text), "varchar") if is_escaped else (cells.column, cells.stored_type)
        )
    arrays = {}
    for k, values in enumerate(batch.columns.values()):
        arrays[f"added{k}"], stored_type = _as_stored(values, for_csv)
        columns.append((f"CAST(added{k} AS {stored_type})" if stored_type else f"added{k}", stored_type))
    database.register("added", arrays)
    if not batch.copied:
        return "added", columns
    return f"(FROM {batch.copied[0].batch.rows}) POSITIONAL JOIN added", columns


def _as_stored(values: OutputColumn, for_csv: bool) -> tuple[np.ndarray, str]:
    """An array that DuckDB takes, and its type there unless that follows from the array's."""
    if isinstance(values, Coded):
        texts = values.texts
        if for_csv:
            is_used = np.bincount(values.codes, minlength=len(texts)) > 0
            texts = texts.copy()
            texts[is_used] = _csv_cells(texts[is_used])
        return texts[values.codes], "varchar"
    if values.dtype.kind == "M":
        return values.astype("datetime64[us]"), "date" if values.dtype == "datetime64[D]" else "timestamp"
    if values.dtype.kind == "f":
        is_double = values.dtype == np.float64
        return np.ascontiguousarray(values, np.float64), "double" if is_double else "float"
    return np.ascontiguousarray(values), ""


def _csv_cells(texts: np.ndarray) -> np.ndarray:
    return computed(texts, _csv_cell("text"))


def _csv_cell(text: str) -> str:
    """SQL for a text as a CSV cell, which a spreadsheet would not run as a formula."""
    is_formula = (
        f"regexp_matches({text}, {_STARTS_FORMULA}) AND NOT regexp_matches({text}, {_HARMLESS_NUMBER})"
    )
    safe = f"if({is_formula}, '''' || {text}, {text})"
    return (
        f"""if(regexp_matches({text}, {_NEEDS_QUOTES}), '"' || replace({safe}, '"', '""') || '"', {safe})"""
    )
