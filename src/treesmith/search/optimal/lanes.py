"""A vector of whole numbers as a type for kernels, so that one pass over the rows serves many groups of them.

A *lane* is one item of the vector. A set of lanes is an integer with a bit for each. An array of lanes is
flat, and its *slot* i is the i-th run of `N_LANES` items.
"""

from typing import Any

from llvmlite import ir

from treesmith.runtime.intrinsics import (
    in_every_lane,
    lane_by_lane,
    pointer_to,
    types,
    vector_type,
)
from treesmith.runtime.jit import intrinsic

N_LANES = 32
ALL_LANES = 2**N_LANES - 1

Lanes = Any  # a vector, which exists only in machine code

_WORD, _BITS, _FLAGS = ir.IntType(64), ir.IntType(N_LANES), ir.VectorType(ir.IntType(1), N_LANES)


@intrinsic
def load(typing: Any, array: Any, slot: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.load(_slot_address(context, builder, array, *values), align=4)

    return vector_type(array.dtype, N_LANES)(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, slot: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], _slot_address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, lanes), generate


@intrinsic
def splat(typing: Any, array: Any, number: Any) -> Any:
    """The number in every lane, with the type of the array's items."""
    kind = vector_type(array.dtype, N_LANES)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return in_every_lane(builder, values[1], N_LANES)

    return kind(array, array.dtype), generate


@intrinsic
def where(typing: Any, chosen: Any, a: Any, b: Any) -> Any:
    """`a` in the chosen lanes, and `b` in the others."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.select(builder.bitcast(values[0], _FLAGS), values[1], values[2])

    return a(types.uint32, a, b), generate


@intrinsic
def exceeds(typing: Any, a: Any, b: Any) -> Any:
    """The set of lanes in which a > b."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.icmp_signed(">", *values), _BITS)

    return types.uint32(a, b), generate


add = lane_by_lane(ir.IRBuilder.add)
subtract = lane_by_lane(ir.IRBuilder.sub)
larger = lane_by_lane(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
smaller = lane_by_lane(lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))


def _slot_address(
    context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value, slot: ir.Value
) -> ir.Value:
    first = pointer_to(context, builder, kind, array, builder.mul(slot, _WORD(N_LANES)))
    return builder.bitcast(first, vector_type(kind.dtype, N_LANES).vector.as_pointer())
