"""What the compiler hands to the split search: per-row columns, and machine code for formulas of their sums.

A formula is a C function `void f(double *left, double *node, double *out, int64 count)` that scores `count`
cuts of one node. `left[slot * BLOCK + i]` is a statistic of the rows left of cut `i`, and `node[slot]` is the
same statistic of the whole node. `Layout` says what each slot holds. `left` and `out` have room for BLOCK
cuts, so a formula may round `count` up to a multiple of 8.

The search rounds a node's values to a grid on which all their sums are exact, so `node[slot] - left[slot]` is
exactly the right side's sum, and 0 for an empty group. That rounding leaves a side's sum within the slot's
*noise*, times the side's weight, of the true sum.

A formula may also read statistics that are no sums. `Passes` says how the search must fill those in first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treesmith.compiler.arrangement import RowTable

BLOCK = 248  # not a power of two, or the slots of one cut would all compete for one cache set
N_SUMMARIES = 4

# What a formula reads of the class counts. The summaries cost the scan the same for any number of classes.
SQUARES, ENTROPY, COUNTS = 1, 2, 4

# A cut scores at least this if it reaches a branch of the metric that has not been checked against Python.
# The search takes that cut, the branch is checked on it, and the tree is grown again.
ALARM = 1e300

# The slots of one quantile, in order: the places of its two rows, their values, and then for each column of
# its bands, the sums over the rows below the lower value and at it.
LOWER_PLACE, UPPER_PLACE, LOWER, UPPER, BELOW_LOWER, AT_LOWER = range(6)

MAX_PASS_CUTS = 256  # where each cut takes a pass, only a column with no more than this is searched in full


class Layout(NamedTuple):
    """Where each statistic lies in a formula's arguments. `left` has `n_slots` slots, and `node` goes on.

    A *wide* layout, for values that span a wide range, keeps each sum as a high and a low part, each on a
    grid of its own. Column k then has its high part, and its noise, at slot 2k, and its low part at 2k + 1.
    """

    n_parts: int  # 1, or 2 if wide
    n_columns: int  # the columns' slots, which come first. Column 0 is all ones, so it sums the rows' weights
    n_classes: int  # 0 if no formula reads class counts
    class_column: int  # the slot of the column that is summed by class to give the class counts c
    squares: int  # the sum over classes of c * c on the left; the next slot has that of the right
    entropy: int  # the sum over classes of c * ln(c), likewise
    first_count: int  # c for each class
    first_low_count: int  # the low part of c for each class, if wide
    n_slots: int
    first_pass_slot: int  # the results of passes follow in `left`, after a slot that the scan may spill into
    first_noise: int  # the noise of each slot before `first_count`
    first_centre: int  # the centre of each of the program's variables
    first_constant: int  # the program's constants, which end the vector

    @classmethod
    def of(
        cls, n_columns: int, n_classes: int, class_column: int, n_variables: int, n_parts: int = 1
    ) -> "Layout":
        """The layout for a program's columns, where `class_column` is the number of one of them."""
        squares = n_parts * n_columns
        first_count = squares + N_SUMMARIES
        n_slots = first_count + n_parts * n_classes
        first_centre = n_slots + first_count
        return cls(
            n_parts=n_parts,
            n_columns=n_parts * n_columns,
            n_classes=n_classes,
            class_column=n_parts * class_column,
            squares=squares,
            entropy=squares + 2,
            first_count=first_count,
            first_low_count=first_count + n_classes,
            n_slots=n_slots,
            first_pass_slot=n_slots + 1,
            first_noise=n_slots,
            first_centre=first_centre,
            first_constant=first_centre + n_variables,
        )

    def widened(self) -> "Layout":
        """The wide twin of a plain layout."""
        n_variables = self.first_constant - self.first_centre
        return Layout.of(self.n_columns, self.n_classes, self.class_column, n_variables, n_parts=2)


class Formula(NamedTuple):
    """Machine code that lives as long as the process, and the slots that must be filled for it."""

    address: int
    n_columns: int  # it reads only the first so many columns
    class_use: int  # SQUARES | ENTROPY | COUNTS
    wide_address: Callable[[], int]  # compiles, once, the same formula for the wide layout


class Quantiles(NamedTuple):
    """Quantiles of some inputs, their *keys*, which are all that the formulas read of passes over a cut.

    So a scan that moves rows to the left one by one can keep them up to date, and needs no pass.
    """

    # int32 (keys, 3): the key's place in a row's record; that of a flag on the rows that take part, or 0 if
    # all do; and the rows' order by the key.
    keys: np.ndarray
    columns: np.ndarray  # int32 (keys, most columns): those that its bands sum, starting and padded with 0
    # int32 (quantiles, 4): its key, whether it is on the right, and whether each of its two places is strict.
    flags: np.ndarray
    places: Formula  # writes LOWER_PLACE and UPPER_PLACE of each quantile, into `out` as into its slots

    @staticmethod
    def n_slots(n_columns: int) -> int:
        """For each quantile. There is room for whole pairs of columns, and at least one."""
        return BELOW_LOWER + 4 * max((n_columns + 1) // 2, 1)


class Passes(NamedTuple):
    """Functions, as `arrangement` describes them, that compute what a formula reads beyond its sums."""

    rows: RowTable
    repeats_rows: bool  # a row is listed as often as its weight, which must be whole
    of_node: Formula  # writes among the constants of `node`
    of_cuts: Formula | None  # writes `n_slots` slots of `left`, for PASS_LANES cuts
    n_slots: int
    n_stored: int
    quantiles: Quantiles | None

    @property
    def tries_every_cut(self) -> bool:
        return self.of_cuts is None or self.quantiles is not None


@dataclass(frozen=True)
class Program:
    """A metric's delta as formulas over sums.

    Row `r` adds to column `k` its weight, times `columns[k][r]`, times `variables[v, r] - centre[v]` for each
    `v >= 0` in `factors[k]`. The search picks the centres anew at each node, among the node's own values,
    so that a variance does not cancel away however far from zero the node lies.
    """

    layout: Layout  # the plain one. Its class column has no factors, and every formula of classes reads it
    columns: Sequence[np.ndarray]  # vectors of finite numbers or booleans; broadcast views are fine
    factors: np.ndarray  # int32 (columns, most factors), padded with -1
    variables: np.ndarray  # float64 (variables, rows)
    class_codes: np.ndarray  # int32 (rows,) in range(layout.n_classes); empty if that is 0
    constants: np.ndarray  # float64

    # out[i]: the metric's delta.
    delta: Formula
    # For cut 0 only, from the slots that `delta` reads. out[0]: a bound on the delta's rounding error;
    # out[1]: what to multiply the delta by to get a total.
    error_bound: Formula
    # out[i]: the fall in y's ordinary impurity, which chooses among cuts that gain nothing.
    tie_break: Formula
    # out[i] and out[BLOCK + i]: the predictions that `monotonic_cst` orders, on the left and on the right.
    prediction: Formula | None
    passes: Passes | None = None


# For a metric that runs as Python: there is nothing to sum.
NO_FORMULA = Formula(address=0, n_columns=0, class_use=0, wide_address=lambda: 0)
EMPTY_PROGRAM = Program(
    layout=Layout.of(0, 0, 0, 0),
    columns=(),
    factors=np.empty((0, 0), np.int32),
    variables=np.empty((0, 0)),
    class_codes=np.empty(0, np.int32),
    constants=np.empty(0),
    delta=NO_FORMULA,
    error_bound=NO_FORMULA,
    tie_break=NO_FORMULA,
    prediction=None,
)
