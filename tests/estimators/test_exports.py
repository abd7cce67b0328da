import sys

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import shap
from sklearn.exceptions import NotFittedError

from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    onnx_inputs,
    shap_inputs,
    to_onnx,
    to_shap,
    to_sql,
)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(400) < 0.1, np.nan, rng.integers(18, 80, 400)),
            "town": rng.choice(["Cork", "O'Hara", "Lyon", "Bonn", None], 400),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=400), "D"),
            "member": rng.random(400) < 0.5,
        },
        index=np.arange(400) * 2,
    )
    odds = (X["age"] > 50) * 1.0 + X["town"].isin(["Cork", "Bonn"]) + (X["joined"] > "2024-06") + X["member"]
    return X, np.where(odds + rng.normal(size=400) > 2, "stays", "leaves")


@pytest.fixture(scope="module", params=["tree", "forest"])
def fitted(request, table):
    if request.param == "tree":
        return CustomDecisionTreeClassifier(max_depth=6).fit(*table)
    return CustomRandomForestClassifier(6, random_state=0).fit(*table)


def select(expression, X):
    return [row[0] for row in duckdb.from_df(X).select(expression).fetchall()]


def test_sql_agrees_with_a_fitted_model(fitted, table):
    X = table[0]
    assert select(to_sql(fitted), X) == fitted.predict(X).tolist()
    assert select(to_sql(fitted, output="probability"), X) == fitted.predict_proba(X)[:, 1].tolist()


def test_a_written_onnx_file_agrees_with_a_fitted_model(fitted, table, tmp_path):
    X = table[0]
    to_onnx(fitted, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    labels, probabilities = session.run(None, onnx_inputs(fitted, X))
    assert labels.tolist() == fitted.predict(X).tolist()
    assert probabilities.tolist() == fitted.predict_proba(X).tolist()


@pytest.mark.parametrize("has_background", [False, True])
def test_shap_explains_a_table_with_text_and_dates_under_its_names(fitted, table, has_background):
    X = table[0].iloc[:40, ::-1]
    rows = shap_inputs(fitted, X)
    explanation = shap.TreeExplainer(to_shap(fitted), rows if has_background else None)(rows)
    assert explanation.feature_names == list(table[0])
    sums = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(sums, fitted.predict_proba(X), atol=1e-6 if has_background else 1e-12)
    np.testing.assert_array_equal(shap_inputs(fitted, pl.from_pandas(X)), rows)


def test_a_respelt_category_is_read_as_predict_reads_it_except_in_sql():
    trained = pd.DataFrame({"sex": ["male", "female", None] * 2})
    model = CustomDecisionTreeRegressor().fit(trained, [0, 1, 2] * 2)
    X = pd.DataFrame({"sex": ["Male", "female ", "other"]})
    assert model.predict(X).tolist() == [0, 1, 2]
    graph = to_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    assert session.run(None, onnx_inputs(model, X))[0].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(shap_inputs(model, X), shap_inputs(model, trained[:3]))
    assert select(to_sql(model), X) == [2, 2, 2]


@pytest.mark.parametrize("unused", [["Ann Lee", "Bo Wu"] * 2, pd.Categorical([7, 8] * 2)])
def test_shap_gives_nothing_to_a_category_column_that_no_split_uses(unused):
    X = pd.DataFrame({"unused": unused, "x": [0.0, 0.0, 1.0, 1.0]})
    model = CustomDecisionTreeRegressor().fit(X, X["x"])
    values = shap.TreeExplainer(to_shap(model)).shap_values(shap_inputs(model, X))
    assert values.tolist() == [[0, -0.5], [0, -0.5], [0, 0.5], [0, 0.5]]


def test_a_missing_value_keeps_its_learned_side_in_every_export():
    X = np.array([[1], [np.nan], [8], [9]])
    model = CustomDecisionTreeRegressor().fit(X, [0, 0, 1, 1])
    assert select(to_sql(model), pd.DataFrame({"x0": X[:, 0]})) == [0, 0, 1, 1]
    session = onnxruntime.InferenceSession(
        to_onnx(model).SerializeToString(), providers=["CPUExecutionProvider"]
    )
    assert session.run(None, {"X": X})[0].tolist() == [0, 0, 1, 1]
    assert shap.TreeExplainer(to_shap(model)).shap_values(X).ravel().tolist() == [-0.5, -0.5, 0.5, 0.5]


def test_columns_may_have_other_names_in_the_database(fitted, table):
    X = table[0]
    expected = fitted.predict(X).tolist()
    assert (
        select(to_sql(fitted, feature_names={"age": "years"}), X.rename(columns={"age": "years"})) == expected
    )
    assert select(to_sql(fitted, feature_names=list("abcd")), X.set_axis(list("abcd"), axis=1)) == expected
    with pytest.raises(ValueError, match="for a model of 4 columns"):
        to_sql(fitted, feature_names=["a"])


def test_one_tree_of_a_forest_gives_its_leaves(table):
    forest = CustomRandomForestClassifier(3, max_depth=3, random_state=0).fit(*table)
    numbers, leaves = (
        select(to_sql(forest, output="leaf", tree_index=2), table[0]),
        forest.apply(table[0])[:, 2],
    )
    assert len(set(zip(numbers, leaves, strict=True))) == len(set(numbers)) == len(set(leaves)) > 1
    with pytest.raises(ValueError, match="numbered 0 to 2"):
        to_sql(forest, tree_index=3)


def test_a_missing_library_is_named_with_its_install_command(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        to_onnx(fitted)


@pytest.mark.parametrize("export", [to_sql, to_onnx, to_shap])
def test_an_unfitted_model_is_refused(export):
    with pytest.raises(NotFittedError):
        export(CustomDecisionTreeClassifier())
