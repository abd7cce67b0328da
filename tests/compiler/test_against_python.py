"""Random metrics on awkward tables: compiled or not, each gives the tree that its Python describes."""

import contextlib
import importlib.util
import os
import warnings

import numpy as np
import pandas as pd
import pytest

from tests.compiler.brute_force import assert_has_the_best_splits, fitted, metric_of
from tests.compiler.random_order_metrics import random_order_source, random_order_table
from tests.compiler.running import unchecked_results
from tests.fallback import uncompiled

N_SEEDS = int(os.environ.get("TREESMITH_TEST_SEEDS", "40"))
FIRST_SEED = int(os.environ.get("TREESMITH_TEST_FIRST_SEED", "0"))
MAX_TRACED_CALLS = 10_000  # at about 100 microseconds each

# Each is a statistic of the rows `d`, whose columns are the class `c`, a flag `f` and an amount `v`.
FIGURES = [
    "v.mean()",
    "v.sum() - 3 * len(d)",
    "v.var()",
    "len(d) * np.log(v.var() + 1)",
    "np.sum((v - v.mean()) ** 2)",
    "max(0, np.where(f == 1, v, -2).sum())",
    "np.average(f, weights=np.abs(v) + 1)",
    "min(np.sum(f == 1), np.sum(f == 0))",
    "1 - ((np.bincount(c) / len(d)) ** 2).sum()",
    "-sum(p * math.log(p) for p in np.bincount(c) / len(d) if p > 0)",
    "1 - sum((k / len(d)) ** 2 for k in Counter(c).values())",
    "np.unique(c, return_counts=True)[1].max() / len(d)",
    "COSTS[c].mean()",
    "np.mean(c == np.bincount(c).argmax())",
    "len(set(c))",
    "len(d) // 7 + int(f.sum()) % 3",
    "(f * 200 - c * 100).sum()",
    "(v * v).sum() / len(d)",
    "np.minimum(v, 3).mean()",
    "np.median(uncompiled(v))",
    "v.mean() / (v.std() + 0.01)",
    "len(d) * np.log(v.var()) if len(d) > 9 else 0.0",
    "np.sqrt(np.mean(v**2.0)) - abs(v.mean())",
    "np.dot(f, v) / (f.sum() + 1)",
    "(d[:, 1:].sum(axis=0) * [2, 1]).max()",
    "round(10 * float(f.mean())) + math.floor(len(d) / 9)",
    "np.sort(np.bincount(c, minlength=3))[1]",
    "max(Counter(c).items(), key=lambda pair: pair[1])[0] + f.mean()",
    "np.where(len(d) > 200, f.sum(), -c.sum())",
    "divmod(len(d), 5)[1] + c.max() - c.min()",
    "next(iter(Counter(c).values())) / len(d)",
    "len(list(c) + list(f)) * f.mean()",
    "sum([1 for label in c if label == 1] * 2)",
]
TESTS = [
    "len(d) < 5",
    "len(d) > 150",
    "len(d) % 37 == 0",
    "40 < len(d) < 44",
    "not (c == 2).any()",
    "np.sum(c == 2) == 2",
    "f.sum() == 0",
    "f.mean() > 0.75",
    "set(c) == {0, 1}",
    "{0, 2} <= set(c)",
    "(len(d) > 60) is True",
    "2 in c",
    "v.mean() > 4.321",
    "len(np.unique(c)) == 1",
    "[label for label in np.unique(c) if label > 1]",
]
STATEMENTS = [
    "x = x + {statistic}",
    "if {test}:\n    return {statistic}",
    "if {test}:\n    return 0.0",
    "if {test}:\n    x = 2 * x - {statistic}",
    "if {test}:\n    if {test}:\n        x = {statistic}",
    "x = x + ({statistic}) * bool({test})",
    "try:\n    x = x + int(f.sum()) / int(np.sum(c == 2))\nexcept ZeroDivisionError:\n    x = x - 1",
    "try:\n    x = x + list(c).count(1) / len(d)\nexcept Exception:\n    pass",
    "try:\n    x = x + {statistic}\nexcept BaseException:\n    x = 0.0",
    "for label in range(3):\n    if np.any(c == label):\n        x = x + f[c == label].mean()",
    "for label in np.unique(c):\n    x = x + np.mean(c == label) ** 2",
    "cells = np.zeros_like(np.bincount(c, minlength=3))\ncells[0] = 2.5 * f.mean()\nx = x + cells.sum()",
    "share = np.zeros_like(c)\nshare[f == 1] = 1.5\nx = x + share.mean()",
]
DELTAS = [
    "statistic(d) - (len(a) * statistic(a) + len(b) * statistic(b)) / len(d)",
    "statistic(a) + statistic(b) - statistic(d)",
    "abs(statistic(a) - statistic(b)) * len(a) * len(b) / len(d)",
    "statistic(b) - statistic(d)",
]
GUARDS = [
    "False",
    "min(len(a), len(b)) < 3",
    "min(len(a), len(b)) < len(d) // 3",
    "len(a) < 110 or len(b) < 110",
    "not (a[:, 0] == 2).any()",
]
SOURCE = """
import itertools
import math
from collections import Counter
import numpy as np
from tests.fallback import uncompiled

COSTS = np.array([0, 3, 10])
TRACED_CALLS = itertools.count()

def statistic(d):
    if type(d) is not np.ndarray:
        next(TRACED_CALLS)
    c, f, v = d[:, 0].astype(int), d[:, 1], d[:, 2]
    x = {statistic}
{statements}
    return x

class Mine:
    compute_metric = staticmethod(statistic)

    def compute_delta(self, split, d):
        a, b = d[~split], d[split]
        if {guard}:
            return {forbidden}
        return {delta}
"""


def random_source(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    statements = [
        pick(STATEMENTS).format(statistic=pick(FIGURES), test=pick(TESTS)) for _ in range(rng.integers(3))
    ]
    return SOURCE.format(
        statistic=pick(FIGURES),
        statements="\n".join("    " + line for statement in statements for line in statement.splitlines()),
        guard=pick(GUARDS),
        forbidden=pick(["0.0", "-np.inf", "np.nan"]),
        delta=pick(DELTAS),
    )


def random_table(rng, n=300):
    X = rng.integers(0, 8, (n, 2)).astype(float)
    X[:, 1] += 8 * (rng.random(n) < 0.02)  # so that some cuts take only a few rows
    classes = np.where(rng.random(n) < rng.choice([0.01, 0.2]), 2, rng.random(n) < X[:, 0] / 10)
    flags = rng.random(n) < rng.choice([0.02, 0.5]) + X[:, 1] / 30
    amounts = rng.normal(X[:, 1], 2)
    kind = rng.choice(["plain", "outlier", "offset", "tiny", "clusters", "int64", "int16"])
    if kind == "outlier":
        amounts[rng.integers(n)] = 10.0 ** rng.integers(3, 10)
    if kind == "clusters":
        amounts += 10.0 ** rng.integers(3, 10) * (X[:, 0] > 5)
    amounts = amounts * (1e-6 if kind == "tiny" else 1) + (1e4 if kind == "offset" else 0)
    data = np.column_stack([classes, flags, amounts])
    return X, classes, (data * [1, 1, 20]).astype(kind) if kind.startswith("int") else data


@contextlib.contextmanager
def random_module(make_source, seed, folder):
    """The module, and the generator that made it. An error comes with the seed and the source."""
    rng = np.random.default_rng(seed)
    path = folder / f"metric_{seed}.py"
    path.write_text(make_source(rng))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield module, rng
    except Exception as error:
        error.add_note(f"Seed {seed}:\n{path.read_text()}")
        raise


def is_compiled_and_right(seed, folder):
    with random_module(random_source, seed, folder) as (module, rng):
        X, y, data = random_table(rng)
        model = fitted(module.Mine(), X, y, data, max_depth=3)
        assert_has_the_best_splits(model, X, data)
        assert 0 < next(module.TRACED_CALLS) < MAX_TRACED_CALLS
    return model.metric_compiled_


@pytest.mark.parametrize("first", range(FIRST_SEED, FIRST_SEED + N_SEEDS, 20))
def test_a_random_metric_gives_brute_forces_tree_and_most_compile(first, tmp_path):
    assert sum(is_compiled_and_right(seed, tmp_path) for seed in range(first, first + 20)) >= 10


def has_the_right_formula(seed, folder):
    """The formula is tried as it was traced, so a fault shows even if a fit's own check would catch it."""
    with random_module(random_order_source, seed, folder) as (module, rng):
        data = random_order_table(rng, 100)
        groups = [np.sort(rng.choice(100, size, replace=False)) for size in [*range(1, 8), 11, 16, 31] * 5]
        weights = rng.integers(1, 4 if seed % 3 == 0 else 2, 100)
        results = unchecked_results(module.statistic, data, groups, weights)
        for rows, found in results:
            with contextlib.suppress(IndexError):
                expected = module.statistic(data[rows.repeat(weights[rows])])
                np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    return bool(results)


@pytest.mark.parametrize("first", range(FIRST_SEED, FIRST_SEED + 2 * N_SEEDS, 40))
def test_a_random_statistic_of_order_has_pythons_value_on_every_group(first, tmp_path):
    assert sum(has_the_right_formula(seed, tmp_path) for seed in range(first, first + 40)) >= 10


def random_fit(rng, data):
    """The arguments and the settings of a fit, with gaps and categories in X."""
    n = len(data)
    X = pd.DataFrame({"few": rng.integers(5, size=n), "kind": rng.choice(list("abc"), n)})
    X["many"] = np.where(rng.random(n) < 0.2, np.nan, rng.integers(30, size=n))
    y = [1.0 * data[:, 0], rng.integers(2, size=n), rng.integers(12, size=n)][rng.integers(3)]
    weights = rng.integers(4, size=n) if rng.random() < 0.4 else None
    settings = {"min_samples_leaf": int(rng.choice([1, 1, 4])), "search": "greedy"}
    if y.dtype.kind == "f" and rng.random() < 0.3:
        settings["monotonic_cst"] = {"many": 1}
    return (X, y, data if np.isfinite(data).all() else np.where(np.isinf(data), 9, data), weights), settings


def has_pythons_splits(seed, folder):
    with random_module(random_order_source, seed, folder) as (module, rng):

        def value(rows):
            if len(rows) < 3:
                return 0.0
            try:
                result = 1.0 * module.statistic(rows)
            except (IndexError, ValueError):
                return 0.0
            return np.where(np.isfinite(result), result, 0.0)

        def delta(split, rows):
            return abs(value(rows[split]) - 0.5 * value(rows[~split]) + 0.25 * value(rows) - 0.1)

        in_python = metric_of(compute_delta=lambda split, rows: delta(split, uncompiled(rows)))
        arguments, settings = random_fit(rng, random_order_table(rng, 50))
        model = fitted(metric_of(compute_delta=delta), *arguments, **settings)
        assert "where Python gave" not in model.explain_metric()
        for node in list(model.get_node().walk())[:2] if model.metric_compiled_ else ():
            ours, pythons = (
                model.alternative_splits(node.number, *arguments, metric=metric)
                .groupby("feature")
                .delta.max()
                for metric in (model.metric, in_python)
            )
            pd.testing.assert_series_equal(ours, pythons, rtol=1e-8)
            assert node.is_leaf or node.delta == pytest.approx(pythons.max())
    return model.metric_compiled_


def test_a_random_metric_of_order_has_pythons_best_split_in_every_column(tmp_path):
    """A seed can take seconds, so by default there are only two, both of which compile."""
    seeds = range(FIRST_SEED, FIRST_SEED + N_SEEDS) if "TREESMITH_TEST_SEEDS" in os.environ else (6, 9)
    assert sum(has_pythons_splits(seed, tmp_path) for seed in seeds) >= 2
