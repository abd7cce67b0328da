"""A key that is equal for two metrics only if tracing them would read the same code and the same values.

It follows every global, closure cell and default of each function, and looks up every attribute name that
any of them spells on every object met, which covers more than a trace can reach. What is not known to give
the same result each time (a file, a clock, random numbers, a pandas object) leaves the metric without a key.
"""

import abc
import builtins
import collections
import dis
import functools
import hashlib
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from treesmith.compiler.libraries import HEAP_TYPE, LIBRARIES, library_of
from treesmith.compiler.rewriting import codes_in
from treesmith.compiler.rules import RULES

MOST_MARKS = 5000
MOST_ARRAY_BYTES = 1 << 18
_PURE_BUILTINS = frozenset(
    "abs all any bool dict divmod enumerate filter float frozenset int isinstance len list map max min pow "  # noqa: SIM905
    "range reversed round set slice sorted str sum super tuple type zip Counter defaultdict".split()
)
_NUMPY_READERS = ("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "datetime64")
# Python calls these without their names being spelt.
_IMPLICIT = ("__call__", "__getitem__", "__getattr__", "__getattribute__", "__array__")
_FIELD = type(vars(collections.namedtuple("Single", "field"))["field"])


class _Unknown(Exception):
    pass


def fingerprint(functions: list[Any]) -> Hashable | None:
    """It holds none of the user's objects, which may hold their tables."""
    walk = _Walk()
    try:
        walk.mark(functions)
        walk.mark_attributes()
    except (_Unknown, RecursionError, ValueError):  # the last is an empty closure cell
        return None
    return tuple(walk.marks)


class _Walk:
    def __init__(self) -> None:
        self.marks: list[Any] = []
        self.names = set(_IMPLICIT)
        self._seen: dict[int, tuple[int, Any]] = {}
        self._namespaces: list[tuple[Any, set[str]]] = []  # each with the names that are marked already

    def mark(self, value: Any) -> None:
        kind = type(value)
        if len(self.marks) > MOST_MARKS:
            raise _Unknown
        if value is None or kind in (bool, int, str):
            self.marks += kind, value
        elif kind is float:
            self.marks += kind, value.hex()
        elif id(value) in self._seen:
            self.marks.append(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            for part in self._parts(value, kind):
                self.mark(part)

    def mark_attributes(self) -> None:
        """Marking one may bring new names and new objects, so this goes on until a pass finds nothing."""
        n_marks = 0
        while n_marks < len(self.marks):
            n_marks = len(self.marks)
            for place, (namespace, done) in enumerate(self._namespaces):
                for name in sorted((namespace.keys() & self.names) - done):
                    done.add(name)
                    self.marks += place, name
                    self.mark(namespace[name])

    def _parts(self, value: Any, kind: type) -> Any:
        """Note what the value is, and give the values inside it."""
        if kind in (list, tuple, set, frozenset, dict):
            self.marks += kind, len(value)
            return [*value, *value.values()] if kind is dict else value
        if kind in _WRAPPERS:
            self.marks.append(kind)
            return [getattr(value, name) for name in _WRAPPERS[kind]]
        if kind is _FIELD:
            self.marks.append(value)
            return ()
        if kind is np.ndarray or isinstance(value, np.number | np.bool_ | np.str_):
            return self._array_parts(value)
        if kind in (types.ModuleType, types.SimpleNamespace):
            self.marks.append(kind)
            is_library = vars(value).get("__name__", "").partition(".")[0] in LIBRARIES
            # A library's __getattr__ only imports its modules.
            self._namespaces.append((vars(value), {"__getattr__"} if is_library else set()))
            return ()
        if library := library_of(value) or ("numpy" if kind is np.ufunc else ""):
            return self._library_parts(value, library)
        if kind is types.FunctionType:
            return self._function_parts(value)
        return self._class_parts(value) if isinstance(value, type) else self._instance_parts(value)

    def _array_parts(self, array: Any) -> Any:
        if array.nbytes > MOST_ARRAY_BYTES:
            raise _Unknown
        self.marks += type(array), array.dtype, array.shape
        if array.dtype.hasobject:
            return [array.tolist()]
        self.marks.append(hashlib.blake2b(array.tobytes()).digest())
        return ()

    def _library_parts(self, value: Any, library: str) -> Any:
        if hasattr(value, "py_func"):  # compiled by Numba
            return [value.py_func]
        if not _is_pure(value, library):
            raise _Unknown
        self.marks.append(value)
        return ()

    def _function_parts(self, function: types.FunctionType) -> Any:
        global_names, attribute_names = _names_in(function.__code__)
        self.marks.append(function.__code__)
        self.names |= attribute_names
        own, built_in = function.__globals__, vars(builtins)
        return [
            *(own[name] if name in own else built_in.get(name) for name in global_names),
            *(cell.cell_contents for cell in function.__closure__ or ()),
            function.__defaults__,
            function.__kwdefaults__,
        ]

    def _instance_parts(self, instance: Any) -> Any:
        kind = type(instance)
        if isinstance(instance, tuple) and not hasattr(instance, "__dict__"):
            self.marks += "named tuple", len(instance)
            return [kind, *instance]
        is_plain = all(base.__flags__ & HEAP_TYPE for base in kind.__mro__[:-1]) and not library_of(kind)
        if not is_plain or not hasattr(instance, "__dict__"):
            raise _Unknown  # it keeps values where no name finds them
        self._namespaces.append((vars(instance), set()))
        self.marks.append("instance")
        self._add_class(kind)
        return ()

    def _class_parts(self, kind: type) -> Any:
        """The functions may make an instance of a class that they name, and use its operators."""
        bases = self._add_class(kind)
        parts = [[rule for name, rule in vars(base).items() if _is_special(name, rule)] for base in bases]
        return [*parts, getattr(kind, "_fields", None), getattr(kind, "_field_defaults", None)]

    def _add_class(self, kind: type) -> list[type]:
        if type(kind) not in (type, abc.ABCMeta):
            raise _Unknown
        bases = [base for base in kind.__mro__ if base.__flags__ & HEAP_TYPE]  # the others cannot change
        self.marks += "class", kind.__qualname__, len(bases)
        self._namespaces += [(vars(base), set()) for base in bases]
        return bases


_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.partial: ("func", "args", "keywords"),
}


def _is_pure(value: Any, library: str) -> bool:
    """Whether a library's function or class gives results that follow from its arguments alone."""
    name, is_class = getattr(value, "__name__", None), isinstance(value, type)
    if type(value) is np.ufunc or (is_class and issubclass(value, Exception)):
        return True
    if name is None or not (
        is_class or isinstance(getattr(value, "__self__", None), types.ModuleType | None)
    ):
        return False  # an object, or a method of one
    if library == "numpy":
        return value.__module__ in ("numpy", "numpy.linalg") and name not in _NUMPY_READERS
    if library == "scipy":
        return f"scipy.{name}" in RULES
    return library == "math" or (library in ("builtins", "collections") and name in _PURE_BUILTINS)


def _is_special(name: str, rule: Any) -> bool:
    """Whether it is an operator or a constructor that the user wrote."""
    function = getattr(rule, "__func__", rule)
    if not name.startswith("__") or name == "__repr__" or not isinstance(function, types.FunctionType):
        return False
    return not library_of(function) and not str(function.__module__).startswith("namedtuple_")


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> tuple[list[str], set[str]]:
    """The globals and the attributes that the code reads, its inner functions included."""
    steps = [step for inner in codes_in(code) for step in dis.get_instructions(inner)]
    if any(step.opname in ("IMPORT_NAME", "STORE_GLOBAL", "MATCH_CLASS") for step in steps):
        raise _Unknown
    named = [step for step in steps if step.opcode in dis.hasname]
    is_global = ("LOAD_GLOBAL", "LOAD_NAME")
    return (
        sorted({step.argval for step in named if step.opname in is_global}),
        {step.argval for step in named if step.opname not in is_global},
    )
