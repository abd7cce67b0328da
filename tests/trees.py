"""Ways to compare fitted trees."""

from dataclasses import fields

import numpy as np
import sklearn

SCIKIT_LEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))


def same_partition(first, second):
    """Whether two lists of leaf numbers group the rows alike."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def assert_same_trees(first, second, names=None):
    for a, b in zip(first.model_.trees, second.model_.trees, strict=True):
        for name in names or [field.name for field in fields(a)]:
            np.testing.assert_array_equal(getattr(a, name), getattr(b, name), err_msg=name)


def assert_same_splits(first, second):
    assert_same_trees(first, second, ["kind", "left", "feature", "threshold", "missing_left", "terms"])


def goes_right_at_root(model, X):
    return model.decision_path(X)[:, 2].toarray()[:, 0] == 1
