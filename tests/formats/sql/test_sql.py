import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.databases import DATABASES, open_database
from tests.formats.export_cases import large_forest, predictions, staircase
from tests.random_trees import random_model, random_rows
from treesmith import (
    CategorySplit,
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    Leaf,
    Split,
    build_tree,
    to_sql,
)
from treesmith.data.encode import encode
from treesmith.data.schema import Column
from treesmith.estimators.restore import as_estimator
from treesmith.tree.predict import Predictor
from treesmith.tree.shape import numbers
from treesmith.tree.tree import ALL_VALUES, OBLIQUE


@pytest.fixture(scope="module", params=list(DATABASES))
def database(request):
    with open_database(request.param) as opened:
        yield opened


def sql(model, dialect="duckdb", output="predict", label=None):
    return to_sql(as_estimator(model), dialect, output=output, label=label)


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
    values = values if database.has_infinity else values[:-2]
    assert_agrees(database, staircase(cuts, missing_left=missing_left), pd.DataFrame({"x": values}))


def test_leaf_numbers_too_large_for_a_bigint_are_text(database):
    database.load(pd.DataFrame({"x": [0.0, 100.0]}))
    assert database.evaluate(sql(staircase(range(70)), database.dialect, "leaf")) == ["2", str(2**71 - 1)]


@pytest.mark.parametrize(("n_trees", "classifier"), [(100, True), (200, False), (800, False), (1100, True)])
def test_a_forest_of_any_size_adds_in_order(database, n_trees, classifier):
    model = large_forest(n_trees, classifier, seed=4)
    assert_agrees(database, model, random_rows(model, 30))


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_stored_nan_is_missing(database, missing_left):
    database.load(pd.DataFrame({"x": [0.0, 2.0]}))
    database.insert([(2, database.cell(np.nan if database.has_nan else None))])
    side = "left" if missing_left else "right"
    for kind, test in ((Split, 1.0), (CategorySplit, [0])):
        model = build_tree(kind("x", test, Leaf(0.0), Leaf(1.0), side), pd.DataFrame({"x": [0.0]}))
        assert database.evaluate(to_sql(model, database.dialect)) == [0, 1, 0 if missing_left else 1]


@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        ("REAL", np.array([0.1, 0.3, 0.7], np.float32)),
        ("DECIMAL(9, 2)", [0.1, 0.11, 0.3, 0.7]),
        ("BIGINT", [0, 2**53, 2**53 + 2, 2**60 + 1]),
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
    if database.dialect not in ("duckdb", "postgres"):
        pytest.skip("It loads no words as booleans")
    model = random_model(0, forest=True, classifier=False, columns=(Column("x", "category", ("No", "Yes")),))
    assert_agrees(database, model, pd.DataFrame({"x": ["Yes", "No", None]}), {"x": "BOOLEAN"})


def assert_fitted_tree_agrees(database, seen, others=(), sql_type=None, dtype=None, **parameters):
    """Fit a leaf for each value in `seen`, and one for missing values; then ask about `others` too."""
    rows = pd.DataFrame({"x": pd.Series([*seen, None, *others], dtype=dtype)})
    n_seen = len(seen) + 1
    model = CustomDecisionTreeRegressor(max_depth=None, **parameters)
    model.fit(pd.concat([rows[:n_seen]] * 4), np.tile(np.arange(n_seen), 4))
    database.load(rows, {"x": sql_type})
    expected = [*range(n_seen), *[n_seen - 1] * len(others)]
    assert database.evaluate(to_sql(model, database.dialect)) == expected


def test_categories_match_exactly_whatever_the_collation(database):
    seen = ["cafe", "Cafe", "café", "cafe ", " cafe", "", " ", "Straße", "Strasse", "😀", "😁"]
    assert_fitted_tree_agrees(database, seen, ["CAFE", "cafe  ", "cafè", "  ", "😂"], "CASELESS")
    assert_fitted_tree_agrees(database, ["No", "Yes"], ["YES", "Yes ", "true", "0"], "CASELESS")


AWKWARD_TEXT = [
    "${x}",
    "$(x)",
    "a&b",
    "\\",
    "\\n",
    "\n",
    "\r\n",
    "\\\n",
    "\x1a",
    "\\'",
    "''",
    "{0}",
    "%s",
    "--",
    "é\t",
]


def test_any_text_can_be_a_category_or_a_class(database):
    texts = AWKWARD_TEXT + ["a\0b"] * (database.dialect != "postgres")
    assert_fitted_tree_agrees(database, texts, ["n", "a"])
    rows = pd.DataFrame({"x": np.arange(len(texts))})
    database.load(rows)
    model = CustomDecisionTreeClassifier(max_depth=None).fit(rows, np.array(texts, object))
    assert database.evaluate(to_sql(model, database.dialect)) == texts


def test_mariadb_needs_no_particular_character_set_or_mode():
    with open_database("mariadb") as database:
        database.execute("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'")
        rows = pd.DataFrame({"x": ["é", "e", "É", "C:\\", None]})
        database.load(rows, {"x": "TEXT CHARACTER SET latin1"})
        database.execute("SET NAMES latin1")
        model = CustomDecisionTreeRegressor().fit(pd.concat([rows] * 4), np.tile(np.arange(5), 4))
        assert database.evaluate(to_sql(model, "mysql")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("dtype", [None, "category"])
def test_dates_keep_their_century_their_microseconds_and_their_zone(database, zone, dtype):
    # New York's clocks skipped 02:30 on 10 March, and showed 01:30 at both 05:30 and 06:30 UTC on 3 November.
    texts = ["1975-06-01", "2024-03-10 02:30", "2024-03-10 03:10", "2024-11-03 05:30", "2024-11-03 06:10"]
    texts += [
        "2024-11-03 06:30",
        "2024-11-03 06:30:00.000001",
        "2024-11-03 06:30:00.5",
        "2024-11-03 06:30:01",
    ]
    if zone is None or database.dialect != "mariadb":  # whose TIMESTAMP ends in 2038
        texts += ["1921-01-01", "1955-01-01", "1955-01-01 00:00:00.25", "2091-01-01", "2200-01-01"]
    moments = pd.to_datetime(texts, format="ISO8601")
    if zone:
        moments = moments.tz_localize("UTC").tz_convert(zone)
    assert_fitted_tree_agrees(database, moments, dtype=dtype)


def test_a_zoned_date_keeps_its_zone_when_it_is_named_as_a_category(database):
    moments = pd.date_range("2024-01-01", periods=7, freq="h", tz="Asia/Tokyo")
    assert_fitted_tree_agrees(database, moments, categorical_features=["x"])


def test_an_ordered_category_is_cut_in_its_order(database):
    grades = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
    rows = pd.DataFrame({"x": pd.Series(["low", "high", "top", None, "mid"], dtype=grades)})
    model = CustomDecisionTreeRegressor().fit(rows[:4], [0, 1, 2, 3])
    database.load(rows)
    assert database.evaluate(to_sql(model, database.dialect)) == model.predict(rows).tolist()


def test_mariadb_reads_a_zoned_date_that_no_timestamp_can_hold_as_utc():
    with open_database("mariadb") as database:
        moments = pd.to_datetime(["1955-01-01 00:00Z", "1955-01-01 01:00Z", "2000-01-01 00:00Z"])
        assert_fitted_tree_agrees(database, moments, sql_type="DATETIME(6)")


def test_far_dates_are_rounded_as_predict_rounds_them(database):
    cut = np.datetime64("2290-01-01", "us")  # where floats are two microseconds apart
    model = staircase([float(cut.astype(int))], Column("x", "date"))
    assert_agrees(database, model, pd.DataFrame({"x": cut + np.arange(-2, 4)}))


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_threshold_may_lie_beyond_every_date(database, missing_left):
    model = staircase([-1e18, 0.0, 1e18], Column("x", "date"), missing_left)
    assert_agrees(database, model, pd.DataFrame({"x": pd.to_datetime(["1960-01-01", "1980-01-01", None])}))


def test_fractions_can_be_categories(database):
    assert_fitted_tree_agrees(database, [0.1, 0.1 + 0.2, 0.3, 2.0, 1e-30], [0.2], categorical_features=["x"])


def test_a_column_that_no_split_uses_leaves_no_trace(database):
    rows = pd.DataFrame({"name": ["Ann Lee", "Bo Wu"], "x": [0.0, 2.0]})
    model = build_tree(Split("x", 1.0, Leaf(0.0), Leaf(1.0)), rows)
    database.load(rows[["x"]])
    text = to_sql(model, database.dialect)
    assert database.evaluate(text) == [0, 1]
    assert "Lee" not in text


def test_a_forest_can_choose_among_many_classes(database):
    rows = pd.DataFrame({"x": np.arange(130.0).repeat(2)})
    model = CustomRandomForestClassifier(2, max_depth=2, random_state=0).fit(rows, rows["x"].astype(int))
    database.load(rows[::9])
    assert database.evaluate(to_sql(model, database.dialect)) == model.predict(rows[::9]).tolist()


def test_a_column_that_the_table_lacks_is_an_error_in_sqlite_too():
    with (
        open_database("sqlite") as database,
        pytest.raises(sqlite3.OperationalError, match="no such column: x"),
    ):
        database.load(pd.DataFrame({"other": [1.0]}))
        database.evaluate(sql(staircase([1.0]), "sqlite"))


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
