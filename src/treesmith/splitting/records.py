"""The records and flags that the kernels exchange.

The scan reads *entries*. An entry is the index of a row or of a histogram cell, shifted past two flags.
"""

from typing import Annotated, Any

import numpy as np

from treesmith.runtime.structs import ArrayOf, RecordOf
from treesmith.tree.tree import LEAF

EPSILON = 2.0**-52

CUT_BEFORE = 1  # flags an entry whose value differs from the one before, so that a cut may fall between them
MISSING = 2  # flags the entries of missing values, which come last
ENTRY_SHIFT = 2
PADDING = 16  # entries are read and written sixteen at a time, so also past the last

CACHED_ROWS = 50_000  # the values of a larger node do not fit in the cache
MAX_BYTE_BINS = 256  # a column with no more bins keeps each row's bin in one byte

# The layout of a column.
PRESORTED = 0  # its entries are sorted once, and kept sorted within each node
HISTOGRAM = 1  # each distinct value has a bin, in ascending order, and a node's rows are summed by bin
CATEGORICAL = 2  # likewise, but the bins are categories and have no order

NO_FEATURE = -1
NO_POSITION = 2**32 - 1  # of a row that the tree lacks

# What the entries of a scan index: positions, a program's patterns (its few distinct rows), or cells.
FROM_ROWS, FROM_PATTERNS, FROM_HISTOGRAM = 0, 1, 2

# What a search found, from worst to best.
NO_CUT, ONLY_DISQUALIFIED, FOUND = 0, 1, 2

# The status of a node. It is READY when a split has been chosen, and SPLIT once it has children.
CLOSED, READY, SPLIT = 0, 1, 2

GIVEN = LEAF  # in place of a node's kind of split, where the split was given and not found

# Where a cut sends the node's missing values.
NONE_MISSING, MISSING_GO_RIGHT, MISSING_GO_LEFT = 0, 1, 2

# A node of a growing tree.
NODE = np.dtype(
    [
        ("gain", np.float64),  # the delta as a total; 0 for a cut taken only in the hope of later gains
        ("shrinkage", np.float64),  # that of the best cut of a single feature
        ("low", np.float64),  # the range of predictions that the monotone splits above allow
        ("high", np.float64),
        ("middle", np.float64),  # between the children's predictions, if the split is monotone
        ("first_term", np.int64),  # of an oblique split
        ("n_terms", np.int32),
        ("start", np.int32),
        ("stop", np.int32),
        ("n_left", np.int32),
        ("depth", np.int32),
        ("left", np.int32),
        ("parent", np.int32),
        ("slot", np.int32),  # of `KeptHistograms`, in which its histograms may be kept
        ("feature", np.int32),
        ("row_below", np.int32),  # the rows on either side of an axis cut; -1 above "missing or not"
        ("row_above", np.int32),
        ("status", np.uint8),
        ("found", np.uint8),
        ("kind", np.uint8),  # of the split that a search found, or GIVEN
        ("missing", np.uint8),
    ],
    align=True,
)

# The best cut so far of one feature.
CUT = np.dtype(
    [
        ("score", np.float64),
        ("bound", np.float64),  # of the score's rounding error
        ("scale", np.float64),  # the factor that turns the score into a total
        ("shrinkage", np.float64),  # the factor on the score when features compete; below 1 if it fits noise
        ("middle", np.float64),
        ("index", np.int64),  # of the first entry on the right; in the end, for a binned column, its bin
        ("found", np.uint8),
        ("missing", np.uint8),
    ],
    align=True,
)

# Which node is being searched, and for what.
CONTEXT = np.dtype(
    [
        ("node", np.int64),
        ("n_drawn", np.int64),  # the features that compete so far, which come first in the search's list
        ("n_pairs", np.int64),  # of columns that the formulas read
        ("class_use", np.int64),
        ("random", np.uint64),  # the state of the node's random number generator
        ("zero_bound", np.float64),  # in a tie-break, how close to 0 a delta must be
        ("tie_break_bound", np.float64),  # of the rounding error of the tie-break impurity
        ("classes_differ", np.bool_),
        ("inputs_differ", np.bool_),  # those of the passes
        ("breaks_tie", np.bool_),  # no cut gains, so y's impurity chooses among those that lose nothing
    ],
    align=True,
)

# The rows of a node that have one category. A row's preference is how much it would rather go left.
GROUP = np.dtype(
    [
        ("rows", np.float64),
        ("weight", np.float64),
        ("sum", np.float64),  # of the preferences
        ("deviation", np.float64),  # the sum of their distances from the node's mean
        ("squares", np.float64),  # the sum of the squares of those distances
        ("effect", np.float64),  # the shrunken mean preference, less the centre that it is shrunk towards
        ("shrinkage", np.float64),
    ]
)

Nodes = Annotated[np.ndarray, ArrayOf(NODE)]
Groups = Annotated[np.ndarray, ArrayOf(GROUP)]
NodeRecord = Annotated[Any, RecordOf(NODE)]
CutRecord = Annotated[Any, RecordOf(CUT)]
ContextRecord = Annotated[Any, RecordOf(CONTEXT)]
