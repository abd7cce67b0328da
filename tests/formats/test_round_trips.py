import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.formats.samples import (
    assert_same_model,
    assert_same_predictions,
    document,
    leaf,
    scores_of,
    shares_of,
    split,
    through_archive,
    through_json,
    with_arrays,
)
from tests.random_trees import random_model
from treesmith.data.schema import Column
from treesmith.formats.json.document import from_document, to_document
from treesmith.formats.model_files import read_model
from treesmith.tree.monotone import without_false_counts
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import AXIS, CATEGORY

either_format = pytest.mark.parametrize("through", [through_json, through_archive])


@either_format
def test_random_models_come_back_the_same(through):
    for seed in range(60):
        model = random_model(seed, forest=None if through is through_archive else False, depth=seed % 6)
        assert_same_model(through(model), model)
        if seed < 10:
            assert_same_predictions(through(model), model)


@either_format
@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([7, 200], np.uint8),
        np.array([-1, 2**62 + 1]),
        np.array([1.0, 2.0]),
        np.array([0.1, 2.5], np.float32),
        np.array(["007", "7"]),
        np.array(["007", 7], object),
        np.array([False, True], object),
        np.array(["2024-01-01", "2025-06-30"], "datetime64[D]"),
    ],
    ids=repr,
)
def test_class_labels_keep_their_type(through, classes):
    model = from_document(document(split()))
    model = replace(model, schema=replace(model.schema, classes=classes))
    assert_same_model(through(model), model)


@either_format
@pytest.mark.parametrize("names", [("7", 7, "0"), (2, 1, 0), (None, None, None), ("2", "$float", "\n")])
def test_names_and_categories_keep_their_type(through, names):
    columns = (
        Column(names[0], "category", ("007", 7, True, "7", 0.5, 2**40, -np.inf, "Infinity", 0)),
        Column(names[1], "date", time_zone="Asia/Tokyo"),
        Column(names[2], "category", (False, True)),
    )
    for seed in range(5):
        model = random_model(seed, forest=False, columns=columns, kinds=(AXIS, CATEGORY))
        assert_same_model(through(model), model)


@either_format
@pytest.mark.parametrize("seed", range(8))
def test_figures_and_settings_that_are_not_finite_survive(through, seed):
    model = random_model(seed, forest=False)
    tree, rng = model.trees[0], np.random.default_rng(seed)

    def odd(shape=tree.n_nodes):
        return rng.choice([np.nan, np.inf, -np.inf, 0.0, 1e-320, 0.1], shape)

    arrays = {"metric": odd(), "delta": odd(), "gain": odd(), "errors": odd(tree.scores.shape)}
    arrays |= {"weight": abs(odd()), "n_rows": rng.choice([np.nan, 3.0], tree.n_nodes)}
    if model.schema.classes is not None:
        arrays["scores"] = odd(tree.shares.shape)
    settings = {
        "limit": np.inf,
        "text": "Infinity",
        "nested": {"costs": [[0, 1.0], [np.nan, None]], "on": True},
    }
    model = replace(with_arrays(model, **arrays), settings=settings)
    model = replace(model, trees=tuple(map(without_false_counts, model.trees)))  # as a reader finds them
    assert_same_model(through(model), model)
    json.dumps(to_document(model), allow_nan=False)


@either_format
def test_scores_that_only_happen_to_equal_the_shares_stay_the_metrics_own(through):
    model = from_document(document(split()))
    model = with_arrays(model, scores=model.trees[0].shares.copy())
    assert through(model).answers_by_metric


@either_format
def test_nodes_keep_their_indices_when_the_tree_was_not_grown_level_by_level(through):
    model = from_document(document(split(split(split_order=2), split(split_order=1))))
    assert model.trees[0].left.tolist() == [1, 5, 3, -1, -1, -1, -1]
    assert_same_model(through(model), model)


@either_format
def test_a_category_split_that_sends_only_missing_values_left_survives(through):
    model = from_document(document(split(category_left=[1])))
    empty = {"term_start": np.zeros(4, np.int64), "terms": np.zeros(0, np.int32), "term_weights": np.zeros(0)}
    model = with_arrays(model, **empty)
    assert_same_model(through(model), model)


def test_settings_that_json_cannot_hold_are_refused_when_writing():
    with pytest.raises(ValueError, match=r"settings\.metric"):
        through_archive(replace(from_document(document(leaf())), settings={"metric": object()}))


@pytest.mark.parametrize("name", ["version_1.json", "version_1.npz"])
def test_a_version_1_classifier_opens_and_answers_as_it_always_did(name):
    model = read_model(Path(__file__).parent / "fixtures" / name)
    assert model.schema.columns == (
        Column("age"),
        Column(7, "boolean"),
        Column("plan", "category", ("007", 3, "gold")),
        Column("joined", "date", time_zone="Europe/Paris"),
    )
    assert model.schema.classes.tolist() == ["leave", "stay"]
    assert (model.schema.target, model.metric_name, model.settings) == ("churn", "cost", {"max_depth": 3})
    rows = np.array([[30, 0, 0, 0], [30, 0, 1, 0], [30, 0, np.nan, 0], [50, 1, 0, 0], [np.nan, 0, 0, 2e15]])
    tree = model.trees[0]
    leaves = Predictor(model.trees).leaves(rows)[:, 0]
    assert leaves.tolist() == [5, 6, 5, 3, 4]
    assert tree.shares[leaves[:2]].tolist() == [[1 / 3, 2 / 3], [0.75, 0.25]]
    assert tree.decision[leaves].tolist() == [0, 0, 0, 1, 0]
    assert (tree.n_rows[5], tree.weight[5], tree.metric[5], tree.gain[0]) == (3, 4.5, np.inf, 2)


def test_a_version_1_forest_opens_and_answers_as_it_always_did():
    model = read_model(Path(__file__).parent / "fixtures" / "version_1_forest.npz")
    assert model.is_forest
    assert model.score_names == ("mail", "call")
    assert scores_of(model, np.array([[0.0], [1.0], [2.0]])).tolist() == [[1, 2], [2, 3], [3, 4]]
    assert shares_of(model, np.array([[0.0]])).tolist() == [[10]]
    assert model.trees[1].errors[1].tolist() == [0.5, 0.25]
