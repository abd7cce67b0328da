"""Whole trees on metrics that call libraries, against the same metrics run as Python."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import xlogy
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score, roc_auc_score

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from tests.compiler.order_metrics import by_sides
from tests.fallback import uncompiled
from treesmith import CustomRandomForestRegressor

N_ROWS = 36
random = np.random.default_rng(1)
X = np.column_stack([random.random(N_ROWS), random.integers(4, size=N_ROWS)])
x, exposure = random.normal(50, 1, N_ROWS), random.gamma(2, 1, N_ROWS)
y = (x - 50) * np.where(X[:, 0] > 0.5, 2, -1) + random.normal(size=N_ROWS)
data = np.column_stack([y, x, y + random.normal(size=N_ROWS) > 0, random.poisson(exposure / 2), exposure])


def least_squares(d):
    design = np.column_stack([d[:, 1], d[:, 2], np.ones(len(d))])
    return -np.mean((d[:, 0] - design @ np.linalg.lstsq(design, d[:, 0])[0]) ** 2)


def parabola(d):
    return -np.mean((d[:, 0] - np.polyval(np.polyfit(d[:, 1], d[:, 0], 2), d[:, 1])) ** 2)


MODEL = LinearRegression()


def shared_model(d):
    return -np.mean((d[:, 0] - MODEL.fit(d[:, 1:3], d[:, 0]).predict(d[:, 1:3])) ** 2)


def normal_equations(d):
    design = np.c_[np.ones(len(d)), d[:, 4]]
    slopes = np.linalg.solve(design.T @ design + 1e-6 * np.eye(2), design.T @ d[:, 0])
    return -np.mean((d[:, 0] - design @ slopes) ** 2)


def poisson(d):
    count, mean = d[:, 3], d[:, 4] * d[:, 3].sum() / d[:, 4].sum()
    return -2 * np.mean(xlogy(count, count / mean) - count + mean)


DELTAS = {
    f.__name__: by_sides(f) for f in (least_squares, parabola, shared_model, normal_equations, poisson)
} | {
    "slopes": lambda s, d: abs(np.polyfit(d[s, 1], d[s, 0], 1)[0] - np.polyfit(d[~s, 1], d[~s, 0], 1)[0]),
    "f1": lambda s, d: f1_score(d[:, 2], s, sample_weight=d[:, 4]),
    "t-test": lambda s, d: -np.log(stats.ttest_ind(d[s, 0], d[~s, 0]).pvalue),
    "auc": lambda s, d: roc_auc_score(d[s, 2], d[s, 0]) * s.mean(),
    "kruskal": lambda s, d: stats.kruskal(d[s, 0], d[~s, 0]).statistic,
}


@pytest.mark.parametrize("name", DELTAS)
def test_every_split_is_the_best_even_beside_groups_of_one_row(name):
    model = fitted(metric_of(compute_delta=DELTAS[name]), X, y, data)
    assert model.metric_compiled_, model.explain_metric()
    assert_has_the_best_splits(model, X, data)


@pytest.mark.parametrize("name", ["least_squares", "poisson", "t-test", "kruskal"])
def test_a_forest_with_weights_gaps_and_categories_is_the_one_that_python_grows(name):
    table = pd.DataFrame({"a": np.where(X[:, 0] < 0.15, np.nan, X[:, 0]), "b": pd.Categorical(X[:, 1])})

    def in_python(split, data):
        return DELTAS[name](split, uncompiled(data))

    def forest(delta, n_jobs):
        metric = metric_of(compute_delta=delta)
        model = CustomRandomForestRegressor(
            2,
            metric=metric,
            max_depth=2,
            max_features=None,
            min_samples_leaf=5,
            n_jobs=n_jobs,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):
            return model.fit(table, y, metric_data=data, sample_weight=1 + np.arange(N_ROWS) % 3)

    compiled, slow = forest(DELTAS[name], 2), forest(in_python, 1)
    assert compiled.metric_compiled_ and not slow.metric_compiled_
    np.testing.assert_allclose(compiled.predict(table), slow.predict(table))
