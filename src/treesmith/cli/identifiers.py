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


def unread_example(column: TypedCells) -> str | None:
    """One of a column's texts, if they may be dates or amounts in an unknown form, and so no identifiers."""
    if column.kind != "category" or _KEY_NAME.search(column.name):
        return None
    texts = np.array([column.levels[code] for code in column.present[:N_PROBED]], object)
    return shortened(texts[0]) if matches(texts, f"(?s).*(?:{_DATE_OR_AMOUNT}).*").all() else None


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
