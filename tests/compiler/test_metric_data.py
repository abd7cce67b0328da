"""A metric receives `metric_data` with the shape and the type that were passed."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from tests.fallback import uncompiled

RNG = np.random.default_rng(0)
X = RNG.integers(0, 12, (300, 3)).astype(float)
Y = (RNG.random(300) < 0.2 + 0.05 * X[:, 2]).astype(int)
RETURNS = RNG.normal(0.1 * (X[:, 1] - 5), 1)
COSTS = np.array([1.0, -2.5])


def received(data):
    """The dimensions and types of the real arrays that a metric gets."""
    seen = set()

    def compute_metric(rows):
        if type(rows).__module__ != "treesmith.compiler.tracing.values":
            seen.add((rows.ndim, rows.dtype.name))
        return len(rows)

    fitted(metric_of(compute_metric=compute_metric, greater_is_better=True), X, Y, data)
    return seen


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (None, (2, "float64")),
        (Y, (1, "int64")),
        (pd.Series(RETURNS.astype(np.float32)), (1, "float64")),
        (Y[:, None] == 1, (2, "bool")),
        (pd.DataFrame({"y": Y.astype(np.int32), "flag": Y == 1}), (2, "int32")),
        ({"y": Y, "returns": RETURNS}, (2, "float64")),
        (pa.record_batch({"y": Y}), (2, "int64")),
    ],
)
def test_the_shape_and_the_type_are_those_passed(data, expected):
    assert received(data) == {expected}


@pytest.mark.parametrize("is_compiled", [True, False])
def test_a_vector_lines_up_with_the_split(is_compiled):
    def compute_delta(split, returns):
        return np.sum(np.where(split, 1, -1) * (returns if is_compiled else uncompiled(returns)))

    model = fitted(metric_of(compute_delta=compute_delta), X, Y, RETURNS)
    assert (model.tree_.feature[0], model.metric_compiled_) == (1, is_compiled)
    assert_has_the_best_splits(model, X, RETURNS)


@pytest.mark.parametrize(
    "column",
    [
        lambda data: data[:, 0],
        lambda data: (2 * data)[..., -1],
        lambda data: data[data[:, 0] > -1, 0],
        lambda data: data.T[0],
        lambda data: data.sum(axis=1),
        lambda data: data[:, data.shape[1] - 1],
    ],
)
def test_a_vector_can_be_read_as_a_table_of_one_column(column):
    metric = metric_of(compute_metric=lambda data: abs(column(data).sum()), greater_is_better=True)
    model = fitted(metric, X, Y, RETURNS)
    assert model.metric_compiled_
    assert np.array_equal(model.apply(X), fitted(metric, X, Y, RETURNS[:, None]).apply(X))


def fraction_stored_in_a_copy(data):
    amounts = data[:, 1].copy()
    amounts[data[:, 0] == 1] = 2.5
    return amounts.var()


@pytest.mark.parametrize(
    ("statistic", "dtype", "is_compiled"),
    [
        (lambda d: 1 - ((np.bincount(d[:, 0]) / len(d)) ** 2).sum(), np.int64, True),
        (lambda d: COSTS[d[:, 0]].var(), np.uint8, True),
        (lambda d: (~d[:, 0]).mean() * d[:, 0].mean(), bool, True),
        (lambda d: (d[:, 0] + d[:, 1]).var(), bool, True),
        (lambda d: (~d[:, 1]).var(), np.int32, True),
        (lambda d: (d[:, 1] // d[:, 0]).var(), np.int64, True),
        (fraction_stored_in_a_copy, np.int64, True),
        (lambda d: (d[:, 0] & d[:, 1]).var(), np.int64, False),
        (lambda d: (d[:, 0] - d[:, 1]).var(), np.uint8, False),
        (lambda d: (d[:, 1] * 20).var(), np.int8, False),
        (lambda d: (d[:, 0] @ d[:, 1]) ** 2 / len(d), np.int8, False),
        (lambda d: (d[:, 0].sum() - d[:, 1].sum()) % 7, np.uint8, False),
        (lambda d: (d[:, 1] + 2**60 == 2**60 + 1).var(), np.int64, False),
    ],
)
def test_integers_and_booleans_compute_as_in_numpy(statistic, dtype, is_compiled):
    data = np.column_stack([Y, X[:, 0]]).astype(dtype)
    model = fitted(metric_of(compute_metric=statistic, greater_is_better=False, is_total=False), X, Y, data)
    assert model.metric_compiled_ == is_compiled, model.explain_metric()
    assert_has_the_best_splits(model, X, data)


def test_a_metric_that_runs_only_on_floats_gets_them():
    def statistic(data):
        counts = data[:, 0].copy()
        counts /= 2
        return counts.var()

    model = fitted(metric_of(compute_metric=statistic, greater_is_better=False), X, Y, Y[:, None])
    assert model.metric_compiled_
    assert_has_the_best_splits(model, X, Y[:, None].astype(float))


@pytest.mark.parametrize("wrap", [lambda column: column, lambda column: {"returns": column}])
def test_masked_values_from_prepare_are_refused(wrap):
    metric = metric_of(greater_is_better=True, prepare=lambda y, data: wrap(np.ma.masked_less(data, 0)))
    with pytest.raises(ValueError, match=r"metric_data.* has masked values"):
        fitted(metric, X, Y, RETURNS)
