import threading

import numpy as np
import pytest

from tests.trees import assert_same_trees
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier
from treesmith.data.schema import Column, Schema
from treesmith.runtime.threads import ThreadPool
from treesmith.splitting import records
from treesmith.splitting.columns import ranking
from treesmith.splitting.settings import GrowthSettings
from treesmith.splitting.statistics import packing

VALUES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "few": lambda rng, n: rng.integers(-3, 3, n) * 1.0,
    "sparse whole numbers": lambda rng, n: rng.integers(-900, 900, n) * 7.0,
    "huge whole numbers": lambda rng, n: 2.0**60 + 256 * rng.integers(0, 9, n),
    "many whole numbers": lambda rng, n: rng.integers(0, n, n) * 1.0,
    "signed zeros": lambda rng, n: rng.choice([0.0, -0.0, 1.0], n),
    "thousands of values": lambda rng, n: rng.integers(0, 1500, n) / 7,
    "half ties": lambda rng, n: np.where(rng.random(n) < 0.5, 0, rng.random(n)),
    "neighbours and an outlier": lambda rng, n: np.append(1e9 + rng.integers(0, n, n - 1) * 2.0**-23, -1e300),
    "close pairs": lambda rng, n: (
        np.repeat(rng.normal(size=n), 2)[:n] * (1 + rng.integers(0, 3, n) * 2.0**-52)
    ),
    "all missing": lambda rng, n: np.full(n, np.nan),
}


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("n_rows", [1, 9, 40_000])
@pytest.mark.parametrize("name", VALUES)
def test_ranks_are_those_of_numpy(name, n_rows, missing):
    rng = np.random.default_rng(0)
    x = VALUES[name](rng, n_rows)
    x[rng.random(n_rows) < missing] = np.nan
    settings = GrowthSettings(max_features=1, monotone=np.zeros(1, np.int64))
    table = ranking.RankedTable(x[:, None], x, Schema((Column(),)), settings, ThreadPool())
    columns = table.columns
    assert columns.has_gaps[0] == np.isnan(x).any()
    ranks = entries = columns.ranks[0, :n_rows]
    if columns.layouts[0] == records.PRESORTED:
        ranks = np.empty(n_rows, int)
        ranks[entries >> records.ENTRY_SHIFT] = np.cumsum(entries & records.CUT_BEFORE) - 1
        np.testing.assert_array_equal(entries & records.MISSING != 0, np.isnan(np.sort(x)))
    else:
        ranks = table.bins(0)
        np.testing.assert_array_equal(ranks == columns.n_bins[0] - 1, np.isnan(x))
    np.testing.assert_array_equal(ranks, np.unique(x, return_inverse=True)[1])


@pytest.mark.parametrize("n_classes", [2, 11])
def test_the_column_layout_does_not_change_the_forest(monkeypatch, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6)).round(3)
    y = ((X[:, 0] + X[:, 1] ** 2 + rng.normal(size=5000)) * 2).astype(int) % n_classes
    X[rng.random(X.shape) < 0.1] = np.nan
    kept_sorted = CustomRandomForestClassifier(3, min_samples_leaf=2, random_state=0).fit(X, y)
    monkeypatch.setattr(ranking, "PRESORTED_PER_SEARCHED", 0)
    assert_same_trees(
        kept_sorted, CustomRandomForestClassifier(3, min_samples_leaf=2, random_state=0).fit(X, y)
    )


@pytest.mark.parametrize("n_classes", [2, 3, 30, 256])
def test_reading_rows_by_pattern_does_not_change_the_tree(monkeypatch, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3 * records.CACHED_ROWS, 3))
    y = ((X[:, 0] + X[:, 1] ** 2 + rng.random(len(X)) + 9) * n_classes / 2).astype(int) % n_classes
    X[rng.random(X.shape) < 0.1] = np.nan
    by_pattern = CustomDecisionTreeClassifier(3).fit(X, y)
    monkeypatch.setattr(packing, "MAX_PATTERNS", 0)
    assert_same_trees(by_pattern, CustomDecisionTreeClassifier(3).fit(X, y))


@pytest.mark.parametrize("n_categories", [5, 300, 70_000])
def test_only_among_many_categories_do_those_seen_once_share_a_bin(n_categories):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.append(rng.integers(1, n_categories, 2 * n_categories), [0, np.nan]))
    schema = Schema((Column(kind="category", categories=tuple(range(n_categories))),))
    settings = GrowthSettings(max_features=1, monotone=np.zeros(1, np.int64))
    table = ranking.RankedTable(x[:, None], x, schema, settings, ThreadPool())
    codes, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    has_own_bin = ~np.isnan(codes) & ((counts > 1) | (n_categories == 5))
    n_own = has_own_bin.sum()
    expected = np.where(has_own_bin, has_own_bin.cumsum() - 1, n_own + np.isnan(codes))
    np.testing.assert_array_equal(table.bins(0), expected[inverse])
    assert table.columns.rare_bin[0] == (-1 if n_categories == 5 else n_own)


def test_the_calling_thread_does_its_other_work_once_while_the_table_is_ranked():
    X, callers = np.random.default_rng(0).normal(size=(10_000, 8)), []
    settings = GrowthSettings(max_features=8, monotone=np.zeros(8, np.int64))
    arguments = X, X[:, 0], Schema((Column(),) * 8), settings
    with ThreadPool(3) as threads:
        shared = ranking.RankedTable(*arguments, threads, lambda: callers.append(threading.current_thread()))
    assert callers == [threading.current_thread()]
    alone = ranking.RankedTable(*arguments, ThreadPool())
    np.testing.assert_array_equal(shared.columns.ranks, alone.columns.ranks)
