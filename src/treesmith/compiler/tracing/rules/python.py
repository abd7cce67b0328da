"""Python's built-in functions and the `math` module."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, Node, reachable
from treesmith.compiler.tracing.axes import CELLS
from treesmith.compiler.tracing.containers import backwards
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none
from treesmith.compiler.tracing.loops import Zipped, traced_axis
from treesmith.compiler.tracing.proxies import unwrap
from treesmith.compiler.tracing.rules.reductions import length
from treesmith.compiler.tracing.rules.registry import ALWAYS, RULES, rule
from treesmith.compiler.tracing.values import Array, Scalar, elementwise, holds_traced

_ALWAYS_FINITE = {"sum", "constant", "centre", "add", "subtract", "multiply", "settle", "number", "where"}


def _native(tracer: Any, value: Any) -> Any:
    return tracer.native(tracer.node_of(value), getattr(value, "integer", None) is not None)


def _python_int(tracer: Any, value: Any) -> Any:
    """Python's `int`, which has no upper limit, but no NaN or infinity either."""
    node = tracer.graph.number(tracer.node_of(value))
    if node.varies != ROW and any(step.op not in _ALWAYS_FINITE for step in reachable([node])):
        is_infinite = tracer.graph.apply("equal", abs(node), np.inf)
        tracer.paths.raise_where([is_infinite], OverflowError("cannot convert float infinity to integer"))
        tracer.paths.raise_where([~_is_number(node)], ValueError("cannot convert float NaN to integer"))
    return _native(tracer, tracer.call("astype", value, int))


def _is_number(node: Node) -> Node:
    return node.graph.apply("equal", node, node)


@rule("python.round")
def _round(tracer: Any, number: Any, ndigits: int | None = None) -> Any:
    rounded = tracer.call("round", number, ndigits or 0)
    return _python_int(tracer, rounded) if ndigits is None else _native(tracer, rounded)


RULES["python.int"] = _python_int
RULES["python.float"] = lambda tracer, value: _native(tracer, tracer.call("astype", value, float))
RULES["python.bool"] = lambda tracer, value: (
    tracer.native(tracer.graph.truth(value.node)) if type(value) is Scalar else bool(value)
)
RULES["python.len"] = lambda tracer, a: length(tracer, a, 0) if isinstance(a, Array) else len(a)
RULES["python.list"] = lambda tracer, items: (
    items.copy().held_in(list) if _has_unknown_length(items) else list(items)
)
RULES["python.set"] = lambda tracer, items: (
    _unordered_counts(tracer, items)[0].held_in(set) if isinstance(items, Array) else set(items)
)


def _unordered_counts(tracer: Any, items: Any) -> list[Array]:
    """The distinct items and their counts. Python's order is not known, so the tracer tries two orders."""
    labels, counts = tracer.call("unique", items, return_counts=True)
    if labels.axes[0].over != CELLS:  # a use of the order of a label block unrolls it into cells
        return [labels, counts]
    tracer.has_unordered_items = True
    return backwards(labels, counts) if tracer.reverses_unordered_items else [labels, counts]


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
    return result.held_in(list) if isinstance(result, Array) else result.tolist()


@rule("python.enumerate")
def numbered(tracer: Any, items: Any, start: int = 0) -> Any:
    axis = traced_axis(items)
    if axis is None or axis.over != ROW or start:
        return enumerate(items, start)
    return Zipped((positions(tracer, length(tracer, items, 0)), items))


class _Counts:
    """What `collections.Counter` gives."""

    def __init__(self, tracer: Any, items: Any) -> None:
        self._items, (self._labels, self._counts) = items, _unordered_counts(tracer, items)

    def __getitem__(self, label: Any) -> Any:
        return _native(self._items.tracer, (self._items == label).sum())

    def keys(self) -> Array:
        return self._labels.held_in(set)

    def values(self) -> Array:
        return self._counts.held_in(list)

    def items(self) -> Zipped:
        return Zipped((self._labels, self._counts))

    def __iter__(self) -> Any:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __eq__(self, other: object) -> bool:
        raise self._items.tracer.refusal("it compares a Counter")


RULES["python.Counter"] = _Counts


@rule("python.isinstance", always=True)
def is_instance(tracer: Any, value: Any, kinds: Any) -> bool:
    if isinstance(value, Scalar):
        raise tracer.refusal("it asks for the type of a number")
    if isinstance(value, Array):
        return issubclass(value.container or np.ndarray, unwrap(kinds))
    return isinstance(unwrap(value), unwrap(kinds))


@rule("python.sum", "math.fsum", always=True)
def add_up(tracer: Any, items: Any, start: Any = 0) -> Any:
    return start + tracer.call("sum", items, 0) if isinstance(items, Array) else sum(items, start)


def _test_all(name: str, tracer: Any, items: Any) -> Any:
    items = items if isinstance(items, Array) else list(items)
    return (
        _native(tracer, tracer.call(name, items))
        if holds_traced(items)
        else {"any": any, "all": all}[name](items)
    )


def _extreme(name: str, tracer: Any, *values: Any, **options: Any) -> Any:
    if len(values) == 1 and _has_unknown_length(values[0]) and not options:
        return tracer.call(name, values[0])
    items = list(values[0] if len(values) == 1 else values)
    if "key" in options or not holds_traced(items) or isinstance(items[0], tuple | list):
        return {"max": max, "min": min}[name](items, **options)
    best = reduce(partial(elementwise, tracer, partial(tracer.graph.apply, name)), items)
    is_native = all(map(tracer.is_native, items))
    return Scalar(tracer, tracer.node_of(best), is_native, integer_or_none(common_type(*items)))


RULES.update({f"python.{name}": partial(_test_all, name) for name in ("any", "all")})
RULES.update({f"python.{name}": partial(_extreme, name) for name in ("max", "min")})
ALWAYS.update(f"python.{name}" for name in ("any", "all", "max", "min"))


@rule("python.sorted")
def in_order(tracer: Any, items: Any, **options: Any) -> Any:
    if _has_unknown_length(items) and not options:
        labels = items.cells.tolist()
        values = labels[0].detail if labels[0].op == "labels" else [label.detail for label in labels]
        if all(label.op in ("labels", "constant") for label in labels):
            if list(values) == sorted(values):
                return items.held_in(list)
            if list(values) == sorted(values, reverse=True) and items.axes[0].over == CELLS:
                return backwards(items)[0].held_in(list)
    return sorted(items, **options)


def _math(name: str, domain: str | None, tracer: Any, *values: Any) -> Any:
    graph, values = tracer.graph, tuple(x.astype(float) if type(x) is Scalar else x for x in values)
    first, error = tracer.node_of(values[0]), ValueError("math domain error")
    if domain:
        tracer.paths.raise_where([~graph.apply(domain, first, 0), _is_number(first)], error)
    if name == "log" and len(values) == 2:
        base = values[1]
        return _native(
            tracer, tracer.call("log", values[0]) / (np.log(base) if holds_traced(base) else math.log(base))
        )
    result = tracer.call(name, *values)
    if name in _MAY_FAIL:
        is_finite = [tracer.call("isfinite", x).node for x in (result, values[0])]
        tracer.paths.note_failure([~is_finite[0], is_finite[1]], f"`math` fails at `{name}` on some groups")
    return _python_int(tracer, result) if name in ("floor", "ceil", "trunc") else _native(tracer, result)


_MAY_FAIL = ("exp", "expm1", "log1p", "power", "gammaln", "arcsin")
_SAME_NAME = "exp expm1 log1p sin cos tanh erf erfc floor ceil trunc fabs hypot isnan isinf isfinite"
RULES.update({f"math.{name}": partial(_math, name, None) for name in _SAME_NAME.split()})
RULES.update({f"math.{name}": partial(_math, name, "greater") for name in ("log", "log2", "log10")})
RULES["math.sqrt"] = partial(_math, "sqrt", "greater_equal")
for _name, _op in {"pow": "power", "lgamma": "gammaln", "atan": "arctan", "asin": "arcsin"}.items():
    RULES[f"math.{_name}"] = partial(_math, _op, None)


@rule("math.isclose")
def is_close(tracer: Any, a: Any, b: Any, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    return abs(a - b) <= _extreme("max", tracer, rel_tol * abs(a), rel_tol * abs(b), abs_tol)
