"""Give each stored value of a sparse table its bin, and list each column's values in order."""

import numpy as np

from treesmith.data.sparse import SparseMatrix
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import prefetch
from treesmith.runtime.jit import uint32, uint64
from treesmith.runtime.structs import Words, WordTable
from treesmith.splitting.columns import sorting
from treesmith.splitting.columns.sparse import BIN_SHIFT
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, HISTOGRAM, MISSING
from treesmith.splitting.state import RankedColumns, StoredValues
from treesmith.tree.flat_rows import Rows, flat_rows

FETCHED_AHEAD = 32  # entries
NEXT_WORD, LATEST_VALUE, N_DISTINCT = range(3)  # what `_deal_out` keeps for each feature

NOTHING_STORED = StoredValues(
    column_starts=np.zeros(1, np.int64),
    words=np.empty(0, np.uint64),
    zero_bins=np.empty(0, np.uint32),
    row_starts=np.zeros(1, np.int64),
    row_features=np.empty(0, np.int32),
    row_bins=np.empty(0, np.uint32),
)


def rank_sparse_columns(X: SparseMatrix) -> RankedColumns:
    """All the stored values are sorted as one column, and then dealt out to their own in that order."""
    (n_rows, n_features), values = X.shape, X.values
    words, entries = np.empty(len(values), np.uint64), np.empty(len(values), np.uint32)
    if len(values):
        keys = np.empty((1, len(values)), np.uint64)
        sorting.read_keys(flat_rows(values[:, np.newaxis]), np.zeros(1, np.int64), keys)
        sorting.sort_into_column(keys[0], words, entries)
        del keys
    stored = StoredValues(
        column_starts=np.zeros(n_features + 1, np.int64),
        words=words,
        zero_bins=np.zeros(n_features, np.uint32),
        row_starts=X.starts,
        row_features=X.features,
        row_bins=np.empty(len(values), np.uint32),
    )
    columns = RankedColumns(
        n_rows=n_rows,
        layouts=np.full(n_features, HISTOGRAM, np.uint8),
        ranks=np.empty((n_features, 0), np.uint32),
        n_bins=np.empty(n_features, np.int64),
        rare_bin=np.full(n_features, -1),
        has_gaps=np.zeros(n_features, bool),
        grain=np.ones(n_features),
        stored=stored,
    )
    n_negative = _survey(flat_rows(X), columns)
    _deal_out(entries, n_negative, np.zeros((n_features, 3), np.uint32), columns)
    return columns


@entry_point
def _survey(X: Rows, columns: RankedColumns) -> int:
    """Find the columns' starts and grains, and leave each value's row in `row_bins`. Counts those below 0."""
    stored, n_negative = columns.stored, 0
    for row in range(columns.n_rows):
        for place in range(uint64(stored.row_starts[row]), uint64(stored.row_starts[row + 1])):
            feature, value = uint64(stored.row_features[place]), X.values[place]
            stored.row_bins[place] = row
            stored.column_starts[feature + uint64(1)] += 1
            if np.floor(value) < value:
                columns.grain[feature] = 0.0
            n_negative += value < 0
    for feature in range(len(columns.grain)):
        stored.column_starts[feature + 1] += stored.column_starts[feature]
    return n_negative


@entry_point
def _deal_out(entries: Words, n_negative: int, progress: WordTable, columns: RankedColumns) -> None:
    """Fill in the words and the bins. A `value` is a rank among all the table's distinct values."""
    stored, value = columns.stored, 0
    for feature in range(len(progress)):
        progress[feature, NEXT_WORD] = stored.column_starts[feature]
    for i in range(len(entries)):
        ahead = entries[uint64(min(i + FETCHED_AHEAD, len(entries) - 1))] >> ENTRY_SHIFT
        prefetch(stored.row_features, ahead)
        prefetch(stored.row_bins, ahead)
        entry = entries[uint64(i)]
        place = uint64(entry >> ENTRY_SHIFT)
        feature = uint32(stored.row_features[place])
        value += entry & CUT_BEFORE
        word = progress[feature, NEXT_WORD]
        n_distinct = progress[feature, N_DISTINCT] + (progress[feature, LATEST_VALUE] != value)
        progress[feature, NEXT_WORD] = word + 1
        progress[feature, LATEST_VALUE] = value
        progress[feature, N_DISTINCT] = n_distinct
        bin_index = n_distinct - (i < n_negative)  # the zeros' bin lies between the signs
        stored.words[word] = uint64(bin_index) << BIN_SHIFT | uint64(stored.row_bins[place])
        stored.row_bins[place] = bin_index
        if i < n_negative:
            stored.zero_bins[feature] = n_distinct
        if entry & MISSING:
            columns.has_gaps[feature] = True
    for feature in range(len(progress)):
        # There is a bin for 0 and one for NaN, which is among the distinct values if the column has gaps.
        columns.n_bins[feature] = progress[feature, N_DISTINCT] + 2 - columns.has_gaps[feature]
