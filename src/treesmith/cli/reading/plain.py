"""Convert whole columns of bare numbers or ISO dates inside the database, many columns to a query.

Most columns are such. One with any other cell is passed over, and is then read by its distinct texts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treesmith.cli.database import fetch, literal
from treesmith.cli.reading.cells import N_PROBED, Batch, Cells, TypedCells
from treesmith.data.scalars import MAX_EXACT_INTEGER
from treesmith.data.schema import Kind

MAX_COLUMNS_PER_QUERY = 100
# Besides its value, each cell gets one of these codes, or else the position of its missing word, from 1.
_USUAL, _HAS_COMMA, _OTHER = 0, -1, -2


class Form(NamedTuple):
    """One way of writing values. In its SQL, {0} stands for the cell."""

    kind: Kind
    value: str  # null for a cell in any other form
    has_commas: bool = False
    has_zone: bool = False


class PlainColumn(NamedTuple):
    typed: TypedCells
    missing_words: list[str]  # those that it holds
    has_commas: bool


def _number_form(condition: str = "true", text: str = "{0}") -> str:
    # DuckDB's cast also takes 007, +44 and 1_000, which may be codes. Comparing texts is the quickest way to
    # ask for a minus, a point or a digit at the start, and for no 0 before a digit.
    is_bare = "{0} >= '-' AND {0} < ':' AND ({0} < '00' OR {0} >= '0:') AND NOT contains({0}, '_')"
    return f"CASE WHEN {is_bare} AND {condition} THEN TRY_CAST({text} AS DOUBLE) END"


def _date_form(ending: str, stored_type: str) -> str:
    # DuckDB's cast needs the seconds, which are added where a time ends at its hour or its minute.
    padded = r"regexp_replace({0}, '^(.{{13}})(:\d\d)?([Z+-].*)?$', '\1\2:00:00\3')"
    padded = rf"regexp_replace({padded}, '^(.{{{{19}}}}):00', '\1')"
    cast = f"coalesce(TRY_CAST({{0}} AS {stored_type}), TRY_CAST({padded} AS {stored_type}))"
    pattern = literal(r"\d\d\d\d-\d\d-\d\d" + ending)
    return f"CASE WHEN {{0}} >= '0001' AND regexp_full_match({{0}}, {pattern}) THEN epoch_us({cast}) END"


_TIME = r"[T ]([01]\d|2[0-3])(:\d\d(:\d\d(\.\d{{1,6}})?)?)?"
_NO_POINT = "NOT contains({0}, '.')"
WITH_POINT = Form("number", _number_form())
WITH_COMMA = Form("number", _number_form(_NO_POINT, "replace({0}, ',', '.')"), has_commas=True)
WITHOUT_MARK = Form("number", _number_form(_NO_POINT))
ISO_DATES = (
    Form("date", _date_form(f"({_TIME})?", "TIMESTAMP")),
    Form("date", _date_form(_TIME + r"(Z|[+-]\d\d(:?\d\d)?)", "TIMESTAMPTZ"), has_zone=True),
)


def read_plain(
    columns: Mapping[Cells, Form], missing_words: Sequence[str], given_words: Sequence[str]
) -> dict[Cells, PlainColumn]:
    """Those text columns of one batch whose every cell is in the column's form, or is a missing word.

    `given_words` are those missing words that the user chose, and which may themselves be in that form.
    """
    found: dict[Cells, PlainColumn] = {}
    pairs = list(columns.items())
    for start in range(0, len(pairs), MAX_COLUMNS_PER_QUERY):
        group = dict(pairs[start : start + MAX_COLUMNS_PER_QUERY])
        batch = pairs[start][0].batch
        if batch.n_rows > 20 * N_PROBED:
            group = {
                cells: group[cells] for cells in _read(batch.top(N_PROBED), group, missing_words, given_words)
            }
        if group:
            found |= _read(batch, group, missing_words, given_words)
    return found


def _read(
    batch: Batch, columns: Mapping[Cells, Form], missing_words: Sequence[str], given_words: Sequence[str]
) -> dict[Cells, PlainColumn]:
    words, given = (", ".join(map(literal, some)) for some in (missing_words, given_words))
    texts, values, results = [], [], []
    for k, (cells, form) in enumerate(columns.items()):
        text, value = f"text{k}", form.value.format(f"text{k}")
        texts.append(f"if(prefix({cells.text}, ' '), trim({cells.text}), {cells.text}) AS {text}")
        values.append(f"{f'if({text} IN ({given}), NULL, {value})' if given else value} AS value{k}")
        usual = f"if(contains({text}, ','), {_HAS_COMMA}, {_USUAL})" if form.has_commas else _USUAL
        results.append(
            f"value{k}, CASE WHEN value{k} IS NOT NULL THEN {usual} WHEN {text} = '' THEN {_USUAL} "
            f"ELSE coalesce(list_position(words, trim({text})), {_OTHER}) END AS code{k}"
        )
    query = f"SELECT {', '.join(texts)}, CAST([{words}] AS VARCHAR[]) AS words FROM {batch.rows}"
    query = f"SELECT {', '.join(results)} FROM (SELECT *, {', '.join(values)} FROM ({query}))"
    arrays = fetch(batch.database, query)
    found = {}
    for (cells, form), array, codes in zip(columns.items(), arrays[::2], arrays[1::2], strict=True):
        unusual = np.unique(codes[codes != _USUAL]).tolist()
        if _OTHER not in unusual and (form.kind == "date" or are_short(array)):
            held = [missing_words[code - 1] for code in unusual if code > 0]
            found[cells] = PlainColumn(
                filled(cells, array, form.kind, form.has_zone), held, _HAS_COMMA in unusual
            )
    return found


def are_short(floats: np.ndarray) -> bool:
    """Whether all numbers but the masked ones are finite, and too small to have lost any whole digits."""
    return bool((abs(np.ma.filled(floats, 0)) < MAX_EXACT_INTEGER).all())


def filled(cells: Cells, array: np.ndarray, kind: Kind, has_zone: bool = False) -> TypedCells:
    """The typed column, from the database's floats or microseconds, which are masked where missing."""
    if kind == "date":
        return replace(cells.typed(as_dates(array), kind), has_zone=has_zone)
    return cells.typed(np.ma.filled(array, np.nan), kind)


def as_dates(microseconds: np.ndarray) -> np.ndarray:
    return np.ma.filled(microseconds, np.datetime64("NaT", "us").view(np.int64)).view("datetime64[us]")
