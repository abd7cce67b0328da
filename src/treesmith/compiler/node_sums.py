"""The sums of columns over each node of a tree, from the leaves up.

Each node is centred on its own first row, and a child's sums are shifted to its parent's centres.
"""

from typing import NamedTuple

import numpy as np

from treesmith.compiler.graph import Node
from treesmith.compiler.table import Block, Column, Table
from treesmith.jit import kernel

ONES = -1  # in place of an input
# Each column has two slots in a node's row of sums, and each block two and then one for each label.
OWN_CENTRES, PARENTS_CENTRES = 0, 1
SQUARES_SLOT, ENTROPY_SLOT, COUNTS_SLOT = 0, 1, 2


class Spans(NamedTuple):
    """Node i holds positions starts[i] to stops[i]; its children, if any, are left[i] and left[i] + 1."""

    starts: np.ndarray
    stops: np.ndarray
    left: np.ndarray


class Inputs(NamedTuple):
    """The real values that a ledger sums, kept without the rest of the table."""

    values: np.ndarray  # (inputs, rows)
    codes: list[np.ndarray]  # the rows' labels, for each block


class Ledger:
    """Gives all that some formulas read a slot in each node's row of sums."""

    def __init__(self) -> None:
        self.n_slots = 0
        self._inputs: dict[Column | Node, int] = {}
        self._centres: dict[Node, int] = {}
        self._columns: dict[tuple[Column, bool], int] = {}
        self._blocks: dict[Block, int] = {}
        self._summarised: set[Block] = set()
        self._steps: list[int] = []

    def centre(self, variable: Node) -> int:
        if variable not in self._centres:
            self._input(variable)
            self._centres[variable] = self._new_slots(1)
        return self._centres[variable]

    def column(self, column: Column, absolute: bool = False) -> int:
        """`absolute` sums the terms' sizes."""
        if (column, absolute) not in self._columns:
            factors = column.factors
            # A shift multiplies out (x - own centre) + (own centre - parent's centre) over the factors.
            subsets = (
                tuple(factor for i, factor in enumerate(factors) if kept >> i & 1)
                for kept in range((1 << len(factors)) - 1)
            )
            lesser = [self.column(column._replace(factors=subset), absolute) for subset in subsets]
            centres, inputs = list(map(self.centre, factors)), list(map(self._input, factors))
            slot = self._columns[column, absolute] = self._new_slots(2)
            self._steps += slot, self._base(column), absolute, len(factors), *inputs, *centres, *lesser
        return self._columns[column, absolute]

    def block(self, block: Block, with_summaries: bool = False) -> int:
        if block not in self._blocks:
            self._base(block.column)
            self._blocks[block] = self._new_slots(COUNTS_SLOT + len(block.labels))
        if with_summaries:
            self._summarised.add(block)
        return self._blocks[block]

    def close(self) -> None:
        """No more slots will be asked for."""
        centres = [(slot, self._inputs[variable]) for variable, slot in self._centres.items()]
        self._tables = np.array(centres, np.int64).reshape(-1, 2), np.array(self._steps, np.int64)

    def inputs_from(self, table: Table) -> Inputs:
        values = np.empty((len(self._inputs), table.n_rows))
        for what, place in self._inputs.items():
            values[place] = table.base(what) if isinstance(what, Column) else table.values(what)
        return Inputs(values, [table.codes(block) for block in self._blocks])

    def add_up(self, inputs: Inputs, order: np.ndarray, weights: np.ndarray, spans: Spans) -> np.ndarray:
        """A row of sums for each node. Position i stands for `weights[i]` copies of the row `order[i]`."""
        sums = np.zeros((len(spans.left), self.n_slots))
        _add_up(inputs.values, order, weights, *spans, *self._tables, sums)
        for (block, slot), codes in zip(self._blocks.items(), inputs.codes, strict=True):
            place = slot + COUNTS_SLOT, len(block.labels)
            _add_up_labels(
                inputs.values, self._base(block.column), codes, order, weights, *spans, *place, sums
            )
            if block in self._summarised:
                _summarise(slot, len(block.labels), sums)
        return sums

    def _new_slots(self, count: int) -> int:
        self.n_slots += count
        return self.n_slots - count

    def _input(self, what: Column | Node) -> int:
        return self._inputs.setdefault(what, len(self._inputs))

    def _base(self, column: Column) -> int:
        mask, value, _ = column
        return (
            ONES if mask is mask.graph.true and value is mask.graph.one else self._input(Column(mask, value))
        )


@kernel
def _add_up(
    values: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    left: np.ndarray,
    centres: np.ndarray,
    steps: np.ndarray,
    sums: np.ndarray,
) -> None:
    for node in range(len(left) - 1, -1, -1):
        own, start, stop, child = sums[node], starts[node], stops[node], left[node]
        for i in range(len(centres)):
            own[centres[i, 0]] = values[centres[i, 1], order[min(start, len(order) - 1)]]
        at = 0
        while at < len(steps):
            slot, base, absolute, n_factors = steps[at], steps[at + 1], steps[at + 2], steps[at + 3]
            factors, centre_slots = steps[at + 4 : at + 4 + n_factors], steps[at + 4 + n_factors :]
            if child < 0:
                rows, copies = order[start:stop], weights[start:stop]
                own[slot] = _leaf_sum(values, rows, copies, base, factors, centre_slots, absolute, own)
            else:
                for side in (sums[child], sums[child + 1]):
                    shift = _shift(side, own, centre_slots[:n_factors], centre_slots[n_factors:], absolute)
                    side[slot + PARENTS_CENTRES] = side[slot] + shift
                own[slot] = sums[child, slot + PARENTS_CENTRES] + sums[child + 1, slot + PARENTS_CENTRES]
            at += 3 + 2 * n_factors + (1 << n_factors)


@kernel
def _leaf_sum(
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    base: int,
    factors: np.ndarray,
    centre_slots: np.ndarray,
    absolute: int,
    own: np.ndarray,
) -> float:
    total = lost = 0.0  # what each addition loses is kept, so a large leaf is as exact as a small one
    for i in range(len(rows)):
        term = weights[i] if base == ONES else weights[i] * values[base, rows[i]]
        for k in range(len(factors)):
            term *= values[factors[k], rows[i]] - own[centre_slots[k]]
        term = abs(term) if absolute else term
        new_total = total + term
        added = new_total - total
        lost += (total - (new_total - added)) + (term - added)
        total = new_total
    return total + lost


@kernel
def _shift(
    child: np.ndarray, parent: np.ndarray, centre_slots: np.ndarray, lesser: np.ndarray, absolute: int
) -> float:
    """`lesser[kept]` is the slot of the column with only the factors whose bits are set in `kept`."""
    shift = 0.0
    for kept in range((1 << len(centre_slots)) - 1):
        term = child[lesser[kept]]
        for k in range(len(centre_slots)):
            if not kept >> k & 1:
                term *= child[centre_slots[k]] - parent[centre_slots[k]]
        shift += abs(term) if absolute else term
    return shift


@kernel
def _add_up_labels(
    values: np.ndarray,
    base: int,
    codes: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    left: np.ndarray,
    first: int,
    n_labels: int,
    sums: np.ndarray,
) -> None:
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child >= 0:
            for slot in range(first, first + n_labels):
                sums[node, slot] = sums[child, slot] + sums[child + 1, slot]
        else:
            for i in range(starts[node], stops[node]):
                row = order[i]
                sums[node, first + codes[row]] += (
                    weights[i] if base == ONES else weights[i] * values[base, row]
                )


@kernel
def _summarise(first: int, n_labels: int, sums: np.ndarray) -> None:
    for node in range(len(sums)):
        squares = entropy = 0.0
        for slot in range(first + COUNTS_SLOT, first + COUNTS_SLOT + n_labels):
            count = sums[node, slot]
            if count > 0:
                squares += count * count
                entropy += count * np.log(count)
        sums[node, first + SQUARES_SLOT], sums[node, first + ENTROPY_SLOT] = squares, entropy
