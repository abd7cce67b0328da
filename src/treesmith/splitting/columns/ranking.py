"""Rank each column once per fit, and choose its layout."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from treesmith.data.schema import Schema
from treesmith.data.sparse import Matrix, SparseMatrix
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting.columns import sorting
from treesmith.splitting.columns.binning import TABLE_ROOM, bin_columns
from treesmith.splitting.columns.histogram import MAX_CELLS
from treesmith.splitting.columns.oblique_features import oblique_features_of
from treesmith.splitting.columns.sparse_ranking import NOTHING_STORED, rank_sparse_columns
from treesmith.splitting.columns.thresholds import grain_of
from treesmith.splitting.records import CATEGORICAL, HISTOGRAM, MAX_BYTE_BINS, PADDING, PRESORTED
from treesmith.splitting.settings import GrowthSettings
from treesmith.splitting.state import RankedColumns
from treesmith.tree.flat_rows import flat_rows

MAX_TREE_ROWS = 2**30 - 1  # a position and two flags fit in 32 bits
VALUES_PER_THREAD = 20_000  # a smaller table does not repay starting a thread
# The most values in the columns that a thread reads together, if the table is stored by row and by column.
MAX_BATCH_VALUES, CACHED_VALUES = 2**24, 2**17

# Keeping a column sorted costs a little at every node; a histogram costs more, but only when it is searched.
PRESORTED_PER_SEARCHED = 12


class RankedTable:
    """A table with its columns prepared for searching. Any number of criteria and trees may share it."""

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        schema: Schema,
        settings: GrowthSettings,
        threads: ThreadPool,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        """The columns' layouts are chosen to suit these settings. They change no result.

        Where the table is dense, the calling thread runs `meanwhile` while the others begin on the columns.
        """
        n_rows, n_features = X.shape
        if n_rows > MAX_TREE_ROWS:
            raise ValueError(f"X has {n_rows} rows; one tree takes at most {MAX_TREE_ROWS}.")
        self.X = X
        self.y = y
        self.schema = schema
        self.is_sparse = isinstance(X, SparseMatrix)
        if isinstance(X, SparseMatrix):
            self._check_sparse(X, settings)
            self.columns, self.oblique = rank_sparse_columns(X), None
            return
        # The codes of ordered categories are their ranks, so those are searched as numbers.
        has_order = [column.kind != "category" or column.is_ordered for column in schema.columns]
        self.columns = RankedColumns(
            n_rows=n_rows,
            layouts=np.where(has_order, PRESORTED, CATEGORICAL).astype(np.uint8),
            ranks=np.zeros((n_features, n_rows + PADDING), np.uint32),
            n_bins=np.zeros(n_features, np.int64),
            rare_bin=np.full(n_features, -1),
            has_gaps=np.zeros(n_features, bool),
            grain=np.zeros(n_features),
            stored=NOTHING_STORED,
        )
        max_bins = MAX_CELLS // (1 if schema.classes is None else len(schema.classes))
        rarely_searched = n_features > PRESORTED_PER_SEARCHED * settings.max_features
        max_bins = min(max_bins, n_rows + 1 if rarely_searched else max(n_rows // 16, 8))
        if X.size < VALUES_PER_THREAD * threads.size:
            threads = threads.alone()
        self._rank(max_bins, threads, meanwhile)
        for j, column in enumerate(schema.columns):
            if column.kind == "date":
                self.columns.grain[j] = grain_of(X[:, j], column)
        self.oblique = oblique_features_of(X, schema, settings) if settings.oblique_features > 1 else None

    @property
    def density(self) -> float:
        """The share of the table's values that a search by sums reads."""
        return max(len(self.columns.stored.words), 1) / self.X.size if self.is_sparse else 1.0

    def bins(self, feature: int) -> np.ndarray:
        """Each row's bin, in a dense column that is not presorted."""
        ranks, is_in_bytes = self.columns.ranks[feature], self.columns.n_bins[feature] <= MAX_BYTE_BINS
        return (ranks.view(np.uint8) if is_in_bytes else ranks)[: len(self.X)]

    def category_codes(self, feature: int) -> np.ndarray:
        """Each row's category, in the smallest type. Missing values are a last category."""
        n_categories = len(self.schema.columns[feature].categories)
        return np.fmin(self.X[:, feature], n_categories).astype(np.min_scalar_type(n_categories))

    def _check_sparse(self, X: SparseMatrix, settings: GrowthSettings) -> None:
        if len(X.values) > MAX_TREE_ROWS:  # they are sorted as one column
            raise ValueError(f"X stores {len(X.values)} values; one tree takes at most {MAX_TREE_ROWS}.")
        if settings.oblique_features > 1:
            raise ValueError(
                "oblique_features needs a dense X, as the search for a sum centres each column, which "
                "leaves no zeros. Leave it out, or pass X.toarray() if that fits in memory."
            )
        if len(infinite := np.flatnonzero(np.isinf(X.values))):
            self._refuse_infinity(X.features[infinite[0]], X.row_of(infinite[0]))

    def _refuse_infinity(self, feature: int, row: int) -> NoReturn:
        raise ValueError(
            f"Column {self.schema.label(feature)!r} is infinite in row {row}; use NaN for missing."
        )

    def _rank(self, max_bins: int, threads: ThreadPool, meanwhile: Callable[[], object]) -> None:
        rows, (n_rows, n_features) = flat_rows(self.X), self.X.shape
        # In a table that is stored by row, neighbouring columns share cache lines, and so are read together.
        most_values = MAX_BATCH_VALUES if rows.column_stride == 1 else CACHED_VALUES
        batch_size = max(min(n_features // (2 * threads.size), most_values // n_rows, 8), 1)
        buffers = [np.empty((batch_size + 1, n_rows), np.uint64) for _ in range(threads.size)]
        room = max(TABLE_ROOM, *(len(column.categories) for column in self.schema.columns))

        def rank_batch(first: int, worker: int) -> None:
            batch = np.arange(first, min(first + batch_size, n_features))
            spare, keys = buffers[worker][0], buffers[worker][1:]
            codes, table = spare.view(np.uint32)[:n_rows], np.empty(room, np.uint64)
            feature, row = bin_columns(rows, batch, max_bins, self.columns, keys, codes, table)
            if feature >= 0:
                self._refuse_infinity(feature, row)
            for k in np.flatnonzero(self.columns.n_bins[batch] == 0).tolist():
                self._sort_column(first + k, keys[k], spare, max_bins)

        threads.map(rank_batch, range(0, n_features, batch_size), meanwhile)

    def _sort_column(self, feature: int, keys: np.ndarray, packed: np.ndarray, max_bins: int) -> None:
        ranks = self.columns.ranks[feature, : len(keys)]
        n_values = sorting.sort_into_column(keys, packed, ranks)
        if n_values < max_bins:
            sorting.entries_to_bins(ranks, packed)
            self.columns.layouts[feature] = HISTOGRAM
            self.columns.n_bins[feature] = n_values + 1
            if n_values < MAX_BYTE_BINS:
                ranks.view(np.uint8)[: len(keys)] = ranks.astype(np.uint8)
