"""Rules as they are traced, before any check, on missing and infinite values and on less usual arguments."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.compiler.running import unchecked_results

TABLE = np.column_stack(
    [
        [3, np.nan, 1, 2, 0, 2, -np.inf, 5, np.inf, -4],
        [1, np.nan, 0, np.nan, 0, np.inf, -np.inf, -2, np.inf, 0],
        np.arange(10) % 4,
    ]
)
EVERY_SPAN = [np.arange(start, stop) for stop in range(len(TABLE) + 1) for start in range(stop)]


def square(k):
    return np.array([[k.sum(), 1], [2, 7]])


STATISTICS = {
    "digitize": lambda x, z, k: np.digitize(x, [0, 2]).sum() + 9 * np.digitize(x, [0, 2], right=True).sum(),
    "isclose": lambda x, z, k: np.isclose(x, z).sum(),
    "math.isclose": lambda x, z, k: math.isclose(x.sum(), z.sum()),
    "floor division by 0": lambda x, z, k: np.sum(x // z > 9),
    "isin with NaN": lambda x, z, k: pd.Series(x).isin([np.nan, 2]).sum(),
    "fill_value": lambda x, z, k: pd.Series(x).add(pd.Series(z), fill_value=1).count(),
    "clip by a missing limit": lambda x, z, k: pd.Series(x).clip(lower=pd.Series(z)).count(),
    "tail of no rows": lambda x, z, k: pd.Series(k).tail(len(k) // 4).sum(),
    "argmax of a Series": lambda x, z, k: pd.Series(np.where(x < -9, 0, x)).argmax() if len(x) > 1 else 0,
    "flip of a table": lambda x, z, k: np.flip(square(k))[0, 0] + 9 * np.flipud(square(k))[0, 0],
    "roll of a table": lambda x, z, k: np.roll(square(k), 1).sum(axis=0).max(),
    "outer of a table": lambda x, z, k: np.outer(square(k), [1, 2])[1].sum(),
    "vdot of tables": lambda x, z, k: np.vdot(square(k), square(k)).sum(),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STATISTICS)
def test_a_rule_gives_the_librarys_result_on_every_group(name):
    statistic = STATISTICS[name]
    results = unchecked_results(lambda d: statistic(*d.T), TABLE, EVERY_SPAN, None)
    assert results
    np.testing.assert_allclose([x for _, x in results], [statistic(*TABLE[rows].T) for rows, _ in results])


def test_nan_to_num_in_place_is_not_traced_as_a_copy():
    def statistic(d):
        values = d[:, 0].copy()
        np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        return values.sum()

    assert not unchecked_results(statistic, TABLE, EVERY_SPAN, None)
