"""The sums of columns over each node of a tree, from the leaves up, and formulas evaluated on them."""

from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from treesmith.compiler.graph import Node, evaluate
from treesmith.compiler.lowering import numpy_steps, structure_of
from treesmith.compiler.operations import EPSILON
from treesmith.compiler.sums import LEFT, WHOLE
from treesmith.compiler.table import Block, Column, Table
from treesmith.jit import kernel

CHUNK = 1 << 17  # numbers in one temporary


class Inputs:
    """The real columns that some formulas read, kept without the rest of the table."""

    def __init__(self, table: Table, summed: list[Block | Column | Node]) -> None:
        self.bases: dict[tuple[Node, Node], np.ndarray] = {}
        self.variables: dict[Node, np.ndarray] = {}
        self.codes: dict[tuple, np.ndarray] = {}
        for what in summed:
            if isinstance(what, Block):
                self.codes[what.source, what.labels] = table.codes(what)
                what = what.column
            if isinstance(what, Column):
                self.bases[what.mask, what.value] = table.base(what)
            for variable in what.factors if isinstance(what, Column) else [what]:
                self.variables[variable] = table.values(variable)


class NodeFormula:
    """Traced outputs, ready to be evaluated on many nodes at once."""

    def __init__(self, outputs: list[Node], *, with_bound: bool = False) -> None:
        self.outputs = outputs
        self.sources: list[Any] = []
        self.steps, self.results, self.near_ties = numpy_steps(
            structure_of(outputs, self._locate), with_bound
        )
        leaves = [source for source in self.sources if source.op not in ("constant", "labels")]
        self.summed = [leaf.detail if leaf.op == "centre" else leaf.detail[1] for leaf in leaves]
        self.width = max((len(leaf.detail[1].labels) for leaf in leaves if leaf.op == "count"), default=1)

    def _locate(self, leaf: Node) -> int:
        self.sources.append(leaf)
        return len(self.sources) - 1

    def __call__(self, sums: "NodeSums", nodes: np.ndarray, results: list[Node] | None = None) -> np.ndarray:
        """A row for each node, and a column for each result."""
        pieces, results = [], results or self.results
        wanted = results if len(nodes) * self.width > 1000 else None  # not worth it for a few
        step = max(1, min(CHUNK // 16, CHUNK // self.width))
        for start in range(0, max(len(nodes), 1), step):
            chunk, values = nodes[start : start + step], dict[Node, Any]()
            evaluate(self.steps, partial(self._read, sums=sums, nodes=chunk), values, wanted)
            zeros = np.zeros((1, len(chunk)))
            pieces.append(np.concatenate([values[result] + zeros for result in results]).T)
        return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]

    def _read(self, leaf: Node, sums: "NodeSums", nodes: np.ndarray) -> Any:
        if leaf.op == "error":
            return sums.error(self.sources[leaf.detail[1]], nodes)
        source = self.sources[leaf.detail]
        if leaf.op == "input":
            return np.float64(source.detail)
        if leaf.op == "labels":
            return np.array(source.detail)[:, np.newaxis]
        if leaf.op == "centre":
            return sums.centres(source.detail)[nodes]
        side, what = source.detail
        return sums.read(leaf.op, side, what, nodes)


class Spans(NamedTuple):
    """Node i holds positions starts[i] to stops[i]; its children, if any, are left[i] and left[i] + 1."""

    starts: np.ndarray
    stops: np.ndarray
    left: np.ndarray


class NodeSums:
    """Each node is centred on its own first row. A child's sums are shifted to its parent's centre."""

    def __init__(self, inputs: Inputs, order: np.ndarray, weights: np.ndarray | None, spans: Spans) -> None:
        self.inputs, self.order = inputs, order.astype(np.intp)
        self.weights = np.ones(len(order)) if weights is None else weights
        self.spans = Spans(*(np.array(array, dtype=np.int64) for array in spans))
        self.splits = np.flatnonzero(self.spans.left >= 0)
        self._memo: dict[Any, Any] = {}

    def read(self, op: str, side: str, what: Any, nodes: np.ndarray) -> np.ndarray:
        places = self._places(side, nodes)
        if op == "sum":
            return self._column(what, False)[side != WHOLE][places]
        if op == "count":
            return self.counts(what)[places].T
        if ("summaries", what) not in self._memo:
            self._memo["summaries", what] = np.zeros((2, len(self.spans.left)))
            _summarise(self.counts(what), self._memo["summaries", what])
        return self._memo["summaries", what][int(op == "entropy"), places]

    def error(self, leaf: Node, nodes: np.ndarray) -> np.ndarray:
        side, what = leaf.detail
        column = what if leaf.op == "sum" else what.column
        size = self._column(column, not leaf.sign)[side != WHOLE][self._places(side, nodes)]
        if leaf.op == "squares":
            return 4 * EPSILON * size * size
        return (
            2 * EPSILON * size * (2 + 2 * np.abs(np.log(size + (size == 0))) if leaf.op == "entropy" else 1)
        )

    def size(self, column: Column) -> np.ndarray:
        """The sum of the absolute values in each node."""
        return self._column(column, True)[0]

    def is_constant(self, variable: Node) -> np.ndarray:
        graph = variable.graph
        return self.size(Column(graph.true, graph.one, (variable,))) == 0

    def centres(self, variable: Node) -> np.ndarray:
        if variable not in self._memo:
            first_rows = self.order[np.minimum(self.spans.starts, len(self.order) - 1)]
            self._memo[variable] = self.inputs.variables[variable][first_rows].astype(np.float64)
        return self._memo[variable]

    def counts(self, block: Block) -> np.ndarray:
        if block not in self._memo:
            counts = self._memo[block] = np.zeros((len(self.spans.left), len(block.labels)))
            codes = self.inputs.codes[block.source, block.labels][self.order]
            _add_up_labels(self._weighted_base(block.column), codes, self.spans, counts)
        return self._memo[block]

    def _places(self, side: str, nodes: np.ndarray) -> np.ndarray:
        return nodes if side == WHOLE else self.spans.left[nodes] + (side != LEFT)

    def _weighted_base(self, column: Column) -> np.ndarray:
        if column.mask.op == column.value.op == "constant":
            return self.weights * column.value.detail
        return self.weights * self.inputs.bases[column.mask, column.value][self.order]

    def _column(self, column: Column, absolute: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each node's sum about its own centres, and about its parent's. `absolute` sums the terms' sizes."""
        if (column, absolute) not in self._memo:
            values = self._weighted_base(column)
            for variable in column.factors:
                _centre_in_leaves(
                    self.inputs.variables[variable][self.order].astype(np.float64, copy=False),
                    self.spans,
                    values,
                )
            shift, sums = self._shift(column, absolute), np.empty(len(self.spans.left))
            _add_up(np.abs(values) if absolute else values, shift, self.spans, sums)
            self._memo[column, absolute] = sums, sums + shift if column.factors else sums
        return self._memo[column, absolute]

    def _shift(self, column: Column, absolute: bool) -> np.ndarray:
        """The rest of the product of (x - own centre) + (own centre - parent's centre) over the factors."""
        shift, factors = np.zeros(len(self.spans.left)), column.factors
        for n_kept in range(len(factors)):
            for kept in combinations(range(len(factors)), n_kept):
                term = self._column(column._replace(factors=tuple(factors[i] for i in kept)), absolute)[0]
                for i in set(range(len(factors))) - set(kept):
                    term = term * (np.abs(self._gaps(factors[i])) if absolute else self._gaps(factors[i]))
                shift += term
        return shift

    def _gaps(self, variable: Node) -> np.ndarray:
        if ("gaps", variable) not in self._memo:
            centres, gaps = self.centres(variable), np.zeros(len(self.spans.left))
            for children in (self.spans.left[self.splits], self.spans.left[self.splits] + 1):
                gaps[children] = centres[children] - centres[self.splits]
            self._memo["gaps", variable] = gaps
        return self._memo["gaps", variable]


@kernel
def _centre_in_leaves(variable: np.ndarray, spans: Spans, values: np.ndarray) -> None:
    for node in range(len(spans.left)):
        if spans.left[node] < 0:
            for i in range(spans.starts[node], spans.stops[node]):
                values[i] *= variable[i] - variable[spans.starts[node]]


@kernel
def _add_up(values: np.ndarray, shift: np.ndarray, spans: Spans, sums: np.ndarray) -> None:
    for node in range(len(sums) - 1, -1, -1):
        child = spans.left[node]
        if child >= 0:
            sums[node] = (sums[child] + shift[child]) + (sums[child + 1] + shift[child + 1])
            continue
        total = lost = 0.0  # what each addition loses is kept, so a large leaf is as exact as a small one
        for i in range(spans.starts[node], spans.stops[node]):
            new_total = total + values[i]
            added = new_total - total
            lost += (total - (new_total - added)) + (values[i] - added)
            total = new_total
        sums[node] = total + lost


@kernel
def _add_up_labels(values: np.ndarray, codes: np.ndarray, spans: Spans, counts: np.ndarray) -> None:
    for node in range(len(counts) - 1, -1, -1):
        child = spans.left[node]
        if child >= 0:
            for label in range(counts.shape[1]):
                counts[node, label] = counts[child, label] + counts[child + 1, label]
        else:
            for i in range(spans.starts[node], spans.stops[node]):
                counts[node, codes[i]] += values[i]


@kernel
def _summarise(counts: np.ndarray, summaries: np.ndarray) -> None:
    for node in range(len(counts)):
        for label in range(counts.shape[1]):
            count = counts[node, label]
            if count > 0:
                summaries[0, node] += count * count
                summaries[1, node] += count * np.log(count)
