"""`treesmith build`, with scripted requests in the place of a browser."""

import pytest

import treesmith
from treesmith.builder.protocol import answer
from treesmith.builder.server import Server

GROW = {"op": "grow", "node": "1", "levels": 2}


@pytest.fixture
def build(run, monkeypatch):
    """Run the command, make these requests, and return the state after the last."""

    def run_build(line, *requests):
        replies = []

        def serve(server):
            server._socket.close()
            replies.extend(answer(server._bench, request) for request in [*requests, {"op": "state"}])

        monkeypatch.setattr(Server, "run", serve)
        assert "http://127.0.0.1:" in run(f"build {line} --no-browser").out
        assert not [reply for reply in replies if "error" in reply]
        return replies[-1]["state"]

    return run_build


def test_the_saved_tree_evaluates_as_the_builder_said(loans, build, run):
    loans[:100].to_csv("later.csv", index=False)
    line = (
        "loans.csv --target bad --metric cost:fp=900,fn=amount --validate later.csv --total amount -o m.json"
    )
    state = build(line, GROW)
    assert state["nodes"]["1"]["heldOut"][-1] == pytest.approx(loans["amount"][:100].sum())
    assert f"Cost: {state['result']['model']:.4g}," in run("evaluate m.json later.csv").out
    assert build(line)["nodes"] == state["nodes"]


def test_a_model_supplies_the_options_and_is_written_only_if_it_is_the_output(loans, build, run):
    run(
        "fit loans.csv --target bad --metric cost:fp=900,fn=amount --drop home --max-depth 2 --cv 0 -o m.json"
    )
    collapse = {"op": "collapse", "node": "1"}
    state = build("loans.csv --model m.json", collapse)
    assert (state["metric"], [column["name"] for column in state["columns"]]) == (
        "Cost",
        ["income", "branch", "opened"],
    )
    assert [treesmith.load(name).get_n_leaves() > 1 for name in ("m.json", "loans.tree.json")] == [
        True,
        False,
    ]
    build("loans.csv --model m.json -o m.json", collapse)
    assert treesmith.load("m.json").get_n_leaves() == 1


def test_a_written_tree_gains_the_columns_of_the_file(loans, build):
    written = treesmith.Split("income", 45, treesmith.Leaf(1), treesmith.Leaf(0))
    treesmith.save(treesmith.build_tree(written), "m.json")
    state = build("loans.csv --target bad --model m.json")
    assert len(state["columns"]) == 5
    assert state["nodes"]["2"]["train"][0] == (loans["income"] <= 45).sum()


def test_the_latest_rows_can_be_held_out(loans, build):
    root = build("loans.csv --target bad --holdout 0.3 --time opened")["nodes"]["1"]
    latest = loans.sort_values("opened")["bad"][int(root["train"][0]) :]
    assert 75 < len(latest) <= 90
    assert root["heldOut"] == pytest.approx([len(latest), 1, latest.mean()])


def test_columns_are_named_as_loosely_as_for_fit(loans, build, run):
    run("fit loans.csv --target bad --max-depth 1 --cv 0 -o m.json")
    state = build("loans.csv --model m.json --drop HOME --total Amount")
    assert "home" not in [column["name"] for column in state["columns"]]
    assert state["summaries"] == [{"column": "amount", "how": "sum"}]


def test_bad_options(loans, run):
    run("build loans.csv --target bad --holdout 1", error="must be a share")
    run("build loans.csv --target bad -o loans.csv", error="also an input")
    run("build loans.csv --target bad --total home", error="not a column of numbers")
