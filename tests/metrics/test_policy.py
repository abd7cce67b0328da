import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import treesmith
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor
from treesmith import CustomRandomForestClassifier as Forest
from treesmith.metrics import MetricBase, Policy

ARMS = np.array(["none", "coupon", "letter"])
COSTS = {"coupon": 1.0, "letter": 0.5}
POLICY = Policy("arm", COSTS)


def worth(X):
    """Each arm's true mean outcome."""
    effects = [0 * X.age, 3.0 * (X.idle > 0), 2.0 * (X.age < 0)]
    return (10 + 4 * X.orders + 3 * (X.region == "north")).to_numpy()[:, None] + np.column_stack(effects)


def experiment(n_rows=4000, seed=0, is_confounded=False):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)).round(2), columns=["idle", "age", "orders"])
    X["region"] = rng.choice(["north", "south"], n_rows)
    chances = np.where(is_confounded & (X[["orders"]] > 0), [0.1, 0.7, 0.2], [0.5, 0.25, 0.25])
    arm = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    rows = np.arange(n_rows)
    y = worth(X)[rows, arm] + rng.normal(size=n_rows)
    return X, y, pd.DataFrame({"arm": ARMS[arm], "chance": chances[rows, arm]})


def true_value(answers, X):
    return np.mean((worth(X) - [0, 1, 0.5])[answers[:, None] == ARMS])


X, y, sent = experiment()
MANY = experiment(100_000, seed=99)[0]
BEST = (worth(MANY) - [0, 1, 0.5]).max(axis=1).mean()


@pytest.fixture(scope="module")
def tree():
    return Tree(2, POLICY).fit(X, y, sent)


@pytest.mark.parametrize("model", [Tree(2), Tree(5, ccp_alpha="cv"), Forest(30, random_state=0)])
def test_each_segment_gets_the_arm_that_earns_most(model):
    model.set_params(metric=POLICY).fit(X, y, sent)
    assert model.actions_.tolist() == ARMS.tolist()
    assert true_value(model.predict(MANY), MANY) > BEST - 0.08  # the best single arm is 0.9 behind


def test_a_default_forest_copes_with_a_noisy_outcome():
    features, outcome, given = experiment(10_000)
    noisy = outcome + np.random.default_rng(1).normal(0, 10, len(outcome))
    model = Forest(30, metric=POLICY, random_state=0).fit(features, noisy, given)
    assert true_value(model.predict(MANY), MANY) > BEST - 0.3


def test_a_yes_or_no_outcome_is_a_rate():
    model = Tree(2, Policy("arm", control="none")).fit(X, y > 11, sent)
    assert model.score(X, y > 11, sent) == model.score(X, (y > 11).astype(float), sent) > np.mean(y > 11)


@pytest.mark.parametrize(("n_rows", "propensity"), [(24, None), (4, "chance"), (60, "chance")])
def test_the_score_of_small_folds_is_unbiased(tree, n_rows, propensity):
    model = tree.refit(X, y, sent).set_params(metric=Policy("arm", COSTS, propensity=propensity))
    errors = []
    for seed in range(1, 151):
        new = experiment(n_rows, seed, is_confounded=bool(propensity))
        if propensity or new[2].arm.nunique() == 3:
            errors.append(model.score(*new) - true_value(model.predict(new[0]), new[0]))
    assert abs(np.mean(errors)) < 3 * np.std(errors) / len(errors) ** 0.5


def test_the_intervals_cover_the_true_value_and_the_true_lead(tree):
    value, single = (
        true_value(tree.predict(MANY), MANY),
        dict(zip(ARMS, (worth(MANY) - [0, 1, 0.5]).mean(axis=0), strict=True)),
    )
    covered = []
    for seed in range(1, 101):
        [total] = tree.evaluate(*experiment(200, seed)).totals
        truths = {total.interval: value, total.difference_interval: value - single[total.constant_answer]}
        covered.append([low < truth < high for (low, high), truth in truths.items()])
    assert (np.mean(covered, axis=0) > 0.88).all()


def test_known_chances_correct_for_an_outcome_model_that_cannot_see_them():
    features, outcome, given = experiment(20_000, is_confounded=True)
    truth = (worth(features) - [0, 1, 0.5]).mean(axis=0)
    known, shares = (
        Tree(0, Policy("arm", COSTS, propensity=name)).fit(features[["age"]], outcome, given).tree_.scores[0]
        for name in ("chance", None)
    )
    assert np.abs(known - truth).max() < 0.25 and np.abs(shares - truth).max() > 1


def test_the_outcome_model_takes_out_noise():
    scores = [POLICY.prepare(y, sent, X=features) for features in (X[["orders"]].to_numpy(), None)]
    with_features, without = (np.std(table[:, 1] - table[:, 0]) for table in scores)
    assert with_features < 0.65 * without


def test_costs_may_be_one_number_or_columns(tree):
    def scores(costs, **settings):
        model = Tree(0, Policy("arm", costs, **settings)).fit(X, y, sent.assign(price=X.age + 5))
        return model.tree_.scores[0]

    free, price = scores(0, control="none"), X.age.mean() + 5
    assert free - scores(2, control="none") == pytest.approx([0, 2, 2])
    assert free - scores("price", control="none") == pytest.approx([0, price, price])
    assert free - scores({"letter": "price", "coupon": 1}) == pytest.approx([0, 1, price])


def test_rows_of_weight_zero_leave_no_trace(tree):
    extra = experiment(500, seed=1)
    given = pd.concat([sent, extra[2].assign(arm="other")], ignore_index=True)
    rows = pd.concat([X, extra[0]], ignore_index=True), np.append(y, 1e3 * extra[1]), given
    model = Tree(2, POLICY).fit(*rows, sample_weight=np.arange(4500) < 4000)
    assert model.tree_.scores == pytest.approx(tree.tree_.scores)


def test_a_budget_limits_the_rows_that_are_treated():
    assert 0.17 < np.mean(Tree(3, POLICY, budget=0.2).fit(X, y, sent).predict(X) != "none") <= 0.2


def test_every_model_is_judged_on_the_same_scores(tree):
    """Though a model forgets the categories of the columns that it does not split on."""
    new, by_region = experiment(seed=1), tree.replace_split(1, treesmith.CategorySplit("region"), X, y, sent)
    assert tree.evaluate(*new).constant == by_region.evaluate(*new).constant


@pytest.mark.parametrize("labels", [ARMS, np.array([0, 2, 1])])
def test_a_saved_model_scores_the_same(labels, tmp_path):
    given = sent.assign(arm=sent.arm.map(dict(zip(ARMS, labels, strict=True))))
    model = Tree(2, Policy("arm", dict(zip(labels[1:].tolist(), [1, 0.5], strict=True)))).fit(X, y, given)
    treesmith.save(model, tmp_path / "policy.json")
    loaded = treesmith.load(tmp_path / "policy.json")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert loaded.score(X, y, given) == model.score(X, y, given)


def test_a_plan_that_was_written_by_hand_is_valued():
    rule = treesmith.Split("idle", 0.0, left=treesmith.Leaf("none"), right=treesmith.Leaf("coupon"))
    plan = treesmith.build_tree(rule).set_params(metric=POLICY)
    low, high = plan.evaluate(X, y, sent).totals[0].interval
    assert low < true_value(plan.predict(X), X) < high < low + 1


def test_a_search_needs_no_routing():
    search = GridSearchCV(Tree(metric=POLICY, metric_columns=["arm"]), {"max_depth": [0, 2]}, cv=2)
    assert search.fit(X.assign(arm=sent.arm), y).best_params_ == {"max_depth": 2}


def test_a_users_prepare_may_take_the_features():
    class Residual(MetricBase):
        greater_is_better = False

        def prepare(self, y, metric_data, X):
            return y - 4 * X[:, 2]

        def compute_metric(self, metric_data):
            return metric_data.var()

    assert CustomDecisionTreeRegressor(1, Residual).fit(X, y).get_node().feature == "region"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"costs": [1, 2]}, "costs must be"),
        ({"costs": {"cupon": 1}}, "costs names 'cupon'"),
        ({"costs": 1}, "Say which arm costs nothing"),
        ({"control": "nil"}, "control names 'nil'"),
        ({"propensity": {"none": 0.5}}, "add up to 1"),
        ({"propensity": {"none": 0.5, "coupon": 0.5}}, "lacks the arm 'letter'"),
        ({"propensity": "percent"}, "'percent' must hold chances"),
        ({}, "which of .* does nothing"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Tree(1, Policy("arm", **settings), budget=0.5).fit(X, y, sent.assign(percent=100 * sent.chance))


def test_rows_that_cannot_judge_the_model_are_refused(tree):
    with pytest.raises(ValueError, match="No row has the arm 'letter'"):
        tree.score(X, y, sent.replace("letter", "none"))
    with pytest.raises(ValueError, match="has the arm 'mail'"):
        tree.score(X, y, sent.replace("letter", "mail"))
    with pytest.raises(ValueError, match="needs a classifier"):
        CustomDecisionTreeRegressor(metric=POLICY).fit(X, y, sent)


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("Y", "n "), ("TRUE", "False"), ("1", "0")])
def test_an_outcome_may_be_spelt_as_yes_and_no(yes, no):
    bought, policy = y > 12, Policy("arm", control="none")
    spelt = pd.Series(np.where(bought, yes, no))
    one, other = (Tree(2, policy).fit(X, outcome, sent) for outcome in (bought, spelt))
    assert np.array_equal(one.tree_.scores, other.tree_.scores)
    assert other.score(X, spelt.to_numpy(str), sent) == one.score(X, bought, sent)


@pytest.mark.parametrize(
    ("odd", "message"), [("lapsed", "is 'lapsed' in row 3. Pass numbers, or True"), (None, "row 3")]
)
def test_an_outcome_of_other_text_is_refused(odd, message):
    outcome = np.where(y > 12, "yes", "no").astype(object)
    outcome[3] = odd
    with pytest.raises(ValueError, match=message):
        Tree(2, POLICY).fit(X, outcome, sent)
