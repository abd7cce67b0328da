import ast
import enum
import inspect
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.formats.export_cases import large_forest, staircase
from tests.json_rows import json_rows
from tests.random_trees import random_model, random_rows
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    to_python,
)
from treesmith.data.schema import Column, Schema
from treesmith.estimators.restore import as_estimator
from treesmith.formats.python import copied
from treesmith.formats.python.writer import write_python
from treesmith.metrics import Profit
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.model import Model
from treesmith.tree.splits import ObliqueCut
from treesmith.tree.tree import Tree


def module_of(estimator):
    module = {}
    exec(to_python(estimator), module)
    return module


def assert_agrees(model, table):
    estimator = as_estimator(model) if isinstance(model, Model) else model
    module, rows = module_of(estimator), json_rows(table)
    for name in ("predict", "predict_proba"):
        assert (name in module) == hasattr(estimator, name)
        if name in module:  # as JSON, since 1 equals 1.0 and True
            expected = getattr(estimator, name)(table).tolist()
            assert json.dumps(list(map(module[name], rows))) == json.dumps(expected)


@pytest.mark.parametrize("seed", range(80))
def test_the_module_gives_the_same_bits_as_predict(seed):
    model = random_model(seed, depth=seed % 9)
    table = random_rows(model, 150, seed)
    table.loc[:20, "select"] += 0.5  # no member of any set, though it rounds to one
    table.loc[20:25, ["select", "$a$"]] = [np.inf, -np.inf]
    assert_agrees(model, table)


@pytest.mark.parametrize("classifier", [False, True])
def test_a_large_forest_adds_in_order(classifier):
    model = large_forest(300, classifier)
    assert_agrees(model, random_rows(model, 100))


def test_a_forest_s_scores_may_be_nan_or_infinite():
    model, rng = random_model(1, forest=True, classifier=True), np.random.default_rng(0)
    scores = [np.nan, np.inf, -np.inf, *range(9)]
    trees = tuple(tree.with_scores(rng.choice(scores, tree.shares.shape)) for tree in model.trees)
    assert_agrees(replace(model, trees=trees), random_rows(model))


@pytest.mark.parametrize("missing_left", [False, True])
def test_a_tree_thousands_deep_runs(missing_left):
    model = staircase(np.arange(5000) / 10, missing_left=missing_left)
    assert_agrees(model, pd.DataFrame({"x": [np.nan, *np.arange(-1, 5040, 37) / 10]}))


def test_a_fitted_tree_that_is_deep_on_its_left_runs():
    X = pd.DataFrame({"x": np.arange(150.0)})
    model = CustomDecisionTreeRegressor(max_depth=None).fit(X, 4 ** X["x"])
    assert model.get_depth() > 100
    assert_agrees(model, X)


def test_a_sum_may_have_thousands_of_terms_and_ordered_categories():
    rng = np.random.default_rng(0)
    columns = (Column("size", "category", ("S", "M", "L"), is_ordered=True), *map(Column, range(2)))
    cut = ObliqueCut((0, *[1, 2] * 2000), (100.0, *rng.normal(size=4000)), 100.0)
    tree = Tree.of(
        structure_from_splits([1, -1, -1], [cut, None, None]), **staircase([0]).trees[0].statistics
    )
    table = pd.DataFrame(rng.normal(size=(8, 2))).assign(size=["S", "M", "L", None] * 2)
    assert_agrees(Model(Schema(columns), (tree,)), table)


@pytest.mark.parametrize("kind", [CustomDecisionTreeClassifier, CustomRandomForestClassifier])
def test_actions_under_a_budget_are_those_of_the_model(kind):
    rng = np.random.default_rng(0)
    grades = pd.Categorical(rng.choice(["low", "mid", "top"], 400), ["low", "mid", "top"], ordered=True)
    X = pd.DataFrame({"x": rng.normal(size=400), "grade": grades})
    payoffs = pd.DataFrame({"skip": 0.0, "call": X["x"] + grades.codes, "mail": 0.3 - X["x"]})
    model = kind(max_depth=3, metric=Profit(), budget={"call": 0.2}, random_state=0)
    model.fit(X, metric_data=payoffs)
    assert 0 < np.mean(model.predict(X) == "call") <= 0.2
    assert_agrees(model, X)


def test_names_stay_data():
    def shape(names):
        columns = (Column(names[0]), Column(names[1], "date", time_zone=names[1]))
        model = random_model(5, classifier=True, columns=(*columns, Column(names[2], "category", names)))
        schema = replace(model.schema, classes=np.resize(np.array(names, object), len(model.schema.classes)))
        source = write_python(replace(model, schema=schema, metric_name=names[0], score_names=names))
        nodes = list(ast.walk(ast.parse(source.encode())))
        assert set(names) <= {node.value for node in nodes if isinstance(node, ast.Constant)}
        return [(type(node), getattr(node, "id", None)) for node in nodes]

    member = enum.StrEnum("Kind", ["word"]).word
    awkward = ("'] + f() #", '"""\nimport os\r', "{x}\\", "\0\ud800\u202e\x0c# coding: utf-7", member)
    assert shape(awkward) == shape(("a", "b", "c", "d", "e"))


def test_the_module_runs_with_the_standard_library_alone(tmp_path):
    X = pd.DataFrame({"sex": ["male", "female"] * 2, "größe": [1, 1, 2, 2], "name": "secret"})
    model = CustomDecisionTreeRegressor().fit(X, [1, 2, 3, 4])
    source = to_python(model, tmp_path / "exported.py")
    assert "secret" not in source
    program = (
        "import exported; print(exported.predict({'sex': ' Male', 'gr\\xf6\\xdfe': 2})); exported.predict({})"
    )
    done = subprocess.run([sys.executable, "-ES", "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"3.0"
    assert b"ValueError: The row lacks the columns ['sex', " in done.stderr


@pytest.mark.parametrize("column", [Column("x"), Column("x", "date"), Column("x", "category", ("a", "b"))])
def test_the_module_has_the_code_that_its_columns_need_and_no_other(column):
    source = write_python(staircase([0], column))
    kinds = [kind for kind in ("number", "date", "category") if f"class {kind.title()}Field" in source]
    assert kinds == [column.kind]
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", "-"]  # undefined names
    done = subprocess.run(command, input=source.encode(), capture_output=True)
    assert done.returncode == 0, done.stdout


def test_the_copied_files_define_no_name_twice():
    body = [node for module in copied._MODULES for node in ast.parse(inspect.getsource(module)).body]
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [node.targets[0].id for node in body if isinstance(node, ast.Assign)]
    assert len(names) == len(set(names)) > 20


def test_a_list_of_rows_is_refused():
    model = CustomDecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match="A row is one dict"):
        module_of(model)["predict"]([{"x0": 1}])


def test_a_long_integer_on_a_threshold_is_refused():
    predict = module_of(as_estimator(staircase([2.0**53])))["predict"]
    assert [predict({"x": 2**53}), predict({"x": 2**53 + 2})] == [0, 1]
    with pytest.raises(ValueError, match="too long"):
        predict({"x": 2**53 + 1})
