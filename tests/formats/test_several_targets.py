from contextlib import ExitStack
from pathlib import Path

import jsonschema
import numpy as np
import onnxruntime
import pytest
import shap

from tests.databases import DuckDB, SQLite
from tests.several_targets import shops
from tests.trees import assert_same_trees
from treesmith import (
    CustomDecisionTreeRegressor,
    CustomRandomForestRegressor,
    export_tree,
    load,
    load_tree,
    onnx_inputs,
    save,
    shap_inputs,
    to_onnx,
    to_shap,
    to_sql,
)
from treesmith.formats.json.schema import published_schema
from treesmith.metrics import AbsoluteError, Quantile

FIXTURES = Path(__file__).parent / "fixtures"
X, Y = shops()
MODELS = {
    "tree": lambda: CustomDecisionTreeRegressor(3).fit(X, Y),
    "two unnamed": lambda: CustomDecisionTreeRegressor(3).fit(X, Y.to_numpy()[:, :2]),
    "medians": lambda: CustomDecisionTreeRegressor(3, AbsoluteError).fit(X, Y),
    "quantiles": lambda: CustomDecisionTreeRegressor(2, Quantile([0.1, 0.9])).fit(X, Y),
    "forest": lambda: CustomRandomForestRegressor(3, max_depth=3, random_state=0).fit(X, Y),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


def test_files_keep_every_bit_and_the_names(model, tmp_path):
    for name in ["model.npz"] if model.is_forest else ["model.npz", "model.json"]:
        save(model, tmp_path / name)
        loaded = load(tmp_path / name)
        assert_same_trees(loaded, model)
        assert loaded.model_.schema.targets == model.model_.schema.targets
        assert loaded.model_.score_keys == model.model_.score_keys
        y = Y.to_numpy()[:, : len(model.model_.schema.targets)]
        assert loaded.score(X, y) == model.score(X, y)
        assert not hasattr(loaded, "estimators_samples_")


def test_only_several_targets_need_version_3():
    several, one = (
        export_tree(CustomDecisionTreeRegressor(2, AbsoluteError).fit(X, y)) for y in (Y, Y["sales"])
    )
    jsonschema.Draft202012Validator(published_schema()).validate(several)
    assert (several["params"]["format_version"], several["params"]["targets"]) == (3, list(Y))
    assert one["params"]["format_version"] == 1
    assert "targets" not in one["params"]
    assert "other_means" not in one["tree"]


@pytest.mark.parametrize(
    ("name", "first_row"),
    [("version_3.json", [18.51, 1.04, 11]), ("version_3_forest.npz", [18.28, 2.33, 10.7])],
)
def test_stored_files_of_version_3_open(name, first_row):
    model = load(FIXTURES / name)
    assert model.model_.score_keys == list(Y)
    np.testing.assert_allclose(model.predict(X)[0], first_row, atol=0.005)


def written(leaf, **params):
    params = {"task": True, "n_classes": 1, "n_features": 1, "targets": ["a", "b"], **params}
    left = {"is_leaf": True, "value": 1, "other_values": [2]}
    tree = {
        "is_leaf": False,
        "feature_idx": 0,
        "threshold": 0,
        "left": left,
        "right": {"is_leaf": True, **leaf},
    }
    return {"params": params, "tree": tree}


def test_a_tree_of_two_targets_can_be_written_by_hand():
    model = load_tree(written({"value": 3, "other_values": [-4]}))
    assert model.predict([[0], [1]]).tolist() == [[1, 2], [3, -4]]
    assert model.get_node().answer == (2, -1)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (written({"value": 3}), "tree.right: other_values has 0 numbers, but needs 1"),
        (written({"value": 3, "other_values": [4], "other_means": [1, 2]}), "other_means has 2 numbers"),
        (written({"value": 3, "other_values": ["NaN"]}), "not finite"),
        (written({}, targets=["a", "a"]), "targets"),
        (written({}, targets=["a", None]), "some targets have names"),
        (written({}, target="a"), "target and targets"),
        (written({}, task=False, n_classes=2), "no list of targets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused(document, cause):
    with pytest.raises(ValueError, match=cause):
        load_tree(document)


@pytest.mark.parametrize("kind", [DuckDB, SQLite])
def test_sql_gives_each_target_by_its_label(model, kind):
    with ExitStack() as stack:
        database = kind(stack)
        database.load(X)
        found = [database.evaluate(to_sql(model, kind.dialect, label=key)) for key in model.model_.score_keys]
    np.testing.assert_allclose(np.transpose(found), model.predict(X), rtol=1e-14)


def test_sql_without_a_label_lists_the_targets():
    with pytest.raises(
        ValueError, match=r"the target that you want, one of \['sales', 'returns', 'visits'\]"
    ):
        to_sql(MODELS["tree"]())


def test_onnxruntime_gives_the_same_bits(model):
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    np.testing.assert_array_equal(session.run(None, onnx_inputs(model, X))[0], model.predict(X))


def test_shap_values_add_up_to_each_target(model):
    explainer = shap.TreeExplainer(to_shap(model))
    values = explainer.shap_values(shap_inputs(model, X))
    np.testing.assert_allclose(values.sum(axis=1) + explainer.expected_value, model.predict(X))
