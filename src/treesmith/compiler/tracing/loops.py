"""Runs rewritten loops: once for each item with its branches joined, or once for all the rows or labels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from treesmith.compiler.ir.graph import LABEL, NODE, NeedsUnrolling, Node, Untraceable, reachable
from treesmith.compiler.tracing.axes import CELLS, Axis
from treesmith.compiler.tracing.branches import NUMBERS, Fork, Raised
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none
from treesmith.compiler.tracing.values import Array, Scalar, cells_of

if TYPE_CHECKING:
    from treesmith.compiler.tracing.tracer import Tracer


class _Unknown:
    """A loop's temporary after the loop, when its value would depend on which item came last."""

    def _refuse(self, *_: Any) -> Any:
        raise NeedsUnrolling("it uses a loop's last value")

    __bool__ = __eq__ = __ne__ = _refuse


UNKNOWN = _Unknown()


class Zipped:
    """Arrays of one traced length, side by side."""

    def __init__(self, arrays: tuple[Array, ...]) -> None:
        self.arrays, self.cells, self.axes = arrays, arrays[0].cells, arrays[0].axes

    def part(self, i: int) -> tuple:
        return tuple(array.part(i) for array in self.arrays)

    def __iter__(self) -> Iterator[tuple]:
        return zip(*self.arrays, strict=True)


def traced_axis(items: Any) -> Axis | None:
    return items.axes[0] if isinstance(items, Array | Zipped) else None


class LoopRunner:
    def __init__(self, tracer: "Tracer") -> None:
        self.tracer = tracer
        self.open_axes: list[int] = []  # the kinds of axis whose one cell a loop is now running on

    def fold(self, items: Any, body: Callable[..., tuple], scope: dict[str, Any], names: list[str]) -> list:
        """The values of `names` after `values = body(item, *values)` for each item."""
        values, axis = [scope.get(name, UNKNOWN) for name in names], traced_axis(items)
        if axis is not None and axis.is_symbolic:
            return self._fold_at_once(items, axis, body, values)
        if any(isinstance(value, list | dict | set) for value in values):
            for item in items:
                values = list(body(item, *values))
            return values
        paths, is_temporary = self.tracer.paths, [value is UNKNOWN for value in values]

        def one_pass(item: Any, is_present: Node) -> Any:
            copies = [
                value.copy() if type(value) is Array and not value.container else value for value in values
            ]
            return _Results(body(item, *copies) if paths.decide(is_present) else values, is_temporary)

        for item, is_present in self._items(items):
            values = paths.call(one_pass, (item, is_present)).values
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
            axis = axis if kept is True else axis.filtered([tracer.node_of(kept)])
            return Array(tracer, cells_of([tracer.node_of(value)]), (axis,), _integer([value]), list)
        pairs = list(self._items(items))
        passes = [tracer.paths.explore_if(flag, partial(one_pass, item)) for item, flag in pairs]
        if all(type(p) is _Results and isinstance(p.values[1], NUMBERS) for p in passes):
            flags = [tracer.node_of(p.values[0]) for p in passes]
            if axis is None and all(flag is tracer.graph.true for flag in flags):
                return [p.values[1] for p in passes]
            cells = cells_of(tracer.node_of(p.values[1]) for p in passes)
            if axis is None:
                axis = Axis(CELLS, tuple(flags))
            elif not all(flag is tracer.graph.true for flag in flags):
                axis = axis.filtered(flags)
            return Array(tracer, cells, (axis,), _integer([p.values[1] for p in passes]), list)
        present = (
            outcome for outcome, (_, flag) in zip(passes, pairs, strict=True) if tracer.paths.decide(flag)
        )
        results = [tracer.paths.resolve(outcome).values for outcome in present]
        return [value for kept, value in results if kept]

    def _items(self, items: Any) -> Iterator[tuple[Any, Node]]:
        axis = traced_axis(items)
        if axis is None:
            return ((item, self.tracer.graph.true) for item in items)
        return ((items.part(i), mask) for i, mask in enumerate(axis.masks))

    def _run_at_once(self, axis: Axis, one_pass: Callable[[], Any]) -> Any:
        if axis.over in self.open_axes:
            raise _refusal(axis)
        self.open_axes.append(axis.over)
        try:
            outcome = self.tracer.paths.explore(one_pass, (), {})
        finally:
            self.open_axes.pop()
        if isinstance(outcome, Fork | Raised):
            raise _refusal(axis)
        return outcome

    def _fold_at_once(self, items: Any, axis: Axis, body: Callable[..., tuple], values: list) -> list:
        """One pass for any item shows what it adds to each running total."""
        tracer = self.tracer
        if not all(value is UNKNOWN or isinstance(value, NUMBERS) for value in values):
            raise _refusal(axis)
        totals = [tracer.graph.leaf("running", object(), NODE) for _ in values]
        before = [
            v if v is UNKNOWN else Scalar(tracer, t, tracer.is_native(v), _integer([v]))
            for v, t in zip(values, totals, strict=True)
        ]
        is_temporary = [value is UNKNOWN for value in values]
        after = self._run_at_once(axis, lambda: _Results(body(items.part(0), *before), is_temporary)).values
        results: list[Any] = []
        for value, total, new in zip(values, totals, after, strict=True):
            if value is UNKNOWN or total not in reachable([tracer.node_of(new)]):
                results.append(UNKNOWN)
                continue
            step = _increment(tracer.node_of(new), total)
            if step is None or set(totals) & set(reachable([step])):
                raise _refusal(axis)
            added = tracer.call("sum", Array(tracer, cells_of([step]), (axis,)))
            results.append(value + Scalar(tracer, added.node, tracer.is_native(new), _integer([new])))
        return results


class _Results:
    """The variables after one pass. A temporary that two paths leave in different forms is given up."""

    def __init__(self, values: Any, is_temporary: list[bool]) -> None:
        self.values, self.is_temporary = list(values), is_temporary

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


def _refusal(axis: Axis) -> Untraceable:
    return (
        NeedsUnrolling()
        if axis.over == LABEL
        else Untraceable("its loop over the rows does more than add up")
    )


def _increment(node: Node, total: Node) -> Node | None:
    """`node - total`, if `node` only adds to `total`."""
    graph = node.graph
    if node is total:
        return graph.zero
    if node.op == "where":
        a, b = (_increment(choice, total) for choice in node.args[1:])
        return a and b and graph.where(node.args[0], a, b)
    if node.op in ("add", "subtract"):
        first, second = node.args
        if step := _increment(first, total):
            return graph.apply(node.op, step, second)
        if node.op == "add" and (step := _increment(second, total)):
            return first + step
    return None
