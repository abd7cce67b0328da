import numpy as np
import pytest

from tests.metrics.test_policy import ARMS, experiment
from treesmith import load


@pytest.mark.parametrize("budget", ["0.1", "1=0.1"])
def test_a_budget_caps_the_predictions(loans, run, budget):
    run(f"fit loans.csv --target bad --metric cost:fn=5 --budget {budget} --cv 2 -o model.json")
    assert 0.07 < run("predict model.json loans.csv").table().prediction.mean() <= 0.1
    assert "get 1, of a budget of 10%" in run("evaluate model.json loans.csv").out


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--target bad --budget 0.1", "Gini does not"),
        ("--target bad --metric cost --budget 10%", "expected a share"),
        ("--target amount --task regress --budget 0.1", "read as an amount"),
    ],
)
def test_a_budget_that_cannot_apply_is_refused(loans, run, flags, error):
    run(f"fit loans.csv {flags}", error=error)


@pytest.mark.parametrize("is_yes_or_no", [False, True])
def test_a_policy_answers_arms_and_reads_its_costs_from_columns(tmp_path, monkeypatch, run, is_yes_or_no):
    monkeypatch.chdir(tmp_path)
    X, y, sent = experiment(1500)
    outcome = np.where(y > 11, "yes", "no") if is_yes_or_no else y
    X.assign(arm=sent.arm, postage=0.02, outcome=outcome).to_csv("test.csv", index=False)
    metric = 'policy:treatment=arm,costs={"coupon":0.05,"letter":"postage"}'
    run(f"fit test.csv --target outcome --metric {metric} --max-depth 2 --cv 2 -o plan.json")
    assert load("plan.json").feature_names_in_.tolist() == X.columns.tolist()
    assert {"coupon", "letter"} <= set(run("predict plan.json test.csv").table().prediction) <= set(ARMS)
    assert "95% interval" in run("evaluate plan.json test.csv").out
