"""What the grower's kernels work on.

The rows of a node lie side by side, at *positions* `start` to `stop`; splitting it moves them apart. So
whatever a small node reads fits in the cache, however large the table.

The scan reads *entries*: an index into a table of sums, shifted past two flags. A table keeps the program's
columns two at a time, as complex numbers, so that one load fetches both.
"""

from typing import Annotated

import numba
import numpy as np

from treesmith.runtime.structs import (
    Bits,
    Bundle,
    Bytes,
    Floats,
    FloatTable,
    Ints,
    IntTable,
    Longs,
    Words,
    WordTable,
)

EPSILON = 2.0**-52

CUT_BEFORE = 1  # the entry's value differs from the one before
MISSING = 2  # missing values come last
FLAG_BITS = 2
MAX_ROWS = 2**30 - 1
CACHED_ROWS = 50_000  # the table of a larger node does not fit in the cache
MAX_BYTE_CODES = 256  # a column with no more keeps each in a byte, at the start of its cells
PADDING = 16  # entries are read and written eight at a time, so also past the last

# How a column is fed to the scan.
SORTED = 0  # its entries are sorted once, and kept sorted within each node
TALLIED = 1  # each row has a code, in order of value; a node's rows are summed by code
LEVELS = 2  # likewise, but the codes are categories

NO_FEATURE = -1  # searched in place of the first feature: the rows as they lie

# What the entries of a scan index.
FROM_ROWS, FROM_PATTERNS, FROM_TALLY = 0, 1, 2

# What a search found, from worst to best.
NO_CUT, ONLY_DISQUALIFIED, FOUND = 0, 1, 2

# What became of a node.
CLOSED, READY, SPLIT = 0, 1, 2

UNSEEN, MISSING_RIGHT, MISSING_LEFT = 0, 1, 2

NODE = np.dtype(
    [
        ("gain", np.float64),  # the delta as a total; 0 for a cut taken only in the hope of later gains
        ("low", np.float64),  # the answers that monotone splits above allow
        ("high", np.float64),
        ("middle", np.float64),  # between the children's answers, if the split is monotone
        ("first_term", np.int64),  # of an oblique split
        ("n_terms", np.int32),
        ("start", np.int32),
        ("stop", np.int32),
        ("n_left", np.int32),
        ("depth", np.int32),
        ("left", np.int32),
        ("feature", np.int32),
        ("row_below", np.int32),  # the rows on either side of an axis cut; -1 above "missing or not"
        ("row_above", np.int32),
        ("state", np.uint8),
        ("found", np.uint8),
        ("kind", np.uint8),
        ("missing", np.uint8),
    ],
    align=True,
)

CUT = np.dtype(
    [
        ("score", np.float64),
        ("bound", np.float64),  # of the score's rounding error
        ("scale", np.float64),  # times the delta is a total
        ("trust", np.float64),  # the share of the score that counts when columns compete
        ("middle", np.float64),
        ("index", np.int64),  # of the first entry on the right, or for a tallied column its code
        ("found", np.uint8),
        ("missing", np.uint8),
    ],
    align=True,
)

GOAL = np.dtype(
    [
        ("node", np.int64),
        ("n_pairs", np.int64),  # of columns that the formulas read
        ("label_use", np.int64),
        ("random", np.uint64),
        ("zero", np.float64),  # among flat cuts: how close to 0 a delta must be
        ("guide_bound", np.float64),
        ("labels_differ", np.bool_),
        ("flat", np.bool_),  # no cut gains, so the guide chooses among those that lose nothing
    ],
    align=True,
)

PairTable = Annotated[np.ndarray, numba.complex128[:, ::1]]
Nodes = Annotated[np.ndarray, numba.from_dtype(NODE)[::1]]
Cuts = Annotated[np.ndarray, numba.from_dtype(CUT)[::1]]
Goals = Annotated[np.ndarray, numba.from_dtype(GOAL)[::1]]


class Columns(Bundle):
    """The features, ranked once for all the trees of a fit."""

    n_rows: int
    feed: Bytes
    cells: WordTable  # for each feature its entries, or each row's code; then PADDING zeros
    n_codes: Longs  # the last code stands for missing
    pool: Longs  # the code that a many-levelled column's rare categories share, or -1
    grain: Floats  # every value is a multiple of this; 0 if of nothing


class Metric(Bundle):
    """A compiler Program, laid out for the kernels."""

    values: PairTable  # (pairs, rows)
    factors: IntTable
    variables: FloatTable
    labels: Ints
    y: Floats
    patterns: Bytes  # by row, if rows differ in few ways: an index into the next two. Otherwise empty
    pattern_values: PairTable
    pattern_labels: Ints
    n_columns: int
    n_labels: int
    label_column: int
    n_slots: int
    delta: int
    audit: int
    guide: int
    answer: int
    delta_columns: int
    delta_labels: int
    guide_columns: int
    guide_labels: int
    constants: Floats
    x_log_x: Floats  # of small whole numbers
    is_symmetric: int
    is_regression: int
    is_wide: int  # each pair is one sum's high and low part, and the counts of columns and slots count both
    largest_whole: float  # the largest magnitude in the table if all are whole numbers, or infinity


class Limits(Bundle):
    max_depth: int
    min_rows_to_split: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    max_features: int
    is_draft: int
    monotone: Longs  # -1, 0 or 1 for each feature


class Searches(Bundle):
    """The addresses of the large kernels; 0 for one that this table does not need."""

    features: int
    levels: int
    slants: int
    load_labels: int
    add_up_labels: int


class Growth(Bundle):
    """One tree as it grows. Threads work on different nodes or different columns, so never on one item."""

    columns: Columns
    metric: Metric
    limits: Limits
    searches: Searches
    seed: int
    is_exact: int  # the table holds whole numbers, whose sums need no rounding
    weights: Floats  # by row; empty if all are 1
    rows: Ints  # by position, like the next five
    table: PairTable
    labels: Ints
    patterns: Bytes  # filled only where `reads_patterns`
    goes_right: Bytes
    moved_to: Words  # shifted like an entry
    entries: WordTable
    entries_of: Longs  # each sorted feature's row in `entries`
    nodes: Nodes
    n_nodes: Longs
    terms: Ints  # of all the oblique splits
    term_weights: Floats
    n_terms: Longs


class Search(Bundle):
    """The search of one node, which several threads may share."""

    goal: Goals  # one record, as a bundle's own fields cannot change
    sums: Floats  # the `node` argument of the formulas
    sizes: Floats  # each column's sum of magnitudes
    features: Ints  # in the order drawn
    cuts: Cuts  # the best of each, and then an oblique one
    level_start: Longs
    level_goes_right: Bytes  # for each categorical feature's best cut


class Scratch(Bundle):
    """One thread's working memory."""

    left: FloatTable  # (slots, BLOCK)
    running: Floats  # the slots of the rows passed so far
    scores: Floats
    extra: Floats  # the output of a second formula
    spare: Words  # twice as long as the padded rows
    lanes: Words
    block: Words
    tally: PairTable  # by cell: a code and a label. All zero between uses, like the next three
    tally_rows: Ints
    used_cells: Bits
    used_words: Bits
    tally_labels: Ints
    listed: Words  # the entries of the cells in use
    rows_before: Ints  # each of those entries
    group_start: Ints  # where each category's entries begin
    sort_words: Bits
    route: Words  # those entries in the order to scan
    route_step: Ints
    direction: Floats  # a weight for each slot
    slanting: int  # the address of the memory for oblique splits
    stack: Longs  # nodes to split; the first item counts them
