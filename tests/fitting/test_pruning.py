import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

from tests.payoff_cases import LOAN_COST, OwnProfit, gains, loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Capture, Cost, FBeta, Profit, Uplift

X, y, stakes = loans(1500)


@pytest.mark.parametrize("metric", [None, LOAN_COST, OwnProfit, FBeta(), Capture(0.1)])
def test_cross_validation_gives_a_smaller_tree_that_does_better_on_new_rows(metric):
    def rows(X, y, stakes):
        return X, y, gains(y, stakes) if metric is OwnProfit else stakes if metric is LOAN_COST else None

    full, sized = (Tree(12, metric, ccp_alpha=it).fit(*rows(X, y, stakes)) for it in (0.0, "cv"))
    assert 1 < sized.get_n_leaves() < full.get_n_leaves() / 2
    new = rows(*loans(10_000, 1))
    sign = -1 if metric is LOAN_COST else 1
    assert sign * sized.evaluate(*new).total > sign * full.evaluate(*new).total


def test_the_chosen_alpha_is_the_one_that_scikit_learns_tree_finds_best():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(1500, 3)).astype(np.float32)
    target = (numbers[:, :2] > 0).sum(axis=1) + rng.normal(size=1500)
    folds = [(np.arange(1000), np.arange(1000, 1500))]
    model = CustomDecisionTreeRegressor(4, min_samples_leaf=20, ccp_alpha="cv", cv=folds).fit(numbers, target)
    peer = DecisionTreeRegressor(max_depth=4, min_samples_leaf=20)
    path = peer.cost_complexity_pruning_path(numbers, target).ccp_alphas
    search = GridSearchCV(peer, {"ccp_alpha": np.sqrt(path[1:] * path[:-1])[::-1]}, cv=folds)
    assert model.ccp_alpha_ == pytest.approx(search.fit(numbers, target).best_params_["ccp_alpha"])


def test_groups_stop_a_tree_from_learning_who_is_who():
    rng = np.random.default_rng(0)
    people = np.tile(np.arange(100), 10)
    features, labels = rng.normal(size=(100, 3))[people], rng.integers(2, size=100)[people]
    leaky, grouped = (Tree(None, ccp_alpha="cv").fit(features, labels, groups=it) for it in (None, people))
    assert grouped.get_n_leaves() <= 4 < 15 < leaky.get_n_leaves()


def test_folds_in_time_order_leave_little_of_a_tree_on_noise():
    def n_leaves(rng):
        features, move = rng.normal(size=(1000, 4)), rng.normal(0.1, 1, 1000)
        model = Tree(4, Profit, ccp_alpha="cv", cv=TimeSeriesSplit(4))
        return model.fit(features, move > 0, np.column_stack([-move, move])).get_n_leaves()

    assert np.median([n_leaves(np.random.default_rng(seed)) for seed in range(7)]) == 1


def test_an_uplift_tree_is_sized_by_its_score():
    rng = np.random.default_rng(0)
    features, treated = rng.normal(size=(6000, 3)), rng.integers(2, size=6000)
    outcome = treated * (features[:, 0] > 0) + rng.normal(size=6000)
    model = CustomDecisionTreeRegressor(5, Uplift(), ccp_alpha="cv", random_state=0).fit(
        features, outcome, treated
    )
    assert 2 <= model.get_n_leaves() <= 8


def test_a_forest_refuses_to_size_by_cross_validation():
    with pytest.raises(ValueError, match="single tree"):
        CustomRandomForestClassifier(ccp_alpha="cv").fit(X, y)


@pytest.mark.parametrize("metric", [None, LOAN_COST, Capture(0.1)])
def test_merging_leaves_fewer_splits_and_the_same_answers(metric):
    model = Tree(5, metric).fit(X, y, stakes if metric else None)
    merged, new = model.merge_splits(), loans(5000, 1)[0]
    assert merged.get_n_leaves() < model.get_n_leaves()
    assert np.array_equal(merged.predict(new), model.predict(new))
    assert merged.merge_splits().get_n_leaves() == merged.get_n_leaves()


def test_a_payoff_forest_chooses_leaves_that_suit_the_noise():
    def forest(labels, **parameters):
        model = CustomRandomForestClassifier(20, metric=Cost(fn=4), random_state=0, **parameters)
        return model.fit(X, labels)

    noisy, new = forest(y), loans(10_000, 1)[:2]
    assert forest((X.debt > 0) ^ (X.age > 0)).min_samples_leaf_ < noisy.min_samples_leaf_
    assert min(tree.n_rows.min() for tree in noisy.model_.trees) == noisy.min_samples_leaf_
    assert noisy.score(*new) > forest(y, min_samples_leaf=1).score(*new)
