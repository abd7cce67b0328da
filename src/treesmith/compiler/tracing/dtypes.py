"""The NumPy type of each traced value.

Formulas compute in float64. A stand-in remembers its integer type, if any, because that decides what storing
into it does and where its arithmetic wraps round.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from treesmith.compiler.ir.graph import LABEL, PER_ROW, ROW, Node, Untraceable
from treesmith.compiler.tracing.values import Array, Scalar, as_array, cells_of

if TYPE_CHECKING:
    from treesmith.compiler.tracing.tracer import Tracer

BOOL, INTEGER, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
Type = np.dtype | type  # Python's own int and float give way to the type of an array beside them


def type_of(value: Any) -> Type:
    if type(value) is Scalar:
        if value.node.is_bool:
            return BOOL
        if value.native:
            return float if value.integer is None else int
        return FLOAT if value.integer is None else value.integer
    if type(value) is Array:
        if value.cells.size and value.cells.flat[0].is_bool:
            return BOOL
        return FLOAT if value.integer is None else value.integer
    if type(value) in (int, float):
        return type(value)
    if isinstance(value, list | tuple):
        return np.result_type(*map(type_of, value)) if value else FLOAT
    dtype = np.asarray(value).dtype
    return dtype if dtype.kind in "biu" else FLOAT


def common_type(*values: Any) -> np.dtype:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in map(type_of, values)))


def integer_or_none(kind: Type) -> np.dtype | None:
    return np.dtype(kind) if np.dtype(kind).kind in "iu" else None


def with_type(result: Any, kind: Type) -> Any:
    """Give a new stand-in the type that NumPy would."""
    if type(result) in (Scalar, Array):
        result.integer = integer_or_none(kind)
        if kind is BOOL and type_of(result) is not BOOL:
            truth = result.tracer.graph.truth
            if type(result) is Scalar:
                result.node = truth(result.node)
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


def check_range(tracer: "Tracer", result: Any, may_be_huge: bool = False) -> Any:
    """Leave to Python an integer result that wraps round. Only one that `may_be_huge` can outgrow int64."""
    if result.integer is None:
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
        elif cell.varies & (PER_ROW | LABEL):
            if is_narrow and not (limits.bits == 64 and cell.sign):
                raise Untraceable(f"it computes in {result.integer}")
        elif is_narrow or (may_be_huge and tracer.table.dtype.kind in "iu"):
            tracer.paths.note_failure([_is_outside(cell, limits)], overflow)
    return result


def _is_outside(cell: Node, limits: np.iinfo) -> Node:
    above = cell.graph.apply("greater", cell, limits.max)
    return above if cell.sign else above | cell.graph.apply("less", cell, limits.min)


def _same_type(a: Any, *_: Any, **__: Any) -> Type:
    return np.dtype(type_of(a))


def _sum_type(a: Any, axis: Any = None, dtype: Any = None, **_: Any) -> Type:
    return np.zeros(0, type_of(a)).sum(dtype=dtype).dtype


def _index_type(*_: Any, **__: Any) -> Type:
    return INTEGER


# The type of a rule's result, from its arguments. Other rules give floats, or set the type themselves.
_SAME = "getitem T transpose reshape ravel squeeze stack concatenate max amax min amin sort round around"
_INDICES = "argmax argmin count_nonzero flatnonzero arange digitize"
RESULT_TYPES: dict[str, Callable[..., Type]] = {
    **dict.fromkeys(_SAME.split(), _same_type),
    **dict.fromkeys(("sum", "nansum", "prod", "cumsum", "add.reduce"), _sum_type),
    **dict.fromkeys(_INDICES.split(), _index_type),
}
