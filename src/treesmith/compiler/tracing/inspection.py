"""Tells the user's code, which is traced, from a library's, which runs as it is; and reads its bytecode."""

import dis
import itertools
import os
import sys
import types
from collections.abc import Iterator
from functools import lru_cache

LIBRARIES = {"numpy", "scipy", "sklearn", "pandas", "polars", "numba"}
HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement made
_STANDARD_FOLDER = os.path.dirname(types.__file__)


class TracedGlobals(dict):
    """The globals of a copy of a function that is being traced, by which its frames are known."""

    is_users: bool  # the function comes from outside this package


def is_stand_in(module: str | None) -> bool:
    return str(module).startswith("treesmith.compiler.libraries.")


def library_of(value: object) -> str | None:
    """The library that a function, a class or an instance comes from, or None for the user's own."""
    if not isinstance(value, type) and not hasattr(value, "__name__"):
        value = type(value)
    library = (getattr(value, "__module__", None) or "").partition(".")[0]
    is_library = library in LIBRARIES or (library in sys.stdlib_module_names and _is_standard(value, library))
    return library if is_library else None


def _is_standard(value: object, library: str) -> bool:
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


def users_frame(skips_stand_ins: bool = False) -> types.FrameType | None:
    """The innermost traced function that is running, if it is the user's."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        names = frame.f_globals
        if isinstance(names, TracedGlobals) and not (skips_stand_ins and is_stand_in(names["__name__"])):
            return frame if names.is_users else None
        frame = frame.f_back
    return None


def was_raised_on_purpose(error: Exception) -> bool:
    """Whether the error comes from a `raise` or an `assert` in the traced code."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not isinstance(last.tb_frame.f_globals, TracedGlobals):
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code, and that of each function, lambda and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


@lru_cache(maxsize=1024)
def has_loop(code: types.CodeType) -> bool:
    return any(dis.opmap["FOR_ITER"] in inner.co_code[::2] for inner in codes_in(code))


@lru_cache(maxsize=1024)
def has_except(code: types.CodeType) -> bool:
    names = [instruction.opname for inner in codes_in(code) for instruction in dis.get_instructions(inner)]
    return names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START")


@lru_cache(maxsize=1024)
def tests_identity(code: types.CodeType) -> bool:
    """Whether the code asks `is True` or `is False`."""
    pairs = (pair for inner in codes_in(code) for pair in itertools.pairwise(dis.get_instructions(inner)))
    return any(second.opname == "IS_OP" and type(first.argval) is bool for first, second in pairs)
