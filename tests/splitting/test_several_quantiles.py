"""The scan follows quantiles of several columns, so every cut of a long table is tried."""

import numpy as np
import pytest

from tests.trees import goes_right_at_root
from treesmith import CustomDecisionTreeRegressor
from treesmith.metrics import MetricBase


class Medians(MetricBase):
    greater_is_better = False

    def compute_metric(self, d):
        return np.abs(d - np.median(d, axis=0)).mean()


class Tails(MetricBase):
    """Its keys sum unlike numbers of columns, and one is of only some rows."""

    greater_is_better = False
    is_total = False

    def compute_metric(self, d):
        a, b, c = d.T
        is_low = a <= np.quantile(a, 0.3)
        spread = np.ptp(c[b > 0]) if (b > 0).any() else 0.0
        return np.abs(b - np.median(b)).mean() + (b[is_low].sum() - c[is_low].sum()) / len(d) + spread / 9


@pytest.mark.parametrize("outlier", [0, 1e8], ids=["plain", "wide"])
@pytest.mark.parametrize("metric", [Medians(), Tails()], ids=["medians", "tails"])
def test_the_best_of_all_cuts_is_found(metric, outlier):
    rng = np.random.default_rng(0)
    x, Y = rng.permutation(600), rng.normal(size=(600, 3))
    Y[:, 0] = Y[:, 0].round(1)
    weights = rng.integers(1, 3, size=600)
    Y[0, 2] += outlier
    model = CustomDecisionTreeRegressor(1, metric, min_samples_leaf=20, search="greedy")
    model.fit(x[:, np.newaxis], Y, sample_weight=weights)
    assert "Every cut is tried" in model.explain_metric()
    rows = np.repeat(np.arange(600), weights)
    best = max(metric.compute_delta(x[rows] >= cut, Y[rows]) for cut in range(20, 581))
    found = metric.compute_delta(goes_right_at_root(model, x[:, np.newaxis])[rows], Y[rows])
    assert found == pytest.approx(best, rel=1e-7)
