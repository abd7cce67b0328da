"""Numba's types for blocks of words and for vectors, and the code that reads and writes the words."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from treesmith.runtime.structs import ArrayOf, Block, RecordOf, block_of

WORD = ir.IntType(64)
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


class BlockType(types.Type):
    """To Numba, a struct or a named tuple from Python is the address of its words."""

    def __init__(self, block: Block, variant: Sequence[np.dtype]) -> None:
        dtypes = iter(variant)
        self.fields = {name: (first, _type_of(kind, dtypes)) for name, kind, first in block.fields}
        self.inner_blocks = {name for name, kind, _ in block.fields if isinstance(kind, Block)}
        super().__init__("_".join([block.name, *map(str, variant)]))


class Vector(types.Type):
    """To Numba, numbers that LLVM keeps in as many vector registers as they need."""

    def __init__(self, item: Any, n_lanes: int) -> None:
        self.item = item
        self.n_lanes = n_lanes
        floats = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        lane = floats.get(item) or ir.IntType(item.bitwidth)
        self.vector = ir.VectorType(lane, n_lanes)
        super().__init__(f"Vector({item}, {n_lanes})")


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: BlockType) -> None:
        super().__init__(manager, kind, WORD)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.vector)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    """Tells Numba the type of each field."""

    key = BlockType

    def generic_resolve(self, kind: BlockType, name: str) -> Any:  # type: ignore[override]
        return kind.fields[name][1] if name in kind.fields else None


@lower_getattr_generic(BlockType)
def load_field(
    context: Any, builder: ir.IRBuilder, kind: BlockType, address: ir.Value, name: str
) -> ir.Value:
    first, field = kind.fields[name]

    def load(word: int, as_type: ir.Type = WORD) -> ir.Value:
        value = builder.load(word_at(builder, address, first + word, as_type))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it leaves loops
        return value

    if name in kind.inner_blocks:
        return builder.add(address, WORD(8 * first))
    if field == types.boolean:
        return builder.trunc(load(0, ir.IntType(8)), ir.IntType(1))
    if not isinstance(field, types.Array):
        return load(0, context.get_value_type(field))
    array = context.make_array(field)(context, builder)
    shape = [load(1 + axis) for axis in range(field.ndim)]
    item_size = WORD(as_dtype(field.dtype).itemsize)
    if field.layout == "C":
        strides = [item_size]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
    else:
        strides = [load(1 + field.ndim + axis) for axis in range(field.ndim)]
    populate_array(array, builder.inttoptr(load(0), array.data.type), shape, strides, item_size, meminfo=None)
    return array._getvalue()


def word_at(builder: ir.IRBuilder, address: ir.Value, word: int, as_type: ir.Type) -> ir.Value:
    """Generate a pointer to one word of the block at an address."""
    place = builder.gep(builder.inttoptr(address, WORD.as_pointer()), [WORD(word)])
    return builder.bitcast(place, as_type.as_pointer())


def store_words(builder: ir.IRBuilder, address: ir.Value, values: Sequence[ir.Value]) -> None:
    """Generate the stores of numbers and addresses in a block, one after another."""
    for word, value in enumerate(values):
        stored = builder.zext(value, ir.IntType(8)) if value.type == cgutils.bool_t else value
        builder.store(stored, word_at(builder, address, word, stored.type))


def _type_of(kind: Any, dtypes: Iterator[np.dtype]) -> types.Type:
    """`dtypes` gives the next dtype wherever an array allows several."""
    if isinstance(kind, ArrayOf):
        dtype = next(dtypes) if len(kind.dtypes) > 1 else kind.dtypes[0]
        return types.Array(numba.from_dtype(dtype), kind.ndim, "A" if kind.has_strides else "C")
    if isinstance(kind, RecordOf):
        return numba.from_dtype(kind.dtype)
    if isinstance(kind, Block):
        return _block_type(kind, tuple(next(dtypes) for _ in kind.choices))
    return _NUMBERS.get(kind) or _block_type(block_of(kind), ())


_block_type = cache(BlockType)
