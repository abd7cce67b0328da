from pathlib import Path

import pandas as pd
import pytest

import treesmith

FIT = "fit loans.csv --target bad --metric cost:fp=500,fn=amount --max-depth 2 --cv 0 -o model.json"


@pytest.fixture
def later(loans, run):
    run(FIT)
    loans.assign(income=loans.income + 30).to_csv("later.csv", index=False)


def test_the_report_is_written_beside_what_is_printed(later, run):
    printed = run("evaluate model.json later.csv").out
    assert run("evaluate model.json later.csv -o report.html").out == printed
    assert "--training FILE" in Path("report.html").read_text("utf-8")
    run(
        "evaluate model.json later.csv -o report.html --training loans.csv --positive 0 --title", "Q3 <loans>"
    )
    page = Path("report.html").read_text("utf-8")
    assert "<h1>Q3 &lt;loans&gt;</h1>" in page
    assert "Columns that have shifted: income." in page
    assert "rate of bad = 0" in page


def test_a_report_that_cannot_be_made_leaves_the_old_one(later, run):
    Path("report.html").write_text("old")
    run("evaluate model.json later.csv -o later.csv", error="ends in .html")
    run("evaluate model.json later.csv -o nowhere/report.html", error="there is no folder")
    run("evaluate model.json later.csv -o report.html --training absent.csv", error="absent.csv")
    run("evaluate model.json later.csv -o report.html --positive 2", error="the classes are [0, 1]")
    assert Path("report.html").read_text() == "old"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_that_no_split_uses_have_the_stability_that_python_gives(loans, run, suffix):
    run("fit loans.csv --target bad --max-depth 1 --cv 0 -o model.json")
    model = treesmith.load("model.json")
    moved = loans.assign(home="rent", amount=loans.amount + 4000, opened=loans.opened + pd.Timedelta(days=50))
    getattr(moved, f"to_{suffix}")(f"later.{suffix}", index=False)
    run(f"evaluate model.json later.{suffix} --training loans.csv -o report.html")
    page, report = Path("report.html").read_text("utf-8"), model.evaluate(moved, moved.bad, training=loans)
    unused = report.stability.set_index("column").psi[["home", "amount", "opened"]]
    assert report.importances.set_index("column").importance[unused.index].sum() == 0
    assert all(psi > 1 and f"{psi:.3f}" in page for psi in unused)
    assert "→ 100" not in page[page.index("<h2>Stability") : page.index("<h2>Splits")]


@pytest.mark.parametrize("files", ["narrow.csv --training loans.csv", "loans.csv --training narrow.csv"])
def test_an_unused_column_that_a_file_lacks_is_named_with_the_file(later, loans, run, files):
    loans.drop(columns="home").to_csv("narrow.csv", index=False)
    assert "'home'" in run(f"evaluate model.json {files} -o report.html", error="narrow.csv").err


def test_python_finds_the_metrics_column_in_x_as_the_command_line_does(later, loans):
    model = treesmith.load("model.json")
    given = model.evaluate(loans, loans.bad, loans[["amount"]]).total
    assert model.evaluate(loans, loans.bad).total == given == -model.score(loans, loans.bad)
    with pytest.raises(ValueError, match="Cost needs metric_data"):
        model.evaluate(loans.drop(columns="amount"), loans.bad)
