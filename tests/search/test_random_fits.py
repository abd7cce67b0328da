"""Whatever the table and the parameters, a tree keeps its limits and predicts as it was grown."""

import numpy as np
import pandas as pd
import pytest

from tests.trees import assert_same_trees
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, metrics
from treesmith.tree.shape import depths


def random_table(rng, n_rows):
    makers = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.integers(0, rng.choice([1, 2, 9, 300]), n_rows) * 1.0,
        lambda: pd.Categorical(rng.integers(0, rng.choice([1, 3, 10, 40, 900]), n_rows)),
        lambda: np.datetime64("2024-01-01") + rng.integers(0, 90, n_rows),
    ]
    columns = (
        pd.Series(makers[rng.choice(4, p=[0.35, 0.3, 0.3, 0.05])]()) for _ in range(rng.integers(1, 16))
    )
    return pd.concat(
        [column.mask(rng.random(n_rows) < rng.choice([0, 0, 0.2, 0.97])) for column in columns], axis=1
    )


@pytest.mark.parametrize("seed", range(120))
def test_a_random_fit_is_consistent(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_classes = pick(1, 2, 7, 60, 400, 2500), pick(0, 2, 3, 7, 40)
    X, y = (
        random_table(rng, n_rows),
        rng.integers(0, n_classes, n_rows) if n_classes else rng.normal(size=n_rows),
    )
    weights = pick(None, rng.integers(1, 4, n_rows), rng.random(n_rows) + 0.01)
    if seed % 4 == 3:  # weights of very mixed scale take a path of their own
        weights = 10 ** rng.uniform(-9, 9, n_rows)
    estimator = CustomDecisionTreeClassifier if n_classes else CustomDecisionTreeRegressor
    parameters = {
        "metric": pick(None, metrics.Entropy, metrics.MisclassificationError) if n_classes else None,
        "max_depth": pick(None, 1, 4),
        "min_samples_leaf": pick(1, 1, 3, 25),
        "max_features": pick(None, 1, 0.5),
        "max_leaf_nodes": pick(None, None, 6),
        "oblique_features": pick(None, None, 2, "all"),
        "search": pick("greedy", "greedy", "refine") if n_rows < 1000 else "greedy",
        "random_state": 0,
    }
    model = estimator(**parameters).fit(X, y, sample_weight=weights)
    tree = model.tree_
    np.testing.assert_array_equal(model.decision_path(X).toarray().sum(axis=0), tree.n_rows)
    assert tree.n_nodes == 1 or tree.n_rows.min() >= parameters["min_samples_leaf"]
    assert depths(tree).max() <= (parameters["max_depth"] or n_rows)
    assert tree.n_leaves <= (parameters["max_leaf_nodes"] or n_rows)
    assert np.isfinite(tree.scores).all()
    assert_same_trees(model, estimator(**parameters, n_jobs=1).fit(X, y, sample_weight=weights))
