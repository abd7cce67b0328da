"""Rows that are dicts give what the same rows give in a DataFrame."""

import datetime
import pickle
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from tests.formats.export_cases import staircase
from tests.json_rows import json_rows
from tests.random_trees import random_model, random_rows
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
)
from treesmith.data.schema import Column
from treesmith.estimators.restore import as_estimator
from treesmith.metrics import Cost, Profit, Uplift

pytestmark = pytest.mark.filterwarnings("error")
ROW = {"age": 30, "town": "Cork", "joined": "2024-03-01"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 300),
            "town": rng.choice(["Cork", "Lyon"], 300),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=300), "D"),
            "unused": 1.0,
        }
    )
    return X, (X["age"] > 50) * 1 + (X["town"] == "Cork") + (X["joined"] > "2024-06") > 1


@pytest.fixture(scope="module", params=["tree", "forest"])
def model(request, table):
    if request.param == "tree":
        return CustomDecisionTreeClassifier().fit(*table)
    return CustomRandomForestClassifier(3, random_state=0).fit(*table)


@pytest.mark.parametrize("seed", range(40))
def test_every_method_gives_the_same_array_as_for_a_data_frame(seed):
    model = as_estimator(random_model(seed, depth=3 + seed % 6))
    table = random_rows(model.model_, 60, seed)
    table.loc[:5, "select"] += 0.5
    table.loc[5:8, ["select", "$a$"]] = [np.inf, -np.inf]
    rows = json_rows(table)
    for name in ("predict", "predict_proba", "predict_log_proba", "apply"):
        if method := getattr(model, name, None):
            expected = method(table)
            np.testing.assert_array_equal(method(rows), expected, strict=True)
            np.testing.assert_array_equal(np.concatenate(list(map(method, rows))), expected, strict=True)


COLUMNS = [
    Column("x"),
    Column("x", "boolean"),
    Column("x", "date"),
    Column("x", "date", time_zone="UTC"),
    *(
        Column("x", "category", categories)
        for categories in [
            ("Straße", "female", "male"),
            ("MW", "mW"),
            ("007", "1", "123"),
            ("1.1", "1.10", "2"),
            (0.1, 1, 7, 2**53 + 1),
            (False, True),
            ("2024-01-01 00:00:00", "2024-01-02 00:00:00"),
        ]
    ),
]
VALUES = [
    *(None, np.nan, pd.NA, pd.NaT, True, False, 0, 1, 7, 7.0, 1.1, 0.1, np.inf, 20240102, 2**53 + 1, 2.0**53),
    *("", "1", "7", " 1.0", "1.10", "007", "true", "nan", "Male", " STRASSE", "mw", "new", b"male"),
    *("2024-01-02", "2024-01-01T00:00:00.001", "2024-01-02T00:30+01:00", "2024-01-02T00:00Z", "02/01/2024"),
    *(np.float32(0.1), np.int64(7), np.True_, np.str_("male"), Decimal("7.0"), datetime.date(2024, 1, 2)),
    *(np.datetime64("2024-01-02", "ns"), pd.Timestamp("2024-01-02", tz="Asia/Tokyo"), pd.Period("2024-01")),
]


@pytest.mark.parametrize("column", COLUMNS, ids=str)
def test_any_value_is_read_or_refused_as_in_a_data_frame(column):
    def outcome(X):
        try:
            return model.predict(X).tolist()
        except ValueError as error:
            assert "'x'" in str(error)
            return "refused"

    dates = np.array(["2024-01-01", "2024-01-01T20"], "datetime64[us]").astype(float)
    model = as_estimator(staircase([0, 0.1, 1, 2, 7, *dates, 2.0**53], column))
    for value in VALUES:
        expected = outcome(pd.DataFrame([{"x": value}]))
        assert (value, outcome({"x": value}), outcome([{"x": value}])) == (value, expected, expected)


def test_only_the_columns_in_use_are_needed_or_read(model, table):
    expected = model.predict_proba(pd.DataFrame([ROW]).assign(unused=0)).tolist()
    for row in (ROW, ROW | {"unused": "?", "tags": [1, {}]}, MappingProxyType(ROW)):
        assert model.predict_proba(row).tolist() == model.predict_proba((row,)).tolist() == expected


def test_an_absent_column_is_named_with_its_row(model):
    with pytest.raises(ValueError, match=r"lacks the columns \['age', 'joined'\].* it has \['town', 'Age'\]"):
        model.predict({"town": "Cork", "Age": 3})
    with pytest.raises(ValueError, match=r"Row 2: The row lacks the columns \['town'\]"):
        model.predict([ROW, ROW, {"age": None, "joined": None}])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [ROW, ROW | {"age": "old"}],
            "Row 1: Column 'age' should hold numbers or booleans, but it has 'old'",
        ),
        (ROW | {"age": 10**400}, "'age' should hold numbers"),
        (ROW | {"joined": 1709251200}, "'joined' should hold dates, such as '2024-01-31'"),
        (ROW | {"joined": "2024-03-01T00:00:00Z"}, "expects dates without a time zone"),
        ([ROW, [30, "Cork", None]], r"row 1 is \[30"),
    ],
)
def test_a_bad_value_is_named_with_its_place(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.predict(rows)


@pytest.mark.parametrize("n_rows", [1, 3])
@pytest.mark.parametrize("orient", ["list", "dict", "series"])
def test_a_dict_of_columns_is_refused(model, table, orient, n_rows):
    X, y = table
    one_leaf = CustomDecisionTreeClassifier().fit(X, y & False)
    for method in (model.predict, one_leaf.predict, lambda X: CustomDecisionTreeClassifier().fit(X, [1])):
        with pytest.raises(ValueError, match="A dict is one row"):
            method(X[:n_rows].to_dict(orient))


def test_an_empty_list_has_no_answers(model):
    assert model.predict([]).shape == (0,)
    assert model.predict_proba([]).shape == (0, 2)


def test_a_batch_of_only_new_categories_is_pointed_out(model):
    with pytest.warns(UserWarning, match="'town' has only values like 'Bonn'") as caught:
        model.predict([ROW | {"town": "Bonn"}] * 10)
    assert caught[0].filename == __file__


def test_columns_without_names_are_numbered_as_in_the_training_array():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = CustomDecisionTreeRegressor(metric_columns=[0]).fit(X, X[:, 2])
    assert model.predict([{"x1": b, "x2": c} for _, b, c in X]).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("key", ["x{}", "{}"], ids=["no names", "numbers as names"])
def test_the_order_of_the_keys_changes_no_score_or_edit(key):
    rng = np.random.default_rng(0)
    array = rng.exponential(size=(200, 4))
    X, y = array if key == "x{}" else pd.DataFrame(array), array[:, 1] > rng.exponential(size=200)
    rows = [{key.format(j): row[j] for j in (3, 2, 1, 0)} for row in array.tolist()]
    model = CustomDecisionTreeClassifier(2, Cost(fn="loss"), metric_columns={"loss": 0}).fit(X, y)
    assert model.score(rows, y) == model.score(X, y)
    assert str(model.evaluate(rows, y)) == str(model.evaluate(X, y))
    assert model.predict(rows, rows).tolist() == model.predict(X, X).tolist()
    assert model.refit(rows, y).predict_proba(X).tolist() == model.predict_proba(X).tolist()


def test_payoffs_that_had_no_names_get_none_from_later_rows():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = CustomDecisionTreeClassifier(2, Profit, metric_columns=[1, 2]).fit(X)
    table = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    assert model.score(json_rows(table)) == model.score(table) == model.score(X)


def test_changing_an_answer_leaves_the_model_as_it_was(model):
    expected = model.predict_proba(ROW).tolist(), model.predict(ROW).tolist()
    model.predict_proba(ROW)[:] = -1
    model.predict(ROW)[:] = not expected[1][0]
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(ROW).tolist(), copy.predict(ROW).tolist()) == expected


def test_dicts_can_be_scored_and_explained(model, table):
    X, y = table
    rows = json_rows(X)
    assert model.score(rows, ~y) == model.score(X, ~y)
    assert model.score(rows[0], y[:1]) == model.score(X[:1], y[:1])
    assert str(model.evaluate(rows, y)) == str(model.evaluate(X, y))
    assert str(model.decision_path(rows[0])) == str(model.decision_path(X[:1]))


@pytest.mark.parametrize("metric_columns", [["loss"], None])
def test_a_row_may_bring_its_own_costs(table, metric_columns):
    X, y = table
    X = X[["age"]].assign(loss=np.resize([0.01, 1, 100], len(X)))
    features = X if metric_columns else X[["age"]]
    model = CustomDecisionTreeClassifier(1, Cost(fp=1, fn="loss"), metric_columns=metric_columns)
    model.fit(features, y, metric_data=None if metric_columns else X)
    rows, expected = json_rows(X), model.predict(X, X).tolist()
    assert expected != model.predict(X).tolist()
    assert model.predict(rows, rows).tolist() == expected
    assert [model.predict(row, row)[0] for row in rows[:9]] == expected[:9]


@pytest.mark.parametrize("kind", [CustomDecisionTreeRegressor, CustomRandomForestRegressor])
def test_a_dict_has_a_standard_error(kind):
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame({"x": rng.normal(size=400)}), rng.integers(2, size=400)
    model = kind(metric=Uplift(), random_state=0).fit(X, arm * X["x"], metric_data=arm)
    assert (
        model.predict_standard_error({"x": X["x"][0]}).tolist()
        == model.predict_standard_error(X[:1]).tolist()
    )
