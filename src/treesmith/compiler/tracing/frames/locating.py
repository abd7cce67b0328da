"""What `loc` and `iloc` do on a traced DataFrame."""

from typing import Any

import numpy as np

from treesmith.compiler.tracing.frames.labelled import Labelled
from treesmith.compiler.tracing.frames.labels import Labels, few_cells
from treesmith.compiler.tracing.frames.series import Series
from treesmith.compiler.tracing.values import Array, Scalar, Wrapping


def by_label(frame: Labelled, key: Any) -> Any:
    rows, columns = key if isinstance(key, tuple) else (key, slice(None))
    rows = rows(frame) if callable(rows) else rows
    chosen = frame if isinstance(columns, slice) and columns == slice(None) else frame[columns]
    if isinstance(chosen, Series):
        return chosen[rows]
    if isinstance(rows, Wrapping | Array | np.ndarray | list | slice):
        return chosen.each_column(lambda column: column[rows])
    return chosen.T[rows]


def set_by_label(frame: Labelled, key: Any, value: Any) -> None:
    rows, name = key
    if name not in frame.arrays:
        frame[name] = np.nan
    column = frame.column(name)
    column[rows] = value
    frame[name] = column


def by_position(frame: Labelled, key: Any) -> Any:
    rows, columns = key if isinstance(key, tuple) else (key, slice(None))
    if isinstance(columns, int):
        return Series(_column_at(frame, columns), frame.labels).iloc[rows]
    if isinstance(rows, int | Scalar):
        return Series(frame.unwrapped()[rows], Labels(tuple(frame.arrays))).iloc[columns]
    chosen = frame if columns == slice(None) else frame[np.array(list(frame), object)[columns].tolist()]
    return chosen.each_column(lambda column: column.iloc[rows])


def _column_at(frame: Labelled, j: int) -> Array:
    is_fixed = few_cells(list(frame.masks.values())) is None
    return list(frame.arrays.values())[j] if is_fixed else frame.unwrapped()[:, j]


def set_by_position(frame: Labelled, key: Any, value: Any) -> None:
    set_by_label(frame, (key[0], list(frame)[key[1]]), value)
