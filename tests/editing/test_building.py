import datetime
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.fallback import uncompiled
from tests.passengers import X, assert_survives_storage, y
from treesmith import (
    CategorySplit,
    CustomDecisionTreeClassifier,
    Leaf,
    ObliqueSplit,
    Split,
    build_tree,
    load,
    save,
)
from treesmith.metrics import Gini, MetricBase


class Median(MetricBase):
    greater_is_better, is_total = False, False

    def compute_metric(self, metric_data):
        return np.abs(metric_data[:, 0] - np.median(metric_data[:, 0])).mean()


class UncompiledMedian(Median):
    def compute_metric(self, metric_data):
        return super().compute_metric(uncompiled(metric_data))


class AlwaysLoses(Gini):
    def compute_delta(self, split, metric_data):
        return Gini().compute_delta(split, metric_data) - 5


def test_a_written_threshold_is_exact():
    model = build_tree(Split("x", 0.1, Leaf("low"), Leaf("high")))
    assert model.predict(pd.DataFrame({"x": [0.1, np.nextafter(0.1, 1)]})).tolist() == ["low", "high"]


def test_every_kind_of_split_routes_as_written_with_and_without_a_table(tmp_path):
    root = CategorySplit(
        "port",
        ["C", "Q"],
        Split("age", 30, Leaf("a"), Leaf("b"), missing="left"),
        ObliqueSplit(
            {"age": 1, "fare": -0.5},
            12,
            Split("booked", "1912-02-01", Leaf("c"), Leaf("d")),
            CategorySplit("alone", True, Leaf("e"), Leaf("f")),
        ),
    )
    expected = np.select(
        [X.port.isin(["C", "Q"]), X.age - 0.5 * X.fare <= 12],
        [np.where(X.age > 30, "b", "a"), np.where(X.booked <= "1912-02-01", "c", "d")],
        np.where(X.alone, "e", "f"),
    )
    assert len(set(expected)) == 6
    for model in (build_tree(root), build_tree(root, X)):
        assert model.predict(X).tolist() == expected.tolist()
        assert_survives_storage(model, X, tmp_path)


def test_infinity_asks_whether_a_value_is_missing():
    model = build_tree(Split("age", math.inf, Leaf(False), Leaf(True)))
    assert model.predict(X).tolist() == X.age.isna().tolist()
    assert model.predict(X).dtype == bool


@pytest.mark.parametrize("threshold", ["2024-03-01 12:00", datetime.datetime(2024, 3, 1, 12)])
def test_a_date_without_a_zone_is_in_that_of_its_column(threshold):
    table = pd.DataFrame(
        {"at": pd.to_datetime(["2024-03-01 12:00", "2024-03-01 12:01"]).tz_localize("Asia/Tokyo")}
    )
    model = build_tree(Split("at", threshold, Leaf(0), Leaf(1)), table)
    assert model.predict(table).tolist() == [0, 1]
    assert model.get_node().threshold == table["at"][0]


def test_columns_of_an_array_go_by_index_or_by_feature_names():
    rows = np.array([[9.0, 0.0], [0.0, 9.0]])
    assert build_tree(Split(1, 5, Leaf(1.5), Leaf(2.5))).predict(rows).tolist() == [1.5, 2.5]
    named = build_tree(Split("b", 5, Leaf(1.5), Leaf(2.5)), feature_names=["a", "b"])
    assert named.predict(rows).tolist() == [1.5, 2.5]


def test_written_probabilities_are_predicted():
    model = build_tree(Split("age", 9, Leaf("yes", probabilities={"no": 0.7, "yes": 0.3}), Leaf("no")))
    child = pd.DataFrame({"age": [3]})
    assert model.predict(child).tolist() == ["yes"]
    assert model.predict_proba(child).tolist() == [[0.7, 0.3]]


def test_data_gives_counts_and_open_answers_but_leaves_written_ones():
    model = build_tree(CategorySplit("sex", "female", right=Leaf("lived")), X, y)
    women, men = model.get_node().children
    assert (women.answer, women.fixed, men.answer, men.fixed) == ("lived", False, "lived", True)
    assert men.counts == y[X.sex == "male"].value_counts().to_dict()
    assert men.probabilities["lived"] < 0.5
    assert men.metric == pytest.approx(1 - (y[X.sex == "male"].value_counts(normalize=True) ** 2).sum())


def test_an_open_threshold_is_the_one_that_scikit_learn_finds_on_the_nodes_rows():
    model = build_tree(CategorySplit("sex", "male", Split("fare")), X, y)
    men = X.sex == "male"
    peer = DecisionTreeClassifier(max_depth=1).fit(X.loc[men, ["fare"]], y[men])
    assert [child.rows for child in model.get_node(2).children] == peer.tree_.n_node_samples[1:].tolist()


def test_an_open_sum_gets_the_cut_of_that_sum():
    line = X.fare - 2 * X.age
    model = build_tree(ObliqueSplit({"fare": 1, "age": -2}), X, line <= -20)
    assert model.predict(X).tolist() == (line <= -20).tolist()


@pytest.mark.parametrize("side", ["left", "right"])
def test_an_open_threshold_is_the_best_for_the_written_missing_side(side):
    rows, labels = np.array([[1], [2], [3], [4], [5], [np.nan], [np.nan]]), np.array([0, 1, 1, 1, 0, 0, 0])
    split = build_tree(Split(0, missing=side), rows, labels).get_node()
    assert (split.threshold, split.missing) == ({"left": 1, "right": 4}[side], side)


@pytest.mark.parametrize("answers", [("lived", "died"), ("died", "lived")])
def test_learned_categories_go_to_the_side_whose_written_answer_suits_them(answers):
    model = build_tree(Split("sex", left=Leaf(answers[0]), right=Leaf(answers[1])), X, y)
    assert model.predict(X).tolist() == np.where(X.sex == "female", "lived", "died").tolist()


@pytest.mark.filterwarnings("ignore:.*Python")
@pytest.mark.parametrize("metric", [None, Median, UncompiledMedian, AlwaysLoses])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [1, 1, 1, 1]])
@pytest.mark.parametrize("values", [[0, 0, 1, 1], ["a", "a", "b", "b"]])
def test_a_named_feature_is_cut_though_that_gains_nothing(metric, labels, values):
    model = build_tree(Split("a"), pd.DataFrame({"a": values}), labels, metric=metric)
    assert [child.rows for child in model.get_node().children] == [2, 2]


def test_a_walked_tree_builds_the_same_tree():
    fitted = CustomDecisionTreeClassifier(max_depth=6).fit(X, y)
    root = fitted.get_node()
    rebuilt = build_tree(root, X)
    assert rebuilt.get_node() == root
    assert (rebuilt.predict_proba(X) == fitted.predict_proba(X)).all()
    assert [node.number for node in root.walk()][:3] == [1, 2, 4]
    assert sum(node.rows for node in root.walk() if node.is_leaf) == len(X)


def test_a_node_prints_as_the_code_that_makes_it():
    root = CategorySplit(
        "sex", {"female"}, Leaf(probabilities={0: 1.0}), Split("age", 9, Leaf(1), missing="left")
    )
    assert eval(repr(root)) == root
    assert root != CategorySplit("sex", "female")


def test_a_tree_of_any_depth_builds_walks_edits_and_saves(tmp_path):
    root = Leaf(0.5)
    for step in range(3000):
        root = Split("x", -step, Leaf(float(step)), root)
    model = build_tree(root).set_answer(2**3001 - 1, -7)
    save(model, tmp_path / "deep.npz")
    loaded = load(tmp_path / "deep.npz")
    assert loaded.predict(pd.DataFrame({"x": [-2998.5, 1]})).tolist() == [2998, -7]
    assert loaded.get_node() == model.get_node() != root
    assert len(repr(loaded.get_node())) < 2000


@pytest.mark.parametrize(
    ("root", "data", "message"),
    [
        (Split("age", 9), (), "Node 2 has no answer"),
        (Split("age", None, Leaf(0), Leaf(1)), (), "Node 1 does not say where to cut"),
        (Split("age", 9, 0, 1), (), "Node 2 must be a Leaf"),
        (CategorySplit("sex", "male", Leaf(0), Leaf(1), "left"), (), "Pass X"),
        (Split("age", 9, Leaf(10), Leaf(25)), (), "classes or quantities"),
        (Leaf(probabilities={0: 0.5, 1: 0.6}), (), "sum to 1.1"),
        (Split("age", 9, right=Split("Age", 3)), (X, y), "Node 3: There is no column 'Age'"),
        (CategorySplit("sex", "Female"), (X, y), "did you mean 'female'"),
        (Split("sex", "female"), (X, y), "use CategorySplit"),
        (Split("booked", 3), (X, y), "must be a date"),
        (Split("age", math.nan), (X, y), "finite number"),
        (Split("age", 9, missing="up"), (X, y), "missing must be"),
        (ObliqueSplit({"sex": 1}, 0), (X, y), "cannot be added"),
        (Split("age", 9, Leaf(1)), (X, y), "Node 2: 1 is not one of the classes"),
        (Split("age", -1, Split("fare")), (X, y), "Node 2: No row reaches it"),
        (CategorySplit("sex", "male", Split("sex")), (X, y), "Node 2: No cut of 'sex'"),
    ],
)
def test_a_fault_is_named_with_its_place(root, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_tree(root, *data)


def test_a_tree_grown_with_class_weights_can_be_rebuilt_from_its_nodes():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(500, 3)), rng.integers(0, 3, 500)
    model = CustomDecisionTreeClassifier(8, class_weight="balanced").fit(rows, labels)
    assert model.predict_proba(rows).max() == 1
    assert (build_tree(model.get_node(), rows).predict(rows) == model.predict(rows)).all()
