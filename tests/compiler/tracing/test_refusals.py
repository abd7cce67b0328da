import zlib

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from treesmith.metrics import MetricBase

random = np.random.default_rng(0)
X = random.random((24, 2))
data = np.column_stack([X[:, 0] + random.normal(size=24), random.integers(2, size=24)])
y = data[:, 0]


def by_class(d):
    return d[d[:, 1] == 0, 0], d[d[:, 1] == 1, 0]


def explanation(value):
    def compute_delta(split, data):
        return value(data[split]) if split.sum() > 3 else 0.0

    return fitted(metric_of(compute_delta=compute_delta), X, y, data, max_depth=1).explain_metric()


@pytest.mark.parametrize(
    ("value", "cause", "advice"),
    [
        (
            lambda d: metrics.ndcg_score([d[:, 1]], [d[:, 0]]),
            "`metrics.ndcg_score` is not compiled (",
            "NumPy",
        ),
        (lambda d: stats.shapiro(d[:, 0]).statistic, "`stats.shapiro` is not compiled (", "NumPy"),
        (lambda d: DecisionTreeRegressor().fit(d, d[:, 0]).get_depth(), "Regressor().fit` is not", "NumPy"),
        (lambda d: np.sinc(d).sum(), "`sinc` is not compiled, at `np.sinc(d)` (", "NumPy"),
        (lambda d: zlib.crc32(d.tobytes()), "at `d.tobytes", "NumPy"),
        (
            lambda d: stats.skew(d[:, 0], keepdims=True)[0],
            "`keepdims` is not compiled, at `stats.skew(",
            "Leave",
        ),
        (lambda d: stats.ks_2samp(*by_class(d)).pvalue, "the p-value of `ks_2samp`", "statistic"),
        (lambda d: stats.mannwhitneyu(*by_class(d)).pvalue, "the exact p-value", "statistic"),
        (lambda d: np.random.rand() * 0, "it draws random numbers", "`prepare`"),
    ],
)
def test_the_warning_names_the_users_own_call_and_gives_advice(value, cause, advice):
    text = explanation(value)
    assert cause in text
    assert advice in text.partition("test_refusals.py, line ")[2]


def test_an_error_on_groups_smaller_than_any_leaf_does_not_stop_a_metric_compiling():
    metric = metric_of(compute_delta=lambda split, data: abs(stats.pearsonr(*data[split].T)[0]))
    assert fitted(metric, X, y, data, min_samples_leaf=3).metric_compiled_
    with pytest.raises(ValueError, match="length at least 2"):
        fitted(metric, X, y, data, min_samples_leaf=1)


def test_an_error_on_a_group_that_is_only_a_probe_does_not_stop_a_fit():
    def compute_metric(data):
        return metrics.log_loss(data[:, 1], np.full(len(data), data[:, 1].mean()))

    metric = metric_of(compute_metric=compute_metric, greater_is_better=False)
    assert fitted(metric, X, y, data, min_samples_leaf=10).get_n_leaves() == 2


class Spread(MetricBase):
    def compute_metric(self, data):
        return np.sinc(data[:, 0]).var() * len(data)

    def compute_delta(self, split, data):
        return (
            self.compute_metric(data) - self.compute_metric(data[split]) - self.compute_metric(data[~split])
        )


class Overwriting(Spread):
    def compute_delta(self, split, data):
        data *= 2
        return super().compute_delta(split, data)


class Remembering(Spread):
    power = 1

    def compute_metric(self, data):
        return super().compute_metric(data) * self.power

    def compute_delta(self, split, data):
        self.power = min(split.sum(), 15)
        return super().compute_delta(split, data)


@pytest.mark.parametrize("kind", [Spread, Overwriting, Remembering])
def test_python_gives_the_best_splits_whatever_a_metric_changes_as_it_runs(kind):
    assert_has_the_best_splits(fitted(kind(), X, y, data), X, data)
