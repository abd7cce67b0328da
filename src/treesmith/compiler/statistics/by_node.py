"""The sums of columns over each node of a tree, from the leaves up.

Each node is centred on one of its own rows, and a child's sums are shifted to its parent's centres.
"""

from typing import NamedTuple

import numpy as np

from treesmith.compiler.ir.graph import Node
from treesmith.compiler.statistics.columns import Block, Column, Table
from treesmith.runtime.jit import inline_kernel, kernel, uint32, uint64

ONES = -1  # in place of an input
OUTLYING = 2.0**16  # a row so many times larger than two others is no centre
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
        self._uses: dict[Block, set[str]] = {}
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
            centres = list(map(self.centre, factors))
            variables = [list(self._centres).index(factor) for factor in factors]
            slot = self._columns[column, absolute] = self._new_slots(2)
            self._steps += slot, self._base(column), absolute, len(factors), *variables, *centres, *lesser
        return self._columns[column, absolute]

    def block(self, block: Block, *uses: str) -> int:
        """`uses` are the operations of the leaves that read it."""
        if block not in self._blocks:
            self._base(block.column)
            self._blocks[block] = self._new_slots(COUNTS_SLOT + len(block.labels))
        self._uses.setdefault(block, set()).update(uses)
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
        work = np.empty((len(self._centres) + 1, len(order)))
        _add_up(inputs.values, order, weights, *spans, *self._tables, work, sums)
        for (block, slot), codes in zip(self._blocks.items(), inputs.codes, strict=True):
            place = slot + COUNTS_SLOT, len(block.labels)
            _add_up_labels(
                inputs.values, self._base(block.column), codes, order, weights, *spans, *place, sums
            )
            if summaries := self._uses[block] - {"count"}:
                _summarise(slot, len(block.labels), "entropy" in summaries, sums)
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
    work: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`centres` holds each variable's slot and input. `work` has a row for each, and one for the terms."""
    terms, at = work[-1], 0
    for v in range(len(centres)):
        _gather(values[centres[v, 1]], order, work[v])
        for node in range(len(left)):
            sums[node, centres[v, 0]] = _centre(work[v], starts[node], stops[node])
    while at < len(steps):
        slot, base, absolute, n_factors = steps[at], steps[at + 1], steps[at + 2], steps[at + 3]
        variables, slots = steps[at + 4 : at + 4 + n_factors], steps[at + 4 + n_factors :]
        if base != ONES:
            _gather(values[base], order, terms)
        for i in range(len(terms)):
            terms[i] = weights[i] if base == ONES else weights[i] * terms[i]
        for v in variables:
            _centre_in_leaves(work[v], starts, stops, left, terms)
        _add_up_leaves(terms, absolute, starts, stops, left, slot, sums)
        _add_up_splits(left, slot, slots[:n_factors], slots[n_factors:], absolute, sums)
        at += 3 + 2 * n_factors + (1 << n_factors)


@kernel
def _gather(values: np.ndarray, order: np.ndarray, gathered: np.ndarray) -> None:
    for i in range(len(order)):
        gathered[i] = values[uint32(order[i])]


@inline_kernel
def _centre(variable: np.ndarray, start: int, stop: int) -> float:
    """The first row's value, unless it is so large that subtracting it would round the others away."""
    if start == stop:
        return variable[min(start, len(variable) - 1)]
    first, middle, last = variable[start], variable[(start + stop) // 2], variable[stop - 1]
    return middle if 0 < OUTLYING * max(abs(middle), abs(last)) < abs(first) else first


@kernel
def _centre_in_leaves(
    variable: np.ndarray, starts: np.ndarray, stops: np.ndarray, left: np.ndarray, terms: np.ndarray
) -> None:
    for node in range(len(left)):
        if left[node] < 0:
            centre = _centre(variable, starts[node], stops[node])
            for i in range(uint64(starts[node]), uint64(stops[node])):
                terms[i] *= variable[i] - centre


@kernel
def _add_up_leaves(
    terms: np.ndarray,
    absolute: int,
    starts: np.ndarray,
    stops: np.ndarray,
    left: np.ndarray,
    slot: int,
    sums: np.ndarray,
) -> None:
    for node in range(len(left)):
        if left[node] < 0:
            total = lost = 0.0  # what each addition loses is kept, so a large leaf is as exact as a small one
            for i in range(uint64(starts[node]), uint64(stops[node])):
                term = abs(terms[i]) if absolute else terms[i]
                new_total = total + term
                added = new_total - total
                lost += (total - (new_total - added)) + (term - added)
                total = new_total
            sums[node, uint64(slot)] = total + lost


@kernel
def _add_up_splits(
    left: np.ndarray, slot: int, centres: np.ndarray, lesser: np.ndarray, absolute: int, sums: np.ndarray
) -> None:
    """`lesser[kept]` is the slot of the column with only the factors whose bits are set in `kept`."""
    for place in range(len(left) - 1, -1, -1):
        node = uint64(place)
        if left[node] < 0:
            continue
        total = 0.0
        for child in (uint64(left[node]), uint64(left[node] + 1)):
            shift = 0.0
            for kept in range((1 << len(centres)) - 1):
                term = sums[child, uint64(lesser[kept])]
                for k in range(len(centres)):
                    if not kept >> k & 1:
                        term *= sums[child, uint64(centres[k])] - sums[node, uint64(centres[k])]
                shift += abs(term) if absolute else term
            shifted = sums[child, uint64(slot + PARENTS_CENTRES)] = sums[child, uint64(slot)] + shift
            total += shifted
        sums[node, uint64(slot)] = total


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
        counts, child = sums[node, first : first + n_labels], left[node]
        if child >= 0:
            on_left, on_right = sums[child, first:], sums[child + 1, first:]
            for label in range(n_labels):
                counts[label] = on_left[label] + on_right[label]
        else:
            for i in range(uint64(starts[node]), uint64(stops[node])):
                row = uint32(order[i])
                counts[uint32(codes[row])] += weights[i] if base == ONES else weights[i] * values[base, row]


@kernel
def _summarise(first: int, n_labels: int, with_entropy: bool, sums: np.ndarray) -> None:
    for node in range(len(sums)):
        squares = entropy = 0.0
        for count in sums[node, first + COUNTS_SLOT : first + COUNTS_SLOT + n_labels]:
            squares += max(count, 0.0) * count
            if with_entropy and count > 0 and count != 1:
                entropy += count * np.log(count)
        sums[node, first + SQUARES_SLOT], sums[node, first + ENTROPY_SLOT] = squares, entropy
