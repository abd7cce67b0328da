"""Find a text file's separator and header, below any title rows.

DuckDB's own guess takes a title for the header, or a decimal comma for the separator. Knowing some names that
the header must hold settles both.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from treesmith.cli.reading.source import Source
from treesmith.cli.reading.spelling import name_key

SEPARATORS = (",", ";", "\t", "|")
ROWS_SEARCHED = 200
_NUMBER = re.compile(r"\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*")


class Header(NamedTuple):
    separator: str
    names: list[str]  # one per cell of a row; empty where the header is
    n_rows_above: int  # rows above the data, the header included
    sample: list[list[str]]  # the first rows of data


def find_header(source: Source, wanted: Sequence[str]) -> Header:
    keys, candidates = set(map(name_key, wanted)), []
    for separator in SEPARATORS:
        header = _header_among(source.first_rows(separator, ROWS_SEARCHED), separator, keys)
        width, n_found = len(header.names), len(keys & set(map(name_key, header.names)))
        if keys and n_found == len(keys) and width > 1:
            return header
        n_fitting = sum(len(row) == width for row in header.sample) + 1 if width > 1 else 0
        candidates.append(((n_found, n_fitting, width), header))
    header = max(candidates, key=lambda candidate: candidate[0])[1]
    if not header.names:
        raise ValueError(f"{source.name} is empty.")
    return header


def _header_among(rows: list[list[str]], separator: str, keys: set[str]) -> Header:
    """The first full row with the most wanted names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return Header(separator, [], 0, [])
    usual = Counter(count for count in filled if count).most_common(1)[0][0]
    found = [len(keys & set(map(name_key, row))) for row in rows]
    most = max(found)
    fitting = [k for k in range(len(rows)) if found[k] == most and filled[k]]
    # A name that recurs is also a value. If few rows have it, the shorter ones are details above the table.
    enough = usual - (len(fitting) > 3 and usual > 2)
    at = max(fitting, key=lambda k: min(filled[k], enough))
    names, sample = [cell.strip() for cell in rows[at]], rows[at + 1 :]
    if (
        not keys
        and all(map(_NUMBER.fullmatch, filter(None, names)))
        and names != list(map(str, range(len(names))))
    ):
        return Header(separator, [f"column {k + 1}" for k in range(len(names))], at, rows[at:])
    if sample and all(len(row) == len(names) + 1 and not row[-1] for row in sample):
        names.append("")  # every row but the header ends in a separator
    return Header(separator, names, at + 1, sample)
