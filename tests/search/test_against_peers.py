import custom_tree_classifier as peer
import numpy as np
import pytest
from custom_tree_classifier import metrics as peer_metrics
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.trees import SCIKIT_LEARN, same_partition
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, metrics

LIMITS = [
    {"max_depth": 4},
    {"max_depth": None, "min_samples_leaf": 60},
    {"max_depth": None, "min_samples_split": 0.15},
    {"max_depth": None, "min_weight_fraction_leaf": 0.04},
    {"max_depth": None, "max_leaf_nodes": 17},
    {"max_depth": None, "min_impurity_decrease": 0.008},
    {"max_depth": 5, "ccp_alpha": 0.006},
]


def shaped(X, shape, rng):
    """Continuous, with ties, with few values or with gaps: each takes another column layout."""
    X = {"ties": X.round(2), "few": (X * 4).round()}.get(shape, X).astype(np.float32)
    if shape == "missing":
        X[:, :2] = (X[:, :2] * 4).round()
        X[rng.random(X.shape) < 0.2] = np.nan
    return X


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("shape", ["continuous", "ties", "few", "missing"])
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("gini", 2), ("gini", 7), ("entropy", 3), ("entropy", 9), ("squared_error", 0)],
)
def test_partitions_are_those_of_scikit_learn(criterion, n_classes, shape, limits):
    if shape == "missing" and SCIKIT_LEARN < (1, 9):
        pytest.skip("scikit-learn's own splits on missing values changed after 1.6")
    rng = np.random.default_rng(0)
    if n_classes:
        X, y = make_classification(3000, 8, n_informative=6, n_classes=n_classes, flip_y=0.2, random_state=1)
        ours = CustomDecisionTreeClassifier(metric=getattr(metrics, criterion.title()), **limits)
        theirs = DecisionTreeClassifier(criterion=criterion, random_state=0, **limits)
    else:
        X, y = make_friedman1(3000, 6, noise=1, random_state=1)
        y = y / 5
        ours, theirs = CustomDecisionTreeRegressor(**limits), DecisionTreeRegressor(random_state=0, **limits)
    X, weights = shaped(X, shape, rng), rng.uniform(0.5, 2, len(y))  # uneven weights leave few ties
    ours.fit(X, y, sample_weight=weights)
    theirs.fit(X, y, sample_weight=weights)
    assert ours.metric_compiled_
    assert ours.get_n_leaves() > 2
    assert same_partition(ours.apply(X), theirs.apply(X))
    method = "predict_proba" if n_classes else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-12)


def test_importances_and_the_pruning_path_are_those_of_scikit_learn():
    X, y = make_friedman1(500, 6, noise=1, random_state=0)
    X = X.astype(np.float32)
    ours, theirs = (
        CustomDecisionTreeRegressor(6, min_samples_leaf=9),
        DecisionTreeRegressor(max_depth=6, min_samples_leaf=9),
    )
    np.testing.assert_allclose(ours.fit(X, y).feature_importances_, theirs.fit(X, y).feature_importances_)
    path, expected = ours.cost_complexity_pruning_path(X, y), theirs.cost_complexity_pruning_path(X, y)
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas)
    np.testing.assert_allclose(path.impurities, expected.impurities)
    sizes = [ours.set_params(ccp_alpha=alpha).fit(X, y).get_n_leaves() for alpha in path.ccp_alphas]
    assert sizes[-1] == 1
    assert (np.diff(sizes) < 0).all()


@pytest.mark.parametrize("name", sorted(set(peer_metrics.__all__) - {"MetricBase"}))
@pytest.mark.parametrize("source", [peer_metrics, metrics], ids=["their class", "our class"])
def test_splits_are_those_of_custom_tree_classifier_where_it_gains(name, source):
    rng = np.random.default_rng(3)
    X = rng.integers(0, 60, (900, 4)) / 4
    y = (np.sin(X[:, 0] / 3) + X[:, 1] / 8 - X[:, 2] / 9 + rng.normal(0, 0.5, 900) > 0.3).astype(int)
    data = np.column_stack([y, rng.uniform(0.5, 2, 900)])
    theirs = peer.CustomDecisionTreeClassifier(3, getattr(peer_metrics, name))
    theirs.fit(X, y, data)
    ours = CustomDecisionTreeClassifier(1, getattr(source, name))
    branches = [node for node in theirs.partitions.values() if "splitting" in node]
    assert len(branches) > 1
    for node in branches:
        rows, expected = node["mask"], node["splitting"]
        tree = ours.fit(X[rows], y[rows], data[rows]).tree_
        assert ours.metric_compiled_
        assert tree.delta[0] == pytest.approx(expected["delta"], rel=1e-9)
        if name != "MisclassificationError":  # whose many ties they settle by rounding noise
            assert tree.feature[0] == expected["id_var"]
            assert (
                expected["value"] <= tree.threshold[0] < expected["value"] + 0.25
                or not (
                    (expected["value"] < X[rows, tree.feature[0]])
                    & (X[rows, tree.feature[0]] <= tree.threshold[0])
                ).any()
            )
