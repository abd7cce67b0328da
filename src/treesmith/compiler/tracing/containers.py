"""Python's lists, sets and counters whose length depends on the rows. An `Array` stands in for each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, Expr, NeedsUnrolling, evaluate, reachable
from treesmith.compiler.ir.operations import OPERATIONS
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.dtypes import common_type, native, with_type
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import (
    NUMBERS,
    Array,
    as_array,
    cells_of,
    expr_of,
    holds_traced,
    presence,
)
from treesmith.data.named_columns import TEXT

SET_OPERATIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "bitwise_or": lambda a, b: a | b,
    "bitwise_and": lambda a, b: a & b,
    "subtract": lambda a, b: a & ~b,
}
N_ORDER_SAMPLES = 2048
MAX_ORDER_STEPS = 10_000  # a longer pair of formulas is not shown to be equivalent


def operate_on_container(tracer: Tracer, name: str, *operands: Any) -> Any:
    """An operator with a list or a set, where it does not work element by element."""
    items, other = operands[0], operands[-1]
    are_sets = all(isinstance(x, set | frozenset) or getattr(x, "container", None) is set for x in operands)
    if name in SET_OPERATIONS and are_sets:
        return combined_labels(tracer, SET_OPERATIONS[name], items, other).held_in(set)
    if name == "multiply" and isinstance(items, list) and len(items) == 1 and isinstance(items[0], NUMBERS):
        return tracer.call("full", other, items[0]).held_in(list)
    is_with_set = getattr(items, "container", None) is set and isinstance(other, set | frozenset)
    if is_with_set and not holds_traced(list(other)):
        n_shared = sum(tracer.call("any", tracer.call("equal", items, value)) for value in other)
        is_subset, is_superset = n_shared == tracer.call("python.len", items), n_shared == len(other)
        is_equal = is_subset & is_superset
        tests = {"equal": is_equal, "less_equal": is_subset, "greater_equal": is_superset}
        if name in tests or name == "not_equal":
            result = expr_of(tracer, tests.get(name, is_equal))
            return native(tracer, result if name in tests else ~result)
    raise tracer.refusal(f"it applies `{name}` to a list or a set whose length depends on the rows")


def combined_labels(tracer: Tracer, combine: Callable[[Expr, Expr], Expr], *operands: Any) -> Array:
    """The labels, in order, for which `combine` holds of whether each of two operands has them."""
    graph = tracer.graph
    found: list[dict[Expr, Expr]] = []
    arrays = [as_array(tracer, list(x) if isinstance(x, set | frozenset) else x) for x in operands]
    for array in arrays:
        labels = list(map(graph.number, array.cells))
        if any(label.op != "constant" for label in labels):
            raise NeedsUnrolling("it combines sets of values that are not labels")
        found.append({})
        for label, mask in zip(labels, presence(array), strict=True):
            found[-1][label] = found[-1].get(label, graph.false) | mask
    kind = common_type(*arrays)
    labels = sorted(
        found[0] | found[1], key=lambda x: tracer.texts[int(x.detail)] if kind == TEXT else x.detail
    )
    masks = tuple(combine(*(masks.get(label, graph.false) for masks in found)) for label in labels)
    return with_type(Array(tracer, cells_of(labels), (TracedAxis(FEW_CELLS, masks),)), kind)


def backwards(*arrays: Array) -> list[Array]:
    """Vectors that share an axis of a few cells, in the opposite order."""
    axis = arrays[0].axes[0]
    assert axis is not None and axis.over == FEW_CELLS
    mirror = TracedAxis(FEW_CELLS, tuple(axis.masks[::-1]), blanks=axis.blanks and axis.blanks[::-1])
    return [Array(array.tracer, array.cells[::-1], (mirror,), array.integer) for array in arrays]


def are_equivalent(first: list[Expr], second: list[Expr]) -> bool:
    """Whether two traces give the same numbers on random sums, among which zeros and ties are common."""
    if first == second or len(first) != len(second):
        return first == second
    rng = np.random.default_rng(0)
    scales = 30.0 ** rng.integers(0, 5, N_ORDER_SAMPLES)
    values: dict[Expr, Any] = {}
    steps = reachable(first + second)
    if len(steps) > MAX_ORDER_STEPS:
        return False
    for step in steps:
        if step.op != "constant" and (step.op not in OPERATIONS or step.varies & CLASS):
            counts = rng.integers(0, 4, N_ORDER_SAMPLES) * scales
            values[step] = counts > 0 if step.is_bool else counts
    evaluate([step for step in steps if step not in values], values)
    for a, b in zip(first, second, strict=True):
        x, y = (np.where(np.isfinite(values[expr]), values[expr], np.nan) for expr in (a, b))
        sizes = np.abs(x[np.abs(x) > 0])
        if not np.allclose(x, y, 1e-9, 1e-9 * np.median(sizes) if len(sizes) else 0, equal_nan=True):
            return False
    return True
