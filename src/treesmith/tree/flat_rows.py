"""A matrix as kernels read it, whether it is stored by row, by column or sparsely."""

from typing import Annotated, NamedTuple

import numpy as np

from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.runtime.jit import inline_kernel, int64, uint64
from treesmith.runtime.structs import ArrayOf, Ints, Longs, Struct


class SparseIndex(Struct):
    """The fields of a `SparseMatrix` that say where its values belong."""

    starts: Longs
    features: Ints


NO_INDEX = SparseIndex(starts=np.zeros(1, np.int64), features=np.empty(0, np.int32))
SPARSE = -1  # the column stride of a sparse matrix. Its row stride is 1, so that a row's offset is its number


class Rows(NamedTuple):
    """A matrix in either memory order, or a sparse one, so that one compiled kernel serves all three."""

    values: Annotated[np.ndarray, ArrayOf(np.float64, np.float32)]
    row_stride: int
    column_stride: int
    sparse: SparseIndex = NO_INDEX


def flat_rows(X: Matrix) -> Rows:
    """A view of the matrix, unless it is dense and in neither memory order, and so must be copied."""
    if isinstance(X, SparseMatrix):
        return Rows(X.values, 1, SPARSE, SparseIndex(starts=X.starts, features=X.features))
    by_column = X.flags.f_contiguous and not X.flags.c_contiguous
    values = X.ravel("F" if by_column else "C")
    return Rows(values, 1, len(X)) if by_column else Rows(values, X.shape[1], 1)


@inline_kernel
def value_at(rows: Rows, offset: int, feature: int) -> float:
    """A feature of the row whose values start at `offset`."""
    if rows.column_stride != SPARSE:
        return np.float64(rows.values[offset + uint64(feature * rows.column_stride)])
    place = find_stored(rows.sparse.starts, rows.sparse.features, offset, feature)
    return np.float64(rows.values[uint64(place)]) if place >= 0 else 0.0


@inline_kernel
def find_stored(starts: np.ndarray, features: np.ndarray, row: int, feature: int) -> int:
    """The place at which a row of a sparse matrix stores the feature, or -1."""
    first = uint64(starts[row])
    return find_sorted(features, first, uint64(starts[uint64(row) + uint64(1)]) - first, feature)


@inline_kernel
def find_sorted(ascending: np.ndarray, first: int, size: int, value: float) -> int:
    """A binary search among `size` items from `first` on. Returns the value's place, or -1."""
    while size > 1:
        half = size >> uint64(1)
        first += half * uint64(ascending[first + half] <= value)
        size -= half
    return int64(first) if size and ascending[first] == value else -1
