import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from treesmith import CustomRandomForestClassifier, load, save
from treesmith.metrics import Cost

COST = Cost(fp=1, fn="loss")


def loans(n_rows, strength, seed=0):
    """Features, outcomes, stakes and the true risks."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 8))
    risk = expit(strength * X[:, :6].sum(axis=1) - 1.5)
    return X, rng.random(n_rows) < risk, pd.DataFrame({"loss": rng.lognormal(1, 0.7, n_rows)}), risk


def forest(n_estimators=40, metric=COST, **parameters):
    return CustomRandomForestClassifier(n_estimators, metric=metric, random_state=0, **parameters)


def uncalibrated(model, X):
    leaves = zip(model.estimators_, model.apply(X).T, strict=True)
    return np.mean([tree.tree_.observed_shares[leaf, 1] for tree, leaf in leaves], axis=0)


@pytest.mark.parametrize(("strength", "leaf_rows"), [(0.7, 40), (0.1, 5)], ids=["too timid", "too noisy"])
def test_calibration_brings_probabilities_closer_to_the_true_risks(strength, leaf_rows):
    X, y, stakes, _ = loans(4000, strength)
    model = forest(min_samples_leaf=leaf_rows).fit(X, y, stakes)
    X, _, _, risk = loans(4000, strength, seed=1)
    calibrated = model.predict_proba(X)
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)
    assert np.mean((calibrated[:, 1] - risk) ** 2) < 0.8 * np.mean((uncalibrated(model, X) - risk) ** 2)


@pytest.mark.parametrize("class_weight", [{True: 2}, "balanced_subsample"])
def test_calibration_keeps_the_balance_that_class_weights_ask_for(class_weight):
    X, y, stakes, _ = loans(3000, 0.3)
    model = forest(100, class_weight=class_weight).fit(X, y, stakes)
    factor = 2 if class_weight == {True: 2} else (~y).sum() / y.sum()
    rate = np.average(y, weights=np.where(y, factor, 1))
    X, _, _, risk = loans(3000, 0.3, seed=1)
    calibrated = model.predict_proba(X)[:, 1]
    assert np.abs(calibrated - uncalibrated(model, X)).max() > 0.01
    assert np.average(calibrated, weights=1 + (factor - 1) * risk) == pytest.approx(rate, abs=0.02)


def test_calibrated_probabilities_stay_monotone():
    X, y, stakes, _ = loans(2000, 0.1)
    model = forest(min_samples_leaf=3, monotonic_cst=[1] + [0] * 7).fit(X, y, stakes)
    rows = np.repeat(X[:100], 30, axis=0)
    rows[:, 0] = np.tile(np.linspace(-3, 3, 30), 100)
    for tree in model.estimators_:
        assert np.diff(tree.predict_proba(rows)[:, 1].reshape(100, 30)).min() >= 0


def test_calibrated_probabilities_are_the_same_in_a_file_and_for_any_threads(tmp_path):
    X, y, stakes, _ = loans(600, 0.5)
    model = forest(n_jobs=1).fit(X, y, stakes)
    save(forest(n_jobs=3, oob_score=True).fit(X, y, stakes), tmp_path / "forest.npz")
    np.testing.assert_array_equal(load(tmp_path / "forest.npz").predict_proba(X), model.predict_proba(X))


def test_with_fixed_costs_the_answers_are_those_that_the_probabilities_imply():
    X, y, _, _ = loans(2000, 0.7)
    model = forest(metric=Cost(fp=1, fn=4)).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.2)


@pytest.mark.parametrize(
    "parameters", [{"n_estimators": 5}, {"bootstrap": False}, {"class_weight": {True: 100}}], ids=str
)
def test_a_forest_that_seldom_leaves_some_rows_out_is_not_calibrated(parameters):
    X, y, stakes, _ = loans(1000, 0.5)
    model = forest(**parameters).fit(X, y, stakes)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], uncalibrated(model, X))
