"""Metrics that need the rows' order, as people write them. The table's columns are a return, a score, a 0/1
outcome, a time in whole days, and an event flag.
"""

import math

import numpy as np


def by_sides(value, is_total=False):
    """A delta that adds up, or averages, a group's value."""

    def compute_delta(split, data):
        parts = [data[~split], data[split], data]
        left, right, whole = (value(part) * (1 if is_total else len(part) / len(data)) for part in parts)
        return left + right - whole

    return compute_delta


def absolute_error(d):
    return -np.abs(d[:, 0] - np.median(d[:, 0])).mean()


def pinball(d):
    error = d[:, 0] - np.quantile(d[:, 0], 0.8)
    return -np.maximum(0.8 * error, -0.2 * error).mean()


def pinball_by_flag(d):
    error = d[:, 3] - np.percentile(d[:, 3], 30, method="inverted_cdf")
    return -np.mean(error * (0.3 - (error < 0)))


def tail_mean(d):
    returns = d[:, 0]
    return returns[returns <= np.percentile(returns, 10)].mean()


def spread_of_events(d):
    times = d[d[:, 4] == 1, 3]
    return -np.subtract(*np.quantile(times, [0.75, 0.25])) if len(times) > 1 else 0.0


def huber(d):
    error = np.abs(d[:, 0] - np.median(d[:, 0]))
    return -np.where(error < 0.02, error**2 / 2, 0.02 * (error - 0.01)).mean()


def median_deviation(d):
    return -np.median(np.abs(d[:, 0] - np.median(d[:, 0])))


def downside_deviation(d):
    return -np.sqrt(np.mean(np.minimum(d[:, 0] - d[:, 0].mean(), 0) ** 2))


def winsorised(d):
    return -np.clip(d[:, 0], *np.quantile(d[:, 0], [0.1, 0.9], method="nearest")).var()


def trimmed_mean(d):
    k = len(d) // 5
    return np.sort(d[:, 0])[k : len(d) - k].mean() ** 2


def worst_few(d):
    return np.sort(d[:, 0])[: max(1, math.ceil(0.1 * len(d)))].mean()


def second_largest(d):
    return -sorted(d[:, 0], reverse=True)[min(1, len(d) - 1)]


def precision_at_k(d):
    return d[np.argsort(-d[:, 1])[:10], 2].mean()


def discounted_gain(d):
    best = d[:, 2][np.argsort(d[:, 1])[::-1]][:15]
    return np.sum(best / np.log2(np.arange(2, len(best) + 2))) / len(d)


def gini_coefficient(d):
    x, n = np.sort(d[:, 1]), len(d)
    return -np.sum((2 * np.arange(1, n + 1) - n - 1) * x) / (n * x.sum())


def mean_difference(d):
    return -np.abs(d[:, 0][:, None] - d[:, 0]).mean()


def auc_by_ranks(d):
    ranks = np.empty(len(d))
    ranks[np.argsort(d[:, 1], kind="stable")] = np.arange(1, len(d) + 1)
    n = d[:, 2].sum()
    return (ranks[d[:, 2] == 1].sum() - n * (n + 1) / 2) / (n * (len(d) - n)) if 0 < n < len(d) else 0.5


def auc_by_pairs(d):
    positive, negative = d[d[:, 2] == 1, 3], d[d[:, 2] == 0, 3]
    if not len(positive) or not len(negative):
        return 0.5
    return np.mean((positive[:, None] > negative) + 0.5 * (positive[:, None] == negative))


def auc_by_curve(d):
    y = d[np.argsort(d[:, 1], kind="stable")[::-1], 2]
    if y.min() == y.max():
        return 0.5
    hits, alarms = (np.concatenate([[0], np.cumsum(x) / x.sum()]) for x in (y, 1 - y))
    return np.trapezoid(hits, alarms)


def rank_correlation(d):
    a, b = (np.argsort(np.argsort(d[:, j], kind="stable")) for j in (0, 1))
    return 1 - 6 * np.sum((a - b) ** 2) / (len(d) ** 3 - len(d)) if len(d) > 2 else 0.0


def weighted_median_error(d):
    order = np.argsort(d[:, 0])
    weight = np.cumsum(d[order, 1])
    return -np.mean(d[:, 1] * np.abs(d[:, 0] - d[order, 0][np.searchsorted(weight, weight[-1] / 2)]))


def drawdown(d):
    total = np.cumsum(d[:, 0])
    return -np.max(np.maximum.accumulate(total) - total)


def calmar(d):
    wealth = np.concatenate([[1.0], np.cumprod(1 + d[:, 0])])
    return (wealth[-1] - 1) / (0.01 + (1 - wealth / np.maximum.accumulate(wealth)).max())


def drawdown_in_a_loop(d):
    wealth = peak = 1
    worst = 0
    for change in d[:, 0]:
        wealth *= 1 + change
        if wealth > peak:
            peak = wealth
        worst = max(worst, 1 - wealth / peak)
    return -worst


def losing_streak(d):
    longest = run = 0
    for i in range(len(d)):
        run = run + 1 if d[i, 0] < 0 else 0
        longest = max(longest, run)
    return -longest


def drawdown_at_risk(d):
    total = np.cumsum(d[:, 0])
    return -np.quantile(np.maximum.accumulate(total) - total, 0.9)


def time_to_trough(d):
    return np.argmin(np.cumsum(d[:, 0])) / len(d)


def turnover(d):
    return -np.abs(np.diff(np.sign(d[:, 0]), prepend=0)).mean()


def changes_in_a_loop(d):
    return -sum(abs(d[i, 1] - d[i - 1, 1]) for i in range(1, len(d))) / len(d)


def autocorrelation(d):
    x = d[:, 0] - d[:, 0].mean()
    return abs(np.sum(x[2:] * x[:-2])) / (np.sum(x * x) + 1e-3)


def recent_mean(d):
    return abs(np.average(d[:, 0], weights=0.9 ** np.arange(len(d))[::-1]))


def odd_against_even(d):
    return abs(np.append(d[::2, 0], 0.0).mean() - d[-3:, 0].mean())


def gap(d):
    return -np.ptp(d[:, 0])


def kolmogorov_smirnov(split, d):
    left, right = np.sort(d[~split, 3]), np.sort(d[split, 3])
    below = [np.searchsorted(side, d[:, 3], side="right") / len(side) for side in (left, right)]
    return np.abs(below[0] - below[1]).max() * np.sqrt(len(left) * len(right) / len(d))


def log_rank(split, d):
    time, event = d[:, 3], d[:, 4] == 1
    excess = variance = 0.0
    for t in np.unique(time[event]):
        at_risk = time >= t
        n, deaths = at_risk.sum(), (event & (time == t)).sum()
        share = (at_risk & split).sum() / n
        excess += (event & (time == t) & split).sum() - deaths * share
        if n > 1:
            variance += deaths * share * (1 - share) * (n - deaths) / (n - 1)
    return abs(excess) / np.sqrt(variance) if variance > 0 else 0.0


def median_gap(split, d):
    return abs(np.median(d[split, 0]) - np.median(d[~split, 0])) * min(split.mean(), 1 - split.mean())


def above_the_nodes_median(split, d):
    is_high = d[:, 0] > np.median(d[:, 0])
    return abs(is_high[split].sum() - is_high.mean() * split.sum())


_FOLLOWED = [absolute_error, pinball, pinball_by_flag, tail_mean, spread_of_events, second_largest, gap]
_BY_PASSES = [
    *(huber, median_deviation, downside_deviation, winsorised, trimmed_mean, worst_few, precision_at_k),
    *(discounted_gain, gini_coefficient, mean_difference, auc_by_ranks, auc_by_pairs, auc_by_curve),
    *(rank_correlation, weighted_median_error, drawdown, calmar, drawdown_in_a_loop, losing_streak),
    *(drawdown_at_risk, time_to_trough, turnover, changes_in_a_loop, autocorrelation, recent_mean),
    odd_against_even,
]
OVER_EVERY_CUT = {f.__name__: by_sides(f) for f in _FOLLOWED} | {"median_gap": median_gap}
DELTAS = OVER_EVERY_CUT | {f.__name__: by_sides(f) for f in _BY_PASSES}
DELTAS |= {f.__name__: f for f in (kolmogorov_smirnov, log_rank, above_the_nodes_median)}


def table(n, seed=0):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.random(n), random.integers(6, size=n)])
    score = random.random(n)
    outcome = random.random(n) < np.where(X[:, 0] > 0.4, score, 0.5)
    days = np.ceil(random.exponential(40 + 30 * X[:, 1]))
    returns = random.normal(0.01 * (X[:, 0] > 0.6), 0.01 + 0.004 * X[:, 1])
    return X, np.column_stack([returns, score, outcome, days, random.random(n) < 0.7])
