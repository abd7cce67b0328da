"""Sixteen 32-bit words at a time, for the loops that LLVM does not vectorise on its own.

A set of lanes is a number with a bit for each. The arrays have PADDING, as a load may pass their last item.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from treesmith.runtime.intrinsics import (
    call_llvm,
    has_feature,
    in_every_lane,
    lanes_as_bits,
    load_vector,
    pointer_to,
    types,
    vector_type,
)
from treesmith.runtime.jit import inline_kernel, intrinsic
from treesmith.splitting.records import CUT_BEFORE, ENTRY_SHIFT, MISSING

WORD_LANES = 16
ALL_WORDS = 2**WORD_LANES - 1
HALF = WORD_LANES // 2

# For each set of eight lanes: those lanes in order, and then the others.
LANES_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(HALF) & 1, kind="stable").astype(np.uint32)

_I64, _I32, _I8, _FLAG = ir.IntType(64), ir.IntType(32), ir.IntType(8), ir.IntType(1)
_WORDS, _HALF_WORDS = ir.VectorType(_I32, WORD_LANES), ir.VectorType(_I32, HALF)


@intrinsic
def load_words(typing: Any, array: Any, first: Any) -> Any:
    """Bytes are widened to words."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(array.dtype.bitwidth), WORD_LANES)
        return builder.zext(load_vector(builder, pointer_to(context, builder, array, *values), kind), _WORDS)

    return _words_type()(array, types.int64), generate


@intrinsic
def look_up(typing: Any, entries: Any, first: Any, table: Any) -> Any:
    """The table's word for each entry. Single loads are quicker than a gather on many processors."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        source, words = pointer_to(context, builder, entries, values[0], values[1]), _WORDS(None)
        for lane in map(_I32, range(WORD_LANES)):
            entry = builder.load(builder.gep(source, [lane]))
            index = builder.zext(builder.lshr(entry, _I32(ENTRY_SHIFT)), _I64)
            word = builder.load(pointer_to(context, builder, table, values[2], index))
            words = builder.insert_element(words, word, lane)
        return words

    return _words_type()(entries, types.int64, table), generate


@intrinsic
def lanes_below(typing: Any, words: Any, limit: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return lanes_as_bits(builder, builder.icmp_unsigned("<", values[0], _splat(builder, values[1])))

    return types.int64(words, types.uint32), generate


@intrinsic
def lanes_with(typing: Any, words: Any, flag: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        flagged = builder.and_(values[0], _splat(builder, values[1]))
        return lanes_as_bits(builder, builder.icmp_unsigned("!=", flagged, _WORDS(None)))

    return types.int64(words, types.uint32), generate


@intrinsic
def with_flags(typing: Any, positions: Any, entries: Any, cut_lanes: Any) -> Any:
    """Shifted positions as entries: MISSING where the old entries are, and CUT_BEFORE in these lanes."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        missing = builder.and_(values[1], _WORDS([MISSING] * WORD_LANES))
        cuts = builder.lshr(_splat(builder, values[2]), _WORDS(list(range(WORD_LANES))))
        flags = builder.or_(missing, builder.and_(cuts, _WORDS([CUT_BEFORE] * WORD_LANES)))
        return builder.or_(values[0], flags)

    return positions(positions, entries, types.uint32), generate


@intrinsic
def destinations(typing: Any, to_right: Any, left: Any, right: Any) -> Any:
    """Each lane's position, shifted like an entry, if the two sides are filled from these positions on."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        flags, small = _as_flags(builder, values[0]), ir.VectorType(_I8, WORD_LANES)

        def moved_up(counts: ir.Value, distance: int) -> ir.Value:
            lanes = [WORD_LANES + lane - distance for lane in range(WORD_LANES)]
            return builder.shuffle_vector(small(None), counts, _WORDS(lanes))

        counts = moved_up(builder.zext(flags, small), 1)
        for distance in (1, 2, 4, 8):
            counts = builder.add(counts, moved_up(counts, distance))
        right_before = builder.zext(counts, _WORDS)
        left_before = builder.sub(_WORDS(list(range(WORD_LANES))), right_before)
        on_left = builder.add(_splat(builder, values[1]), left_before)
        on_right = builder.add(_splat(builder, values[2]), right_before)
        return builder.shl(builder.select(flags, on_right, on_left), _WORDS([ENTRY_SHIFT] * WORD_LANES))

    return _words_type()(types.int64, types.uint32, types.uint32), generate


@intrinsic
def store_words(typing: Any, array: Any, first: Any, words: Any, lanes: Any) -> Any:
    """Store only these lanes. Unless they are a constant for all, that is slow on some processors."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        _store(builder, values[2], pointer_to(context, builder, array, *values[:2]), values[3])

    return types.void(array, types.int64, words, types.int64), generate


@inline_kernel
def append_words(array: np.ndarray, first: int, words: Any, lanes: int, may_spill: bool) -> None:
    """Store the words of these lanes side by side. If it `may_spill`, it overwrites up to sixteen items."""
    if may_spill:
        _append(array, first, words, lanes, LANES_FIRST, True)
    else:
        _append(array, first, words, lanes, LANES_FIRST, False)


@intrinsic
def _append(typing: Any, array: Any, first: Any, words: Any, lanes: Any, orders: Any, may_spill: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        place = pointer_to(context, builder, array, *values[:2])
        if has_feature("avx512f"):
            arguments = values[2], _WORDS(None), _as_flags(builder, values[3])
            compressed = call_llvm(builder, "llvm.x86.avx512.mask.compress.v16i32", _WORDS, *arguments)
            parts = [(compressed, values[3])]
        else:
            table = pointer_to(context, builder, orders, values[4])
            parts = [_compressed_half(builder, values[2], values[3], table, first) for first in (0, HALF)]
        for packed, chosen in parts:
            count = builder.ctpop(chosen)
            filled = builder.sub(builder.shl(_I64(1), count), _I64(1))
            _store(builder, packed, place, builder.select(values[5], _I64(ALL_WORDS), filled))
            place = builder.gep(place, [count])

    return types.void(array, types.int64, words, types.int64, orders, types.boolean), generate


def _compressed_half(
    builder: ir.IRBuilder, words: ir.Value, lanes: ir.Value, orders: ir.Value, first: int
) -> tuple[ir.Value, ir.Value]:
    """Eight of the words with the chosen ones first, and the set of those."""
    half = builder.shuffle_vector(words, words, _HALF_WORDS(list(range(first, first + HALF))))
    chosen = builder.and_(builder.lshr(lanes, _I64(first)), _I64(2**HALF - 1))
    picks = load_vector(builder, builder.gep(orders, [builder.mul(chosen, _I64(HALF))]), _HALF_WORDS)
    if has_feature("avx2"):  # LLVM has no portable name for this
        return call_llvm(builder, "llvm.x86.avx2.permd", _HALF_WORDS, half, picks), chosen
    result = _HALF_WORDS(None)
    for lane in map(_I32, range(HALF)):
        picked = builder.extract_element(half, builder.extract_element(picks, lane))
        result = builder.insert_element(result, picked, lane)
    return result, chosen


def _words_type() -> Any:
    return vector_type(types.uint32, WORD_LANES)


def _store(builder: ir.IRBuilder, words: ir.Value, place: ir.Value, lanes: ir.Value) -> None:
    count = words.type.count
    arguments = (
        words,
        builder.bitcast(place, words.type.as_pointer()),
        _I32(4),
        _as_flags(builder, lanes, count),
    )
    call_llvm(builder, f"llvm.masked.store.v{count}i32.p0", ir.VoidType(), *arguments)


def _splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return in_every_lane(builder, value, WORD_LANES)


def _as_flags(builder: ir.IRBuilder, lanes: ir.Value, count: int = WORD_LANES) -> ir.Value:
    return builder.bitcast(builder.trunc(lanes, ir.IntType(count)), ir.VectorType(_FLAG, count))
