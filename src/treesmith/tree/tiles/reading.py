"""Copy a column, of any numeric type and wherever it lies, into a tile."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from treesmith.data.encoded import Encoded, EncodedTable
from treesmith.runtime.intrinsics import types
from treesmith.runtime.jit import inline_kernel, int64, intrinsic, kernel, uint64
from treesmith.runtime.structs import address_of

# A column is described by a row of five numbers. The last two place the numbers that its codes stand for.
ADDRESS, STRIDE, TYPE, NUMBERS, N_NUMBERS = range(5)

_DTYPES = "float64", "float32", "int64", "int32", "int16", "int8", "uint32", "uint16", "uint8"
_FLOAT64, _FLOAT32, _INT64, _INT32, _INT16, _INT8, _UINT32, _UINT16, _UINT8 = range(len(_DTYPES))
_TYPES = {np.dtype(name): number for number, name in enumerate(_DTYPES)} | {np.dtype(bool): _UINT8}


class Columns(NamedTuple):
    """Where some features lie, and the objects that own that memory."""

    places: np.ndarray
    owners: list


def describe_columns(rows: Encoded, features: np.ndarray) -> Columns:
    if isinstance(rows, np.ndarray):
        matrix = _readable(rows)
        columns = np.empty((len(features), 5), np.int64)
        columns[:] = address_of(matrix), matrix.strides[0], _TYPES[matrix.dtype], 0, 0
        columns[:, ADDRESS] += features * matrix.strides[1]
        return Columns(columns, [matrix])
    assert isinstance(rows, EncodedTable)  # a sparse matrix never goes in tiles
    words: list[int] = []
    owners: list = [rows]
    for feature in features.tolist():
        array, numbers = rows.columns[feature] or (np.full(len(rows), np.nan), None)
        owners.append(array := _readable(array))
        words += address_of(array), array.strides[0], _TYPES[array.dtype]
        words += (0, 0) if numbers is None else (address_of(numbers), len(numbers))
    return Columns(np.array(words, np.int64).reshape(-1, 5), owners)


def _readable(array: np.ndarray) -> np.ndarray:
    return array if array.dtype in _TYPES else array.astype(np.float64)


@kernel
def read_column(column: np.ndarray, first: int, out: np.ndarray) -> None:
    """Fill `out` with the column's numbers from the row `first` on."""
    stride, kind = column[STRIDE], column[TYPE]
    address = column[ADDRESS] + first * stride
    if kind == _FLOAT64:
        _copy(address, stride, np.float64, 8, out)
    elif kind == _FLOAT32:
        _copy(address, stride, np.float32, 4, out)
    elif kind == _INT64:
        _copy(address, stride, np.int64, 8, out)
    elif kind == _INT32:
        _copy(address, stride, np.int32, 4, out)
    elif kind == _INT16:
        _copy(address, stride, np.int16, 2, out)
    elif kind == _INT8:
        _copy(address, stride, np.int8, 1, out)
    elif kind == _UINT32:
        _copy(address, stride, np.uint32, 4, out)
    elif kind == _UINT16:
        _copy(address, stride, np.uint16, 2, out)
    else:
        _copy(address, stride, np.uint8, 1, out)
    if column[N_NUMBERS]:
        numbers, last = column[NUMBERS], uint64(column[N_NUMBERS] - 1)
        for i in range(uint64(len(out))):
            out[i] = _load(numbers, int64(min(uint64(int64(out[i])), last)) * 8, np.float64)


@inline_kernel
def _copy(address: int, stride: int, dtype: Any, item_size: int, out: np.ndarray) -> None:
    if stride == item_size:  # a constant stride lets the loop use vectors
        for i in range(uint64(len(out))):
            out[i] = _load(address, int64(i) * item_size, dtype)
    else:
        for i in range(uint64(len(out))):
            out[i] = _load(address, int64(i) * stride, dtype)


@intrinsic
def _load(typing: Any, address: Any, offset: Any, dtype: Any) -> Any:
    """The number that lies `offset` bytes after an address."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        start = builder.inttoptr(values[0], context.get_value_type(types.uint8).as_pointer())
        item = context.get_value_type(dtype.dtype)
        return builder.load(builder.bitcast(builder.gep(start, [values[1]]), item.as_pointer()), align=1)

    return dtype.dtype(types.int64, types.int64, dtype), generate
