"""Python's lists, sets and counters whose length depends on the rows. An `Array` stands in for each."""

from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, Expr, evaluate, reachable
from treesmith.compiler.ir.operations import OPERATIONS
from treesmith.compiler.tracing.axes import FEW_CELLS, TracedAxis
from treesmith.compiler.tracing.dtypes import native
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, expr_of, holds_traced

N_ORDER_SAMPLES = 2048
MAX_ORDER_STEPS = 10_000  # a longer pair of formulas is not shown to be equivalent


def operate_on_container(tracer: Tracer, name: str, *operands: Any) -> Any:
    """An operator with a list or a set, where it does not work element by element."""
    items, other = operands[0], operands[-1]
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
