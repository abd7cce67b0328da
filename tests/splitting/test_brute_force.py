"""On random small tables, each split is the one that trying every cut on the Python function finds."""

import numpy as np
import pytest

from tests.user_metrics import USER_METRICS
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor


def every_cut(X):
    for x in X.T:
        missing = np.isnan(x)
        for value in np.unique(x[~missing]):
            yield from (split for split in ((x > value) | missing, x > value) if split.any())


def delta_of(metric, split, data):
    with np.errstate(all="ignore"):
        delta = metric.compute_delta(split, data)
    return delta if np.isfinite(delta) else -np.inf


@pytest.mark.filterwarnings(
    "ignore:.*runs as Python", "ignore:.*every cut of the root", "ignore::RuntimeWarning"
)
@pytest.mark.parametrize("case", USER_METRICS, ids=lambda case: case.name)
def test_every_split_is_the_best_on_the_python_function(case):
    estimator = CustomDecisionTreeRegressor if case.task == "regression" else CustomDecisionTreeClassifier
    n_checked = 0
    for seed, n_rows in enumerate((14, 40, 75)):
        rng = np.random.default_rng(seed)
        y, data = case.make(rng, n_rows)
        X = np.column_stack(
            [rng.normal(size=n_rows), rng.integers(0, 4, n_rows), rng.integers(0, 20, n_rows)]
        )
        X[rng.random(n_rows) < 0.2, 2] = np.nan
        model = estimator(2, case.metric, search="greedy", min_samples_leaf=1).fit(X, y, data)
        tree, paths = model.tree_, model.decision_path(X).toarray() == 1
        assert model.metric_compiled_ == (case.runs != "as Python")
        for node in [0, 1, 2][: tree.n_nodes]:
            rows = paths[:, node]
            best = max((delta_of(case.metric, split, data[rows]) for split in every_cut(X[rows])), default=0)
            split = paths[rows, tree.left[node] + 1] if tree.left[node] >= 0 else None
            taken = 0 if split is None else delta_of(case.metric, split, data[rows])
            assert taken == pytest.approx(max(best, 0), rel=1e-6, abs=1e-12), (seed, node)
            n_checked += taken > 0
    assert n_checked
