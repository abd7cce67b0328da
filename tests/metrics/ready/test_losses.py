"""AbsoluteError, Quantile, Poisson and Tweedie, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.tree import DecisionTreeRegressor

from treesmith import CustomDecisionTreeRegressor as Tree
from treesmith import CustomRandomForestRegressor as Forest
from treesmith.metrics import AbsoluteError, MetricBase, Poisson, Quantile, Tweedie

random = np.random.default_rng(0)
X = random.random((4000, 3)).astype(np.float32)
EXPOSURE, WEIGHTS = random.uniform(0.1, 1, 4000), random.uniform(0.2, 3, 4000)
RATE = 0.1 * np.exp(2 * (X[:, 0] > 0.5) - X[:, 1])
CLAIMS = random.poisson(RATE * EXPOSURE)
AMOUNTS = random.gamma(2 * CLAIMS, 500)
SKEWED = random.gamma(2, RATE)
OLD, NEW, FEW = slice(2000), slice(2000, None), slice(300)


@pytest.mark.parametrize(
    ("metric", "criterion", "y"),
    [(AbsoluteError, "absolute_error", SKEWED), (Poisson, "poisson", random.poisson(200 * RATE) + 1)],
)
def test_a_tree_is_scikit_learns(metric, criterion, y):
    rows = slice(201)
    ours = Tree(2, metric, min_samples_leaf=20).fit(X[rows], y[rows])
    theirs = DecisionTreeRegressor(criterion=criterion, max_depth=2, min_samples_leaf=20).fit(
        X[rows], y[rows]
    )
    np.testing.assert_allclose(ours.predict(X[rows]), theirs.predict(X[rows]))


def test_absolute_error_cuts_a_long_column_of_few_values_as_scikit_learn_does():
    coarse = np.floor(100 * X)
    ours = Tree(1, AbsoluteError).fit(coarse, SKEWED)
    theirs = DecisionTreeRegressor(criterion="absolute_error", max_depth=1).fit(coarse, SKEWED)
    np.testing.assert_allclose(ours.predict(coarse), theirs.predict(coarse))


def test_an_exposure_is_scikit_learns_weight_on_the_rate():
    ours = Tree(3, Poisson, min_samples_leaf=300).fit(X, CLAIMS, EXPOSURE)
    theirs = DecisionTreeRegressor(criterion="poisson", max_depth=3, min_samples_leaf=300)
    np.testing.assert_allclose(ours.predict(X), theirs.fit(X, CLAIMS / EXPOSURE, EXPOSURE).predict(X))


@pytest.mark.parametrize(("power", "y"), [(1, CLAIMS), (1.3, AMOUNTS), (2, SKEWED), (3, SKEWED)])
def test_the_deviance_is_scikit_learns(power, y):
    model = Tree(2, Tweedie(power), min_samples_leaf=200).fit(X[OLD], y[OLD], EXPOSURE[OLD], WEIGHTS[OLD])

    def deviance(rows):
        weights = (EXPOSURE * WEIGHTS)[rows]
        return weights.sum() * reference.mean_tweedie_deviance(
            (y / EXPOSURE)[rows], model.predict(X[rows]), sample_weight=weights, power=power
        )

    assert model.metric_compiled_
    assert model.tree_.metric[model.tree_.left < 0].sum() == pytest.approx(deviance(OLD))
    score = model.score(X[NEW], y[NEW], EXPOSURE[NEW], WEIGHTS[NEW])
    assert score == pytest.approx(-deviance(NEW) / WEIGHTS[NEW].sum())


@pytest.mark.parametrize("quantile", [0.3, [0.1, 0.9]])
def test_the_pinball_loss_is_scikit_learns(quantile):
    model = Tree(2, Quantile(quantile)).fit(X[FEW], SKEWED[FEW])

    def loss(rows, weights=None):
        columns = model.predict(X[rows]).reshape(len(X[rows]), -1).T
        pairs = zip(columns, np.atleast_1d(quantile), strict=True)
        return np.mean(
            [reference.mean_pinball_loss(SKEWED[rows], q, alpha=a, sample_weight=weights) for q, a in pairs]
        )

    leaves = model.tree_.left < 0
    assert np.average(model.tree_.metric[leaves], weights=model.tree_.weight[leaves]) == pytest.approx(
        loss(FEW)
    )
    assert model.score(X[NEW], SKEWED[NEW], sample_weight=WEIGHTS[NEW]) == pytest.approx(
        -loss(NEW, WEIGHTS[NEW])
    )


def test_absolute_error_is_reported_by_leaf_with_an_interval():
    model = Tree(2, AbsoluteError).fit(X[FEW], SKEWED[FEW])
    report = model.evaluate(X[NEW], SKEWED[NEW])
    assert report.total == pytest.approx(reference.mean_absolute_error(SKEWED[NEW], model.predict(X[NEW])))
    assert report.totals[0].interval[0] < report.total < report.totals[0].interval[1]
    own = model.evaluate(X[FEW], SKEWED[FEW]).leaves
    np.testing.assert_allclose(own.metric, own.metric_train)


@pytest.mark.parametrize(("metric", "y"), [(Poisson, CLAIMS), (Tweedie, AMOUNTS)])
def test_a_leaf_without_claims_has_a_rate_above_zero(metric, y):
    model = Tree(None, metric, min_samples_leaf=1).fit(X[OLD], y[OLD], EXPOSURE[OLD])
    rates = model.predict(X[OLD])
    assert 0 < rates[y[OLD] == 0].min() <= rates[y[OLD] == 0].max() < y[OLD].sum() / EXPOSURE[OLD].sum()
    assert np.isfinite(model.score(X[NEW], y[NEW], EXPOSURE[NEW]))


def test_a_default_forest_comes_near_the_true_rates():
    forest = Forest(30, metric=Poisson, random_state=0).fit(X[OLD], CLAIMS[OLD], EXPOSURE[OLD])
    report = forest.evaluate(X[NEW], CLAIMS[NEW], EXPOSURE[NEW])
    best = reference.mean_poisson_deviance(CLAIMS[NEW], (RATE * EXPOSURE)[NEW])
    assert report.total - best < 0.2 * (report.constant - best)
    assert forest.predict(X[OLD]) @ EXPOSURE[OLD] == pytest.approx(CLAIMS[OLD].sum(), rel=0.03)


def test_leaves_for_rare_events_follow_from_the_formula():
    class Deviance(MetricBase):
        greater_is_better = False

        def compute_prediction(self, rows):
            return rows.mean()

        def compute_metric(self, rows):
            return -rows.sum() * np.log(rows.mean()) if rows.sum() > 0 else 0.0

    class Variance(Deviance):
        def compute_metric(self, rows):
            return rows.var()

    sizes = [Tree(1, metric).fit(X, CLAIMS).min_samples_leaf_ for metric in (Poisson, Deviance, Variance)]
    assert sizes == [int(20 / np.mean(CLAIMS > 0))] * 2 + [1]
    assert Tree(1, Poisson).fit(X, CLAIMS + 1).min_samples_leaf_ == 1


def test_an_exposure_is_never_dropped_in_silence():
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(years=EXPOSURE)
    given = Tree(2, Poisson).fit(X, CLAIMS, EXPOSURE)
    for metric in (Poisson, Poisson("years")):
        named = Tree(2, metric, metric_columns=["years"]).fit(table, CLAIMS)
        np.testing.assert_array_equal(named.predict(table), given.predict(X))
    with pytest.raises(ValueError, match="fitted with metric_data"):
        given.score(X, CLAIMS)


def test_row_losses_must_be_one_for_each_row():
    class Summed(Poisson):
        def compute_row_losses(self, answers, metric_data):
            return super().compute_row_losses(answers, metric_data).sum()

    with pytest.raises(TypeError, match="one number for each of the 4000 rows"):
        Tree(1, Summed).fit(X, CLAIMS).score(X, CLAIMS)
