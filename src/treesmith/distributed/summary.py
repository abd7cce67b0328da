"""The first pass over a Dask DataFrame: one schema for all its partitions, and how many rows each has."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from treesmith.data import targets
from treesmith.data.encode import learn_columns
from treesmith.data.schema import Column, MetricColumn, Schema, common_order, sorted_categories
from treesmith.data.text_columns import refuse_misread_text
from treesmith.distributed.partitions import naming_partition
from treesmith.fitting.arguments import (
    Arguments,
    drop_weightless_categories,
    target_name,
    with_regression_targets,
)
from treesmith.fitting.config import FitConfig
from treesmith.fitting.problem import NO_WEIGHT, class_factors

MAX_SHARED_CATEGORIES = 1_000_000  # every worker holds the lists, which would otherwise grow with the table
FAN_IN = 16  # partitions' columns that one task merges


@dataclass(frozen=True, eq=False)
class TableSummary:
    """What a fit must know of the whole table before it draws any sample."""

    schema: Schema
    class_factors: np.ndarray | None  # what `class_weight` comes to on the whole table
    starts: np.ndarray  # partition i holds rows starts[i] to starts[i + 1], not counting those of weight 0
    row_bytes: float  # of an encoded row, with its target, weight and metric data
    weight_starts: np.ndarray  # like `starts`, for the running weight
    squared_weight: float
    is_weighted: bool

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])


class _ClassTotals(NamedTuple):
    """A partition's rows by class. A regression has one class."""

    classes: np.ndarray
    n_rows: np.ndarray  # of positive weight
    weight: np.ndarray
    squared_weight: np.ndarray
    row_bytes: float
    is_weighted: bool


class _SeenColumn(NamedTuple):
    """A column as some partitions have it."""

    column: Column
    partition: int | None  # the first that has a value in the column
    is_text: bool  # whether it is categories only because it is text


def summarise(
    partitions: list[Delayed],
    config: FitConfig,
    is_classifier: bool,
    y: Any,
    metric_columns: tuple[MetricColumn, ...],
) -> TableSummary:
    read = dask.delayed(_read, nout=2)
    found = [
        tuple(read(partition, number, config.categorical_features, is_classifier, metric_columns))
        for number, partition in enumerate(partitions)
    ]
    merging = [columns for columns, _ in found]
    while len(merging) > 1:
        merging = [dask.delayed(_merged)(merging[k : k + FAN_IN]) for k in range(0, len(merging), FAN_IN)]
    seen, totals = dask.compute(merging[0], [part for _, part in found])
    if not seen:
        raise ValueError("X has no rows.")
    for entry in seen:  # one partition is too little to tell numbers from codes
        if entry.is_text:
            refuse_misread_text(entry.column.categories, repr(entry.column.name))
    filled = {number: part for number, part in enumerate(totals) if part is not None}
    labels = np.concatenate([part.classes for part in filled.values()])
    classes, index = targets.read_classes(labels, len(labels))
    weights = np.concatenate([part.weight for part in filled.values()])
    factors = class_factors(
        config.class_weight, classes, np.arange(len(classes)), np.bincount(index, weights)
    )
    counts = np.concatenate([part.n_rows for part in filled.values()])
    sizes = np.zeros(len(partitions) + 1, np.int64)
    owners = np.repeat(list(filled), [len(part.classes) for part in filled.values()])
    np.add.at(sizes, owners + 1, counts if factors is None else counts * (factors[index] > 0))
    if not sizes.any():
        raise ValueError(NO_WEIGHT)
    features = tuple(entry.column for entry in seen)
    schema = Schema(
        features, classes if is_classifier else None, target_name(y), metric_columns=metric_columns
    )
    if not is_classifier:
        schema = with_regression_targets(schema, y)
    row_bytes = np.average([part.row_bytes for part in filled.values()], weights=sizes[1:][list(filled)])
    factor = 1.0 if factors is None else factors[index]
    squares = factor**2 * np.concatenate([part.squared_weight for part in filled.values()])
    return TableSummary(
        schema,
        factors,
        sizes.cumsum(),
        float(row_bytes),
        np.bincount(owners + 1, factor * weights, len(sizes)).cumsum(),
        float(squares.sum()),
        factors is not None or any(part.is_weighted for part in filled.values()),
    )


def _read(
    partition: Arguments,
    number: int,
    categorical_features: Any,
    has_classes: bool,
    metric_columns: tuple[MetricColumn, ...],
) -> tuple[list[_SeenColumn], _ClassTotals | None]:
    n_rows = len(partition.X)
    if not n_rows:
        return [], None
    texts: set[str] = set()
    with naming_partition(number):
        matrix, columns = learn_columns(
            partition.X, categorical_features, lambda _, label, __: texts.add(label), metric_columns
        )
        weights = targets.read_weights(partition.sample_weight, n_rows)
        columns = drop_weightless_categories(matrix, columns, weights)
        if has_classes:
            classes, index = targets.read_classes(partition.y, n_rows)
        else:
            targets.read_targets(partition.y, n_rows, targets.target_names(partition.y))
            classes, index = np.zeros(1, int), np.zeros(n_rows, int)
    assert isinstance(matrix, np.ndarray)  # a partition is a DataFrame
    is_blank = np.ravel(np.isnan(matrix).all(axis=0))
    seen = [
        _SeenColumn(column, None if blank else number, repr(column.name) in texts)
        for column, blank in zip(columns, is_blank, strict=True)
    ]
    counts = np.bincount(index if weights is None else index[weights > 0], minlength=len(classes))
    row_bytes = (matrix.nbytes + sizeof(partition.metric_data) + 8 * np.size(partition.y)) / n_rows + 16
    sums = np.bincount(index, weights), np.bincount(index, None if weights is None else weights**2)
    return seen, _ClassTotals(classes, counts, *sums, row_bytes, weights is not None)


def _merged(tables: list[list[_SeenColumn]]) -> list[_SeenColumn]:
    tables = [table for table in tables if table]
    names = [[seen.column.name for seen in table] for table in tables]
    if other := next((listed for listed in names if listed != names[0]), None):
        raise ValueError(f"The partitions of X differ in their columns: {names[0][:20]} and {other[:20]}.")
    return [_merged_column(versions) for versions in zip(*tables, strict=True)]


def _merged_column(versions: tuple[_SeenColumn, ...]) -> _SeenColumn:
    """A partition in which the column is blank says nothing of its kind."""
    filled = [seen for seen in versions if seen.partition is not None] or [versions[0]]
    first = next((seen for seen in filled if seen.column.kind != "boolean"), filled[0])
    name = first.column.name
    for other in filled:
        if _holds(other.column) != _holds(first.column):
            raise ValueError(
                f"Column {name!r} holds {_holds(first.column)} in partition {first.partition}, but "
                f"{_holds(other.column)} in partition {other.partition}. Give it one type, with astype."
            )
    if first.column.is_ordered:
        categories = common_order([seen.column.categories for seen in filled], repr(name))
    else:
        categories = sorted_categories(name for seen in filled for name in seen.column.categories)
    if len(categories) > MAX_SHARED_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has more than {MAX_SHARED_CATEGORIES:,} categories. "
            "If it identifies rows, drop it."
        )
    return first._replace(column=replace(first.column, categories=categories))


def _holds(column: Column) -> str:
    if column.kind == "date":
        return f"dates {'with' if column.time_zone else 'without'} a time zone"
    if column.is_ordered:
        return "ordered categories"
    return "categories" if column.kind == "category" else "numbers"
