"""Runs the user's code with `len`, `float`, `np.array` and the like swapped for versions that can trace.

Functions are copied with other globals, and objects are seen through proxies, so nothing of the user's or of
Python's is ever patched.
"""

import builtins
import enum
import inspect
import random
import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.libraries import primitives, registry
from treesmith.compiler.tracing import inspection
from treesmith.compiler.tracing.branches import explore, resolve
from treesmith.compiler.tracing.loops.rewriting import with_traceable_loops
from treesmith.compiler.tracing.loops.runner import LoopRunner, Zipped
from treesmith.compiler.tracing.tracer import RULES, Tracer
from treesmith.compiler.tracing.values import Traced, Wrapping, as_array, holds_traced

_PLAIN = frozenset({int, float, bool, str, type(None), np.float64, np.int64})
# What comes before a function's name in the name of its rule, by library.
_PREFIXES = {
    "numpy": "",
    "scipy": "scipy.",
    "builtins": "python.",
    "math": "math.",
    "collections": "python.",
    "pandas": "pandas.",
}
_RANDOM_MODULES = ("random", "numpy.random", "secrets")
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)


def unwrap(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(unwrap, value))
    return object.__getattribute__(value, "_target") if type(value) in _WRAPPERS else value


class LibraryFunction:
    """A library function or type whose calls go to the tracer, if they involve a traced value."""

    def __init__(self, wrapper: "Wrapper", name: str, target: Any) -> None:
        self._wrapper = wrapper
        self._name = name
        self._target = target

    def __call__(self, *args: Any, **options: Any) -> Any:
        rule = RULES.get(self._name)
        if (
            (rule and rule.always)
            or Zipped in map(type, args)
            or holds_traced(args)
            or holds_traced(list(options.values()))
        ):
            return self._wrapper.tracer.call(self._name, *args, **options)
        return self._call_target(args, options)

    def _call_target(self, args: tuple, options: dict[str, Any]) -> Any:
        options = {key: unwrap(value) for key, value in options.items()}
        return self._wrapper.wrap(self._target(*map(unwrap, args), **options))

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and isinstance(self._target, type):  # so that NumPy takes it as a type
            return np.dtype(self._target)
        return self._wrapper.wrap(getattr(self._target, name))

    def __getitem__(self, key: Any) -> Any:
        return self.__getattr__("__getitem__")(key)

    def __or__(self, other: Any) -> Any:
        return self._target | unwrap(other)

    def __eq__(self, other: object) -> bool:
        return self._target == unwrap(other)

    def __hash__(self) -> int:
        return hash(self._target)


class ReplacedFunction(LibraryFunction):
    """A library function or class whose stand-in is traced, if a call involves a traced value."""

    def __init__(self, wrapper: "Wrapper", stand_in: registry.StandIn, target: Any) -> None:
        super().__init__(wrapper, stand_in.path, target)
        self._stand_in = stand_in

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not (self._stand_in.always or holds_traced(args) or holds_traced(list(options.values()))):
            return self._call_target(args, options)
        try:
            args = tuple(x.unwrapped() if isinstance(x, Wrapping) and x.stands_for else x for x in args)
            options = registry.known_options(self._stand_in, self._target, args, options)
            return self._wrapper.wrap(self._stand_in.function)(*args, **options)
        except Untraceable as refusal:
            self._wrapper.tracer.remember(refusal)
            raise


class Proxy:
    """A module, class or instance, whose attributes are wrapped as they are read."""

    __slots__ = ("_target", "_wrapper")

    def __init__(self, wrapper: "Wrapper", target: Any) -> None:
        object.__setattr__(self, "_wrapper", wrapper)
        object.__setattr__(self, "_target", target)

    def __getattribute__(self, name: str) -> Any:
        wrapper, target = object.__getattribute__(self, "_wrapper"), unwrap(self)
        member = getattr(type(target), name, None)
        if isinstance(member, property):
            return wrapper.wrap(member.fget)(self)
        return wrapper.wrap(getattr(target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if not inspection.is_stand_in(type(unwrap(self)).__module__):
            raise object.__getattribute__(self, "_wrapper").tracer.refusal(
                f"it stores `{name}` between calls"
            )
        setattr(unwrap(self), name, value)

    def __call__(self, *args: Any, **options: Any) -> Any:
        target = unwrap(self)
        if isinstance(target, type) and inspection.is_stand_in(target.__module__):
            instance = object.__getattribute__(self, "_wrapper").wrap(object.__new__(target))
            instance.__init__(*args, **options)
            return instance
        if isinstance(target, type):
            return object.__getattribute__(self, "_wrapper").wrap(target(*args, **options))
        return self.__call__(*args, **options)  # the target's own method, which `__getattribute__` finds

    def __getitem__(self, key: Any) -> Any:
        return self.__getitem__(key)  # likewise


_WRAPPERS = (Proxy, LibraryFunction, ReplacedFunction)


class IndexableArray(np.ndarray):
    """A view of one of the user's arrays that a traced value may index."""

    def __getitem__(self, key: Any) -> Any:
        if holds_traced(key):
            parts = key if isinstance(key, tuple) else [key]
            tracer = next(part.tracer for part in parts if isinstance(part, Traced))
            return as_array(tracer, np.asarray(self))[key]
        return super().__getitem__(key)

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out)


class _Globals(inspection.TracedGlobals):
    """A module's names, each wrapped as it is first read."""

    def __init__(self, wrapper: "Wrapper", real: dict[str, Any]) -> None:
        super().__init__(__builtins__={"__import__": wrapper.import_module}, __name__=real.get("__name__"))
        self.is_users = not str(self["__name__"]).startswith("treesmith.")
        self.wrapper = wrapper
        self.real = real

    def __missing__(self, name: str) -> Any:
        if name == "__loops__":  # the name by which code from `loops.rewriting` calls its runner
            return LoopRunner(self.wrapper.tracer)
        if name not in self.real and name == "super":
            return self.wrapper.super_of_caller
        value = self[name] = self.wrapper.wrap(self.real[name] if name in self.real else vars(builtins)[name])
        return value


class Wrapper:
    """Makes the version of each object that the traced code sees, once."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self._wrapped: dict[int, tuple[Any, Any]] = {}  # by id: the object, kept alive, and its version
        self._globals: dict[int, _Globals] = {}

    def wrap(self, value: Any) -> Any:
        if type(value) in _PLAIN or type(value) in _WRAPPERS or isinstance(value, Traced):
            return value
        if id(value) not in self._wrapped:
            if _is_random(value):
                raise self.tracer.refusal("it draws random numbers")
            self._wrapped[id(value)] = value, value  # a container may hold itself
            try:
                self._wrapped[id(value)] = value, self._wrap_anew(value)
            except Untraceable:
                del self._wrapped[id(value)]
                raise
        return self._wrapped[id(value)][1]

    def _wrap_anew(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.view(IndexableArray) if type(value) is np.ndarray else value
        if type(value) in (list, tuple):
            return type(value)(map(self.wrap, value))
        if type(value) is dict:
            return {key: self.wrap(item) for key, item in value.items()}
        if (stand_in := registry.stand_in_for(value)) is not None:
            return ReplacedFunction(self, stand_in, value)
        if getattr(value, "__module__", None) == primitives.__name__:
            name = f"primitives.{getattr(value, '__name__', '')}"
            return LibraryFunction(self, name, value) if name in RULES else value
        if isinstance(value, types.MethodType):
            return partial(self.wrap(value.__func__), self.wrap(value.__self__))
        if isinstance(value, staticmethod):
            return self.wrap(value.__func__)
        if isinstance(value, partial):
            return partial(self.wrap(value.func), *self.wrap(value.args), **self.wrap(value.keywords))
        if isinstance(value, types.ModuleType):
            return Proxy(self, value)
        library = inspection.library_of(value)
        is_library_object = library in ("scipy", "numpy") and not hasattr(value, "__name__")
        if is_library_object and registry.has_stand_in_methods(value):  # as `stats.norm` and `np.r_` have
            if callable(value) and (call := registry.stand_in_for(value.__call__)):
                return ReplacedFunction(self, call, value)
            return LibraryFunction(self, getattr(value, "name", ""), value)
        if isinstance(value, np.ufunc):
            return LibraryFunction(self, value.__name__, value)
        if library in _PREFIXES and callable(value) and hasattr(value, "__name__"):
            name = _PREFIXES[library] + value.__name__
            is_numpy_function = library == "numpy" and not isinstance(value, type)
            return LibraryFunction(self, name, value) if is_numpy_function or name in RULES else value
        if hasattr(value, "py_func"):  # compiled by Numba
            return self.wrap(value.py_func)
        if library == "sklearn" and (stand_in := registry.stand_in_for(type(value))) is not None:
            return ReplacedFunction(self, stand_in, type(value))(**value.get_params())
        if library or isinstance(value, types.BuiltinFunctionType):
            return value
        if isinstance(value, types.FunctionType):
            return self._wrap_function(value)
        kind = value if isinstance(value, type) else type(value)
        is_value = issubclass(kind, BaseException | enum.Enum | tuple | list | dict | int | float | str)
        return value if is_value else Proxy(self, value)

    def _wrap_function(self, function: types.FunctionType) -> Callable[..., Any]:
        if isinstance(function.__globals__, _Globals):
            return function
        copies: list[types.FunctionType] = []

        def traced(*args: Any, **options: Any) -> Any:
            if not copies:  # not before, or a function that calls itself would be wrapped for ever
                copies.append(self._copy(function))
            if function.__code__.co_flags & inspect.CO_GENERATOR:
                return copies[0](*args, **options)
            return resolve(self.tracer, explore(self.tracer, copies[0], args, options))

        return traced

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        tracer, code, real = self.tracer, function.__code__, function.__globals__
        if "rvs" in code.co_names:  # SciPy draws inside its own code, where the tracer would not notice
            raise tracer.refusal("it draws random numbers")
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(self, real)
        names = self._globals[id(real)]
        tracer.catches_errors |= inspection.has_except(code)
        tracer.tests_identity |= inspection.tests_identity(code)
        tracer.has_users_code |= names.is_users
        if names.is_users and any(inner.co_exceptiontable for inner in inspection.codes_in(code)):
            tracer.watch_errors()
        cells = tuple(types.CellType(self.wrap(cell.cell_contents)) for cell in function.__closure__ or ())
        defaults = self.wrap(function.__defaults__)
        copy = types.FunctionType(with_traceable_loops(code, real), names, None, defaults, cells)
        copy.__kwdefaults__ = self.wrap(function.__kwdefaults__)
        return copy

    def import_module(self, *args: Any) -> Any:
        return self.wrap(builtins.__import__(*args))

    def super_of_caller(self, *args: Any) -> Proxy:
        if not args:
            frame = sys._getframe(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return Proxy(self, super(*map(unwrap, args)))


def _is_random(value: Any) -> bool:
    """Whether this is a source of random numbers, or a method or a function of one."""
    if isinstance(value, types.ModuleType):
        return value.__name__ in _RANDOM_MODULES
    owner = value.__self__ if isinstance(value, types.MethodType | types.BuiltinMethodType) else value
    return isinstance(owner, _GENERATORS) or value is np.random.default_rng
