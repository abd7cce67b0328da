"""Stand-ins for Python's own `statistics` module."""

from statistics import StatisticsError

import numpy as np

from treesmith.compiler.libraries.primitives import known_where, raise_if
from treesmith.compiler.libraries.registry import stand_in, supports


def _values(data: np.ndarray, fewest: int) -> np.ndarray:
    """The module gives a result the type of the values, and so would round a mean of NumPy's integers."""
    values = np.asarray(data)
    supports(values.dtype.kind == "f", "`statistics` on whole numbers")
    raise_if(len(values) < fewest, StatisticsError(f"at least {fewest} data points are needed"))
    return values


@stand_in("statistics.mean", "statistics.fmean")
def mean(data: np.ndarray) -> float:
    return float(np.mean(_values(data, 1)))


@stand_in("statistics.median")
def median(data: np.ndarray) -> float:
    values = _values(data, 1)
    return float(known_where(~np.isnan(values).any(), np.median(values), "a median of values with gaps"))


@stand_in("statistics.variance")
def variance(data: np.ndarray) -> float:
    return float(np.var(_values(data, 2), ddof=1))


@stand_in("statistics.pvariance")
def population_variance(data: np.ndarray) -> float:
    return float(np.var(_values(data, 1)))


@stand_in("statistics.stdev")
def standard_deviation(data: np.ndarray) -> float:
    return variance(data) ** 0.5


@stand_in("statistics.pstdev")
def population_standard_deviation(data: np.ndarray) -> float:
    return population_variance(data) ** 0.5
