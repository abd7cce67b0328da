"""The DuckDB database in which files are read and written, and the SQL that both need."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np

Database: TypeAlias = duckdb.DuckDBPyConnection

# DuckDB keeps its tables, and the text that it has read, up to this limit; the rest goes to disk.
MEMORY_MEGABYTES = 400
MEGABYTES_PER_COLUMN = 1
MAX_THREADS = 4  # each holds rows of its own, within that limit


def connect() -> Database:
    """A database that fetches no extension, writes no file and prints nothing."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": min(MAX_THREADS, os.cpu_count() or 1),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


@contextmanager
def spilling_database() -> Iterator[Database]:
    """A database that uses a temporary folder once it reaches the limit of `limit_memory`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, connect() as database:
        database.execute(f"SET temp_directory = {literal(folder)}")
        yield database


def limit_memory(database: Database, n_columns: int) -> None:
    database.execute(f"SET memory_limit = '{MEMORY_MEGABYTES + MEGABYTES_PER_COLUMN * n_columns}MB'")


def fetch(database: Database, query: str) -> list[np.ndarray]:
    """The result's columns, whose names must differ. One that has nulls is a masked array."""
    return list(map(np.asanyarray, database.execute(query).fetchnumpy().values()))


def literal(text: str) -> str:
    """Text as an SQL constant. Unlike a parameter, it lets DuckDB compile a pattern once for all rows."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """SQL for exactly one local file: an absolute path is no URL, and an escaped one is no pattern."""
    return literal(glob.escape(str(path.resolve())))


def as_text(column: str, stored_type: str) -> str:
    """SQL for a column's values as text, with a whole float as 7 and not 7.0, and with nothing for null."""
    text = f"coalesce(CAST({column} AS VARCHAR), '')"
    if stored_type in ("float", "double"):
        return f"if(suffix({text}, '.0'), {text}[:-3], {text})"
    if stored_type == "decimal":  # some types leave out the 0 of 0.5
        return rf"regexp_replace({text}, '^(-?)\.', '\10.')"
    return text


def cause_of(error: Exception) -> str:
    """The first line of DuckDB's message. The rest advises options that the user cannot reach."""
    return re.sub(r"^[\w ]*Error: ", "", str(error).strip().splitlines()[0]).rstrip(".")
