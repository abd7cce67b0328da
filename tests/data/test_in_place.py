"""Columns that are read where they lie give the numbers that their plain values do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.data.encode import encode, encode_in_place, learn_columns
from treesmith.data.encoded import as_matrix
from treesmith.data.schema import Column, Schema

N_ROWS = 3001
LEVELS = [f"level {k:03}" for k in range(200)]


def plain_table(levels):
    rng = np.random.default_rng(0)
    table = {
        "text": rng.choice(levels, N_ROWS).tolist(),
        "text with gaps": rng.choice(np.array([*levels[3:9], None]), N_ROWS).tolist(),
        "whole": rng.integers(-100, 100, N_ROWS).tolist(),
        "whole with gaps": rng.choice(np.array([1, 2, 70, None]), N_ROWS).tolist(),
        "quarters": (rng.integers(-9, 9, N_ROWS) / 4).tolist(),
    }
    return table, [list(row) for row in zip(*table.values(), strict=True)]


def polars_table(table, text_type):
    types = text_type, text_type, pl.Int8, pl.Int64, pl.Float32
    frame = pl.DataFrame(table, dict(zip(table, types, strict=True)))
    return pl.concat([frame[:1000], frame[1000:]], rechunk=False)


MAKERS = {
    "pandas": lambda table: pd.DataFrame(table).astype(dict.fromkeys(list(table)[:2], "category")),
    "Polars text": lambda table: polars_table(table, pl.String),
    "Polars categories": lambda table: polars_table(table, pl.Categorical),
    "Polars narrow categories": lambda table: polars_table(
        table, pl.Categorical(pl.Categories.random("", pl.UInt8))
    ),
    "Polars enum": lambda table: polars_table(table, pl.Enum(LEVELS[::-1])),
}


@pytest.mark.parametrize("maker", MAKERS)
def test_a_table_with_gaps_and_new_categories_is_read_as_its_plain_values(maker):
    table, rows = plain_table(LEVELS)
    schema = Schema(learn_columns(pd.DataFrame(plain_table(LEVELS[:150])[0]))[1])
    frame = MAKERS[maker](table)
    for part in (slice(None), slice(7, 2000), slice(5, 6)):
        np.testing.assert_array_equal(
            as_matrix(encode_in_place(frame[part], schema)), encode(rows[part], schema)
        )
    assert encode(frame[:0], schema).shape == (0, 5)


@pytest.mark.parametrize("maker", MAKERS)
def test_a_long_table_and_a_few_of_its_rows_get_the_same_predictions(maker):
    table, rows = plain_table(LEVELS)
    y = np.random.default_rng(0).normal(size=N_ROWS)
    forest = CustomRandomForestRegressor(40, max_depth=6, random_state=0).fit(
        pd.DataFrame(table)[:200], y[:200]
    )
    expected = np.concatenate([forest.predict(rows[start : start + 9]) for start in range(0, 300, 9)])
    np.testing.assert_array_equal(forest.predict(MAKERS[maker](table))[: len(expected)], expected)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_long_table_of_numbers_is_not_copied_and_is_still_checked(library):
    X = library({"a": np.arange(N_ROWS), "b": np.ones(N_ROWS)})
    tree = CustomDecisionTreeRegressor(2).fit(X, np.arange(N_ROWS) * 1.0)
    assert np.shares_memory(encode_in_place(X, tree.model_.schema).columns[0].array, X["a"].to_numpy())
    with pytest.raises(ValueError, match="'b' should hold numbers, but row 0"):
        tree.predict(library({"a": np.arange(N_ROWS), "b": ["x"] * N_ROWS}))
    with pytest.warns(UserWarning, match="'a' has no values"):
        tree.predict(library({"a": np.full(N_ROWS, np.nan), "b": np.ones(N_ROWS)}))


def test_the_levels_of_other_polars_columns_are_not_taken_for_a_columns_own():
    kind = pl.Categorical(pl.Categories.random())
    other = pl.Series(["2024-03-01", "2024-03-01T00:00+02:00", "A ", "a"], dtype=kind)
    days = pl.DataFrame({"c": pl.Series(["2024-03-01", "1970-01-01"], dtype=other.dtype)})
    assert learn_columns(days)[1][0].categories == ("1970-01-01", "2024-03-01")
    assert encode(days, Schema((Column("c", "date"),)))[1] == 0


def test_a_misspelling_is_found_after_many_known_rows():
    X = pd.DataFrame({"c": pd.Categorical(["a"] * 50 + ["new", "B "])})
    matrix = encode(X, Schema((Column("c", "category", ("a", "b")),)))
    np.testing.assert_array_equal(matrix[-3:, 0], [0, np.nan, 1])
