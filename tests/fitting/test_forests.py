import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import f1_score

from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.runtime import progress

X, y = load_digits(return_X_y=True)


def test_out_of_bag_scores_are_close_to_those_of_scikit_learn():
    ours = CustomRandomForestClassifier(60, oob_score=True, random_state=0).fit(X, y)
    theirs = RandomForestClassifier(60, oob_score=True, random_state=0).fit(X, y)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.012)
    assert ours.oob_score_ < ours.score(X, y)
    np.testing.assert_allclose(ours.oob_decision_function_.sum(axis=1), 1)
    table = load_diabetes(return_X_y=True)
    ours = CustomRandomForestRegressor(oob_score=True, random_state=0).fit(*table)
    theirs = RandomForestRegressor(oob_score=True, random_state=0).fit(*table)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.04)


def test_the_out_of_bag_score_may_be_any_function():
    forest = CustomRandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(X, y == 3)
    assert forest.oob_score_ == f1_score(y == 3, forest.oob_decision_function_.argmax(axis=1) == 1)


def test_a_forest_is_the_mean_of_its_members():
    forest = CustomRandomForestClassifier(7, max_depth=6, random_state=0).fit(X, y)
    members = forest.estimators_
    np.testing.assert_array_equal(forest.predict_proba(X), sum(tree.predict_proba(X) for tree in members) / 7)
    np.testing.assert_array_equal(forest.apply(X), np.column_stack([tree.apply(X) for tree in members]))
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[2] : starts[3]] != members[2].decision_path(X)).nnz == 0


@pytest.mark.parametrize(
    "class_weight", ["balanced", "balanced_subsample", {True: (y != 3).sum() / (y == 3).sum()}]
)
def test_class_weights_can_balance_the_root(class_weight):
    forest = CustomRandomForestClassifier(20, max_depth=1, class_weight=class_weight, random_state=0).fit(
        X, y == 3
    )
    assert np.mean([tree.shares[0, 1] for tree in forest.model_.trees]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([True, False]),
        pd.Series(["no", "yes"], dtype="category"),
        np.array([-7, 10**12]),
        ["b", "a"],
    ],
)
def test_labels_come_out_as_they_went_in(labels):
    answers = CustomDecisionTreeClassifier().fit([[0], [1]], labels).predict([[0], [1]])
    assert answers.tolist() == list(labels)
    assert answers.dtype == np.asarray(labels).dtype


def test_ctrl_c_stops_a_fit_and_its_threads(no_collections):
    forest, n_threads = CustomRandomForestClassifier(2, n_jobs=2).fit(X, y), threading.active_count()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=10**5, max_depth=2).fit(X, y)
    timer.join()
    assert threading.active_count() <= n_threads
    assert len(forest.estimators_) == 2


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_fit_shows_progress_only_to_a_person(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    CustomRandomForestClassifier(3).fit(X, y)
    assert ("Growing a forest" in capsys.readouterr().err) == is_terminal
