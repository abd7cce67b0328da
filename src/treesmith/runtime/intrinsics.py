"""Single machine operations that Numba has no name for. Each gives its signature and its code generator."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from treesmith.runtime.jit import intrinsic
from treesmith.runtime.lazy import LazyModule

# An intrinsic's body runs only when it is compiled, and nothing else should wait for Numba to be imported.
types: Any = LazyModule("numba.types")
cgutils: Any = LazyModule("numba.core.cgutils")
_values: Any = LazyModule("treesmith.runtime.backend.values")
_translation: Any = LazyModule("treesmith.runtime.backend.translation")

_WORD = ir.IntType(64)


def has_feature(name: str) -> bool:
    """Whether the processor that the code is for has some instructions, such as "avx2" or "avx512f"."""
    return name in _translation.Translator.current.processor.features


def vector_type(item: Any, n_lanes: int) -> Any:
    """Numba's type for a vector of such items, which kernels may hold. Its `vector` is LLVM's type."""
    return _values.Vector(item, n_lanes)


def pointer_to(
    context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value, index: ir.Value | None = None
) -> ir.Value:
    """Generate the address of an item of a contiguous array, by default the first."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index or _WORD(0)])


def in_every_lane(builder: ir.IRBuilder, value: ir.Value, n_lanes: int) -> ir.Value:
    """Generate a vector that holds the value in each of its lanes."""
    first = builder.insert_element(ir.VectorType(value.type, n_lanes)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), n_lanes)(None))


def load_vector(builder: ir.IRBuilder, place: ir.Value, kind: ir.VectorType) -> ir.Value:
    """Generate the load of a vector from an address that need not be aligned."""
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


def store_vector(builder: ir.IRBuilder, vector: ir.Value, place: ir.Value) -> None:
    builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=1)


def lanes_as_bits(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    """Generate a 64-bit word with a bit for each lane of a vector of flags."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _WORD)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Generate a call of one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def lane_by_lane(operation: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    """The intrinsic that applies one of LLVM's operations to two vectors of one type."""

    def typed(typing: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, values: operation(builder, *values)

    return intrinsic(typed)


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address, such as a formula, with a tuple of arrays and 64-bit integers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        words = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        for i, kind in enumerate(arguments):
            if isinstance(kind, types.Array):
                words[i] = pointer_to(context, builder, kind, words[i])
        function = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), words)

    return types.void(types.int64, arguments), generate


@intrinsic
def enter(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the entry point at an address, with a tuple of structs, records and 64-bit integers."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        words = builder.ptrtoint(cgutils.alloca_once(builder, ir.ArrayType(_WORD, len(arguments))), _WORD)
        _values.store_words(builder, words, cgutils.unpack_tuple(builder, values[1]))
        function = ir.FunctionType(cgutils.int32_t, [_WORD])
        status = builder.call(builder.inttoptr(values[0], function.as_pointer()), [words])
        with cgutils.if_unlikely(builder, cgutils.is_true(builder, status)):
            context.call_conv.return_exc(builder)

    return types.void(types.int64, arguments), generate


@intrinsic
def struct_at(typing: Any, like: Any, address: Any) -> Any:
    """The struct at an address, which is of the same class as `like`."""
    return like(like, types.int64), lambda context, builder, signature, values: values[1]


@intrinsic
def claim(typing: Any, counter: Any, count: Any) -> Any:
    """Add to counter[0] atomically, and return what it held."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        place = pointer_to(context, builder, counter, values[0])
        return builder.atomic_rmw("add", place, values[1], "monotonic")

    return types.int64(counter, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.uint64), generate


@intrinsic
def highest_bit(typing: Any, word: Any) -> Any:
    """The position of the highest bit that is set."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.sub(_WORD(63), builder.ctlz(values[0], ir.IntType(1)(1)))

    return types.int64(types.uint64), generate


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), generate


@intrinsic
def copy_words(typing: Any, source: Any, target: Any, count: Any) -> Any:
    """target[:count] = source[:count] for 32-bit words that do not overlap."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        read_at = pointer_to(context, builder, source, values[0])
        write_at = pointer_to(context, builder, target, values[1])
        cgutils.raw_memcpy(builder, write_at, read_at, values[2], 4)

    return types.void(source, target, types.int64), generate


@intrinsic
def add_pair(typing: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
    """Add two floats at source[j] to two at target[i] in one step. A complex number is two floats."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        place = pointer_to(context, builder, target, values[0], values[1])
        total = load_vector(builder, place, pair)
        term = load_vector(builder, pointer_to(context, builder, source, values[2], values[3]), pair)
        store_vector(builder, builder.fadd(total, term), place)

    return types.void(target, types.uint64, source, types.uint64), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into every level of the data cache, for reading."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        place = pointer_to(context, builder, array, values[0], values[1])
        byte = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], signature)
        builder.call(function, [builder.bitcast(place, byte), flag(0), flag(3), flag(1)])

    return types.void(array, types.uint64), generate
