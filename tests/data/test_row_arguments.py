import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier, export_tree, load, save
from treesmith.metrics import WeightedGini

X = pd.DataFrame({"x": np.arange(30.0)})
Y = (X["x"] > 10).astype(int)
AMOUNTS = X["x"] + 1
THIRDS = np.arange(30) // 10


def fit(X=X, **arguments):
    metric = WeightedGini if "metric_data" in arguments else None
    return CustomDecisionTreeClassifier(metric=metric).fit(X, **{"y": Y} | arguments)


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("y", Y[::-1]),
        ("sample_weight", AMOUNTS[::-1]),
        ("groups", AMOUNTS[::-1]),
        ("metric_data", AMOUNTS[::-1].to_frame()),
        ("metric_data", {"amount": AMOUNTS[::-1]}),
    ],
)
def test_the_index_of_x_in_another_order_is_refused(name, argument):
    with pytest.raises(ValueError, match=rf"{name}\S* has the index of X in another order"):
        fit(**{name: argument})


@pytest.mark.parametrize("method", ["score", "evaluate", "refit", "grow"])
def test_every_method_that_takes_y_checks_its_index(method):
    rows = X.set_axis(np.arange(30) // 2)
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        getattr(fit(), method)(rows, Y.set_axis(rows.index)[::-1])


def test_an_index_that_cannot_mislead_is_accepted():
    part = X[::-2]
    assert fit(part, y=Y[::-2].reset_index(drop=True)).score(X, Y) > 0.95
    assert fit(sample_weight=pd.Series(2.0, X.index[::-1])).score(X, Y) == 1
    assert fit(X[::-1], y=Y[::-1]).score(X, Y) == 1


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "metric_data"])
def test_masked_values_beside_x_are_refused(name):
    values = np.ma.array(Y + 1, mask=False)
    fit(**{name: values})
    values[4] = np.ma.masked
    with pytest.raises(ValueError, match=f"{name} has masked values, first in row 4"):
        fit(**{name: values})


@pytest.mark.parametrize("dtype", [float, int, "U2", "datetime64[ns]"])
@pytest.mark.parametrize("container", [np.ma.array, list])
def test_masked_values_in_x_are_missing(dtype, container):
    is_masked = np.arange(30) % 3 == 0
    rows = container(np.ma.array(np.full((30, 1), 7).astype(dtype), mask=is_masked))
    assert fit(rows, y=is_masked).score(rows, is_masked) == 1


LABELS = {
    "whole decimals": [Decimal(int(k)) for k in THIRDS],
    "decimals": [Decimal("0.10") * int(k) for k in THIRDS],
    "cut": pd.cut(X["x"], 3),
    "open cut": pd.cut(X["x"], [-np.inf, 10, 20, np.inf], right=False),
    "whole cut": pd.cut(X["x"], [-1, 9, 100]),
    "cut dates": pd.cut(pd.date_range("2024-01-01", periods=30), 3),
    "dates": [datetime.date(2024, 1, 1 + k) for k in THIRDS],
    "long": [2**60 + int(k) for k in THIRDS],
    "longer": [2**70 + int(k) for k in THIRDS],
    "long and negative": [[-1, 2**63, 2**63 + 1][k] for k in THIRDS],
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_as_they_were_given(kind, tmp_path):
    y = LABELS[kind]
    tree, forest = fit(y=y), CustomRandomForestClassifier(3, bootstrap=False).fit(X, y)
    export_tree(tree, tmp_path / "tree.json")
    save(forest, tmp_path / "forest.npz")
    for model in (tree, load(tmp_path / "tree.json"), load(tmp_path / "forest.npz")):
        assert list(map(repr, model.predict(X).tolist())) == list(map(repr, y))
        assert model.score(X, y) == 1
        assert model.score(X[:20], list(y)[:1] * 20, sample_weight=np.ones(20)) == 0.5


def test_a_shuffled_index_is_refused_though_a_label_differs():
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        fit(X[:-1], y=Y.sample(frac=1, random_state=0)[:-1])


@pytest.mark.parametrize("n_kept", [29, 24])
def test_a_new_index_beside_a_part_of_a_table_is_accepted(n_kept):
    part = X.sample(n_kept, random_state=0)
    assert fit(part, y=Y[part.index].reset_index(drop=True)).score(part, Y[part.index]) == 1
    part = part.sort_index() if n_kept == 29 else part
    assert fit(part.reset_index(drop=True), y=Y[part.index]).score(part, Y[part.index]) == 1
