import copy
import json
import random

import numpy as np
import pandas as pd
import pytest

from tests.formats.samples import (
    assert_same_model,
    assert_walks_end_at_leaves,
    chain,
    document,
    every_kind_of_split,
    leaf,
    oblique,
    shares_of,
    split,
    through_json,
)
from tests.random_trees import random_model
from treesmith.formats.json.document import from_document, to_document
from treesmith.formats.json.text import MAX_JSON_DEPTH

NAMED = {"n_features": 2, "feature_names": ["age", "plan"], "category_names": {"plan": ["free", "gold"]}}


def positive_shares(source, rows):
    return shares_of(from_document(source), rows)[:, 1].tolist()


def test_every_kind_of_split_routes_rows_as_the_format_says():
    nan = np.nan
    rows = [[1, 2, 3, 0, 0], [1, 0, 2, 0, 0], [1, 0, nan, 0, 0], [0, 1, 0, 0, 0.5], [nan, 0, 1, 0, nan]]
    assert positive_shares(every_kind_of_split(), np.array(rows)) == [0.9, 0.3, 0.9, 0.7, 0.1]


def test_a_row_on_the_threshold_goes_left_and_so_does_a_missing_one_by_default():
    rows = np.array([[0.1], [np.nextafter(0.1, 1)], [np.nan]])
    assert positive_shares(document(split(threshold=0.1), n_features=1), rows) == [0.25, 0.75, 0.25]


def test_features_categories_and_classes_may_be_named():
    by_plan = split(
        {"is_leaf": True, "label": "stay"},
        {"is_leaf": True, "values": {"leave": 0.75, "stay": 0.25}},
        "plan",
        category_left=["gold"],
        missing_go_left=False,
    )
    tree = oblique(by_plan, leaf(0.5), features=["age"], weights=[2], threshold=80)
    model = from_document(document(tree, **NAMED, class_labels=["stay", "leave"]))
    rows = pd.DataFrame({"plan": ["gold", "free", "new", "gold"], "age": [40, 40, 40, 41]})
    assert shares_of(model, rows)[:, 0].tolist() == [1, 0.25, 0.25, 0.5]
    assert not model.answers_by_metric


def test_a_name_is_found_however_its_accents_are_composed():
    def source(name):
        tree = split({"is_leaf": True, "label": name}, leaf(), name, category_left=[name])
        names = {"feature_names": ["é"], "category_names": {name: ["e", "é"]}, "class_labels": ["e", "é"]}
        return document(tree, n_features=1, **names)

    assert_same_model(from_document(source("e\N{COMBINING ACUTE ACCENT}")), from_document(source("é")))


def test_whole_numbers_may_have_a_decimal_point():
    pointed = json.loads(json.dumps(every_kind_of_split()), parse_int=float)
    assert_same_model(from_document(pointed), from_document(every_kind_of_split()))


def test_a_label_beside_a_probability_sets_the_answer_alone():
    model = from_document(document(split(leaf(0.1, label=1), leaf(0.2)), n_features=1))
    rows = np.array([[0], [1]])
    assert shares_of(model, rows)[:, 1].tolist() == [0.1, 0.2]
    assert model.predictor.answers(rows * 1.0, np.arange(2)).tolist() == [1, 0]


def test_a_whole_number_in_category_left_is_that_category_and_not_a_position():
    source = document(split(category_left=[1]), n_features=1, category_names={"0": [1, 2, "3+"]})
    assert from_document(source).trees[0].terms.tolist() == [0]


@pytest.mark.parametrize(
    ("threshold", "zone"),
    [("2024-07-01", None), ("2024-07-01 00:00", "Europe/Paris"), ("2024-06-30T22:00Z", "Europe/Paris")],
)
def test_a_date_threshold_may_be_iso_text_in_the_columns_time_zone(threshold, zone):
    params = {"time_zones": {"day": zone}} if zone else {"feature_kinds": {"day": "date"}}
    source = document(split(threshold=threshold), n_features=1, feature_names=["day"], **params)
    rows = pd.DataFrame({"day": pd.date_range("2024-07-01", periods=2, freq="us", tz=zone)})
    assert positive_shares(source, rows) == [0.25, 0.75]


def test_splits_get_the_mean_of_their_leaves_weighted_by_rows_if_known():
    plain = from_document(document(split(leaf(1.0), split(leaf(0.0), leaf(0.5))))).trees[0]
    assert plain.shares[[0, 2], 1] == pytest.approx([0.5, 0.25])
    assert np.isnan(plain.n_rows).all()
    counted = from_document(document(split(leaf(1.0, n_samples=1), leaf(0.0, n_samples=9)))).trees[0]
    assert counted.shares[0] == pytest.approx([0.9, 0.1])
    assert counted.n_rows[0] == 10


def test_gains_come_from_the_impurities_of_a_file_that_has_none():
    children = leaf(n_samples=4, impurity=0.0), leaf(n_samples=4, impurity=0.25)
    tree = from_document(document(split(*children, n_samples=8, impurity=0.5))).trees[0]
    assert (tree.delta[0], tree.gain[0]) == (0.375, 3)


def test_a_dict_may_hold_numpy_values_and_use_one_leaf_twice_and_is_left_alone():
    shared = leaf(np.float32(0.5))
    tree = oblique(shared, shared, features=np.array([0, 1]), weights=(-1, 0.5), is_oblique=np.True_)
    assert_same_model(
        from_document(document(tree, n_features=np.int64(5))), from_document(document(oblique()))
    )
    assert isinstance(tree["features"], np.ndarray)


def without(node, key):
    return {name: value for name, value in node.items() if name != key}


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (split(feature_idx=7), "feature_idx is 7, but n_features is 5"),
        (split(feature_idx=1.5), "feature_idx is 1.5, but it should be text or a whole number"),
        (split(feature_idx=-1), "feature_idx is -1, but indices start at 0"),
        (split(feature_idx=True), "feature_idx is true, but it should be text or a whole number"),
        (split(feature_idx="age"), "feature_idx is the name 'age', but params has no feature_names"),
        (without(split(treshold=1), "threshold"), "unknown key 'treshold'; did you mean 'threshold'?"),
        (without(split(), "right"), "right is missing"),
        (without(split(), "is_leaf"), "is_leaf is missing"),
        (without(oblique(), "is_oblique"), "features does not belong in a split with no"),
        (split(missing_go_left="false"), "missing_go_left is 'false', but it should be true or false"),
        (split(threshold=np.inf), "threshold is inf, but it should be a finite number"),
        (split(threshold="0,5"), "threshold is the text '0,5'"),
        (split(threshold=10**400), "threshold is a huge number"),
        (split(category_left=[]), "category_left is empty"),
        (split(category_left=[1], threshold=1), "a split has either category_left or a threshold"),
        (split(category_left=[2**31]), "category_left has 2147483648, which is not a 32-bit whole number"),
        (split(category_left=["red"]), "category_left has 'red', which is not a 32-bit whole number; to use"),
        (oblique(weights=[1.0]), "weights has 1 entries, but features has 2"),
        (oblique(weights=[1, np.nan]), "weights[1] is nan, but it should be a finite number"),
        (oblique(features=[0, 5]), "features[1] is 5, but n_features is 5"),
        (oblique(missing_go_left=True), "missing_go_left is true, but an oblique split sends"),
        (leaf(1.5), "value is 1.5, but a probability is between 0 and 1"),
        (leaf(np.nan), "value is nan, but it should be a finite number"),
        (leaf(n_samples=-1), "n_samples is -1, but it should be greater than or equal to 0"),
        (leaf(left=leaf()), "left does not belong in a leaf"),
        (leaf(leaf_coef=[1.0]), "leaf_coef and its companions make a linear leaf"),
        (leaf(0.5, values=[0.25, 0.75]), "value and values disagree"),
        (leaf(mean=1), "mean does not belong here"),
        (leaf(label="yes"), "label is 'yes', but the classes are [0, 1]"),
        (leaf(errors=[1]), "it has 1 errors, where the tree's nodes need 2"),
        ({"is_leaf": True}, "value is missing"),
        ({"is_leaf": True, "values": [0.5, 0.4]}, "values sum to 0.9, but probabilities must sum to 1"),
        ({"is_leaf": True, "values": [1.5, -0.5]}, "values[1] is -0.5, but a probability is between"),
        ({"is_leaf": True, "values": [0.5, 0.25, 0.25]}, "values has 3 entries, but n_classes is 2"),
        ([1], "the content is [1], but it should be an object"),
    ],
)
def test_a_faulty_node_is_refused_with_its_place_and_the_cause(node, message):
    with pytest.raises(ValueError) as refusal:
        from_document(document(split(split(leaf(), node))))
    assert str(refusal.value).startswith(f"tree.left.right: {message}")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"tree": leaf()}, "params is missing"),
        (leaf(), "unknown key 'is_leaf' at the top"),
        (document(leaf(), n_feature=5), "params: unknown key 'n_feature'; did you mean 'n_features'?"),
        (document(leaf(), task="regression"), "params: task is 'regression', but it should be true or false"),
        (document(leaf(), task=True), "n_classes must be 1"),
        (document(leaf(), n_classes=3), "tree: value is for two classes, but n_classes is 3"),
        (document(leaf(), n_features=10**12), "params: n_features is 1000000000000, but"),
        (document(leaf(), format_version=4, novelty=1), "upgrade treesmith"),
        (document(leaf(), feature_names=["a"]), "feature_names has 1 names, but n_features is 5"),
        (document(leaf(), class_labels=["a", "a"]), "'a' is in class_labels 2 times"),
        (document(leaf(), class_labels=["no", "yes"], class_dtype="bool"), "are not of class_dtype 'bool'"),
        (document(leaf(), class_labels=[0, 0.5], class_dtype="int64"), "are not of class_dtype 'int64'"),
        (document(leaf(), category_names={"x": []}), "category_names has 'x', which is not a feature"),
        (document(split(feature_idx="Age"), **NAMED), "not in feature_names; did you mean 'age'?"),
        (document(split(feature_idx="plan"), **NAMED), "plan has categories: use category_left"),
        (document(oblique(), **NAMED), "plan, whose categories cannot be added"),
        (document(split(feature_idx=1, category_left=["Gold"]), **NAMED), "did you mean 'gold'?"),
        (document(split(feature_idx=1, category_left=[2]), **NAMED), "2, which is not a category of plan"),
        (document(split(threshold="01/02/2024"), feature_kinds={"0": "date"}), "should be an ISO date"),
        (document(split(threshold="2024-01-02T00:00Z"), feature_kinds={"0": "date"}), "has a time zone"),
        (document(split(threshold="2024-01-02"), time_zones={"0": "../Mars"}), "'../Mars' is unknown"),
    ],
)
def test_faulty_params_and_names_are_refused_with_the_cause(source, message):
    with pytest.raises(ValueError) as refusal:
        from_document(source)
    assert message in str(refusal.value)


def test_a_dict_that_contains_itself_is_refused():
    source = document(split(split()))
    source["tree"]["left"]["right"] = source["tree"]
    with pytest.raises(ValueError, match=r"^tree\.left\.right: this node contains itself"):
        from_document(source)
    source = document(leaf(), settings={})
    source["params"]["settings"]["again"] = source["params"]
    with pytest.raises(ValueError, match="contains itself"):
        from_document(source)


def test_a_small_dict_that_stands_for_a_vast_tree_is_refused():
    tree = leaf()
    for _ in range(100):
        tree = split(tree, tree)
    with pytest.raises(ValueError, match="more nodes than the limit of 2,000,000"):
        from_document(document(tree))


def test_trees_load_up_to_the_depth_limit():
    assert from_document(chain(MAX_JSON_DEPTH)).trees[0].n_leaves == MAX_JSON_DEPTH + 1
    for depth in (MAX_JSON_DEPTH + 1, 50_000):
        with pytest.raises(ValueError, match="limit of 900 levels"):
            from_document(chain(depth))


def containers_in(value):
    if isinstance(value, dict | list) and value:
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers_in(item)


def test_a_damaged_tree_is_refused_or_else_is_sound():
    rng = random.Random(0)
    originals = [to_document(random_model(seed, forest=False, depth=2)) for seed in range(12)]
    originals.append(every_kind_of_split())
    keys = sorted({key for part in containers_in(originals) if isinstance(part, dict) for key in part})
    keys += ["label", "errors", "split_order", "total_weight", "$float", 3]
    oddities = [None, True, False, -1, 0, 1, 2, 8, 2**31, 2**64, 10**400, 0.5, 1e308, np.nan, -np.inf, b"x"]
    oddities += [
        "",
        "007",
        "NaN",
        "Infinity",
        "date",
        "2024-01-01",
        [],
        [0],
        [[]],
        [2, 2],
        {},
        {"$float": []},
    ]
    n_loaded = 0
    for _ in range(4000):
        source = copy.deepcopy(rng.choice(originals))
        for _ in range(rng.choice([1, 1, 2, 4])):
            parts = list(containers_in(source)) or [[0]]
            part, new = rng.choice(parts), copy.deepcopy(rng.choice(rng.choice([oddities, oddities, parts])))
            key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if (action := rng.random()) < 0.25:
                del part[key]
            else:
                part[rng.choice(keys) if action < 0.5 and isinstance(part, dict) else key] = new
        try:
            model = from_document(source)
        except ValueError as refusal:
            assert type(refusal) is ValueError
            continue
        n_loaded += 1
        assert_walks_end_at_leaves(model)
        assert through_json(model).trees[0].left.tolist() == model.trees[0].left.tolist()
    assert 100 < n_loaded < 2000
