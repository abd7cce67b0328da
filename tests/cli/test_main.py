import subprocess
import sys
from pathlib import Path

import duckdb
import onnxruntime
import pytest

from treesmith import load, onnx_inputs, to_rules


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "treesmith", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert imported.isdisjoint({"numpy", "duckdb", "pyarrow", "numba", "sklearn"})


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("", "required: COMMAND"),
        ("fit loans.csv", "Give --target"),
        ("fit loans.csv --target bad --max-depth deep", "a number or 'none'"),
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
    run("export model.npz --to onnx -o model.onnx")
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    assert session.run(["label"], onnx_inputs(model, loans))[0].tolist() == answers
    rules, expected = run("export model.npz --to rules").table(), to_rules(model)
    assert rules.to_dict("list") == expected.to_dict("list")
