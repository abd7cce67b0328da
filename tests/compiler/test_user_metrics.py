import warnings

import numpy as np
import pytest

from tests.compiler.running import checked_deltas, compile_for
from tests.user_metrics import USER_METRICS

each_metric = pytest.mark.parametrize("case", USER_METRICS, ids=lambda case: case.name)


def compiled_case(case, rng, n):
    y, data = case.make(rng, n)
    with warnings.catch_warnings(action="ignore"):
        return compile_for(case.metric, y, data, case.task), data


@each_metric
def test_a_metric_runs_in_the_fastest_way_that_it_can(case):
    compiled, _ = compiled_case(case, np.random.default_rng(0), 200)
    assert compiled.is_over_sums == (case.runs == "over sums"), compiled.explain()
    assert ("runs as Python" in compiled.explain()) == (case.runs == "as Python"), compiled.explain()


@pytest.mark.parametrize(
    "case", [case for case in USER_METRICS if case.runs == "over sums"], ids=lambda case: case.name
)
def test_machine_code_gives_pythons_delta_at_every_cut_of_large_and_tiny_nodes(case):
    rng = np.random.default_rng(1)
    compiled, data = compiled_case(case, rng, 120)
    for rows in (np.argsort(data[:, 0])[::3], rng.permutation(120)[:30], rng.permutation(120)[:4]):
        expected = np.array(
            [compiled.compute_delta(np.arange(len(rows)) >= cut, data[rows]) for cut in range(1, len(rows))]
        )
        found, expected = checked_deltas(compiled.program, rows, expected)
        allowed = np.isfinite(expected)
        assert np.array_equal(np.isfinite(found), allowed)
        scale = np.nan_to_num(max(abs(case.metric.compute_metric(group)) for group in (data, data[rows[:2]])))
        np.testing.assert_allclose(
            found[allowed],
            expected[allowed],
            rtol=1e-8,
            atol=1e-11 * max(scale, *np.abs(expected[allowed]), 0),
        )


@each_metric
def test_node_statistics_are_pythons_on_rows_repeated_by_their_weights(case):
    rng = np.random.default_rng(2)
    compiled, data = compiled_case(case, rng, 90)
    order, weights = rng.permutation(90).astype(np.int32), rng.integers(1, 4, 90).astype(float)
    starts, stops = np.array([0, 0, 50, 0, 20]), np.array([90, 50, 90, 20, 50])
    statistics = compiled.node_statistics(order, starts, stops, np.array([1, 3, -1, -1, -1]), weights)
    groups = [
        np.repeat(rows, weights[rows].astype(int))
        for rows in (np.sort(order[a:b]) for a, b in zip(starts, stops, strict=True))
    ]
    metrics = [case.metric.compute_metric(data[rows]) for rows in groups]
    np.testing.assert_allclose(statistics.metric, metrics, rtol=1e-9)
    deltas = [
        compiled.compute_delta(np.isin(groups[i], groups[right]), data[groups[i]])
        for i, right in ((0, 2), (1, 4))
    ]
    np.testing.assert_allclose(statistics.delta, [*deltas, 0, 0, 0], rtol=1e-8, atol=1e-11 * abs(metrics[0]))
