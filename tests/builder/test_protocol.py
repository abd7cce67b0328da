"""Whole jobs through the builder's requests, checked against pandas and the estimators."""

import json

import numpy as np
import pandas as pd
import pytest

import treesmith
from treesmith import CustomDecisionTreeClassifier as Classifier
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith import Leaf, ObliqueSplit, Split, build_tree, metrics

INCOME, AGE, REGION, OPENED, OWNER, GRADE, AMOUNT = range(7)


class Opaque(metrics.MetricBase):
    """A variance that no tracer can follow."""

    greater_is_better = False

    def compute_metric(self, metric_data):
        return float(np.var(json.loads(json.dumps(np.ravel(metric_data).tolist()))))


def job(name, table):
    """An estimator, and the arguments of its fit."""
    X, bad, risk = table
    arm = np.where(np.arange(len(X)) % 2, "mail", "none")
    spend = risk * (arm == "mail") + X["age"] / 50
    cost = metrics.Cost(fp=500, fn="amount")
    payoffs = pd.DataFrame({"approve": 2 - risk, "refer": 0.3, "decline": 0.0})
    return {
        "gini": (Classifier(), X, bad),
        "three classes": (
            Classifier(class_weight="balanced"),
            X,
            pd.cut(risk, 3, labels=list("lmh")).astype(str),
        ),
        "weights": (Classifier(min_samples_leaf=30), X, bad, None, np.arange(len(X)) % 3),
        "budget": (Classifier(metric=cost, metric_columns=["amount"], budget=0.1), X, bad),
        "flags": (Classifier(metric=metrics.FBeta()), X, bad),
        "actions": (Classifier(metric=metrics.Profit()), X, None, payoffs),
        "passes": (Regressor(metric=metrics.AbsoluteError()), X, risk),
        "python": (Regressor(metric=Opaque, min_samples_leaf=20), X[:120], risk[:120]),
        "quantiles": (Regressor(metric=metrics.Quantile([0.1, 0.9])), X, risk),
        "uplift": (Regressor(metric=metrics.Uplift(control="none")), X, spend, {"treatment": arm}),
        "policy": (Classifier(metric=metrics.Policy(control="none")), X, spend, {"treatment": arm}),
    }[name]


JOBS = [
    "gini",
    "three classes",
    "weights",
    "budget",
    "flags",
    "actions",
    "quantiles",
    "python",
    "uplift",
    "policy",
]


@pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")
@pytest.mark.parametrize("name", JOBS)
def test_a_whole_job(name, client, loans, later):
    estimator, *given = job(name, loans)
    held_out = job(name, later)[1:]
    ask = client(estimator, *given, held_out=held_out)
    assert list(ask("state")["nodes"]) == ["1"]
    best = ask("splits", node="1")[0]
    state = ask("split", node="1", split=best["split"])
    for feature in range(6):
        column = ask("column", node="2", feature=feature)
        n_rows = sum(column.get("rows") or [category["rows"] for category in column["categories"]])
        assert n_rows + column["missing"]["rows"] == best["rowsLeft"]

    preview = ask("preview", node="3", split={"feature": AGE, "threshold": 40})
    state = ask("split", node="3", split=preview["split"])
    assert preview["left"].items() <= state["nodes"]["6"].items()
    state = ask("grow", node="2", levels=2, search="greedy")
    total = ask.model.evaluate(*held_out[:3], sample_weight=(*held_out, None, None)[3]).totals[-1]
    assert (state["result"]["model"], state["result"]["constant"]) == pytest.approx(
        (total.model, total.constant)
    )
    assert ask("automatic")["leaves"] <= state["result"]["leaves"]
    assert all(cap["train"] <= cap["limit"] for cap in state["budget"])
    assert bool(state["budget"]) == (name == "budget")

    names = dict(zip(("X", "y", "metric_data", "sample_weight"), given, strict=False), metric=Opaque)
    exec(ask("export", format="python")["text"], names)
    np.testing.assert_array_equal(names["model"].predict(later[0]), ask.model.predict(later[0]))
    loaded = treesmith.load_tree(json.loads(ask("export", format="json")["text"]))
    sql = ask("export", format="sql")["text"]
    assert sql.count("-- q0.") == (2 if name == "quantiles" else 0)
    np.testing.assert_array_equal(loaded.predict(later[0]), ask.model.predict(later[0]))


@pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")
@pytest.mark.parametrize("name", ["gini", "weights", "budget", "passes", "python", "uplift"])
@pytest.mark.parametrize("missing", ["left", "right"])
def test_the_curve_has_the_gain_of_each_cut_made_alone(name, missing, client, loans):
    ask = client(*job(name, loans))
    ask("split", node="1", split={"feature": AGE, "threshold": 70})
    column = ask("column", node="2", feature=INCOME, missing=missing)
    cuts = [cut for cut in zip(*column["cuts"].values(), strict=True) if cut[1] is not None]
    assert len(cuts) > 20
    for threshold, gain, rows_left in [*cuts[:: len(cuts) // 4], cuts[-1]]:
        alone = ask.bench.editor.trial(2, Split("income", threshold, missing=missing)).stump.tree
        assert (gain, rows_left) == (pytest.approx(alone.delta[0], rel=1e-7), alone.n_rows[1])


def test_the_curve_of_squared_error_is_the_fall_in_variance(client, loans):
    X, _, risk = loans
    cuts = client(Regressor(), X, risk)("column", node="1", feature=AGE)["cuts"]
    assert cuts["threshold"] == list(range(18, 79))
    within = [
        (risk - risk.groupby(X["age"] <= cut).transform("mean")).var(ddof=0) for cut in cuts["threshold"]
    ]
    assert cuts["gain"] == pytest.approx(risk.var(ddof=0) - np.array(within))


@pytest.mark.parametrize("name", ["income", "age", "amount"])
def test_a_histogram_counts_the_rows_between_its_edges(name, client, loans):
    X, bad, _ = loans
    column = client(Classifier(), X, bad)("column", node="1", feature=list(X).index(name))
    bars = bad.groupby(pd.cut(X[name], column["edges"], include_lowest=True), observed=False)
    assert column["rows"] == bars.size().tolist()
    assert np.array(column["means"], float) == pytest.approx(bars.mean().to_numpy(), nan_ok=True)
    assert max(column["rows"]) < 0.15 * len(X)


def test_node_figures_are_those_of_the_rows(client, loans, later):
    ask = client(Classifier(), *loans[:2], held_out=later[:2])
    ask("summaries", summaries=[{"column": "amount", "how": "sum"}, {"column": "income", "how": "mean"}])
    state = ask("split", node="1", split={"feature": REGION, "categories": [0, 2]})
    assert state["nodes"]["2"]["rule"] == "region in {<b>east, south}"
    for key, (X, bad, _) in {"train": loans, "heldOut": later}.items():
        inside = X["region"].isin(["<b>east", "south"])
        expected = (
            inside.sum(),
            inside.mean(),
            bad[inside].mean(),
            X["amount"][inside].sum(),
            X["income"][inside].mean(),
        )
        assert state["nodes"]["2"][key] == pytest.approx(expected)


def test_cuts_snap_to_round_numbers_and_dates(client, loans):
    ask = client(Classifier(), *loans[:2])
    assert (
        ask("preview", node="1", split={"feature": INCOME, "threshold": 44.71, "snap": True})["split"][
            "threshold"
        ]
        == 45
    )
    ask("split", node="1", split={"feature": OPENED, "threshold": "2023-06-27", "snap": True})
    assert ask.model.get_node().threshold == pd.Timestamp("2023-07-01")


def test_growing_keeps_what_is_locked_or_fixed_and_avoids_excluded_columns(client, loans):
    ask = client(Classifier(), *loans[:2])
    ask("split", node="1", split={"feature": OWNER, "categories": [0]})
    ask("split", node="2", split={"feature": AGE, "threshold": 70})
    ask("split", node="3", split={"feature": GRADE, "categories": [0]})
    ask("lock", node="2", locked=True)
    ask("answer", node="5", answer="review", new=True)
    ask("exclude", features=[INCOME])
    for edit in ({"op": "collapse", "node": "1"}, {"op": "split", "node": "2", "split": {"feature": AGE}}):
        ask(**edit, error="Node 2 is locked")
    nodes = ask("grow", node="1", levels=4, search="refine")["nodes"]
    assert nodes["2"]["split"]["threshold"] == 70
    assert (nodes["5"]["isLeaf"], nodes["5"]["answer"]) == (True, "review")
    assert nodes["3"]["split"]["feature"] != GRADE
    assert max(map(int, nodes)).bit_length() == 5
    assert INCOME not in [node["split"]["feature"] for node in nodes.values() if "split" in node]
    assert INCOME not in [split["feature"] for split in ask("splits", node="3")]


def test_an_optimal_branch_is_the_optimal_tree_of_its_rows(client, loans):
    X, bad, _ = loans
    estimator = Classifier(2, metrics.MisclassificationError, search="optimal")
    ask, old = client(estimator, X, bad), X["age"] > 25
    ask("split", node="1", split={"feature": AGE, "threshold": 25})
    ask("grow", node="3", levels=2, search="optimal")
    assert ask.model.score(X[old], bad[old]) == estimator.fit(X[old], bad[old]).score(X[old], bad[old])


@pytest.mark.parametrize("name", ["budget", "flags"])
def test_growing_the_root_under_prices_does_as_well_as_fit(name, client, loans):
    estimator, X, y = job(name, loans)
    result = client(estimator, X, y)("grow", node="1", levels=3)["result"]
    fitted = estimator.set_params(max_depth=3).fit(X, y).evaluate(X, y)
    assert result["model"] == pytest.approx(fitted.total)


def test_undo_and_redo_restore_whole_states(client, loans):
    ask = client(Classifier(2).fit(*loans[:2]), *loans[:2])
    states = [
        ask("state"),
        ask("collapse", node="2"),
        ask("lock", node="3"),
        ask("answer", node="2", answer="1"),
    ]
    for state in states[-2::-1]:
        assert ask("undo")["nodes"] == state["nodes"]
    ask("undo", error="nothing to undo")
    assert ask("redo")["nodes"] == states[1]["nodes"]
    assert ask("exclude", features=[AGE])["redo"] is None


def test_any_tree_can_be_the_start(client, loans):
    X, bad, _ = loans
    written = build_tree(ObliqueSplit({"age": 1, "income": 2}, 130, Leaf(1), Leaf(0)))
    ask = client(written, X, bad)
    state = ask("state")
    assert len(state["columns"]) == X.shape[1]
    assert [split["feature"] for split in ask("splits", node="1") if split["current"]] == [None]
    moved = ask("split", node="1", split=state["nodes"]["1"]["split"] | {"threshold": 120})
    assert moved["nodes"]["2"]["train"][0] == (X["age"] + 2 * X["income"] <= 120).sum()
    assert written.get_node().threshold == 130


def test_an_action_that_the_metric_cannot_price_leaves_no_result(client, loans):
    ask = client(Classifier(2, metrics.Cost(fp=1, fn=3)).fit(*loans[:2]), *loans[:2])
    ask("collapse", node="2")
    before = ask("state")["result"]
    state = ask("answer", node="2", answer="refer", new=True)
    assert "of answering refer" not in json.dumps(state["tree"])
    for result in (state["result"], client(ask.model, *loans[:2])("state")["result"]):
        assert (result["model"], result["greaterIsBetter"]) == (None, False)
        assert result["constant"] == before["constant"]
        assert "no payoff for “refer”" in result["note"]
    ask("export", format="report", error="no payoff for “refer”")
    assert ask("answer", node="2", answer=None)["result"] == before


def test_an_edit_tells_what_became_of_fixed_answers(client, loans):
    ask = client(Classifier(2).fit(*loans[:2]), *loans[:2])
    same = ask("answer", node="5", answer="1")["nodes"]["2"]["split"]
    for op, node, split, words in [
        ("split", "5", {"feature": AGE}, "leaf 5 is dropped"),
        ("split", "1", {"feature": AGE}, "leaf 5 stays, and now applies"),
        ("collapse", "2", None, "leaf 5 is dropped"),
        ("split", "3", {"feature": AGE}, None),
        ("split", "2", same, None),
    ]:
        ask(op, node=node, **({"split": split} if split else {}))
        assert words in ask.reply["warnings"][0] if words else "warnings" not in ask.reply
        ask("undo")


def test_numbers_may_be_typed_as_the_screen_prints_them(client, loans):
    ask = client(Regressor(), loans[0], loans[2])
    for text, number in {"7,500": 7500, "-1,234,567.5": -1234567.5, "1.25M": 1.25e6, "1e-5": 1e-5}.items():
        ask("answer", node="1", answer=text)
        assert ask.model.get_node().answer == number
        assert (
            ask("preview", node="1", split={"feature": AMOUNT, "threshold": text})["split"]["threshold"]
            == number
        )
    for text in ("7,5", "0,500"):
        ask("answer", node="1", answer=text, error="A comma groups thousands")
    ask = client(*job("quantiles", loans))
    assert ask("answer", node="1", answer="900, 7,500")["nodes"]["1"]["answer"] == "900, 7500"
    ask("answer", node="1", answer="7,500", error="a comma and a space")


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"op": "eval"}, "whose op is one of"),
        ({"op": "collapse", "node": "9"}, "There is no node 9"),
        ({"op": "collapse"}, "node: Missing"),
        ({"op": "split", "node": "1", "split": {"feature": -1}}, "from 0 to 6"),
        ({"op": "split", "node": "1", "split": {"feature": AGE, "threshold": "old"}}, "must be a number"),
        ({"op": "split", "node": "1", "split": {"feature": AGE, "threshold": "nan"}}, "finite number"),
        ({"op": "split", "node": "1", "split": {"feature": OPENED, "threshold": "May"}}, "ISO date"),
        ({"op": "split", "node": "1", "split": {"feature": REGION, "categories": [4]}}, "codes below 4"),
        ({"op": "grow", "node": "1", "levels": 0}, "levels"),
        ({"op": "answer", "node": "1", "answer": "2"}, "not one of the classes"),
        ({"op": "summaries", "summaries": [{"column": "region", "how": "sum"}]}, "not a column of numbers"),
        ({"op": "lock", "node": "1", "revision": 7}, "another window"),
        ({"op": "save"}, "no file"),
    ],
)
def test_a_bad_request_says_why_and_changes_nothing(request_, words, client, loans):
    ask = client(Classifier(), *loans[:2])
    before = ask("state")
    ask(**request_, error=words)
    assert ask("state") == before


def test_exports(client, loans, later):
    ask = client(Classifier(2).fit(*loans[:2]), *loans[:2], held_out=later[:2])
    assert ask("export", format="sql", dialect="sqlite")["text"].strip() == treesmith.to_sql(
        ask.model, "sqlite"
    )
    assert "<svg" in ask("export", format="svg")["text"]
    assert ask("export", format="png")["base64"].startswith("iVBOR")
    assert "500" in ask("export", format="report")["text"]
