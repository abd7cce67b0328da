"""A classifier's accuracy, with labels matched by name."""

from typing import Any

import numpy as np

from treesmith.data import targets
from treesmith.data.actions import class_of_answers
from treesmith.data.encoded import Encoded
from treesmith.data.schema import Schema
from treesmith.fitting.problem import NO_WEIGHT
from treesmith.objective.objective import NoScore
from treesmith.tree.model import Model

MIN_EXPECTED_ROWS = 3  # a class of which fewer rows are expected may be absent by chance


def accuracy(model: Model, X: Encoded, y: Any, sample_weight: Any, n_threads: int) -> float:
    """A row of a class that training lacked, as a fold of a cross-validation may, counts as wrong."""
    classes = model.schema.classes
    assert classes is not None
    if not len(X):
        raise ValueError("X has no rows.")
    found, indices = targets.read_classes(y, len(X))
    known = targets.find_labels(found, classes)
    if (known < 0).any() and _look_renamed(model, found, known, indices):
        targets.index_classes(y, len(X), classes)  # which refuses them
    given = model.predictor.answers(X, class_of_each_answer(model.schema), n_threads)
    is_right = (given == known[indices]) & (given >= 0)
    weights = targets.read_weights(sample_weight, len(X))
    if weights is not None and not weights.any():
        raise ValueError(NO_WEIGHT)
    return float(np.average(is_right, weights=weights))


def class_of_each_answer(schema: Schema) -> np.ndarray:
    """`class_of_answers`, for a model that has an accuracy because some of its answers are classes."""
    indices = class_of_answers(schema)
    if schema.actions is not None and (indices < 0).all():
        raise NoScore(
            f"The model answers {schema.actions.tolist()[:20]}, which are not the classes of y, so it has no "
            "accuracy. Give it a metric that says what each answer earns, such as Cost or Profit."
        )
    return indices


def _look_renamed(model: Model, found: np.ndarray, known: np.ndarray, indices: np.ndarray) -> bool:
    """Whether unknown labels are the model's classes respelt, or replace classes that y should have had."""
    assert model.schema.classes is not None
    spellings = {targets.folded_label(label) for label in model.schema.classes.tolist()}
    if any(targets.folded_label(label) in spellings for label in found[known < 0].tolist()):
        return True
    expected = len(indices) * np.nan_to_num(model.trees[0].shares[0], nan=1.0)
    expected[known[known >= 0]] = 0
    n_unknown = np.count_nonzero(known[indices] < 0)
    # class_weight inflates a rare class's share, so its absence counts only beside enough unknown rows.
    is_telling = (n_unknown >= expected / 4) | (expected >= len(indices) / 4)
    return bool(((expected >= MIN_EXPECTED_ROWS) & is_telling).any())
