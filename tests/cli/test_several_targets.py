"""A model of several targets, fitted in Python, on the command line."""

import runpy

import pytest

from tests.json_rows import json_rows
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor, save


@pytest.mark.parametrize("model", [CustomDecisionTreeRegressor(), CustomRandomForestRegressor(3)])
def test_the_commands_agree_with_the_model(model, run, loans):
    X, Y = loans[["income", "home"]], loans[["bad", "amount"]]
    save(model.fit(X, Y), "model.npz")
    answers = run("predict model.npz loans.csv").table()
    assert list(answers) == ["prediction_bad", "prediction_amount"]
    assert answers.to_numpy() == pytest.approx(model.predict(X))
    assert run("evaluate model.npz loans.csv").out == f"{model.evaluate(X, Y)}\n"
    run("evaluate model.npz loans.csv --target bad", error="has 2 targets")
    run("export model.npz --to python -o model.py")
    module = runpy.run_path("model.py")
    assert module["TARGETS"] == ["bad", "amount"]
    assert list(map(module["predict"], json_rows(X))) == model.predict(X).tolist()


def test_the_builder_s_command_refuses_it(run, loans):
    save(CustomDecisionTreeRegressor().fit(loans[["income"]], loans[["bad", "amount"]]), "model.npz")
    run("build loans.csv --model model.npz --no-browser", error="takes one target")


def test_fit_says_that_it_takes_one_target(run, loans):
    run("fit loans.csv --target bad,amount", error="the command line takes one target")
    loans.rename(columns={"bad": "Bad, or late"}).to_csv("loans.csv", index=False)
    assert "2 classes" in run("fit loans.csv --cv 0 --target", "bad, or late").out
