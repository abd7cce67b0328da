"""Machine code for a formula, written as vector instructions for LLVM through llvmlite.

Going through Numba's own front end would take ten times as long, and leave vectorising to chance.
"""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from llvmlite.ir import Value

from treesmith.compiler.codegen.special import special_function_address
from treesmith.compiler.ir.graph import CLASS, Expr, reachable
from treesmith.compiler.ir.operations import OPERATIONS, OVER_CLASSES
from treesmith.compiler.program import BLOCK
from treesmith.runtime.intrinsics import in_every_lane
from treesmith.runtime.machine_code import collector_paused, lock
from treesmith.runtime.processors import host

N_LANES = 8 if "avx512f" in host().features else 4
DOUBLE, INDEX, LANE, FLAG = ir.DoubleType(), ir.IntType(64), ir.IntType(32), ir.IntType(1)
SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class MachineCode(NamedTuple):
    """A compiled function, which is kept for as long as the process runs."""

    address: int
    n_results: int
    n_stored: int  # how many numbers its passes keep for each row
    engine: llvm.ExecutionEngine  # owns the memory at the address


_compiled: dict[tuple, MachineCode] = {}


def machine_code(emitter_class: type["Emitter"], *arguments: Hashable) -> MachineCode:
    """The function that an emitter writes for these arguments, compiled at the first request."""
    key = (emitter_class, *arguments)
    with lock:
        if (code := _compiled.get(key)) is None:
            with collector_paused():
                code = _compiled[key] = _compile(emitter_class(), arguments)
    return code


def _compile(emitter: "Emitter", arguments: tuple) -> MachineCode:
    n_results = emitter.write(*arguments)
    machine = host().machine(emitter.optimisation)
    emitter.module.triple = machine.triple
    module = llvm.parse_assembly(str(emitter.module), llvm.create_context())
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return MachineCode(engine.get_function_address("formula"), n_results, emitter.n_stored, engine)


@lru_cache(maxsize=512)  # a constant remembers its text, which is slow to make
def _constant_vector(kind: ir.Type, n_lanes: int, value: float) -> ir.Constant:
    return ir.Constant(ir.VectorType(kind, n_lanes), [value] * n_lanes)


class Emitter(ABC):
    """Writes `void formula(double *left, double *node, double *out, int64 count)`, some lanes at a time."""

    optimisation = 1
    n_lanes = N_LANES
    more_arguments: tuple[ir.Type, ...] = ()
    write: Callable[..., int]  # writes the function's body, and returns the number of its results

    def __init__(self) -> None:
        self.module = ir.Module()
        self.vector = ir.VectorType(DOUBLE, self.n_lanes)
        self.n_stored = 0
        signature = ir.FunctionType(ir.VoidType(), [*[DOUBLE.as_pointer()] * 3, INDEX, *self.more_arguments])
        self.function = ir.Function(self.module, signature, "formula")
        self.function.attributes.add("nounwind")
        self.left, self.node, self.out, self.count = self.function.args[:4]
        for pointer in (self.left, self.node, self.out):
            pointer.add_attribute("noalias")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.first_lane = INDEX(0)  # the counter of the loop over `count`
        self.class_code = INDEX(0)  # the counter of a loop over the classes
        self.values: dict[Expr, Value] = {}
        self.logarithms_to_write_out = 0  # how many more go inline; see `logarithm`

    @abstractmethod
    def leaf(self, leaf: Expr) -> Value:
        """The lanes of a value that the function is given."""

    def doubles(self, value: float) -> ir.Constant:
        return _constant_vector(DOUBLE, self.n_lanes, float(value))

    def _integers(self, value: int) -> ir.Constant:
        return _constant_vector(INDEX, self.n_lanes, value)

    def emit_all(self, steps: list[Expr]) -> None:
        for expr in steps:
            if expr.op in OVER_CLASSES:
                self.values[expr] = self._over_classes(expr)
            elif expr.args:
                self.values[expr] = OPERATIONS[expr.op].emit(self, *[self.values[arg] for arg in expr.args])
            elif expr.op != "constant":
                self.values[expr] = self.leaf(expr)
            elif expr.is_bool:
                self.values[expr] = _constant_vector(FLAG, self.n_lanes, int(expr.detail))
            else:
                self.values[expr] = self.doubles(expr.detail)

    def repeat(
        self, starts: list[Value], body: Callable[..., list[Value]], goes_on: Callable[..., Value]
    ) -> list[Value]:
        """Run `states = body(count, states)` once, and again while `goes_on(count + 1, states)`."""
        builder = self.builder
        before, top = builder.block, self.function.append_basic_block()
        builder.branch(top)
        builder.position_at_end(top)
        count, *states = phis = [builder.phi(start.type) for start in (INDEX(0), *starts)]
        results = body(count, states)
        following = builder.add(count, INDEX(1))
        is_unfinished = goes_on(following, results)
        for phi, first, later in zip(phis, (INDEX(0), *starts), (following, *results), strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        after = self.function.append_basic_block()
        builder.cbranch(is_unfinished, top, after)
        builder.position_at_end(after)
        return results

    def loop(self, stop: Value, step: int, body: Callable[..., Value], start: Value = None) -> Value:
        """`for i in range(0, stop, step): carried = body(i, carried)`, which runs at least once."""
        builder = self.builder

        def once(count: Value, states: list[Value]) -> list[Value]:
            return [body(builder.mul(count, INDEX(step)), *states or [None])][: len(states)]

        def goes_on(count: Value, _: list[Value]) -> Value:
            return builder.icmp_signed("<", builder.mul(count, INDEX(step)), stop)

        return next(iter(self.repeat([] if start is None else [start], once, goes_on)), None)

    def emit_for_class(self, expr: Expr, code: Value) -> Value:
        """The expression's lanes for one class. What does not vary by class must have been emitted."""
        self.class_code = code
        self.emit_all(reachable([expr], lambda step: step.varies & CLASS))
        return self.values[expr]

    def _over_classes(self, expr: Expr) -> Value:
        op, start = OVER_CLASSES[expr.op]

        def add_class(code: Value, so_far: Value) -> Value:
            return OPERATIONS[op].emit(self, so_far, self.emit_for_class(expr.args[0], code))

        return self.loop(INDEX(expr.detail), 1, add_class, self.doubles(start))

    def place_of(self, first: int, expr: Expr) -> Value:
        """The place of a value that starts at `first`, and has one place for each class if it varies so."""
        return self.builder.add(self.class_code, INDEX(first)) if expr.varies & CLASS else INDEX(first)

    def lanes_at(self, buffer: Value, slot: Value) -> Value:
        """A pointer to the current lanes of one slot of `left` or `out`."""
        start = self.builder.add(self.builder.mul(slot, INDEX(BLOCK)), self.first_lane)
        return self.builder.bitcast(self.builder.gep(buffer, [start]), self.vector.as_pointer())

    def left_value(self, slot: Value) -> Value:
        return self.builder.load(self.lanes_at(self.left, slot), align=8)

    def node_value(self, place: Value) -> Value:
        return self.spread(self.builder.load(self.builder.gep(self.node, [place])))

    def spread(self, value: Value) -> Value:
        return in_every_lane(self.builder, value, self.n_lanes)

    def _call(self, name: str, kind: ir.Type, arguments: Sequence[Value]) -> Value:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(kind, [x.type for x in arguments]), name)
        return self.builder.call(self.module.globals[name], arguments)

    # What the table of operations calls.

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        return self._call(f"llvm.{name}.v{self.n_lanes}f64", self.vector, arguments)

    def c_function(self, name: str, *arguments: Value, extra: Sequence[Value] = ()) -> Value:
        result = ir.Constant(self.vector, ir.Undefined)
        for lane in map(LANE, range(self.n_lanes)):
            scalars = [self.builder.extract_element(x, lane) for x in arguments]
            result = self.builder.insert_element(result, self._call(name, DOUBLE, [*scalars, *extra]), lane)
        return result

    def special_function(self, name: str, *arguments: Value) -> Value:
        llvm.add_symbol(f"scipy_{name}", special_function_address(name, len(arguments)))
        return self.c_function(f"scipy_{name}", *arguments, extra=[LANE(0)])

    def compare(self, symbol: str, a: Value, b: Value) -> Value:
        return (self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered)(symbol, a, b)

    def extreme(self, symbol: str, a: Value, b: Value, keeps_nan: bool) -> Value:
        """`b` if it beats `a`, else `a`. Python's max and min pass over a NaN in `b`; NumPy's do not."""
        best = self.builder.select(self.compare(symbol, b, a), b, a)
        return self.builder.select(self.compare("!=", b, b), b, best) if keeps_nan else best

    def number(self, flag: Value) -> Value:
        return self.builder.select(flag, self.doubles(1), self.doubles(0))

    def logarithm(self, x: Value, log_of_two: float, log_of_e: float) -> Value:
        """Written out for the first few in the loop over cuts, and called beyond, to keep compiling quick."""
        if self.logarithms_to_write_out > 0:
            self.logarithms_to_write_out -= 1
            return self._logarithm_series(x, log_of_two, log_of_e)
        name = f"logarithm_{log_of_e}"
        if name not in self.module.globals:
            function = ir.Function(self.module, ir.FunctionType(self.vector, [self.vector]), name)
            function.linkage = "internal"
            outer, self.builder = self.builder, ir.IRBuilder(function.append_basic_block())
            self.builder.ret(self._logarithm_series(function.args[0], log_of_two, log_of_e))
            self.builder = outer
        return self._call(name, self.vector, [x])

    def _logarithm_series(self, x: Value, log_of_two: float, log_of_e: float) -> Value:
        """For x = 2**k * m with m near 1: k * log(2) + 2 * atanh((m - 1) / (m + 1)), as a series."""
        b = self.builder
        is_tiny = self.compare("<", x, self.doubles(2.0**-1000))  # denormal numbers have no exponent to read
        bits = b.bitcast(
            b.select(is_tiny, b.fmul(x, self.doubles(2.0**100)), x), ir.VectorType(INDEX, self.n_lanes)
        )
        root_half, one, two_to_52 = 0x3FE6A09E667F3BCD, 0x3FF << 52, 0x433 << 52
        bits = b.add(bits, self._integers(one - root_half))
        m = b.bitcast(
            b.add(b.and_(bits, self._integers((1 << 52) - 1)), self._integers(root_half)), self.vector
        )
        k = b.bitcast(b.or_(b.lshr(bits, self._integers(52)), self._integers(two_to_52)), self.vector)
        k = b.fsub(k, b.select(is_tiny, self.doubles(2.0**52 + 1123), self.doubles(2.0**52 + 1023)))
        s = b.fdiv(b.fsub(m, self.doubles(1)), b.fadd(m, self.doubles(1)))
        power, terms = b.fmul(s, s), [self.doubles(2 * log_of_e / (2 * i + 1)) for i in range(10)]
        while len(terms) > 1:  # in pairs, so that the steps do not all wait for each other
            firsts = range(0, len(terms) - 1, 2)
            pairs = [self.intrinsic("fmuladd", terms[i + 1], power, terms[i]) for i in firsts]
            power, terms = b.fmul(power, power), pairs + terms[2 * len(pairs) :]
        result = self.intrinsic("fmuladd", s, terms[0], b.fmul(k, self.doubles(log_of_two)))
        result = b.select(self.compare("<", x, self.doubles(math.inf)), result, x)
        at_most_zero = b.select(
            self.compare("==", x, self.doubles(0)), self.doubles(-math.inf), self.doubles(math.nan)
        )
        return b.select(self.compare(">", x, self.doubles(0)), result, at_most_zero)
