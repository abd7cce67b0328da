"""The rules for `libraries/primitives.py`, whose functions say what each one means."""

from functools import partial
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import ROW, Expr, Untraceable
from treesmith.compiler.tracing.broadcasting import elementwise
from treesmith.compiler.tracing.dtypes import type_of
from treesmith.compiler.tracing.tracer import Tracer, rule
from treesmith.compiler.tracing.values import Scalar, as_array, expr_of
from treesmith.data.named_columns import MISSING_TEXT, TEXT

MAX_LABELS = 64


@rule("primitives.possible_labels")
def possible_labels(tracer: Tracer, *arrays: Any) -> np.ndarray:
    cells = [cell for array in arrays for cell in as_array(tracer, array).cells.flat]
    found = [_values_of(tracer, cell) for cell in cells]
    labels = np.array(sorted(set().union(*(values or () for values in found))))
    if not len(labels) or (labels != np.trunc(labels)).any():
        raise Untraceable("its labels are not a few whole numbers")
    if any(type_of(array) is TEXT for array in arrays):
        if None in found or MISSING_TEXT in labels:
            raise Untraceable("its labels are text that is missing or worked out")
        return np.array(sorted(tracer.texts[int(code)] for code in labels), TEXT)
    # A label that is worked out from the group, such as a rounded mean, is taken to be one of the others.
    if None in found:
        for array in arrays:
            is_known = tracer.call("all", tracer.call("isin", array, labels)).expr
            tracer.note_failure([~is_known], "it works out a label that the table lacks", in_library=True)
    return labels


def _values_of(tracer: Tracer, expr: Expr) -> set[float] | None:
    if expr.op == "constant":
        return {expr.detail}
    if expr.varies == ROW:
        if (levels := tracer.table.distinct(tracer.graph.number(expr), MAX_LABELS)) is None:
            raise Untraceable(f"it has more than {MAX_LABELS} labels")
        return set(levels)
    if expr.is_bool or expr.op == "number":
        return {0.0, 1.0}
    if expr.op != "where":
        return None
    first, second = (_values_of(tracer, choice) for choice in expr.args[1:])
    return first and second and first | second


@rule("primitives.has_fixed_length")
def has_fixed_length(tracer: Tracer, array: Any) -> bool:
    return as_array(tracer, array).axes[0] is None


@rule("primitives.zero_if_rounding")
def zero_if_rounding(tracer: Tracer, value: Any) -> Any:
    return elementwise(tracer, partial(tracer.graph.apply, "snap"), value)


@rule("primitives.times")
def times(tracer: Tracer, a: Any, b: Any) -> Any:
    zero = tracer.graph.zero
    return elementwise(tracer, lambda x, y: zero if zero in (x, y) else x * y, a, b)


@rule("primitives.raise_if", always=True)
def raise_if(tracer: Tracer, condition: Any, error: Exception) -> None:
    tracer.raise_where([tracer.graph.truth(expr_of(tracer, condition))], error, in_library=True)


@rule("primitives.known_where")
def known_where(tracer: Tracer, condition: Any, value: Any, what: str) -> Scalar:
    is_known = expr_of(tracer, condition)
    guarded = tracer.graph.where(is_known, expr_of(tracer, value), np.nan)
    tracer.note_no_formula(guarded, ~is_known, f"{what} is not compiled")
    return Scalar(tracer, guarded)
