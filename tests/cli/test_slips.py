"""One odd cell or column changes no other row's answer."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def trained(run, loans):
    """A model of a day-first date and a number with a decimal comma."""
    rows = ["20/01/2024;1,5;early", "20/11/2024;1,5;late", "20/01/2024;7.000,5;big"]
    Path("train.csv").write_text("\n".join(["d;v;y", *rows * 4]))
    run("fit train.csv --target y --cv 0 -o model.json")

    def predict(rows, options="", error=None):
        Path("new.csv").write_text("\n".join(["d;v", *rows]))
        return run(f"predict model.json new.csv {options}", error=error)

    return predict


@pytest.mark.parametrize("options", ["", "--dates dmy"])
def test_one_date_does_not_turn_the_others_round(trained, options):
    trained(["01/12/2024;1", "12/25/2024;1"], options, error="'12/25/2024', which is not in the order dmy")
    month_first = trained(["01/12/2024;1", "12/25/2024;1", "12/26/2024;1"], options)
    assert month_first.table()["prediction"].tolist() == ["early", "late", "late"]


def test_the_order_of_dates_is_the_same_in_every_batch(trained, monkeypatch):
    monkeypatch.setattr("treesmith.cli.reading.data_file.MAX_BATCH_ROWS", 5)
    trained(["01/12/2024;1"] * 5 + ["01/13/2024;1"] * 5, error="data row 6: column 'd' is in the order mdy")


def test_one_number_does_not_overrule_the_given_mark(trained):
    trained(["20/01/2024;6.001", "20/01/2024;6.5"], "--decimal ,", error="'6.5', which does not fit")


def test_a_column_is_called_empty_only_if_all_of_it_is(trained, monkeypatch):
    monkeypatch.setattr("treesmith.cli.reading.data_file.MAX_BATCH_ROWS", 20)
    assert trained(["20/01/2024;"] * 43).err.count("'v' has no values") == 1
    assert trained(["20/01/2024;"] * 40 + ["20/01/2024;1"] * 20).err == ""


def test_the_index_that_pandas_saved_is_no_feature(run, loans):
    loans.sort_values("bad", ignore_index=True).sample(frac=0.3, random_state=0).to_parquet("part.parquet")
    assert "the index that pandas saved" in run("fit part.parquet --target bad --cv 0 -o model.json").out
    assert len(run("predict model.json loans.csv").table()) == len(loans)


def test_a_decimal_that_would_be_rounded_is_not_copied(trained, run):
    pd.DataFrame({"d": ["20/01/2024"], "v": 1, "key": Decimal("1" * 45)}).to_parquet("new.parquet")
    run("predict model.json new.parquet --copy key", error="'key' cannot be copied")
