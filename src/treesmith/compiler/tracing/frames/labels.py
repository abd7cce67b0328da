"""The labels of a traced Series or DataFrame, and vectors that hold a value for only some of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import Expr
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.dtypes import common_type, type_of, with_type
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, Wrapping, as_array, cells_of, expr_of, presence


@dataclass(frozen=True)
class Labels:
    """An index with a label for each cell. The values' axis says which of them a group has."""

    items: tuple[Hashable, ...]
    names: tuple[Hashable, ...] = (None,)  # with several, each label is a tuple


def few_cells(masks: Sequence[Expr]) -> TracedAxis | None:
    return None if all(mask is mask.graph.true for mask in masks) else TracedAxis(FEW_CELLS, tuple(masks))


def vector_of(tracer: Tracer, items: Sequence[Any], masks: Sequence[Expr]) -> Array:
    """Numbers or text, each of which is there where its mask holds."""
    kind = common_type(*items)
    exprs = (expr_of(tracer, item) for item in items)
    cells = cells_of(exprs if kind.kind == "b" else map(tracer.graph.number, exprs))
    return with_type(Array(tracer, cells, (few_cells(masks),)), kind)


def relabelled(
    values: Array, old: Labels, new: Sequence[Hashable], fill: Any, masks: Sequence[Expr]
) -> Array:
    """The values under other labels, with `fill` where they have none."""
    tracer = values.tracer
    found = dict(zip(old.items, zip(presence(values), values.cells, strict=True), strict=True))
    blank = expr_of(tracer, fill)
    cells = (tracer.graph.where(*found[label], blank) if label in found else blank for label in new)
    return with_type(Array(tracer, cells_of(cells), (few_cells(masks),)), common_type(values, fill))


def labels_in(tracer: Tracer, index: Any) -> tuple[tuple[Hashable, ...], list[Expr]]:
    """The labels that a list, an index or an array of distinct values may hold, and where it holds each."""
    if hasattr(type(index), "entries"):
        entries = index.entries()
        return tuple(entries), list(entries.values())
    if not isinstance(index, Array | Wrapping):
        labels = tuple(index)
        return labels, [tracer.graph.true] * len(labels)
    array = as_array(tracer, index)
    if array.axes[0] is not None and array.axes[0].is_symbolic:
        raise array.axes[0].refusal("it uses the rows as labels")
    return tuple(tracer.real(Array(tracer, array.cells, integer=array.integer)).tolist()), presence(array)


def is_mask(key: Any) -> bool:
    return isinstance(key, Array | Wrapping | np.ndarray | list) and np.dtype(type_of(key)).kind == "b"
