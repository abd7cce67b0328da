"""Lays traced formulas out as a `Program`, on as few columns as they need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from treesmith.compiler.arrangement import RowTable
from treesmith.compiler.codegen.cuts import cut_code
from treesmith.compiler.codegen.pass_slots import PassSlots, is_of_node
from treesmith.compiler.codegen.passes import has_passes
from treesmith.compiler.ir.graph import NODE_SUMS, Expr, reachable
from treesmith.compiler.ir.lowering import formula_shape
from treesmith.compiler.ir.operations import FOLDS
from treesmith.compiler.program import ALARM, COUNTS, ENTROPY, SQUARES, Formula, Layout, Program
from treesmith.compiler.statistics.columns import LEFT, RIGHT, WHOLE, ClassCounts, MetricTable, SumColumn
from treesmith.compiler.statistics.folds import ROW_LEAVES, RowInputs
from treesmith.compiler.statistics.sums import SumBuilder

CLASS_USES = {"count": COUNTS, "squares": SQUARES, "entropy": ENTROPY}
MAX_COLUMNS_COMPARED = 32
MAX_ORDERING_COLUMNS = 3
# The place of the constant that says whether the delta is a total. It is no part of the machine code, as that
# is found out only by running the code.
IS_TOTAL = 0


class ProgramTemplate(NamedTuple):
    """A program without its rows, and the expressions that its columns and formulas stand for."""

    blank: Program  # its columns, variables and class codes are empty
    columns: list[SumColumn]
    variables: list[Expr]
    counted: ClassCounts | None
    delta: Expr  # as a formula over just those columns
    alarm: Expr  # whether a cut reaches an unchecked branch

    def program_on(self, table: MetricTable, rows: RowTable, is_total: bool) -> Program:
        variables = np.array([table.values(variable) for variable in self.variables], dtype=np.float64)
        counted, constants = self.counted, self.blank.constants.copy()
        constants[IS_TOTAL] = is_total
        return replace(
            self.blank,
            columns=[table.base(column) for column in self.columns],
            variables=variables.reshape(-1, table.n_rows),
            class_codes=table.codes(counted.source, counted.labels) if counted else self.blank.class_codes,
            constants=constants,
            passes=self.blank.passes and self.blank.passes._replace(rows=rows),
        )


def class_counts_in(roots: list[Expr]) -> set[ClassCounts]:
    return {expr.detail[1] for expr in reachable(roots) if expr.op in CLASS_USES}


def lay_out(
    sums: SumBuilder,
    inputs: RowInputs,
    delta: Expr,
    alarm: Expr,
    size: Expr,
    tie_break: Expr,
    predictions: list[Expr],
) -> ProgramTemplate:
    """`size` is the metric's `compute_weight`. Together, the formulas may count only one column by class."""
    graph = sums.graph
    counted = next(iter(class_counts_in([delta, alarm, size, tie_break, *predictions])), None)
    chooser = _ColumnChooser(sums, counted)
    roots = [delta, alarm, size, *predictions]
    folds = PassSlots(roots, inputs, sums.unit) if has_passes(roots) else None
    if folds:
        chooser.columns = list(dict.fromkeys([sums.unit, *folds.band_columns]))
    places = folds.places if folds else []
    (delta, alarm, size, *places), n_delta_columns = chooser.rewrite([delta, alarm, size, *places])
    (tie_break,), n_tie_break_columns = chooser.rewrite([tie_break])
    predictions, n_prediction_columns = chooser.rewrite(predictions)
    columns = chooser.columns
    steps = reachable([delta, alarm, size, tie_break, *predictions, *places])
    if folds and not folds.quantiles:
        columns += _ordering_columns(sums.table, steps, columns)
    writer = _FormulaWriter(columns, steps, counted, inputs, folds)
    is_total = graph.leaf("input", IS_TOTAL, NODE_SUMS)
    # Among cuts that set off the alarm an even one scores most, or the tree might lose one row at each level.
    n_left, n_right, n = (sums.column_sum(side, sums.unit) for side in (LEFT, RIGHT, WHOLE))
    score = graph.where(alarm, (2 + n_left * n_right / (n * n)) * ALARM, delta)
    bounded = [graph.where(alarm, 0, delta), graph.where(alarm | is_total, 1, size)]
    blank = Program(
        layout=writer.layout,
        columns=(),
        factors=_factor_table(columns, writer.variables),
        variables=np.empty((0, 0)),
        class_codes=np.empty(0, np.int32),
        delta=writer.formula([score], n_delta_columns),
        error_bound=writer.formula(bounded, n_delta_columns, is_error_bound=True),
        tie_break=writer.formula([tie_break], n_tie_break_columns),
        prediction=writer.formula(predictions, n_prediction_columns) if predictions else None,
        constants=np.empty(0),
    )
    if folds:
        followed = writer.formula(folds.places_in_slots(places), 1) if places else None
        blank = replace(blank, passes=folds.passes(writer.locate, writer.layout, columns, followed))
    blank = replace(blank, constants=np.array(writer.constants))
    return ProgramTemplate(blank, columns, writer.variables, counted, delta, alarm)


def _ordering_columns(table: MetricTable, steps: list[Expr], columns: list[SumColumn]) -> list[SumColumn]:
    """More columns, from what the passes read. The search sorts many categories by their means of these."""
    read = (SumColumn(table.graph.true, step.detail) for step in steps if step.op == "row")
    new = [column for column in read if column not in columns and table.is_finite(column.value)]
    return new[:MAX_ORDERING_COLUMNS]


def _factor_table(columns: list[SumColumn], variables: list[Expr]) -> np.ndarray:
    """For each column, the numbers of the variables whose deviations multiply it, and then -1."""
    factors = np.full((len(columns), max(len(column.factors) for column in columns)), -1, dtype=np.int32)
    numbers = {variable: number for number, variable in enumerate(variables)}
    for slot, column in enumerate(columns):
        factors[slot, : len(column.factors)] = [numbers[factor] for factor in column.factors]
    return factors


class _FormulaWriter:
    """Gives each leaf of a program's formulas its place, and has their machine code made."""

    def __init__(
        self,
        columns: list[SumColumn],
        steps: list[Expr],
        counted: ClassCounts | None,
        inputs: RowInputs,
        folds: PassSlots | None,
    ) -> None:
        self._columns = columns
        self._inputs = inputs
        self._folds = folds
        self._slots = {column: slot for slot, column in enumerate(columns)}
        factors = [factor for column in columns for factor in column.factors]
        centred = [step.detail for step in steps if step.op == "centre"]
        self.variables = list(dict.fromkeys(factors + centred))
        n_classes, class_column = (len(counted.labels), self._slots[counted.column]) if counted else (0, 0)
        self.layout = Layout.of(len(columns), n_classes, class_column, len(self.variables))
        self.constants = [0.0]  # for IS_TOTAL
        # With passes, every formula asks for all the class counts that any of them reads: a pass may read
        # them too, and the gradient, which a pass lacks, is taken from the tie-break.
        self._pass_class_use = sum({CLASS_USES.get(step.op, 0) for step in steps}) if folds else 0

    def formula(self, outputs: list[Expr], n_columns: int, is_error_bound: bool = False) -> Formula:
        shape, layout = formula_shape(outputs, self.locate, lambda fold: True), self.layout
        return Formula(
            address=cut_code(shape, layout, is_error_bound),
            n_columns=len(self._columns) if self._folds else n_columns,
            class_use=self._pass_class_use | sum({CLASS_USES.get(op, 0) for op, *_ in shape.steps}),
            wide_address=lambda: cut_code(shape, layout.widened(), is_error_bound),
        )

    def locate(self, leaf: Expr) -> object:
        """A statistic's side and slot; or, for any other leaf, its place after the first centre."""
        if leaf.op in ROW_LEAVES:
            return self._inputs.locate(leaf)
        if self._folds and leaf.op in FOLDS:
            if not is_of_node(leaf):
                return LEFT, self._folds.slot_of(leaf)
            if leaf not in self._folds.of_node:
                self._folds.of_node[leaf] = self._add_constants([0.0])  # the node's pass overwrites it
            return WHOLE, self._folds.of_node[leaf]
        if leaf.op == "sum" or leaf.op in CLASS_USES:
            side, column = leaf.detail
            return side, self._slots[column] if leaf.op == "sum" else 0
        if leaf.op == "sums":
            side, columns = leaf.detail
            return side, self._slots[columns[0]]
        if leaf.op == "centre":
            return self.variables.index(leaf.detail)
        if leaf.op == "input":
            return len(self.variables) + leaf.detail
        return self._add_constants({"labels": leaf.detail, "constant": [leaf.detail]}[leaf.op])

    def _add_constants(self, values: Sequence[float]) -> int:
        place = len(self.variables) + len(self.constants)
        self.constants.extend(values)
        return place


class _ColumnChooser:
    """Picks the columns that the search sums, leaving out those whose sums follow from the others'."""

    def __init__(self, sums: SumBuilder, counted: ClassCounts | None) -> None:
        self.sums = sums
        self.counted = counted
        self.columns = [sums.unit]

    def rewrite(self, roots: list[Expr]) -> tuple[list[Expr], int]:
        """The formulas over the columns chosen so far and any new ones, and how many columns that makes."""
        graph = self.sums.graph
        if self.counted is not None and self.counted.column not in self.columns and class_counts_in(roots):
            self.columns.append(self.counted.column)
        for step in reachable(roots):
            if step.op == "sums" and step.detail[1][0] not in self.columns:
                self.columns += step.detail[1]  # side by side, for the formula's loop
        leaves = _sums_in(roots)
        if recentred := self._recentred(leaves):
            roots = graph.substitute(roots, recentred)
            leaves = _sums_in(roots)
        wanted = dict.fromkeys(leaf.detail[1] for leaf in leaves)
        recipes = {}
        # Columns over all the rows come first, then the others from the newest mask to the oldest. So where
        # masks divide up the rows, the oldest is left out, and its sum is the total less the others' sums.
        for column in sorted(wanted, key=lambda c: (c.mask is not graph.true, -c.mask.index)):
            if column not in self.columns:
                recipe = self._recipe(column) if len(self.columns) < MAX_COLUMNS_COMPARED else None
                if recipe is None:
                    self.columns.append(column)
                else:
                    recipes[column] = recipe
        dropped = [leaf for leaf in leaves if leaf.detail[1] in recipes]
        derived = {leaf: self._derived(leaf.detail[0], *recipes[leaf.detail[1]]) for leaf in dropped}
        return graph.substitute(roots, derived), len(self.columns)

    def _recentred(self, leaves: list[Expr]) -> dict[Expr, Expr]:
        """The plain sums that follow from centred ones which are needed anyway."""
        plain = {}
        for column in self.columns + [leaf.detail[1] for leaf in leaves]:
            if len(column.factors) == 1:
                plain[SumColumn(column.mask, column.value * column.factors[0])] = column
        return {
            leaf: self.sums.recentred_sum(leaf.detail[0], centred._replace(factors=()), centred.factors[0])
            for leaf in leaves
            if (centred := plain.get(leaf.detail[1])) and leaf.detail[1] not in self.columns
        }

    def _recipe(self, column: SumColumn) -> tuple[SumColumn | None, list[SumColumn]] | None:
        """The column as a whole less some parts, or as a sum of parts, that differ from it only in mask."""
        by_mask = {other.mask: other for other in self.columns if other[1:] == column[1:]}
        masks = self.sums.table.decompose(column.mask, tuple(by_mask))
        if masks is None:
            return None
        whole, parts = masks
        return None if whole is None else by_mask[whole], [by_mask[part] for part in parts]

    def _derived(self, side: str, whole: SumColumn | None, parts: list[SumColumn]) -> Expr:
        total = reduce(Expr.__add__, [self.sums.column_sum(side, part) for part in parts])
        return total if whole is None else self.sums.column_sum(side, whole) - total


def _sums_in(roots: list[Expr]) -> list[Expr]:
    return [expr for expr in reachable(roots) if expr.op == "sum"]
