"""Recognise a table of counts, whose rows stand for many observations each.

Whatever holds rows out must then hold out observations. Without the row of one label, its cell of the table
would show only the others.
"""

from functools import reduce

import numpy as np

from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.data.targets import mixed_target

MAX_COUNTED_ROWS = 100_000
MAX_REPEATED_SHARE = 0.1  # of the rows; grouping leaves none, unless it was also by a column that X lacks
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def are_counts(X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> bool:
    """Whether these positive weights look like the result of grouping by X and y and counting.

    They are whole, few rows are repeated, and most of the weight is in cells of X that have several labels.
    """
    if weights is None or len(X) > MAX_COUNTED_ROWS or (weights % 1).any() or weights.min() == weights.max():
        return False
    cells = _row_hashes(X)
    _, cell, n_rows = np.unique(cells, return_inverse=True, return_counts=True)
    n_distinct = len(np.unique(_mixed(cells, mixed_target(y))))
    is_grouped = n_distinct >= (1 - MAX_REPEATED_SHARE) * len(X)
    return bool(is_grouped and weights[n_rows[cell] > 1].sum() > weights.sum() / 2)


def _row_hashes(X: Matrix) -> np.ndarray:
    if isinstance(X, SparseMatrix):  # the sum of the hashes of a row's stored values, which wraps round
        running = np.cumsum(_mixed(X.features.astype(np.uint64) * _MIXER, X.values))
        return np.diff(np.insert(running, 0, 0)[X.starts])
    return reduce(_mixed, X.T, np.zeros(len(X), np.uint64))


def _mixed(hashes: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Hashes of rows that take in one more column."""
    bits = np.nan_to_num(column.astype(np.float64), nan=np.inf, posinf=np.inf).view(np.uint64)
    mixed = (hashes ^ bits) * _MIXER
    return (mixed ^ (mixed >> np.uint64(32))) * _MIXER
