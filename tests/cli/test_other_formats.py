"""A workbook, or JSON Lines, gives what the same table gives as CSV."""

import datetime
import gzip
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import treesmith

FIT = "--target bad --max-depth 4 --cv 0 -o"


def save(table, name, **options):
    if name.endswith(".xlsx"):
        table.to_excel(name, index=False, **options)
    else:
        table.to_json(name, orient="records", lines=True, date_format="iso")


@pytest.mark.parametrize("name", ["loans.xlsx", "loans.jsonl", "loans.ndjson.gz"])
def test_the_model_and_its_answers_are_those_of_the_csv_file(name, run, loans):
    save(loans, name, **({"startrow": 3, "startcol": 2} if name.endswith(".xlsx") else {}))
    report = run(f"fit loans.csv {FIT} model.json").out
    expected = Path("model.json").read_text()
    assert run(f"fit {name} {FIT} model.json").out == report
    assert Path("model.json").read_text() == expected
    for command in ("predict model.json {} --copy LoanId,branch,amount --reasons", "evaluate model.json {}"):
        assert run(command.format(name)).out == run(command.format("loans.csv")).out


@pytest.mark.parametrize("name", ["new.xlsx", "new.jsonl"])
def test_a_point_is_a_point_whatever_mark_training_had(name, run, loans):
    Path("train.csv").write_text("x;y\n" + "1,5;a\n4.000,5;b\n" * 5)
    run("fit train.csv --target y --cv 0 -o model.json")
    save(pd.DataFrame({"x": [4.001, 4001]}), name)
    assert run(f"predict model.json {name}").table()["prediction"].tolist() == ["a", "b"]
    save(pd.DataFrame({"x": ["4.001", "1,5"]}), name)
    assert run(f"predict model.json {name}").table()["prediction"].tolist() == ["b", "a"]
    save(pd.DataFrame({"x": [4.001, "1,5"]}), name)
    run(f"predict model.json {name}", error="use one decimal mark")


def test_json_lines_give_columns_without_names_by_key_and_not_in_order(run, loans):
    model = treesmith.CustomDecisionTreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    treesmith.save(model, "model.json")
    Path("new.jsonl").write_text('{"x1": 0, "x0": 1}\n{"x0": 0, "x1": 1}\n')
    assert run("predict model.json new.jsonl").table()["prediction"].tolist() == [1, 0]
    Path("new.jsonl").write_text('{"b": 0, "a": 1}\n')
    run("predict model.json new.jsonl", error="x0")


def test_a_workbook_is_told_how_to_keep_the_percent_sign_of_training(run, loans):
    Path("train.csv").write_text("rate,y\n" + "7%,a\n62%,b\n" * 5)
    run("fit train.csv --target y --cv 0 -o model.json")
    save(pd.DataFrame({"rate": [0.07, 0.62]}), "new.xlsx")
    run("predict model.json new.xlsx", error="save the sheet as CSV")


@pytest.mark.parametrize("name", ["new.jsonl", "new.parquet"])
def test_empty_text_is_no_gap_for_a_model_that_has_it_as_a_category(name, run, loans):
    table = pd.DataFrame({"c": ["", "a", None] * 10})
    model = treesmith.CustomDecisionTreeClassifier().fit(table, ["blank", "a", "gap"] * 10)
    treesmith.save(model, "model.json")
    new = pd.DataFrame({"c": [None, "", "a", " "], "id": range(4)})
    new.to_parquet(name) if name.endswith(".parquet") else save(new, name)
    answers = run(f"predict model.json {name}").table()["prediction"].tolist()
    assert answers == model.predict(new[["c"]]).tolist()
    assert answers[:3] == ["gap", "blank", "a"]


def test_a_note_beside_the_table_is_no_feature(run, loans):
    save(loans, "clean.xlsx")
    run(f"fit clean.xlsx {FIT} clean.json")
    book = openpyxl.load_workbook("clean.xlsx")
    book.active.cell(6, loans.shape[1] + 3, "check this")
    book.save("noted.xlsx")
    assert "notes beside the table" in run(f"fit noted.xlsx {FIT} noted.json").out
    assert Path("noted.json").read_text() == Path("clean.json").read_text()


@pytest.mark.parametrize(
    ("name", "cell", "said"),
    [("t.xlsx", datetime.time, "times such as '00:00:00'"), ("t.jsonl", lambda k: {"a": k}, "nested JSON")],
)
@pytest.mark.parametrize("n_rows", [20, 200])  # left out as all different, and kept
def test_text_that_holds_other_values_is_named_as_such(name, cell, said, n_rows, run, loans):
    save(pd.DataFrame([{"at": cell(k % 20), "x": k % 3, "bad": k % 2} for k in range(n_rows)]), name)
    result = run(f"fit {name} {FIT} model.json")
    assert said in (result.out if n_rows == 20 else result.err)


def test_one_of_several_sheets_must_be_chosen(run, loans):
    save(loans, "book.xlsx", sheet_name="Loans")
    book = openpyxl.load_workbook("book.xlsx")
    book["Loans"].insert_rows(1, 2)
    book["Loans"]["A1"] = "Loans of 2024; all branches"
    book.create_sheet("Empty", 0)
    notes = book.create_sheet("Notes", 0)
    notes["A1"], notes.sheet_state, book.active = "a note", "hidden", 2
    book.save("book.xlsx")
    expected = run(f"fit loans.csv {FIT} model.json").out
    assert run(f"fit book.xlsx {FIT} model.json").out == expected
    notes.sheet_state = "visible"
    book.save("book.xlsx")
    assert run(f"fit book.xlsx {FIT} model.json").out == expected
    notes["B1"] = "bad"
    book.save("book.xlsx")
    run(f"fit book.xlsx {FIT} model.json", error="the sheets 'Notes', 'Loans'; choose with --sheet")
    run(f"fit book.xlsx {FIT} model.json --sheet Lones", error="no sheet 'Lones'")
    assert run(f"fit book.xlsx {FIT} model.json --sheet loans").out == expected


def test_a_cell_that_is_merged_down_a_column_counts_in_each_row(run, loans):
    run(f"fit loans.csv {FIT} model.json")
    loans = loans.sort_values(["home", "branch"])
    loans.set_index(["home", "branch", "LoanId"]).to_excel("merged.xlsx", startrow=2, startcol=1)
    book = openpyxl.load_workbook("merged.xlsx")
    for column in book.active.iter_cols(min_col=2, min_row=2, max_row=3):  # a header that is two rows tall
        column[0].value = column[1].value
        book.active.merge_cells(f"{column[0].coordinate}:{column[1].coordinate}")
    book.save("merged.xlsx")
    copied = run("predict model.json merged.xlsx --copy home").table()
    assert copied["home"].tolist() == loans["home"].tolist()


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("B4", "#DIV/0!", "data row 3: column 'income' has '#DIV/0!'"),
        ("XFD1048576", 1, "limit exceeded"),
        ("B4", "=1+1", "formulas without their results"),
    ],
)
def test_a_faulty_sheet_is_refused_with_the_cause(cell, value, message, run, loans):
    save(loans, "book.xlsx")
    book = openpyxl.load_workbook("book.xlsx")
    book.active[cell] = value
    book.save("book.xlsx")
    run(f"fit book.xlsx {FIT} model.json", error=message)


def test_json_keeps_every_row_and_every_digit(run, loans):
    Path("train.csv").write_text("x,y\n" + "1,a\n2,b\n2,b\n" * 5)
    run("fit train.csv --target y --cv 0 -o model.json")
    lines = '{"x": 1, "it\'s": 12345678901234567890123}\n\n{}\n{"tags": [1], "it\'s": "007", "x": "1"}'
    lines += '\n{"it\'s": NaN}'
    Path("new.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    expected = "it's,prediction\n12345678901234567890123,a\n,b\n007,a\n,b\n"
    assert run("predict model.json new.jsonl.gz --copy it's").out == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"y": 1}\n{"y": 2\n{"y": 3}\n', "data row 2 is not one whole JSON object"),
        ("a.jsonl", '[{"y": 1}]', "data row 1 is not one whole JSON object"),
        ("a.jsonl", '{"y": 1}\n{"y": 1, "y": 2}', "data row 2 has a key twice"),
        ("a.jsonl", '{"y": 1}\n{"Y": 2}', "both the keys 'y' and 'Y'"),
        ("a.jsonl", "{}", "has 0 different keys"),
        ("a.xlsx", "x,y\n1,2\n", "a.xlsx cannot be read as a workbook"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(name, content, message, run, loans):
    Path(name).write_text(content)
    run(f"fit {name} --target y", error=message)
