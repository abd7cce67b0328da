"""The search's hottest loops, eight items at a time, which LLVM does not vectorise on its own.

They are written with LLVM's vector types, so it picks the instructions for whatever processor runs them.
Each may read, but ignores, the items up to the next multiple of eight.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from treesmith.runtime.intrinsics import cgutils, has_feature, in_every_lane, intrinsic, pointer_to, types
from treesmith.splitting.records import ENTRY_SHIFT, MISSING

LANES = 8

# For each set of lanes, as a byte: those lanes in order, and then the others.
LANES_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(np.uint32)

_I64, _I32, _I8 = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_FLOATS, _INTS, _MASK = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), _I32, ir.IntType(1)))


@intrinsic
def largest_finite(typing: Any, scores: Any, count: Any) -> Any:
    """The largest finite one of the first `count` scores, or minus infinity."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        def larger(a: ir.Value, b: ir.Value) -> ir.Value:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)  # b, if a is NaN

        lowest = _FLOATS([-np.inf] * LANES)
        tops = cgutils.alloca_once_value(builder, lowest)
        with cgutils.for_range_slice(builder, _I64(0), values[1], _I64(LANES)) as (i, _):
            lanes = _load(builder, pointer_to(context, builder, scores, values[0], i), _FLOATS)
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
        lanes = _load(builder, pointer_to(context, builder, scores, values[0], values[1]), _FLOATS)
        is_above = builder.fcmp_ordered(">=", lanes, _splat(builder, values[2]))
        is_below = builder.fcmp_ordered("<=", lanes, _splat(builder, values[3]))
        return _as_bits(builder, builder.and_(is_above, is_below))

    return types.uint64(scores, types.int64, types.float64, types.float64), generate


@intrinsic
def look_up(typing: Any, entries: Any, first: Any, moved_to: Any, middle: Any, moved: Any, place: Any) -> Any:
    """Write eight entries into `moved`, with their new positions and without CUT_BEFORE.

    Returns two bytes with a bit for each: does it land at `middle` or beyond, and had it CUT_BEFORE?
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        source, targets = pointer_to(context, builder, entries, values[0], values[1]), _INTS(None)
        for lane in map(_I32, range(LANES)):
            entry = builder.load(builder.gep(source, [lane]))
            index = builder.zext(builder.lshr(entry, _I32(ENTRY_SHIFT)), _I64)
            target = builder.load(pointer_to(context, builder, moved_to, values[2], index))
            targets = builder.insert_element(targets, target, lane)
        old = _load(builder, source, _INTS)
        new = builder.or_(targets, builder.and_(old, _INTS([MISSING] * LANES)))
        _store(builder, new, pointer_to(context, builder, moved, values[4], values[5]))
        sides = _as_bits(builder, builder.icmp_unsigned(">=", targets, _splat(builder, values[3])))
        return builder.or_(sides, builder.shl(_as_bits(builder, builder.trunc(old, _MASK)), _I64(LANES)))

    return types.int64(entries, types.int64, moved_to, types.uint32, moved, types.int64), generate


@intrinsic
def store_sides(typing: Any, moved: Any, first: Any, cuts: Any, left: Any, right: Any) -> Any:
    """Set CUT_BEFORE on eight entries from the bits of `cuts`, and store them on both sides.

    A side is a tuple: the order of the lanes, an array, and the place in it.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        lanes = _load(builder, pointer_to(context, builder, moved, values[0], values[1]), _INTS)
        bits = builder.lshr(_splat(builder, builder.trunc(values[2], _I32)), _INTS(list(range(LANES))))
        lanes, stores = builder.or_(lanes, builder.and_(bits, _INTS([1] * LANES))), []
        for kinds, side in ((left, values[3]), (right, values[4])):
            order, out, place = cgutils.unpack_tuple(builder, side)
            picks = _load(builder, pointer_to(context, builder, kinds[0], order), _INTS)
            address = pointer_to(context, builder, kinds[1], out, place)
            stores.append((_pick(builder, lanes, picks), address))
        for result, address in stores:
            _store(builder, result, address)

    return types.void(moved, types.int64, types.int64, left, right), generate


def _pick(builder: ir.IRBuilder, lanes: ir.Value, picks: ir.Value) -> ir.Value:
    """lanes[picks]. LLVM has no portable name for this, so it is told of x86's one instruction."""
    if has_feature("avx2"):
        signature = ir.FunctionType(_INTS, [_INTS, _INTS])
        shuffle = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx2.permd")
        return builder.call(shuffle, [lanes, picks])
    result = _INTS(None)
    for lane in map(_I32, range(LANES)):
        picked = builder.extract_element(lanes, builder.extract_element(picks, lane))
        result = builder.insert_element(result, picked, lane)
    return result


def _load(builder: ir.IRBuilder, place: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=4)


def _store(builder: ir.IRBuilder, lanes: ir.Value, place: ir.Value) -> None:
    builder.store(lanes, builder.bitcast(place, lanes.type.as_pointer()), align=4)


def _splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return in_every_lane(builder, value, LANES)


def _as_bits(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(flags, _I8), _I64)
