"""Read the columns of a Parquet file that have a type of their own."""

from collections.abc import Sequence

import numpy as np

from treesmith.cli.database import fetch
from treesmith.cli.reading.cells import Cells, Levels, TypedCells
from treesmith.cli.reading.numbers import keeping_digits
from treesmith.cli.reading.plain import are_short, filled
from treesmith.data.long_integers import merged_pair
from treesmith.data.schema import Kind

_FLOATS = ("float", "double", "null", '"null"')
_INTEGERS = [sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")]
_ZONED = ("timestamp with time zone", "timestamptz_ns")
_DATES = ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", *_ZONED)
_MOMENT = "CAST({0} AS TIMESTAMP)"
# By DuckDB's type: the kind of column, and SQL for its values.
_READINGS: dict[str, tuple[Kind, str]] = {
    "boolean": ("boolean", "CAST({0} AS DOUBLE)"),
    # A decimal's direct cast does not give the nearest float.
    "decimal": ("number", "CAST(CAST({0} AS VARCHAR) AS DOUBLE)"),
    **dict.fromkeys([*_FLOATS, *_INTEGERS], ("number", "CAST({0} AS DOUBLE)")),
    **dict.fromkeys(_DATES, ("date", f"if(isfinite({_MOMENT}), epoch_us({_MOMENT}), NULL)")),
}


def read_stored(columns: Sequence[Cells]) -> dict[Cells, TypedCells]:
    """Read some columns of one batch, none of which is text."""
    if not columns:
        return {}
    batch = columns[0].batch
    for cells in columns:
        if cells.stored_type not in _READINGS:
            raise ValueError(
                f"{batch.file}: column {cells.name!r} holds {cells.stored_type} values, which a tree cannot "
                "split."
            )
    selected = (
        f"{_READINGS[cells.stored_type][1].format(cells.column)} AS value{k}"
        for k, cells in enumerate(columns)
    )
    arrays = fetch(batch.database, f"SELECT {', '.join(selected)} FROM {batch.rows}")
    return dict(zip(columns, map(_typed, columns, arrays), strict=True))


def _typed(cells: Cells, array: np.ndarray) -> TypedCells:
    kind = _READINGS[cells.stored_type][0]
    if kind != "number" or cells.stored_type in _FLOATS or are_short(array):
        return filled(cells, array, kind, cells.stored_type in _ZONED)
    levels = Levels(cells, {""})
    floats = np.where(levels.is_present, levels.texts, "nan").astype(np.float64)
    return levels.spread(keeping_digits(floats, levels), "number")


def floats_would_merge(typed: TypedCells, cells: Cells) -> bool:
    """Whether a column has whole numbers that no threshold can tell apart."""
    if typed.kind != "number":
        return False
    if typed.values.dtype.kind != "f":
        return bool(merged_pair(typed.values))
    is_too_long = cells.stored_type == "decimal" and not are_short(typed.present)  # even for 64 bits
    return is_too_long and len(np.unique(typed.present)) != cells.select(f"count(DISTINCT {cells.column})")[0]
