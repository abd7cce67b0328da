import json
import runpy
import subprocess
import sys
from pathlib import Path

import duckdb
import onnxruntime
import pandas as pd
import pytest

from tests.json_rows import json_rows
from treesmith import load, onnx_inputs, to_rules


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "treesmith", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert imported.isdisjoint({"numpy", "duckdb", "pyarrow", "numba", "sklearn"})


WITHOUT_PACKAGES = """
import json, sys

class Absent:
    def find_spec(name, *_):
        if name in sys.argv[1].split():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Absent)
from treesmith.cli.main import main
sys.exit(any(main(line.split()) for line in json.loads(sys.argv[2])))
"""


def run_without(packages, *lines):
    command = [sys.executable, "-c", WITHOUT_PACKAGES, packages, json.dumps(lines)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_commands_need_no_dataframe_library(loans, run):
    loans.astype({"home": pd.CategoricalDtype(["rent", "own"], ordered=True)}).to_parquet("loans.parquet")
    loans.to_csv("local.csv.gz", sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16", index=False)
    lines = [
        "fit loans.parquet --target bad --increasing home --trees 3 --time opened --cv 2 -o forest.npz",
        "fit local.csv.gz --encoding utf-16 --target bad --metric cost:fp=900,fn=amount -o model.json",
        "predict model.json loans.csv --reasons --probabilities --copy opened",
        "predict model.json loans.parquet --known-costs -o out.tsv.gz",
        "predict forest.npz loans.parquet --copy opened,home -o out.parquet",
        "evaluate model.json loans.csv --training loans.parquet -o report.html",
        "show model.json",
        "show model.json -o tree.html",
        "export model.json --to sql",
        "export model.json --to rules",
    ]
    printed = run_without("pyarrow pandas polars", *lines)
    written = pd.read_parquet("out.parquet")
    assert printed == "".join(run(line).out for line in lines)
    assert written.equals(pd.read_parquet("out.parquet"))


def test_using_a_model_does_not_wait_for_scikit_learn(loans, run):
    run("fit loans.csv --target bad --cv 0 -o model.json")
    exports = [f"export model.json --to {kind}" for kind in ("sql", "python", "rules")]
    run_without("sklearn", "predict model.json loans.csv --reasons", "show model.json", *exports)


def test_ctrl_c_during_a_query_is_no_error(loans, run, monkeypatch):
    def interrupted(*_):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr("treesmith.cli.reading.data_file.load_text", interrupted)
    assert run("fit loans.csv --target bad", error="treesmith: interrupted").status == 130


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("", "required: COMMAND"),
        ("fit loans.csv", "Give --target"),
        ("fit loans.csv --target bad --max-depth deep", "a whole number or 'none'"),
        ("fit absent.csv --target bad", "absent.csv: No such file"),
        ("fit . --target bad", "Is a directory"),
        ("show absent.json", "absent.json: No such file"),
        ("show loans.csv", "loans.csv"),
        ("export model.json --to onnx --dialect sqlite", "go with --to sql"),
    ],
)
def test_an_error_is_one_line_and_a_failing_status(loans, run, line, error):
    assert run(line, error=error).out == ""


def test_show_prints_or_draws_the_tree(loans, run, capsys):
    run("fit loans.csv --target bad --max-depth 2 --cv 0 -o model.json")
    load("model.json").print_tree(show_answer=True)
    assert capsys.readouterr().out == run("show model.json").out
    for name, mark in [("tree.svg", b"<svg"), ("tree.png", b"PNG"), ("tree.html", b"<script")]:
        run(f"show model.json -o {name}")
        assert mark in Path(name).read_bytes()


@pytest.mark.parametrize("size", ["--max-depth 4", "--trees 3"])
def test_every_export_agrees_with_predict_on_the_training_file(loans, run, size):
    run(f"fit loans.csv --target bad {size} --cv 0 -o model.npz")
    model, answers = load("model.npz"), run("predict model.npz loans.csv").table()["prediction"].tolist()
    expression = run("export model.npz --to sql").out
    assert [row[0] for row in duckdb.read_csv("loans.csv").select(expression).fetchall()] == answers
    run("export model.npz --to python -o model.py")
    assert list(map(runpy.run_path("model.py")["predict"], json_rows(loans))) == answers
    run("export model.npz --to onnx -o model.onnx")
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    assert session.run(["label"], onnx_inputs(model, loans))[0].tolist() == answers
    rules, expected = run("export model.npz --to rules").table(), to_rules(model)
    assert list(rules) == list(expected)
    for name, column in rules.items():
        wanted = expected[name].tolist()
        # An old pandas does not read a number's last digit exactly.
        assert column.tolist() == (pytest.approx(wanted, rel=1e-14) if column.dtype.kind == "f" else wanted)
