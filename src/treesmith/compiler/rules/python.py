"""Python's built-in functions and the `math` module."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.graph import ROW
from treesmith.compiler.loops import Zipped, traced_axis
from treesmith.compiler.rules.reductions import length
from treesmith.compiler.rules.registry import ALWAYS, RULES, rule
from treesmith.compiler.values import Array, Scalar, elementwise, holds_traced
from treesmith.compiler.wrapping import unwrap


def _native(tracer: Any, value: Any) -> Scalar:
    return Scalar(tracer, tracer.node_of(value), native=True)


def _converted(kind: type, tracer: Any, value: Any) -> Scalar:
    return _native(tracer, tracer.call("astype", value, kind))


RULES.update({f"python.{kind.__name__}": partial(_converted, kind) for kind in (float, int, bool)})
RULES["python.len"] = lambda tracer, a: length(tracer, a, 0) if isinstance(a, Array) else len(a)
RULES["python.round"] = lambda tracer, number, ndigits=None: _native(
    tracer, tracer.call("round", number, ndigits or 0)
)
RULES["python.list"] = lambda tracer, items: items.copy() if _has_unknown_length(items) else list(items)
RULES["python.set"] = lambda tracer, items: (
    tracer.call("unique", items) if isinstance(items, Array) else set(items)
)


def _has_unknown_length(items: Any) -> bool:
    return isinstance(items, Array) and items.axes[0] is not None


@rule("python.zip")
def side_by_side(tracer: Any, *arrays: Any, strict: bool = False) -> Any:
    axes = list(map(traced_axis, arrays))
    if all(axis is not None and axes[0] is not None and axis.matches(axes[0]) for axis in axes):
        return Zipped(arrays)
    return zip(*arrays, strict=strict)


@rule("python.range")
def positions(tracer: Any, *limits: Any) -> Any:
    result = tracer.call("arange", *limits)
    return result if isinstance(result, Array) else result.tolist()


@rule("python.enumerate")
def numbered(tracer: Any, items: Any, start: int = 0) -> Any:
    axis = traced_axis(items)
    if axis is None or axis.over != ROW or start:
        return enumerate(items, start)
    return Zipped((positions(tracer, length(tracer, items, 0)), items))


class _Counts:
    """What `collections.Counter` gives."""

    def __init__(self, tracer: Any, items: Any) -> None:
        self._items, (self._labels, self._counts) = items, tracer.call("unique", items, return_counts=True)

    def __getitem__(self, label: Any) -> Scalar:
        return _native(self._items.tracer, (self._items == label).sum())

    def keys(self) -> Array:
        return self._labels

    def values(self) -> Array:
        return self._counts

    def items(self) -> Zipped:
        return Zipped((self._labels, self._counts))

    def __iter__(self) -> Any:
        return iter(self._labels)


RULES["python.Counter"] = _Counts


@rule("python.isinstance", always=True)
def is_instance(tracer: Any, value: Any, kinds: Any) -> bool:
    if isinstance(value, Scalar):
        raise tracer.refusal("it asks for the type of a number")
    return isinstance(np.empty(0) if isinstance(value, Array) else unwrap(value), unwrap(kinds))


@rule("python.sum", "math.fsum", always=True)
def add_up(tracer: Any, items: Any, start: Any = 0) -> Any:
    return start + tracer.call("sum", items, 0) if isinstance(items, Array) else sum(items, start)


def _test_all(name: str, tracer: Any, items: Any) -> Any:
    items = items if isinstance(items, Array) else list(items)
    return tracer.call(name, items) if holds_traced(items) else {"any": any, "all": all}[name](items)


def _extreme(name: str, tracer: Any, *values: Any, **options: Any) -> Any:
    if len(values) == 1 and _has_unknown_length(values[0]) and not options:
        return tracer.call(name, values[0])
    items = list(values[0] if len(values) == 1 else values)
    if "key" in options or not holds_traced(items) or isinstance(items[0], tuple | list):
        return {"max": max, "min": min}[name](items, **options)
    best = reduce(partial(elementwise, tracer, partial(tracer.graph.apply, name)), items)
    return Scalar(tracer, tracer.node_of(best), all(map(tracer.is_native, items)))


RULES.update({f"python.{name}": partial(_test_all, name) for name in ("any", "all")})
RULES.update({f"python.{name}": partial(_extreme, name) for name in ("max", "min")})
ALWAYS.update(f"python.{name}" for name in ("any", "all", "max", "min"))


@rule("python.sorted")
def in_order(tracer: Any, items: Any, **options: Any) -> Any:
    if _has_unknown_length(items) and not options:
        labels = items.cells.tolist()
        values = labels[0].detail if labels[0].op == "labels" else [label.detail for label in labels]
        if all(label.op in ("labels", "constant") for label in labels) and list(values) == sorted(values):
            return items
    return sorted(items, **options)


def _math(name: str, domain: str | None, tracer: Any, *values: Any) -> Scalar:
    if domain and tracer.wrapper.catches_errors:
        tracer.paths.require([tracer.call(domain, values[0], 0).node], ValueError("math domain error"))
    if name == "log" and len(values) == 2:
        base = values[1]
        return _native(
            tracer, tracer.call("log", values[0]) / (np.log(base) if holds_traced(base) else math.log(base))
        )
    return _native(tracer, tracer.call(name, *values))


_SAME_NAME = "exp expm1 log1p sin cos tanh erf erfc floor ceil trunc fabs hypot isnan isinf isfinite"
RULES.update({f"math.{name}": partial(_math, name, None) for name in _SAME_NAME.split()})
RULES.update({f"math.{name}": partial(_math, name, "greater") for name in ("log", "log2", "log10")})
RULES["math.sqrt"] = partial(_math, "sqrt", "greater_equal")
for _name, _op in {"pow": "power", "lgamma": "gammaln", "atan": "arctan", "asin": "arcsin"}.items():
    RULES[f"math.{_name}"] = partial(_math, _op, None)


@rule("math.isclose")
def is_close(tracer: Any, a: Any, b: Any, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    return abs(a - b) <= _extreme("max", tracer, rel_tol * abs(a), rel_tol * abs(b), abs_tol)
