"""Judge a fitted tree by calling the metric's Python on every cut of every node."""

import warnings

import numpy as np

from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor
from treesmith.metrics import MetricBase


def metric_of(**members):
    members = {name: staticmethod(x) if callable(x) else x for name, x in members.items()}
    return type("Mine", (MetricBase,), {"compute_metric": staticmethod(len), **members})()


def fitted(metric, X, y, data=None, sample_weight=None, **settings):
    kind = CustomDecisionTreeRegressor if y.dtype.kind == "f" else CustomDecisionTreeClassifier
    with warnings.catch_warnings(action="ignore"):
        model = kind(metric=metric, **{"max_depth": 2, "min_samples_leaf": 1, **settings})
        return model.fit(X, y, metric_data=data, sample_weight=sample_weight)


def deltas_of_all_cuts(metric, X, data):
    splits = (column > value for column in X.T for value in np.unique(column)[:-1])
    with warnings.catch_warnings(action="ignore"):
        deltas = np.array([metric.compute_delta(split, data.copy()) for split in splits], float)
    return deltas[np.isfinite(deltas)]


def assert_has_the_best_splits(model, X, data):
    """Each split gains as much as any cut of its node, and no leaf that may be split has a cut that gains."""
    metric, tree, paths = model.metric, model.tree_, model.decision_path(X).toarray().astype(bool)
    for node, rows in enumerate(paths.T):
        if paths[rows.argmax(), :node].sum() == model.max_depth:
            continue
        best = deltas_of_all_cuts(metric, X[rows], data[rows]).max(initial=0.0)
        with warnings.catch_warnings(action="ignore"):
            statistic = np.nan_to_num(abs(float(metric.compute_metric(data[rows]))), posinf=0)
            is_leaf = tree.left[node] < 0
            taken = 0.0 if is_leaf else metric.compute_delta(paths[rows, tree.left[node] + 1], data[rows])
        assert taken >= best - 1e-7 * best - 1e-12 * statistic, (node, taken, best, model.explain_metric())
