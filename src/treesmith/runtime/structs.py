"""Named groups of arrays that kernels pass around as one pointer.

Numba spreads a named tuple over seven machine words for each array in it, at every call. With dozens of
arrays that costs more than searching a small node. A struct is declared and read like a named tuple, but its
fields lie in a block of memory that Python fills once.
"""

from functools import cache
from struct import Struct as Packing
from typing import Annotated, Any, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from treesmith.runtime.intrinsics import intrinsic

Floats = Annotated[np.ndarray, numba.float64[::1]]
FloatTable = Annotated[np.ndarray, numba.float64[:, ::1]]
Ints = Annotated[np.ndarray, numba.int32[::1]]
IntTable = Annotated[np.ndarray, numba.int32[:, ::1]]
Longs = Annotated[np.ndarray, numba.int64[::1]]
Bytes = Annotated[np.ndarray, numba.uint8[::1]]
Shorts = Annotated[np.ndarray, numba.uint16[::1]]
Words = Annotated[np.ndarray, numba.uint32[::1]]
WordTable = Annotated[np.ndarray, numba.uint32[:, ::1]]
Bits = Annotated[np.ndarray, numba.uint64[::1]]

_WORD = ir.IntType(64)


class Struct:
    """Subclasses annotate their fields: int, float, a struct, a NamedTuple of ints, or an array as above."""

    def __init__(self, **values: Any) -> None:
        self._numba_type_, packing, dtypes = _describe(self.__class__)  # type: ignore[arg-type]
        words: list[float] = []
        for name, dtype in dtypes.items():
            value = values[name]
            if isinstance(value, tuple):
                words += value
            elif dtype is None:
                words.append(value.address if isinstance(value, Struct) else value)
            elif (value.dtype, value.ndim) == dtype and value.flags.c_contiguous:
                words += value.ctypes.data, *value.shape
            else:
                raise TypeError(f"{type(self).__name__}.{name} must be a C-contiguous array of {dtype}.")
        vars(self).update(values)
        self._memory = np.frombuffer(packing.pack(*words), np.int64)
        self.address: int = self._memory.ctypes.data


class StructType(numba.types.Type):
    """To Numba, a struct is the address of its memory. A named tuple lies within its struct's memory."""

    def __init__(self, cls: type, fields: dict[str, tuple[int, numba.types.Type]]) -> None:
        self.fields = fields  # name: (first word, Numba type)
        self.is_inline = issubclass(cls, tuple)
        super().__init__(f"Struct({cls.__name__})")


def numba_type(cls: type) -> StructType:
    return _describe(cls)[0]


@intrinsic
def struct_at(typing: Any, like: Any, address: Any) -> Any:
    """In a kernel: the struct at an address, which is of the same class as `like`."""
    return like(like, numba.int64), lambda context, builder, signature, values: values[1]


@cache
def _describe(cls: type) -> tuple[StructType, Packing, dict[str, Any]]:
    dtypes: dict[str, Any] = {}
    fields, packing = {}, ""
    for name, hint in get_type_hints(cls, include_extras=True).items():
        if hasattr(hint, "__metadata__"):
            kind = hint.__metadata__[0]
            dtypes[name] = numba.np.numpy_support.as_dtype(kind.dtype), kind.ndim
            code = "q" * (1 + kind.ndim)
        else:
            kind = {int: numba.int64, float: numba.float64}.get(hint) or numba_type(hint)
            dtypes[name] = None
            code = "d" if hint is float else "q" * (len(hint._fields) if issubclass(hint, tuple) else 1)
        fields[name] = len(packing), kind
        packing += code
    return StructType(cls, fields), Packing(packing), dtypes


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    """Machine code holds a struct as one word."""

    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, _WORD)


@unbox(StructType)
def _unbox_struct(kind: StructType, struct: Struct, boxing: Any) -> NativeValue:
    address = boxing.pyapi.object_getattr_string(struct, "address")
    value = boxing.pyapi.long_as_longlong(address)
    boxing.pyapi.decref(address)
    return NativeValue(value)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    """Tells Numba the type of each field."""

    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:  # type: ignore[override]
        return kind.fields[name][1] if name in kind.fields else None


@lower_getattr_generic(StructType)
def _load_field(
    context: Any, builder: ir.IRBuilder, kind: StructType, address: ir.Value, name: str
) -> ir.Value:
    first, field = kind.fields[name]

    def load(word: int, as_type: ir.Type = _WORD) -> ir.Value:
        place = builder.gep(builder.inttoptr(address, as_type.as_pointer()), [_WORD(first + word)])
        value = builder.load(place)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it leaves loops
        return value

    if isinstance(field, StructType) and field.is_inline:
        return builder.add(address, _WORD(8 * first))
    if not isinstance(field, numba.types.Array):
        return load(0, context.get_value_type(field))
    array = context.make_array(field)(context, builder)
    shape = [load(1 + axis) for axis in range(field.ndim)]
    item_size = _WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))
    strides = [item_size]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, builder.inttoptr(load(0), array.data.type), shape, strides, item_size, meminfo=None)
    return array._getvalue()
