"""Stand-ins for the functions of `scipy.stats` that depend on the order of the values.

Two samples are never joined. A value's place among both is the sum of its places in each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from treesmith.compiler.libraries.primitives import known_where, not_compiled, raise_if, result
from treesmith.compiler.libraries.registry import stand_in, supports
from treesmith.compiler.libraries.scipy_stats import (
    chi_square_test,
    correlation,
    correlation_p_value,
    normal_p_value,
    sample,
    size,
)

MAX_EXACT_SAMPLE = 8  # without ties, SciPy counts the exact distribution of U for a sample this small


def count_below(group: np.ndarray, values: Any, side: str = "left") -> np.ndarray:
    """How many of the group are less than each value; on the "right" side, or equal to it."""
    return np.searchsorted(np.sort(group), values, side=side)  # type: ignore[call-overload]


def mid_count(group: np.ndarray, values: Any) -> np.ndarray:
    """How many of the group are less than each value, with half of those that equal it."""
    return (count_below(group, values) + count_below(group, values, "right")) / 2


@stand_in("scipy.stats.rankdata")
def ranks(a: np.ndarray, method: str = "average") -> np.ndarray:
    a = sample(a)
    if method == "ordinal":
        return np.argsort(np.argsort(a, kind="stable")) + 1
    if method == "average":
        return mid_count(a, a) + 0.5
    group = np.unique(a) if method == "dense" else a
    return count_below(group, a, "right") if method == "max" else count_below(group, a) + 1


@stand_in("scipy.stats.percentileofscore")
def percentile_of_score(a: np.ndarray, score: float, kind: str = "rank") -> Any:
    below, at_most = np.sum(sample(a) < score), np.sum(sample(a) <= score)
    middle = (below + at_most) / 2
    counts: dict[str, Any] = {
        "strict": below,
        "weak": at_most,
        "mean": middle,
        "rank": middle + (at_most > below) / 2,
    }
    return 100 * counts[kind] / size(a)


@stand_in("scipy.stats.iqr")
def interquartile_range(x: np.ndarray, *, rng: Sequence[float] = (25, 75)) -> np.ndarray:
    return np.percentile(sample(x), max(rng)) - np.percentile(x, min(rng))


@stand_in("scipy.stats.median_abs_deviation")
def median_deviation(x: np.ndarray, *, scale: Any = 1.0) -> np.ndarray:
    return np.median(np.abs(sample(x) - np.median(x))) / (special.ndtri(0.75) if scale == "normal" else scale)


@stand_in("scipy.stats.trim_mean")
def trimmed_mean(a: np.ndarray, proportiontocut: float) -> np.ndarray:
    supports(0 <= proportiontocut < 0.5, "cutting a half or more")
    n_cut = int(proportiontocut * len(a))
    return np.sort(sample(a))[n_cut : len(a) - n_cut].mean()


@stand_in("scipy.stats.spearmanr")
def spearman(a: np.ndarray, b: np.ndarray, *, alternative: str = "two-sided") -> Any:
    r = correlation(ranks(a), ranks(b))
    return result({"statistic": r, "pvalue": correlation_p_value(r, size(a), alternative)}, correlation=r)


def _rank_spread(samples: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each sample's sum of ranks, less what chance gives; and the variance of one rank, given the ties."""
    n = np.sum([size(values) for values in samples])
    centred = [sum([mid_count(group, values) for group in samples]) - n / 2 for values in samples]
    return [np.sum(x) for x in centred], np.sum([np.sum(x * x) for x in centred]) / (n - 1)


@stand_in("scipy.stats.mannwhitneyu")
def mann_whitney(
    x: np.ndarray,
    y: np.ndarray,
    use_continuity: bool = True,
    alternative: str = "two-sided",
    *,
    method: str = "auto",
) -> Any:
    x, y = sample(x), sample(y)
    n, pairs = size(x) + size(y), size(x) * size(y)
    u = np.where(pairs > 0, np.sum(mid_count(y, x)), np.nan)
    variance = _rank_spread([x, y])[1]
    excess = {"greater": u - pairs / 2, "less": pairs / 2 - u, "two-sided": np.abs(u - pairs / 2)}[
        alternative
    ]
    z = (excess - 0.5 * use_continuity) / np.sqrt(variance * pairs / n)
    chance = np.minimum(special.ndtr(-z) * (2 if alternative == "two-sided" else 1), 1)
    if method != "asymptotic":
        is_large, has_ties = np.minimum(size(x), size(y)) > MAX_EXACT_SAMPLE, variance < n * (n + 1) / 12
        is_normal = (is_large | has_ties | (pairs == 0)) & (method == "auto")
        what = f"the exact p-value of `mannwhitneyu`, for samples of up to {MAX_EXACT_SAMPLE} rows,"
        chance = known_where(is_normal, chance, what)
    return result({"statistic": u, "pvalue": chance})


@stand_in("scipy.stats.ranksums")
def rank_sums(x: np.ndarray, y: np.ndarray, alternative: str = "two-sided") -> Any:
    pairs = size(x) * size(y)
    z = (np.sum(mid_count(sample(y), sample(x))) - pairs / 2) / np.sqrt(pairs * (size(x) + size(y) + 1) / 12)
    return result({"statistic": z, "pvalue": normal_p_value(z, alternative)})


@stand_in("scipy.stats.kruskal")
def kruskal_wallis(*samples: np.ndarray) -> Any:
    sums, variance = _rank_spread([sample(values) for values in samples])
    between = np.sum(np.square(sums) / np.array([size(values) for values in samples]))
    return chi_square_test(between / variance, len(samples) - 1)


@stand_in("scipy.stats.ks_2samp")
def kolmogorov_smirnov(
    data1: np.ndarray, data2: np.ndarray, alternative: str = "two-sided", method: str = "auto"
) -> Any:
    a, b = sample(data1), sample(data2)

    def lead(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """One distribution is furthest ahead of the other at one of its own values."""
        shares = [count_below(group, first, "right") / size(group) for group in (first, second)]
        return np.max(shares[0] - shares[1])

    if len(a) * len(b) == 0:
        return result({"statistic": np.nan, "pvalue": np.nan})
    leads = {"greater": lead(a, b), "less": lead(b, a)}
    distance = np.maximum(*leads.values()) if alternative == "two-sided" else leads[alternative]
    return result({"statistic": distance, "pvalue": not_compiled("the p-value of `ks_2samp`")})


@stand_in("scipy.stats.wasserstein_distance")
def wasserstein(u_values: np.ndarray, v_values: np.ndarray) -> np.ndarray:
    """The area between the distributions, by parts: each value times the step in their gap there."""
    u, v = sample(u_values), sample(v_values)
    raise_if(len(u) * len(v) == 0, ValueError("Distribution can't be empty."))
    area = np.zeros(())
    for values in (u, v):
        (u_low, u_high), (v_low, v_high) = [
            (count_below(group, values), count_below(group, values, "right")) for group in (u, v)
        ]
        step = np.abs(u_low / size(u) - v_low / size(v)) - np.abs(u_high / size(u) - v_high / size(v))
        area = area + np.sum((values - u.mean()) * step / (u_high - u_low + v_high - v_low))
    return area
