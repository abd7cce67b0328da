"""The probes tell a delta's additivity and symmetry, here from plain functions of the two sides."""

import numpy as np
import pytest

from treesmith.compiler.checks.additivity import Additivity, additivity_and_symmetry
from treesmith.compiler.checks.samples import orderings_of, probe_plans

DATA = np.random.default_rng(0).normal(size=(30, 1))


def fall_in_squares(left, right):
    whole = np.concatenate([left, right])
    return len(whole) * whole.var() - len(left) * left.var() - len(right) * right.var()


def rare_profit(left, right):
    def profit(rows):
        return max(0, np.sum(np.where(rows == DATA.max(), 3, -2)))

    return profit(left) + profit(right) - profit(np.concatenate([left, right]))


def batches(delta):
    for plan in probe_plans(len(DATA), copies=2):
        probes = plan.on(orderings_of(np.arange(len(DATA)), DATA))
        splits = [probes.split(t, DATA) for t in probes.splits]
        deltas = np.array([delta(rows[~split], rows[split]) for split, rows in splits], float)
        yield deltas, np.full(len(deltas), 1e-12), np.array([len(rows) for _, rows in splits])


@pytest.mark.parametrize(
    ("delta", "expected"),
    [
        (fall_in_squares, (Additivity.TOTAL, True)),
        (lambda a, b: fall_in_squares(a, b) / (len(a) + len(b)), (Additivity.AVERAGE, True)),
        (lambda a, b: abs(a.mean() - b.mean()), (Additivity.NONE, True)),
        (lambda a, b: b.mean() - a.mean(), (Additivity.NONE, False)),
        (rare_profit, (Additivity.TOTAL, True)),
    ],
)
def test_additivity_and_symmetry(delta, expected):
    assert additivity_and_symmetry(batches(delta)) == expected
