"""Turn a table into the numeric matrix that trees read."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treesmith.data.encoded import Encoded, EncodedColumn, EncodedTable, as_matrix
from treesmith.data.long_integers import has_long_numbers, refuse_merged, refuse_ties
from treesmith.data.records import RecordTable, row_key
from treesmith.data.row_reader import Row, RowReader
from treesmith.data.scalars import MAX_EXACT_INTEGER, is_period, plain_category
from treesmith.data.schema import (
    Column,
    Kind,
    MetricColumn,
    Name,
    Schema,
    Usage,
    keeps_order,
    sorted_categories,
)
from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.data.table import ArrayTable, FeatureTable, FrameTable, SparseTable, find_names, open_table
from treesmith.data.text_columns import are_codes, reads_as_number, refuse_misread_text
from treesmith.data.values import Values, read_vector, used_levels, with_levels, without_levels

MIN_BATCH_ROWS = 10  # in fewer rows, a column may well be all missing or all new by chance
ROWS_PER_COLUMN = 200  # with fewer, copying a DataFrame whole is quicker than reading it column by column
_SPARSE_IS_NUMBERS = (
    "A sparse X holds only numbers, since a category or a date needs a value in every row. One-hot encode "
    "such columns, or pass a dense table."
)


def learn_columns(
    X: Any,
    categorical_features: Any = "from_dtype",
    check_text: Callable[[list[Any], str, np.ndarray], None] = refuse_misread_text,
    metric_columns: Sequence[MetricColumn] = (),
) -> tuple[Matrix, tuple[Column, ...]]:
    """Encode a training table, and describe its columns, but for the metric's.

    `check_text` gets the levels, label and codes of each column that is categories only because it is text.
    """
    table = open_table(X)
    if table.n_rows == 0 or table.n_columns == 0:
        raise ValueError(
            f"X has {table.n_rows} rows and {table.n_columns} columns; it needs at least one of each."
        )
    names: Sequence[Name | None] = table.names or [None] * table.n_columns
    plain = tuple(map(Column, names)) if table.names else (Column(),) * table.n_columns
    forced = _forced_categories(categorical_features, Schema(plain))
    positions = sorted(set(range(table.n_columns)) - {column.position for column in metric_columns})
    if isinstance(table, SparseTable):
        if forced:
            raise ValueError(f"categorical_features names columns of a sparse X. {_SPARSE_IS_NUMBERS}")
        column = Column(kind="boolean" if table.matrix.dtype == bool else "number")
        return _encode_sparse(table, positions if metric_columns else None, None), (column,) * len(positions)
    columns = [plain[position] for position in positions]
    only_numbers = categorical_features is None
    matrix = None if forced else table.as_numbers(positions if metric_columns else None)
    if matrix is None or table.has_long_integers(matrix):
        matrix = np.empty((table.n_rows, len(columns)), order="F")
        for j, position in enumerate(positions):
            name = names[position]
            label = repr(position if name is None else name)
            values = table.column(position)
            if position in forced:
                values = with_levels(values)
            elif values.levels and not values.is_declared and all(map(is_period, values.levels)):
                # Periods are read as levels, since a model that has them as categories needs their names.
                values = without_levels(values, "date", label)
            elif values.levels is not None and (only_numbers or _hides_numbers(values, table)):
                values = without_levels(values, "number", label)
            elif values.levels is not None and not values.is_declared:
                check_text(values.levels, label, values.array)
            columns[j] = _describe_column(name, values)
            matrix[:, j] = _encode_column(values, columns[j], label).decoded()
    return as_matrix(matrix), tuple(columns)


def encode(X: Any, schema: Schema) -> np.ndarray:
    """Encode new rows as the training table was. A DataFrame's columns are found by name.

    This is for work that needs a dense matrix, so a sparse one is refused.
    """
    return np.asarray(encode_dense_or_sparse(X, schema))


def encode_dense_or_sparse(X: Any, schema: Schema) -> Matrix:
    """Like `encode`, but a sparse X stays sparse."""
    return as_matrix(encode_in_place(X, schema, prefers_matrix=True))


def encode_in_place(
    X: Any, schema: Schema, model_name: str = "the model", prefers_matrix: bool = False
) -> Encoded:
    """The rows with no more copied than must be. With `prefers_matrix`, numbers are taken all at once."""
    table = open_table(X)
    found = _find_columns(table, schema, model_name)
    positions, usage = found or range(table.n_columns), schema.usage
    is_long_frame = isinstance(table, FrameTable) and table.n_rows >= ROWS_PER_COLUMN * len(positions)
    if isinstance(table, SparseTable):
        if not schema.is_numeric:
            raise ValueError(f"X is sparse, but {model_name} has categories or dates. {_SPARSE_IS_NUMBERS}")
        rows: Encoded = _encode_sparse(table, found, usage)
    elif (
        schema.is_numeric
        and (prefers_matrix or not is_long_frame)
        and (matrix := table.as_numbers(found)) is not None
        and not (_needs_digits(usage) and table.has_long_integers(matrix))
    ):
        rows = matrix
    else:
        columns = []
        for column, position in zip(schema.columns, positions, strict=True):
            label = repr(position if column.name is None else column.name)
            columns.append(
                None if column.is_ignored else _encode_column(table.column(position), column, label, usage)
            )
        rows = EncodedTable(columns, table.n_rows)
    if usage is not None and table.n_rows >= MIN_BATCH_ROWS:
        for j in _blank_features(rows, usage.features):
            _warn_of_blank(table.column(positions[j]), schema, j)
    return rows


def _encode_sparse(table: SparseTable, positions: Sequence[int] | None, usage: Usage | None) -> Matrix:
    """These columns, or all, as floats."""
    whole = table.matrix
    if _needs_digits(usage) and whole.dtype.kind in "iu" and has_long_numbers(whole.values):
        suspects = set(whole.features[abs(1.0 * whole.values) >= MAX_EXACT_INTEGER].tolist())
        for position in sorted(suspects.intersection(positions or suspects)):
            _encode_column(table.column(position), Column(), repr(position), usage)  # which may refuse it
    return as_matrix(whole if positions is None else whole[:, positions])


def encode_records(records: Sequence[Row], schema: Schema, reader: RowReader) -> np.ndarray:
    """Encode dicts for prediction, by the schema's reader. The features that no split uses are left blank."""
    assert schema.usage is not None
    features = schema.usage.features
    numbers = np.empty((len(records), len(features)))
    for index, row in enumerate(records):
        try:
            numbers[index] = reader.read(row)
        except ValueError as error:
            raise ValueError(f"Row {index}: {error}") from None
    if len(records) >= MIN_BATCH_ROWS:
        for k in _blank_features(numbers, np.arange(len(features))):
            items = np.array([row.get(reader.fields[k].name) for row in records], object)
            _warn_of_blank(read_vector(items, ""), schema, features[k])
    if len(features) == len(schema.columns):
        return numbers
    matrix = np.full((len(records), len(schema.columns)), np.nan)
    matrix[:, features] = numbers
    return matrix


def _blank_features(rows: Encoded, features: np.ndarray) -> list[int]:
    """Those of the features that are missing in every row."""
    if isinstance(rows, EncodedTable):
        return [j for j in features.tolist() if (column := rows.columns[j]) is None or column.is_blank()]
    if isinstance(rows, SparseMatrix):
        return features[rows.count_by_feature(np.isnan(rows.values))[features] == len(rows)].tolist()
    suspects = features[np.isnan(rows[0, features])].tolist()
    return [j for j in suspects if EncodedColumn(rows[:, j]).is_blank()]


def _warn_of_blank(values: Values, schema: Schema, feature: int) -> None:
    cause = "has no values in these rows"
    if levels := used_levels(with_levels(values)):
        example = plain_category(next(iter(levels.values())))
        known = list(schema.columns[feature].categories[:5])
        cause = (
            f"has only values like {example!r} in these rows, and none of the model's, which are like {known}"
        )
    warnings.warn(
        f"Column {schema.label(feature)!r} {cause}. The model splits on it, and takes it for missing "
        "in every row.",
        stacklevel=6,
    )


def new_categories(X: Any, schema: Schema) -> dict[int, Column]:
    """The columns in which these rows have new categories, extended by those, and keyed by feature."""
    table = open_table(X)
    positions = _find_columns(table, schema, "the model") or range(table.n_columns)
    found = {}
    for j, column in enumerate(schema.columns):
        if column.kind == "category":
            found[j] = _extended(column, with_levels(table.column(positions[j])), repr(schema.label(j)))
    return {j: column for j, column in found.items() if column != schema.columns[j]}


def _extended(column: Column, values: Values, label: str) -> Column:
    if values.is_ordered:
        declared = _describe_column(column.name, values)
        has_all = declared.codes.keys() >= column.codes.keys()
        if has_all and (not column.is_ordered or keeps_order(column.categories, declared.categories)):
            return declared
    if column.is_ordered:  # a new category has no place in the order, so it goes on counting as missing
        return column
    codes = _codes_of(values, column, label)
    unknown = [plain_category(level) for code, level in used_levels(values).items() if codes[code] is None]
    if not (unknown or column.categories):
        return column
    return replace(column, categories=column.categories + sorted_categories(unknown), unlisted=None)


def _describe_column(name: Name | None, values: Values) -> Column:
    if values.levels is None:
        return Column(name, values.kind, time_zone=values.time_zone)
    if values.is_ordered:  # a level that no row has still has its place in the order
        categories = tuple(dict.fromkeys(map(plain_category, values.levels)))
        return Column(name, "category", categories, is_ordered=True)
    return Column(name, "category", sorted_categories(map(plain_category, used_levels(values).values())))


def _find_columns(table: FeatureTable, schema: Schema, model_name: str) -> list[int] | None:
    """Where the model's columns are in the table; None if they are all of it, in order."""
    names, wanted = table.fields or table.names, schema.names
    if isinstance(table, RecordTable):
        wanted = list(map(row_key, wanted, schema.feature_positions))
    if names is None or wanted[0] is None or (table.fields and _are_in_place(table.fields, wanted)):
        if table.n_columns == len(schema.columns):
            return None
        if table.n_columns == len(schema.input_names):
            return schema.feature_positions
        without = f", or {len(schema.columns)} without its metric_columns" if schema.metric_columns else ""
        raise ValueError(
            f"X has {table.n_columns} features, but {model_name} is expecting "
            f"{len(schema.input_names)} features as input{without}."
        )
    if names == wanted:
        return None
    found = find_names(wanted, names)
    if absent := [name for name, position in zip(wanted, found, strict=True) if position < 0]:
        raise ValueError(f"X lacks the columns {absent[:20]}, which {model_name} needs; it has {names[:20]}.")
    return found


def _are_in_place(fields: list[Name], names: list[Name | None]) -> bool:
    """Whether named tuples can be read by position. Their fields cannot spell every name, so may differ."""
    shared = set(fields) & set(names)
    pairs = zip(fields, names, strict=False)
    return len(fields) == len(names) and all(field == name for field, name in pairs if field in shared)


def _encode_column(values: Values, column: Column, label: str, usage: Usage | None = None) -> EncodedColumn:
    if column.kind == "category":
        values = with_levels(values)
        codes = [*_codes_of(values, column, label), None]
        return EncodedColumn(values.array, np.array(codes, np.float64))  # None becomes NaN
    if values.levels is not None:
        values = without_levels(values, column.kind, label)
    dates_differ = (values.kind == "date") != (column.kind == "date")
    zones_differ = (values.time_zone is None) != (column.time_zone is None)
    if (dates_differ or zones_differ) and (values.array == values.array).any():
        found, wanted = (_kind_text(side.kind, side.time_zone) for side in (values, column))
        raise ValueError(f"Column {label} holds {found}, but the model expects {wanted}.")
    if _needs_digits(usage) and values.array.dtype.kind != "f" and has_long_numbers(values.array):
        if usage is None:
            refuse_merged(values.array, label)
        else:
            refuse_ties(values.array, usage.long_thresholds, label)
    return EncodedColumn(values.array)


def _needs_digits(usage: Usage | None) -> bool:
    """Whether the rounding of a whole number above 2**53 could matter."""
    return usage is None or usage.long_thresholds.size > 0


def _codes_of(values: Values, column: Column, label: str) -> list[int | None]:
    """The column's code for each level; None for one that is new."""
    levels = values.levels or []
    code_of = column.codes
    codes = [code_of.get(level if type(level) is str else plain_category(level)) for level in levels]
    if levels and not isinstance(levels[0], str):
        column.spellings.check_digits(levels, label)
    if None in codes and column.categories and not _are_plainly_new(values, codes, column):
        used = used_levels(values)
        for k in column.spellings.worth_finding({k: level for k, level in used.items() if codes[k] is None}):
            codes[k] = column.spellings.find(levels[k], label)
        if used and all(codes[k] is None for k in used):
            column.spellings.check_type(list(used.values()), label)
    return codes


def _are_plainly_new(values: Values, codes: list[int | None], column: Column) -> bool:
    """Whether no unknown level can be a misspelling or of the wrong type, without reading every row."""
    unknown = {k: level for k, level in enumerate(values.levels or ()) if codes[k] is None}
    has_known_row = any(k >= 0 and codes[k] is not None for k in values.array[:20].tolist())
    return has_known_row and not list(column.spellings.worth_finding(unknown))


def _kind_text(kind: Kind, time_zone: str | None) -> str:
    return f"dates {'with' if time_zone else 'without'} a time zone" if kind == "date" else f"{kind}s"


def _hides_numbers(values: Values, table: FeatureTable) -> bool:
    """Whether a column of objects or array text is really numbers, which must not pass for categories."""
    if values.is_ordered:
        return False
    levels = list(used_levels(values).values())
    n_text = sum(isinstance(level, str) for level in levels)
    if 0 < n_text < len(levels):
        return any(isinstance(level, int | float | np.number) for level in levels)
    if not isinstance(table, ArrayTable) or not all(map(reads_as_number, levels)):
        return False
    return not are_codes(levels)


def _forced_categories(categorical_features: Any, schema: Schema) -> set[int]:
    if isinstance(categorical_features, str) or not isinstance(categorical_features, Iterable):
        if categorical_features not in (None, "from_dtype"):
            raise ValueError(
                f"categorical_features is {categorical_features!r}; give 'from_dtype', None, or a list of "
                "column names, indices or booleans."
            )
        return set()
    features = list(categorical_features)
    if features and all(isinstance(feature, bool | np.bool_) for feature in features):
        if len(features) != len(schema.columns):
            raise ValueError(
                f"categorical_features has {len(features)} flags for {len(schema.columns)} columns."
            )
        return set(np.flatnonzero(features).tolist())
    return set(map(schema.position, features))
