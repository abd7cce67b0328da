"""What is summed over rows, and the real values of per-row expressions, each computed once for the table."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from treesmith.compiler.ir.graph import NODE_SUMS, ROW, Expr, ExprGraph, Untraceable, evaluate, reachable
from treesmith.data.scalars import MAX_EXACT_INTEGER
from treesmith.data.targets import as_table

LEFT, RIGHT, WHOLE = "left", "right", "node"  # the rows of a node that a statistic is taken over
N_FIRST_ROWS = 64  # a column with too many levels mostly shows that in its first rows, which saves a pass


class SumColumn(NamedTuple):
    """What each row adds to a sum: `value` where `mask` holds, times `factor - centre` for each factor."""

    mask: Expr
    value: Expr
    factors: tuple[Expr, ...] = ()


class ClassCounts(NamedTuple):
    """One sum of `column` for each class, which is the rows whose `source` equals one of the `labels`."""

    source: Expr
    labels: tuple[float, ...]
    column: SumColumn


def centre_of(variable: Expr) -> Expr:
    """A value that the variable takes in the node. Sums are taken about it, so that they do not cancel."""
    return variable.graph.leaf("centre", variable, NODE_SUMS)


Method = TypeVar("Method", bound=Callable[..., Any])


def _remembered(method: Method) -> Method:
    @wraps(method)
    def remembered(table: "MetricTable", *args: Any) -> Any:
        if (remembered, args) not in table.results:
            table.results[remembered, args] = method(table, *args)
        return table.results[remembered, args]

    return cast(Method, remembered)


class MetricTable:
    """A fit's metric data and y. It answers questions about the values that an expression has on the rows."""

    def __init__(self, graph: ExprGraph, data: np.ndarray, y: np.ndarray) -> None:
        self.graph = graph
        self.n_rows = len(data)
        self.dtype = data.dtype
        self.is_vector = data.ndim == 1
        self._data = as_table(data)
        is_bool = data.dtype == bool
        self.data_columns = [graph.leaf("data", j, ROW, is_bool=is_bool) for j in range(self._data.shape[1])]
        self.unit = SumColumn(graph.true, graph.one)
        self.results: dict[tuple, Any] = {}  # of the methods that are `_remembered`
        self._values: dict[Expr, Any] = {}
        self._limits: dict[Expr, tuple[float, float]] = {}
        self._bits = {graph.true: (1 << self.n_rows) - 1, graph.false: 0}  # a bit for each row of each mask
        self._masks = {bits: mask for mask, bits in self._bits.items()}
        self.targets = [self._target(k, column) for k, column in enumerate(as_table(y).T)]

    def values(self, expr: Expr) -> np.ndarray:
        if expr not in self._values:
            steps = reachable([expr], lambda step: step not in self._values)
            for step in steps:
                if step.op == "data":
                    self._load(step)
            evaluate([step for step in steps if step.op != "data"], self._values)
        values = self._values[expr]
        return values if values.ndim else np.ndarray(self.n_rows, values.dtype, values.tobytes(), strides=0)

    def _load(self, expr: Expr) -> None:
        column = self._data[:, expr.detail]
        if self.dtype.kind in "iu":
            self._limits[expr] = float(column.min()), float(column.max())
            self.require_exact(expr)
            column = column.astype(np.float64)
        self._values[expr] = column

    def require_exact(self, expr: Expr) -> None:
        """Refuse integers that float64 would round, or whose sum could outgrow int64."""
        if min(MAX_EXACT_INTEGER, 2**63 / self.n_rows) <= max(map(abs, self.limits(expr))) < np.inf:
            raise Untraceable("its integers are too large to add up exactly")

    @_remembered
    def mask(self, expr: Expr) -> Expr:
        """The first condition seen that holds on exactly the same rows."""
        if expr not in self._bits:
            packed = np.packbits(self.values(expr), bitorder="little")
            self._bits[expr] = int.from_bytes(packed.data, "little")
        return self._masks.setdefault(self._bits[expr], expr)

    @_remembered
    def decompose(self, mask: Expr, others: tuple[Expr, ...]) -> tuple[Expr | None, list[Expr]] | None:
        """Write a mask in terms of others: as (whole, parts) for a whole less its parts, or (None, parts)."""
        bits, rows = self._bits, self._bits[mask]
        for whole in (None, *(other for other in others if bits[other] & rows == rows)):
            rest, parts = rows if whole is None else bits[whole] ^ rows, []
            for part in others:
                if bits[part] & rest == bits[part]:
                    rest ^= bits[part]
                    parts.append(part)
            if not rest:
                return whole, parts
        return None

    def is_finite(self, expr: Expr) -> bool:
        least, greatest = self.limits(expr)
        return -np.inf < least <= greatest < np.inf

    @_remembered
    def without_gaps(self, expr: Expr) -> Expr | None:
        """If some values are NaN and the others are finite: the column with a usual value in the gaps."""
        if not self.has_gaps(expr):
            return None
        values = self.values(expr)
        known = values[~np.isnan(values)]
        if not len(known) or not np.isfinite(known).all():
            return None
        usual = np.partition(known, len(known) // 2)[len(known) // 2]
        return self.graph.where(expr.is_number(), expr, usual)

    def has_gaps(self, expr: Expr) -> bool:
        """Whether any row's value is NaN."""
        return bool(np.isnan(self.limits(expr)[0]))

    def extreme_rows(self) -> list[int]:
        """Where each column of the data that has been read is least and greatest, or else is first NaN."""
        read = (self._values[column] for column in self.data_columns if column in self._values)
        return [int(row) for values in read for row in (values.argmin(), values.argmax())]

    def is_never_negative(self, expr: Expr) -> bool:
        return self.limits(expr)[0] >= 0

    def is_far_from_zero(self, expr: Expr) -> bool:
        least, greatest = self.limits(expr)
        return 0 < 64 * (greatest - least) < min(abs(least), abs(greatest))

    @_remembered
    def is_whole(self, expr: Expr) -> bool:
        parts = _chunks(self.values(expr))
        return self.is_finite(expr) and all((np.trunc(part) == part).all() for part in parts)

    def is_flag(self, expr: Expr) -> bool:
        """Whether a number is only ever 0 or 1."""
        least, greatest = self.limits(expr)
        return least >= 0 and greatest <= 1 and self.is_whole(expr)

    def limits(self, expr: Expr) -> tuple[float, float]:
        """The least and the greatest value; NaN if there is one."""
        if expr not in self._limits:
            values = self.values(expr)
            self._limits[expr] = float(values.min()), float(values.max())
        return self._limits[expr]

    @_remembered
    def distinct(self, expr: Expr, most: int) -> tuple[float, ...] | None:
        """The values that occur, in order, unless there are more than `most`."""
        first = self.values(expr)[:N_FIRST_ROWS]
        if not self.is_finite(expr) or (most < N_FIRST_ROWS and len(set(first.tolist())) > most):
            return None
        levels = self._levels(expr)
        return tuple(levels.tolist()) if len(levels) <= most else None

    @_remembered
    def _levels(self, expr: Expr) -> np.ndarray:
        least, greatest = self.limits(expr)
        if self.is_flag(expr):
            return np.array(sorted({least, greatest}))
        if greatest - least < self.n_rows and self.is_whole(expr):
            return least + np.flatnonzero(np.bincount((self.values(expr) - least).astype(np.intp)))
        return np.unique(self.values(expr))

    def base(self, column: SumColumn) -> np.ndarray:
        """A column's values before its factors: booleans where they can be."""
        if column.value is self.graph.one:
            return self.values(column.mask)
        return self.values(self.graph.where(column.mask, column.value, 0))

    @_remembered
    def codes(self, source: Expr, labels: tuple[float, ...]) -> np.ndarray:
        """The place of each row's value among the labels."""
        values, are_places = self.values(source), labels == tuple(range(len(labels)))
        return (values if are_places else np.searchsorted(labels, values)).astype(np.int32)

    @_remembered
    def ranks(self, keys: tuple[Expr, ...]) -> np.ndarray:
        """Each row's place in a stable sort by these keys, the first of which counts most."""
        ranks = np.empty(self.n_rows, np.uint32)
        columns = [self.values(key) for key in keys[::-1]] or [np.arange(self.n_rows)]
        order = np.argsort(columns[0])  # several times as fast as a stable sort, and the same if nothing ties
        if len(keys) > 1 or not np.all(np.diff(columns[0][order]) > 0):
            order = np.lexsort(columns)
        ranks[order] = np.arange(self.n_rows)
        return ranks

    def release(self) -> None:
        """Free the arrays now. The tracer that holds this table is freed only by the cycle collector."""
        for store in (self._values, self.results, self._masks, self._bits):
            store.clear()
        self._data = np.empty((0, 0))

    def _target(self, number: int, y: np.ndarray) -> Expr:
        """The column of the data that equals this target or, if none does, a leaf of its own."""
        n_columns = len(self.data_columns) if self.dtype != bool else 0
        for j in (k % n_columns for k in range(number, number + n_columns)):  # from the likeliest one on
            pairs = zip(_chunks(self._data[:, j]), _chunks(y), strict=True)
            if all((ours == theirs).all() for ours, theirs in pairs):
                return self.data_columns[j]
        leaf = self.graph.leaf("y", number, ROW)
        self._values[leaf] = y
        return leaf


def _chunks(values: np.ndarray, size: int = 1 << 15) -> Iterator[np.ndarray]:
    """Pieces that stay in cache, so that a test can stop early and needs no large temporary."""
    return (values[start : start + size] for start in range(0, len(values), size))
