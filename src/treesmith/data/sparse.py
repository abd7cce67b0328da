"""A sparse matrix of features, which is read like a dense one, a column at a time."""

from typing import Any, NoReturn

import numpy as np

from treesmith.runtime.lazy import LazyModule, cached_property

_scipy: Any = LazyModule("scipy.sparse")


class SparseMatrix:
    """Compressed rows (CSR), whose features ascend within each row, and which store no zeros.

    Row i stores `values[starts[i]:starts[i + 1]]`, of the `features` at the same places. NaN is stored.
    """

    def __init__(self, matrix: Any) -> None:
        """`matrix` is in SciPy's CSR format. Its arrays are shared where they suit, and are never changed."""
        # A new object, since SciPy remembers whether a matrix was in order, even after it is changed by hand.
        rows = _scipy.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        rows.check_format()  # kernels do not check their indices
        if not (rows.has_canonical_format and rows.data.all()):
            rows = rows.copy()
            rows.sum_duplicates()
            rows.eliminate_zeros()
        self.shape: tuple[int, int] = rows.shape
        self.size = self.shape[0] * self.shape[1]  # as for an array, it counts the zeros too
        self.dtype: np.dtype = rows.dtype
        self.values = np.ascontiguousarray(rows.data)
        self.features = np.ascontiguousarray(rows.indices, np.int32)
        self.starts = np.ascontiguousarray(rows.indptr, np.int64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """`X[rows]` and `X[rows, features]` are sparse. `X[rows, feature]` is a dense vector."""
        rows, features = key if isinstance(key, tuple) else (key, None)
        if isinstance(features, int | np.integer):
            columns, values = self._by_column, np.zeros(len(self), self.dtype)
            stored = slice(columns.indptr[features], columns.indptr[features + 1])
            values[columns.indices[stored]] = columns.data[stored]
            return values[rows]
        part = self._by_row[rows]
        return SparseMatrix(part if features is None else part[:, features])

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "X is sparse, but this needs a dense table. If that fits in memory, pass X.toarray()."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self._by_row,)

    def astype(self, dtype: Any, copy: bool = True) -> "SparseMatrix":
        return self if dtype == self.dtype and not copy else SparseMatrix(self._by_row.astype(dtype))

    def to_scipy(self) -> Any:
        """A `csr_array` that is the caller's own."""
        return self._by_row.copy()

    def row_of(self, place: int) -> int:
        """The row that stores `values[place]`."""
        return int(np.searchsorted(self.starts, place, side="right")) - 1

    def count_by_feature(self, is_counted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each feature, how many values it stores, or how many of the marked ones."""
        return np.bincount(self.features[is_counted], minlength=self.shape[1])

    @cached_property
    def _by_row(self) -> Any:
        # SciPy would widen the features to match the starts, and scikit-learn's trees refuse wide ones.
        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        return _scipy.csr_array((self.values, self.features, starts), shape=self.shape)

    @cached_property
    def _by_column(self) -> Any:
        return self._by_row.tocsc()


Matrix = np.ndarray | SparseMatrix


def is_sparse(values: object) -> bool:
    """Whether this is one of SciPy's sparse matrices or arrays, found out without importing SciPy."""
    return hasattr(type(values), "tocsr")


def features_with_gaps(X: Matrix, weights: np.ndarray | None = None) -> list[int]:
    """The features that some row of positive weight lacks."""
    is_missing = np.isnan(X.values if isinstance(X, SparseMatrix) else X)
    if not is_missing.any():
        return []
    if weights is not None:
        return features_with_gaps(X[weights > 0])
    counts = X.count_by_feature(is_missing) if isinstance(X, SparseMatrix) else is_missing.any(axis=0)
    return np.flatnonzero(counts).tolist()


def are_equal(first: Matrix, second: Matrix) -> bool:
    """Whether two matrices have the same shape and values, where NaN equals NaN."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    a, b = (X if isinstance(X, SparseMatrix) else SparseMatrix(_scipy.csr_array(X)) for X in (first, second))
    pairs = (a.shape, b.shape), (a.starts, b.starts), (a.features, b.features), (a.values, b.values)
    return all(np.array_equal(one, other, equal_nan=True) for one, other in pairs)


def with_zeros(X: Matrix, features: list[int]) -> Matrix:
    """A copy in which these features are 0 in every row."""
    if isinstance(X, SparseMatrix):
        rows = X.to_scipy()
        rows.data[np.isin(X.features, features)] = 0
        return SparseMatrix(rows)
    X = X.copy()
    X[:, features] = 0
    return X


def for_users(X: Matrix) -> Any:
    """The matrix in a form that other people's code knows."""
    return X.to_scipy() if isinstance(X, SparseMatrix) else X
