"""Spot a column that names rows and says nothing about them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treesmith.cli.messages import shortened
from treesmith.cli.reading.arrow import N_PROBED
from treesmith.cli.reading.cells import Cells

MIN_ID_ROWS = 10  # in a smaller table, any column may be all different by chance
_ID_NAME = r"(?i:(^|[\W_])id$)|[a-z]I[Dd]$"
_KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr|num|number|ref|index|row)\.?$|^unnamed|^id[\W_])|[a-z]I[Dd]$"
)
# A decimal or a time, a year, or a day and the name of a month.
_DATE_OR_AMOUNT = r"\d[.,:]\d|(^|\D)(19|20)\d\d(\D|$)|^\d\d?[-/]\pL{3}"


def identifier_reason(column: Cells) -> str | None:
    """Why a column is surely an identifier, if it is."""
    if column.kind == "category" or (_KEY_NAME.search(column.name) and _are_whole(column)):
        n_present = pc.count(column.values).as_py()
        n_distinct = pc.count_distinct(column.values).as_py()
        is_mostly_new = n_distinct > max(50, len(column.values) / 2)  # as are tickets that a family shares
        if is_mostly_new or (n_present >= MIN_ID_ROWS and n_distinct >= 0.95 * n_present):
            return f"{n_distinct:,} different values in {n_present:,} cells"
    return None


def unread_example(column: Cells) -> str | None:
    """One of a column's texts, if they may be dates or amounts in an unknown form, and so no identifiers."""
    if column.kind != "category" or _KEY_NAME.search(column.name):
        return None
    texts = column.values.drop_null()[:N_PROBED]
    are_alike = pc.all(pc.match_substring_regex(texts, _DATE_OR_AMOUNT)).as_py()
    return shortened(texts[0].as_py()) if are_alike else None


def identifier_doubt(column: Cells) -> str | None:
    """Why a column may be an identifier, though it may also be a year or an age."""
    if _are_whole(column) and len(column.values) >= MIN_ID_ROWS:
        values = column.values.to_numpy(zero_copy_only=False)
        if (np.diff(values) > 0).all() or (np.ptp(values) < 2 * len(values) == 2 * len(np.unique(values))):
            return "it numbers the rows"
    if re.search(_ID_NAME, column.name) and pc.count_distinct(column.values).as_py() > 2 * MIN_ID_ROWS:
        return "it is named like one"
    return None


def _are_whole(column: Cells) -> bool:
    if pa.types.is_integer(column.values.type):
        return True
    parts = (column.values[:N_PROBED], column.values)
    return column.kind == "number" and all(pc.all(pc.equal(pc.floor(part), part)).as_py() for part in parts)
