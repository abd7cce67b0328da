"""Real databases, each of which can hold a pandas table and evaluate an expression over it."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, types=None):
        """Make the table `t`. `types` overrides the SQL types of some columns."""
        columns = [
            '"{}" {}'.format(str(name).replace('"', '""'), (types or {}).get(name) or _sql_type(values))
            for name, values in frame.items()
        ]
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TABLE t (row_id INTEGER, {', '.join(columns)})")
        if self.dialect == "duckdb":
            self.connection.from_df(frame.reset_index().rename(columns=str)).insert_into("t")
            return
        rows = [(k, *map(self._cell, row)) for k, row in enumerate(frame.astype(object).to_numpy().tolist())]
        slots = ", ".join(["?" if self.dialect == "sqlite" else "%s"] * len(rows[0]))
        self.connection.cursor().executemany(f"INSERT INTO t VALUES ({slots})", rows)

    def evaluate(self, expression):
        return [
            row[0]
            for row in self.connection.execute(f"SELECT {expression} FROM t ORDER BY row_id").fetchall()
        ]

    def _cell(self, value):
        if pd.isna(value):
            return None
        return str(value) if isinstance(value, pd.Timestamp) else value


def _sql_type(values):
    dtype = values.cat.categories.dtype if values.dtype == "category" else values.dtype
    if dtype.kind == "M":
        return "TIMESTAMPTZ" if values.dt.tz else "TIMESTAMP"
    return {"b": "BOOLEAN", "i": "BIGINT", "f": "DOUBLE PRECISION"}.get(dtype.kind, "TEXT")


@contextlib.contextmanager
def open_database(dialect):
    with contextlib.ExitStack() as stack:
        if dialect == "postgres":
            folder = stack.enter_context(_postgres_server())
            connection = psycopg.connect(
                host=folder, port=5432, user="tests", dbname="postgres", autocommit=True
            )
        else:
            connection = (duckdb if dialect == "duckdb" else sqlite3).connect(":memory:")
        stack.callback(connection.close)
        if dialect != "sqlite":  # no answer may depend on the session's zone
            connection.execute("SET TimeZone = 'America/New_York'")
        yield Database(dialect, connection)


@contextlib.contextmanager
def _postgres_server():
    """Start a private server that listens only on a socket in a temporary folder."""
    binaries = _postgres_binaries()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [binaries / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses= -c fsync=off -c jit=off -p 5432 -k {folder}"
        run("pg_ctl", "--wait", "--log=server.log", "-o", options, "start")
        try:
            yield folder
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


def _postgres_binaries():
    folders = [os.environ["PATH"]]
    if shutil.which("pg_config"):
        folders.append(
            subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True).stdout.strip()
        )
    if found := shutil.which("initdb", path=os.pathsep.join(folders)):
        return Path(found).resolve().parent
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("PostgreSQL's server is not installed")
