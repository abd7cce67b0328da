"""How every kernel is compiled and cached."""

import hashlib
import pickle
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from numbers import Number
from types import ModuleType
from typing import Any

import numba
from numba.core import caching, ccallback, config, serialize

if config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError(
        "treesmith cannot run with NUMBA_DISABLE_JIT set: its kernels use machine operations that have no "
        "Python form. Unset NUMBA_DISABLE_JIT."
    )

# Numba checks a signed index for being negative, so hot loops index with unsigned ones.
int64: Any = numba.int64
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


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` whose sums may be added in any order, so that they vectorise."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


def merged_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that is compiled only as part of its caller.

    Such a kernel can return a view of an array, and a large one with a single caller is not compiled twice.
    """
    return _compile(function, inline="always")


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that runs without the GIL and may make arrays and lists."""
    return _compile(function, _nrt=True)


def c_function(function: Callable[..., Any], *argument_types: Any) -> Any:
    """Compile a `kernel` to be called by its address.

    A kernel that calls another by name is compiled with a copy of it, and of all that it calls in turn. By
    address, a large one is compiled once, and only if the data needs it.
    """
    _name_by_source(function)
    options = {"error_model": "numpy", "_nrt": False}
    compiled = ccallback.CFunc(function, (argument_types, numba.void), locals={}, options=options)
    _enable_caching(compiled, function)
    compiled.compile()
    return compiled


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    _name_by_source(function)
    options["no_cfunc_wrapper"] = True
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    _enable_caching(compiled, function)
    # Numba would compile a callee again for each constant that it is passed, and for each width of integer.
    typed_call = compiled.get_call_template
    compiled.get_call_template = lambda arguments, named: typed_call(tuple(map(_widened, arguments)), named)
    return compiled


def _widened(kind: Any) -> Any:
    kind = numba.types.unliteral(kind)
    return int64 if kind == numba.int32 else kind


def _enable_caching(compiled: Any, function: Callable[..., Any]) -> None:
    with suppress(RuntimeError):  # no folder is writable, so each process compiles anew
        compiled._cache = _Cache(function)


class _Cache(caching.FunctionCache):
    """Numba's disk cache of one function, kept in `_CheckedFiles`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # the disk is full or the folder is locked, so the next process compiles too
            super().save_overload(signature, compiled)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Cache files in which whatever is damaged counts as absent, and so is compiled and written again.

    Damaged machine code would crash or give wrong answers, so each entry has a checksum. It also holds its
    own key, as an interrupted write can leave the index pointing at the code for other argument types.
    """

    def save(self, key: Hashable, code: object) -> None:
        entry = serialize.dumps((key, code))
        super().save(key, (hashlib.sha256(entry).digest(), entry))

    def load(self, key: Hashable) -> object:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            checksum, entry = super().load(key)
            if checksum == hashlib.sha256(entry).digest():
                saved_key, code = pickle.loads(entry)
                if saved_key == key:
                    return code
        return None

    def _load_index(self) -> dict[Hashable, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}


def _name_by_source(function: Callable[..., Any]) -> None:
    """Put a digest of the source in the function's name, after which Numba names its cache file.

    Numba alone notices neither edits to other files nor NUMBA_BOUNDSCHECK, though both change the code.
    """
    checked = "_checked" if config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
    function.__qualname__ = f"{function.__name__}_{_fingerprint(function.__module__)}{checked}"


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module's source and of the constants and treesmith code that it imports by name."""
    module = sys.modules[module_name]
    assert module.__loader__ is not None
    digest = hashlib.sha256(module.__loader__.get_data(module.__file__))  # type: ignore[attr-defined]
    for name, value in list(vars(module).items()):
        home = getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", None) or ""
        if isinstance(value, Number):
            digest.update(f"{name}={value}".encode())
        elif home.startswith("treesmith.") and home != module_name:
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:10]
