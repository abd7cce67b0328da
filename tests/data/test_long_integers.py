from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from treesmith import CustomDecisionTreeClassifier, Leaf, Split, build_tree, load, save
from treesmith.data.long_integers import merged_pair

LONG = 2**60
CONTAINERS = {
    "int64": lambda it: np.array([it, it]).T,
    "uint64": lambda it: np.array([it, it], np.uint64).T,
    "lists": lambda it: [[value, 0.5] for value in it],
    "objects": lambda it: np.array([it, it], object).T,
    "pandas": lambda it: pd.DataFrame({"id": it, "x": 0.5}),
    "pandas objects": lambda it: pd.DataFrame({"id": pd.Series(it, dtype=object), "x": 0.5}),
    "nullable pandas": lambda it: pd.DataFrame({"id": pd.array(it, "Int64"), "x": 0.5}),
    "decimals": lambda it: pd.DataFrame({"id": list(map(Decimal, it)), "x": 0.5}),
    "polars": lambda it: pl.DataFrame({"id": it, "x": 0.5}),
    "polars int128": lambda it: pl.DataFrame({"id": pl.Series(it, dtype=pl.Int128), "x": 0.5}),
    "arrow": lambda it: pa.table({"id": it, "x": [0.5] * len(it)}),
    "arrow decimals": lambda it: pa.table({"id": pa.array(it, pa.decimal128(30)), "x": [0.5] * len(it)}),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_neighbours_are_refused_as_numbers_and_kept_apart_as_categories(container, tmp_path):
    X, y = container([LONG + 1, LONG + 2, LONG + 3]), [0, 1, 0]
    with pytest.raises(ValueError, match=rf"{LONG + 1} and {LONG + 2}.*categorical_features"):
        CustomDecisionTreeClassifier().fit(X, y)
    save(CustomDecisionTreeClassifier(categorical_features=[0, 1]).fit(X, y), tmp_path / "tree.json")
    assert load(tmp_path / "tree.json").predict(X).tolist() == y


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_long_numbers_are_refused_only_where_rounding_could_change_their_side(container):
    model = build_tree(Split(0, float(LONG), left=Leaf(0), right=Leaf(1)), container([1, 2]))
    assert model.predict(container([LONG - 201, LONG, LONG + 201])).tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match=f"holds {LONG + 1}, which is too long"):
        model.predict(container([1, LONG + 1]))
    apart = container([LONG + 1, LONG + 5001, LONG + 9001])
    assert CustomDecisionTreeClassifier().fit(apart, [0, 1, 0]).score(apart, [0, 1, 0]) == 1


@pytest.mark.parametrize("trained", [[LONG, LONG + 1], [str(LONG), str(LONG + 1)]])
def test_floats_that_have_lost_the_digits_of_a_category_are_refused(trained):
    model = CustomDecisionTreeClassifier(categorical_features=["id"]).fit(
        pd.DataFrame({"id": trained}), [0, 1]
    )
    with pytest.raises(ValueError, match="'id' holds floats, which have lost the last digits"):
        model.predict(pd.DataFrame({"id": [LONG + 1, None]}))


def test_only_rounded_neighbours_are_a_merged_pair():
    assert merged_pair(np.array([5, 2**60 + 2, 2**60 + 1])) == [2**60 + 1, 2**60 + 2]
    assert merged_pair(np.array([5, 6, 2**60 + 1, 2**61 + 1])) == []
