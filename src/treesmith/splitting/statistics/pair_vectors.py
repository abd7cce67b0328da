"""An item of a `PairTable` in one vector register, so that each operation serves both of its columns."""

from typing import Any

from llvmlite import ir

from treesmith.runtime.intrinsics import intrinsic, lane_by_lane, pointer_to, types, vector_type

_PAIR = ir.VectorType(ir.DoubleType(), 2)
_LANES = [ir.IntType(32)(lane) for lane in range(2)]


@intrinsic
def pair_of(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pair = builder.insert_element(_PAIR(None), values[0], _LANES[0])
        return builder.insert_element(pair, values[1], _LANES[1])

    return vector_type(types.float64, 2)(types.float64, types.float64), generate


@intrinsic
def as_complex(typing: Any, pair: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        number = context.make_complex(builder, types.complex128)
        number.real, number.imag = (builder.extract_element(values[0], lane) for lane in _LANES)
        return number._getvalue()

    return types.complex128(pair), generate


@intrinsic
def load_pair(typing: Any, pairs: Any, index: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        place = pointer_to(context, builder, pairs, *values)
        return builder.load(builder.bitcast(place, _PAIR.as_pointer()), align=8)

    return vector_type(types.float64, 2)(pairs, types.uint64), generate


@intrinsic
def store_pair(typing: Any, pairs: Any, index: Any, pair: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        place = pointer_to(context, builder, pairs, *values[:2])
        builder.store(values[2], builder.bitcast(place, _PAIR.as_pointer()), align=8)

    return types.void(pairs, types.uint64, pair), generate


@intrinsic
def magnitudes(typing: Any, pair: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        signature = ir.FunctionType(_PAIR, [_PAIR])
        return builder.call(builder.module.declare_intrinsic("llvm.fabs.v2f64", (), signature), values)

    return pair(pair), generate


plus = lane_by_lane(ir.IRBuilder.fadd)
minus = lane_by_lane(ir.IRBuilder.fsub)
times = lane_by_lane(ir.IRBuilder.fmul)
