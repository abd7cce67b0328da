"""The predictions that a user set, which data must not change."""

from typing import Any

import numpy as np

from treesmith.data.schema import Schema
from treesmith.tree.shape import parents
from treesmith.tree.tree import Tree


def class_index(schema: Schema, label: Any) -> int:
    assert schema.classes is not None
    found = np.flatnonzero(schema.classes == label) if np.ndim(label) == 0 else np.empty(0)
    if not len(found):
        raise ValueError(f"{label!r} is not one of the classes, which are {schema.classes.tolist()[:20]}.")
    return int(found[0])


def regression_values(answer: Any) -> list[float]:
    values = np.atleast_1d(answer)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"A regression tree's answer is a finite number, or several; got {answer!r}.")
    return values.astype(float).tolist()


def with_fixed_answers(
    tree: Tree, schema: Schema, leaves: np.ndarray, answers: np.ndarray, metric_answers: bool
) -> Tree:
    """Fix these leaves to the `answers`: a class index each or, for a regressor, a row of numbers each.

    Shares that come from rows stay. If `metric_answers`, a leaf's metric is what the metric's own answer
    achieves, so it is not known for another.
    """
    if not len(leaves):
        return tree
    if schema.classes is None:
        result = _with_values(tree, leaves, answers)
        changed = leaves[(tree.scores[leaves] != answers).any(axis=1)]
    else:
        result = _with_classes(tree, leaves, answers)
        changed = leaves[tree.decision[leaves] != answers]
    arrays = {name: array.copy() for name, array in result.statistics.items()}
    arrays["is_fixed"][leaves] = True
    if "errors" in arrays:
        arrays["errors"][changed] = np.nan
    if metric_answers or schema.classes is None:
        arrays["metric"][changed] = np.nan
        arrays["delta"][parents(tree)[changed[changed > 0]]] = np.nan
    return Tree.of(tree, **arrays)


def _with_classes(tree: Tree, leaves: np.ndarray, classes: np.ndarray) -> Tree:
    """A leaf that has seen no rows and is certain of its class, as `Leaf("yes")` is, stays certain."""
    shares, decision = tree.shares.copy(), tree.decision.copy()
    is_bare = ~(tree.n_rows[leaves] > 0) & (shares[leaves].max(axis=1) == 1) & (decision[leaves] != classes)
    shares[leaves[is_bare]] = np.arange(shares.shape[1]) == classes[is_bare, np.newaxis]
    decision[leaves] = classes
    return tree.with_shares(shares).with_decision(decision)


def _with_values(tree: Tree, leaves: np.ndarray, values: np.ndarray) -> Tree:
    """A leaf that has seen no rows has no mean of y to keep, so its mean follows its value."""
    shares, scores = tree.shares.copy(), tree.scores.copy()
    width = values.shape[1]
    if width != scores.shape[1]:
        raise ValueError(f"A leaf's answer is set to {width} numbers, but it needs {scores.shape[1]}.")
    if width == 1:
        is_bare = ~(tree.n_rows[leaves] > 0) & (scores[leaves] != values)[:, 0]
        shares[leaves[is_bare]] = values[is_bare]
    scores[leaves] = values
    return tree.with_shares(shares).with_scores(scores)
