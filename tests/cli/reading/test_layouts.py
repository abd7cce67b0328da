"""Files whose header, encoding or cells are unusual, from the command line."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "fit data.csv --cv 0 --max-depth 1 -o model.json"


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Forty rows in which `bad` is whether `age` is above 40. Only row 26 holds a 3."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    age, months = rng.integers(20, 60, 40), rng.integers(10, 99, 40)
    months[25] = 3
    home = rng.choice(["own", "rent"], 40)
    return pd.DataFrame({"bad": (age > 40) * 1, "age": age, "home": home, "months": months})


@pytest.mark.parametrize("target", ["3", "0", "1", "own", "rent", "bad"])
@pytest.mark.parametrize("separator", [",", ";", " "])
def test_a_row_of_data_is_never_taken_for_the_header(table, run, target, separator):
    table.to_csv("data.csv", index=False, header=False, sep=separator)
    run(f"{FIT} --target {target}", error="seems to have no header")


def test_a_file_without_a_header_is_read_whole_and_predicted_with_or_without_its_target(table, run):
    table["months"] = table["months"].mask(table.index < 2)
    table.to_csv("data.csv", index=False, header=False)
    assert "Read 40 rows" in run(f"{FIT} --no-header --target 0 --drop column3").out
    for columns in (list(table), ["age", "home", "months"], ["age", "home"]):
        table[columns].to_csv("new.csv", index=False, header=False)
        assert list(run("predict model.json new.csv --no-header").table()["prediction"]) == list(table["bad"])
    assert "accuracy: 1," in run("evaluate model.json data.csv --no-header").out
    run("predict model.json data.csv", error="--no-header")
    table[["age"]].to_csv("new.csv", index=False, header=False)
    run("predict model.json new.csv --no-header", error="has 1 columns and no header")


def test_data_above_the_header_is_not_skipped_unless_asked(table, run):
    Path("data.csv").write_text(table[:5].to_csv(index=False, header=False) + table[5:].to_csv(index=False))
    run(f"{FIT} --target bad", error="rows like data above its header")
    assert "Read 35 rows" in run(f"{FIT} --target bad --header").out


@pytest.mark.parametrize("names", [["0", "1", "2"], ["2019", "2020", "2021"], ["bad", "17", "42"]])
def test_names_may_be_numbers(table, run, names):
    table.drop(columns="home").set_axis(names, axis=1).to_csv("data.csv", index=False)
    assert "Read 40 rows" in run(f"{FIT} --target {names[0]}").out


def test_a_header_that_pandas_made_up_is_found_above_its_index(table, run):
    table.drop(columns="home").set_axis(range(3), axis=1).to_csv("data.csv")
    assert "Read 40 rows" in run(f"{FIT} --target 2").out


def test_single_spaces_separate_cells(table, run):
    table.to_csv("data.csv", index=False, sep=" ")
    run(f"{FIT} --target bad")
    assert list(run("predict model.json data.csv").table()["prediction"]) == list(table["bad"])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda table: table.to_string(index=False), "lined up with spaces"),
        (lambda table: table.to_csv(sep="\t", index_label=False), "row name"),
        (lambda table: table.to_csv(index=False).replace("\n", "\nY,X1,X2,X3\n", 1), "second header"),
        (lambda table: table.to_csv(sep=" ", index_label=False), "row name"),
        (
            lambda table: table[["bad", "home"]].to_csv(index=False).replace("\n", "\nLate,Owns\n", 1),
            "second",
        ),
        (lambda table: "@relation r\n@attribute bad {0,1}\n@data\n" + table.to_csv(header=False), "ARFF"),
        (lambda table: table.to_json(orient="records", lines=True), "holds JSON"),
        (lambda table: table.to_json(orient="records"), "holds JSON"),
        (lambda table: "".join(f"{row.bad} 1:{row.age} 2:0.5\n" for row in table.itertuples()), "libsvm"),
    ],
)
def test_another_layout_is_refused_by_its_cause(table, run, write, cause):
    Path("data.csv").write_text(write(table))
    run(f"{FIT} --target bad", error=cause)


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1252", "5 € – “own”"), ("Shift_JIS", "持ち家"), ("utf-16", "café")]
)
@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_any_encoding_that_python_knows_is_read(table, run, encoding, word, name):
    content = table.replace("own", word).to_csv(index=False).encode(encoding)
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    run(f"fit {name} --target bad", error="--encoding, such as cp1252")
    assert repr(word) in run(f"fit {name} --target bad --cv 0 --encoding {encoding}").out
    run(f"fit {name} --target bad --encoding ascii", error="the text is not ascii")
    run(f"fit {name} --target bad --encoding ansi-ish", error="no text encoding 'ansi-ish'")


@pytest.mark.parametrize("form", ["{}xx", "{}A", "AB {}"])
def test_codes_with_letters_are_categories_and_amounts_with_units_are_not(table, run, form):
    codes = 100 + table.index % 20
    table.assign(code=codes.map(form.format)).to_csv("data.csv", index=False)
    assert "text, 20 categories" in run(f"{FIT} --target bad").out
    table.assign(code=codes.map("{}cm".format)).to_csv("data.csv", index=False)
    run(f"{FIT} --target bad", error="a number with a unit")


@pytest.mark.parametrize(
    "form",
    [
        *("%b-%Y", "%B %Y", "%b%Y", "%Y-%m", "%m/%Y", "%Y-%b", "%b-%y", "%YQ{quarter}", "Q{quarter} %Y"),
        *("%d%b%Y", "%d%b%y", "%d%b%Y:%H:%M:%S", "%a, %d %b %Y", "%B 1st, %Y", "%Y-%b-%d", "%d/%b/%Y"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%d %b %Y %H:%M GMT+0000"),
        *("%a %b  1 %H:%M:%S %Y", "%a %b %d %H:%M:%S +0000 %Y", "%a %b %d %H:%M:%S UTC %Y"),
    ],
)
def test_months_quarters_and_dates_with_names_are_dates(table, run, form):
    days = pd.date_range("1998-01-01", periods=40, freq="QS")
    texts = [day.strftime(form.format(quarter=day.quarter)) for day in days]
    pd.DataFrame({"day": texts, "late": days.year > 2001}).to_csv("data.csv", index=False)
    assert "date, 1998-01-01 to 2007-10-01" in run(f"{FIT} --target late").out
    Path("new.csv").write_text(pd.DataFrame({"day": texts[-2:]}).to_csv(index=False))
    assert list(run("predict model.json new.csv").table()["prediction"]) == [True, True]


def test_seasons_are_no_months_and_two_digits_after_a_month_are_in_doubt(table, run):
    seasons = [f"20{year:02}-{year + 1:02}" for year in range(5, 15)]
    table.assign(season=seasons * 4).to_csv("data.csv", index=False)
    assert "text, 10 categories" in run(f"{FIT} --target bad").out
    table.assign(issued=["Dec-11", "Jan-12"] * 20).to_csv("data.csv", index=False)
    run(f"{FIT} --target bad", error="a day or a year")
    assert "date, 2011-12-01 to 2012-01-01" in run(f"{FIT} --target bad --dates dmy").out


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_byte_order_mark_is_named(table, run, encoding):
    Path("data.csv").write_bytes(table.to_csv(index=False).encode(encoding))
    run(f"{FIT} --target bad", error="NUL bytes, as UTF-16 text does; give its --encoding")
    assert "Read 40 rows" in run(f"{FIT} --target bad --encoding {encoding}").out


def test_a_number_above_its_like_is_data_though_the_words_beside_it_are_new(table, run):
    rows = table[["age", "home"]].assign(bad=table["bad"].map({0: "no", 1: "yes"}))
    rows.to_csv("data.csv", index=False, header=["85", "purple", "maybe"])
    run(f"{FIT} --target maybe", error="seems to have no header")
    for name in ("0", "2019"):
        rows.to_csv("data.csv", index=False, header=[name, "home", "bad"])
        assert "Read 40 rows" in run(f"{FIT} --target bad").out


@pytest.mark.parametrize("form", ["{} sq ft", "{} sq. ft.", "${}.5M"])
def test_a_unit_may_have_several_parts(table, run, form):
    table.assign(size=(table.index + 90).map(form.format)).to_csv("data.csv", index=False)
    run(f"{FIT} --target bad", error="a number with a unit")


@pytest.mark.parametrize("form", ["192.168.100.{}", "+447900123{}", "{} Main St"])
def test_addresses_are_categories(table, run, form):
    table.assign(address=(100 + table.index % 20).map(form.format)).to_csv("data.csv", index=False)
    assert "text, 20 categories" in run(f"{FIT} --target bad").out
