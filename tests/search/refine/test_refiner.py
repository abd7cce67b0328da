import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from tests.payoff_cases import LOAN_COST, OwnProfit, cost_of, gains, loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Cost, Entropy, Gini, MetricBase, MisclassificationError
from treesmith.tree.shape import sum_up
from treesmith.tree.tree import OBLIQUE


def random_limits(rng):
    return {
        "max_depth": rng.choice([1, 2, 3, 5, None]),
        "min_samples_leaf": int(rng.choice([1, 5, 30])),
        "min_samples_split": int(rng.choice([2, 40])),
        "min_weight_fraction_leaf": rng.choice([0, 0, 0.05]),
        "max_leaf_nodes": rng.choice([None, None, 3, 7]),
        "oblique_features": rng.choice([None, None, 2]),
        "random_state": 0,
    }


@pytest.mark.parametrize("seed", range(30))
def test_a_refined_tree_keeps_to_the_limits_and_costs_no_more_than_a_greedy_one(seed):
    rng = np.random.default_rng(seed)
    (X, y, stakes), limits = loans(int(rng.choice([60, 300, 1000])), seed), random_limits(rng)
    weights = rng.choice([0, 0.5, 1, 3], len(y)) if seed % 2 else np.ones(len(y))
    refined, greedy = (
        Tree(metric=LOAN_COST, search=search, **limits).fit(X, y, stakes, weights)
        for search in ("auto", "greedy")
    )
    assert refined.score(X, y, stakes, weights) >= greedy.score(X, y, stakes, weights) - 1e-12
    tree = refined.tree_
    rows = sum_up(tree.left, np.bincount(refined.apply(X), weights > 0, tree.n_nodes))
    assert np.array_equal(rows, tree.n_rows)
    assert rows.min() >= limits["min_samples_leaf"]
    assert (rows[tree.left >= 0] >= limits["min_samples_split"]).all()
    assert tree.weight.min() >= limits["min_weight_fraction_leaf"] * weights.sum() - 1e-9
    assert refined.get_depth() <= (limits["max_depth"] or np.inf)
    assert tree.n_leaves <= (limits["max_leaf_nodes"] or np.inf)


def test_refined_trees_cost_less_on_new_rows():
    new, truth, stakes = loans(20_000, 99)
    refined, greedy = (
        np.mean(
            [
                cost_of(Tree(4, LOAN_COST, search=search).fit(*loans(3000, k)).predict(new), truth, stakes)
                for k in range(8)
            ]
        )
        for search in ("refine", "greedy")
    )
    assert refined < 0.98 * greedy


@pytest.mark.parametrize("seed", range(3))
def test_a_users_profit_class_is_refined_as_the_ready_one_is(seed):
    X, y, stakes = loans(3000, seed)
    refined, greedy = (
        Tree(4, OwnProfit, search=search).fit(X, y, gains(y, stakes)) for search in ("auto", "greedy")
    )
    assert np.array_equal(refined.predict(X), Tree(4, LOAN_COST).fit(X, y, stakes).predict(X))
    assert cost_of(refined.predict(X), y, stakes) < cost_of(greedy.predict(X), y, stakes)


@pytest.mark.parametrize("metric", [Gini, Entropy])
def test_an_impurity_is_refined_too(metric):
    X, y, _ = loans(3000)
    y = y + 2 * (X.age + X.noise > 0.5)
    refined, greedy = (Tree(4, metric, search=search).fit(X, y) for search in ("refine", "greedy"))
    assert refined.tree_.gain.sum() > greedy.tree_.gain.sum()
    assert log_loss(y, refined.predict_proba(X)) < log_loss(y, greedy.predict_proba(X))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_squared_error_is_refined_however_far_y_is_from_zero(offset):
    X = np.random.default_rng(0).normal(size=(2000, 4))
    y = offset + X[:, 0] * X[:, 1] + X[:, 2]
    refined, greedy = (
        CustomDecisionTreeRegressor(4, search=search).fit(X, y).score(X, y) for search in ("refine", "auto")
    )
    assert refined > greedy + 0.01


def test_a_cost_matrix_of_many_classes_is_refined():
    X, y, _ = loans(3000)
    y, costs = (
        y + 2 * (X.age + X.noise > 0.5),
        Cost(matrix=abs(np.subtract.outer(range(4), range(4))) * [[1], [5], [1], [5]]),
    )
    assert Tree(4, costs).fit(X, y).score(X, y) > Tree(4, costs, search="greedy").fit(X, y).score(X, y)


@pytest.mark.parametrize("n_rows", [600, 26_000])
def test_two_cuts_that_pay_only_together_are_found(n_rows):
    X = np.random.default_rng(0).uniform(-1, 1, size=(n_rows, 6)).round(2)
    y = np.where(X[:, 2] + X[:, 3] > 1.4, True, (X[:, 0] > 0) != (X[:, 1] > 0))
    refined, greedy = (Tree(2, MisclassificationError, search=it).fit(X, y) for it in ("refine", "greedy"))
    assert refined.score(X, y) > 0.95 > 0.6 > greedy.score(X, y)


def test_refinement_closes_most_of_the_gap_to_the_best_tree():
    X, y = load_digits(n_class=8, return_X_y=True)
    greedy, refined, best = (
        Tree(3, MisclassificationError, search=it).fit(X[:, 18:38], y).score(X[:, 18:38], y)
        for it in ("greedy", "refine", "optimal")
    )
    assert 0 <= best - refined < (best - greedy) / 4


def test_a_weight_of_zero_is_the_row_absent_and_threads_change_nothing():
    X, y, stakes = loans(30_000)
    kept = np.arange(len(y)) % 4 > 0
    weighted = Tree(4, LOAN_COST, n_jobs=2).fit(X, y, stakes, kept * 1.0)
    subset = Tree(4, LOAN_COST, n_jobs=1).fit(X[kept], y[kept], stakes[kept])
    assert np.array_equal(weighted.predict_proba(X), subset.predict_proba(X))


def test_oblique_trees_are_refined_by_default():
    X, y = load_digits(return_X_y=True)
    refined, greedy = (
        Tree(3, oblique_features=2, search=search, random_state=0).fit(X, y) for search in ("auto", "greedy")
    )
    assert OBLIQUE in refined.tree_.kind
    assert refined.tree_.gain.sum() > greedy.tree_.gain.sum()


def test_a_forest_refines_its_trees_on_request():
    X, y, _ = loans()
    refined, greedy = (
        CustomRandomForestClassifier(4, 4, search=search, max_features=None, random_state=0)
        .fit(X, y)
        .model_.trees
        for search in ("refine", "auto")
    )
    assert sum(tree.gain.sum() for tree in refined) > sum(tree.gain.sum() for tree in greedy)


def test_a_metric_without_a_total_is_refused():
    class Sharpe(MetricBase):
        def compute_metric(self, metric_data):
            return metric_data.mean() / metric_data.std()

        def compute_delta(self, split, metric_data):
            return abs(self.compute_metric(metric_data[split]) - self.compute_metric(metric_data[~split]))

    X, y, stakes = loans()
    with pytest.raises(ValueError, match="Sharpe does not add up"):
        Tree(2, Sharpe, search="refine").fit(X, y, gains(y, stakes))
