"""A row's pull at a split: what it would earn in the right subtree over the left one."""

import numpy as np

from treesmith.metrics.base import MetricBase
from treesmith.runtime.jit import kernel, uint32, uint64
from treesmith.search.greedy import Grower
from treesmith.search.refine.payoffs import Payoffs, payoff
from treesmith.search.refine.precompiled import stock_program
from treesmith.tree import predict_kernels


class Pull(MetricBase):
    """`metric_data` is what a row earns in one subtree over the other. Either may take either side."""

    is_total = True

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return max(metric_data[:, 0].sum(), 0)

    @staticmethod
    def compute_delta(split: np.ndarray, metric_data: np.ndarray) -> float:
        pulls = metric_data[:, 0]
        return max(pulls[split].sum(), pulls[~split].sum()) - max(pulls.sum(), 0)

    @staticmethod
    def compute_weight(metric_data: np.ndarray) -> float:
        return 1.0  # so that a node's gain is its delta


def pull_grower(grower: Grower) -> Grower:
    """A grower on the same ranked table, for a metric whose one column a sweep fills in at each node."""
    program = stock_program(Pull, [np.broadcast_to(0.5, len(grower.X))], is_signed=True)
    return grower.with_metric(grower.compiled, program)


@kernel
def find_sides(
    routes: predict_kernels.Routes,
    X: predict_kernels.Rows,
    rows: np.ndarray,
    weights: np.ndarray,
    node: int,
    sides: np.ndarray,
) -> tuple[int, float, float]:
    """Write 1 for the rows that go right. Returns their number and weight, and the weight of all."""
    descend(routes, X, rows, node, 1, sides)
    n_right, weight_right, total = 0, 0.0, 0.0
    for i in range(uint64(len(rows))):
        sides[i] -= routes.steps[node].left
        weight = weights[uint32(rows[i])] if len(weights) else 1.0
        n_right, weight_right, total = n_right + sides[i], weight_right + weight * sides[i], total + weight
    return n_right, weight_right, total


@kernel
def descend(
    routes: predict_kernels.Routes,
    X: predict_kernels.Rows,
    rows: np.ndarray,
    node: int,
    n_steps: int,
    out: np.ndarray,
) -> None:
    for first in range(0, len(rows), predict_kernels.TILE):
        tile, places = rows[first : first + predict_kernels.TILE], out[first : first + predict_kernels.TILE]
        for i in range(uint64(len(tile))):
            places[i] = node
        for _ in range(n_steps):
            for i in range(uint64(len(tile))):
                places[i] = predict_kernels.next_node(routes, X, places[i], uint64(tile[i] * X.row_stride))


@kernel
def fill_pulls(
    payoffs: Payoffs, rows: np.ndarray, weights: np.ndarray, places: np.ndarray, pulls: np.ndarray
) -> tuple[float, float, float]:
    """`places` holds each row's side, its leaf on the left and its leaf on the right."""
    on_right = total = size = 0.0
    for i in range(uint64(len(rows))):
        row = uint32(rows[i])
        pull = payoff(payoffs, row, places[2, i]) - payoff(payoffs, row, places[1, i])
        pulls[row] = pull
        pull *= weights[row] if len(weights) else 1.0
        on_right, total, size = on_right + pull * places[0, i], total + pull, size + abs(pull)
    return on_right, total, size


@kernel
def sum_right(rows: np.ndarray, goes_right: np.ndarray, pulls: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(uint64(len(rows))):
        row = uint32(rows[i])
        total += goes_right[i] * pulls[row] * (weights[row] if len(weights) else 1.0)
    return total
