"""Metrics that a trace could get wrong give brute force's tree, or the user's own error."""

import contextlib
import itertools
import math
import random
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from tests.fallback import uncompiled
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier
from treesmith.compiler.compiled import MetricNotCompiledWarning
from treesmith.metrics import Entropy, Gini, MeanSquaredError


def table(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, (n, 2)).astype(float)
    y = (rng.random(n) < 0.15 + 0.6 * (X[:, 1] > 11)).astype(int)
    return X, y, y[:, None].astype(float)


def gap(a, b):
    return abs(a.mean() - b.mean())


def counted_or_zero(a, b, catches):
    try:
        return abs(list(a).count(1) / len(a) - b.mean())
    except catches:
        return 0.0


def suppressed(a, b):
    with contextlib.suppress(BaseException):
        return gap(uncompiled(a), b)
    return 0.0


def returns_in_finally(a, b):
    result = 0.0
    try:
        result = gap(uncompiled(a), b)
    finally:
        return result  # noqa: B012


def truncated(a, b):
    cells = np.zeros_like(np.bincount(a.astype(int), minlength=2))
    cells[0] = 10 * gap(a, b)
    return cells[0] + a.mean()


SCORES = {
    "set": lambda a, b: gap(a, b) if set(a) == {0, 1} else 0.0,
    "is True": lambda a, b: gap(a, b) if (len(a) > 10) is True else 0.0,
    "list +": lambda a, b: len(a.tolist() + a.tolist()) * gap(a, b) + len(a),
    "list *": lambda a, b: len(list(a) * 2) * gap(a, b) - 0.3 * len(a),
    "integer zeros_like": truncated,
    "order of a Counter": lambda a, b: list(Counter(b).values())[0] / len(b),  # noqa: RUF015
    "except Exception": lambda a, b: counted_or_zero(a, b, Exception),
    "except BaseException": lambda a, b: counted_or_zero(a, b, BaseException),
    "suppress": suppressed,
    "finally": returns_in_finally,
    "hasattr": lambda a, b: gap(a, b) if hasattr(list(a), "append") else 0.0,
    "type": lambda a, b: gap(a, b) if type(a) is np.ndarray else 0.0,
}


def guarded(score, allows):
    def compute_delta(split, data):
        a, b = data[~split, 0], data[split, 0]
        return score(a, b) if allows(a, b) else 0.0

    return metric_of(compute_delta=compute_delta)


@pytest.mark.parametrize("name", SCORES)
def test_code_behind_a_minimum_size_means_what_python_says(name):
    X, y, data = table()
    model = fitted(guarded(SCORES[name], lambda a, b: min(len(a), len(b)) >= 500), X, y)
    assert model.get_n_leaves() > 1
    assert_has_the_best_splits(model, X, data)


@pytest.mark.parametrize("name", ["set", "type"])
@pytest.mark.parametrize("by_product", [False, True])
def test_a_branch_that_no_sample_split_takes_is_checked_when_the_search_reaches_it(name, by_product):
    X, y, data = table()
    size = int(np.sum(X[:, 1] <= 8))
    if by_product:
        metric = guarded(lambda a, b: SCORES[name](a, b) * (len(a) == size), lambda a, b: True)
    else:
        metric = guarded(SCORES[name], lambda a, b: len(a) == size)
    model = fitted(metric, X, y)
    assert model.metric_compiled_ == (name == "set")
    assert (model.tree_.n_rows[1], model.tree_.delta[0] < 1) == (size, True)
    assert_has_the_best_splits(model, X, data)


RATES = np.array([1.0, 2.0, 3.0])


def written_at(place, rows):
    cells = np.ones(3)
    cells[place] = 2
    return cells.sum()


def added_at(place, rows):
    cells = np.zeros(3)
    np.add.at(cells, rows.astype(int) * place, 1)
    return cells[0] / len(rows)


LOOKUPS = {
    "read": lambda place, rows: RATES[place],
    "from the end": lambda place, rows: RATES[-1 - place],
    "for each row": lambda place, rows: RATES[rows.astype(int) * place].mean(),
    "in pairs": lambda place, rows: np.eye(3)[[0, 1], np.array([0, 1]) * place].sum(),
    "written": written_at,
    "add.at": added_at,
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_an_index_that_is_out_of_bounds_at_one_cut_raises_as_in_python(name):
    X, y, _ = table()
    size = int(np.sum(X[:, 1] <= 8))

    def score(a, b):
        place = 3 * (len(a) // size) * (size // len(a))  # no comparison, which would be checked as a branch
        return LOOKUPS[name](place, a) * gap(a, b)

    def handled(a, b):
        try:
            return score(a, b)
        except IndexError:
            return 50.0

    with pytest.raises(IndexError):
        fitted(guarded(score, lambda a, b: True), X, y)
    model = fitted(guarded(handled, lambda a, b: True), X, y, max_depth=1)
    assert (model.tree_.n_rows[1], model.tree_.delta[0]) == (size, 50)


@pytest.mark.parametrize(
    ("term", "error"), [(lambda k: RATES[k], IndexError), (lambda k: 1 / float(3 - k), ZeroDivisionError)]
)
def test_a_loop_raises_on_one_row_of_a_large_table_unless_it_skips_that_row(term, error):
    def looping(limit):
        def impurity(data):
            total = 0.0
            for row in data:
                if row[1] < limit:
                    total += term(row[1])
            return total * data[:, 0].var()

        return metric_of(compute_metric=impurity, greater_is_better=False, is_total=True)

    X, y, _ = table(20_000)
    data = np.column_stack([y, np.arange(len(y)) % 3])
    data[12_345, 1] = 3
    with pytest.raises(error):
        fitted(looping(4), X, y, data)
    assert fitted(looping(3), X, y, data).metric_compiled_


def test_a_forest_that_reaches_a_wrong_branch_warns_once_and_runs_as_python():
    X, y, _ = table(300)
    size = int(np.sum(X[:, 1] <= 8))
    metric = guarded(SCORES["type"], lambda a, b: len(a) == size)
    forest = CustomRandomForestClassifier(n_estimators=3, metric=metric, bootstrap=False, max_features=None)
    with pytest.warns(MetricNotCompiledWarning, match="where Python gave") as caught:
        forest.fit(X, y)
    assert (len(caught), forest.metric_compiled_) == (1, False)
    np.testing.assert_allclose(forest.predict_proba(X), fitted(metric, X, y).predict_proba(X))


def test_a_guard_that_is_never_met_costs_a_metric_neither_its_compiling_nor_fractional_weights():
    def gini(data):
        share = data[:, 0].mean()
        if not 0 <= share <= 1:
            raise ValueError("y must be 0 or 1")
        return 0.0 if share > 2 else 2 * share * (1 - share)

    X, y, _ = table()
    weights = np.linspace(0.1, 2, len(y))
    model = fitted(metric_of(compute_metric=gini, greater_is_better=False), X, y, None, weights)
    assert model.metric_compiled_
    assert np.array_equal(model.apply(X), fitted(Gini(), X, y, None, weights).apply(X))


def test_a_leafs_prediction_is_checked_on_a_branch_that_only_that_leaf_takes():
    X, y, _ = table()
    size = int(np.sum(X[:, 1] > 11))

    class Rare(MeanSquaredError):
        def compute_prediction(self, data):
            return 7.0 if len(data) == size and type(data) is np.ndarray else data.mean()

    assert fitted(Rare(), X, y.astype(float), max_depth=1).predict([[0, 19]]) == 7


@pytest.mark.parametrize("outlier", [1e4, 1e6, 1e7, 99_999_999, 1e12])
def test_an_outlier_is_handled_alike_in_a_first_fit_and_a_later_one(outlier):
    metric = metric_of(
        compute_metric=lambda data: len(data) * np.log(data[:, 0].var()), greater_is_better=False
    )
    X, y, _ = table(1000)
    y = 5 + np.random.default_rng(0).normal(size=1000) * (0.1 + y)
    fitted(metric, X, y)
    y[123] = outlier
    assert_has_the_best_splits(fitted(metric, X, y), X, y[:, None])


@pytest.mark.parametrize("distance", [1e4, 1e7, 1e9, 1e12])
def test_the_variance_of_a_cluster_far_from_the_others_is_not_lost(distance):
    def statistic(data):
        return len(data) * np.log(data[:, 1].var()) if len(data) > 9 else 0.0

    metric = metric_of(compute_metric=statistic, greater_is_better=False, is_total=True)
    for seed in range(4):
        X, y, _ = table(400, seed)
        data = np.column_stack([y, np.random.default_rng(seed).normal(size=400) + distance * (X[:, 0] // 8)])
        assert_has_the_best_splits(fitted(metric, X, y, data), X, data)


def test_a_captured_object_is_read_again_at_every_fit():
    class Limit:
        def __float__(self):
            return 500.0

    limit, (X, y, data) = Limit(), table()
    metric = guarded(gap, lambda a, b: len(b) > float(limit))
    fitted(metric, X, y)
    Limit.__float__ = lambda self: 900.0
    model = fitted(metric, X, y)
    assert model.tree_.n_rows[2] > 900
    assert_has_the_best_splits(model, X, data)


def test_gini_by_the_index_of_each_class_compiles():
    def gini(data):
        classes, counts = np.unique(data[:, 0], return_counts=True)
        impurity = 1.0
        for i in range(len(classes)):
            impurity -= (counts[i] / len(data)) ** 2
        return impurity

    X, y, _ = table(100)
    y += X[:, 0] > 12
    model = fitted(metric_of(compute_metric=gini, greater_is_better=False), X, y)
    assert model.metric_compiled_
    assert_has_the_best_splits(model, X, y[:, None])


def test_nested_calls_share_one_budget_and_then_run_as_python():
    def steps(data, depth):
        parts = []
        for limit in range(8):
            if data[:, 0].sum() > limit + depth / 10:
                parts.insert(0, steps(data, depth - 1) if depth and limit == 0 else limit)
        return sum(parts)

    X, y, data = table(30)
    model = fitted(metric_of(compute_delta=lambda split, data: steps(data[split], 3)), X, y)
    assert "too many ways" in model.explain_metric()
    assert_has_the_best_splits(model, X, data)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.random(),
        lambda: random.random() < 1e-9,
        lambda: stats.norm.rvs() > 9,
        np.random.default_rng(0).normal,
        itertools.count().__next__,
    ],
)
def test_a_delta_that_draws_a_number_runs_as_python(draw):
    X, y, _ = table(100)
    model = fitted(guarded(lambda a, b: gap(a, b) + 1e-12 * draw(), lambda a, b: True), X, y)
    assert not model.metric_compiled_


def refuses(count):
    if not count:
        raise KeyError("mine")


@pytest.mark.parametrize(
    ("fails_on_zero", "error"),
    [
        (refuses, KeyError),
        (lambda count: 1 / count, ZeroDivisionError),
        (lambda count: math.log(abs(count)), ValueError),
        (lambda count: int(np.float64(1) / count), OverflowError),
    ],
)
def test_an_error_on_one_real_cut_reaches_the_user_unless_the_limits_rule_that_cut_out(fails_on_zero, error):
    X, y, _ = table()
    size = int(np.sum(X[:, 0] <= 1))

    def score(a, b):
        fails_on_zero(len(a) - size)
        return gap(a, b)

    metric = guarded(score, lambda a, b: True)
    with pytest.raises(error) as caught:
        fitted(metric, X, y)
    assert "score" in [entry.name for entry in caught.traceback]
    assert fitted(metric, X, y, min_samples_leaf=size + 1).metric_compiled_


def test_a_debuggers_trace_function_is_put_back():
    def debugger(*_):
        return None

    X, y, _ = table(100)
    previous = sys.gettrace()
    sys.settrace(debugger)
    try:
        fitted(guarded(suppressed, lambda a, b: True), X, y)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize("fee", [0, 2, 30, 100, 1000, 1e6])
def test_a_count_with_a_fee_for_each_leaf_is_a_total_whatever_the_fee(fee):
    def errors(data):
        return min(np.sum(data[:, 0] == 1), np.sum(data[:, 0] == 0)) + fee

    X, y, _ = table(400)
    guessed, told = (
        fitted(metric_of(compute_metric=errors, greater_is_better=False, is_total=is_total), X, y).tree_
        for is_total in (None, True)
    )
    assert np.array_equal(guessed.gain, told.gain)
    assert (guessed.n_leaves == 1) == (fee >= 100)


def test_a_rate_plus_a_term_for_size_must_say_whether_it_is_a_total():
    metric = metric_of(compute_metric=lambda data: data.var() + 1e-4 * len(data), greater_is_better=False)
    with pytest.raises(ValueError, match="Set is_total"):
        fitted(metric, *table()[:2])


@pytest.mark.parametrize("metric", [Gini(), Entropy()])
@pytest.mark.parametrize("n_classes", [2, 7])
def test_a_pure_leafs_metric_is_exactly_zero(metric, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 2)), rng.integers(0, n_classes, 400)
    tree = fitted(metric, X, y, None, rng.random(400), max_depth=None).tree_
    assert {repr(statistic) for statistic in tree.metric[tree.left < 0].tolist()} == {"0.0"}


@pytest.mark.parametrize("method", ["compute_prediction", "compute_metric"])
def test_weights_that_would_repeat_rows_past_the_memory_are_refused(method):
    metric = type("Mine", (MeanSquaredError,), {method: lambda self, data: uncompiled(data).mean()})()
    X, y, _ = table()
    with pytest.raises(ValueError, match=r"sample_weight would make 3,000,000,000 rows.*Scale the weights"):
        fitted(metric, X, y.astype(float), None, np.full(len(y), 2e6))


@pytest.mark.parametrize("declared", [{}, {"greater_is_better": True}])
def test_a_metric_from_custom_decision_trees_is_told_how_to_move(declared):
    metric = metric_of(compute_metric=lambda metric_data, mask: (metric_data[mask].mean(), {}), **declared)
    with pytest.raises(TypeError, match=r"Rename it compute_delta\(split, metric_data\)"):
        CustomDecisionTreeClassifier(metric=metric).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("odd_value", "is_odd"),
    [
        (np.nan, lambda x: np.digitize(x, [0.5]) == 1),
        (-1.0, lambda x: special.entr(x) < 0.01),  # its formula gives NaN below 0, where SciPy gives -inf
    ],
)
def test_one_odd_value_in_a_large_table_means_what_python_says(odd_value, is_odd):
    X, y, _ = table(100_000)
    data = np.column_stack([y, np.linspace(0.1, 0.4, len(y))])
    data[54_321, 1] = odd_value
    X[54_321] = 10
    metric = metric_of(compute_delta=lambda split, d: 9 * is_odd(d[split, 1]).sum() - split.mean() + 1)
    assert_has_the_best_splits(fitted(metric, X, y, data, max_depth=1), X, data)
