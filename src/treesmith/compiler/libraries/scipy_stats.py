"""Stand-ins for the summaries and tests of `scipy.stats` that follow from sums, and for SciPy's distances."""

from typing import Any

import numpy as np
from scipy import special

from treesmith.compiler.libraries.primitives import raise_if, result
from treesmith.compiler.libraries.registry import stand_in, supports

Axis = int | None


def sample(values: Any) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    supports(values.ndim == 1, "a sample of several columns")
    return values


def size(a: np.ndarray, axis: Axis = 0) -> np.ndarray:
    """A NumPy number, which may be divided by even where it is 0."""
    return np.float64(np.size(a) if axis is None else np.shape(a)[axis])  # type: ignore[return-value]


def t_p_value(t: np.ndarray, df: np.ndarray, alternative: str) -> np.ndarray:
    if alternative == "two-sided":
        return 2 * special.stdtr(df, -np.abs(t))
    return special.stdtr(df, {"less": t, "greater": -t}[alternative])


def normal_p_value(z: np.ndarray, alternative: str) -> np.ndarray:
    if alternative == "two-sided":
        return 2 * special.ndtr(-np.abs(z))
    return special.ndtr({"less": z, "greater": -z}[alternative])


@stand_in("scipy.stats.sem")
def standard_error(a: np.ndarray, axis: Axis = 0, ddof: int = 1) -> np.ndarray:
    a = np.asarray(a)
    return np.where(size(a, axis) > 1, np.std(a, axis, ddof=ddof) / np.sqrt(size(a, axis)), np.nan)


@stand_in("scipy.stats.moment")
def moment(a: np.ndarray, order: int = 1, axis: Axis = 0) -> np.ndarray:
    supports(order in (2, 3, 4), "an order other than 2, 3 or 4")
    a = np.asarray(a)
    return np.mean((a - np.mean(a, axis, keepdims=True)) ** order, axis)


@stand_in("scipy.stats.skew")
def skewness(a: np.ndarray, axis: Axis = 0, bias: bool = True) -> np.ndarray:
    n, variance = size(a, axis), np.var(a, axis)
    skew = np.where(variance > 0, moment(a, 3, axis) / variance**1.5, np.nan)
    return skew if bias else np.where(n > 2, skew * np.sqrt(n * (n - 1)) / (n - 2), skew)


@stand_in("scipy.stats.kurtosis")
def kurtosis(a: np.ndarray, axis: Axis = 0, fisher: bool = True, bias: bool = True) -> np.ndarray:
    n, variance = size(a, axis), np.var(a, axis)
    excess = np.where(variance > 0, moment(a, 4, axis) / variance**2, np.nan) - 3
    if not bias:
        excess = np.where(n > 3, ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3)), excess)
    return excess if fisher else excess + 3


@stand_in("scipy.stats.variation")
def variation(a: np.ndarray, axis: Axis = 0, *, ddof: int = 0) -> np.ndarray:
    return np.std(a, axis, ddof=ddof) / np.mean(a, axis)


@stand_in("scipy.stats.zscore")
def z_scores(a: np.ndarray, axis: Axis = 0, ddof: int = 0) -> np.ndarray:
    a = np.asarray(a)
    return (a - np.mean(a, axis, keepdims=True)) / np.std(a, axis, ddof=ddof, keepdims=True)


@stand_in("scipy.stats.gmean")
def geometric_mean(a: np.ndarray, axis: Axis = 0, *, weights: np.ndarray | None = None) -> np.ndarray:
    return np.exp(np.average(np.log(np.asarray(a)), axis, weights))


@stand_in("scipy.stats.hmean")
def harmonic_mean(a: np.ndarray, axis: Axis = 0, *, weights: np.ndarray | None = None) -> np.ndarray:
    return 1 / np.average(1 / np.asarray(a), axis, weights)


@stand_in("scipy.stats.mode")
def mode(a: np.ndarray, *, keepdims: bool = False) -> Any:
    values, counts = np.unique(a, return_counts=True)
    value, count = values[np.argmax(counts)], np.max(counts)
    return result(
        {"mode": np.array([value]), "count": np.array([count])}
        if keepdims
        else {"mode": value, "count": count}
    )


@stand_in("scipy.stats.entropy")
def entropy(pk: np.ndarray, qk: Any = None, base: float | None = None, axis: Axis = 0) -> np.ndarray:
    given = [np.asarray(x) for x in (pk, qk) if x is not None]
    shares = [x / np.sum(x, axis, keepdims=x.ndim > 1) for x in given]
    terms = special.entr(*shares) if qk is None else special.rel_entr(*shares)
    return np.sum(terms, axis) / (1 if base is None else np.log(base))


def _t_test(t: np.ndarray, df: np.ndarray, alternative: str) -> Any:
    return result({"statistic": t, "pvalue": t_p_value(t, df, alternative)}, df=df)


@stand_in("scipy.stats.ttest_1samp")
def one_sample_t(a: np.ndarray, popmean: float, *, alternative: str = "two-sided") -> Any:
    a = sample(a)
    return _t_test((a.mean() - popmean) / standard_error(a), size(a) - 1, alternative)


@stand_in("scipy.stats.ttest_rel")
def paired_t(a: np.ndarray, b: np.ndarray, *, alternative: str = "two-sided") -> Any:
    return one_sample_t(sample(a) - sample(b), 0, alternative=alternative)


def _two_sample_t(
    gap: np.ndarray, variances: np.ndarray, n: np.ndarray, is_pooled: bool, alternative: str
) -> Any:
    if is_pooled:
        df = n.sum() - 2
        pooled = np.where(n > 1, (n - 1) * variances, 0).sum() / df
        return _t_test(gap / np.sqrt(pooled * np.sum(1 / n)), df, alternative)
    squared_errors = variances / n
    df = squared_errors.sum() ** 2 / np.sum(squared_errors**2 / (n - 1))
    return _t_test(gap / np.sqrt(squared_errors.sum()), np.where(np.isnan(df), 1, df), alternative)


@stand_in("scipy.stats.ttest_ind")
def two_sample_t(
    a: np.ndarray, b: np.ndarray, *, equal_var: bool = True, alternative: str = "two-sided"
) -> Any:
    a, b = sample(a), sample(b)
    variances, n = np.array([a.var(ddof=1), b.var(ddof=1)]), np.array([size(a), size(b)])
    return _two_sample_t(a.mean() - b.mean(), variances, n, equal_var, alternative)


@stand_in("scipy.stats.ttest_ind_from_stats")
def two_sample_t_from_summaries(
    mean1: float,
    std1: float,
    nobs1: int,
    mean2: float,
    std2: float,
    nobs2: int,
    equal_var: bool = True,
    alternative: str = "two-sided",
) -> Any:
    variances, n = np.array([std1, std2]) ** 2, np.array([nobs1, nobs2], dtype=float)
    return _two_sample_t(np.subtract(mean1, mean2), variances, n, equal_var, alternative)


@stand_in("scipy.stats.f_oneway")
def analysis_of_variance(*samples: np.ndarray) -> Any:
    groups = [sample(values) for values in samples]
    n, means = np.array([size(x) for x in groups]), np.array([x.mean() for x in groups])
    between, within = len(groups) - 1, n.sum() - len(groups)
    explained = np.sum(n * (means - n @ means / n.sum()) ** 2) / between
    ratio = explained / (n @ np.array([x.var() for x in groups]) / within)
    return result({"statistic": ratio, "pvalue": special.fdtrc(between, within, ratio)})


@stand_in("scipy.stats.levene")
def levene(*samples: np.ndarray, center: str = "median") -> Any:
    supports(center in ("median", "mean"), f"center={center!r}")
    middle = np.median if center == "median" else np.mean
    return analysis_of_variance(*[np.abs(values - middle(values)) for values in samples])


def chi_square_test(statistic: np.ndarray, df: Any) -> Any:
    return result({"statistic": statistic, "pvalue": special.chdtrc(df, np.maximum(statistic, 0))})


@stand_in("scipy.stats.bartlett")
def bartlett(*samples: np.ndarray) -> Any:
    dfs, variances = (
        np.array([size(x) - 1 for x in samples]),
        np.array([sample(x).var(ddof=1) for x in samples]),
    )
    log_ratio = dfs.sum() * np.log(dfs @ variances / dfs.sum()) - dfs @ np.log(variances)
    correction = 1 + (np.sum(1 / dfs) - 1 / dfs.sum()) / (3 * (len(samples) - 1))
    return chi_square_test(np.maximum(log_ratio / correction, 0), len(samples) - 1)


@stand_in("scipy.stats.jarque_bera")
def jarque_bera(x: np.ndarray) -> Any:
    return chi_square_test(size(x) / 6 * (skewness(sample(x)) ** 2 + kurtosis(x) ** 2 / 4), 2)


def correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    spreads = x.var() * y.var()
    covariance = np.mean((x - x.mean()) * (y - y.mean()))
    return np.where(spreads > 0, np.clip(covariance / np.sqrt(spreads), -1, 1), np.nan)


def correlation_p_value(r: np.ndarray, n: np.ndarray, alternative: str) -> np.ndarray:
    return t_p_value(r * np.sqrt((n - 2) / ((1 - r) * (1 + r))), n - 2, alternative)


@stand_in("scipy.stats.pearsonr")
def pearson(x: np.ndarray, y: np.ndarray, *, alternative: str = "two-sided") -> Any:
    raise_if(len(x) < 2, ValueError("`x` and `y` must have length at least 2."))
    return point_biserial(x, y, alternative=alternative)


@stand_in("scipy.stats.pointbiserialr")
def point_biserial(x: np.ndarray, y: np.ndarray, *, alternative: str = "two-sided") -> Any:
    r = correlation(sample(x), sample(y))
    chance = np.where((len(x) == 2) & ~np.isnan(r), 1, correlation_p_value(r, size(x), alternative))
    return result({"statistic": r, "pvalue": chance}, correlation=r)


@stand_in("scipy.stats.linregress")
def simple_regression(x: np.ndarray, y: np.ndarray, alternative: str = "two-sided") -> Any:
    x, y, n = sample(x), sample(y), size(x)
    raise_if(
        (n > 1) & (x.var() == 0),
        ValueError("Cannot calculate a linear regression if all x values are identical"),
    )
    r, slope = correlation(x, y), np.mean((x - x.mean()) * (y - y.mean())) / x.var()
    slope = np.where(n > 1, slope, np.nan)
    error = np.where(n == 2, 0, np.sqrt((1 - r * r) * y.var() / x.var() / (n - 2)))
    chance = np.where(n == 2, y.var() == 0, correlation_p_value(r, n, alternative))
    fit = {"slope": slope, "intercept": y.mean() - slope * x.mean(), "rvalue": r, "pvalue": chance}
    return result({**fit, "stderr": error}, intercept_stderr=error * np.sqrt(x.var() + x.mean() ** 2))


@stand_in("scipy.spatial.distance.jensenshannon")
def jensen_shannon(p: np.ndarray, q: np.ndarray, base: float | None = None) -> np.ndarray:
    p, q = sample(p) / np.sum(p), sample(q) / np.sum(q)
    divergence = np.sum(special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)) / 2
    return np.sqrt(divergence / (1 if base is None else np.log(base)))


@stand_in("scipy.spatial.distance.euclidean")
def euclidean(u: np.ndarray, v: np.ndarray) -> Any:
    return np.linalg.norm(sample(u) - sample(v))


@stand_in("scipy.spatial.distance.cityblock")
def city_block(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.abs(sample(u) - sample(v)).sum()


@stand_in("scipy.spatial.distance.cosine")
def cosine(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    u, v = sample(u), sample(v)
    return np.clip(1 - u @ v / np.sqrt((u @ u) * (v @ v)), 0, 2)
