"""Where a weight of 2 is the row twice, and what holds of weights everywhere else."""

import numpy as np
import pandas as pd
import pytest

from tests.trees import assert_same_splits
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor
from treesmith.metrics import Cost, Entropy, Gini


def mixed_table(rng, n_rows, n_categories):
    X = pd.DataFrame(
        {
            "a": rng.random(n_rows),
            "b": rng.random(n_rows),
            "count": rng.integers(0, 9, n_rows),
            "level": pd.Categorical(rng.integers(0, n_categories, n_rows)),
            "grade": pd.Categorical.from_codes(rng.integers(0, 30, n_rows), range(30), ordered=True),
        }
    )
    signal = X["a"] + X["b"] + X["level"].astype(int) % 2 + rng.normal(size=n_rows) / 2
    return X.mask((rng.random(X.shape) < 0.1) & (X.columns != "b")), signal.to_numpy()


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max_leaf_nodes": 9},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.003},
        {"ccp_alpha": 0.003},
        {"monotonic_cst": {"a": 1}},
    ],
    ids=str,
)
@pytest.mark.parametrize("metric", [None, Gini, Entropy, Cost(fn=3)], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_in_greedy_growth_a_whole_weight_is_the_row_repeated(seed, metric, limits):
    rng = np.random.default_rng(seed)
    (X, signal), weights = mixed_table(rng, 220, 10), rng.integers(0, 5, 220)
    estimator, y = (
        (CustomDecisionTreeClassifier, signal > 1.5) if metric else (CustomDecisionTreeRegressor, signal)
    )
    rows = np.repeat(np.arange(220), weights)
    weighted = estimator(None, metric, search="greedy", **limits).fit(X, y, sample_weight=weights)
    repeated = estimator(None, metric, search="greedy", **limits).fit(X.iloc[rows], y[rows])
    assert_same_splits(weighted, repeated)
    np.testing.assert_allclose(weighted.tree_.scores, repeated.tree_.scores, atol=1e-12)


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"search": "refine"}, {"metric": Cost(fn=3)}, {"oblique_features": 2}, {"min_samples_leaf": 20}],
    ids=str,
)
def test_the_unit_of_the_weights_does_not_matter(parameters, factor):
    rng = np.random.default_rng(0)
    (X, signal), weights = mixed_table(rng, 400, 40), rng.integers(1, 5, 400)
    first, second = (
        CustomDecisionTreeClassifier(4, random_state=0, **parameters).fit(
            X, signal > 1.5, sample_weight=scaled
        )
        for scaled in (weights, weights * factor)
    )
    assert_same_splits(first, second)


def test_large_weights_are_no_evidence_for_a_column_of_noise():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": pd.Categorical(rng.integers(0, 500, 3000)), "x": rng.normal(size=3000)})
    y, weights = 0.4 * X["x"] + rng.normal(size=3000), rng.integers(10_000, 20_000, 3000)
    assert CustomDecisionTreeRegressor(1).fit(X, y, sample_weight=weights).tree_.feature[0] == 1


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 3}, {"min_samples_split": 5}], ids=str)
def test_limits_on_rows_count_rows_whatever_their_weight(limit):
    X, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    assert CustomDecisionTreeClassifier(**limit).fit(X, y, sample_weight=[9] * 4).get_n_leaves() == 1
