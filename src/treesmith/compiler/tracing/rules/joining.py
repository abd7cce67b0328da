"""Groups of rows, and sets of labels, put together again."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, SIDE, Expr, NeedsUnrolling
from treesmith.compiler.statistics.folds import AS_GIVEN, Order
from treesmith.compiler.tracing.axes import TracedAxis, is_of_rows
from treesmith.compiler.tracing.containers import SET_OPERATIONS, combined_labels
from treesmith.compiler.tracing.dtypes import common_type, with_type
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Array, Wrapping, as_array, holds_traced


def rejoined(tracer: Tracer, arrays: list[Array]) -> Any:
    """Groups of rows end to end, along their first dimension. None unless they are all groups of rows."""
    axes = [array.axes[0] for array in arrays]
    if len(arrays) == 1:
        return arrays[0].copy()
    if not all(is_of_rows(axis) and axis.order == AS_GIVEN for axis in axes):
        return None
    graph, cells, mask = tracer.graph, arrays[0].cells, tracer.graph.false
    masks: list[Expr] = []
    for array, axis in zip(arrays, axes, strict=True):
        assert axis is not None
        if not _holds_nowhere(tracer, mask & axis.masks[0]):
            return Pooled(arrays) if array.cells.ndim == 1 else None
        cells = np.frompyfunc(partial(graph.where, axis.masks[0]), 2, 1)(array.cells, cells)
        mask |= axis.masks[0]
        masks.append(axis.masks[0])
    # No column of the table gives the rows' new order, so a pass in the order of this key is refused.
    order = Order((graph.leaf("joined", tuple(masks), ROW),))
    return Array(tracer, cells, (TracedAxis.of_rows(mask, order), *arrays[0].axes[1:]))


def _holds_nowhere(tracer: Tracer, mask: Expr) -> bool:
    graph = tracer.graph
    sides = (
        graph.substitute([mask], {tracer.sums.split: side}, SIDE)[0] for side in (graph.false, graph.true)
    )
    return all(not side.varies & ~ROW and tracer.table.mask(side) is graph.false for side in sides)


class Pooled(Wrapping):
    """Vectors end to end, in which a row may come more than once. Only their sums can be taken."""

    def __init__(self, parts: list[Array]) -> None:
        self.tracer = parts[0].tracer
        self.parts = parts

    def unwrapped(self) -> Array:
        raise self.tracer.remember(NeedsUnrolling("it joins groups that share rows end to end"))

    def __getattr__(self, name: str) -> Any:
        return self.intercept("python.len", (self,), {}) if name == "size" else super().__getattr__(name)

    def intercept(self, name: str, args: tuple, options: dict[str, Any]) -> Any:
        tracer, is_alone = self.tracer, len(args) == 1
        if name in ("sum", "python.sum", "python.len", "count_nonzero") and is_alone:
            return sum(tracer.call(name, part, **options) for part in self.parts)
        if name == "mean" and is_alone and not options:
            return self.sum() / self.size
        if name in ("var", "std") and is_alone and options.keys() <= {"ddof"}:
            variance = ((self - self.mean()) ** 2).sum() / tracer.call(
                "maximum", self.size - options.get("ddof", 0), 0
            )
            return variance if name == "var" else tracer.call("sqrt", variance)
        if name in ("unique", "python.set") and is_alone and not options:
            labels = tracer.call("unique", self.parts[0])
            for part in self.parts[1:]:
                labels = tracer.call("union1d", labels, part)
            return labels if name == "unique" else labels.held_in(set)
        is_elementwise = isinstance(getattr(np, name, None), np.ufunc) and not options
        if is_elementwise and all(x is self or not as_array(tracer, x).axes for x in args):
            return Pooled(
                [tracer.call(name, *(part if x is self else x for x in args)) for part in self.parts]
            )
        return super().intercept(name, args, options)


def _set_operation(combine: Callable[[Expr, Expr], Expr], tracer: Tracer, a: Any, b: Any) -> Array:
    distinct = (tracer.call("unique", x) if holds_traced(x) else np.unique(x) for x in (a, b))
    return with_type(combined_labels(tracer, combine, *distinct), common_type(a, b))


for _name, _operator in {
    "union1d": "bitwise_or",
    "intersect1d": "bitwise_and",
    "setdiff1d": "subtract",
}.items():
    rule(_name)(partial(_set_operation, SET_OPERATIONS[_operator]))
