"""The optimal search against trying every tree, on small random tables."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest

from treesmith import CustomDecisionTreeClassifier as Classifier
from treesmith import CustomDecisionTreeRegressor as Regressor
from treesmith.metrics import Entropy, Gini, MetricBase, MisclassificationError, Profit

TIE = 1e-9


def random_table(rng, n_rows, n_levels=5, kinds=("whole", "real", "levels", "ordered", "flag")):
    columns = {}
    for name, kind in enumerate(rng.choice(kinds, rng.integers(2, 4))):
        values = rng.integers({"whole": 5, "real": 40, "flag": 2}.get(kind, n_levels), size=n_rows) / 1.0
        values[rng.random(n_rows) < rng.choice([0, 0, 0.2, 0.6])] = np.nan
        if kind in ("levels", "ordered"):
            codes = np.nan_to_num(values, nan=-1).astype(int)
            values = pd.Categorical.from_codes(codes, list("abcdefghijklmn"[:n_levels]), kind == "ordered")
        columns[f"{kind}{name}"] = values * 0.37 if kind == "real" else values
    return pd.DataFrame(columns)


def every_cut(X):
    """The rows that go left, as the bits of a number."""
    sides = []
    for _, column in X.items():
        is_missing, is_category = column.isna().to_numpy(), column.dtype == "category"
        values = np.where(is_missing, np.nan, column.cat.codes if is_category else column)
        levels = np.unique(values[~is_missing])
        if is_category and not column.cat.ordered:
            sets = [s for size in range(len(levels) + 1) for s in itertools.combinations(levels, size)]
        else:
            sets = [levels[:size] for size in range(len(levels) + 1)]
        sides += [np.isin(values, it) | (is_missing & left) for it in sets for left in (False, True)]
    return {sum(1 << row for row in np.flatnonzero(side).tolist()) for side in sides}


def brute_force(X, weights, leaf_loss, max_depth, ccp_alpha=0.0, **limits):
    """The least loss per unit of weight, with the price of the leaves; and the fewest leaves that have it."""
    cuts, total = every_cut(X), weights.sum()

    @cache
    def as_leaf(bits):
        rows = [row for row in range(len(X)) if bits >> row & 1]
        is_light = weights[rows].sum() < limits.get("min_weight_fraction_leaf", 0) * total
        return (
            np.inf if is_light or len(rows) < limits.get("min_samples_leaf", 1) else leaf_loss(rows) / total
        )

    @cache
    def best(bits, depth):
        loss, n_leaves = as_leaf(bits) + ccp_alpha, 1
        if depth and bits.bit_count() >= limits.get("min_samples_split", 2):
            for left in {min(bits & cut, bits & ~cut) for cut in cuts} - {0}:
                (a, m), (b, n) = best(left, depth - 1), best(bits & ~left, depth - 1)
                if a + b < loss - TIE or (a + b < loss + TIE and m + n < n_leaves):
                    loss, n_leaves = a + b, m + n
        return loss, n_leaves

    return best(sum(1 << row for row in np.flatnonzero(weights).tolist()), max_depth)


def random_options(rng, n_rows, depths):
    weights = [np.ones(n_rows), rng.integers(4, size=n_rows) / 1.0, rng.lognormal(size=n_rows)][
        rng.integers(3)
    ]
    return weights, {
        "max_depth": int(rng.choice(depths)),
        "min_samples_leaf": int(rng.choice([1, 1, 2, 4])),
        "min_samples_split": int(rng.choice([2, 2, 2, 9])),
        "min_weight_fraction_leaf": rng.choice([0, 0, 0, 0.1234]),
        "ccp_alpha": rng.choice([0, 0, 0.01, 0.05]),
    }


def achieved(model, X, weights, leaf_loss):
    leaves, n_leaves = np.where(weights > 0, model.apply(X), -1), model.get_n_leaves()
    loss = sum(leaf_loss(np.flatnonzero(leaves == leaf)) for leaf in set(leaves.tolist()) - {-1})
    return loss / weights.sum() + model.ccp_alpha * n_leaves, n_leaves


def assert_is_best(model, X, weights, leaf_loss, options):
    loss, n_leaves = brute_force(X, weights, leaf_loss, **options)
    assert achieved(model, X, weights, leaf_loss) == (pytest.approx(loss, abs=TIE), n_leaves)
    assert model.optimality_gap_ == 0
    assert model.tree_.n_rows.min() >= options["min_samples_leaf"]


def loss_of_table(payoffs, weights):
    return lambda rows: -(weights[rows] @ payoffs[rows]).max()


@pytest.mark.parametrize("seed", range(90))
def test_a_table_of_payoffs_gets_the_best_tree_and_the_smallest(seed):
    rng = np.random.default_rng(seed)
    X = random_table(rng, n_rows := int(rng.integers(12, 30)))
    weights, options = random_options(rng, n_rows, [1, 2, 2, 3, 3, 4])
    shape = n_rows, rng.choice([2, 2, 3, 5])
    payoffs = [rng.normal(size=shape), rng.integers(-2, 3, shape), rng.integers(4, size=shape) / 10][seed % 3]
    model = Classifier(metric=Profit, search="optimal", **options).fit(X, None, payoffs, weights)
    assert_is_best(model, X, weights, loss_of_table(payoffs, weights), options)


@pytest.mark.parametrize("seed", range(24))
def test_misclassification_gets_the_best_tree_and_the_smallest(seed):
    rng = np.random.default_rng(seed)
    X = random_table(rng, n_rows := int(rng.integers(15, 40)))
    weights, options = random_options(rng, n_rows, [2, 3])
    y = rng.integers(rng.choice([2, 4]), size=n_rows)
    model = Classifier(metric=MisclassificationError, search="optimal", **options)
    model.fit(X, y, sample_weight=weights)
    assert_is_best(model, X, weights, loss_of_table(np.eye(4)[y], weights), options)


class ProfitWithoutPrediction(MetricBase):
    greater_is_better = True

    def compute_metric(self, earned):
        return 3 * max(earned.sum(), 0)


class OwnProfit(ProfitWithoutPrediction):
    def compute_prediction(self, earned):
        return np.array([0, earned.mean()])


class ProfitLessFee(MetricBase):
    """No table of payoffs, and no impurity: a split may lose."""

    greater_is_better = True
    is_total = True

    def compute_metric(self, earned):
        return max(earned.sum() - 0.1 * len(earned) * earned.mean() ** 2, 0) - 0.2 * earned.sum() ** 2 / len(
            earned
        )


@pytest.mark.parametrize("metric", [OwnProfit, ProfitWithoutPrediction])
@pytest.mark.parametrize("seed", range(6))
def test_a_users_own_profit_gets_the_best_tree(metric, seed):
    rng = np.random.default_rng(seed)
    X, earned = random_table(rng, 30), rng.normal(size=30)
    weights, options = random_options(rng, 30, [3])
    model = Classifier(metric=metric, search="optimal", **options).fit(X, earned > 0, earned, weights)
    # The metric is a total, so `ccp_alpha` is per row as for any other.
    assert_is_best(model, X, weights, loss_of_table(np.outer(earned, [0, 3]), weights), options)


@pytest.mark.parametrize("seed", range(32))
def test_any_other_additive_metric_gets_the_best_tree_of_two_levels(seed):
    rng = np.random.default_rng(seed)
    X = random_table(rng, n_rows := int(rng.integers(15, 50)))
    weights, options = random_options(rng, n_rows, [1, 2, 2, 2])
    y, amounts = rng.integers(3, size=n_rows), rng.normal(size=n_rows)

    def shares(rows):
        return np.bincount(y[rows], weights[rows]) / weights[rows].sum()

    def mean(rows):
        return np.average(amounts[rows], weights=weights[rows])

    estimator, metric, target, data, per_row = [
        (Classifier, Gini, y, None, lambda rows: 1 - (shares(rows) ** 2).sum()),
        (Classifier, Entropy, y, None, lambda rows: -sum(p * np.log2(p) for p in shares(rows) if p)),
        (Regressor, None, amounts, None, lambda rows: np.cov(amounts[rows], aweights=weights[rows], ddof=0)),
        (
            Classifier,
            ProfitLessFee,
            y,
            amounts,
            lambda rows: 0.2 * mean(rows) ** 2 - max(mean(rows) - 0.1 * mean(rows) ** 2, 0),
        ),
    ][seed % 4]
    model = estimator(metric=metric, search="optimal", **options).fit(X, target, data, weights)
    assert_is_best(model, X, weights, lambda rows: weights[rows].sum() * per_row(rows), options)


@pytest.mark.parametrize("seed", range(9))
def test_the_gap_is_a_true_bound_where_a_column_has_too_many_levels(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"shop": pd.Categorical(np.arange(22) % 11), "size": rng.integers(4, size=22)})
    payoffs, weights = rng.normal(size=(22, 2 + seed % 2)), np.ones(22)
    options = {"max_depth": 1 + (seed > 3), "min_samples_leaf": 1 + 6 * (seed % 3 == 0)}
    model = Classifier(metric=Profit, search="optimal", **options).fit(X, None, payoffs)
    leaf_loss = loss_of_table(payoffs, weights)
    loss, least = achieved(model, X, weights, leaf_loss)[0], brute_force(X, weights, leaf_loss, **options)[0]
    assert loss - model.optimality_gap_ - TIE <= least <= loss + TIE
    assert model.optimality_gap_ == 0 or options != {"max_depth": 1, "min_samples_leaf": 1}


@pytest.mark.parametrize("seed", range(3))
def test_the_gap_is_a_true_bound_under_a_budget(seed):
    rng = np.random.default_rng(seed)
    X, earned = random_table(rng, 24, kinds=["whole", "flag"]), rng.normal(0.5, size=24)
    payoffs = np.outer(earned, [0, 1])
    model, refined = (
        Classifier(2, Profit, search=search, budget=0.25).fit(X, None, payoffs)
        for search in ("optimal", "refine")
    )
    cuts = [np.array([cut >> row & 1 for row in range(24)], bool) for cut in every_cut(X)]
    flags = [
        [np.array([side & part for cut in cuts for part in (cut, ~cut)]) for side in (root, ~root)]
        for root in cuts
    ]
    most = max(
        np.where(np.add.outer(a.sum(1), b.sum(1)) <= 6, np.add.outer(a @ earned, b @ earned), 0).max()
        for a, b in flags
    )
    score = model.score(X, None, payoffs)
    assert model.predict(X).mean() <= 0.25
    assert refined.score(X, None, payoffs) - TIE <= score <= most / 24 + TIE
    assert most / 24 <= score + model.optimality_gap_ + TIE


@pytest.mark.parametrize(("scale", "depth"), [(1e-200, 3), (1e200, 3), (1, 2)])
def test_neither_the_unit_nor_a_prohibitive_payoff_changes_the_tree(scale, depth):
    rng = np.random.default_rng(0)
    X, payoffs = random_table(rng, 30), rng.normal(size=(30, 3))
    payoffs[range(3), range(3)] = -1e18
    options = {"max_depth": depth, "min_samples_leaf": 1}
    model = Classifier(metric=Profit, search="optimal", **options).fit(X, None, payoffs * scale)
    assert_is_best(model, X, np.ones(30), loss_of_table(payoffs, np.ones(30)), options)
