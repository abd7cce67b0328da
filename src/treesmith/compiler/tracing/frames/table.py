"""A `NamedTable` of traced rows."""

from typing import Any

from treesmith.compiler.tracing.dtypes import with_type
from treesmith.compiler.tracing.loops.runner import Zipped
from treesmith.compiler.tracing.values import Array, Wrapping
from treesmith.data.named_columns import TEXT, NamedColumns, NamedTable


class TracedTable(Wrapping, NamedTable):
    """Operators and NumPy's functions go to the tracer, and reading by name is the real table's."""

    __getitem__ = NamedTable.__getitem__
    __getattr__ = NamedTable.__getattr__
    __contains__ = NamedTable.__contains__

    def __init__(self, rows: Array, columns: NamedColumns) -> None:
        NamedTable.__init__(self, rows, columns)
        self.tracer = rows.tracer

    def column(self, j: int) -> Array:
        dtype, numbers = self._columns.dtypes[j], self._rows[:, j]
        if dtype.kind in "OM":
            return with_type(numbers, TEXT)
        return numbers.astype(dtype)

    def as_array(self) -> Array:
        if self._columns.has_text and len(self._columns.dtypes) > 1:
            raise self.tracer.refusal("it puts text and other columns in one array")
        return self.column(0)[:, None] if self._columns.has_text else self._rows

    unwrapped = as_array

    def iterated(self) -> Any:
        return Zipped(tuple(self.values())) if self._columns.has_text else self._rows

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        if name in ("python.len", "shape", "size", "ndim"):
            return self.tracer.call(name, self._rows)
        return super().intercept(name, args, options)
