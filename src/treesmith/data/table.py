"""A table of features as it was given: an array, a sparse matrix, lists, dicts, or any DataFrame."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from treesmith.data.alignment import is_masked
from treesmith.data.column_table import ColumnTable
from treesmith.data.long_integers import has_long_numbers
from treesmith.data.polars_columns import (
    polars_category_codes,
    read_polars_categories,
    read_polars_numbers,
    read_polars_text,
)
from treesmith.data.records import RecordTable, as_records
from treesmith.data.schema import Name, plain_name
from treesmith.data.sparse import SparseMatrix, is_sparse
from treesmith.data.values import Values, read_column, read_pandas_categorical, read_vector
from treesmith.runtime.lazy import cached_property


class ArrayTable:
    """An array, or a list of rows. If the rows are named tuples, `fields` has their names."""

    def __init__(self, X: Any) -> None:
        self.fields = _fields_of(X)
        # A named tuple has `_1` in place of a name that is no identifier.
        is_named = self.fields and not any(str(field).startswith("_") for field in self.fields)
        self.names = self.fields if is_named else None
        if not (type(X) is np.ndarray and X.ndim == 2 and X.shape[1] and X.dtype.kind in "biufM"):
            X = _checked_array(X)
        self._array = X
        self.n_rows, self.n_columns = X.shape

    def as_numbers(self, positions: Sequence[int] | None = None) -> np.ndarray | None:
        """Some or all columns at once, if the table holds only numbers."""
        if self._array.dtype.kind not in "iuf":
            return None
        return self._array if positions is None else self._array[:, positions]

    def has_long_integers(self, numbers: np.ndarray) -> bool:
        """Whether these numbers, from `as_numbers`, may be rounded as floats."""
        return self._array.dtype.kind in "iu" and has_long_numbers(self._array)

    def column(self, position: int) -> Values:
        return read_vector(self._array[:, position], str(position))

    def native_column(self, position: int) -> np.ndarray:
        return self._array[:, position]


class SparseTable(ArrayTable):
    """One of SciPy's sparse matrices or arrays. Only a column that is asked for by itself becomes dense."""

    def __init__(self, X: Any) -> None:
        self.fields = self.names = None
        if not (
            getattr(X, "format", None) == "csr" and X.ndim == 2 and X.shape[1] and X.dtype.kind in "biuf"
        ):
            X = _checked_array(X, accept_sparse="csr")
        self._array = self.matrix = SparseMatrix(X)
        self.n_rows, self.n_columns = X.shape


class FrameTable:
    """A DataFrame of any library."""

    fields = None

    def __init__(self, frame: nw.DataFrame) -> None:
        self._native: Any = frame
        self._describe(frame.columns, len(frame))

    def _describe(self, labels: list[Any], n_rows: int) -> None:
        self._labels = labels
        self.names = [plain_name(name) for name in labels]
        self.n_rows = n_rows
        self.n_columns = len(labels)

    @cached_property
    def _frame(self) -> nw.DataFrame:
        return nw.from_native(self._native, eager_only=True)

    def as_numbers(self, positions: Sequence[int] | None = None) -> np.ndarray | None:
        """Some or all columns at once, if they hold only numbers."""
        frame = self._frame if positions is None else self._frame[:, list(positions)]
        dtypes = frame.schema.values()
        is_numeric = all(dtype.is_integer() or dtype.is_float() for dtype in dtypes)
        fits_numpy = {nw.Int128, nw.UInt128}.isdisjoint(map(type, dtypes))
        return frame.to_numpy() if is_numeric and fits_numpy else None

    def has_long_integers(self, numbers: np.ndarray) -> bool:
        """Whether these numbers, from `as_numbers`, may be rounded as floats."""
        return any(dtype.is_integer() for dtype in self._frame.schema.values()) and has_long_numbers(numbers)

    def column(self, position: int) -> Values:
        return read_column(self._frame.get_column(self._labels[position]), repr(self.names[position]))

    def native_column(self, position: int) -> Any:
        """A column unchanged, in the table's own library."""
        return self._frame.get_column(self._labels[position]).to_native()

    def native_columns(self, positions: Sequence[int]) -> Any:
        return self._frame[:, list(positions)].to_native()


class PandasTable(FrameTable):
    """Reads the commonest columns directly, since going through narwhals takes longer than predicting."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self._describe(native.columns.tolist(), len(native))

    def as_numbers(self, positions: Sequence[int] | None = None) -> np.ndarray | None:
        frame = self._native if positions is None else self._native.take(positions, axis=1)
        dtypes = set(frame.dtypes.array)
        is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)
        return frame.to_numpy() if is_numeric else None

    def has_long_integers(self, numbers: np.ndarray) -> bool:
        dtypes = set(self._native.dtypes.array)
        return any(dtype.kind in "iu" for dtype in dtypes) and has_long_numbers(numbers)

    def column(self, position: int) -> Values:
        # The public way makes a Series, which takes 15 times as long.
        get_array = getattr(self._native, "_get_column_array", None)
        array = get_array(position) if get_array else self._native.iloc[:, position].values
        if type(array) is np.ndarray and array.dtype.kind in "biuf":
            return read_vector(array, repr(self.names[position]))
        if isinstance(array, nw.dependencies.get_pandas().Categorical):
            return read_pandas_categorical(array)
        return super().column(position)


class PolarsTable(FrameTable):
    """Reads numbers and the codes of categories directly, for the same reason."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self._describe(native.columns, len(native))

    def column(self, position: int) -> Values:
        series = self._native.to_series(position)
        values = read_polars_numbers(series) or read_polars_text(series)
        if values is None and position in self._category_codes:
            values = read_polars_categories(series.dtype, self._category_codes[position])
        return values or super().column(position)

    @cached_property
    def _category_codes(self) -> dict[int, np.ndarray]:
        return polars_category_codes(self._native)


FeatureTable = ArrayTable | FrameTable | ColumnTable


def open_table(X: Any) -> FeatureTable:
    """A table that is open stays so, which lets a stream or a lazy table be read only once."""
    if type(X) is np.ndarray:
        return ArrayTable(X)
    if isinstance(X, FeatureTable):
        return X
    if type(X).__module__.startswith("dask"):
        raise TypeError(
            "X is a Dask collection, which may not fit in memory, and this needs all its rows at once. Pass "
            "X.compute(), or a sample such as table.sample(frac=0.01, random_state=0).compute(). From a Dask "
            "DataFrame, a forest can fit, and any model can predict and score."
        )
    # narwhals refuses columns of the same name.
    if nw.dependencies.is_pandas_dataframe(X) and X.columns.is_unique:
        return PandasTable(X)
    if nw.dependencies.is_polars_dataframe(X):
        return PolarsTable(X)
    if (records := as_records(X)) is not None:
        return RecordTable(records)
    if is_sparse(X):
        return SparseTable(X)
    frame = as_frame(X)
    if frame is None:
        return ArrayTable(X)
    if frame.implementation.is_pandas():
        return PandasTable(frame.to_native())
    return PolarsTable(frame.to_native()) if frame.implementation.is_polars() else FrameTable(frame)


def find_names(wanted: Sequence[Name | None], names: Sequence[Name]) -> list[int]:
    """Each wanted column's position among a table's names, or -1.

    A file's header and JSON's keys are always text, so the column named 7 may come back as "7".
    """
    position_of: dict[Name | None, int] = {str(name): j for j, name in enumerate(names)}
    position_of |= {name: j for j, name in enumerate(names)}
    return [position_of.get(name, position_of.get(str(name), -1)) for name in wanted]


def as_frame(table: Any) -> nw.DataFrame | None:
    """A table whose columns have names, whichever library holds it; None for anything else."""
    if type(table) is np.ndarray:
        return None
    pa = nw.dependencies.get_pyarrow()
    if pa is not None and isinstance(table, pa.RecordBatch | pa.RecordBatchReader):
        # pa.table(batch) goes through Arrow's C interface, which can crash on string views in pyarrow 21.
        table = pa.Table.from_batches([table] if isinstance(table, pa.RecordBatch) else table, table.schema)
    if isinstance(table, list | tuple) and table and all(map(_is_named_row, table)):
        table = nw.dependencies.get_pandas().DataFrame(table)
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def _is_named_row(row: Any) -> bool:
    """Whether this is a row of a pandas DataFrame, as in `predict([table.iloc[0]])`."""
    return nw.dependencies.is_pandas_series(row) and row.index.inferred_type == "string"


def _fields_of(X: Any) -> list[Name] | None:
    """The names in a list of named tuples, such as `itertuples` gives."""
    if not (isinstance(X, list | tuple) and X and hasattr(X[0], "_fields")):
        return None
    if other := next(filter(None, {getattr(row, "_fields", None) for row in X} - {X[0]._fields}), None):
        raise ValueError(f"X has rows with the fields {X[0]._fields} and with {other}; give all the same.")
    return list(X[0]._fields)


def _checked_array(X: Any, **options: Any) -> Any:
    from sklearn.utils import check_array  # only here, as scikit-learn takes a second to import

    if is_masked(X):
        X = _with_missing_values(np.ma.array(X))
    array = check_array(
        X, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X", **options
    )
    # NumPy turns the numbers of a mixed list into text, or rounds them, so such a list is read again.
    is_rounded = array.dtype.kind == "f" and isinstance(X, list | tuple) and has_long_numbers(array)
    return np.array(X, dtype=object) if array.dtype.kind == "U" or is_rounded else array


def _with_missing_values(X: np.ma.MaskedArray) -> np.ndarray:
    if X.dtype.kind in "fMm":
        return X.filled(np.nan if X.dtype.kind == "f" else X.dtype.type("NaT"))
    return np.ma.filled(X.astype(object), np.nan)
