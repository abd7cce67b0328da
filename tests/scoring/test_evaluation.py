import re

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, mean_squared_error

import treesmith
from tests.payoff_cases import LOAN_COST, OwnProfit, cost_of, gains, loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor
from treesmith import CustomRandomForestClassifier as Forest
from treesmith.metrics import Cost, Entropy, FBeta, Uplift

training, (X, y, stakes) = loans(), loans(1000, 1)


@pytest.mark.parametrize("model", [Tree(4, LOAN_COST), Forest(10, metric=LOAN_COST)])
def test_the_total_is_the_cost_beside_that_of_the_cheaper_constant(model):
    report = model.fit(*training).evaluate(X, y, stakes)
    assert report.total == pytest.approx(cost_of(model.predict(X), y, stakes))
    assert report.constant == pytest.approx(min(cost_of(0, y, stakes), cost_of(1, y, stakes)))
    assert "by the metric" in str(report)


def test_a_leaf_is_charged_for_its_own_answer_and_not_the_best_in_hindsight():
    model = Tree(6, LOAN_COST).fit(*training)
    leaves = model.evaluate(X, y, stakes).leaves
    assert leaves.rule.tolist() == [
        re.sub(r"\(((?![^()]*income)[^()]*) or missing\)", r"\1", rule)
        for rule in treesmith.to_rules(model).rule
    ]
    assert (leaves.metric * leaves.rows).sum() / len(y) == pytest.approx(-model.score(X, y, stakes))
    assert np.average(leaves.metric_train, weights=leaves.rows_train) == pytest.approx(
        -model.score(*training)
    )


@pytest.mark.parametrize("model", [Tree(4, OwnProfit), Forest(5, 4, OwnProfit)])
def test_a_users_profit_is_what_the_answers_earn(model):
    model.fit(*training[:2], gains(*training[1:]))
    report = model.evaluate(X, y, gains(y, stakes))
    assert report.total == pytest.approx(np.mean(model.predict(X) * gains(y, stakes)))
    assert report.constant == pytest.approx(max(gains(y, stakes).mean(), 0))


def test_an_impurity_tree_answers_by_majority():
    model = Tree(3, Entropy).fit(*training[:2])
    report = model.evaluate(X, y)
    assert report.answers_by == "majority"
    assert report.total == pytest.approx(accuracy_score(y, model.predict(X)))
    assert report.total == pytest.approx(np.average(report.leaves.accuracy, weights=report.leaves.rows))


def test_weights_count_in_a_regression():
    model, weights = CustomDecisionTreeRegressor(3).fit(*training[:2]), np.arange(len(y)) % 3
    expected = mean_squared_error(y, model.predict(X), sample_weight=weights)
    assert model.evaluate(X, y, sample_weight=weights).total == pytest.approx(expected)


def test_the_f_score_is_set_against_flagging_everyone():
    model = Tree(3, FBeta).fit(*training[:2])
    report = model.evaluate(X, y)
    assert (report.total, report.constant) == pytest.approx(
        (f1_score(y, model.predict(X)), f1_score(y, y * 0 + 1))
    )


def test_uplift_is_evaluated_by_its_score():
    treated = np.arange(len(y)) % 2
    outcome = y + treated * (X.debt > 0)
    model = CustomDecisionTreeRegressor(2, Uplift(), random_state=0).fit(X, outcome, treated)
    assert model.evaluate(X, outcome, treated).total == model.score(X, outcome, treated) > 0


def test_a_loaded_tree_without_its_metric_is_judged_by_its_answers_until_it_is_given_one():
    model = Tree(3, OwnProfit).fit(*training[:2], gains(*training[1:]))
    loaded, rows = treesmith.load_tree(treesmith.export_tree(model)), (X, y, gains(y, stakes))
    assert loaded.evaluate(*rows).totals[0].measure == "accuracy"
    assert "set_params(metric=OwnProfit)" in str(loaded.evaluate(*rows))
    with pytest.raises(ValueError, match=r"set_params\(metric=OwnProfit\)"):
        loaded.score(*rows)
    assert str(loaded.set_params(metric=OwnProfit).evaluate(*rows)) == str(model.evaluate(*rows))


def test_names_stay_text_in_a_notebook():
    named = X.rename(columns={"debt": "<b>"})
    assert "&lt;b&gt;" in Tree(2).fit(named, y).evaluate(named, y)._repr_html_()


def test_a_leaf_whose_answer_was_set_by_hand_claims_no_training_cost():
    model = Tree(1, LOAN_COST).fit(*training)
    edited = model.set_answer(2, 1 - model.get_node(2).answer)
    before, after = (np.array(it.evaluate(X, y, stakes).leaves["metric_train"]) for it in (model, edited))
    np.testing.assert_array_equal(after, [np.nan, before[1]])


@pytest.mark.parametrize(("metric", "figure"), [(None, "accuracy"), (Cost(fp=1, fn="amount"), "metric")])
def test_a_clipped_leaf_has_the_training_figure_of_its_own_answer(metric, figure):
    rng = np.random.default_rng(0)
    rows, amounts = rng.random((400, 2)), metric and {"amount": rng.gamma(1, 2, 400)}
    labels = np.sin(9 * rows[:, 0]) + rows[:, 1] + rng.normal(size=400) / 2 > 0.7
    free = Tree(4, metric).fit(rows, labels, amounts)
    for model in (free, free.refit(rows, labels, amounts, monotonic_cst=[0, 1])):
        leaves = model.evaluate(rows, labels, amounts).leaves
        trained, found = np.array(leaves[f"{figure}_train"]), np.array(leaves[figure])
        np.testing.assert_allclose(trained, found, equal_nan=False)
