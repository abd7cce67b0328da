import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import fbeta_score, precision_recall_curve
from sklearn.tree import DecisionTreeClassifier

from tests.payoff_cases import loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomRandomForestClassifier as Forest
from treesmith.metrics import Capture, FBeta

X, y, stakes = loans()


@pytest.mark.parametrize("positive", [0, 1])
def test_the_score_is_scikit_learns_f_score(positive):
    weights = np.arange(len(y)) % 3
    model = Tree(3, FBeta(2, positive=positive)).fit(X, y, sample_weight=weights)
    expected = fbeta_score(y, model.predict(X), beta=2, pos_label=positive, sample_weight=weights)
    assert model.score(X, y, sample_weight=weights) == pytest.approx(expected)


def test_a_larger_beta_flags_more():
    shares = [Tree(3, FBeta(beta)).fit(X, y).predict(X).mean() for beta in (0.3, 1, 4)]
    assert shares[0] < shares[1] < shares[2]


def test_the_f_score_beats_the_best_threshold_on_a_gini_tree():
    numbers = X.drop(columns="region")
    risk = DecisionTreeClassifier(max_depth=3, random_state=0).fit(numbers, y).predict_proba(numbers)[:, 1]
    precision, recall, _ = precision_recall_curve(y, risk)
    assert Tree(3, FBeta).fit(numbers, y).score(numbers, y) > np.max(
        2 * precision * recall / (precision + recall)
    )


@pytest.mark.parametrize("metric", [FBeta(), Capture(0.07), Capture(0.2, "loss")])
@pytest.mark.parametrize("seed", range(3))
def test_refining_never_scores_below_greedy_growth(metric, seed):
    rows = loans(400, seed)
    refined, greedy = (Tree(3, metric, search=it).fit(*rows).score(*rows) for it in ("refine", "greedy"))
    assert refined >= greedy


@pytest.mark.parametrize("budget", [0.01, 0.05, 0.3])
def test_a_tree_spends_nearly_all_of_its_budget_and_no_more(budget):
    weights = 1 + np.arange(len(y)) % 3
    flags = Tree(4, Capture(budget)).fit(X, y, sample_weight=weights).predict(X)
    assert 0.85 * budget < np.average(flags, weights=weights) <= budget


@pytest.mark.parametrize("model", [Tree(3), Forest(30, random_state=0)])
def test_the_budget_is_spent_where_the_sure_positives_exceed_it(model):
    features, benign = load_breast_cancer(return_X_y=True)
    flags = model.set_params(metric=Capture(0.1)).fit(features, benign).predict(features)
    assert 0.05 < flags.mean() <= 0.1
    assert benign[flags == 1].mean() > 0.97


def test_a_forest_keeps_near_its_budget_on_new_rows():
    forest = Forest(30, metric=Capture(0.1), random_state=0).fit(X, y)
    assert forest.predict(loans(5000, 1)[0]).mean() == pytest.approx(0.1, abs=0.02)


def test_flags_beyond_the_budget_earn_nothing():
    model = Tree(3, Capture(0.1)).fit(X, y)
    flagged = model.predict(X) == 1
    assert model.score(X[flagged], y[flagged]) == pytest.approx(0.1)


def test_known_amounts_catch_more_within_the_budget():
    model = Tree(4, Capture(0.1, "loss")).fit(X, y, stakes)
    new, truth, amounts = loans(5000, 1)
    knowing = model.predict(new, amounts)
    assert knowing.sum() == 500
    assert knowing @ (truth * amounts.loss) > model.predict(new) @ (truth * amounts.loss)


@pytest.mark.parametrize("metric", [FBeta(), Capture(0.1)])
def test_refitting_on_the_same_rows_keeps_the_flags(metric):
    model = Tree(3, metric).fit(X, y)
    assert np.array_equal(model.refit(X, y).predict(X), model.predict(X))


def test_the_pruning_path_starts_at_the_training_score():
    model = Tree(3, FBeta())
    path = model.cost_complexity_pruning_path(X, y)
    assert path.impurities[0] == pytest.approx(model.fit(X, y).score(X, y), rel=0.02)
    assert path.impurities[-1] < path.impurities[0]


def test_class_weights_cannot_bend_a_budget():
    with pytest.raises(ValueError, match="class_weight would change how many rows"):
        Tree(3, Capture(0.1), class_weight="balanced").fit(X, y)


@pytest.mark.parametrize("seed", range(10))
def test_a_budget_goes_to_the_best_set_of_leaves(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(5, 200, 8)
    caught = random.binomial(sizes, random.random(8))
    X = np.arange(8).repeat(sizes)[:, None]
    y = np.concatenate([np.arange(size) < n for size, n in zip(sizes, caught, strict=True)])
    model = Tree(None).fit(X, y).refit(X, y, metric=Capture(0.25))
    subsets = (np.arange(256)[:, None] >> np.arange(8)) & 1
    best = (subsets @ caught)[subsets @ sizes <= 0.25 * len(y)].max()
    assert model.predict(X).mean() <= 0.25
    assert y[model.predict(X)].sum() >= 0.99 * best


def test_a_budget_that_no_group_fits_is_told():
    X, y = np.arange(100)[:, None] // 50, np.arange(100) % 3 == 0
    with pytest.warns(UserWarning, match="flags no row"):
        Tree(metric=Capture(0.1)).fit(X, y)


@pytest.mark.parametrize("seed", [2, 11, 26])
def test_spare_budget_is_not_spent_on_leaves_without_positives(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(400, 3))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=400) * random.choice([0.05, 1])
    y = (signal > random.uniform(0, 2.5)).astype(int)
    model = Tree(seed % 4 + 2, Capture(0.4), random_state=0).fit(X, y)
    assert model.predict_proba(X)[model.predict(X) == 1, 1].min() > 0


def test_rare_and_doubtful_positives_get_leaves_too_large_for_chance_to_flag():
    rng, scores = np.random.default_rng(0), []
    for _ in range(8):
        X = rng.normal(size=(7000, 20))
        y = rng.random(7000) < 1 / (1 + np.exp(3.2 - 0.7 * X[:, 0]))
        models = (Tree(4, FBeta, min_samples_leaf=size) for size in ("auto", 1))
        scores.append([model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) for model in models])
    auto, single_rows = np.mean(scores, axis=0)
    assert auto > single_rows + 0.01


def test_a_few_sure_positives_still_get_a_leaf_of_their_own():
    X = np.arange(2000.0)[:, np.newaxis]
    model = Tree(2, FBeta).fit(X, X[:, 0] < 3)
    assert model.score(X, X[:, 0] < 3) == 1
