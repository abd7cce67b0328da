import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.trees import assert_same_trees
from treesmith import CustomDecisionTreeClassifier
from treesmith.data.encode import encode, learn_columns
from treesmith.data.schema import Schema

DAY = datetime.datetime(2024, 3, 1)
TABLE = {
    "number": [1.5, None, 3.0, 4.0],
    "count": [1, 2, None, 4],
    "text": ["b", "a", None, "b"],
    "flag": [True, None, False, True],
    "day": [DAY, DAY + datetime.timedelta(9), None, DAY],
}
MAKERS = {
    "pandas": pd.DataFrame,
    "nullable pandas": lambda table: pd.DataFrame(table).convert_dtypes(),
    "pandas objects": lambda table: pd.DataFrame(table, dtype=object),
    "pandas categories": lambda table: pd.DataFrame(table).astype({"text": "category"}),
    "polars": pl.DataFrame,
    "polars categories": lambda table: pl.DataFrame(table).cast({"text": pl.Categorical, "day": pl.Date}),
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
    "lists": lambda table: [list(row) for row in zip(*table.values(), strict=True)],
}


@pytest.mark.parametrize("maker", MAKERS)
def test_every_library_gives_the_same_matrix(maker):
    matrix, columns = learn_columns(MAKERS[maker](TABLE))
    start = (DAY - datetime.datetime(1970, 1, 1)).total_seconds() * 1e6
    expected = [
        [1.5, 1, 1, 1, start],
        [np.nan, 2, 0, np.nan, start + 9 * 86_400e6],
        [3, np.nan, np.nan, 0, np.nan],
        [4, 4, 1, 1, start],
    ]
    np.testing.assert_array_equal(matrix, expected)
    assert [column.kind for column in columns] == ["number", "number", "category", "boolean", "date"]
    for other in MAKERS.values():
        np.testing.assert_array_equal(encode(other(TABLE), Schema(columns)), expected)


def test_columns_are_matched_by_name():
    X = pd.DataFrame({"a": [1, 2, 3, 4], 7: [4.0, 1, 3, 2]})
    model = CustomDecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    assert model.predict(X[[7, "a"]].assign(extra="text")).tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        model.predict(X.rename(columns={"a": "b"}))


def test_dates_split_in_time_order_on_a_whole_day(capsys):
    X = pd.DataFrame({"day": pd.to_datetime(["2024-03-10", "2024-03-01", "2023-12-31", "2025-01-01"])})
    CustomDecisionTreeClassifier().fit(X, [1, 0, 0, 1]).print_tree()
    assert "day <= 2024-03-05 " in capsys.readouterr().out


def test_the_same_moment_in_another_time_zone_is_the_same_value():
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=3, freq="h", tz="Asia/Tokyo")})
    matrix, columns = learn_columns(X)
    np.testing.assert_array_equal(encode(X["at"].dt.tz_convert("UTC").to_frame(), Schema(columns)), matrix)
    with pytest.raises(ValueError, match="'at' holds dates without a time zone"):
        encode(X["at"].dt.tz_localize(None).to_frame(), Schema(columns))


@pytest.mark.parametrize("features", [["zip"], [0], [True, False]])
def test_numbers_can_be_declared_categories(features):
    columns = learn_columns(pd.DataFrame({"zip": [30, 10, None], "x": [1, 2, 3]}), features)[1]
    assert columns[0].categories == (10, 30)
    np.testing.assert_array_equal(encode([[10, 0], [20, 0], [30, 0]], Schema(columns))[:, 0], [0, np.nan, 1])
    assert np.isnan(encode([[np.inf, 0]], Schema(columns))[0, 0])


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (["007", "008"], [7, 8], "'c' holds values like 7, but the model's categories are like '007'"),
        ([1, 2], ["1", "two"], "'c' should hold numbers, but row 1 has 'two'"),
        ([DAY, DAY], [1, 2], "'c' holds numbers, but the model expects dates"),
    ],
)
def test_a_column_of_the_wrong_type_is_refused(trained, given, message):
    schema = Schema(learn_columns(pd.DataFrame({"c": trained}))[1])
    with pytest.raises(ValueError, match=message):
        encode(pd.DataFrame({"c": given}), schema)


def test_a_stray_word_does_not_turn_numbers_into_categories():
    with pytest.raises(ValueError, match="'c' should hold numbers, but row 2 has 'N/A'"):
        learn_columns(pd.DataFrame({"c": [1.5, 2, "N/A"]}))


def test_memory_order_and_number_type_change_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 200, (500, 6)), rng.integers(0, 2, 500)
    expected = CustomDecisionTreeClassifier().fit(X.astype(float), y)
    for other in (
        X,
        X.astype(np.uint8),
        np.asfortranarray(X, np.float32),
        np.repeat(X * 1.0, 2, axis=1)[:, ::2],
    ):
        model = CustomDecisionTreeClassifier().fit(other, y)
        assert_same_trees(model, expected)
        np.testing.assert_array_equal(model.apply(other), expected.apply(X))


def test_a_level_that_no_row_has_is_no_category():
    table = pd.DataFrame({"size": pd.Categorical([1, 3], categories=[1, 2, 3, "other"])})
    assert learn_columns(table)[1][0].categories == (1, 3)
    assert encode(table, Schema(learn_columns(pd.DataFrame({"size": [0.5]}))[1])).tolist() == [[1], [3]]


@pytest.mark.parametrize("last", [None, 7])
@pytest.mark.parametrize(
    "make", [pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns, dtype="Int64")]
)
def test_codes_too_long_for_a_float_stay_apart(make, last):
    table = make({"shop": [2**60, 2**60 + 1, last], "town": [None] * 3})
    matrix, columns = learn_columns(table, ["shop"])
    assert columns[0].categories[-2:] == (2**60, 2**60 + 1)
    assert matrix[1, 0] == matrix[0, 0] + 1


@pytest.mark.parametrize(
    "days", [[DAY.date()], [DAY], pd.DatetimeIndex([DAY], tz="Europe/Paris")], ids=["date", "naive", "zoned"]
)
def test_dates_that_were_categories_are_known_as_plain_dates(days):
    columns = learn_columns(pd.DataFrame({"day": pd.Categorical(days)}))[1]
    assert encode(pd.DataFrame({"day": days}), Schema(columns)).tolist() == [[0]]


def test_an_offset_in_the_text_of_a_date_is_a_time_zone():
    text = pd.DataFrame({"day": ["2024-03-01T02:00+02:00"]})
    matrix, zoned = learn_columns(pd.DataFrame({"day": pd.DatetimeIndex([DAY], tz="UTC")}))
    assert encode(text, Schema(zoned)) == matrix
    with pytest.raises(ValueError, match="expects dates without a time zone"):
        encode(text, Schema(learn_columns(pd.DataFrame({"day": [DAY]}))[1]))
    with pytest.raises(ValueError, match="both with and without"):
        encode(pd.DataFrame({"day": ["2024-03-01T02:00+02:00", "2024-03-01"]}), Schema(zoned))


def test_an_arrow_dictionary_keeps_the_type_of_its_levels():
    table = pa.table({"size": pa.array([10, None, 9]).dictionary_encode()})
    assert learn_columns(table)[1][0].categories == (9, 10)


def test_durations_in_an_array_do_not_pass_for_categories():
    with pytest.raises(TypeError, match="Column 0 holds timedelta64"):
        learn_columns(np.array([[1], [2]], "m8[D]"))


@pytest.mark.parametrize("value", [datetime.time(9, 30), datetime.timedelta(3)])
def test_times_of_day_and_durations_as_objects_do_not_pass_for_categories(value):
    with pytest.raises(TypeError, match=f"Column 'c' holds {type(value).__name__} values"):
        learn_columns(pd.DataFrame({"c": [value, None]}, dtype=object))


def test_a_lone_index_for_categorical_features_is_told_to_be_a_list():
    with pytest.raises(ValueError, match=r"categorical_features is 0.*a list"):
        learn_columns([[1]], 0)


def test_a_list_of_pandas_rows_is_matched_by_name():
    X = pd.DataFrame({"a": [1, 2], "b": [0, 0]})
    model = CustomDecisionTreeClassifier().fit(X, [0, 1])
    assert model.predict([row for _, row in X[["b", "a"]].iterrows()]).tolist() == [0, 1]


def test_dates_are_the_same_labels_in_any_unit():
    X, y = [[0], [1]], np.array(["2024-01-01", "2024-01-02"], "datetime64[D]")
    model = CustomDecisionTreeClassifier().fit(X, y).refit(X, y[::-1].astype("datetime64[ns]"))
    np.testing.assert_array_equal(model.predict(X), y[::-1])
