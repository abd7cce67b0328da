"""Runs the user's code with `len`, `float`, `np.array` and the like swapped for versions that can trace.

Functions are copied with other globals, and objects are seen through proxies, so nothing of the user's or of
Python's is ever patched.
"""

import builtins
import dis
import enum
import functools
import inspect
import itertools
import random
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from treesmith.compiler.ir.graph import Untraceable
from treesmith.compiler.tracing.libraries import library_of
from treesmith.compiler.tracing.rewriting import codes_in, with_traceable_loops
from treesmith.compiler.tracing.values import Traced, as_array, holds_traced

if TYPE_CHECKING:
    from treesmith.compiler.tracing.tracer import Tracer

PLAIN = frozenset({int, float, bool, str, type(None), np.float64, np.int64})
_PREFIXES = {"numpy": "", "scipy": "scipy.", "builtins": "python.", "math": "math.", "collections": "python."}
_RANDOM_MODULES = ("random", "numpy.random", "secrets")
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)


def unwrap(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(unwrap, value))
    return object.__getattribute__(value, "_target") if type(value) in (Proxy, Swap) else value


class Swap:
    """A library function or type whose calls go to the tracer."""

    def __init__(self, tracer: "Tracer", name: str, target: Any) -> None:
        self._tracer, self._name, self._target = tracer, name, target

    def __call__(self, *args: Any, **options: Any) -> Any:
        tracer = self._tracer
        if tracer.intercepts(self._name, args, options):
            return tracer.call(self._name, *args, **options)
        return tracer.wrapper.wrap(
            self._target(*map(unwrap, args), **{k: unwrap(v) for k, v in options.items()})
        )

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and isinstance(self._target, type):  # so that NumPy takes it as a type
            return np.dtype(self._target)
        return self._tracer.wrapper.wrap(getattr(self._target, name))

    def __or__(self, other: Any) -> Any:
        return self._target | unwrap(other)

    def __eq__(self, other: object) -> bool:
        return self._target == unwrap(other)

    def __hash__(self) -> int:
        return hash(self._target)


class Proxy:
    """A module, class or instance, whose attributes are wrapped as they are read."""

    __slots__ = ("_target", "_wrapper")

    def __init__(self, wrapper: "Wrapper", target: Any) -> None:
        object.__setattr__(self, "_wrapper", wrapper)
        object.__setattr__(self, "_target", target)

    def __getattribute__(self, name: str) -> Any:
        wrapper, target = object.__getattribute__(self, "_wrapper"), unwrap(self)
        rule = getattr(type(target), name, None)
        if isinstance(rule, property):
            return wrapper.wrap(rule.fget)(self)
        return wrapper.wrap(getattr(target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        raise object.__getattribute__(self, "_wrapper").tracer.refusal(f"it stores `{name}` between calls")

    def __call__(self, *args: Any, **options: Any) -> Any:
        target = unwrap(self)
        if isinstance(target, type):
            return object.__getattribute__(self, "_wrapper").wrap(target(*args, **options))
        return self.__call__(*args, **options)

    def __getitem__(self, key: Any) -> Any:
        return self.__getitem__(key)


class Known(np.ndarray):
    """A view of one of the user's arrays that a traced value may index."""

    def __getitem__(self, key: Any) -> Any:
        if holds_traced(key):
            tracer = next(
                k for k in (key if isinstance(key, tuple) else [key]) if isinstance(k, Traced)
            ).tracer
            return as_array(tracer, np.asarray(self))[key]
        return super().__getitem__(key)

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out)


class _Globals(dict):
    def __init__(self, wrapper: "Wrapper", real: dict[str, Any]) -> None:
        super().__init__(__builtins__={"__import__": wrapper.import_module}, __name__=real.get("__name__"))
        self.wrapper, self.real = wrapper, real

    def __missing__(self, name: str) -> Any:
        if name == "__loops__":
            return self.wrapper.tracer.loops
        if name not in self.real and name == "super":
            return self.wrapper.super_of_caller
        value = self[name] = self.wrapper.wrap(self.real[name] if name in self.real else vars(builtins)[name])
        return value


class Wrapper:
    def __init__(self, tracer: "Tracer") -> None:
        self.tracer = tracer
        self.catches_errors = False  # whether any function run so far has an `except`
        self.tests_identity = False  # whether any asks `is True` or `is False`
        self.has_users_code = False  # whether any comes from outside this package
        self._wrapped: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, _Globals] = {}

    def wrap(self, value: Any) -> Any:
        if type(value) in PLAIN or type(value) in (Proxy, Swap) or isinstance(value, Traced):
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
            return value.view(Known) if type(value) is np.ndarray else value
        if type(value) in (list, tuple, dict):
            return self._wrap_container(value)
        if isinstance(value, types.MethodType):
            return functools.partial(self.wrap(value.__func__), self.wrap(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(
                self.wrap(value.func), *self.wrap(value.args), **self.wrap(value.keywords)
            )
        if isinstance(value, types.ModuleType):
            return Proxy(self, value)
        library = library_of(value)
        if isinstance(value, np.ufunc):
            return Swap(self.tracer, value.__name__, value)
        if library in _PREFIXES and callable(value) and hasattr(value, "__name__"):
            name = _PREFIXES[library] + value.__name__
            is_numpy_function = library == "numpy" and not isinstance(value, type)
            return Swap(self.tracer, name, value) if is_numpy_function or self.tracer.knows(name) else value
        if hasattr(value, "py_func"):  # compiled by Numba
            return self.wrap(value.py_func)
        if library or isinstance(value, types.BuiltinFunctionType):
            return value
        if isinstance(value, types.FunctionType):
            return self._wrap_function(value)
        kind = value if isinstance(value, type) else type(value)
        is_value = issubclass(kind, BaseException | enum.Enum | tuple | list | dict | int | float | str)
        return value if is_value else Proxy(self, value)

    def _wrap_container(self, container: Any) -> Any:
        items = list(container.values() if isinstance(container, dict) else container)
        wrapped = list(map(self.wrap, items))
        if isinstance(container, dict):
            return dict(zip(container, wrapped, strict=True))
        return type(container)(wrapped)

    def _wrap_function(self, function: types.FunctionType) -> Callable[..., Any]:
        if isinstance(function.__globals__, _Globals):
            return function
        copies: list[types.FunctionType] = []

        def traced(*args: Any, **options: Any) -> Any:
            if not copies:  # not before, or a function that calls itself would be wrapped for ever
                copies.append(self._copy(function))
            if function.__code__.co_flags & inspect.CO_GENERATOR:
                return copies[0](*args, **options)
            return self.tracer.paths.call(copies[0], args, options)

        return traced

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        if "rvs" in function.__code__.co_names:  # SciPy's distributions run as they are, unseen
            raise self.tracer.refusal("it draws random numbers")
        real = function.__globals__
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(self, real)
        self.catches_errors |= _has_except(function.__code__)
        self.tests_identity |= _tests_identity(function.__code__)
        if not _is_ours(real):
            self.has_users_code = True
            if any(code.co_exceptiontable for code in codes_in(function.__code__)):
                self.tracer.errors.start()
        cells = tuple(types.CellType(self.wrap(cell.cell_contents)) for cell in function.__closure__ or ())
        code = with_traceable_loops(function.__code__, real)
        copy = types.FunctionType(
            code, self._globals[id(real)], None, self.wrap(function.__defaults__), cells
        )
        copy.__kwdefaults__ = self.wrap(function.__kwdefaults__)
        return copy

    def import_module(self, *args: Any) -> Any:
        return self.wrap(builtins.__import__(*args))

    def super_of_caller(self, *args: Any) -> Proxy:
        if not args:
            frame = sys._getframe(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return Proxy(self, super(*map(unwrap, args)))

    def users_frame(self) -> types.FrameType | None:
        """The innermost of the user's functions that are running."""
        frame = sys._getframe(1) if self.has_users_code else None
        while frame is not None and frame.f_code is not type(self.tracer).trace.__code__:
            if isinstance(frame.f_globals, _Globals):
                return None if _is_ours(frame.f_globals) else frame
            frame = frame.f_back
        return None

    def was_raised_by_user(self, error: Exception) -> bool:
        """Whether the error comes from a `raise` or an `assert` of the user's own."""
        last = error.__traceback__
        while last is not None and last.tb_next is not None:
            last = last.tb_next
        if last is None or not isinstance(last.tb_frame.f_globals, _Globals):
            return False
        return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"

    @staticmethod
    def place_of(error: BaseException) -> str | None:
        """The file and line of the user's code that was running when `error` was raised."""
        place, step = None, error.__traceback__
        while step is not None:
            frame = step.tb_frame
            is_ours = frame.f_globals.get("__name__") == "treesmith.metrics.base"
            if isinstance(frame.f_globals, _Globals) and not is_ours:
                place = f"{frame.f_code.co_filename}, line {step.tb_lineno}"
            step = step.tb_next
        return (error.__cause__ and Wrapper.place_of(error.__cause__)) or place


def _is_ours(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith("treesmith.")


def _is_random(value: Any) -> bool:
    """Whether this is a source of random numbers, or a method or a function of one."""
    if isinstance(value, types.ModuleType):
        return value.__name__ in _RANDOM_MODULES
    if isinstance(value, types.MethodType | types.BuiltinMethodType) and isinstance(
        value.__self__, _GENERATORS
    ):
        return True
    return isinstance(value, _GENERATORS) or value is np.random.default_rng


@functools.lru_cache(maxsize=1024)
def _tests_identity(code: types.CodeType) -> bool:
    pairs = (pair for inner in codes_in(code) for pair in itertools.pairwise(dis.get_instructions(inner)))
    return any(second.opname == "IS_OP" and type(first.argval) is bool for first, second in pairs)


@functools.lru_cache(maxsize=1024)
def _has_except(code: types.CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    return names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START") or any(map(_has_except, inner))
