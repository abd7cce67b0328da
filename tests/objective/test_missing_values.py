"""The score of a regressor's loss that skips missing values."""

import numpy as np
import pandas as pd
import pytest

from treesmith import CustomDecisionTreeRegressor
from treesmith.metrics import MetricBase

random = np.random.default_rng(0)
X = random.random((600, 2))
Y = 5 * X[:, 0] + random.normal(size=600)
DATA = pd.DataFrame({"v": np.where(random.random(600) < 0.4, np.nan, Y)})


class Squares(MetricBase):
    greater_is_better = False

    def __init__(self, reduce):
        self.reduce = reduce

    def compute_metric(self, rows):
        return self.reduce((rows.v - rows.v.mean()) ** 2)

    def compute_prediction(self, rows):
        return rows.v.mean()


def fitted(reduce):
    return CustomDecisionTreeRegressor(2, Squares(reduce)).fit(X[:300], Y[:300], DATA[:300])


@pytest.mark.parametrize(
    ("reduce", "by_row"), [(lambda s: s.sum(), lambda s: s.fillna(0)), (lambda s: s.mean(), pd.Series.dropna)]
)
def test_a_skipped_row_has_no_loss(reduce, by_row):
    model = fitted(reduce)
    expected = by_row((DATA.v[300:] - model.predict(X[300:])) ** 2).mean()
    assert model.score(X[300:], Y[300:], DATA[300:]) == pytest.approx(-expected, rel=1e-4)
    assert model.evaluate(X[300:], Y[300:], DATA[300:]).total == pytest.approx(expected, rel=1e-4)


def test_a_missing_value_that_is_not_skipped_is_named():
    model = fitted(lambda squares: squares.fillna(1).sum())
    with pytest.raises(ValueError, match=f"missing value in row {DATA.v.isna().argmax()},"):
        model.score(X, Y, DATA)


def test_rows_that_are_all_missing_have_no_score():
    with pytest.raises(ValueError, match="missing"):
        fitted(lambda squares: squares.sum()).score(X, Y, DATA * np.nan)
