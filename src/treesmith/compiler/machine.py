"""Machine code for a formula, written as vector instructions for LLVM, which Numba brings along.

Going through Numba's own front end would take ten times as long, and leave vectorising to chance.
"""

import ctypes
import math
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from treesmith.compiler.graph import CUT, LABEL, Node, reachable
from treesmith.compiler.lowering import SUMMED, Lowered, Structure
from treesmith.compiler.operations import OPERATIONS, OVER_LABELS
from treesmith.compiler.program import BLOCK, N_SUMMARIES
from treesmith.compiler.sums import LEFT, RIGHT, WHOLE

LANES = 4
MOST_INLINE_LOGARITHMS = 6
DOUBLE, INDEX, LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
DOUBLES, INTEGERS = ir.VectorType(DOUBLE, LANES), ir.VectorType(INDEX, LANES)
SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Layout(NamedTuple):
    """Where things lie in a formula's `node` argument."""

    n_columns: int
    n_labels: int
    label_column: int

    @property
    def first_label(self) -> int:
        return self.n_columns + N_SUMMARIES

    @property
    def first_noise(self) -> int:
        return self.first_label + self.n_labels

    @property
    def first_centre(self) -> int:
        return self.first_noise + self.first_label


_engines: dict[tuple, tuple[int, Any]] = {}
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a half-finished compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def machine_code(structure: Structure, layout: Layout, *, is_audit: bool = False) -> int:
    """The address of the function. An audit gives the first output's rounding bound in place of its value."""
    key = (structure, layout, is_audit)
    with _lock:
        if key not in _engines:
            _engines[key] = _compiled(_Emitter(layout, is_audit).module_for(structure))
        return _engines[key][0]


@cache
def _host() -> tuple[Any, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _compiled(module: ir.Module) -> tuple[int, Any]:
    target, cpu, features = _host()
    module.triple = target.triple
    machine = target.create_target_machine(cpu=cpu, features=features, opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module), llvm.create_context()), machine)
    engine.finalize_object()
    return engine.get_function_address("formula"), engine


def _doubles(value: float) -> ir.Constant:
    return ir.Constant(DOUBLES, [float(value)] * LANES)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(INTEGERS, [value] * LANES)


class _Emitter:
    def __init__(self, layout: Layout, is_audit: bool) -> None:
        self.layout, self.is_audit = layout, is_audit
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * 3 + [INDEX])
        self.function = ir.Function(self.module, signature, "formula")
        self.function.attributes.add("nounwind")
        self.left, self.node, self.out, self.count = self.function.args
        for pointer in (self.left, self.node, self.out):
            pointer.add_attribute("noalias")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.cut = self.label = INDEX(0)
        self.values: dict[Node, Any] = {}
        self.logarithms_to_write_out = 0

    def module_for(self, structure: Structure) -> ir.Module:
        noisy = Lowered(structure, noisy=True)
        if noisy.near_ties and not self.is_audit:
            with self.builder.if_then(self._sums_are_exact(noisy.outputs)):
                self._write(Lowered(structure, noisy=False))
        self._write(noisy)
        return self.module

    def _sums_are_exact(self, outputs: list[Node]) -> Any:
        leaves = [node for node in reachable(outputs) if node.op in SUMMED]
        noise = DOUBLE(0)
        for slot in sorted(
            {leaf.detail[1] if leaf.op == "sum" else self.layout.label_column for leaf in leaves}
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
        self._emit_all([node for node in steps if not node.varies & (CUT | LABEL)])

        def score_cuts(cut: Any, _: Any) -> None:
            self.cut, self.logarithms_to_write_out = cut, 0 if self.is_audit else MOST_INLINE_LOGARITHMS
            self._emit_all([node for node in steps if node.varies & (CUT | LABEL) == CUT])
            for i, output in enumerate(outputs):
                if self.is_audit:
                    first = builder.extract_element(self.values[output], LANE(0))
                    builder.store(first, builder.gep(self.out, [INDEX(i)]))
                else:
                    builder.store(self.values[output], self._lanes_at(self.out, INDEX(i * BLOCK)), align=8)

        if self.is_audit:
            score_cuts(INDEX(0), None)
        else:
            self._loop(self.count, LANES, score_cuts)
        builder.ret_void()

    def _emit_all(self, steps: list[Node]) -> None:
        for node in steps:
            if node.op in OVER_LABELS:
                self.values[node] = self._over_labels(node)
            elif node.args:
                self.values[node] = OPERATIONS[node.op].emit(self, *[self.values[arg] for arg in node.args])
            else:
                self.values[node] = self._leaf(node)

    def _loop(self, stop: Any, step: int, body: Callable[[Any, Any], Any], start: Any = None) -> Any:
        """`for i in range(0, stop, step): carried = body(i, carried)`, which runs at least once."""
        builder = self.builder
        before, top = builder.block, self.function.append_basic_block()
        builder.branch(top)
        builder.position_at_end(top)
        index, carried = builder.phi(INDEX), None if start is None else builder.phi(DOUBLES)
        result = body(index, carried)
        following = builder.add(index, INDEX(step))
        for phi, first, later in ((index, INDEX(0), following), (carried, start, result)):
            if phi is not None:
                phi.add_incoming(first, before)
                phi.add_incoming(later, builder.block)
        after = self.function.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", following, stop), top, after)
        builder.position_at_end(after)
        return result

    def _over_labels(self, node: Node) -> Any:
        op, start = OVER_LABELS[node.op]

        def add_label(label: Any, so_far: Any) -> Any:
            self.label = label
            self._emit_all(reachable(node.args, lambda step: step.varies & LABEL))
            return OPERATIONS[op].emit(self, so_far, self.values[node.args[0]])

        return self._loop(INDEX(node.detail), 1, add_label, _doubles(start))

    def _leaf(self, leaf: Node) -> Any:
        if leaf.op == "constant":
            return (
                ir.Constant(ir.VectorType(ir.IntType(1), LANES), [int(leaf.detail)] * LANES)
                if leaf.is_bool
                else _doubles(leaf.detail)
            )
        if leaf.op in ("input", "centre"):
            return self._node_value(INDEX(self.layout.first_centre + leaf.detail))
        if leaf.op == "labels":
            return self._node_value(
                self.builder.add(self.label, INDEX(self.layout.first_centre + leaf.detail))
            )
        if leaf.op == "error":
            op, (side, slot) = leaf.detail
            slot = self.layout.label_column if op == "count" else self._slot(op, side, slot)
            noise = self._node_value(INDEX(self.layout.first_noise + slot))
            return self.builder.fmul(noise, self._side_value(side, INDEX(0)))
        side, slot = leaf.detail
        if leaf.op == "count":
            return self._side_value(side, self.builder.add(self.label, INDEX(self.layout.first_label)))
        is_stored = leaf.op != "sum" and side == RIGHT  # a summary is no difference of two others
        return self._side_value(LEFT if is_stored else side, INDEX(self._slot(leaf.op, side, slot)))

    def _slot(self, op: str, side: str, column: int) -> int:
        return column if op == "sum" else self.layout.n_columns + 2 * (op == "entropy") + (side == RIGHT)

    def _side_value(self, side: str, slot: Any) -> Any:
        if side == WHOLE:
            return self._node_value(slot)
        start = self.builder.mul(slot, INDEX(BLOCK))
        if self.is_audit:  # the other cuts' places may hold anything, and denormal numbers are slow
            left = self._spread(self.builder.load(self.builder.gep(self.left, [start])))
        else:
            left = self.builder.load(self._lanes_at(self.left, start), align=8)
        return left if side == LEFT else self.builder.fsub(self._node_value(slot), left)

    def _lanes_at(self, buffer: Any, start: Any) -> Any:
        place = self.builder.gep(buffer, [self.builder.add(start, self.cut)])
        return self.builder.bitcast(place, DOUBLES.as_pointer())

    def _node_value(self, place: Any) -> Any:
        return self._spread(self.builder.load(self.builder.gep(self.node, [place])))

    def _spread(self, value: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(DOUBLES, ir.Undefined), value, LANE(0))
        return self.builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(LANE, LANES), [0] * LANES))

    def _call(self, name: str, kind: Any, arguments: Any) -> Any:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(kind, [kind] * len(arguments)), name)
        return self.builder.call(self.module.globals[name], arguments)

    # What the table of operations calls.

    def intrinsic(self, name: str, *arguments: Any) -> Any:
        return self._call(f"llvm.{name}.v{LANES}f64", DOUBLES, arguments)

    def c_function(self, name: str, *arguments: Any) -> Any:
        result = ir.Constant(DOUBLES, ir.Undefined)
        for lane in map(LANE, range(LANES)):
            value = self._call(name, DOUBLE, [self.builder.extract_element(x, lane) for x in arguments])
            result = self.builder.insert_element(result, value, lane)
        return result

    def compare(self, symbol: str, a: Any, b: Any) -> Any:
        return (self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered)(symbol, a, b)

    def number(self, flag: Any) -> Any:
        return self.builder.select(flag, _doubles(1), _doubles(0))

    def logarithm(self, x: Any, log_of_two: float, log_of_e: float) -> Any:
        """Written out for the first few in the loop over cuts, and called beyond, to keep compiling quick."""
        if self.logarithms_to_write_out > 0:
            self.logarithms_to_write_out -= 1
            return self._logarithm_series(x, log_of_two, log_of_e)
        name = f"logarithm_{log_of_e}"
        if name not in self.module.globals:
            function = ir.Function(self.module, ir.FunctionType(DOUBLES, [DOUBLES]), name)
            function.linkage = "internal"
            outer, self.builder = self.builder, ir.IRBuilder(function.append_basic_block())
            self.builder.ret(self._logarithm_series(function.args[0], log_of_two, log_of_e))
            self.builder = outer
        return self._call(name, DOUBLES, [x])

    def _logarithm_series(self, x: Any, log_of_two: float, log_of_e: float) -> Any:
        """For x = 2**k * m with m near 1: k * log(2) + 2 * atanh((m - 1) / (m + 1)), as a series."""
        b = self.builder
        is_tiny = self.compare("<", x, _doubles(2.0**-1000))  # denormal numbers have no exponent to read
        bits = b.bitcast(b.select(is_tiny, b.fmul(x, _doubles(2.0**100)), x), INTEGERS)
        root_half, one, two_to_52 = 0x3FE6A09E667F3BCD, 0x3FF << 52, 0x433 << 52
        bits = b.add(bits, _integers(one - root_half))
        m = b.bitcast(b.add(b.and_(bits, _integers((1 << 52) - 1)), _integers(root_half)), DOUBLES)
        k = b.bitcast(b.or_(b.lshr(bits, _integers(52)), _integers(two_to_52)), DOUBLES)
        k = b.fsub(k, b.select(is_tiny, _doubles(2.0**52 + 1123), _doubles(2.0**52 + 1023)))
        s = b.fdiv(b.fsub(m, _doubles(1)), b.fadd(m, _doubles(1)))
        power, terms = b.fmul(s, s), [_doubles(2 * log_of_e / (2 * i + 1)) for i in range(10)]
        while len(terms) > 1:  # in pairs, so that the steps do not all wait for each other
            pairs = [
                self.intrinsic("fmuladd", terms[i + 1], power, terms[i]) for i in range(0, len(terms) - 1, 2)
            ]
            power, terms = b.fmul(power, power), pairs + terms[2 * len(pairs) :]
        result = self.intrinsic("fmuladd", s, terms[0], b.fmul(k, _doubles(log_of_two)))
        result = b.select(self.compare("<", x, _doubles(math.inf)), result, x)
        at_most_zero = b.select(self.compare("==", x, _doubles(0)), _doubles(-math.inf), _doubles(math.nan))
        return b.select(self.compare(">", x, _doubles(0)), result, at_most_zero)
