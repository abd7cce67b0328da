import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import treesmith
from tests.payoff_cases import LOAN_COST, cost_of, gains, loans
from tests.trees import SCIKIT_LEARN
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor
from treesmith import CustomRandomForestClassifier as Forest
from treesmith.metrics import Capture, Cost, FBeta, PayoffMetric, Profit

X, y, stakes = loans()


def test_equal_costs_on_four_rows_give_the_split_between_the_classes():
    model = Tree(metric=Cost()).fit([[1], [2], [3], [4]], [0, 0, 1, 1])
    assert model.get_n_leaves() == 2
    assert model.predict([[2], [3]]).tolist() == [0, 1]
    assert model.score([[1], [2], [3], [4]], [0, 0, 1, 1]) == 0


@pytest.mark.parametrize("search", ["greedy", "refine"])
def test_two_cuts_are_found_where_no_single_one_gains(search):
    corners, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert Tree(2, Cost(), search=search).fit(corners, labels).predict(corners).tolist() == labels


def test_the_answer_follows_the_costs_and_the_probability_does_not():
    model = Tree(metric=Cost(fn=10)).fit(np.zeros((10, 1)), ["no"] * 8 + ["yes"] * 2)
    assert model.predict([[0]]) == ["yes"]
    assert model.predict_proba([[0]]).tolist() == [[0.8, 0.2]]


def test_naming_the_positive_class_swaps_the_costs():
    swapped = Tree(3, Cost(fp="loss", fn="margin", positive=0)).fit(X, y, stakes)
    assert np.array_equal(swapped.predict(X), Tree(3, LOAN_COST).fit(X, y, stakes).predict(X))


def test_a_matrix_is_read_by_truth_and_then_by_answer():
    matrix = [[0, 1, 9], [9, 0, 9], [9, 1, 0]]
    model = Tree(metric=Cost(matrix=matrix)).fit(np.zeros((5, 1)), list("aabcc"))
    assert model.predict([[0]]) == ["b"]
    assert model.score(np.zeros((5, 1)), list("aabcc")) == pytest.approx(-0.8)


@pytest.mark.parametrize(
    "form", [pl.from_pandas, lambda it: it.to_dict("series"), lambda it: it.to_records()]
)
def test_costs_may_come_in_any_table_with_names(form):
    model = Tree(2, LOAN_COST).fit(X, y, form(stakes))
    assert model.score(X, y, form(stakes)) == pytest.approx(-cost_of(model.predict(X), y, stakes))


def test_profit_matches_columns_to_classes_by_name():
    rng = np.random.default_rng(0)
    signal = rng.choice([-1.0, 0.0, 1.0], 3000)
    move = signal + rng.normal(size=3000)
    payoffs = pd.DataFrame({"short": -move - 0.3, "long": move - 0.3, "flat": 0.0})
    model = Tree(2, Profit).fit(signal[:, None], payoffs.idxmax(axis=1), payoffs)
    assert model.predict([[-1], [0], [1]]).tolist() == ["short", "flat", "long"]
    with pytest.raises(ValueError, match="hindsight"):
        model.predict(signal[:, None], payoffs)


def test_known_costs_give_the_least_expected_cost():
    model = Tree(3, LOAN_COST).fit(X, y, stakes)
    uneven = stakes.assign(loss=stakes.loss.to_numpy()[::-1])
    risk = model.predict_proba(X)[:, 1]
    assert np.array_equal(model.predict(X, uneven), risk * uneven.loss > (1 - risk) * uneven.margin)


def test_a_subclass_writes_only_its_payoffs():
    class Lending(PayoffMetric):
        def compute_payoffs(self, y, metric_data):
            return np.column_stack([np.zeros(len(y)), gains(y, metric_data)])

    own, ready = Tree(3, Lending).fit(X, y, stakes), Tree(3, LOAN_COST).fit(X, y, stakes)
    assert own.metric_compiled_
    assert np.array_equal(own.predict(X), ready.predict(X))
    assert np.array_equal(own.predict(X, stakes), ready.predict(X, stakes))


def test_model_selection_scores_by_the_metric_when_it_is_routed():
    model, folds = Tree(2, LOAN_COST), KFold(2)
    by_hand = [
        -cost_of(model.fit(X.iloc[a], y[a], stakes.iloc[a]).predict(X.iloc[b]), y[b], stakes.iloc[b])
        for a, b in folds.split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        # Older versions route nothing to a pipeline's own score.
        scored = make_pipeline(model) if SCIKIT_LEARN >= (1, 9) else model
        scores = cross_val_score(scored, X, y, cv=folds, params={"metric_data": stakes})
        search = GridSearchCV(model, {"max_depth": [0, 3]}, cv=GroupKFold(2))
        search.fit(X, y, metric_data=stakes, groups=np.arange(len(y)) % 7)
    assert scores == pytest.approx(by_hand)
    assert search.best_params_ == {"max_depth": 3}


def test_a_scorer_without_its_costs_says_how_to_route_them():
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        cross_val_score(Tree(2, LOAN_COST), X, y, params={"metric_data": stakes}, error_score="raise")


def test_the_out_of_bag_score_is_the_metric():
    forest = Forest(30, metric=LOAN_COST, oob_score=True, random_state=0).fit(X, y, stakes)
    assert forest.oob_score_ == pytest.approx(forest.score(*loans(seed=1)), rel=0.2)
    assert forest.oob_score_ < forest.score(X, y, stakes) < 0


@pytest.mark.parametrize("name", ["model.json", "model.npz"])
@pytest.mark.parametrize(
    "metric", [LOAN_COST, Cost(matrix=np.array([[0, 1], [5, 0]])), FBeta(2), Capture(0.1, "loss")]
)
def test_a_loaded_model_keeps_its_decisions_and_its_metric(metric, name, tmp_path):
    model = Tree(3, metric).fit(X, y, stakes)
    treesmith.save(model, tmp_path / name)
    loaded = treesmith.load(tmp_path / name)
    assert repr(loaded.metric) == repr(metric)
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert loaded.score(X, y, stakes) == model.score(X, y, stakes)


@pytest.mark.parametrize(
    "stored", [{"name": "os.system"}, {"name": "Cost", "arguments": {"x": 1}}, "Cost", {}]
)
def test_a_file_may_name_only_a_ready_metric(stored):
    document = treesmith.export_tree(Tree(1, Cost()).fit(X, y))
    document["params"]["settings"]["metric"] = stored
    with pytest.raises(ValueError, match=r"settings\.metric"):
        treesmith.load_tree(document)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Tree(metric=LOAN_COST).fit(X, y), "Cost needs metric_data"),
        (lambda: Tree(metric=LOAN_COST).fit(X, y, stakes.to_numpy()), "no names"),
        (lambda: Tree(metric=Cost(fp="fee")).fit(X, y, stakes), "'fee'.*margin"),
        (lambda: Tree(metric=LOAN_COST).fit(X, y, stakes.assign(loss=np.nan)), "'loss' contains NaN"),
        (lambda: Tree(metric=Cost()).fit(X, X.region), "two classes"),
        (lambda: Tree(metric=Cost(positive="bad")).fit(X, y), "'bad' as positive"),
        (lambda: Tree(metric=Cost(matrix=np.eye(3))).fit(X, y), r"shape is \(3, 3\)"),
        (lambda: Tree(metric=Profit).fit(X, y, stakes.loss), "one column of payoffs for each"),
        (lambda: CustomDecisionTreeRegressor(metric=Cost()).fit(X, y), "needs a classifier"),
        (lambda: Tree().fit(X, y).predict(X, stakes), "compute_answers"),
        (lambda: Cost(fp=np.nan), "finite number"),
        (lambda: Cost(fp=2, matrix=[[0, 1], [1, 0]]), "not both"),
        (lambda: Capture(budget=5), "share"),
        (lambda: FBeta(0), "above 0"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
