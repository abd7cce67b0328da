"""Decides where the search keeps the results of a program's passes, and whether a scan can follow them."""

from collections.abc import Callable

import numpy as np

from treesmith.compiler.arrangement import NO_ROWS
from treesmith.compiler.codegen.cuts import pass_code
from treesmith.compiler.ir.graph import CUT_SUMS, PER_ROW, SIDE, STATE, Expr, FoldDetail, reachable
from treesmith.compiler.ir.lowering import FormulaShape, formula_shape
from treesmith.compiler.ir.operations import FOLDS
from treesmith.compiler.program import LOWER, Formula, Layout, Passes, Quantiles
from treesmith.compiler.statistics.columns import RIGHT, SumColumn
from treesmith.compiler.statistics.folds import RowInputs, as_input, order_leaf, order_of, repeats_rows
from treesmith.compiler.statistics.quantiles import Quantile, SideStatistic


def is_of_node(fold: Expr) -> bool:
    """Whether a fold has one result, which is the same for every cut."""
    return not fold.varies & (PER_ROW | CUT_SUMS)


def _folds_read_by(roots: list[Expr]) -> list[Expr]:
    steps = reachable(roots, lambda step: step.op not in FOLDS)
    read = [*roots, *(arg for step in steps for arg in step.args)]
    return list(dict.fromkeys(step for step in read if step.op in FOLDS))


def _places_of(quantiles: list[Quantile]) -> list[Expr]:
    return [place.weight for quantile in quantiles for place in (quantile.lower, quantile.upper)]


def _followed_statistics(roots: list[Expr]) -> list[SideStatistic]:
    """What the folds of a cut stand for, if all are quantiles of columns at places that sums give."""
    statistics = [fold.detail.meaning for fold in _folds_read_by(roots) if not is_of_node(fold)]
    if not all(statistics):
        return []
    quantiles = [statistic.quantile for statistic in statistics]
    is_of_sums = all(map(is_of_node, _folds_read_by(_places_of(quantiles))))
    return statistics if is_of_sums else []


class PassSlots:
    """For the folds that some formulas read."""

    def __init__(self, roots: list[Expr], inputs: RowInputs, unit: SumColumn) -> None:
        self.inputs = inputs
        self.repeats_rows = repeats_rows(roots)
        self.of_cuts: dict[Expr, int] = {}  # each fold's slot
        self.of_node: dict[Expr, int] = {}  # each fold's place after the first centre
        # What the scan keeps up to date at every cut. These are empty if it is left to passes.
        followed = [] if self.repeats_rows else _followed_statistics(roots)
        self._columns_by_key: dict[tuple[Expr, Expr], list[SumColumn]] = {}  # which the key's bands sum
        for quantile, _, column in followed:
            columns = self._columns_by_key.setdefault((quantile.key, quantile.members), [unit])
            if column and column not in columns:
                columns.append(column)
        self._n_columns = max(map(len, self._columns_by_key.values()), default=0)
        self._width = Quantiles.n_slots(self._n_columns)
        self.quantiles = sorted(dict.fromkeys(statistic.quantile for statistic in followed), key=self._key_of)
        self.band_columns = [statistic.column for statistic in followed if statistic.column]
        self.places = _places_of(self.quantiles)

    def slot_of(self, fold: Expr) -> int:
        slot = len(self.of_cuts)
        if self.quantiles:
            quantile, kind, column = fold.detail.meaning
            slot = self.quantiles.index(quantile) * self._width + kind
            if column:  # each has a sum below the lower value, and one at it
                slot += 2 * self._columns_by_key[quantile.key, quantile.members].index(column)
        return self.of_cuts.setdefault(fold, slot)

    def places_in_slots(self, places: list[Expr]) -> list[Expr]:
        """The two places of each quantile, with zeros in the slots between one quantile and the next."""
        blanks = [places[0].graph.zero] * (self._width - LOWER)
        slots = places[:2]
        for i in range(2, len(places), 2):
            slots += blanks + places[i : i + 2]
        return slots

    def passes(
        self,
        locate: Callable[[Expr], object],
        layout: Layout,
        columns: list[SumColumn],
        places: Formula | None,
    ) -> Passes:
        """Once `locate` has met every fold that the formulas read. The rows are still to be filled in."""
        of_cuts, kept = self._relabelled(list(self.of_cuts))
        cut_shape = formula_shape(of_cuts, locate, is_of_node)
        node_shape = formula_shape([*self.of_node, *kept], locate)
        sizes = [0]

        def formula(shape: FormulaShape, slots: dict[Expr, int], is_of_cuts: bool) -> Formula:
            arguments = tuple(slots.values()), is_of_cuts
            code = pass_code(shape, layout, *arguments)
            sizes.append(code.n_stored)
            return Formula(
                code.address, len(columns), 0, lambda: pass_code(shape, layout.widened(), *arguments).address
            )

        return Passes(
            rows=NO_ROWS,
            repeats_rows=self.repeats_rows,
            of_node=formula(node_shape, self.of_node, is_of_cuts=False),
            of_cuts=formula(cut_shape, self.of_cuts, is_of_cuts=True) if self.of_cuts else None,
            n_slots=len(self.quantiles) * self._width or len(self.of_cuts),
            n_stored=max(sizes),
            quantiles=places and self._followed(columns, places),
        )

    def _relabelled(self, folds: list[Expr]) -> tuple[list[Expr], list[Expr]]:
        """Turn what a row has by its place in the node, such as its rank, into an input of the cuts' passes.

        Returns the folds on those inputs, and the folds by which the node's passes fill them in.
        """
        of_cuts = reachable(folds, lambda step: step.varies & (CUT_SUMS | SIDE | STATE))
        parts = (arg for step in of_cuts for arg in step.args if not arg.varies & (CUT_SUMS | SIDE | STATE))
        orders = {part: order for part in parts if (order := order_of(part))}
        if not orders:
            return folds, []
        graph = folds[0].graph
        n_extra_rows = max((step.detail + 1 for step in reachable(folds) if step.op == "extra"), default=0)
        kept = [
            graph.fold(
                "kept",
                (order_leaf(graph, order), graph.number(part)),
                FoldDetail(self.inputs.input_of(graph.number(part)), n_extra_rows=n_extra_rows),
            )
            for part, order in orders.items()
        ]
        return graph.substitute(folds, {part: as_input(part) for part in orders}), kept

    def _key_of(self, quantile: Quantile) -> int:
        return list(self._columns_by_key).index((quantile.key, quantile.members))

    def _followed(self, columns: list[SumColumn], places: Formula) -> Quantiles:
        inputs, keys = self.inputs, []
        summed = np.zeros((len(self._columns_by_key), self._n_columns), np.int32)
        for row, ((key, members), own) in zip(summed, self._columns_by_key.items(), strict=True):
            flag = inputs.input_of(key.graph.number(members)) if members.varies else 0
            keys.append((inputs.input_of(key), flag, inputs.sequence_of((key,))))
            row[: len(own)] = list(map(columns.index, own))
        flags = [
            (self._key_of(q), q.side == RIGHT, q.lower.is_strict, q.upper.is_strict) for q in self.quantiles
        ]
        return Quantiles(np.array(keys, np.int32), summed, np.array(flags, np.int32), places)
