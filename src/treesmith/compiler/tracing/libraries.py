"""Tells a library's code, which runs as it is, from the user's own, which is traced."""

import os
import sys
import types
from typing import Any

LIBRARIES = {"numpy", "scipy", "sklearn", "pandas", "polars", "numba"}
HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement made
_STANDARD_FOLDER = os.path.dirname(types.__file__)


def library_of(value: Any) -> str:
    """The library that a function, a class or an instance comes from, or "" for the user's own."""
    if not isinstance(value, type) and not hasattr(value, "__name__"):
        value = type(value)
    library = (getattr(value, "__module__", None) or "").partition(".")[0]
    is_library = library in LIBRARIES or (library in sys.stdlib_module_names and _is_standard(value, library))
    return library if is_library else ""


def _is_standard(value: Any, library: str) -> bool:
    """The name proves nothing: a user's file may be code.py, and what `exec` makes claims to be built in."""
    if isinstance(value, types.FunctionType):
        return _is_standard_file(value.__code__.co_filename)
    if not isinstance(value, type) or not value.__flags__ & HEAP_TYPE:
        return True
    module = sys.modules.get(value.__module__)
    path = getattr(module, "__file__", None)
    return getattr(module, value.__name__, None) is value and (path is None or _is_standard_file(path))


def _is_standard_file(path: str) -> bool:
    return path.startswith((_STANDARD_FOLDER, "<frozen ")) and "-packages" not in path
