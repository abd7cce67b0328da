"""Runs rewritten loops: once for each item with its branches joined, or once for all the rows or classes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import IN_PASS, ROW, Expr
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.branches import Fork, Raised, explore, explore_if, join, resolve
from treesmith.compiler.tracing.dtypes import common_type, integer_or_none
from treesmith.compiler.tracing.loops.masked import MaskedDict, MaskedList, finished, fresh, plain_key
from treesmith.compiler.tracing.loops.totals import UNKNOWN, RunningTotals
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import NUMBERS, Array, Scalar, cells_of, expr_of, iterated

_FILLABLE = (list, dict, MaskedList, MaskedDict)
_KEEPS_MORE = "its loop over the rows keeps more than numbers"


class Zipped:
    """Arrays of one traced length, side by side."""

    def __init__(self, arrays: tuple[Any, ...]) -> None:
        self.arrays = arrays
        self.axes = arrays[0].axes

    def part(self, i: int) -> tuple:
        return tuple(array.part(i) for array in self.arrays)

    def __getitem__(self, part: slice) -> "Zipped":
        return Zipped(tuple(array[part] for array in self.arrays))

    def __iter__(self) -> Iterator[tuple]:
        return zip(*self.arrays, strict=True)


def traced_axis(items: Any) -> TracedAxis | None:
    return items.axes[0] if isinstance(items, Array | Zipped | MaskedList) else None


class LoopRunner:
    """What the code from `rewriting` calls in place of its loops."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def fold(
        self,
        items: Any,
        body: Callable[..., tuple],
        scope: dict[str, Any],
        names: list[str],
        filled: list[str],
    ) -> list:
        """The values of `names` after `values = body(item, *values)` for each item.

        The body changes the contents of those that are `filled`, which no other name refers to.
        """
        tracer, items = self.tracer, iterated(items)
        values, axis = [scope.get(name, UNKNOWN) for name in names], traced_axis(items)
        is_temporary = [value is UNKNOWN for value in values]

        def one_pass(item: Any, is_present: Expr, before: list) -> _Results:
            copies = [fresh(tracer, value) for value in before]
            return _Results(
                tracer, body(item, *copies) if tracer.decide(is_present) else copies, is_temporary
            )

        def any_pass(before: list) -> list:
            assert axis is not None
            return self._run_at_once(axis, lambda: one_pass(items.part(0), tracer.graph.true, before)).values

        can_copy = all(
            isinstance(value, (*_FILLABLE, Array))
            if name in filled
            else not isinstance(value, (*_FILLABLE, set))
            for name, value in zip(names, values, strict=True)
        )
        if not can_copy:
            for item in items:
                values = list(body(item, *values))
            return values
        if axis is not None and axis.is_symbolic:
            return RunningTotals(tracer, axis, any_pass).after_loop(values)
        for item, is_present in self._items(items):
            values = resolve(tracer, explore(tracer, partial(one_pass, item, is_present, values))).values
        return list(map(finished, values))

    def key(self, key: Any) -> Any:
        """An index into what a loop fills. A row's label takes a run for each of its values."""
        is_label = isinstance(key, Scalar) and not key.expr.varies & IN_PASS and ROW in self.tracer.open_axes
        return plain_key(key) if is_label else key

    def each(self, items: MaskedList, function: Callable[[Any], Any]) -> list[Any]:
        """The function of each item, whether or not the item is there."""
        outcomes = (explore_if(self.tracer, mask, function, item) for item, mask in self._items(items))
        return [resolve(self.tracer, outcome) for outcome in outcomes]

    def collect(self, items: Any, body: Callable[[Any], list]) -> Any:
        """A comprehension, where `body(item)` is a list of one result or of none."""
        tracer, items = self.tracer, iterated(items)
        axis = traced_axis(items)

        def one_pass(item: Any) -> Any:
            results = body(item)
            return _Results(tracer, [bool(results), results[0] if results else UNKNOWN], [False, True])

        if axis is not None and axis.is_symbolic:
            kept, value = self._run_at_once(axis, lambda: one_pass(items.part(0))).values
            if not isinstance(value, NUMBERS):
                raise axis.refusal(_KEEPS_MORE)
            axis = axis if kept is True else axis.filtered([expr_of(tracer, kept)])
            return Array(tracer, cells_of([expr_of(tracer, value)]), (axis,), _integer([value]), list)
        passes = [(explore_if(tracer, mask, one_pass, item), mask) for item, mask in self._items(items)]
        if not all(type(outcome) is _Results for outcome, _ in passes):  # the caller must branch in turn
            results = [resolve(tracer, outcome).values for outcome, mask in passes if tracer.decide(mask)]
            return [value for kept, value in results if kept]
        flags = [expr_of(tracer, outcome.values[0]) for outcome, _ in passes]
        values = [outcome.values[1] for outcome, _ in passes]
        if values and all(isinstance(value, NUMBERS) for value in values):
            return self._numbers_where(values, flags, axis)
        masks = [flag & mask for flag, (_, mask) in zip(flags, passes, strict=True)]
        places = [i for i, mask in enumerate(masks) if mask is not tracer.graph.false]
        found = MaskedList(tracer, [values[i] for i in places], [masks[i] for i in places])
        return found.items if found.is_dense else found

    def _numbers_where(self, values: list, flags: list[Expr], axis: TracedAxis | None) -> Array | list:
        """A list with the number for each cell of the axis, less those whose flags do not hold."""
        tracer = self.tracer
        if any(flag is not tracer.graph.true for flag in flags):
            axis = TracedAxis(FEW_CELLS, tuple(flags)) if axis is None else axis.filtered(flags)
        if axis is None:
            return values
        cells = cells_of(expr_of(tracer, value) for value in values)
        return Array(tracer, cells, (axis,), _integer(values), list)

    def collect_dict(self, items: Any, body: Callable[[Any], list]) -> Any:
        """A dict comprehension, where `body(item)` is a list of one pair or of none."""
        items = iterated(items)
        if (axis := traced_axis(items)) is not None and axis.is_symbolic:
            raise self.tracer.remember(axis.refusal("it makes a dict with an entry for each row"))
        return self.tracer.call("python.dict", self.collect(items, body))

    def collect_set(self, items: Any, body: Callable[[Any], list]) -> Any:
        found = self.collect(items, body)
        return self.tracer.call("python.set", found) if isinstance(found, Array) else set(found)

    def _items(self, items: Any) -> Iterator[tuple[Any, Expr]]:
        axis = traced_axis(items)
        if axis is None:
            return ((item, self.tracer.graph.true) for item in items)
        return ((items.part(i), mask) for i, mask in enumerate(axis.masks))

    def _run_at_once(self, axis: TracedAxis, one_pass: Callable[[], Any]) -> Any:
        if axis.over in self.tracer.open_axes:
            raise axis.refusal(_KEEPS_MORE)
        self.tracer.open_axes.append(axis.over)
        outer = self.tracer.loop_axis
        self.tracer.loop_axis = axis if axis.over == ROW else outer
        try:
            outcome = explore(self.tracer, one_pass)
        finally:
            self.tracer.open_axes.pop()
            self.tracer.loop_axis = outer
        if isinstance(outcome, Fork | Raised):
            raise axis.refusal(_KEEPS_MORE)
        return outcome


class _Results:
    """The variables after one pass. A temporary that two runs leave in different forms is given up."""

    def __init__(self, tracer: Tracer, values: Iterable, is_temporary: list[bool]) -> None:
        self.tracer = tracer
        self.values = list(values)
        self.is_temporary = is_temporary

    def joined(self, other: "_Results", test: Expr) -> "_Results | None":
        values = []
        for a, b, is_temporary in zip(self.values, other.values, self.is_temporary, strict=True):
            value = b if a is UNKNOWN else a if b is UNKNOWN else join(self.tracer, test, a, b)
            if isinstance(value, Fork) and not is_temporary:
                return None
            values.append(UNKNOWN if isinstance(value, Fork) else value)
        return _Results(self.tracer, values, self.is_temporary)


def _integer(values: list[Any]) -> np.dtype | None:
    return integer_or_none(common_type(*values))
