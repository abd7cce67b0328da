import traceback

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from treesmith import CustomDecisionTreeClassifier, CustomDecisionTreeRegressor, CustomRandomForestClassifier
from treesmith.metrics import Gini

X, Y = np.arange(8.0).reshape(4, 2), [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [0, 1]}, "X has 4 rows, but y has 2"),
        ({"y": [0, np.nan, 1, 1]}, "y contains NaN or infinity, first in row 1"),
        ({"y": ["a", "b", None, "a"]}, "y contains a missing value .* row 2"),
        ({"y": pd.Series(["a", None, "b", "a"], dtype="category")}, "y contains a missing value .* row 1"),
        ({"y": [0, 0.5, 1, 1]}, "y is continuous"),
        ({"metric_data": [1, 2, 3]}, "metric_data has 3 rows, but X has 4"),
        ({"metric_data": pd.DataFrame({"a": Y, "b": [1, 2, np.nan, 4]})}, "column 'b' contains NaN .* row 2"),
        ({"metric_data": pd.DataFrame({"a": Y, "b": list("wxyz")})}, "column 'b' must hold only numbers"),
        ({"metric_data": {"a": X}}, r"column 'a' must have one value per row; its shape is \(4, 2\)"),
        ({"sample_weight": [1, 1, -1, 1]}, "negative weight, first in row 2"),
        ({"sample_weight": [0, 0, 0, 0]}, "weight of zero"),
        ({"sample_weight": [1, 1]}, "sample_weight has 2"),
        ({"X": np.empty((0, 2)), "y": []}, "X has 0 rows"),
        ({"X": pd.DataFrame({"a": [1, 2, np.inf, 3]})}, "'a' is infinite in row 2"),
    ],
)
def test_bad_data_gets_an_error_that_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        CustomDecisionTreeClassifier().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_depth": -1}, "'max_depth' .* whole number"),
        ({"max_features": "most"}, "'max_features' .* 'sqrt'"),
        ({"min_samples_leaf": 0}, "'min_samples_leaf'"),
        ({"n_estimators": 0}, "'n_estimators'"),
        ({"bootstrap": False, "oob_score": True}, "need bootstrap=True"),
        ({"class_weight": {"yes": 2}}, r"class_weight names \['yes'\]"),
        ({"categorical_features": ["zip"]}, "no column 'zip'"),
        ({"monotonic_cst": [1]}, "each of the 2 columns"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        CustomRandomForestClassifier(**parameters).fit(X, Y)


def test_a_metric_must_be_a_metric():
    with pytest.raises(TypeError, match="compute_metric"):
        CustomDecisionTreeRegressor(metric="gini").fit(X, Y)


def test_an_error_in_a_metric_reaches_its_author_and_leaves_the_old_model():
    class Broken(Gini):
        def compute_delta(self, split, metric_data):
            return metric_data[:, 5].sum()

    model = CustomRandomForestClassifier(4, bootstrap=False).fit(X, Y)
    with pytest.raises(IndexError) as caught:
        model.set_params(metric=Broken).fit(X, Y)
    assert "metric_data[:, 5]" in "".join(traceback.format_exception(caught.value))
    assert model.predict(X).tolist() == Y


def test_a_metric_that_returns_an_array_is_told_so():
    class Unsummed(Gini):
        def compute_delta(self, split, metric_data):
            return metric_data[:, 0] * split

    with pytest.raises((TypeError, ValueError), match=r"compute_delta.*array"):
        CustomDecisionTreeClassifier(metric=Unsummed).fit(X, Y)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        CustomDecisionTreeClassifier().predict(X)
