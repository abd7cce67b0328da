"""Values that a careless reading would merge, reorder or take for missing."""

import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

LONG = 2**60


@pytest.fixture
def predictions(run, tmp_path, monkeypatch):
    """Fit a stump on one column, and predict the same values or new ones."""
    monkeypatch.chdir(tmp_path)

    def save(table, name):
        (table.to_parquet if name.endswith(".parquet") else table.to_csv)(name, index=False)
        return name

    def fit_and_predict(x, y, suffix, new=None, new_suffix=None, options=""):
        train = save(pd.DataFrame({"x": x, "y": y}), "train" + suffix)
        run(f"fit {train} --target y --keep x --max-depth 1 --cv 0 -o model.json {options}")
        asked = save(pd.DataFrame({"x": x if new is None else new}), "new" + (new_suffix or suffix))
        return run(f"predict model.json {asked}").table()["prediction"].tolist()

    return fit_and_predict


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("start", [LONG, -LONG, 2**63, Decimal(LONG), Decimal(2**70)])
def test_long_whole_numbers_are_told_apart(predictions, start, suffix):
    assert predictions([start + 1, start + 2] * 3, ["a", "b"] * 3, suffix) == ["a", "b"] * 3


@pytest.mark.parametrize("new_suffix", [".csv", ".parquet"])
def test_a_long_whole_number_is_never_rounded_across_a_threshold(predictions, run, new_suffix):
    x = [10**18 - 4000, 10**18 + 4000]
    assert predictions(x, ["a", "b"], ".parquet", [10**18, 10**18 + 999], new_suffix) == ["a", "b"]
    Path("new.csv").write_text(f"x\n{10**18 + 1}\n")
    run("predict model.json new.csv", error="too long to be told apart")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_long_whole_numbers_are_kept_as_labels(predictions, suffix):
    y = [LONG + 1, LONG + 4001] * 3
    assert predictions([0, 1] * 3, y, suffix) == y


@pytest.mark.parametrize("levels", [["low", "fair", "good", "top"], ["9", "10", "11", "100"]])
@pytest.mark.parametrize("unseen", [0, 3])
def test_an_ordered_parquet_column_is_cut_in_its_order(predictions, levels, unseen):
    x = pd.Categorical([levels[1], levels[2], levels[2]], levels, ordered=True)
    answers = predictions(x, [0, 1, 1], ".parquet", [levels[unseen]], ".csv", "--increasing x")
    assert answers == [unseen > 0]


def test_another_spelling_finds_its_category(predictions):
    x, y = ["male", "female", "female"], ["m", "f", "f"]
    assert predictions(x, y, ".csv", ["Male", " MALE ", "male.", "boat"]) == ["m", "m", "m", "f"]
    assert predictions(["1", "2", "2"], y, ".parquet", [1, 2]) == ["m", "f"]
    assert predictions(["1", "2", "2"], y, ".parquet", [1.0, 2.0]) == ["m", "f"]


def test_numbers_are_categories_only_when_asked(predictions, run):
    x = np.arange(600) % 30 / 4
    y = (np.arange(600) % 2).tolist()
    assert predictions(x, y, ".csv", options="--text x") == y
    texts = [f"{value}%" for value in x]
    assert predictions(texts, (x > 5) * 1, ".parquet", ["0.1%", "99%"]) == [0, 1]
    Path("train.csv").write_text("x,y\n" + "".join(f"{value},a\n" for value in [*x, "dunno"]))
    run("fit train.csv --target y", error="'dunno', where a number should be")


@pytest.mark.parametrize("name", ["model.json", "model.npz"])
def test_a_model_holds_no_value_of_a_column_that_it_does_not_split_on(loans, run, name):
    loans.assign(owner=["Secret Smith", "Secret Jones"] * 150).to_csv("loans.csv", index=False)
    run(f"fit loans.csv --target bad --max-depth 1 --cv 0 -o {name}")
    if zipfile.is_zipfile(name):
        with zipfile.ZipFile(name) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
    else:
        content = Path(name).read_bytes()
    assert b"owner" in content
    assert b"Secret" not in content
    assert run(f"predict {name} loans.csv").err == ""
