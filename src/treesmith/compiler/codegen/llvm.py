"""Machine code for a formula, written as vector instructions for LLVM, which Numba brings along.

Going through Numba's own front end would take ten times as long, and leave vectorising to chance.
"""

import ctypes
import gc
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from treesmith.compiler.ir.graph import LABEL, Node, reachable
from treesmith.compiler.ir.operations import OPERATIONS, OVER_LABELS
from treesmith.runtime.threads import fork_safe_lock

LANES = 4
DOUBLE, INDEX, LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
DOUBLES, INTEGERS = ir.VectorType(DOUBLE, LANES), ir.VectorType(INDEX, LANES)
_FIRST_LANE = ir.Constant(ir.VectorType(LANE, LANES), [0] * LANES)
SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


_engines: dict[tuple, tuple] = {}
_lock = fork_safe_lock()


def address_of(emitter_class: type["Emitter"], *arguments: Any) -> tuple[int, Any]:
    """The function that an emitter writes for these arguments, and what its `write` returned."""
    key = (emitter_class, *arguments)
    with _lock:
        if key not in _engines:
            with _collector_paused():
                emitter = emitter_class()
                note = emitter.write(*arguments)
                _engines[key] = (note, *_compiled(emitter.module, emitter.optimisation))
                del emitter
        note, address, _ = _engines[key]
    return address, note


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Instructions are many small objects, which would set off full collections of the user's heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _host() -> tuple[Any, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _compiled(module: ir.Module, optimisation: int) -> tuple[int, Any]:
    target, cpu, features = _host()
    module.triple = target.triple
    machine = target.create_target_machine(cpu=cpu, features=features, opt=optimisation, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module), llvm.create_context()), machine)
    engine.finalize_object()
    return engine.get_function_address("formula"), engine


@lru_cache(maxsize=256)  # a constant remembers its text, which is slow to make
def doubles(value: float) -> ir.Constant:
    return ir.Constant(DOUBLES, [float(value)] * LANES)


@cache
def _integers(value: int) -> ir.Constant:
    return ir.Constant(INTEGERS, [value] * LANES)


class Emitter(ABC):
    """Writes `void formula(double *left, double *node, double *out, int64 count)`, some lanes at a time."""

    optimisation = 1
    write: Callable[..., Any]

    def __init__(self) -> None:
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

    @abstractmethod
    def leaf(self, leaf: Node) -> Any:
        """The lanes of a value that the function is given."""

    def emit_all(self, steps: list[Node]) -> None:
        for node in steps:
            if node.op in OVER_LABELS:
                self.values[node] = self._over_labels(node)
            elif node.args:
                self.values[node] = OPERATIONS[node.op].emit(self, *[self.values[arg] for arg in node.args])
            elif node.op != "constant":
                self.values[node] = self.leaf(node)
            elif node.is_bool:
                self.values[node] = ir.Constant(
                    ir.VectorType(ir.IntType(1), LANES), [int(node.detail)] * LANES
                )
            else:
                self.values[node] = doubles(node.detail)

    def loop(self, stop: Any, step: int, body: Callable[[Any, Any], Any], start: Any = None) -> Any:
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
            self.emit_all(reachable(node.args, lambda step: step.varies & LABEL))
            return OPERATIONS[op].emit(self, so_far, self.values[node.args[0]])

        return self.loop(INDEX(node.detail), 1, add_label, doubles(start))

    def lanes_at(self, buffer: Any, start: Any) -> Any:
        place = self.builder.gep(buffer, [self.builder.add(start, self.cut)])
        return self.builder.bitcast(place, DOUBLES.as_pointer())

    def node_value(self, place: Any) -> Any:
        return self.spread(self.builder.load(self.builder.gep(self.node, [place])))

    def spread(self, value: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(DOUBLES, ir.Undefined), value, LANE(0))
        return self.builder.shuffle_vector(first, first, _FIRST_LANE)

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
        return self.builder.select(flag, doubles(1), doubles(0))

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
        is_tiny = self.compare("<", x, doubles(2.0**-1000))  # denormal numbers have no exponent to read
        bits = b.bitcast(b.select(is_tiny, b.fmul(x, doubles(2.0**100)), x), INTEGERS)
        root_half, one, two_to_52 = 0x3FE6A09E667F3BCD, 0x3FF << 52, 0x433 << 52
        bits = b.add(bits, _integers(one - root_half))
        m = b.bitcast(b.add(b.and_(bits, _integers((1 << 52) - 1)), _integers(root_half)), DOUBLES)
        k = b.bitcast(b.or_(b.lshr(bits, _integers(52)), _integers(two_to_52)), DOUBLES)
        k = b.fsub(k, b.select(is_tiny, doubles(2.0**52 + 1123), doubles(2.0**52 + 1023)))
        s = b.fdiv(b.fsub(m, doubles(1)), b.fadd(m, doubles(1)))
        power, terms = b.fmul(s, s), [doubles(2 * log_of_e / (2 * i + 1)) for i in range(10)]
        while len(terms) > 1:  # in pairs, so that the steps do not all wait for each other
            pairs = [
                self.intrinsic("fmuladd", terms[i + 1], power, terms[i]) for i in range(0, len(terms) - 1, 2)
            ]
            power, terms = b.fmul(power, power), pairs + terms[2 * len(pairs) :]
        result = self.intrinsic("fmuladd", s, terms[0], b.fmul(k, doubles(log_of_two)))
        result = b.select(self.compare("<", x, doubles(math.inf)), result, x)
        at_most_zero = b.select(self.compare("==", x, doubles(0)), doubles(-math.inf), doubles(math.nan))
        return b.select(self.compare(">", x, doubles(0)), result, at_most_zero)
