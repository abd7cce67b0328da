import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_squared_error

from tests.several_targets import shops
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.metrics import AbsoluteError, Poisson, Quantile

X, Y = shops()
NEW_X, NEW_Y = shops(seed=1)


@pytest.mark.parametrize(
    ("metric", "loss"), [(None, mean_squared_error), (AbsoluteError, mean_absolute_error)]
)
@pytest.mark.parametrize("kind", [CustomDecisionTreeRegressor, CustomRandomForestRegressor])
def test_the_total_is_the_mean_loss_over_the_targets(kind, metric, loss):
    model = kind(3, metric=metric, random_state=0).fit(X, Y)
    weights = np.random.default_rng(0).random(len(NEW_X))
    result = model.evaluate(NEW_X, NEW_Y, sample_weight=weights)
    assert result.total == pytest.approx(loss(NEW_Y, model.predict(NEW_X), sample_weight=weights))
    assert result.interval[0] < result.total < result.interval[1] < result.constant


def test_each_leaf_has_each_targets_mean():
    model = CustomDecisionTreeRegressor(2).fit(X, Y)
    leaves = model.evaluate(NEW_X, NEW_Y).leaves.set_index("apply_index").sort_index()
    for suffix, features, targets in (("_train", X, Y), ("", NEW_X, NEW_Y)):
        means = targets.groupby(model.apply(features)).mean()
        np.testing.assert_allclose(leaves[[f"mean_{name}{suffix}" for name in Y]], means)


@pytest.mark.parametrize("metric", [None, AbsoluteError, Poisson, Quantile([0.1, 0.9])], ids=str)
def test_the_report_names_the_target_that_moved(metric):
    model = CustomDecisionTreeRegressor(1, metric).fit(X, Y)
    result = model.evaluate(NEW_X, NEW_Y.assign(visits=NEW_Y["visits"] + 9), training=(X, Y))
    for reason in result.nodes["reason"][result.nodes["is_leaf"]]:
        assert "visits" in reason
        assert "returns" not in reason
        assert reason in result.to_html()


def test_a_forests_stability_is_that_of_the_target_that_shifted_most():
    forest = CustomRandomForestRegressor(5, max_depth=4, random_state=0).fit(X, Y.assign(sales=1.0))
    assert forest.evaluate(NEW_X, NEW_Y, training=X).psi < 0.25
    assert forest.evaluate(NEW_X.assign(region="south"), NEW_Y, training=X).psi > 1
