"""Short pieces of NumPy and Python, each as a statistic of the columns (class, flag, amount, return)."""

import math
import re
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

from tests.compiler.running import checked_deltas, compile_for
from tests.fallback import uncompiled
from treesmith.metrics import MetricBase

RATES = {"good": 0.1, "bad": -0.7}
WEIGHTS = [1.0, 2.0, 0.5, 3.0, 1.5, 1.0]


class Confusion(NamedTuple):
    hits: float
    misses: float


def confusion(d):
    return Confusion(np.sum(d[:, 1] * (d[:, 3] > 0)), np.sum(d[:, 1] * (d[:, 3] <= 0)))


def in_place(d):
    amount = d[:, 2].copy()
    amount[d[:, 1] == 0] *= -0.5
    amount -= 1
    return amount.sum()


def clips_its_argument(d):
    d[:, 2] = np.minimum(d[:, 2], 1)
    return d[:, 2].sum()


def appended(d):
    terms = []
    for flag in (0, 1):
        part = d[d[:, 1] == flag]
        if len(part):
            terms.append(part[:, 2].mean())
    return sum(terms)


def best_class(d):
    best = -np.inf
    for label, count in zip(*np.unique(d[:, 0], return_counts=True), strict=True):
        best = max(best, count * (1 + label))
    return best


def by_index(d):
    total = 0
    for i in range(len(d)):
        total += d[i, 2] if d[i, 1] else -1
    return total


def safe_log(d):
    try:
        return math.log(d[:, 1].sum())
    except ValueError:
        return -1.0


def validated(d):
    assert d.ndim == 2 and isinstance(d, np.ndarray)
    if (d[:, 2] < 0).any():
        raise ValueError("negative amount")
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(d[:, 2].sum() / d[:, 1].sum(), posinf=0)


def swallows_everything(d):
    try:
        return uncompiled(d[:, 2]).mean()
    except:  # noqa: E722
        return 0.0


def counts(d):
    return np.bincount(d[:, 0].astype(int), minlength=6)


COMPILED = {
    "dict of rates": lambda d: np.where(d[:, 1] > 0, RATES["good"], RATES["bad"]) @ d[:, 2],
    "named tuple": lambda d: confusion(d).hits - 2 * confusion(d).misses,
    "in place": in_place,
    "writes into its argument": clips_its_argument,
    "list append": appended,
    "running maximum": best_class,
    "loop by index": by_index,
    "try math.log": safe_log,
    "validation": validated,
    "int and round": lambda d: int(d[:, 2].sum()) + round(d[:, 3].mean(), 2),
    "floor division": lambda d: len(d) // 3 + len(d) % 4,
    "np.eye": lambda d: (np.eye(6)[d[:, 0].astype(int)].mean(axis=0) ** 2).sum(),
    "one-hot by broadcasting": lambda d: (d[:, :1] == np.arange(6)).sum(0).max(),
    "one-hot by unique": lambda d: ((d[:, 0][:, None] == np.unique(d[:, 0])).mean(axis=0) ** 2).sum(),
    "weights by class": lambda d: np.array(WEIGHTS)[d[:, 0].astype(int)].sum(),
    "list by argmax": lambda d: WEIGHTS[np.argmax(counts(d))] * len(d),
    "enumerate": lambda d: sum(WEIGHTS[i] * c * c for i, c in enumerate(counts(d))),
    "margin of the top two": lambda d: np.sort(counts(d))[-1] - np.sort(counts(d))[-2],
    "one count": lambda d: counts(d)[2] / len(d),
    "length of bincount": lambda d: len(np.bincount(d[:, 0].astype(int))),
    "rarest present class": lambda d: np.unique(d[:, 0], return_counts=True)[1].min(),
    "mean count": lambda d: np.bincount(d[:, 0].astype(int)).mean(),
    "minlength from the rows": lambda d: np.bincount(
        d[:, 1].astype(int), minlength=int(d[:, 1].max()) + 1
    ).max(),
    "where inside log": lambda d: np.sum(np.where(counts(d) > 0, counts(d) * np.log(counts(d) / len(d)), 0)),
    "hellinger": lambda d: np.sqrt(counts(d) / len(d)).sum(),
    "smoothed": lambda d: (((counts(d) + 1) / (len(d) + 6)) ** 2).sum(),
    "purity test": lambda d: 0 if d[:, 1].min() == d[:, 1].max() else d[:, 2].mean(),
    "set of values": lambda d: 0 if len(set(d[:, 1])) == 1 else d[:, 2].mean(),
    "isin": lambda d: np.isin(d[:, 0], [1, 4]).mean(),
    "select": lambda d: np.select([d[:, 3] > 1, d[:, 3] < -1], [d[:, 2], -d[:, 2]], 0.1).sum(),
    "row-wise maximum": lambda d: d[:, 2:].max(axis=1).sum() - d[:, 2:].sum(axis=0).max(),
    "row-wise argmax": lambda d: np.mean(d[:, 2:].argmax(axis=1) == d[:, 1]),
    "chosen column": lambda d: d[np.arange(len(d)), 2 + d[:, 1].astype(int)].sum(),
    "column of the best sum": lambda d: d[:, 2:][:, d[:, 2:].sum(axis=0).argmax()].mean(),
    "matrix product": lambda d: (d[:, 2:] @ np.array([0.3, -0.2])).sum() + (d.T @ d)[2, 3],
    "einsum": lambda d: np.einsum("i,i->", d[:, 2], d[:, 3]),
    "norm": lambda d: np.linalg.norm(d[:, 3] - d[:, 3].mean()),
    "covariance": lambda d: np.cov(d[:, 2], d[:, 3], bias=True)[0, 1],
    "third moment": lambda d: np.mean((d[:, 3] - d[:, 3].mean()) ** 3),
    "masked variance": lambda d: np.sum((d[d[:, 1] == 1, 2] - d[d[:, 1] == 1, 2].mean()) ** 2),
    "gamma deviance": lambda d: np.sum(d[:, 2] / d[:, 2].mean() - np.log(d[:, 2] / d[:, 2].mean()) - 1),
    "tweedie": lambda d: np.sum(d[:, 2] * d[:, 2].mean() ** -0.3 + d[:, 2].mean() ** 0.7),
    "log of positives": lambda d: np.log(d[:, 3][d[:, 3] > 0]).sum(),
    "nanmean": lambda d: np.nansum(np.where(d[:, 1] == 1, d[:, 2], np.nan)),
    "sign of the mean": lambda d: (np.sign(d[:, 3].mean()) * d[:, 3]).sum(),
    "absolute error of a flag": lambda d: np.abs(d[:, 1] - d[:, 1].mean()).mean(),
    "small integers": lambda d: (d[:, 3] > 0).astype(np.uint8).sum() / d.shape[0],
    "ufunc reduce": lambda d: np.add.reduce(d[:, 2]) + np.sum(d[:, 2], where=d[:, 1] > 0),
    "and or not": lambda d: (len(d) > 3 and not d[:, 1].all() and d[:, 2].mean()) or -1,
    "chained comparison": lambda d: 1.0 if 0.31 < d[:, 1].mean() < 0.77 else d[:, 3].sum(),
    "special functions": lambda d: special.betaln(d[:, 1].sum() + 1, len(d)) + special.expit(d[:, 3].mean()),
    "math functions": lambda d: math.exp(d[:, 3].mean()) + math.tanh(len(d) / 9) + math.log1p(d[:, 2].sum()),
    "np.float64 and finfo": lambda d: np.float64(d[:, 1].sum()) / (len(d) + np.finfo(float).eps),
    "list of statistics": lambda d: (
        np.mean([d[:, j].sum() for j in range(d.shape[1])]) + np.max([0, d[:, 3].sum()])
    ),
    "counting generator": lambda d: sum(1 for row in d if row[1] == 1 and row[2] > 1),
    "reshape": lambda d: d[:, 2].reshape(-1, 1).ravel().sum() + d[..., 3].flatten().mean().item(),
    "groups by level": lambda d: sum(d[d[:, 0] == k, 2].mean() ** 2 for k in np.unique(d[:, 0])),
    "logarithm of each present count": lambda d: sum(math.log(c) for c in Counter(d[:, 1]).values()),
    "list over a NumPy number": lambda d: np.max([np.sum(d[:, 1] == k) for k in (0, 1)] / np.sum(d[:, 2])),
    "integer power": lambda d: np.mean(2 ** d[:, 0].astype(int)),
    "tolist": lambda d: sum(d[:, 2].tolist()) + max(counts(d).tolist()),
}

IN_PASSES = {
    "first row": lambda d: d[0, 2],
    "last rows": lambda d: d[-3:, 2].sum(),
    "percentile": lambda d: np.percentile(d[:, 2], 80),
    "sorted": lambda d: sorted(d[:, 2])[0],
    "neighbours": lambda d: np.abs(np.diff(d[:, 2])).sum(),
    "position as a weight": lambda d: (np.arange(len(d)) * d[:, 2]).sum(),
    "absolute deviation": lambda d: np.abs(d[:, 2] - d[:, 2].mean()).mean(),
}

NOT_COMPILED = {
    "pairs of rows": lambda d: sum(np.sum(d[:, 2] > value) * value for value in d[:, 3]),
    "bare except": swallows_everything,
    "text": lambda d: float(f"{d[:, 2].mean():.1f}"),
}


def compiled_idiom(statistic):
    class Idiom(MetricBase):
        compute_metric = staticmethod(statistic)

        def compute_delta(self, split, data):
            return statistic(data[split]) + 0.5 * statistic(data[~split])

    rng = np.random.default_rng(0)
    y = rng.integers(0, 6, 150)
    data = np.column_stack([y, rng.integers(0, 2, 150), rng.gamma(2, 1, 150), rng.normal(size=150)])
    with warnings.catch_warnings(action="ignore"):
        return compile_for(Idiom(), y, data), data


@pytest.mark.parametrize("name", COMPILED)
def test_an_idiom_compiles_to_what_python_gives(name):
    compiled, data = compiled_idiom(COMPILED[name])
    assert compiled.program is not None, compiled.explain()
    for rows in (np.arange(20), np.argsort(data[:, 0])[::6], np.argsort(data[:, 1])[::12]):
        with warnings.catch_warnings(action="ignore"):
            expected = [
                compiled.compute_delta(np.arange(len(rows)) >= cut, data[rows]) for cut in range(1, len(rows))
            ]
        np.testing.assert_allclose(*checked_deltas(compiled.program, rows, expected), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", IN_PASSES)
def test_an_idiom_that_is_more_than_sums_compiles_to_what_python_gives(name):
    compiled, data = compiled_idiom(IN_PASSES[name])
    assert compiled.is_compiled and not compiled.is_over_sums, compiled.explain()
    n_left, rows = np.arange(1, 20), np.arange(20)
    expected = [compiled.compute_delta(rows >= cut, data[rows]) for cut in n_left]
    np.testing.assert_allclose(compiled.trial_deltas(np.tile(rows, (19, 1)), n_left), expected, rtol=1e-9)


@pytest.mark.parametrize("name", NOT_COMPILED)
def test_what_has_no_formula_falls_back_and_names_the_line(name):
    compiled, _ = compiled_idiom(NOT_COMPILED[name])
    assert compiled.program is None
    assert re.search(r"(test_idioms|fallback)\.py, line", compiled.explain())


def test_a_method_that_is_wrapped_twice_in_staticmethod_compiles():
    compiled, _ = compiled_idiom(staticmethod(lambda d: d[:, 2].sum() ** 2))
    assert compiled.explain().count("runs as Python") == 0, compiled.explain()
