"""Write results to a file, whole or not at all, or to standard output."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from treesmith.runtime.files import replacing
from treesmith.tree.wording import printable

_STARTS_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_HARMLESS_NUMBER = r"^[+-]?\d[\d.,]*([eE][+-]?\d+)?$|^-$"


def check_output(output: str | None, *inputs: str) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is one of the inputs."""
    if output is None:
        return
    path = Path(output).expanduser()
    if path.is_file() and any(os.path.exists(name) and path.samefile(name) for name in inputs):
        raise ValueError(f"{output} is also an input; give the output another name.")
    if path.is_dir() or not path.resolve().parent.is_dir():
        with replacing(path):  # this raises an error that says what is wrong
            pass


@contextmanager
def binary_output(output: str | None) -> Iterator[BinaryIO]:
    if output is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    with replacing(output) as temporary, temporary.open("wb") as file:
        yield file


def write_tables(tables: Iterable[pa.Table], output: str | None) -> None:
    """Write tables of the same columns as one, in the format that the name of `output` promises."""
    suffixes = [suffix.lower() for suffix in Path(output or "").suffixes]
    if suffixes[-1:] in ([".xlsx"], [".xls"], [".json"]):
        raise ValueError(f"Cannot write {output}: give a name that ends in .csv, .tsv, .gz or .parquet.")
    with binary_output(output) as file:
        if suffixes[-1:] == [".parquet"]:
            _write_parquet(iter(tables), file)
        elif suffixes[-1:] == [".gz"]:
            with pa.CompressedOutputStream(file, "gzip") as compressed:
                _write_text(tables, compressed, "\t" if ".tsv" in suffixes else ",")
        else:
            _write_text(tables, file, "\t" if suffixes[-1:] == [".tsv"] else ",")


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_text(tables: Iterable[pa.Table], file: BinaryIO, separator: str) -> None:
    for index, table in enumerate(tables):
        if index == 0:
            header = separator.join(_csv_cells(pa.array(table.column_names)).to_pylist())
            file.write(f"{header}\n".encode())
        for batch in table.to_batches(20_000):  # small batches, as each row may hold a long rule
            lines = pc.binary_join_element_wise(*map(_csv_cells, batch.columns), separator)
            file.write("\n".join([*lines.to_pylist(), ""]).encode())


def _csv_cells(values: pa.Array) -> pa.Array:
    """Values as CSV cells, none of which a spreadsheet would run as a formula."""
    if pa.types.is_dictionary(values.type):
        return _csv_cells(values.dictionary).take(values.indices).fill_null("")
    texts = values.cast(pa.string()).fill_null("")
    if pa.types.is_primitive(values.type):
        return texts
    is_number = pc.match_substring_regex(texts, _HARMLESS_NUMBER)
    is_formula = pc.and_not(pc.match_substring_regex(texts, _STARTS_FORMULA), is_number)
    texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    # A spreadsheet may split at any of these, whichever separator is meant.
    return pc.if_else(pc.match_substring_regex(texts, r'[",;\t\r\n]'), quoted, texts)


def print_table(lines: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, indented."""
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
