"""Metrics that are no plain formula over sums, as users write them, beside other ways to the same model.

Name some of the races to run only those: `python -m benchmarks.own_metrics absolute_error log_rank`.
"""

import sys
import warnings
import zlib

import numpy as np
from scipy import stats
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import matthews_corrcoef, mean_pinball_loss, roc_auc_score
from sklearn.tree import DecisionTreeRegressor

from benchmarks.common import best_time, print_table
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestRegressor,
    MetricNotCompiledWarning,
)
from treesmith.metrics import MeanSquaredError, MetricBase

LEVELS = [0.05, 0.95]


class AbsoluteError(MetricBase):
    greater_is_better = False

    def compute_metric(self, data):
        y = data[:, 0]
        return np.mean(np.abs(y - np.median(y)))

    def compute_prediction(self, data):
        return np.median(data[:, 0])


class Interval(MeanSquaredError):
    def compute_prediction(self, data):
        return np.quantile(data[:, 0], LEVELS)


class PinballInterval(MetricBase):
    greater_is_better = False

    def compute_metric(self, data):
        loss = 0
        for level in LEVELS:
            error = data[:, 0] - np.quantile(data[:, 0], level)
            loss += np.mean(np.maximum(level * error, (level - 1) * error))
        return loss

    def compute_prediction(self, data):
        return np.quantile(data[:, 0], LEVELS)


class LogRank(MetricBase):
    def compute_delta(self, split, data):
        time, event = data[:, 0], data[:, 1] == 1
        times, deaths = np.unique(time[event], return_counts=True)
        at_risk = len(time) - np.searchsorted(np.sort(time), times)
        share = (split.sum() - np.searchsorted(np.sort(time[split]), times)) / at_risk
        variance = np.sum(deaths * share * (1 - share) * (at_risk - deaths) / np.maximum(at_risk - 1, 1))
        return (event[split].sum() - np.sum(deaths * share)) ** 2 / variance


class LibraryMatthews(MetricBase):
    def compute_delta(self, split, data):
        return abs(matthews_corrcoef(data[:, 0], split))


class NumpyMatthews(MetricBase):
    def compute_delta(self, split, data):
        y = data[:, 0] == 1
        tp, fp, fn, tn = np.sum(y & split), np.sum(~y & split), np.sum(y & ~split), np.sum(~y & ~split)
        spread = np.sqrt(1.0 * (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
        return abs(tp * tn - fp * fn) / spread if spread else 0.0


class LibraryWelch(MetricBase):
    def compute_delta(self, split, data):
        return abs(stats.ttest_ind(data[split, 0], data[~split, 0], equal_var=False).statistic)


class NumpyWelch(MetricBase):
    def compute_delta(self, split, data):
        a, b = data[split, 0], data[~split, 0]
        return abs(a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))


class Drawdown(MetricBase):
    greater_is_better = False
    is_total = False

    def compute_metric(self, data):
        wealth = np.cumsum(data[:, 0])
        return np.max(np.maximum.accumulate(wealth) - wealth)


class Auc(MetricBase):
    """How well an existing score ranks the rows of a side, by the sum of the positives' ranks."""

    greater_is_better = True
    is_total = False

    def compute_metric(self, data):
        y = data[np.argsort(data[:, 1]), 0]
        n_positive, n_negative = y.sum(), len(y) - y.sum()
        if n_positive == 0 or n_negative == 0:
            return 0.5
        return np.sum(y * np.cumsum(1 - y)) / (n_positive * n_negative)


class LibraryAuc(Auc):
    def compute_metric(self, data):
        return roc_auc_score(data[:, 0], data[:, 1]) if 0 < data[:, 0].sum() < len(data) else 0.5


class Gini(MetricBase):
    """As a program for custom-tree-classifier has it."""

    def compute_metric(self, data):
        share = data[:, 0].mean()
        return 2 * share * (1 - share)

    def compute_delta(self, split, metric_data):
        share, left, right = split.mean(), metric_data[~split], metric_data[split]
        after = share * self.compute_metric(right) + (1 - share) * self.compute_metric(left)
        return self.compute_metric(metric_data) - after


def as_python(metric):
    """The same metric behind a call that needs real values, and costs under a microsecond."""

    class Untraceable(metric):
        def compute_metric(self, data):
            zlib.crc32(data[:1].tobytes())
            return super().compute_metric(data)

    return Untraceable


def timed(model, *rows):
    """Seconds for a warm fit, and the model."""
    model.fit(*(column[:300] for column in rows))
    return best_time(lambda: model.fit(*rows), repeats=5)


def same_partition(one, other):
    """The share of the rows whose leaf holds just the same rows in both trees."""
    _, cell, n_shared = np.unique(np.column_stack([one, other]), False, True, True, axis=0)
    n_shared = n_shared[cell.ravel()]
    return f"{np.mean((n_shared == np.bincount(one)[one]) & (n_shared == np.bincount(other)[other])):.1%}"


def race(job, ours, rival_name, rival, X):
    """A table's row for two results of `timed`."""
    (seconds, model), (rival_seconds, rival_model) = ours, rival
    return {
        "job": job,
        "compiled": model.metric_compiled_,
        "treesmith, s": seconds,
        "against": rival_name,
        "its s": rival_seconds,
        "speed-up": rival_seconds / seconds,
        "rows in the same leaves": same_partition(model.apply(X), rival_model.apply(X)),
    }


def friedman(n_rows):
    """In float32, to which scikit-learn's trees round their features."""
    X, y = make_friedman1(n_rows, 10, noise=1, random_state=0)
    return X.astype(np.float32), y


def scored(X, y):
    """A class, and a score for it that is better where one feature is high."""
    return np.column_stack([y > 15, np.random.default_rng(0).normal((y > 15) * X[:, 6], 0.5)])


def absolute_error():
    X, y = friedman(100_000)
    ours = timed(CustomDecisionTreeRegressor(6, AbsoluteError), X, y)
    theirs = timed(DecisionTreeRegressor(criterion="absolute_error", max_depth=6, random_state=0), X, y)
    yield race("absolute error, 100k x 10, depth 6", ours, "scikit-learn", theirs, X)


def intervals():
    from quantile_forest import RandomForestQuantileRegressor

    X, y = make_friedman1(30_000, 10, random_state=0)
    y += np.random.default_rng(0).normal(0, 1 + 4 * X[:, 5])
    X, X_new, y, y_new = X[:20_000], X[20_000:], y[:20_000], y[20_000:]

    def measure(name, model):
        fitting, _ = timed(model, X, y)
        predicting, ends = best_time(lambda: model.predict(X_new))
        losses = [
            mean_pinball_loss(y_new, end, alpha=level) for end, level in zip(ends.T, LEVELS, strict=True)
        ]
        return {
            "100 trees, 20k x 10, 90% intervals": name,
            "fit, s": fitting,
            "predict 10k, s": predicting,
            "pinball loss": f"{np.mean(losses):.4f}",
            "covered": f"{np.mean((ends[:, 0] <= y_new) & (y_new <= ends[:, 1])):.1%}",
        }

    smaller = {"min_samples_leaf": 25, "max_features": 0.5}
    for name, metric, settings in [
        ("splits on variance", Interval, {}),
        ("the same, leaves of 25, half the columns", Interval, smaller),
        ("splits on pinball loss", PinballInterval, {}),
    ]:
        forest = CustomRandomForestRegressor(metric=metric, random_state=0, **settings)
        yield measure(f"treesmith, {name}", forest)
    for name, settings in [
        ("defaults", {}),
        ("leaves of 25, half the columns", smaller | {"max_samples_leaf": None}),
    ]:
        peer = RandomForestQuantileRegressor(default_quantiles=LEVELS, n_jobs=-1, random_state=0, **settings)
        yield measure(f"quantile-forest, {name}", peer)


def log_rank():
    from sksurv.tree import SurvivalTree

    X, risk = friedman(20_000)
    random = np.random.default_rng(0)
    life, followed = random.exponential(365 * np.exp((14 - risk) / 5)), random.uniform(0, 1000, len(X))
    event, exact = life <= followed, np.minimum(life, followed)
    for name, time in [("whole days", np.ceil(exact)), ("no tied times", exact)]:
        model = CustomDecisionTreeRegressor(6, LogRank, min_samples_leaf=20)
        ours = timed(model, X, time, np.column_stack([time, event]))
        peer = SurvivalTree(max_depth=6, min_samples_leaf=20, low_memory=True, random_state=0)
        theirs = timed(peer, X, np.rec.fromarrays([event, time], names="event,time"))
        yield race(f"log-rank, 20k x 10, depth 6, {name}", ours, "scikit-survival", theirs, X)


def libraries():
    X, y = friedman(100_000)
    for name, tree, target, metrics in [
        ("matthews_corrcoef", CustomDecisionTreeClassifier, y > 15, (LibraryMatthews, NumpyMatthews)),
        ("ttest_ind", CustomDecisionTreeRegressor, y, (LibraryWelch, NumpyWelch)),
    ]:
        ours, plain = (timed(tree(6, metric, min_samples_leaf=50), X, target) for metric in metrics)
        yield race(f"`{name}`, 100k x 10, depth 6", ours, "the formula in NumPy", plain, X)
    X, y = friedman(20_000)
    trees = (CustomDecisionTreeRegressor(4, metric, min_samples_leaf=200) for metric in (LibraryAuc, Auc))
    ours, plain = (timed(tree, X, y, scored(X, y)) for tree in trees)
    yield race("`roc_auc_score`, 20k x 10, depth 4", ours, "the formula in NumPy", plain, X)


def row_order():
    X, y = friedman(20_000)
    returns = np.random.default_rng(0).normal((y - 14) / 50, 1)
    for name, metric, rows in [
        ("drawdown", Drawdown, (returns,)),
        ("AUC within a side", Auc, (y, scored(X, y))),
    ]:
        ours, python = (
            timed(CustomDecisionTreeRegressor(4, form, min_samples_leaf=200), X, *rows)
            for form in (metric, as_python(metric))
        )
        assert not python[1].metric_compiled_
        yield race(f"{name}, 20k x 10, depth 4", ours, "the same as Python", python, X)


def fallback():
    from custom_tree_classifier import CustomDecisionTreeClassifier as Original

    for n_rows in (100, 1000, 10_000, 100_000):
        X, y = make_classification(n_rows, 5, random_state=0)
        rows, metric = (X, y, y[:, np.newaxis] * 1.0), as_python(Gini)()
        seconds, model = timed(CustomDecisionTreeClassifier(4, metric), *rows)
        theirs, _ = timed(Original(4, metric), *rows)
        yield {
            "Gini as Python, depth 4": f"{n_rows:,} x 5",
            "compiled": model.metric_compiled_,
            "treesmith, s": seconds,
            "custom-tree-classifier, s": theirs,
            "speed-up": theirs / seconds,
        }


TABLES = [(absolute_error, log_rank, libraries, row_order), (intervals,), (fallback,)]


def main(names=()):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MetricNotCompiledWarning)  # the tables say what compiled
        for races in TABLES:
            if rows := [row for run in races if not names or run.__name__ in names for row in run()]:
                print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
