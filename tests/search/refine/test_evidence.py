import numpy as np
import pytest

from tests.trees import same_partition
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor
from treesmith.tree.tree import OBLIQUE


@pytest.mark.parametrize("seed", range(4))
def test_where_sums_could_fit_only_noise_the_default_is_the_axis_tree(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 6))
    y = (X[:, 0] > 0) + rng.normal(size=600)
    axis, auto, refined = (
        CustomDecisionTreeRegressor(4, oblique_features=n_terms, search=search, random_state=0).fit(X, y)
        for n_terms, search in ((None, "auto"), (2, "auto"), (2, "refine"))
    )
    assert same_partition(auto.apply(X), axis.apply(X))
    assert refined.score(X, y) > axis.score(X, y)


@pytest.mark.parametrize("unit", [1e-60, 1.0, 1e60])
def test_a_full_tree_stays_oblique_though_an_axis_tree_fits_its_rows_as_well(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    y = ((X[:, 0] + X[:, 1] > 0) + rng.normal(0, 0.3, 600)) * unit
    assert CustomDecisionTreeRegressor(oblique_features=2, random_state=0).fit(X, y).tree_.kind[0] == OBLIQUE


def test_rows_of_no_weight_are_no_evidence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    is_used = np.arange(3000) < 400
    y = np.where(is_used, (X[:, 0] > 0) ^ (rng.random(3000) < 0.3), X[:, 0] + X[:, 1] > 0)
    axis, auto = (
        CustomDecisionTreeClassifier(3, oblique_features=n, random_state=0).fit(X, y, sample_weight=is_used)
        for n in (None, 2)
    )
    assert same_partition(auto.apply(X[is_used]), axis.apply(X[is_used]))


@pytest.mark.parametrize("seed", range(6))
def test_a_refined_oblique_tree_fits_its_rows_no_worse_than_the_greedy_axis_tree(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 5))
    y = (X[:, 0] > 0) * X[:, 1] + 0.5 * X[:, 2] + rng.normal(0, 0.5, 300)
    axis = CustomDecisionTreeRegressor(3, random_state=0).fit(X, y)
    oblique = CustomDecisionTreeRegressor(3, oblique_features=2, search="refine", random_state=0).fit(X, y)
    assert oblique.score(X, y) >= axis.score(X, y) - 1e-12
