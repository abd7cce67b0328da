"""Surrogate criteria. A payoff is itself too flat and too noisy to grow a good tree on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from treesmith.compiler.compiled import compile_metric
from treesmith.compiler.program import Program
from treesmith.metrics.base import MetricBase
from treesmith.metrics.resolved import resolve_metric

SMOOTH_SHARPNESS = 0.75


class SmoothPayoff(MetricBase):
    """What a group's best decision earns, with the corner where two decisions tie rounded off.

    `metric_data` holds `advantages`. A cut gains by making a side's decision clearer, changed or not.
    """

    greater_is_better = True
    is_total = True

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        sums = metric_data.sum(axis=0)
        return np.sqrt((sums**2).sum() - SMOOTH_SHARPNESS / metric_data.shape[1] * sums.sum() ** 2)


class OrderedSmoothPayoff(SmoothPayoff):
    """With the scores that `monotonic_cst` orders."""

    @staticmethod
    def compute_prediction(metric_data: np.ndarray) -> np.ndarray:
        return metric_data.mean(axis=0)


class BlendedGini(MetricBase):
    """The Gini impurity of y, plus that of the best decision with each row weighted by what is at stake.

    `metric_data` is as for Profit. A forest grown on it has good probabilities as well as good decisions.
    """

    greater_is_better = False
    is_total = True

    def prepare(self, y: np.ndarray, metric_data: ArrayLike) -> np.ndarray:
        stakes = advantages(np.asarray(metric_data, np.float64))
        at_stake = _gini_total(stakes.sum(axis=0))
        scale = _gini_total(np.bincount(y)) / at_stake if at_stake > 0 else 0.0  # the two count equally
        return np.column_stack([y, stakes * scale])

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        counts = np.bincount(metric_data[:, 0].astype(np.intp))
        return _gini_total(counts) + _gini_total(metric_data[:, 1:].sum(axis=0))


class PayoffVariance(MetricBase):
    """The squared error of a group's mean payoffs. It grows a forest where y has no classes to estimate.

    Each row's payoffs are centred, as what all the answers earn alike decides nothing.
    """

    greater_is_better = False
    is_total = False

    def prepare(self, y: np.ndarray, metric_data: np.ndarray) -> np.ndarray:
        return metric_data - metric_data.mean(axis=1, keepdims=True)

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return metric_data.var(axis=0).sum()

    @staticmethod
    def compute_prediction(metric_data: np.ndarray) -> np.ndarray:
        return metric_data.mean(axis=0)


class Preference(MetricBase):
    """`metric_data` is what a row earns in one subtree over the other. Either may take either side."""

    is_total = True

    @staticmethod
    def compute_metric(metric_data: np.ndarray) -> float:
        return max(metric_data[:, 0].sum(), 0)

    @staticmethod
    def compute_delta(split: np.ndarray, metric_data: np.ndarray) -> float:
        preferences = metric_data[:, 0]
        return max(preferences[split].sum(), preferences[~split].sum()) - max(preferences.sum(), 0)

    @staticmethod
    def compute_weight(metric_data: np.ndarray) -> float:
        return 1.0  # so that a node's gain is its delta


def preference_program(n_rows: int) -> Program:
    """The rows' preferences are not known yet: they are filled in before each node is searched."""
    return _precompiled(Preference, [np.broadcast_to(np.nan, n_rows)], is_signed=True)


def smooth_payoff_program(stakes: np.ndarray, is_monotone: bool) -> Program:
    if not is_monotone:
        return _precompiled(SmoothPayoff, list(stakes.T), is_signed=False)
    metric, best = resolve_metric(OrderedSmoothPayoff), stakes.argmax(axis=1).astype(np.int32)
    program = compile_metric(metric, stakes, best, stakes.shape[1], with_prediction=True).program
    assert program is not None
    return program


def _precompiled(metric: type, columns: Sequence[np.ndarray], is_signed: bool) -> Program:
    """The program of a metric that reads only the plain sums of its columns, pointed at these columns."""
    program = _template(metric, len(columns), is_signed)
    return replace(program, columns=[np.broadcast_to(1.0, len(columns[0])), *columns])


@cache
def _template(metric: type, n_columns: int, is_signed: bool) -> Program:
    """Compiled once for the process, on made-up rows, as tracing takes longer than refining a small tree."""
    data = np.random.default_rng(0).uniform(-1.0 if is_signed else 0.0, 1.0, (64, n_columns))
    program = compile_metric(resolve_metric(metric), data, np.zeros(64, np.int32), n_classes=1).program
    assert program and np.array_equal(program.columns, [np.ones(64), *data.T])
    assert not program.layout.n_classes and not len(program.variables)
    return program


def _gini_total(sums: np.ndarray) -> float:
    total = sums.sum()
    return total - (sums**2).sum() / total if total > 0 else 0.0


def advantages(payoffs: np.ndarray) -> np.ndarray:
    """What each decision earns over the worst on its row, leaving out those that no group could prefer.

    A hedge is best on no row, and yet may be best for a mixed group. So a decision is left out only if
    another does as well on every row.
    """
    if payoffs.shape[1] == 2:
        return payoffs - np.minimum(payoffs[:, :1], payoffs[:, 1:])
    is_useful = np.ones(payoffs.shape[1], bool)
    for never_best in np.flatnonzero(np.bincount(payoffs.argmax(axis=1), minlength=len(is_useful)) == 0):
        is_useful[never_best] = False
        is_useful[never_best] = not np.all(payoffs[:, is_useful] >= payoffs[:, [never_best]], axis=0).any()
    useful = payoffs[:, is_useful]
    return useful - useful.min(axis=1, keepdims=True)
