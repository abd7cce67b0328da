"""Held-out results at the default leaf size, beside leaves of one row, for metrics that a user wrote."""

import warnings

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score

from benchmarks.common import print_table, read_data, read_task
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestRegressor, MetricNotCompiledWarning
from treesmith.metrics import MeanSquaredError, MetricBase

N_TREES = 30
MAX_HELD_OUT = 5000
N_SMALL_SPLITS = 10  # results on under 1,000 rows vary with the rows, so they are pooled over so many splits


class Quantiles(MeanSquaredError):
    def compute_prediction(self, metric_data):
        return np.quantile(metric_data[:, 0], [0.05, 0.95])


class Normal(MeanSquaredError):
    def compute_prediction(self, metric_data):
        y = metric_data[:, 0]
        return y.mean() + np.array([-1.645, 1.645]) * y.std()


class Sharpe(MetricBase):
    greater_is_better = True

    def compute_metric(self, metric_data):
        y = metric_data[:, 0]
        return abs(y.mean()) / y.std() if y.std() > 0 else 0.0


class Gap(MetricBase):
    def compute_delta(self, split, metric_data):
        return abs(metric_data[split, 0].mean() - metric_data[~split, 0].mean())


class Welch(MetricBase):
    def compute_delta(self, split, metric_data):
        a, b = metric_data[split, 0], metric_data[~split, 0]
        return abs(a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))


def task(name):
    random = np.random.default_rng(0)
    if name == "diabetes":
        return load_diabetes(return_X_y=True, as_frame=True)
    if name == "simulated":  # a weak signal, under skewed noise whose size varies
        X = random.normal(size=(40_000, 8))
        return X, np.sin(X[:, 0]) / 2 + (1 + (X[:, 1] > 0)) * (random.gamma(4, 0.5, len(X)) - 2)
    if name == "flights":
        table = read_data(name)
        return table[["month", "hour", "carrier", "origin", "distance", "dep_delay"]], table.arr_delay
    X, y, _ = read_task(name)
    return X, y == y.max() if y.nunique() == 2 else y


def held_out(model, X, y, n_rows):
    """The held-out y, and what a model of `n_rows` other rows predicts for it."""
    y, truths, predictions = np.asarray(y, float), [], []
    for seed in range(N_SMALL_SPLITS if n_rows < 1000 else 1):
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = order[:n_rows], order[n_rows:][:MAX_HELD_OUT]
        predictions.append(model.fit(X.take(train, axis=0), y[train]).predict(X.take(test, axis=0)))
        truths.append(y[test])
    return np.concatenate(truths), np.concatenate(predictions)


def coverage(name, n_rows):
    X, y = task(name)
    row = {"data": name, "rows": f"{n_rows:,}"}
    for label, model in {
        "forest, quantiles": CustomRandomForestRegressor(N_TREES, metric=Quantiles, random_state=0),
        "forest, mean ± 1.645 sd": CustomRandomForestRegressor(N_TREES, metric=Normal, random_state=0),
        "the same, leaves of 1": CustomRandomForestRegressor(
            N_TREES, metric=Normal, min_samples_leaf=1, random_state=0
        ),
        "tree, quantiles": CustomDecisionTreeRegressor(metric=Quantiles),
    }.items():
        truth, ends = held_out(model, X, y, n_rows)
        low, high = ends.T
        covered, width = np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / np.std(truth)
        row[label] = f"{covered:.1%}, {width:.2f} ({model.min_samples_leaf_})"
    return row


def accuracy(name, n_rows):
    X, y = task(name)
    row = {"data": name, "rows": f"{n_rows:,}"}
    for metric in (Sharpe, Gap, Welch):
        for label, model in {
            "tree": CustomDecisionTreeRegressor(metric=metric),
            "forest": CustomRandomForestRegressor(N_TREES, metric=metric, random_state=0),
        }.items():
            before, after = (
                r2_score(*held_out(model.set_params(min_samples_leaf=size), X, y, n_rows))
                for size in (1, "auto")
            )
            row[f"{metric.__name__} {label}"] = f"{before:.2f} → {after:.2f}"
    return row


def main():
    warnings.simplefilter("ignore", MetricNotCompiledWarning)
    print("90% intervals: coverage, width in standard deviations of y, and (leaf size)\n")
    sizes = {
        "diabetes": [330],
        "california_housing": [500, 15_000],
        "diamonds": [500, 5000, 40_000],
        "flights": [500, 20_000],
        "simulated": [500, 30_000],
    }
    print_table([coverage(name, n_rows) for name in sizes for n_rows in sizes[name]])
    print("R² with leaves of one row → with the default\n")
    sizes = {"diabetes": 330, "california_housing": 3000, "adult": 3000, "churn_tv": 3000, "simulated": 3000}
    print_table([accuracy(name, n_rows) for name, n_rows in sizes.items()])
