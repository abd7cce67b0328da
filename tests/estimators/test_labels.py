import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from tests.payoff_cases import loans
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier
from treesmith.metrics import Capture, Cost, FBeta, Profit

X, y, stakes = loans(400)
NAMES = np.array(["ok", "fraud"])


@pytest.mark.parametrize(
    "renamed", [["OK", "FRAUD"], ["ok", "chargeback"], [0, 1], ["ok", "fraud "]], ids=str
)
def test_score_refuses_classes_by_other_names(renamed):
    model = CustomDecisionTreeClassifier().fit(X, NAMES[y])
    with pytest.raises(ValueError, match=r"y has the labels .*classes are \['fraud', 'ok'\]"):
        model.score(X, np.array(renamed)[y])


def test_a_class_that_training_lacked_counts_as_a_wrong_answer():
    model = CustomDecisionTreeClassifier(None).fit(X, y)
    assert model.score(X, np.where(np.arange(400) < 4, 7, y)) == 0.99


def test_score_and_predict_refuse_rows_in_another_order():
    model = CustomDecisionTreeClassifier(2, Cost(fn="loss")).fit(X, y, stakes)
    labels = pd.Series(y)
    for call in (
        lambda: model.fit(X, labels[::-1], stakes),
        lambda: model.fit(X, y, stakes, groups=labels[::-1]),
        lambda: model.score(X, y, stakes[::-1]),
        lambda: model.predict(X, stakes[::-1]),
        lambda: model.refit(X, y, stakes, sample_weight=stakes.loss[::-1]),
        lambda: CustomDecisionTreeClassifier().fit(X, y).score(X, labels[::-1]),
    ):
        with pytest.raises(ValueError, match="index"):
            call()


@pytest.mark.parametrize("kind", [CustomDecisionTreeClassifier, CustomRandomForestClassifier])
@pytest.mark.parametrize(
    ("metric", "labels"),
    [
        (Cost(fn=5, positive="fraud"), NAMES),
        (Cost(fn=5), np.array([False, True])),
        (Cost(matrix=[[0, 1], [5, 0]]), np.array([0, 1])),
        (FBeta(positive="fraud"), NAMES),
        (Capture(0.1), np.array([0, 1])),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("error")
def test_a_fold_without_positives_is_one_leaf(kind, metric, labels):
    late = labels[y * (np.arange(400) >= 150)]
    model = kind(metric=metric, max_depth=2, random_state=0)
    model.set_params(**{"n_estimators": 5} if "Forest" in kind.__name__ else {})
    assert (model.fit(X[:100], late[:100]).predict(X) == labels[0]).all()
    assert not model.apply(X).any()
    assert np.isfinite(cross_val_score(model, X, late, cv=TimeSeriesSplit(3), error_score="raise")).all()


def test_a_fold_of_positives_alone_is_one_leaf():
    model = CustomDecisionTreeClassifier(metric=Cost(tp=2, positive="fraud")).fit(X, ["fraud"] * 400)
    assert (model.get_n_leaves(), model.get_node().metric) == (1, 2)


def test_answers_take_no_memory_for_every_class_of_every_row():
    many = np.arange(30_000.0)[:, None]
    labels = np.arange(30_000) // 10
    tree = CustomDecisionTreeClassifier(3).fit(many, labels)
    forest = CustomRandomForestClassifier(2, 3).fit(many, labels)
    for job in (
        lambda: forest.predict(many),
        lambda: tree.evaluate(many, labels),
        lambda: forest.score(many, labels),
    ):
        job()
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 80e6  # the rows' scores would take 720 MB


def test_any_labels_have_an_out_of_bag_score():
    bands = pd.cut(X.debt, 3)
    forest = CustomRandomForestClassifier(30, oob_score=True, random_state=0)
    assert forest.fit(X, bands).oob_score_ == forest.fit(X, bands.cat.codes).oob_score_


def test_labels_counted_from_one_are_not_taken_for_those_from_zero():
    with pytest.raises(ValueError, match=r"y has the labels \[2\]"):
        CustomDecisionTreeClassifier().fit(X, X.debt.gt(2) * 1).score(X, X.debt.gt(2) + 1)
    with pytest.raises(ValueError, match="positive="):
        CustomDecisionTreeClassifier(metric=FBeta()).fit(X, np.ones(400, int))


@pytest.mark.parametrize(
    ("names", "metric"), [(["OK ", "Fraud"], Profit()), (["flag it", "leave it"], Profit(["fraud", "ok"]))]
)
def test_payoffs_are_matched_by_name(names, metric):
    is_right = np.eye(2)[y] if names[0] == "OK " else np.eye(2)[1 - y]
    earned = pd.DataFrame(is_right, columns=names)
    model = CustomDecisionTreeClassifier(None, metric, search="greedy").fit(X, NAMES[y], earned)
    for shuffled in (earned[names[::-1]], dict(earned[names[::-1]])):
        assert model.score(X, NAMES[y], shuffled) == 1
        assert (model.refit(X, NAMES[y], shuffled).predict(X) == NAMES[y]).all()


def test_the_class_that_a_fold_lacks_may_be_named_by_its_type_or_its_payoffs():
    declared = pd.Categorical(["ok"] * 400, ["ok", "fraud"])
    earned = pd.DataFrame({"ok": np.ones(400), "fraud": 0.0})
    for metric, labels, data in [(Cost(fn=5), declared, None), (Profit(), ["ok"] * 400, earned)]:
        model = CustomDecisionTreeClassifier(metric=metric).fit(X, labels, metric_data=data)
        assert (model.classes_.tolist(), set(model.predict(X))) == (["fraud", "ok"], {"ok"})
