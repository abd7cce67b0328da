"""The loops of prediction that LLVM does not vectorise on its own, written with its portable vector types."""

from typing import Any

from llvmlite import ir

from treesmith.runtime.intrinsics import cgutils, has_feature, in_every_lane, pointer_to, types
from treesmith.runtime.jit import intrinsic
from treesmith.tree.tiles.layout import SLOT, TILE

LANES = 8  # floats
FORK_WORDS = 10  # the place that a fork begins at; then the plane, rank and right side of each of its splits

_I64, _I32, _I8 = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)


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
        n_vectors = 4  # they stay in registers, beside the fork's seven constants
        kind = ir.VectorType(_I8, width)
        n_forks = cgutils.unpack_tuple(builder, context.make_array(forks)(context, builder, values[0]).shape)[
            0
        ]
        held = [cgutils.alloca_once(builder, kind) for _ in range(n_vectors)]
        with cgutils.for_range_slice(builder, _I64(0), _I64(TILE), _I64(width * n_vectors)) as (first, _):
            for vector in held:
                builder.store(kind(None), vector)
            plane_zero = pointer_to(context, builder, planes, values[1], first)
            with cgutils.for_range(builder, n_forks) as loop:
                fork = pointer_to(
                    context, builder, forks, values[0], builder.mul(loop.index, _I64(FORK_WORDS))
                )
                _pass_fork(builder, fork, plane_zero, held, kind)
            out = builder.bitcast(pointer_to(context, builder, places, values[2], first), kind.as_pointer())
            for k, vector in enumerate(held):
                builder.store(builder.load(vector), builder.gep(out, [_I64(k)]), align=1)

    return types.void(forks, planes, places), generate


def _pass_fork(builder: ir.IRBuilder, fork: ir.Value, plane_zero: ir.Value, held: list, kind: Any) -> None:
    words = [builder.load(builder.gep(fork, [_I64(k)])) for k in range(FORK_WORDS)]
    # A word holds its byte four times over, as a word is spread over a vector by the load alone.
    constants = [builder.bitcast(in_every_lane(builder, word, kind.count // 4), kind) for word in words]
    for k, vector in enumerate(held):
        goes_right = []
        for split in (1, 4, 7):
            offset = builder.add(builder.zext(words[split], _I64), _I64(k * kind.count))
            ranks = _load(builder, builder.gep(plane_zero, [offset]), kind)
            goes_right.append(builder.icmp_signed(">", ranks, constants[split + 1]))
        place = builder.load(vector)
        is_here = builder.icmp_unsigned("==", place, constants[0])
        is_right = builder.and_(is_here, goes_right[0])
        place = builder.select(builder.and_(is_here, goes_right[1]), constants[6], place)
        place = builder.select(is_right, constants[3], place)
        builder.store(builder.select(builder.and_(is_right, goes_right[2]), constants[9], place), vector)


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
