"""The stand-ins that a metric receives and makes while it is traced."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, ROW, Expr, NeedsUnrolling, Untraceable
from treesmith.compiler.tracing.axes import TracedAxis
from treesmith.compiler.tracing.tracer import RULES, Tracer
from treesmith.data.named_columns import TEXT

Axes = tuple[TracedAxis | None, ...]  # None for a dimension of fixed length

_SEQUENCES = (list, tuple)
# The name of each operator's method, and of its rule.
_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "pow": "power",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_ORDERINGS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_EQUALITIES = {"eq": "equal", "ne": "not_equal"}
_SET_METHODS = {"union": "bitwise_or", "intersection": "bitwise_and", "difference": "subtract"}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}


@dataclass(frozen=True, order=True)
class Bin:
    """A label that `pandas.cut` gives, which is coded as text is. It serves to group and to count."""

    place: int
    n_bins: int


class Traced:
    """Sends every operator and NumPy function to the tracer, and refuses to give up a real value."""

    __slots__ = ()
    tracer: Tracer
    integer: np.dtype | None  # its type, if that is an integer type, or TEXT for the codes of text
    container: type | None = None  # `list` or `set`, if it stands for one of Python's

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self.tracer.call(name, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self.tracer.call(function.__name__, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if self.container is list and name == "count":
            return lambda item: self.tracer.call("python.int", self.tracer.call("equal", self, item).sum())
        if self.container is set and name in _SET_METHODS:
            return lambda other: self.tracer.operate(
                _SET_METHODS[name], self, self.tracer.call("python.set", other)
            )
        if self.container is not None and not name.startswith("_"):
            raise self.tracer.refusal(f"`.{name}` of a {self.container.__name__} is not compiled")
        if name in RULES and RULES[name].is_method and hasattr(np.ndarray, name):
            method = partial(self.tracer.call, name, self)
            return method if callable(getattr(np.ndarray, name)) else method()
        if name.startswith("_") or not any(hasattr(kind, name) for kind in (np.ndarray, float, int)):
            raise AttributeError(name)
        raise self.tracer.refusal(f"`.{name}` is not compiled")

    def __array__(self, *args: Any, **options: Any) -> np.ndarray:
        return self.tracer.real(self)

    def __float__(self) -> float:
        return float(self.tracer.real(self))

    def __int__(self) -> int:
        return int(self.tracer.real(self))

    __index__ = __int__

    def __hash__(self) -> int:
        return hash(self.tracer.real(self).item())

    def __format__(self, spec: str) -> str:
        return "..."

    def __round__(self, digits: int | None = None) -> Any:
        return self.tracer.call("python.round", self, digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self.tracer.operate("floor_divide", self, other), self.tracer.operate("remainder", self, other)

    def __bool__(self) -> bool:
        if self.container is not None:
            return bool(self.tracer.call("python.len", self))
        return self.tracer.decide(expr_of(self.tracer, self))


class Scalar(Traced):
    """One number. A `native` one is Python's, not NumPy's: dividing it by zero raises."""

    __slots__ = ("expr", "integer", "native", "tracer")

    def __init__(
        self, tracer: Tracer, expr: Expr, native: bool = False, integer: np.dtype | None = None
    ) -> None:
        self.tracer = tracer
        self.expr = expr
        self.native = native
        self.integer = integer


class Array(Traced):
    """An array of expressions. A dimension that has a `TracedAxis` is longer, or shorter, than its cells."""

    __slots__ = ("axes", "cells", "container", "integer", "tracer")

    def __init__(
        self,
        tracer: Tracer,
        cells: np.ndarray,
        axes: Axes = (),
        integer: np.dtype | None = None,
        container: type | None = None,
    ) -> None:
        self.tracer = tracer
        self.cells = cells
        self.axes = axes or (None,) * cells.ndim
        self.integer = integer
        self.container = container

    def held_in(self, container: type | None) -> "Array":
        """The same items as one of Python's containers, or with None as a NumPy array."""
        return Array(self.tracer, self.cells, self.axes, self.integer, container)

    def with_cells(self, change: Callable[[Expr], Expr], axes: Axes = ()) -> "Array":
        """An array of the same type and shape, with each cell changed."""
        cells = cells_of(map(change, self.cells.flat), self.cells.shape)
        return Array(self.tracer, cells, axes or self.axes, self.integer)

    def __getitem__(self, key: Any) -> Any:
        return self.tracer.call("getitem", self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tracer.call("setitem", self, key, value)

    def __len__(self) -> int:
        if self.axes[0] is not None and self.axes[0].over == ROW:
            raise self.tracer.refusal("it hands the rows to code that needs real values")
        return int(self.tracer.call("python.len", self))

    def __contains__(self, value: Any) -> bool:
        return bool(self.tracer.call("any", self.tracer.call("equal", self, value)))

    def __iter__(self) -> Iterator[Any]:
        axis = self.axes[0]
        if axis is not None and axis.over == ROW:
            raise self.tracer.refusal("it goes through the rows one by one")
        if axis is not None and axis.over == CLASS:
            raise self.tracer.remember(NeedsUnrolling())
        for i in range(len(self.cells)):
            if axis is None or self.tracer.decide(axis.masks[i]):
                yield self.part(i)

    def part(self, i: int) -> Any:
        """Cell `i` along the first dimension, whether or not it is present."""
        return pack(self.tracer, self.cells[i], self.axes[1:], self.integer)


class Wrapping(Traced):
    """A stand-in that is built of others, as a DataFrame is. It takes the NumPy calls that involve it."""

    integer = None
    stands_for: str | None = None  # the path of the library's class

    def unwrapped(self) -> Array:
        """What `np.asarray` makes of it."""
        raise NotImplementedError

    def iterated(self) -> Any:
        """What a loop over it goes through."""
        return self.unwrapped()

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        options = {key: _unwrapped(value) for key, value in options.items()}
        return self.tracer.call(name, *map(_unwrapped, args), **options)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.iterated())

    def __len__(self) -> int:
        return int(self.tracer.call("python.len", self))


def _unwrapped(value: Any) -> Any:
    return value.unwrapped() if isinstance(value, Wrapping) else value


def iterated(value: Any) -> Any:
    return value.iterated() if isinstance(value, Wrapping) else value


def _operator(name: str, is_reflected: bool = False) -> Callable:
    if is_reflected:
        return lambda self, other: self.tracer.operate(name, other, self)
    return lambda self, *others: self.tracer.operate(name, self, *others)


def _in_place(name: str) -> Callable:
    def operate(array: Array, other: Any) -> Any:
        if array.container is not None:
            return array.tracer.operate(name, array, other)
        return array.tracer.call(name, array, other, out=array)

    return operate


for _method, _name in (_OPERATORS | _ORDERINGS | _EQUALITIES | _UNARY).items():
    setattr(Traced, f"__{_method}__", _operator(_name))
for _method, _name in _OPERATORS.items():
    setattr(Traced, f"__r{_method}__", _operator(_name, is_reflected=True))
    setattr(Array, f"__i{_method}__", _in_place(_name))

NUMBERS = (Scalar, int, float, np.number, np.bool_)


def is_native(value: Any) -> bool:
    """Whether a number, traced or not, is one of Python's own."""
    return value.native if type(value) is Scalar else type(value) in (int, float, bool)


def expr_of(tracer: Tracer, value: Any) -> Expr:
    """The expression for anything that stands for one number."""
    if type(value) is Scalar:
        return value.expr
    if isinstance(value, NUMBERS):
        return tracer.graph.constant(value)
    array = as_array(tracer, value)
    if array.cells.size != 1 or any(array.axes):
        raise tracer.refusal("it uses an array as one number")
    return array.cells.item()


def presence(array: Array, i: int = 0) -> list[Expr]:
    """For each cell along a dimension, whether it is there."""
    axis = array.axes[i]
    return [array.tracer.graph.true] * array.cells.shape[i] if axis is None else axis.masks


def pack(tracer: Tracer, cells: Any, axes: Axes, integer: np.dtype | None = None) -> Any:
    """An array, or a scalar if there are no axes."""
    if axes:
        return Array(tracer, cells, axes, integer)
    return Scalar(tracer, cells if type(cells) is Expr else cells.item(), integer=integer)


def cells_of(exprs: Iterable[Expr], shape: tuple[int, ...] = (-1,)) -> np.ndarray:
    return np.fromiter(exprs, dtype=object).reshape(shape)


def holds_traced(value: Any) -> bool:
    if type(value) is dict:
        value = list(value.values())
    return isinstance(value, Traced) or (isinstance(value, _SEQUENCES) and any(map(holds_traced, value)))


def as_array(tracer: Tracer, value: Any) -> Array:
    """Anything that NumPy would take as an array. A scalar gets no dimensions."""
    if isinstance(value, Array):
        return value
    if isinstance(value, Scalar):
        return Array(tracer, cells_of([value.expr], ()), integer=value.integer)
    if isinstance(value, Wrapping):
        return value.unwrapped()
    if holds_traced(value):
        return tracer.stacked(value)
    values = np.asarray(value)
    if is_text(values):
        return Array(tracer, cells_of(map(tracer.code_of, values.ravel().tolist()), values.shape), (), TEXT)
    if values.dtype.kind not in "biuf":
        raise Untraceable(f"it computes with a {type(value).__name__}")
    tracer.graph.spend(values.size)
    cells = cells_of(map(tracer.graph.constant, values.ravel().tolist()), values.shape)
    return Array(tracer, cells, integer=values.dtype if values.dtype.kind in "iu" else None)


def is_text(values: np.ndarray) -> bool:
    """Whether real values are text or dates."""
    are_objects = values.dtype == TEXT and values.size > 0
    return values.dtype.kind == "U" or (
        are_objects and all(isinstance(x, str | date | Bin) for x in values.flat)
    )
