"""Python's built-in functions that make or go through a list, a set or a dict."""

from collections import Counter
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, Expr, Untraceable, reachable
from treesmith.compiler.libraries.registry import imported
from treesmith.compiler.tracing.axes import FEW_CELLS, is_of_rows, same_length
from treesmith.compiler.tracing.containers import backwards
from treesmith.compiler.tracing.dtypes import INTEGER, native
from treesmith.compiler.tracing.loops.masked import MaskedDict, MaskedList, finished, plain_key
from treesmith.compiler.tracing.loops.runner import LoopRunner, Zipped, traced_axis
from treesmith.compiler.tracing.positions import position_along, trimmed
from treesmith.compiler.tracing.proxies import unwrap
from treesmith.compiler.tracing.rules.python.numbers import as_native
from treesmith.compiler.tracing.rules.reductions import MAX_LEVELS, length, places_among
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import (
    Array,
    Scalar,
    Wrapping,
    cells_of,
    expr_of,
    iterated,
)


@rule("python.list", takes_wrappings=True)
def _list(tracer: Tracer, items: Any) -> Any:
    items = iterated(items)
    if isinstance(items, MaskedList):
        return finished(MaskedList(tracer, items.items, items.masks))
    return items.copy().held_in(list) if has_unknown_length(items) else list(items)


@rule("python.set")
def _set(tracer: Tracer, items: Any) -> Any:
    if not has_unknown_length(items):
        return set(items)
    if items.axes[0].over == ROW:
        return _unordered_counts(tracer, items)[0].held_in(set)
    return tracer.call("unique", items).held_in(set)


rule("python.len")(lambda tracer, a: length(tracer, a, 0) if isinstance(a, Array) else len(a))


def _unordered_counts(tracer: Tracer, items: Any) -> list[Array]:
    """The distinct items and their counts. Python's order is not known, so the tracer tries two orders."""
    labels, counts = tracer.call("unique", items, return_counts=True)
    if labels.axes[0].over != FEW_CELLS:  # any use of the order of class counts unrolls them into cells
        return [labels, counts]
    tracer.has_unordered_items = True
    return backwards(labels, counts) if tracer.reverses_unordered_items else [labels, counts]


def has_unknown_length(items: Any) -> bool:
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
            return finished(MaskedList(tracer, numbers, masks))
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
        return Zipped((MaskedList(tracer, places, axis.masks), items))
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
    result = MaskedDict(tracer, {})
    for i, mask in enumerate(axis.masks):
        key, value = items.part(i)
        if (key := plain_key(key)) in result.entries:
            raise Untraceable("it gives a dict one key twice")
        result.entries[key] = value, mask
    return finished(result)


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
        return as_native(self.tracer, (self._items == label).sum())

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
        return [(self._labels[self._counts.argmax()], as_native(self.tracer, self._counts.max()))]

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
