"""Rank each column once per fit, and choose its layout."""

import numpy as np

from treesmith.data.schema import Schema
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.columns import sorting
from treesmith.splitting.columns.histogram import MAX_CELLS
from treesmith.splitting.columns.thresholds import grain_of
from treesmith.splitting.oblique.state import oblique_features_of
from treesmith.splitting.records import CATEGORICAL, HISTOGRAM, MAX_BYTE_BINS, PADDING, PRESORTED
from treesmith.splitting.settings import GrowthSettings
from treesmith.splitting.state import RankedColumns
from treesmith.tree.predict import flat_rows

MAX_TREE_ROWS = 2**30 - 1  # a position and two flags fit in 32 bits
MAX_EXHAUSTIVE_CATEGORIES = 10
VALUES_PER_THREAD = 20_000  # a smaller table does not repay starting a thread

# Keeping a column sorted costs a little at every node; a histogram costs more, but only when it is searched.
PRESORTED_PER_SEARCHED = 12


class RankedTable:
    """A table with its columns prepared for searching. Any number of criteria and trees may share it."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        schema: Schema,
        settings: GrowthSettings,
        n_classes: int,
        threads: ThreadPool,
    ) -> None:
        """The layouts suit these settings, and formulas that count so many classes; they change no result."""
        self.X = X
        self.y = y
        self.schema = schema
        self.columns = rank_columns(X, schema, n_classes, settings.max_features, threads)
        self.oblique = oblique_features_of(X, schema, settings) if settings.oblique_features > 1 else None


def rank_columns(
    X: np.ndarray, schema: Schema, n_classes: int, max_features: int, threads: ThreadPool
) -> RankedColumns:
    n_rows, n_features = X.shape
    if n_rows > MAX_TREE_ROWS:
        raise ValueError(f"X has {n_rows} rows; one tree takes at most {MAX_TREE_ROWS}.")
    columns = RankedColumns(
        layouts=np.full(n_features, PRESORTED, np.uint8),
        n_rows=n_rows,
        ranks=np.zeros((n_features, n_rows + PADDING), np.uint32),
        n_bins=np.zeros(n_features, np.int64),
        rare_bin=np.full(n_features, -1),
        grain=np.zeros(n_features),
    )
    max_bins = MAX_CELLS // max(n_classes, 1)
    rarely_searched = n_features > PRESORTED_PER_SEARCHED * max_features
    max_binned = min(max_bins, n_rows + 1 if rarely_searched else max(n_rows // 16, 8))
    if X.size < VALUES_PER_THREAD * threads.size:
        threads = threads.alone()
    # The codes of ordered categories are their ranks, so those are searched as numbers.
    is_categorical = np.array(
        [column.kind == "category" and not column.is_ordered for column in schema.columns]
    )
    _rank_numbers(X, schema, np.flatnonzero(~is_categorical), max_binned, columns, threads)
    threads.map(
        lambda j, _: _bin_categories(X[:, j], len(schema.columns[j].categories), columns, j),
        np.flatnonzero(is_categorical).tolist(),
    )
    for j, column in enumerate(schema.columns):
        if column.kind == "date":
            columns.grain[j] = grain_of(X[:, j], column)
    return columns


def bins_of(columns: RankedColumns, feature: int) -> np.ndarray:
    """Each row's bin, in a column that is not presorted."""
    ranks = columns.ranks[feature]
    return (ranks.view(np.uint8) if columns.n_bins[feature] <= MAX_BYTE_BINS else ranks)[: columns.n_rows]


def _rank_numbers(
    X: np.ndarray,
    schema: Schema,
    features: np.ndarray,
    max_binned: int,
    columns: RankedColumns,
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
            ranks = columns.ranks[j, :n_rows]
            n_bins, is_whole, infinite_row = sorting.bin_or_pack(keys, max_binned, ranks, packed)
            if infinite_row >= 0:
                raise ValueError(
                    f"Column {schema.label(j)!r} is infinite in row {infinite_row}; use NaN for missing."
                )
            if not n_bins:
                packed.sort()
                while (n_values := sorting.list_entries(keys, packed, ranks)) < 0:
                    packed[:] = np.argsort(keys)  # too many values agree in their leading bits
                if n_values < max_binned:
                    sorting.entries_to_bins(ranks, packed)
                    n_bins = n_values + 1
            if 0 < n_bins <= MAX_BYTE_BINS:
                ranks.view(np.uint8)[:n_rows] = ranks.astype(np.uint8)
            columns.layouts[j] = HISTOGRAM if n_bins else PRESORTED
            columns.n_bins[j], columns.grain[j] = n_bins, is_whole

    threads.map(rank_batch, (features[i : i + batch_size] for i in range(0, len(features), batch_size)))


def _bin_categories(values: np.ndarray, n_categories: int, columns: RankedColumns, feature: int) -> None:
    """Among many categories, one seen only once says nothing about new rows, so those share a bin."""
    codes = np.fmin(values, n_categories).astype(np.intp)  # NaN becomes n_categories
    counts = np.bincount(codes, minlength=n_categories + 1)[:-1]
    has_many = np.count_nonzero(counts) > MAX_EXHAUSTIVE_CATEGORIES
    kept = counts > int(has_many)
    n_kept = np.count_nonzero(kept)
    bin_of = np.append(np.where(kept, np.cumsum(kept) - 1, n_kept), n_kept + 1).astype(np.uint32)
    columns.layouts[feature], columns.n_bins[feature] = CATEGORICAL, n_kept + 2
    columns.rare_bin[feature] = n_kept if has_many else -1
    bins = bins_of(columns, feature)
    bin_of.astype(bins.dtype).take(codes, out=bins, mode="clip")
