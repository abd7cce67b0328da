"""Whom should a bank call to offer a term deposit? A tree grown on your own profit, against Gini.

The data is a Portuguese bank's campaign (Moro, Rita and Cortez 2014; UCI Bank Marketing, CC BY 4.0). The
costs are those of Correa Bahnsen, Stojanovic, Aouada and Ottersten (2014). The empulse package ships both.
"""

import numpy as np
import pandas as pd
from empulse.datasets import load_upsell_bank_telemarketing
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, TunedThresholdClassifierCV, cross_val_score

from treesmith import CustomDecisionTreeClassifier
from treesmith.metrics import MetricBase

DEPTH = 4


class Profit(MetricBase):
    """A group of clients is called if the calls earn more than they cost."""

    greater_is_better = True

    def compute_metric(self, earned):
        return max(earned.sum(), 0)

    def compute_prediction(self, earned):  # a score for each answer: do not call, call
        return np.array([0, earned.mean()])


bank = load_upsell_bank_telemarketing(backend=pd)
X, y = bank.data, bank.target
# A call costs 1 euro. A subscriber deposits a quarter of the balance, which earns 2.46% and at least 1 euro.
interest = np.maximum(X.balance * 0.25 * 0.02463333, 1)
X["earned"] = y * interest - 1

print("Growing the tree.\n")
model = CustomDecisionTreeClassifier(DEPTH, Profit, metric_columns=["earned"]).fit(X, y)
model.merge_splits().print_tree()
print(f"\n{model.explain_metric()}\n")


def profit_of_calls(y, calls):
    """Euros per client, for any model. The index of y tells which clients these are."""
    return np.mean(X.earned[y.index] * calls)


def by_expected_profit(model, X, y):
    """A threshold for each client: call if the chance of a deposit, times its interest, pays for the call."""
    return profit_of_calls(y, model.predict_proba(X)[:, 1] * interest[y.index] > 1)


by_profit = make_scorer(profit_of_calls)
gini = CustomDecisionTreeClassifier(DEPTH, metric_columns=["earned"])
folds = KFold(5, shuffle=True, random_state=0)
inner_folds = KFold(5, shuffle=True, random_state=1)  # the threshold is tuned within each training fold
tuned = TunedThresholdClassifierCV(gini, scoring=by_profit, cv=inner_folds)

profits = {
    "Profit tree": cross_val_score(model, X, y, cv=folds),  # `score` is the profit per client
    "Gini tree, tuned threshold": cross_val_score(tuned, X, y, cv=folds, scoring=by_profit),
    "Gini tree, a threshold per client": cross_val_score(gini, X, y, cv=folds, scoring=by_expected_profit),
    "Gini tree": cross_val_score(gini, X, y, cv=folds, scoring=by_profit),
    "Calling everyone": np.array([X.earned.iloc[rows].mean() for _, rows in folds.split(X)]),
}
profits["Lead over the tuned threshold"] = profits["Profit tree"] - profits["Gini tree, tuned threshold"]
print(f"Euros per held-out client, in five folds of {len(X):,} clients:\n")
print(pd.DataFrame(profits).agg(["mean", "std", "min", "max"]).T.round(2))
