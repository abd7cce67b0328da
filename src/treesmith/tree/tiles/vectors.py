"""The loops of prediction that LLVM does not vectorise on its own, written with its portable vector types."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from treesmith.runtime.intrinsics import (
    call_llvm,
    cgutils,
    has_feature,
    in_every_lane,
    lanes_as_bits,
    load_vector,
    pointer_to,
    store_vector,
    types,
)
from treesmith.runtime.jit import intrinsic
from treesmith.tree.tiles.layout import SLOT, TILE

LANES = 8  # floats
FORK_DEPTH = 4
FORK_EXITS = 2**FORK_DEPTH
FORK_SPLITS = FORK_EXITS - 1
# A fork's words: where each split's plane begins; the fork's number in each byte; and for each level a table
# of 16 bytes, with the byte of the split that is on the way to each exit.
FORK_WORDS = FORK_SPLITS + 1 + FORK_DEPTH * FORK_EXITS // 4
N_VECTORS = 2  # of rows, which share the reading of a fork; the turns of more would not fit in registers

_I64, _I32, _I8 = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_KEYS = ir.VectorType(_I64, 32)


@intrinsic
def count_below(typing: Any, numbers: Any, first: Any, value: Any) -> Any:
    """How many of eight numbers are below the value."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        lanes = load_vector(builder, pointer_to(context, builder, numbers, values[0], values[1]), _FLOATS)
        are_below = builder.fcmp_ordered("<", lanes, in_every_lane(builder, values[2], LANES))
        return builder.ctpop(lanes_as_bits(builder, are_below))

    return types.uint64(numbers, types.uint64, types.float64), generate


@intrinsic
def pass_forks(typing: Any, forks: Any, planes: Any, places: Any) -> Any:
    """Write the exit at which each row of a tile leaves a crown. The first of the forks is the top one."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        kind = ir.VectorType(_I8, 64 if has_feature("avx512bw") else 32 if has_feature("avx2") else 16)
        numbers, exits = ([cgutils.alloca_once(builder, kind) for _ in range(N_VECTORS)] for _ in range(2))
        n_forks = _length(context, builder, forks, values[0])
        rows_at_once = _I64(N_VECTORS * kind.count)
        with cgutils.for_range_slice(builder, _I64(0), _I64(TILE), rows_at_once) as (first, _):
            plane_zero = pointer_to(context, builder, planes, values[1], first)
            for vector in exits:
                builder.store(kind(None), vector)
            with cgutils.for_range(builder, _I64(2)) as tier:  # the top fork, and then all the others
                for number, vector in zip(numbers, exits, strict=True):  # an exit leads to the fork below
                    builder.store(builder.load(vector), number)
                    builder.store(kind(None), vector)
                stop = builder.select(builder.trunc(tier.index, ir.IntType(1)), n_forks, _I64(1))
                with cgutils.for_range_slice(builder, tier.index, stop, _I64(1)) as (k, _):
                    fork = pointer_to(context, builder, forks, values[0], builder.mul(k, _I64(FORK_WORDS)))
                    _pass_fork(builder, fork, plane_zero, numbers, exits)
            out = pointer_to(context, builder, places, values[2], first)
            for k, (number, vector) in enumerate(zip(numbers, exits, strict=True)):
                high = builder.mul(builder.load(number), kind([FORK_EXITS] * kind.count))
                reached = builder.add(high, builder.load(vector))
                store_vector(builder, reached, builder.gep(out, [_I64(k * kind.count)]))

    return types.void(forks, planes, places), generate


def _pass_fork(
    builder: ir.IRBuilder,
    fork: ir.Value,
    plane_zero: ir.Value,
    numbers: list[ir.Value],
    exits: list[ir.Value],
) -> None:
    """Move the rows that have the fork's number to its exits, by one comparison for each level."""
    kind = exits[0].type.pointee
    leftmost = [kind(None) for _ in exits]  # of the exits that each row can still reach
    turns: list[list[ir.Value]] = [[] for _ in exits]

    def word(k: int) -> ir.Value:
        return builder.gep(fork, [_I64(k)])

    for level in range(FORK_DEPTH):
        table = load_vector(builder, word(FORK_SPLITS + 1 + 4 * level), ir.VectorType(_I8, FORK_EXITS))
        offsets = [builder.load(word(split)) for split in range(2**level - 1, 2 ** (level + 1) - 1)]
        planes = [builder.gep(plane_zero, [builder.zext(offset, _I64)]) for offset in offsets]
        for k, own in enumerate(turns):
            first_row = _I64(k * kind.count)
            bytes_ = [load_vector(builder, builder.gep(plane, [first_row]), kind) for plane in planes]
            limits = _look_up(builder, table, leftmost[k], own)
            own.append(builder.icmp_signed(">", _select(builder, bytes_, own), limits))
            moved = builder.add(leftmost[k], kind([FORK_EXITS >> level + 1] * kind.count))
            leftmost[k] = builder.select(own[-1], moved, leftmost[k])
    own_number = builder.bitcast(
        in_every_lane(builder, builder.load(word(FORK_SPLITS)), kind.count // 4), kind
    )
    for number, vector, reached in zip(numbers, exits, leftmost, strict=True):
        is_here = builder.icmp_unsigned("==", builder.load(number), own_number)
        builder.store(builder.select(is_here, reached, builder.load(vector)), vector)


def _select(builder: ir.IRBuilder, choices: list[ir.Value], turns: list[ir.Value]) -> ir.Value:
    """Of a vector for each split of a level, each row takes that of the split to which its turns lead."""
    for turn in reversed(turns):
        choices = [builder.select(turn, choices[k + 1], choices[k]) for k in range(0, len(choices), 2)]
    return choices[0]


def _look_up(builder: ir.IRBuilder, table: ir.Value, exits: ir.Value, turns: list[ir.Value]) -> ir.Value:
    """table[exits]. x86 has one instruction for this; elsewhere the turns select among the entries."""
    kind = exits.type

    def repeated(entries: list[int]) -> ir.Value:
        picks = ir.VectorType(_I32, kind.count)(entries * (kind.count // len(entries)))
        return builder.shuffle_vector(table, table, picks)

    if not has_feature("avx2"):
        return _select(
            builder, [repeated([k]) for k in range(0, FORK_EXITS, FORK_EXITS >> len(turns))], turns
        )
    name = "llvm.x86.avx512.pshuf.b.512" if has_feature("avx512bw") else "llvm.x86.avx2.pshuf.b"
    tables = repeated(list(range(FORK_EXITS)))
    return call_llvm(builder, name, kind, tables, exits) if turns else tables


@intrinsic
def compare_keys(typing: Any, keys: Any, shift: Any, mask: Any, threshold: Any, plane: Any) -> Any:
    """Mark the rows whose keys, less the shift and then masked, are at most the threshold."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        shifts, masks, thresholds = (in_every_lane(builder, value, _KEYS.count) for value in values[1:4])

        def goes_left(first: ir.Value) -> ir.Value:
            lanes = load_vector(builder, pointer_to(context, builder, keys, values[0], first), _KEYS)
            return builder.icmp_unsigned("<=", builder.and_(builder.sub(lanes, shifts), masks), thresholds)

        _mark(builder, pointer_to(context, builder, plane, values[4]), goes_left)

    return types.void(keys, types.uint64, types.uint64, types.uint64, plane), generate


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
                factors = in_every_lane(builder, weight, kind.count)
                term = builder.fmul(factors, load_vector(builder, place, kind))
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
        store_vector(builder, builder.sext(are_marked(first), kind), builder.gep(plane, [first]))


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
            by_row = [load_vector(builder, builder.gep(own, [first]), _FLOATS) for own in rows]
            total = builder.load(totals)
            for k, weight in enumerate(_transposed(builder, by_row)):
                slot = builder.add(builder.mul(builder.add(first, _I64(k)), _I64(SLOT)), values[5])
                term = load_vector(builder, pointer_to(context, builder, terms, values[2], slot), _FLOATS)
                total = builder.fadd(total, builder.fmul(weight, term))
            builder.store(total, totals)
        store_vector(builder, builder.load(totals), pointer_to(context, builder, out, values[4], values[5]))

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
