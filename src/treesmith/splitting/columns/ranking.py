"""Rank each column once per fit, and choose how to feed it to the scan."""

import numpy as np

from treesmith.data.schema import Schema
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.columns import sorting
from treesmith.splitting.columns.histogram import MAX_CELLS
from treesmith.splitting.state import LEVELS, MAX_BYTE_CODES, MAX_ROWS, PADDING, SORTED, TALLIED, Columns
from treesmith.tree.predict import flat_rows

MAX_EXHAUSTIVE_LEVELS = 10
CELLS_PER_THREAD = 20_000  # a smaller table does not repay starting a thread

# Keeping a column sorted costs a little at every node; tallying costs more, but only when it is searched.
SORTED_PER_SEARCHED = 12

_DAY, _HOUR, _MINUTE, _SECOND = 86_400e6, 3_600e6, 60e6, 1e6


def rank_columns(
    X: np.ndarray, schema: Schema, n_labels: int, max_features: int, threads: ThreadPool
) -> Columns:
    n_rows, n_features = X.shape
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows} rows; one tree takes at most {MAX_ROWS}.")
    columns = Columns(
        feed=np.full(n_features, SORTED, np.uint8),
        n_rows=n_rows,
        cells=np.zeros((n_features, n_rows + PADDING), np.uint32),
        n_codes=np.zeros(n_features, np.int64),
        pool=np.full(n_features, -1),
        grain=np.zeros(n_features),
    )
    most_codes = MAX_CELLS // max(n_labels, 1)
    rarely_searched = n_features > SORTED_PER_SEARCHED * max_features
    most_tallied = min(most_codes, n_rows + 1 if rarely_searched else max(n_rows // 16, 8))
    if X.size < CELLS_PER_THREAD * threads.size:
        threads = threads.alone()
    # The codes of ordered categories are their ranks, so those are searched as numbers.
    has_levels = np.array([column.kind == "category" and not column.is_ordered for column in schema.columns])
    _rank_numbers(X, schema, np.flatnonzero(~has_levels), most_tallied, columns, threads)
    threads.map(
        lambda j, _: _code_levels(X[:, j], len(schema.columns[j].categories), columns, j),
        np.flatnonzero(has_levels).tolist(),
    )
    for j, column in enumerate(schema.columns):
        if column.kind == "date":
            moments = X[~np.isnan(X[:, j]), j].astype(np.int64)
            units = (_DAY, _HOUR, _MINUTE, _SECOND, 1e3, 1.0)
            columns.grain[j] = next(unit for unit in units if not (moments % int(unit)).any())
    return columns


def codes_of(columns: Columns, feature: int) -> np.ndarray:
    """Each row's code, in a column that is not kept sorted."""
    cells = columns.cells[feature]
    return (cells.view(np.uint8) if columns.n_codes[feature] <= MAX_BYTE_CODES else cells)[: columns.n_rows]


def _rank_numbers(
    X: np.ndarray,
    schema: Schema,
    features: np.ndarray,
    most_tallied: int,
    columns: Columns,
    threads: ThreadPool,
) -> None:
    rows, n_rows = flat_rows(X), len(X)
    # Neighbouring columns share cache lines, so they are read together, as far as memory allows.
    batch_size = int(np.clip(len(features) // (2 * threads.size), 1, np.clip(2**24 // n_rows, 1, 8)))
    buffers = [np.empty((batch_size + 1, n_rows), np.uint64) for _ in range(threads.size)]

    def rank_batch(batch: np.ndarray, worker: int) -> None:
        packed, all_keys = buffers[worker][0], buffers[worker][1:]
        sorting.read_keys(rows, batch, all_keys)
        for j, keys in zip(batch.tolist(), all_keys, strict=False):
            cells = columns.cells[j, :n_rows]
            n_codes, is_whole, infinite_row = sorting.code_or_pack(keys, most_tallied, cells, packed)
            if infinite_row >= 0:
                raise ValueError(
                    f"Column {schema.label(j)!r} is infinite in row {infinite_row}; use NaN for missing."
                )
            if not n_codes:
                packed.sort()
                while (n_values := sorting.list_entries(keys, packed, cells)) < 0:
                    packed[:] = np.argsort(keys)  # too many values agree in their leading bits
                if n_values < most_tallied:
                    sorting.entries_to_codes(cells, packed)
                    n_codes = n_values + 1
            if 0 < n_codes <= MAX_BYTE_CODES:
                cells.view(np.uint8)[:n_rows] = cells.astype(np.uint8)
            columns.feed[j] = TALLIED if n_codes else SORTED
            columns.n_codes[j], columns.grain[j] = n_codes, is_whole

    threads.map(rank_batch, (features[i : i + batch_size] for i in range(0, len(features), batch_size)))


def _code_levels(values: np.ndarray, n_levels: int, columns: Columns, feature: int) -> None:
    """Among many categories, one seen only once says nothing about new rows, so those share a code."""
    levels = np.fmin(values, n_levels).astype(np.intp)  # NaN becomes n_levels
    counts = np.bincount(levels, minlength=n_levels + 1)[:-1]
    has_many = np.count_nonzero(counts) > MAX_EXHAUSTIVE_LEVELS
    kept = counts > int(has_many)
    n_kept = np.count_nonzero(kept)
    code_of = np.append(np.where(kept, np.cumsum(kept) - 1, n_kept), n_kept + 1).astype(np.uint32)
    columns.feed[feature], columns.n_codes[feature] = LEVELS, n_kept + 2
    columns.pool[feature] = n_kept if has_many else -1
    codes = codes_of(columns, feature)
    code_of.astype(codes.dtype).take(levels, out=codes, mode="clip")
