"""The programs in that package's README run with only their import lines changed."""

import re

import numpy as np
import pytest

import treesmith
from tests.shared_data import FOLDER, read_data

README = FOLDER.parent / "spec" / "custom-metrics.txt"
PROGRAMS = [
    ("import numpy", "Train and predict"),
    ("from custom_tree_classifier import CustomRandomForestClassifier\n\nmodel", ">>> array"),
    ("features_names = {", ">>> [1]"),
    ("from custom_tree_classifier import CustomRandomForestClassifier\n\nrandom", "Reminder on"),
]


@pytest.mark.skipif(not README.exists(), reason="needs the README of custom-tree-classifier")
def test_the_programs_run_and_print_the_same_lines(capsys):
    text, table = README.read_text("utf-8"), read_data("titanic").dropna(subset="Age")
    X, y = table[["Pclass", "Age"]].to_numpy(), table["Survived"].to_numpy()
    namespace = {"X_train": X, "X_test": X, "y_train": y, "metric_data": y[:, None]}
    namespace["CustomDecisionTreeClassifier"] = (
        treesmith.CustomDecisionTreeClassifier
    )  # they import the other
    for first, after in PROGRAMS:
        exec(
            text[text.index(first) : text.index(after)].replace("custom_tree_classifier", "treesmith"),
            namespace,
        )
    printed = capsys.readouterr().out.splitlines()
    expected = re.findall(r"^(?:>>> |    )(\[1\].*|\|.*)$", text, re.MULTILINE)
    assert len(expected) == 10
    assert [line for line in printed if line in expected] == expected
    assert namespace["model"].metric_compiled_
    assert namespace["random_forest"].metric_compiled_
    np.testing.assert_allclose(namespace["probas"].sum(axis=1), 1)
