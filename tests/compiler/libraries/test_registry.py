from functools import partial

import numpy as np
import pytest
import scipy.stats
from scipy.stats import norm
from scipy.stats import sem as renamed

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of

tail = norm.sf
X = np.random.default_rng(0).random((40, 2))
y = X[:, 0] + np.random.default_rng(1).normal(size=40)


def imported_inside(values):
    from scipy import stats

    return stats.sem(values)


def fit(statistic):
    def compute_delta(split, data):
        return statistic(data[split, 0]) + statistic(data[~split, 0])

    return fitted(metric_of(compute_delta=compute_delta), X, y)


@pytest.mark.parametrize(
    "statistic",
    [
        renamed,
        imported_inside,
        pytest.param(partial(renamed, ddof=0), marks=pytest.mark.needs("scipy", "1.17", "one row differs")),
        lambda values: scipy.stats.sem(values, nan_policy="propagate"),
        lambda values: norm.sf(values.mean()) * norm.sf(1),
        lambda values: tail(values.mean()),
    ],
)
def test_a_library_function_compiles_however_it_was_imported(statistic):
    model = fit(statistic)
    assert model.metric_compiled_, model.explain_metric()
    assert_has_the_best_splits(model, X, y[:, None])


def test_an_argument_that_the_stand_in_lacks_sends_the_metric_to_python():
    model = fit(lambda values: renamed(values, keepdims=True)[0])
    assert not model.metric_compiled_
    assert "`keepdims`" in model.explain_metric()
    assert "test_registry.py" in model.explain_metric()
