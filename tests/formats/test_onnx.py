import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from tests.formats.export_cases import large_forest, predictions, staircase
from tests.random_trees import random_model, random_rows
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor, onnx_inputs, to_onnx
from treesmith.data.encode import encode
from treesmith.data.schema import Column
from treesmith.formats.onnx.writer import build_onnx, split_inputs
from treesmith.tree.tree import AXIS, CATEGORY, OBLIQUE

ALL_KINDS = (AXIS, CATEGORY, OBLIQUE)


def session(model):
    graph = build_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])


def assert_agrees(model, rows):
    outputs = session(model).run(None, split_inputs(encode(rows, model.schema), model.schema))
    answers, shares = predictions(model, rows)
    if model.schema.classes is None:
        assert outputs[0].tolist() == (answers[:, 0] if answers.shape[1] == 1 else answers).tolist()
    else:
        assert outputs[0].tolist() == answers.tolist()
        assert outputs[1].tolist() == shares.tolist()


@pytest.mark.parametrize("kinds", [(AXIS,), ALL_KINDS])
@pytest.mark.parametrize("seed", range(30))
def test_onnxruntime_gives_the_same_bits_as_predict(seed, kinds):
    model = random_model(seed, kinds=kinds, depth=3 + seed % 6)
    rows = random_rows(model, 400, seed)
    rows.loc[:20, "select"] += 0.5  # no member of any set, though it rounds to one
    rows.loc[20:25, ["select", "$a$"]] = [np.inf, -np.inf]
    assert_agrees(model, rows)


@pytest.mark.parametrize("kinds", [(AXIS,), ALL_KINDS])
@pytest.mark.parametrize("n_rows", [0, 1])
def test_a_batch_may_hold_one_row_or_none(kinds, n_rows):
    model = random_model(2, forest=True, kinds=kinds)
    assert_agrees(model, random_rows(model).iloc[:n_rows])


@pytest.mark.parametrize("forest", [False, True])
def test_trees_of_one_leaf_give_a_constant(forest):
    model = random_model(3, forest=forest, depth=0)
    assert_agrees(model, random_rows(model, 5))


def test_a_large_forest_adds_in_order():
    model = large_forest(300, classifier=True)
    assert_agrees(model, random_rows(model))


def test_a_tree_thousands_deep_loads():
    assert_agrees(staircase(np.arange(3000) / 10), pd.DataFrame({"x": np.arange(-1, 3002) / 10}))


def test_the_inputs_are_the_original_columns():
    columns = (Column("label"), Column("v1", "category", ("blue", "red")))
    model = random_model(1, classifier=True, columns=columns)
    rows = pd.DataFrame({"label": [0.1, np.nan, 3.0], "v1": ["red", "blue", "green"]})
    labels = session(model).run(["label_"], {name: rows[name].to_numpy() for name in rows})[0]
    assert labels.tolist() == predictions(model, rows)[0].tolist()


def test_a_model_of_unnamed_numbers_takes_one_matrix():
    model = random_model(1, classifier=True, columns=(Column(), Column(), Column()))
    matrix = random_rows(model).to_numpy()
    assert (
        session(model).run(["probabilities"], {"X": matrix})[0].tolist()
        == predictions(model, matrix)[1].tolist()
    )


def ensembles(model):
    """The attributes of each TreeEnsemble in the model's file."""
    nodes = [node for node in to_onnx(model).graph.node if node.op_type == "TreeEnsemble"]
    return [{it.name: onnx.helper.get_attribute_value(it) for it in node.attribute} for node in nodes]


def run(model, rows):
    graph = to_onnx(model).SerializeToString()
    opened = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return opened.run(None, onnx_inputs(model, rows))[0].tolist()


def test_category_sets_are_kept_from_the_operator_that_older_runtimes_misread():
    rng = np.random.default_rng(0)
    codes = rng.integers(70, size=1000)
    rows = pd.DataFrame({"shop": [f"shop {code}" for code in codes]})
    model = CustomDecisionTreeRegressor().fit(rows, rng.normal(size=70)[codes])
    assert run(model, rows) == model.predict(rows).tolist()
    assert not any("membership_values" in ensemble for ensemble in ensembles(model))


def test_no_root_looks_like_a_leaf_to_older_runtimes():
    rows = np.arange(6.0)[:, None]
    for seed in range(10):
        model = CustomRandomForestRegressor(3, random_state=seed).fit(rows, 10 ** rows[:, 0])
        (ensemble,) = ensembles(model)
        for root in ensemble["tree_roots"]:
            if ensemble["nodes_trueleafs"][root] != ensemble["nodes_falseleafs"][root]:
                assert ensemble["nodes_truenodeids"][root] != ensemble["nodes_falsenodeids"][root]
        assert run(model, rows) == model.predict(rows).tolist()
