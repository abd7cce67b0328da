"""`metric_columns` gives the model that `metric_data` would, and travels with the rows of X."""

import pickle
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
    Split,
    build_tree,
    export_tree,
    load,
    load_tree,
    onnx_inputs,
    save,
    shap_inputs,
    to_onnx,
    to_sql,
)
from treesmith.metrics import Cost, Gini, MetricBase, PayoffMetric, Uplift

random, N = np.random.default_rng(0), 600
FEATURES = pd.DataFrame({"debt": random.random(N), "income": random.random(N), "age": random.random(N)})
y = random.random(N) < FEATURES.debt.to_numpy() * (1.2 - FEATURES.age.to_numpy())
# The loss gives y away, so a tree that could split on it would.
STAKES = pd.DataFrame({"margin": random.uniform(1, 2, N), "loss": y * random.uniform(1, 5, N)})
X = FEATURES.join(STAKES)[["loss", "debt", "income", "margin", "age"]]
COST = Cost(fp="margin", fn="loss")
BY_NAME, BY_INDEX = ["margin", "loss"], {"margin": -2, "loss": 0}


def tree(metric_columns=BY_NAME, metric=COST, **parameters):
    return CustomDecisionTreeClassifier(3, metric, metric_columns=metric_columns, **parameters)


class Earned(MetricBase):
    greater_is_better = True

    def compute_metric(self, earned):
        assert earned.ndim == 1
        return max(earned.sum(), 0)

    def compute_prediction(self, earned):
        return np.array([0, earned.mean()])


class Lending(PayoffMetric):
    def compute_payoffs(self, y, metric_data):
        return np.column_stack([np.where(y == 1, -np.asarray(metric_data["loss"]), 1), np.zeros(len(y))])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, np.asarray])
@pytest.mark.parametrize("kind", [CustomDecisionTreeClassifier, CustomRandomForestClassifier])
def test_the_model_is_the_one_that_metric_data_gives(kind, convert):
    plain = kind(3, metric=COST, random_state=0).fit(FEATURES, y, STAKES)
    columns = BY_INDEX if convert is np.asarray else BY_NAME
    model = kind(3, metric=COST, metric_columns=columns, random_state=0).fit(convert(X), y)
    for table in (convert(X), convert(FEATURES), X.to_numpy(), FEATURES.to_numpy()):
        np.testing.assert_array_equal(model.predict_proba(table), plain.predict_proba(FEATURES))
        np.testing.assert_array_equal(model.predict(table), plain.predict(FEATURES))
    score = plain.score(FEATURES, y, STAKES)
    assert model.score(convert(X), y) == model.score(X.to_numpy(), y) == score
    assert model.score(convert(FEATURES), y, metric_data=STAKES) == score
    assert model.evaluate(convert(X), y).total == plain.evaluate(FEATURES, y, STAKES).total
    known = plain.predict(FEATURES, STAKES)
    assert (known != plain.predict(FEATURES)).any()
    np.testing.assert_array_equal(model.predict(convert(X), metric_data=convert(X)), known)
    np.testing.assert_array_equal(model.predict(convert(FEATURES), metric_data=STAKES), known)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("metric", "columns"),
    [
        (Earned, "loss"),
        (Earned, ["loss"]),
        (Cost(fn="loss"), "loss"),
        (Cost(fn="loss"), [0]),
        (Lending, ["loss"]),
    ],
)
def test_one_column_serves_as_a_vector_and_by_name(metric, columns, convert):
    table = X.drop(columns="margin").assign(loss=X.loss - (metric is Earned))
    data = table.loss if metric is Earned else table[["loss"]]
    plain, model = tree(None, metric).fit(FEATURES, y, data), tree(columns, metric).fit(convert(table), y)
    assert model.get_n_leaves() > 1
    np.testing.assert_array_equal(model.predict(FEATURES), plain.predict(FEATURES))
    assert model.evaluate(table.to_numpy(), y).total == plain.evaluate(FEATURES, y, data).total


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, np.asarray])
@pytest.mark.parametrize("kind", [CustomDecisionTreeRegressor, CustomRandomForestRegressor])
def test_text_reaches_the_metric(kind, convert):
    table = FEATURES.assign(arm=np.resize(["none", "call", "mail"], N))
    spent, metric = y + (table.arm == "call") * table.debt, Uplift("arm", control="none")
    plain = kind(2, metric=metric, random_state=0).fit(FEATURES, spent, table[["arm"]])
    columns = {"arm": 3} if convert is np.asarray else "arm"
    model = kind(2, metric=metric, metric_columns=columns, random_state=0).fit(convert(table), spent)
    np.testing.assert_array_equal(model.predict(convert(table)), plain.predict(FEATURES))
    assert model.score(convert(table), spent) == plain.score(FEATURES, spent, table[["arm"]])


def test_a_stream_is_read_once():
    model = tree().fit(pa.table(X).to_reader(), y)
    assert model.score(pa.table(X).to_reader(), y) == tree().fit(X, y).score(X, y)


@pytest.mark.parametrize("metric", [None, Gini, Cost(fn=3)])
def test_a_metric_that_needs_no_data_only_leaves_the_columns_out(metric):
    model, plain = tree(metric=metric).fit(X, y), tree(None, metric).fit(FEATURES, y)
    assert model.score(X, y) == model.score(FEATURES, y) == plain.score(FEATURES, y)


def test_every_index_counts_the_columns_of_x(capsys):
    table = X.assign(income=(X.income * 3).round()).to_numpy()
    model = tree(BY_INDEX, categorical_features=[2], monotonic_cst=[0, 1, 0, 0, -1]).fit(table, y)
    plain = tree(None, categorical_features=[1], monotonic_cst=[1, 0, -1]).fit(table[:, [1, 2, 4]], y, STAKES)
    masked = tree(BY_INDEX, categorical_features=X.columns == "income", monotonic_cst={1: 1, 4: -1})
    np.testing.assert_array_equal(model.predict_proba(table), plain.predict_proba(table[:, [1, 2, 4]]))
    np.testing.assert_array_equal(model.predict_proba(table), masked.fit(table, y).predict_proba(table))
    assert model.n_features_in_ == 5
    np.testing.assert_array_equal(
        model.feature_importances_, np.insert(plain.feature_importances_, [0, 2], 0)
    )
    np.testing.assert_array_equal(model.tree_.feature, np.array([1, 2, 4, -1])[plain.tree_.feature])
    stump = build_tree(Split(4), table, y, metric=COST, metric_columns=BY_INDEX)
    assert stump.get_node().feature == 4
    assert model.replace_split(1, Split(4, 0.5)).get_node().feature == 4
    assert "x4" in to_sql(stump)
    stump.print_tree()
    stump.print_tree(features_names=X.columns)
    printed = capsys.readouterr().out
    assert "feature 4 <=" in printed and "age <=" in printed
    assert list(tree().fit(X, y).feature_names_in_) == list(X.columns)


def test_an_oblique_split_names_the_columns_of_x():
    model = tree(metric=None, oblique_features=2).fit(X, FEATURES.debt > FEATURES.age)
    assert set(model.feature_names_in_[model.tree_.terms_of(0)[0]]) == {"debt", "age"}


def test_edits_the_pruning_path_and_a_forests_trees_read_them():
    model, plain = tree().fit(X, y), tree(None).fit(FEATURES, y, STAKES)
    for edit in (
        lambda model, *rows: model.refit(*rows),
        lambda model, *rows: model.collapse(2).grow(*rows),
        lambda model, *rows: model.replace_split(1, Split("income"), *rows).merge_splits(),
    ):
        assert edit(model, X, y).score(X, y) == edit(plain, FEATURES, y, STAKES).score(FEATURES, y, STAKES)
    assert not set(map(str, model.alternative_splits(1, X, y).to_numpy().flat)) & set(STAKES)
    np.testing.assert_array_equal(
        model.cost_complexity_pruning_path(X, y).ccp_alphas,
        plain.cost_complexity_pruning_path(FEATURES, y, STAKES).ccp_alphas,
    )
    gini = tree(None, None).fit(FEATURES, y)
    later = gini.refit(X, y, metric=COST, metric_columns=BY_NAME)
    assert later.score(X, y) == gini.refit(FEATURES, y, STAKES, metric=COST).score(FEATURES, y, STAKES)
    member = CustomRandomForestClassifier(2, 2, COST, metric_columns=BY_NAME).fit(X, y).estimators_[0]
    assert member.score(X.to_numpy(), y) == member.score(FEATURES, y, STAKES)


@pytest.mark.parametrize(("table", "columns"), [(X, BY_NAME), (X.to_numpy(), BY_INDEX)])
@pytest.mark.parametrize("name", ["model.json", "model.npz", None])
def test_a_loaded_model_still_scores(table, columns, name, tmp_path):
    model = tree(columns).fit(table, y)
    if name:
        save(model, tmp_path / name)
    loaded = load(tmp_path / name) if name else pickle.loads(pickle.dumps(model))
    assert loaded.metric_columns == columns
    assert loaded.score(table, y) == loaded.score(X.to_numpy(), y) == model.score(table, y)
    np.testing.assert_array_equal(loaded.predict(FEATURES), model.predict(table))


@pytest.mark.parametrize("stored", [3, [["a", 9]], [["a", 0], ["b", 0]], [[[], 0]], [["a", -1]]])
def test_a_file_with_impossible_positions_is_refused(stored):
    document = export_tree(tree().fit(X, y))
    document["params"]["settings"]["metric_columns"] = stored
    with pytest.raises(ValueError, match=r"settings\.metric_columns"):
        load_tree(document)


def test_exports_do_not_ask_for_them():
    model = tree().fit(X, y)
    answers = duckdb.from_df(FEATURES).project(to_sql(model)).df().iloc[:, 0]
    np.testing.assert_array_equal(answers, model.predict(X))
    assert {entry.name for entry in to_onnx(model).graph.input} == set(onnx_inputs(model, X)) == set(FEATURES)
    assert list(shap_inputs(model, X)) == list(FEATURES)


def test_searches_and_cross_validation_need_no_routing():
    by_hand = [
        tree(None).fit(FEATURES.iloc[a], y[a], STAKES.iloc[a]).score(FEATURES.iloc[b], y[b], STAKES.iloc[b])
        for a, b in KFold(3).split(X)
    ]
    np.testing.assert_array_equal(cross_val_score(tree(), X, y, cv=KFold(3)), by_hand)
    search = GridSearchCV(tree(), {"max_depth": [0, 3]}, cv=KFold(3), error_score="raise").fit(X, y)
    assert search.best_score_ == pytest.approx(np.mean(by_hand))
    assert len(search.predict(FEATURES)) == N
    found = permutation_importance(search.best_estimator_, X, y, n_repeats=2, random_state=0).importances_mean
    assert found[1] > max(found[2], 0)


def test_a_search_picks_by_a_users_own_profit():
    table = FEATURES.assign(earned=STAKES.loss - 1)
    search = GridSearchCV(tree(["earned"], Earned), {"max_depth": [0, 2]}, error_score="raise").fit(table, y)
    assert search.best_params_ == {"max_depth": 2}
    assert search.score(table, y) == pytest.approx(np.mean(table.earned * search.predict(FEATURES)))


@pytest.mark.parametrize(
    ("output", "columns"),
    [
        ("pandas", BY_NAME),
        pytest.param(
            "polars", BY_NAME, marks=pytest.mark.needs("scikit-learn", "1.9", "fails with a new Polars")
        ),
        ("default", {"margin": -1, "loss": -2}),
    ],
)
def test_pipelines(output, columns):
    scale = make_column_transformer(
        (StandardScaler(), list(FEATURES)), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale, tree(columns)).set_output(transform=output)
    assert pipeline.fit(X, y).score(X, y) == tree().fit(X, y).score(X, y)


def test_other_meta_estimators_never_learn_from_them():
    model, blanked = tree(BY_INDEX, random_state=0), X.assign(loss=0.0)
    for wrapper in (
        AdaBoostClassifier(model, n_estimators=2),
        BaggingClassifier(model, n_estimators=2),
        CalibratedClassifierCV(model, cv=2),
        StackingClassifier([("tree", model)], cv=2),
        TunedThresholdClassifierCV(model, cv=2, thresholds=5),
        VotingClassifier([("tree", model)], voting="soft"),
    ):
        fitted = clone(wrapper).fit(X, y)
        np.testing.assert_array_equal(fitted.predict_proba(X), fitted.predict_proba(blanked))
    assert list(SelectFromModel(model, threshold=0.2).fit(X, y).get_feature_names_out()) == ["debt", "age"]
    assert np.ptp(partial_dependence(model.fit(X, y), X, ["loss"], grid_resolution=3).average) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tree().fit(X, y, STAKES), "given twice"),
        (lambda: tree().fit(X, y).score(X, y, np.ones(N)), "given twice"),
        (lambda: tree().fit(FEATURES, y, STAKES), "names 'margin', but the columns of X are"),
        (lambda: tree().fit(X, y).score(FEATURES, y), "names 'margin', but the columns of X are"),
        (lambda: tree().fit(X, y).score(FEATURES.to_numpy(), y), "with its metric_columns it needs 5"),
        (lambda: tree().fit(X, y).predict(np.ones((2, 4))), "5 features as input, or 3 without"),
        (lambda: tree().fit(X, y).predict(FEATURES, FEATURES), "names 'margin', but the columns of X are"),
        (lambda: tree().fit(X.to_numpy(), y), "Give its index"),
        (lambda: tree([3, 0]).fit(X.to_numpy(), y), "write metric_columns={'margin': index}"),
        (lambda: tree([5]).fit(X.to_numpy(), y), "X has 5 columns"),
        (lambda: tree(["loss", 0]).fit(X, y), "a column twice"),
        (lambda: tree(list(X)).fit(X, y), "no feature"),
        (lambda: tree([True, False]).fit(X, y), "metric_columns must be"),
        (lambda: tree(STAKES).fit(X, y), "metric_columns must be"),
        (lambda: tree(monotonic_cst={"loss": 1}).fit(X, y), "'loss' is one of metric_columns"),
        (lambda: tree(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y), "0 for each of metric_columns"),
        (lambda: tree().fit(X, y).replace_split(1, Split("loss", 1)), "'loss' is one of metric_columns"),
        (lambda: tree().fit(X, y).refit(X, y, metric_columns="debt"), "is a feature of this model"),
        (lambda: tree(None).fit(X, y), "name those columns in metric_columns"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_named_column_of_an_array_needs_no_pyarrow(monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=200), "amount": random.lognormal(size=200)})
    y = table.x + random.normal(size=200) > 1
    model = CustomDecisionTreeClassifier(2, Cost(fn="amount"), metric_columns="amount")
    expected = model.fit(table, y).predict(table), model.score(table, y)
    rows = list(table.itertuples(index=False))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    np.testing.assert_equal((model.fit(rows, y).predict(rows), model.score(rows, y)), expected)
