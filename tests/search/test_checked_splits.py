"""A single tree puts some of its own splits to the metric's Python, however it is searched for."""

import numpy as np
import pytest

from treesmith import CustomDecisionTreeRegressor
from treesmith.compiler.compiled import MetricNotCompiledWarning
from treesmith.metrics import MetricBase

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
y = X[:, 0] + np.sin(3 * X[:, 1]) + rng.normal(size=600)


def variance_that_shuns(size):
    """A trace misses the penalty on groups of this size, and takes no branch that would give it away."""

    class Variance(MetricBase):
        greater_is_better = False
        is_total = False

        def compute_metric(self, data):
            return data.var() + (type(data) is np.ndarray) * np.exp(-1e3 * (len(data) - size) ** 2)

    return Variance


@pytest.fixture
def leaf_size():
    return CustomDecisionTreeRegressor(2).fit(X, y).tree_.n_rows[3]


@pytest.mark.parametrize("settings", [{}, {"search": "refine"}, {"ccp_alpha": "cv"}], ids=str)
def test_a_formula_that_is_wrong_at_one_of_the_trees_splits_runs_as_python(settings, leaf_size):
    model = CustomDecisionTreeRegressor(2, variance_that_shuns(leaf_size), random_state=0, **settings)
    with pytest.warns(MetricNotCompiledWarning):
        model.fit(X, y)
    assert not model.metric_compiled_
    assert model.get_n_leaves() > 2 and leaf_size not in model.tree_.n_rows


@pytest.mark.filterwarnings("ignore::treesmith.compiler.compiled.MetricNotCompiledWarning")
def test_the_optimal_search_proves_nothing_of_such_a_formula(leaf_size):
    with pytest.raises(ValueError, match="needs a compiled metric"):
        CustomDecisionTreeRegressor(2, variance_that_shuns(leaf_size), search="optimal").fit(X, y)


def test_refinement_does_not_trust_a_branch_that_only_it_reaches():
    leaves = CustomDecisionTreeRegressor(3, search="refine").fit(X, y).apply(X)
    total = y[leaves == leaves.max()].sum()

    class Variance(MetricBase):
        greater_is_better = False
        is_total = False

        def compute_metric(self, data):
            if abs(data.sum() - total) < 1e-9:
                return data.var() + 100 * (type(data) is np.ndarray)
            return data.var()

    tree = CustomDecisionTreeRegressor(3, Variance, search="refine").fit(X, y).tree_
    assert tree.metric[tree.left < 0].max() < 100
