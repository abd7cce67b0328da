"""Whom should a clinic call back for a biopsy? A tree that earns the most, beside one grown on Gini.

The data is the Wisconsin breast cancer study (Wolberg, Street and Mangasarian), which ships with
scikit-learn. The money is made up.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from treesmith import CustomDecisionTreeClassifier
from treesmith.metrics import MetricBase


class Profit(MetricBase):
    """`metric_data` holds what a call earns on each row. A group is called if that adds up to a gain."""

    greater_is_better = True

    @staticmethod
    def compute_metric(metric_data):
        return max(metric_data[:, 0].sum(), 0)

    @staticmethod
    def compute_prediction(metric_data):
        return np.array([0, metric_data[:, 0].mean()])


study = load_breast_cancer()
malignant = study.target == 0
earned = np.where(malignant, 2000, -300)
X, X_new, y, _, gains, gains_new = train_test_split(study.data, malignant, earned, random_state=0)

print("Growing the tree. The very first fit compiles the grower, which takes a quarter of a minute.\n")
model = CustomDecisionTreeClassifier(max_depth=3, metric=Profit, min_samples_leaf=10).fit(X, y, gains)
model.print_tree(features_names=study.feature_names)
print(f"\n{model.explain_metric()}\n")

gini = CustomDecisionTreeClassifier(max_depth=3, min_samples_leaf=10).fit(X, y)
for name, calls in {"Profit": model.predict(X_new), "Gini": gini.predict(X_new), "everyone": True}.items():
    print(f"Earned on {len(X_new)} new patients, calling by {name}: {np.sum(gains_new * calls):,}")
