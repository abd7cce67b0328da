"""Load memory into the cache in order, which is far faster than meeting it at random."""

from typing import Any

import numpy as np
from llvmlite import ir

from treesmith.runtime.intrinsics import cgutils, types
from treesmith.runtime.jit import inline_kernel, int64, intrinsic

LINE = 64  # bytes


@inline_kernel
def fetch(array: np.ndarray) -> None:
    fetch_bytes(int64(array.ctypes.data), len(array) * array.itemsize)


@intrinsic
def fetch_bytes(typing: Any, address: Any, n_bytes: Any) -> Any:
    """A processor may drop a prefetch, but not an atomic load."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        start, size = builder.inttoptr(values[0], cgutils.voidptr_t), values[1]
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LINE)) as (offset, _):
            builder.load_atomic(builder.gep(start, [offset]), "monotonic", 1)

    return types.void(types.int64, types.int64), generate
