"""Spot a column that names rows and says nothing about them."""

import re

import numpy as np

from treesmith.cli.messages import shortened
from treesmith.cli.reading.cells import N_PROBED, TypedCells
from treesmith.cli.reading.texts import matches

MIN_ID_ROWS = 10  # in a smaller table, any column may be all different by chance
_ID_NAME = r"(?i:(^|[\W_])id$)|[a-z]I[Dd]$"
_KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr|num|number|ref|index|row)\.?$|^unnamed|^id[\W_])|[a-z]I[Dd]$"
)
# A decimal or a time, a year, or a day and the name of a month.
_DATE_OR_AMOUNT = r"\d[.,:]\d|(^|\D)(19|20)\d\d(\D|$)|^\d\d?[-/]\pL{3}"
# Texts that are neither identifiers nor plain categories, and what to say of one.
_UNREAD_FORMS = {
    r"(?s)\[?\{.*\}\]?": "nested JSON such as {!r}, which is only text; give each field a column of its own",
    r"\d\d?:\d\d[\d:.]*(?i: ?[ap]m)?": "times such as {!r}, which are only text; write them as numbers",
    f"(?s).*(?:{_DATE_OR_AMOUNT}).*": (
        "text such as {!r}, which is not read as a date or a number; if it is one, write it as 2024-01-13 or "
        "1234.5"
    ),
}
_SIGN_OF_UNREAD_FORM = re.compile(r"\{|\d[-/.,:]|\d{4}")  # a text in any of those forms holds this


def identifier_reason(column: TypedCells) -> str | None:
    """Why a column is surely an identifier, if it is."""
    if re.fullmatch(r"__index_level_\d+__", column.name):
        return "the index that pandas saved"
    if column.kind == "category" or (_KEY_NAME.search(column.name) and _are_whole(column)):
        n_present = len(column.present)
        n_distinct = _count_distinct(column)
        is_mostly_new = n_distinct > max(50, len(column.values) / 2)  # as are tickets that a family shares
        if is_mostly_new or (n_present >= MIN_ID_ROWS and n_distinct >= 0.95 * n_present):
            return f"{n_distinct:,} different values in {n_present:,} cells"
    return None


def unread_form(column: TypedCells) -> str | None:
    """What a column of many texts holds, if they may be values in a form that is not read."""
    if column.kind != "category" or len(column.levels) < MIN_ID_ROWS or _KEY_NAME.search(column.name):
        return None
    texts = np.array([column.levels[code] for code in column.present[:N_PROBED]], object)
    if not _SIGN_OF_UNREAD_FORM.search(texts[0]):  # which spares most columns the queries
        return None
    for pattern, description in _UNREAD_FORMS.items():
        if matches(texts, pattern).all():
            return description.format(shortened(texts[0]))
    return None


def identifier_doubt(column: TypedCells) -> str | None:
    """Why a column may be an identifier, though it may also be a year or an age."""
    if _are_whole(column) and len(column.values) >= MIN_ID_ROWS and not column.is_missing.any():
        values = column.values
        is_dense = len(values) - 1 <= np.ptp(values) < 2 * len(values)
        if (values[1:] > values[:-1]).all() or (is_dense and _count_distinct(column) == len(values)):
            return "it numbers the rows"
    if re.search(_ID_NAME, column.name) and _count_distinct(column) > 2 * MIN_ID_ROWS:
        return "it is named like one"
    return None


def _are_whole(column: TypedCells) -> bool:
    if column.kind != "number" or column.values.dtype.kind != "f":
        return column.kind == "number"
    return all((np.floor(part) == part).all() for part in (column.present[:N_PROBED], column.present))


def _count_distinct(column: TypedCells) -> int:
    return len(np.unique(column.present))
