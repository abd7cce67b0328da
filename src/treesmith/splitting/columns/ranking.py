"""Rank each column once per fit, and choose its layout."""

import numpy as np

from treesmith.compiler.program import Program
from treesmith.data.schema import MAX_EXHAUSTIVE_CATEGORIES, Schema
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.columns import sorting
from treesmith.splitting.columns.histogram import MAX_CELLS
from treesmith.splitting.columns.oblique_features import oblique_features_of
from treesmith.splitting.columns.thresholds import grain_of
from treesmith.splitting.records import CATEGORICAL, HISTOGRAM, MAX_BYTE_BINS, PADDING, PRESORTED
from treesmith.splitting.settings import GrowthSettings
from treesmith.splitting.state import RankedColumns
from treesmith.tree.predict import flat_rows

MAX_TREE_ROWS = 2**30 - 1  # a position and two flags fit in 32 bits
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
        program: Program | None,
        threads: ThreadPool,
    ) -> None:
        """The columns' layouts are chosen to suit these settings and this program. They change no result."""
        n_rows, n_features = X.shape
        if n_rows > MAX_TREE_ROWS:
            raise ValueError(f"X has {n_rows} rows; one tree takes at most {MAX_TREE_ROWS}.")
        self.X = X
        self.y = y
        self.schema = schema
        self.columns = RankedColumns(
            n_rows=n_rows,
            layouts=np.full(n_features, PRESORTED, np.uint8),
            ranks=np.zeros((n_features, n_rows + PADDING), np.uint32),
            n_bins=np.zeros(n_features, np.int64),
            rare_bin=np.full(n_features, -1),
            grain=np.zeros(n_features),
        )
        max_bins = MAX_CELLS // max(program.layout.n_classes if program else 0, 1)
        rarely_searched = n_features > PRESORTED_PER_SEARCHED * settings.max_features
        max_bins = min(max_bins, n_rows + 1 if rarely_searched else max(n_rows // 16, 8))
        if X.size < VALUES_PER_THREAD * threads.size:
            threads = threads.alone()
        # The codes of ordered categories are their ranks, so those are searched as numbers.
        has_order = np.array([column.kind != "category" or column.is_ordered for column in schema.columns])
        self._rank_numbers(np.flatnonzero(has_order), max_bins, threads)
        threads.map(lambda j, _: self._bin_categories(j), np.flatnonzero(~has_order).tolist())
        for j, column in enumerate(schema.columns):
            if column.kind == "date":
                self.columns.grain[j] = grain_of(X[:, j], column)
        self.oblique = oblique_features_of(X, schema, settings) if settings.oblique_features > 1 else None

    def bins(self, feature: int) -> np.ndarray:
        """Each row's bin, in a column that is not presorted."""
        ranks, is_in_bytes = self.columns.ranks[feature], self.columns.n_bins[feature] <= MAX_BYTE_BINS
        return (ranks.view(np.uint8) if is_in_bytes else ranks)[: len(self.X)]

    def category_codes(self, feature: int, dtype: type | None = None) -> np.ndarray:
        """Each row's category, by default in the smallest type. Missing values are a last category."""
        n_categories = len(self.schema.columns[feature].categories)
        return np.fmin(self.X[:, feature], n_categories).astype(dtype or np.min_scalar_type(n_categories))

    def _rank_numbers(self, features: np.ndarray, max_bins: int, threads: ThreadPool) -> None:
        rows, n_rows = flat_rows(self.X), len(self.X)
        # Neighbouring columns share cache lines, so they are read together, as far as memory allows.
        batch_size = max(min(len(features) // (2 * threads.size), 2**24 // n_rows, 8), 1)
        buffers = [np.empty((batch_size + 1, n_rows), np.uint64) for _ in range(threads.size)]

        def rank_batch(batch: np.ndarray, worker: int) -> None:
            packed, all_keys = buffers[worker][0], buffers[worker][1:]
            table = np.empty(sorting.HASH_ROOM, np.uint64)
            sorting.read_keys(rows, batch, all_keys)
            for j, keys in zip(batch.tolist(), all_keys, strict=False):
                self._rank_column(j, keys, packed, table, max_bins)

        threads.map(rank_batch, (features[i : i + batch_size] for i in range(0, len(features), batch_size)))

    def _rank_column(
        self, feature: int, keys: np.ndarray, packed: np.ndarray, table: np.ndarray, max_bins: int
    ) -> None:
        ranks = self.columns.ranks[feature, : len(keys)]
        n_bins, is_whole, infinite_row = sorting.bin_or_pack(keys, max_bins, ranks, packed, table)
        if infinite_row >= 0:
            label = self.schema.label(feature)
            raise ValueError(f"Column {label!r} is infinite in row {infinite_row}; use NaN for missing.")
        if not n_bins:
            packed.sort()
            while (n_values := sorting.list_entries(keys, packed, ranks)) < 0:
                packed[:] = np.argsort(keys)  # too many values agree in their leading bits
            if n_values < max_bins:
                sorting.entries_to_bins(ranks, packed)
                n_bins = n_values + 1
        if 0 < n_bins <= MAX_BYTE_BINS:
            ranks.view(np.uint8)[: len(keys)] = ranks.astype(np.uint8)
        self.columns.layouts[feature] = HISTOGRAM if n_bins else PRESORTED
        self.columns.n_bins[feature] = n_bins
        self.columns.grain[feature] = is_whole

    def _bin_categories(self, feature: int) -> None:
        """Among many categories, one seen only once says nothing about new rows, so those share a bin."""
        n_categories = len(self.schema.columns[feature].categories)
        codes = self.category_codes(feature, np.intp)
        counts = np.bincount(codes, minlength=n_categories + 1)[:-1]
        has_many = np.count_nonzero(counts) > MAX_EXHAUSTIVE_CATEGORIES
        kept = counts > (1 if has_many else 0)
        n_kept = np.count_nonzero(kept)
        self.columns.layouts[feature] = CATEGORICAL
        self.columns.n_bins[feature] = n_kept + 2
        self.columns.rare_bin[feature] = n_kept if has_many else -1
        bin_of, bins = np.append(np.where(kept, np.cumsum(kept) - 1, n_kept), n_kept + 1), self.bins(feature)
        bin_of.astype(bins.dtype).take(codes, out=bins, mode="clip")
