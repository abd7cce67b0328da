"""A Dask DataFrame and what comes with its rows, one partition at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from treesmith.fitting.arguments import Arguments


def map_together(function: Callable[..., Any], whole: Arguments, *arguments: Any, meta: Any) -> Any:
    """`function(partition, *arguments)` for each partition, lazily.

    One expression over all the inputs lets Dask read a file once for them all, and only the columns in use.
    """
    named = {(name, None): value for name, value in whole._asdict().items() if value is not None}
    if isinstance(whole.metric_data, Mapping):
        del named["metric_data", None]
        named |= {("metric_data", key): column for key, column in whole.metric_data.items()}
    inputs = [_partitioned_like(whole.X, value, _label(place)) for place, value in named.items()]
    return dd.map_partitions(
        _call,
        *inputs,
        *arguments,
        call=function,
        places=tuple(named),
        meta=meta,
        enforce_metadata=False,
        align_dataframes=False,
    )


def delayed_partitions(whole: Arguments) -> list[Delayed]:
    """For each partition, delayed `Arguments` that hold pandas objects."""
    # Simplifying picks the columns to read. Dask's later optimisations would join small Parquet files, in
    # other runs for X than for a y that has files of its own.
    return map_together(_as_it_is, whole, meta=(None, object)).simplify().to_delayed(optimize_graph=False)


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """Errors count rows from the partition's start, so they must say which it is."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number}: {error}") from error


def take_rows(metric_data: Any, rows: np.ndarray) -> Any:
    if isinstance(metric_data, Mapping):
        return {name: take_rows(column, rows) for name, column in metric_data.items()}
    return metric_data.take(rows) if np.ndim(metric_data) else metric_data


def join_rows(pieces: list[Any]) -> Any:
    """The `metric_data` of several partitions as one."""
    if isinstance(pieces[0], Mapping):
        return {name: join_rows([piece[name] for piece in pieces]) for name in pieces[0]}
    return pd.concat(pieces, ignore_index=True) if np.ndim(pieces[0]) else pieces[0]


def _partitioned_like(X: Any, value: Any, label: str) -> Any:
    if np.isscalar(value):
        return value
    if not isinstance(value, dd.DataFrame | dd.Series | da.Array):
        raise TypeError(
            f"X is a Dask DataFrame, so {label} must be a Dask Series or DataFrame with the same partitions, "
            f"such as table['column']; got {type(value).__name__}."
        )
    if value.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions, but {label} has {value.npartitions}. Take both from one "
            "Dask DataFrame."
        )
    return dd.from_dask_array(value, index=X.index) if isinstance(value, da.Array) else value


def _call(*values: Any, call: Callable[..., Any], places: tuple[tuple[str, Any], ...]) -> Any:
    fields: dict[str, Any] = {}
    for (name, key), value in zip(places, values, strict=False):
        if np.ndim(value) and not value.index.equals(values[0].index):
            raise ValueError(
                f"A partition of {_label((name, key))} ({len(value)} rows) has another index than that of X "
                f"({len(values[0])} rows), so their rows may not match. Take both from one Dask DataFrame."
            )
        fields[name] = value if key is None else fields.get(name, {}) | {key: value}
    return call(Arguments(**fields), *values[len(places) :])


def _label(place: tuple[str, Any]) -> str:
    name, key = place
    return name if key is None else f"{name}[{key!r}]"


def _as_it_is(partition: Arguments) -> Arguments:
    return partition
