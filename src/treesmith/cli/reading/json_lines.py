"""JSON Lines as a table of text cells, which then get their types as a CSV file's do.

DuckDB's own choice of types would round long integers, and guess at the order of day and month.
"""

from collections.abc import Sequence
from itertools import chain

from treesmith.cli.database import Database, literal
from treesmith.cli.reading.cells import LIKE_THOUSANDS

MAX_KEYS = 20_000
# A value's JSON as text. NaN is what Python writes for a gap.
_CELL = """CASE
    WHEN prefix({0}, '"') THEN {0} ->> '$'
    WHEN strlen({0}) <= 8 AND regexp_full_match({0}, {1}) THEN {0} || '0'
    ELSE nullif(CAST({0} AS VARCHAR), 'NaN')
END"""


def json_keys(database: Database, path: str, compression: str, name: str) -> list[str]:
    """The keys of all the rows, in order of first appearance. `path` and `compression` are SQL."""
    lines = f"read_ndjson_objects({_file(path, compression)}, ignore_errors = true)"
    keys = "if(json_type(json) = 'OBJECT', json_keys(json), NULL)"
    rows = f"SELECT {keys} AS keys, row_number() OVER () AS place FROM {lines}"
    layouts = database.execute(f"SELECT keys, min(place) FROM ({rows}) GROUP BY 1 ORDER BY 2").fetchall()
    for keys, row in layouts:
        if keys is None:
            raise ValueError(
                f"{name}, data row {row} is not one whole JSON object, as each line must be; or the text is "
                "not UTF-8, and needs its --encoding."
            )
        if len(set(keys)) < len(keys) or "" in keys:
            raise ValueError(f"{name}, data row {row} has a key twice, or an empty one.")
    spellings: dict[str, str] = {}
    for key in dict.fromkeys(chain.from_iterable(keys for keys, _ in layouts)):
        if (first := spellings.setdefault(key.lower(), key)) != key:
            raise ValueError(f"{name} has both the keys {first!r} and {key!r}; rename one of them.")
    if not 0 < len(spellings) <= MAX_KEYS:
        raise ValueError(f"{name} has {len(spellings):,} different keys; it needs from 1 to {MAX_KEYS:,}.")
    return list(spellings.values())


def json_scan(path: str, compression: str, keys: Sequence[str]) -> str:
    """SQL for the rows. A key that a row lacks is null there."""
    columns = ", ".join(f"{literal(key)}: 'JSON'" for key in keys)
    rows = f"read_ndjson({_file(path, compression)}, records = true, columns = {{{columns}}})"
    cells = (_CELL.format(f"#{k + 1}", literal(LIKE_THOUSANDS)) for k in range(len(keys)))
    return f"(SELECT {', '.join(cells)} FROM {rows})"


def _file(path: str, compression: str) -> str:
    return f"{path}, compression = {compression}, hive_partitioning = false"
