"""The sums of columns over each node of a tree, from the leaves up.

Each node is centred on one of its own rows, and a child's sums are shifted to its parent's centres.
"""

from typing import NamedTuple

import numpy as np

from treesmith.compiler.arrangement import RowTable
from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.statistics.columns import ClassCounts, MetricTable, SumColumn
from treesmith.compiler.statistics.folds import RowInputs
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, uint32, uint64
from treesmith.runtime.structs import Floats, FloatTable, Ints, Longs, LongTable
from treesmith.runtime.threads import ThreadPool

ONES = -1  # in place of an input that is 1 on every row
MAX_CENTRE_RATIO = 2.0**16  # a row so many times larger than two others is no centre
# A column has two slots in a node's row of sums: its sum about the node's centres, and about the parent's.
PARENTS_CENTRES = 1  # the offset of the second
# Class counts have a slot for each of their two summaries, and then one for each class.
SQUARES_SLOT, ENTROPY_SLOT, COUNTS_SLOT = 0, 1, 2
CLASS_SLOTS = {"squares": SQUARES_SLOT, "entropy": ENTROPY_SLOT, "count": COUNTS_SLOT}
# A column's *step* starts with these numbers. Then come its factors' inputs, the slots of their centres,
# and the slots of the column with each lesser subset of the factors, by the bits of its place.
SLOT, BASE, ABSOLUTE, N_FACTORS, FIRST_VARIABLE = range(5)


class Spans(NamedTuple):
    """Node i holds positions starts[i] to stops[i]; its children, if any, are left[i] and left[i] + 1."""

    starts: Ints
    stops: Ints
    left: Ints


class NodeRows(NamedTuple):
    """The rows in each node of a tree. Position i stands for `copies[i]` copies of the row `order[i]`."""

    order: Ints
    copies: Floats
    spans: Spans


class NodeSums(NamedTuple):
    """A row of sums for each node of a tree, with the rows themselves for a formula's passes to read."""

    values: np.ndarray
    rows: NodeRows
    table: RowTable
    threads: ThreadPool


class SumInputs(NamedTuple):
    """All that the kernels read to fill the slots, kept without the rest of the table."""

    values: FloatTable  # (inputs, rows)
    centres: LongTable  # the slot and the input of each variable
    steps: Longs  # of all the columns, one after another


class LoadedTable(NamedTuple):
    """What `SumsByNode.load` keeps of the table."""

    inputs: SumInputs
    class_codes: list[np.ndarray]  # for each kind of count
    rows: RowTable


class SumsByNode:
    """Gives each statistic that a formula reads a slot in every node's row of sums, and fills those rows."""

    def __init__(self) -> None:
        self.row_inputs = RowInputs()
        self._n_slots = 0
        self._inputs: dict[SumColumn | Expr, int] = {}
        self._centres: dict[Expr, int] = {}
        self._columns: dict[tuple[SumColumn, bool], int] = {}
        self._counted: dict[ClassCounts, int] = {}
        self._uses: dict[ClassCounts, set[str]] = {}
        self._steps: list[int] = []

    def centre_slot(self, variable: Expr) -> int:
        if variable not in self._centres:
            self._inputs.setdefault(variable, len(self._inputs))
            self._centres[variable] = self._new_slots(1)
        return self._centres[variable]

    def column_slot(self, column: SumColumn, absolute: bool = False) -> int:
        """`absolute` sums the terms' magnitudes."""
        if (column, absolute) not in self._columns:
            factors = column.factors
            # A shift multiplies out (x - own centre) + (own centre - parent's centre) over the factors, so it
            # needs the column with each subset of them.
            subsets = (
                tuple(factor for i, factor in enumerate(factors) if kept >> i & 1)
                for kept in range((1 << len(factors)) - 1)
            )
            lesser = [self.column_slot(column._replace(factors=subset), absolute) for subset in subsets]
            centres = list(map(self.centre_slot, factors))
            variables = [self._inputs[factor] for factor in factors]
            slot = self._columns[column, absolute] = self._new_slots(2)
            self._steps += slot, self._base(column), absolute, len(factors), *variables, *centres, *lesser
        return self._columns[column, absolute]

    def class_slot(self, counted: ClassCounts, *uses: str) -> int:
        """The first of the counts' slots. `uses` are those of the CLASS_SLOTS that will be read."""
        if counted not in self._counted:
            self._base(counted.column)
            self._counted[counted] = self._new_slots(COUNTS_SLOT + len(counted.labels))
        self._uses.setdefault(counted, set()).update(uses)
        return self._counted[counted]

    def load(self, table: MetricTable) -> LoadedTable:
        """The inputs for the slots given out so far."""
        values = np.empty((len(self._inputs), table.n_rows))
        for what, place in self._inputs.items():
            values[place] = table.base(what) if isinstance(what, SumColumn) else table.values(what)
        centres = [(slot, self._inputs[variable]) for variable, slot in self._centres.items()]
        codes = [table.codes(counted.source, counted.labels) for counted in self._counted]
        steps = np.array(self._steps, np.int64)
        inputs = SumInputs(values, np.array(centres, np.int64).reshape(-1, 2), steps)
        return LoadedTable(inputs, codes, self.row_inputs.load(table))

    def add_up(self, loaded: LoadedTable, rows: NodeRows) -> NodeSums:
        inputs, class_codes, row_table = loaded
        sums = np.zeros((len(rows.spans.left), self._n_slots))
        _add_up(inputs, rows, np.empty((len(inputs.values), len(rows.order))), sums)
        for (counted, slot), codes in zip(self._counted.items(), class_codes, strict=True):
            first, n_classes = slot + COUNTS_SLOT, len(counted.labels)
            _add_up_classes(inputs.values, self._base(counted.column), codes, rows, first, n_classes, sums)
            if summaries := self._uses[counted] - {"count"}:
                _summarise(slot, n_classes, "entropy" in summaries, sums)
        return NodeSums(sums, rows, row_table, ThreadPool())

    def _new_slots(self, count: int) -> int:
        self._n_slots += count
        return self._n_slots - count

    def _base(self, column: SumColumn) -> int:
        """The input that holds the column's values before its factors."""
        mask, value, _ = column
        if mask is mask.graph.true and value is mask.graph.one:
            return ONES
        return self._inputs.setdefault(SumColumn(mask, value), len(self._inputs))


@entry_point
def _add_up(inputs: SumInputs, rows: NodeRows, gathered: FloatTable, sums: FloatTable) -> None:
    """`gathered` is room for the inputs by position. Each node is finished in turn, while it is in cache."""
    centres, starts, stops, left = inputs.centres, rows.spans.starts, rows.spans.stops, rows.spans.left
    for k in range(len(gathered)):
        by_row, by_position = inputs.values[k], gathered[k]
        for i in range(uint64(len(by_position))):
            by_position[i] = by_row[uint32(rows.order[i])]
    for node in range(len(left) - 1, -1, -1):
        own, start, stop = sums[node], starts[node], stops[node]
        for v in range(uint64(len(centres))):
            own[uint64(centres[v, 0])] = _centre(gathered[uint64(centres[v, 1])], start, stop)
        step = inputs.steps
        while len(step):
            total = 0.0
            if left[node] < 0:
                total = _sum_of_rows(step, gathered, rows.copies, start, stop, own)
            else:
                for side in range(2):
                    total += _shifted(step, sums[uint64(left[node] + side)], own)
            own[uint64(step[SLOT])] = total
            step = step[FIRST_VARIABLE - 1 + 2 * step[N_FACTORS] + (1 << step[N_FACTORS]) :]


@inline_kernel
def _centre(variable: np.ndarray, start: int, stop: int) -> float:
    """The first row's value, unless it is so large that subtracting it would round the others away."""
    if start == stop:
        return variable[min(start, len(variable) - 1)]
    first, middle, last = variable[start], variable[(start + stop) // 2], variable[stop - 1]
    return middle if 0 < MAX_CENTRE_RATIO * max(abs(middle), abs(last)) < abs(first) else first


@inline_kernel
def _sum_of_rows(
    step: np.ndarray, gathered: np.ndarray, copies: np.ndarray, start: int, stop: int, own: np.ndarray
) -> float:
    base, absolute, n_factors = step[BASE], step[ABSOLUTE], uint64(step[N_FACTORS])
    variables = step[FIRST_VARIABLE:]
    total = lost = 0.0  # what each addition loses is kept, so a large leaf is as exact as a small one
    for i in range(uint64(start), uint64(stop)):
        term = copies[i] if base == ONES else copies[i] * gathered[uint64(base), i]
        for k in range(n_factors):
            term *= gathered[uint64(variables[k]), i] - own[uint64(variables[n_factors + k])]
        term = abs(term) if absolute else term
        new_total = total + term
        added = new_total - total
        lost += (total - (new_total - added)) + (term - added)
        total = new_total
    return total + lost


@inline_kernel
def _shifted(step: np.ndarray, child: np.ndarray, parent: np.ndarray) -> float:
    """Store and return a child's sum about its parent's centres."""
    slot, n_factors, shift = uint64(step[SLOT]), step[N_FACTORS], 0.0
    centres, lesser = step[FIRST_VARIABLE + n_factors :], step[FIRST_VARIABLE + 2 * n_factors :]
    for kept in range(uint64((1 << n_factors) - 1)):
        term = child[uint64(lesser[kept])]
        for k in range(uint64(n_factors)):
            if not kept >> k & uint64(1):
                term *= child[uint64(centres[k])] - parent[uint64(centres[k])]
        shift += abs(term) if step[ABSOLUTE] else term
    shifted = child[slot + uint64(PARENTS_CENTRES)] = child[slot] + shift
    return shifted


@entry_point
def _add_up_classes(
    values: FloatTable,
    base: int,
    codes: Ints,
    rows: NodeRows,
    first: int,
    n_classes: int,
    sums: FloatTable,
) -> None:
    order, copies, spans = rows.order, rows.copies, rows.spans
    starts, stops, left = spans.starts, spans.stops, spans.left
    for node in range(len(left) - 1, -1, -1):
        counts, child = sums[node, first : first + n_classes], left[node]
        if child >= 0:
            on_left, on_right = sums[child, first:], sums[child + 1, first:]
            for code in range(n_classes):
                counts[code] = on_left[code] + on_right[code]
        else:
            for i in range(uint64(starts[node]), uint64(stops[node])):
                row = uint32(order[i])
                counts[uint32(codes[row])] += copies[i] if base == ONES else copies[i] * values[base, row]


@entry_point
def _summarise(first: int, n_classes: int, with_entropy: bool, sums: FloatTable) -> None:
    for node in range(len(sums)):
        squares = entropy = 0.0
        for count in sums[node, first + COUNTS_SLOT : first + COUNTS_SLOT + n_classes]:
            squares += max(count, 0.0) * count
            if with_entropy and count > 0 and count != 1:
                entropy += count * np.log(count)
        sums[node, first + SQUARES_SLOT], sums[node, first + ENTROPY_SLOT] = squares, entropy
