"""One pass of stochastic gradient ascent through a softened tree."""

from typing import NamedTuple

import numpy as np

from treesmith.runtime.jit import inline_kernel, kernel, summing_kernel, uint32, uint64
from treesmith.search.refine.payoffs import Payoffs, payoff
from treesmith.tree import predict_kernels

FAINTEST = 0.01  # a smaller share of a row is not followed, so a row visits only a few paths
BATCHES, SMALLEST_BATCH, LARGEST_BATCH = 32, 16, 256
MOMENTUM, MEMORY = 0.9, 0.99


class Gates(NamedTuple):
    """The soft splits. Node i owns the terms from `starts[i]` to `starts[i + 1]`; the last is a constant."""

    starts: np.ndarray
    features: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray
    velocity: np.ndarray
    energy: np.ndarray  # for each node, a running mean of its squared gradient
    warmth: np.ndarray  # one number: how far those means have come from 0


class Trail(NamedTuple):
    """The nodes that one row visits, parents first."""

    nodes: np.ndarray
    first_child: np.ndarray  # its place in the trail
    reach: np.ndarray  # the share of the row that arrives
    to_right: np.ndarray  # the share of that which goes right
    worth: np.ndarray

    @classmethod
    def empty(cls, n_nodes: int) -> "Trail":
        return cls(*np.empty((2, n_nodes), np.int64), *np.empty((3, n_nodes)))


@kernel
def descend(
    routes: predict_kernels.Routes,
    X: predict_kernels.Rows,
    payoffs: Payoffs,
    gates: Gates,
    trail: Trail,
    rows: np.ndarray,
    stakes: np.ndarray,
    pace: tuple[float, float, float, float],
    sums: np.ndarray,
) -> None:
    """Step after each batch of rows, and add each row's share to the `sums` of its leaves."""
    regret, temperature, rate, decay = pace
    batch = min(max(len(rows) // BATCHES, SMALLEST_BATCH), LARGEST_BATCH)
    for first in range(0, len(rows), batch):
        for row in rows[first : first + batch]:
            length = _spread(routes, X, gates, trail, row)
            _weigh(payoffs, trail, length, row, regret * temperature)
            for place in range(length):
                node, to_right = trail.nodes[place], trail.to_right[place]
                stake = stakes[row] * trail.reach[place] / trail.worth[0]
                if trail.first_child[place] < 0:
                    _add_row(payoffs, row, stake * trail.worth[place], sums[node])
                elif 0 < to_right < 1:
                    rise = trail.worth[trail.first_child[place] + 1] - trail.worth[trail.first_child[place]]
                    _push(X, gates, node, row, temperature * stake * to_right * (1 - to_right) * rise)
        _step(gates, rate, decay * batch)


@inline_kernel
def _spread(
    routes: predict_kernels.Routes, X: predict_kernels.Rows, gates: Gates, trail: Trail, row: int
) -> int:
    """Fill the trail, and return its length."""
    trail.nodes[0], trail.reach[0], length, place = 0, 1.0, 1, 0
    while place < length:
        node, reach = trail.nodes[place], trail.reach[place]
        left = np.int64(routes.steps[node].left)
        trail.first_child[place] = -1 if left == node else length
        if left != node:
            is_soft = gates.starts[node] < gates.starts[node + 1]
            margin = _margin(X, gates, node, row) if is_soft else np.nan
            if margin != margin:  # a missing value, too, goes where the tree sends it
                to_right = 1.0 * (
                    predict_kernels.next_node(routes, X, uint32(node), uint64(row * X.row_stride)) - left
                )
            else:
                to_right = 1 / (1 + np.exp(-margin))
                if reach * min(to_right, 1 - to_right) < FAINTEST:
                    to_right = np.rint(to_right)
            trail.to_right[place] = to_right
            for side in range(int(to_right == 1), 1 + int(to_right > 0)):
                trail.nodes[length], trail.reach[length] = left + side, reach * abs(1 - side - to_right)
                length += 1
        place += 1
    return length


@summing_kernel
def _margin(X: predict_kernels.Rows, gates: Gates, node: int, row: int) -> float:
    last, total = uint64(gates.starts[node + 1] - 1), 0.0
    for k in range(uint64(gates.starts[node]), last):
        total += gates.weights[k] * _standard(X, gates, k, row)
    return total + gates.weights[last]


@inline_kernel
def _standard(X: predict_kernels.Rows, gates: Gates, term: int, row: int) -> float:
    value = X.values[uint64(row * X.row_stride + gates.features[term] * X.column_stride)]
    return (value - gates.centres[term]) * gates.scales[term]


@inline_kernel
def _weigh(payoffs: Payoffs, trail: Trail, length: int, row: int, temperature: float) -> None:
    """A leaf's worth is the exponential of the row's payoff; a split's is the mean of its children's."""
    worth, top = trail.worth, -np.inf
    for place in range(length):
        if trail.first_child[place] < 0:
            worth[place] = payoff(payoffs, row, trail.nodes[place])
            top = max(top, worth[place])
    for place in range(length - 1, -1, -1):
        child, to_right = trail.first_child[place], trail.to_right[place]
        if child < 0:
            worth[place] = np.exp((worth[place] - top) / temperature)
        elif 0 < to_right < 1:
            worth[place] = worth[child] * (1 - to_right) + worth[child + 1] * to_right
        else:
            worth[place] = worth[child]


@inline_kernel
def _add_row(payoffs: Payoffs, row: int, share: float, sums: np.ndarray) -> None:
    values, labels = payoffs.terms.values[row], payoffs.terms.labels
    for k in range(uint64(len(values))):
        sums[k] += share * values[k]
    if len(labels):
        sums[len(values) + labels[row]] += share * values[payoffs.terms.label_column]


@inline_kernel
def _push(X: predict_kernels.Rows, gates: Gates, node: int, row: int, slope: float) -> None:
    last = uint64(gates.starts[node + 1] - 1)
    for k in range(uint64(gates.starts[node]), last):
        gates.gradient[k] += slope * _standard(X, gates, k, row)
    gates.gradient[last] += slope


@inline_kernel
def _step(gates: Gates, rate: float, decay: float) -> None:
    """Adam, with one step size for all of a node's terms, so that weak terms stay small."""
    gates.warmth[0] += (1 - MEMORY) * (1 - gates.warmth[0])
    for node in range(len(gates.energy)):
        first, stop, energy = uint64(gates.starts[node]), uint64(gates.starts[node + 1]), 0.0
        for k in range(first, stop):
            slope = gates.gradient[k] - decay * gates.weights[k] * (k + uint64(1) < stop)
            gates.velocity[k] += (1 - MOMENTUM) * (slope - gates.velocity[k])
            gates.gradient[k], energy = 0.0, energy + slope * slope / (stop - first)
        gates.energy[node] += (1 - MEMORY) * (energy - gates.energy[node])
        size = rate / (np.sqrt(gates.energy[node] / gates.warmth[0]) + 1e-9)
        for k in range(first, stop):
            gates.weights[k] += size * gates.velocity[k]
