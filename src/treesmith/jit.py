"""How every kernel is compiled and cached."""

import contextlib
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numba

# Numba checks a signed index for being negative, so hot loops index with these.
uint32: Any = numba.uint32
uint64: Any = numba.uint64


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that runs without the GIL and makes no arrays of its own.

    Without Numba's runtime, slicing an array or passing it on costs no reference counting, which would
    otherwise dominate the work on small nodes.
    """
    return _compile(function, _nrt=False)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` so small that a call to it would cost more than its body."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that runs without the GIL and may make arrays and lists."""
    return _compile(function, _nrt=True)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Numba names a cache file after the function, and notices edits to that function's own file only.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    options["no_cfunc_wrapper"] = True
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles anew
        compiled.enable_caching()
    return compiled


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module's source and of the constants and treesmith code that it imports by name."""
    module = sys.modules[module_name]
    assert module.__loader__ is not None
    digest = hashlib.sha256(module.__loader__.get_data(module.__file__))  # type: ignore[attr-defined]
    for name, value in list(vars(module).items()):
        home = getattr(value, "__module__", None) or ""
        if isinstance(value, int | float):
            digest.update(f"{name}={value}".encode())
        elif home.startswith("treesmith.") and home != module_name:
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:10]
