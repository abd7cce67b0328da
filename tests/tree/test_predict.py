"""Prediction in place and in tiles, against each split's own record."""

from dataclasses import replace

import numpy as np
import pytest

from tests.random_trees import random_model, random_rows, random_tree
from treesmith.data.encode import encode, encode_in_place
from treesmith.data.encoded import EncodedColumn, EncodedTable, as_matrix
from treesmith.data.schema import Column, Schema
from treesmith.tree import predict
from treesmith.tree.builder import structure_from_splits
from treesmith.tree.predict import Predictor
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut, split_at
from treesmith.tree.tiles import packing
from treesmith.tree.tree import ALL_VALUES, AXIS, OBLIQUE, Tree

AWKWARD = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, ALL_VALUES, -ALL_VALUES, -1, 0.5, 2.0**32 + 1]


@pytest.fixture(params=["in place", "tiles", "crowns", "ranked crowns"], autouse=True)
def way(request, monkeypatch):
    """Each test runs with every way forced. Spans are of two tiles, and any batch has threads."""
    is_tiled = request.param != "in place"
    monkeypatch.setattr(Predictor, "_forest_for", lambda self, X: self._forest if is_tiled else None)
    savings = {"crowns": [1, 0], "ranked crowns": [1, 2]}.get(request.param, [0, 0])
    monkeypatch.setattr(packing, "work_saved", lambda plan, *_: savings[int(plan.is_ranked.any())])
    monkeypatch.setattr(predict, "STEPS_PER_THREAD", 1)
    monkeypatch.setattr(predict, "CACHED_NODES", 0)
    monkeypatch.setattr(predict, "MIN_RELABELLED_ROWS", 500)
    monkeypatch.setattr(predict, "NODES_PER_SPAN_ROW", 0.001)
    monkeypatch.setattr(predict, "MAX_SPAN", 512)


def plain_leaves(tree, X):
    reached = np.zeros(len(X), int)
    for node in np.flatnonzero(tree.left >= 0):
        rows = np.flatnonzero(reached == node)
        reached[rows] = tree.left[node] + ~split_at(tree, node).goes_left(X[rows])
    return reached


def check(trees, X, n_threads=1):
    predictor = Predictor(trees)
    leaves = np.column_stack([plain_leaves(tree, as_matrix(X)) for tree in trees])
    np.testing.assert_array_equal(predictor.leaves(X, n_threads), leaves)
    scores = sum(tree.scores[at] for tree, at in zip(trees, leaves.T, strict=True)) / len(trees)
    np.testing.assert_array_equal(predictor.scores(X, n_threads), scores)
    best = scores.argmax(axis=1) if len(trees) > 1 else trees[0].decision[leaves[:, 0]]
    labels = 7 * np.arange(scores.shape[1])
    np.testing.assert_array_equal(predictor.answers(X, labels, n_threads), labels[best])


def numbers(n_columns):
    return Schema((Column(),) * n_columns)


def tree_of(splits, left=None):
    """Without `left`, the splits fill a balanced tree, level by level."""
    left = left or [*range(1, 2 * len(splits), 2), *[-1] * (len(splits) + 1)]
    structure = structure_from_splits(left, [*splits, *[None] * (len(left) - len(splits))])
    values = np.sqrt(np.arange(len(left), dtype=float))
    statistics = dict.fromkeys(["n_rows", "weight", "metric", "delta", "gain"], values)
    return Tree.of(structure, shares=values[:, None], **statistics)


def with_awkward_values(rng, X):
    """Only the later rows get them, so that some tiles have none."""
    is_odd = (rng.random(X.shape) < 0.1) & (np.arange(len(X)) > len(X) // 2)[:, None]
    return np.where(is_odd, rng.choice(AWKWARD, X.shape), X)


@pytest.mark.parametrize("seed", range(8))
def test_every_kind_of_split_from_a_table_and_from_any_matrix(seed):
    model = random_model(seed, depth=3 + seed)
    table = random_rows(model, 1301, seed)
    check(model.trees, encode_in_place(table, model.schema), n_threads=3)
    X = with_awkward_values(np.random.default_rng(seed), np.nan_to_num(encode(table, model.schema)))
    with np.errstate(over="ignore"):
        check(model.trees, [X, np.asfortranarray(X), X.astype(np.float32), X[::-2]][seed % 4])


def test_a_missing_value_takes_no_row_past_the_last_leaf():
    """The last leaf is near the root, so rows step on there. A run with bounds checks sees any slip."""
    left = [1, 3, 9, 5, -1, 7, -1, -1, -1, -1, -1]
    tree = tree_of([AxisCut(1, 0.0, True) if child > 0 else None for child in left], left)
    check([tree], np.array([[np.nan, 1.0]]))


@pytest.mark.parametrize("n_rows", [0, 1, 7, 64, 129, 256, 257, 513, 1025])
def test_any_number_of_rows_and_threads(n_rows):
    model = random_model(1, forest=True, depth=9)
    X = encode(random_rows(model, n_rows), model.schema)
    for n_threads in (1, 2, 5):
        check(model.trees, X, n_threads)


@pytest.mark.parametrize("spread", ["even", "skewed", "extreme"])
def test_many_thresholds_with_values_on_and_beside_them(spread):
    rng = np.random.default_rng(0)
    pool = {
        "even": rng.normal(size=700),
        "skewed": np.exp(20 * rng.normal(size=700)),
        "extreme": np.repeat([-ALL_VALUES, -1.7e308, -1.6e308, -1.5e308, -0.0, 0, 5e-324, 1e308], 2),
    }[spread]
    pool = np.concatenate([pool, -pool[:4]])
    trees = [
        tree_of([AxisCut(rng.integers(2), rng.choice(pool), rng.random() < 0.5) for _ in range(n_splits)])
        for n_splits in (255, 700, 0, 1, 200, 255, 255)
    ]
    with np.errstate(over="ignore"):
        values = np.concatenate([pool, np.nextafter(pool, np.inf), np.nextafter(pool, -np.inf)])
    check(trees, with_awkward_values(rng, rng.choice(values, (1100, 2))))


@pytest.mark.parametrize(("n_columns", "n_terms"), [(3, 3), (8, 8), (19, 12), (40, 2)])
@pytest.mark.parametrize("arrange", [sorted, list])
def test_oblique_sums_are_added_in_their_own_order(n_columns, n_terms, arrange):
    rng = np.random.default_rng(n_columns)
    splits = []
    for size in rng.integers(1, n_terms + 1, 600):
        features = arrange(rng.choice(n_columns, size, replace=False))
        splits.append(
            ObliqueCut(tuple(features), tuple(rng.choice([0.1, -0.3, 1, 0], size)), rng.choice([0, 0.1]))
        )
    # Sums of such numbers land within rounding of the thresholds.
    check([tree_of(splits)], with_awkward_values(rng, rng.choice([0, 1.0, -1, 3, 0.1], (1100, n_columns))))


@pytest.mark.parametrize("codes", [(), (0,), (0, 61), (62,), (1, 63, 64, 5000), (-2, 3), (4, 2**31 - 1)])
def test_a_set_holds_exactly_its_codes(codes):
    others = [AxisCut(0, 2), CategorySet(1, (0, 5))]
    trees = [tree_of([CategorySet(0, codes, missing_left), *others]) for missing_left in (False, True)]
    near = [code + shift for code in codes for shift in (0, -1, 1, 0.5, 1e-9, 2**32)]
    check(trees, np.random.default_rng(0).choice([*near, *AWKWARD], (400, 2)))


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "O"]
)
def test_columns_of_every_type_are_read_as_their_numbers(dtype):
    rng = np.random.default_rng(0)
    whole = rng.integers(-(2**40), 2**40, (300, 3)) >> rng.integers(40, size=(300, 3))
    X = (whole % 100 if dtype == "f2" else whole).astype(dtype)
    trees = [tree_of([AxisCut(j % 3, float(X[j, j % 3])) for j in range(100)])]
    for matrix in (X, np.asfortranarray(X)):
        check(trees, matrix)
        check(trees, EncodedTable(list(map(EncodedColumn, matrix.T)), len(X)))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 9])
def test_scores_of_any_width_with_ties_and_gaps(width):
    rng = np.random.default_rng(width)
    trees = [random_tree(rng, numbers(4), 4, (AXIS, OBLIQUE), width) for _ in range(11)]
    scores = np.where(rng.random(trees[0].scores.shape) < 0.1, np.nan, trees[0].scores)
    check([replace(trees[0], scores=scores), *trees[1:]], rng.normal(size=(600, 4)))
