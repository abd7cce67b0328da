"""The real values of per-row expressions, each computed once over the whole table."""

from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.graph import ROW, Graph, Node, Untraceable, evaluate, reachable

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


class Table:
    def __init__(self, graph: Graph, data: np.ndarray, y: np.ndarray) -> None:
        self.graph = graph
        self.n_rows = len(data)
        self.data_columns = [graph.leaf("data", j, ROW) for j in range(data.shape[1])]
        self._values: dict[Node, Any] = {node: data[:, node.detail] for node in self.data_columns}
        self._facts: dict[tuple, Any] = {}
        self._masks: dict[int, Node] = {}
        self.bits: dict[Node, int] = {}  # each mask as one long integer, a bit for each row
        self.mask(graph.true), self.mask(graph.false)
        self.target = self._find_column(y) or graph.leaf("y", None, ROW)
        self._values.setdefault(self.target, y)

    def values(self, node: Node) -> np.ndarray:
        if node not in self._values:
            steps = reachable([node], lambda step: step not in self._values)
            evaluate(steps, _refuse_leaf, self._values)
        values = self._values[node]
        return values if np.ndim(values) else np.broadcast_to(values, self.n_rows)

    def mask(self, node: Node) -> Node:
        """The first condition seen that holds on exactly the same rows."""
        if node not in self.bits:
            flags = self.values(node) if node.varies else np.full(self.n_rows, bool(node.detail))
            bits = self.bits[node] = int.from_bytes(np.packbits(flags).data, "little")
            self._facts["mask", node] = self._masks.setdefault(bits, node)
        return self._facts["mask", node]

    def limits(self, node: Node) -> tuple[float, float]:
        """The least and the greatest value; NaN if there is one."""
        if ("limits", node) not in self._facts:
            values = self.values(node)
            self._facts["limits", node] = float(values.min()), float(values.max())
        return self._facts["limits", node]

    def is_finite(self, node: Node) -> bool:
        least, greatest = self.limits(node)
        return -np.inf < least <= greatest < np.inf

    def is_whole(self, node: Node) -> bool:
        if ("whole", node) not in self._facts:
            values = self.values(node)
            self._facts["whole", node] = self.is_finite(node) and all(
                (np.trunc(part) == part).all() for part in _chunks(values)
            )
        return self._facts["whole", node]

    def is_flag(self, node: Node) -> bool:
        """Whether a number is only ever 0 or 1."""
        least, greatest = self.limits(node)
        return least >= 0 and greatest <= 1 and self.is_whole(node)

    def distinct(self, node: Node, most: int) -> tuple[float, ...] | None:
        """The values that occur, in order, unless there are more than `most`."""
        if ("distinct", node) not in self._facts:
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
            self._facts["distinct", node] = found
        found = self._facts["distinct", node]
        return tuple(found.tolist()) if len(found) <= most else None

    def base(self, column: Column) -> np.ndarray:
        """A column's values before its factors: booleans where they can be."""
        if column.value is self.graph.one:
            return self.values(column.mask)
        return self.values(self.graph.where(column.mask, column.value, 0))

    def codes(self, block: Block) -> np.ndarray:
        """Each row's place among the block's labels."""
        key = ("codes", block.source, block.labels)
        if key not in self._facts:
            values = self.values(block.source)
            are_places = block.labels == tuple(range(len(block.labels)))
            self._facts[key] = (values if are_places else np.searchsorted(block.labels, values)).astype(
                np.int32
            )
        return self._facts[key]

    def release(self) -> None:
        """Free the arrays now: the nodes that name them wait for the cycle collector."""
        for store in (self._values, self._facts, self._masks, self.bits):
            store.clear()

    def _find_column(self, values: np.ndarray) -> Node | None:
        for node in self.data_columns:
            pairs = zip(_chunks(self._values[node]), _chunks(values), strict=True)
            if all((ours == theirs).all() for ours, theirs in pairs):
                return node
        return None


def _chunks(values: np.ndarray, size: int = 1 << 15) -> Any:
    """Pieces that stay in cache, so that a test can stop early and needs no large temporary."""
    return (values[start : start + size] for start in range(0, len(values), size))


def _refuse_leaf(node: Node) -> None:
    raise Untraceable("it depends on the order of the rows")
