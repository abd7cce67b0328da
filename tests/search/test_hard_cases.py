"""Small inputs that other tree libraries got wrong."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from tests.fallback import uncompiled
from tests.trees import assert_same_splits, assert_same_trees
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
)
from treesmith.metrics import MetricBase
from treesmith.tree.tree import ALL_VALUES


class Variance(MetricBase):
    greater_is_better = False

    @staticmethod
    def compute_metric(metric_data):
        y = metric_data[:, 0]
        return np.mean((y - y.mean()) ** 2)


class Earnings(MetricBase):
    greater_is_better: ClassVar = True

    @staticmethod
    def compute_metric(metric_data):
        return max(metric_data[:, 0].sum(), 0)


class UncompiledEarnings(Earnings):
    @staticmethod
    def compute_metric(metric_data):
        return max(uncompiled(metric_data[:, 0]).sum(), 0)


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize(
    "pair",
    [
        (1e-9, 3e-9),
        (1.2e308, 1.6e308),
        (-1.6e308, 1.7e308),
        (0.1, np.nextafter(0.1, 1)),
        (0, 5e-324),
        (2.0**53, 2.0**53 + 2),
    ],
)
def test_any_two_values_are_separated_by_a_finite_threshold(pair):
    model = CustomDecisionTreeClassifier().fit(column(*pair), [0, 1])
    assert pair[0] <= model.tree_.threshold[0] < pair[1]
    assert model.predict(column(*pair)).tolist() == [0, 1]


@pytest.mark.parametrize("metric", [None, Variance])
@pytest.mark.parametrize("y", [[0, 0, 1e-12, 1e-12], 1e9 + np.array([0, 0, 1, 1]), [0, 0, 1e100, 1e100]])
def test_a_step_of_any_size_is_found(metric, y):
    model = CustomDecisionTreeRegressor(metric=metric).fit(column(1, 2, 3, 4), y)
    assert model.tree_.threshold.tolist() == [2, 0, 0]
    assert model.predict(column(1, 2, 3, 4)).tolist() == list(y)


@pytest.mark.parametrize("metric", [None, Variance])
def test_a_small_step_is_found_far_from_zero_in_many_rows(metric):
    x = np.arange(40_000.0)
    y = 1e9 * (1 + (x >= 20_000)) + 1e-3 * (x % 20_000 >= 5_000)
    model = CustomDecisionTreeRegressor(metric=metric).fit(x[:, None], y)
    assert sorted(model.tree_.threshold[model.tree_.left >= 0]) == [4_999, 19_999, 24_999]


@pytest.mark.parametrize("metric", [None, Variance])
def test_a_constant_target_gives_one_leaf(metric):
    model = CustomDecisionTreeRegressor(metric=metric).fit(np.arange(50.0)[:, None], np.full(50, 0.1))
    assert model.get_n_leaves() == 1
    assert model.predict([[3]]).tolist() == [0.1]
    assert model.feature_importances_.tolist() == [0]


def test_xor_is_fitted_through_a_split_that_gains_nothing():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert CustomDecisionTreeClassifier(2).fit(X, y).predict(X).tolist() == y
    assert CustomDecisionTreeClassifier(1).fit(X, y).get_n_leaves() == 1


@pytest.mark.filterwarnings("ignore:.*UncompiledEarnings")
@pytest.mark.parametrize("metric", [Earnings, UncompiledEarnings])
def test_two_cuts_are_found_where_no_single_cut_earns(metric):
    X, gains = column(*range(9)), np.array([-1.1, -1.2, -1.3, -0.7, 0.3, 0.4, -1.1, -1.2, -1.3])
    model = CustomDecisionTreeClassifier(4, metric).fit(X, gains > 0, gains)
    assert model.metric_compiled_ == (metric is Earnings)
    assert sorted(model.tree_.threshold[model.tree_.left >= 0]) == [3, 5]


@pytest.mark.filterwarnings("ignore:.*UncompiledEarnings")
@pytest.mark.parametrize("metric", [Earnings, UncompiledEarnings])
def test_rounding_noise_is_no_gain(metric):
    rng = np.random.default_rng(0)
    model = CustomDecisionTreeClassifier(3, metric).fit(
        rng.random((90, 2)), rng.random(90) < 0.5, rng.random(90)
    )
    assert model.get_n_leaves() == 1


def test_a_node_of_one_class_may_still_gain():
    model = CustomDecisionTreeClassifier(metric=Earnings).fit(column(1, 2, 3, 4), [1] * 4, [-1, -1, 2, 2])
    assert model.tree_.threshold[0] == 2


def test_cuts_that_are_all_useless_do_not_make_a_deep_search():
    x = np.repeat(np.arange(100_000.0), 2)  # peeling off one pair at a time would take hours
    assert CustomDecisionTreeClassifier(None).fit(x[:, None], [0, 1] * 100_000).get_n_leaves() == 1


def test_a_missing_value_joins_the_side_that_suits_it():
    X = column(1, np.nan, 8, 9)
    model = CustomDecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    assert model.apply(X).tolist() == [1, 1, 2, 2]
    assert model.decision_path(X).toarray()[1].tolist() == [1, 1, 0]


def test_being_missing_is_itself_a_split():
    model = CustomDecisionTreeClassifier().fit(column(1, np.nan, 8, np.nan), [0, 1, 0, 1])
    assert model.tree_.threshold[0] == ALL_VALUES
    assert model.predict(column(1e300, np.nan)).tolist() == [0, 1]


@pytest.mark.parametrize(("y", "expected"), [([0, 0, 0, 1], 0), ([0, 1, 1, 1], 1)])
def test_where_training_saw_none_missing_values_follow_the_larger_child(y, expected):
    assert CustomDecisionTreeClassifier().fit(column(1, 2, 3, 4), y).predict([[np.nan]]) == expected


def test_a_row_of_weight_zero_is_absent():
    weighted = CustomDecisionTreeClassifier().fit(column(0, 1.5, 11), [0, 0, 1], sample_weight=[1, 0, 1])
    assert_same_trees(weighted, CustomDecisionTreeClassifier().fit(column(0, 11), [0, 1]))


@pytest.mark.filterwarnings("ignore:.*UncompiledEarnings")
@pytest.mark.parametrize("metric", [None, Variance, Earnings, UncompiledEarnings])
def test_a_whole_weight_is_the_row_repeated(metric):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.random(60), "b": rng.integers(0, 5, 60), "c": rng.choice(list("uvw"), 60)})
    y, weights = rng.integers(-9, 9, 60).astype(float), rng.integers(0, 4, 60)
    rows = np.repeat(np.arange(60), weights)
    weighted = CustomDecisionTreeRegressor(3, metric).fit(X, y, sample_weight=weights)
    repeated = CustomDecisionTreeRegressor(3, metric).fit(X.iloc[rows], y[rows])
    assert_same_splits(weighted, repeated)
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X))


def test_a_tiny_sample_still_holds_a_row():
    forest = CustomRandomForestClassifier(5, max_samples=0.01).fit(np.arange(10.0)[:, None], [0, 1] * 5)
    assert [tree.n_rows[0] for tree in forest.model_.trees] == [1] * 5


@pytest.mark.parametrize(
    "model",
    [
        CustomRandomForestRegressor(4, max_features=0.5),
        CustomDecisionTreeRegressor(None, max_features=0.7),
        CustomDecisionTreeRegressor(None, Variance, max_leaf_nodes=300),
    ],
    ids=["forest", "tree", "best-first"],
)
def test_a_seed_gives_the_same_bits_on_any_number_of_threads(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30_000, 6))).assign(few=rng.integers(0, 9, 30_000))
    X["level"] = pd.Categorical(rng.integers(0, 40, 30_000))
    y = X[0] * X["few"] + X["level"].cat.codes % 3 + rng.normal(size=30_000)
    fits = [
        type(model)(**model.get_params() | {"n_jobs": n, "random_state": 5}).fit(X, y) for n in (1, 2, 2, 5)
    ]
    for other in fits[1:]:
        assert_same_trees(fits[0], other)
        np.testing.assert_array_equal(fits[0].predict(X), other.predict(X))


def test_ties_go_to_the_first_feature_and_the_lowest_cut():
    x = np.arange(6.0)
    tree = (
        CustomDecisionTreeRegressor(1).fit(np.column_stack([x, -x, x]), [0.3, 0.1, 0.1, 0.1, 0.1, 0.3]).tree_
    )
    assert (tree.feature[0], tree.threshold[0]) == (0, 0)


def test_a_delta_that_is_never_finite_is_reported():
    class Undefined(Earnings):
        @staticmethod
        def compute_delta(split, metric_data):
            return np.log(-np.mean(split))

    with (
        np.errstate(all="ignore"),
        pytest.warns(UserWarning, match="NaN or infinite for every cut of the root"),
    ):
        model = CustomDecisionTreeClassifier(metric=Undefined).fit(column(1, 2, 3, 4), [0, 0, 1, 1])
    assert model.get_n_leaves() == 1


def test_a_negative_delta_is_never_taken():
    class Costly(Earnings):
        @staticmethod
        def compute_delta(split, metric_data):
            return -1e-30 * np.mean(split)

    assert (
        CustomDecisionTreeClassifier(metric=Costly).fit(column(1, 2, 3, 4), [0, 0, 1, 1]).get_n_leaves() == 1
    )
