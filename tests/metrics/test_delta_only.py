"""A criterion that only compares two sides needs no compute_metric."""

import warnings

import numpy as np
import pandas as pd
import pytest

import treesmith
from tests.fallback import uncompiled
from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestRegressor
from treesmith.cli.main import main
from treesmith.metrics import MetricBase

pytestmark = pytest.mark.filterwarnings("ignore::treesmith.MetricNotCompiledWarning")


class MeanGap:
    @staticmethod
    def compute_delta(split, metric_data):
        y = metric_data[:, 0]
        return (y[split].mean() - y[~split].mean()) ** 2 * split.mean() * (1 - split.mean())


class PythonGap(MetricBase):
    greater_is_better = True

    def compute_delta(self, split, metric_data):
        y = uncompiled(metric_data[:, 0])
        return abs(np.median(y[split]) - np.median(y[~split])) * split.mean() * (1 - split.mean())


def with_a_value(criterion):
    return type("Valued", (criterion,), {"compute_metric": staticmethod(lambda data: data[:, 0].mean())})


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(0, 8, (200, 2)), columns=["a", "b"])
    return X, (X.a > 3) + 0.2 * X.b + random.normal(0, 0.3, 200)


@pytest.mark.parametrize("criterion", [MeanGap, PythonGap])
@pytest.mark.parametrize(
    ("estimator", "parameters"),
    [
        (CustomDecisionTreeRegressor, {"ccp_alpha": 0.01}),
        (CustomDecisionTreeRegressor, {"ccp_alpha": "cv", "max_depth": 3}),
        (CustomDecisionTreeRegressor, {"monotonic_cst": {"b": 1}}),
        (CustomRandomForestRegressor, {"n_estimators": 3, "max_depth": 3}),
    ],
)
def test_the_model_is_that_of_the_same_delta_with_a_value(rows, criterion, estimator, parameters):
    bare, valued = (
        estimator(metric=metric, random_state=0, **parameters).fit(*rows)
        for metric in (criterion, with_a_value(criterion))
    )
    assert bare.metric_compiled_ == (criterion is MeanGap)
    assert len(set(bare.predict(rows[0]))) > 1
    np.testing.assert_array_equal(bare.predict(rows[0]), valued.predict(rows[0]))


@pytest.mark.parametrize("criterion", [MeanGap, PythonGap])
@pytest.mark.parametrize("is_classifier", [False, True])
def test_nodes_show_deltas_and_no_value(rows, criterion, is_classifier, capsys, tmp_path):
    X, y = rows[0], rows[1] > 1 if is_classifier else rows[1]
    estimator = CustomDecisionTreeClassifier if is_classifier else CustomDecisionTreeRegressor
    model = estimator(metric=criterion, max_depth=2).fit(X, y)
    model.print_tree()
    print(model.evaluate(X, y), model.explain_metric())
    text = capsys.readouterr().out
    assert f"Δ {criterion.__name__} = +" in text
    assert "->" not in text and "nan" not in text.lower() and "compute_metric" not in text
    assert treesmith.to_rules(model)["metric"].isna().all()
    treesmith.visualize_tree(model, save_path=tmp_path / "tree.svg")
    assert criterion.__name__ not in (tmp_path / "tree.svg").read_text()
    for name in ("tree.json", "tree.npz"):
        treesmith.save(model, tmp_path / name)
        loaded = treesmith.load(tmp_path / name)
        assert np.isnan(loaded.tree_.metric).all()
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
        np.testing.assert_allclose(loaded.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("criterion", [MeanGap, PythonGap])
def test_edits_and_the_pruning_path_go_by_the_delta(rows, criterion):
    stump = CustomDecisionTreeRegressor(metric=criterion, max_depth=1).fit(*rows)
    deeper = CustomDecisionTreeRegressor(metric=criterion, max_depth=2).fit(*rows)
    np.testing.assert_allclose(stump.grow(*rows).predict(rows[0]), deeper.predict(rows[0]))
    assert stump.alternative_splits(1, *rows).is_current[0]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert len(deeper.cost_complexity_pruning_path(*rows).ccp_alphas) == 4


def test_the_command_line_takes_it(rows, tmp_path, capsys):
    rows[0].assign(y=rows[1]).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "gap.py").write_text(
        "class Gap:\n"
        "    def compute_delta(self, split, data):\n"
        "        return abs(data[split].mean() - data[~split].mean())\n"
    )
    assert not main(
        ["fit", str(tmp_path / "rows.csv"), "--target", "y", "--metric", f"{tmp_path}/gap.py:Gap"]
    )
    text = capsys.readouterr().out
    assert "[3]" in text and "nan" not in text.lower()
