"""Common spellings that each need a mechanism of their own."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, cohen_kappa_score

from tests.compiler.brute_force import metric_of
from treesmith import CustomDecisionTreeRegressor

N_ROWS = 40
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.normal(size=N_ROWS).round(2),
        "hit": RANDOM.integers(2, size=N_ROWS),
        "card": RANDOM.integers(9, size=N_ROWS),
        "first": RANDOM.choice(["low", "mid", "high"], N_ROWS),
        "second": RANDOM.choice(["low", "mid", "top"], N_ROWS),
        "day": np.datetime64("2020-01-01") + 2 * RANDOM.integers(20, size=N_ROWS),
        "due": np.datetime64("2020-01-01") + RANDOM.integers(40, size=N_ROWS),
    }
)
TABLE.loc[3, "day"] = None


def roc_area(d):
    hit = d.hit.values[np.argsort(-d.x.values, kind="stable")]
    found, missed = np.cumsum(hit) / (hit.sum() + 1), np.cumsum(1 - hit) / len(hit)
    return np.trapezoid(np.r_[0, found, 1], np.concatenate([[0], missed, [1]]))


def appended_peaks(d):
    peak, wealth, falls = 0.0, 0.0, []
    for change in d.x:
        wealth += change
        peak = max(peak, wealth)
        if wealth < peak:
            falls.append(peak - wealth)
    return np.sum(np.square(falls))


def filled_levels(d):
    x, level = d.x.values, 0.0
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = x[i] - level
        level = 0.8 * level + 0.2 * x[i]
    return np.abs(out).mean()


def appended_totals(d):
    total, totals = 0, []
    for hit in d.hit:
        total += hit
        totals.append(total)
    return np.mean(totals)


OF_A_GROUP = {
    "a number at each end": roc_area,
    "four numbers beside": lambda d: np.abs(np.diff(np.append(np.r_[2, -1, d.x.values, 3], 5))).sum(),
    "slices between numbers": lambda d: np.r_[0, d.x.values, 1][1:] @ np.r_[3, d.x.values, 2][:-1],
    "linspace less an end": lambda d: (
        np.linspace(0, 1, len(d) + 1)[1:] @ np.sort(d.x.values)
        + np.linspace(0, 1, len(d) + 2)[1:-1] @ d.x.values
    ),
    "appended peaks": appended_peaks,
    "filled levels": filled_levels,
    "appended totals": appended_totals,
    "ewm": lambda d: (d.x.ewm(span=5).mean() * d.x.ewm(alpha=0.3, adjust=False).mean()).sum(),
    "ewm with gaps": lambda d: d.x.where(d.hit > 0).ewm(halflife=2).mean().sum(),
    "drop_duplicates": lambda d: d.drop_duplicates("card").x.sum() + len(d.card.drop_duplicates()),
    "last duplicates": lambda d: d.drop_duplicates(["first", "hit"], keep="last").x.sum(),
    "largest count": lambda d: d["first"].value_counts().values[0] / len(d),
    "dates": lambda d: d.x[d.day < "2020-01-12"].sum() + (d.day >= pd.Timestamp(2020, 1, 21)).sum(),
    "two columns of dates": lambda d: (
        d.x[d.day <= d.due].sum() + (d.day.values > np.datetime64("2019")).sum()
    ),
    "a repeated list": lambda d: brier_score_loss(d.hit, [d.hit.mean()] * len(d), pos_label=1),
    "a set comprehension": lambda d: len({card for card, hit in zip(d.card, d.hit, strict=True) if hit}),
    "labels of text": lambda d: cohen_kappa_score(d["first"], d.second),
}


def rank_sum(left, right):
    ranks = stats.rankdata(np.concatenate([left, right]))
    return ranks[: len(left)].mean() - ranks[len(left) :].mean()


OF_A_SPLIT = {
    "ranks among both sides": rank_sum,
    "hstack": lambda left, right: np.hstack([left - left.mean(), right - right.mean()]).var(),
}


def assert_compiles_to_the_best_cut(delta):
    X = np.arange(N_ROWS)[:, None]
    metric = metric_of(compute_delta=lambda split, d: 100 + delta(split, d))
    model = CustomDecisionTreeRegressor(1, metric, min_samples_leaf=5).fit(X, TABLE.x, metric_data=TABLE)
    assert model.metric_compiled_, model.explain_metric()
    best = max(delta(X[:, 0] >= cut, TABLE) for cut in range(5, N_ROWS - 4))
    assert model.tree_.delta[0] - 100 == pytest.approx(best)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", OF_A_GROUP)
def test_a_statistic_of_each_side(name):
    statistic = OF_A_GROUP[name]
    assert_compiles_to_the_best_cut(lambda split, d: statistic(d[split]) - 0.7 * statistic(d[~split]))


@pytest.mark.parametrize("name", OF_A_SPLIT)
def test_the_sides_joined_again(name):
    statistic = OF_A_SPLIT[name]
    assert_compiles_to_the_best_cut(lambda split, d: statistic(d.x.values[~split], d.x.values[split]))


@pytest.mark.parametrize("y", [TABLE.x.values + 100, TABLE.hit.values], ids=["far from zero", "with ties"])
def test_a_likelihood_with_a_guarded_deviation_is_right_on_groups_that_have_none(y):
    def loss(d):
        return -stats.norm.logpdf(d[:, 0], d[:, 0].mean(), d[:, 0].std() + 1e-9).sum()

    def delta(split, d):
        return loss(d) - loss(d[split]) - loss(d[~split])

    X = np.arange(N_ROWS)[:, None]
    model = CustomDecisionTreeRegressor(1, metric_of(compute_delta=delta), min_samples_leaf=1).fit(X, y)
    assert model.metric_compiled_, model.explain_metric()
    best = max(delta(X[:, 0] >= cut, y[:, None]) for cut in range(1, N_ROWS))
    assert model.tree_.delta[0] == pytest.approx(best)
