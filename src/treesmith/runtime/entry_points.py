"""The kernels at which machine code is entered: from Python, or by address from another kernel.

An entry point's machine code is `int32 enter(int64 *words)`. The words hold the arguments and then take the
results, and anything but 0 reports a failure.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.runtime import machine_code
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.signatures import TypedKernel, Variant

_ENTER = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)  # a call releases the GIL


class EntryPoint(TypedKernel):
    """Python calls it like a function. Another kernel may also call it by name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._loaded: dict[Variant, Any] = {}

    @property
    def address(self) -> int:
        """For `enter` in a kernel. By address, a large kernel is compiled once, not into each caller."""
        return ctypes.cast(self._code(()), ctypes.c_void_p).value or 0

    def __call__(self, *values: Any) -> Any:
        words: list = []
        dtypes: list[np.dtype] = []
        self.arguments.spread(values, words, dtypes)
        given, returned = self.arguments.packing, self.results.packing
        memory = self._memory_type()
        given.pack_into(memory, 0, *words)
        if self._code(tuple(dtypes))(memory):
            raise IndexError(f"An index is out of bounds in the kernel {self.name}, or in one that it calls.")
        if not returned.size:
            return None
        results = returned.unpack_from(memory, given.size)
        return results if len(results) > 1 else results[0]

    @cached_property
    def _memory_type(self) -> Any:
        return ctypes.c_int64 * (len(self.arguments.codes) + len(self.results.codes))

    def _code(self, variant: Variant) -> Any:
        if variant not in self._loaded:
            self._loaded[variant] = _ENTER(machine_code.load(self, variant))
        return self._loaded[variant]


def entry_point(function: Callable[..., Any]) -> Any:
    return EntryPoint(function)
