import itertools

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treesmith
from tests.payoff_cases import LOAN_COST, OwnProfit, cost_of, gains, loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomRandomForestClassifier as Forest
from treesmith import Split
from treesmith.metrics import Capture, Cost, Entropy, FBeta, Profit

X, y, stakes = loans()
WEIGHTS = 1 + np.arange(len(y)) % 3
DESK = Cost(matrix={"approve": [0, "loss"], "refer": 0.3, "decline": ["margin", 0]})
MODELS = [Tree(4), Tree(4, search="greedy"), Tree(6, ccp_alpha="cv"), Forest(20, random_state=0)]


def fitted(model, budget, metric=LOAN_COST, **arguments):
    return clone(model).set_params(metric=metric, budget=budget).fit(X, y, stakes, **arguments)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("budget", [0.03, 0.15])
def test_most_of_a_budget_is_spent_by_weight_and_no_more(model, budget):
    answers = fitted(model, budget, sample_weight=WEIGHTS).predict(X)
    assert 0.8 * budget < np.average(answers, weights=WEIGHTS) <= budget


@pytest.mark.parametrize("model", MODELS)
def test_a_budget_comes_close_on_new_rows(model):
    assert 0.07 < fitted(model, 0.1).predict(loans(5000, seed=1)[0]).mean() < 0.12


@pytest.mark.parametrize("model", MODELS)
def test_a_budget_that_does_not_bind_changes_nothing(model):
    free = fitted(model, None)
    capped = fitted(model, free.predict(X).mean())
    for one, other in zip(free.model_.trees, capped.model_.trees, strict=True):
        assert np.array_equal(one.threshold, other.threshold) and np.array_equal(one.scores, other.scores)
        assert np.array_equal(one.decision, other.decision)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("budget", [{"refer": 0.1}, {"refer": 0.2, "decline": 0.02}, {"refer": 0}])
def test_a_dict_caps_each_action_that_it_names(model, budget):
    answers = fitted(model, budget, DESK).predict(X)
    assert all(np.mean(answers == action) <= share for action, share in budget.items())
    assert np.mean(answers == "refer") >= 0.8 * budget["refer"]
    if "decline" not in budget:
        assert np.mean(answers == "decline") > 0.1


@pytest.mark.parametrize("model", [MODELS[0], MODELS[-1]])
def test_a_number_caps_all_but_the_passive_answer(model):
    assert 0.25 < np.mean(fitted(model, 0.3, DESK).predict(X) != "approve") <= 0.3
    flipped = Cost(fp="loss", fn="margin", positive=0)
    assert 0.25 < np.mean(fitted(model, 0.3, flipped).predict(X) == 0) <= 0.3


def test_splits_that_suit_the_budget_beat_the_free_trees_splits():
    free, capped = fitted(Tree(3), None), fitted(Tree(3), 0.05)
    relabelled = free.refit(X, y, stakes, budget=0.05)
    assert relabelled.predict(X).mean() <= 0.05
    assert cost_of(capped.predict(X), y, stakes) < 0.95 * cost_of(relabelled.predict(X), y, stakes)


def test_the_leaves_are_the_best_choice_that_fits():
    model = fitted(Tree(3, search="greedy"), None).refit(X, y, stakes, budget=0.2)
    leaves = model.apply(X)
    plans = (np.isin(leaves, some) for k in range(9) for some in itertools.combinations(set(leaves), k))
    best = max(gains(y, stakes) @ plan for plan in plans if plan.mean() <= 0.2)
    assert gains(y, stakes) @ model.predict(X) >= 0.99 * best > 0


def test_two_actions_that_suit_the_same_rows_share_them_out():
    earned = gains(y, stakes)
    table = pd.DataFrame({"wait": 0 * earned, "call": earned, "visit": earned})
    budget = {"call": 0.05, "visit": 0.08}
    for model in (Tree(5, Profit, budget=budget), Forest(20, metric=Profit, budget=budget, random_state=0)):
        answers = model.fit(X, metric_data=table).predict(X)
        assert all(np.mean(answers == action) <= share for action, share in budget.items())
        assert np.mean(answers != "wait") > 0.04


@pytest.mark.parametrize("model", [MODELS[0], MODELS[-1]])
def test_a_users_own_profit_does_as_well_as_cost(model):
    own = clone(model).set_params(metric=OwnProfit, budget=0.1).fit(X, y, gains(y, stakes)[:, None])
    assert 0.08 < own.predict(X).mean() <= 0.1
    expected = cost_of(fitted(model, 0.1).predict(X), y, stakes)
    assert cost_of(own.predict(X), y, stakes) == pytest.approx(expected, rel=0.02)


def test_a_leaf_shows_the_cost_of_the_answer_that_it_gives():
    model = fitted(Tree(3), 0.05)
    tree, leaves = model.tree_, model.apply(X)
    assert (tree.decision != tree.scores.argmax(axis=1))[leaves].any()
    assert tree.metric[leaves].mean() == pytest.approx(cost_of(model.predict(X), y, stakes))


@pytest.mark.parametrize("model", [MODELS[0], MODELS[-1]])
def test_a_monotone_model_stays_so(model):
    model = fitted(clone(model).set_params(monotonic_cst={"debt": 1}), 0.1)
    answers = np.array([model.predict(X[:300].assign(debt=debt)) for debt in np.linspace(-3, 3, 25)])
    assert (np.diff(answers, axis=0) >= 0).all()
    assert 0.06 < model.predict(X).mean() <= 0.1


@pytest.mark.parametrize(
    ("metric", "budget"), [(LOAN_COST, {1: 0.1}), (DESK, {"refer": 0.1, "decline": 0.1})]
)
def test_every_edit_of_a_loaded_tree_keeps_the_budget(metric, budget, tmp_path):
    treesmith.save(fitted(Tree(3), budget, metric), tmp_path / "tree.json")
    model = treesmith.load(tmp_path / "tree.json")
    assert model.budget == budget
    edits = [model.collapse(node) for node in (1, 2, 3)]
    edits += [model.refit(X, y, stakes), model.grow(X, y, stakes, levels=2)]
    edits += [model.replace_split(1, Split("age"), X, y, stakes)]
    for edited, (action, share) in itertools.product(edits, budget.items()):
        assert np.mean(edited.predict(X) == action) <= share
    assert edits[3].score(X, y, stakes) == pytest.approx(model.score(X, y, stakes))
    assert edits[4].score(X, y, stakes) > model.score(X, y, stakes)
    with pytest.raises(ValueError, match="budget"):
        model.replace_split(1, Split("age", 0.0))


def test_an_answer_that_the_user_set_is_paid_for_first():
    model = fitted(Tree(4), 0.2)
    leaves = treesmith.to_rules(model).query("answer == 0 and 100 < rows < 400")
    edited = model.set_answer(int(leaves.leaf.iloc[0]), 1)
    assert edited.predict(X).mean() > 0.2
    answers = edited.refit(X, y, stakes).predict(X)
    assert answers.mean() <= 0.2 and answers[model.apply(X) == leaves.apply_index.iloc[0]].all()


def test_a_forest_is_the_same_in_other_processes():
    with joblib.parallel_config("loky"):
        there = fitted(Forest(4, random_state=0, n_jobs=2), 0.05)
    assert np.array_equal(there.apply(X), fitted(Forest(4, random_state=0, n_jobs=1), 0.05).apply(X))
    assert not np.array_equal(there.apply(X), fitted(Forest(4, random_state=0), None).apply(X))


def test_a_saved_forest_answers_the_same(tmp_path):
    model = fitted(MODELS[-1], 0.3, DESK)
    treesmith.save(model, tmp_path / "forest.npz")
    assert np.array_equal(treesmith.load(tmp_path / "forest.npz").predict(X), model.predict(X))


def test_known_costs_spend_the_budget_of_the_batch_on_the_largest_gains():
    model = fitted(MODELS[-1], 0.1)
    new, _, known = loans(500, seed=1)
    risk, answers = model.predict_proba(new)[:, 1], model.predict(new, known)
    expected = risk * known.loss - (1 - risk) * known.margin
    assert answers.sum() == 50 and expected[answers == 1].min() >= expected[answers == 0].max()
    desk = fitted(MODELS[0], {"refer": 0.1, "decline": 0.04}, DESK).predict(new, known)
    assert [np.sum(desk == action) for action in ("refer", "decline")] == [50, 20]


def test_evaluate_shows_the_share_used_and_a_rival_that_keeps_the_budget():
    assert fitted(Tree(3), None, DESK).evaluate(X, y, stakes).totals[0].constant_answer == "refer"
    model = fitted(Tree(3), {"refer": 0.1}, DESK)
    report = model.evaluate(X, y, stakes)
    assert report.totals[0].constant_answer == "decline"
    assert f"{np.mean(model.predict(X) == 'refer'):.1%} get refer, of a budget of 10%" in str(report)


def test_what_partitions_cannot_keep_to_a_budget_is_refused():
    table = pytest.importorskip("dask.dataframe").from_pandas(X.join(stakes).assign(y=y), npartitions=2)
    features, known = table[list(X)], table[list(stakes)]
    model = fitted(MODELS[-1], 0.1)
    assert np.array_equal(model.predict(features).compute(scheduler="sync"), model.predict(X))
    with pytest.raises(ValueError, match="one partition at a time"):
        model.predict(features, known)
    with pytest.raises(ValueError, match="budget ranks all the rows"):
        clone(model).fit(features, table.y, known)


def test_the_pruning_path_is_of_the_tree_within_the_budget():
    path = Tree(3, LOAN_COST, budget=0.05).cost_complexity_pruning_path(X, y, stakes)
    free, capped = (-fitted(Tree(3), budget).score(X, y, stakes) for budget in (None, 0.05))
    assert 1.2 * free < path.impurities[0] == pytest.approx(capped, rel=0.05)
    assert path.impurities[-1] > path.impurities[0]


def test_a_budget_that_cannot_be_spent_gives_a_warning():
    with pytest.warns(UserWarning, match="spends none"):
        Tree(2, Cost(fn=9), budget=0.01).fit(X[["region"]], y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"budget": 100}, "share from 0 to 1"),
        ({"budget": {1: -0.1}}, "share from 0 to 1"),
        ({"budget": {"refer": 0.1}}, r"names \['refer'\], but the answers are \[0, 1\]"),
        ({"budget": {0: 0.5, 1: 0.5}}, "leave one out"),
        ({"class_weight": "balanced"}, "class_weight"),
        ({"metric": None}, "Gini does not"),
        ({"metric": Entropy}, "Entropy does not"),
        ({"metric": FBeta}, "FBeta does not"),
        ({"metric": Capture}, r"Capture\(budget=...\) alone"),
    ],
)
@pytest.mark.parametrize("estimator", [Tree, Forest])
def test_a_budget_that_makes_no_sense_is_refused(estimator, parameters, message):
    with pytest.raises(ValueError, match=message):
        estimator(**{"metric": Cost(fn=4), "budget": 0.1} | parameters).fit(X, y)


def weak_signal(n_rows, seed):
    rng = np.random.default_rng(seed)
    features = rng.random((n_rows, 8))
    return features, rng.random(n_rows) < 1 / (1 + np.exp(2 - features[:, 0]))


@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [
        ({"metric": Cost(fp=1, tp=1, fn=20), "budget": 0.1}, 0.08, 0.1),
        ({"metric": Cost(fp=1, tp=1, fn=20), "budget": 0.8}, 0.75, 0.8),
        ({"metric": Capture(0.1)}, 0.08, 0.1),
    ],
)
def test_a_forest_on_a_weak_signal_comes_close_to_its_budget_on_new_rows(settings, least, most):
    features, target = weak_signal(3000, 0)
    forest = Forest(60, random_state=0, **settings).fit(features, target)
    assert forest.predict(features).mean() <= most
    assert least < forest.predict(weak_signal(10_000, 1)[0]).mean() < most + 0.02


def test_a_budget_that_only_new_rows_would_break_binds_a_forest():
    features, target = weak_signal(2000, 0)
    new = weak_signal(10_000, 1)[0]
    forest = Forest(60, metric=Cost(fp=1, tp=1, fn=10), min_samples_leaf=3, random_state=0)
    budget = forest.fit(features, target).predict(features).mean() + 0.01
    assert forest.predict(new).mean() > budget + 0.1
    assert forest.set_params(budget=budget).fit(features, target).predict(new).mean() < budget + 0.03


@pytest.mark.parametrize("budget", [0, {True: 0}])
@pytest.mark.parametrize("miss", [1, 20])
def test_a_forest_with_a_budget_of_0_never_acts(budget, miss):
    forest = Forest(10, metric=Cost(fp=2, fn=miss), budget=budget, min_samples_leaf=10, random_state=0)
    assert not forest.fit(*weak_signal(300, 0)).predict(weak_signal(50_000, 1)[0]).any()


@pytest.mark.parametrize("seed", [0, 4])
def test_pruning_by_cross_validation_leaves_a_tree_that_can_use_its_budget(seed):
    rng = np.random.default_rng(seed)
    features = rng.random((1500, 4))
    is_risky = (features[:, :3] > 0.45).all(axis=1)  # no single cut finds rows that are worth the action
    target = rng.random(1500) < np.where(is_risky, 0.3, 0.04)
    tree = Tree(metric=Cost(fp=1, tp=1, fn=6), budget=0.1, ccp_alpha="cv", random_state=0)
    assert 0.07 < (tree.fit(features, target).predict(features) & is_risky).mean() <= 0.1
