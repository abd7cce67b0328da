import custom_tree_classifier.metrics as peer
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from treesmith import metrics

NAMES = ["Gini", "Entropy", "MisclassificationError", "WeightedGini", "WeightedEntropy", "MeanSquaredError"]


@pytest.mark.parametrize("name", NAMES)
def test_two_classes_give_the_peers_figures(name):
    rng = np.random.default_rng(0)
    ours, theirs = getattr(metrics, name)(), getattr(peer, name)
    for size in rng.integers(2, 40, 30):
        data = np.column_stack([rng.random(size) < rng.random(), rng.gamma(2, 1, size)])
        split = np.arange(size) >= rng.integers(1, size)
        assert ours.compute_metric(data) == pytest.approx(theirs.compute_metric(data), abs=1e-12)
        assert ours.compute_delta(split, data) == pytest.approx(theirs.compute_delta(split, data), abs=1e-12)


@pytest.mark.parametrize(
    ("name", "tree"),
    [
        ("Gini", DecisionTreeClassifier(max_depth=1)),
        ("WeightedGini", DecisionTreeClassifier(max_depth=1)),
        ("Entropy", DecisionTreeClassifier(max_depth=1, criterion="entropy")),
        ("WeightedEntropy", DecisionTreeClassifier(max_depth=1, criterion="entropy")),
        ("MeanSquaredError", DecisionTreeRegressor(max_depth=1)),
    ],
)
def test_many_classes_give_scikit_learns_impurity_and_its_fall(name, tree):
    rng = np.random.default_rng(1)
    x, y = rng.random(200), rng.integers(0, 7, 200)
    weights = rng.gamma(2, 1, 200) if name.startswith("Weighted") else np.ones(200)
    nodes = tree.fit(x[:, None], y, sample_weight=weights).tree_
    fall = nodes.impurity @ (nodes.weighted_n_node_samples * [1, -1, -1]) / weights.sum()
    metric, data = getattr(metrics, name)(), np.column_stack([y, weights])
    assert metric.compute_metric(data) == pytest.approx(nodes.impurity[0])
    assert metric.compute_delta(x > nodes.threshold[0], data) == pytest.approx(fall)


def test_labels_in_metric_data_need_not_count_from_zero():
    data = metrics.Gini().prepare(np.array([0, 1, 1, 1]), [-1, 1, 1, 1])
    assert metrics.Gini.compute_metric(data) == 0.375


def test_weights_alone_are_enough_for_a_weighted_impurity():
    data = metrics.WeightedGini().prepare(np.array([0, 1]), [3.0, 1.0])
    assert metrics.WeightedGini.compute_metric(data) == 0.375


@pytest.mark.parametrize(
    ("weights", "words"), [(None, "needs metric_data"), ([1, -2], "row 1 has -2"), ([1], "must have 2 rows")]
)
def test_bad_weights_are_named(weights, words):
    with pytest.raises(ValueError, match=words):
        metrics.WeightedGini().prepare(np.array([0, 1]), weights)


@pytest.mark.parametrize(("reduce", "gain"), [(np.sum, 4), (np.mean, 1)])
def test_the_default_delta_adds_totals_and_weighs_averages(reduce, gain):
    class Earnings(metrics.MetricBase):
        greater_is_better = True

        def compute_metric(self, data):
            return max(reduce(data), 0)

    assert (
        Earnings().compute_delta(np.array([False, False, False, True]), np.array([-2.0, -2, -2, 4])) == gain
    )


def test_amounts_meant_for_another_metric_do_not_pass_for_classes():
    with pytest.raises(ValueError, match=r"first column of metric_data, but row 1 has 9\.5"):
        metrics.Gini().prepare(np.array([0, 1]), [3.0, 9.5])
