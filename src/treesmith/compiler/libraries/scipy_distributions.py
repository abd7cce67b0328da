"""Stand-ins for the distributions of `scipy.stats`, and for what in `scipy.special` is no ufunc."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from treesmith.compiler.libraries.registry import stand_in, supports

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _continuous(name: str, shapes: str, **standard: Callable) -> None:
    """Register a distribution's methods, from those of its form with a `loc` of 0 and a `scale` of 1."""
    standard.setdefault("logsf", lambda *args: np.log(standard["sf"](*args)))
    standard.setdefault("logcdf", lambda *args: np.log(standard["cdf"](*args)))
    if "logpdf" in standard:
        standard["pdf"] = lambda *args: np.exp(standard["logpdf"](*args))
    methods = {
        method: _with_location(method, function, shapes.split()) for method, function in standard.items()
    }
    for method, function in methods.items():
        stand_in(f"scipy.stats.{name}.{method}")(function)

    @stand_in(f"scipy.stats.{name}.__call__", always=True)
    def freeze(*args: Any, **options: Any) -> SimpleNamespace:
        return SimpleNamespace(
            **{method: lambda x, f=f: f(x, *args, **options) for method, f in methods.items()}
        )


def _with_location(method: str, standard: Callable, shapes: list[str]) -> Callable:
    def compute(x: np.ndarray, *args: Any, **options: Any) -> np.ndarray:
        given = dict(zip([*shapes, "loc", "scale"], args, strict=False), **options)
        location, scale = given.pop("loc", 0), given.pop("scale", 1)
        supports(set(given) == set(shapes), "this set of arguments")
        values = [given[name] for name in shapes]
        is_valid = np.greater(scale, 0)
        for value in values:
            is_valid = is_valid & np.greater(value, 0)
        if method in ("ppf", "isf"):
            return np.where(is_valid, location + scale * standard(x, *values), np.nan)
        answer = standard(np.subtract(x, location) / scale, *values)
        if method in ("pdf", "logpdf"):
            answer = answer / scale if method == "pdf" else answer - np.log(scale)
        return np.where(is_valid, answer, np.nan)

    return compute


_continuous(
    "norm",
    "",
    cdf=lambda x: special.ndtr(x),
    sf=lambda x: special.ndtr(-x),
    logcdf=lambda x: special.log_ndtr(x),
    logsf=lambda x: special.log_ndtr(-x),
    ppf=lambda q: special.ndtri(q),
    isf=lambda q: -special.ndtri(q),
    logpdf=lambda x: -x * x / 2 - LOG_ROOT_TWO_PI,
)
_continuous(
    "t",
    "df",
    cdf=lambda x, df: special.stdtr(df, x),
    sf=lambda x, df: special.stdtr(df, -x),
    ppf=lambda q, df: special.stdtrit(df, q),
    isf=lambda q, df: -special.stdtrit(df, q),
)
_continuous(
    "chi2",
    "df",
    cdf=lambda x, df: special.chdtr(df, np.maximum(x, 0)),
    sf=lambda x, df: special.chdtrc(df, np.maximum(x, 0)),
    ppf=lambda q, df: 2 * special.gammaincinv(df / 2, q),
    isf=lambda q, df: special.chdtri(df, q),
)
_continuous(
    "f",
    "dfn dfd",
    cdf=lambda x, dfn, dfd: special.fdtr(dfn, dfd, np.maximum(x, 0)),
    sf=lambda x, dfn, dfd: special.fdtrc(dfn, dfd, np.maximum(x, 0)),
)
_continuous(
    "beta",
    "a b",
    cdf=lambda x, a, b: special.betainc(a, b, np.clip(x, 0, 1)),
    sf=lambda x, a, b: special.betainc(b, a, np.clip(1 - x, 0, 1)),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: 1 - special.betaincinv(b, a, q),
)
_continuous(
    "gamma",
    "a",
    cdf=lambda x, a: special.gammainc(a, np.maximum(x, 0)),
    sf=lambda x, a: special.gammaincc(a, np.maximum(x, 0)),
    ppf=lambda q, a: special.gammaincinv(a, q),
    logpdf=lambda x, a: special.xlogy(a - 1, x) - x - special.gammaln(a),
)


def _for_counts(k: np.ndarray, logarithm: np.ndarray) -> np.ndarray:
    return np.where((k >= 0) & (k == np.floor(k)), logarithm, -np.inf)


@stand_in("scipy.stats.poisson.logpmf")
def poisson_log_mass(k: np.ndarray, mu: np.ndarray) -> np.ndarray:
    return _for_counts(k, special.xlogy(k, mu) - special.gammaln(k + 1) - mu)


@stand_in("scipy.stats.poisson.cdf")
def poisson_at_most(k: np.ndarray, mu: np.ndarray) -> np.ndarray:
    return np.where(k < 0, 0, special.gammaincc(np.floor(k) + 1, mu))


@stand_in("scipy.stats.poisson.sf")
def poisson_above(k: np.ndarray, mu: np.ndarray) -> np.ndarray:
    return np.where(k < 0, 1, special.gammainc(np.floor(k) + 1, mu))


@stand_in("scipy.stats.binom.logpmf")
def binomial_log_mass(k: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    return _for_counts(k, ways + special.xlogy(k, p) + special.xlog1py(n - k, -p))


@stand_in("scipy.stats.bernoulli.logpmf")
def bernoulli_log_mass(k: np.ndarray, p: np.ndarray) -> np.ndarray:
    return binomial_log_mass(k, np.ones(()), p)


@stand_in("scipy.stats.binom.cdf")
def binomial_at_most(k: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    k = np.floor(k)
    return np.where(k < 0, 0, np.where(k >= n, 1, special.betainc(n - k, k + 1, 1 - p)))


@stand_in("scipy.stats.binom.sf")
def binomial_above(k: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    k = np.floor(k)
    return np.where(k < 0, 1, np.where(k >= n, 0, special.betainc(k + 1, n - k, p)))


@stand_in("scipy.special.comb")
def combinations(N: np.ndarray, k: np.ndarray) -> np.ndarray:
    return np.where((k >= 0) & (k <= N), special.binom(N, k), 0)


@stand_in("scipy.special.logsumexp")
def log_sum_exp(a: np.ndarray, axis: int | None = None) -> np.ndarray:
    shifted = np.subtract(a, np.max(a, axis, keepdims=True))
    return np.max(a, axis) + np.log(np.sum(np.exp(shifted), axis))


@stand_in("scipy.special.softmax")
def softmax(x: np.ndarray, axis: int | None = None) -> np.ndarray:
    powers = np.exp(np.subtract(x, np.max(x, axis, keepdims=True)))
    return powers / np.sum(powers, axis, keepdims=True)
