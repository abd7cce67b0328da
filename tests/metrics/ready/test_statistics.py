"""The ready metrics that are tests and ratios, against SciPy and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score, roc_curve

from treesmith import CustomDecisionTreeClassifier as Classifier
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith import CustomRandomForestClassifier, CustomRandomForestRegressor
from treesmith.metrics import ChiSquare, InformationValue, KolmogorovSmirnov, LogRank, Sharpe

N = 600
random = np.random.default_rng(0)
X = random.integers(12, size=(N, 2)).astype(float)
WEIGHTS = random.uniform(0.2, 3, N)
BAD = (random.random(N) < 0.1 + 0.04 * X[:, 1]).astype(int)
GRADE = BAD + (random.random(N) < 0.05 * X[:, 0])
LIFE, FOLLOWED = np.ceil(random.exponential(20 / (1 + X[:, 0]))), random.integers(1, 12, N)
TIME, EVENT = np.minimum(LIFE, FOLLOWED), LIFE <= FOLLOWED
RETURNS = random.normal(0.05 * (X[:, 0] - 5), 1 + (X[:, 1] > 3))


def log_rank(split):
    sides = (stats.CensoredData.right_censored(TIME[side], ~EVENT[side]) for side in (split, ~split))
    return stats.logrank(*sides).statistic ** 2 / N


def information_value(groups):
    good, bad = pd.crosstab(groups, BAD, normalize="columns").to_numpy().T
    return np.sum((good - bad) * np.log(good / bad))


def chi_square(groups):
    return stats.chi2_contingency(pd.crosstab(groups, GRADE), correction=False).statistic / N


def ks_of_sides(split):
    return stats.ks_2samp(RETURNS[split], RETURNS[~split], method="asymp").statistic ** 2 * split.var()


def squared_sharpe(split):
    sides = sum(side.mean() * stats.variation(RETURNS[side]) ** -2 for side in (split, ~split))
    return sides - stats.variation(RETURNS) ** -2


@pytest.mark.parametrize(
    ("model", "y", "data", "statistic"),
    [
        (Regressor(1, LogRank), TIME, EVENT, log_rank),
        (Classifier(1, InformationValue(1)), BAD, None, information_value),
        (Classifier(1, ChiSquare), GRADE, None, chi_square),
        (Regressor(1, KolmogorovSmirnov), RETURNS, None, ks_of_sides),
        (Regressor(1, Sharpe), RETURNS, None, squared_sharpe),
    ],
)
def test_a_stump_takes_the_cut_of_the_largest_statistic(model, y, data, statistic):
    model.set_params(min_samples_leaf=1).fit(X, y, data)
    best = max(statistic(column > cut) for column in X.T for cut in range(11))
    assert model.tree_.delta[0] == pytest.approx(best)
    assert statistic(model.apply(X) == 2) == pytest.approx(best)


def test_a_classifier_cuts_where_the_classes_are_furthest_apart():
    model = Classifier(1, KolmogorovSmirnov).fit(X, BAD)
    test = stats.ks_2samp(X[BAD == 0, 1], X[BAD == 1, 1])
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (1, test.statistic_location)
    assert model.score(X, BAD) == pytest.approx(test.statistic)
    assert model.score(X, 1 - BAD) == 0


def test_the_ks_score_is_the_roc_curves_and_a_regressors_is_r2():
    forest = CustomRandomForestClassifier(60, metric=KolmogorovSmirnov, oob_score=True, random_state=0)
    forest.fit(X, BAD, sample_weight=WEIGHTS)
    for score, probabilities in [
        (forest.score(X, BAD, sample_weight=WEIGHTS), forest.predict_proba(X)),
        (forest.oob_score_, forest.oob_decision_function_),
    ]:
        false, true, _ = roc_curve(BAD, probabilities[:, 1], sample_weight=WEIGHTS)
        assert score == pytest.approx((true - false).max())
    model = Regressor(1, KolmogorovSmirnov).fit(X, RETURNS)
    assert model.score(X, RETURNS) == r2_score(RETURNS, model.predict(X))


@pytest.mark.parametrize(
    ("metric", "y", "statistic"), [(InformationValue, BAD, information_value), (ChiSquare, GRADE, chi_square)]
)
def test_a_score_is_the_leaves_statistic_in_training_and_punishes_noise(metric, y, statistic):
    model = Classifier(3, metric).fit(X, y)
    assert model.score(X, y) == pytest.approx(statistic(model.apply(X)))
    assert model.evaluate(X, y).constant == pytest.approx(0, abs=1e-12)
    assert model.score(X[::-1], y) < 0


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_information_value_keeps_both_classes_in_every_leaf(scale):
    model = Classifier(None, InformationValue(7), min_samples_leaf=1)
    counts = pd.crosstab(model.fit(X, BAD, sample_weight=np.full(N, scale * 1.0)).apply(X), BAD)
    assert counts.min(axis=None) in (7, 8)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 30}])
@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).lognormal(size=N)])
def test_information_value_counts_rows_whatever_they_weigh(class_weight, weights):
    rare = BAD * (np.arange(N) % 3 == 0)
    model = Classifier(None, InformationValue(7), min_samples_leaf=1, class_weight=class_weight)
    assert pd.crosstab(model.fit(X, rare, sample_weight=weights).apply(X), rare).min(axis=None) in (7, 8)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_a_balanced_forest_keeps_rare_rows_together(class_weight):
    rare = (np.arange(N) % 15 == 0).astype(int)
    forest = CustomRandomForestClassifier(
        5, metric=InformationValue(7), min_samples_leaf=1, class_weight=class_weight, random_state=0
    )
    assert 1 < max(tree.get_n_leaves() for tree in forest.fit(X, rare).estimators_) <= rare.sum() / 5


def test_the_constant_position_is_on_the_better_side_of_these_rows():
    returns = RETURNS - RETURNS.mean() + 0.001 * RETURNS.std()
    for seed in range(4):
        forest = CustomRandomForestRegressor(2, metric=Sharpe, max_depth=1, random_state=seed).fit(X, returns)
        for new in (returns, -returns):
            assert forest.evaluate(X, new).constant == pytest.approx(0.001)


def test_concordance_is_that_of_all_pairs():
    model = Regressor(4, LogRank, min_samples_leaf=10).fit(X, TIME, EVENT)
    risk = model.predict(X)
    outlasts = (TIME[:, None] < TIME) | ((TIME[:, None] == TIME) & ~EVENT)
    pairs = np.outer(WEIGHTS * EVENT, WEIGHTS) * outlasts
    expected = np.average(np.sign(risk[:, None] - risk) / 2 + 0.5, weights=pairs)
    assert model.score(X, TIME, EVENT, WEIGHTS) == pytest.approx(expected)
    assert expected > 0.6
    assert model.tree_.scores[0, 0] == pytest.approx(1)


def test_log_rank_agrees_with_scikit_survival():
    peer = pytest.importorskip("sksurv.tree")
    outcome = np.rec.fromarrays([EVENT, TIME], names="event,time")
    theirs = peer.SurvivalTree(max_depth=3, min_samples_leaf=30).fit(X, outcome)
    ours = Regressor(3, LogRank, min_samples_leaf=30).fit(X, TIME, EVENT)
    assert pd.factorize(ours.apply(X))[0].tolist() == pd.factorize(theirs.apply(X.astype("f4")))[0].tolist()
    index = pytest.importorskip("sksurv.metrics").concordance_index_censored(EVENT, TIME, ours.predict(X))
    assert ours.score(X, TIME, EVENT) == pytest.approx(index[0])


def test_no_other_positions_have_a_better_sharpe_ratio():
    model = Regressor(2, Sharpe(periods=252)).fit(X, RETURNS)

    def ratio(positions):
        return 252**0.5 / stats.variation(positions * RETURNS)

    best, leaves = model.score(X, RETURNS), model.apply(X)
    assert best == pytest.approx(ratio(model.predict(X)))
    assert all(ratio(model.predict(X) + nudge[leaves]) < best for nudge in random.normal(0, 0.01, (50, 7)))


def test_a_squared_ratio_gets_large_leaves_though_no_split_lowers_it():
    assert Regressor(1, Sharpe).fit(X, RETURNS).min_samples_leaf_ == int(2 * N**0.5)
    assert CustomRandomForestRegressor(2, metric=Sharpe).fit(X, RETURNS).min_samples_leaf_ == int(N**0.5)
