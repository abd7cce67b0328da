"""The machine code that scores a node's cuts, as `program` describes it."""

from llvmlite.ir import Value

from treesmith.compiler.arrangement import PASS_LANES
from treesmith.compiler.codegen.llvm import DOUBLE, INDEX, LANE, N_LANES, Emitter, MachineCode, machine_code
from treesmith.compiler.codegen.passes import PASS_ARGUMENTS, PassWriter
from treesmith.compiler.ir.graph import CLASS, CUT_SUMS, Expr, reachable
from treesmith.compiler.ir.lowering import SUMMED, FormulaShape, Lowered
from treesmith.compiler.ir.operations import EPSILON, FOLDS
from treesmith.compiler.program import BLOCK, Layout
from treesmith.compiler.statistics.columns import LEFT, RIGHT, WHOLE

MAX_INLINE_LOGARITHMS = 6
MAX_OPTIMISED_BOUND = 150  # steps; beside a longer delta at every cut, one error bound takes no time
MAX_WRITTEN_TWICE = 1000  # steps; a longer formula is slow to compile, and gets no version for exact sums
SUMMARY_ROUNDING = 16 * EPSILON  # a summary is updated entry by entry, through a block of cuts
_OF_COLUMNS = ("sum", "sums")


def cut_code(shape: FormulaShape, layout: Layout, is_error_bound: bool) -> int:
    """The address of the function. An error bound gives the first output's bound in place of its value."""
    return machine_code(_CutEmitter, shape, layout, is_error_bound).address


def pass_code(shape: FormulaShape, layout: Layout, places: tuple[int, ...], is_of_cuts: bool) -> MachineCode:
    """The function that computes folds, and puts each at the place from which the formulas read it."""
    return machine_code(_CutPassEmitter if is_of_cuts else _NodePassEmitter, shape, layout, places)


class _CutEmitter(Emitter):
    """A leaf's detail is its place after the first centre or, for a statistic, its side and its column."""

    def write(self, shape: FormulaShape, layout: Layout, is_error_bound: bool) -> int:
        self.layout = layout
        self.is_wide = layout.n_parts == 2
        self.is_error_bound = is_error_bound
        if is_error_bound and len(shape.steps) > MAX_OPTIMISED_BOUND:
            self.optimisation = 0
        noisy = Lowered(shape, noisy=True)
        # Exact sums need no tests for near ties. A wide sum is never exact, as adding its parts rounds.
        may_be_exact = not is_error_bound and not self.is_wide
        if noisy.near_ties and may_be_exact and len(shape.steps) <= MAX_WRITTEN_TWICE:
            with self.builder.if_then(self._sums_are_exact(noisy.outputs)):
                self._write(Lowered(shape, noisy=False))
        self._write(noisy)
        return len(shape.outputs)

    def _sums_are_exact(self, outputs: list[Expr]) -> Value:
        leaves = [expr for expr in reachable(outputs) if expr.op in SUMMED]
        slots = {leaf.detail[1] if leaf.op == "sum" else self.layout.class_column for leaf in leaves}
        noise = DOUBLE(0)
        for slot in sorted(slots):
            place = self.builder.gep(self.node, [INDEX(self.layout.first_noise + slot)])
            noise = self.builder.fadd(noise, self.builder.load(place))
        return self.builder.fcmp_ordered("==", noise, DOUBLE(0))

    def _write(self, lowered: Lowered) -> None:
        builder, outputs = self.builder, lowered.outputs
        if self.is_error_bound:
            outputs = [lowered.bound(outputs[0]), *outputs[1:]]
        steps = reachable(outputs)
        of_cuts = [step for step in steps if step.varies & (CUT_SUMS | CLASS) == CUT_SUMS]
        self.values = {}
        self.first_lane = INDEX(0)
        self.logarithms_to_write_out = 0
        self.emit_all([step for step in steps if not step.varies & (CUT_SUMS | CLASS)])

        def score_cuts(first: Value, _: None) -> None:
            self.first_lane = first
            self.logarithms_to_write_out = MAX_INLINE_LOGARITHMS
            self.emit_all(of_cuts)
            for i, output in enumerate(outputs):
                builder.store(self.values[output], self.lanes_at(self.out, INDEX(i)), align=8)

        if self.is_error_bound:
            self.emit_all(of_cuts)
            for i, output in enumerate(outputs):
                first = builder.extract_element(self.values[output], LANE(0))
                builder.store(first, builder.gep(self.out, [INDEX(i)]))
        else:
            self.loop(self.count, N_LANES, score_cuts)
        builder.ret_void()

    def leaf(self, leaf: Expr) -> Value:
        if leaf.op in ("input", "centre", "labels"):
            return self.node_value(self.place_of(self.layout.first_centre + leaf.detail, leaf))
        if leaf.op in FOLDS:
            side, place = leaf.detail.meaning
            first = self.layout.first_centre if side == WHOLE else self.layout.first_pass_slot
            return self._side_value(side, INDEX(first + place))
        if leaf.op != "error":
            return self._statistic(leaf.op, *leaf.detail)
        op, (side, column) = leaf.detail
        if op == "count":
            op, column = "sum", self.layout.class_column // self.layout.n_parts
        noise = self.node_value(self._in_turn(op, self.layout.first_noise + self._slot(op, side, column)))
        error = self.builder.fmul(noise, self._statistic("sum", side, 0))
        if not self.is_wide:
            return error
        size = self.intrinsic("fabs", self._statistic(op, side, column))
        rounding = self.builder.fmul(size, self.doubles(EPSILON if op in _OF_COLUMNS else SUMMARY_ROUNDING))
        return self.builder.fadd(error, rounding)

    def _statistic(self, op: str, side: str, column: int) -> Value:
        if op == "count":
            firsts = self.layout.first_count, self.layout.first_low_count
            slots = [self.builder.add(self.class_code, INDEX(first)) for first in firsts]
        elif op in _OF_COLUMNS:
            slots = [self._in_turn(op, self._slot(op, side, column) + part) for part in range(2)]
        else:  # a summary of the right side is no difference of two others, so it has a slot in `left`
            return self._side_value(LEFT if side == RIGHT else side, INDEX(self._slot(op, side, column)))
        # The parts are added only after taking one side of each, so a huge row leaves the other side sharp.
        high = self._side_value(side, slots[0])
        return self.builder.fadd(high, self._side_value(side, slots[1])) if self.is_wide else high

    def _in_turn(self, op: str, slot: int) -> Value:
        """The slot; or for "sums", whose first column has it, that of the column which the loop is at."""
        if op != "sums":
            return INDEX(slot)
        return self.builder.add(self.builder.mul(self.class_code, INDEX(self.layout.n_parts)), INDEX(slot))

    def _slot(self, op: str, side: str, column: int) -> int:
        if op in _OF_COLUMNS:
            return self.layout.n_parts * column
        on_left = {"squares": self.layout.squares, "entropy": self.layout.entropy}[op]
        return on_left + 1 if side == RIGHT else on_left

    def _side_value(self, side: str, slot: Value) -> Value:
        if side == WHOLE:
            return self.node_value(slot)
        if self.is_error_bound:  # the other cuts' places may hold anything, and denormal numbers are slow
            start = self.builder.mul(slot, INDEX(BLOCK))
            left = self.spread(self.builder.load(self.builder.gep(self.left, [start])))
        else:
            left = self.left_value(slot)
        return left if side == LEFT else self.builder.fsub(self.node_value(slot), left)


class _CutPassEmitter(_CutEmitter):
    """Passes over a node's rows, with a lane for each of several cuts."""

    n_lanes = PASS_LANES
    more_arguments = PASS_ARGUMENTS

    def write(self, shape: FormulaShape, layout: Layout, places: tuple[int, ...]) -> int:  # type: ignore[override]
        self.layout = layout
        self.is_wide = layout.n_parts == 2
        self.is_error_bound = False
        outputs = Lowered(shape, noisy=True).outputs
        if outputs:
            PassWriter(self, outputs).write()
        for output, place in zip(outputs, places, strict=False):  # any further outputs are kept as inputs
            self.builder.store(self.values[output], self._result_at(place), align=8)
        self.builder.ret_void()
        return len(outputs)

    def _result_at(self, place: int) -> Value:
        return self.lanes_at(self.left, INDEX(self.layout.first_pass_slot + place))


class _NodePassEmitter(_CutPassEmitter):
    """The passes that are the same for every cut."""

    n_lanes = 1

    def _result_at(self, place: int) -> Value:
        pointer = self.builder.gep(self.node, [INDEX(self.layout.first_centre + place)])
        return self.builder.bitcast(pointer, self.vector.as_pointer())
