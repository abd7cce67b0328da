"""The kernels at which machine code is entered: from Python, or by address from another kernel.

An entry point's annotations (see `structs.py`) fix its argument types, so it can be compiled before any call.
Its machine code is `int32 enter(int64 *words)`: the words hold the arguments and then take the results, and
anything but 0 reports a failure.
"""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import Any, get_args, get_type_hints

import numpy as np

from treesmith.runtime import machine_code
from treesmith.runtime.jit import Kernel
from treesmith.runtime.lazy import cached_property
from treesmith.runtime.sources import source_digest
from treesmith.runtime.structs import Block

_ENTER = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)  # a call releases the GIL

Variant = tuple[np.dtype, ...]  # the dtype of each array that allows several


class EntryPoint(Kernel):
    """It returns nothing, a number or a tuple of numbers. Another kernel may also call it by name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.name = f"{function.__module__}.{function.__name__}"
        self.source_digest = source_digest(function.__module__)  # now, in case the files change later
        self._loaded: dict[Variant, Any] = {}

    @cached_property
    def arguments(self) -> Block:
        annotations = get_type_hints(self.function, include_extras=True)
        del annotations["return"]
        return Block(self.name, annotations)

    @cached_property
    def results(self) -> Block:
        returned = get_type_hints(self.function)["return"]
        kinds = () if returned is type(None) else get_args(returned) or (returned,)
        return Block(f"{self.name}.results", {f"item {i}": kind for i, kind in enumerate(kinds)})

    def variants(self) -> Iterator[Variant]:
        return itertools.product(*self.arguments.choices)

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
