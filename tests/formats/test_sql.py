import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sqlglot

from tests.databases import open_database
from tests.formats.export_cases import large_forest, predictions, staircase
from tests.random_trees import random_model, random_rows
from treesmith.data.encode import encode
from treesmith.data.schema import Column
from treesmith.formats.sql import write_sql
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import numbers
from treesmith.tree.tree import ALL_VALUES, OBLIQUE


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres"])
def database(request):
    with open_database(request.param) as opened:
        yield opened


def sql(model, dialect="duckdb", output="predict", label=None):
    return write_sql(model, dialect, output, label, [str(name) for name in model.schema.names])


def assert_agrees(database, model, rows, types=None):
    database.load(rows, types)
    answers, shares = predictions(model, rows)
    if model.schema.classes is None:
        for k, label in enumerate(model.score_names or [None]):
            assert database.evaluate(sql(model, database.dialect, label=label)) == answers[:, k].tolist()
        return
    assert database.evaluate(sql(model, database.dialect)) == answers.tolist()
    last = model.schema.classes[-1]
    assert database.evaluate(sql(model, database.dialect, "probability", last)) == shares[:, -1].tolist()


@pytest.mark.parametrize("seed", range(25))
def test_the_database_gives_the_same_bits_as_predict(database, seed):
    model = random_model(seed, depth=4 + seed % 4)
    assert_agrees(database, model, random_rows(model, 200, seed))


@pytest.mark.parametrize("seed", range(4))
def test_leaf_numbers_are_those_that_people_see(database, seed):
    model = random_model(seed, forest=False, depth=9)
    rows = random_rows(model)
    database.load(rows)
    leaves = Predictor(model.trees).leaves(encode(rows, model.schema))[:, 0]
    expected = np.array(numbers(model.trees[0]))[leaves].tolist()
    assert database.evaluate(sql(model, database.dialect, "leaf")) == expected


@pytest.mark.parametrize("forest", [False, True])
def test_trees_of_one_leaf_give_a_constant(database, forest):
    model = random_model(3, forest=forest, classifier=True, depth=0)
    assert_agrees(database, model, random_rows(model, 5))


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_tree_thousands_deep_keeps_every_digit_of_its_thresholds(database, missing_left):
    rng = np.random.default_rng(0)
    cuts = np.concatenate(
        [rng.normal(size=700) * 10.0 ** rng.integers(-30, 30, 700), rng.random(500).round(6)]
    )
    cuts = np.unique([*cuts, 1.4e308, ALL_VALUES])
    values = np.concatenate([cuts, np.nextafter(cuts[:-1], np.inf), [np.nan, np.inf, -np.inf]])
    assert_agrees(database, staircase(cuts, missing_left=missing_left), pd.DataFrame({"x": values}))


def test_leaf_numbers_too_large_for_a_bigint_are_text(database):
    database.load(pd.DataFrame({"x": [0.0, 100.0]}))
    assert database.evaluate(sql(staircase(range(70)), database.dialect, "leaf")) == ["2", str(2**71 - 1)]


@pytest.mark.parametrize(("n_trees", "classifier"), [(800, False), (1100, False), (1100, True)])
def test_a_forest_of_any_size_adds_in_order(database, n_trees, classifier):
    model = large_forest(n_trees, classifier, seed=4)
    assert_agrees(database, model, random_rows(model, 30))


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_stored_nan_is_missing(database, missing_left):
    database.load(pd.DataFrame({"x": [0.0, 2.0, 5.0]}))
    database.connection.execute(
        f"UPDATE t SET x = {'NULL' if database.dialect == 'sqlite' else repr('NaN')} WHERE x = 5"
    )
    model = staircase([1.0], missing_left=missing_left)
    assert database.evaluate(sql(model, database.dialect)) == [0, 1, 0 if missing_left else 1]


@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        ("REAL", np.array([0.1, 0.3, 0.7], np.float32)),
        ("DECIMAL(9, 2)", [0.1, 0.11, 0.3, 0.7]),
        ("BIGINT", [0, 2**53, 2**53 + 1, 2**53 + 2]),
    ],
)
def test_any_numeric_type_is_compared_as_a_double(database, sql_type, values):
    model = staircase([0.1, 0.3, 0.7, 2.0**53])
    assert_agrees(database, model, pd.DataFrame({"x": values}), {"x": sql_type})


def test_an_oblique_sum_of_integers_does_not_overflow(database):
    model = random_model(1, forest=True, kinds=(OBLIQUE,), columns=(Column("a"), Column("b")))
    rows = pd.DataFrame({"a": [2**31 - 1, -(2**31) + 1, 1], "b": [2**31 - 1, 2**31 - 1, 2]})
    assert_agrees(database, model, rows, {"a": "INTEGER", "b": "INTEGER"})


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_can_be_terms_of_an_oblique_sum(database, zone):
    moments = pd.Series(pd.to_datetime([1_700_000_000_999_999 + k for k in range(3)], unit="us"))
    model = staircase([1_700_000_001_000_000.0], Column("x", "date", time_zone=zone))
    tree = replace(
        model.trees[0],
        kind=np.array([OBLIQUE, 0, 0], np.uint8),
        feature=np.full(3, -1, np.int32),
        term_start=np.array([0, 1, 1, 1]),
        terms=np.zeros(1, np.int32),
        term_weights=np.ones(1),
    )
    database.load(pd.DataFrame({"x": moments.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else moments}))
    assert database.evaluate(sql(replace(model, trees=(tree,)), database.dialect)) == [0, 0, 1]


def test_a_date_column_is_compared_at_its_midnight(database):
    database.load(pd.DataFrame({"x": ["1970-01-01", "1970-01-02", "1970-01-03"]}), {"x": "DATE"})
    model = staircase([86_400e6 - 1, 86_400e6], Column("x", "date"))
    assert database.evaluate(sql(model, database.dialect)) == [0, 1, 2]


def test_yes_and_no_may_have_been_loaded_as_booleans(database):
    model = random_model(0, forest=True, classifier=False, columns=(Column("x", "category", ("No", "Yes")),))
    assert_agrees(database, model, pd.DataFrame({"x": ["Yes", "No", None]}), {"x": "BOOLEAN"})


def test_a_column_that_the_table_lacks_is_an_error_in_sqlite_too():
    with (
        open_database("sqlite") as database,
        pytest.raises(sqlite3.OperationalError, match="no such column: x"),
    ):
        database.load(pd.DataFrame({"other": [1.0]}))
        database.evaluate(sql(staircase([1.0]), "sqlite"))


@pytest.mark.parametrize("dialect", ["mysql", "snowflake", "spark", "tsql", "trino", "redshift"])
def test_other_dialects_keep_names_and_categories_intact(dialect):
    model = random_model(5, forest=True, classifier=True, depth=6)
    parsed = sqlglot.parse_one(f"SELECT {sql(model, dialect)}", read=dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == set(
        map(str, model.schema.names)
    )
    texts = {node.name for node in parsed.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert texts >= set(model.schema.columns[7].categories)


def test_the_text_grows_in_proportion_to_the_model():
    for small, large in [
        (staircase(range(200)), staircase(range(2000))),
        (large_forest(50, True), large_forest(500, True)),
    ]:
        assert len(sql(large)) < 12 * len(sql(small))


@pytest.mark.parametrize(
    ("classifier", "options", "message"),
    [
        (True, {"output": "odds"}, "give one of"),
        (True, {"output": "probability", "label": "absent"}, "no class 'absent'"),
        (True, {"label": 1}, "ask for the output 'probability'"),
        (True, {"output": "leaf"}, "every tree of a forest"),
        (False, {"output": "probability"}, "no probabilities"),
        (False, {"dialect": "postgress"}, "Did you mean postgres"),
    ],
)
def test_a_request_that_has_no_answer_is_refused(classifier, options, message):
    with pytest.raises(ValueError, match=message):
        sql(random_model(0, forest=True, classifier=classifier), **options)
