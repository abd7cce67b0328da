import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from tests.formats.samples import assert_same_model, every_kind_of_split
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
    export_tree,
    load,
    load_tree,
    save,
)
from treesmith.estimators.restore import model_of
from treesmith.metrics import MetricBase

TREES = (CustomDecisionTreeClassifier, CustomDecisionTreeRegressor)
FORESTS = (CustomRandomForestClassifier, CustomRandomForestRegressor)


def customers(n_rows=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(40, 10, n_rows)),
            "plan": rng.choice(["007", "O'Hara", "gold", None], n_rows),
            "joined": pd.to_datetime(rng.integers(19_000, 20_000, n_rows), unit="D", utc=True),
            "member": rng.random(n_rows) < 0.5,
        }
    )
    spend = table["age"].fillna(70) / 10 + 2 * (table["plan"] == "007") + rng.normal(size=n_rows)
    return table, spend.rename("spend")


def fitted(kind):
    X, spend = customers()
    is_classifier = hasattr(kind, "predict_proba")
    return kind(max_depth=8, random_state=0).fit(X, spend > 5 if is_classifier else spend)


def assert_same_estimator(found, expected):
    X, _ = customers()
    assert type(found) is type(expected)
    assert_same_model(model_of(found), model_of(expected))
    for method in ("predict", "predict_proba", "apply"):
        if hasattr(expected, method):
            np.testing.assert_array_equal(
                getattr(found, method)(X), getattr(expected, method)(X), strict=True
            )


@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_a_saved_estimator_comes_back_with_its_parameters_and_predictions(kind, tmp_path):
    model = fitted(kind)
    save(model, tmp_path / "model.npz")
    for loader in (load, load_tree):
        assert_same_estimator(loader(tmp_path / "model.npz"), model)
    assert load(tmp_path / "model.npz").max_depth == 8


@pytest.mark.parametrize("kind", TREES)
def test_an_exported_tree_is_returned_and_written_and_loads_from_either(kind, tmp_path):
    model, path = fitted(kind), tmp_path / "tree.json"
    exported = export_tree(model, str(path))
    assert exported == export_tree(model) == json.loads(path.read_text(encoding="utf-8"))
    for loaded in (load_tree(exported), load_tree(path), load(path)):
        assert_same_estimator(loaded, model)
        assert export_tree(loaded) == exported


def test_a_forest_is_not_exported_but_its_members_are():
    forest = fitted(CustomRandomForestClassifier)
    with pytest.raises(ValueError, match=r"forest\.estimators_\[i\]"):
        export_tree(forest)
    assert_same_estimator(load_tree(export_tree(forest.estimators_[1])), forest.estimators_[1])


def test_a_hand_written_tree_is_a_fitted_classifier():
    model = load_tree(every_kind_of_split())
    rows = [[1, 2, 3, 0, 0], [0, 1, 0, 0, 1]]
    assert model.predict_proba(rows)[:, 1].tolist() == [0.9, 0.1]
    assert model.score(rows, [1, 0]) == 1
    assert model.n_features_in_ == 5


def test_a_metrics_decisions_load_in_a_process_that_lacks_its_class(tmp_path):
    class Cautious(MetricBase):
        greater_is_better = False

        def compute_metric(self, metric_data):
            return np.var(metric_data[:, 0])

        def compute_prediction(self, metric_data):
            return np.array([0.1, np.mean(metric_data[:, 0])])

    X, spend = customers()
    X = X[["age"]].to_numpy()
    model = CustomDecisionTreeClassifier(metric=Cautious, max_depth=2).fit(X, spend > 5)
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    np.save(tmp_path / "X.npy", X)
    save(model, tmp_path / "model.npz")
    export_tree(model, tmp_path / "model.json")
    program = """
import numpy as np, treesmith
X = np.load("X.npy")
np.save("answers.npy", [treesmith.load(name).predict(X) for name in ("model.npz", "model.json")])
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "answers.npy"), [model.predict(X)] * 2)


def test_an_unfitted_estimator_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        save(CustomDecisionTreeClassifier(), tmp_path / "model.npz")


def test_json_text_in_place_of_a_path_gets_advice():
    with pytest.raises(ValueError, match=r"json\.loads"):
        load_tree(json.dumps(every_kind_of_split()))


@pytest.mark.parametrize("parameters", [3, {"max_depth": "deep"}, {"class_weight": {"pairs": [[[], 1]]}}])
def test_faulty_stored_parameters_are_refused(parameters):
    source = every_kind_of_split()
    source["params"]["settings"] = {"parameters": parameters}
    with pytest.raises(ValueError, match=r"settings\.parameters"):
        load_tree(source)


def test_a_whole_number_in_the_settings_may_be_written_with_a_decimal_point():
    document = export_tree(CustomDecisionTreeRegressor(max_features=1.0).fit([[0], [1]], [0, 1]))
    document["params"]["settings"]["parameters"] |= {"max_depth": 3.0, "min_samples_leaf": 2.0}
    loaded = load_tree(document)
    assert repr((loaded.max_depth, loaded.min_samples_leaf, loaded.max_features)) == "(3, 2, 1.0)"


def test_columns_given_as_a_pandas_index_are_stored():
    table = pd.DataFrame({"zip": [1, 2]})
    model = CustomDecisionTreeRegressor(categorical_features=table.columns).fit(table, [0, 1])
    assert load_tree(export_tree(model)).categorical_features == ["zip"]
