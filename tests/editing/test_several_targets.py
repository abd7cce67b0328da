import numpy as np
import pytest

from tests.several_targets import shops
from tests.trees import assert_same_trees
from treesmith import CustomDecisionTreeRegressor, Leaf, Split, build_tree, export_tree, load_tree
from treesmith.metrics import AbsoluteError, Quantile

X, Y = shops()
IS_SMALL = X["area"] <= 100


@pytest.fixture(scope="module", params=[None, AbsoluteError, Quantile([0.1, 0.9])], ids=str)
def model(request):
    return CustomDecisionTreeRegressor(2, request.param, min_samples_leaf=5).fit(X, Y)


def test_growing_a_collapsed_tree_gives_it_back(model):
    assert_same_trees(model.collapse(1).grow(X, Y.iloc[:, ::-1], levels=2), model)


def test_the_best_alternative_is_the_fitted_split(model):
    best = model.alternative_splits(1, X, Y).iloc[0]
    assert best["delta"] == pytest.approx(model.get_node().delta)
    assert_same_trees(model.replace_split(1, Split(best["split"].feature), X, Y), model)


def test_an_answer_that_was_set_survives_a_file_and_a_refit(model):
    answer = tuple(range(model.n_outputs_))
    edited = load_tree(export_tree(model.set_answer(4, answer).replace_split(3, Split("age", 5))))
    assert edited.refit(*shops(seed=1)).get_node(4).answer == answer
    with pytest.raises(ValueError, match=f"needs {model.n_outputs_}"):
        model.set_answer(4, 1.0)


def test_an_open_leaf_learns_each_targets_mean():
    model = build_tree(Split("area", 100, right=Leaf([1, 2, 3])), X, Y)
    np.testing.assert_allclose(model.get_node(2).answer, Y[IS_SMALL].mean())
    assert model.get_node(3).answer == (1, 2, 3)
    assert model.model_.score_keys == list(Y)


@pytest.mark.parametrize("table", [None, X], ids=["no table", "features only"])
def test_a_tree_written_without_y_takes_its_targets_from_the_first_y(table):
    written = build_tree(Split("area", 100, Leaf([1, 2, 3]), Leaf([4, 5, 6])), table)
    assert written.score(X, Y) == written.refit(X, Y).score(X, Y)
    assert written.evaluate(X, Y).total == pytest.approx(np.mean((Y - written.predict(X)) ** 2))
    model = written.set_answer(2, None).refit(X, Y)
    np.testing.assert_allclose(model.get_node(2).answer, Y[IS_SMALL].mean())
    assert model.model_.score_keys == list(Y)


@pytest.mark.parametrize("answer", [1.5, [1, 2]], ids=str)
def test_a_written_leaf_needs_a_number_for_each_target(answer):
    with pytest.raises(ValueError, match="needs 3"):
        build_tree(Split("area", 100, Leaf(answer)), X, Y)


def test_a_tree_of_one_target_refuses_several():
    with pytest.raises(ValueError, match="1 target, but y has 3 columns"):
        CustomDecisionTreeRegressor(1).fit(X, Y["sales"]).refit(X, Y)
