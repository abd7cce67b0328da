"""Check that what comes with the rows of a table can be matched to them by position."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from treesmith.data.sparse import is_sparse

# Two indexes are nearly the same if they differ in this share of their labels or, in a small table, in a few.
# The share must stay below the size of a usual test set: a shuffled training set lacks that share of the
# labels 0 to n, and must not be taken for those labels in another order.
MAX_UNSHARED_SHARE = 0.02
MAX_FEW_LABELS = 5
MIN_ROWS_PER_UNSHARED_LABEL = 20


def check_row_arguments(X: Any, **arguments: Any) -> None:
    """Refuse an argument that is sparse, has masked values, or has the index of a pandas X in another order.

    Each argument is None, an array, a Series, a DataFrame or a dict of columns, under its name in `fit`.
    """
    for name, argument in arguments.items():
        if isinstance(argument, Mapping) and not is_sparse(argument):
            check_row_arguments(X, **{f"{name}[{key!r}]": column for key, column in argument.items()})
        elif _is_pandas(argument):
            if _is_pandas(X) and _is_reordered(argument, X.index):
                raise ValueError(
                    f"{name} has the index of X in another order (all of it, or all but a few labels), but "
                    f"rows are matched by position. Pass {name}.loc[X.index] to match them by index, or "
                    f"{name}.set_axis(X.index) if they are already in the order of X."
                )
        else:
            refuse_sparse_or_masked(argument, name)


def refuse_sparse_or_masked(values: Any, name: str) -> None:
    """NumPy's conversions take a sparse matrix for one object, and let masked values pass for data."""
    if is_sparse(values):
        raise ValueError(f"{name} is sparse, which only X may be. Make it dense with toarray().")
    if is_masked(values):
        rows = np.nonzero(np.atleast_1d(np.ma.getmaskarray(np.ma.array(values))))[0]
        if len(rows):
            raise ValueError(
                f"{name} has masked values, first in row {rows[0]}. Only X may have missing values: fill "
                "them in, or drop those rows."
            )


def is_masked(values: Any) -> bool:
    """Whether this is a masked array, or a list with some in it, as iterating over a masked array gives."""
    types = set(map(type, values)) if isinstance(values, list | tuple) else [type(values)]
    return any(issubclass(found, np.ma.MaskedArray) for found in types)


def _is_pandas(value: Any) -> bool:
    return nw.dependencies.is_pandas_dataframe(value) or nw.dependencies.is_pandas_series(value)


def _is_reordered(argument: Any, index: Any) -> bool:
    """Whether matching by index is possible for nearly all rows, and would put them in another order.

    An index with other labels, as after `reset_index` on a part of a table, says nothing about the order.
    """
    labels = argument.index
    if len(labels) != len(index) or labels.nlevels != index.nlevels or labels.equals(index):
        return False
    codes = index.append(labels).factorize(use_na_sentinel=False)[0]
    wanted, found = np.split(codes, 2)
    is_shared = np.bincount(wanted, minlength=len(codes)) == np.bincount(found, minlength=len(codes))
    wanted, rows = wanted[is_shared[wanted]], np.flatnonzero(is_shared[found])
    few = min(MAX_FEW_LABELS, len(labels) // MIN_ROWS_PER_UNSHARED_LABEL)
    is_reset = labels.equals(nw.dependencies.get_pandas().RangeIndex(len(labels)))
    if len(labels) - len(rows) > (0 if is_reset else max(few, MAX_UNSHARED_SHARE * len(labels))):
        return False
    by_index = np.empty(len(rows), np.intp)
    by_index[np.argsort(wanted, kind="stable")] = rows[np.argsort(found[rows], kind="stable")]
    return not argument.take(by_index).set_axis(labels[rows]).equals(argument.take(rows))
