"""Python's built-in functions and the `math` module."""

import builtins
import math
from collections import Counter
from functools import partial, reduce
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, Expr, Untraceable, reachable
from treesmith.compiler.libraries.registry import imported
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows, same_length
from treesmith.compiler.tracing.containers import backwards
from treesmith.compiler.tracing.dtypes import INTEGER, common_type, integer_or_none, native
from treesmith.compiler.tracing.ledgers import Ledger, Sparse, finished, plain_key
from treesmith.compiler.tracing.loops import LoopRunner, Zipped, traced_axis
from treesmith.compiler.tracing.positions import position_along, trimmed
from treesmith.compiler.tracing.proxies import unwrap
from treesmith.compiler.tracing.rules.order import may_be_nan, sorted_axis
from treesmith.compiler.tracing.rules.reductions import MAX_LEVELS, length, places_among
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import (
    Array,
    Scalar,
    Wrapping,
    cells_of,
    elementwise,
    expr_of,
    holds_traced,
    is_native,
    iterated,
)

_ALWAYS_FINITE = {"sum", "constant", "centre", "add", "subtract", "multiply", "snap", "number", "where"}


def _as_native(tracer: Tracer, value: Any) -> Any:
    return native(tracer, expr_of(tracer, value), getattr(value, "integer", None) is not None)


@rule("python.int")
def _python_int(tracer: Tracer, value: Any) -> Any:
    """Python's `int`, which has no upper limit, but no NaN or infinity either."""
    expr = tracer.graph.number(expr_of(tracer, value))
    if expr.varies != ROW and any(step.op not in _ALWAYS_FINITE for step in reachable([expr])):
        is_infinite = tracer.graph.apply("equal", abs(expr), np.inf)
        tracer.raise_where([is_infinite], OverflowError("cannot convert float infinity to integer"))
        tracer.raise_where([~_is_number(expr)], ValueError("cannot convert float NaN to integer"))
    return _as_native(tracer, tracer.call("astype", value, int))


def _is_number(expr: Expr) -> Expr:
    return expr.graph.apply("equal", expr, expr)


@rule("python.round")
def _round(tracer: Tracer, number: Any, ndigits: int | None = None) -> Any:
    rounded = tracer.call("round", number, ndigits or 0)
    return _python_int(tracer, rounded) if ndigits is None else _as_native(tracer, rounded)


@rule("python.bool", takes_containers=True)
def _bool(tracer: Tracer, value: Any) -> Any:
    return native(tracer, tracer.graph.truth(value.expr)) if type(value) is Scalar else bool(value)


@rule("python.list", takes_wrappings=True)
def _list(tracer: Tracer, items: Any) -> Any:
    items = iterated(items)
    if isinstance(items, Sparse):
        return finished(Sparse(tracer, items.items, items.masks))
    return items.copy().held_in(list) if _has_unknown_length(items) else list(items)


@rule("python.set")
def _set(tracer: Tracer, items: Any) -> Any:
    if not _has_unknown_length(items):
        return set(items)
    if items.axes[0].over == ROW:
        return _unordered_counts(tracer, items)[0].held_in(set)
    return tracer.call("unique", items).held_in(set)


rule("python.float")(lambda tracer, value: _as_native(tracer, tracer.call("astype", value, float)))
rule("python.len")(lambda tracer, a: length(tracer, a, 0) if isinstance(a, Array) else len(a))


def _unordered_counts(tracer: Tracer, items: Any) -> list[Array]:
    """The distinct items and their counts. Python's order is not known, so the tracer tries two orders."""
    labels, counts = tracer.call("unique", items, return_counts=True)
    if labels.axes[0].over != FEW_CELLS:  # any use of the order of class counts unrolls them into cells
        return [labels, counts]
    tracer.has_unordered_items = True
    return backwards(labels, counts) if tracer.reverses_unordered_items else [labels, counts]


def _has_unknown_length(items: Any) -> bool:
    return isinstance(items, Array) and items.axes[0] is not None


@rule("python.zip", takes_wrappings=True)
def side_by_side(tracer: Tracer, *arrays: Any, strict: bool = False) -> Any:
    arrays = tuple(map(iterated, arrays))
    axes = list(map(traced_axis, arrays))
    if all(axis is not None and axes[0] is not None and axis.matches(axes[0]) for axis in axes):
        return Zipped(arrays)
    if len(axes) == 2 and is_of_rows(axes[0]) and same_length(axes[1], trimmed(tracer, axes[0], 1)):
        return Zipped((arrays[0][:-1], arrays[1]))  # `zip(x, x[1:])` stops at the shorter
    return zip(*arrays, strict=strict)


def _bounds(root: Expr) -> tuple[float, float]:
    """The least and the greatest that a value can be, if it counts flags or chooses among constants."""
    bounds: dict[Expr, tuple[float, float]] = {}
    for step in reachable([root], lambda step: not step.is_bool):
        a, b = (bounds.get(arg, (0, 1)) for arg in (step.args * 2 or [step] * 2)[-2:])
        if step.op == "constant":
            bounds[step] = step.detail, step.detail
        elif step.op in ("where", "number", "trunc"):
            bounds[step] = min(a[0], b[0]), max(a[1], b[1])
        elif step.op in ("add", "subtract"):
            bounds[step] = (a[0] + b[0], a[1] + b[1]) if step.op == "add" else (a[0] - b[1], a[1] - b[0])
        else:
            return -np.inf, np.inf
    return bounds.get(root, (0, 1))


@rule("python.range")
def positions(tracer: Tracer, *limits: Any) -> Any:
    graph, exprs = tracer.graph, [expr_of(tracer, limit) for limit in (0, *limits)[-2:]]
    if len(limits) < 3 and not (len(limits) == 1 and exprs[1] in tracer.axes_of_lengths):
        exprs = tracer.as_decided(exprs)
        (least, _), (_, greatest) = map(_bounds, exprs)
        if 0 < greatest - least <= MAX_LEVELS:  # as for the classes up to the largest that a group has
            numbers = range(int(least), int(greatest))
            masks = [
                graph.apply("less_equal", exprs[0], k) & graph.apply("greater", exprs[1], k) for k in numbers
            ]
            return finished(Sparse(tracer, numbers, masks))
    result = tracer.call("arange", *limits)
    return result.held_in(list) if isinstance(result, Array) else result.tolist()


@rule("python.enumerate", always=True, takes_wrappings=True)
def numbered(tracer: Tracer, items: Any, start: int = 0) -> Any:
    items = iterated(items)
    axis = traced_axis(items)
    if axis is not None and axis.over == FEW_CELLS and not start:
        places = [
            native(tracer, place, True) if place.varies else int(place.detail)
            for place in places_among(axis.masks)
        ]
        return Zipped((Sparse(tracer, places, axis.masks), items))
    if not is_of_rows(axis):
        return enumerate(items, start)
    return Zipped((Array(tracer, cells_of([position_along(tracer, axis) + start]), (axis,), INTEGER), items))


@rule("python.dict", takes_wrappings=True, takes_containers=True)
def _dict(tracer: Tracer, items: Any = (), **named: Any) -> Any:
    items = items.items() if hasattr(type(items), "items") else items
    axis = traced_axis(items)
    if axis is None:
        return {plain_key(key): value for key, value in items} | named
    if axis.is_symbolic or named:
        raise axis.refusal("it makes a dict with an entry for each row")
    ledger = Ledger(tracer, {})
    for i, mask in enumerate(axis.masks):
        key, value = items.part(i)
        if (key := plain_key(key)) in ledger.entries:
            raise Untraceable("it gives a dict one key twice")
        ledger.entries[key] = value, mask
    return finished(ledger)


@rule("python.Counter", takes_wrappings=True, takes_containers=True)
def _counter(tracer: Tracer, items: Any) -> Any:
    items = iterated(items)
    if not isinstance(items, Zipped):
        return _Counts(tracer, items.held_in(None))

    def count(item: Any, counts: Any) -> tuple:
        counts[item] += 1
        return (counts,)

    return LoopRunner(tracer).fold(items, count, {"counts": Counter()}, ["counts"], ["counts"])[0]


class _Counts(Wrapping):
    """What `collections.Counter` gives for a column of the rows."""

    def __init__(self, tracer: Tracer, items: Any) -> None:
        self.tracer = tracer
        self._items = items
        self._labels, self._counts = _unordered_counts(tracer, items)

    def __getitem__(self, label: Any) -> Any:
        return _as_native(self.tracer, (self._items == label).sum())

    def get(self, label: Any, default: Any = None) -> Any:
        count = self[label]
        return count if (type(default) is int and default == 0) or count else default

    def __contains__(self, label: Any) -> bool:
        return bool(self[label])

    def keys(self) -> Array:
        return self._labels.held_in(set)

    unwrapped = keys

    def values(self) -> Array:
        return self._counts.held_in(list)

    def items(self) -> Zipped:
        return Zipped((self._labels, self._counts))

    def total(self) -> Any:
        return self.tracer.call("python.len", self._items)

    def most_common(self, n: int | None = None) -> Any:
        if n != 1:
            return sorted(self.items(), key=lambda pair: -pair[1])[:n]
        return [(self._labels[self._counts.argmax()], _as_native(self.tracer, self._counts.max()))]

    def __bool__(self) -> bool:
        return bool(self.total())

    def __eq__(self, other: object) -> bool:
        raise self.tracer.refusal("it compares a Counter")


@rule("python.isinstance", always=True, takes_containers=True, takes_wrappings=True)
def is_instance(tracer: Tracer, value: Any, kinds: Any) -> bool:
    if isinstance(value, Wrapping):
        kind = value.container or (imported(value.stands_for) if value.stands_for else type(value))
        return issubclass(kind, unwrap(kinds))
    if isinstance(value, Scalar):
        raise tracer.refusal("it asks for the type of a number")
    if isinstance(value, Array):
        return issubclass(value.container or np.ndarray, unwrap(kinds))
    return isinstance(unwrap(value), unwrap(kinds))


@rule("python.sum", "math.fsum", always=True)
def add_up(tracer: Tracer, items: Any, start: Any = 0) -> Any:
    return start + tracer.call("sum", items, 0) if isinstance(items, Array) else sum(items, start)


def _test_all(name: str, tracer: Tracer, items: Any) -> Any:
    items = items if isinstance(items, Array) else list(items)
    if holds_traced(items):
        return _as_native(tracer, tracer.call(name, items))
    return getattr(builtins, name)(items)


def _require_numbers(tracer: Tracer, name: str, cell: Expr, axis: TracedAxis) -> None:
    """What Python's own comparisons make of a NaN depends on where it lies."""
    if may_be_nan(tracer, cell):
        n_gaps = tracer.sums.sum(~_is_number(cell), axis.masks[0])
        tracer.note_failure([tracer.graph.truth(n_gaps)], f"it gives NaN to Python's `{name}`")


def _extreme(name: str, tracer: Tracer, *values: Any, **options: Any) -> Any:
    if len(values) == 1 and _has_unknown_length(values[0]) and "key" not in options:
        if "default" in options and not tracer.call("python.len", values[0]):
            return options["default"]
        if is_of_rows(axis := values[0].axes[0]):
            _require_numbers(tracer, name, values[0].cells.flat[0], axis)
        return tracer.call(name, values[0])
    items = list(values[0] if len(values) == 1 else values)
    if "key" in options or not holds_traced(items) or isinstance(items[0], tuple | list):
        return getattr(builtins, name)(items, **options)
    best = reduce(partial(elementwise, tracer, partial(tracer.graph.apply, name)), items)
    are_native = all(map(is_native, items))
    return Scalar(tracer, expr_of(tracer, best), are_native, integer_or_none(common_type(*items)))


for _name, _rule in {"any": _test_all, "all": _test_all, "max": _extreme, "min": _extreme}.items():
    rule("python." + _name, always=True)(partial(_rule, _name))


@rule("python.sorted", always=True, takes_wrappings=True)
def in_order(tracer: Tracer, items: Any, **options: Any) -> Any:
    items = iterated(items)
    if isinstance(items, Sparse) and not options:
        keys = [item[0] if isinstance(item, tuple) else item for item in items.items]
        if not holds_traced(keys) and len(set(keys)) == len(keys):
            order = sorted(range(len(keys)), key=keys.__getitem__)
            return finished(Sparse(tracer, [items.items[i] for i in order], [items.masks[i] for i in order]))
    if is_of_rows(axis := traced_axis(items)):
        return _sorted_rows(tracer, items, axis, **options)
    if _has_unknown_length(items) and not options:
        labels = items.cells.tolist()
        values = labels[0].detail if labels[0].op == "labels" else [label.detail for label in labels]
        if all(label.op in ("labels", "constant") for label in labels):
            if list(values) == sorted(values):
                return items.held_in(list)
            if list(values) == sorted(values, reverse=True) and items.axes[0].over == FEW_CELLS:
                return backwards(items)[0].held_in(list)
    return sorted(items, **options)


def _sorted_rows(
    tracer: Tracer, items: Array | Zipped, axis: TracedAxis, key: Any = None, reverse: bool = False
) -> Any:
    """Python's sort keeps ties in their order, even in reverse."""
    keys = items.part(0) if key is None else key(items.part(0))
    cells = [tracer.graph.number(expr_of(tracer, x)) for x in (keys if isinstance(keys, tuple) else [keys])]
    for cell in cells:
        _require_numbers(tracer, "sorted", cell, axis)
    axis = sorted_axis(tracer, axis, [-cell if reverse else cell for cell in cells])
    arrays = [
        Array(tracer, x.cells, (axis, *x.axes[1:]), x.integer, list)
        for x in getattr(items, "arrays", [items])
    ]
    return Zipped(tuple(arrays)) if isinstance(items, Zipped) else arrays[0]


rule("python.reversed")(lambda tracer, items: items[::-1])


def _math(name: str, tracer: Tracer, *values: Any) -> Any:
    graph, values = tracer.graph, tuple(x.astype(float) if type(x) is Scalar else x for x in values)
    first, error = expr_of(tracer, values[0]), ValueError("math domain error")
    if domain := _DOMAINS.get(name):
        tracer.raise_where([~graph.apply(domain, first, 0), _is_number(first)], error)
    if name == "log" and len(values) == 2:
        log = np.log if holds_traced(values[1]) else math.log
        return _as_native(tracer, tracer.call("log", values[0]) / log(values[1]))
    result = tracer.call(name, *values)
    if name in _MAY_FAIL:
        is_finite = [tracer.call("isfinite", x).expr for x in (result, values[0])]
        tracer.note_failure([~is_finite[0], is_finite[1]], f"`math` fails at `{name}` on some groups")
    return _python_int(tracer, result) if name in ("floor", "ceil", "trunc") else _as_native(tracer, result)


_MAY_FAIL = ("exp", "expm1", "log1p", "power", "gammaln", "arcsin")
_DOMAINS = {"log": "greater", "log2": "greater", "log10": "greater", "sqrt": "greater_equal"}  # than 0
_RENAMED = {"pow": "power", "lgamma": "gammaln", "atan": "arctan", "asin": "arcsin"}
_SAME_NAME = "exp expm1 log1p sin cos tanh erf erfc floor ceil trunc fabs hypot isnan isinf isfinite"
for _name in (*_DOMAINS, *_RENAMED, *_SAME_NAME.split()):
    rule("math." + _name)(partial(_math, _RENAMED.get(_name, _name)))


@rule("math.isclose")
def is_close(tracer: Tracer, a: Any, b: Any, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    return abs(a - b) <= _extreme("max", tracer, rel_tol * abs(a), rel_tol * abs(b), abs_tol)
