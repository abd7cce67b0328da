"""What payoff trees and forests earn on unseen rows, beside empulse and scikit-learn.

Savings are 1 - cost / the cost of the cheaper constant answer, averaged over five shuffled folds.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from empulse.models import CSForestClassifier, CSTreeClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import fbeta_score, precision_recall_curve
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import print_table, read_data, read_task
from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier
from treesmith.metrics import Capture, Cost, FBeta, MetricBase, Profit

COST_SETS = ("credit_gmsc", "churn_tv", "bank_marketing")
OUTCOMES = ("fp", "fn", "tp", "tn")
COST = Cost(*OUTCOMES)
DEPTH, BUDGET, FEE = 4, 0.05, 0.05


class OwnProfit(MetricBase):
    """The same costs as a user would write them: a group is flagged if that saves more than it wastes."""

    greater_is_better = True

    def compute_metric(self, saved):
        return max(saved.sum(), 0)

    def compute_prediction(self, saved):
        return np.array([0, saved.mean()])


class Rows:
    """Features as they are stored, the same as numbers for the peers, labels of 0 and 1, and costs."""

    def __init__(self, table, numbers, y, costs):
        self.table, self.numbers, self.y, self.costs = table, numbers, y, costs
        self.X = table if table.shape != numbers.shape else numbers

    def take(self, rows):
        return Rows(self.table.iloc[rows], self.numbers[rows], self.y[rows], self.costs.iloc[rows])

    def paid(self):
        """What each row costs if it is flagged, and if it is not."""
        return np.where(self.y, self.costs.tp, self.costs.fp), np.where(self.y, self.costs.fn, self.costs.tn)

    def savings(self, answers):
        """By row, scaled so that their mean is the savings."""
        yes, no = self.paid()
        return 1 - np.where(answers, yes, no) / min(yes.mean(), no.mean())

    def least_expected_cost(self, model):
        risk, costs = model.predict_proba(self.numbers)[:, 1], self.costs
        return risk * costs.tp + (1 - risk) * costs.fp < risk * costs.fn + (1 - risk) * costs.tn


def read_folds(name):
    table, target, _ = read_task(name)
    if name == "adult":  # with made-up costs
        stakes = np.random.default_rng(0).lognormal(1, 0.7, len(table))
        costs = pd.DataFrame({"fp": 1.0, "fn": stakes, "tp": 0.0, "tn": 0.0})
    else:
        costs = read_data(name)[[f"cost_{it}" for it in OUTCOMES]].set_axis(OUTCOMES, axis=1).astype(float)
    y = (target == target.max()).to_numpy().astype(int)
    rows = Rows(table, pd.get_dummies(table).to_numpy(float), y, costs)
    return [(rows.take(a), rows.take(b)) for a, b in KFold(5, shuffle=True, random_state=0).split(y)]


def fit_empulse(model, rows):
    return model.fit(rows.numbers, rows.y, **{f"{it}_cost": rows.costs[it].to_numpy() for it in OUTCOMES})


def fit_ours(model, rows):
    return model.fit(rows.X, rows.y, rows.costs)


def fit_own(model, rows):
    yes, no = rows.paid()
    return model.fit(rows.X, rows.y, metric_data=no - yes)


def from_features(model, rows):
    return model.predict(rows.X)


def fit_plain(model, rows):
    return model.fit(rows.numbers, rows.y)


def compare(contenders, folds):
    """Each contender is a model, how to fit it and how it answers.

    Prints savings; the standard error, over rows, of their difference from the first's; and median seconds.
    """
    savings, errors, seconds, first = [], [], [], {}
    for label, (model, fit, answer) in contenders.items():
        savings.append({"savings": label})
        errors.append({"standard error of the difference": label})
        seconds.append({"seconds to fit": label})
        for name, pairs in folds.items():
            by_row, times = [], []
            for train, test in pairs:
                start = time.perf_counter()
                fit(model, train)
                times.append(time.perf_counter() - start)
                by_row.append(test.savings(answer(model, test)))
            differences = np.concatenate(by_row) - np.concatenate(first.setdefault(name, by_row))
            savings[-1][name] = np.mean([it.mean() for it in by_row])
            errors[-1][name] = differences.std() / len(differences) ** 0.5
            seconds[-1][name] = np.median(times)
        savings[-1]["mean of the first three"] = np.mean([savings[-1][it] for it in COST_SETS])
    for table in (savings, errors[1:], seconds):
        print_table(table)


def cost_trees(folds):
    def theirs(model, rows):
        return model.predict(rows.numbers)

    print(f"Trees of depth {DEPTH}, answering from X alone\n")
    contenders = {
        "treesmith": (CustomDecisionTreeClassifier(DEPTH, COST), fit_ours, from_features),
        "treesmith, your own profit": (
            CustomDecisionTreeClassifier(DEPTH, OwnProfit),
            fit_own,
            from_features,
        ),
        "treesmith, greedy": (
            CustomDecisionTreeClassifier(DEPTH, COST, search="greedy"),
            fit_ours,
            from_features,
        ),
        "empulse": (CSTreeClassifier(max_depth=DEPTH, random_state=0), fit_empulse, theirs),
        "scikit-learn": (DecisionTreeClassifier(max_depth=DEPTH, random_state=0), fit_plain, theirs),
    }
    compare(contenders, folds)


def forests_from_features(folds):
    print("Forests, answering from X alone\n")
    forest = partial(CustomRandomForestClassifier, random_state=0)
    contenders = {
        "treesmith": (forest(metric=COST), fit_ours, from_features),
        "treesmith, your own profit": (forest(metric=OwnProfit), fit_own, from_features),
    }
    compare(contenders, folds)


def cost_forests(folds):
    def ours(model, rows):
        return model.predict(rows.X, rows.costs)

    def theirs(model, rows):
        return rows.least_expected_cost(model)

    print("Forests, with each test row's costs known\n")
    forest = RandomForestClassifier(min_samples_leaf=50, n_jobs=-1, random_state=0)
    contenders = {
        "treesmith": (CustomRandomForestClassifier(metric=COST, random_state=0), fit_ours, ours),
        "empulse": (CSForestClassifier(n_jobs=-1, random_state=0), fit_empulse, theirs),
        "scikit-learn forest, leaves of 50": (forest, fit_plain, theirs),
        "scikit-learn boosting": (HistGradientBoostingClassifier(random_state=0), fit_plain, theirs),
    }
    compare(contenders, folds)


def f_scores(train, test, beta):
    """Ours, and that of a scikit-learn tree with the best threshold on the training rows."""
    ours = CustomDecisionTreeClassifier(DEPTH, FBeta(beta)).fit(train.X, train.y).predict(test.X)
    peer = fit_plain(DecisionTreeClassifier(max_depth=DEPTH, random_state=0), train)
    precision, recall, bars = precision_recall_curve(train.y, peer.predict_proba(train.numbers)[:, 1])
    bar = bars[np.argmax((precision * recall / (beta**2 * precision + recall + 1e-300))[:-1])]
    return [
        fbeta_score(test.y, it, beta=beta) for it in (ours, peer.predict_proba(test.numbers)[:, 1] >= bar)
    ]


def captures(train, test, amount):
    """Likewise, with the lowest threshold that keeps to the budget. Flags beyond it earn nothing."""
    ours = fit_ours(CustomDecisionTreeClassifier(DEPTH, Capture(BUDGET, amount)), train).predict(test.X)
    peer = fit_plain(DecisionTreeClassifier(max_depth=DEPTH, random_state=0), train)
    bar = np.sort(peer.predict_proba(train.numbers)[:, 1])[-int(BUDGET * len(train.y)) - 1]
    values = test.y * (test.costs[amount].to_numpy() if amount else 1)
    flags = ours, peer.predict_proba(test.numbers)[:, 1] > bar
    return [it @ values / values.sum() * BUDGET / max(it.mean(), BUDGET) for it in flags]


def flagging(folds):
    print(f"FBeta and Capture at depth {DEPTH}: treesmith / scikit-learn with a tuned threshold\n")
    jobs = {
        "F1": (f_scores, 1),
        "F3": (f_scores, 3),
        f"positives caught in {BUDGET:.0%}": (captures, None),
        f"amount caught in {BUDGET:.0%}": (captures, "fn"),
    }
    table = [{"score": label} for label in jobs]
    for row, (job, argument) in zip(table, jobs.values(), strict=True):
        for name, pairs in folds.items():
            row[name] = "{:.3f} / {:.3f}".format(*np.mean([job(*pair, argument) for pair in pairs], axis=0))
    print_table(table)


def trading():
    print(f"Stock returns, walking forward: percent a period over the best constant position, fee {FEE}\n")
    table = []
    for name in ("stock_weekly", "stock_smarket"):
        X, move = read_task(name)[0].to_numpy(), read_data(name).Today.to_numpy()
        payoffs = np.column_stack([-move - FEE, 0 * move, move - FEE])
        for alpha in (0.0, "cv"):
            model, leads = (
                CustomDecisionTreeClassifier(DEPTH, Profit, ccp_alpha=alpha, cv=TimeSeriesSplit(4)),
                [],
            )
            for past, future in TimeSeriesSplit(4).split(X):
                answers = model.fit(X[past], payoffs[past].argmax(axis=1), payoffs[past]).predict(X[future])
                leads += list(payoffs[future, answers] - payoffs[future, payoffs[past].sum(axis=0).argmax()])
            error = np.std(leads) / len(leads) ** 0.5
            table.append({"data": name, "ccp_alpha": alpha, "lead": np.mean(leads), "standard error": error})
    print_table(table)


def main():
    folds = {name: read_folds(name) for name in (*COST_SETS, "adult")}
    cost_trees(folds)
    flagging(folds)
    trading()
    forests_from_features({name: folds[name] for name in COST_SETS})
    cost_forests({name: folds[name] for name in COST_SETS})


if __name__ == "__main__":
    main()
