"""Read a `PairTable` in a kernel: by slot, or an item in one vector register, to work on both its columns."""

from typing import Any

import numpy as np
from llvmlite import ir

from treesmith.runtime.intrinsics import (
    call_llvm,
    lane_by_lane,
    load_vector,
    pointer_to,
    store_vector,
    types,
    vector_type,
)
from treesmith.runtime.jit import inline_kernel, intrinsic

_PAIR = ir.VectorType(ir.DoubleType(), 2)
_LANES = [ir.IntType(32)(lane) for lane in range(2)]


@inline_kernel
def slot_floats(pairs: np.ndarray, slot: int) -> np.ndarray:
    """A contiguous view in which a slot's value for item i is at 2 * i."""
    return pairs[slot >> 1].view(np.float64)[slot & 1 :]


@inline_kernel
def first_sum(pair: complex, is_wide: bool) -> float:
    """The first column in a pair, with its low part if it has one. In the first pair that is the weight."""
    return pair.real + pair.imag if is_wide else pair.real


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
        return load_vector(builder, pointer_to(context, builder, pairs, *values), _PAIR)

    return vector_type(types.float64, 2)(pairs, types.uint64), generate


@intrinsic
def store_pair(typing: Any, pairs: Any, index: Any, pair: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        store_vector(builder, values[2], pointer_to(context, builder, pairs, *values[:2]))

    return types.void(pairs, types.uint64, pair), generate


@intrinsic
def magnitudes(typing: Any, pair: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "llvm.fabs.v2f64", _PAIR, *values)

    return pair(pair), generate


plus = lane_by_lane(ir.IRBuilder.fadd)
minus = lane_by_lane(ir.IRBuilder.fsub)
times = lane_by_lane(ir.IRBuilder.fmul)
