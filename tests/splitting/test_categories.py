import itertools

import numpy as np
import pandas as pd
import pytest

from tests.fallback import uncompiled
from tests.shared_data import read_data
from tests.trees import goes_right_at_root
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Entropy, Gini, MetricBase


class RightSideLift(MetricBase):
    """It matters to this delta which side is which."""

    @staticmethod
    def compute_metric(metric_data):
        return metric_data[:, 0].mean()

    @staticmethod
    def compute_delta(split, metric_data):
        return (metric_data[split, 0].mean() - metric_data[:, 0].mean()) * np.sqrt(split.sum())


class MedianGap(RightSideLift):
    @staticmethod
    def compute_delta(split, metric_data):
        return (np.median(metric_data[split, 0]) - np.median(metric_data[:, 0])) * np.sqrt(split.sum())


class UncompiledGap(MedianGap):
    @staticmethod
    def compute_delta(split, metric_data):
        return MedianGap.compute_delta(split, uncompiled(metric_data))


@pytest.mark.filterwarnings("ignore:.*UncompiledGap")
@pytest.mark.parametrize("min_rows", [1, 35])
@pytest.mark.parametrize(
    ("metric", "n_classes"),
    [(Gini, 2), (Gini, 3), (Entropy, 8), (RightSideLift, 5), (MedianGap, 9), (UncompiledGap, 9)],
)
@pytest.mark.parametrize("seed", range(3))
def test_few_categories_get_the_best_of_all_subsets(seed, metric, n_classes, min_rows):
    rng = np.random.default_rng(seed)
    codes, y = rng.integers(0, 7, 120), rng.integers(0, n_classes, 120)
    X = pd.DataFrame({"c": np.array([*"abcdef", None])[codes]})
    subsets = (np.array(right)[codes] for right in itertools.product([False, True], repeat=7))
    allowed = [split for split in subsets if min_rows <= split.sum() <= 120 - min_rows]
    best = max(metric().compute_delta(split, y[:, None] * 1.0) for split in allowed)
    model = CustomDecisionTreeClassifier(1, metric, min_samples_leaf=min_rows).fit(X, y)
    assert metric().compute_delta(goes_right_at_root(model, X), y[:, None] * 1.0) == pytest.approx(best)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_many_categories_that_decide_the_class_are_fitted_exactly(n_classes):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(300), 6))
    X, y = (
        pd.DataFrame({"c": pd.Categorical(codes), "noise": rng.random(1800)}),
        rng.integers(0, n_classes, 300)[codes],
    )
    model = CustomDecisionTreeClassifier(None).fit(X, y)
    assert model.score(X, y) == 1
    assert model.get_n_leaves() <= 2 * n_classes


def test_many_meaningless_categories_do_not_beat_a_weak_signal():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"id": pd.Categorical(rng.integers(0, 500, 3000)), "x": rng.normal(size=3000)})
        assert (
            CustomDecisionTreeRegressor(1).fit(X, 0.3 * X["x"] + rng.normal(size=3000)).tree_.feature[0] == 1
        )


NOISE = {
    "even": lambda rng: rng.integers(0, 100, 600),
    "mostly seen once": lambda rng: rng.integers(0, 1200, 600),
    "mostly missing": lambda rng: np.where(rng.random(600) < 0.25, rng.integers(0, 100, 600), np.nan),
    "skewed": lambda rng: rng.zipf(1.3, 600) % 1000,
    "few rows": lambda rng: rng.integers(0, 60, 50),
}


@pytest.mark.parametrize("rate", [0.5, 0.1])
@pytest.mark.parametrize("shape", NOISE)
def test_meaningless_categories_seldom_beat_a_meaningless_number(shape, rate):
    rng, wins = np.random.default_rng(0), 0
    for _ in range(40):
        codes = NOISE[shape](rng)
        X = pd.DataFrame({"id": pd.Categorical(codes), "x": rng.random(len(codes))})
        wins += CustomDecisionTreeClassifier(1).fit(X, rng.random(len(X)) < rate).tree_.feature[0] == 0
    assert wins <= 4


class UncompiledGini(Gini):
    def compute_delta(self, split, metric_data):
        return Gini().compute_delta(split, uncompiled(metric_data))


@pytest.mark.filterwarnings("ignore:.*UncompiledGini")
@pytest.mark.parametrize("metric", [Gini, UncompiledGini])
@pytest.mark.parametrize("common", [None, "none"])
def test_meaningless_categories_do_not_ride_along_with_one_that_matters(common, metric):
    rng = np.random.default_rng(0)
    has_code = rng.random(1500) < 0.25
    X = pd.DataFrame({"code": np.where(has_code, [f"c{i}" for i in rng.integers(0, 120, 1500)], common)})
    model = CustomDecisionTreeClassifier(1, metric).fit(X, rng.random(1500) < 0.15 + 0.35 * has_code)
    assert model.metric_compiled_ == (metric is Gini)
    assert np.ptp(goes_right_at_root(model, X) ^ has_code * 1) == 0


def test_the_titanics_men_are_not_split_on_a_list_of_cabins(capsys):
    table = read_data("titanic")
    X = table.drop(columns=["Survived", "PassengerId", "Name", "Ticket"])
    CustomDecisionTreeClassifier(3).fit(X, table["Survived"]).print_tree()
    assert "Cabin in" not in capsys.readouterr().out


def test_sex_beats_name_and_ticket_on_the_whole_titanic_table():
    table = read_data("titanic")
    X = table.drop(columns="Survived")
    assert X.columns[CustomDecisionTreeClassifier().fit(X, table["Survived"]).tree_.feature[0]] == "Sex"


def test_a_category_is_predicted_alike_alone_and_in_a_batch_and_an_unseen_one_goes_the_missing_way():
    X = pd.DataFrame({"colour": ["red", "green", "blue", None] * 3})
    model = CustomDecisionTreeClassifier().fit(X, [0, 1, 2, 1] * 3)
    alone = [
        model.predict(pd.DataFrame({"colour": [name]}))[0] for name in ("red", "green", "blue", None, "pink")
    ]
    assert alone == [0, 1, 2, 1, 1]
    assert model.predict(X[:4]).tolist() == alone[:4]


def test_missing_values_that_join_a_list_of_categories_are_printed_with_it(capsys):
    cabins = [None] * 200 + ["bad"] * 10 + [f"single {i}" for i in range(30)]
    CustomDecisionTreeClassifier(1).fit(pd.DataFrame({"cabin": cabins}), [0] * 210 + [1] * 30).print_tree()
    assert "[2] cabin = bad or missing" in capsys.readouterr().out


def test_thousands_of_categories_that_decide_as_many_classes_are_split():
    y = np.repeat(np.arange(6000), 2)
    y = np.concatenate([y, [4321] * 50])
    X = pd.DataFrame({"c": pd.Categorical(y)})
    model = CustomDecisionTreeClassifier(1).fit(X, y)
    assert np.ptp(goes_right_at_root(model, X) ^ (y == 4321) * 1) == 0


@pytest.mark.parametrize("n_classes", [100, 250])
def test_every_subset_of_ten_categories_is_tried_however_many_the_classes(n_classes):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(0, 10, 4000), rng.integers(0, n_classes, 4000)
    subsets = (np.array([False, *right])[codes] for right in itertools.product([False, True], repeat=9))
    best = max(Gini().compute_delta(split, y[:, None]) for split in subsets)
    model = CustomDecisionTreeClassifier(1).fit(pd.DataFrame({"c": pd.Categorical(codes)}), y)
    assert model.tree_.delta[0] == pytest.approx(best, rel=1e-9)


@pytest.mark.filterwarnings("ignore:.*UncompiledGini")
@pytest.mark.parametrize("metric", [Gini, UncompiledGini])
def test_a_forest_that_draws_few_columns_gives_meaningless_categories_little_importance(metric):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": pd.Categorical(rng.integers(0, 150, 1200)), "x": rng.random(1200)})
    y = rng.random(1200) < X["x"]
    forest = CustomRandomForestClassifier(
        4, metric=metric, max_features=1, min_samples_leaf=60, random_state=0
    )
    assert forest.fit(X, y).feature_importances_[0] < 0.1
