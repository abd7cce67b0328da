import numpy as np
import pytest

from tests.payoff_cases import LOAN_COST, OwnProfit, gains, loans
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
)
from treesmith.metrics import Capture, Entropy, FBeta

DIRECTIONS = {"debt": 1, "income": -1, "age": 1}  # the truth is not monotone in age
GRID = np.linspace(-3, 3, 25)


def steps(predict, X, column):
    """How each row's prediction changes as the column moves in its direction."""
    rows = X.loc[X.index[:60].repeat(len(GRID))].assign(**{column: np.tile(GRID, 60)})
    return np.diff(predict(rows).reshape(60, -1).astype(float), axis=1) * DIRECTIONS[column]


@pytest.mark.parametrize("metric", [None, Entropy, LOAN_COST, OwnProfit, FBeta(), Capture(0.1, "loss")])
@pytest.mark.parametrize("seed", range(5))
def test_answers_and_probabilities_are_monotone(metric, seed):
    X, y, stakes = loans(600, seed)
    model = [
        CustomDecisionTreeClassifier(6, search="greedy"),
        CustomDecisionTreeClassifier(4, search="refine"),
        CustomDecisionTreeClassifier(6, search="refine", ccp_alpha=0.001),
        CustomDecisionTreeClassifier(None, search="refine", max_leaf_nodes=12),
        CustomRandomForestClassifier(10),
    ][seed].set_params(metric=metric, monotonic_cst=DIRECTIONS, random_state=0)
    model.fit(
        X, y, gains(y, stakes) if metric is OwnProfit else None if metric in (None, Entropy) else stakes
    )
    for predict in (model.predict, lambda rows: model.predict_proba(rows)[:, 1]):
        changes = np.concatenate([steps(predict, X, column) for column in DIRECTIONS])
        assert changes.min() == 0 < changes.max()
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "model", [CustomDecisionTreeRegressor(5, search="refine"), CustomRandomForestRegressor(5)]
)
def test_a_regression_is_monotone(model):
    X, y, _ = loans(600)
    model.set_params(monotonic_cst=DIRECTIONS, random_state=0).fit(X, y + np.sin(3 * X.age))
    changes = np.concatenate([steps(model.predict, X, column) for column in DIRECTIONS])
    assert changes.min() == 0 < changes.max()


@pytest.mark.parametrize("seed", range(6))
def test_a_refined_monotone_tree_costs_no_more_than_a_greedy_one(seed):
    rows = loans(1000, seed)
    refined, greedy = (
        CustomDecisionTreeClassifier(4, LOAN_COST, monotonic_cst=DIRECTIONS, search=it)
        .fit(*rows)
        .score(*rows)
        for it in ("refine", "greedy")
    )
    assert refined >= greedy
