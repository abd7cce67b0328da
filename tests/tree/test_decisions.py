import copy
from dataclasses import replace

import numpy as np
import pytest

from tests.formats.samples import document, leaf, split, through_archive, through_json
from tests.payoff_cases import loans
from treesmith import CustomDecisionTreeClassifier, Leaf, Split, build_tree, export_tree, load_tree
from treesmith.formats.json.document import from_document
from treesmith.formats.validation import validate_model
from treesmith.metrics import Capture

X, y, _ = loans(600, 3)


def stump():
    return from_document(document(split(leaf(0.25), leaf(0.75))))


def test_the_decision_follows_new_scores_except_where_it_was_overridden():
    tree = stump().trees[0]
    assert tree.decision.tolist() == [0, 0, 1]
    tree = tree.with_decision(np.array([0, 1, 1]))
    assert tree.decision_override.tolist() == [-1, 1, -1]
    assert tree.with_scores(np.array([[0.0, 1], [1, 0], [1, 0]])).decision.tolist() == [1, 1, 0]


def test_scores_that_are_not_the_trees_own_cannot_part_from_its_shares():
    tree = stump().trees[0]
    assert not replace(tree, scores=tree.shares.copy()).has_own_scores
    with pytest.raises(ValueError, match="has_own_scores"):
        replace(tree, scores=tree.scores + 1)


@pytest.mark.parametrize("metric", [None, Capture(0.2)])
def test_fixing_an_answer_changes_no_score_and_no_setting_and_survives_both_files(metric):
    model = CustomDecisionTreeClassifier(3, metric).fit(X, y)
    node = next(node for node in model.get_node().walk() if node.is_leaf)
    settings = copy.deepcopy(model.model_.settings)
    fixed = model.set_answer(node.number, 1 - node.answer)
    assert np.array_equal(fixed.tree_.scores, model.tree_.scores)
    assert fixed.model_.settings == model.model_.settings == settings
    assert (fixed.predict(X) != model.predict(X)).sum() == node.rows
    assert export_tree(fixed)["params"]["settings"]["fixed_answers"] == [str(node.number)]
    for through in (through_json, through_archive):
        loaded = through(fixed.model_)
        assert "fixed_answers" not in loaded.settings
        for name in ("scores", "decision", "is_fixed", "has_own_scores"):
            assert np.array_equal(getattr(loaded.trees[0], name), getattr(fixed.tree_, name))


def test_a_budget_leaves_every_node_the_same_bar_to_beat():
    trees = [CustomDecisionTreeClassifier(4, Capture(k / 20)).fit(X, y).tree_ for k in range(1, 6)]
    assert any(tree.decision_override is not None for tree in trees)
    for tree in trees:
        np.testing.assert_allclose(tree.scores[:, 0], tree.scores[0, 0], rtol=1e-12)


def test_a_file_that_fixed_an_answer_by_its_scores_opens_with_that_leaf_fixed():
    fixed = leaf(0.25, scores=[0.0, 1.0], exported_values=[0.75, 0.25])
    source = document(split(fixed, leaf(0.1)), n_features=1, settings={"fixed_answers": ["2", "9"]})
    rows = np.array([[0.0], [1.0]])
    model = load_tree(source)
    assert model.tree_.is_fixed.tolist() == [False, True, False]
    assert model.predict(rows).tolist() == model.refit(rows, [0, 0]).predict(rows).tolist() == [1, 0]


def test_a_written_split_answers_as_its_leaves_do_against_their_probabilities():
    unlikely = Leaf("yes", probabilities={"no": 0.8, "yes": 0.2})
    model = build_tree(Split(0, 0.5, unlikely, unlikely))
    assert model.collapse(1).predict([[0.0]]).tolist() == ["yes"]


def test_a_decision_that_is_no_class_or_is_in_a_forest_is_refused():
    model = stump()
    tree = model.trees[0]
    with pytest.raises(ValueError, match="index 1: its decision is not one of the answers"):
        validate_model(replace(model, trees=(tree.with_decision(np.array([0, 2, 1])),)))
    with pytest.raises(ValueError, match="which a forest ignores"):
        validate_model(replace(model, trees=(tree, tree.with_decision(np.ones(3))), is_forest=True))
