"""A few huge values or weights do not blur the small rows beside them."""

import numpy as np
import pandas as pd
import pytest

from tests.trees import assert_same_trees, goes_right_at_root
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.metrics import Cost, Entropy, Gini, MetricBase, Profit

N_ROWS, FIRST_POSITIVE = 3000, 1200
X = np.column_stack([np.random.default_rng(0).random(N_ROWS), np.arange(N_ROWS)])
Y = (X[:, 1] >= FIRST_POSITIVE).astype(int)


class Earnings(MetricBase):
    greater_is_better = True
    is_total = True

    @staticmethod
    def compute_metric(metric_data):
        return max(metric_data[:, 0].sum(), 0)


class LowestMean(MetricBase):
    """It looks for a side with a low mean, so a huge row on the other side changes nothing."""

    @staticmethod
    def compute_metric(metric_data):
        return metric_data[:, 0].mean()

    @staticmethod
    def compute_delta(split, metric_data):
        left, right = metric_data[~split, 0], metric_data[split, 0]
        return -min(left.sum() / np.sqrt(len(left)), right.sum() / np.sqrt(len(right)))


def amounts(huge_row, huge):
    result = np.random.default_rng(1).uniform(0.015, 0.025, N_ROWS)
    result[huge_row] = huge
    return result


def assert_parts_the_classes(model):
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (1, FIRST_POSITIVE - 1)


@pytest.mark.parametrize("search", ["greedy", "refine"])
@pytest.mark.parametrize("huge_row", [0, 2500, slice(2000, None, 100)], ids=str)
@pytest.mark.parametrize("huge", [1e9, 1e12])
def test_a_payoff_places_every_small_row(huge, huge_row, search):
    stakes = amounts(huge_row, huge)
    earned = stakes * (2 * Y - 1)
    for metric, data in [
        (Profit(), np.column_stack([np.zeros(N_ROWS), earned])),
        (Cost("stake", "stake"), pd.DataFrame({"stake": stakes})),
        (Earnings(), earned),
    ]:
        model = CustomDecisionTreeClassifier(3, metric, search=search).fit(X, Y, data)
        assert_parts_the_classes(model)
        assert model.get_n_leaves() == 2


@pytest.mark.parametrize("huge", [1e15, 1e24])
def test_a_payoff_of_two_decisions_is_exact_beyond_a_floats_digits(huge):
    model = CustomDecisionTreeClassifier(3, Cost("stake", "stake"))
    assert_parts_the_classes(model.fit(X, Y, pd.DataFrame({"stake": amounts(2500, huge)})))


@pytest.mark.parametrize("huge", [1e12, 1e20])
@pytest.mark.parametrize("huge_row", [0, 1])
def test_a_side_without_the_huge_row_is_summed_as_if_there_were_none(huge_row, huge):
    y = amounts(huge_row, huge) * (1 - 2 * Y)
    model = CustomDecisionTreeRegressor(1, LowestMean).fit(X, y)
    assert_parts_the_classes(model)
    assert model.tree_.delta[0] == pytest.approx(LowestMean.compute_delta(Y == 1, y[:, None]), rel=1e-12)


@pytest.mark.parametrize("huge_row", [0, 2500])
@pytest.mark.parametrize("n_rare_classes", [0, 11])
@pytest.mark.parametrize("metric", [Gini, Entropy])
@pytest.mark.parametrize("is_whole", [False, True])
def test_one_huge_weight_leaves_the_others_their_say(is_whole, metric, n_rare_classes, huge_row):
    y, weights = Y.copy(), amounts(huge_row, 1e10)
    y[N_ROWS - n_rare_classes :] = 2 + np.arange(n_rare_classes)
    weights = np.rint(100 * weights) if is_whole else weights
    assert_parts_the_classes(CustomDecisionTreeClassifier(1, metric).fit(X, y, sample_weight=weights))


@pytest.mark.parametrize("huge_row", [0, 2500])
def test_a_regression_with_one_huge_weight_places_every_row(huge_row):
    model = CustomDecisionTreeRegressor(None).fit(X, Y + 0.1, sample_weight=amounts(huge_row, 1e15))
    assert_parts_the_classes(model)
    assert model.get_n_leaves() == 2


def test_an_outlier_of_next_to_no_weight_does_not_move_a_leafs_prediction():
    y, weights = Y + 0.3, np.ones(N_ROWS)
    y[0], weights[0] = 1e18, 1e-60
    model = CustomDecisionTreeRegressor(1).fit(X, y, sample_weight=weights)
    assert_parts_the_classes(model)
    np.testing.assert_allclose(model.predict(X), Y + 0.3, rtol=1e-12)


@pytest.mark.parametrize("n_categories", [6, 60])
def test_categories_are_divided_by_their_small_rows_too(n_categories):
    codes = np.random.default_rng(2).integers(0, n_categories, N_ROWS)
    table, y, stakes = (
        pd.DataFrame({"noise": X[:, 0], "level": pd.Categorical(codes)}),
        codes % 2,
        amounts(7, 1e12),
    )
    by_payoff = CustomDecisionTreeClassifier(1, Earnings).fit(table, y, stakes * (2 * y - 1))
    by_weight = CustomDecisionTreeClassifier(1).fit(table, y, sample_weight=stakes)
    for model in (by_payoff, by_weight):
        assert np.ptp(goes_right_at_root(model, table) ^ y) == 0


def test_a_category_of_huge_values_is_no_outlier():
    codes = np.arange(N_ROWS) % 60
    y = np.where(codes == 7, 1e12, X[:, 0])
    table = pd.DataFrame({"hint": (codes < 20) * 1.0, "level": pd.Categorical(codes)})
    assert (
        np.ptp(goes_right_at_root(CustomDecisionTreeRegressor(1).fit(table, y), table) ^ (codes == 7) * 1)
        == 0
    )


def test_a_huge_row_does_not_turn_rounding_into_a_gain():
    earned = np.tile([1000.01, -1000.0, -0.01], N_ROWS // 3)
    x = np.arange(N_ROWS) // 3
    earned[0] = -1e13
    assert CustomDecisionTreeClassifier(None, Earnings).fit(x[:, None], Y, earned).get_n_leaves() == 1


def test_the_number_of_threads_changes_no_bit():
    y = amounts(5, 1e12) + Y
    one, two = (
        CustomRandomForestRegressor(4, max_depth=5, n_jobs=n, random_state=0).fit(X, y) for n in (1, 2)
    )
    assert_same_trees(one, two)
