"""Every form of sparse matrix is read as its dense copy is, and what cannot stay sparse is refused."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.trees import assert_same_splits, assert_same_trees
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomRandomForestClassifier,
    Split,
    build_tree,
    load,
    metrics,
    save,
)
from treesmith.data.sparse import SparseMatrix

rng = np.random.default_rng(0)
DENSE = rng.integers(-3, 6, (200, 12)) * (rng.random((200, 12)) < 0.3)
X, y = sparse.csr_array(DENSE), (DENSE @ rng.normal(size=12) + rng.normal(size=200) > 0).astype(int)


def fit(X, **parameters):
    return CustomDecisionTreeClassifier(None, **parameters).fit(X, y)


def assert_read_as_dense(X):
    dense = X.toarray()
    before = pickle.dumps(X)
    model, expected = fit(X), fit(dense)
    assert_same_trees(model, expected)
    assert model.model_.schema.columns == expected.model_.schema.columns
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(dense))
    assert (model.decision_path(X) != expected.decision_path(dense)).nnz == 0
    assert pickle.dumps(X) == before


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning", "ignore:Can't check dok")
@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format_is_read(form, kind):
    assert_read_as_dense(getattr(sparse, f"{form}_{kind}")(DENSE))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32, np.uint64, np.float32, np.longdouble])
def test_every_type_is_read(dtype):
    assert_read_as_dense(abs(X).astype(dtype))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_stored_zeros_gaps_and_unsorted_duplicates_are_read(kind, index_type):
    rng = np.random.default_rng(1)
    n_lines, length = X.shape if kind is sparse.csr_array else X.shape[::-1]
    values = rng.choice([0.0, -0.0, 1, -1, 2.5, np.nan], 2400)
    places, starts = rng.integers(length, size=2400), np.arange(n_lines + 1) * (2400 // n_lines)
    messy = kind((values, places.astype(index_type), starts.astype(index_type)), X.shape)
    assert messy.indices.dtype == index_type
    assert_read_as_dense(messy)


def test_a_matrix_that_stores_nothing_gives_one_leaf():
    assert_read_as_dense(sparse.csr_array(X.shape))
    assert fit(X).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("parameters", [{}, {"oblique_features": 3}, {"n_estimators": 7}], ids=str)
def test_a_model_of_a_named_dense_table_predicts_sparse_rows(parameters):
    kind = CustomRandomForestClassifier if "n_estimators" in parameters else CustomDecisionTreeClassifier
    model = kind(**parameters).fit(pd.DataFrame(DENSE).add_prefix("x"), y + (DENSE[:, 0] > 0) * 2)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(DENSE))


def test_a_pipeline_is_cross_validated_as_when_dense():
    scores = [
        cross_val_score(
            make_pipeline(
                OneHotEncoder(sparse_output=is_sparse, handle_unknown="ignore"),
                CustomRandomForestClassifier(5, random_state=0),
            ),
            DENSE,
            y,
        ).tolist()
        for is_sparse in (True, False)
    ]
    assert scores[0] == scores[1]


def test_metric_columns_are_taken_out():
    dense = np.column_stack([DENSE[:, :5], 1 + abs(DENSE[:, 0]), DENSE[:, 5:]])
    parameters = {"metric": metrics.Cost(fp=1, fn="amount"), "metric_columns": {"amount": 5}}
    model, expected = fit(sparse.csr_array(dense), **parameters), fit(dense, **parameters)
    assert_same_trees(model, expected)
    assert model.score(sparse.csr_array(dense), y) == expected.score(dense, y)
    np.testing.assert_array_equal(model.predict(X), expected.predict(dense))


def test_evaluation_and_the_pruning_path_are_as_when_dense():
    model = fit(X, max_leaf_nodes=8)
    assert str(model.evaluate(X, y)) == str(model.evaluate(DENSE, y))
    np.testing.assert_equal(*(dict(model.cost_complexity_pruning_path(rows, y)) for rows in (X, DENSE)))


def test_a_column_that_is_missing_in_every_row_is_warned_of():
    model, blank = fit(X), DENSE.astype(float)
    blank[:, model.tree_.feature[0]] = np.nan
    with pytest.warns(UserWarning, match="has no values in these rows"):
        model.predict(sparse.csr_array(blank))


def with_values(dtype, *values):
    dense = DENSE.astype(dtype)
    dense[7 : 7 + len(values), 3] = values
    return sparse.csr_array(dense)


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        (X, {"oblique_features": 2}, "oblique_features needs a dense X"),
        (X, {"categorical_features": [1]}, "A sparse X holds only numbers"),
        (with_values(float, np.inf), {}, "'feature 3' is infinite in row 7"),
        (with_values(np.int64, 2**60, 2**60 + 1), {}, "Column 3 holds .* too long"),
        (X.astype(complex), {}, "Complex data"),
        (sparse.csr_array((np.ones(200), np.full(200, 12), np.arange(201)), (200, 12)), {}, "must be < 12"),
    ],
)
def test_what_cannot_be_fitted_is_refused(table, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **parameters)


def test_what_cannot_be_predicted_is_refused():
    with pytest.raises(ValueError, match="has categories or dates"):
        fit(DENSE, categorical_features=list(range(12))).predict(X)
    with pytest.raises(ValueError, match="X has 11 features"):
        fit(X).predict(X[:, 1:])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.dok_array])
@pytest.mark.parametrize("name", ["y", "metric_data", "sample_weight"])
def test_no_other_argument_may_be_sparse(kind, name):
    model = fit(X, metric=metrics.Cost())
    arguments = {"y": y, name: kind(y[:, np.newaxis])}
    for method in (model.fit, model.score, model.evaluate, model.refit, partial(build_tree, Split(0))):
        with pytest.raises(ValueError, match=f"^{name} is sparse"):
            method(X, **arguments)


def test_known_costs_may_be_sparse_only_as_metric_columns():
    model = fit(X, metric=metrics.Cost(fn="loss"), metric_columns={"loss": 0})
    np.testing.assert_array_equal(model.predict(X, X), model.predict(DENSE, DENSE))
    with pytest.raises(ValueError, match=r"metric_data\['loss'\] is sparse"):
        model.predict(X, {"loss": X[:, [0]]})
    with pytest.raises(ValueError, match="metric_data is sparse"):
        fit(X, metric=metrics.Cost()).predict(X, X)


def test_numpy_cannot_make_the_encoded_matrix_dense():
    with pytest.raises(TypeError, match="X is sparse"):
        np.asarray(SparseMatrix(X))


def test_a_policy_learns_its_outcomes_from_sparse_features():
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(2000, 8)) * (rng.random((2000, 8)) < 0.4)
    arm = rng.integers(2, size=2000)
    outcome = dense[:, 0] * arm + dense[:, 1] + rng.normal(size=2000)
    models = [
        CustomDecisionTreeClassifier(2, metrics.Policy()).fit(rows, outcome, {"treatment": arm})
        for rows in (sparse.csr_array(dense), dense)
    ]
    assert models[0].tree_.feature[0] == 0
    assert_same_splits(*models)


def test_a_report_that_compares_with_training_is_as_when_dense(tmp_path):
    model = fit(X, max_leaf_nodes=8)
    for name, rows in (("sparse", X), ("dense", DENSE)):
        model.evaluate(rows, y, training=rows).save(tmp_path / f"{name}.html")
    assert (tmp_path / "sparse.html").read_bytes() == (tmp_path / "dense.html").read_bytes()


def test_a_model_as_wide_as_hashed_text_is_saved(tmp_path):
    X = sparse.csr_array(([1.0, 1.0], ([0, 1], [2**20 - 1] * 2)), shape=(4, 2**20))
    save(CustomDecisionTreeClassifier().fit(X, [1, 1, 0, 0]), tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").predict(X).tolist() == [1, 1, 0, 0]


def test_columns_that_are_empty_in_one_table_or_both_shift_as_dense_ones_do():
    before, after, y = np.zeros((40, 5)), np.zeros((40, 5)), np.arange(40) % 2
    before[:, 1], after[:, 3] = y, y
    model = CustomDecisionTreeClassifier().fit(before, y)
    dense, stored = (
        model.evaluate(form(after), y, training=form(before)).to_html()
        for form in (np.array, sparse.csr_array)
    )
    assert "large shift" in stored
    assert stored == dense
