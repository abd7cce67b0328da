"""Python's built-in functions that sum, test, compare or sort items."""

import builtins
from functools import partial, reduce
from typing import Any

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis, is_of_rows
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.containers import backwards
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none
from treesmith.compiler.tracing.loops.masked import MaskedList, finished
from treesmith.compiler.tracing.loops.runner import Zipped, traced_axis
from treesmith.compiler.tracing.rules.order import may_be_nan, sorted_axis
from treesmith.compiler.tracing.rules.python.containers import has_unknown_length
from treesmith.compiler.tracing.rules.python.numbers import as_native
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import (
    Array,
    Scalar,
    expr_of,
    holds_traced,
    is_native,
    iterated,
)


@rule("python.sum", "math.fsum", always=True)
def add_up(tracer: Tracer, items: Any, start: Any = 0) -> Any:
    return start + tracer.call("sum", items, 0) if isinstance(items, Array) else sum(items, start)


def _test_all(name: str, tracer: Tracer, items: Any) -> Any:
    items = items if isinstance(items, Array) else list(items)
    if holds_traced(items):
        return as_native(tracer, tracer.call(name, items))
    return getattr(builtins, name)(items)


def _require_numbers(tracer: Tracer, name: str, cell: Expr, axis: TracedAxis) -> None:
    """What Python's own comparisons make of a NaN depends on where it lies."""
    if may_be_nan(tracer, cell):
        n_gaps = tracer.sums.sum(~cell.is_number(), axis.masks[0])
        tracer.note_failure([tracer.graph.truth(n_gaps)], f"it gives NaN to Python's `{name}`")


def _extreme(name: str, tracer: Tracer, *values: Any, **options: Any) -> Any:
    if len(values) == 1 and has_unknown_length(values[0]) and "key" not in options:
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


@rule("python.sorted", always=True, takes_wrappings=True)
def in_order(tracer: Tracer, items: Any, **options: Any) -> Any:
    items = iterated(items)
    if isinstance(items, MaskedList) and not options:
        keys = [item[0] if isinstance(item, tuple) else item for item in items.items]
        if not holds_traced(keys) and len(set(keys)) == len(keys):
            order = sorted(range(len(keys)), key=keys.__getitem__)
            return finished(
                MaskedList(tracer, [items.items[i] for i in order], [items.masks[i] for i in order])
            )
    if is_of_rows(axis := traced_axis(items)):
        return _sorted_rows(tracer, items, axis, **options)
    if has_unknown_length(items) and not options:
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


@rule("math.isclose")
def is_close(tracer: Tracer, a: Any, b: Any, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    gap, allowed = abs(a - b), _extreme("max", tracer, rel_tol * abs(a), rel_tol * abs(b), abs_tol)
    return ((gap <= allowed) & tracer.call("isfinite", gap)) | tracer.call("equal", a, b)


for _name, _rule in {"any": _test_all, "all": _test_all, "max": _extreme, "min": _extreme}.items():
    rule("python." + _name, always=True)(partial(_rule, _name))


rule("python.reversed")(lambda tracer, items: items[::-1])
