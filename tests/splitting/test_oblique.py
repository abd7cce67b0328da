import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

import treesmith
from tests.fallback import uncompiled
from tests.trees import assert_same_trees, same_partition
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Entropy, MetricBase
from treesmith.tree.tree import OBLIQUE


class Earnings(MetricBase):
    greater_is_better = True

    @staticmethod
    def compute_metric(metric_data):
        return max(metric_data[:, 0].sum(), 0)


class AbsoluteError(MetricBase):
    greater_is_better = False

    @staticmethod
    def compute_metric(metric_data):
        return np.abs(metric_data - np.median(metric_data)).mean()


class UncompiledError(AbsoluteError):
    @staticmethod
    def compute_metric(metric_data):
        return AbsoluteError.compute_metric(uncompiled(metric_data))


def diagonal(n_rows, n_columns, seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, 1] - 0.5 * X[:, -1] + noise * rng.normal(size=n_rows) > 0.3).astype(int)


@pytest.mark.filterwarnings("ignore:UncompiledError runs as Python")
@pytest.mark.parametrize("search", ["greedy", "auto"])
@pytest.mark.parametrize("metric", [None, Entropy, Earnings, AbsoluteError, UncompiledError])
def test_one_oblique_cut_replaces_a_staircase_with_any_metric(metric, search):
    X, y = diagonal(600, 5)
    model = CustomDecisionTreeClassifier(1, metric, oblique_features=2, search=search, random_state=0)
    model.fit(X, y, 2 * y - 1 if metric is Earnings else None)
    assert model.tree_.terms.tolist() == [1, 4]
    X_new, y_new = diagonal(2000, 5, seed=1)
    assert np.mean(model.predict(X_new) == y_new) > 0.96


def test_the_few_columns_that_matter_are_found_among_a_thousand():
    X, y = diagonal(1500, 1000, noise=0.2)
    tree = CustomDecisionTreeClassifier(1, oblique_features="all", random_state=0).fit(X, y).tree_
    assert tree.terms.tolist() == [1, 999]


def test_two_columns_that_tell_little_apart_are_found_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12))
    y = X[:, 7] > 0
    X[:, 7] = X[:, 3] + 0.2 * X[:, 7]
    model = CustomDecisionTreeClassifier(1, oblique_features=2, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_a_far_cluster_does_not_turn_a_pair_from_the_best_line(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 4))
    y = X[:, 0] + X[:, 2] > 0
    X[:120, [0, 2]] = rng.normal([5, -1], 0.3, (120, 2))  # deep on the side of the other class
    y[:120] = False
    model = CustomDecisionTreeClassifier(1, oblique_features=2, search="greedy", random_state=0).fit(X, y)
    sums = X[:, [0, 2]] @ [np.cos(angles := np.linspace(0, np.pi, 180)), np.sin(angles)]
    best = max(DecisionTreeClassifier(max_depth=1).fit(x[:, None], y).score(x[:, None], y) for x in sums.T)
    assert model.score(X, y) > best - 0.015


def test_an_axis_rule_seldom_gains_terms():
    n_oblique = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 8))
        y = (X[:, 0] > 0.2) ^ (rng.random(1000) < 0.15)
        n_oblique += (
            CustomDecisionTreeClassifier(1, oblique_features="all", random_state=0).fit(X, y).tree_.kind[0]
            == OBLIQUE
        )
    assert n_oblique <= 1


@pytest.mark.parametrize("search", ["greedy", "refine"])
@pytest.mark.parametrize("n_terms", [2, "all"])
def test_units_and_offsets_change_nothing(n_terms, search):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 4))
    y = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] - X[:, 3] + rng.normal(0, 0.2, 800)
    other = X * [1e-6, 3.7, 1e5, 0.3048] + [0, -273.15, 1e7, 5]
    model = CustomDecisionTreeRegressor(3, oblique_features=n_terms, search=search, random_state=0)
    assert same_partition(model.fit(X, y).apply(X), model.fit(other, y).apply(other))


@pytest.mark.parametrize("search", ["greedy", "refine"])
def test_awkward_columns_do_no_harm(search):
    X, y = diagonal(2000, 3)
    table = np.column_stack([X, np.full(2000, 7.0), X[:, 1], 2 * X[:, 2] + 1, np.full(2000, np.nan)])
    table[:3, 1:3] = [[1e12, -1e9]] * 3
    table[100:160, [2, 5]] = np.nan
    model = CustomDecisionTreeClassifier(2, oblique_features="all", search=search, random_state=0).fit(
        table, y
    )
    assert set(model.tree_.n_terms[model.tree_.kind == OBLIQUE]) == {2}
    assert model.score(table[200:], y[200:]) > 0.98


@pytest.mark.parametrize("search", ["greedy", "refine"])
@pytest.mark.parametrize("seed", range(3))
def test_prediction_sends_training_rows_where_growth_put_them(seed, search):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1500, 5)).round(seed)).assign(c=rng.choice(list("abc"), 1500))
    y = (X[0] + X[1] > X[2]) * 1 + (X[3] - X[4] > (X["c"] == "a"))
    X[0] = X[0].where(rng.random(1500) > 0.05)
    model = CustomDecisionTreeClassifier(
        6, oblique_features=3, min_samples_leaf=4, search=search, random_state=0
    ).fit(X, y)
    assert (model.tree_.kind == OBLIQUE).sum() > 2
    assert np.diff(model.tree_.term_start).max() <= 3
    assert model.tree_.n_rows.min() >= 4
    np.testing.assert_array_equal(model.decision_path(X).toarray().sum(axis=0), model.tree_.n_rows)
    np.testing.assert_array_equal(
        treesmith.load_tree(treesmith.export_tree(model)).predict_proba(X), model.predict_proba(X)
    )


def test_weights_are_short_and_in_the_users_units(capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"Age": rng.integers(0, 80, 400), "Fare": rng.integers(0, 100, 400)})
    X = X[abs(X["Age"] - 0.5 * X["Fare"] - 12) > 2]
    CustomDecisionTreeClassifier(1, oblique_features=2, random_state=0).fit(
        X, X["Age"] - 0.5 * X["Fare"] > 12
    ).print_tree()
    assert "Age - 0.5·Fare <= 12" in capsys.readouterr().out


def test_monotone_columns_stay_out():
    X, y = diagonal(1000, 4)
    model = CustomDecisionTreeClassifier(4, oblique_features="all", monotonic_cst={1: 1}, random_state=0)
    tree = model.fit(X, y | (X[:, 0] + X[:, 2] > 1)).tree_
    assert len(tree.terms)
    assert 1 not in tree.terms


def test_refining_improves_a_whole_tree_the_same_on_any_number_of_threads():
    X, y = load_digits(return_X_y=True)
    greedy, refined, again = (
        CustomDecisionTreeClassifier(
            4, oblique_features="all", search=search, n_jobs=n_jobs, random_state=0
        ).fit(X[::2], y[::2])
        for search, n_jobs in (("greedy", 1), ("auto", 1), ("auto", 2))
    )
    assert refined.tree_.gain.sum() > greedy.tree_.gain.sum()
    assert refined.score(X[1::2], y[1::2]) > greedy.score(X[1::2], y[1::2])
    assert_same_trees(refined, again)


def test_an_oblique_forest_beats_an_axis_forest_on_a_diagonal_boundary():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    y = X.sum(axis=1) > 0
    axis, oblique = (
        CustomRandomForestClassifier(20, oblique_features=n, random_state=0).fit(X[:1000], y[:1000])
        for n in (None, "all")
    )
    assert oblique.score(X[1000:], y[1000:]) > axis.score(X[1000:], y[1000:]) + 0.03
