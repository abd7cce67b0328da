"""Categories that have an order are cut in that order."""

import numpy as np
import pandas as pd
import pytest

from tests.fallback import uncompiled
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.metrics import Cost, MetricBase

GRADES = ["poor", "fair", "good", "fine", "best"]


class UncompiledVariance(MetricBase):
    greater_is_better = False
    is_total = False

    @staticmethod
    def compute_metric(metric_data):
        return np.var(uncompiled(metric_data[:, 0]))


def graded(codes):
    return pd.DataFrame({"grade": pd.Categorical.from_codes(codes, GRADES, ordered=True)})


def test_a_grade_that_training_never_saw_goes_by_its_place():
    codes = np.array([0, 2, 3] * 4)
    for first_high, expected in [(2, [0, 0, 1, 1, 1]), (3, [0, 0, 0, 1, 1])]:
        model = CustomDecisionTreeClassifier().fit(graded(codes), (codes >= first_high) * 1)
        assert model.predict(graded(range(5))).tolist() == expected


@pytest.mark.parametrize("missing_like", [0, 1, 2])
def test_missing_grades_learn_their_side(missing_like):
    codes = np.array([0, 1, 3, 4, -1] * 4)
    y = np.where(codes < 0, missing_like, codes >= 2)
    assert CustomDecisionTreeClassifier().fit(graded(codes), y).predict(graded(codes)).tolist() == y.tolist()


@pytest.mark.filterwarnings("ignore:.*UncompiledVariance")
@pytest.mark.parametrize(
    "model",
    [
        CustomDecisionTreeRegressor(3),
        CustomDecisionTreeRegressor(3, search="refine"),
        CustomDecisionTreeRegressor(2, UncompiledVariance),
        CustomDecisionTreeClassifier(3, Cost(fn=2)),
        CustomRandomForestRegressor(3, max_depth=4),
    ],
    ids=["greedy", "refined", "python", "payoff", "forest"],
)
def test_the_tree_is_that_of_the_ranks(model):
    rng = np.random.default_rng(0)
    codes, x = rng.choice([-1, 0, 2, 3, 4], 200), rng.random((2, 200)).round(1)
    y = (codes % 2 + x[0] + rng.normal(size=200) > 1).astype(int)
    model.set_params(random_state=0)
    predictions = []
    for make in (graded, lambda codes: pd.DataFrame({"grade": np.where(codes < 0, np.nan, codes)})):
        model.fit(make(codes).assign(x=x[0]), y)
        assert 0 in model.model_.trees[0].feature
        predictions.append(model.predict(make(np.arange(200) % 6 - 1).assign(x=x[1])))
    np.testing.assert_array_equal(*predictions)


def test_grades_stay_out_of_oblique_splits():
    rng = np.random.default_rng(0)
    codes, (a, b) = rng.integers(0, 5, 400), rng.normal(size=(2, 400))
    X = graded(codes).assign(a=a, b=b)
    tree = CustomDecisionTreeClassifier(3, oblique_features="all").fit(X, codes + a + b > 2).tree_
    assert set(tree.terms[tree.term_weights != 0]) == {1, 2}
    assert 0 in tree.feature


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("search", ["greedy", "refine"])
@pytest.mark.parametrize("seed", range(3))
def test_predictions_are_monotone_in_the_grade(seed, search, direction):
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(-1, 5, 300), rng.random(300)
    y = direction * codes * 0.3 + np.sin(9 * x * codes) + rng.normal(size=300)
    model = CustomDecisionTreeRegressor(6, search=search, monotonic_cst={"grade": direction})
    model.fit(graded(codes).assign(x=x), y)
    steps = direction * np.diff(
        [model.predict(graded([code] * 300).assign(x=x)) for code in range(5)], axis=0
    )
    assert steps.min() >= 0 < steps.max()


def test_categories_without_an_order_cannot_be_monotone():
    with pytest.raises(ValueError, match=r"'grade', whose categories have no order.*ordered=True"):
        CustomDecisionTreeRegressor(monotonic_cst={"grade": 1}).fit(pd.DataFrame({"grade": GRADES}), range(5))
