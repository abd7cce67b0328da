"""Answers that are named actions, through fitting, edits, files, views and exports."""

import json
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import treesmith
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor, Leaf, Split, build_tree
from treesmith import CustomRandomForestClassifier as Forest
from treesmith.cli.main import main
from treesmith.metrics import Cost, Gini, MetricBase, PayoffMetric, Profit

random, N_ROWS = np.random.default_rng(0), 1500
X = pd.DataFrame({"debt": random.integers(0, 100, N_ROWS), "income": random.integers(15, 120, N_ROWS)})
is_bad = random.random(N_ROWS) < 1 / (1 + np.exp(3 - X.debt / 15 + X.income / 60))
y = pd.Series(np.where(is_bad, "bad", "good"), name="status")
ACTIONS = ["approve", "refer", "decline"]
MATRIX = [[10, 2.5, 0], [0, 1.5, 4]]  # to refer is best on no single row
COST = Cost(matrix=MATRIX, actions=ACTIONS)
PAYOFFS = pd.DataFrame(-np.array(MATRIX)[1 - is_bad], columns=ACTIONS)
RULES = Split("debt", 40, Leaf("approve"), Split("debt", 70, Leaf("refer"), Leaf("decline")))


class Lending(PayoffMetric):
    def compute_payoffs(self, y, metric_data):
        return dict(zip(ACTIONS, -np.array(MATRIX)[y].T, strict=True))


class OwnLending(MetricBase):
    action_names = tuple(ACTIONS)
    greater_is_better = True

    def compute_metric(self, metric_data):
        return metric_data.sum(axis=0).max()

    def compute_prediction(self, metric_data):
        return metric_data.sum(axis=0)


def earned(answers):
    return np.mean([PAYOFFS[action][row] for row, action in enumerate(answers)])


def reviewed():
    """A tree of the classes 0 and 1, one of whose leaves got an action by hand."""
    return Tree(2).fit(X, is_bad.astype(int)).set_answer(5, "review", new_action=True)


MODELS = {
    "tree": lambda: Tree(2, COST).fit(X, y),
    "forest": lambda: Forest(3, 3, COST, random_state=0).fit(X, y),
    "two actions": lambda: Tree(2, Profit).fit(X, y, PAYOFFS[["approve", "decline"]]),
    "no y": lambda: Tree(2, Profit).fit(X, metric_data=PAYOFFS),
    "reviewed": reviewed,
    "written": lambda: build_tree(RULES, actions=ACTIONS),
    "written with rows": lambda: build_tree(RULES, X, y, actions=ACTIONS),
}


@pytest.fixture(params=MODELS, scope="module")
def model(request):
    return MODELS[request.param]()


@pytest.mark.parametrize(
    ("metric", "data"),
    [
        (COST, None),
        (Cost(matrix={"approve": [10, 0], "refer": [2.5, 1.5], "decline": [0, 4]}), None),
        (Cost(matrix=pd.DataFrame(MATRIX[::-1], ["good", "bad"], ACTIONS)), None),
        (Cost(matrix=pd.DataFrame(MATRIX, ["bad", "good"], ACTIONS).to_dict()), None),
        (Cost(matrix=[["loss", 2.5, 0], [0, 1.5, 4]], actions=ACTIONS), {"loss": np.full(N_ROWS, 10)}),
        (Profit, PAYOFFS),
        (Profit(ACTIONS), PAYOFFS.to_numpy()),
        (Lending, None),
        (OwnLending, PAYOFFS),
    ],
)
def test_each_leaf_takes_the_action_that_earns_most_on_its_rows(metric, data):
    model = Tree(2, metric).fit(X, y, metric_data=data)
    leaves = model.apply(X)
    assert (model.actions_.tolist(), model.classes_.tolist()) == (ACTIONS, ["bad", "good"])
    assert model.predict(X).tolist() == PAYOFFS.groupby(leaves).transform("sum").idxmax(axis=1).tolist()
    assert set(model.predict(X)) == set(ACTIONS)
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], is_bad.groupby(leaves).transform("mean"))
    assert model.score(X, y, metric_data=data) == pytest.approx(earned(model.predict(X)))
    assert set(model.evaluate(X, y, metric_data=data).leaves.answer) == set(ACTIONS)


def test_profit_needs_no_y():
    model = MODELS["no y"]()
    assert model.actions_.tolist() == model.classes_.tolist() == ACTIONS
    assert "refer" in model.predict(X)
    assert model.score(X, metric_data=PAYOFFS[ACTIONS[::-1]]) == pytest.approx(earned(model.predict(X)))
    assert model.evaluate(X, metric_data=PAYOFFS).constant == pytest.approx(PAYOFFS.mean().max())
    assert earned(model.grow(X, metric_data=PAYOFFS).predict(X)) > earned(model.predict(X))
    search = GridSearchCV(Tree(metric=Profit, metric_columns=ACTIONS), {"max_depth": [0, 2]}, cv=2)
    assert search.fit(X.join(PAYOFFS)).predict(X).tolist() == model.predict(X).tolist()


def test_actions_may_be_numbers():
    positions = PAYOFFS.set_axis([1, 0, -1], axis=1)
    expected = pd.Series([1, 0, -1], ACTIONS)[MODELS["tree"]().predict(X)].tolist()
    assert Tree(2, Profit).fit(X, y, positions).predict(X).tolist() == expected


def test_known_costs_choose_among_the_actions():
    model = Tree(2, Cost(matrix=[["loss", 2.5, 0], [0, 1.5, 4]], actions=ACTIONS))
    model.fit(X, y, metric_data={"loss": np.full(N_ROWS, 10)})
    assert set(model.predict(X, {"loss": np.zeros(N_ROWS)})) == {"approve"}
    assert model.predict(X, {"loss": np.full(N_ROWS, 10)}).tolist() == model.predict(X).tolist()


def test_an_attribute_called_actions_is_the_metrics_own_business():
    class Old(OwnLending):
        action_names, actions = None, ("decline", "approve")

    assert Tree(1, Old).fit(X, y, PAYOFFS[list(Old.actions)]).actions_.tolist() == ["bad", "good"]


def test_an_action_set_by_hand_stays_through_other_edits():
    model, labels = reviewed(), is_bad.astype(int)
    is_reviewed = model.predict(X) == "review"
    assert model.actions_.tolist() == [0, 1, "review"]
    assert is_reviewed.any()
    np.testing.assert_array_equal(model.predict_proba(X), Tree(2).fit(X, labels).predict_proba(X))
    assert model.score(X, labels) == pytest.approx(np.mean(model.predict(X) == labels))
    for edited in (
        model.refit(X, labels),
        model.grow(X, labels),
        model.refit(X, labels, metric=Cost(fn=3)),
        model.replace_split(7, Split("income"), X, labels),
        model.replace_split(7, Split("income", 50, Leaf(0), Leaf(1))),
        model.collapse(3).merge_splits(),
    ):
        np.testing.assert_array_equal(edited.predict(X) == "review", is_reviewed)
    assert model.set_answer(5, None).refit(X, labels).actions_.tolist() == [0, 1]


def test_a_refit_takes_the_actions_of_its_metric():
    model = Tree(2).fit(X, y).refit(X, y, metric=COST)
    best = PAYOFFS.groupby(model.apply(X)).transform("sum").idxmax(axis=1)
    assert model.predict(X).tolist() == best.tolist()
    assert model.refit(X, y, metric=Gini).predict(X).tolist() == Tree(2).fit(X, y).predict(X).tolist()


def test_written_rules_are_judged_on_their_actions():
    expected = np.select([X.debt <= 40, X.debt <= 70], ACTIONS[:2], "decline").tolist()
    for model in (
        build_tree(RULES, X, y, metric=COST),
        build_tree(RULES, X, y, actions=ACTIONS[::-1], metric=COST),
        build_tree(RULES, X, y, actions=ACTIONS).set_params(metric=COST),
        build_tree(RULES, actions=ACTIONS).refit(X, y, metric=COST),
        build_tree(RULES, X, actions=ACTIONS).refit(X, y).set_params(metric=COST),
    ):
        assert model.predict(X).tolist() == expected
        assert sorted(model.actions_) == sorted(ACTIONS)
        assert model.evaluate(X, y).total == pytest.approx(-earned(expected))
        assert model.get_node(2).probabilities["bad"] == pytest.approx(is_bad[X.debt <= 40].mean())
    learned = build_tree(Split("debt", left=Leaf("approve")), X, metric_data=PAYOFFS, metric=Profit)
    assert set(learned.predict(X)) == {"approve", "decline"}


def test_files_keep_the_actions(model, tmp_path):
    for name in ["model.npz"] if model.is_forest else ["model.npz", "model.json"]:
        treesmith.save(model, tmp_path / name)
        loaded = treesmith.load(tmp_path / name)
        assert loaded.actions_.tolist() == model.actions_.tolist()
        assert loaded.predict(X).tolist() == model.predict(X).tolist()
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(("metric", "version"), [(COST, 2), (Cost(fn=2), 1)])
def test_only_actions_need_format_2(metric, version, tmp_path):
    model = Tree(1, metric).fit(X, y)
    treesmith.save(model, tmp_path / "model.npz")
    with zipfile.ZipFile(tmp_path / "model.npz") as archive:
        assert json.loads(archive.read("header.json"))["version"] == version
    params = treesmith.export_tree(model)["params"]
    assert params["format_version"] == version
    assert ("actions" in params["settings"]["metric"]["arguments"]) == (version == 2)


@pytest.mark.parametrize("name", ["version_2.json", "version_2_forest.npz"])
def test_stored_files_of_format_2_open(name):
    model = treesmith.load(Path(__file__).parents[1] / "formats" / "fixtures" / name)
    rows = pd.DataFrame({"debt": [5, 95], "income": [70, 70]})
    assert model.predict(rows).tolist() == ["approve", "decline"]
    assert model.actions_.tolist() == ACTIONS
    assert model.score(X, y) == pytest.approx(earned(model.predict(X)))


def test_a_written_leaf_must_name_its_action():
    params = {"task": False, "n_classes": 2, "n_features": 1, "actions": ACTIONS}
    leaf = {"is_leaf": True, "value": 0.3}
    assert (
        treesmith.load_tree({"params": params, "tree": leaf | {"label": "refer"}}).predict([[0]]) == "refer"
    )
    for keys, message in [
        ({}, "label or scores"),
        ({"label": 1}, "actions are"),
        ({"scores": [1, 2]}, "3 act"),
    ]:
        with pytest.raises(ValueError, match=message):
            treesmith.load_tree({"params": params, "tree": leaf | keys})


def test_sql_gives_the_actions(model):
    connection = sqlite3.connect(":memory:")
    X.to_sql("loans", connection)
    rows = connection.execute(f"SELECT {treesmith.to_sql(model, 'sqlite')} FROM loans").fetchall()
    connection.close()
    assert [answer for (answer,) in rows] == list(map(str, model.predict(X)))


def test_onnx_gives_the_actions(model):
    session = pytest.importorskip("onnxruntime").InferenceSession(
        treesmith.to_onnx(model).SerializeToString()
    )
    labels, probabilities = session.run(None, treesmith.onnx_inputs(model, X))
    assert labels.tolist() == list(map(str, model.predict(X)))
    np.testing.assert_array_equal(probabilities, model.predict_proba(X))
    assert session.get_outputs()[1].shape[1] == len(model.classes_)


def test_shap_explains_the_score_of_each_action():
    model = MODELS["forest"]()
    explainer = pytest.importorskip("shap").TreeExplainer(treesmith.to_shap(model, "scores"))
    scores = explainer.shap_values(X[:50]).sum(axis=1) + explainer.expected_value
    assert model.actions_[scores.argmax(axis=1)].tolist() == model.predict(X[:50]).tolist()


def test_views_name_the_actions(model, capsys, tmp_path):
    tree = model.estimators_[0] if model.is_forest else model
    answers = set(tree.predict(X))
    tree.print_tree()
    text = capsys.readouterr().out
    treesmith.visualize_tree(tree, save_path=tmp_path / "tree.html")
    page = (tmp_path / "tree.html").read_text(encoding="utf-8")
    assert {node.answer for node in tree.get_node().walk() if node.is_leaf} == answers
    assert all(f"answer = {answer}" in text for answer in answers)
    assert all(f'"answer":"{answer}"' in page for answer in answers if isinstance(answer, str))


@pytest.mark.parametrize("target", [["status"], []])
def test_dask_forests_have_the_actions(target):
    table = pytest.importorskip("dask.dataframe").from_pandas(X.join(PAYOFFS).join(y), npartitions=2)
    rows, labels = table.drop(columns="status"), [table[name] for name in target]
    forest = Forest(2, 3, Profit, metric_columns=ACTIONS, random_state=0).fit(rows, *labels)
    assert forest.actions_.tolist() == ACTIONS
    assert forest.predict(rows).compute().tolist() == forest.predict(X).tolist()
    assert forest.score(rows, *labels) == pytest.approx(earned(forest.predict(X)))


@pytest.mark.parametrize(
    "flags",
    [
        "--metric profit --metric-columns approve,refer,decline --drop status",
        "--metric profit --metric-columns approve,refer,decline --target status",
        '--metric cost:matrix={"approve":[10,0],"refer":[2.5,1.5],"decline":[0,4]} --target status '
        "--features debt,income",
    ],
)
def test_the_command_line_fits_and_predicts_actions(flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.join(PAYOFFS).join(y).to_csv("loans.csv", index=False)
    expected = MODELS["tree"]().predict(X)
    assert not main(f"fit loans.csv {flags} --max-depth 2 --cv 2 -o model.json".split())
    assert not main(["predict", "model.json", "loans.csv", "-o", "answers.csv"])
    assert pd.read_csv("answers.csv").prediction.tolist() == expected.tolist()
    capsys.readouterr()
    assert not main(["evaluate", "model.json", "loans.csv"])
    assert f"{-earned(expected):.4g}, against" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tree(1, Profit).fit(X, y, {"good": X.debt, "bda": X.debt}), "Mend the spelling"),
        (lambda: Tree(1, Profit).fit(X, y, PAYOFFS.to_numpy()), "name the columns"),
        (lambda: Tree(1, Profit, class_weight="balanced").fit(X, metric_data=PAYOFFS), "class_weight"),
        (lambda: Tree(1).fit(X, y).set_params(metric=COST).predict(X, PAYOFFS), "Refit it"),
        (lambda: Tree(1, COST).fit(X), "requires y"),
        (lambda: Tree(1, COST, monotonic_cst={"debt": 1}).fit(X, y), "not the actions"),
        (lambda: Tree(1, Cost(matrix={"a": {"bad": 1, "fine": 0}, "b": 1})).fit(X, y), "rows for"),
        (lambda: CustomDecisionTreeRegressor(1, OwnLending).fit(X, is_bad, PAYOFFS), "needs a classifier"),
        (lambda: Cost(matrix=MATRIX, actions=["a", "b", "a"]), "twice"),
        (lambda: Tree(1).fit(X, y).set_answer(2, "god"), "new_action=True"),
        (lambda: Tree(1).fit(X, y).set_answer(2, "Good", new_action=True), "another spelling"),
        (lambda: MODELS["tree"]().set_answer(4, "call", new_action=True).score(X, y), "Cost judges"),
        (lambda: MODELS["two actions"]().refit(X, metric_data=PAYOFFS), "needs a y"),
        (lambda: build_tree(RULES, actions=ACTIONS[:2]), "'decline' is not one of the actions"),
        (lambda: build_tree(Split("debt", 40, Leaf("refer")), X, y, actions=ACTIONS), "every leaf's answer"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class Framed(PayoffMetric):
    def compute_payoffs(self, y, metric_data):
        return metric_data


@pytest.mark.parametrize("metric", [Profit, Framed])
def test_a_model_of_the_classes_goes_on_reading_payoffs_by_position(metric, tmp_path):
    table = PAYOFFS[["decline", "approve"]]
    plain = table.to_numpy()
    treesmith.save(Tree(2, metric).fit(X, y, plain), tmp_path / "model.npz")
    model = treesmith.load(tmp_path / "model.npz").set_params(metric=metric)
    assert model.score(X, y, table) == model.score(X, y, plain) == model.evaluate(X, y, table).total
    edits = [
        lambda data: model.refit(X, y, data),
        lambda data: model.grow(X, y, data),
        lambda data: model.replace_split(2, Split("income"), X, y, data),
        lambda data: model.set_answer(4, "review", new_action=True).refit(X, y, data),
    ]
    for edit in edits:
        assert edit(table).predict(X).tolist() == edit(plain).predict(X).tolist()
    if metric is Framed:
        assert model.predict(X, table).tolist() == model.predict(X, plain).tolist()
    assert Tree(2).fit(X, y).refit(X, y, table, metric=metric).actions_.tolist() == ["decline", "approve"]
    assert model.fit(X, y, table).actions_.tolist() == ["decline", "approve"]


@pytest.mark.parametrize("edit", ["refit", "grow"])
@pytest.mark.parametrize(
    ("metric", "target", "data"), [(COST, y, None), (OwnLending, y, PAYOFFS), (Profit, None, PAYOFFS)]
)
@pytest.mark.parametrize("rules", [RULES, Split("debt", 40, Leaf("approve"), Leaf("decline"))])
def test_answers_written_without_data_become_the_actions_of_a_metric(edit, metric, target, data, rules):
    written = build_tree(rules)
    model = getattr(written, edit)(X, target, data, metric=metric)
    assert model.predict(X).tolist() == written.predict(X).tolist()
    assert sorted(model.actions_) == sorted(ACTIONS)
    assert sorted(model.classes_) == (sorted(ACTIONS) if target is None else ["bad", "good"])
    assert model.score(X, target, data) == pytest.approx(earned(written.predict(X)))


def test_a_written_action_may_stand_beside_the_classes():
    written = build_tree(Split("debt", 40, Leaf("good"), Split("debt", 70, Leaf("refer"), Leaf("bad"))))
    model = written.refit(X, y, metric=Cost(matrix=MATRIX, actions=["good", "refer", "bad"]))
    assert model.classes_.tolist() == ["bad", "good"]
    assert model.predict(X).tolist() == written.predict(X).tolist()


@pytest.mark.parametrize("metric", [Gini, Cost(matrix=MATRIX, actions=["lend", "refer", "decline"])])
def test_a_written_answer_that_the_metric_lacks_points_to_actions(metric):
    with pytest.raises(ValueError, match=r"answers 'approve'.*actions=\["):
        build_tree(RULES).refit(X, y, metric=metric)


@pytest.mark.parametrize("make", [MODELS["tree"], reviewed])
def test_a_tree_rebuilt_from_its_nodes_tells_actions_from_classes(make):
    model = make()
    rebuilt = build_tree(model.get_node())
    assert rebuilt.classes_.tolist() == model.classes_.tolist()
    assert set(rebuilt.actions_) == set(model.actions_)
    assert rebuilt.predict(X).tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(rebuilt.predict_proba(X), model.predict_proba(X))
