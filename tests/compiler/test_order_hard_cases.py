"""Ties, rounding and weights, where a formula of the rows' order could quietly differ from its Python."""

import numpy as np
import pytest

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from tests.compiler.order_metrics import by_sides, table
from tests.compiler.running import unchecked_results
from treesmith.metrics import MeanSquaredError

WITH_GAPS = np.array([3, np.nan, 1, 2, np.nan, 2, -np.inf, 5, 0, np.inf, 4, 1.5])
EVERY_SPAN = [np.arange(start, stop) for stop in range(len(WITH_GAPS) + 1) for start in range(stop)]
STATISTICS = {
    "roll of a slice": lambda x: np.roll(x[1:], 1)[0],
    "an index that wraps round": lambda x: sum(x[i] > x[i - 1] for i in range(len(x))),
    "pairs with NaN": lambda x: (x[:, None] <= x).sum(),
    "place of NaN": lambda x: np.searchsorted(np.sort(x), x).sum(),
    "place among unsorted values": lambda x: np.searchsorted(x, 1.75),
    "first by the negative": lambda x: x[np.argsort(-x)][0],
    "Python's max": lambda x: max(x),
    "midpoint of infinity": lambda x: np.quantile(x, 0.5, method="midpoint"),
    "number beside too short a slice": lambda x: len(np.r_[0, x[2:]]),
    "numbers at both ends": lambda x: (np.diff(np.append(np.r_[4, 0, x[x < 5], 2], 1)) > 0).cumsum().sum(),
    "numbers beside sorted rows": lambda x: np.argmax(np.r_[2, np.sort(x[x < 9])[::-1], 3, 4][1:] == 3),
    "product of 0 and NaN": lambda x: np.prod(np.sign(x)),
    "median of rolled steps": lambda x: np.median(np.roll(np.diff(x[np.abs(x) < 9], prepend=0), 1)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STATISTICS)
def test_a_formula_is_right_wherever_it_does_not_ask_python(name):
    statistic = STATISTICS[name]
    results = unchecked_results(lambda d: statistic(d[:, 0]), WITH_GAPS[:, None], EVERY_SPAN, None)
    assert results
    np.testing.assert_array_equal(
        [x for _, x in results], [statistic(WITH_GAPS[rows]) for rows, _ in results]
    )


def test_rows_at_a_quantile_that_rounds_up_to_them_are_not_above_it():
    def tail(d):
        return np.sum(d[:, 0] <= np.quantile(d[:, 0], 0.7))

    X, data = (np.arange(150) >= 91)[:, None] * 1.0, np.linspace(50, 51, 150)[:, None]
    assert (90 * 0.7 < 63) and tail(data[:91]) == 64
    metric = metric_of(compute_delta=lambda split, d: tail(d[~split]))
    model = fitted(metric, X, data[:, 0], data, max_depth=1)
    assert "Every cut is tried" in model.explain_metric() and model.tree_.delta[0] == 64


def top_ten(argsort):
    return metric_of(compute_delta=by_sides(lambda d: d[argsort(-np.round(d[:, 1], 1))[:10], 2].mean()))


@pytest.mark.parametrize(
    "argsort",
    [
        np.argsort,
        lambda x: np.where(x < 0, x, 0).argsort(),
        lambda x: np.argpartition(x, min(10, len(x) - 1)),
    ],
)
def test_ties_that_numpy_may_put_in_any_order_stay_in_the_rows_order(argsort):
    X, data = table(300)
    ours, stable = (
        fitted(top_ten(f), X, data[:, 0], data) for f in (argsort, lambda x: np.argsort(x, kind="stable"))
    )
    assert ours.metric_compiled_, ours.explain_metric()
    assert "ties" in ours.explain_metric() and "ties" not in stable.explain_metric()
    assert ours.get_node() == stable.get_node()


def test_ties_stay_in_order_in_a_column_that_is_read_by_name():
    X, data = table(300)
    named = {"score": data[:, 1].round(1), "outcome": data[:, 2]}
    metric = metric_of(compute_delta=by_sides(lambda d: d["outcome"][np.argsort(-d["score"])[:10]].mean()))
    assert fitted(metric, X, data[:, 0], named).metric_compiled_


def test_a_sort_that_the_check_cannot_make_stable_is_advised_to_be():
    X, data = table(300)
    model = fitted(top_ten(lambda x: np.argsort(np.asarray(x))), X, data[:, 0], data, max_depth=1)
    assert not model.metric_compiled_ and 'kind="stable"' in model.explain_metric()


def leaves_of(prediction, weights):
    """The predictions of a stump on a flag, and y on each of its sides."""
    y, flag = np.random.default_rng(0).normal(size=202), np.arange(202) % 2
    metric = type("Mine", (MeanSquaredError,), {"compute_prediction": lambda _, d: prediction(d[:, 0])})()
    model = fitted(metric, flag[:, None], y + flag, None, weights, max_depth=1)
    return model.predict([[0], [1]]), [y[::2], y[1::2] + 1]


@pytest.mark.parametrize("method", ["linear", "lower", "nearest", "hazen", "inverted_cdf"])
@pytest.mark.parametrize("weight", [0.7, 1 / 202, 1e-30])
def test_equal_fractional_weights_give_the_quantile_of_the_rows(weight, method):
    found, sides = leaves_of(lambda y: np.quantile(y, 0.83, method=method), np.full(202, weight))
    np.testing.assert_allclose(found, np.quantile(sides, 0.83, axis=1, method=method), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-9, 0.01, 1, 1e6])
def test_uneven_weights_of_any_scale_leave_the_right_share_below_a_quantile(scale):
    weights = np.random.default_rng(1).uniform(0.1, 2, 202) * scale
    found, sides = leaves_of(lambda y: np.quantile(y, 0.8), weights)
    for side in (0, 1):
        share = np.average(sides[side] <= found[side], weights=weights[side::2])
        assert share == pytest.approx(0.8, abs=0.02)


def test_an_index_among_sorted_rows_takes_no_fractional_weights():
    with pytest.raises(ValueError, match="must be whole numbers"):
        leaves_of(lambda y: np.sort(y)[int(0.8 * len(y))], np.full(202, 1 / 202))


def test_a_value_that_a_group_lacks_adds_nothing_to_a_sum_over_its_values():
    def log_rank(split, d):
        time, event = d[:, 3] // 20, d[:, 4] == 1
        times, deaths = np.unique(time[event], return_counts=True)
        at_risk = len(time) - np.searchsorted(np.sort(time), times)
        share = (split.sum() - np.searchsorted(np.sort(time[split]), times)) / at_risk
        return abs(event[split].sum() - np.sum(deaths * share))

    X, data = table(60)
    data[:, 3] = np.minimum(data[:, 3], 150)
    model = fitted(metric_of(compute_delta=log_rank), X, data[:, 0], data)
    assert model.metric_compiled_, model.explain_metric()
    assert_has_the_best_splits(model, X, data)
