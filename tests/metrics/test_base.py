"""Whether a metric of the rows' order is a total, where it does not say."""

import numpy as np
import pytest

from treesmith import CustomDecisionTreeRegressor
from treesmith.metrics import MetricBase


class OfReturns(MetricBase):
    greater_is_better = False

    def __init__(self, value, is_total):
        self.value, self.is_total = value, is_total

    def compute_metric(self, metric_data):
        return self.value(metric_data[:, 0])


def drawdown(returns):
    wealth = np.cumsum(returns)
    return np.max(np.maximum.accumulate(wealth) - wealth)


@pytest.mark.parametrize("drift", [-1, 0, 0.1])
@pytest.mark.parametrize(
    ("value", "is_total"),
    [
        (drawdown, False),
        (lambda returns: np.abs(np.diff(returns)).sum(), True),
        (lambda returns: np.abs(np.diff(returns)).sum() + 3, True),
        (lambda returns: np.abs(np.diff(returns)).sum() / len(returns), False),
    ],
)
def test_the_guess_gives_the_tree_of_the_right_declaration(value, is_total, drift):
    random = np.random.default_rng(0)
    X = random.random((400, 2))
    returns = random.normal(np.where(X[:, 1] > 0.8, -2, 0.5) + drift)
    guessed, right, wrong = (
        CustomDecisionTreeRegressor(1, OfReturns(value, told)).fit(X, returns).tree_.delta[0]
        for told in (None, is_total, not is_total)
    )
    assert guessed == right != wrong
