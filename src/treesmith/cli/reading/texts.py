"""Match and change arrays of text by regular expressions, with DuckDB's RE2, whose time is always linear."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from treesmith.cli.database import connect, fetch, literal

_database = cache(connect)


def computed(texts: np.ndarray, expression: str) -> np.ndarray:
    """The value of an SQL expression, in which `text` stands for each of the texts."""
    database = _database()
    database.register("texts", {"text": texts})
    try:
        rows = "SELECT CAST(text AS VARCHAR) AS text FROM texts"
        return fetch(database, f"SELECT {expression} AS result FROM ({rows})")[0]
    finally:
        database.unregister("texts")


def matches(texts: np.ndarray, pattern: str) -> np.ndarray:
    """Which texts match from start to end."""
    return computed(texts, f"regexp_full_match(text, {literal(pattern)})")


def replaced(texts: np.ndarray, replacements: Mapping[str, str]) -> np.ndarray:
    """The texts after every match of each pattern, in turn, has been replaced."""
    expression = "text"
    for pattern, replacement in replacements.items():
        expression = f"regexp_replace({expression}, {literal(pattern)}, {literal(replacement)}, 'g')"
    return computed(texts, expression)


def any_contains(texts: np.ndarray, part: str) -> bool:
    return part in "\n".join(texts)
