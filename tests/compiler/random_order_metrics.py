"""Random statistics of the rows' order, and awkward tables for them.

A statistic rearranges the table `d`, takes a column `x` of it, changes that a few times, and reduces it.
"""

import numpy as np

METHODS = [
    *("linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf"),
    *("closest_observation", "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased"),
    "normal_unbiased",
]
CHOICES = {
    "i": ["0", "1", "2", "-1", "-2", "-3", "5", "-7", "len(x) // 2", "len(x) - 1", "-(len(x) // 3)", "99"],
    "limit": ["", "", "0", "1", "2", "-1", "-2", "7", "-9", "len(x) // 2", "-(len(x) // 4)", "len(x) - 3"],
    "step": ["1", "1", "1", "-1", "-1", "2", "-2", "3"],
    "q": ["0", "0.1", "0.25", "1 / 3", "0.5", "0.7", "0.95", "1"],
    "method": list(map(repr, METHODS + METHODS[:6])),
    "factor": ["2", "len(d)", "d[:, 2].sum()"],
    "side": ["'left'", "'right'"],
    "number": ["0", "1", "-2.5", "x.sum()", "x[0]", "x[-1]"],
    "column": ["d[:, 0]", "d[:, 1]", "d[:, 1]", "d[:, 2]", "d[:, 3]"],
}
TABLES = [
    *["d"] * 14,
    "d[::-1]",
    "d[1:]",
    "d[:-2]",
    "d[d[:, 2] == 1]",
    "d[d[:, 0] > np.median(d[:, 0])]",
    "d[np.argsort({column}, kind='stable')]",
    "d[np.argsort(-{column}, kind='stable')]",
    "d[np.argsort({column}, kind='stable')[::-1]]",
    "d[np.lexsort(({column}, {column}))]",
    "d[np.argsort((d[:, 1] - d[:, 0].mean()) * {factor}, kind='stable')]",
    "np.cumsum(d, axis=0)",
    "np.diff(d, axis=0)",
    "np.maximum.accumulate(d)",
    "d - np.median(d, axis=0)",
    "d - np.quantile(d, [0.25, {q}], axis=0)[1]",
    "d - d.min(axis=0, keepdims=True)",
    "np.cumsum(d, axis=1)",
]
COLUMNS = [*["{column}"] * 6, "d[:, 1].astype(int)", "{column} > 0", "np.median(d, axis=1)", "d.max(axis=1)"]
CHANGES = [
    *["x[{limit}:{limit}:{step}]", "np.sort(x)"] * 4,
    "np.sort(x)[::-1]",
    "-np.sort(-1 * x)",
    "np.sort(x - x[0])",
    "np.flip(x)",
    "x[1:]",
    "x[:-1]",
    "x[x > 0]",
    "x[x <= np.quantile(x, {q}, method='lower')]",
    "x[~np.isnan(x)]",
    "np.abs(x - np.median(x))",
    "np.argsort(x, kind='stable')",
    "np.argsort(np.argsort(x, kind='stable'))",
    "np.flatnonzero(x > 0)",
    "np.unique(x)",
    "np.unique(x, return_counts=True)[1]",
    "np.searchsorted(np.sort(x), x, side={side})",
    "np.searchsorted(np.sort(x), {column}, side={side})",
    "(x[:, None] > x).sum(axis=1)",
    "(x[:, None] <= x).sum(axis=0)",
    "np.cumsum(x)",
    "np.nancumsum(x)",
    "np.cumsum(x[::-1])[::-1]",
    "np.cumprod(np.where(x > 0, 1.25, 0.5))",
    "np.maximum.accumulate(x)",
    "np.minimum.accumulate(x)",
    "np.diff(x)",
    "np.diff(x, 2)",
    "np.diff(x, prepend={number})",
    "np.diff(x, append={number})",
    "np.r_[{number}, x]",
    "np.r_[x, {number}]",
    "np.append(x, {number})",
    "np.insert(x, 0, {number})",
    "np.concatenate([[True], x[1:] != x[:-1]])",
    "np.roll(x, 1)",
    "np.roll(x, -1)",
    "x * np.arange(len(x))",
    "x * np.arange(len(x), 0, -1)",
    "x * np.linspace(0, 1, len(x))",
    "x[2:] * x[:-2]",
    "x > x[np.arange(len(x)) - 1]",
    "np.array([x[i] > x[i - 1] for i in range(1, len(x))])",
    "np.array([x[i + 1] * 2 - x[i] for i in range(len(x) - 1)])",
    "written(x, slice({i}, None), 3)",
    "written(x, slice(None, {i}), 3)",
    "written(x, {i}, 3)",
]
RESULTS = [
    *["np.quantile(1.0 * x, {q}, method={method})", "x[{i}]", "(x * np.arange(1, len(x) + 1)).sum()"] * 3,
    "np.nanpercentile(1.0 * x, 30, method={method})",
    "np.median(x)",
    "np.nanmedian(x)",
    "np.abs(x - np.median(x)).sum()",
    "np.maximum(x - np.quantile(1.0 * x, {q}), 0).sum()",
    "x[x >= np.quantile(1.0 * x, {q}, method='higher')].mean()",
    "np.sum(x < np.median(x)) + 3 * np.sum(x == np.median(x))",
    "np.sort(x)[{i}]",
    "x[np.argsort(-1.0 * x, kind='stable')][{i}]",
    "(-np.sort(-(1.0 * x)))[{i}]",
    "np.partition(x, len(x) // 2)[len(x) // 2]",
    "np.searchsorted(np.sort(x), {number}, side={side})",
    "np.searchsorted(np.cumsum(x), 1)",
    "x.sum()",
    "np.nansum(x)",
    "x.mean()",
    "x.var()",
    "len(x)",
    "x.max()",
    "x.min()",
    "np.ptp(1.0 * x)",
    "np.argmax(x)",
    "np.argmin(x)",
    "x[np.argmax(x) :].sum()",
    "np.prod(np.sign(1.0 * x))",
    "np.trapezoid(1.0 * x)",
    "np.any(x > 1)",
    "np.abs(1.0 * x[:, None] - x).sum()",
    "max(x)",
    "sorted(x)[{i}]",
    "sum(a < b for a, b in zip(x, x[1:]))",
    "sum(i * value for i, value in enumerate(x))",
    "longest_run(x)",
    "smoothed(x)",
]
SOURCE = """
import numpy as np

def written(x, place, value):
    x = x.copy()
    x[place] = value
    return x

def longest_run(x):
    longest = run = 0
    for value in x:
        run = run + 1 if value > 0 else 0
        longest = max(longest, run)
    return longest

def smoothed(x):
    level = last = 0.0
    for i in range(len(x)):
        if x[i] > last:
            level = 0.5 * level + x[i]
        last = x[i]
    return level

def statistic(d):
    {}
"""


def random_order_source(rng):
    def pick(options):
        text = options[rng.integers(len(options))]
        while "{" in text:
            before, name, after = text.replace("}", "{", 1).split("{", 2)
            text = before + pick(CHOICES[name]) + after
        return text

    changes = [f"x = {pick(CHANGES)}" for _ in range(rng.integers(4))]
    lines = [f"d = {pick(TABLES)}", f"x = {pick(COLUMNS)}", *changes, f"return {pick(RESULTS)}"]
    return SOURCE.format("\n    ".join(lines))


def random_order_table(rng, n):
    """Its columns have many values, a few, two, and a few that may have gaps. Their sums do not round."""
    columns = [rng.integers(-500, 500, n) / 64, rng.integers(-2, 4, n), rng.random(n) < 0.5]
    data = np.column_stack([*columns, rng.integers(-8, 12, n) / 4])
    kind = rng.choice(["plain", "plain", "int", "nan", "inf"])
    if kind in ("nan", "inf"):
        is_odd = rng.random(n) < 0.1
        data[is_odd, 3] = np.nan if kind == "nan" else rng.choice([-np.inf, np.inf], is_odd.sum())
    return (4 * data).astype(int) // [1, 4, 4, 1] if kind == "int" else data
