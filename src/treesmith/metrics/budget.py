"""Caps on the share of the rows that get some answers, and the prices that make a model keep to them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from treesmith.data.actions import order_by_name
from treesmith.metrics.payoff import PayoffMetric

BUDGET_ROUNDING = 1e-12  # the share by which a sum of weights may exceed a budget
MIN_MULTIPLIER = 1e-300  # above 0, so that rows worth nothing are not flagged by a tie
MAX_PRICE_ROUNDS = 30  # in which several caps raise their prices in turn


class Cap(NamedTuple):
    """The largest share of the weight that may get any of these answers."""

    share: float
    answers: tuple[int, ...]


class Budget(NamedTuple):
    """Caps that have no answer in common. At least one answer is free: it is under no cap."""

    caps: tuple[Cap, ...]
    n_answers: int

    @property
    def shares(self) -> np.ndarray:
        return np.array([cap.share for cap in self.caps])

    @property
    def cap_of(self) -> np.ndarray:
        """For each answer, the index of its cap; -1 if it is free."""
        result = np.full(self.n_answers, -1)
        for index, cap in enumerate(self.caps):
            result[list(cap.answers)] = index
        return result

    def used(self, answers: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The share of the weight that these answers put under each cap."""
        totals = np.bincount(self.cap_of[answers] + 1, weights, len(self.caps) + 1)
        return totals[1:] / totals.sum()

    def allows(self, answers: np.ndarray, weights: np.ndarray | None = None) -> bool:
        return bool((self.used(answers, weights) <= self.shares * (1 + BUDGET_ROUNDING)).all())

    def best_answers(self, earnings: np.ndarray, cap: int = -1) -> np.ndarray:
        """In each row of `earnings`, the best answer under this cap; by default, the best free one."""
        answers = np.flatnonzero(self.cap_of == cap)
        return answers[earnings[:, answers].argmax(axis=1)]

    def leads(self, earnings: np.ndarray) -> np.ndarray:
        """For each row and cap, what the cap's best answer earns over the best free answer."""
        free = earnings[:, self.cap_of < 0].max(axis=1)
        return np.column_stack([earnings[:, list(cap.answers)].max(axis=1) - free for cap in self.caps])

    def charges(self, prices: np.ndarray) -> np.ndarray:
        """Each answer's price, from those of the caps."""
        return np.append(prices, 0.0)[self.cap_of]

    def prices(self, earnings: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """For each cap, a price just high enough that rows which take their best net answer keep to it."""
        # An answer that ties with another may win by its place or by rounding, so it counts as ahead.
        margin = BUDGET_ROUNDING * np.abs(earnings).max() + MIN_MULTIPLIER
        leads, prices = self.leads(earnings), np.zeros(len(self.caps))
        for _ in range(MAX_PRICE_ROUNDS):
            before = prices.copy()
            for index, cap in enumerate(self.caps):
                rival = np.delete(leads - prices, index, axis=1).max(axis=1, initial=0)
                prices[index] += _rise(leads[:, index] - prices[index] - rival + margin, weights, cap.share)
            if len(prices) == 1 or np.array_equal(before, prices):
                return prices
        # The caps are still passing rows to and fro. A common rise moves rows only to free answers.
        net = leads - prices
        wanted = np.where(net + margin >= net.max(axis=1, keepdims=True), net + margin, 0.0)
        return prices + max(
            _rise(column, weights, cap.share) for column, cap in zip(wanted.T, self.caps, strict=True)
        )


class Priced(PayoffMetric):
    """A table of payoffs, less a price on each capped answer. A tree that is grown on it suits the budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.actions_ = list(range(budget.n_answers))
        self.multiplier_ = np.zeros(len(budget.caps))

    def apply_multiplier(self, metric_data: np.ndarray) -> np.ndarray:
        return metric_data - self.budget.charges(self.multiplier_)

    def compute_score(
        self, answers: np.ndarray, metric_data: np.ndarray, sample_weight: np.ndarray | None
    ) -> float:
        """What the answers earn per row, less the price of those beyond the budget."""
        excess = np.maximum(self.budget.used(answers, sample_weight) - self.budget.shares, 0)
        return super().compute_score(answers, metric_data, sample_weight) - float(excess @ self.multiplier_)


def read_budget(budget: float | Mapping[Any, float], answers: Sequence[Any], passive: int | None) -> Budget:
    """A number caps all the answers but the passive one, together. A dict caps each answer that it names."""
    indices = range(len(answers))
    if not isinstance(budget, Mapping):
        if passive is None:
            raise ValueError(
                f"budget must know which of {list(answers)[:20]} does nothing. Name it as the metric's "
                "control, or give budget as a dict by answer."
            )
        return Budget((Cap(float(budget), tuple(k for k in indices if k != passive)),), len(answers))
    if (places := order_by_name(answers, list(budget))) is None:
        raise ValueError(f"budget names {list(budget)[:20]}, but the answers are {list(answers)[:20]}.")
    caps = tuple(Cap(float(share), (k,)) for k, share in sorted(zip(places, budget.values(), strict=True)))
    if len(caps) == len(answers):
        raise ValueError(
            f"budget caps all of {list(answers)[:20]}; leave one out, for the other rows to get."
        )
    return Budget(caps, len(answers))


def is_share(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


def bar_for_share(values: np.ndarray, weights: np.ndarray | None, share: float) -> float:
    """A number midway between two values, with as much of the weight above it as the share allows."""
    negated, level = np.unique(-np.maximum(values, 0), return_inverse=True)
    levels, above = -negated, np.bincount(level, weights).cumsum()
    bounds = np.concatenate([[levels[0] * (1 + 1e-9) + MIN_MULTIPLIER], levels, [0.0]])
    # No bar can be trusted to part two values that differ only by rounding.
    is_clear = levels - bounds[2:] > 1e-12 * levels[0]
    fits = (above <= share * above[-1] * (1 + BUDGET_ROUNDING)) & (levels > 0) & is_clear
    n_taken = np.flatnonzero(fits).max(initial=-1) + 1
    return float(bounds[n_taken : n_taken + 2].mean())


def _rise(leads: np.ndarray, weights: np.ndarray | None, share: float) -> float:
    """What a price must rise by, for the rows of a positive lead to fit in the share."""
    fits = np.average(leads > 0, weights=weights) <= share * (1 + BUDGET_ROUNDING)
    return 0.0 if fits else bar_for_share(leads, weights, share)
