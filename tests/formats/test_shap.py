from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
import shap

from tests.formats.export_cases import predictions, staircase
from tests.random_trees import COLUMNS, random_model, random_rows
from treesmith.data.encode import encode
from treesmith.formats.shap.axes import place_rows
from treesmith.formats.shap.writer import build_shap
from treesmith.tree.predict import Predictor
from treesmith.tree.tree import AXIS, CATEGORY

KINDS = (AXIS, CATEGORY)


def explain(model, matrix, output=None):
    """Values of shape (rows, columns, outputs), and their sums with the baseline."""
    explainer = shap.TreeExplainer(build_shap(model, output))
    values = explainer.shap_values(matrix).reshape(*matrix.shape, -1)
    return values, values.sum(axis=1) + explainer.expected_value


@pytest.mark.parametrize("seed", range(30))
def test_the_values_sum_to_the_prediction(seed):
    model = random_model(seed, kinds=KINDS, depth=seed % 6)
    matrix = encode(random_rows(model, 80, seed), model.schema)
    predictor, placed = Predictor(model.trees), place_rows(matrix, model)
    np.testing.assert_allclose(explain(model, placed, "scores")[1], predictor.scores(matrix), atol=1e-12)
    if model.schema.classes is not None:
        np.testing.assert_allclose(explain(model, placed)[1], predictor.shares(matrix), atol=1e-12)


def expectation(tree, row, known, node=0):
    """The mean score given only the `known` columns of a row."""
    left, feature = tree.left[node], tree.feature[node]
    if left < 0:
        return tree.scores[node]
    if feature not in known:
        sides = (tree.weight[child] * expectation(tree, row, known, child) for child in (left, left + 1))
        return sum(sides) / tree.weight[node]
    value = row[feature]
    passes = value in tree.terms_of(node)[0] if tree.kind[node] == CATEGORY else value <= tree.threshold[node]
    return expectation(
        tree, row, known, left + (not (tree.missing_left[node] if np.isnan(value) else passes))
    )


@pytest.mark.parametrize("seed", range(6))
def test_rewriting_category_splits_changes_no_shapley_value(seed):
    model = random_model(seed, forest=False, kinds=KINDS, columns=[COLUMNS[k] for k in (0, 3, 7, 8)])
    matrix = encode(random_rows(model, 12, seed), model.schema)
    values, tree = explain(model, place_rows(matrix, model), "scores")[0], model.trees[0]
    for row, found in zip(matrix, values, strict=True):
        for j in range(4):
            groups = [group for size in range(4) for group in combinations({0, 1, 2, 3} - {j}, size)]
            exact = sum(
                (expectation(tree, row, {*group, j}) - expectation(tree, row, group))
                / (4 * comb(3, len(group)))
                for group in groups
            )
            np.testing.assert_allclose(found[j], exact, atol=1e-12)


def test_categories_that_are_numbers_need_no_encoding():
    model = random_model(2, classifier=True, kinds=KINDS, columns=[COLUMNS[0], COLUMNS[8]])
    rows = random_rows(model, 100)
    np.testing.assert_allclose(
        explain(model, rows.astype(float).to_numpy())[1], predictions(model, rows)[1], atol=1e-12
    )


def test_rows_on_a_threshold_keep_their_side_with_background_data():
    cuts = np.array([0.1, 0.7])  # float32 rounds the first up and the second down
    model = staircase(cuts)
    rows = place_rows(np.sort([*cuts, *np.nextafter(cuts, 1)])[:, None], model)
    explainer = shap.TreeExplainer(build_shap(model, None), rows)
    assert (explainer.shap_values(rows).ravel() + explainer.expected_value).tolist() == [0, 1, 1, 2]


def test_a_tree_without_row_counts_is_explained_as_if_each_split_were_even():
    values, sums = explain(staircase([0.1]), pd.DataFrame({"x": [0.1, np.nextafter(0.1, 1)]}).to_numpy())
    assert values.ravel().tolist() == [-0.5, 0.5]
    assert sums.ravel().tolist() == [0, 1]


def test_oblique_splits_are_refused_with_the_reason():
    with pytest.raises(ValueError, match="cannot express oblique splits"):
        build_shap(random_model(0, forest=True), None)


def test_a_rewrite_past_the_size_limit_is_refused_with_the_reason(monkeypatch):
    monkeypatch.setattr("treesmith.formats.shap.writer.MAX_ADDED_NODES", 100)
    with pytest.raises(ValueError, match="more than 100 extra nodes"):
        build_shap(random_model(0, forest=True, kinds=(CATEGORY,)), None)
