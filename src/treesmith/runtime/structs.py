"""How values reach machine code: as 64-bit words in a block of memory, laid out by their annotations.

A number or a record's address takes one word, and an array its address, its shape and any strides. A named
tuple's fields lie within the block. A `Struct` has a block of its own, which Python fills once, so kernels
pass it on as one pointer however many arrays it holds.
"""

from collections.abc import Mapping
from ctypes import c_int64
from functools import cache
from struct import Struct as Packing
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import DTypeLike


class ArrayOf:
    """Annotates an array, which is C-contiguous unless it `has_strides`.

    An entry point is compiled for each of the dtypes. A struct allows only one.
    """

    def __init__(self, *dtypes: DTypeLike, ndim: int = 1, has_strides: bool = False) -> None:
        self.dtypes = tuple(np.dtype(dtype) for dtype in dtypes)
        self.ndim = ndim
        self.has_strides = has_strides
        self.n_words = 1 + ndim * (1 + has_strides)

    def words(self, array: np.ndarray) -> tuple[int, ...] | None:
        """None if machine code would misread the array."""
        if not (isinstance(array, np.ndarray) and array.dtype in self.dtypes and array.ndim == self.ndim):
            return None
        if self.has_strides:
            return address_of(array), *array.shape, *array.strides
        return (address_of(array), *array.shape) if array.flags.c_contiguous else None

    def __str__(self) -> str:
        order = "" if self.has_strides else "C-contiguous "
        return f"{order}{self.ndim}-D array of {' or '.join(map(str, self.dtypes))}"


class RecordOf(NamedTuple):
    """Annotates one item of a structured array, which a kernel changes in place."""

    dtype: np.dtype


Floats = Annotated[np.ndarray, ArrayOf(np.float64)]
StridedFloats = Annotated[np.ndarray, ArrayOf(np.float64, has_strides=True)]
FloatTable = Annotated[np.ndarray, ArrayOf(np.float64, ndim=2)]
Ints = Annotated[np.ndarray, ArrayOf(np.int32)]
IntTable = Annotated[np.ndarray, ArrayOf(np.int32, ndim=2)]
Longs = Annotated[np.ndarray, ArrayOf(np.int64)]
LongTable = Annotated[np.ndarray, ArrayOf(np.int64, ndim=2)]
Flags = Annotated[np.ndarray, ArrayOf(np.bool_)]
Bytes = Annotated[np.ndarray, ArrayOf(np.uint8)]
Shorts = Annotated[np.ndarray, ArrayOf(np.uint16)]
Words = Annotated[np.ndarray, ArrayOf(np.uint32)]
WordTable = Annotated[np.ndarray, ArrayOf(np.uint32, ndim=2)]
Bits = Annotated[np.ndarray, ArrayOf(np.uint64)]
BitTable = Annotated[np.ndarray, ArrayOf(np.uint64, ndim=2)]

NUMBER_CODES = {int: "q", float: "d", bool: "?7x"}  # one word each, in the format of the `struct` module

# NumPy's C interface fixes the address of an array's data as the first field after Python's own header.
_DATA_OFFSET = object.__basicsize__


class Field(NamedTuple):
    """`kind` is int, float, bool, an `ArrayOf`, a `RecordOf`, a `Block` or a subclass of `Struct`."""

    name: str
    kind: Any
    first_word: int


class Block:
    """The layout of some named values."""

    def __init__(self, name: str, annotations: Mapping[str, Any]) -> None:
        self.name = name
        self.fields: list[Field] = []
        self.choices: list[tuple[np.dtype, ...]] = []  # for each array that allows several dtypes
        self.codes: list[str] = []
        for field_name, annotation in annotations.items():
            kind = _kind_of(annotation)
            self.fields.append(Field(field_name, kind, len(self.codes)))
            if isinstance(kind, Block):
                self.codes += kind.codes
                self.choices += kind.choices
            elif isinstance(kind, ArrayOf):
                self.codes += "q" * kind.n_words
                self.choices += [kind.dtypes] if len(kind.dtypes) > 1 else []
            else:
                self.codes.append(NUMBER_CODES.get(kind, "q"))
        self.packing = Packing("=" + "".join(self.codes))

    def spread(self, values: Any, words: list, dtypes: list[np.dtype]) -> None:
        """Append the values' words, and the dtype of each array that had a choice."""
        for (name, kind, _), value in zip(self.fields, values, strict=True):
            if type(kind) is ArrayOf:
                if (array_words := kind.words(value)) is None:
                    raise TypeError(f"{self.name}.{name} must be a {kind}.")
                words += array_words
                if len(kind.dtypes) > 1:
                    dtypes.append(value.dtype)
            elif type(kind) is Block:
                kind.spread(value, words, dtypes)
            elif type(kind) is RecordOf:
                words.append(address_of(np.frombuffer(value, kind.dtype)))
            elif kind in NUMBER_CODES:
                words.append(value)
            elif type(value) is kind:
                words.append(value.address)
            else:
                raise TypeError(f"{self.name}.{name} must be a {kind.__name__}.")


class Struct:
    """Subclasses annotate their fields, and are read like named tuples in Python and in kernels."""

    def __init__(self, **values: Any) -> None:
        block = block_of(self.__class__)  # type: ignore[arg-type]
        words: list = []
        block.spread([values[field.name] for field in block.fields], words, [])
        vars(self).update(values)
        self._memory = np.frombuffer(block.packing.pack(*words), np.int64)
        self.address: int = address_of(self._memory)


@cache
def block_of(cls: Any) -> Block:
    """The layout of a struct or a named tuple."""
    block = Block(f"{cls.__module__}.{cls.__name__}", get_type_hints(cls, include_extras=True))
    if block.choices and issubclass(cls, Struct):
        raise TypeError(f"An array in the struct {block.name} allows several dtypes.")
    return block


def _kind_of(annotation: Any) -> Any:
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    if hasattr(annotation, "_fields"):
        return block_of(annotation)
    if annotation in NUMBER_CODES or Struct in getattr(annotation, "__mro__", ()):
        return annotation
    raise TypeError(f"Machine code cannot be given a {annotation}.")


def address_of(array: np.ndarray) -> int:
    """What `array.ctypes.data` gives, several times as fast."""
    return c_int64.from_address(id(array) + _DATA_OFFSET).value
