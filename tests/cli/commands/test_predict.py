import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.random_trees import random_model, random_rows
from treesmith import CustomDecisionTreeClassifier, load, save, to_rules
from treesmith.estimators.restore import as_estimator


@pytest.fixture
def model(loans, run):
    run("fit loans.csv --target bad --max-depth 3 --cv 0 -o model.json")
    return load("model.json")


def test_answers_probabilities_and_reasons_are_the_library_s(loans, model, run):
    table = run("predict model.json loans.csv --probabilities --reasons --copy LoanId").table()
    assert list(table) == ["LoanId", "prediction", "probability_0", "probability_1", "leaf", "reason"]
    assert table["LoanId"].tolist() == loans["LoanId"].tolist()
    assert table["prediction"].tolist() == model.predict(loans).tolist()
    assert table["probability_1"].tolist() == pytest.approx(model.predict_proba(loans)[:, 1], rel=1e-14)
    rules = to_rules(model).set_index("leaf")
    assert table["reason"].tolist() == rules["rule"][table["leaf"]].tolist()
    assert table["leaf"].value_counts().to_dict() == rules["rows"].to_dict()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("seed", range(6))
def test_any_model_predicts_from_a_file_as_from_a_table(loans, run, seed, suffix):
    estimator = as_estimator(random_model(seed))
    save(estimator, "model.npz")
    rows = random_rows(estimator.model_, 100, seed)
    rows = rows[rows["name"] != ""].rename(columns=str)  # in a CSV file, an empty cell is a missing value
    getattr(rows, f"to_{suffix}")(f"rows.{suffix}", index=False)
    run(f"predict model.npz rows.{suffix} -o answers.parquet")
    assert (
        pd.read_parquet("answers.parquet").to_numpy().ravel().tolist()
        == estimator.predict(rows).ravel().tolist()
    )


def test_a_code_stays_text_even_where_the_new_file_looks_like_numbers(loans, model, run):
    for code in ("007", "7"):
        rows = loans.assign(branch=code)
        rows.to_csv("new.csv", index=False)
        assert (
            run("predict model.json new.csv").table()["prediction"].tolist() == model.predict(rows).tolist()
        )
    assert (model.predict(loans.assign(branch="007")) != model.predict(loans.assign(branch="7"))).any()


def test_extra_columns_are_ignored_and_missing_ones_are_named(loans, model, run):
    clean = run("predict model.json loans.csv").out
    loans.iloc[:, ::-1].assign(note="1,5 or so").to_csv("new.csv", index=False)
    assert run("predict model.json new.csv").out == clean
    loans.drop(columns=["income", "home"]).to_csv("new.csv", index=False)
    run("predict model.json new.csv", error="no columns 'income', 'home'")


def test_unseen_categories_are_counted_aloud(loans, model, run):
    loans.assign(branch=["boat"] * 2 + ["007"] * 298).to_csv("new.csv", index=False)
    assert (
        "in 2 rows, 'branch' is a category that the model never saw, such as 'boat'"
        in run("predict model.json new.csv").err
    )


def test_rows_keep_their_order_across_batches_and_a_late_fault_leaves_the_old_output(
    loans, model, run, monkeypatch
):
    monkeypatch.setattr("treesmith.cli.reading.data_file.MAX_BATCH_ROWS", 2048)
    many = loans.sample(7000, replace=True, random_state=0)
    many.to_csv("many.csv", index=False)
    run("predict model.json many.csv -o out.csv")
    written = Path("out.csv").read_text()
    assert written.split() == ["prediction", *map(str, model.predict(many))]
    with open("many.csv", "a") as file:
        file.write("1,unknown,7,own,2024-01-01,100,0\n")
    run("predict model.json many.csv -o out.csv", error="data row 7001: column 'income' has 'unknown'")
    assert Path("out.csv").read_text() == written


def test_a_file_of_no_rows_gives_just_the_header(loans, model, run):
    loans[:0].to_csv("none.csv", index=False)
    assert run("predict model.json none.csv --reasons").out == "prediction,leaf,reason\n"


def test_the_output_s_name_chooses_its_format(model, run):
    text = run("predict model.json loans.csv --probabilities").out
    run("predict model.json loans.csv --probabilities -o out.tsv.gz")
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()).decode() == text.replace(",", "\t")
    run("predict model.json loans.csv -o loans.csv", error="is also an input")
    run("predict model.json loans.csv -o absent/out.csv", error="there is no folder")
    run("predict model.json loans.csv --probabilities -o out.pq")
    assert list(pd.read_parquet("out.pq")) == text.split()[0].split(",")


@pytest.mark.parametrize("ending", ["xlsx", "json", "csv.zst", "parquet.gz", "jsonl.gz", "zip", "feather"])
def test_no_csv_is_written_under_the_name_of_another_format(model, run, ending):
    run(f"predict model.json loans.csv -o out.{ending}", error=f"Cannot write out.{ending}")


def test_no_text_of_the_user_s_becomes_a_formula(loans, run):
    table = pd.DataFrame({"=x": [1, 2, 3, 4], "@note": ["+1+1", "-5", 'a,"b"\nc', "\t=1"]})
    save(CustomDecisionTreeClassifier().fit(table[["=x"]], ["=A1", "=A1", "-B", "-B"]), "model.json")
    table.to_csv("new.csv", index=False)
    rows = list(csv.reader(io.StringIO(run("predict model.json new.csv --reasons --copy @note").out)))
    assert rows[:2] == [["'@note", "prediction", "leaf", "reason"], ["'+1+1", "'=A1", "2", "'=x <= 2"]]
    assert [row[0] for row in rows[2:]] == ["-5", 'a,"b"\nc', "'\t=1"]


def test_known_costs_overrule_the_leaves(loans, run):
    run("fit loans.csv --target bad --metric cost:fp=900,fn=amount --max-depth 1 --cv 0 -o model.json")
    model, answers = (
        load("model.json"),
        run("predict model.json loans.csv --known-costs").table()["prediction"],
    )
    assert (
        answers.tolist() == model.predict(loans, loans[["amount"]]).tolist() != model.predict(loans).tolist()
    )


@pytest.mark.parametrize("header", ["", "a,b\n", "0,1\n"])
def test_a_tree_without_names_takes_the_columns_in_order(loans, run, header):
    save(CustomDecisionTreeClassifier().fit(np.array([[0, 1], [0, 3]]), ["low", "high"]), "model.json")
    Path("new.csv").write_text(header + "9,1\n0,5\n")
    assert run("predict model.json new.csv").out == "prediction\nlow\nhigh\n"
    run("predict model.json loans.csv", error="must hold just its 2 features")


def test_a_damaged_note_in_the_model_is_named(model, run):
    document = json.loads(Path("model.json").read_text())
    document["params"]["settings"]["command_line"] = {"units": 3}
    Path("model.json").write_text(json.dumps(document))
    run("predict model.json loans.csv", error="settings.command_line.units")


def test_what_a_model_cannot_give_is_refused(loans, run):
    run("fit loans.csv --target amount --trees 2 --cv 0 -o model.npz")
    run("predict model.npz loans.csv --reasons", error="needs a single tree")
    run("predict model.npz loans.csv --probabilities", error="needs a classifier")
    run("predict model.npz loans.csv --known-costs", error="whose costs are columns")


@pytest.mark.parametrize("matrix", ['[[0,900],["Amount",0]]', '{"approve":[0,"amount"],"decline":[900,0]}'])
def test_the_columns_in_a_matrix_are_known_costs_and_no_features(loans, run, matrix):
    run(f"fit loans.csv --target bad --metric cost:matrix={matrix} --max-depth 1 --cv 0 -o model.json")
    run("evaluate model.json loans.csv")
    model = load("model.json")
    assert "amount" not in model.feature_names_in_
    answers = run("predict model.json loans.csv --known-costs").table()["prediction"].tolist()
    assert answers == model.predict(loans, loans[["amount"]]).tolist() != model.predict(loans).tolist()


def test_only_the_columns_that_splits_use_are_read_but_a_row_of_units_is_still_refused(loans, run):
    run("fit loans.csv --target bad --features income,amount --max-depth 1 --cv 0 -o model.json")
    clean = run("predict model.json loans.csv").out
    loans.assign(amount=[1, *["unknown"] * 299]).to_csv("new.csv", index=False)
    assert run("predict model.json new.csv").out == clean
    Path("new.csv").write_text(loans.to_csv(index=False).replace("\n", "\n,,,,,euros,\n", 1))
    run("predict model.json new.csv", error="data row 1: column 'amount' has 'euros'")


def test_a_tree_of_one_leaf_answers_every_row(loans, run):
    run("fit loans.csv --target bad --ccp-alpha 1 --cv 0 -o model.json")
    assert len(run("predict model.json loans.csv").table()) == len(loans)


def test_parquet_output_keeps_the_names_types_and_order_of_copied_columns(loans, model, run, monkeypatch):
    monkeypatch.setattr("treesmith.cli.reading.data_file.MAX_BATCH_ROWS", 128)
    name = '=it\'s"{0}"'
    rows = loans.assign(**{name: [[k, 2**60] for k in range(300)], "note": ["=1", None] * 150})
    rows.to_parquet("new.parquet")
    run(f"predict model.json new.parquet --copy LoanId,opened,note,{name} -o it's[1].parquet")
    written = pd.read_parquet(io.BytesIO(Path("it's[1].parquet").read_bytes()))
    assert written.pop("prediction").tolist() == model.predict(loans).tolist()
    assert written.pop(name).map(list).tolist() == rows[name].tolist()
    pd.testing.assert_frame_equal(written, rows[["LoanId", "opened", "note"]])


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (np.array([False, True]), ["false", "true"]),
        (np.array([1, 2], np.float32), ["1", "2"]),
        (np.array([1, 2**63 + 1], np.uint64), ["1", str(2**63 + 1)]),
        (np.array(["2024-01-01", "2024-02-01"], "datetime64[D]"), ["2024-01-01", "2024-02-01"]),
    ],
)
def test_labels_of_any_type_are_written(loans, run, labels, texts):
    save(CustomDecisionTreeClassifier().fit(pd.DataFrame({"x": [1, 2]}), labels), "model.npz")
    Path("new.csv").write_text("x\n1\n2\n")
    assert run("predict model.npz new.csv").out.split() == ["prediction", *texts]
