"""Turns a sum over a group's rows into a formula over the sums of fixed columns or, failing that, a pass."""

from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

from treesmith.compiler.ir.graph import (
    ANY_SIGN,
    CLASS,
    CUT_SUMS,
    IN_PASS,
    NODE_SUMS,
    NOT_NEGATIVE,
    OTHER_ROW,
    POSITIVE,
    SIDE,
    Expr,
    NeedsUnrolling,
    Untraceable,
)
from treesmith.compiler.statistics.columns import (
    LEFT,
    RIGHT,
    WHOLE,
    ClassCounts,
    MetricTable,
    SumColumn,
    centre_of,
)
from treesmith.compiler.statistics.folds import FoldBuilder
from treesmith.compiler.statistics.quantiles import Band, QuantileBuilder
from treesmith.compiler.statistics.terms import ALONE, CENTRED, TermFactoriser, addends_of, has_squares
from treesmith.compiler.statistics.thresholds import of_other_row, of_own_row, sum_over_pairs

_VARIES = {WHOLE: NODE_SUMS, LEFT: NODE_SUMS | CUT_SUMS, RIGHT: NODE_SUMS | CUT_SUMS}


class _Beyond(NamedTuple):
    """A side's rows whose key is below, or above, that of the other row of a pair."""

    side: str
    key: Expr
    is_above: bool


Rows = str | Band | _Beyond  # what a sum is taken over: a side, or a part of one


class SumBuilder:
    """Makes the leaves that stand for sums, and the formula of those leaves for any sum over rows."""

    def __init__(self, table: MetricTable) -> None:
        self.table = table
        self.graph = table.graph
        self.unit = table.unit
        self.split = self.graph.leaf("split", None, SIDE, NOT_NEGATIVE, is_bool=True)
        self.folds = FoldBuilder(table)
        self.quantiles = QuantileBuilder(table, self.folds, self.split)
        self.masks_of_counts: dict[Expr, Expr] = {}
        self._sums: dict[tuple[Expr, Expr], Expr] = {}
        self._origins: dict[Expr, tuple[Expr, Expr]] = {}
        self._factoriser = TermFactoriser(table, self.sum, self._origins)

    def count(self, mask: Expr) -> Expr:
        count = self.sum(self.graph.one, mask)
        self.masks_of_counts.setdefault(count, mask)
        return count

    def know_count(self, mask: Expr, count: Expr) -> None:
        """Spare the pass that would count these rows."""
        self._sums.setdefault((self.graph.one, mask), count)

    def sum(self, value: Expr, mask: Expr) -> Expr:
        """The sum of `value` over the node's rows where `mask` holds."""
        if (value, mask) not in self._sums:
            graph = self.graph
            term = graph.where(mask, graph.number(value), graph.zero)
            if term.varies & IN_PASS:
                total = self.folds.total(graph.number(value), mask)
            elif term.varies & SIDE:
                left, right = (
                    self._side_total(graph.substitute([term], {self.split: flag}, SIDE)[0], side)
                    for side, flag in ((LEFT, graph.false), (RIGHT, graph.true))
                )
                total = left + right
            else:
                total = self._side_total(term, WHOLE)
            total = self._sums[value, mask] = of_own_row(total)
            self._origins[total] = value, mask
        return self._sums[value, mask]

    def column_sum(self, side: Rows, column: SumColumn) -> Expr:
        """The leaf for a column whose mask is in its canonical form."""
        if column.mask is self.graph.false:
            return self.graph.zero
        if not isinstance(side, str):
            term = reduce(Expr.__mul__, (x - centre_of(x) for x in column.factors), column.value)
            if isinstance(side, Band):
                return self.quantiles.band_sum(side, column, self.graph.where(column.mask, term, 0))
            mask = self._mask_of(side.side) & column.mask
            return of_other_row(self.folds.sum_beyond(side.key, term, mask, above=side.is_above))
        sign = POSITIVE if column == self.unit else self._sign(column)
        return self.graph.leaf("sum", (side, column), _VARIES[side], sign)

    def each_sum(self, side: str, columns: tuple[SumColumn, ...]) -> Expr:
        """The leaf that is each of these columns' sums in turn, in a loop such as that over classes."""
        return self.graph.leaf("sums", (side, columns), CLASS | _VARIES[side])

    def count_leaf(self, side: str, counted: ClassCounts) -> Expr:
        return self.graph.leaf("count", (side, counted), CLASS | _VARIES[side], self._sign(counted.column))

    def recentred_sum(self, side: Rows, column: SumColumn, variable: Expr) -> Expr:
        """The sum of `column * variable`, from a column that is small wherever the node lies."""
        offset = centre_of(variable) * self.column_sum(side, column)
        deviations = self.column_sum(side, column._replace(factors=(variable,)))
        return self.graph.apply("snap", offset + deviations)

    def _side_total(self, term: Expr, side: str) -> Expr:
        """By the quickest route that serves: fixed columns, those columns about a quantile, or a pass."""
        try:
            return self._side_sum(term, side)
        except NeedsUnrolling:
            raise
        except Untraceable:
            self.graph.spend(0)  # unless the budget has run out
        if term.varies & OTHER_ROW:
            return sum_over_pairs(
                self.table,
                term,
                lambda form, part: self._side_sum(form, _Beyond(side, *part) if part else side),
            )
        with suppress(Untraceable):
            total = self.quantiles.sum_in_bands(term, side, partial(self._side_sum, place=CENTRED))
            if total is not None:
                return total
        return self.folds.total(term, self._mask_of(side))

    def _mask_of(self, side: str) -> Expr:
        return {LEFT: ~self.split, RIGHT: self.split, WHOLE: self.graph.true}[side]

    def _side_sum(self, term: Expr, side: Rows, place: int = ALONE) -> Expr:
        graph = self.graph
        if place == ALONE and len(addends := addends_of(term)) > 1 and has_squares(term):
            # The rounding of a sum of squares over a tiny variance must not swallow the addends beside it.
            return graph.apply("snap", reduce(Expr.__add__, (self._side_sum(x, side) for x in addends)))
        by_mask: dict[Expr, Expr] = {}
        unsafe: dict[Expr, None] = {}  # in order, so that each trace gives the same formula
        cancels = has_squares(term)
        for (column, test), coefficient in self._factoriser.terms(term, place).items():
            column = self._canonical(column)
            leaf = self._term_sum(side, column) if test is None else self._class_sum(side, column, test)
            if leaf is not graph.zero and coefficient is not graph.zero:
                by_mask[column.mask] = by_mask.get(column.mask, graph.zero) + coefficient * leaf
                cancels = cancels or bool(column.factors)
                if coefficient.varies and column.mask is not graph.true:
                    unsafe[column.mask] = None
        for mask in unsafe:  # the mean of no rows is NaN, but a sum over no rows is 0 whatever it holds
            by_mask[mask] = graph.where(self.column_sum(side, SumColumn(mask, graph.one)), by_mask[mask], 0)
        total = reduce(Expr.__add__, by_mask.values(), graph.zero)
        return graph.apply("snap", total) if cancels else total

    def _term_sum(self, side: Rows, column: SumColumn) -> Expr:
        value = column.value
        if value is not self.graph.one and not column.factors and self.table.is_far_from_zero(value):
            return self.recentred_sum(side, SumColumn(column.mask, self.graph.one), value)
        return self.column_sum(side, column)

    def _class_sum(self, side: Rows, column: SumColumn, test: Expr) -> Expr:
        source, labels = sorted(test.args, key=lambda arg: arg.op == "labels")
        levels = self.table.distinct(source, len(labels.detail))
        ascend = list(labels.detail) == sorted(set(labels.detail))
        if column.factors or levels is None or not ascend or not set(levels) <= set(labels.detail):
            raise NeedsUnrolling
        if not isinstance(side, str):
            raise NeedsUnrolling
        return self.count_leaf(side, ClassCounts(source, labels.detail, column))

    def _sign(self, column: SumColumn) -> int:
        if column.factors:
            return ANY_SIGN
        is_one = column.value is self.graph.one
        return NOT_NEGATIVE if is_one or self.table.is_never_negative(column.value) else ANY_SIGN

    def _canonical(self, column: SumColumn) -> SumColumn:
        """The one spelling of all the columns that have these values, so that they share a slot."""
        graph, table = self.graph, self.table
        mask, value, factors = column
        if value is not graph.one:
            value = self._finite(value, mask)
            if table.is_flag(value):
                mask, value = mask & graph.apply("equal", value, 1), graph.one
        return SumColumn(table.mask(mask), value, tuple(self._finite(factor, mask) for factor in factors))

    def _finite(self, value: Expr, mask: Expr) -> Expr:
        if not self.table.is_finite(value):
            value = self.graph.where(mask, value, 0)
            if not self.table.is_finite(value):
                raise Untraceable("it sums a value that is infinite or NaN on some rows")
        return value
