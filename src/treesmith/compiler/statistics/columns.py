"""The real values of per-row expressions, each computed once over the whole table."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from treesmith.compiler.ir.graph import ROW, Graph, Node, Untraceable, evaluate, reachable
from treesmith.data.scalars import MAX_EXACT_INTEGER

HEAD = 64  # most guesses about a column fail on its first rows, which saves a pass over the rest


class Column(NamedTuple):
    """What each row adds to a sum: `value` where `mask` holds, times `factor - centre` for each factor."""

    mask: Node
    value: Node
    factors: tuple[Node, ...] = ()


class Block(NamedTuple):
    """One sum of `column` for each label: over the rows whose `source` equals that label."""

    source: Node
    labels: tuple[float, ...]
    column: Column


Question = TypeVar("Question", bound=Callable[..., Any])


def _fact(question: Question) -> Question:
    @wraps(question)
    def remembered(table: "Table", *args: Any) -> Any:
        if (remembered, args) not in table.facts:
            table.facts[remembered, args] = question(table, *args)
        return table.facts[remembered, args]

    return cast(Question, remembered)


class Table:
    def __init__(self, graph: Graph, data: np.ndarray, y: np.ndarray) -> None:
        self.graph = graph
        self.n_rows = len(data)
        self.dtype, self.is_vector = data.dtype, data.ndim == 1
        self._data = np.asarray(data).reshape(len(data), -1)
        self.data_columns = [
            graph.leaf("data", j, ROW, is_bool=data.dtype == bool) for j in range(self._data.shape[1])
        ]
        self.facts: dict[tuple[Callable[..., Any], tuple], Any] = {}
        self._values: dict[Node, Any] = {}
        self._worked_out: dict[tuple, Any] = {}
        self._bits = {graph.true: (1 << self.n_rows) - 1, graph.false: 0}  # a bit for each row of each mask
        self._masks = {bits: mask for mask, bits in self._bits.items()}
        self.target = self._column_equal_to(y) or graph.leaf("y", None, ROW)
        if self.target.op == "y":
            self._values[self.target] = y

    def values(self, node: Node) -> np.ndarray:
        if node not in self._values:
            steps = reachable([node], lambda step: step not in self._values)
            for step in steps:
                if step.op == "data":
                    self._load(step)
            evaluate([step for step in steps if step.op != "data"], self._values)
        values = self._values[node]
        return values if values.ndim else np.ndarray(self.n_rows, values.dtype, values.tobytes(), strides=0)

    def _load(self, node: Node) -> None:
        column = self._data[:, node.detail]
        if self.dtype.kind in "iu":
            self._worked_out["limits", node] = float(column.min()), float(column.max())
            self.require_exact(node)
            column = column.astype(np.float64)
        self._values[node] = column

    def require_exact(self, node: Node) -> None:
        """Refuse integers that float64 would round, or whose sum could outgrow int64."""
        if min(MAX_EXACT_INTEGER, 2**63 / self.n_rows) <= max(map(abs, self.limits(node))) < np.inf:
            raise Untraceable("its integers are too large to add up exactly")

    @_fact
    def mask(self, node: Node) -> Node:
        """The first condition seen that holds on exactly the same rows."""
        if node not in self._bits:
            self._bits[node] = int.from_bytes(
                np.packbits(self.values(node), bitorder="little").data, "little"
            )
        return self._masks.setdefault(self._bits[node], node)

    @_fact
    def recipe(self, mask: Node, others: tuple[Node, ...]) -> tuple[Node | None, list[Node]] | None:
        """(whole, parts) among the others if `mask` is that whole less those; (None, parts) if their sum."""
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

    @_fact
    def is_finite(self, node: Node) -> bool:
        least, greatest = self.limits(node)
        return -np.inf < least <= greatest < np.inf

    @_fact
    def is_never_negative(self, node: Node) -> bool:
        return self.limits(node)[0] >= 0

    @_fact
    def is_far_from_zero(self, node: Node) -> bool:
        least, greatest = self.limits(node)
        return 0 < 64 * (greatest - least) < min(abs(least), abs(greatest))

    @_fact
    def is_whole(self, node: Node) -> bool:
        parts = _chunks(self.values(node))
        return self.is_finite(node) and all((np.trunc(part) == part).all() for part in parts)

    @_fact
    def is_flag(self, node: Node) -> bool:
        """Whether a number is only ever 0 or 1."""
        least, greatest = self.limits(node)
        return least >= 0 and greatest <= 1 and self.is_whole(node)

    @_fact
    def count_bins(self, node: Node, most: int) -> int | None:
        """The length of the values' `np.bincount`, unless there is none or it is over `most`."""
        least, greatest = self.limits(node)
        return int(greatest) + 1 if 0 <= least <= greatest < most else None

    @_fact
    def distinct(self, node: Node, most: int) -> tuple[float, ...] | None:
        """The values that occur, in order, unless there are more than `most`."""
        if ("distinct", node) not in self._worked_out:
            values = self.values(node)
            if not self.is_finite(node) or (most < HEAD and len(set(values[:HEAD].tolist())) > most):
                return None
            least, greatest = self.limits(node)
            if self.is_flag(node):
                found = np.array(sorted({least, greatest}))
            elif greatest - least < self.n_rows and self.is_whole(node):
                found = least + np.flatnonzero(np.bincount((values - least).astype(np.intp)))
            else:
                found = np.unique(values)
            self._worked_out["distinct", node] = found
        found = self._worked_out["distinct", node]
        return tuple(found.tolist()) if len(found) <= most else None

    def base(self, column: Column) -> np.ndarray:
        """A column's values before its factors: booleans where they can be."""
        if column.value is self.graph.one:
            return self.values(column.mask)
        return self.values(self.graph.where(column.mask, column.value, 0))

    def codes(self, block: Block) -> np.ndarray:
        """Each row's place among the block's labels."""
        key = ("codes", block.source, block.labels)
        if key not in self._worked_out:
            values = self.values(block.source)
            are_places = block.labels == tuple(range(len(block.labels)))
            self._worked_out[key] = (values if are_places else np.searchsorted(block.labels, values)).astype(
                np.int32
            )
        return self._worked_out[key]

    def release(self) -> None:
        """Free the arrays now: a tracer waits for the cycle collector."""
        for store in (self._values, self._worked_out, self._masks, self._bits):
            store.clear()
        self._data = np.empty((0, 0))

    def limits(self, node: Node) -> tuple[float, float]:
        """The least and the greatest value; NaN if there is one."""
        if ("limits", node) not in self._worked_out:
            values = self.values(node)
            self._worked_out["limits", node] = float(values.min()), float(values.max())
        return self._worked_out["limits", node]

    def _column_equal_to(self, y: np.ndarray) -> Node | None:
        for node in self.data_columns if self.dtype != bool else ():
            pairs = zip(_chunks(self._data[:, node.detail]), _chunks(y), strict=True)
            if all((ours == theirs).all() for ours, theirs in pairs):
                return node
        return None


def _chunks(values: np.ndarray, size: int = 1 << 15) -> Any:
    """Pieces that stay in cache, so that a test can stop early and needs no large temporary."""
    return (values[start : start + size] for start in range(0, len(values), size))
