"""Metrics of the order of the rows, by size or in the table, compile and mean what their Python says."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from tests.compiler.brute_force import assert_has_the_best_splits, deltas_of_all_cuts, fitted, metric_of
from tests.compiler.order_metrics import DELTAS, OVER_EVERY_CUT, absolute_error, table
from tests.fallback import uncompiled
from treesmith import CustomRandomForestRegressor

SOME = ["absolute_error", "spread_of_events", "calmar", "log_rank", "median_deviation"]


def as_python(delta):
    return lambda split, data: delta(split, uncompiled(data))


def tree_of(delta, X, data, **settings):
    return fitted(metric_of(compute_delta=delta), X, data[:, 0].copy(), data, **settings)


def absolute_metric():
    return metric_of(
        compute_metric=lambda d: -absolute_error(d),
        compute_prediction=lambda d: np.median(d[:, 0]),
        greater_is_better=False,
    )


@pytest.mark.parametrize("name", DELTAS)
def test_it_compiles_and_takes_the_best_cuts(name):
    X, data = table(70)
    model = tree_of(DELTAS[name], X, data)
    assert model.metric_compiled_, model.explain_metric()
    assert ("Every cut is tried" in model.explain_metric()) == (name in OVER_EVERY_CUT)
    assert_has_the_best_splits(model, X, data)


@pytest.mark.parametrize("name", SOME)
def test_a_weight_repeats_its_row(name):
    X, data = table(80, seed=1)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted = tree_of(DELTAS[name], X, data, sample_weight=weights)
    repeated = tree_of(DELTAS[name], X.repeat(weights, axis=0), data.repeat(weights, axis=0))
    assert weighted.metric_compiled_
    np.testing.assert_array_equal(weighted.apply(X[weights > 0]), repeated.apply(X[weights > 0]))
    np.testing.assert_allclose(weighted.tree_.gain, repeated.tree_.gain, rtol=1e-9)


@pytest.mark.parametrize("name", SOME[:3])
def test_gaps_and_categories_are_split_as_python_splits_them(name):
    X, data = table(60, seed=2)
    frame = pd.DataFrame(
        {"x": np.where(data[:, 1] < 0.2, np.nan, X[:, 0]), "kind": X[:, 1].astype(int).astype(str)}
    )
    for columns in (["x"], ["kind"]):
        ours, pythons = (tree_of(f, frame[columns], data) for f in (DELTAS[name], as_python(DELTAS[name])))
        assert ours.metric_compiled_ and not pythons.metric_compiled_
        np.testing.assert_allclose(ours.tree_.gain[0], pythons.tree_.gain[0], rtol=1e-9)


@pytest.mark.parametrize("name", ["absolute_error", "pinball", "tail_mean", "gap"])
def test_a_quantile_is_followed_through_every_cut_of_a_large_node(name):
    X, data = table(600, seed=3)
    X[:, 1] = np.round(X[:, 0] * 97) % 50
    assert_has_the_best_splits(tree_of(DELTAS[name], X, data, max_depth=1), X, data)


def test_passes_close_in_on_the_best_of_very_many_cuts():
    X, data = table(1500)
    data[:, 0] += 0.2 * (X[:, 0] > 0.37)
    model = tree_of(DELTAS["huber"], X, data, max_depth=1)
    assert "Not every cut is tried" in model.explain_metric()
    assert model.tree_.delta[0] == pytest.approx(deltas_of_all_cuts(model.metric, X, data).max())


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(
    "is_weighted", [False, pytest.param(True, marks=pytest.mark.needs("scikit-learn", "1.8", "other cuts"))]
)
def test_absolute_error_makes_the_partitions_of_scikit_learn(is_weighted, offset):
    random = np.random.default_rng(4)
    X = random.random((3000, 3)).astype(np.float32)
    y = X[:, 0] + random.standard_t(2, len(X)) * X[:, 1]
    weights = random.random(len(X)) / 1000 if is_weighted else None
    ours = fitted(absolute_metric(), X, y + offset, sample_weight=weights, max_depth=4, min_samples_leaf=20)
    theirs = DecisionTreeRegressor(criterion="absolute_error", max_depth=4, min_samples_leaf=20).fit(
        X, y, weights
    )
    errors = [
        np.average(np.abs(y - found), weights=weights)
        for found in (ours.predict(X) - offset, theirs.predict(X))
    ]
    assert ours.metric_compiled_ and errors[0] == pytest.approx(errors[1], rel=1e-3 if offset else 1e-6)


def test_one_huge_value_does_not_blur_the_others():
    X, data = table(300)
    data[7, 0] = 1e12
    data[:, 0] += 0.1 * (X[:, 0] > 0.5)
    model = fitted(absolute_metric(), X, data[:, 0].copy(), max_depth=3)
    assert np.median(np.abs(model.predict(X) - data[:, 0])) < 0.02


@pytest.mark.parametrize("name", ["absolute_error", "drawdown"])
def test_any_number_of_threads_grows_the_same_forest_and_tree(name):
    X, data = table(3000)
    metric = metric_of(compute_delta=DELTAS[name])
    forests = [
        CustomRandomForestRegressor(4, metric=metric, max_depth=4, random_state=0, n_jobs=n) for n in (1, 2)
    ]
    found = [forest.fit(X, data[:, 0], metric_data=data).predict(X) for forest in forests]
    assert forests[0].metric_compiled_ and found[0].tolist() == found[1].tolist()
    one, two = (tree_of(DELTAS[name], X, data, max_depth=4, n_jobs=n).apply(X) for n in (1, 2))
    assert one.tolist() == two.tolist()


def test_positions_take_no_fractional_weights():
    X, data = table(50)
    with pytest.raises(
        ValueError, match=r"depends on the rows' positions.*must be whole numbers; one is 0\.5"
    ):
        tree_of(DELTAS["drawdown"], X, data, sample_weight=np.full(len(X), 0.5))


@pytest.mark.parametrize("name", ["absolute_error", "huber"])
def test_many_categories_and_oblique_splits_are_found(name):
    random = np.random.default_rng(5)
    X, kind = random.random((1000, 2)), random.integers(30, size=1000)
    noise = random.normal(0, 0.01, (1000, 1))
    frame = pd.DataFrame({"kind": pd.Categorical(kind)})
    model = tree_of(DELTAS[name], frame, noise + (kind % 3 == 0)[:, None], max_depth=1)
    assert np.abs(model.predict(frame) - (kind % 3 == 0)).max() < 0.01
    is_above = X.sum(axis=1) > 1
    model = tree_of(DELTAS[name], X, noise + is_above[:, None], max_depth=1, oblique_features=2)
    assert np.mean(np.round(model.predict(X)) == is_above) > 0.95


def test_monotone_columns_order_the_medians():
    random = np.random.default_rng(6)
    X = random.random((800, 1))
    y = np.sin(6 * X[:, 0]) + random.exponential(size=len(X))
    model = fitted(absolute_metric(), X, y, max_depth=4, monotonic_cst=[-1])
    steps = np.diff(model.predict(np.sort(X, axis=0)))
    assert model.metric_compiled_ and steps.max() <= 0 < -steps.min()


@pytest.mark.parametrize("most_days", [12, 500])
def test_a_sum_over_distinct_times_leaves_out_those_that_a_node_lacks(most_days):
    def excess_deaths(split, d):
        times, deaths = np.unique(d[d[:, 4] == 1, 3], return_counts=True)
        at_risk, on_right = (len(x) - np.searchsorted(np.sort(x), times) for x in (d[:, 3], d[split, 3]))
        return abs(d[split, 4].sum() - np.sum(deaths * on_right / at_risk))

    X, data = table(150)
    data[:, 3] = np.ceil(data[:, 3] * most_days / data[:, 3].max())
    model = tree_of(excess_deaths, X, data)
    assert model.metric_compiled_, model.explain_metric()
    assert_has_the_best_splits(model, X, data)
