"""What each row would earn in each node of a tree.

A tree's total is the sum over its leaves of a function of the leaf's sums. The gradient of that function at a
node says what any row would add by joining it: exactly for a profit, and to first order for an impurity,
where it amounts to the Brier score, the log loss or the squared error of the node's prediction.
"""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, uint32, uint64
from treesmith.runtime.structs import Floats, FloatTable, Ints, Longs
from treesmith.search.greedy import Grower
from treesmith.splitting.gradients import gradients_of_groups
from treesmith.splitting.workspace import Workspace
from treesmith.tree.tree import Tree

MAX_PROBES = 32
MAX_PROBED_CLASSES = 64
SAME_GRADIENT = 1e-5  # relative


class RowTerms(NamedTuple):
    """What each row adds to a group's sums, per unit of weight: its `values`, and one item for its class."""

    values: FloatTable  # (rows, columns)
    classes: Ints  # empty if the metric counts none
    class_column: int
    n_sums: int


class Payoffs(NamedTuple):
    """What `payoff` needs to tell what a row earns in a node, up to a constant for each row."""

    terms: RowTerms
    gradients: FloatTable  # (nodes, sums)


@inline_kernel
def payoff(payoffs: Payoffs, row: int, node: int) -> float:
    terms, gradients = payoffs.terms, payoffs.gradients
    row, node, n_columns = uint32(row), uint32(node), uint64(terms.values.shape[1])
    total = 0.0
    for k in range(n_columns):
        total += terms.values[row, k] * gradients[node, k]
    if len(terms.classes):
        count = n_columns + uint64(terms.classes[row])
        total += terms.values[row, terms.class_column] * gradients[node, count]
    return total


@inline_kernel
def add_row(terms: RowTerms, row: int, weight: float, sums: np.ndarray) -> None:
    values = terms.values[uint32(row)]
    for k in range(uint64(len(values))):
        sums[k] += weight * values[k]
    if len(terms.classes):
        sums[len(values) + terms.classes[row]] += weight * values[terms.class_column]


def node_sums(terms: RowTerms, tree: Tree, leaves: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The sums of every node, from the leaf of each row."""
    sums = np.zeros((tree.n_nodes, terms.n_sums))
    _add_up(terms, leaves, np.empty(0) if weights is None else weights, tree.left, sums)
    return sums


class TableGradients:
    """For a metric that is a table of payoffs: a node's gradient picks out its best decision's column."""

    def __init__(self, table: np.ndarray) -> None:
        self.terms = RowTerms(np.ascontiguousarray(table), np.empty(0, np.int32), 0, table.shape[1])

    def at(self, sums: np.ndarray) -> np.ndarray:
        return (sums.argmax(axis=1)[:, np.newaxis] == np.arange(sums.shape[1])).astype(np.float64)


class FormulaGradients:
    """For any compiled metric that has a total: gradients by finite differences of its delta."""

    def __init__(self, grower: Grower) -> None:
        program = grower.compiled.program
        assert program is not None
        centres = program.variables.mean(axis=1)
        values = np.column_stack(program.columns).astype(np.float64, order="C")
        for (k, _), v in np.ndenumerate(program.factors):
            if v >= 0:
                values[:, k] *= program.variables[v] - centres[v]
        n_classes = program.layout.n_classes if program.delta.class_use else 0
        classes = program.class_codes if n_classes else np.empty(0, np.int32)
        self.terms = RowTerms(values, classes, program.layout.class_column, values.shape[1] + n_classes)
        sizes = abs(values).mean(axis=0)
        self.sizes = np.append(sizes, np.full(n_classes, sizes[program.layout.class_column]))
        self._workspace = memory = Workspace(grower.table, grower.criterion.packed(False))
        memory.search.sums[program.layout.first_centre : program.layout.first_constant] = centres

    def at(self, sums: np.ndarray) -> np.ndarray:
        """Relative to those of the first group, which holds all the rows."""
        memory, gradients = self._workspace, np.zeros(sums.shape)
        row_sizes = self.sizes * sums[0, 0] / len(self.terms.values)
        gradients_of_groups(memory.program, memory.search, memory.scratch, sums, row_sizes, gradients)
        return gradients

    def payoff_table(
        self, tree: Tree, leaves: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        """If the metric takes the best of a few decisions, as a profit does: what each earns on each row.

        Such a metric's gradient stays the same when a group changes a little. The groups tried are the tree's
        nodes and single rows from across the range of y.
        """
        sums = node_sums(self.terms, tree, leaves, weights)
        order = np.argsort(y, kind="stable")
        places = np.linspace(0, len(y) - 1, MAX_PROBES // 2).astype(int)
        if len(self.terms.classes):  # each class may be a decision
            places = np.union1d(places, np.flatnonzero(np.diff(y[order]))[:MAX_PROBED_CLASSES] + 1)
        rows = order[places]
        groups = np.vstack([sums[: MAX_PROBES // 2], self._terms_of(rows) * sums[0, 0] / 8])
        nudged = groups + 1e-3 * groups[:, :1] / sums[0, 0] * (sums[0] + groups[-1] - groups[-len(rows)])
        nudged[0] = groups[0]
        gradients, others = self.at(groups), self.at(nudged)
        tolerance = SAME_GRADIENT * abs(gradients * self.sizes).max()
        is_steady = abs((gradients - others) * self.sizes).max(axis=1) <= tolerance
        if not tolerance or is_steady.mean() < 0.75:
            return None
        decisions: list[np.ndarray] = []
        for gradient in gradients[is_steady]:
            if not decisions or abs((gradient - decisions) * self.sizes).max(axis=1).min() > tolerance:
                decisions.append(gradient)
        table = np.empty((len(y), len(decisions)))
        _fill_table(Payoffs(self.terms, np.array(decisions)), table)
        return table[:, np.argsort((y - y.mean()) @ table)]  # in the order that monotonic_cst reads

    def _terms_of(self, rows: np.ndarray) -> np.ndarray:
        values, classes, class_column, n_sums = self.terms
        terms = np.pad(values[rows], [(0, 0), (0, n_sums - values.shape[1])])
        if len(classes):
            terms[np.arange(len(rows)), values.shape[1] + classes[rows]] = values[rows, class_column]
        return terms


@entry_point
def _add_up(terms: RowTerms, leaves: Longs, weights: Floats, left: Ints, sums: FloatTable) -> None:
    for row in range(len(leaves)):
        add_row(terms, row, weights[row] if len(weights) else 1.0, sums[uint32(leaves[row])])
    for node in range(len(left) - 1, -1, -1):
        for k in range(sums.shape[1] if left[node] >= 0 else 0):
            sums[node, k] = sums[left[node], k] + sums[left[node] + 1, k]


@entry_point
def _fill_table(payoffs: Payoffs, table: FloatTable) -> None:
    for row in range(len(table)):
        for decision in range(table.shape[1]):
            table[row, decision] = payoff(payoffs, row, decision)
