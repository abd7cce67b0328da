"""Sums over rows that do not look like sums. The columns are (class, flag, amount, return, era)."""

import math
import warnings
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from tests.compiler.running import assert_gives_deltas, compile_for

RNG = np.random.default_rng(0)
N = 120
X = RNG.integers(0, 8, (N, 2)).astype(float)
Y = (X[:, 0] // 3 + RNG.integers(0, 4, N)).astype(int)
DATA = np.column_stack(
    [Y, RNG.random(N) < 0.2 + X[:, 1] / 12, RNG.gamma(2, 1, N), RNG.normal(0, 0.1, N), RNG.integers(0, 12, N)]
)
WEIGHTS = dict(enumerate([1.0, 2.0, 0.5, 3.0, 1.5, 1.0]))
DELTAS, STATISTICS = {}, {}


def delta(function):
    DELTAS[function.__name__] = function
    return function


def statistic(function):
    STATISTICS[function.__name__] = function
    return function


@delta
def rejoined(split, d):
    left, right = d[~split, 2], d[split, 2]
    return np.concatenate([left, right]).var() - (len(left) * left.var() + len(right) * right.var()) / len(d)


@delta
def rejoined_tables(split, d):
    return abs(np.vstack([d[split], d[~split]])[:, 2].mean() - d[split, 2].mean())


@delta
def pooled_residuals(split, d):
    left, right = d[~split, 2], d[split, 2]
    return d[:, 2].var() - np.mean(np.append(left - left.mean(), right - right.mean()) ** 2)


@delta
def first_of_the_rejoined(split, d):
    left, right = d[~split, 2], d[split, 2]
    both = np.concatenate([left, right])
    return (both - both.mean())[: len(left)].sum() + np.sort(both)[0]


@delta
def union_of_labels(split, d):
    left, right = d[~split, 0], d[split, 0]
    return sum(abs(np.mean(left == c) - np.mean(right == c)) for c in np.union1d(left, right))


@delta
def labels_of_both(split, d):
    left, right = d[~split, 0], d[split, 0]
    return len(np.intersect1d(left, right)) / (1 + len(np.setdiff1d(left, right)))


@delta
def counters_of_the_sides(split, d):
    left, right = Counter(d[~split, 0]), Counter(d[split, 0])
    return sum(abs(left.get(c, 0) / left.total() - right[c] / right.total()) for c in set(left) | set(right))


@delta
def dicts_of_shares(split, d):
    def shares(y):
        labels, counts = np.unique(y, return_counts=True)
        return dict(zip(labels, counts / len(y), strict=True))

    p, q = shares(d[split, 0]), shares(d[~split, 0])
    return sum((p.get(c, 0.0) ** 0.5 - q.get(c, 0.0) ** 0.5) ** 2 for c in p.keys() | q.keys())


def chi_square(table):
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return ((table - expected) ** 2 / expected).sum()


@delta
def table_by_comprehension(split, d):
    y = d[:, 0]
    return chi_square(
        np.array([[np.sum((split == s) & (y == c)) for c in np.unique(y)] for s in np.unique(split)])
    )


@delta
def table_by_index(split, d):
    classes = np.unique(d[:, 0])
    table = np.zeros((2, len(classes)))
    for j, c in enumerate(classes):
        table[0, j] = np.sum(d[~split, 0] == c)
        table[1, j] = np.sum(d[split, 0] == c)
    return chi_square(table)


@delta
def table_by_add_at(split, d):
    classes, codes = np.unique(d[:, 0], return_inverse=True)
    table = np.zeros((2, len(classes)))
    np.add.at(table, (split.astype(int), codes), 1)
    return chi_square(table)


@delta
def table_by_bincount(split, d):
    return chi_square(np.bincount(2 * split + d[:, 1].astype(int), minlength=4).reshape(2, 2) + 0.5)


@delta
def table_row_by_row(split, d):
    table = np.ones((2, 6))
    for side, label in zip(split, d[:, 0], strict=True):
        table[int(side), int(label)] += 1
    return chi_square(table)


@delta
def table_of_pairs(split, d):
    joint = Counter(zip(split, d[:, 1], strict=True))
    return sum(n * math.log(n) for n in joint.values())


@delta
def histograms(split, d):
    p, q = (np.histogram(d[side, 2], bins=[0, 1, 2, 20])[0] / side.sum() for side in (split, ~split))
    return np.abs(p - q).sum()


@delta
def gaps_by_era(split, d):
    gaps = []
    for era in np.unique(d[:, 4]):
        rows = d[:, 4] == era
        if (rows & split).sum() == 0 or (rows & ~split).sum() == 0:
            continue
        gaps.append(d[rows & split, 3].mean() - d[rows & ~split, 3].mean())
    if len(gaps) < 2:
        return 0.0
    return abs(np.mean(gaps)) / (np.std(gaps) + 0.01) + 0.1 * min(gaps)


@statistic
def counting_by_get(d):
    counts = {}
    for label in d[:, 0]:
        counts[label] = counts.get(label, 0) + 1
    return 1 - sum((n / len(d)) ** 2 for n in counts.values())


@statistic
def counting_by_if(d):
    counts = {}
    for row in d:
        if row[0] in counts:
            counts[row[0]] += row[2]
        else:
            counts[row[0]] = row[2]
    return max(counts.values()) / len(counts)


@statistic
def counting_by_default(d):
    totals, n = defaultdict(float), 0
    for i in range(len(d)):
        totals[int(d[i, 4])] += d[i, 3]
        n += 1
    return np.std(list(totals.values())) / n


@statistic
def counting_in_a_list(d):
    counts = [0] * 6
    for label in d[:, 0].astype(int):
        counts[label] += WEIGHTS[label]
    return max(counts) / sum(counts)


@statistic
def lists_by_key(d):
    groups = {}
    for flag, amount in zip(d[:, 1], d[:, 2], strict=True):
        groups.setdefault(flag, []).append(amount)
    return sum(np.var(amounts) * len(amounts) for amounts in groups.values())


@statistic
def pairs_by_key(d):
    cells = defaultdict(lambda: [0, 0])
    for label, flag in zip(d[:, 0], d[:, 1], strict=True):
        cells[label][int(flag)] += 1
    return sum(min(pair) for pair in cells.values())


@statistic
def appended_rows(d):
    losses = []
    for value in d[:, 3]:
        if value < 0:
            losses.append(value**2)
    return sum(losses) / (1 + len(losses))


@statistic
def filled_row_by_row(d):
    earned = np.zeros(len(d))
    for i, row in enumerate(d):
        earned[i] = row[2] if row[1] else -1
    return earned.var()


@statistic
def dict_comprehension(d):
    shares = {c: np.mean(d[:, 0] == c) for c in np.unique(d[:, 0])}
    return sum(WEIGHTS[c] * p * (1 - p) for c, p in shares.items())


@statistic
def pairs_of_class_indices(d):
    labels, counts = np.unique(d[:, 0], return_counts=True)
    p, total = counts / counts.sum(), 0.0
    for i in range(len(labels)):
        for j in range(len(labels)):
            total += abs(labels[i] - labels[j]) * p[i] * p[j]
    return total


@statistic
def means_by_inverse(d):
    _, era = np.unique(d[:, 4], return_inverse=True)
    means = np.bincount(era, weights=d[:, 3]) / np.bincount(era)
    return means.std() + np.mean((d[:, 3] - means[era]) ** 2)


@statistic
def class_by_class(d):
    labels = d[:, 0].astype(int).tolist()
    counts = np.zeros(max(labels) + 1)
    for k in range(max(labels) + 1):
        counts[k] = labels.count(k)
    return counts.std()


@statistic
def commonest(d):
    return Counter(d[:, 0]).most_common(1)[0][1] / len(d)


STATISTICS |= {
    "up_to_the_largest": lambda d: sum(
        np.mean(d[:, 0] == k) ** 2 + 0.1 for k in range(int(d[:, 0].max()) + 1)
    ),
    "two_commonest": lambda d: np.sort(np.unique(d[:, 0], return_counts=True)[1])[::-1][:2].sum(),
    "growth": lambda d: np.prod(1 + d[:, 3]) ** (1 / len(d)),
    "signed_product": lambda d: np.prod(np.where(d[:, 4] == 3, 0, 1 - 2 * d[:, 1]) * (1 + d[:, 3])),
    "resultant": lambda d: 1 - abs(np.exp(1j * d[:, 2]).mean()),
    "mean_angle": lambda d: np.angle(np.sum(d[:, 2] * np.exp(2j * np.pi * d[:, 4] / 12)) + 0.1),
    "two_columns": lambda d: np.concatenate([d[:, 2], d[:, 3]]).std(),
    "labels_of_two_columns": lambda d: len(np.unique(np.concatenate([d[:, 0], d[:, 1]]))),
    "means_by_era": lambda d: np.std([d[d[:, 4] == era, 3].mean() for era in np.unique(d[:, 4])]),
}


def as_delta(function):
    return lambda split, d: abs(function(d[split]) - 0.5 * function(d[~split]))


@pytest.mark.parametrize("name", [*DELTAS, *STATISTICS])
def test_the_machine_code_gives_what_python_gives(name):
    compute_delta = DELTAS.get(name) or as_delta(STATISTICS[name])
    compiled = compile_for(metric_of(compute_delta=compute_delta), Y, DATA, warns=False)
    rows = np.argsort(X[:40, 0], kind="stable")
    with warnings.catch_warnings(action="ignore"):
        expected = [compute_delta(np.arange(40) >= cut, DATA[rows]) for cut in range(1, 40)]
    assert_gives_deltas(compiled, rows, expected, name != "first_of_the_rejoined")


@pytest.mark.parametrize("name", ["rejoined", "table_by_add_at", "gaps_by_era"])
def test_a_weighted_tree_has_the_best_splits(name):
    weights = RNG.integers(1, 4, N)
    model = fitted(metric_of(compute_delta=DELTAS[name]), X, Y, DATA, weights)
    assert model.metric_compiled_
    assert_has_the_best_splits(model, X.repeat(weights, axis=0), DATA.repeat(weights, axis=0))


def first_of_each(d):
    first = {}
    for row in d:
        if row[0] not in first:
            first[row[0]] = row[2]
    return sum(first.values())


def numbered_as_met(d):
    places = {}
    for label in d[:, 0]:
        places.setdefault(label, len(places))
    return places.get(2, 0)


def first_key(d):
    counts = {}
    for label in d[:, 0]:
        counts[label] = counts.get(label, 0) + 1
    return next(iter(counts.values()))


def test_rejoined_rows_have_no_order_to_compile():
    metric = metric_of(compute_delta=lambda split, d: np.append(d[split, 3], d[~split, 3]).cumsum().max())
    assert compile_for(metric, Y, DATA, warns=False).program is None


@pytest.mark.parametrize("function", [first_of_each, numbered_as_met, first_key])
def test_a_dict_that_depends_on_the_order_of_the_rows_is_not_compiled(function):
    metric = metric_of(compute_delta=as_delta(function))
    assert compile_for(metric, Y, DATA, warns=False).program is None
