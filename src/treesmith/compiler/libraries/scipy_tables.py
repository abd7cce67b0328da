"""Stand-ins for the tests of `scipy.stats` on counts and contingency tables."""

from typing import Any

import numpy as np
from scipy import special

from treesmith.compiler.libraries.primitives import not_compiled, raise_if, result
from treesmith.compiler.libraries.registry import stand_in, supports
from treesmith.compiler.libraries.scipy_stats import chi_square_test, sample, size

# The exponents of the Cressie-Read family of statistics that have names.
_DIVERGENCES = {None: 1, "pearson": 1, "log-likelihood": 0, "cressie-read": 2 / 3}


def _divergence(observed: np.ndarray, expected: np.ndarray, lambda_: Any) -> np.ndarray:
    power = _DIVERGENCES.get(lambda_, lambda_)
    supports(not isinstance(power, str) and power >= 0, f"lambda_={lambda_!r}")
    if power == 1:
        return np.sum((observed - expected) ** 2 / expected)
    if power == 0:
        return 2 * np.sum(special.xlogy(observed, observed / expected))
    return np.sum(observed * ((observed / expected) ** power - 1)) / (power * (power + 1) / 2)


@stand_in("scipy.stats.chisquare", "scipy.stats.power_divergence")
def goodness_of_fit(f_obs: np.ndarray, f_exp: Any = None, ddof: int = 0, *, lambda_: Any = None) -> Any:
    observed = sample(f_obs)
    expected = observed.mean() if f_exp is None else sample(f_exp)
    if f_exp is not None:
        raise_if(
            abs(observed.sum() - expected.sum()) > 2**-26 * observed.sum(),
            ValueError("The sums of the observed and the expected frequencies must agree."),
        )
    return chi_square_test(_divergence(observed, expected, lambda_), size(observed) - 1 - ddof)


@stand_in("scipy.stats.contingency.expected_freq")
def expected_counts(observed: np.ndarray) -> np.ndarray:
    table = np.asarray(observed, dtype=float)
    supports(table.ndim == 2, "a table of other than two dimensions")
    return table.sum(axis=1, keepdims=True) * table.sum(axis=0, keepdims=True) / table.sum()


@stand_in("scipy.stats.chi2_contingency")
def independence_test(observed: np.ndarray, correction: bool = True, lambda_: Any = None) -> Any:
    table, expected = np.asarray(observed, dtype=float), expected_counts(observed)
    raise_if(
        np.any(table < 0) | np.any(expected == 0),
        ValueError("The table has a negative count, or an expected frequency of zero."),
    )
    df = (table.shape[0] - 1) * (table.shape[1] - 1)
    if correction:  # Yates moves each count by up to a half towards what is expected
        table = np.where(df == 1, table + np.clip(expected - table, -0.5, 0.5), table)
    statistic = np.where(df == 0, 0, _divergence(table, expected, lambda_))
    chance = np.where(df == 0, 1, chi_square_test(statistic, df).pvalue)
    return result({"statistic": statistic, "pvalue": chance, "dof": df, "expected_freq": expected})


@stand_in("scipy.stats.contingency.association")
def association(observed: np.ndarray, method: str = "cramer", correction: bool = False) -> np.ndarray:
    phi_squared = independence_test(observed, correction).statistic / np.sum(observed)
    height, width = [length - 1 for length in np.shape(observed)]
    divisors = {
        "cramer": min(height, width),
        "tschuprow": np.sqrt(height * width),
        "pearson": 1 + phi_squared,
    }
    return np.sqrt(phi_squared / divisors[method])


@stand_in("scipy.stats.fisher_exact")
def fisher_test(table: np.ndarray, alternative: str | None = None) -> Any:
    (a, b), (c, d) = np.asarray(table, dtype=float)
    odds_ratio = np.where((a + b) * (c + d) * (a + c) * (b + d) == 0, np.nan, a * d / (b * c))
    return result({"statistic": odds_ratio, "pvalue": not_compiled("the p-value of `fisher_exact`")})
