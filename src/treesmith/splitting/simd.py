"""Find the best of some scores, eight at a time, which LLVM does not vectorise on its own.

The loops are written with LLVM's vector types, so it picks the instructions for whatever processor runs them.
Each may read, but ignores, the items up to the next multiple of eight.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from treesmith.runtime.intrinsics import (
    cgutils,
    in_every_lane,
    lanes_as_bits,
    load_vector,
    pointer_to,
    types,
)
from treesmith.runtime.jit import intrinsic

LANES = 8

_I64, _I32 = ir.IntType(64), ir.IntType(32)
_FLOATS, _INTS = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), _I32))


@intrinsic
def largest_finite(typing: Any, scores: Any, count: Any) -> Any:
    """The largest finite one of the first `count` scores, or minus infinity."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        def larger(a: ir.Value, b: ir.Value) -> ir.Value:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)  # b, if a is NaN

        lowest = _FLOATS([-np.inf] * LANES)
        tops = cgutils.alloca_once_value(builder, lowest)
        with cgutils.for_range_slice(builder, _I64(0), values[1], _I64(LANES)) as (i, _):
            lanes = load_vector(builder, pointer_to(context, builder, scores, values[0], i), _FLOATS)
            first, stop = (_splat(builder, builder.sitofp(n, ir.DoubleType())) for n in (i, values[1]))
            places = builder.fadd(first, _FLOATS(list(map(float, range(LANES)))))
            is_wanted = builder.fcmp_ordered("<", places, stop)
            is_wanted = builder.and_(is_wanted, builder.fcmp_ordered("<", lanes, _FLOATS([np.inf] * LANES)))
            builder.store(larger(builder.select(is_wanted, lanes, lowest), builder.load(tops)), tops)
        top = builder.load(tops)
        for distance in (4, 2, 1):
            partners = _INTS([lane ^ distance for lane in range(LANES)])
            top = larger(top, builder.shuffle_vector(top, top, partners))
        return builder.extract_element(top, _I32(0))

    return types.float64(scores, types.int64), generate


@intrinsic
def lanes_within(typing: Any, scores: Any, first: Any, low: Any, high: Any) -> Any:
    """A bit for each of eight scores that lies from `low` to `high`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        lanes = load_vector(builder, pointer_to(context, builder, scores, values[0], values[1]), _FLOATS)
        is_above = builder.fcmp_ordered(">=", lanes, _splat(builder, values[2]))
        is_below = builder.fcmp_ordered("<=", lanes, _splat(builder, values[3]))
        return lanes_as_bits(builder, builder.and_(is_above, is_below))

    return types.uint64(scores, types.int64, types.float64, types.float64), generate


def _splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return in_every_lane(builder, value, LANES)
