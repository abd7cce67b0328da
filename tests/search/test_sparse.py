"""A sparse table gives the very model that its dense copy does."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from tests.fallback import uncompiled
from tests.trees import assert_same_trees
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
    metrics,
)


class PythonVariance(metrics.MetricBase):
    def compute_metric(self, metric_data):
        return uncompiled(metric_data)[:, 0].var()

    def compute_delta(self, split, metric_data):
        sides = metric_data[split], metric_data[~split]
        return self.compute_metric(metric_data) - sum(len(s) * self.compute_metric(s) for s in sides) / len(
            split
        )


def random_table(rng, n_rows, n_columns):
    """Columns from empty to full, of one value, a few or many, of either sign, and with or without gaps."""
    makers = [
        lambda: np.ones(n_rows),
        lambda: rng.integers(-2, 4, n_rows) * 1.0,
        lambda: rng.normal(size=n_rows),
        lambda: rng.random(n_rows),
        lambda: -rng.random(n_rows).round(1),
    ]
    X = np.column_stack([makers[k]() for k in rng.integers(len(makers), size=n_columns)])
    X[rng.random(X.shape) < rng.choice([0, 0, 0, 0.1, 0.9], n_columns)] = np.nan
    X[rng.random(X.shape) >= rng.choice([0, 0.01, 0.05, 0.05, 0.2, 0.5, 1], n_columns)] = 0
    return X


def random_signal(rng, X):
    return np.nan_to_num(X, nan=0.5) @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X)) / 2


def assert_fits_alike(kind, parameters, X, *arguments, **named):
    on_sparse = kind(**parameters, random_state=0).fit(sparse.csr_array(X), *arguments, **named)
    on_dense = kind(**parameters, random_state=0).fit(X, *arguments, **named)
    assert_same_trees(on_sparse, on_dense)
    assert on_sparse.model_.settings == on_dense.model_.settings
    new = np.random.default_rng(0).permuted(X, axis=0)
    np.testing.assert_array_equal(on_sparse.apply(sparse.csr_array(new)), on_dense.apply(new))
    return on_sparse, on_dense


@pytest.mark.filterwarnings("ignore:.*single leaf")
@pytest.mark.parametrize("seed", [*range(100), 226])  # the last has ties among huge whole weights
def test_a_random_fit_equals_the_dense_one(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_columns, n_classes = (
        pick(1, 2, 9, 70, 70, 400, 1500),
        pick(1, 3, 20, 90),
        pick(0, 0, 2, 2, 3, 40),
    )
    X = random_table(rng, n_rows, n_columns).astype(pick(np.float32, np.float64))
    y = random_signal(rng, X)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    # Weights of very mixed scale take a path of their own.
    weights = pick(
        None, None, np.arange(1, n_rows + 1) % 3, rng.random(n_rows), 10 ** rng.uniform(-9, 9, n_rows)
    )
    parameters = {
        "metric": pick(None, metrics.Entropy, metrics.MisclassificationError) if n_classes else None,
        "max_depth": pick(None, None, 2, 4),
        "min_samples_leaf": pick(1, 1, 3, 25),
        "min_weight_fraction_leaf": pick(0.0, 0.0, 0.02),
        "max_features": pick(None, None, 1, "sqrt"),
        "max_leaf_nodes": pick(None, None, 9),
        "monotonic_cst": pick(None, None, rng.integers(-1, 2, n_columns)) if n_classes <= 2 else None,
        "search": pick("greedy", "auto", "refine") if n_rows < 1000 else "greedy",
    }
    if rng.random() < 0.3:
        kind = CustomRandomForestClassifier if n_classes else CustomRandomForestRegressor
        parameters["n_estimators"] = 3
    else:
        kind = CustomDecisionTreeClassifier if n_classes else CustomDecisionTreeRegressor
    assert_fits_alike(kind, parameters, X, y, sample_weight=weights)


TREE, REGRESSOR = CustomDecisionTreeClassifier, CustomDecisionTreeRegressor
COST = metrics.Cost(fp=1, fn=3)
CASES = {
    "a payoff, refined two levels at a time": (TREE, {"metric": COST, "max_depth": 4}),
    "a deep payoff": (TREE, {"metric": COST, "max_depth": None}),
    "a budget": (TREE, {"metric": COST, "budget": 0.1, "max_depth": 3}),
    "a flag metric": (TREE, {"metric": metrics.FBeta(), "max_depth": 3}),
    "the optimal search of payoffs": (TREE, {"metric": COST, "search": "optimal", "max_depth": 2}),
    "the optimal search of a formula": (REGRESSOR, {"search": "optimal", "max_depth": 2}),
    "pruning": (TREE, {"ccp_alpha": "cv", "max_depth": None}),
    "quantiles": (REGRESSOR, {"metric": metrics.AbsoluteError, "max_depth": None}),
    "passes": (TREE, {"metric": metrics.KolmogorovSmirnov}),
    "Python": (REGRESSOR, {"metric": PythonVariance, "max_depth": 2}),
    "Python, with drawn features": (REGRESSOR, {"metric": PythonVariance, "max_features": 2}),
    "a payoff's forest": (CustomRandomForestClassifier, {"metric": COST, "n_estimators": 5}),
    "out of bag": (CustomRandomForestRegressor, {"n_estimators": 25, "oob_score": True, "max_depth": 3}),
}


@pytest.mark.filterwarnings("ignore:.*Python")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_every_search_and_kind_of_metric_equals_the_dense_one(case, seed):
    rng, (kind, parameters) = np.random.default_rng(seed), CASES[case]
    X = random_table(rng, 300, 25)
    y = random_signal(rng, X)
    y = y > np.median(y) if kind._is_classifier else y
    weights = rng.integers(1, 4, len(y)) if seed else None
    on_sparse, on_dense = assert_fits_alike(kind, parameters, X, y, sample_weight=weights)
    assert on_sparse.model_.trees[0].n_leaves > 1
    assert on_sparse.metric_compiled_ == ("Python" not in case)
    assert on_sparse.score(sparse.csr_array(X), y) == on_dense.score(X, y)
    assert getattr(on_sparse, "oob_score_", None) == getattr(on_dense, "oob_score_", None)


def test_several_targets_equal_the_dense_ones():
    rng = np.random.default_rng(0)
    X = random_table(rng, 300, 25)
    assert_fits_alike(
        REGRESSOR, {"max_depth": None}, X, np.column_stack([random_signal(rng, X) for _ in "abc"])
    )


def test_a_table_of_counts_is_recognised_as_when_dense():
    rng = np.random.default_rng(0)
    cells = np.unique(rng.random((150, 8)) < 0.3, axis=0) * 1.0
    X, y = np.repeat(cells, 2, axis=0), np.tile([0, 1], len(cells))
    parameters = {"n_estimators": 3}
    assert_fits_alike(
        CustomRandomForestClassifier, parameters, X, y, sample_weight=rng.integers(1, 50, len(y))
    )


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((6000, 500), density=0.06, random_state=rng), rng.normal(size=6000)
    assert_same_trees(*(REGRESSOR(25, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)))


@pytest.mark.filterwarnings("ignore:.*Python")
@pytest.mark.parametrize(
    ("parameters", "n_columns", "n_used"),
    [
        ({}, 20_000, 20_000),
        ({"metric": COST, "max_depth": 2}, 5000, 2000),
        ({"metric": PythonVariance, "max_depth": 1}, 5000, 600),
    ],
    ids=["an impurity", "a payoff", "Python"],
)
def test_memory_follows_the_stored_values(parameters, n_columns, n_used):
    rng, n_rows = np.random.default_rng(0), 20_000
    X = sparse.csr_array(
        (np.ones(n_rows), rng.integers(n_used, size=n_rows), np.arange(n_rows + 1)), (n_rows, n_columns)
    )
    y = (X.indices % 7 == 0) ^ (rng.random(n_rows) < 0.1)
    TREE(**parameters).fit(X[:50], y[:50]).predict(X[:50])  # compiling takes memory too
    tracemalloc.start()
    try:
        TREE(**parameters).fit(X, y).score(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n_rows * n_used * 8 / 4 and peak < 40e6
