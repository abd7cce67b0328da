"""Metrics in the varied styles that people write them in, each with data to run it on."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from tests.fallback import uncompiled
from treesmith.metrics import MetricBase


class UserMetric(NamedTuple):
    name: str
    metric: object
    make: Callable  # (rng, n) -> (y, metric_data)
    task: str  # "classification" or "regression"
    runs: str  # "over sums", "in passes" or "as Python"


USER_METRICS = []


def labels(n_classes):
    def make(rng, n):
        y = rng.permutation(np.resize([*range(n_classes), 0], n))
        return y, np.column_stack([y, rng.gamma(2, 50, n)])

    make.task = "classification"
    return make


def numbers(draw):
    def make(rng, n):
        y = draw(rng, n).astype(float)
        return y, np.column_stack([y, rng.integers(0, 2, n), rng.uniform(0.5, 2, n)])

    make.task = "regression"
    return make


binary, three, many = labels(2), labels(3), labels(12)  # the columns are (y, amount)
returns = numbers(lambda rng, n: rng.normal(0.001, 0.02, n))  # the columns are (y, treated, exposure)
claims = numbers(lambda rng, n: rng.poisson(0.8, n))
far_from_zero = numbers(lambda rng, n: 1e9 + rng.normal(size=n))


def case(*makers, runs="over sums"):
    def register(metric_class):
        for i, make in enumerate(makers):
            name = metric_class.__name__ + (f"-{i + 1}" if i else "")
            USER_METRICS.append(UserMetric(name, metric_class(), make, make.task, runs))
        return metric_class

    return register


def figure(*makers, runs="over sums", greater_is_better=False, is_total=None):
    """Make a metric of a function that gives a group's figure."""

    def register(function):
        members = {"compute_metric": staticmethod(function), "greater_is_better": greater_is_better}
        case(*makers, runs=runs)(type(function.__name__, (MetricBase,), members | {"is_total": is_total}))
        return function

    return register


@case(binary)
class TextbookGini(MetricBase):
    @staticmethod
    def compute_metric(metric_data):
        y = metric_data[:, 0]
        return 1 - ((np.sum(y == 0) / len(y)) ** 2 + (np.sum(y == 1) / len(y)) ** 2)

    @staticmethod
    def compute_delta(split, metric_data):
        right = TextbookGini.compute_metric(metric_data[split]) * np.mean(split)
        left = TextbookGini.compute_metric(metric_data[np.invert(split)]) * (1 - np.mean(split))
        return TextbookGini.compute_metric(metric_data) - right - left


@case(binary)
class DoubledGini(TextbookGini):
    def compute_delta(self, split, metric_data):
        return 2 * super().compute_delta(split, metric_data)


@case(binary)
@dataclass(frozen=True)
class LoanProfit(MetricBase):
    margin: float = 0.6
    loss_rate: float = 0.9

    @property
    def loss(self):
        return -self.loss_rate

    def compute_metric(self, metric_data):
        bad, amount = metric_data.T
        return max(0.0, float(np.where(bad == 1, self.loss * amount, self.margin * amount).sum()))

    def compute_delta(self, split, metric_data):
        parts = sum(self.compute_metric(metric_data[side]) for side in (split, ~split))
        return parts - self.compute_metric(metric_data)


@case(binary)
class BestSideF1:
    """Derives from nothing."""

    @staticmethod
    def f1(flagged, y):
        tp = int(np.logical_and(flagged, y == 1).sum())
        try:
            precision, recall = tp / int(flagged.sum()), tp / int((y == 1).sum())
            return 2 * precision * recall / (precision + recall)
        except ZeroDivisionError:
            return 0.0

    def compute_metric(self, data):
        return self.f1(np.ones(len(data), dtype=bool), data[:, 0])

    def compute_delta(self, split, data):
        return max(self.f1(split, data[:, 0]), self.f1(split == 0, data[:, 0])) - self.compute_metric(data)


@case(binary)
class RecallOnTheRight(MetricBase):
    def compute_metric(self, data):
        return data[:, 0].mean()

    def compute_delta(self, split, data):
        y = data[:, 0].astype(bool)
        if not y.any() or y.all():
            return 0
        return np.count_nonzero(y & split) / y.sum() - (~y & split).sum() / (~y).sum()


@case(binary)
class FraudShare(MetricBase):
    def compute_metric(self, data):
        return np.dot(data[:, 0], data[:, 1]) / data[:, 1].sum()

    def compute_delta(self, split, data):
        right, left = np.where(split)[0], np.flatnonzero(~split)
        if right.size < 2 or left.shape[0] < 2:
            return -np.inf
        return abs(self.compute_metric(data[right]) - self.compute_metric(data[left, :]))


@case(binary)
class MajorityAccuracy(MetricBase):
    def compute_metric(self, data):
        y = data[:, 0]
        return np.mean(y == (y.mean() > 0.5))

    def compute_delta(self, split, data):
        y = data[:, 0]
        predicted = np.zeros(len(y))
        predicted[split] = round(y[split].mean())
        predicted[~split] = 1 if y[~split].mean() > 0.5 else 0
        return (predicted == y).mean() - self.compute_metric(data)


@case(binary)
class ChiSquare(MetricBase):
    def compute_metric(self, data):
        return data[:, 0].mean()

    def compute_delta(self, split, data):
        table = np.zeros((2, 2))
        for i, side in enumerate([~split, split]):
            for label in (0, 1):
                table[i, label] = np.sum(data[side, 0] == label)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        cells = np.divide((table - expected) ** 2, expected, out=np.zeros_like(table), where=expected > 0)
        return cells.sum()


@case(three)
class CostMatrix(MetricBase):
    greater_is_better = False
    costs = np.array([[0, 1, 4], [2, 0, 1], [5, 3, 0]])

    def compute_metric(self, data):
        return (np.bincount(data[:, 0].astype(int), minlength=3) @ self.costs).min()

    def compute_prediction(self, data):
        return -self.costs[data[:, 0].astype(int)].mean(axis=0)


@case(three)
class CostOfTheMajority(CostMatrix):
    def compute_metric(self, data):
        y = data[:, 0].astype(int)
        return self.costs[y, np.bincount(y).argmax()].sum()


@case(returns)
class Sharpe(MetricBase):
    def compute_metric(self, data):
        daily = data[:, 0]
        if len(daily) < 2 or daily.std() == 0:
            return 0.0
        return math.sqrt(252) * daily.mean() / daily.std(ddof=1)

    def compute_delta(self, split, data):
        return max(map(self.compute_metric, [data[split], data[~split]])) - self.compute_metric(data)


@case(returns, claims)
class UpliftGap(MetricBase):
    def compute_metric(self, data):
        treated, control = data[data[:, 1] == 1, 0], data[data[:, 1] == 0][:, 0]
        return treated.mean() - control.mean() if len(treated) and len(control) else np.nan

    def compute_delta(self, split, data):
        sizes = np.array([split.sum(), (~split).sum()])
        return (
            sizes.prod()
            / sizes.sum()
            * (self.compute_metric(data[split]) - self.compute_metric(data[~split])) ** 2
        )


@case(returns)
class WelchT(MetricBase):
    def compute_metric(self, data):
        return data[:, 0].mean()

    def compute_delta(self, split, data):
        a, b = data[split, 0], data[~split, 0]
        if min(a.size, b.size) < 3:
            return float("nan")
        return abs(a.mean() - b.mean()) / np.sqrt(np.var(a, ddof=1) / a.size + np.var(b, ddof=1) / b.size)


def scaled_variance(scale):
    variance = functools.partial(np.var, ddof=0)
    return lambda data: scale * variance(data[:, 0])


@case(returns)
class Closure(MetricBase):
    greater_is_better = False
    compute_metric = staticmethod(scaled_variance(1e-30))


@figure(binary, three, many)
def gini_by_unique(data):
    _, counts = np.unique(data[:, 0], return_counts=True)
    return 1.0 - np.sum((counts / counts.sum()) ** 2)


@figure(binary, many)
def gini_by_bincount(data):
    p = np.bincount(data[:, 0].astype(int)) / data.shape[0]
    return p @ (1 - p)


@figure(three, many)
def gini_by_counter(data):
    return 1 - sum((count / len(data)) ** 2 for count in Counter(data[:, 0]).values())


@figure(three, many)
def entropy_by_bincount(data):
    p = np.bincount(data[:, 0].astype(np.int64)) / len(data)
    p = p[p > 0]
    return -np.sum(p * np.log2(p))


@figure(three, many)
def entropy_by_loop(data):
    y, entropy = data[:, 0], 0.0
    for label in np.unique(y):
        members = y[y == label]
        p = len(members) / len(y)
        if p > 0:
            entropy -= p * math.log(p, 2)
    return entropy


@figure(many)
def entropy_by_range(data):
    entropy = 0
    for label in range(12):
        p = np.mean(data[:, 0] == label)
        if p == 0:
            continue
        entropy += -p * np.log(p)
    return entropy


@figure(three, many)
def entropy_by_comprehension(data):
    shares = [np.mean(data[:, 0] == label) for label in set(data[:, 0])]
    return -sum([p * math.log(p) for p in shares if p > 0])


@figure(three, many)
def entropy_by_scipy(data):
    return stats.entropy(np.unique(data[:, 0], return_counts=True)[1], base=2)


@figure(many)
def entropy_with_epsilon(data):
    p = np.bincount(data[:, 0].astype(int), minlength=12) / len(data)
    return -(p * np.log(p + 1e-12)).sum()


@figure(three, many)
def error_rate(data):
    values, counts = np.unique(data[:, 0], return_counts=True)
    return np.mean(data[:, 0] != values[np.argmax(counts)])


@figure(many)
def class_weighted_gini(data):
    counts = np.bincount(data[:, 0].astype(int), minlength=12) * np.linspace(1, 3, 12)
    return 1 - np.square(counts / counts.sum()).sum()


@figure(three, many)
def amount_weighted_entropy(data):
    sums = np.bincount(data[:, 0].astype(int), weights=data[:, 1])
    return -special.xlogy(sums / sums.sum(), sums / sums.sum()).sum()


@figure(three, many)
def number_of_classes(data):
    return len(np.unique(data[:, 0]))


@figure(binary)
def log_loss(data):
    y = data[:, 0]
    p = np.clip(y.mean(), 1e-6, 1 - 1e-6)
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


@figure(binary)
def weighted_entropy_by_difference(data):
    total = data[:, 1].sum()
    good = data[data[:, 0] == 0, 1].sum()
    bad = total - good
    if good == 0 or bad == 0:
        return 0.0
    return -(good * math.log2(good / total) + bad * math.log2(bad / total))


@figure(binary, greater_is_better=True)
def campaign_revenue(data):
    offers = {
        "none": 0,
        "mail": 0.1 * data[:, 1] @ data[:, 0] - 4 * len(data),
        "call": data[:, 0].sum() * 30 - 12 * len(data),
    }
    return max(offers.values())


@figure(binary, greater_is_better=True)
def profit_row_by_row(data):
    profit = 0.0
    for bought, amount in zip(data[:, 0], data[:, 1], strict=True):
        if bought == 1 and amount > 20:
            profit += amount
        else:
            profit -= 60
    return profit if profit > 0 else 0.0


@figure(returns, greater_is_better=True)
def long_flat_or_short(data):
    return (
        np.column_stack([data[:, 0] - 1e-4, np.zeros_like(data[:, 0]), -data[:, 0] - 1e-4]).sum(axis=0).max()
    )


@figure(returns, greater_is_better=True)
def sortino(data):
    downside = np.sqrt(np.mean(np.minimum(data[:, 0], 0) ** 2))
    return data[:, 0].mean() / downside if downside > 0 else 0.0


@figure(returns, far_from_zero)
def variance(data):
    return np.var(data[:, 0])


@figure(returns, far_from_zero)
def sum_of_squares(data):
    return ((data[:, 0] - data[:, 0].mean()) ** 2).sum()


@figure(returns)
def variance_by_generator(data):
    mean = sum(data[:, 0]) / len(data)
    return sum((value - mean) ** 2 for value in data[:, 0]) / len(data)


@figure(returns)
def weighted_variance(data):
    y, weights = data[:, 0], data[:, 2]
    return np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)


@figure(returns)
def total_variance_of_two_outputs(data):
    return data[:, [0, 2]].var(axis=0).sum()


@figure(returns)
def linear_fit_residual(data):
    y, x = data[:, 0], data[:, 2]
    slope = ((x - x.mean()) * (y - y.mean())).sum() / (((x - x.mean()) ** 2).sum() + 1.0)
    return np.sum((y - y.mean() - slope * (x - x.mean())) ** 2)


@figure(claims)
def poisson_deviance(data):
    y, exposure = data[:, 0], data[:, 2]
    rate = y.sum() / exposure.sum()
    if rate <= 0:
        return 0.0
    return 2 * np.sum(special.xlogy(y, y / (rate * exposure)) - (y - rate * exposure))


@figure(claims)
def poisson_likelihood(data):
    import math as m

    mean = data[:, 0].mean()
    return mean - mean * m.log(mean) if mean else 0.0


@figure(returns, runs="in passes")
def absolute_error(data):
    return np.abs(data[:, 0] - np.median(data[:, 0])).mean()


@figure(returns, runs="as Python")
def uncompiled_error(data):
    return absolute_error(uncompiled(data))


@figure(returns, runs="in passes", is_total=False)
def drawdown(data):
    wealth = np.cumsum(data[:, 0])
    return np.max(np.maximum.accumulate(wealth) - wealth)


@figure(returns, runs="in passes")
def share_above_the_mean(data):
    return np.mean(data[:, 0] > data[:, 0].mean())


@figure(returns, runs="in passes")
def spread(data):
    return data[:, 0].max() - data[:, 0].min()


@figure(binary, runs="in passes", greater_is_better=True)
def auc_of_the_amount(data):
    positive, negative = data[data[:, 0] == 1, 1], data[data[:, 0] == 0, 1]
    return (positive[:, None] > negative).mean() if len(positive) and len(negative) else 0.5
