"""A new file is read as the training file was, and neither is read by a guess."""

import numpy as np
import pandas as pd
import pytest

AMOUNTS = np.arange(1001, 6000, 25)
Y = np.where(AMOUNTS > 3500, "hi", "lo").tolist()
GROUPED = [f"{amount:,}".replace(",", ".") for amount in AMOUNTS]
DAYS = pd.date_range("2019-01-01", periods=200, freq="8D")
FIT = "fit train.csv --target y --max-depth 1 --cv 0 -o model.json"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, sep=",", **columns):
    pd.DataFrame(columns).to_csv(name, sep=sep, index=False)


def predicted(run, options="", name="new.csv"):
    return run(f"predict model.json {name} {options}").table()["prediction"].tolist()


@pytest.mark.parametrize("sep", [",", ";", "\t"])
@pytest.mark.parametrize(("cents", "options"), [("", "--decimal ,"), (",50", "")])
def test_the_decimal_mark_is_remembered(run, sep, cents, options):
    write("train.csv", sep, x=[text + cents for text in GROUPED], y=Y)
    run(f"{FIT} {options}")
    write("new.csv", sep, x=GROUPED, y=Y)
    assert predicted(run) == Y
    assert run("evaluate model.json new.csv").out == run("evaluate model.json train.csv").out
    assert set(predicted(run, "--decimal .")) == {"lo"}
    write("new.csv", sep, x=AMOUNTS + 0.5, y=Y)
    assert predicted(run) == Y


def test_only_the_models_columns_show_that_a_file_has_the_other_mark(run):
    write("train.csv", "\t", x=GROUPED, z="0,5", y=Y)
    run(FIT)
    write("new.csv", x=["4.001"], z="0.5")
    assert predicted(run) == ["lo"]
    write("new.csv", x=["4.001"], z="1", version="2.5")
    run("predict model.json new.csv", error="--decimal")


def test_each_column_keeps_its_own_mark(run):
    write("train.csv", x=[text + ",50" for text in GROUPED], z=0.5, y=Y)
    run(FIT)
    write("new.csv", x=["4.001"], z=0.5)
    assert predicted(run) == ["hi"]


def test_a_comma_stays_in_doubt_if_training_had_none(run):
    write("train.csv", x=AMOUNTS + 0.5, y=Y)
    run(FIT)
    write("new.csv", x=["4,001"], y="hi")
    run("predict model.json new.csv", error="--decimal")


@pytest.mark.parametrize(
    "days", [DAYS, pd.date_range("2005-01-01", periods=200, freq="MS")], ids=["weekly", "monthly"]
)
@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d %H:%M"])
def test_a_year_of_two_digits_is_not_taken_for_a_day(run, days, form):
    write("train.csv", x=days.strftime(form), y=Y)
    run(FIT, error="--dates ymd")
    assert f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}" in run(f"{FIT} --dates ymd").out
    assert predicted(run, name="train.csv") == Y
    write("new.csv", x=days.strftime(form), y=Y)
    write("train.csv", x=days, y=Y)
    run(FIT)
    run("predict model.json new.csv", error="--dates ymd")
    run(f"{FIT} --dates ymd")
    assert predicted(run) == Y


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%y", "%m/%d/%y", "%d-%b-%y %I.%M.%S.000000 %p", "%Y. %m. %d.", "%d. %m. %Y", "%Y年%m月%d日"],
)
def test_dates_whose_cells_settle_their_order_are_read(run, form):
    write("train.csv", x=DAYS.strftime(form), y=Y)
    assert "date, 2019-01-01 to 2023-05-12" in run(FIT).out
    write("new.csv", x=DAYS[[2, -1]].strftime(form), y="")
    assert predicted(run) == ["lo", "hi"]


def test_dates_in_an_unknown_form_are_not_called_identifiers(run):
    write("train.csv", x=DAYS.strftime("%d du %m, %Y"), z=AMOUNTS, y=Y)
    assert "'01 du 01, 2019', which is not read as a date" in run(FIT).out


@pytest.mark.parametrize("last", ["9999-12-31", "9999-12-31 23:59:59.999999"])
def test_the_first_and_last_dates_of_the_calendar_are_read(run, last):
    write("train.csv", x=["0001-01-01", *DAYS[1:-1].strftime("%Y-%m-%d"), last], y=Y)
    assert "0001-01-01 to 9999-12-31" in run(FIT).out
    assert predicted(run, name="train.csv") == Y


@pytest.mark.parametrize("label", ["", "Gesamtergebnis"])
@pytest.mark.parametrize(
    "y", [AMOUNTS, AMOUNTS[:4], (AMOUNTS - 3488.4) * 1.01], ids=["many", "few", "signed"]
)
def test_a_row_of_totals_is_known_by_its_sum(run, label, y):
    regions = ["north", "south"] * (len(y) // 2)
    write("train.csv", x=regions, y=y)
    run(FIT)
    write("train.csv", x=[*regions, label], y=[*y, y.sum()])
    run(FIT, error=f"data row {len(y) + 1}: column 'y' is the sum")
    run("evaluate model.json train.csv", error="is the sum")
    write("train.csv", x=[label, *regions], y=[y.sum(), *y])
    run(FIT, error="data row 1: column 'y' is the sum")


@pytest.mark.parametrize("x", [[0, 1, 2, 3], [1, -1] * 9 + [1, 1], [0] * 20])
def test_a_sum_by_chance_is_data(run, x):
    write("train.csv", x=x, y=["a", "b"] * (len(x) // 2))
    assert f"Read {len(x)} rows" in run(FIT).out


def test_a_sum_in_one_of_hundreds_of_columns_is_chance(run):
    others = {f"z{k}": AMOUNTS[:20] for k in range(150)}
    write("train.csv", x=[*AMOUNTS[:19], AMOUNTS[:19].sum()], y=["a", "b"] * 10, **others)
    assert "Read 20 rows" in run(FIT).out


def test_na_is_a_class_only_when_asked(run):
    write("train.csv", x=AMOUNTS, y=["NA", *Y[1:]])
    run(FIT, error="has 'NA', but every row needs a target")
    assert "3 classes" in run(f"{FIT} --text y").out
    write("train.csv", x=AMOUNTS, y=["None", *Y[1:]])
    assert "3 classes" in run(FIT).out


def test_percentages_need_their_sign_in_parquet_too(run):
    write("train.csv", x=[f"{amount / 100}%" for amount in AMOUNTS], y=Y)
    run(FIT)
    pd.DataFrame({"x": [12.5]}).to_parquet("new.parquet")
    run("predict model.json new.parquet", error="'12.5', but in training it had the sign %")


@pytest.mark.parametrize(
    "cells",
    [
        [" $ -   ", " $ (1,200.50)", " $   7.00 "],
        ["-   €", "-1.200,50 €", "7 €"],
        ["R$ -", "-R$ 1200.5", "R$ 7"],
    ],
)
def test_amounts_are_read_as_ledgers_write_them(run, cells):
    write("train.csv", x=[1, 2, 3], y=cells)
    run("fit train.csv --target y --cv 0 -o model.json")
    assert predicted(run, name="train.csv") == [0, -1200.5, 7]


def test_every_printed_leaf_names_its_answer(run):
    write("train.csv", x=AMOUNTS, y=Y)
    tree = run(FIT).out
    shown = run("show model.json").out
    assert shown in tree
    assert "hi" in shown
    assert "lo" in shown


def test_a_metrics_column_is_read_as_in_training(run):
    write("train.csv", x=AMOUNTS % 7, cost=GROUPED, y=Y)
    run(f"{FIT} --metric cost:fp=3000,fn=cost --decimal ,")
    write("new.csv", x=AMOUNTS % 7, cost=AMOUNTS, y=Y)
    assert run("evaluate model.json train.csv").out == run("evaluate model.json new.csv").out
    write("train.csv", x=AMOUNTS % 7, cost=[f"{amount}%" for amount in AMOUNTS], y=Y)
    run(f"{FIT} --metric cost:fp=30,fn=cost")
    run("evaluate model.json new.csv", error="in training it had the sign %")


def test_a_missing_word_is_not_taken_for_a_category_spelt_like_it(run):
    write("train.csv", x=["NA", "NA", "EU", "na"], y=["a", "a", "b", "b"])
    run(f"{FIT} --missing na --text x")
    assert predicted(run, name="train.csv") == ["a", "a", "b", "b"]


@pytest.mark.parametrize("word", ["SW1A 1AA", "OTHER"])
@pytest.mark.parametrize("saved", ["2134", "2134.0"])
def test_codes_of_one_width_get_back_the_zeros_that_a_spreadsheet_dropped(run, word, saved):
    write("train.csv", x=["02134", "10001", word, word] * 5, y=["a", "b", "b", "b"] * 5)
    run(FIT)
    write("new.csv", x=[saved, "10001", word, word] * 5, y=["a", "b", "b", "b"] * 5)
    assert run("predict model.json new.csv") == run("predict model.json train.csv")
    assert run("evaluate model.json new.csv") == run("evaluate model.json train.csv")


def test_among_codes_of_several_widths_a_lost_zero_is_in_doubt(run):
    write("train.csv", x=["02134", "2000", "SW1A 1AA"] * 5, y=["a", "b", "b"] * 5)
    run(FIT)
    write("new.csv", x=["2000", "2134"], y="")
    run("predict model.json new.csv", error="row 2: column 'x' has '2134', which may be the category '02134'")
    assert predicted(run, "--missing 2134") == ["b", "b"]
