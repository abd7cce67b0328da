"""One pass of stochastic gradient ascent through a softened tree."""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.entry_points import entry_point
from treesmith.runtime.jit import inline_kernel, summing_kernel, uint32, uint64
from treesmith.runtime.structs import Floats, FloatTable, Ints, Longs
from treesmith.search.refine.payoffs import Payoffs, add_row, payoff
from treesmith.tree.flat_rows import Rows
from treesmith.tree.routes import Routes, next_node

MIN_REACH = 0.01  # a smaller share of a row is not followed, so a row visits only a few paths
BATCHES_PER_EPOCH = 32
MIN_BATCH, MAX_BATCH = 16, 256
MOMENTUM, SECOND_MOMENTUM = 0.9, 0.99  # Adam's beta1 and beta2


class Gates(NamedTuple):
    """The soft splits. Node i owns the terms from `starts[i]` to `starts[i + 1]`; the last is a constant."""

    starts: Longs
    features: Ints
    centres: Floats
    scales: Floats
    weights: Floats
    gradient: Floats
    velocity: Floats
    second_moment: Floats  # for each node, a running mean of its squared gradient
    bias_correction: Floats  # one number: the weight in those means so far, as they start from 0


class Pace(NamedTuple):
    """The settings of one epoch."""

    regret: float  # the unit of payoffs
    temperature: float
    rate: float
    decay: float  # of the weights, for each row


class Visits(NamedTuple):
    """The nodes that one row visits, parents first."""

    nodes: Longs
    first_child: Longs  # its place among the visits; -1 at a leaf
    reach: Floats  # the share of the row that arrives
    to_right: Floats  # the share of that which goes right
    worth: Floats

    @classmethod
    def empty(cls, n_nodes: int) -> "Visits":
        return cls(*np.empty((2, n_nodes), np.int64), *np.empty((3, n_nodes)))


@entry_point
def run_epoch(
    routes: Routes,
    X: Rows,
    payoffs: Payoffs,
    gates: Gates,
    visits: Visits,
    rows: Longs,
    row_weights: Floats,
    pace: Pace,
    sums: FloatTable,
) -> None:
    """Step after each batch of rows, and add each row's share to the `sums` of its leaves."""
    regret, temperature, rate, decay = pace.regret, pace.temperature, pace.rate, pace.decay
    batch = min(max(len(rows) // BATCHES_PER_EPOCH, MIN_BATCH), MAX_BATCH)
    for first in range(0, len(rows), batch):
        for row in rows[first : first + batch]:
            length = _spread(routes, X, gates, visits, row)
            _weigh(payoffs, visits, length, row, regret * temperature)
            for place in range(length):
                node, child, to_right = visits.nodes[place], visits.first_child[place], visits.to_right[place]
                weight = row_weights[row] * visits.reach[place] / visits.worth[0]
                if child < 0:
                    add_row(payoffs.terms, row, weight * visits.worth[place], sums[node])
                elif 0 < to_right < 1:
                    rise = visits.worth[child + 1] - visits.worth[child]
                    _add_gradient(
                        X, gates, node, row, temperature * weight * to_right * (1 - to_right) * rise
                    )
        _step(gates, rate, decay * batch)


@inline_kernel
def _spread(routes: Routes, X: Rows, gates: Gates, visits: Visits, row: int) -> int:
    """Send a row down the soft tree: fill the visits, and count them."""
    visits.nodes[0], visits.reach[0] = 0, 1.0
    place, length = 0, 1
    while place < length:
        node, reach = visits.nodes[place], visits.reach[place]
        left = np.int64(routes.steps[node].left)
        visits.first_child[place] = -1 if left == node else length
        if left != node:
            is_soft = gates.starts[node] < gates.starts[node + 1]
            margin = _margin(X, gates, node, row) if is_soft else np.nan
            if margin != margin:  # a missing value, too, goes where the tree sends it
                to_right = 1.0 * (next_node(routes, X, uint32(node), uint64(row * X.row_stride)) - left)
            else:
                to_right = 1 / (1 + np.exp(-margin))
                if reach * min(to_right, 1 - to_right) < MIN_REACH:
                    to_right = np.rint(to_right)
            visits.to_right[place] = to_right
            for side in range(int(to_right == 1), 1 + int(to_right > 0)):
                visits.nodes[length], visits.reach[length] = left + side, reach * abs(1 - side - to_right)
                length += 1
        place += 1
    return length


@summing_kernel
def _margin(X: Rows, gates: Gates, node: int, row: int) -> float:
    last, total = uint64(gates.starts[node + 1] - 1), 0.0
    for k in range(uint64(gates.starts[node]), last):
        total += gates.weights[k] * _standard(X, gates, k, row)
    return total + gates.weights[last]


@inline_kernel
def _standard(X: Rows, gates: Gates, term: int, row: int) -> float:
    value = X.values[uint64(row * X.row_stride + gates.features[term] * X.column_stride)]
    return (value - gates.centres[term]) * gates.scales[term]


@inline_kernel
def _weigh(payoffs: Payoffs, visits: Visits, length: int, row: int, temperature: float) -> None:
    """A leaf's worth is the exponential of the row's payoff; a split's is the mean of its children's."""
    worth, top = visits.worth, -np.inf
    for place in range(length):
        if visits.first_child[place] < 0:
            worth[place] = payoff(payoffs, row, visits.nodes[place])
            top = max(top, worth[place])
    for place in range(length - 1, -1, -1):
        child, to_right = visits.first_child[place], visits.to_right[place]
        if child < 0:
            worth[place] = np.exp((worth[place] - top) / temperature)
        elif 0 < to_right < 1:
            worth[place] = worth[child] * (1 - to_right) + worth[child + 1] * to_right
        else:
            worth[place] = worth[child]


@inline_kernel
def _add_gradient(X: Rows, gates: Gates, node: int, row: int, gradient: float) -> None:
    last = uint64(gates.starts[node + 1] - 1)
    for k in range(uint64(gates.starts[node]), last):
        gates.gradient[k] += gradient * _standard(X, gates, k, row)
    gates.gradient[last] += gradient


@inline_kernel
def _step(gates: Gates, rate: float, decay: float) -> None:
    """Adam, with one step size for all of a node's terms, so that weak terms stay small."""
    gates.bias_correction[0] += (1 - SECOND_MOMENTUM) * (1 - gates.bias_correction[0])
    for node in range(len(gates.second_moment)):
        first, stop = uint64(gates.starts[node]), uint64(gates.starts[node + 1])
        second_moment = 0.0
        for k in range(first, stop):
            gradient = gates.gradient[k] - decay * gates.weights[k] * (k + uint64(1) < stop)
            gates.velocity[k] += (1 - MOMENTUM) * (gradient - gates.velocity[k])
            gates.gradient[k] = 0.0
            second_moment += gradient * gradient / (stop - first)
        gates.second_moment[node] += (1 - SECOND_MOMENTUM) * (second_moment - gates.second_moment[node])
        size = rate / (np.sqrt(gates.second_moment[node] / gates.bias_correction[0]) + 1e-9)
        for k in range(first, stop):
            gates.weights[k] += size * gates.velocity[k]
