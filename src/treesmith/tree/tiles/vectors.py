"""The loops of prediction that LLVM does not vectorise on its own, written with its portable vector types."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from treesmith.runtime.intrinsics import cgutils, has_feature, in_every_lane, pointer_to, types
from treesmith.runtime.jit import intrinsic
from treesmith.tree.tiles.layout import SLOT, TILE

LANES = 8  # floats
FORK_DEPTH = 4
FORK_SPLITS = 2**FORK_DEPTH - 1
# A fork's words: where each split's plane begins; its place, and each level's move; and each split's byte.
FORK_WORDS = FORK_SPLITS + 1 + FORK_DEPTH + FORK_SPLITS

_I64, _I32, _I8 = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_KEYS = ir.VectorType(_I64, 32)


@intrinsic
def count_below(typing: Any, numbers: Any, first: Any, value: Any) -> Any:
    """How many of eight numbers are below the value."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        lanes = _load(builder, pointer_to(context, builder, numbers, values[0], values[1]), _FLOATS)
        are_below = builder.fcmp_ordered("<", lanes, in_every_lane(builder, values[2], LANES))
        return builder.ctpop(builder.zext(builder.bitcast(are_below, _I8), _I64))

    return types.uint64(numbers, types.uint64, types.float64), generate


@intrinsic
def pass_forks(typing: Any, forks: Any, planes: Any, places: Any) -> Any:
    """Write the place, a byte, at which each row of a tile comes out of some forks. See `crowns.py`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        width = 64 if has_feature("avx512bw") else 32 if has_feature("avx2") else 16
        n_vectors = 4  # they share the reading of a fork
        kind = ir.VectorType(_I8, width)
        held = [cgutils.alloca_once(builder, kind) for _ in range(n_vectors)]
        with cgutils.for_range_slice(builder, _I64(0), _I64(TILE), _I64(width * n_vectors)) as (first, _):
            for vector in held:
                builder.store(kind(None), vector)
            plane_zero = pointer_to(context, builder, planes, values[1], first)
            with cgutils.for_range(builder, _length(context, builder, forks, values[0])) as loop:
                fork = pointer_to(
                    context, builder, forks, values[0], builder.mul(loop.index, _I64(FORK_WORDS))
                )
                _pass_fork(builder, fork, plane_zero, held, kind)
            out = builder.bitcast(pointer_to(context, builder, places, values[2], first), kind.as_pointer())
            for k, vector in enumerate(held):
                builder.store(builder.load(vector), builder.gep(out, [_I64(k)]), align=1)

    return types.void(forks, planes, places), generate


def _pass_fork(builder: ir.IRBuilder, fork: ir.Value, plane_zero: ir.Value, held: list, kind: Any) -> None:
    """At each level, the turns so far select each row's byte and its split's, for a single comparison."""
    words = [builder.load(builder.gep(fork, [_I64(k)])) for k in range(FORK_WORDS)]
    planes = [builder.gep(plane_zero, [builder.zext(word, _I64)]) for word in words[:FORK_SPLITS]]
    # A word holds its byte four times over, as a word is spread over a vector by the load alone.
    spread = [builder.bitcast(in_every_lane(builder, word, kind.count // 4), kind) for word in words]
    fork_place, *moves = spread[FORK_SPLITS:-FORK_SPLITS]

    def select(choices: list[ir.Value], turns: list[ir.Value]) -> ir.Value:
        for turn in reversed(turns):
            choices = [builder.select(turn, choices[k + 1], choices[k]) for k in range(0, len(choices), 2)]
        return choices[0]

    for k, vector in enumerate(held):
        place = builder.load(vector)
        is_here = builder.icmp_unsigned("==", place, fork_place)
        turns: list[ir.Value] = []
        for level, move in enumerate(moves):
            splits = slice(2**level - 1, 2 ** (level + 1) - 1)
            bytes_ = [
                _load(builder, builder.gep(plane, [_I64(k * kind.count)]), kind) for plane in planes[splits]
            ]
            is_above = builder.icmp_signed(
                ">", select(bytes_, turns), select(spread[-FORK_SPLITS:][splits], turns)
            )
            turns.append(builder.and_(is_here, is_above))
            place = builder.select(turns[-1], builder.add(place, move), place)
        builder.store(place, vector)


@intrinsic
def compare_keys(typing: Any, keys: Any, shift: Any, threshold: Any, plane: Any) -> Any:
    """Mark the rows whose keys, less the shift, are at most the threshold."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        shifts, thresholds = (in_every_lane(builder, value, _KEYS.count) for value in values[1:3])

        def goes_left(first: ir.Value) -> ir.Value:
            lanes = _load(builder, pointer_to(context, builder, keys, values[0], first), _KEYS)
            return builder.icmp_unsigned("<=", builder.sub(lanes, shifts), thresholds)

        _mark(builder, pointer_to(context, builder, plane, values[3]), goes_left)

    return types.void(keys, types.uint64, types.uint64, plane), generate


@intrinsic
def compare_set(typing: Any, keys: Any, bits: Any, plane: Any) -> Any:
    """Mark the rows whose keys number a bit that is set. A larger key counts as the last bit's."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        last, ones = _KEYS([63] * _KEYS.count), _KEYS([1] * _KEYS.count)

        def goes_left(first: ir.Value) -> ir.Value:
            lanes = _load(builder, pointer_to(context, builder, keys, values[0], first), _KEYS)
            lanes = builder.select(builder.icmp_unsigned("<", lanes, last), lanes, last)
            shifted = builder.lshr(in_every_lane(builder, values[1], _KEYS.count), lanes)
            return builder.icmp_unsigned("!=", builder.and_(shifted, ones), _KEYS(None))

        _mark(builder, pointer_to(context, builder, plane, values[2]), goes_left)

    return types.void(keys, types.uint64, plane), generate


@intrinsic
def compare_sum(typing: Any, tile: Any, weights: Any, offsets: Any, threshold: Any, plane: Any) -> Any:
    """Mark the rows whose weighted sums, added from the first term on, are at most the threshold."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), _KEYS.count)
        totals = cgutils.alloca_once(builder, kind)

        def goes_left(first: ir.Value) -> ir.Value:
            builder.store(kind(None), totals)
            with cgutils.for_range(builder, _length(context, builder, weights, values[1])) as loop:
                weight = builder.load(pointer_to(context, builder, weights, values[1], loop.index))
                offset = builder.load(pointer_to(context, builder, offsets, values[2], loop.index))
                place = pointer_to(
                    context, builder, tile, values[0], builder.add(builder.zext(offset, _I64), first)
                )
                term = builder.fmul(in_every_lane(builder, weight, kind.count), _load(builder, place, kind))
                builder.store(builder.fadd(builder.load(totals), term), totals)
            return builder.fcmp_ordered(
                "<=", builder.load(totals), in_every_lane(builder, values[3], kind.count)
            )

        _mark(builder, pointer_to(context, builder, plane, values[4]), goes_left)

    return types.void(tile, weights, offsets, types.float64, plane), generate


def _mark(builder: ir.IRBuilder, plane: ir.Value, are_marked: Callable[[ir.Value], ir.Value]) -> None:
    """Write -1 for the marked rows of a tile, and 0 for the others."""
    kind = ir.VectorType(_I8, _KEYS.count)
    with cgutils.for_range_slice(builder, _I64(0), _I64(TILE), _I64(kind.count)) as (first, _):
        marks = builder.sext(are_marked(first), kind)
        builder.store(marks, builder.bitcast(builder.gep(plane, [first]), kind.as_pointer()), align=1)


def _length(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value) -> ir.Value:
    return builder.extract_value(context.make_array(kind)(context, builder, array).shape, 0)


@intrinsic
def add_terms(typing: Any, weights: Any, starts: Any, terms: Any, n_terms: Any, out: Any, row: Any) -> Any:
    """Write the weighted sums of eight rows, from `row` on, each added from the first term on.

    Row i has the weights from `starts[i]` on, and its values in successive slots of `terms`. Eight rows'
    weights are transposed, eight at a time, which is faster than gathering them.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        rows = []
        for lane in range(LANES):
            start = builder.load(
                pointer_to(context, builder, starts, values[1], builder.add(values[5], _I64(lane)))
            )
            rows.append(pointer_to(context, builder, weights, values[0], builder.zext(start, _I64)))
        totals = cgutils.alloca_once_value(builder, _FLOATS(None))
        with cgutils.for_range_slice(builder, _I64(0), values[3], _I64(LANES)) as (first, _):
            by_row = [_load(builder, builder.gep(own, [first]), _FLOATS) for own in rows]
            total = builder.load(totals)
            for k, weight in enumerate(_transposed(builder, by_row)):
                slot = builder.add(builder.mul(builder.add(first, _I64(k)), _I64(SLOT)), values[5])
                term = _load(builder, pointer_to(context, builder, terms, values[2], slot), _FLOATS)
                total = builder.fadd(total, builder.fmul(weight, term))
            builder.store(total, totals)
        place = builder.bitcast(pointer_to(context, builder, out, values[4], values[5]), _FLOATS.as_pointer())
        builder.store(builder.load(totals), place, align=8)

    return types.void(weights, starts, terms, types.int64, out, types.int64), generate


def _transposed(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """Each round swaps one bit of the row's number with the same bit of the lane's."""
    for bit in (4, 2, 1):
        low = [LANES + (lane ^ bit) if lane & bit else lane for lane in range(LANES)]
        picks = [ir.VectorType(_I32, LANES)([lane + shift for lane in low]) for shift in (0, bit)]
        rows = [
            builder.shuffle_vector(rows[k & ~bit], rows[k | bit], picks[k & bit > 0]) for k in range(LANES)
        ]
    return rows


def _load(builder: ir.IRBuilder, place: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)
