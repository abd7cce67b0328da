"""The default leaf size suits the metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import treesmith
from tests.fallback import uncompiled
from treesmith import (
    CustomDecisionTreeClassifier,
    CustomDecisionTreeRegressor,
    CustomRandomForestClassifier,
    CustomRandomForestRegressor,
    Split,
)
from treesmith.cli.main import main
from treesmith.metrics import Entropy, MeanSquaredError, MetricBase, MisclassificationError, Uplift

pytestmark = pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")


class Value(MetricBase):
    """A metric, and perhaps a prediction, from functions of y."""

    def __init__(self, value, greater_is_better=False, prediction=None):
        self.value = value
        self.greater_is_better = greater_is_better
        if prediction:
            self.compute_prediction = lambda data: prediction(data[:, 0])

    def compute_metric(self, metric_data):
        return self.value(metric_data[:, 0])


class Sides:
    """A delta from a function of the two sides' y."""

    def __init__(self, compare):
        self.compare = compare

    def compute_delta(self, split, metric_data):
        return self.compare(metric_data[split, 0], metric_data[~split, 0])


def gap(a, b):
    return abs(a.mean() - b.mean())


def distance(a, b):
    """Kolmogorov and Smirnov's."""
    points = np.append(a, b)
    first, second = (np.sort(side).searchsorted(points, "right") / len(side) for side in (a, b))
    return np.abs(first - second).max()


def predicting(prediction):
    return Value(lambda y: y.var(), prediction=prediction)


ERRATIC = {
    "sharpe": Value(lambda y: abs(y.mean()) / (y.std() + 1e-9) if len(y) > 1 else 0.0, True),
    "best sharpe": Sides(lambda a, b: max(a.mean() / a.std(), b.mean() / b.std())),
    "gap": Sides(gap),
    "one-sided gap": Sides(lambda a, b: a.mean() - b.mean()),
    "welch": Sides(lambda a, b: gap(a, b) / np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))),
    "ks": Sides(distance),
    "gap, as Python": Sides(lambda a, b: gap(uncompiled(a), b)),
    "sharpe of five rows or more": Value(lambda y: abs(y.mean()) / y.std() if len(y) > 4 else 0.0, True),
}
STEADY = {
    "built in": MeanSquaredError,
    "sample variance": Value(lambda y: y.var(ddof=1)),
    "absolute error": Value(lambda y: np.abs(y - np.median(y)).mean(), prediction=np.median),
    "variance, as Python": Value(lambda y: uncompiled(y).var(), prediction=lambda y: uncompiled(y).mean()),
    "gap with a size factor": Sides(lambda a, b: gap(a, b) / np.sqrt(1 / len(a) + 1 / len(b))),
    "mean": predicting(lambda y: y.mean()),
}
INTERVALS = {
    "quantiles": predicting(lambda y: np.quantile(y, [0.05, 0.95])),
    "quantiles, as Python": predicting(lambda y: np.quantile(uncompiled(y), [0.05, 0.95])),
    "normal": predicting(lambda y: y.mean() + np.array([-1.645, 1.645]) * y.std()),
    "normal, undefined on one row": predicting(
        lambda y: y.mean() + np.array([-1.645, 1.645]) * y.std(ddof=1)
    ),
}


def signal(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.integers(0, 200, (n_rows, 2)), columns=["a", "b"])
    return X, np.where(X.a > 100, 0.4, -0.2) + random.normal(size=n_rows)


def leaf_sizes(tree):
    return tree.tree_.n_rows[tree.tree_.left < 0]


@pytest.mark.parametrize("name", ERRATIC)
def test_a_criterion_that_favours_small_sides_gets_large_leaves(name):
    model = CustomDecisionTreeRegressor(2, ERRATIC[name]).fit(*signal(400))
    assert model.get_n_leaves() > 1
    assert leaf_sizes(model).min() >= model.min_samples_leaf_ == 40


def test_large_leaves_predict_better_and_an_explicit_size_is_kept():
    (X, y), new = signal(1000), signal(2000, seed=1)
    auto, plain = (
        CustomRandomForestRegressor(10, metric=ERRATIC["gap"], min_samples_leaf=size, random_state=0).fit(
            X, y
        )
        for size in ("auto", 1)
    )
    assert plain.min_samples_leaf_ == leaf_sizes(plain.estimators_[0]).min() == 1
    assert r2_score(new[1], plain.predict(new[0])) < 0 < r2_score(new[1], auto.predict(new[0]))


@pytest.mark.parametrize("name", STEADY)
@pytest.mark.parametrize("shape", [lambda y: y, lambda y: np.exp(1.5 * y), np.round, lambda y: y * (y > 2)])
def test_impurities_and_averages_keep_leaves_of_one_row(name, shape):
    X, y = signal(400)
    assert CustomDecisionTreeRegressor(0, STEADY[name]).fit(X, shape(y)).min_samples_leaf_ == 1


@pytest.mark.parametrize(
    ("estimator", "metric", "size"),
    [
        (CustomDecisionTreeClassifier, MisclassificationError, 1),
        (CustomRandomForestClassifier, Entropy, 1),
        (CustomDecisionTreeClassifier, Sides(gap), 40),
        (CustomRandomForestClassifier, Sides(gap), 20),
    ],
)
def test_classifiers_follow_the_same_rule(estimator, metric, size):
    X, y = signal(400)
    assert estimator(max_depth=1, metric=metric, random_state=0).fit(X, y > 1).min_samples_leaf_ == size


@pytest.mark.parametrize("min_per_arm", [1, 25])
def test_uplift_keeps_its_own_limit(min_per_arm):
    X, y = signal(400)
    model = CustomDecisionTreeRegressor(1, Uplift(min_per_arm=min_per_arm)).fit(X, y, np.arange(400) % 2)
    assert model.min_samples_leaf_ == 1


def test_a_row_of_counts_stands_for_its_observations():
    X, y = signal(20_000)
    table = (X // 40).assign(y=y > 0).value_counts().reset_index()
    model = CustomDecisionTreeClassifier(1, Sides(gap))
    assert model.fit(table[["a", "b"]], table.y, sample_weight=table["count"]).min_samples_leaf_ == 1


@pytest.mark.parametrize("name", INTERVALS)
@pytest.mark.parametrize("n_rows", [300, 2000])
def test_a_forests_intervals_cover_what_they_say(name, n_rows):
    X, y = signal(5000, seed=1)
    forest = CustomRandomForestRegressor(15, metric=INTERVALS[name], random_state=0).fit(*signal(n_rows))
    low, high = forest.predict(X).T
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.95


class Line(MetricBase):
    greater_is_better = False

    def __init__(self, degree=1, fewest=0, read=lambda data: data):
        self.degree, self.fewest, self.read = degree, fewest, read

    def compute_metric(self, metric_data):
        if len(metric_data) < self.fewest:
            return np.inf
        x, y = self.read(metric_data).T
        return np.mean((y - np.polyval(self.compute_prediction(metric_data), x)) ** 2)

    def compute_prediction(self, metric_data):
        return np.polyfit(*metric_data.T, self.degree)


@pytest.mark.parametrize(
    "model",
    [
        CustomRandomForestRegressor(5, metric=Line, random_state=0),
        CustomDecisionTreeRegressor(None, Line),
        CustomDecisionTreeRegressor(None, Line(degree=2)),
        CustomDecisionTreeRegressor(None, Line(fewest=3)),
        CustomDecisionTreeRegressor(1, Line(read=uncompiled)),
    ],
)
def test_a_model_in_each_leaf_gets_enough_rows_for_its_parameters(model):
    rng = np.random.default_rng(0)
    X, x = rng.integers(50, size=(1600, 2)), rng.normal(size=1600)
    y = np.where(X[:, 0] > 25, 2 * x, -x) + rng.normal(0, 0.5, 1600)
    coefficients = model.fit(X[:600], y[:600], np.column_stack([x, y])[:600]).predict(X[600:])
    assert model.min_samples_leaf_ > 20
    assert np.mean((np.polyval(coefficients.T, x[600:]) - y[600:]) ** 2) < 0.35  # the noise is 0.25


WEIGHTS = {
    "a few heavy rows": lambda rng: np.where(rng.random(3000) < 0.02, 200, 1),
    "lognormal": lambda rng: rng.lognormal(0, 2, 3000),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_forests_intervals_cover_what_they_say_under_uneven_weights(name):
    metric, covered = predicting(lambda y: np.quantile(y, [0.05, 0.95])), []
    for rng in map(np.random.default_rng, range(5)):
        X = rng.random((6000, 3))
        y = 3 * X[:, 0] + rng.normal(size=6000)
        forest = CustomRandomForestRegressor(15, metric=metric, random_state=0)
        low, high = forest.fit(X[:3000], y[:3000], sample_weight=WEIGHTS[name](rng)).predict(X[3000:]).T
        covered.append(np.mean((low <= y[3000:]) & (y[3000:] <= high)))
        assert np.corrcoef(low + high, X[3000:, 0])[0, 1] > 0.5
    assert 0.85 < np.mean(covered) < 0.95


def test_a_quantile_needs_larger_leaves_the_further_out_it_is_also_on_the_short_side_of_a_skewed_y():
    X, y = signal(5000)
    sizes = [
        CustomDecisionTreeRegressor(0, predicting(lambda y, q=q: np.quantile(y, q)))
        .fit(X, np.exp(y))
        .min_samples_leaf_
        for q in (0.5, 0.25, 0.05, 0.005)
    ]
    assert sizes[0] == 1 and (np.diff(sizes) > 0).all()


def test_an_error_on_groups_that_the_search_never_meets_is_not_raised():
    def checked(y):
        if len(y) < 3:
            raise ValueError("too few rows")
        return np.quantile(uncompiled(y), 0.9)

    assert CustomDecisionTreeRegressor(2, predicting(checked)).fit(*signal(400)).get_n_leaves() > 1


def test_edits_use_the_size_of_the_whole_table(tmp_path):
    (X, y), metric = signal(1000), ERRATIC["gap"]
    whole, stump = (CustomDecisionTreeRegressor(depth, metric).fit(X, y) for depth in (3, 1))
    treesmith.save(stump, tmp_path / "stump.json")
    loaded = treesmith.load(tmp_path / "stump.json").set_params(metric=metric)
    np.testing.assert_allclose(loaded.grow(X, y, levels=2).predict(X), whole.predict(X))
    node = 2 + int(stump.tree_.n_rows[1:].argmax())
    found = stump.alternative_splits(node, X, y)
    assert found[["rows_left", "rows_right"]].to_numpy().min() >= whole.min_samples_leaf_
    assert leaf_sizes(stump.replace_split(node, Split("b"), X, y)).min() >= whole.min_samples_leaf_
    assert leaf_sizes(stump.grow(X, y, levels=2, min_samples_leaf=1)).min() < 10


def test_a_forest_takes_smaller_leaves_where_they_do_better_out_of_bag():
    X, noisy = signal(900)
    forest = CustomRandomForestRegressor(2, metric=ERRATIC["welch"], random_state=0)
    assert (
        forest.fit(X, np.sin(X.a / 20) * X.b).min_samples_leaf_ < 30 <= forest.fit(X, noisy).min_samples_leaf_
    )


def test_a_forests_trees_keep_its_size():
    forest = CustomRandomForestRegressor(2, metric=ERRATIC["gap"], bootstrap=False).fit(*signal(400))
    assert {(tree.min_samples_leaf, tree.min_samples_leaf_) for tree in forest.estimators_} == {(20, 20)}


def test_a_dask_frame_gets_the_same_size():
    frames = pytest.importorskip("dask.dataframe")
    X, y = signal(400)
    table = frames.from_pandas(X.assign(y=y), npartitions=2)
    for metric in (ERRATIC["gap"], INTERVALS["normal"]):
        forest = CustomRandomForestRegressor(2, metric=metric, random_state=0)
        size = forest.fit(X, y).min_samples_leaf_
        assert forest.fit(table[["a", "b"]], table.y).min_samples_leaf_ == size
        assert min(leaf_sizes(tree).min() for tree in forest.estimators_) >= size > 1


@pytest.mark.parametrize("size", [[], ["--min-samples-leaf", "auto"]])
def test_the_command_line_follows_the_rule(size, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = signal(400)
    X.assign(y=y).to_csv("rows.csv", index=False)
    (tmp_path / "gap.py").write_text(
        "class Gap:\n"
        "    def compute_delta(self, split, data):\n"
        "        return abs(data[split].mean() - data[~split].mean())\n"
    )
    assert not main(["fit", "rows.csv", "--target", "y", "--metric", "gap.py:Gap", "-o", "tree.json", *size])
    assert leaf_sizes(treesmith.load("tree.json")).min() >= 40


def test_a_weighted_dask_frame_gets_about_the_same_size():
    frames = pytest.importorskip("dask.dataframe")
    X, y = signal(3000)
    weights = WEIGHTS["a few heavy rows"](np.random.default_rng(1))
    table = frames.from_pandas(X.assign(y=y, w=weights), npartitions=2)
    forest = CustomRandomForestRegressor(2, metric=INTERVALS["normal"], random_state=0)
    size = forest.fit(X, y, sample_weight=weights).min_samples_leaf_
    forest.fit(table[["a", "b"]], table.y, sample_weight=table.w)
    assert forest.min_samples_leaf_ == pytest.approx(size, rel=0.15)
