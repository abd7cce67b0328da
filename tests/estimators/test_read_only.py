"""A change that prediction would not follow is refused."""

import numpy as np
import pytest

from treesmith import CustomDecisionTreeClassifier, CustomRandomForestClassifier

X, y = np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("name", ["threshold", "shares", "decision"])
def test_a_tree_s_arrays_cannot_be_written(name):
    with pytest.raises(ValueError, match="read-only"):
        getattr(CustomDecisionTreeClassifier().fit(X, y).tree_, name)[0] = 1


def test_a_forest_s_trees_cannot_be_replaced():
    forest = CustomRandomForestClassifier(2).fit(X, y)
    with pytest.raises(TypeError):
        forest.estimators_[0] = forest.estimators_[1]
