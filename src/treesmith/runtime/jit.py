"""Marks for the functions that become machine code. Nothing here compiles them, or imports Numba."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Numba checks a signed index for being negative, so hot loops index with unsigned ones.
int64: Any = np.int64
uint32: Any = np.uint32
uint64: Any = np.uint64


@dataclass(eq=False)
class Kernel:
    """A function that runs without the GIL, makes no arrays of its own, and is called only by kernels.

    It is compiled as a part of each entry point that reaches it, for the types that it is given there.
    """

    function: Callable[..., Any]
    is_inlined: bool = False
    reorders_sums: bool = False


@dataclass(eq=False)
class Intrinsic:
    """Machine code written by hand.

    `typed(typing, *types)` returns the signature for those argument types, and a function that generates the
    code, as for Numba's own `intrinsic`. A kernel that calls it leaves out `typing`.
    """

    typed: Callable[..., Any]


def kernel(function: Callable[..., Any]) -> Any:
    return Kernel(function)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that is written out in its callers, as a call would cost more than it saves."""
    return Kernel(function, is_inlined=True)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose sums may be added in any order, so that they vectorise."""
    return Kernel(function, reorders_sums=True)


def intrinsic(typed: Callable[..., Any]) -> Any:
    return Intrinsic(typed)
