import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import treesmith
from treesmith.metrics import Cost, WeightedGini

X, y = make_classification(300, 5, random_state=0)
DATA = np.column_stack([y, np.where(X[:, 0] > 0, 50.0, 1.0)])


def bootstrap_exceptions(estimator):
    reason = "a bootstrap sample of weighted rows is not one of repeated rows"
    checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if estimator.is_forest else {}


@parametrize_with_checks(
    [
        treesmith.CustomDecisionTreeClassifier(),
        treesmith.CustomDecisionTreeRegressor(),
        treesmith.CustomRandomForestClassifier(5),
        treesmith.CustomRandomForestRegressor(5),
    ],
    expected_failed_checks=bootstrap_exceptions,
)
def test_the_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture
def model():
    return treesmith.CustomDecisionTreeClassifier(3, WeightedGini)


def scores_by_hand(model):
    return [clone(model).fit(X[a], y[a], DATA[a]).score(X[b], y[b]) for a, b in KFold(3).split(X)]


@pytest.mark.parametrize("data", [DATA, pd.DataFrame(DATA)], ids=["array", "frame"])
def test_cross_validation_slices_metric_data(model, routing, data):
    assert cross_val_score(model, X, y, cv=KFold(3), params={"metric_data": data}).tolist() == scores_by_hand(
        model
    )


def test_a_grid_search_over_a_pipeline_passes_metric_data(model, routing):
    pipeline = Pipeline([("scale", StandardScaler()), ("tree", model)])
    search = GridSearchCV(pipeline, {"tree__max_depth": [1]}, cv=KFold(3))
    search.fit(X, y, **{"metric_data" if routing else "tree__metric_data": DATA})
    assert search.best_score_ == pytest.approx(np.mean(scores_by_hand(model.set_params(max_depth=1))))


def test_a_dict_of_arrays_that_cross_validation_did_not_slice_is_explained(model):
    with pytest.raises(ValueError, match="does not slice a dict of arrays"):
        cross_val_score(model, X, y, params={"metric_data": {"y": y, "w": DATA[:, 1]}}, error_score="raise")


def test_a_pickled_model_predicts_the_same(model):
    expected = model.fit(X, y, DATA).predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_a_grid_search_can_set_a_metrics_own_settings():
    model = treesmith.CustomDecisionTreeClassifier(2, Cost(fp=1, fn=1))
    search = GridSearchCV(model, {"metric__fn": [1, 1000]}, scoring="recall").fit(X, y)
    assert search.best_estimator_.metric.fn == 1000
    assert model.metric.fn == 1


def test_a_grid_search_can_set_the_settings_of_a_metric_given_as_a_class():
    model = treesmith.CustomDecisionTreeClassifier(2, Cost)
    search = GridSearchCV(model, {"metric__fn": [1, 1000]}, scoring="recall").fit(X, y)
    assert search.best_estimator_.metric.fn == 1000
    assert model.metric is Cost


def test_the_default_metric_is_of_y_whatever_metric_data_comes_along():
    model = treesmith.CustomDecisionTreeRegressor()
    np.testing.assert_array_equal(
        model.fit(X, y, metric_data=DATA[:, 1]).predict(X), model.fit(X, y).predict(X)
    )
