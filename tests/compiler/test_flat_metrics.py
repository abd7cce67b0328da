"""Metrics that are flat on most groups, or whose sums cancel on small ones."""

import numpy as np
import pytest

from tests.compiler.brute_force import metric_of
from treesmith import CustomDecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("error")


def rewarding(statistic, **members):
    return metric_of(compute_metric=statistic, greater_is_better=True, **members)


def table(seed, n_rows=400):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 2)).round(2)
    y = random.random(n_rows) < 0.25 + 0.15 * np.tanh(X[:, 0])
    return X, y, random


def book(rows):
    return max(0, (rows[:, 1] * (0.12 - 0.5 * rows[:, 0])).sum()) if rows[:, 0].sum() >= 5 else 0.0


def campaign(rows):
    is_treated = rows[:, 2] == 1
    if min(is_treated.sum(), (~is_treated).sum()) < 10:
        return 0.0
    return max(0, len(rows) * (rows[is_treated, 0].mean() - rows[~is_treated, 0].mean() - 0.15))


def band(rows):
    return rows[:, 1].sum() if 30 <= len(rows) <= 150 else 0.0


@pytest.mark.parametrize("statistic", [book, campaign, band])
@pytest.mark.parametrize("seed", range(8))
def test_a_profit_that_is_seldom_above_zero_is_a_total(statistic, seed):
    X, y, random = table(seed)
    data = np.column_stack([y, random.lognormal(size=len(y)), random.integers(2, size=len(y))])
    found, told = (
        CustomDecisionTreeClassifier(2, rewarding(statistic, is_total=flag)).fit(X, y, data)
        for flag in (None, True)
    )
    assert found.get_node().delta == told.get_node().delta


def kurtosis(returns):
    return -np.mean((returns - returns.mean()) ** 4) / (returns.var() + 1e-12) ** 2


def skewness(returns):
    return np.mean((returns - returns.mean()) ** 3) / (returns.std() + 1e-8) ** 3


@pytest.mark.parametrize("statistic", [kurtosis, skewness])
@pytest.mark.parametrize("seed", range(4))
def test_the_moments_of_a_single_row_are_zero(statistic, seed):
    X, y, random = table(seed)
    returns = 0.02 * random.standard_t(4, len(y))
    model = CustomDecisionTreeClassifier(1, rewarding(statistic)).fit(X, y, returns)
    sides = [column > cut for column in X.T for cut in np.unique(column)[:-1]]
    best = max(m.mean() * statistic(returns[m]) + (~m).mean() * statistic(returns[~m]) for m in sides)
    assert model.metric_compiled_
    assert model.get_node().delta == pytest.approx(best - statistic(returns))


def test_alike_rows_of_unequal_weight_are_searched_if_size_matters():
    metric = rewarding(lambda rows: -np.log(len(rows)), is_total=True)
    X, weights = [[1], [0], [2]], [3, 1, 3]  # only the row of weight 1, alone, gains
    model = CustomDecisionTreeClassifier(1, metric).fit(X, [0, 0, 0], sample_weight=weights)
    assert model.get_node().delta == pytest.approx(np.log(7 / 6))


@pytest.mark.parametrize("penalty", [np.log, np.sqrt])
@pytest.mark.parametrize("fee", [50, 1000, 100_000])
def test_a_total_stays_one_under_a_large_penalty_for_size(penalty, fee):
    X, y, _ = table(0)

    def statistic(rows):
        return -min(rows.sum(), len(rows) - rows.sum()) - fee * penalty(len(rows))

    found, told = (
        CustomDecisionTreeClassifier(3, rewarding(statistic, is_total=flag)).fit(X, y)
        for flag in (None, True)
    )
    assert found.get_node() == told.get_node()


def test_a_column_that_is_broadcast_against_the_split_is_refused():
    X, y, _ = table(0, 60)

    def trade(split, rows):
        return abs((np.where(split, 1, -1) * rows).sum())

    with pytest.raises(ValueError, match=r"metric_data\[:, 0\]"):
        CustomDecisionTreeClassifier(1, rewarding(np.sum, compute_delta=trade)).fit(X, y)
    pairs = CustomDecisionTreeClassifier(1, rewarding(lambda rows: -np.abs(rows - rows.T).mean()))
    assert pairs.fit(X, y).metric_compiled_
