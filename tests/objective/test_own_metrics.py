"""A user's own metric is what the model is fitted for and judged by, however it is spelt."""

import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.metrics import (
    brier_score_loss,
    mean_absolute_error,
    mean_pinball_loss,
    mean_poisson_deviance,
    r2_score,
)
from sklearn.model_selection import GridSearchCV

import treesmith
from tests.fallback import uncompiled
from tests.payoff_cases import LOAN_COST, cost_of, gains, loans
from treesmith import CustomDecisionTreeClassifier as Tree
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith import CustomRandomForestClassifier as Forest
from treesmith import CustomRandomForestRegressor as RegressionForest
from treesmith.metrics import MetricBase

pytestmark = pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")

(X, y, stakes), (X_new, y_new, stakes_new) = loans(), loans(1000, 1)
EARNED, EARNED_NEW = gains(y, stakes), gains(y_new, stakes_new)


def metric(value, prediction=None, greater_is_better=True, **others):
    hooks = {"compute_metric": value, "compute_prediction": prediction, **others}
    members = {name: staticmethod(hook) for name, hook in hooks.items() if hook}
    return type("Mine", (MetricBase,), members | {"greater_is_better": greater_is_better})


def total(earned):
    return max(earned.sum(), 0)


def means(earned):
    return np.array([0, earned.mean()])


def per_row_delta(split, earned):
    return (total(earned[split]) + total(earned[~split]) - total(earned)) / len(earned)


PROFITS = {
    "means": metric(total, means),
    "sums": metric(total, lambda earned: np.array([0, earned.sum()])),
    "flags": metric(total, lambda earned: np.array([earned.sum() <= 0, earned.sum() > 0]) * 1.0),
    "average": metric(lambda earned: max(earned.mean(), 0), means),
    "delta": metric(total, means, None, compute_delta=per_row_delta),
    "cost": metric(lambda earned: min(-earned.sum(), 0), means, False),
}


@pytest.mark.parametrize("spelling", PROFITS)
@pytest.mark.parametrize(
    "make", [lambda own: Tree(4, own), lambda own: Forest(8, metric=own, random_state=0)]
)
def test_any_spelling_of_a_profit_does_what_cost_does_and_scores_its_earnings(make, spelling):
    model = make(PROFITS[spelling]).fit(X, y, EARNED)
    answers = model.predict(X_new)
    built_in = make(LOAN_COST).fit(X, y, stakes).predict(X_new)
    assert cost_of(answers, y_new, stakes_new) == pytest.approx(
        cost_of(built_in, y_new, stakes_new), rel=0.01
    )
    assert model.score(X_new, y_new, EARNED_NEW) == pytest.approx(np.mean(answers * EARNED_NEW), rel=1e-9)
    report = model.evaluate(X_new, y_new, EARNED_NEW)
    assert report.total == pytest.approx((-1 if spelling == "cost" else 1) * np.mean(answers * EARNED_NEW))


def test_a_profit_that_runs_as_python_is_scored_too():
    model = Tree(1, metric(lambda earned: total(uncompiled(earned)), means)).fit(
        X[:200], y[:200], EARNED[:200]
    )
    assert not model.metric_compiled_
    assert model.score(X_new, y_new, EARNED_NEW) == pytest.approx(np.mean(model.predict(X_new) * EARNED_NEW))


@pytest.mark.parametrize("rows", [y_new == 0, y_new == 1, np.arange(1000) == 3])
def test_rows_that_all_favour_one_answer_still_judge_the_other(rows):
    model = Tree(4, PROFITS["sums"]).fit(X, y, EARNED)
    expected = np.mean((model.predict(X_new) * EARNED_NEW)[rows])
    assert model.score(X_new[rows], y_new[rows], EARNED_NEW[rows]) == pytest.approx(expected)


def test_one_huge_row_does_not_blur_the_others():
    model, earned = Tree(3, PROFITS["means"]).fit(X, y, EARNED), EARNED_NEW.copy()
    earned[np.argmin(model.predict(X_new))] = 1e13
    assert model.score(X_new, y_new, earned) == pytest.approx(np.mean(model.predict(X_new) * earned))


def test_noise_is_no_win():
    random = np.random.default_rng(0)
    features, earned = random.normal(size=(2, 3000, 4)), random.normal(size=(2, 3000))
    model = Tree(8, PROFITS["means"]).fit(features[0], earned[0] > 0, earned[0])
    report = model.evaluate(features[1], earned[1] > 0, earned[1])
    low, high = report.totals[0].interval
    assert low < 0 < high
    assert np.nansum(report.leaves.metric * report.leaves.rows) / 3000 == pytest.approx(report.total)
    trained = np.average(report.leaves.metric_train, weights=report.leaves.rows_train)
    assert trained == pytest.approx(model.score(features[0], earned[0] > 0, earned[0]))
    gini = Tree(8).fit(features[0], earned[0] > 0)
    brier = gini.evaluate(features[1], earned[1] > 0).totals[1]
    assert brier.model == pytest.approx(
        brier_score_loss(earned[1] > 0, gini.predict_proba(features[1])[:, 1])
    )
    assert brier.model > brier.constant


def test_a_grid_search_picks_the_tree_that_earns_most():
    model = Tree(metric=PROFITS["sums"], metric_columns="earned")
    folds = [(np.arange(1000), np.arange(1000, 2000))]
    search = GridSearchCV(model, {"max_depth": [0, 3]}, cv=folds).fit(X.assign(earned=EARNED), y)
    best = Tree(3, PROFITS["sums"]).fit(X[:1000], y[:1000], EARNED[:1000])
    assert search.best_score_ == pytest.approx(np.mean(best.predict(X[1000:]) * EARNED[1000:]))


def test_out_of_bag_and_cross_validated_pruning_go_by_the_profit():
    mine = Forest(30, metric=PROFITS["flags"], oob_score=True, random_state=0).fit(X, y, EARNED)
    built_in = Forest(30, metric=LOAN_COST, oob_score=True, random_state=0).fit(X, y, stakes)
    assert mine.oob_score_ == pytest.approx(built_in.oob_score_ + cost_of(0, y, stakes), rel=0.01)
    sizes = [
        Tree(6, own, ccp_alpha="cv").fit(X, y, data).get_n_leaves()
        for own, data in ((PROFITS["flags"], EARNED), (LOAN_COST, stakes))
    ]
    assert sizes[0] == sizes[1] > 1


@pytest.mark.parametrize("stored", [False, True])
def test_y_never_stands_in_for_the_data_that_a_metric_was_fitted_on(stored):
    model = Tree(2, PROFITS["means"]).fit(X, y, EARNED)
    if stored:
        model = treesmith.load_tree(treesmith.export_tree(model)).set_params(metric=PROFITS["means"])
    for method in (model.score, model.evaluate, model.refit):
        with pytest.raises(ValueError, match="metric_columns"):
            method(X_new, y_new)


def sharpe(returns):
    return returns.mean() / returns.std()


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (Tree(2, metric(total)), "Add compute_prediction"),
        (Tree(2, metric(sharpe, means)), "Add compute_score"),
        (Regressor(2, metric(sharpe)), "add compute_score"),
    ],
)
def test_a_metric_with_no_honest_score_is_refused_with_what_to_add(model, advice):
    model.fit(X, y, EARNED)
    with pytest.raises(ValueError, match=advice):
        model.score(X_new, y_new, EARNED_NEW)
    assert advice in str(model.evaluate(X_new, y_new, EARNED_NEW))
    with pytest.raises(ValueError, match=advice):
        Forest(2, metric=model.metric, oob_score=True).fit(X, y, EARNED)


def weighted_gini(data):
    weights = np.bincount(data[:, 0].astype(int), data[:, 1])
    return weights.sum() - (weights**2).sum() / weights.sum()


def test_impurities_and_criteria_of_y_keep_accuracy_and_r2():
    weighted = Tree(3, metric(weighted_gini, None, False)).fit(X, y, np.c_[y, stakes.loss])
    for model in (weighted, Tree(3, metric(sharpe)).fit(X, y + 1, y + 1)):
        labels = y_new + model.classes_[0]
        assert model.score(X_new, labels) == np.mean(model.predict(X_new) == labels)
    variance = Regressor(3, metric(np.var, np.mean, False)).fit(X, EARNED)
    assert variance.score(X_new, EARNED_NEW) == r2_score(EARNED_NEW, variance.predict(X_new))


def pinball(values):
    misses = values - np.quantile(values, 0.8)
    return np.maximum(0.8 * misses, -0.2 * misses).sum()


LOSSES = {
    "absolute": (lambda values: np.abs(values - np.median(values)).mean(), np.median, mean_absolute_error),
    "absolute, as Python": (
        lambda values: np.abs(values - np.median(uncompiled(values))).mean(),
        lambda values: np.median(uncompiled(values)),
        mean_absolute_error,
    ),
    "pinball": (
        pinball,
        lambda values: np.quantile(values, 0.8),
        lambda *pair: mean_pinball_loss(*pair, alpha=0.8),
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("make", [lambda own: Regressor(2, own), lambda own: RegressionForest(2, 1, own)])
def test_a_regressors_score_is_the_loss_of_its_predictions(make, loss):
    value, prediction, expected = LOSSES[loss]
    model = make(metric(value, prediction, False)).fit(X[["debt"]][:200], EARNED[:200])
    rows = X_new[["debt"]][:200], EARNED_NEW[:200]
    assert model.score(*rows) == pytest.approx(-expected(rows[1], model.predict(rows[0])))


def test_a_rate_is_judged_by_the_deviance_at_each_rows_exposure():
    def rate(data):
        return data[:, 0].sum() / data[:, 1].sum()

    def exposed(data):
        counts = data[:, 0]
        return 2 * (xlogy(counts, counts / data[:, 1]).sum() - xlogy(counts.sum(), rate(data)))

    exposure = stakes.margin.to_numpy()
    counts = np.random.default_rng(0).poisson(exposure * np.exp(X.debt))
    data = np.c_[counts, exposure]
    model = RegressionForest(3, 2, metric(exposed, rate, False), min_samples_leaf=50).fit(X, counts, data)
    expected = mean_poisson_deviance(counts, model.predict(X) * exposure)
    assert model.score(X, counts, data) == pytest.approx(-expected, rel=1e-5)


def test_intervals_cover_the_true_cost_about_95_times_in_100():
    model = Tree(3, LOAN_COST).fit(X, y, stakes)
    features, labels, costs = loans(60_000, 2)
    truth = -model.score(features, labels, costs)
    samples = np.split(np.arange(60_000), 120)
    intervals = [
        model.evaluate(features.iloc[rows], labels[rows], costs.iloc[rows]).totals[0].interval
        for rows in samples
    ]
    assert 0.88 < np.mean([low < truth < high for low, high in intervals]) < 0.995


def weighted_mean(data):
    return np.average(data[:, 0], weights=data[:, 1])


def weighted_gamma(data):
    return 2 * np.sum(data[:, 1] * (np.log(weighted_mean(data)) - np.log(data[:, 0])))


def gamma_deviances(amounts, predictions):
    return 2 * (np.log(predictions / amounts) + amounts / predictions - 1)


@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(2)])
def test_a_weighted_loss_prunes_and_scores_on_few_rows_and_extreme_ones(rows):
    amounts, weights = np.exp(X.debt.to_numpy()) * stakes.margin.to_numpy(), 1.0 + y
    model = Regressor(3, metric(weighted_gamma, weighted_mean, False), ccp_alpha="cv")
    assert model.fit(X, amounts, np.c_[amounts, weights]).get_n_leaves() > 2
    amounts[0] = 1e7
    expected = np.mean((weights * gamma_deviances(amounts, model.predict(X)))[rows])
    assert model.score(X[rows], amounts[rows], np.c_[amounts, weights][rows]) == pytest.approx(
        -expected, rel=1e-5
    )


def test_a_deviance_of_y_with_its_own_prediction_is_not_judged_by_r2():
    amounts = stakes.margin.to_numpy()
    model = Regressor(
        2, metric(lambda values: 2 * (np.log(values.mean()) - np.log(values).mean()), np.mean, False)
    )
    expected = gamma_deviances(amounts, model.fit(X, amounts).predict(X)).mean()
    assert model.score(X, amounts) == pytest.approx(-expected, rel=1e-5)


def test_a_cost_matrix_scores_rows_of_any_one_class():
    matrix, labels = np.array([[0, 1, 4], [2, 0, 1], [9, 1, 0]]), np.digitize(X.debt + X.noise, [-1, 1])

    def costs(data):
        return np.bincount(data[:, 0].astype(int), minlength=3) @ matrix

    model = Tree(2, metric(lambda data: costs(data).min(), lambda data: -costs(data), False)).fit(X, labels)
    charged = matrix[labels, model.predict(X)]
    for rows in [labels == 0, labels == 1, labels == 2, np.arange(len(X)) == 5]:
        assert model.score(X[rows], labels[rows]) == pytest.approx(-charged[rows].mean())


def test_a_prediction_that_takes_only_whole_numbers_still_fits():
    def mode(counts):
        if (counts % 1).any():
            raise ArithmeticError("not a count")
        return np.bincount(counts[:, 0].astype(int)).argmax()

    counts = np.digitize(X.debt, [-1, 0, 1])
    model = Regressor(2, metric(np.var, mode, False)).fit(X[["debt"]], counts)
    np.testing.assert_array_equal(model.predict(X[["debt"]]), counts)


def test_a_weighted_average_is_scored_in_its_own_unit():
    def squared_error(data):
        return np.average((data[:, 0] - weighted_mean(data)) ** 2, weights=data[:, 1])

    mine = metric(squared_error, weighted_mean, False, compute_weight=lambda data: data[:, 1].sum())
    data = np.c_[EARNED, 100 * stakes.margin]
    model = Regressor(2, mine).fit(X, EARNED, data)
    report = model.evaluate(X, EARNED, data)
    assert report.total == pytest.approx(np.average((EARNED - model.predict(X)) ** 2, weights=data[:, 1]))
    assert model.score(X, EARNED, data) == pytest.approx(-report.total)
    np.testing.assert_allclose(report.leaves.metric, report.leaves.metric_train, rtol=1e-5)
