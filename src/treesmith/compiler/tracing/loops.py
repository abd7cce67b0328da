"""Runs rewritten loops: once for each item with its branches joined, or once for all the rows or classes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import (
    CLASS,
    IN_PASS,
    NODE_SUMS,
    ROW,
    STATE,
    Expr,
    NeedsUnrolling,
    Untraceable,
    reachable,
)
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.branches import Fork, Raised, explore, explore_if, resolve
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import NUMBERS, Array, Scalar, cells_of, expr_of, is_native


class _Unknown:
    """A loop's temporary after the loop, when its value would depend on which item came last."""

    def _refuse(self, *_: Any) -> Any:
        raise NeedsUnrolling("it uses a loop's last value")

    __bool__ = __eq__ = __ne__ = _refuse


UNKNOWN = _Unknown()


class Zipped:
    """Arrays of one traced length, side by side."""

    def __init__(self, arrays: tuple[Array, ...]) -> None:
        self.arrays = arrays
        self.axes = arrays[0].axes

    def part(self, i: int) -> tuple:
        return tuple(array.part(i) for array in self.arrays)

    def __getitem__(self, part: slice) -> "Zipped":
        return Zipped(tuple(array[part] for array in self.arrays))

    def __iter__(self) -> Iterator[tuple]:
        return zip(*self.arrays, strict=True)


def traced_axis(items: Any) -> TracedAxis | None:
    return items.axes[0] if isinstance(items, Array | Zipped) else None


class LoopRunner:
    """What the code from `rewriting` calls in place of its loops."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def fold(self, items: Any, body: Callable[..., tuple], scope: dict[str, Any], names: list[str]) -> list:
        """The values of `names` after `values = body(item, *values)` for each item."""
        values, axis = [scope.get(name, UNKNOWN) for name in names], traced_axis(items)
        if axis is not None and axis.is_symbolic:
            return self._fold_at_once(items, axis, body, values)
        if any(isinstance(value, list | dict | set) for value in values):
            for item in items:
                values = list(body(item, *values))
            return values
        tracer, is_temporary = self.tracer, [value is UNKNOWN for value in values]

        def one_pass(item: Any, is_present: Expr) -> Any:
            copies = [x.copy() if type(x) is Array and not x.container else x for x in values]
            return _Results(body(item, *copies) if tracer.decide(is_present) else values, is_temporary)

        for item, is_present in self._items(items):
            values = resolve(tracer, explore(tracer, one_pass, (item, is_present))).values
        return values

    def collect(self, items: Any, body: Callable[[Any], list]) -> Any:
        """A comprehension, where `body(item)` is a list of one result or of none."""
        tracer, axis = self.tracer, traced_axis(items)

        def one_pass(item: Any) -> Any:
            results = body(item)
            return _Results([bool(results), results[0] if results else UNKNOWN], [False, True])

        if axis is not None and axis.is_symbolic:
            kept, value = self._run_at_once(axis, lambda: one_pass(items.part(0))).values
            if not isinstance(value, NUMBERS):
                raise _refusal(axis)
            axis = axis if kept is True else axis.filtered([expr_of(tracer, kept)])
            return Array(tracer, cells_of([expr_of(tracer, value)]), (axis,), _integer([value]), list)
        pairs = list(self._items(items))
        passes = [explore_if(tracer, flag, one_pass, item) for item, flag in pairs]
        if all(type(p) is _Results and isinstance(p.values[1], NUMBERS) for p in passes):
            flags = [expr_of(tracer, p.values[0]) for p in passes]
            if axis is None and all(flag is tracer.graph.true for flag in flags):
                return [p.values[1] for p in passes]
            cells = cells_of(expr_of(tracer, p.values[1]) for p in passes)
            if axis is None:
                axis = TracedAxis(FEW_CELLS, tuple(flags))
            elif not all(flag is tracer.graph.true for flag in flags):
                axis = axis.filtered(flags)
            return Array(tracer, cells, (axis,), _integer([p.values[1] for p in passes]), list)
        present = (outcome for outcome, (_, flag) in zip(passes, pairs, strict=True) if tracer.decide(flag))
        results = [resolve(tracer, outcome).values for outcome in present]
        return [value for kept, value in results if kept]

    def _items(self, items: Any) -> Iterator[tuple[Any, Expr]]:
        axis = traced_axis(items)
        if axis is None:
            return ((item, self.tracer.graph.true) for item in items)
        return ((items.part(i), mask) for i, mask in enumerate(axis.masks))

    def _run_at_once(self, axis: TracedAxis, one_pass: Callable[[], Any]) -> Any:
        if axis.over in self.tracer.open_axes:
            raise _refusal(axis)
        self.tracer.open_axes.append(axis.over)
        try:
            outcome = explore(self.tracer, one_pass)
        finally:
            self.tracer.open_axes.pop()
        if isinstance(outcome, Fork | Raised):
            raise _refusal(axis)
        return outcome

    def _fold_at_once(self, items: Any, axis: TracedAxis, body: Callable[..., tuple], values: list) -> list:
        """One pass for any item shows what becomes of each variable."""
        tracer, graph = self.tracer, self.tracer.graph
        if not all(value is UNKNOWN or isinstance(value, NUMBERS) for value in values):
            raise _refusal(axis)
        varies = ROW | IN_PASS | STATE if axis.over == ROW else NODE_SUMS
        states = {
            i: graph.leaf("running", object(), varies)
            for i, value in enumerate(values)
            if value is not UNKNOWN
        }
        before = [
            Scalar(tracer, states[i], is_native(x), _integer([x])) if i in states else x
            for i, x in enumerate(values)
        ]
        is_temporary = [value is UNKNOWN for value in values]
        after = self._run_at_once(axis, lambda: _Results(body(items.part(0), *before), is_temporary)).values
        updates = {i: expr_of(tracer, after[i]) for i in states}
        read = set(reachable(updates.values()))
        states = {i: state for i, state in states.items() if state in read}  # the others are only overwritten
        steps = {i: _increment(updates[i], state) for i, state in states.items()}
        if all(steps.values()) and set(states.values()).isdisjoint(reachable(filter(None, steps.values()))):
            added = {
                i: tracer.call("sum", Array(tracer, cells_of([step]), (axis,))).expr
                for i, step in steps.items()
                if step
            }
            finals = {i: expr_of(tracer, values[i]) + total for i, total in added.items()}
        elif axis.over == ROW:
            starts, new = [expr_of(tracer, values[i]) for i in states], [updates[i] for i in states]
            folds = tracer.sums.folds.recurrence(
                axis.order, list(states.values()), starts, new, axis.masks[0]
            )
            finals = {i: fold.final() for i, fold in zip(states, folds, strict=True)}
        else:
            raise _refusal(axis)
        return [
            Scalar(tracer, finals[i], is_native(value) and is_native(new), _integer([value, new]))
            if i in finals
            else UNKNOWN
            for i, (value, new) in enumerate(zip(values, after, strict=True))
        ]


class _Results:
    """The variables after one pass. A temporary that two runs leave in different forms is given up."""

    def __init__(self, values: Iterable, is_temporary: list[bool]) -> None:
        self.values = list(values)
        self.is_temporary = is_temporary

    def joined(self, other: "_Results", join: Callable[[Any, Any], Any]) -> "_Results | None":
        values = []
        for a, b, is_temporary in zip(self.values, other.values, self.is_temporary, strict=True):
            value = b if a is UNKNOWN else a if b is UNKNOWN else join(a, b)
            if isinstance(value, Fork) and not is_temporary:
                return None
            values.append(UNKNOWN if isinstance(value, Fork) else value)
        return _Results(values, self.is_temporary)


def _integer(values: list[Any]) -> np.dtype | None:
    return integer_or_none(common_type(*values))


def _refusal(axis: TracedAxis) -> Untraceable:
    if axis.over == CLASS:
        return NeedsUnrolling()
    return Untraceable("its loop over the rows keeps more than numbers")


def _increment(expr: Expr, total: Expr) -> Expr | None:
    """`expr - total`, if `expr` only adds to `total`."""
    graph = expr.graph
    if expr is total:
        return graph.zero
    if expr.op == "where":
        a, b = (_increment(choice, total) for choice in expr.args[1:])
        return a and b and graph.where(expr.args[0], a, b)
    if expr.op in ("add", "subtract"):
        first, second = expr.args
        if step := _increment(first, total):
            return graph.apply(expr.op, step, second)
        if expr.op == "add" and (step := _increment(second, total)):
            return first + step
    return None
