"""The memory that the kernels work on.

The rows of a node lie side by side, at *positions* `start` to `stop`; splitting it moves them apart. So
whatever a small node reads fits in the cache, however large the table.

A `PairTable` keeps the program's columns two at a time, as complex numbers, so that one load fetches both.
"""

from typing import Annotated

import numpy as np

from treesmith.compiler.arrangement import Arrangement, Lanes, RowTable
from treesmith.compiler.program import Layout
from treesmith.runtime.structs import (
    ArrayOf,
    Bits,
    BitTable,
    Bytes,
    Flags,
    Floats,
    FloatTable,
    Ints,
    IntTable,
    Longs,
    Shorts,
    Struct,
    Words,
    WordTable,
)
from treesmith.splitting.records import CONTEXT, CUT, Groups, Nodes

PairTable = Annotated[np.ndarray, ArrayOf(np.complex128, ndim=2)]


class StoredValues(Struct):
    """A sparse table's non-zeros, by column and by row; empty if it is dense. See `columns/sparse.py`."""

    column_starts: Longs
    words: Bits  # each column's, in order of bin
    zero_bins: Words  # every column has a bin for 0
    row_starts: Longs
    row_features: Ints
    row_bins: Words


class RankedColumns(Struct):
    """The features, ranked once for all the trees of a fit."""

    n_rows: int
    layouts: Bytes  # PRESORTED, HISTOGRAM or CATEGORICAL
    ranks: WordTable  # for each feature its sorted entries, or each row's bin; then PADDING zeros
    n_bins: Longs  # the last bin is for missing values
    rare_bin: Longs  # in a column of many categories, the bin that the rare ones share; otherwise -1
    has_gaps: Flags
    grain: Floats  # every value is a multiple of this; 0 if there is no such unit
    stored: StoredValues  # in place of `ranks`, if the table is sparse


class PackedPasses(Struct):
    """A compiler's `Passes`. Every number is 0 for a program that is only sums."""

    rows: RowTable
    repeats_rows: int
    of_node: int  # the address of the function, like the next two
    of_cuts: int
    places: int
    n_slots: int
    n_stored: int
    keys: IntTable  # this and the next are the fields of `Quantiles`
    flags: IntTable
    band_slots: IntTable  # (keys, 2 * pairs): the slots that a key's bands sum. The first holds the weight


class PackedProgram(Struct):
    """A compiler's `Program`, in the form that the kernels read."""

    layout: Layout
    values: PairTable  # (pairs, rows)
    factors: IntTable
    variables: FloatTable
    classes: Ints
    y: Floats
    patterns: Bytes  # if there are few distinct rows, each row's index in the next two; otherwise empty
    pattern_values: PairTable
    pattern_classes: Ints
    delta: int  # the address of the formula, like the next three
    error_bound: int
    tie_break: int
    prediction: int
    delta_columns: int  # how many slots of columns all formulas but the tie-break read
    delta_class_use: int
    tie_break_columns: int
    tie_break_class_use: int
    constants: Floats
    passes: PackedPasses
    x_log_x: Floats  # of small whole numbers
    is_symmetric: int  # swapping the sides of a cut does not change its delta
    is_regression: int
    is_wide: int  # each pair is the high and the low part of one sum
    largest_whole: float  # the largest magnitude in `values` if all are whole numbers, or infinity
    largest_of_delta: float  # likewise among the pairs that the delta reads


class KeptHistograms(Struct):
    """The histograms of large nodes, from which their children's follow. See `columns/subtraction.py`."""

    first_cell: Longs  # of each feature within a slot; -1 if its histograms are not kept
    holders: IntTable  # (slots, features): the node whose histogram lies there, plus 1
    counts: IntTable  # (slots, cells)
    sums: Annotated[np.ndarray, ArrayOf(np.complex128, ndim=3)]  # (slots, pairs, cells)


class Limits(Struct):
    """The `GrowthSettings` that a split must keep to, in the units of one tree's rows."""

    max_depth: int
    min_rows_to_split: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    takes_zero_gain: int
    max_features: int
    monotone: Longs  # -1, 0 or 1 for each feature


class Kernels(Struct):
    """The addresses of the large kernels; 0 for one that this table does not need, and so is not compiled."""

    features: int
    categories: int
    oblique: int
    load_classes: int
    add_up_classes: int
    load_passes: int
    scan_by_passes: int
    follow_quantiles: int
    gather: int


class TreeState(Struct):
    """One growing tree and its criterion. Threads work on different nodes or columns, never on one item."""

    columns: RankedColumns
    program: PackedProgram
    limits: Limits
    kernels: Kernels
    seed: int
    is_exact: int  # the values are whole numbers, whose sums need no rounding
    kept: KeptHistograms
    weights: Floats  # by row; empty if all are 1
    values: PairTable  # what each row adds to the sums. By position, like the next two
    classes: Ints
    patterns: Bytes  # filled only where `reads_patterns`

    # The tree itself, which the states of several criteria may share.
    rows: Ints  # by position, like the next two
    goes_right: Bytes
    moved_to: Words  # the row's position after the split, shifted like an entry
    positions: Words  # of each row of a sparse table, or NO_POSITION; empty if the table is dense
    entries: WordTable
    entries_of: Longs  # each presorted feature's row in `entries`; -1 for the others
    nodes: Nodes
    n_nodes: Longs
    n_kept_slots: Longs  # how many slots of `kept` have been claimed
    terms: Ints  # of all the oblique splits
    term_weights: Floats
    n_terms: Longs


class PassRows(Struct):
    """A node's rows, as passes and quantiles need them. A *level* is one value of a quantile's key."""

    arranged: Arrangement
    n_levels: Longs  # for each key
    level_of: IntTable  # (keys, the node's rows); -1 if the row takes no part
    keys: FloatTable  # (keys, levels): the levels' values, in ascending order
    totals: PairTable  # (keys * pairs, levels)


class PassScratch(Struct):
    """One thread's memory for passes and quantiles. A *unit* is what an entry indexes: a row or a cell."""

    lanes: Lanes
    has_moved: Bytes  # whether any entry has gone left since the scan's restart
    tries_every_cut: Bytes  # whether the entries are in no order, so that no cut says anything of the next
    entries: Words
    cuts: Ints  # the entries before which a cut may fall
    cell_of_row: Ints
    true_cells: Ints  # each cell itself, or for a negated copy, its original
    unit_sides: Shorts  # a bit for each lane in which the unit is on the right
    sums: FloatTable  # (slots, lanes)
    first_sums: Floats
    block_levels: Ints
    # The rest is for each quantile, and of its own side.
    level_sums: PairTable  # (quantiles * pairs, levels)
    occupied: BitTable  # a bit for each level that has any weight
    side_sums: Annotated[np.ndarray, ArrayOf(np.complex128)]  # of the first pair
    pointers: Longs  # the level of the lower value
    below: PairTable  # (quantiles, pairs): the sums of the levels before that one


class Gathered(Struct):
    """The stored values of a small node of a sparse table, by feature. See `columns/sparse.py`."""

    is_drawn: Flags  # for each feature; all false between uses
    found: Bits  # in order of row
    words: Bits  # in order of feature
    features: Ints  # those that the node stores
    n_features: Longs  # one item; -1 unless the node has been gathered
    counts: Words  # of each feature's words
    stops: Words  # where they end


class NodeSearch(Struct):
    """The search of one node, which several threads may share."""

    context: Annotated[np.ndarray, ArrayOf(CONTEXT)]  # one record: a struct's fields are fixed
    sums: Floats  # the `node` argument of the formulas
    sizes: Floats  # each column's sum of magnitudes
    features: Ints  # those that compete, in the order drawn
    cuts: Annotated[np.ndarray, ArrayOf(CUT)]  # the best of each, and then an oblique one
    side_start: Longs  # where each categorical feature's part of `category_sides` begins
    category_sides: Bytes  # 1 for each bin that the feature's best cut sends right
    passes: PassRows
    gathered: Gathered


class Scratch(Struct):
    """One thread's working memory."""

    left: FloatTable  # (slots, BLOCK): the `left` argument of the formulas
    running: Floats  # the slots of the rows that the scan has passed
    scores: Floats
    extra: Floats  # the output of a second formula
    spare: Words  # longer than the padded rows
    lanes: Words
    block: Words
    histogram: PairTable  # by cell. All zero between uses, like the next three
    cell_rows: Ints
    used_cells: Bits
    used_words: Bits
    cell_classes: Ints
    listed: Words  # the entries of the cells in use
    rows_before: Ints  # the number of rows before each of those entries
    stored_words: Bits  # of one column of a sparse table
    cell_bins: Words  # of its histogram
    group_start: Ints  # for each category of the node: its first entry, its bin and its sums
    group_bin: Ints
    groups: Groups
    bin_squares: FloatTable  # (bins, copies)
    sort_words: Bits
    sequence: Words  # the categories' entries in the order in which to scan them
    sequence_step: Ints
    gradient: Floats  # of the delta, by slot
    oblique_scratch: int  # the address of an ObliqueScratch
    passes: PassScratch
    stack: Longs  # nodes to split; the first item counts them
