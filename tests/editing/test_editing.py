import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.passengers import X, assert_survives_storage, y
from treesmith import (
    CategorySplit,
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    Leaf,
    ObliqueSplit,
    Split,
    build_tree,
    export_tree,
    load_tree,
    to_rules,
)
from treesmith.metrics import Capture, Cost, Entropy, FBeta, Gini


@pytest.fixture(scope="module")
def model():
    return CustomDecisionTreeClassifier(max_depth=2).fit(X, y)


def leaves_of(model):
    return [node for node in model.get_node().walk() if node.is_leaf]


def test_edits_leave_the_original_as_it_was(model):
    before = export_tree(model)
    model.collapse(2), model.set_answer(4, "lived"), model.set_answer(4, "died"), model.grow(X, y)
    model.replace_split(1, Split("age", 9)), model.refit(X[:50], y[:50], metric=Entropy)
    assert export_tree(model) == before


def test_collapsing_gives_the_shallower_tree(model):
    assert (
        export_tree(model.collapse([2, 3]))["tree"]
        == export_tree(CustomDecisionTreeClassifier(max_depth=1).fit(X, y))["tree"]
    )


def test_a_set_answer_keeps_true_probabilities_through_refit_growth_and_storage(model, tmp_path):
    leaf = next(leaf for leaf in leaves_of(model) if leaf.answer == "died")
    edited = model.set_answer(leaf.number, "lived")
    assert (edited.predict(X) != model.predict(X)).sum() == leaf.rows
    assert (edited.predict_proba(X) == model.predict_proba(X)).all()
    assert_survives_storage(edited, X, tmp_path)
    for later in (
        edited.refit(X, y),
        edited.grow(X, y, levels=2),
        load_tree(export_tree(edited)).refit(X, y),
    ):
        kept = later.get_node(leaf.number)
        assert (kept.is_leaf, kept.answer, kept.probabilities) == (True, "lived", leaf.probabilities)
    assert edited.set_answer(leaf.number, None).refit(X, y).get_node() == model.get_node()


def test_a_leaf_does_not_show_the_cost_of_an_answer_that_it_no_longer_gives():
    model = build_tree(CategorySplit("sex", "female"), X, y, metric=Cost(fp=1, fn=2))
    assert model.get_node(2).metric > 0
    edited = model.set_answer(2, "died")
    for it in (edited, edited.refit(X, y)):
        assert (it.get_node(2).metric, it.get_node().delta) == (None, None)
        assert it.get_node(3).metric == model.get_node(3).metric


def test_a_set_answer_holds_where_the_costs_of_new_rows_are_known():
    costs = pd.DataFrame({"fn": X.fare})
    model = build_tree(CategorySplit("sex", "female", Leaf("died")), X, y, costs, metric=Cost(fp=1, fn="fn"))
    answers = model.predict(X, metric_data=costs * 100)
    assert answers.tolist() == np.where(X.sex == "female", "died", "lived").tolist()


def test_a_regressors_answer_can_be_set(tmp_path):
    model = CustomDecisionTreeRegressor(max_depth=1).fit(X[["sex"]], X.fare).set_answer(2, 1000)
    assert model.refit(X, X.fare).predict(X).max() == 1000
    assert_survives_storage(model, X, tmp_path)


def test_a_replaced_split_keeps_what_is_below_and_hides_its_figures(model, capsys, tmp_path):
    edited = model.replace_split(1, Split("fare", 50))
    root = edited.get_node()
    assert (root.feature, root.rows, root.delta) == ("fare", len(X), None)
    assert root.children == model.get_node().children
    assert all(node.rows is None and node.metric is None for node in list(root.walk())[1:])
    assert all(node.probabilities == root.probabilities for node in root.walk())
    edited.print_tree()
    printed = capsys.readouterr().out
    assert (printed.count("repartition"), printed.count("Gini")) == (1, 1)
    assert_survives_storage(edited, X, tmp_path)
    assert edited.refit(X, y).get_node(2).rows == (X.fare <= 50).sum()


def test_a_written_side_replaces_what_was_there(model):
    edited = model.set_answer(6, "lived").replace_split(1, Split("fare", 50, right=Split("age")), X, y)
    assert edited.get_node(2).feature == model.get_node(2).feature
    assert edited.get_node(3).feature == "age"
    assert not edited.get_node(6).fixed


def test_splitting_a_leaf_without_data_changes_only_the_written_answer(model):
    edited = model.collapse(1).replace_split(1, ObliqueSplit({"fare": 2}, 20, Leaf("lived")))
    assert edited.predict(X).tolist() == np.where(X.fare <= 10, "lived", model.get_node().answer).tolist()


def test_refitting_on_the_training_rows_changes_nothing(model):
    assert export_tree(model.refit(X, y)) == export_tree(model)


def test_a_refitted_tree_answers_by_its_model_wide_multiplier():
    rare = (y == "lived") & (X.sex == "male")
    model = CustomDecisionTreeClassifier(max_depth=3, metric=FBeta(2), min_samples_leaf=20).fit(X, rare)
    assert model.refit(X, rare).score(X, rare) == pytest.approx(model.score(X, rare))


def test_leaves_that_no_row_reaches_keep_their_answer_or_take_their_parents(model, tmp_path):
    women = X.sex == "female"
    refitted = model.refit(X[women], y[women])
    assert (refitted.predict_proba(X[~women]) == model.predict_proba(X[~women])).all()
    assert sum(leaf.rows == 0 for leaf in leaves_of(refitted)) == 2
    assert_survives_storage(refitted, X, tmp_path)
    built = build_tree(Split("fare", -1, Split("age", 5)), X, y)
    assert built.get_node(4).probabilities == built.get_node().probabilities


@pytest.mark.parametrize("missing", ["left", "right"])
@pytest.mark.parametrize("split", [(CategorySplit, ["C"]), (Split, np.inf)])
def test_new_categories_keep_their_way_and_can_be_split_on(split, missing):
    model = build_tree(split[0]("port", split[1], Leaf(0), Leaf(1), missing), X[["port"]])
    rows = pd.DataFrame({"port": ["C", "S", "new", None] * 2})
    assert (model.refit(rows, [0, 1] * 4).apply(rows) == model.apply(rows)).all()
    is_new = (rows.port == "new").to_numpy().astype(int)
    assert model.set_answer(2, None).set_answer(3, None).grow(rows, is_new).score(rows, is_new) == 1


def test_a_tree_written_without_a_table_grows_on_the_first_that_it_meets():
    written = build_tree(CategorySplit("sex", "female", Leaf("lived"), Leaf("lived", fixed=False)))
    written = written.replace_split(2, CategorySplit("port", "C"))
    grown = written.grow(X, y, leaves=3)
    assert (grown.get_node(3).feature, grown.classes_.tolist()) == ("age", ["died", "lived"])


def test_xor_is_exact_below_a_root_that_gains_nothing():
    rows, labels = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    for root in (Split(1, 0.5), Split(1)):
        grown = build_tree(root, rows, labels).grow(rows, labels, ccp_alpha=0.01)
        assert (grown.get_node().feature, grown.get_node().delta) == (1, 0)
        assert grown.predict(rows).tolist() == labels


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 7},
        {"max_depth": 4, "min_samples_leaf": 0.05},
        {"max_depth": 4, "min_weight_fraction_leaf": 0.06},
        {"max_depth": 4, "min_impurity_decrease": 0.005},
        {"max_depth": 4, "ccp_alpha": 0.006},
    ],
)
def test_growing_on_from_a_stump_gives_the_tree_of_one_fit(limits):
    random = np.random.default_rng(1)
    rows = random.normal(size=(300, 3)).astype(np.float32)
    labels = rows[:, 0] + rows[:, 1] ** 2 + random.normal(size=300) > 1
    grown = CustomDecisionTreeClassifier(max_depth=1).fit(rows, labels).grow(rows, labels, **limits)
    peer = DecisionTreeClassifier(random_state=0, **limits).fit(rows, labels)
    assert np.allclose(grown.predict_proba(rows), peer.predict_proba(rows))


def test_growing_on_from_many_leaves_of_a_large_table_gives_the_tree_of_one_fit():
    random = np.random.default_rng(2)
    rows, weights = random.normal(size=(30_000, 10)), random.integers(3, size=30_000)
    target = rows[:, 0] * rows[:, 1] + random.normal(size=len(rows))
    shallow, deep = (CustomDecisionTreeRegressor(it).fit(rows, target, None, weights) for it in (4, 5))
    assert shallow.grow(rows, target, None, weights).predict(rows) == pytest.approx(deep.predict(rows))


def test_refinement_keeps_to_the_added_levels_and_leaves_the_written_split():
    written = build_tree(Split("fare", 60), X, y, max_depth=8, metric=Cost(fp=1, fn=3))
    grown = written.grow(X, y, levels=2, search="refine")
    assert (grown.get_depth(), grown.get_node().threshold) == (3, 60)
    assert grown.score(X, y) >= written.grow(X, y, levels=2, search="greedy").score(X, y)


def test_only_chosen_leaves_grow_and_with_the_given_metric(model):
    grown = model.grow(X, y, leaves=[5], levels=2, metric=Entropy)
    numbers = {node.number for node in grown.get_node().walk()}
    assert {10, 11} < numbers - set(range(1, 8)) <= {10, 11, 20, 21, 22, 23}
    assert (grown.metric, grown.model_.metric_name) == (Entropy, "Entropy")
    assert to_rules(grown)["rows"].sum() == len(X)


def test_a_loaded_tree_asks_for_its_metric_before_it_refits():
    class Mine(Gini):
        pass

    loaded = load_tree(export_tree(CustomDecisionTreeClassifier(1, Mine).fit(X, y)))
    with pytest.raises(ValueError, match="metric=Mine"):
        loaded.refit(X, y)
    assert loaded.refit(X, y, metric=Mine).get_node() == loaded.get_node()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [None, Cost(fp=1, fn=2), FBeta(), Capture(0.3)])
def test_refit_and_grow_keep_a_monotone_constraint(metric):
    rng = np.random.default_rng(0)
    rows = rng.random((400, 2))
    labels = np.sin(9 * rows[:, 0]) + rows[:, 1] + rng.normal(size=400) / 2 > 0.7
    free = CustomDecisionTreeClassifier(3, metric).fit(rows, labels)

    def rises(model):
        grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 40)] * 2), axis=-1).reshape(-1, 2)
        answers = np.array([model.predict(grid), model.predict_proba(grid)[:, 1]])
        return (np.diff(answers.reshape(-1, 40)) >= 0).all()

    assert not rises(free)
    assert rises(free.refit(rows, labels, monotonic_cst=[1, 0]))
    assert rises(free.grow(rows, labels, levels=2, monotonic_cst=[1, 0]))
    assert rises(free.refit(rows[rows[:, 0] > 0.4], labels[rows[:, 0] > 0.4], monotonic_cst=[1, 0]))


def test_what_was_written_against_a_monotone_constraint_stays_with_a_warning():
    model = CustomDecisionTreeRegressor(1, monotonic_cst={"fare": 1}).fit(X, X.fare)
    with pytest.warns(UserWarning, match="monotonic_cst: an answer"):
        assert model.set_answer(3, -1.0).refit(X, X.fare).get_node(3).answer == -1
    with pytest.warns(UserWarning, match="monotonic_cst: one of its columns"):
        model.replace_split(1, ObliqueSplit({"age": 1, "fare": -1}, 0), X, X.fare)


def test_each_alternative_is_the_best_of_its_column_and_can_be_put_in(model):
    table = model.alternative_splits(1, X, y)
    assert sorted(table.feature) == sorted(X.columns)
    assert table.is_current.tolist() == [True] + [False] * 5
    assert table.delta.is_monotonic_decreasing
    for row in table.itertuples():
        alone = CustomDecisionTreeClassifier(max_depth=1).fit(X[[row.feature]], y).get_node()
        put_in = model.replace_split(1, row.split, X, y).get_node()
        assert row.delta == pytest.approx(alone.delta) == put_in.delta
        assert (row.rows_left, row.rows_right) == (put_in.left.rows, put_in.right.rows)


def test_a_poor_current_split_is_listed_beside_the_better_ones():
    table = build_tree(Split("fare", 6), X, y).alternative_splits(1, X, y)
    assert table[table.feature == "fare"].is_current.tolist() == [False, True]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda it: it.collapse(16), "no node 16: node 4 is a leaf"),
        (lambda it: it.set_answer(2, "died"), "collapse it first"),
        (lambda it: it.set_answer(4, "drowned"), "Node 4: 'drowned' is not one of the classes"),
        (lambda it: it.replace_split(2, Split("age")), "Node 2 does not say where to cut"),
        (lambda it: it.replace_split(2, Leaf("died")), "collapse and set_answer"),
        (lambda it: it.grow(X, y, leaves=2), "collapse it first"),
        (lambda it: it.grow(X, y, ccp_alpha="cv"), "is for fit"),
        (lambda it: it.grow(X, y, levels=0), "levels must be"),
        (lambda it: it.set_answer(4, "died").grow(X, y, leaves=4), "answer is fixed"),
        (lambda it: it.refit(X, y.replace("died", "lost")), "labels .'lost'."),
        (lambda it: it.refit(X.drop(columns="age"), y), "lacks the columns"),
    ],
)
def test_a_wrong_edit_says_what_to_do(model, edit, message):
    with pytest.raises(ValueError, match=message):
        edit(model)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_new_cut_of_the_same_column_leaves_missing_values_on_their_side(side):
    table = pd.DataFrame({"age": [1, 5, None, 9], "port": ["a", None, "b", "c"]})
    labels = [0, 1, 0, 1]
    by_age = build_tree(Split("age", 3, missing=side), table, labels)
    by_port = build_tree(CategorySplit("port", ["a"], missing=side), table, labels)
    assert by_age.replace_split(1, Split("age", 6)).get_node().missing == side
    assert by_age.replace_split(1, Split(0, 6), table, labels).get_node().missing == side
    assert by_port.replace_split(1, CategorySplit("port", ["b"])).get_node().missing == side
    assert by_age.replace_split(1, Split("age", 6, missing="right")).get_node().missing == "right"
    assert by_age.replace_split(1, Split("age", math.inf)).get_node().missing == "right"
    assert by_port.replace_split(1, Split("age", 6)).get_node().missing == "right"
    assert by_age.replace_split(1, Split("age", 3)).get_node(2).counts == by_age.get_node(2).counts


def test_an_ordered_category_takes_a_threshold_and_outlives_being_unused(tmp_path):
    grades = pd.Categorical(list("CABDCABD"), list("DCBA"), ordered=True)
    table, labels = pd.DataFrame({"grade": grades, "x": range(8)}), np.arange(8) > 3
    assert build_tree(Split("grade", "C"), table, labels).get_node().categories == ["D", "C"]
    model = CustomDecisionTreeClassifier(monotonic_cst={"grade": 1}).fit(table, labels)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.collapse(1).get_n_leaves() == 1
    assert loaded.refit(table, labels).get_node() == model.get_node()
