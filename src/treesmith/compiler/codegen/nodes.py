"""A formula evaluated on many nodes at once, from each node's row of sums."""

from typing import NamedTuple

import numpy as np
from llvmlite.ir import Value

from treesmith.compiler.arrangement import (
    Arrangement,
    Lanes,
    RowTable,
    arrange,
    call_passes,
    new_arrangement,
    new_lanes,
)
from treesmith.compiler.codegen.llvm import INDEX, N_LANES, Emitter, MachineCode, machine_code
from treesmith.compiler.codegen.passes import PASS_ARGUMENTS, PassWriter, has_passes
from treesmith.compiler.ir.graph import CLASS, Expr, reachable
from treesmith.compiler.ir.lowering import FormulaShape, Lowered, formula_shape
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.program import BLOCK
from treesmith.compiler.statistics.by_node import CLASS_SLOTS, PARENTS_CENTRES, NodeRows, NodeSums, SumsByNode
from treesmith.compiler.statistics.columns import LEFT, RIGHT, WHOLE, SumColumn
from treesmith.compiler.statistics.folds import ROW_LEAVES, repeats_rows
from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import inline_kernel, uint64
from treesmith.runtime.structs import Floats, FloatTable, Ints, Longs, LongTable

MIN_SHARED_ROWS = 20_000  # over all the nodes; threads do not share the passes over fewer
VALUES, WITH_BOUND, NEAR_TIES = range(3)  # what the machine code gives
_CHILD_STEPS = {WHOLE: -1, LEFT: 0, RIGHT: 1}  # what to add to the left child; -1 means the node itself


class _Inputs(NamedTuple):
    reads: LongTable  # the child and the slot of each argument
    constants: Floats


class _Sums(NamedTuple):
    values: FloatTable
    left: Ints


class NodeFormula:
    """Each leaf of the formula is an argument of the machine code; a sum is followed by its terms' size."""

    def __init__(self, outputs: list[Expr], by_node: SumsByNode, *, with_bound: bool = False) -> None:
        self.outputs = outputs
        self.with_bound = with_bound
        reads: list[tuple[int, int]] = []  # the child and the slot of each argument
        constants: list[float] = []
        variables: dict[Expr, None] = {}

        def locate(leaf: Expr) -> object:
            """The leaf's first place among the constants or the arguments, and how many it takes."""
            if leaf.op in ("constant", "labels"):
                values = leaf.detail if leaf.op == "labels" else [leaf.detail]
                constants.extend(values)
                return len(constants) - len(values), len(values)
            if leaf.op in ROW_LEAVES:
                return by_node.row_inputs.locate(leaf)
            if leaf.op == "centre":
                reads.append((_CHILD_STEPS[WHOLE], by_node.centre_slot(leaf.detail)))
                return len(reads) - 1, 1
            side, what = leaf.detail
            centred = 0 if side == WHOLE else PARENTS_CENTRES
            if leaf.op in CLASS_SLOTS:
                columns, first = [what.column], by_node.class_slot(what, leaf.op) + CLASS_SLOTS[leaf.op]
                slots = list(range(first, first + (len(what.labels) if leaf.op == "count" else 1)))
            else:
                columns = what if leaf.op == "sums" else [what]
                slots = [by_node.column_slot(column) + centred for column in columns]
                variables.update((column.factors[0], None) for column in columns if column.factors)
            sizes = [by_node.column_slot(column, absolute=not leaf.sign) + centred for column in columns]
            reads.extend([(_CHILD_STEPS[side], slot) for slot in slots + sizes])
            return len(reads) - len(slots + sizes), len(slots)

        self._shape = formula_shape(outputs, locate)
        # Each of these is 0 where one of the formula's variables is constant.
        spreads = (SumColumn(v.graph.true, v.graph.one, (v,)) for v in variables)
        self._spread_slots = [by_node.column_slot(spread, absolute=True) for spread in spreads]
        self._inputs = _Inputs(np.array(reads, np.int64).reshape(-1, 2), np.array(constants, np.float64))
        self.has_passes = has_passes(outputs)
        self.repeats_rows = self.has_passes and repeats_rows(outputs)
        self._emitter = _NodePassEmitter if self.has_passes else _NodeEmitter
        self._code = machine_code(self._emitter, self._shape, WITH_BOUND if with_bound else VALUES)

    def __call__(self, sums: NodeSums, nodes: np.ndarray) -> np.ndarray:
        """A row for each node, and a column for each result."""
        return self._run(self._code, sums, nodes)

    def has_near_tie(self, sums: NodeSums, nodes: np.ndarray) -> np.ndarray:
        """Whether a variable is constant, or a difference or a comparison is within rounding of a tie."""
        ties = self._run(machine_code(self._emitter, self._shape, NEAR_TIES), sums, nodes)
        return ties.any(axis=1) | (sums.values[nodes][:, self._spread_slots] == 0).any(axis=1)

    def _run(self, code: MachineCode, sums: NodeSums, nodes: np.ndarray) -> np.ndarray:
        nodes = np.ascontiguousarray(nodes, np.int64)
        results = np.empty((len(nodes), code.n_results))
        buffer_shape = len(self._inputs.reads) + code.n_results, BLOCK
        formula = code.address, self._inputs, _Sums(sums.values, sums.rows.spans.left)
        if not self.has_passes:
            _evaluate(*formula, nodes, np.empty(buffer_shape), results)
            return results
        starts, stops = sums.rows.spans.starts[nodes], sums.rows.spans.stops[nodes]
        ends = np.append(0, np.cumsum(sums.rows.copies)) if self.repeats_rows else None
        sizes = stops - starts if ends is None else (ends[stops] - ends[starts]).astype(np.intp)

        def evaluate(part: slice, _: int) -> None:
            most_rows = int(sizes[part].max(initial=0))
            memory = new_arrangement(sums.table, most_rows), new_lanes(code.n_stored, most_rows)
            rows = sums.rows, sums.table, self.repeats_rows
            _evaluate_by_passes(*formula, nodes[part], np.empty(buffer_shape), results[part], *rows, *memory)

        n_parts = sums.threads.size if sizes.sum() > MIN_SHARED_ROWS else 1
        limits = np.searchsorted(np.cumsum(sizes), np.arange(1, n_parts) * sizes.sum() / n_parts).tolist()
        sums.threads.map(evaluate, map(slice, [0, *limits], [*limits, None]))
        return results


class _NodeEmitter(Emitter):
    """`left[place * BLOCK + i]` is an argument for node i, and `node` holds the constants."""

    optimisation = 0  # it runs once for each node, not for each cut

    def write(self, shape: FormulaShape, mode: int) -> int:
        lowered = Lowered(shape, noisy=True)
        outputs = lowered.outputs
        if mode == WITH_BOUND:
            outputs = [*outputs, lowered.bound(outputs[0])]
        elif mode == NEAR_TIES:
            steps = set(reachable(outputs))
            outputs = [lowered.graph.number(tie) for tie in lowered.near_ties if tie in steps]
        places = np.cumsum([0, *map(_width, outputs)]).tolist()

        def score_nodes(first: Value, _: None) -> None:
            self.first_lane = first
            self.emit_groups(outputs)
            for output, place in zip(outputs, places, strict=False):
                self._store(output, place)

        self.loop(self.count, self.n_lanes, score_nodes)
        self.builder.ret_void()
        return places[-1]

    def emit_groups(self, outputs: list[Expr]) -> None:
        """Emit all that does not vary by class."""
        self.emit_all([step for step in reachable(outputs) if not step.varies & CLASS])

    def _store(self, output: Expr, place: int) -> None:
        def store(code: Value, _: None) -> None:
            lanes = self.emit_for_class(output, code)
            self.builder.store(lanes, self.lanes_at(self.out, self.place_of(place, output)), align=8)

        if output.varies & CLASS:
            self.loop(INDEX(_width(output)), 1, store)
        else:
            store(INDEX(0), None)

    def leaf(self, leaf: Expr) -> Value:
        if leaf.op != "error":
            read = self.node_value if leaf.op in ("input", "labels") else self.left_value
            return read(self.place_of(leaf.detail[0], leaf))
        op, (first, count) = leaf.detail
        builder, size = self.builder, self.left_value(self.place_of(first + count, leaf))
        error = builder.fmul(size, self.doubles((4 if op in ("squares", "entropy") else 2) * EPSILON))
        if op == "entropy":
            never_zero = builder.fadd(size, self.number(self.compare("==", size, self.doubles(0))))
            logarithm = self.intrinsic("fabs", self.logarithm(never_zero, np.log(2), 1.0))
            return builder.fmul(error, builder.fadd(self.doubles(1), logarithm))
        return builder.fmul(error, size) if op == "squares" else error


class _NodePassEmitter(_NodeEmitter):
    """Each node has rows of its own, so it takes a call of its own."""

    optimisation = 1
    n_lanes = 1
    more_arguments = PASS_ARGUMENTS

    def emit_groups(self, outputs: list[Expr]) -> None:
        PassWriter(self, outputs).write()


def _width(output: Expr) -> int:
    """The number of results that an output stands for: one for each class, if it varies so."""
    steps = reachable([output], lambda step: step.varies & CLASS)
    return max((step.detail[1] for step in steps if not step.args), default=1)


@entry_point
def _evaluate(
    address: int, inputs: _Inputs, sums: _Sums, nodes: Longs, buffer: FloatTable, results: FloatTable
) -> None:
    reads, constants = inputs.reads, inputs.constants
    out = buffer[len(reads) :]
    for start in range(0, len(nodes), BLOCK):
        count = min(BLOCK, len(nodes) - start)
        _read_sums(reads, sums, nodes[start : start + count], buffer)
        call(address, (buffer, constants, out, count))
        for place in range(len(out)):
            column = results[start:, place]
            for i in range(count):
                column[i] = out[place, i]


@inline_kernel
def _read_sums(reads: np.ndarray, sums: _Sums, nodes: np.ndarray, buffer: np.ndarray) -> None:
    values, left, count = sums.values, sums.left, len(nodes)
    for place in range(len(reads)):
        child, slot, arguments = reads[place, 0], uint64(reads[place, 1]), buffer[place]
        for i in range(count):
            node = uint64(nodes[i])
            arguments[i] = values[node if child < 0 else uint64(left[node] + child), slot]
        arguments[count : count + -count % N_LANES] = 1.0  # or the spare lanes might hold slow denormals


@entry_point
def _evaluate_by_passes(
    address: int,
    inputs: _Inputs,
    sums: _Sums,
    nodes: Longs,
    buffer: FloatTable,
    results: FloatTable,
    rows: NodeRows,
    table: RowTable,
    repeats: bool,
    arranged: Arrangement,
    lanes: Lanes,
) -> None:
    reads, constants = inputs.reads, inputs.constants
    starts, stops, left = rows.spans.starts, rows.spans.stops, rows.spans.left
    out = buffer[len(reads) :]
    for i, node in enumerate(nodes):
        start, stop = starts[node], stops[node]
        arrange(table, rows.order[start:stop], rows.copies[start:stop], False, repeats, arranged)
        n_left = stops[left[node]] - start if left[node] >= 0 else 0
        for row in range(arranged.n_rows[0] + 1):
            lanes.sides[row] = arranged.places[row] >= n_left
        _read_sums(reads, sums, nodes[i : i + 1], buffer)
        if arranged.n_rows[0]:
            call_passes(address, buffer, constants, out, arranged, lanes)
        for place in range(len(out)):
            results[i, place] = out[place, 0] if arranged.n_rows[0] else np.nan
