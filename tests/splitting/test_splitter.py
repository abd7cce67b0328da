import numpy as np
import pytest

from tests.fallback import uncompiled
from treesmith.compiler.compiled import compile_metric
from treesmith.data.schema import Column, Schema
from treesmith.metrics import MeanSquaredError, MetricBase
from treesmith.metrics.resolved import resolve_metric
from treesmith.runtime.threads import ThreadPool
from treesmith.search.finalize import best_first, finalize_tree
from treesmith.search.greedy import Scheduler
from treesmith.splitting.columns.ranking import RankedTable
from treesmith.splitting.criterion import Criterion
from treesmith.splitting.settings import GrowthSettings, TreeJob
from treesmith.splitting.splitter import Splitter
from treesmith.tree.splits import AxisCut, CategorySet, ObliqueCut, split_at

pytestmark = pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")

SCHEMA = Schema((Column(), Column(), Column(kind="category", categories=tuple("abcd")), Column()), None)


class VarianceInPython(MetricBase):
    greater_is_better = False

    def compute_metric(self, metric_data):
        return uncompiled(metric_data[:, 0]).var()


@pytest.fixture(params=[MeanSquaredError, VarianceInPython])
def metric(request):
    return request.param


def table():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=60), rng.integers(0, 5, 60), rng.integers(0, 4, 60), np.ones(60)])
    y = 3.0 * (X[:, 1] > 2) + X[:, 2] % 2 + rng.normal(size=60)
    X[::7, 0] = np.nan
    return X, y


def compiled_for(metric, y):
    compiled = compile_metric(resolve_metric(metric), y[:, None], y, 0)
    assert compiled.is_compiled == (metric is MeanSquaredError)
    return compiled


def splitter_for(metric, X, y, **limits):
    settings = GrowthSettings(max_features=4, monotone=np.zeros(4, np.int64), **limits)
    compiled, job = compiled_for(metric, y), TreeJob(settings, None, 0, ThreadPool())
    ranked = RankedTable(X, y, SCHEMA, settings, job.threads)
    return Splitter(Criterion(ranked, compiled, True), job), compiled


def gain(y, goes_right):
    return sum(len(side) * (side.mean() - y.mean()) ** 2 for side in (y[goes_right], y[~goes_right]))


@pytest.mark.parametrize("is_root", [True, False])
def test_each_features_best_split_is_that_of_brute_force(metric, is_root):
    X, y = table()
    splitter, _ = splitter_for(metric, X, y)
    node = 0 if is_root else splitter.apply(0, AxisCut(1, 3.0))
    rows = splitter.rows(node)
    found = splitter.best_per_feature(node, range(4))
    assert [best.split.feature for best in found] == [0, 1, 2]  # the last feature is constant
    for feature, best in enumerate(found):
        values = X[rows, feature]
        if feature == 2:
            cuts = [subset >> values.astype(int) & 1 == 1 for subset in range(16)]
        else:
            cuts = [values > cut for cut in values] + [~(values <= cut) for cut in values]
        assert best.gain == pytest.approx(max(gain(y[rows], cut) for cut in cuts if 0 < cut.sum() < len(cut)))
        np.testing.assert_array_equal(best.split.goes_left(X[rows]), ~best.goes_right)


def test_the_best_split_is_the_best_of_the_features(metric):
    splitter, compiled = splitter_for(metric, *table())
    best = max(splitter.best_per_feature(0, range(4)), key=lambda found: found.gain)
    assert splitter.find_best(0)
    splitter.apply(0)
    tree = finalize_tree(splitter, compiled)
    assert (tree.feature[0], tree.threshold[0]) == (best.split.feature, best.split.threshold) == (1, 2.0)


@pytest.mark.parametrize(
    "split", [AxisCut(0, 0.123456, True), CategorySet(2, (0, 3)), ObliqueCut((0, 1), (0.3333, -1.5), -2.25)]
)
def test_a_given_split_is_kept_as_it_is_and_growth_goes_on_below_it(metric, split):
    X, y = table()
    splitter, compiled = splitter_for(metric, X, y, max_depth=2)
    left = splitter.apply(0, split)
    np.testing.assert_array_equal(splitter.rows(left), np.flatnonzero(split.goes_left(X)))
    assert splitter.find_best(left)
    Scheduler(splitter).expand()
    tree = finalize_tree(splitter, compiled)
    assert split_at(tree, 0) == split
    assert tree.n_leaves == 3
    assert tree.gain[0] == pytest.approx(gain(y, split.goes_left(X)))


def test_a_split_that_gains_nothing_is_offered_and_can_be_given_but_need_not_be_found(metric):
    X = np.array([[0, 0, 0, 1], [0, 1, 0, 1], [1, 0, 0, 1], [1, 1, 0, 1]], float)
    y = np.array([0.0, 1.0, 1.0, 0.0])
    assert splitter_for(metric, X, y)[0].find_best(0)
    splitter, compiled = splitter_for(metric, X, y, requires_gain=True)
    assert not splitter.find_best(0)
    with pytest.raises(ValueError, match="No split has been found"):
        splitter.apply(0)
    (found,) = splitter.best_per_feature(0, [1])
    splitter.apply(0, found.split)
    tree = finalize_tree(splitter, compiled)
    assert (tree.n_leaves, tree.gain[0]) == (2, 0)


def test_a_second_criterion_searches_the_same_tree():
    X, y = table()
    splitter, _ = splitter_for(MeanSquaredError, X, y)
    other = Criterion(splitter.table, compiled_for(MeanSquaredError, X[:, 2] % 2).program, True)
    second = Splitter(other, splitter.job, same_tree_as=splitter)
    assert splitter.find_best(0)
    left = splitter.apply(0)
    assert second.find_best(left)
    grandchild = splitter.apply(left)
    assert len(set(X[splitter.rows(grandchild), 2] % 2)) == 1


def test_a_kind_of_split_that_finalizing_does_not_know_is_an_error():
    splitter, compiled = splitter_for(MeanSquaredError, *table())
    splitter.find_best(0)
    splitter.apply(0)
    splitter.nodes[0]["kind"] = 9
    with pytest.raises(ValueError, match="kind 9"):
        finalize_tree(splitter, compiled)


def test_best_first_growth_reaches_a_large_gain_only_through_its_parent():
    deep = np.array([1, 3, -1, -1, -1]), np.array([1.0, 9, 0, 0, 0]), range(5)
    stump = np.array([1, -1, -1]), np.array([2.0, 0, 0]), range(3)
    taken = [[np.flatnonzero(mask).tolist() for mask in best_first([deep, stump], n)] for n in (1, 2, 9)]
    assert taken == [[[], [0]], [[0], [0]], [[0, 1], [0]]]
