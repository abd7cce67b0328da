"""The tables and the user-written metrics that the speed benchmarks use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from sklearn.datasets import make_classification, make_friedman1

from benchmarks.common import read_task
from treesmith.metrics import MetricBase


class UserGini(MetricBase):
    @staticmethod
    def compute_metric(metric_data):
        y = metric_data[:, 0]
        return 1 - (np.sum(y == 0) / len(y)) ** 2 - (np.sum(y == 1) / len(y)) ** 2

    @staticmethod
    def compute_delta(split, metric_data):
        share = np.mean(split)
        right, left = (
            UserGini.compute_metric(metric_data[split]),
            UserGini.compute_metric(metric_data[~split]),
        )
        return UserGini.compute_metric(metric_data) - share * right - (1 - share) * left


class UserMulticlassGini(MetricBase):
    greater_is_better = False

    @staticmethod
    def compute_metric(metric_data):
        shares = np.bincount(metric_data[:, 0].astype(int)) / len(metric_data)
        return 1 - np.sum(shares**2)


class UserVariance(MetricBase):
    greater_is_better = False

    @staticmethod
    def compute_metric(metric_data):
        return np.var(metric_data[:, 0])


@dataclass(frozen=True)
class Job:
    """A tree of some depth, or a forest. `make` gives X and y; the last fifth of the rows is held out."""

    name: str
    make: Callable
    depth: int | None = 8
    n_trees: int = 0


def synthetic(n_rows, n_columns=20, n_classes=2, change=lambda X: X):
    """`n_rows` training rows of make_classification, or of make_friedman1 if there are no classes."""

    def make():
        n_all, n_informative = n_rows * 5 // 4, min(10 + 2 * (n_classes > 100), n_columns - 2)
        if n_classes:
            X, y = make_classification(
                n_all, n_columns, n_informative=n_informative, n_classes=n_classes, random_state=0
            )
        else:
            X, y = make_friedman1(n_all, n_columns, noise=1, random_state=0)
        return change(np.ascontiguousarray(X)), y

    return make


def real(name):
    def make():
        X, y, _ = read_task(name)
        order = np.random.default_rng(0).permutation(len(y))
        y = y.to_numpy(float) if name in ("diamonds", "california_housing") else y.factorize(sort=True)[0]
        return X.iloc[order].reset_index(drop=True), y[order]

    return make


def _with_gaps(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)


HEADLINE = [
    Job("tree, 200k x 20, depth 8", synthetic(200_000)),
    Job("tree, 200k x 20, no depth limit", synthetic(200_000), None),
    Job("forest of 50, 100k x 20", synthetic(100_000), None, 50),
]
SMALL = [
    Job("1k x 5", synthetic(1000, 5), 5),
    Job("1k x 20", synthetic(1000), 5),
    Job("1k x 20, regression, no limit", synthetic(1000, n_classes=0), None),
    Job("1k x 20, forest of 100", synthetic(1000), None, 100),
]
BREADTH = [
    Job("10k x 5", synthetic(10_000, 5)),
    Job("10k x 20", synthetic(10_000)),
    Job("1M x 20", synthetic(1_000_000)),
    Job("10k x 5,000", synthetic(10_000, 5000), 5),
    Job("10k x 5,000, forest of 20", synthetic(10_000, 5000), None, 20),
    Job("100k x 20, float32", synthetic(100_000, change=lambda X: X.astype(np.float32))),
    Job("100k x 20, integers", synthetic(100_000, change=lambda X: (X * 100).astype(np.int64))),
    Job("100k x 50, 2 values", synthetic(100_000, 50, change=lambda X: (X > 0).astype(np.uint8))),
    Job("100k x 20, 30% missing", synthetic(100_000, change=_with_gaps)),
    Job("100k x 20, pandas", synthetic(100_000, change=pd.DataFrame)),
    Job("100k x 20, Polars", synthetic(100_000, change=pl.DataFrame)),
    Job("100k x 20, 26 classes", synthetic(100_000, n_classes=26)),
    Job("50k x 20, 500 classes", synthetic(50_000, n_classes=500)),
    Job("100k x 20, regression", synthetic(100_000, n_classes=0)),
    Job("100k x 20, regression, no limit", synthetic(100_000, n_classes=0), None),
    Job("20k x 20, regression forest of 20", synthetic(20_000, n_classes=0), None, 20),
]
REAL_TABLES = [
    "adult",
    "bank_marketing",
    "california_housing",
    "churn_tv",
    "credit_gmsc",
    "diamonds",
    "flights",
    "hillstrom",
    "letter",
    "pendigits",
    "stock_smarket",
    "stock_weekly",
    "titanic",
]
REAL = [
    job
    for name in REAL_TABLES
    for job in (Job(f"{name}, tree", real(name)), Job(f"{name}, forest of 20", real(name), None, 20))
]
