"""A formula evaluated on many nodes at once, from each node's row of sums."""

from typing import Any

import numpy as np

from treesmith.compiler.codegen.llvm import INDEX, LANES, Emitter, address_of, doubles
from treesmith.compiler.ir.graph import LABEL, Node, reachable
from treesmith.compiler.ir.lowering import Lowered, Structure, structure_of
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.program import BLOCK
from treesmith.compiler.statistics.by_node import (
    COUNTS_SLOT,
    ENTROPY_SLOT,
    OWN_CENTRES,
    PARENTS_CENTRES,
    SQUARES_SLOT,
    Ledger,
)
from treesmith.compiler.statistics.columns import Column
from treesmith.compiler.statistics.sums import LEFT, RIGHT, WHOLE
from treesmith.runtime.intrinsics import call
from treesmith.runtime.jit import kernel, uint64

VALUES, WITH_BOUND, NEAR_TIES = range(3)  # what the machine code gives
_SIDES = {WHOLE: -1, LEFT: 0, RIGHT: 1}  # from a node's left child
_BLOCK_SLOTS = {"squares": SQUARES_SLOT, "entropy": ENTROPY_SLOT, "count": COUNTS_SLOT}


class NodeFormula:
    """Each leaf of the formula is an argument of the machine code; a sum is followed by its terms' size."""

    def __init__(self, outputs: list[Node], ledger: Ledger, *, with_bound: bool = False) -> None:
        self.outputs, self._ledger = outputs, ledger
        self.with_bound = with_bound
        self._varied: dict[Node, None] = {}
        self._found: list[tuple[int, int]] = []
        self._numbers: list[float] = []
        self._structure = structure_of(outputs, self._locate)
        # Each of these is 0 where one of the formula's variables is constant.
        spreads = (Column(v.graph.true, v.graph.one, (v,)) for v in self._varied)
        self._spread_slots = [ledger.column(spread, absolute=True) for spread in spreads]
        self._reads = np.array(self._found, np.int64).reshape(-1, 2)
        self._constants = np.array(self._numbers, np.float64)
        self._code = address_of(_NodeEmitter, self._structure, WITH_BOUND if with_bound else VALUES)

    def __call__(self, sums: np.ndarray, left: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """A row for each node, and a column for each result."""
        return self._run(*self._code, sums, left, nodes)

    def has_near_tie(self, sums: np.ndarray, left: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Whether a variable is constant, or a difference or a comparison is within rounding of a tie."""
        ties = self._run(*address_of(_NodeEmitter, self._structure, NEAR_TIES), sums, left, nodes)
        return ties.any(axis=1) | (sums[nodes][:, self._spread_slots] == 0).any(axis=1)

    def _run(self, address: int, width: int, sums: np.ndarray, left: np.ndarray, nodes: np.ndarray) -> Any:
        results, buffer = np.empty((len(nodes), width)), np.empty((len(self._reads) + width, BLOCK))
        _evaluate(address, self._reads, self._constants, sums, left, nodes, buffer, results)
        return results

    def _locate(self, leaf: Node) -> tuple[int, int]:
        """The leaf's first place among the constants or the arguments, and how many it takes."""
        if leaf.op in ("constant", "labels"):
            values = leaf.detail if leaf.op == "labels" else [leaf.detail]
            self._numbers += values
            return len(self._numbers) - len(values), len(values)
        ledger, first = self._ledger, len(self._found)
        if leaf.op == "centre":
            self._found.append((_SIDES[WHOLE], ledger.centre(leaf.detail)))
            return first, 1
        side, what = leaf.detail
        centred = OWN_CENTRES if side == WHOLE else PARENTS_CENTRES
        if leaf.op == "sum":
            column, slots = what, [ledger.column(what) + centred]
            if what.factors:
                self._varied[what.factors[0]] = None
        else:
            column, slot = what.column, ledger.block(what, leaf.op) + _BLOCK_SLOTS[leaf.op]
            slots = list(range(slot, slot + (len(what.labels) if leaf.op == "count" else 1)))
        size = ledger.column(column, absolute=not leaf.sign) + centred
        self._found += [(_SIDES[side], slot) for slot in (*slots, size)]
        return first, len(slots)


class _NodeEmitter(Emitter):
    """`left[place * BLOCK + i]` is an argument for node i, and `node` holds the constants."""

    optimisation = 0  # it runs once for each node, not for each cut

    def write(self, structure: Structure, mode: int) -> int:
        """Returns the number of results."""
        lowered = Lowered(structure, noisy=True)
        outputs = lowered.outputs
        if mode == WITH_BOUND:
            outputs = [*outputs, lowered.bound(outputs[0])]
        elif mode == NEAR_TIES:
            steps = set(reachable(outputs))
            outputs = [lowered.graph.number(tie) for tie in lowered.near_ties if tie in steps]
        places = np.cumsum([0, *map(_width, outputs)]).tolist()

        def score_nodes(first: Any, _: Any) -> None:
            self.cut = first
            self.emit_all([step for step in reachable(outputs) if not step.varies & LABEL])
            for output, place in zip(outputs, places, strict=False):
                self._store(output, place)

        self.loop(self.count, LANES, score_nodes)
        self.builder.ret_void()
        return places[-1]

    def _store(self, output: Node, place: int) -> None:
        def store(label: Any, _: Any) -> None:
            self.label = label
            self.emit_all(reachable([output], lambda step: step.varies & LABEL))
            self.builder.store(self.values[output], self._lanes(self.out, place, label), align=8)

        if output.varies & LABEL:
            self.loop(INDEX(_width(output)), 1, store)
        else:
            store(INDEX(0), None)

    def _lanes(self, buffer: Any, place: int, label: Any) -> Any:
        builder = self.builder
        return self.lanes_at(buffer, builder.mul(builder.add(label, INDEX(place)), INDEX(BLOCK)))

    def leaf(self, leaf: Node) -> Any:
        builder, label = self.builder, self.label if leaf.varies & LABEL else INDEX(0)
        if leaf.op in ("input", "labels"):
            return self.node_value(builder.add(label, INDEX(leaf.detail[0])))
        if leaf.op != "error":
            return builder.load(self._lanes(self.left, leaf.detail[0], label), align=8)
        op, (first, count) = leaf.detail
        size = builder.load(self._lanes(self.left, first + count, label), align=8)
        error = builder.fmul(size, doubles((4 if op in ("squares", "entropy") else 2) * EPSILON))
        if op == "entropy":
            logarithm = self.logarithm(
                builder.fadd(size, self.number(self.compare("==", size, doubles(0)))), np.log(2), 1.0
            )
            return builder.fmul(error, builder.fadd(doubles(1), self.intrinsic("fabs", logarithm)))
        return builder.fmul(error, size) if op == "squares" else error


def _width(output: Node) -> int:
    steps = reachable([output], lambda step: step.varies & LABEL)
    return max((step.detail[1] for step in steps if not step.args), default=1)


@kernel
def _evaluate(
    address: int,
    reads: np.ndarray,
    constants: np.ndarray,
    sums: np.ndarray,
    left: np.ndarray,
    nodes: np.ndarray,
    buffer: np.ndarray,
    results: np.ndarray,
) -> None:
    out = buffer[len(reads) :]
    for start in range(0, len(nodes), BLOCK):
        count = min(BLOCK, len(nodes) - start)
        chunk = nodes[start : start + count]
        for place in range(len(reads)):
            side, slot, arguments = reads[place, 0], uint64(reads[place, 1]), buffer[place]
            for i in range(count):
                node = uint64(chunk[i])
                arguments[i] = sums[node if side < 0 else uint64(left[node] + side), slot]
            arguments[count : count + -count % LANES] = 1.0  # or the spare lanes might hold slow denormals
        call(address, (buffer, constants, out, count))
        for place in range(len(out)):
            column = results[start:, place]
            for i in range(count):
                column[i] = out[place, i]
