"""Read one row, given as a dict, into the numbers that a tree compares.

`to_python` copies from this file, so it uses only the standard library and the other files that are copied.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from treesmith.data.fields import Field, refuse_collection

Row = Mapping[Any, Any]


class RowReader:
    """Gives a number for each of the fields, all of which a row must have."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields
        self._steps = [(field.name, field.ready_type, field.read) for field in fields]

    def read(self, row: Row) -> list[float]:
        if not self._steps:  # the model is one leaf, so no field would show that these are whole columns
            for name, value in list(row.items())[:1]:
                refuse_collection(value, name)
        numbers: list[Any] = []
        for name, ready_type, read in self._steps:
            try:
                value = row[name]
            except KeyError:
                value = self._find(row, name)
            numbers.append(value if type(value) is ready_type else read(value))
        return numbers

    def _find(self, row: Row, name: str | int) -> Any:
        """JSON's keys are always text, so the column named 7 comes as "7"."""
        by_text = {str(key): value for key, value in row.items()}
        if str(name) in by_text:
            return by_text[str(name)]
        absent = [field.name for field in self.fields if str(field.name) not in by_text]
        raise ValueError(
            f"The row lacks the columns {absent[:20]}, which the model needs; it has {list(row)[:20]}. "
            "For a missing value, give null or None."
        ) from None
