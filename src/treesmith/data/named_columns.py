"""The names, types and text of a metric's columns, and the forms in which its methods can receive them.

Everywhere else the metric's table is an array of numbers, in which text and dates are codes.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Literal, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from treesmith.data.targets import as_table
from treesmith.runtime.lazy import cached_property

Form = Literal["array", "table", "frame", "series"]  # a table is a `NamedTable`; the last two are pandas'
TEXT = np.dtype(object)
MISSING_TEXT = -1  # the code of a missing text or date


@dataclass(frozen=True, eq=False)
class NamedColumns:
    """What an array of numbers does not say of the table that it was made from."""

    names: tuple[Hashable, ...]  # none, for an array that holds text
    dtypes: tuple[np.dtype, ...]
    texts: tuple[Any, ...] = ()  # by code, which all the columns share; each kind of value is in order
    is_pandas: bool = False

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {text: code for code, text in enumerate(self.texts)}

    @cached_property
    def has_text(self) -> bool:
        return any(dtype.kind in "OM" for dtype in self.dtypes)

    @cached_property
    def _texts_by_code(self) -> np.ndarray:
        return np.fromiter([*self.texts, np.nan], object)

    def named_forms(self, is_vector: bool) -> list[Form]:
        """The forms besides an array, the likeliest first: that is the kind of table that was passed."""
        of_pandas: list[Form] = ["series", "frame"] if is_vector else ["frame"]
        if self.is_pandas:
            return [*of_pandas, "table"]
        return ["table", *of_pandas] if find_spec("pandas") else ["table"]

    def position(self, name: Hashable) -> int:
        if name not in self.names:
            raise KeyError(f"metric_data has no column {name!r}; its columns are {list(self.names)[:20]}.")
        return self.names.index(name)

    def holding(self, data: np.ndarray) -> Self:
        """With floats for each column whose numbers were changed to ones that its type cannot hold."""
        columns = zip(as_table(data).T, self.dtypes, strict=True)
        with np.errstate(invalid="ignore"):
            fits = [
                dtype.kind not in "biu" or (column.astype(dtype) == column).all() for column, dtype in columns
            ]
        dtypes = (dtype if fit else np.dtype(float) for dtype, fit in zip(self.dtypes, fits, strict=True))
        return replace(self, dtypes=tuple(dtypes))

    def decode(self, numbers: np.ndarray, j: int) -> np.ndarray:
        """Numbers from column j, as the values that they stand for."""
        dtype = self.dtypes[j]
        if dtype.kind not in "OM":
            return numbers.astype(dtype, copy=False)
        values = self._texts_by_code[numbers.astype(np.intp)]
        if dtype != TEXT:
            values[numbers == MISSING_TEXT] = None
        return values.astype(dtype, copy=False)

    def present(self, data: np.ndarray, form: Form) -> Any:
        """Rows of the metric's table in one of the forms."""
        if form == "array" and not self.has_text:
            return data
        if form == "array" and data.ndim == 1:
            return self.decode(np.asarray(data), 0).view(type(data))
        table = NamedTable(data if data.ndim == 2 else np.asarray(data)[:, np.newaxis], self)
        if form in ("array", "table"):
            return table
        import pandas as pd

        if form == "series":
            return pd.Series(table.column(0), name=self.names[0] if self.names else None, copy=False)
        names = self.names or range(len(self.dtypes))
        return pd.DataFrame({name: table.column(j) for j, name in enumerate(names)}, copy=False)


class NamedVector(np.ndarray):
    """One column of an array that has names. It keeps its own, as a Series does."""

    name: str | None = None

    def __new__(cls, values: np.ndarray, name: str) -> Self:
        vector = values.view(cls)
        vector.name = name
        return vector

    def __array_finalize__(self, source: Any) -> None:
        self.name = getattr(source, "name", None)


class NamedTable(NDArrayOperatorsMixin):
    """Rows that are read as a 2-D array, and also as `d["a"]`, `d.a` or `d.loc[mask, "a"]`.

    A column is a NumPy array of its own type. The compiler traces this same class on stand-in rows.
    """

    def __init__(self, rows: Any, columns: NamedColumns) -> None:
        self._rows = rows
        self._columns = columns

    def column(self, j: int) -> Any:
        return self._columns.decode(self._rows[:, j], j)

    def as_array(self) -> Any:
        if not self._columns.has_text:
            return self._rows
        return np.column_stack([column.astype(object) for column in self.values()])

    def _of(self, rows: Any, columns: NamedColumns) -> Any:
        return type(self)(rows, columns)

    def __getitem__(self, key: Any) -> Any:
        columns = self._columns
        if isinstance(key, str):
            return self.column(columns.position(key))
        if _are_names(key):
            places = list(map(columns.position, key))
            dtypes = tuple(columns.dtypes[j] for j in places)
            return self._of(self._rows[:, places], replace(columns, names=tuple(key), dtypes=dtypes))
        if not isinstance(key, tuple):
            is_of_rows = isinstance(key, slice | list) or getattr(key, "ndim", 0) == 1
            return self._of(self._rows[key], columns) if is_of_rows else self.as_array()[key]
        if len(key) == 2 and (isinstance(key[1], str) or _are_names(key[1])):
            return self[key[1]][key[0]]
        if len(key) == 2 and columns.has_text and isinstance(key[1], int | np.integer):
            return self.column(int(key[1]))[key[0]]
        return self.as_array()[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._columns.names and not hasattr(np.ndarray, name):
            return self[name]
        if not hasattr(np.ndarray, name):
            raise AttributeError(f"metric_data has no {name!r}; its columns are {list(self.columns)[:20]}.")
        return getattr(self._rows if name in ("shape", "ndim", "size") else self.as_array(), name)

    @property
    def loc(self) -> Self:
        return self

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self._columns.names

    @property
    def T(self) -> Any:
        return self.values() if self._columns.has_text else self._rows.T

    def keys(self) -> tuple[Hashable, ...]:
        return self.columns

    def values(self) -> list[Any]:
        return list(map(self.column, range(len(self._columns.dtypes))))

    def items(self) -> list[tuple[Hashable, Any]]:
        return list(zip(self.columns, self.values(), strict=True))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.columns else default

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __deepcopy__(self, memo: dict[int, Any]) -> "NamedTable":
        return NamedTable(self._rows.copy(), self._columns)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.as_array())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.as_array(), dtype, copy=copy or None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (x.as_array() if isinstance(x, NamedTable) else x for x in inputs)
        if "out" in options:
            options["out"] = tuple(x.as_array() if isinstance(x, NamedTable) else x for x in options["out"])
        return getattr(ufunc, method)(*arrays, **options)


def _are_names(key: Any) -> bool:
    return isinstance(key, list) and bool(key) and all(isinstance(name, str) for name in key)
