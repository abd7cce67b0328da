import numpy as np
import pytest

from tests.formats.samples import (
    assert_same_model,
    chain,
    document,
    leaf,
    split,
    through_archive,
    with_arrays,
)
from tests.random_trees import random_model
from treesmith.formats.json import text
from treesmith.formats.json.document import from_document, to_document
from treesmith.formats.json.text import MAX_JSON_DEPTH
from treesmith.formats.model_files import read_model, write_json


def exported_leaf(shares, scores=None, **params):
    model = from_document(document({"is_leaf": True, "label": 0}, n_classes=len(shares), **params))
    own = {} if scores is None else {"scores": np.array([scores], float)}
    return to_document(with_arrays(model, shares=np.array([shares]), **own))


def test_both_probabilities_keep_their_bits_until_value_is_edited():
    assert 1 - 2 / 3 != 1 / 3
    exported = exported_leaf([1 / 3, 2 / 3])
    assert from_document(exported).trees[0].shares.tolist() == [[1 / 3, 2 / 3]]
    exported["tree"]["value"] = 0.25
    assert from_document(exported).trees[0].shares.tolist() == [[0.75, 0.25]]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_edit_that_a_metrics_scores_would_override_is_refused_with_both_ways_out(n_classes):
    exported = exported_leaf([1.0, 0.0, 0.0][:n_classes], [5, 1, 1][:n_classes])
    node = exported["tree"]
    if n_classes == 2:
        node["value"] = 1.0
    else:
        node["values"][:2] = [0.0, 1.0]
    with pytest.raises(ValueError, match="was edited, but scores decides the answer"):
        from_document(exported)
    for deleted, answer in (("scores", 1), ("exported_values", 0)):
        mended = {key: value for key, value in node.items() if key != deleted}
        tree = from_document({**exported, "tree": mended}).trees[0]
        assert (tree.shares.argmax(), tree.scores.argmax()) == (1, answer)


def test_an_edit_of_scores_or_of_a_class_label_holds():
    exported = exported_leaf([0.9, 0.1], [5, 1], class_labels=[0, 1])
    exported["tree"]["scores"] = [1, 5]
    exported["params"] |= {"class_labels": ["a", "much longer"], "class_dtype": "str"}
    model = from_document(exported)
    assert model.schema.classes[model.trees[0].scores.argmax()] == "much longer"


def test_a_regression_value_is_the_prediction_and_an_edit_of_it_holds():
    model = from_document(document(leaf(3.0), task=True, n_classes=1))
    exported = to_document(with_arrays(model, scores=np.array([[2.0]])))
    assert exported["tree"] == {"is_leaf": True, "value": 2.0, "mean": 3.0}
    exported["tree"]["value"] = 7
    assert from_document(exported).trees[0].scores.tolist() == [[7]]


def test_a_regression_leaf_with_no_number_is_refused_by_json_but_saved():
    model = from_document(document(split(), task=True, n_classes=1))
    model = with_arrays(model, scores=np.array([[1], [np.nan], [2]]))
    with pytest.raises(ValueError, match=r"tree\.left predicts no finite number"):
        to_document(model)
    assert_same_model(through_archive(model), model)


def test_a_forest_is_pointed_to_save_and_to_its_members():
    with pytest.raises(ValueError, match=r"save\(.*estimators_\[i\]"):
        to_document(random_model(0, forest=True))


def test_the_deepest_allowed_tree_passes_through_a_file(tmp_path):
    model = from_document(chain(MAX_JSON_DEPTH))
    write_json(model, tmp_path / "deep.json")
    assert_same_model(read_model(tmp_path / "deep.json"), model)


def test_a_deeper_tree_is_pointed_to_save_which_stores_it(monkeypatch, tmp_path):
    monkeypatch.setattr(text, "MAX_JSON_DEPTH", 10_000)
    model = from_document(chain(5000))
    with pytest.raises(ValueError, match="limit of 900 levels; save"):
        write_json(model, tmp_path / "deep.json")
    assert not list(tmp_path.iterdir())
    assert_same_model(through_archive(model), model)
