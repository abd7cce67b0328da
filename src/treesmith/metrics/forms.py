"""Finds out whether a metric reads its table as an array or by name, by trying it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from treesmith.data.metric_data import Vector, finite_numbers
from treesmith.data.named_columns import Form, NamedColumns
from treesmith.data.targets import as_table
from treesmith.metrics.base import defines

MAX_PROBED_ROWS = 2000  # that a trial call receives
Reader = Callable[[Any], Any]  # calls some of a metric's methods on a table


def asks_for_names(read: Reader, data: np.ndarray, columns: NamedColumns) -> bool:
    """Whether the code asks an array for a column by name, even if it then hides the error."""
    asked = []

    class Watched(Vector):
        def __getitem__(self, key: Any) -> Any:
            if any(isinstance(part, str) for part in (key if isinstance(key, tuple | list) else [key])):
                asked.append(key)
            return super().__getitem__(key)

        def __getattr__(self, name: str) -> Any:
            if name in columns.names or name in ("loc", "groupby", "value_counts"):
                asked.append(name)
            raise AttributeError(name)

    runs(read, data.view(Watched))
    return bool(asked)


def named_form(read: Reader, data: np.ndarray, columns: NamedColumns) -> Form | None:
    """The first form besides an array on which the code runs.

    If it asks for names but runs on none, the likeliest form, on which its error will make most sense.
    """
    forms = columns.named_forms(data.ndim == 1)
    form = next((form for form in forms if runs(read, columns.present(data.copy(), form))), None)
    if form is None and asks_for_names(read, data, columns):
        return next(form for form in forms if form != "series")
    return form


def call_in_form(read: Reader, data: np.ndarray, columns: NamedColumns, form: Form) -> Any:
    """A method that the trials did not run, or not to its end, may need another form than the others."""
    try:
        return read(columns.present(data, form))
    except (IndexError, AttributeError):
        other = named_form(read, data, columns) if form == "array" else None
        if other is None:
            raise
    return read(columns.present(data, other))


def with_text_parsed(
    metric: Any, data: np.ndarray, columns: NamedColumns
) -> tuple[np.ndarray, NamedColumns | None]:
    """The table as floats, if all its text spells numbers and the metric reads it as a plain array."""

    @np.errstate(all="ignore")
    def read(table: Any) -> None:
        if defines(metric, "compute_delta"):
            metric.compute_delta(np.arange(len(table)) % 2 == 0, table.copy())
        else:
            metric.compute_metric(table.copy())

    try:
        numbers = finite_numbers(data, columns)
    except (TypeError, ValueError):
        return data, columns
    rows = numbers[:MAX_PROBED_ROWS]
    reads_array = runs(read, rows) or runs(read, as_table(rows))
    return (numbers, None) if reads_array and not asks_for_names(read, rows, columns) else (data, columns)


def runs(read: Reader, table: Any) -> bool:
    with suppress(Exception):
        read(table)
        return True
    return False
