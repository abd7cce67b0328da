import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.tree import DecisionTreeRegressor

from tests.fallback import uncompiled
from tests.several_targets import shops
from tests.trees import assert_same_splits, assert_same_trees, same_partition
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
)
from treesmith.metrics import AbsoluteError, MeanSquaredError, MetricBase, Poisson, Quantile, Sharpe

X, Y = shops()
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))


def numbers(n_targets, n_rows=600):
    rng = np.random.default_rng(n_targets)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32)
    X[:, 0] = (2 * X[:, 0]).round()  # few values, so that it is searched as a histogram
    return X, np.exp(X @ rng.normal(size=(5, n_targets)) / 4) + rng.random((n_rows, n_targets))


class Variances(MetricBase):
    greater_is_better = False

    def compute_metric(self, metric_data):
        return metric_data.var(axis=0).mean()


class Medians(MetricBase):
    greater_is_better = False

    def compute_metric(self, metric_data):
        return np.abs(metric_data - self.compute_prediction(metric_data)).mean()

    def compute_prediction(self, metric_data):
        return np.median(metric_data, axis=0)


@pytest.mark.parametrize(
    ("n_targets", "limits"),
    [
        (2, {"max_depth": None}),
        (3, {"max_depth": None, "min_samples_leaf": 20}),
        (3, {"max_depth": None, "max_leaf_nodes": 13}),
        (3, {"max_depth": None, "min_impurity_decrease": 0.002}),
        (3, {"max_depth": 6, "ccp_alpha": 0.002}),
        (1500, {"max_depth": 3}),
    ],
    ids=str,
)
def test_partitions_are_those_of_scikit_learn(n_targets, limits):
    X, Y = numbers(n_targets)
    weights = np.resize(WEIGHTS, len(X))
    ours = CustomDecisionTreeRegressor(**limits).fit(X, Y, sample_weight=weights)
    theirs = DecisionTreeRegressor(random_state=0, **limits).fit(X, Y, sample_weight=weights)
    assert ours.metric_compiled_
    assert ours.get_n_leaves() > 5
    assert same_partition(ours.apply(X), theirs.apply(X))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.tree_.metric[0] == pytest.approx(theirs.tree_.impurity[0])
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))
    assert (ours.n_outputs_, ours.max_features_) == (theirs.n_outputs_, theirs.max_features_)


def test_one_huge_row_and_a_far_offset_do_not_blur_the_other_rows():
    X, Y = numbers(3)
    expected = CustomDecisionTreeRegressor(3).fit(X, Y).apply(X)
    assert same_partition(CustomDecisionTreeRegressor(3).fit(X, Y + 1e8).apply(X), expected)
    model = CustomDecisionTreeRegressor(4).fit(np.r_[X, [[99] * 5]], np.r_[Y, [[0, 0, 1e15]]])
    assert model.metric_compiled_
    assert same_partition(model.apply(X), expected)


def test_a_tree_stops_where_every_target_is_constant():
    X, _ = numbers(3)
    Y = np.column_stack([X[:, 1] > 0, X[:, 2] > 0, X[:, 1] > 0, np.ones(len(X))]) * 0.1 + 0.7
    model = CustomDecisionTreeRegressor(max_depth=None).fit(X, Y)
    assert model.get_n_leaves() == 4
    assert (model.tree_.metric[model.apply(X)] == 0).all()


def test_the_explanation_has_one_formula_for_all_the_targets():
    assert "[s1..s3]_left" in CustomDecisionTreeRegressor(1).fit(X, Y).explain_metric()


def test_a_named_squared_error_reads_the_targets_from_metric_data():
    model, scaled = CustomDecisionTreeRegressor(2, MeanSquaredError), Y / Y.std()
    assert_same_splits(model.fit(X, Y, scaled), CustomDecisionTreeRegressor(2).fit(X, scaled))
    np.testing.assert_allclose(model.predict(X), Y.groupby(model.apply(X)).transform("mean"))
    with pytest.raises(ValueError, match="first 3 columns of metric_data"):
        model.fit(X, Y, scaled.iloc[:, :2])


@pytest.mark.parametrize(("metric", "criterion"), [(AbsoluteError, "absolute_error"), (Poisson, "poisson")])
def test_other_losses_give_the_partitions_of_scikit_learn(metric, criterion):
    X, Y = numbers(3)
    limits = {"max_depth": 3, "min_samples_leaf": 10}
    ours = CustomDecisionTreeRegressor(metric=metric, **limits).fit(X, Y)
    theirs = DecisionTreeRegressor(criterion=criterion, random_state=0, **limits).fit(X, Y)
    assert ours.metric_compiled_
    assert same_partition(ours.apply(X), theirs.apply(X))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_importances_and_the_pruning_path_are_those_of_scikit_learn():
    X, Y = numbers(3)
    limits = {"max_depth": 4, "min_samples_leaf": 20}  # in a small node, several columns give one partition
    models = CustomDecisionTreeRegressor(**limits), DecisionTreeRegressor(random_state=0, **limits)
    np.testing.assert_allclose(*(model.fit(X, Y).feature_importances_ for model in models))
    ours, theirs = (model.cost_complexity_pruning_path(X, Y) for model in models)
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    np.testing.assert_allclose(ours.impurities, theirs.impurities)


@pytest.mark.parametrize("metric", [None, AbsoluteError, Poisson])
def test_a_whole_weight_is_so_many_copies_of_a_row(metric):
    X, Y = numbers(3)
    copies = np.random.default_rng(0).integers(4, size=len(X))
    model = CustomDecisionTreeRegressor(3, metric, min_samples_leaf=1)
    repeated = model.fit(X.repeat(copies, axis=0), Y.repeat(copies, axis=0)).predict(X[copies > 0])
    np.testing.assert_allclose(model.fit(X, Y, sample_weight=copies).predict(X[copies > 0]), repeated)


def test_targets_that_no_single_split_explains_are_still_fitted():
    """No first cut gains, and the targets add up to a constant."""
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    parity = X[:, 0] ^ X[:, 1]
    Y = np.column_stack([np.ones(len(X)), parity, 1 - parity])
    np.testing.assert_array_equal(CustomDecisionTreeRegressor().fit(X, Y).predict(X), Y)


class InPython(MetricBase):
    greater_is_better = False

    def compute_metric(self, metric_data):
        return uncompiled(metric_data).var(axis=0).mean()


@pytest.mark.filterwarnings("ignore:InPython runs as Python")
@pytest.mark.parametrize(
    ("own", "built_in"), [(Variances, None), (InPython, None), (Medians, AbsoluteError)], ids=str
)
def test_a_users_metric_receives_a_column_for_each_target(own, built_in):
    X = shops()[0].round(-1)  # so few cuts that Python tries them all
    mine, usual = (CustomDecisionTreeRegressor(2, metric).fit(X, Y) for metric in (own, built_in))
    assert mine.metric_compiled_ == (own is not InPython)
    assert_same_splits(mine, usual)
    np.testing.assert_allclose(mine.predict(X), usual.predict(X))


def test_a_users_metric_reads_the_targets_by_name_from_metric_data():
    class Returns(MetricBase):
        greater_is_better = False

        def compute_metric(self, d):
            return np.var(d["returns"])

    model = CustomDecisionTreeRegressor(2, Returns).fit(X, Y, Y)
    assert_same_splits(model, CustomDecisionTreeRegressor(2).fit(X, Y["returns"]))
    np.testing.assert_allclose(model.predict(X), Y.groupby(model.apply(X)).transform("mean"))


def test_a_users_prediction_is_scored_by_its_row_losses():
    class Judged(Medians):
        def compute_row_losses(self, answers, metric_data):
            return np.abs(metric_data - answers).mean(axis=1)

    with pytest.raises(ValueError, match="compute_row_losses"):
        CustomDecisionTreeRegressor(2, Medians).fit(X, Y).score(X, Y)
    model = CustomDecisionTreeRegressor(2, Judged).fit(X, Y)
    assert model.score(X, Y) == pytest.approx(-mean_absolute_error(Y, model.predict(X)))


def test_each_target_gets_each_quantile():
    model = CustomDecisionTreeRegressor(1, Quantile([0.1, 0.9])).fit(X, Y)
    rows = model.apply(X) == model.apply(X)[0]
    expected = np.quantile(Y[rows], [0.1, 0.9], axis=0, method="inverted_cdf").T.ravel()
    np.testing.assert_array_equal(model.predict(X)[0], expected)
    assert model.model_.score_keys[:3] == ["sales q0.1", "sales q0.9", "returns q0.1"]


def test_the_targets_share_an_exposure():
    model = CustomDecisionTreeRegressor(1, Poisson).fit(X, Y, WEIGHTS)
    rows = model.apply(X) == model.apply(X)[0]
    np.testing.assert_allclose(model.predict(X)[0], Y[rows].sum() / WEIGHTS[rows].sum())


@pytest.mark.parametrize("metric", [None, AbsoluteError])
def test_cross_validation_prunes_the_noise_and_keeps_each_targets_split(metric):
    rng = np.random.default_rng(0)
    X = rng.random((400, 4)).round(1)
    Y = 3 * (X[:, :2] > 0.5) + rng.normal(size=(400, 2))
    model = CustomDecisionTreeRegressor(5, metric, ccp_alpha="cv", random_state=0).fit(X, Y)
    assert model.get_n_leaves() == 4


@pytest.mark.parametrize("search", ["greedy", "auto", "refine"])
def test_an_oblique_split_finds_the_line_that_moves_the_targets_apart(search):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    side = X[:, 0] + X[:, 1] > 0
    Y = np.column_stack([rng.normal(size=600) / 10, side, ~side])
    model = CustomDecisionTreeRegressor(1, oblique_features=2, search=search, random_state=0).fit(X, Y)
    assert np.mean((model.predict(X)[:, 1] > 0.5) == side) > 0.97


def test_many_categories_are_grouped_by_whichever_target_they_move():
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=2000)
    Y = np.column_stack([np.zeros(2000), codes % 2, 1 - codes % 2]) + rng.normal(size=(2000, 3)) / 10
    X = pd.DataFrame({"code": pd.Categorical(codes)})
    assert same_partition(CustomDecisionTreeRegressor(1).fit(X, Y).apply(X), codes % 2)


def test_the_optimal_search_finds_what_a_greedy_one_misses():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, 3))
    parity = X[:, 0] ^ X[:, 1]
    Y = np.column_stack([X[:, 2] / 2, parity, -parity])
    greedy, optimal = (CustomDecisionTreeRegressor(2, search=way).fit(X, Y) for way in ("greedy", "optimal"))
    assert not np.allclose(greedy.predict(X)[:, 1], parity)
    np.testing.assert_allclose(optimal.predict(X)[:, 1], parity)


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3, WEIGHTS], ids=["none", "whole", "uneven"])
def test_the_drawn_rows_give_each_trees_leaves_and_the_out_of_bag_figures(weights):
    forest = CustomRandomForestRegressor(25, max_depth=3, oob_score=True, random_state=0)
    forest.fit(X, Y, sample_weight=weights)
    sums, votes = np.zeros(Y.shape), np.zeros((len(Y), 1))
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        drawn, predicted = Y.iloc[rows].reset_index(drop=True), tree.predict(X)
        np.testing.assert_allclose(predicted[rows], drawn.groupby(tree.apply(X)[rows]).transform("mean"))
        is_out = ~np.isin(np.arange(len(X)), rows)[:, np.newaxis]
        sums, votes = sums + is_out * predicted, votes + is_out
    np.testing.assert_allclose(forest.oob_prediction_, sums / votes)
    assert forest.oob_score_ == pytest.approx(r2_score(Y, sums / votes, sample_weight=weights))


def test_a_forest_without_a_bootstrap_draws_every_row_that_has_weight():
    weights = np.arange(len(X)) % 2
    forest = CustomRandomForestClassifier(2, bootstrap=False, max_features="sqrt")
    forest.fit(X, Y["sales"] > 12, sample_weight=weights)
    np.testing.assert_array_equal(forest.estimators_samples_, [np.flatnonzero(weights)] * 2)
    assert (forest.n_outputs_, forest.max_features_) == (1, 1)


def test_a_forests_loss_is_judged_out_of_bag_and_threads_change_nothing():
    one, two = (
        CustomRandomForestRegressor(
            20, metric=AbsoluteError, max_depth=3, oob_score=True, n_jobs=n_jobs, random_state=0
        ).fit(X, Y)
        for n_jobs in (1, 2)
    )
    assert_same_trees(one, two)
    assert one.oob_score_ == pytest.approx(-mean_absolute_error(Y, one.oob_prediction_))


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (Y, list(Y)),
        (Y.convert_dtypes(), list(Y)),
        (pl.DataFrame(Y.to_dict("list")), list(Y)),
        (pa.table(Y), list(Y)),
        (Y.set_axis(["columns", "column_names", 7], axis=1), ["columns", "column_names", 7]),
        (Y.to_numpy().tolist(), [0, 1, 2]),
    ],
    ids=["pandas", "nullable", "polars", "arrow", "odd names", "lists"],
)
def test_any_table_gives_the_same_tree_and_its_names(table, keys):
    model = CustomDecisionTreeRegressor(3).fit(X, table)
    assert_same_trees(model, CustomDecisionTreeRegressor(3).fit(X, Y.to_numpy()))
    assert model.model_.score_keys == keys


@pytest.mark.parametrize("metric", [None, AbsoluteError])
def test_new_rows_targets_are_matched_by_name_or_else_by_position(metric):
    model = CustomDecisionTreeRegressor(3, metric).fit(X, Y)
    expected = model.score(X, Y)
    assert model.score(X, Y.iloc[:, ::-1].assign(note="text")) == expected
    assert model.score(X, Y.to_numpy()) == model.score(X, pd.DataFrame(Y.to_numpy())) == expected
    with pytest.raises(ValueError, match=r"lacks the targets \['visits'\]"):
        model.score(X, Y[["sales", "returns"]])
    with pytest.raises(ValueError, match="3 targets, but y has 1 column"):
        model.score(X, Y["sales"])


def test_a_y_of_one_column_is_one_target():
    with pytest.warns(DataConversionWarning):
        model = CustomDecisionTreeRegressor(3).fit(X, Y[["sales"]])
    assert_same_trees(model, CustomDecisionTreeRegressor(3).fit(X, Y["sales"]))
    assert (model.predict(X).shape, model.n_outputs_) == ((len(X),), 1)


class Subclass(MeanSquaredError):
    pass


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (CustomDecisionTreeClassifier(), Y > 5, "Only the regressors take several targets"),
        (CustomRandomForestClassifier(2), Y > 5, "Only the regressors take several targets"),
        (CustomDecisionTreeRegressor(monotonic_cst={"area": 1}), Y, "monotonic_cst needs one target"),
        (CustomDecisionTreeRegressor(metric=Sharpe), Y, "Sharpe reads one target, but y has 3"),
        (CustomDecisionTreeRegressor(metric=Subclass), Y, "Subclass reads one target"),
        (CustomDecisionTreeRegressor(metric=Poisson), Y.assign(visits=-1), "'visits'.*a y of 0 or more"),
        (CustomDecisionTreeRegressor(), Y.assign(returns=np.nan), "'returns' contains NaN"),
        (CustomDecisionTreeRegressor(), Y.assign(returns="few"), "'returns' must hold only numbers"),
        (CustomDecisionTreeRegressor(), Y.set_axis(list("aba"), axis=1), "2 columns named 'a'"),
        (CustomDecisionTreeRegressor(), Y.to_numpy()[1:], "400 rows, but y.* has 399"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused_with_its_cause(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


@pytest.mark.parametrize("numbers", [[0, 1], [1, 0]])
def test_numbered_targets_are_matched_by_their_numbers(numbers):
    X = np.arange(8.0)[:, None]
    Y = pd.DataFrame(X * [1, 100], columns=numbers)
    model = CustomDecisionTreeRegressor().fit(X, Y)
    assert model.score(X, Y[numbers[::-1]]) == model.score(X, Y.to_numpy()) == 1
