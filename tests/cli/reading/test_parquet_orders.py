import pandas as pd
import polars as pl
import pytest

from treesmith.cli.reading.data_file import open_data

LEVELS = ("none", "low", "élevé", "it's top", *(f"grade {k}" for k in range(300, 0, -1)))
VALUES = ["élevé", "low", None, "grade 7"] * 3


def orders_in(path):
    with open_data(str(path), [], "utf-8", None) as file:
        return file.declared_orders()


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in (None, "snappy", "gzip", "brotli", "lz4", "zstd")),
        {"row_group_size": 5, "write_page_checksum": True, "data_page_version": "2.0"},
    ],
)
def test_the_order_has_every_category_however_the_file_was_written(tmp_path, options):
    ordered = pd.Categorical(VALUES, LEVELS, ordered=True)
    table = pd.DataFrame(
        {"nested": [{"a": 1, "b": 2}] * 12, "plain": ordered.as_unordered(), "it's": ordered}
    )
    table.to_parquet(tmp_path / "data.parquet", **options)
    assert orders_in(tmp_path / "data.parquet") == {"it's": LEVELS}


def test_a_polars_enum_is_ordered(tmp_path):
    pl.DataFrame({"x": pl.Series(VALUES, dtype=pl.Enum(LEVELS))}).write_parquet(tmp_path / "data.parquet")
    assert orders_in(tmp_path / "data.parquet") == {"x": LEVELS}


def test_an_order_that_the_file_has_lost_is_reported_and_not_guessed(tmp_path, run):
    table = pd.DataFrame({"x": pd.Categorical(VALUES, LEVELS, ordered=True), "y": [0, 1] * 6})
    table.to_parquet(tmp_path / "data.parquet", use_dictionary=False)
    assert "in no order" in run("fit --target y --cv 0", str(tmp_path / "data.parquet")).out
