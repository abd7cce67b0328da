from pathlib import Path

import pytest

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
