"""The machine code that scores a node's cuts, as `program` describes it."""

from typing import Any

from treesmith.compiler.codegen.llvm import DOUBLE, INDEX, LANE, LANES, Emitter, address_of, doubles
from treesmith.compiler.ir.graph import CUT, LABEL, Node, reachable
from treesmith.compiler.ir.lowering import SUMMED, Lowered, Structure
from treesmith.compiler.ir.operations import EPSILON
from treesmith.compiler.program import BLOCK, Layout
from treesmith.compiler.statistics.sums import LEFT, RIGHT, WHOLE

MAX_INLINE_LOGARITHMS = 6
LONGEST_OPTIMISED_AUDIT = 150  # steps; beside a longer delta at every cut, the audit's time is nothing
SUMMARY_ROUNDING = 16 * EPSILON  # a summary is updated entry by entry, through a block of cuts


_sources: dict[int, tuple[Structure, Layout, bool]] = {}  # OLD


def machine_code(structure: Structure, layout: Layout, is_audit: bool) -> int:
    """The address of the function. An audit gives the first output's rounding bound in place of its value."""
    emitter = _CutEmitter if layout.n_parts == 1 else _WideCutEmitter
    address = address_of(emitter, structure, layout, is_audit)[0]
    _sources[address] = structure, layout, is_audit  # OLD
    return address


def wide_code(address: int) -> int:  # OLD
    structure, layout, is_audit = _sources[address]
    return machine_code(structure, layout.widened(), is_audit)


class _CutEmitter(Emitter):
    """Writes a formula that reads each sum from one slot."""

    def write(self, structure: Structure, layout: Layout, is_audit: bool) -> None:
        self.layout, self.is_audit = layout, is_audit
        if is_audit and len(structure.steps) > LONGEST_OPTIMISED_AUDIT:
            self.optimisation = 0
        noisy = Lowered(structure, noisy=True)
        if noisy.near_ties and not self.is_audit:
            self._write_for_exact_sums(structure, noisy)
        self._write(noisy)

    def _write_for_exact_sums(self, structure: Structure, noisy: Lowered) -> None:
        with self.builder.if_then(self._sums_are_exact(noisy.outputs)):
            self._write(Lowered(structure, noisy=False))

    def _sums_are_exact(self, outputs: list[Node]) -> Any:
        leaves = [node for node in reachable(outputs) if node.op in SUMMED]
        noise = DOUBLE(0)
        for slot in sorted(
            {leaf.detail[1] if leaf.op == "sum" else self.layout.class_column for leaf in leaves}
        ):
            place = self.builder.gep(self.node, [INDEX(self.layout.first_noise + slot)])
            noise = self.builder.fadd(noise, self.builder.load(place))
        return self.builder.fcmp_ordered("==", noise, DOUBLE(0))

    def _write(self, lowered: Lowered) -> None:
        builder = self.builder
        self.values, self.cut, self.logarithms_to_write_out = {}, INDEX(0), 0
        outputs = lowered.outputs
        if self.is_audit:
            outputs = [lowered.bound(outputs[0]), *outputs[1:]]
        steps = reachable(outputs)
        self.emit_all([node for node in steps if not node.varies & (CUT | LABEL)])

        def score_cuts(cut: Any, _: Any) -> None:
            self.cut, self.logarithms_to_write_out = cut, 0 if self.is_audit else MAX_INLINE_LOGARITHMS
            self.emit_all([node for node in steps if node.varies & (CUT | LABEL) == CUT])
            for i, output in enumerate(outputs):
                if self.is_audit:
                    first = builder.extract_element(self.values[output], LANE(0))
                    builder.store(first, builder.gep(self.out, [INDEX(i)]))
                else:
                    builder.store(self.values[output], self.lanes_at(self.out, INDEX(i * BLOCK)), align=8)

        if self.is_audit:
            score_cuts(INDEX(0), None)
        else:
            self.loop(self.count, LANES, score_cuts)
        builder.ret_void()

    def leaf(self, leaf: Node) -> Any:
        if leaf.op in ("input", "centre"):
            return self.node_value(INDEX(self.layout.first_centre + leaf.detail))
        if leaf.op == "labels":
            return self.node_value(
                self.builder.add(self.label, INDEX(self.layout.first_centre + leaf.detail))
            )
        if leaf.op == "error":
            op, (side, column) = leaf.detail
            if op == "count":
                op, column = "sum", self.layout.class_column // self.layout.n_parts
            return self._error(op, side, column)
        side, column = leaf.detail
        return self._value(leaf.op, side, column)

    def _value(self, op: str, side: str, column: int) -> Any:
        if op == "count":
            return self._side_value(side, self.builder.add(self.label, INDEX(self.layout.first_count)))
        is_stored = op != "sum" and side == RIGHT  # a summary is no difference of two others
        return self._side_value(LEFT if is_stored else side, INDEX(self._slot(op, side, column)))

    def _error(self, op: str, side: str, column: int) -> Any:
        noise = self.node_value(INDEX(self.layout.first_noise + self._slot(op, side, column)))
        return self.builder.fmul(noise, self._value("sum", side, 0))

    def _slot(self, op: str, side: str, column: int) -> int:
        if op == "sum":
            return self.layout.n_parts * column
        return (self.layout.entropy if op == "entropy" else self.layout.squares) + (side == RIGHT)

    def _side_value(self, side: str, slot: Any) -> Any:
        if side == WHOLE:
            return self.node_value(slot)
        start = self.builder.mul(slot, INDEX(BLOCK))
        if self.is_audit:  # the other cuts' places may hold anything, and denormal numbers are slow
            left = self.spread(self.builder.load(self.builder.gep(self.left, [start])))
        else:
            left = self.builder.load(self.lanes_at(self.left, start), align=8)
        return left if side == LEFT else self.builder.fsub(self.node_value(slot), left)


class _WideCutEmitter(_CutEmitter):
    """Takes one side of each part of a sum before adding them, so a huge row leaves the other side sharp."""

    def _write_for_exact_sums(self, structure: Structure, noisy: Lowered) -> None:
        """No sum is exact here, as adding its parts rounds."""

    def _value(self, op: str, side: str, column: int) -> Any:
        high = super()._value(op, side, column)
        if op == "sum":
            low_slot = INDEX(self._slot(op, side, column) + 1)
        elif op == "count":
            low_slot = self.builder.add(self.label, INDEX(self.layout.first_low_count))
        else:
            return high
        return self.builder.fadd(high, self._side_value(side, low_slot))

    def _error(self, op: str, side: str, column: int) -> Any:
        size = self.intrinsic("fabs", self._value(op, side, column))
        rounding = self.builder.fmul(size, doubles(EPSILON if op == "sum" else SUMMARY_ROUNDING))
        return self.builder.fadd(super()._error(op, side, column), rounding)
