"""The categories of a Parquet file's ordered columns, which DuckDB reads as plain text.

The Arrow schema in the file's metadata says that a column is ordered. The order is that of the column's
dictionary page, which also lists the categories that no row has. Such a page is laid out as a page of data
is, so it is put into a file of its own, which DuckDB unpacks and reads.
"""

import base64
import struct
import tempfile
from pathlib import Path
from typing import BinaryIO

from treesmith.cli.database import Database, literal, path_literal
from treesmith.cli.reading.thrift import Int64, encoded, read_struct
from treesmith.data.schema import Category, common_order

# Numbers from parquet.thrift.
_CODECS = ("UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW")
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _RLE, _BYTE_ARRAY, _REQUIRED, _UTF8 = 0, 3, 6, 0, 0
_MAGIC = b"PAR1"
# Numbers of fields, from Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_NAME, _FIELD_DICTIONARY, _DICTIONARY_IS_ORDERED = 2, 1, 0, 4, 2


def declared_orders(database: Database, path: Path) -> dict[int, tuple[Category, ...]]:
    """By position, each ordered text column's categories, lowest first; none if it has no dictionary."""
    query = f"SELECT value FROM parquet_kv_metadata({path_literal(path)}) WHERE key = 'ARROW:schema'"
    schemas = database.execute(query).fetchall()
    orders = {}
    for position, name in _ordered_columns(base64.b64decode(schemas[0][0])).items() if schemas else ():
        chunks = database.execute(
            f"""SELECT coalesce(nullif(dictionary_page_offset, 0), data_page_offset), compression
            FROM parquet_metadata({path_literal(path)})
            WHERE path_in_schema = {literal(name)} AND type = 'BYTE_ARRAY' AND num_values > 0"""
        ).fetchall()
        with path.open("rb") as file:
            pages = dict.fromkeys(_dictionary_as_file(file, *chunk) for chunk in chunks)
        if chunks:
            parts = [_read_texts(database, page) for page in pages if page]
            orders[position] = common_order(parts, repr(name))
    return orders


def _ordered_columns(message: bytes) -> dict[int, str]:
    """The names of the ordered columns by position, from a schema in the FlatBuffers format."""

    def number(at: int, form: str = "<i") -> int:
        return int(struct.unpack_from(form, message, at)[0])

    def follow(at: int) -> int:
        return at + number(at)

    def field(table: int, index: int) -> int:
        """Where a table's field is; 0 if it is left out. The table points to a list of these places."""
        places, entry = table - number(table), 4 + 2 * index
        offset = number(places + entry, "<H") if entry < number(places, "<H") else 0
        return table + offset if offset else 0

    root = follow(8 if number(0) == -1 else 4)  # after the message's length and, usually, a marker
    columns = follow(field(follow(field(root, _MESSAGE_HEADER)), _SCHEMA_FIELDS))
    names = {}
    for position in range(number(columns)):
        column = follow(columns + 4 + 4 * position)
        dictionary = field(column, _FIELD_DICTIONARY)
        flag = dictionary and field(follow(dictionary), _DICTIONARY_IS_ORDERED)
        if flag and message[flag]:
            name = follow(field(column, _FIELD_NAME))
            names[position] = message[name + 4 : name + 4 + number(name)].decode()
    return names


def _dictionary_as_file(file: BinaryIO, offset: int, compression: str) -> bytes | None:
    """A Parquet file whose rows are the entries of the dictionary page at `offset`, if one is there."""
    file.seek(offset)
    page_type = encoded({1: _DICTIONARY_PAGE})[:-1]
    if file.read(len(page_type)) != page_type:
        return None
    file.seek(offset)
    header = read_struct(file)
    n_unpacked, n_packed, n_values = header[2], header[3], header[7][1]
    if not n_values:
        return None
    data_header = {1: n_values, 2: _PLAIN, 3: _RLE, 4: _RLE}
    page = encoded({1: _DATA_PAGE, 2: n_unpacked, 3: n_packed, 5: data_header}) + file.read(n_packed)
    n_rows, size, start = Int64(n_values), Int64(len(page)), Int64(len(_MAGIC))
    codec = _CODECS.index(compression)
    chunk = {1: _BYTE_ARRAY, 2: [_PLAIN], 3: [b"text"], 4: codec, 5: n_rows, 6: size, 7: size, 9: start}
    row_group = {1: [{2: start, 3: chunk}], 2: size, 3: n_rows}
    schema = [{4: b"schema", 5: 1}, {1: _BYTE_ARRAY, 3: _REQUIRED, 4: b"text", 6: _UTF8}]
    footer = encoded({1: 1, 2: schema, 3: n_rows, 4: [row_group]})
    return _MAGIC + page + footer + struct.pack("<I", len(footer)) + _MAGIC


def _read_texts(database: Database, content: bytes) -> tuple[Category, ...]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dictionary.parquet")
        path.write_bytes(content)
        rows = database.execute(f"SELECT text FROM read_parquet({path_literal(path)})").fetchall()
    return tuple(text for (text,) in rows)
