"""The NumPy type of each traced value.

Formulas compute in float64. A stand-in remembers its integer type, if any, because that decides what storing
into it does and where its arithmetic wraps round.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from treesmith.compiler.ir.graph import CLASS, PER_ROW, ROW, Expr, Untraceable
from treesmith.compiler.tracing.tracer import Tracer
from treesmith.compiler.tracing.values import Array, Scalar, Wrapping, as_array, cells_of, is_text
from treesmith.data.named_columns import TEXT

BOOL, INTEGER, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
Type = np.dtype | type  # Python's own int and float give way to the type of an array beside them


def type_of(value: Any) -> Type:
    if type(value) is Scalar:
        if value.expr.is_bool:
            return BOOL
        if value.native:
            return float if value.integer is None else int
        return FLOAT if value.integer is None else value.integer
    if type(value) is Array:
        if value.cells.size and value.cells.flat[0].is_bool:
            return BOOL
        return FLOAT if value.integer is None else value.integer
    if isinstance(value, Wrapping):
        return type_of(value.unwrapped())
    if type(value) in (int, float):
        return type(value)
    if isinstance(value, list | tuple):
        return np.result_type(*map(type_of, value)) if value else FLOAT
    values = np.asarray(value)
    return values.dtype if values.dtype.kind in "biu" else TEXT if is_text(values) else FLOAT


def common_type(*values: Any) -> np.dtype:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in map(type_of, values)))


def integer_or_none(kind: Type) -> np.dtype | None:
    dtype = np.dtype(kind)
    return dtype if dtype.kind in "iuO" else None


def with_type(result: Any, kind: Type) -> Any:
    """Give a new stand-in the type that NumPy would."""
    if type(result) in (Scalar, Array):
        result.integer = integer_or_none(kind)
        if kind is BOOL and type_of(result) is not BOOL:
            truth = result.tracer.graph.truth
            if type(result) is Scalar:
                result.expr = truth(result.expr)
            else:
                result.cells = cells_of(map(truth, result.cells.flat), result.cells.shape)
    return result


@lru_cache(maxsize=1024, typed=True)
def ufunc_type(name: str, *operands: Type) -> np.dtype:
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc):
        return FLOAT
    if all(isinstance(operand, type) for operand in operands):
        operands = tuple(map(np.dtype, operands))
    return ufunc.resolve_dtypes((*operands, None))[-1]


def check_range(tracer: Tracer, result: Any, may_be_huge: bool = False) -> Any:
    """Leave to Python an integer result that wraps round. Only one that `may_be_huge` can outgrow int64."""
    if result.integer is None or result.integer == TEXT:
        return result
    limits, overflow = np.iinfo(result.integer), f"it overflows {result.integer}"
    is_narrow = result.integer != INTEGER
    for cell in as_array(tracer, result).cells.flat:
        if cell.op in ("number", "position"):
            continue
        if cell.varies == ROW:
            least, greatest = tracer.table.limits(cell)
            if -np.inf < least < limits.min or limits.max < greatest < np.inf:
                raise Untraceable(overflow)
            tracer.table.require_exact(cell)
        elif cell.varies & (PER_ROW | CLASS):
            if is_narrow and not (limits.bits == 64 and cell.sign):
                raise Untraceable(f"it computes in {result.integer}")
        elif is_narrow or (may_be_huge and tracer.table.dtype.kind in "iu"):
            tracer.note_failure([_is_outside(cell, limits)], overflow)
    return result


def _is_outside(cell: Expr, limits: np.iinfo) -> Expr:
    above = cell.graph.apply("greater", cell, limits.max)
    return above if cell.sign else above | cell.graph.apply("less", cell, limits.min)


def native(tracer: Tracer, expr: Expr, is_integer: bool = False) -> Scalar | bool:
    """One of Python's own numbers. Where the code asks `is True`, only a real bool will do."""
    if expr.is_bool and tracer.tests_identity:
        return tracer.decide(expr)
    return Scalar(tracer, expr, True, INTEGER if is_integer and not expr.is_bool else None)


def same_type(a: Any, *_: Any, **__: Any) -> np.dtype:
    """For `TraceRule.dtype`, like the next two: the type of the first argument."""
    return np.dtype(type_of(a))


def sum_type(a: Any, axis: Any = None, dtype: Any = None, **_: Any) -> np.dtype:
    return np.zeros(0, type_of(a)).sum(dtype=dtype).dtype


def index_type(*_: Any, **__: Any) -> np.dtype:
    return INTEGER
