from dataclasses import replace

import numpy as np
import pytest

from tests.formats.samples import every_kind_of_split, with_arrays
from treesmith.data.schema import Column
from treesmith.formats.json.document import from_document
from treesmith.formats.validation import validate_model


def forest_of_two():
    source = every_kind_of_split()  # node 0 is oblique, 1 splits by category, 2 by threshold
    source["params"]["category_names"] = {"2": [1, 2, 3, 5]}
    model = from_document(source)
    return replace(model, trees=model.trees * 2, is_forest=True)


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("kind", 1, 4, "index 1: its kind is unknown"),
        ("kind", 3, 1, "index 3: its children do not come after it"),
        ("left", 2, 2, "index 2: its children do not come after it"),
        ("left", 2, 6, "index 2: its children are outside the tree"),
        ("left", 2, 2**31 - 1, "index 2: its children are outside the tree"),
        ("left", 2, 3, "index 3: it does not have exactly one parent"),
        ("left", 4, 5, "index 4: it is a leaf, but has children"),
        ("feature", 2, 5, "index 2: its feature is not one of the 5 features"),
        ("feature", 1, -1, "index 1: its feature is not one of"),
        ("feature", 6, 99, "index 6: it has a feature that its kind does not use"),
        ("threshold", 2, np.nan, "index 2: its threshold is not finite"),
        ("missing_left", 0, True, "index 0: an oblique split cannot send missing values left"),
        ("term_start", 1, 2**62, "index 0: its terms are outside the tree's"),
        ("term_start", 1, 0, "index 0: it is an oblique split with no features"),
        ("term_start", 2, 4, "index 2: it has terms that its kind does not use"),
        ("term_start", 7, 6, "its nodes do not own exactly its 5 terms"),
        ("terms", 1, 5, "index 0: it weighs a feature that does not exist"),
        ("terms", 4, 4, "index 1: a category is not in its feature's list"),
        ("terms", 3, 0, "index 1: its categories do not ascend"),
        ("term_weights", 0, np.inf, "index 0: a weight is not finite"),
        ("n_rows", 3, -1, "index 3: its number of rows or their weight is negative"),
        ("shares", 4, [1.5, -0.5], "index 4: a probability is not between 0 and 1"),
        ("shares", 4, [0.5, 0.4], "index 4: its probabilities do not sum to 1"),
        ("shares", 4, np.nan, "index 4: its probabilities do not sum to 1"),
    ],
)
def test_a_faulty_entry_is_refused_with_its_tree_and_node(name, index, value, message):
    model = forest_of_two()
    array = getattr(model.trees[1], name).copy()
    array[index] = value
    with pytest.raises(ValueError, match=f"^tree 1.*{message}"):
        validate_model(with_arrays(model, **{name: array}))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"left": np.zeros(7, np.int64)}, "left must be an array of int32"),
        ({"gain": np.zeros(6)}, r"gain must be an array of float64 with shape \(7,\)"),
        ({"scores": np.zeros((7, 3))}, r"scores must be .* \(7, 2\)"),
        ({"errors": np.zeros((7, 2))}, "only one of trees 0 and 1 has standard errors"),
        ({"kind": np.zeros(0, np.uint8)}, "has 0 nodes"),
    ],
)
def test_an_array_of_the_wrong_type_or_shape_is_refused(arrays, message):
    with pytest.raises(ValueError, match=message):
        validate_model(with_arrays(forest_of_two(), **arrays))


def test_a_model_whose_parts_do_not_match_is_refused():
    model = forest_of_two()
    validate_model(model)
    for message, faulty in {
        "a tree cannot have 2 trees": replace(model, is_forest=False),
        "1 score_names": replace(model, score_names=("a",)),
        "not one for each answer": replace(model, schema=replace(model.schema, classes=np.arange(3))),
        "'a' is in the feature names 5": replace(
            model, schema=replace(model.schema, columns=(Column("a"),) * 5)
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            validate_model(faulty)
