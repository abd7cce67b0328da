from decimal import Decimal

import numpy as np
import pytest

from treesmith.splitting.columns.thresholds import readable_thresholds


@pytest.mark.parametrize(
    ("below", "above", "grain", "expected"),
    [
        (2, 3, 1, 2),
        (-3, -2, 1, -3),
        (0, 11, 1, 5),
        (0.1, 0.2, 0, 0.15),
        (-0.3, 0.4, 0, 0),
        (12.31, 27.9, 0, 20),
        (1.1e-40, 3.1e-40, 0, 2e-40),
        (0.1, np.nextafter(0.1, 1), 0, 0.1),
        (0, 3 * 86_400e6, 86_400e6, 86_400e6),
    ],
)
def test_thresholds_are_round(below, above, grain, expected):
    assert readable_thresholds(*np.array([[below], [above], [grain]], float)).tolist() == [expected]


def test_no_shorter_decimal_lies_in_the_middle_half_of_the_gap():
    rng = np.random.default_rng(0)
    below = rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500)
    above = below + abs(below) * 10.0 ** rng.uniform(-9, -0.5, 500)
    for a, b, threshold in zip(below, above, readable_thresholds(below, above, np.zeros(500)), strict=True):
        low, high = a + (b - a) / 4, b - (b - a) / 4
        assert low <= threshold <= high
        exponent = Decimal(repr(float(threshold))).normalize().as_tuple().exponent
        assert not low <= round(float(a + b) / 2, -exponent - 1) <= high
