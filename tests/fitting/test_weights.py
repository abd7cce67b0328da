import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, r2_score, recall_score

from tests.payoff_cases import LOAN_COST, loans
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
    Split,
    build_tree,
    export_tree,
)
from treesmith.metrics import Capture, Cost, Entropy, FBeta, MeanSquaredError, MetricBase, WeightedGini

pytestmark = pytest.mark.filterwarnings("error")


def rare_class(n_rows=3000):
    """Training rows and new rows, 5% of them positive."""
    X, y = make_classification(2 * n_rows, 8, n_informative=4, weights=[0.96], flip_y=0.02, random_state=1)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def forest(n_estimators=60, **parameters):
    return CustomRandomForestClassifier(n_estimators, random_state=0, **parameters)


def test_a_forest_of_counted_rows_gives_the_rates_of_the_counts():
    X, y, counts = pd.DataFrame({"plan": list("aabbcc")}), [0, 1] * 3, [1800, 200, 500, 500, 90, 810]
    rates = forest().fit(X, y, sample_weight=counts).predict_proba(X[::2])[:, 1]
    assert rates == pytest.approx([0.1, 0.5, 0.9], abs=0.025)
    regressor = CustomRandomForestRegressor(60, random_state=0).fit(X, y, sample_weight=counts)
    assert regressor.predict(X[::2]) == pytest.approx([0.1, 0.5, 0.9], abs=0.025)


def test_a_balanced_forest_finds_more_of_a_rare_class():
    X, y, X_new, y_new = rare_class()
    plain, balanced = (
        recall_score(y_new, forest(class_weight=it).fit(X, y).predict(X_new)) for it in (None, "balanced")
    )
    assert balanced > plain + 0.08


@pytest.mark.parametrize("scale", [1e-3, 2, 1e6])
def test_the_unit_of_the_weights_does_not_change_a_forest(scale):
    X, y, X_new, _ = rare_class(500)
    for weights in (np.ones(500), 1 + 7.0 * y):
        usual = forest(8).fit(X, y, sample_weight=weights if weights.max() > 1 else None)
        scaled = forest(8).fit(X, y, sample_weight=scale * weights)
        np.testing.assert_allclose(scaled.predict_proba(X_new), usual.predict_proba(X_new), atol=1e-9)


def test_a_metric_that_counts_rows_sees_the_weight_of_a_sample():
    class LargeGroups(MetricBase):
        greater_is_better = False

        def compute_metric(self, y):
            return y.var() if len(y) >= 5000 else np.nan

    X = np.arange(200.0)[:, None]
    weights = np.random.default_rng(0).integers(50, 150, 200)
    model = forest(10, metric=LargeGroups).fit(X, X[:, 0] >= 100, sample_weight=weights)
    assert model.score(X, X[:, 0] >= 100) > 0.95


@pytest.mark.parametrize("metric", [None, Cost(fn=2), FBeta()], ids=repr)
@pytest.mark.parametrize("weighted_by", ["sample_weight", "class_weight"])
def test_the_out_of_bag_score_estimates_the_score_although_every_tree_draws_the_heavy_rows(
    metric, weighted_by
):
    X, y, X_new, y_new = rare_class()
    if weighted_by == "class_weight":
        model, weights, new_weights = forest(metric=metric, class_weight="balanced"), None, None
    else:
        model, weights, new_weights = forest(metric=metric), 1 + 19.0 * y, 1 + 19.0 * y_new
    answers = model.fit(X, y, sample_weight=weights).predict_proba(X_new)
    model.set_params(oob_score=True).fit(X, y, sample_weight=weights)
    assert np.array_equal(model.predict_proba(X_new), answers)
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new, sample_weight=new_weights), abs=0.07)
    assert np.isfinite(model.oob_decision_function_).all()


def test_out_of_bag_rows_count_by_their_sample_weight():
    X, y, _, _ = rare_class(600)
    weights = np.random.default_rng(0).integers(0, 4, 600)
    model = forest(oob_score=True, class_weight={1: 2}).fit(X, y, sample_weight=weights)
    answers = model.oob_decision_function_.argmax(axis=1)
    assert model.oob_score_ == pytest.approx(accuracy_score(y, answers, sample_weight=weights))
    model.set_params(oob_score=recall_score).fit(X, y, sample_weight=weights)
    assert model.oob_score_ == pytest.approx(recall_score(y, answers, sample_weight=weights))
    model = CustomRandomForestRegressor(60, oob_score=True, random_state=0)
    model.fit(X[:, 1:], X[:, 0], sample_weight=weights)
    assert model.oob_score_ == pytest.approx(r2_score(X[:, 0], model.oob_prediction_, sample_weight=weights))


@pytest.mark.parametrize("metric", [None, Entropy, Cost(fn=5), FBeta, Capture(0.1)], ids=repr)
def test_weights_in_scikit_learns_place_are_refused(metric):
    X, y, _ = loans(200)
    weights = 1 + 99 * y
    model = CustomDecisionTreeClassifier(2, metric).fit(X, y)
    calls = [model.fit, model.score, model.evaluate, model.refit, model.grow, forest(2, metric=metric).fit]
    calls += [
        model.cost_complexity_pruning_path,
        lambda *rows: build_tree(Split("debt"), *rows, metric=metric),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="sample_weight="):
            call(X, y, weights)
    for regressor in (CustomDecisionTreeRegressor(), CustomDecisionTreeRegressor(metric=MeanSquaredError)):
        with pytest.raises(ValueError, match="sample_weight="):
            regressor.fit(X, y, pd.Series(weights))


@pytest.mark.parametrize("metric", [None, Cost(fn=5)], ids=repr)
def test_so_are_weights_as_one_column(metric):
    X, y, stakes = loans(200)
    for column in (stakes[["loss"]], stakes[["loss"]].to_numpy()):
        with pytest.raises(ValueError, match="sample_weight="):
            CustomDecisionTreeClassifier(2, metric).fit(X, y, column)


def test_what_cannot_be_weights_may_still_follow_y():
    X, y, stakes = loans(200)
    plain = CustomDecisionTreeClassifier(3).fit(X, y).predict_proba(X)
    for labels, data in [(y, y), (np.array(["no", "yes"])[y], y), (y, y[:, None]), (y, stakes)]:
        assert np.array_equal(CustomDecisionTreeClassifier(3).fit(X, labels, data).predict_proba(X), plain)
    model = CustomDecisionTreeClassifier(3).fit(X, y, metric_data=stakes.loss)
    assert np.array_equal(model.predict_proba(X), plain)
    for metric, data in [(WeightedGini, stakes.loss), (Cost(fn="loss"), stakes.loss), (LOAN_COST, stakes)]:
        assert CustomDecisionTreeClassifier(3, metric).fit(X, y, data).get_n_leaves() > 1


def counted_and_repeated():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, [12, 8], (12_000, 2)), columns=["a", "b"])
    repeated = X.assign(y=random.random(len(X)) < random.beta(1, 3, (12, 8))[X.a, X.b])
    return repeated.value_counts().reset_index(), repeated


@pytest.mark.parametrize("metric", [None, Cost(fn=3), FBeta(), Capture(0.2)], ids=repr)
def test_a_table_of_counts_gives_the_forest_of_its_observations(metric):
    counted, repeated = counted_and_repeated()
    X, y = repeated[["a", "b"]], repeated.y
    ours = forest(30, metric=metric, oob_score=True)
    ours.fit(counted[["a", "b"]], counted.y, sample_weight=counted["count"])
    theirs = forest(30, metric=metric, oob_score=True).fit(X, y)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.02)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("metric", [None, FBeta()], ids=repr)
def test_cross_validation_holds_out_the_observations_of_a_table_of_counts(metric):
    counted, repeated = counted_and_repeated()
    X, y = repeated[["a", "b"]], repeated.y
    model = CustomDecisionTreeClassifier(None, metric, ccp_alpha="cv")
    expected = model.fit(X, y).score(X, y)
    model.fit(counted[["a", "b"]], counted.y, sample_weight=counted["count"])
    assert model.score(X, y) == pytest.approx(expected, abs=0.02)


def test_a_category_of_weightless_rows_leaves_no_trace():
    X, y, _ = loans(400)
    kept = X.region != "c"
    model = CustomDecisionTreeClassifier().fit(X, y, sample_weight=kept)
    assert export_tree(model) == export_tree(CustomDecisionTreeClassifier().fit(X[kept], y[kept]))
